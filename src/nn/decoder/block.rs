//! The block of Llama and its kin.

use super::{KeyValueCache, Rotary};
use crate::nn::layer::{layers, path};
use crate::nn::{Layer, Linear, RmsNorm};
use crate::num::RealElement;
use crate::ops::{Activation, Attention};
use crate::rules::Silu;
use crate::store::Params;
use crate::tape::Var;

/// The settings of a [`DecoderBlock`], beside its sizes. The default is that of Hugging Face's `LlamaConfig`.
#[derive(Clone, Copy, Debug)]
pub struct DecoderOptions {
    /// How many heads the keys and values have, if fewer than the queries.
    pub key_heads: Option<usize>,
    /// The number of features in a head, if the heads do not just share the width.
    pub head_size: Option<usize>,
    /// Of the [`Rotary`] positions. The default is 10,000.
    pub rotary_base: f64,
    /// Of the norms. The default is `1e-6`.
    pub eps: f64,
    /// Of the gate. The default is `Silu`.
    pub activation: Activation,
}

impl Default for DecoderOptions {
    fn default() -> Self {
        Self { key_heads: None, head_size: None, rotary_base: 1e4, eps: 1e-6, activation: Silu.into() }
    }
}

/// Causal self-attention with rotary positions and then a gated network at each position, each on a normalised input and
/// added to the stream: Hugging Face's `LlamaDecoderLayer`. It takes `[.., time, width]`.
///
/// Its projections are layers of the type `L`, which [`map_projections`](Self::map_projections) changes.
#[derive(Clone, Debug)]
pub struct DecoderBlock<T = f32, L = Linear<T>> {
    /// For the attention.
    pub input_layernorm: RmsNorm<T>,
    /// `q_proj`, `k_proj`, `v_proj` and `o_proj`.
    pub self_attn: [L; 4],
    /// For the gated network.
    pub post_attention_layernorm: RmsNorm<T>,
    /// `gate_proj`, `up_proj` and `down_proj`.
    pub mlp: [L; 3],
    /// Turns the queries and the keys. Its head size decides how many heads they have.
    pub rotary: Rotary,
    /// Of the gate.
    pub activation: Activation,
}

impl<T: RealElement> DecoderBlock<T> {
    /// Adds each field's weights under `name`, such as `name.self_attn.q_proj.weight`. There are no biases.
    ///
    /// # Panics
    /// Unless the heads share the width evenly, and each gets an even number of features.
    #[track_caller]
    pub fn new(params: &mut Params, name: &str, width: usize, heads: usize, feedforward: usize) -> Self {
        Self::with(params, name, width, heads, feedforward, DecoderOptions::default())
    }

    /// Like [`new`](Self::new), with options. It also panics unless the keys' heads divide those of the queries.
    #[track_caller]
    pub fn with(
        params: &mut Params,
        name: &str,
        width: usize,
        heads: usize,
        feedforward: usize,
        options: DecoderOptions,
    ) -> Self {
        let DecoderOptions { key_heads, head_size, rotary_base, eps, activation } = options;
        let (key_heads, shares) = (key_heads.unwrap_or(heads), head_size.is_some() || width.is_multiple_of(heads));
        assert!(heads > 0 && shares, "{heads} heads cannot share a width of {width} evenly");
        assert!(heads.is_multiple_of(key_heads), "{heads} heads cannot share {key_heads} of the keys evenly");
        let rotary = Rotary::new(head_size.unwrap_or(width / heads), rotary_base);
        let [queries, keys] = [heads, key_heads].map(|heads| heads * rotary.head_size);
        let part = |part| path(name, part);
        Self {
            input_layernorm: RmsNorm { eps, ..RmsNorm::new(params, &part("input_layernorm"), width) },
            self_attn: [
                Linear::without_bias(params, &part("self_attn.q_proj"), width, queries),
                Linear::without_bias(params, &part("self_attn.k_proj"), width, keys),
                Linear::without_bias(params, &part("self_attn.v_proj"), width, keys),
                Linear::without_bias(params, &part("self_attn.o_proj"), queries, width),
            ],
            post_attention_layernorm: RmsNorm { eps, ..RmsNorm::new(params, &part("post_attention_layernorm"), width) },
            mlp: [
                Linear::without_bias(params, &part("mlp.gate_proj"), width, feedforward),
                Linear::without_bias(params, &part("mlp.up_proj"), width, feedforward),
                Linear::without_bias(params, &part("mlp.down_proj"), feedforward, width),
            ],
            rotary,
            activation,
        }
    }
}

impl<T: RealElement, L: Layer<T>> DecoderBlock<T, L> {
    /// The same block with each projection replaced: by one with a bias, say, or with a low-rank adapter.
    pub fn map_projections<M: Layer<T>>(self, mut replace: impl FnMut(L) -> M) -> DecoderBlock<T, M> {
        let Self { input_layernorm, self_attn, post_attention_layernorm, mlp, rotary, activation } = self;
        let (self_attn, mlp) = (self_attn.map(&mut replace), mlp.map(replace));
        DecoderBlock { input_layernorm, self_attn, post_attention_layernorm, mlp, rotary, activation }
    }

    /// Applies the block to whole sequences.
    #[track_caller]
    pub fn forward<'t>(&self, x: Var<'t, T>) -> Var<'t, T> {
        self.forward_with(x, Attention::new(), None)
    }

    /// Like [`forward`](Self::forward), under the masks in `how` as well as the causal one. With a cache, `x` follows the
    /// positions in it and is added to them, and the masks cover them all.
    #[track_caller]
    pub fn forward_with<'t>(
        &self,
        x: Var<'t, T>,
        how: Attention<'t, T>,
        cache: Option<&mut KeyValueCache<T>>,
    ) -> Var<'t, T> {
        let ([q, k, v, out], [gate, up, down]) = (&self.self_attn, &self.mlp);
        let (normal, start) = (self.input_layernorm.forward(x), cache.as_deref().map_or(0, KeyValueCache::len));
        let ([queries, keys], values) =
            (self.rotary.forward([q.forward(normal), k.forward(normal)], start), v.forward(normal));
        let [keys, values] = if let Some(cache) = cache { cache.append(keys, values) } else { [keys, values] };
        let [heads, key_heads] = [queries, keys].map(|x| x.len_of(-1) / self.rotary.head_size);
        let x = x + out.forward(queries.attention(keys, values, how.heads(heads).key_heads(key_heads).causal_at_end()));
        let normal = self.post_attention_layernorm.forward(x);
        x + down.forward(gate.forward_activated(normal, self.activation) * up.forward(normal))
    }
}

layers! { [T: RealElement, L: Layer<T>] DecoderBlock<T, L>; }
