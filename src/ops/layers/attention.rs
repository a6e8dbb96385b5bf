//! Scaled dot-product attention, with any number of heads.

use super::axes::Keep;
use super::elementwise::common_dtype;
use crate::device::cpu::fused::attention::{Gradients, Heads, Problem, backward, forward};
use crate::device::cpu::fused::update::all_finite;
use crate::device::cpu::map::dropout::Dropout;
use crate::device::cpu::{View, with_float};
use crate::num::{DType, Dynamic, Float, Kind, RealNumeric};
use crate::shape::Dims;
use crate::tape::{Mask, Op, Sweep, Tensor, Var};

/// So few queries would leave most lanes of the fused kernel idle, and their weights take little room.
const FEW_QUERIES: usize = 4;

/// Where the queries stand among the keys, under a causal mask.
#[derive(Clone, Copy, Debug)]
enum Causal {
    Alongside,
    AtStart,
    AtEnd,
}

impl Causal {
    /// The position among the keys of the first query.
    #[track_caller]
    fn offset(self, queries: usize, keys: usize) -> isize {
        match self {
            Self::Alongside if queries != keys => panic!(
                "causal attention of {queries} queries to {keys} keys: say where the queries stand, with \
                 causal_at_end (the last positions, as after a cache) or causal_at_start (PyTorch's is_causal)"
            ),
            Self::Alongside | Self::AtStart => 0,
            Self::AtEnd => keys as isize - queries as isize,
        }
    }
}

/// How to attend: the options of [`Var::attention`].
///
/// The scores are `[.., queries, keys]`, or `[.., heads, queries, keys]` once [`heads`](Self::heads) is set. A mask or a
/// bias broadcasts to them. With heads it must have at most two axes or all of them, so that a batch is never mistaken
/// for the heads.
#[derive(Clone, Copy, Debug)]
#[must_use]
pub struct Attention<'t, T: Kind = f32> {
    heads: Option<usize>,
    causal: Option<Causal>,
    scale: Option<f64>,
    dropout: f64,
    allowed: Option<Mask<'t>>,
    padding: Option<Mask<'t>>,
    bias: Option<Var<'t, T>>,
}

impl<T: Kind> Default for Attention<'_, T> {
    fn default() -> Self {
        Self { heads: None, causal: None, scale: None, dropout: 0.0, allowed: None, padding: None, bias: None }
    }
}

impl<'t, T: Kind> Attention<'t, T> {
    /// One head, in which every query sees every key.
    pub fn new() -> Self {
        Self::default()
    }

    /// Splits the last axis of the queries, keys and values into this many heads, and joins their results.
    pub fn heads(self, heads: usize) -> Self {
        Self { heads: Some(heads), ..self }
    }

    /// Lets query `i` see only keys `0..=i`. The other scores are mostly never computed.
    ///
    /// There must be as many queries as keys, or attention panics. For other lengths there are
    /// [`causal_at_end`](Self::causal_at_end) and [`causal_at_start`](Self::causal_at_start).
    pub fn causal(self) -> Self {
        Self { causal: Some(Causal::Alongside), ..self }
    }

    /// [`causal`](Self::causal) for queries that are the last positions, as when the earlier keys come from a cache:
    /// the last query sees every key.
    pub fn causal_at_end(self) -> Self {
        Self { causal: Some(Causal::AtEnd), ..self }
    }

    /// [`causal`](Self::causal) for queries that are the first positions: the first query sees only the first key.
    pub fn causal_at_start(self) -> Self {
        Self { causal: Some(Causal::AtStart), ..self }
    }

    /// Multiplies the dot products by this, in place of `1/√(size of a head)`.
    pub fn scale(self, scale: f64) -> Self {
        Self { scale: Some(scale), ..self }
    }

    /// While the tape is training, drops each weight with this probability.
    pub fn dropout(self, probability: f64) -> Self {
        Self { dropout: probability, ..self }
    }

