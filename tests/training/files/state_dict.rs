//! A whole model, to and from PyTorch.

use std::path::Path;

use wengert::prelude::*;

use crate::support::{Fixture, fixture_path};

struct Mixed {
    embedding: Embedding,
    conv: Conv1d,
    norm: BatchNorm,
    lstm: Lstm,
    attention: MultiheadAttention,
    head: Linear,
}

impl Mixed {
    fn new(params: &mut Params) -> Self {
        let embedding = Embedding::new(params, "embedding", 7, 4);
        let weight = params.alias("head.weight", embedding.weight);
        Self {
            embedding,
            conv: Conv1d::without_bias(params, "conv", 4, 6, 3),
            norm: BatchNorm::new(params, "norm", 6),
            lstm: Lstm::new(params, "lstm", 6, 4),
            attention: MultiheadAttention::new(params, "attention", 4, 2),
            head: Linear { weight, bias: Some(params.zeros("head.bias", &[7])) },
        }
    }

    fn forward<'t>(&self, tokens: Indices<'t>) -> Var<'t> {
        let x = self.norm.forward(self.conv.forward(self.embedding.forward(tokens).permute([1, 2, 0])));
        self.head.forward(self.attention.forward(self.lstm.forward(x.permute([2, 0, 1]))))
    }
}

#[test]
fn pytorchs_state_dict_loads_trains_and_exports_alike() {
    let (outputs, mut params) = (Fixture::open("outputs"), Params::new(0));
    let (model, tokens) = (Mixed::new(&mut params), Array2::from_shape_fn((6, 3), |(i, j)| (3 * i + j).pow(2) / 3 % 7));
    let expect = |name, params: &Params| {
        outputs.expect(name, model.forward(Tape::with_params(params).constant(&tokens)).value(), 1e-6);
    };
    let theirs = Checkpoint::open(fixture_path("state_dict")).unwrap();
    theirs.load(&mut params).unwrap();
    expect("loaded", &params);
    // The same names, types, shapes and bytes as PyTorch wrote, which is more than `strict=True` asks.
    assert_eq!(Checkpoint::new(&params), theirs);

    let mut sgd = Sgd::new(0.1);
    for _ in 0..3 {
        let labels = tokens.slice(s![2.., ..]);
        sgd.step(&mut params, |tape| model.forward(tape.constant(&tokens)).cross_entropy(labels)).unwrap();
    }
    expect("trained", &params);
    // For `tools/make_training_fixtures.py --check`.
    params.save(Path::new(env!("CARGO_TARGET_TMPDIR")).join("exported.safetensors")).unwrap();
}
