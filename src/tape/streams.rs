//! A tape's random stream. Each draw is a function of a seed, a stream and the count of draws before it.

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use super::context::{Context, Moment};
use super::node::{Core, Leaf, Tensor};
use crate::device::cpu::View;
use crate::num::{DType, Random};
use crate::shape::Layout;

impl Context {
    /// The same, with a stream that no other `number` gives. If none has been taken, the next will be as good.
    fn branched(self, number: u64) -> Self {
        let branch = |[seed, stream]: [u64; 2]| [Random::new(seed).branch(stream).branch(number).bits(), 0];
        Self { stream: self.stream.map(branch), draws: 0, ..self }
    }
}

impl Core {
    /// Where the tape stands, for a user's pullback. Its draws are its own, and leave the tape's as they would be.
    pub fn moment_for_pullback(&self) -> Moment {
        self.change_context(|context| context.pullbacks += 1);
        // Draws count up from zero, so these count down from the top.
        Moment { context: self.context().branched(!self.context().pullbacks), ..self.moment() }
    }

    /// The seed and the stream that this tape draws from, which it takes now if it has none yet.
    pub fn stream(&self) -> [u64; 2] {
        /// For tapes without a store.
        static STREAMS: AtomicU64 = AtomicU64::new(0);
        let stream = self.context().stream.unwrap_or_else(|| match self.params() {
            Some(params) => {
                let own = |rank: usize| Random::new(params.seed).branch(u64::MAX - 3).branch(rank as u64).bits();
                let seed = params.sharing().map_or(params.seed, |sharing| own(sharing.world.rank()));
                [seed, params.streams.fetch_add(1, Relaxed)]
            }
            None => [u64::MAX, STREAMS.fetch_add(1, Relaxed)],
        });
        self.change_context(|context| context.stream = Some(stream));
        stream
    }

    /// Gives an inner tape a stream of its own, at the price of one of this one's draws.
    pub fn branch_stream(&self, inner: &Core) {
        inner.change_context(|context| *context = context.branched(context.draws));
        self.change_context(|context| context.draws += u64::from(context.stream.is_some()));
    }

    /// The key of a sequence of random numbers that no other draw shares.
    #[track_caller]
    pub fn seed(&self) -> Tensor<'_> {
        self.seed_of(self.context().draws)
    }

    /// The seed of the draw with this number, which then counts as made.
    #[track_caller]
    pub fn seed_of(&self, draw: u64) -> Tensor<'_> {
        let halves = self.key_of(draw);
        self.change_context(|context| context.draws = context.draws.max(draw + 1));
        self.untracked(Leaf::Seed, self.upload(View::of(&halves, &Layout::new(&[2], &[1])), DType::Index))
    }

    /// The low and the high half of the key of a draw.
    pub fn key_of(&self, draw: u64) -> [usize; 2] {
        let [seed, stream] = self.stream();
        let key = Random::new(seed).branch(stream).branch(draw).key();
        [key as u32 as usize, (key >> 32) as usize]
    }
}
