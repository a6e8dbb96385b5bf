//! Ties, padding, views, values that are not finite, empty tensors and bad shapes.

use std::panic::{AssertUnwindSafe, catch_unwind};

use wengert::prelude::*;

use crate::assert_close;

const INF: f64 = f64::INFINITY;

/// The elements of `op(x)`, and those of the gradient of their sum.
fn both(shape: &[usize], x: &[f64], op: impl for<'t> Fn(Var<'t, f64>) -> Var<'t, f64>) -> (Vec<f64>, Vec<f64>) {
    let tape = Tape::new();
    let x = tape.var(x);
    let y = op(x.reshape(shape));
    (y.to_vec(), y.sum().backward().of(x).to_vec())
}

#[test]
fn inputs_that_no_window_reaches_get_a_zero_gradient() {
    let tape = Tape::new();
    let (x, w) = (tape.var(array![[1.0, 2.0, 3.0, 4.0, 5.0, 6.0, 7.0]]), tape.var(array![[[1.0, 2.0, 3.0, 4.0]]]));
    let y = x.conv1d(w, None, ConvOptions::new().stride(4));
    let grads = y.sum().backward();
    assert_eq!(y.to_vec(), [30.0]);
    assert_eq!(grads.of(x).to_vec(), [1.0, 2.0, 3.0, 4.0, 0.0, 0.0, 0.0]);
    assert_eq!(grads.of(w).to_vec(), [1.0, 2.0, 3.0, 4.0]);
}

#[test]
fn a_kernel_may_be_a_view() {
    let tape = Tape::new();
    let (x, w) = (tape.var([1.0, 10.0]), tape.var(array![[1.0, 2.0, 3.0], [4.0, 5.0, 6.0]]));
    let y = x.reshape([2, 1, 1]).conv2d(w.narrow(1, 1, 2).unsqueeze(-1).unsqueeze(-1), None, ConvOptions::new());
    let grads = y.sum().backward();
    assert_eq!(y.to_vec(), [32.0, 65.0]);
    assert_eq!(grads.of(w).to_vec(), [0.0, 1.0, 10.0, 0.0, 1.0, 10.0]);
    assert_eq!(grads.of(x).to_vec(), [7.0, 9.0]);
}

#[test]
fn one_tensor_may_be_input_and_kernel() {
    let square = both(&[1, 1, 3], &[1.0, 2.0, 3.0], |x| x.conv1d(x, None, ConvOptions::new()));
    assert_eq!(square, (vec![14.0], vec![2.0, 4.0, 6.0]));
}

#[test]
fn an_infinite_input_reaches_only_the_weights_that_meet_it() {
    let tape = Tape::new();
    let w = tape.var(array![[[1.0, 1.0]]]);
    let y = tape.constant(array![[1.0, 2.0, 3.0, INF]]).conv1d(w, None, ConvOptions::new());
    assert_eq!(y.to_vec(), [3.0, 5.0, INF]);
    assert_eq!(y.sum().backward().of(w).to_vec(), [6.0, INF]);
}

#[test]
fn a_last_window_in_ceil_mode_averages_what_it_has() {
    let pooled = both(&[5], &[1.0, 2.0, 3.0, 4.0, 5.0], |x| x.avg_pool1d(Pool::new(2).ceil_mode(true)));
    assert_eq!(pooled, (vec![1.5, 3.5, 5.0], vec![0.5, 0.5, 0.5, 0.5, 1.0]));
}

#[test]
fn padding_never_wins() {
    let pool = |x: [f64; 9]| both(&[3, 3], &x, |x| x.max_pool2d(Pool::new(2).padding(1)));
    let x = [1.0, 2.0, 3.0, 4.0, 5.0, 6.0, 7.0, 8.0, 9.0];
    assert_eq!(pool(x), (vec![1.0, 3.0, 7.0, 9.0], vec![1.0, 0.0, 1.0, 0.0, 0.0, 0.0, 1.0, 0.0, 1.0]));
    let firsts = vec![1.0, 1.0, 0.0, 1.0, 1.0, 0.0, 0.0, 0.0, 0.0];
    assert_eq!(pool(x.map(|x| -x)), (vec![-1.0, -2.0, -4.0, -5.0], firsts.clone()));
    assert_eq!(pool([-INF; 9]), (vec![-INF; 4], firsts));
}

#[test]
fn the_first_of_a_tie_gets_the_gradient() {
    let (x, expected) = ([1.0, 2.0, 2.0, 2.0], (vec![2.0], vec![0.0, 1.0, 0.0, 0.0]));
    assert_eq!(both(&[4], &x, |x| x.max_pool1d(4)), expected);
    assert_eq!(both(&[2, 2], &x, |x| x.max_pool2d(2)), expected);
    assert_eq!(both(&[1, 1, 4], &x, |x| x.global_max_pool()), expected);
}

#[test]
fn nan_wins_wherever_it_is() {
    for at in 0..4 {
        let x: [f64; 4] = std::array::from_fn(|i| if i == at { f64::NAN } else { INF });
        for (y, dx) in [both(&[2, 2], &x, |x| x.max_pool2d(2)), both(&[1, 1, 4], &x, |x| x.global_max_pool())] {
            assert!(y[0].is_nan());
            assert_eq!(dx, x.map(|x| f64::from(x.is_nan())));
        }
    }
}

