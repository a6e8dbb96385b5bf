//! Matrices that cannot be factored, operands that do not fit, and what the tools say of them.

use std::panic::catch_unwind;
use std::sync::Arc;

use wengert::DType::{BF16, F16, F64};
use wengert::inspect::profile;
use wengert::prelude::*;

use crate::plain_device::PlainDevice;
use crate::{Op, assert_alike, assert_near, counting, random};

const OPS: [Op; 14] = [
    |a| a.solve(a.exp()),
    |a| a.solve_triangular(a.exp(), Triangle::Lower),
    |a| a.cholesky(),
    |a| a.cholesky_solve(a),
    |a| a.inv(),
    |a| a.det(),
    |a| a.slogdet().1,
    |a| a.lu().2,
    |a| a.qr().0,
    |a| a.eigh().1,
    |a| a.svd().2,
    |a| a.lstsq(a.exp()),
    |a| a.pinv(),
    |a| a.expm(),
];

fn nans(x: Var<'_, f64>) -> Vec<f64> {
    x.is_nan().cast::<f64>().mean_over([-2, -1]).to_vec()
}

#[test]
fn a_failure_spoils_only_its_own_matrix() {
    for n in [3, 30] {
        let tape = Tape::new();
        let with = |position: usize, number: f64| {
            tape.constant((0..n).map(|i| if i == position { number } else { 1.0 }).collect::<Vec<_>>()).diag()
        };
        let a = stack(&[with(0, 1e-30), with(2, -1.0), with(1, 0.0), with(0, f64::NAN), with(0, f64::INFINITY)], 0);
        let ((l, status), b) = (a.cholesky_with_status(), tape.ones::<f64>([n, 1]));
        assert_eq!((nans(l), status.to_vec()), (vec![0.0, 1.0, 1.0, 1.0, 1.0], vec![0, 3, 2, 1, 1]));
        for (x, status) in [a.solve_with_status(b), a.inv_with_status()] {
            assert_eq!((nans(x), status.to_vec()), (vec![0.0, 0.0, 1.0, 1.0, 1.0], vec![0, 0, 2, 1, 1]));
        }
        assert_eq!(nans(a.narrow(0, 0, 3).solve_triangular(b, Triangle::Upper)), [0.0, 0.0, 1.0]);
        for x in [a.lu().1.narrow(1, n - 1, 1).narrow(2, 0, 1), a.qr().0, a.eigh().1, a.svd().0, a.pinv(), a.expm()] {
            assert_eq!(nans(x), [0.0, 0.0, 0.0, 1.0, 1.0]);
        }
        let (sign, logarithm) = a.narrow(0, 1, 2).slogdet();
        assert_eq!((sign.to_vec(), logarithm.to_vec()), (vec![-1.0, 0.0], vec![0.0, f64::NEG_INFINITY]));
    }
}

#[test]
fn a_pivot_that_is_only_rounding_is_a_failure() {
    let tape = Tape::new();
    let (x, status) = tape.constant(array![[1.0, 2.0, 3.0], [4.0, 5.0, 6.0], [7.0, 8.0, 9.0]]).inv_with_status();
    assert_eq!((nans(x), status.item()), (vec![1.0], 3));
    let v = tape.arange(1.0, 200.0, 1.0).sqrt().unsqueeze(1).pad_with([[1, 0]], 0.3);
    let of_rank_one = v.unsqueeze(2) * v.unsqueeze(1);
    assert_eq!(of_rank_one.cholesky_with_status().1.eq(2).count(), 199);
    let hilbert = tape.constant(Array2::from_shape_fn([10, 10], |(i, j)| 1.0 / (1 + i + j) as f64));
    assert_eq!([hilbert.inv_with_status().1, hilbert.cholesky_with_status().1].map(Var::item), [0, 0]);
}

#[test]
fn a_masked_failure_leaves_the_gradient_of_the_others() {
    for op in OPS {
        let tape = Tape::new();
        let good = tape.var(array![[2.0, 0.5], [0.25, 1.0]]).dynamic();
        let both = stack(&[good, tape.constant(array![[0.0, 0.0], [f64::NAN, 0.0]]).dynamic()], 0).to_var();
        let gradient = op(both).index_axis(0, 0).sum().backward().of(both);
        assert_alike("the good one", gradient.index_axis(0, 0), op(good).sum().grad(good), 1e-13);
        assert_near(gradient.index_axis(0, 1), &[0.0; 4], 0.0);
    }
    let tape = Tape::new();
    let (a, b) = (tape.var(array![[2.0, 0.0], [0.0, 4.0]]), tape.var(array![[1.0, f64::NAN], [1.0, 1.0]]));
    assert_near(a.solve(b).index_axis(1, 0).sum().grad(a), &[-0.25, -0.125, -0.125, -0.0625], 0.0);
}