    /// Lets a query see a key only where `mask` is true.
    pub fn allow(self, mask: Mask<'t>) -> Self {
        Self { allowed: Some(mask), ..self }
    }

    /// Hides the keys at which `padding`, of shape `[.., keys]`, is true.
    pub fn padding(self, padding: Mask<'t>) -> Self {
        Self { padding: Some(padding), ..self }
    }

    /// Adds `bias` to the scaled scores. It may be learned, and `-∞` in it hides a key.
    pub fn bias(self, bias: Var<'t, T>) -> Self {
        Self { bias: Some(bias), ..self }
    }

    fn erased(self) -> Attention<'t, Dynamic> {
        let Self { heads, causal, scale, dropout, allowed, padding, bias } = self;
        Attention { heads, causal, scale, dropout, allowed, padding, bias: bias.map(Var::erased) }
    }
}

impl<'t> Attention<'t, Dynamic> {
    /// The masks and the bias as one term, with an axis for the heads, that broadcasts to `scores`.
    #[track_caller]
    fn term(self, scores: &[usize], dtype: DType) -> Option<Tensor<'t>> {
        let (leading, keys) = (&scores[..scores.len() - 3], scores[scores.len() - 1]);
        let mut given = Dims::from_slice(scores);
        if self.heads.is_none() {
            given.remove(leading.len());
        }
        let mut fitted = [self.bias, self.allowed.map(Mask::erased)];
        for (term, name) in fitted.iter_mut().zip(["bias", "mask"]) {
            let Some(term) = term else { continue };
            let (shape, rank) = (term.shape(), term.ndim());
            let fits = term.data().layout().broadcast(&given).is_some();
            assert!(fits, "attention with a {name} of {shape:?}: it must broadcast to the scores, {given:?}");
            if rank <= 2 {
            } else if self.heads.is_none() {
                *term = term.unsqueeze(-3);
            } else if rank < given.len() {
                panic!(
                    "attention with a {name} of {shape:?}: it needs two axes, or all those of the scores, {given:?}"
                );
            }
        }
        let mut hidden = fitted[1].map(|allowed| !allowed.typed::<bool>());
        if let Some(padding) = self.padding {
            let fits = padding.shape().split_last() == Some((&keys, leading));
            assert!(fits, "attention with padding of {:?}: the batch is {leading:?}, of {keys} keys", padding.shape());
            let padding = padding.unsqueeze(-2).unsqueeze(-2);
            hidden = Some(hidden.map_or(padding, |hidden| hidden | padding));
        }
        let bias = fitted[0].map(|bias| bias.expect_real("attention").converted(dtype));
        let Some(hidden) = hidden else { return bias };
        let core = hidden.core();
        Some(hidden.select(core.full(&[], f64::NEG_INFINITY.into(), dtype), bias.unwrap_or(core.zeros(&[], dtype))))
    }
}

/// Its inputs are the queries, keys and values, or one tensor with the three side by side, and then any bias.
#[derive(Clone, Copy)]
struct Attend<'a> {
    heads: usize,
    scale: f64,
    /// Query `i` sees no key after `i` plus this.
    causal: Option<isize>,
    dropout: Option<Dropout>,
    packed: bool,
    statistics: Option<View<'a>>,
}

