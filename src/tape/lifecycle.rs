//! How a tape begins and ends: the cores that a thread keeps for its next tapes, and when it lets their memory go.

use std::cell::RefCell;
use std::marker::PhantomData;
use std::mem::ManuallyDrop;
use std::ptr::NonNull;

use super::context::Context;
use super::node::{Core, Owner, Tape};
use crate::device::cpu::free_idle_scratch;
use crate::memory::Usage;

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
    /// An empty tape on the device of `like`, or else on the CPU.
    pub(super) fn begin(context: Context, like: Option<&Core>) -> Self {
        let mut core = take();
        core.device = like.and_then(|like| like.device.clone());
        core.context.set(context);
        Self::owning(core)
    }

    pub(super) fn owning(core: Box<Core>) -> Self {
        let core = NonNull::from(Box::leak(core));
        // SAFETY: nothing else points at the core yet.
        unsafe { Core::set_handle(core) };
        Self { owner: Owner(core), env: PhantomData }
    }

    #[inline]
    pub(crate) fn core(&self) -> &Core {
        // SAFETY: it lives until the owner is dropped.
        unsafe { self.owner.0.as_ref() }
    }
}

impl Drop for Owner {
    fn drop(&mut self) {
        // SAFETY: the pointer came from a box, and every borrow of the core was a borrow of the tape.
        let mut core = unsafe { Box::from_raw(self.0.as_ptr()) };
        let usage = core.recycle();
        give(core, usage);
    }
}

impl Core {
    /// Lets its variables lend a tape.
    ///
    /// # Safety
    /// Nothing may borrow the core now, and it must not move while it has nodes.
    pub(super) unsafe fn set_handle(core: NonNull<Self>) {
        // SAFETY: passed on from the caller. The handle is never dropped.
        unsafe { (*core.as_ptr()).handle = Some(ManuallyDrop::new(Tape { owner: Owner(core), env: PhantomData })) };
    }

    /// Forgets every node, and keeps the memory.
    #[inline]
    pub(super) fn clear(&mut self) {
        #[inline(never)]
        fn clear_rest(core: &mut Core) {
            core.kept.get_mut().clear();
            core.bindings.get_mut().clear();
            core.workspaces.get_mut().iter_mut().for_each(|workspace| workspace.free.clear());
            if let (Some(extras), Some(device)) = (core.extras.take(), &core.device) {
                extras.buffers.into_iter().for_each(|buffer| device.free(buffer));
            }
        }
        self.arena.clear();
        // Most pullbacks record nothing.
        if self.count.get() > 0 || self.extras.get_mut().is_some() {
            clear_rest(self);
        }
        self.numbers.clear();
        self.masks.clear();
        (self.last, self.count, self.has_variables, self.epochs) = Default::default();
    }

    /// Clears it and its sweeps' tapes, and tells how their memory was used.
    fn recycle(&mut self) -> Usage {
        let nodes = self.count.get() as usize;
        self.clear();
        self.kept.get_mut().clear();
        self.device = None;
        let own = self.arena.recycle() + self.numbers.recycle() + self.masks.recycle();
        let workspaces = self.workspaces.get_mut().iter_mut();
        workspaces.fold(own, |usage, workspace| usage + workspace.usage(nodes) + workspace.scratch.recycle())
    }
}