#[test]
fn a_step_names_the_op() {
    let failing: [(&str, Op); 5] =
        [("solve", OPS[0]), ("solve_triangular", OPS[1]), ("cholesky", OPS[2]), ("inv", OPS[4]), ("slogdet", OPS[6])];
    for (name, op) in failing {
        let mut params = Params::new(0);
        let w = params.zeros::<f64>("w", &[2, 2]);
        let error =
            Sgd::new(0.1).step(&mut params, |tape| op(tape.param(w).dynamic()).sum().cast::<f64>()).unwrap_err();
        assert_eq!((error.op, error.line.map(|line| line.file())), (Some(name), Some(file!())));
    }
}

#[test]
fn shapes_that_do_not_fit() {
    let wrong: [(Op, &str); 8] = [
        (|a| a.det(), "det of [2, 3]: it needs square matrices"),
        (|a| a.flatten().qr().0, "qr of [6]: it needs two axes"),
        (|a| a.solve(a), "solve of [2, 3]: it needs square matrices"),
        (|a| a.lstsq(a.t()), "lstsq of [2, 3] and [3, 2]: 2 equations meet 3 right sides"),
        (|a| a.broadcast([2, 2, 3]).lstsq(a.broadcast([3, 2, 3])), "the leading axes do not broadcast"),
        (|a| a.fft(0, -1, FftNorm::Ortho), "fft of [2, 3]: the signal along axis -1 needs at least one sample"),
        (|a| a.fftn(Some(&[2]), .., FftNorm::Ortho), "fftn of [2, 3] to [2]: it needs 2 lengths"),
        (|a| a.complex(a).rfft(None, 0, FftNorm::Ortho), "rfft is not defined for Complex64"),
    ];
    for (op, message) in wrong {
        let panic = catch_unwind(|| _ = op(Tape::new().ones::<f64>([2, 3]).dynamic())).unwrap_err();
        assert!(panic.downcast_ref::<String>().unwrap().contains(message), "{message}");
    }
}

#[test]
fn half_types_compute_in_single_precision() {
    for (op, dtype) in OPS.into_iter().flat_map(|op| [(op, F16), (op, BF16)]) {
        let tape = Tape::new();
        let a = tape.var(array![[2.0, 0.5], [0.25, 1.0]]).dynamic();
        assert_eq!(op(a.cast_to(dtype)).dtype(), dtype);
        assert_alike("the value", op(a.cast_to(dtype)), op(a), 0.02);
    }
}

#[test]
fn the_checker_passes_them() {
    // The pivots tie, as do the elements of each eigenvector.
    let at = array![[2.0_f32, 1.0], [2.0, 2.0]];
    for (which, op) in OPS.into_iter().enumerate().filter(|(which, _)| *which != 7) {
        let report = Check::new().order(2).input("a", at.clone()).run_dynamic(|_, x| op(x[0]));
        assert_eq!(report.verdict, Verdict::Pass, "op {which}: {report}");
    }
}

#[test]
fn the_profile_shows_the_trip_to_the_cpu() {
    let tape = Tape::on(&Device::of(Arc::new(PlainDevice::default())));
    let a = tape.eye::<f32>(4);
    let measured = profile(|| a.cholesky()).1;
    assert_eq!((measured.downloads, measured.downloaded_bytes), (1, 64));
}

#[test]
fn a_warm_pass_does_not_allocate() {
    for (which, op) in OPS.into_iter().chain([(|a| a.rfft(None, -1, FftNorm::Ortho)) as Op]).enumerate() {
        let pass = || {
            let tape = Tape::new();
            let a = random(&tape, &[16, 16], F64) + tape.eye::<f64>(16).dynamic() * 16.0;
            op(a).abs2().sum().backward();
        };
        (0..4).for_each(|_| pass());
        assert_eq!(counting::usage_of(pass).calls, 0, "op {which}");
    }
}
