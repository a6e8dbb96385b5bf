//! Multi-head attention, and the transformer block around it.

use super::layer::{layers, path};
use super::{KeyValueCache, LayerNorm, Linear};
use crate::num::RealElement;
use crate::ops::{Activation, Attention};
use crate::rules::Relu;
use crate::store::{Param, Params};
use crate::tape::Var;

/// The settings of a [`MultiheadAttention`], beside its width and heads. The default is PyTorch's.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct MultiheadOptions {
    /// Whether inputs and outputs are `[batch, time, width]` rather than `[time, batch, width]`. It is the faster order.
    pub batch_first: bool,
    /// Whether the projections have biases, as they do by default.
    pub bias: bool,
    /// The probability of dropout on the attention weights, while training.
    pub dropout: f64,
    /// The width of the keys, if it is not that of the queries.
    pub key_width: Option<usize>,
    /// The width of the values, if it is not that of the queries.
    pub value_width: Option<usize>,
}

impl Default for MultiheadOptions {
    fn default() -> Self {
        Self { batch_first: false, bias: true, dropout: 0.0, key_width: None, value_width: None }
    }
}

/// The weights that make the queries, keys and values of a [`MultiheadAttention`].
#[derive(Clone, Copy, Debug)]
pub enum Projections<T = f32> {
    /// `in_proj_weight`, `[3 * width, width]`: one below another.
    Packed(Param<T>),
    /// `q_proj_weight`, `k_proj_weight` and `v_proj_weight`, for inputs of different widths.
    Apart([Param<T>; 3]),
}

/// Projects queries, keys and values, [attends](Var::attention) with several heads, and projects the result.
///
/// Inputs are `[time, batch, width]`, `[batch, time, width]` with `batch_first`, or `[time, width]`. Masks have the
/// batch first in any case: see [`Attention`].
#[derive(Clone, Copy, Debug)]
pub struct MultiheadAttention<T = f32> {
    /// For the queries, keys and values.
    pub in_proj_weight: Projections<T>,
    /// `[3 * width]`
    pub in_proj_bias: Option<Param<T>>,
    /// Mixes the heads.
    pub out_proj: Linear<T>,
    /// How many heads share the width.
    pub heads: usize,
    /// What it was made with.
    pub options: MultiheadOptions,
}

impl<T: RealElement> MultiheadAttention<T> {
    /// Adds `name.in_proj_weight`, uniform with Glorot's bound, `name.out_proj.weight`, as a [`Linear`] has it, and
    /// `name.in_proj_bias` and `name.out_proj.bias`, of zeros.
    ///
    /// # Panics
    /// Unless the heads share the width evenly.
    #[track_caller]
    pub fn new(params: &mut Params, name: &str, width: usize, heads: usize) -> Self {
        Self::with(params, name, width, heads, MultiheadOptions::default())
    }

    /// Like [`new`](Self::new), with options and the same panic.
    #[track_caller]
    pub fn with(params: &mut Params, name: &str, width: usize, heads: usize, options: MultiheadOptions) -> Self {
        assert!(heads > 0 && width.is_multiple_of(heads), "{heads} heads cannot share a width of {width} evenly");
        let mut glorot = |kind: &str, rows: usize, columns: usize| {
            params.uniform(
                &path(name, format_args!("{kind}_proj_weight")),
                &[rows, columns],
                (6.0 / (rows + columns) as f64).sqrt(),
            )
        };
        let in_proj_weight = match [options.key_width, options.value_width].map(|given| given.unwrap_or(width)) {
            widths if widths == [width; 2] => Projections::Packed(glorot("in", 3 * width, width)),
            [keys, values] => {
                Projections::Apart([glorot("q", width, width), glorot("k", width, keys), glorot("v", width, values)])
            }
        };
        let in_proj_bias = options.bias.then(|| params.zeros(&path(name, "in_proj_bias"), &[3 * width]));
        let mut out_proj = Linear::without_bias(params, &path(name, "out_proj"), width, width);
        out_proj.bias = options.bias.then(|| params.zeros(&path(name, "out_proj.bias"), &[width]));
        Self { in_proj_weight, in_proj_bias, out_proj, heads, options }
    }

