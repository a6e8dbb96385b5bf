//! A separate gradient for each sample.

use std::ops::Range;

use crate::device::cpu::runtime::pace;
use crate::inspect::NotFinite;
use crate::num::RealElement;
use crate::store::{Grads, Params};
use crate::tape::{Core, Indices, Mode, Tape, Tensor, Var};
use crate::transform::batch_first_chunk;

impl Grads {
    /// The gradients of each of `count` samples apart. `loss` records the loss of the sample with the given number, on
    /// a tape of its own in training mode.
    /// [`per_sample_into`](Self::per_sample_into) takes many samples at once, and reuses memory.
    ///
    /// # Errors
    /// If a loss or a gradient is not finite.
    #[track_caller]
    pub fn per_sample<'env, T: RealElement>(
        params: &Params,
        count: usize,
        mut loss: impl for<'t> FnMut(&'t Tape<'env>, usize) -> Var<'t, T>,
    ) -> Result<Vec<Self>, NotFinite> {
        let mut each = vec![Self::new(); count];
        for (sample, grads) in each.iter_mut().enumerate() {
            grads.accumulate_alone(params, |tape| loss(tape, sample), &mut |_| ())?;
        }
        Ok(each)
    }

    /// Sets each of `each` to the gradients of one sample, and reuses its memory.
    ///
    /// The sample's number is on the tape, for [`take`](Var::take) to pick the sample with. So many samples run at once,
    /// as under [`vmap`](crate::vmap). What makes that loop makes this take one pass for each sample.
    /// ```
    /// # use wengert::prelude::*;
    /// # let mut params = Params::new(0);
    /// # let model = Linear::new(&mut params, "model", 2, 1);
    /// let (x, y) = (Array2::<f32>::ones((8, 2)), Array2::<f32>::ones((8, 1)));
    /// let mut each = vec![Grads::new(); 8];
    /// Grads::per_sample_into(&mut each, &params, |tape, i| {
    ///     model.forward(tape.constant(&x).take(i, 0)).mse(tape.constant(&y).take(i, 0))
    /// })?;
    /// # Ok::<(), NotFinite>(())
    /// ```
    ///
    /// # Errors
    /// If a loss or a gradient is not finite. The sets from that sample on are then of no use.
    #[track_caller]
    pub fn per_sample_into<'env, T: RealElement>(
        each: &mut [Self],
        params: &Params,
        loss: impl for<'t> Fn(&'t Tape<'env>, Indices<'t>) -> Var<'t, T>,
    ) -> Result<(), NotFinite> {
        each.iter_mut().for_each(Self::clear);
        let mut start = 0;
        while start < each.len() {
            let (end, is_done) = Tape::lend(params, |tape| {
                tape.set_training(true);
                fill_first_chunk(tape.core(), each, start..each.len(), &|sample| loss(tape, sample).erased())
            });
            for sample in (start..end).filter(|_| !is_done) {
                each[sample].clear();
                each[sample].accumulate_alone(params, |tape| loss(tape, tape.copy(sample)), &mut |_| ())?;
            }
            start = end;
        }
        Ok(())
    }
}

/// Gives the end of the first chunk of `samples`, and whether it has found their gradients and all are finite.
fn fill_first_chunk<'t>(
    core: &'t Core,
    each: &mut [Grads],
    samples: Range<usize>,
    loss: &dyn Fn(Indices<'t>) -> Tensor<'t>,
) -> (usize, bool) {
    let (_step, params, mut reached) = (pace::Step::begin(), core.params().expect("it was lent them"), Vec::new());
    core.stream();
    let (end, batch) = batch_first_chunk(core, samples.clone(), &mut |sample| {
        let loss = loss(sample);
        // The loop that takes over gives the error at the caller's line.
        if loss.len() != 1 {
            core.abandon_traces();
            return Vec::new();
        }
        let leaves: Vec<_> = core.trainable().map(|(_, leaf)| leaf).collect();
        let mut sweep = loss.swept(loss.unit_seed("step"), Some(&leaves), Mode::Recorded).sweep;
        let (keys, gradients): (_, Vec<_>) =
            core.trainable().filter_map(|(key, leaf)| Some((key, sweep.result(leaf)?))).unzip();
        reached = keys;
        [&[loss], &gradients[..]].concat()
    });
    batch.iter().flatten().for_each(|all| core.want(&all.node().value));
    let Some(batch) = batch.filter(|batch| batch[0].is_finite()) else { return (end, false) };
    let is_finite = each[samples.start..end].iter_mut().enumerate().all(|(i, grads)| {
        for (&key, all) in reached.iter().zip(&batch[1..]) {
            core.store(all.index_axis(0, i).node().value, grads.gradients.of(params.entry(key)), false);
        }
        grads.has_loss = true;
        grads.first_not_finite().is_none()
    });
    (end, is_finite)
}
