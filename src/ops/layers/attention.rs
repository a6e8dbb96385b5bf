//! Scaled dot-product attention, with any number of heads.

use super::dropout::drop_with;
use crate::num::{DType, Dynamic, Kind, RealNumeric};
use crate::ops::axes::Keep;
use crate::ops::elementwise::map::common_dtype;
use crate::prim::{self, Fused};
use crate::shape::{Dims, broadcast_shape};
use crate::tape::{Mask, Tensor, Var};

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
    key_heads: Option<usize>,
    causal: Option<Causal>,
    scale: Option<f64>,
    dropout: f64,
    allowed: Option<Mask<'t>>,
    padding: Option<Mask<'t>>,
    bias: Option<Var<'t, T>>,
}

impl<T: Kind> Default for Attention<'_, T> {
    fn default() -> Self {
        Self {
            heads: None,
            key_heads: None,
            causal: None,
            scale: None,
            dropout: 0.0,
            allowed: None,
            padding: None,
            bias: None,
        }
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

    /// Gives the keys and values fewer heads, each of which serves as many neighbouring [`heads`](Self::heads) of the
    /// queries: grouped-query attention.
    pub fn key_heads(self, key_heads: usize) -> Self {
        Self { key_heads: Some(key_heads), ..self }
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
        let Self { heads, key_heads, causal, scale, dropout, allowed, padding, bias } = self;
        Attention { heads, key_heads, causal, scale, dropout, allowed, padding, bias: bias.map(Var::erased) }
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
            let fits = term.layout().broadcast(&given).is_some();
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

/// `[.., positions, heads * size]` as `[.., positions, heads, size]`. What lies a position at a time, as a cache does, is
/// not copied.
#[track_caller]
fn apart(x: Tensor<'_>, heads: usize) -> Tensor<'_> {
    if !x.layout().contiguous && x.ndim() > 2 && x.transpose(0, -2).layout().contiguous {
        return apart(x.transpose(0, -2), heads).transpose(0, -3);
    }
    let mut shape = Dims::from_slice(&x.shape()[..x.ndim() - 1]);
    shape.extend([heads, x.len_of(-1) / heads]);
    x.reshaped(&shape)
}

/// The same as `[.., heads, positions, size]`.
#[track_caller]
fn split(x: Tensor<'_>, heads: usize) -> Tensor<'_> {
    apart(x, heads).transpose(-3, -2)
}

/// The rows of `[.., heads, rows, columns]`, dealt out to another number of heads. The queries that share a head of the
/// keys thus meet it in one product.
#[track_caller]
fn regrouped(x: Tensor<'_>, heads: usize) -> Tensor<'_> {
    let (leading, &[own, rows, columns]) = x.shape().split_last_chunk().expect("it has heads");
    x.reshaped(&leading.iter().copied().chain([heads, own * rows / heads, columns]).collect::<Dims>())
}

/// The weights, and a mask that broadcasts to them and is true where a key is hidden.
#[track_caller]
fn weigh<'t>(
    how: &prim::Attention,
    key_heads: usize,
    [queries, keys]: [Tensor<'t>; 2],
    bias: Option<Tensor<'t>>,
) -> (Tensor<'t>, Option<Mask<'t>>) {
    let queries = regrouped(split(queries * how.scale, how.heads), key_heads);
    let mut scores = regrouped(queries.unrounded_matmul(split(keys, key_heads).transpose(-2, -1)), how.heads);
    let (core, dtype, mut hidden) = (scores.core(), scores.dtype(), None);
    if let Some(bias) = bias {
        (scores, hidden) = (scores + bias, Some(bias.eq(f64::NEG_INFINITY)));
    }
    if let Some(ahead) = how.causal {
        let future = core.full(&scores.shape()[scores.ndim() - 2..], 1.0.into(), dtype).triu(ahead + 1).gt(0.0);
        hidden = Some(if let Some(hidden) = hidden { hidden | future } else { future });
    }
    if let Some(hidden) = hidden {
        scores = hidden.select(core.full(&[], f64::NEG_INFINITY.into(), dtype), scores);
    }
    let weights = scores.softmax(-1);
    // A query with no weights sees nothing, unless all its scores overflowed: that gives NaN.
    let mut overflowed = weights.sum_over(Keep(-1)).eq(0.0);
    if let Some(hidden) = hidden {
        overflowed = overflowed
            & hidden.select(0.0, core.full(&[scores.len_of(-1)], 1.0.into(), dtype)).sum_over(Keep(-1)).gt(0.0);
    }
    (weights * overflowed.select(core.full(&[], f64::NAN.into(), dtype), 1.0), hidden)
}

/// The op in plain ones, which hold all the weights at once.
#[track_caller]
pub fn define<'t>(how: &prim::Attention, inputs: &[Tensor<'t>]) -> Tensor<'t> {
    in_plain_ops(how, how.heads, inputs)
}

#[track_caller]
fn in_plain_ops<'t>(how: &prim::Attention, key_heads: usize, inputs: &[Tensor<'t>]) -> Tensor<'t> {
    let [queries, keys, values] = if how.packed { inputs[0].chunks(-1) } else { how.operands().map(|i| inputs[i]) };
    let [bias, seed] = how.extras().map(|input| Some(inputs[input?]));
    let (mut weights, hidden) = weigh(how, key_heads, [queries, keys], bias);
    if let Some((p, seed)) = how.dropout.zip(seed) {
        weights = drop_with(weights, p, seed);
    }
    let (grouped, values) = (regrouped(weights, key_heads), split(values, key_heads));
    let y = match hidden.map(Mask::erased) {
        Some(mut hidden) => {
            if key_heads != how.heads {
                hidden = regrouped(hidden.broadcast(weights.shape()), key_heads);
            }
            weights.core().fuse(Fused::MaskedMatmul, &[grouped, values, hidden])
        }
        None => grouped.unrounded_matmul(values),
    };
    regrouped(y, how.heads).transpose(-3, -2).flatten_from(-2)
}