    /// Self-attention in which every position sees every other.
    #[track_caller]
    pub fn forward<'t>(&self, x: Var<'t, T>) -> Var<'t, T> {
        self.forward_with(x, Attention::new())
    }

    /// Self-attention under the masks in `how`, such as `Attention::new().causal()`. The layer sets heads and dropout.
    #[track_caller]
    pub fn forward_with<'t>(&self, x: Var<'t, T>, how: Attention<'t, T>) -> Var<'t, T> {
        let Projections::Packed(weight) = self.in_proj_weight else { return self.cross(x, x, x, how) };
        let packed =
            self.reordered(x).linear(x.tape().param(weight), self.in_proj_bias.map(|bias| x.tape().param(bias)));
        self.reordered(self.out_proj.forward(packed.self_attention(self.own(how))))
    }

    /// Causal self-attention for positions that follow those in `cache`, to which they are added. The masks in `how`
    /// cover them all.
    #[track_caller]
    pub fn forward_cached<'t>(&self, x: Var<'t, T>, how: Attention<'t, T>, cache: &mut KeyValueCache<T>) -> Var<'t, T> {
        let [keys, values] = cache.append(self.project(1, x), self.project(2, x));
        self.reordered(self.out_proj.forward(self.project(0, x).attention(keys, values, self.own(how).causal_at_end())))
    }

    /// Attention of one sequence to another.
    #[track_caller]
    pub fn cross<'t>(
        &self,
        queries: Var<'t, T>,
        keys: Var<'t, T>,
        values: Var<'t, T>,
        how: Attention<'t, T>,
    ) -> Var<'t, T> {
        let mixed = self.project(0, queries).attention(self.project(1, keys), self.project(2, values), self.own(how));
        self.reordered(self.out_proj.forward(mixed))
    }

    /// The weights of each head, `[batch, heads, queries, keys]`.
    #[track_caller]
    pub fn weights<'t>(&self, queries: Var<'t, T>, keys: Var<'t, T>, how: Attention<'t, T>) -> Var<'t, T> {
        self.project(0, queries).attention_weights(self.project(1, keys), self.own(how))
    }

    fn own<'t>(&self, how: Attention<'t, T>) -> Attention<'t, T> {
        how.heads(self.heads).dropout(self.options.dropout)
    }

    /// From the caller's order of axes to one with the batch first, or back.
    #[track_caller]
    fn reordered<'t>(&self, x: Var<'t, T>) -> Var<'t, T> {
        if self.options.batch_first || x.ndim() == 2 {
            return x;
        }
        assert!(
            x.ndim() == 3,
            "multi-head attention of {:?}: it takes [time, batch, width] or [time, width]",
            x.shape()
        );
        x.transpose(0, 1)
    }

    /// The queries, keys or values, as `which` counts them.
    #[track_caller]
    fn project<'t>(&self, which: usize, x: Var<'t, T>) -> Var<'t, T> {
        let third = |param| x.tape().param(param).chunks::<3>(0)[which];
        let weight = match self.in_proj_weight {
            Projections::Packed(all) => third(all),
            Projections::Apart(each) => x.tape().param(each[which]),
        };
        self.reordered(x).linear(weight, self.in_proj_bias.map(third))
    }
}

/// The settings of a [`TransformerBlock`], beside its width and heads. The default is PyTorch's.
#[derive(Clone, Copy, Debug)]
pub struct TransformerOptions {
    /// The width inside the feed-forward part. The default is 2048.
    pub feedforward: usize,
    /// The probability of dropout, on the attention weights, inside the feed-forward part and after both. The default is 0.1.
    pub dropout: f64,
    /// Of the feed-forward part. The default is `Relu`.
    pub activation: Activation,
    /// Of the norms. The default is `1e-5`.
    pub eps: f64,
    /// Whether each part normalises its input, rather than its sum with that input.
    pub norm_first: bool,
    /// As in [`MultiheadOptions`].
    pub batch_first: bool,
    /// Whether the linear layers and the norms have biases, as they do by default.
    pub bias: bool,
    /// Whether a position sees only itself and those before it.
    pub causal: bool,
}

impl Default for TransformerOptions {
    fn default() -> Self {
        let activation = Relu.into();
        Self {
            feedforward: 2048,
            dropout: 0.1,
            activation,
            eps: 1e-5,
            norm_first: false,
            batch_first: false,
            bias: true,
            causal: false,
        }
    }
}

