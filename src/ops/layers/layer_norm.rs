//! Layer and RMS normalisation.

use super::axes::Keep;
use super::elementwise::common_dtype;
use super::standardise::{Reach, standardised};
use crate::device::cpu::fused::layer_norm::{BLOCK, Gradients, Rows, STATISTICS, backward, forward};
use crate::device::cpu::{Target, View, with_float};
use crate::num::{Float, RealNumeric};
use crate::tape::{Op, Sweep, Tensor, Var};

/// Its inputs are the rows, and then those of the weight and the bias that there are.
#[derive(Clone, Copy)]
struct LayerNorm<'a> {
    centred: bool,
    eps: f64,
    width: usize,
    has_weight: bool,
    statistics: Option<View<'a>>,
}

impl LayerNorm<'_> {
    fn weight_and_bias<'t>(&self, inputs: &[Tensor<'t>]) -> [Option<Tensor<'t>>; 2] {
        [self.has_weight.then(|| inputs[1]), inputs.get(1 + usize::from(self.has_weight)).copied()]
    }

    fn rows<'t, T: Float>(&self, inputs: &[Tensor<'t>]) -> Rows<'t, T> {
        let weight = self.weight_and_bias(inputs)[0].map(|weight| weight.data().slice());
        Rows { x: inputs[0].data().slice(), width: self.width, weight, centred: self.centred }
    }

    fn exceeds(&self, reach: Reach) -> bool {
        let statistics = self.statistics.expect("the forward pass left them");
        let first_scale = statistics.len() / STATISTICS * (STATISTICS - 1);
        with_float!(statistics.dtype(), T => reach.is_exceeded(statistics.slice::<T>()[first_scale..].iter().copied()))
    }

    fn definition<'t>(&self, inputs: &[Tensor<'t>]) -> Tensor<'t> {
        let mut x = inputs[0].reshaped(&[inputs[0].len() / self.width, self.width]);
        if self.centred {
            // The second time takes out the rounding error of the first.
            x = x - x.mean_over(Keep(-1));
            x = x - x.mean_over(Keep(-1));
        }
        let y = match self.exceeds(Reach::Definition) {
            true => standardised(x, Keep(-1), self.eps),
            false => x * (x.square().mean_over(Keep(-1)) + self.eps).rsqrt(),
        };
        let y = y.reshaped(inputs[0].shape());
        let [weight, bias] = self.weight_and_bias(inputs);
        let y = weight.map_or(y, |weight| y * weight);
        bias.map_or(y, |bias| y + bias)
    }
}

impl Op for LayerNorm<'_> {
    fn name(&self) -> &'static str {
        if self.centred { "layer_norm" } else { "rms_norm" }
    }

    fn pullback<'t>(&'t self, y: Tensor<'t>, g: Tensor<'t>, sweep: &mut Sweep<'t>) {
        let (inputs, core, dtype) = (y.node().inputs, y.core(), y.dtype());
        if y.is_empty() {
            return;
        } else if sweep.is_recording() {
            return sweep.pull_through(g, || self.definition(inputs));
        }
        let (g, statistics) = (g.contiguous().data(), self.statistics.expect("the forward pass left them"));
        let run = |dx: Option<Target<'_>>, partial: Target<'_>| {
            let accumulate = dx.as_ref().is_some_and(|dx| dx.accumulate);
            with_float!(dtype, T => {
                let out = Gradients { x: dx.map_or(&mut [], Target::slice), accumulate, partial: partial.slice() };
                backward::<T>(self.rows(inputs), statistics.slice(), g.slice(), out);
            });
        };
        let affine = inputs[1..].iter().any(|&input| sweep.needs(input));
        let blocks = if affine { (y.len() / self.width).div_ceil(BLOCK) } else { 0 };
        let partial = core.value(core.dense(&[blocks, 2, self.width]), dtype, |partial| {
            if sweep.needs(inputs[0]) {
                sweep.fill(inputs[0], y.dense_layout(), dtype, |dx| run(Some(dx), partial));
            } else {
                run(None, partial);
            }
        });
        if affine {
            let sums = core.constant(partial).sum_over(0);
            for (i, input) in self.weight_and_bias(inputs).into_iter().enumerate() {
                input.inspect(|&input| sweep.pass(input, sums.index_axis(0, i)));
            }
        }
    }
}

