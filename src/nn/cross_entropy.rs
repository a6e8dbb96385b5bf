//! Cross entropy with all its options.

use crate::num::{DType, RealElement, Stored};
use crate::tape::{Input, Tensor, Var};

/// What a row of logits of type `T` is judged against: `usize` for a label, or `T` for a probability of each class.
pub trait ClassTarget<T>: Stored {}
impl<T: RealElement> ClassTarget<T> for usize {}
impl<T: RealElement> ClassTarget<T> for T {}

/// Cross entropy with class weights, label smoothing, an ignored label or soft targets.
///
/// The classes lie along the last axis of the logits. The loss of a row is `-Σ weight[c] * q[c] * log_softmax(row)[c]`,
/// where `q = (1 - smoothing) * target + smoothing / classes` and a label stands for a target of 1 at its class.
/// A class whose `weight * q` is 0 adds nothing, so its logit may be `-∞`.
///
/// ```
/// # use wengert::prelude::*;
/// # let tape = Tape::new();
/// let logits = tape.var(array![[0.0_f64, 0.0], [5.0, -5.0]]);
/// let padded = CrossEntropy::new().ignoring(usize::MAX).mean(logits, [0, usize::MAX]);
/// assert_eq!(padded.item(), 2.0_f64.ln());
/// let soft = CrossEntropy::new().with_smoothing(0.1).sum(logits, array![[0.5, 0.5], [0.9, 0.1]]);
/// ```
///
/// # Panics
/// Its losses panic unless labels have the shape of the other axes and each names a class or is the ignored one,
/// probabilities have the shape of the logits, and there is one weight for each class.
#[derive(Clone, Debug, Default)]
#[must_use]
pub struct CrossEntropy {
    weights: Option<Vec<f64>>,
    smoothing: f64,
    ignored: Option<usize>,
}

impl CrossEntropy {
    /// With no option set, which for labels is [`Var::cross_entropy`].
    pub fn new() -> Self {
        Self::default()
    }

    /// With a weight for each class.
    ///
    /// # Panics
    /// If one is negative or not finite.
    #[track_caller]
    pub fn with_weights(self, weights: impl IntoIterator<Item: Into<f64>>) -> Self {
        let weights: Vec<f64> = weights.into_iter().map(Into::into).collect();
        let valid = weights.iter().all(|weight| (0.0..f64::INFINITY).contains(weight));
        assert!(valid, "class weights of {weights:?}: each must be finite, and 0 or more");
        Self { weights: Some(weights), ..self }
    }

    /// With this share of each target spread evenly over the classes.
    ///
    /// # Panics
    /// Unless it lies in `[0, 1]`.
    #[track_caller]
    pub fn with_smoothing(self, smoothing: f64) -> Self {
        assert!((0.0..=1.0).contains(&smoothing), "label smoothing of {smoothing}: it must lie between 0 and 1");
        Self { smoothing, ..self }
    }

    /// Rows with this label, which need not name a class, have no loss and no gradient, whatever their logits.
    pub fn ignoring(self, label: usize) -> Self {
        Self { ignored: Some(label), ..self }
    }

    /// One loss for each row.
    #[track_caller]
    pub fn each<'t, 'a, T: RealElement>(
        &self,
        logits: Var<'t, T>,
        target: impl Input<'a, Element: ClassTarget<T>>,
    ) -> Var<'t, T> {
        self.rows(logits.erased(), target.operand(logits.core(), OP)).0.converted(logits.dtype()).typed()
    }

    /// The sum over the rows.
    #[track_caller]
    pub fn sum<'t, 'a, T: RealElement>(
        &self,
        logits: Var<'t, T>,
        target: impl Input<'a, Element: ClassTarget<T>>,
    ) -> Var<'t, T> {
        self.rows(logits.erased(), target.operand(logits.core(), OP)).0.sum().converted(logits.dtype()).typed()
    }

    /// The sum, divided by the total weight of the labels that are not ignored, or for soft targets by the number of
    /// rows. If that is 0, so are the loss and the gradient, where PyTorch gives NaN.
    #[track_caller]
    pub fn mean<'t, 'a, T: RealElement>(
        &self,
        logits: Var<'t, T>,
        target: impl Input<'a, Element: ClassTarget<T>>,
    ) -> Var<'t, T> {
        let (losses, total) = self.rows(logits.erased(), target.operand(logits.core(), OP));
        (losses.sum() / total.gt(0.0).select(total, f64::INFINITY)).converted(logits.dtype()).typed()
    }

    /// The loss of each row, and what their mean divides by.
    #[track_caller]
    fn rows<'t>(&self, logits: Tensor<'t>, target: Tensor<'t>) -> (Tensor<'t>, Tensor<'t>) {
        let (x, core, shape) = (logits.computable(), logits.core(), logits.shape());
        let classes = shape[x.axis(OP, -1)];
        if let Some(weights) = &self.weights {
            assert!(weights.len() == classes, "{OP} of {shape:?} with {} class weights", weights.len());
        }
        if target.dtype() != DType::Index {
            let target = x.alike(OP, target.typed::<f64>()).computable();
            let smooth = || target * (1.0 - self.smoothing) + self.smoothing / classes as f64;
            let losses = self.against(x.log_softmax(-1), if self.smoothing > 0.0 { smooth() } else { target });
            return (losses, x.lit(losses.len()));
        }
        // An ignored row is taken as class 0 with no weight.
        let index = |label: usize| x.tape().copy(label);
        let counted = match self.ignored {
            Some(ignored) => target.typed::<usize>().ne(index(ignored)),
            None => x.tape().copy(true).broadcast(target.shape()),
        };
        let labels = counted.select(target.typed::<usize>(), index(0));
        let plain = x.cross_entropy_each(labels);
        let weights = counted
            .select(core.generate(&[classes], x.dtype(), |class| self.weight(class).into()).take(labels, 0), 0.0);
        if self.smoothing == 0.0 {
            return (weights.mul0(plain), weights.sum());
        }
        // One softmax serves both terms. `plain` has checked the labels, and if it is large it never runs.
        let logs = x.log_softmax(-1);
        let own = (weights * (self.smoothing - 1.0)).mul0(logs.gather(labels.unsqueeze(-1), -1).squeeze(-1));
        (own + counted.select(self.against(logs, x.lit(self.smoothing / classes as f64)), 0.0), weights.sum())
    }

    /// `-Σ weight * target * logs` along the last axis.
    #[track_caller]
    fn against<'t>(&self, logs: Tensor<'t>, target: Tensor<'t>) -> Tensor<'t> {
        let weights = || logs.core().generate(&[logs.len_of(-1)], logs.dtype(), |class| self.weight(class).into());
        0.0 - if self.weights.is_some() { weights() * target } else { target }.mul0(logs).sum_over(-1)
    }

    fn weight(&self, class: usize) -> f64 {
        self.weights.as_ref().map_or(1.0, |weights| weights[class])
    }
}

const OP: &str = "cross_entropy";
