//! Whole steps, on every instruction set and thread count.

use wengert::prelude::*;
use wengert::{Activation, Isa};

/// A model's loss and gradients, large enough that every kernel in it forks.
fn outcome(activation: Activation) -> Vec<f32> {
    let mut params = Params::new(5);
    let (model, mut adam) = (Mlp::<f32>::new(&mut params, "mlp", &[301, 450, 130, 11], activation), Adam::new(1e-5));
    let labels: Vec<usize> = (0..333).map(|i| i % 11).collect();
    let loss = |tape: &Tape<'_>| {
        tape.set_seed(1);
        let logits = model.forward(tape.normal([333, 301]));
        let loss = logits.cross_entropy(&labels) + logits.outer(logits.index_axis(1, 0)).softmax(1).square().sum();
        let grads = loss.backward();
        let gradients = model.layers.iter().flat_map(|layer| [layer.weight, layer.bias.unwrap()]);
        gradients.flat_map(|param| grads.param(param)).copied().chain([loss.item()]).collect()
    };
    adam.step(&mut params, |tape| model.forward(tape.normal([333, 301])).cross_entropy(&labels)).unwrap();
    loss(&Tape::with_params(&params))
}

#[test]
fn every_instruction_set_gives_the_same_gradients() {
    for activation in [Tanh.into(), Gelu.into()] {
        let outcomes: Vec<_> = Isa::available().into_iter().map(|isa| (isa, isa.run(|| outcome(activation)))).collect();
        let (_, portable) = outcomes.last().unwrap();
        let scale = portable[..portable.len() - 1].iter().fold(0.0, |scale: f32, x| scale.max(x.abs()));
        for (isa, values) in &outcomes {
            let worst =
                values.iter().zip(portable).map(|(a, b)| (a - b).abs() / b.abs().max(scale)).fold(0.0, f32::max);
            assert!(worst < 1e-5 && values.iter().all(|x| x.is_finite()), "{isa:?} is off by {worst}");
        }
    }
}

#[test]
fn every_thread_count_gives_the_same_bits() {
    let usual = wengert::threads();
    let outcomes = [1, 2, 3, 7].map(|threads| {
        wengert::set_threads(threads);
        outcome(Silu.into())
    });
    wengert::set_threads(usual);
    assert!(outcomes.iter().all(|outcome| *outcome == outcomes[0]));
}

#[test]
fn a_step_that_is_not_finite_changes_nothing_and_names_the_op() {
    let mut params = Params::new(0);
    let (w, mut sgd) = (params.add("w", &array![0.0, 4.0]), Sgd::new(1.0));
    let (error, line) = (sgd.step(&mut params, |tape| (tape.param(w) - 1.0).ln().exp().sum()).unwrap_err(), line!());
    assert!(error.to_string().contains(&format!("`log` at {}:{line}:", file!())), "{error}");
    let error = sgd.step(&mut params, |tape| (tape.param(w) * 2.0).sqrt().sum()).unwrap_err().to_string();
    assert!(error.contains("\"w\"") && error.contains("the pullback of `sqrt`"), "{error}");
    assert_eq!(params.get(w), array![0.0, 4.0].into_dyn());
    assert_eq!(sgd.step(&mut params, |tape| tape.param(w).sum()).unwrap(), 4.0);
    assert_eq!(params.get(w), array![-1.0, 3.0].into_dyn());
}

#[test]
fn one_bad_element_of_a_gradient_is_found_wherever_it_is() {
    for len in [1, 2, 16, 17, 64, 83] {
        let mut params = Params::new(0);
        let w = params.add("w", &Array1::<f32>::zeros(len));
        for (at, bad) in (0..len).flat_map(|at| [(at, f32::INFINITY), (at, f32::NEG_INFINITY), (at, f32::NAN)]) {
            let slopes = Array1::from_shape_fn(len, |i| if i == at { bad } else { 3e38 });
            let step = Sgd::new(1.0).step(&mut params, |tape| tape.param(w).mul0(tape.constant(&slopes)).sum());
            assert!(step.is_err(), "{bad} at {at} of {len}");
        }
    }
}

#[test]
fn a_panic_in_a_step_leaves_the_next_one_working() {
    let mut params = Params::new(0);
    let (w, mut sgd) = (params.add("w", &array![1.0]), Sgd::new(1.0));
    crate::errors::message_of(|| sgd.step(&mut params, |tape| tape.param(w).reshape([2]).sum()));
    crate::errors::message_of(|| {
        sgd.step(&mut params, |tape| {
            tape.param(w).custom_gradient(tape.param(w), |_, _, _| panic!("in the sweep")).sum()
        })
    });
    sgd.step(&mut params, |tape| tape.param(w).sum()).unwrap();
    assert_eq!(params.get(w).item(), 0.0);
}

#[test]
fn threads_with_tapes_of_their_own_share_the_pool() {
    let alone = outcome(Relu.into());
    std::thread::scope(|scope| (0..3).for_each(|_| _ = scope.spawn(|| assert!(outcome(Relu.into()) == alone))));
}