/// Self-attention and then a two-layer network at each position, each added to its input and normalised: PyTorch's
/// `TransformerEncoderLayer`.
#[derive(Clone, Copy, Debug)]
pub struct TransformerBlock<T = f32> {
    /// The first part.
    pub self_attn: MultiheadAttention<T>,
    /// Into the feed-forward part.
    pub linear1: Linear<T>,
    /// Out of it.
    pub linear2: Linear<T>,
    /// For the attention.
    pub norm1: LayerNorm<T>,
    /// For the feed-forward part.
    pub norm2: LayerNorm<T>,
    /// What it was made with.
    pub options: TransformerOptions,
}

impl<T: RealElement> TransformerBlock<T> {
    /// Adds each field's parameters under `name` and the field's own name.
    ///
    /// # Panics
    /// Unless the heads share the width evenly.
    #[track_caller]
    pub fn new(params: &mut Params, name: &str, width: usize, heads: usize) -> Self {
        Self::with(params, name, width, heads, TransformerOptions::default())
    }

    /// Like [`new`](Self::new), with options and the same panic.
    #[track_caller]
    pub fn with(params: &mut Params, name: &str, width: usize, heads: usize, options: TransformerOptions) -> Self {
        let TransformerOptions { feedforward, dropout, eps, batch_first, bias, .. } = options;
        let attention = MultiheadOptions { batch_first, bias, dropout, ..MultiheadOptions::default() };
        let linear = if bias { Linear::new } else { Linear::without_bias };
        let norm = if bias { LayerNorm::new } else { LayerNorm::without_bias };
        Self {
            self_attn: MultiheadAttention::with(params, &path(name, "self_attn"), width, heads, attention),
            linear1: linear(params, &path(name, "linear1"), width, feedforward),
            linear2: linear(params, &path(name, "linear2"), feedforward, width),
            norm1: LayerNorm { eps, ..norm(params, &path(name, "norm1"), width) },
            norm2: LayerNorm { eps, ..norm(params, &path(name, "norm2"), width) },
            options,
        }
    }

    /// Applies the block to inputs as [`MultiheadAttention`] takes them.
    #[track_caller]
    pub fn forward<'t>(&self, x: Var<'t, T>) -> Var<'t, T> {
        self.forward_with(x, Attention::new())
    }

    /// Like [`forward`](Self::forward), under the masks in `how` as well as any causal one.
    #[track_caller]
    pub fn forward_with<'t>(&self, x: Var<'t, T>, how: Attention<'t, T>) -> Var<'t, T> {
        let how = if self.options.causal { how.causal() } else { how };
        self.after_attention(x, self.self_attn.forward_with(self.entering(x, &self.norm1), how))
    }

    /// Like [`forward_with`](Self::forward_with), for positions that follow those in `cache`, to which they are added.
    ///
    /// # Panics
    /// Unless the block is causal.
    #[track_caller]
    pub fn forward_cached<'t>(&self, x: Var<'t, T>, how: Attention<'t, T>, cache: &mut KeyValueCache<T>) -> Var<'t, T> {
        assert!(
            self.options.causal,
            "a TransformerBlock with a cache must be causal: a position cannot see later ones"
        );
        self.after_attention(x, self.self_attn.forward_cached(self.entering(x, &self.norm1), how, cache))
    }

    #[track_caller]
    fn after_attention<'t>(&self, x: Var<'t, T>, attended: Var<'t, T>) -> Var<'t, T> {
        let x = self.added(x, attended, &self.norm1);
        let inner = self.linear1.forward_then(self.entering(x, &self.norm2), self.options.activation);
        self.added(x, self.linear2.forward(inner.dropout(self.options.dropout)), &self.norm2)
    }

    #[track_caller]
    fn entering<'t>(&self, x: Var<'t, T>, norm: &LayerNorm<T>) -> Var<'t, T> {
        if self.options.norm_first { norm.forward(x) } else { x }
    }

    #[track_caller]
    fn added<'t>(&self, x: Var<'t, T>, change: Var<'t, T>, norm: &LayerNorm<T>) -> Var<'t, T> {
        let sum = x + change.dropout(self.options.dropout);
        if self.options.norm_first { sum } else { norm.forward(sum) }
    }
}

layers! {
    [T: RealElement] MultiheadAttention<T>;
    [T: RealElement] TransformerBlock<T>;
}
