//! The transport, on the `mpi` crate.

use ::mpi::environment::{Threading, Universe, processor_name};
use ::mpi::traits::{Communicator, CommunicatorCollectives, Destination, Root, Source};

use super::meeting::digest;
use super::transport::{self, AbortOnPanic, Post, Transport};
use crate::device::cpu::runtime::threads::share_cores;
use crate::memory::Buffer;

/// Returns this rank and the number of ranks, unless MPI has been started before.
pub fn start() -> Option<[usize; 2]> {
    let (universe, _) = ::mpi::initialize_with_threading(Threading::Funneled)?;
    let place = [universe.world().rank(), universe.world().size()].map(|number| number as usize);
    // Ranks that the launcher has bound to different cores have their shares already.
    let status = std::fs::read_to_string("/proc/self/status").unwrap_or_default();
    let cores = digest((processor_name().ok(), status.lines().find(|line| line.starts_with("Cpus_allowed:"))));
    share_cores(universe.gather(&[cores]).into_iter().filter(|&other| other == cores).count());
    transport::install(Box::new(universe));
    Some(place)
}

impl Transport for Universe {
    fn gather(&self, words: &[u64]) -> Vec<u64> {
        let mut all = vec![0; words.len() * self.world().size() as usize];
        self.world().all_gather_into(words, &mut all[..]);
        all
    }

    fn broadcast(&self, words: &mut [u64]) {
        self.world().process_at_rank(0).broadcast_into(words);
    }

    fn mail(&self, outgoing: &mut [Buffer], incoming: &mut [Buffer], work: &mut dyn FnMut(Post<'_>)) {
        let (world, size) = (self.world(), self.world().size() as usize);
        let words = |letter: &Buffer| letter.bytes().div_ceil(8);
        let mut unsent: Vec<_> = outgoing.chunks_mut(size).map(Some).collect();
        ::mpi::request::scope(|scope| {
            let mut pending = Vec::new();
            let _abort = AbortOnPanic(self);
            for (number, letter) in incoming.iter_mut().enumerate().filter(|(_, letter)| letter.bytes() > 0) {
                let (sender, room) = (world.process_at_rank((number % size) as i32), words(letter));
                let bucket = (number / size) as i32;
                pending.push(sender.immediate_receive_into_with_tag(scope, letter.slice_mut::<u64>(room), bucket));
            }
            work(&mut |bucket, fill| {
                let letters = unsent[bucket].take().expect("a bucket is posted once");
                for (rank, letter) in letters.iter_mut().enumerate().filter(|(_, letter)| letter.bytes() > 0) {
                    fill(rank, letter);
                    let (addressee, letter) = (world.process_at_rank(rank as i32), &*letter);
                    pending.push(addressee.immediate_send_with_tag(scope, letter.slice(words(letter)), bucket as i32));
                }
                // MPI moves data only while it is being called.
                pending = pending.drain(..).filter_map(|request| request.test().err()).collect();
            });
            pending.drain(..).for_each(|request| request.wait_without_status());
        });
    }

    fn abort(&self) -> ! {
        self.world().abort(101)
    }
}
