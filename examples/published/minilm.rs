//! all-MiniLM-L6-v2, which is a small BERT, with the names of Hugging Face's `BertModel`.

use wengert::prelude::*;

const WIDTH: usize = 384;
const HEADS: usize = 12;
const DROPOUT: f64 = 0.1;

fn norm(params: &mut Params, name: &str) -> LayerNorm {
    LayerNorm { eps: 1e-12, ..LayerNorm::new(params, &format!("{name}.LayerNorm"), WIDTH) }
}

/// Adds a projection to the stream, and normalises that.
struct Output(Linear, LayerNorm);

impl Output {
    fn new(params: &mut Params, name: &str, inputs: usize) -> Self {
        Self(Linear::new(params, &format!("{name}.dense"), inputs, WIDTH), norm(params, name))
    }

    fn forward<'t>(&self, stream: Var<'t>, x: Var<'t>) -> Var<'t> {
        self.1.forward(stream + self.0.forward(x).dropout(DROPOUT))
    }
}

struct Block {
    projections: [Linear; 3],
    attention_output: Output,
    intermediate: Linear,
    output: Output,
}

impl Block {
    fn new(params: &mut Params, name: &str) -> Self {
        let projection = |part| Linear::new(params, &format!("{name}.attention.self.{part}"), WIDTH, WIDTH);
        Self {
            projections: ["query", "key", "value"].map(projection),
            attention_output: Output::new(params, &format!("{name}.attention.output"), WIDTH),
            intermediate: Linear::new(params, &format!("{name}.intermediate.dense"), WIDTH, 4 * WIDTH),
            output: Output::new(params, &format!("{name}.output"), 4 * WIDTH),
        }
    }

    fn forward<'t>(&self, x: Var<'t>, padding: Mask<'t>) -> Var<'t> {
        let [queries, keys, values] = self.projections.map(|projection| projection.forward(x));
        let how = Attention::new().heads(HEADS).padding(padding).dropout(DROPOUT);
        let x = self.attention_output.forward(x, queries.attention(keys, values, how));
        self.output.forward(x, self.intermediate.forward_then(x, Gelu))
    }
}

pub struct MiniLm {
    words: Embedding,
    positions: Embedding,
    segments: Embedding,
    norm: LayerNorm,
    blocks: Vec<Block>,
    pooler: Linear,
}

impl MiniLm {
    pub fn new(params: &mut Params) -> Self {
        Self {
            words: Embedding::with_padding(params, "embeddings.word_embeddings", 30522, WIDTH, 0),
            positions: Embedding::new(params, "embeddings.position_embeddings", 512, WIDTH),
            segments: Embedding::new(params, "embeddings.token_type_embeddings", 2, WIDTH),
            norm: norm(params, "embeddings"),
            blocks: (0..6).map(|i| Block::new(params, &format!("encoder.layer.{i}"))).collect(),
            pooler: Linear::new(params, "pooler.dense", WIDTH, WIDTH),
        }
    }

    /// Takes tokens `[batch, time]`, all of the first segment and padded with 0, to `[batch, time, width]`.
    pub fn states<'t>(&self, tokens: Indices<'t>) -> Var<'t> {
        let (tape, padding) = (tokens.tape(), tokens.eq(0));
        let positions = self.positions.forward(tape.arange(0, tokens.len_of(-1), 1));
        let sum = self.words.forward(tokens) + positions + self.segments.forward(tape.copy(0_usize));
        self.blocks.iter().fold(self.norm.forward(sum).dropout(DROPOUT), |x, block| block.forward(x, padding))
    }

    /// BERT's summary of each sequence, from the state of its first token.
    pub fn pooled<'t>(&self, states: Var<'t>) -> Var<'t> {
        self.pooler.forward_then(states.index_axis(1, 0), Tanh)
    }
}
