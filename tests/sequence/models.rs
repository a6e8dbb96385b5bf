//! Small models with the tensors that `tools/make_sequence_fixtures.py` saved. Their inputs are parameters too.

use std::collections::BTreeMap;

use safetensors::SafeTensors;
use wengert::prelude::*;

type Run<T> = Box<dyn for<'t> Fn(&'t Tape<'_>, &[Var<'t, T>]) -> Vec<Var<'t, T>>>;

pub const NAMES: [&str; 16] = [
    "embedding",
    "layer_norm",
    "rms_norm",
    "layer_norm_axes",
    "lstm",
    "lstm_single",
    "lstm_ragged",
    "gru",
    "gru_single",
    "gru_ragged",
    "attention",
    "multihead",
    "multihead_cross",
    "multihead_widths",
    "transformer",
    "transformer_causal",
];
const LENGTHS: &[usize] = &[2, 5, 1, 5];

pub struct Model<T> {
    pub params: Params,
    pub fixture: BTreeMap<String, ArrayD<f64>>,
    inputs: Vec<Param<T>>,
    run: Run<T>,
}

fn allowed<'t>(tape: &'t Tape<'_>, queries: usize, keys: usize) -> Mask<'t> {
    tape.copy(Array2::from_shape_fn([queries, keys], |(query, key)| (query + 1) * key % 4 != 2))
}

fn padding<'t>(tape: &'t Tape<'_>, keys: usize) -> Mask<'t> {
    tape.copy(Array2::from_shape_fn([2, keys], |(sequence, key)| key >= keys - 2 * sequence))
}

