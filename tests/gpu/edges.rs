//! Infinities, NaN, and numbers near the ends of the range, which a shader's compiler may assume away.

use wengert::prelude::*;

use crate::judge::{Op, gpu, outcome};
use crate::table::Values;
use crate::tensors::noise;

const INF: f64 = f64::INFINITY;
const NAN: f64 = f64::NAN;

fn matrix<const N: usize>(rows: &[[f64; N]]) -> Values {
    ndarray::arr2(rows).into_dyn().mapv(Complex64::from)
}

/// Each element of the first `tensors`, of the value and the gradients, is the CPU's to four digits or within `floor`.
#[track_caller]
fn assert_as_on_cpu(inputs: &[Values], tensors: usize, floor: f64, op: impl Op) {
    let dtypes = vec![wengert::DType::F32; inputs.len()];
    let [got, want] = [Tape::on(&gpu()), Tape::new()].map(|tape| outcome(&tape, inputs, &dtypes, &op));
    for (nth, (got, want)) in got.iter().zip(&want).enumerate().take(tensors) {
        for ((at, got), want) in got.indexed_iter().zip(want) {
            let is_near = want.is_finite() && (got - want).norm() <= 1e-4 * want.norm() + floor;
            assert!(
                is_near || got == want || (got.is_nan() && want.is_nan()),
                "tensor {nth} at {at:?}: {got:e}, not {want:e}"
            );
        }
    }
}

#[test]
fn folds_and_scans() {
    let x = matrix(&[
        [1.0, NAN, 2.0, 3.0],
        [-INF, -INF, -INF, -INF],
        [INF, 1.0, -INF, 2.0],
        [0.0, 0.0, 0.0, 0.0],
        [3e37, 4e37, 1e-37, 1e-37],
        [3e-30, 4e-30, 0.0, INF],
        [1e-30, 1e30, 1e30, 1e-30],
        [3e-30, 4e-30, 1e-31, 1e-31],
    ]);
    assert_as_on_cpu(&[x], 1, 1e-37, |x| {
        let x = x[0];
        let folds = [x.sum_over(1), x.max_over(1), x.min_over(1), x.prod_over(1), x.norm_over(1), x.logsumexp_over(1)];
        concat(&[stack(&folds, 1), x.cumsum(1), x.cumprod(1), x.narrow(1, 0, 0).mean_over(Keep(1))], 1)
    });
}

#[test]
fn softmax_and_its_relatives() {
    let x = [matrix(&[[-INF, 0.0, 1.0], [-INF; 3], [0.0, -50.0, -60.0], [3e38, -3e38, 3e38], [-1e30, -1e30, -INF]])];
    assert_as_on_cpu(&x, 2, 1e-37, |x| x[0].softmax_scaled(1, 0.25));
    assert_as_on_cpu(&x, 2, 1e-37, |x| x[0].log_softmax(1));
    assert_as_on_cpu(&x, 1, 1e-37, |x| x[0].cross_entropy_each([1, 0, 0, 2, 2]));
    assert_as_on_cpu(&x, 2, 1e-37, |x| x[0].narrow(0, 2, 1).cross_entropy([0]));
    let spoilt = [matrix(&[[NAN, 0.0, 1.0], [0.0, INF, 1.0]])];
    assert_as_on_cpu(&spoilt, 1, 0.0, |x| concat(&[x[0].softmax(1), x[0].log_softmax(1)], 0));
}

#[test]
fn norms_keep_their_digits_at_any_scale_and_offset() {
    let row = |offset: f64, scale: f64| [1.0, -2.0, 4.0, 0.5, 3.0].map(|x| offset + scale * x);
    let x = [matrix(&[row(0.0, 1e30), row(0.0, 1e-30), row(1e6, 0.5), row(3e37, 1e36), row(0.0, 1.0)])];
    assert_as_on_cpu(&x, 2, 1e-37, |x| x[0].layer_norm(None, None, 0.0));
    assert_as_on_cpu(&x, 1, 1e-37, |x| x[0].rms_norm(None, 0.0));
    assert_as_on_cpu(&x, 2, 1e-37, |x| x[0].narrow(0, 0, 2).t().batch_norm(None, None, None, 0.0));
    assert_as_on_cpu(&[matrix(&[[1e30; 5], [0.0; 5], row(NAN, 1.0)])], 1, 0.0, |x| x[0].layer_norm(None, None, 1e-5));
}

