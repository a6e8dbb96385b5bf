//! The first half of a step, on every rank at once. Each decision rests on numbers that all ranks hold alike.

use std::sync::PoisonError;

use super::buckets::{self, Bucket, lend_from};
use crate::device::cpu::View;
use crate::distributed::{Post, Shard, Sharing, Topic, World, digest};
use crate::inspect::NotFinite;
use crate::memory::Buffer;
use crate::ops::SUM_OVER_RANKS;
use crate::optim::accumulate::leaves;
use crate::store::{Entry, Grads, Key, Params, Role};
use crate::tape::{Mode, Sweep, Tape, Tensor};

/// One rank's part of a step.
struct Part<'a, 't> {
    world: &'a World,
    params: &'a Params,
    /// Its rows, as a share of the whole batch's.
    share: f64,
    /// Its loss, and the share as the seed of that. An idle rank, which has no rows, records none.
    root: Option<[Tensor<'t>; 2]>,
}

impl Grads {
    /// [`accumulate`](Self::accumulate) for a store that is shared.
    #[track_caller]
    pub(in crate::optim) fn accumulate_together<'env>(
        &mut self,
        params: &Params,
        Sharing { world, letters }: &Sharing,
        loss: &mut dyn for<'t> FnMut(&'t Tape<'env>) -> Tensor<'t>,
    ) -> Result<f64, NotFinite> {
        let share = share_of_rows(world, params);
        world.awaited(|| {
            self.record(params, |grads, tape| {
                let core = tape.core();
                core.change_context(|context| context.is_collective = true);
                // Every rank takes one, so that their counts stay the same.
                core.stream();
                let root = (share > 0.0).then(|| loss(tape)).map(|loss| {
                    loss.expect_number("step");
                    [loss, core.full(loss.shape(), share.into(), loss.dtype().compute())]
                });
                let (part, mut sums) = (Part { world, params, share, root }, Self::new());
                let is_first = grads.gradients.iter().next().is_none();
                if is_first {
                    std::mem::swap(&mut sums.gradients, &mut grads.gradients);
                }
                let (loss, outcome) = part.run(&mut sums, &mut letters.lock().unwrap_or_else(PoisonError::into_inner));
                if is_first {
                    std::mem::swap(&mut sums.gradients, &mut grads.gradients);
                }
                grads.add(&sums);
                outcome.map(|()| loss)
            })
        })
    }
}

/// Meets the others, and sees on the way that they train the same weights.
#[track_caller]
fn share_of_rows(world: &World, params: &Params) -> f64 {
    let Some(rows) = Shard::rows_in_use() else {
        panic!("this step of several ranks has no shard: take its rows from `Batches::shard`, or call `world.set_rows`")
    };
    // The first bytes of each tensor show a different rate, or a checkpoint that only some have loaded.
    let first = |Entry { value, role, .. }: &Entry| {
        let is_seen = params.device().is_cpu() && *role != Role::Buffer;
        is_seen.then(|| digest(value.view(&value.layout()).bytes().chunks(8).next()))
    };
    let state = params.entries.values().fold(0, |state, entry| digest((state, entry.role as u8, first(entry))));
    let all = world.add_up(Topic::StartOfStep, state, &[rows as f64], false)[0];
    assert!(all > 0.0, "a step of several ranks, of which none has a row");
    rows as f64 / all
}

