//! Every layer under the gradient checker, to second order.

use wengert::check::Check;
use wengert::prelude::*;

use crate::{cnn, noise};

/// Checks the derivatives by the parameters and by an input of this shape.
#[track_caller]
fn check<T: Element, L: Layer<T>>(shape: &[usize], training: bool, build: impl FnOnce(&mut Params) -> L) {
    let mut params = Params::new(1);
    let (x, layer) = (params.uniform::<T>("x", shape, 1.0), build(&mut params));
    let report = Check::new().order(2).run_model(&params, |tape| {
        tape.set_training(training);
        // A linear layer alone would have no second derivative to check.
        layer.forward(tape.param(x)).sin()
    });
    report.assert_passed();
}

const SIGNAL: &[usize] = &[2, 2, 9];
const IMAGE: &[usize] = &[2, 2, 5, 4];

#[test]
fn convolutions() {
    fn all<T: Element>() {
        check::<T, _>(SIGNAL, true, |p| Conv1d::new(p, "c", 2, 3, 3).stride(2).padding(1).dilation(2));
        check::<T, _>(IMAGE, true, |p| Conv2d::grouped(p, "c", 2, 4, [3, 2], 2, true).stride([1, 2]).padding(1));
        check::<T, _>(SIGNAL, true, |p| ConvTranspose1d::new(p, "c", 2, 1, 3).stride(2).output_padding(1));
        check::<T, _>(IMAGE, true, |p| ConvTranspose2d::new(p, "c", 2, 2, 2).padding(1).dilation([2, 1]));
    }
    all::<f64>();
    all::<Complex64>();
    check::<f64, _>(IMAGE, true, |p| Sequential::new().then(Conv2d::new(p, "c", 2, 2, 2)).then(Tanh));
}

#[test]
fn poolings() {
    check::<f64, _>(SIGNAL, true, |_| MaxPool1d::new(Pool::new(3).stride(1)));
    check::<f64, _>(IMAGE, true, |_| MaxPool2d::new(Pool::new(2).padding(1)));
    check::<f64, _>(SIGNAL, true, |_| AvgPool1d::new(Pool::new(2).ceil_mode(true)));
    check::<f64, _>(IMAGE, true, |_| AvgPool2d::new(Pool::new(3).stride(2).padding(1).count_include_pad(false)));
    check::<f64, _>(IMAGE, true, |_| AvgPool2d::new([5, 4]));
    check::<f64, _>(IMAGE, true, |_| GlobalAvgPool);
    check::<f64, _>(IMAGE, true, |_| GlobalMaxPool);
}

#[test]
fn norms_and_dropout() {
    for shape in [IMAGE, &[5, 2, 2]] {
        check::<f64, _>(shape, true, |p| BatchNorm::new(p, "n", 2));
        check::<f64, _>(shape, false, |p| BatchNorm::new(p, "n", 2));
        check::<f64, _>(shape, true, |p| GroupNorm::new(p, "n", 1, 2));
    }
    check::<f64, _>(IMAGE, true, |_| Dropout::new(0.4));
}

#[test]
fn a_whole_relu_cnn_in_single_precision() {
    let mut params = Params::new(2);
    let (model, x) = (cnn(&mut params, 2), noise::<f32>(&[3, 2, 12, 12], &mut Random::new(2)));
    let check = Check::new().order(2);
    check.run_model(&params, |tape| model.forward(tape.constant(&x)).cross_entropy([0, 2, 1])).assert_passed();
}