#[track_caller]
fn normalise<'t>(input: Tensor<'t>, affine: [Option<Tensor<'t>>; 2], eps: f64, centred: bool) -> Tensor<'t> {
    let mut op = LayerNorm { centred, eps, width: 0, has_weight: affine[0].is_some(), statistics: None };
    let (name, shape, core) = (op.name(), input.shape(), input.core());
    let mut inputs: smallvec::SmallVec<[_; 3]> = [Some(input)].into_iter().chain(affine).flatten().collect();
    assert!(!shape.is_empty(), "{name} of []: it needs an axis");
    assert!(eps >= 0.0, "{name} with eps {eps}: it must not be negative");
    let normalised = inputs.get(1).map_or(&shape[shape.len() - 1..], |first| first.shape());
    let fits =
        !normalised.is_empty() && shape.ends_with(normalised) && affine[1].is_none_or(|b| b.shape() == normalised);
    if !fits {
        let [weight, bias] = affine.map(|given| given.map_or("none".into(), |given| format!("{:?}", given.shape())));
        panic!("{name} of {shape:?} with weight {weight} and bias {bias}: both need the shape of its last axes");
    }
    let dtype = common_dtype(&inputs);
    for input in &mut inputs {
        *input = input.expect_real(name).converted(dtype.compute()).contiguous();
    }
    op.width = normalised.iter().product::<usize>().max(1);
    let y = core.value(input.dense_layout(), dtype.compute(), |out| {
        let layout = core.dense(&[STATISTICS, input.len() / op.width]);
        op.statistics = Some(core.value(layout, dtype.compute(), |statistics| {
            let bias = op.weight_and_bias(&inputs)[1].map(Tensor::data);
            with_float!(dtype.compute(), T => {
                forward::<T>(op.rows(&inputs), bias.map(View::slice), eps, out.slice(), statistics.slice());
            });
        }));
    });
    if op.exceeds(Reach::Kernels) {
        return core.at_caller(|| op.definition(&inputs).converted(dtype));
    }
    core.record(op, &inputs, y).converted(dtype)
}

impl<T: RealNumeric> Var<'_, T> {
    /// `(x - mean) / √(variance + eps) * weight + bias`, in one op. The variance divides by `n`.
    ///
    /// The statistics are over as many last axes as `weight` or `bias` has, or over the last one if there is neither.
    /// The mean is kept in two parts, so a large offset costs no accuracy. Nor do squares that overflow or underflow.
    ///
    /// ```
    /// let tape = wengert::Tape::new();
    /// let y = tape.var([1.0_f32, 5.0]).layer_norm(None, None, 0.0);
    /// assert_eq!(y.to_vec(), [-1.0, 1.0]);
    /// ```
    ///
    /// # Panics
    /// If `weight` or `bias` does not have the shape of the last axes, or `eps` is negative.
    #[track_caller]
    pub fn layer_norm(self, weight: impl Into<Option<Self>>, bias: impl Into<Option<Self>>, eps: f64) -> Self {
        normalise(self.erased(), [weight.into().map(Self::erased), bias.into().map(Self::erased)], eps, true).typed()
    }

    /// `x / √(mean(x²) + eps) * weight`, in one op. Its axes and panics are those of [`layer_norm`](Self::layer_norm).
    #[track_caller]
    pub fn rms_norm(self, weight: impl Into<Option<Self>>, eps: f64) -> Self {
        normalise(self.erased(), [weight.into().map(Self::erased), None], eps, false).typed()
    }
}
