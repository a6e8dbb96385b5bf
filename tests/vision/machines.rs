//! What must not depend on threads or the instruction set, and the use of the allocator.

use std::sync::Mutex;

use wengert::prelude::*;
use wengert::{Isa, set_threads};

use crate::counting::take_usage;
use crate::{assert_close, cnn, deep, noise};

/// Held by each test that sets the number of threads.
static THREADS: Mutex<()> = Mutex::new(());

type Model = fn(&mut Params, usize) -> Sequential;

/// Takes `count` steps, calling `before` with the number of each, and returns the weights and buffers.
fn train(cnn: Model, batch: usize, width: usize, count: usize, before: impl Fn(usize)) -> Vec<ArrayD<f32>> {
    let mut params = Params::new(1);
    let (model, mut sgd) = (cnn(&mut params, width), Sgd::new(0.01));
    let (x, labels) = (noise(&[batch, 2, 12, 12], &mut Random::new(1)), Array1::from_shape_fn(batch, |i| i % 3));
    for step in 0..count {
        before(step);
        sgd.step(&mut params, |tape| model.forward(tape.constant(&x)).cross_entropy(&labels)).unwrap();
    }
    params.keys().filter_map(|key| params.find(params.name(key))).map(|param| params.get(param).to_owned()).collect()
}

#[test]
fn every_number_of_threads_gives_the_same_bits() {
    let _alone = THREADS.lock();
    for (model, batch, width) in [(cnn as Model, 61, 16), (cnn, 1, 48), (deep::model, 19, 40), (deep::model, 3, 130)] {
        let [one, two, five] = [1, 2, 5].map(|threads| train(model, batch, width, 3, |_| set_threads(threads)));
        assert!(one == two && one == five, "batch {batch}");
    }
}

#[test]
fn every_instruction_set_trains_alike() {
    let expected = train(cnn, 5, 4, 2, |_| {});
    for isa in Isa::available() {
        for (got, expected) in isa.run(|| train(cnn, 5, 4, 2, |_| {})).iter().zip(&expected) {
            assert_close(isa.name(), got.view(), expected, 1e-5);
        }
    }
}

#[test]
fn a_warm_step_does_not_allocate() {
    let _alone = THREADS.lock();
    set_threads(1);
    for (model, batch, width) in [(cnn as Model, 19, 8), (deep::model, 3, 70)] {
        train(model, batch, width, 12, |step| {
            assert!(take_usage().calls == 0 || step <= 6, "step {} allocated", step - 1)
        });
    }
}