/// A weight of zero does not cancel a value that is not finite, so only those who see one may meet it.
pub fn define_masked_matmul<'t>([weights, values, hidden]: [Tensor<'t>; 3]) -> Tensor<'t> {
    let (is_finite, one) = (values.abs().lt(f64::INFINITY), values.core().full(&[], 1.0.into(), values.dtype()));
    let visible = hidden.typed::<bool>().select(0.0, one.broadcast(weights.shape()));
    let meets = visible.unrounded_matmul(is_finite.select(0.0, one)).gt(0.0);
    meets.select(weights.unrounded_matmul(values), weights.unrounded_matmul(is_finite.select(values, 0.0)))
}

/// A checked call.
struct Call<'t> {
    op: prim::Attention,
    key_heads: usize,
    /// With the same batch axes, and in the layouts and types that they were given in.
    inputs: smallvec::SmallVec<[Tensor<'t>; 5]>,
    bias: Option<Tensor<'t>>,
    scores: Dims,
    dtype: DType,
}

impl<'t> Call<'t> {
    #[track_caller]
    fn new(operands: &[Tensor<'t>], how: Attention<'t, Dynamic>) -> Self {
        let (packed, heads) = (operands.len() == 1, how.heads.unwrap_or(1));
        let shapes: [_; 3] = std::array::from_fn(|i| operands[i % operands.len()].shape());
        let (parts, key_heads) = (if packed { 3 } else { 1 }, how.key_heads.unwrap_or(heads));
        let shares = heads == key_heads || (!packed && key_heads > 0 && heads.is_multiple_of(key_heads));
        assert!(
            shares,
            "attention with {heads} heads and {key_heads} for the keys: those must divide them, and be given apart"
        );
        let group = (heads / key_heads.max(1)).max(1);
        let sizes = match shapes {
            [[a @ .., queries, width], [b @ .., keys, key_width], [c @ .., values, value_width]]
                if (*width, keys) == (key_width.saturating_mul(group), values) && width.is_multiple_of(parts) =>
            {
                let leading = broadcast_shape(a, b).and_then(|leading| broadcast_shape(&leading, c));
                leading.map(|leading| (leading, [*queries, *keys], [width / parts, value_width / parts]))
            }
            _ => None,
        };
        let Some((leading, [queries, keys], [width, value_width])) = sizes else {
            let ([q, k, v], each) = (shapes, if group > 1 { format!(" / {group}") } else { String::new() });
            assert!(!packed, "self_attention of {q:?}: it takes [.., positions, 3 * width]");
            panic!(
                "attention of {q:?} to keys {k:?} and values {v:?}: it takes [.., queries, a], [.., keys, a{each}] and \
                 [.., keys, b], whose first axes broadcast"
            )
        };
        let divides = heads > 0 && width.is_multiple_of(heads) && value_width.is_multiple_of(key_heads);
        assert!(divides, "attention with {heads} heads: they must share widths of {width} and {value_width} evenly");
        let (dtype, mut inputs) = (common_dtype(operands), smallvec::SmallVec::new());
        for operand in operands {
            let shape: Dims = leading.iter().chain(&operand.shape()[operand.ndim() - 2..]).copied().collect();
            inputs.push(operand.expect_real("attention").broadcast(shape));
        }
        let scale = how.scale.unwrap_or(((width / heads).max(1) as f64).sqrt().recip());
        let scores: Dims = leading.iter().copied().chain([heads, queries, keys]).collect();
        #[expect(clippy::manual_map, reason = "a closure would lose the caller's line")]
        let causal = if let Some(causal) = how.causal { Some(causal.offset(queries, keys)) } else { None };
        // One query at the end sees every key.
        let causal = causal.filter(|&offset| queries != 1 || offset + 1 < keys as isize);
        let op = prim::Attention { heads, scale, causal, dropout: None, packed, has_bias: false };
        Self { op, key_heads, inputs, bias: how.term(&scores, dtype.compute()), scores, dtype }
    }
}

#[track_caller]
fn attend<'t>(operands: &[Tensor<'t>], how: Attention<'t, Dynamic>) -> Tensor<'t> {
    let Call { mut op, key_heads, mut inputs, bias, scores, dtype } = Call::new(operands, how);
    let (core, dropout) = (inputs[0].core(), how.dropout);
    assert!((0.0..=1.0).contains(&dropout), "attention with dropout {dropout}: that is not a probability");
    let needs_weights = bias.is_some_and(|bias| !bias.is_constant());
    let is_plain = needs_weights || scores[scores.len() - 2] <= FEW_QUERIES || inputs.iter().any(|x| x.is_empty());
    for (position, x) in inputs.iter_mut().enumerate() {
        // The kernel takes a head of the keys for each head of the queries.
        if !is_plain && position > 0 && key_heads != op.heads {
            *x = apart(*x, key_heads).repeat(op.heads / key_heads, -2).flatten_from(-2);
        }
        *x = if is_plain { x.converted(dtype.compute()) } else { x.contiguous_in(dtype.compute()) };
    }
    if let Some(bias) = bias {
        op.has_bias = true;
        inputs.push(if is_plain { bias } else { bias.stretched(&scores).expect("its parts were checked") });
    }
    if dropout > 0.0 && core.context().training {
        op.dropout = Some(dropout);
        inputs.push(core.seed());
    }
    let y = if is_plain {
        in_plain_ops(&op, key_heads, &inputs)
    } else {
        core.fuse(Fused::Attention(core.arena().alloc(op)), &inputs)
    };
    y.converted(dtype)
}

#[track_caller]
fn weights<'t>(queries: Tensor<'t>, keys: Tensor<'t>, how: Attention<'t, Dynamic>) -> Tensor<'t> {
    let Call { op, key_heads, inputs, bias, dtype, .. } = Call::new(&[queries, keys, keys], how);
    let operands = [inputs[0].converted(dtype.compute()), inputs[1].converted(dtype.compute())];
    let weights = weigh(&op, key_heads, operands, bias).0.converted(dtype);
    if how.heads.is_some() { weights } else { weights.squeeze(-3) }
}

impl<'t, T: RealNumeric> Var<'t, T> {
    /// `softmax(self · keysᵀ * scale + bias) · values`, for `[.., queries, a]`, `[.., keys, a]` and `[.., keys, b]`.
    /// The axes before those broadcast.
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
