//! A small GPT: the model of nanoGPT's recipe for a CPU.

use wengert::prelude::*;

pub const CONTEXT: usize = 64;
const LAYERS: usize = 4;
const HEADS: usize = 4;
const WIDTH: usize = 128;

pub type Caches = [KeyValueCache; LAYERS];

pub struct Gpt {
    embed: Embedding,
    positions: Embedding,
    blocks: Vec<TransformerBlock>,
    norm: LayerNorm,
}

impl Gpt {
    pub fn new(params: &mut Params, tokens: usize, random: &mut Random) -> Self {
        let options = TransformerOptions {
            feedforward: 4 * WIDTH,
            activation: Gelu.into(),
            dropout: 0.0,
            bias: false,
            norm_first: true,
            batch_first: true,
            causal: true,
            ..Default::default()
        };
        let model = Self {
            embed: Embedding::new(params, "embed", tokens, WIDTH),
            positions: Embedding::new(params, "positions", CONTEXT, WIDTH),
            blocks: (0..LAYERS)
                .map(|i| TransformerBlock::with(params, &format!("blocks.{i}"), WIDTH, HEADS, options))
                .collect(),
            norm: LayerNorm::without_bias(params, "norm", WIDTH),
        };
        for key in params.matching(|_, shape| shape.len() == 2) {
            let name = params.name(key);
            // What each block adds to the stream starts smaller, so that the sum does not grow with the depth.
            let is_added = name.ends_with("out_proj.weight") || name.ends_with("linear2.weight");
            let deviation = if is_added { 0.02 / (2.0 * LAYERS as f64).sqrt() } else { 0.02 };
            let matrix = params.find(name).expect("every parameter is f32");
            params.get_mut::<f32>(matrix).mapv_inplace(|_| (deviation * random.normal()) as f32);
        }
        model
    }

    /// For tokens `[.., time]`, the logits of the token after each.
    pub fn logits<'t>(&self, tokens: Indices<'t>) -> Var<'t> {
        self.head(self.blocks.iter().fold(self.embedded(tokens, 0), |x, block| block.forward(x)))
    }

    /// The same for tokens that follow those in `caches`, to which they are added.
    pub fn logits_after<'t>(&self, tokens: Indices<'t>, caches: &mut Caches) -> Var<'t> {
        let first = self.embedded(tokens, caches[0].len());
        let blocks = self.blocks.iter().zip(caches);
        self.head(blocks.fold(first, |x, (block, cache)| block.forward_cached(x, Attention::new(), cache)))
    }

    fn embedded<'t>(&self, tokens: Indices<'t>, start: usize) -> Var<'t> {
        self.embed.forward(tokens) + tokens.tape().param(self.positions.weight).narrow(0, start, tokens.len_of(-1))
    }

    /// It shares the embedding's weight.
    fn head<'t>(&self, x: Var<'t>) -> Var<'t> {
        self.norm.forward(x).linear(x.tape().param(self.embed.weight), None)
    }

    /// The mean loss of predicting each token of the windows `[.., time + 1]` from those before it.
    pub fn loss<'t>(&self, windows: Indices<'t>) -> Var<'t> {
        let time = windows.len_of(-1) - 1;
        self.logits(windows.narrow(-1, 0, time)).cross_entropy(windows.narrow(-1, 1, time))
    }
}