#[test]
fn what_attention_hides_has_no_effect() {
    let mut random = Random::new(0);
    for queries in [3, 70] {
        let mut x = [[queries, 4], [70, 4], [70, 3]].map(|shape| noise(&shape, wengert::DType::F32, &mut random));
        (x[1][[69, 0]], x[2][[2, 1]], x[2][[66, 2]]) = (NAN.into(), INF.into(), NAN.into());
        assert_as_on_cpu(&x, 1, 1e-6, |x| x[0].attention(x[1], x[2], Attention::new().causal_at_start()));
    }
    let overflowing = [matrix(&[[1e30]; 5]), matrix(&[[-1e30]; 2]), matrix(&[[1.0]; 2])];
    assert_as_on_cpu(&overflowing, 1, 0.0, |x| x[0].attention(x[1], x[2], Attention::new()));
}

#[test]
fn padding_meets_no_weight() {
    for channels in [1, 8] {
        let mut x = [[2, 2, 5, 5], [channels, 2, 3, 3]].map(|shape| Values::ones(&shape[..]));
        x[1][[0, 1, 0, 0]] = INF.into();
        assert_as_on_cpu(&x, 1, 0.0, |x| x[0].conv2d(x[1], None, ConvOptions::new().padding(1)));
    }
    let x = matrix(&[[-INF, -INF, -INF, 1.0, NAN, 2.0, 2.0]]);
    assert_as_on_cpu(&[x], 2, 0.0, |x| x[0].unsqueeze(0).max_pool1d(Pool::new(2).padding(1)));
}

#[test]
fn the_usual_faults_of_shaders() {
    let tape = Tape::on(&gpu());
    let with_slope = |x: Var<'_>, y: Var<'_>| (y.to_vec(), y.sum().backward().of(x).to_vec());
    let [wide, gated, base] = [&[-100.0_f32, 100.0][..], &[-20.0, 20.0], &[-2.0]].map(|x| tape.var(x.to_vec()));
    assert_eq!(with_slope(wide, wide.tanh()), (vec![-1.0, 1.0], vec![0.0, 0.0]));
    assert_eq!(with_slope(gated, gated.gelu_tanh()), (vec![0.0, 20.0], vec![0.0, 1.0]));
    assert_eq!(with_slope(base, base.pow(3.0)), (vec![-8.0], vec![12.0]));

    assert_eq!(tape.copy([f32::NAN, f32::INFINITY, 1.0]).is_nan().to_vec(), [true, false, false]);
    assert!(tape.copy([1.0, f32::NAN]).max().item().is_nan() && tape.copy(f32::NAN).relu().item().is_nan());
    assert_eq!(tape.copy([f32::NEG_INFINITY, 0.0]).softmax(0).to_vec(), [0.0, 1.0]);

    let ones: Vec<_> = (0..20).map(|_| tape.ones::<f32>([3])).collect();
    assert_eq!(add_n(&ones).to_vec(), [20.0; 3]);
    let empty = tape.zeros::<f32>([0]).to_var();
    assert_eq!((with_slope(empty, empty.exp()), empty.exp().sum().item()), ((vec![], vec![]), 0.0));
}

/// A product with a reciprocal, which is how much hardware divides, gets many of these wrong.
#[test]
fn exact_quotients_are_exact() {
    let tape = Tape::on(&gpu());
    let divisors = tape.copy(Vec::from_iter((1..2000_u16).map(f32::from).chain([1e38, -1.1e38])));
    for factor in [1.0, 2.0] {
        assert_eq!((divisors * factor / divisors).ne(factor).count(), 0);
    }
    assert_eq!(tape.linspace(10.0_f32, 30.0, 2000).tanh().ne(1.0).count(), 0);
}

#[test]
fn a_step_with_a_gradient_that_is_not_finite_is_refused() {
    let mut params = Params::new(0);
    // The one bad element is the last of a tensor that takes several workgroups.
    let start = Array::from_shape_fn(5000, |i| if i < 4999 { 1.0_f32 } else { 0.0 });
    let weight = params.add("weight", &start);
    params.move_to(&gpu());
    assert!(Sgd::new(0.1).step(&mut params, |tape| tape.param(weight).sqrt().sum()).is_err());
    assert_eq!(params.get(weight), start.into_dyn());
}
