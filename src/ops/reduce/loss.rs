//! Cross entropy of logits and labels, in one pass. The other losses are made of plain ops, in `nn`.

use crate::device::cpu::fused::softmax::{LEADING, cross_entropy_pullback, normalisers};
use crate::device::cpu::{View, with_float};
use crate::num::{Float, RealNumeric};
use crate::tape::{Input, Op, Sweep, Tensor, Var};

/// Its inputs are the logits, the labels, and the softmax that the forward pass left as a constant.
#[derive(Clone, Copy)]
struct CrossEntropy;

impl CrossEntropy {
    #[track_caller]
    fn apply<'t>(self, logits: Tensor<'t>, labels: Tensor<'t>) -> Tensor<'t> {
        fn losses<T: Float>(x: View<'_>, labels: &[usize], probabilities: &mut [T], out: &mut [T]) {
            let (x, classes, rows) = (x.slice::<T>(), x.shape()[x.shape().len() - 1], labels.len());
            let parts = normalisers(x, rows, probabilities);
            for (row, (out, label)) in out.iter_mut().zip(labels).enumerate() {
                *out = parts[row] - x[row * classes + label] + parts[rows + row];
            }
        }
        let (shape, core) = (logits.shape(), logits.core());
        let classes = match shape.split_last() {
            Some((&classes, rows)) if labels.data().layout().has_shape(rows) => classes,
            _ => panic!(
                "cross_entropy of {shape:?} with labels {:?}: each row of logits needs one label",
                labels.shape()
            ),
        };
        let (x, labels) =
            (logits.along_last("cross_entropy", -1), labels.checked_indices("cross_entropy", shape, classes));
        let mut probabilities = None;
        let y = core.value(labels.dense_layout(), x.dtype(), |out| {
            probabilities = Some(core.value(x.dense_layout(), x.dtype(), |softmax| {
                with_float!(x.dtype(), T => losses::<T>(x.data(), labels.data().slice(), softmax.slice(), out.slice()));
            }));
        });
        core.record(self, &[x, labels, core.constant(probabilities.expect("just computed"))], y)
    }
}

impl Op for CrossEntropy {
    fn name(&self) -> &'static str {
        "cross_entropy"
    }

    fn pullback<'t>(&'t self, y: Tensor<'t>, g: Tensor<'t>, sweep: &mut Sweep<'t>) {
        let [x, labels, probabilities] = y.inputs();
        if sweep.is_recording() {
            let hits = labels.typed::<usize>().one_hot_in(x.len_of(-1), x.dtype());
            let logs = -y.unsqueeze(-1);
            let misses = (hits.ne(0.0) & logs.ge(LEADING)).select(logs.exp_m1(), x.softmax(-1) - hits);
            return sweep.pass(x, misses.mul0(g.unsqueeze(-1)));
        }
        let (parts, labels) = ([probabilities, y, g.contiguous()].map(Tensor::data), labels.data().slice());
        sweep.fill(x, x.dense_layout(), x.dtype(), |out| {
            let add = out.accumulate;
            with_float!(x.dtype(), T => cross_entropy_pullback::<T>(parts.map(View::slice), labels, out.slice(), add));
        });
    }
}

impl<'t, T: RealNumeric> Var<'t, T> {
    /// The mean of `logsumexp(row) - row[label]` over rows of logits, whose classes lie along the last axis.
    ///
    /// Loss and gradient keep their digits where the label's probability rounds to 1.
    /// [`CrossEntropy`](crate::nn::CrossEntropy) adds class weights, label smoothing, an ignored label and soft targets.
    ///
    /// # Panics
    /// Unless `labels` has the shape of the other axes, and each label names a class.
    #[track_caller]
    pub fn cross_entropy<'a>(self, labels: impl Input<'a, Element = usize>) -> Self {
        let each = CrossEntropy.apply(self.erased(), labels.operand(self.core(), "cross_entropy"));
        each.mean().converted(self.dtype()).typed()
    }

    /// [`cross_entropy`](Self::cross_entropy) before the mean: one loss for each label.
    #[track_caller]
    pub fn cross_entropy_each<'a>(self, labels: impl Input<'a, Element = usize>) -> Self {
        CrossEntropy.apply(self.erased(), labels.operand(self.core(), "cross_entropy")).converted(self.dtype()).typed()
    }
}
