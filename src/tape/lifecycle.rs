//! The cores that a thread keeps for its next tapes, and when it lets their memory go.

use std::cell::RefCell;

use super::Core;
use super::arena::Usage;
use crate::device::cpu::free_idle_scratch;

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
pub fn take() -> Box<Core> {
    SPARES.try_with(|spares| spares.borrow_mut().cores.pop()).ok().flatten().unwrap_or_default()
}

/// Keeps the empty core of a tape that has ended. While the thread is ending there is nowhere to keep it.
pub fn give(mut core: Box<Core>, usage: Usage) {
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
