//! Every layer against PyTorch, and under the gradient checker.

use wengert::Isa;
use wengert::prelude::*;

use crate::assert_close;
use crate::models::{Model, NAMES};

fn assert_matches_pytorch<T: RealElement>(name: &str, tolerance: f64) {
    let model = Model::<T>::load(name);
    let tape = Tape::with_params(&model.params);
    let (outputs, loss) = (model.outputs(&tape), model.loss(&tape));
    let gradients = loss.backward();
    for (saved, expected) in &model.fixture {
        let what = format!("{saved} of {name} in {} on {:?}", T::DTYPE, Isa::current());
        if let Some(number) = saved.strip_prefix("output.") {
            assert_close(outputs[number.parse::<usize>().unwrap()].value(), expected, tolerance, &what);
        } else if let Some(param) = saved.strip_prefix("grad.").and_then(|name| model.params.find::<T>(name)) {
            assert_close(gradients.param(param), expected, tolerance, &what);
            assert_close(loss.grad(tape.param(param)).value(), expected, tolerance, &format!("recorded {what}"));
        }
    }
}

#[test]
fn outputs_and_gradients_match_pytorch_on_every_instruction_set() {
    for (isa, name) in Isa::available().into_iter().flat_map(|isa| NAMES.map(|name| (isa, name))) {
        isa.run(|| {
            assert_matches_pytorch::<f64>(name, 1e-13);
            assert_matches_pytorch::<f32>(name, 5e-6);
        });
    }
}

/// The fixtures' inputs are rounded to 11 bits on the way in, which is most of the error.
#[test]
fn half_precision_matches_pytorch() {
    for name in NAMES {
        assert_matches_pytorch::<f16>(name, 2e-2);
    }
}

#[test]
fn every_layer_passes_the_checker_to_second_order() {
    // The fixture's embedding has a padding row, whose gradient is cut on purpose.
    let mut params = Params::new(0);
    let embed = Embedding::<f64>::new(&mut params, "m", 4, 3);
    Check::new().order(2).run_model(&params, |tape| embed.forward(tape.copy([2_usize, 0, 2])).sin()).assert_passed();
    for name in NAMES.into_iter().filter(|&name| name != "embedding") {
        let model = Model::<f64>::load(name);
        let report = Check::new().order(2).run_model(&model.params, |tape| model.loss(tape).sin());
        assert!(report.passed(), "{name}: {report}");
    }
}

#[test]
fn a_frozen_tensor_changes_no_other_gradient() {
    for name in NAMES {
        let mut model = Model::<f64>::load(name);
        let keys: Vec<_> = model.params.keys().collect();
        for &trained in &keys {
            for &key in &keys {
                model.params.set_role(key, if key == trained { Role::Trainable } else { Role::Frozen });
            }
            let (tape, own) = (Tape::with_params(&model.params), model.params.name(trained));
            // Two uses, so that the second pullback adds to a gradient that is already there.
            let gradients = ((model.loss(&tape) + model.loss(&tape)) * 0.5).backward();
            let found = gradients.param::<f64>(model.params.find(own).unwrap());
            assert_close(found, &model.fixture[&format!("grad.{own}")], 1e-13, &format!("{own} of {name}"));
        }
    }
}

#[test]
fn initial_values_are_distributed_as_in_pytorch() {
    let mut params = Params::new(1);
    Embedding::<f64>::with_padding(&mut params, "embed", 100, 64, 7);
    Lstm::<f64>::new(&mut params, "lstm", 32, 64);
    TransformerBlock::<f64>::new(&mut params, "block", 64, 4);
    let get = |name: &str| params.get::<f64>(params.find(name).unwrap());
    for (name, bound) in [
        ("lstm.weight_ih_l0", 0.125),
        ("lstm.bias_hh_l0", 0.125),
        ("block.self_attn.in_proj_weight", (6.0_f64 / 256.0).sqrt()),
        ("block.self_attn.out_proj.weight", 0.125),
        ("block.self_attn.in_proj_bias", 0.0),
        ("block.self_attn.out_proj.bias", 0.0),
        ("block.norm1.bias", 0.0),
    ] {
        let largest = get(name).fold(0.0_f64, |largest, x| largest.max(x.abs()));
        assert!((0.95 * bound..=bound).contains(&largest), "{name} reaches {largest}");
    }
    assert!(get("block.norm2.weight").iter().all(|&gain| gain == 1.0));
    assert_eq!(get("block.linear1.weight").shape(), [2048, 64]);
    assert!((get("embed.weight").std(0.0) - 1.0).abs() < 0.05);
    assert!(get("embed.weight").index_axis(Axis(0), 7).iter().all(|&x| x == 0.0));
}

#[test]
fn dropout_acts_only_in_training() {
    let mut params = Params::new(2);
    let stacked = RecurrentOptions { layers: 2, dropout: 0.5, ..Default::default() };
    let weights = MultiheadOptions { dropout: 0.5, ..Default::default() };
    let layers: [Box<dyn Layer<f64>>; 3] = [
        Box::new(Gru::with(&mut params, "gru", 4, 4, stacked)),
        Box::new(MultiheadAttention::with(&mut params, "attention", 4, 2, weights)),
        Box::new(TransformerBlock::new(&mut params, "block", 4, 2)),
    ];
    let tape = Tape::with_params(&params);
    let x = tape.copy(crate::normal(&[5, 2, 4], 0));
    for (layer, training) in layers.iter().flat_map(|layer| [(layer, false), (layer, true)]) {
        tape.set_training(training);
        assert_eq!(layer.forward(x).value() != layer.forward(x).value(), training, "{}", layer.label());
    }
}