impl Attend<'_> {
    fn operands<'t>(&self, inputs: &[Tensor<'t>]) -> ([Tensor<'t>; 3], Option<Tensor<'t>>) {
        let (operands, bias) = inputs.split_at(if self.packed { 1 } else { 3 });
        (std::array::from_fn(|i| operands[i % operands.len()]), bias.first().copied())
    }

    fn problem<'t, T: Float>(&self, inputs: &[Tensor<'t>]) -> Problem<'t, T> {
        let (operands, bias) = self.operands(inputs);
        let places = std::array::from_fn(|i| {
            let (positions, row_step) = (operands[i].len_of(-2), operands[i].len_of(-1));
            let (first_column, width) = if self.packed { (i * row_step / 3, row_step / 3) } else { (0, row_step) };
            Heads { positions, row_step, first_column, size: width / self.heads }
        });
        let (data, Self { heads, scale, causal, dropout, .. }) =
            (operands.map(|operand| operand.data().slice()), *self);
        Problem { data, places, heads, scale, causal, dropout, bias: bias.map(Tensor::data) }
    }

    /// `[.., positions, heads * size]` as `[.., heads, positions, size]`.
    #[track_caller]
    fn split<'t>(&self, x: Tensor<'t>) -> Tensor<'t> {
        let mut shape = Dims::from_slice(&x.shape()[..x.ndim() - 1]);
        shape.extend([self.heads, x.len_of(-1) / self.heads]);
        x.reshaped(&shape).transpose(-3, -2)
    }

    /// The weights, and a mask that broadcasts to them and is true where a key is hidden.
    #[track_caller]
    fn weights<'t>(
        &self,
        queries: Tensor<'t>,
        keys: Tensor<'t>,
        bias: Option<Tensor<'t>>,
    ) -> (Tensor<'t>, Option<Mask<'t>>) {
        let mut scores = self.split(queries * self.scale).matmul(self.split(keys).transpose(-2, -1));
        let (core, dtype, mut hidden) = (scores.core(), scores.dtype(), None);
        if let Some(bias) = bias {
            (scores, hidden) = (scores + bias, Some(bias.eq(f64::NEG_INFINITY)));
        }
        if let Some(ahead) = self.causal {
            let future = core.full(&scores.shape()[scores.ndim() - 2..], 1.0.into(), dtype).triu(ahead + 1).gt(0.0);
            hidden = Some(if let Some(hidden) = hidden { hidden | future } else { future });
        }
        if let Some(hidden) = hidden {
            scores = hidden.select(core.full(&[], f64::NEG_INFINITY.into(), dtype), scores);
        }
        let weights = scores.softmax(-1);
        // A query with no weights sees nothing, unless all its scores overflowed: that gives NaN.
        let (all, keys) = (weights.contiguous().data(), weights.len_of(-1).max(1));
        if with_float!(dtype, T => all.slice::<T>().chunks(keys).all(|row| row.iter().any(|&weight| weight != 0.0))) {
            return (weights, hidden);
        }
        let mut overflowed = weights.sum_over(Keep(-1)).eq(0.0);
        if let Some(hidden) = hidden {
            overflowed = overflowed & visible(hidden, weights).sum_over(Keep(-1)).gt(0.0);
        }
        (weights * overflowed.select(core.full(&[], f64::NAN.into(), dtype), 1.0), hidden)
    }

    /// The op in plain ones, which hold all the weights at once.
    #[track_caller]
    fn definition<'t>(&self, inputs: &[Tensor<'t>], shape: &[usize]) -> Tensor<'t> {
        let (operands, bias) = self.operands(inputs);
        let [queries, keys, values] = if self.packed { operands[0].chunks(-1) } else { operands };
        let ((mut weights, hidden), values) = (self.weights(queries, keys, bias), self.split(values));
        if let Some(dropout) = self.dropout {
            weights = dropout.apply(weights);
        }
        let mut y = weights.matmul(values);
        if let Some(hidden) = hidden
            && !with_float!(y.dtype(), T => all_finite::<T>(y.data().slice()))
        {
            // A weight of zero does not cancel a value that is not finite, so only those who see one may meet it.
            let (is_finite, one) = (values.abs().lt(f64::INFINITY), y.core().full(&[], 1.0.into(), y.dtype()));
            let meets = visible(hidden, weights).matmul(is_finite.select(0.0, one)).gt(0.0);
            y = meets.select(y, weights.matmul(is_finite.select(values, 0.0)));
        }
        y.transpose(-3, -2).reshaped(shape)
    }
}

