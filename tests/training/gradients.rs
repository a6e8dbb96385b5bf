//! Gradients that are held, added up and clipped before a step.

use wengert::prelude::*;

use crate::support::{Noisy, assert_near};

/// A store whose two parameters have these gradients.
fn with_gradient<T: RealElement>(a: f64, b: f64) -> (Params, [Param<T>; 2], Grads) {
    let (mut params, mut grads) = (Params::new(0), Grads::new());
    let keys = [params.zeros::<T>("a", &[]), params.zeros("b", &[9])];
    _ = grads.accumulate(&params, |tape| tape.param(keys[0]) * a + tape.param(keys[1]).index_axis(0, 3) * b).unwrap();
    (params, keys, grads)
}

#[test]
fn clipping_by_norm_neither_overflows_nor_underflows() {
    fn at<T: RealElement>(unit: f64, tolerance: f64) {
        let (_, [a, b], mut grads) = with_gradient::<T>(3.0 * unit, -4.0 * unit);
        let (norm, expected) = (grads.clip_norm(1.0), if unit > 1.0 { 0.2 } else { unit });
        assert!(norm == 5.0 * unit || (norm / unit - 5.0).abs() < 5.0 * tolerance, "{norm} at {unit}");
        assert_near(grads.get(a).unwrap().item(), 3.0 * expected, tolerance);
        assert_near(grads.get(b).unwrap()[3], -4.0 * expected, tolerance);
    }
    [1e-30, 0.1, 1e20, 8e37].into_iter().for_each(|unit| at::<f32>(unit, 1e-6));
    [1e-300, 1e-150, 1e20, 1e200, 4e307].into_iter().for_each(|unit| at::<f64>(unit, 1e-14));
    assert_eq!(with_gradient::<f32>(0.0, 0.0).2.clip_norm(0.0), 0.0);
    assert_eq!(Grads::new().norm(), 0.0);
}

#[test]
fn clipping_does_not_hide_a_gradient_that_is_not_finite() {
    for bad in [f32::NAN, f32::INFINITY] {
        let (mut params, [a, b], mut grads) = with_gradient::<f32>(1.0, 1.0);
        grads.get_mut(b).unwrap()[0] = bad;
        grads.clip_value(0.5);
        assert!(!grads.clip_norm(0.1).is_finite());
        let error = Sgd::new(1.0).apply(&mut params, &mut grads).unwrap_err();
        assert_eq!(error.to_string(), "the gradient of \"b\" is not finite");
        assert_eq!(params.get(a).item(), 0.0);
    }
}

#[test]
fn batches_and_samples_add_up_to_the_whole() {
    let mut params = Params::new(1);
    let mlp = Mlp::<f64>::new(&mut params, "mlp", &[2, 4, 3], Tanh);
    let (x, labels) = (array![[0.5, 1.0], [-1.0, 2.0], [0.0, -0.5], [1.5, 0.3]], array![0, 2, 1, 2]);
    let [mut whole, mut halves, mut singles] = [(); 3].map(|()| Grads::new());
    whole.accumulate(&params, |tape| mlp.forward(tape.constant(&x)).cross_entropy(&labels)).unwrap();
    for batch in Batches::new(4, 2).shuffled(0).epoch(0) {
        let (x, labels) = (batch.of(&x), batch.of(&labels));
        halves.accumulate(&params, |tape| mlp.forward(tape.constant(x)).cross_entropy(labels)).unwrap();
    }
    halves.scale(0.5);
    let each = Grads::per_sample(&params, 4, |tape, i| mlp.forward(tape.constant(x.row(i))).cross_entropy(labels[i]));
    for (sample, &label) in each.unwrap().iter().zip(&labels) {
        let bias = sample.get(mlp.layers[1].bias.unwrap()).unwrap();
        assert!((0..3).all(|class| (bias[class] < 0.0) == (class == label)));
        singles.add(sample);
    }
    singles.scale(0.25);
    for param in mlp.layers.iter().flat_map(|layer| [layer.weight, layer.bias.unwrap()]) {
        for parts in [&halves, &singles] {
            assert!((&parts.get(param).unwrap() - &whole.get(param).unwrap()).iter().all(|error| error.abs() < 1e-15));
        }
    }
}

#[test]
fn a_buffer_sees_every_accumulated_batch_and_changes_only_with_the_update() {
    let ((mut params, model), mut grads) = (Noisy::<f16>::new(0), Grads::new());
    for _ in 0..3 {
        grads.accumulate(&params, |tape| model.loss(tape.ones([2, 3]))).unwrap();
    }
    assert_eq!(params.get(model.seen).item().to_f32(), 0.0);
    Sgd::new(0.1).apply(&mut params, &mut grads).unwrap();
    assert_eq!(params.get(model.seen).item().to_f32(), 3.0);
    assert!(grads.get(model.mlp.layers[0].weight).is_none());
}

#[test]
fn one_bad_number_is_found_wherever_it_lies() {
    for len in [1, 2, 8, 16, 17, 64, 70] {
        let (mut params, mut grads) = (Params::new(0), Grads::new());
        let w = params.zeros::<f32>("w", &[len]);
        for (position, bad) in (0..len).flat_map(|i| [f32::NAN, f32::INFINITY, f32::NEG_INFINITY].map(|bad| (i, bad))) {
            grads.accumulate(&params, |tape| tape.param(w).sum()).unwrap();
            grads.get_mut(w).unwrap()[position] = bad;
            assert!(Sgd::new(1.0).apply(&mut params, &mut grads).is_err(), "{bad} at {position} of {len}");
        }
    }
}

#[test]
fn a_tiny_limit_clips_to_that_limit() {
    for (unit, expected) in [(1e-9, 5e-9), (1e-7, 1e-8)] {
        let (_, _, mut grads) = with_gradient::<f64>(3.0 * unit, 4.0 * unit);
        grads.clip_norm(1e-8);
        assert_near(grads.norm(), expected, 1e-4);
    }
}