impl<'t> Part<'_, 't> {
    /// Returns the loss of the whole batch. Unless that is finite, `sums` stay empty.
    #[track_caller]
    fn run(&self, sums: &mut Grads, letters: &mut [Vec<Buffer>; 2]) -> (f64, Result<(), NotFinite>) {
        let (buckets, mut mode) = (Bucket::all_of(self.params), Mode::InPlace);
        buckets::prepare(&buckets, self.world, letters);
        loop {
            let ([theirs, ours], mut loss) = (&mut *letters, f64::NAN);
            sums.clear();
            self.world.mail(theirs, ours, &mut |post| {
                self.sweep(mode, &buckets, sums, post);
                loss = self.agree(sums);
            });
            if !loss.is_finite() {
                sums.clear();
                return (loss, Err(self.blame("the loss", |what, [loss, _]| NotFinite::in_value(what, loss))));
            }
            buckets::sum(&buckets, self.world, letters, &mut sums.gradients);
            match (sums.first_not_finite(), mode) {
                (None, _) => return (loss, Ok(())),
                (Some(_), Mode::InPlace) => mode = Mode::Careful,
                (Some(key), _) => return (loss, Err(self.blame_tensor(key))),
            }
        }
    }

    /// Finds this rank's gradients, and posts every bucket.
    fn sweep(&self, mode: Mode, buckets: &[Bucket], grads: &mut Grads, post: Post<'_>) {
        let mut posted = 0;
        if let Some([loss, seed]) = self.root {
            let core = loss.core();
            let mut post_finished = |y: Tensor<'t>, sweep: &mut Sweep<'t>| {
                let is_finished = |key| core.known_param(key).is_none_or(|leaf| leaf.node().id >= y.node().id);
                while posted + 1 < buckets.len() && buckets[posted].keys().all(is_finished) {
                    let mut lend = |key, read: &mut dyn FnMut(View<'_>)| {
                        core.known_param(key).and_then(|leaf| sweep.cotangent(leaf)).inspect(|&g| read(core.read(g)));
                    };
                    post(posted, &mut |rank, letter| buckets[posted].pack(rank, self.world, letter, &mut lend));
                    posted += 1;
                }
            };
            if core.is_on_cpu() && mode == Mode::InPlace {
                loss.sweep_into(seed, grads, if buckets.len() > 1 { Some(&mut post_finished) } else { None });
            } else {
                let mut sweep = loss.sweep(Some(leaves(core)), mode);
                sweep.run(loss, seed, None);
                grads.add_cotangents(sweep, core, self.params);
            }
            grads.note_loss(core, self.params);
        }
        for (number, bucket) in buckets.iter().enumerate().skip(posted) {
            post(number, &mut |rank, letter| bucket.pack(rank, self.world, letter, &mut lend_from(&grads.gradients)));
        }
    }

    /// Gives `grads` a gradient for each parameter that any rank has reached, and for each buffer the new value of the
    /// first rank that has one. Returns the loss of the whole batch.
    #[track_caller]
    fn agree(&self, grads: &mut Grads) -> f64 {
        let entries = || self.params.entries.values();
        let has = |key| grads.gradients.get(key).or(grads.buffers.get(key)).is_some();
        let own = self.root.map_or(0.0, |[loss, _]| self.share * loss.typed::<f64>().item());
        let mut words = Vec::from_iter([own.to_bits()].into_iter().chain(entries().map(|entry| has(entry.key).into())));
        words.extend(grads.buffers.iter().flat_map(|(_, value)| value.parts()).map(f64::to_bits));
        let all = self.world.meet(Topic::EndOfStep, 0, &words, self.root.is_none());
        grads.has_loss = true;
        // In reverse, so that the first rank has the last word.
        for words in all.iter().rev() {
            let (flags, values) = words[1..].split_at(entries().len());
            let mut values = values.iter().copied().map(f64::from_bits);
            for (entry, _) in entries().zip(flags).filter(|(_, has)| **has == 1) {
                if entry.role != Role::Trainable {
                    let held = grads.buffers.of(entry);
                    held.in_use = true;
                    held.value.set_parts(values.by_ref());
                } else if !std::mem::replace(&mut grads.gradients.of(entry).in_use, true) {
                    grads.gradients.of(entry).value.set_parts(std::iter::repeat(0.0));
                }
            }
        }
        all.iter().map(|words| f64::from_bits(words[0])).sum()
    }

    fn blame_tensor(&self, key: Key) -> NotFinite {
        let (name, is_gradient) = (self.params.name(key), self.params.role(key) == Role::Trainable);
        let what = format!("the {} of {name:?}", if is_gradient { "gradient" } else { "new value" });
        self.blame(&what, |what, [loss, seed]| match is_gradient {
            true => NotFinite::in_gradient(what, loss, seed, loss.core().param(key)),
            false => NotFinite::in_value(what, loss.core().param(key)),
        })
    }

    /// The error of the first rank that has made such a number itself, and not got it from another.
    fn blame(&self, what: &str, trace: impl FnOnce(String, [Tensor<'t>; 2]) -> NotFinite) -> NotFinite {
        let untraced = NotFinite::new(what.into(), None, false);
        let own =
            self.root.map(|root| trace(what.into(), root)).filter(|own| own.op.is_some_and(|op| op != SUM_OVER_RANKS));
        let told = self.world.tell(
            Topic::EndOfStep,
            &own.as_ref().map_or(String::new(), NotFinite::to_string),
            self.root.is_none(),
        );
        match told.iter().position(|text| !text.is_empty()) {
            Some(rank) => own.filter(|_| rank == self.world.rank()).unwrap_or(untraced).on_rank(rank, &told[rank]),
            None => untraced,
        }
    }
}