/// In the shape and type of `weights`, 0 where a key is hidden and 1 elsewhere.
#[track_caller]
fn visible<'t>(hidden: Mask<'t>, weights: Tensor<'t>) -> Tensor<'t> {
    hidden.select(0.0, weights.core().full(weights.shape(), 1.0.into(), weights.dtype()))
}

impl Op for Attend<'_> {
    fn name(&self) -> &'static str {
        "attention"
    }

    fn pullback<'t>(&'t self, y: Tensor<'t>, g: Tensor<'t>, sweep: &mut Sweep<'t>) {
        let (inputs, core, dtype) = (y.node().inputs, y.core(), y.dtype());
        if sweep.is_recording() {
            return sweep.pull_through(g, || self.definition(inputs, y.shape()));
        }
        let known = [y.data(), g.contiguous().data(), self.statistics.expect("the forward pass left them")];
        let ([queries, keys, values], _) = self.operands(inputs);
        with_float!(dtype, T => {
            let run = |out: Gradients<'_, T>| backward(&self.problem(inputs), known.map(View::slice), out);
            if self.packed {
                return sweep.fill(queries, queries.dense_layout(), dtype, |out| {
                    let accumulate = out.accumulate;
                    run(Gradients::Packed(out.slice(), accumulate));
                });
            }
            let all = core.value(core.dense(&[queries.len() + keys.len() + values.len()]), dtype, |out| {
                let (d_queries, rest) = out.slice().split_at_mut(queries.len());
                let (d_keys, d_values) = rest.split_at_mut(keys.len());
                run(Gradients::Apart([d_queries, d_keys, d_values]));
            });
            for (input, start) in [(queries, 0), (keys, queries.len()), (values, queries.len() + keys.len())] {
                sweep.pass(input, core.constant(all).narrow(0, start, input.len()));
            }
        });
    }
}

/// A checked call.
struct Call<'t> {
    op: Attend<'t>,
    inputs: smallvec::SmallVec<[Tensor<'t>; 4]>,
    bias: Option<Tensor<'t>>,
    scores: Dims,
    result: Dims,
    dtype: DType,
}

impl<'t> Call<'t> {
    #[track_caller]
    fn new(operands: &[Tensor<'t>], how: Attention<'t, Dynamic>) -> Self {
        let (packed, heads) = (operands.len() == 1, how.heads.unwrap_or(1));
        let shapes: [_; 3] = std::array::from_fn(|i| operands[i % operands.len()].shape());
        let parts = if packed { 3 } else { 1 };
        let (leading, [queries, keys], [width, value_width]) = match shapes {
            [[a @ .., queries, width], [b @ .., keys, key_width], [c @ .., values, value_width]]
                if (a, b, width, keys) == (b, c, key_width, values) && width.is_multiple_of(parts) =>
            {
                (a, [*queries, *keys], [width / parts, value_width / parts])
            }
            [all, ..] if packed => panic!("self_attention of {all:?}: it takes [.., positions, 3 * width]"),
            [q, k, v] => panic!(
                "attention of {q:?} to keys {k:?} and values {v:?}: it takes [.., queries, a], [.., keys, a] and [.., keys, b]"
            ),
        };
        let divides = heads > 0 && width.is_multiple_of(heads) && value_width.is_multiple_of(heads);
        assert!(divides, "attention with {heads} heads: they must share widths of {width} and {value_width} evenly");
        let (dtype, mut inputs) = (common_dtype(operands), smallvec::SmallVec::new());
        for operand in operands {
            inputs.push(operand.expect_real("attention").converted(dtype.compute()).contiguous());
        }
        let scale = how.scale.unwrap_or(((width / heads).max(1) as f64).sqrt().recip());
        let scores: Dims = leading.iter().copied().chain([heads, queries, keys]).collect();
        let result = leading.iter().copied().chain([queries, value_width]).collect();
        #[expect(clippy::manual_map, reason = "a closure would lose the caller's line")]
        let causal = if let Some(causal) = how.causal { Some(causal.offset(queries, keys)) } else { None };
        let op = Attend { heads, scale, causal, dropout: None, packed, statistics: None };
        Self { op, inputs, bias: how.term(&scores, dtype.compute()), scores, result, dtype }
    }
}

#[track_caller]
fn attend<'t>(operands: &[Tensor<'t>], how: Attention<'t, Dynamic>) -> Tensor<'t> {
    let Call { mut op, mut inputs, bias, scores, result, dtype } = Call::new(operands, how);
    let (core, dropout) = (inputs[0].core(), how.dropout);
    assert!((0.0..=1.0).contains(&dropout), "attention with dropout {dropout}: that is not a probability");
    op.dropout = Dropout::draw(core, dropout);
    let needs_weights = bias.is_some_and(|bias| !bias.is_constant());
    if needs_weights || scores[scores.len() - 2] <= FEW_QUERIES || inputs.iter().any(|input| input.is_empty()) {
        inputs.extend(bias);
        return op.definition(&inputs, &result).converted(dtype);
    }
    if let Some(bias) = bias {
        inputs.push(bias.stretched(&scores).expect("its parts were checked"));
    }
    let y = core.value(core.dense(&result), dtype.compute(), |out| {
        let layout = core.dense(&[scores[..scores.len() - 1].iter().product(), 2]);
        op.statistics = Some(core.value(layout, dtype.compute(), |statistics| {
            with_float!(dtype.compute(), T => forward::<T>(&op.problem(&inputs), out.slice(), statistics.slice()));
        }));
    });
    core.record(op, &inputs, y).converted(dtype)
}