#[test]
fn a_large_offset_does_not_cancel_in_a_norm() {
    for repeats in [1, 16, 100_000] {
        let tape = Tape::new();
        let x = tape.constant([10000.0_f32, 10001.0, 10002.0, 10003.0].repeat(repeats)).reshape([1, 1, 4 * repeats]);
        let expected = Array1::from([-1.3416354, -0.4472118, 0.4472118, 1.3416354].repeat(repeats)).into_dyn();
        for y in [x.batch_norm(None, None, None, 1e-5), x.group_norm(1, None, None, 1e-5)] {
            assert_close::<f32, f64>("y", y.flatten().value(), &expected, 2e-7);
        }
    }
}

#[test]
fn given_statistics_have_gradients() {
    let normalised = both(&[2], &[1.0, 4.0], |statistics| {
        let x = statistics.tape().full([1, 1, 8], 3.0);
        x.batch_norm(Some(statistics.chunks(0)), None, None, 0.0)
    });
    assert_eq!(normalised, (vec![1.0; 8], vec![-4.0, -1.0]));
}

#[test]
fn empty_batches_and_channels() {
    let tape = Tape::new();
    let ones = |shape: &[usize]| tape.var(ArrayD::<f64>::ones(shape));
    let (w, b) = (ones(&[3, 2, 2, 2]), ones(&[3]));
    let y = ones(&[0, 2, 9, 9]).conv2d(w, b, ConvOptions::new()).group_norm(3, b, b, 1e-5).max_pool2d(2).avg_pool2d(2);
    let grads = y.sum().backward();
    assert_eq!(y.shape(), [0, 3, 2, 2]);
    assert_eq!((grads.of(w).to_vec(), grads.of(b).to_vec()), (vec![0.0; 24], vec![0.0; 3]));
    assert_eq!(ones(&[1, 0, 2]).conv1d(ones(&[3, 0, 1]), b, ConvOptions::new()).to_vec(), [1.0; 6]);
}

#[test]
fn bad_arguments_are_named() {
    let tape = Tape::new();
    let ones = |shape: &[usize]| tape.ones::<f32>(shape);
    let (x, w, plain) = (ones(&[1, 4, 5, 5]), ones(&[4, 4, 3, 3]), ConvOptions::new());
    macro_rules! refuses {
        ($($call:expr => $message:literal;)*) => {$(
            let panic = catch_unwind(AssertUnwindSafe(|| _ = $call)).expect_err($message);
            let message = panic.downcast_ref::<String>().unwrap();
            assert!(message.contains($message), "{message}");
        )*};
    }
    refuses! {
        x.conv2d(ones(&[2, 3, 1, 1]), None, plain) => "with weight [2, 3, 1, 1]: the input has 4";
        x.conv1d(w, None, ConvOptions::new()) => "it takes [batch, in, length]";
        x.conv2d(w, ones(&[1]), plain) => "the bias is [1]";
        x.conv2d(w, None, plain.groups(3)) => "3 groups";
        x.conv2d(w, None, plain.stride(0)) => "must be positive";
        x.conv2d(w, None, plain.dilation(3)) => "the kernel spans 7";
        x.conv2d(w, None, plain.padding(usize::MAX)) => "below 2^31";
        x.conv2d(w, None, plain.output_padding(1)) => "only a transposed";
        x.conv_transpose2d(w, None, plain.output_padding(1)) => "below the stride";
        x.conv_transpose2d(w, None, plain.padding(4)) => "leaves nothing";
        x.max_pool2d(6) => "max_pool2d of [1, 4, 5, 5]: a window spans 6";
        x.avg_pool1d(Pool::new(2).padding(2)) => "more than half";
        x.max_pool1d(0) => "must be positive";
        ones(&[2, 3]).global_avg_pool() => "something to pool";
        x.batch_norm(None, ones(&[1]), None, 1e-5) => "with weight [1]";
        ones(&[1, 4]).batch_norm(None, None, None, 1e-5) => "more than one value";
        x.group_norm(3, None, None, 1e-5) => "3 groups";
        x.dropout(f64::NAN) => "a probability";
        Conv2d::<f32>::grouped(&mut Params::new(0), "conv", 4, 6, 1, 4, true) => "4 groups";
    }
}

#[test]
fn a_norm_of_images_whose_squares_overflow_is_that_of_small_ones() {
    let (tape, random) = (Tape::new(), &mut Random::new(1));
    let [x, g] = [0, 1].map(|_| tape.constant(crate::noise::<f32>(&[3, 4, 5], random)));
    let weight = tape.constant([1.0_f32, 2.0, 3.0, 4.0]);
    for is_batch in [true, false] {
        let [small, huge] = [1.0, 2_f64.powi(80)].map(|scale| {
            let x = x.to_var();
            let y = match is_batch {
                true => (x * scale).batch_norm(None, weight, weight, 0.0),
                false => (x * scale).group_norm(2, weight, weight, 0.0),
            };
            stack(&[y, y.backward_with(g).of(x)], 0)
        });
        assert!((small - huge).abs().max().item() < 1e-5);
    }
}
