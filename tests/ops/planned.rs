//! Each entry of the table gives the same bits when all its ops are put off and fused, in every type and layout.

use wengert::DType::{self, BF16, C32, F16, F32, F64};
use wengert::prelude::*;
use wengert::seam::planning_from;

use crate::judge::{Trial, each_trial, enter, laid_out, read, weighed};

/// The result, its gradients by a recorded sweep, and those by two sweeps in place. Any NaN may stand for another.
fn bits(trial: &Trial<'_>, precision: DType, layout: Option<usize>) -> Vec<Vec<[u64; 2]>> {
    let tape = Tape::new();
    let narrowed = |dtype: DType| if dtype.is_complex() { precision.promote(C32) } else { precision };
    let inputs = trial.inputs.iter().zip(&trial.dtypes).map(|(x, &dtype)| enter(&tape, x, narrowed(dtype)));
    let x: Vec<_> = inputs.map(|x| layout.map_or(x, |layout| laid_out(x, layout)).detach().to_var()).collect();
    let y = (trial.case.op)(&x);
    let first = weighed(y + y.square(), &trial.noise_like(y, 0)).grad(&x[..]);
    let sweeps = [y.backward_with(y), weighed(first[0], &trial.noise_like(first[0], 1)).backward()];
    let all = sweeps.iter().flat_map(|sweep| x.iter().map(|&x| sweep.of(x))).chain(first).chain([y]);
    let part = |x: f64| if x.is_nan() { u64::MAX } else { x.to_bits() };
    all.map(|x| read(x).iter().map(|z| [z.re, z.im].map(part)).collect()).collect()
}

#[test]
fn each_op_and_its_gradients() {
    each_trial(|trial| {
        if !trial.on_cpu {
            return;
        }
        for (precision, layout) in [(F32, None), (BF16, None), (F64, Some(0)), (F32, Some(1)), (F16, Some(2))] {
            let [planned, unplanned] =
                [1, usize::MAX].map(|bytes| planning_from(bytes, || bits(&trial, precision, layout)));
            assert!(planned == unplanned, "{precision} in layout {layout:?}");
        }
    });
}