#[track_caller]
fn weights<'t>(queries: Tensor<'t>, keys: Tensor<'t>, how: Attention<'t, Dynamic>) -> Tensor<'t> {
    let Call { op, inputs, bias, dtype, .. } = Call::new(&[queries, keys, keys], how);
    let weights = op.weights(inputs[0], inputs[1], bias).0.converted(dtype);
    if how.heads.is_some() { weights } else { weights.squeeze(-3) }
}

impl<'t, T: RealNumeric> Var<'t, T> {
    /// `softmax(self · keysᵀ * scale + bias) · values`, for `[.., queries, a]`, `[.., keys, a]` and `[.., keys, b]`.
    ///
    /// A query that may see no key gives zeros, and has no gradient. A hidden key or value has no effect, even if it is
    /// infinite or NaN. The weights are held all at once only if the bias has a gradient or there are at most four queries.
    ///
    /// ```
    /// use wengert::prelude::*;
    ///
    /// let tape = Tape::new();
    /// let (flat, values) = (tape.zeros([2, 1]), tape.var(array![[1.0_f32], [3.0]]));
    /// assert_eq!(flat.attention(flat, values, Attention::new().causal()).to_vec(), [1.0, 2.0]);
    /// ```
    ///
    /// # Panics
    /// If the shapes do not fit one another, the heads or the masks.
    #[track_caller]
    pub fn attention(self, keys: Self, values: Self, how: Attention<'t, T>) -> Self {
        attend(&[self.erased(), keys.erased(), values.erased()], how.erased()).typed()
    }

    /// [`attention`](Self::attention) for queries, keys and values that lie side by side along the last axis, as one
    /// linear layer leaves them. Neither they nor their gradients are copied.
    #[track_caller]
    pub fn self_attention(self, how: Attention<'t, T>) -> Self {
        attend(&[self.erased()], how.erased()).typed()
    }

    /// The weights that [`attention`](Self::attention) gives the values, before any dropout, in the shape of the scores.
    #[track_caller]
    pub fn attention_weights(self, keys: Self, how: Attention<'t, T>) -> Self {
        weights(self.erased(), keys.erased(), how.erased()).typed()
    }
}
