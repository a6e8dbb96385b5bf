//! The transformer language model.

use wengert::prelude::*;

use crate::case::Case;
use crate::measure::Step;

/// A `TransformerBlock`, under the names that the case gives its tensors.
struct Block {
    norms: [LayerNorm; 2],
    linears: [Linear; 4],
}

impl Block {
    fn new(params: &mut Params, case: &Case, name: &str) -> Option<Self> {
        let &[inner, width] = case.floats.get(&format!("{name}.fc.weight"))?.shape() else { return None };
        let norms = ["ln1", "ln2"].map(|part| LayerNorm::new(params, &format!("{name}.{part}"), width));
        let sizes = [("qkv", width, 3 * width), ("proj", width, width), ("fc", width, inner), ("out", inner, width)];
        let linears =
            sizes.map(|(part, inputs, outputs)| Linear::new(params, &format!("{name}.{part}"), inputs, outputs));
        Some(Self { norms, linears })
    }

    fn forward<'t>(&self, x: Var<'t>, heads: usize) -> Var<'t> {
        let Self { norms: [ln1, ln2], linears: [qkv, proj, fc, out] } = self;
        let x = x + proj.forward(qkv.forward(ln1.forward(x)).self_attention(Attention::new().heads(heads).causal()));
        x + out.forward(fc.forward_then(ln2.forward(x), Gelu))
    }
}

pub fn step(case: &Case) -> Option<Step<'_>> {
    let &[tokens, width] = case.floats["embed.weight"].shape() else { return None };
    let (mut params, heads) = (Params::new(0), case.text("heads").parse().ok()?);
    let embed: Embedding = Embedding::new(&mut params, "embed", tokens, width);
    let positions = params.add("pos.weight", &case.floats["pos.weight"]);
    let blocks: Vec<_> = (0..).map_while(|i| Block::new(&mut params, case, &format!("blocks.{i}"))).collect();
    let (norm, head) = (LayerNorm::new(&mut params, "ln", width), Linear::new(&mut params, "head", width, tokens));
    let (x, y) = (case.index_batches("x"), case.index_batches("y"));
    case.train(params, move |tape, k| {
        let first = embed.forward(tape.copy(&x[k])) + tape.param(positions);
        head.forward(norm.forward(blocks.iter().fold(first, |h, block| block.forward(h, heads)))).cross_entropy(&y[k])
    })
}
