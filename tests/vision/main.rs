//! Convolution, pooling, normalisation over channels, dropout and chains of layers.

mod chains;
#[path = "../support/counting.rs"]
mod counting;
mod deep;
mod derivatives;
mod dropout;
mod edges;
mod loops;
mod machines;
mod pytorch;

use wengert::prelude::*;

/// Seeded values within ±1, in both parts if they are complex.
fn noise<T: Element>(shape: &[usize], random: &mut Random) -> ArrayD<T> {
    let mut part = || 2.0 * random.uniform() - 1.0;
    ArrayD::from_shape_simple_fn(shape, || T::narrow(Complex::new(part(), part())))
}

/// Every element must be within `tolerance` of the largest that is expected.
#[track_caller]
fn assert_close<T: Element, U: Element>(what: &str, got: ArrayViewD<'_, T>, expected: &ArrayD<U>, tolerance: f64) {
    assert_eq!(got.shape(), expected.shape(), "{what}");
    let bound = tolerance * expected.iter().map(|x| x.widen().norm()).fold(0.0, f64::max);
    for (i, (got, expected)) in got.iter().zip(expected).enumerate() {
        assert!((got.widen() - expected.widen()).norm() <= bound, "{what}: element {i} is {got}, not {expected}");
    }
}

/// A model of `[batch, 2, 12, 12]` with each kind of kernel in it.
fn cnn(params: &mut Params, width: usize) -> Sequential {
    Sequential::new()
        .then(Conv2d::without_bias(params, "0", 2, width, 3).padding(1))
        .then(BatchNorm::new(params, "1", width))
        .then(Relu)
        .then(MaxPool2d::new(2))
        .then(Conv2d::new(params, "4", width, 2 * width, 3).padding(1))
        .then(Relu)
        .then(Dropout::new(0.25))
        .then(GroupNorm::new(params, "7", 2, 2 * width))
        .then(AvgPool2d::new(Pool::new(3).stride(2).ceil_mode(true)))
        .then(Flatten)
        .then(Linear::new(params, "10", 18 * width, 3))
}
