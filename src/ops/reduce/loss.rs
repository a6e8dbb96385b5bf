//! Cross entropy of logits and labels, in one pass. The other losses are made of plain ops, in `nn`.

use crate::num::RealNumeric;
use crate::prim::{Fused, LEADING, Prim};
use crate::tape::{Input, Sweep, Tensor, Var};

#[track_caller]
fn cross_entropy<'t>(logits: Tensor<'t>, labels: Tensor<'t>) -> Tensor<'t> {
    let (shape, given) = (logits.shape(), labels.shape());
    let fits = shape.split_last().is_some_and(|(_, rows)| labels.layout().has_shape(rows));
    assert!(fits, "cross_entropy of {shape:?} with labels {given:?}: each row of logits needs one label");
    logits.core().fuse(Fused::CrossEntropy, &[logits.along_last("cross_entropy", -1), labels.contiguous()])
}

pub fn define<'t>([x, labels]: [Tensor<'t>; 2]) -> Tensor<'t> {
    -x.log_softmax(-1).gather(labels.typed::<usize>().unsqueeze(-1), -1).squeeze(-1)
}

pub fn pullback<'t>(y: Tensor<'t>, g: Tensor<'t>, sweep: &mut Sweep<'t>) {
    let [x, labels] = y.inputs();
    sweep.accumulate_fitting(
        x,
        true,
        Prim::Fused(Fused::CrossEntropyPullback),
        &[x, labels, y, y.result(1), g.contiguous()],
    );
}

/// It takes the softmax anew, since the one that was kept has no gradient.
pub fn define_pullback<'t>([x, labels, y, _, g]: [Tensor<'t>; 5]) -> Tensor<'t> {
    let (hits, logs) = (labels.typed::<usize>().one_hot_in(x.len_of(-1), x.dtype()), -y.unsqueeze(-1));
    (hits.ne(0.0) & logs.ge(LEADING)).select(logs.exp_m1(), x.softmax(-1) - hits).chain(g.unsqueeze(-1))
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
        let each = cross_entropy(self.erased(), labels.operand(self.core(), "cross_entropy"));
        each.mean().converted(self.dtype()).typed()
    }

    /// [`cross_entropy`](Self::cross_entropy) before the mean: one loss for each label.
    #[track_caller]
    pub fn cross_entropy_each<'a>(self, labels: impl Input<'a, Element = usize>) -> Self {
        cross_entropy(self.erased(), labels.operand(self.core(), "cross_entropy")).converted(self.dtype()).typed()
    }
}
