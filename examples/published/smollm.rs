//! SmolLM2-135M, with the names of Hugging Face's `LlamaForCausalLM`.

use wengert::prelude::*;

const LAYERS: usize = 30;
const WIDTH: usize = 576;
const EPS: f64 = 1e-5;

pub type Caches<T> = [KeyValueCache<T>; LAYERS];

pub struct SmolLm<T = f32> {
    embed: Embedding<T>,
    blocks: Vec<DecoderBlock<T>>,
    norm: RmsNorm<T>,
}

impl<T: RealElement> SmolLm<T> {
    pub fn new(params: &mut Params) -> Self {
        let options = DecoderOptions { key_heads: Some(3), rotary_base: 1e5, eps: EPS, ..Default::default() };
        let embed = Embedding::new(params, "model.embed_tokens", 49152, WIDTH);
        let block = |i| DecoderBlock::with(params, &format!("model.layers.{i}"), WIDTH, 9, 1536, options);
        let blocks = (0..LAYERS).map(block).collect();
        Self { embed, blocks, norm: RmsNorm { eps: EPS, ..RmsNorm::new(params, "model.norm", WIDTH) } }
    }

    /// For tokens `[.., time]`, which follow those in any `caches`, the logits of the token after each.
    pub fn logits<'t>(&self, tokens: Indices<'t>, caches: Option<&mut Caches<T>>) -> Var<'t, T> {
        let (mut x, mut caches) = (self.embed.forward(tokens), caches.into_iter().flatten());
        for block in &self.blocks {
            x = block.forward_with(x, Attention::new(), caches.next());
        }
        self.norm.forward(x).linear(x.tape().param(self.embed.weight), None)
    }
}
