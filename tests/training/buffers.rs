//! Running statistics: frozen, thawed, and in half precision.

use wengert::Stored;
use wengert::prelude::*;

use crate::support::{assert_near, fixture_path};

/// Trains a batch norm of one channel, beside a parameter that is never frozen. Returns the last output.
fn train<T: RealElement>(params: &mut Params, norm: BatchNorm<T>, batch: [f64; 2], steps: usize) -> Vec<f64> {
    let head = params.find::<T>("head").unwrap_or_else(|| params.zeros("head", &[]));
    let (x, mut sgd, mut output) = (batch.map(T::of), Sgd::new(0.01), Vec::new());
    for _ in 0..steps {
        let step = sgd.step(params, |tape| {
            let y = norm.forward(tape.copy(&x[..]).reshape([2, 1]));
            output = y.value().iter().map(|y| y.as_f64()).collect();
            (y + tape.param(head)).square().mean()
        });
        step.unwrap();
    }
    output
}

#[test]
fn a_buffer_stays_a_buffer_whatever_role_it_is_given() {
    let mut params = Params::new(0);
    let norm = BatchNorm::<f32>::new(&mut params, "norm", 1);
    for role in [Role::Frozen, Role::Trainable] {
        params.matching(|name, _| name.starts_with("norm.")).into_iter().for_each(|key| params.set_role(key, role));
        assert_eq!([params.role(norm.weight.unwrap()), params.role(norm.running_var)], [role, Role::Buffer]);
        assert_eq!(params.role(norm.num_batches_tracked), Role::Buffer);
    }
}

#[test]
fn a_frozen_batch_norm_uses_and_keeps_its_statistics_until_it_is_unfrozen() {
    let mut params = Params::new(0);
    let norm = BatchNorm::<f64> { eps: 0.0, ..BatchNorm::new(&mut params, "norm", 1) };
    let keys = params.matching(|name, _| name.starts_with("norm."));
    let values = |params: &Params| {
        [norm.weight.unwrap(), norm.running_mean, norm.running_var, norm.num_batches_tracked]
            .map(|param| params.get(param).item())
    };
    params.freeze(keys.clone());
    assert_eq!(train(&mut params, norm, [1.0, 5.0], 3), [1.0, 5.0]);
    assert_eq!(values(&params), [1.0, 0.0, 1.0, 0.0]);
    params.unfreeze(keys);
    assert_eq!(train(&mut params, norm, [1.0, 5.0], 1), [-1.0, 1.0]);
    values(&params).into_iter().zip([0.98, 0.3, 1.7, 1.0]).for_each(|(found, right)| assert_near(found, right, 1e-14));
    assert_eq!(params.role(norm.running_var), Role::Buffer);
}

#[test]
fn a_batch_norm_is_frozen_or_not_as_the_store_that_it_reads_says() {
    let mut thawed = Params::new(0);
    let norm = BatchNorm::<f64> { eps: 0.0, ..BatchNorm::new(&mut thawed, "norm", 1) };
    let mut frozen = thawed.clone();
    frozen.freeze(thawed.keys());
    for (own, other, right) in [(&thawed, &frozen, [1.0, 5.0]), (&frozen, &thawed, [-1.0, 1.0])] {
        let tape = Tape::with_params(own);
        tape.set_training(true);
        assert_eq!(tape.reading(other, || norm.forward(tape.copy([1.0, 5.0]).unsqueeze(1))).to_vec(), right);
    }
}

#[test]
fn a_frozen_buffer_of_ones_own_is_not_updated() {
    let mut params = Params::new(0);
    let [w, seen] = ["w", "seen"].map(|name| params.zeros::<f32>(name, &[]));
    params.set_role(seen, Role::Buffer);
    params.freeze([seen]);
    let step = Sgd::new(1.0).step(&mut params, |tape| {
        tape.update(seen, tape.param(seen) + 1.0);
        tape.param(w)
    });
    assert_eq!((step.unwrap(), params.get(seen).item()), (0.0, 0.0));
}

#[test]
fn half_precision_statistics_neither_stall_nor_overflow() {
    let mut params = Params::new(0);
    let brain = BatchNorm::<bf16> { momentum: Some(0.01), ..BatchNorm::without_affine(&mut params, "brain", 1) };
    train(&mut params, brain, [99.0, 101.0], 1000);
    assert_near(params.get(brain.running_mean).item(), 100.0, 1e-4);

    let mut params = Params::new(0);
    let half = BatchNorm::<f16>::without_affine(&mut params, "half", 1);
    train(&mut params, half, [-300.0, 300.0], 200);
    assert_near(params.get(half.running_var).item(), 180_000.0, 1e-5);
    let tape = Tape::with_params(&params);
    assert_near(half.forward(tape.constant(array![[f16::of(300.0)]])).item(), 0.5_f64.sqrt(), 1e-3);
}

#[test]
fn without_a_momentum_all_batches_weigh_the_same() {
    let mut params = Params::new(0);
    let norm = BatchNorm::<f32> { momentum: None, ..BatchNorm::without_affine(&mut params, "norm", 1) };
    for batch in [[0.0, 2.0], [1.0, 5.0], [8.0, 8.0]] {
        train(&mut params, norm, batch, 1);
    }
    assert_near(params.get(norm.running_mean).item(), 4.0, 1e-6);
    assert_near(params.get(norm.running_var).item(), 10.0 / 3.0, 1e-6);
}

/// The file was written by version 0.2.0, after one step on `[1, 5]` at a momentum of 0.5. Never write it anew.
#[test]
fn statistics_that_were_saved_in_half_precision_resume() {
    let (mut params, mut adam) = (Params::new(0), Adam::new(0.25));
    let half = BatchNorm::<f16>::new(&mut params, "half", 1);
    let brain = BatchNorm::<bf16>::new(&mut params, "brain", 1);
    Checkpoint::open(fixture_path("half_statistics")).unwrap().resume(&mut params, &mut adam).unwrap();
    let statistics = [half.running_mean, half.running_var, brain.running_mean, brain.running_var];
    assert_eq!(statistics.map(|param| params.get(param).item()), [1.5, 4.5, 1.5, 4.5]);
    assert_eq!((params.get(half.bias.unwrap()).item().to_f32(), adam.steps()), (-0.25, 1));
}
