//! The little that is asked of MPI, and the thread that may ask it.

use std::cell::RefCell;
use std::mem::ManuallyDrop;

use crate::memory::Buffer;

/// Sends the letters of the bucket with this number, which the function fills, given each one's addressee.
pub type Post<'a> = &'a mut dyn FnMut(usize, &mut dyn FnMut(usize, &mut Buffer));

/// Every rank must make each call, with lengths that match.
pub trait Transport {
    /// Everyone's words, in the order of the ranks.
    fn gather(&self, words: &[u64]) -> Vec<u64>;

    /// Sets the words to those of rank 0.
    fn broadcast(&self, words: &mut [u64]);

    /// Exchanges letters while `work` runs, which must post each bucket once. There is a letter each way for each bucket
    /// and rank, in that order, and empty ones are not sent.
    fn mail(&self, outgoing: &mut [Buffer], incoming: &mut [Buffer], work: &mut dyn FnMut(Post<'_>));

    /// Ends every process of the job. Only one needs to call it.
    fn abort(&self) -> !;
}

thread_local! {
    /// Dropping it waits for the other ranks, so that is done only once they are known to be leaving too.
    static TRANSPORT: RefCell<Option<ManuallyDrop<Box<dyn Transport>>>> = const { RefCell::new(None) };
}

#[cfg_attr(not(feature = "mpi"), expect(dead_code))]
pub fn install(transport: Box<dyn Transport>) {
    TRANSPORT.set(Some(ManuallyDrop::new(transport)));
}

pub fn is_installed() -> bool {
    TRANSPORT.try_with(|transport| transport.borrow().is_some()).unwrap_or(false)
}

pub fn close() {
    drop(TRANSPORT.take().map(ManuallyDrop::into_inner));
}

/// Lends `work` the transport. If that panics the job ends, since the other ranks would wait for ever.
#[track_caller]
pub fn with<R>(work: impl FnOnce(&dyn Transport) -> R) -> R {
    assert!(is_installed(), "only the thread that joined the world can talk to other ranks, as a step does");
    TRANSPORT.with_borrow(|transport| {
        let transport = &***transport.as_ref().expect("it is installed");
        let _abort = AbortOnPanic(transport);
        work(transport)
    })
}

pub struct AbortOnPanic<'a>(pub &'a dyn Transport);

impl Drop for AbortOnPanic<'_> {
    fn drop(&mut self) {
        if std::thread::panicking() {
            self.0.abort();
        }
    }
}
