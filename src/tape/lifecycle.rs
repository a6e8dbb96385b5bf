//! How a tape begins and ends: the cores that a thread keeps for its next tapes, and when it lets their memory go.

use std::cell::RefCell;

use super::context::Context;
use super::node::{Core, Route, Tape};
use crate::device::Device;
use crate::device::cpu::free_idle_scratch;
use crate::memory::Usage;
use crate::plan::{self, Lifetime};

/// How many idle cores a thread keeps: enough for tapes nested that deep.
const CORES: usize = 8;
/// A core that holds this little is always kept.
const SMALL: usize = 16 << 20;
/// A core that holds more is never kept.
const HUGE: usize = u32::MAX as usize;
/// How many tapes may end before memory that none of them needed is freed.
const PATIENCE: u64 = 64;

struct Spares {
    #[expect(clippy::vec_box, reason = "a core keeps its address")]
    cores: Vec<Box<Core>>,
    /// How many tapes have ended on this thread.
    ended: u64,
}

thread_local! {
    static SPARES: RefCell<Spares> = const { RefCell::new(Spares { cores: Vec::new(), ended: 0 }) };
}

/// The core of the last tape that ended, or a new one.
fn take() -> Box<Core> {
    SPARES.try_with(|spares| spares.borrow_mut().cores.pop()).ok().flatten().unwrap_or_default()
}

/// Keeps the empty core of a tape that has ended. While the thread is ending there is nowhere to keep it.
fn give(mut core: Box<Core>, usage: Usage) {
    _ = SPARES.try_with(|spares| {
        let Spares { cores, ended } = &mut *spares.borrow_mut();
        *ended += 1;
        let kept = core.expiry.filter(|_| usage.used < usage.held / 4);
        core.expiry = (usage.held > SMALL).then(|| kept.unwrap_or(*ended + PATIENCE));
        if usage.held <= HUGE && cores.len() < CORES {
            cores.push(core);
        }
        cores.retain(|core| core.expiry.is_none_or(|expiry| expiry >= *ended));
        if ended.is_multiple_of(PATIENCE) {
            free_idle_scratch();
        }
    });
}

impl Tape<'_> {
    #[inline(never)]
    pub(super) fn begin(context: Context, device: &Device) -> Self {
        let mut core = take();
        core.context.set(context);
        core.threshold = plan::threshold();
        if !device.is_cpu() {
            // Any op is worth putting off where each costs a dispatch.
            (core.device, core.threshold) = (device.clone(), 0);
            core.begin_program();
        }
        Self::owning(core)
    }
}

impl Core {
    /// Ends its tape.
    #[inline(never)]
    pub(super) fn retire(mut self: Box<Self>) {
        let usage = self.program.borrow_mut().recycle();
        let usage = usage + self.recycle();
        give(self, usage);
    }

    /// Forgets every node, and keeps the memory.
    #[inline(always)]
    pub(super) fn clear(&mut self) {
        if self.route.get() == Route::Program(Lifetime::Temporary) {
            return self.clear_planned();
        }
        self.arena.clear();
        self.numbers.clear();
        // Most pullbacks list no node.
        if self.count.get() > 0 || self.extras.get_mut().is_some() {
            self.forget_nodes();
            self.masks.clear();
            self.kept.get_mut().clear();
        }
    }

    #[inline(never)]
    fn forget_nodes(&mut self) {
        (self.last, self.count, self.largest_variable, self.epochs) = Default::default();
        self.bindings.get_mut().clear();
        self.workspaces.get_mut().iter_mut().for_each(|workspace| workspace.free.clear());
        self.extras.take();
    }

    /// The memory of a scratch tape has to stay while instructions that point into it have yet to run.
    #[inline(never)]
    fn clear_planned(&mut self) {
        self.forget_nodes();
        let program = &mut *self.program.borrow_mut();
        let holds_memory = self.temporaries.get_mut().drain(..).fold(false, |any, own| program.release(own) | any);
        // That is how a checkpoint gives back what it has computed again, before the next one starts.
        if holds_memory && !std::thread::panicking() {
            program.flush();
        }
        if !program.has_sweep_waiting() {
            self.arena.clear();
            self.numbers.clear();
            self.masks.clear();
            self.kept.get_mut().clear();
        }
    }

    /// Clears it and its sweeps' tapes, and tells how their memory was used.
    fn recycle(&mut self) -> Usage {
        let nodes = self.count.get() as usize;
        self.route.take();
        self.temporaries.get_mut().clear();
        self.clear();
        self.kept.get_mut().clear();
        self.device = Device::cpu();
        let own = self.arena.recycle() + self.numbers.recycle() + self.masks.recycle();
        let workspaces = self.workspaces.get_mut().iter_mut();
        workspaces.fold(own, |usage, workspace| usage + workspace.usage(nodes) + workspace.scratch.recycle())
    }
}