fn flat<'t, T>((y, [h, c]): (Var<'t, T>, [Var<'t, T>; 2])) -> Vec<Var<'t, T>> {
    vec![y, h, c]
}

/// Adds a model's layer to the store, and gives the names of its inputs and what it computes.
fn build<T: RealElement>(name: &str, params: &mut Params) -> (&'static str, Run<T>) {
    let single = RecurrentOptions { bias: false, ..Default::default() };
    let ragged = RecurrentOptions { layers: 2, bidirectional: true, ..Default::default() };
    let block = TransformerOptions { feedforward: 7, dropout: 0.0, ..Default::default() };
    match name {
        "embedding" => {
            let layer = Embedding::with_padding(params, "m", 5, 3, 1);
            ("", Box::new(move |tape, _| vec![layer.forward(tape.copy(array![[3_usize, 0, 1], [1, 4, 3]]))]))
        }
        "layer_norm" => {
            let layer = LayerNorm::new(params, "m", 19);
            ("x", Box::new(move |_, x| vec![layer.forward(x[0])]))
        }
        "rms_norm" => {
            let layer = RmsNorm { eps: 1e-3, ..RmsNorm::new(params, "m", 19) };
            ("x", Box::new(move |_, x| vec![layer.forward(x[0])]))
        }
        "layer_norm_axes" => (
            "x weight bias",
            Box::new(|_, x| vec![x[0].layer_norm(x[1], x[2], 1e-5), x[0].layer_norm(None, None, 1e-5)]),
        ),
        "lstm" => {
            let layer = Lstm::new(params, "m", 3, 5);
            ("x", Box::new(move |_, x| flat(layer.run(x[0], None, None))))
        }
        "lstm_single" => {
            let layer = Lstm::with(params, "m", 2, 3, single);
            ("x h c", Box::new(move |_, x| flat(layer.run(x[0], Some([x[1], x[2]]), None))))
        }
        "lstm_ragged" => {
            let layer = Lstm::with(params, "m", 2, 3, RecurrentOptions { batch_first: true, ..ragged });
            ("x h c", Box::new(move |_, x| flat(layer.run(x[0], Some([x[1], x[2]]), Some(LENGTHS)))))
        }
        "gru" => {
            let layer = Gru::new(params, "m", 3, 5);
            ("x", Box::new(move |_, x| <[_; 2]>::from(layer.run(x[0], None, None)).into()))
        }
        "gru_single" => {
            let layer = Gru::with(params, "m", 2, 3, single);
            ("x h", Box::new(move |_, x| <[_; 2]>::from(layer.run(x[0], Some(x[1]), None)).into()))
        }
        "gru_ragged" => {
            let layer = Gru::with(params, "m", 2, 3, ragged);
            ("x h", Box::new(move |_, x| <[_; 2]>::from(layer.run(x[0], Some(x[1]), Some(LENGTHS))).into()))
        }
        "attention" => (
            "q k v bias",
            Box::new(|tape, x| {
                let how = Attention::new();
                let each = [how.causal_at_start(), how.allow(allowed(tape, 6, 5)).scale(0.3), how.bias(x[3])];
                each.map(|how| x[0].attention(x[1], x[2], how)).into()
            }),
        ),
        "multihead" => {
            let layer = MultiheadAttention::new(params, "m", 6, 2);
            let run: Run<T> = Box::new(move |tape, x| {
                let how = Attention::new().causal().padding(padding(tape, 5));
                vec![layer.forward(x[0]), layer.forward_with(x[0], how), layer.weights(x[0], x[0], how)]
            });
            ("x", run)
        }
        "multihead_cross" => {
            let options = MultiheadOptions { batch_first: true, ..Default::default() };
            let layer = MultiheadAttention::with(params, "m", 6, 3, options);
            let run: Run<T> = Box::new(move |tape, x| {
                vec![layer.cross(
                    x[0],
                    x[1],
                    x[1],
                    Attention::new().padding(padding(tape, 5)).allow(allowed(tape, 6, 5)),
                )]
            });
            ("q k", run)
        }
        "multihead_widths" => {
            let options =
                MultiheadOptions { bias: false, key_width: Some(3), value_width: Some(5), ..Default::default() };
            let layer = MultiheadAttention::with(params, "m", 4, 2, options);
            ("q k v", Box::new(move |_, x| vec![layer.cross(x[0], x[1], x[2], Attention::new())]))
        }
        "transformer" => {
            let layer = TransformerBlock::with(params, "m", 6, 2, block);
            ("x", Box::new(move |tape, x| vec![layer.forward_with(x[0], Attention::new().padding(padding(tape, 5)))]))
        }
        "transformer_causal" => {
            let block = TransformerOptions { activation: Gelu.into(), eps: 1e-3, bias: false, ..block };
            let block = TransformerOptions { batch_first: true, norm_first: true, causal: true, ..block };
            let layer = TransformerBlock::with(params, "m", 6, 3, block);
            ("x", Box::new(move |_, x| vec![layer.forward(x[0])]))
        }
        _ => panic!("there is no model {name:?}"),
    }
}

impl<T: RealElement> Model<T> {
    pub fn load(name: &str) -> Self {
        let path = format!("{}/tests/sequence/fixtures/{name}.safetensors", env!("CARGO_MANIFEST_DIR"));
        let (bytes, mut fixture) = (std::fs::read(path).unwrap(), BTreeMap::new());
        for (name, tensor) in SafeTensors::deserialize(&bytes).unwrap().iter() {
            let values = tensor.data().as_chunks().0.iter().map(|&bytes| f64::from_le_bytes(bytes)).collect();
            fixture.insert(name.to_owned(), ArrayD::from_shape_vec(tensor.shape(), values).unwrap());
        }
        let mut params = Params::new(0);
        let (inputs, run) = build(name, &mut params);
        let inputs = inputs.split_whitespace().map(|name| params.zeros(name, fixture[name].shape())).collect();
        let saved: Vec<_> = fixture.keys().filter_map(|name| name.strip_prefix("grad.")).collect();
        assert_eq!(saved.len(), params.keys().count(), "{name} has {params:?}, but PyTorch has {saved:?}");
        for name in saved {
            let mut value = params.get_mut::<T>(params.find(name).unwrap_or_else(|| panic!("there is no {name}")));
            assert_eq!(value.shape(), fixture[name].shape(), "{name}");
            value.assign(&Tape::new().copy(&fixture[name]).cast::<T>().value());
        }
        Self { params, fixture, inputs, run }
    }

    pub fn outputs<'t>(&self, tape: &'t Tape<'_>) -> Vec<Var<'t, T>> {
        (self.run)(tape, &self.inputs.iter().map(|&input| tape.param(input)).collect::<Vec<_>>())
    }

    /// The product of the outputs with the saved cotangents.
    pub fn loss<'t>(&self, tape: &'t Tape<'_>) -> Var<'t, T> {
        let term =
            |(i, y): (usize, Var<'t, T>)| (y * tape.copy(&self.fixture[&format!("cotangent.{i}")]).cast::<T>()).sum();
        add_n(&self.outputs(tape).into_iter().enumerate().map(term).collect::<Vec<_>>())
    }
}
