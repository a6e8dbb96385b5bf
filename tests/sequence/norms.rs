//! Layer and RMS norm at their edges.

use wengert::Isa;
use wengert::prelude::*;

use crate::{assert_close, assert_refused, assert_sweeps_agree, normal};

/// By the textbook, in `f64`.
fn standardised(x: &ArrayD<f64>, eps: f64) -> ArrayD<f64> {
    let mut y = x.clone();
    for mut row in y.rows_mut() {
        let (mean, variance) = (row.mean().unwrap(), row.var(0.0));
        row.mapv_inplace(|x| (x - mean) / (variance + eps).sqrt());
    }
    y
}

#[test]
fn rms_norm_has_one_gradient_whatever_the_layout() {
    let tape = Tape::new();
    let (plain, spread) = (tape.var([3.0, 4.0]), tape.var([4.0, 9.0, 3.0]));
    for x in [plain, spread.slice(s![..;-2])] {
        let first = x.rms_norm(tape.ones([2]), 0.0).index_axis(0, 0);
        assert!((first.item() - 0.848_528_14_f64).abs() < 1e-8);
        assert_close(first.grad(x).value(), &array![0.181_019_34, -0.135_764_50].into_dyn(), 1e-8, "recorded");
    }
    let gradient = plain.rms_norm(None, 0.0).index_axis(0, 0).backward().wrt(plain);
    assert_close(gradient, &array![0.181_019_34, -0.135_764_50].into_dyn(), 1e-8, "contiguous");
    let gradient = spread.slice(s![..;-2]).rms_norm(None, 0.0).index_axis(0, 0).backward().wrt(spread);
    assert_close(gradient, &array![-0.135_764_50, 0.0, 0.181_019_34].into_dyn(), 1e-8, "strided");
}

#[test]
fn a_large_mean_costs_no_accuracy() {
    for isa in Isa::available() {
        for (offset, repeats) in [(1e4, 1), (1e4, 4), (1e4, 9), (1e7, 25), (-1e7, 1001), (1e4, 50_000)] {
            let steps = ArrayD::from_shape_fn(vec![4 * repeats], |at| (at[0] % 4) as f64);
            let expected = steps.mapv(|step| [-1.341_635_4, -0.447_211_8, 0.447_211_8, 1.341_635_4][step as usize]);
            let (tape, g) = (Tape::new(), normal(steps.shape(), 0).mapv(|g| g as f32));
            let (x, near) = (tape.var(steps.mapv(|step| (step + offset) as f32)), tape.var(steps));
            let (y, what) = (isa.run(|| x.layer_norm(None, None, 1e-5)), format!("{offset} x {repeats} on {isa:?}"));
            assert_close(y.value(), &expected, 2e-6, &what);
            let expected = near.layer_norm(None, None, 1e-5).vjp(near, g.mapv(f64::from)).to_array();
            assert_close(isa.run(|| y.backward_with(&g).wrt(x)), &expected, 2e-6, &what);
        }
    }
}

#[test]
fn a_constant_row_gives_the_bias() {
    let tape = Tape::new();
    let y = tape.full([37], 0.1_f32).layer_norm(None, tape.full([37], 2.0), 1e-5);
    assert_eq!(y.to_vec(), [2.0; 37]);
}

#[test]
fn a_nan_stays_in_its_row() {
    let tape = Tape::new();
    let y =
        tape.var(array![[1.0_f32, 3.0], [f32::NAN, 0.0], [f32::INFINITY, 0.0], [5.0, 1.0]]).layer_norm(None, None, 0.0);
    assert_eq!(y.is_nan().to_vec(), [false, false, true, true, true, true, false, false]);
}

#[test]
fn every_count_and_width_of_rows_is_right() {
    for isa in Isa::available() {
        for [rows, width] in [[1, 1], [17, 3], [65, 16], [130, 33], [3, 257], [9, 700], [2, 2049], [0, 4]] {
            let (tape, what) = (Tape::new(), format!("{rows} x {width} on {isa:?}"));
            let (x, weight, bias) = (normal(&[rows, width], 1), normal(&[width], 2), normal(&[width], 3));
            let expected = standardised(&x, 0.01) * &weight + &bias;
            let [x, weight, bias] = [x, weight, bias].map(|values| tape.var(values));
            isa.run(|| {
                assert_close(x.layer_norm(weight, bias, 0.01).value(), &expected, 1e-13, &what);
                assert_sweeps_agree(
                    x.layer_norm(weight, bias, 0.01) + x.rms_norm(weight, 0.01),
                    &[x, weight, bias],
                    &what,
                );
                assert_sweeps_agree(x.layer_norm(None, bias, 0.01), &[x, bias], &what);
            });
        }
    }
}

#[test]
fn misfits_are_refused() {
    let tape = Tape::new();
    let x = tape.ones::<f32>([2, 3]);
    assert_refused("layer_norm of [2, 3] with weight [2] and bias none", || x.layer_norm(tape.ones([2]), None, 0.1));
    assert_refused("weight [3] and bias [1]", || x.layer_norm(tape.ones([3]), tape.ones([1]), 0.1));
    assert_refused("rms_norm of []", || x.sum().rms_norm(None, 0.1));
    assert_refused("eps NaN", || x.rms_norm(None, f64::NAN));
}
