//! Lets a profiler listen to the tapes of its thread. While nobody listens, an event costs one load and one branch.

use std::cell::RefCell;
use std::rc::Rc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use super::node::Tensor;

/// What a tape has just done.
#[derive(Clone, Copy)]
pub enum Event<'t> {
    /// A kernel is about to fill this many bytes.
    Filling(usize),
    /// This many bytes are about to come back from a device.
    Downloading(usize),
    Recorded(Tensor<'t>),
    SweepStarted,
    /// The pullback of this node has returned.
    Pulled(Tensor<'t>),
    SweepEnded,
}

type Listener = Rc<dyn Fn(Event<'_>)>;

/// How many listeners all threads have, which is quicker to ask than this thread's list.
static LISTENING: AtomicUsize = AtomicUsize::new(0);

thread_local! {
    static LISTENERS: RefCell<Vec<Listener>> = const { RefCell::new(Vec::new()) };
}

#[inline(always)]
pub(super) fn tell<'t>(event: impl FnOnce() -> Event<'t>) {
    #[cold]
    #[inline(never)]
    fn tell_each(event: Event<'_>) {
        _ = LISTENERS.try_with(|listeners| listeners.borrow().iter().for_each(|listener| listener(event)));
    }
    if LISTENING.load(Relaxed) > 0 {
        tell_each(event());
    }
}

/// Whether a profiler is timing this thread's ops, which must then run as they are called.
pub(super) fn is_listening() -> bool {
    LISTENING.load(Relaxed) > 0 && LISTENERS.try_with(|listeners| !listeners.borrow().is_empty()).unwrap_or(false)
}

/// Runs `work`, and tells `listener` what this thread's tapes do meanwhile.
pub fn listen<R>(listener: Listener, work: impl FnOnce() -> R) -> R {
    struct Leave;
    impl Drop for Leave {
        fn drop(&mut self) {
            LISTENING.fetch_sub(1, Relaxed);
            LISTENERS.with_borrow_mut(Vec::pop);
        }
    }
    LISTENERS.with_borrow_mut(|listeners| listeners.push(listener));
    LISTENING.fetch_add(1, Relaxed);
    let _leave = Leave;
    work()
}

/// Tells of the start of a sweep, and of its end even if a pullback panics.
pub(super) struct Sweeping;

impl Sweeping {
    #[inline]
    pub fn start() -> Self {
        tell(|| Event::SweepStarted);
        Self
    }
}

impl Drop for Sweeping {
    #[inline]
    fn drop(&mut self) {
        tell(|| Event::SweepEnded);
    }
}
