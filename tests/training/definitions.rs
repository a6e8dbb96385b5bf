//! The kernels of a step, against their definitions in plain primitives.

use wengert::prelude::*;
use wengert::seam::{Fused, Method, Settings, StepOp, Update, beside_definition};
use wengert::{DType, Dynamic};

/// Around a vector's length, and enough for a second thread.
const LENGTHS: [usize; 5] = [0, 1, 16, 37, 300_000];
const METHODS: [Method; 8] = [
    Method::Sgd,
    Method::Momentum { nesterov: false },
    Method::Momentum { nesterov: true },
    Method::Adam,
    Method::RmsProp,
    Method::RmsPropWithMomentum { centered: false },
    Method::RmsPropWithMomentum { centered: true },
    Method::Average,
];

/// Checks that each result agrees with the definition's, and returns the first.
#[track_caller]
fn check(step: StepOp, inputs: &[Var<'_, Dynamic>], tolerance: f64) -> Vec<f64> {
    let results = beside_definition(Fused::Step(step), inputs);
    for [kernel, definition] in &results {
        assert_eq!((kernel.shape(), kernel.dtype()), (definition.shape(), definition.dtype()));
        for (a, b) in kernel.cast::<f64>().to_vec().into_iter().zip(definition.cast::<f64>().to_vec()) {
            assert!(a == b || (a.is_nan() && b.is_nan()) || (a - b).abs() <= tolerance * (1.0 + b.abs()), "{a}, {b}");
        }
    }
    results[0][0].cast::<f64>().to_vec()
}

#[test]
fn each_update_and_its_dry_run_agree_with_their_definitions() {
    let settings = Settings { rate: 0.3, momentum: 0.8, memory: 0.9, epsilon: 0.01, penalty: 0.05, shrink: 0.02 };
    for (dtype, tolerance, huge) in [(DType::F32, 1e-6, 1e30), (DType::F64, 2e-15, 1e200)] {
        for (method, len, decays) in METHODS.iter().flat_map(|&m| LENGTHS.map(|len| (m, len, len % 2 == 0))) {
            let (tape, update) = (Tape::new(), Update { method, decays });
            tape.set_seed(1);
            let random = |low: f64| (tape.uniform::<f64>([len]) + low).cast_to(dtype);
            let mut inputs = vec![tape.constant(settings.to_array::<f64>()).cast_to(dtype), random(-0.5), random(2.0)];
            inputs.extend([2.0, 0.1, 0.0][..method.moments()].iter().map(|&low| random(low)));
            check(StepOp::Update(update), &inputs, tolerance);

            inputs.insert(0, tape.constant([100.0]).cast_to(dtype));
            assert!(!check(StepOp::Overflows(update), &inputs, 0.0).contains(&1.0));
            if len > 0 {
                let last = Vec::from_iter((1..=len).map(|i| if i == len { huge } else { 0.0 }));
                inputs[2] += tape.constant(last).cast_to(dtype);
                assert!(check(StepOp::Overflows(update), &inputs, 0.0).contains(&1.0));
            }
        }
    }
}

#[test]
fn the_scans_and_the_clipping_agree_with_their_definitions() {
    for (dtype, len) in [DType::F32, DType::F64].into_iter().flat_map(|dtype| LENGTHS.map(|len| (dtype, len))) {
        let tape = Tape::new();
        tape.set_seed(2);
        let numbers = |numbers: &[f64]| tape.copy(numbers).cast_to(DType::F64);
        let x = tape.normal::<f64>([len]).cast_to(dtype);
        let odd = concat(&[x, numbers(&[f64::NEG_INFINITY, f64::NAN]).cast_to(dtype)], 0);
        check(StepOp::SumOfSquares, &[numbers(&[1e100]), x], 1e-12);
        check(StepOp::Rescale, &[numbers(&[1e-200, 3e199]), odd], 0.0);
        check(StepOp::Clip, &[numbers(&[0.3]), odd], 0.0);
        assert!(check(StepOp::Bound, &[odd], 0.0)[0].is_nan());
        let [bound, sum] = beside_definition(Fused::Step(StepOp::Bound), &[x])[0].map(|x| x.cast::<f64>().item());
        assert!(x.cast::<f64>().to_vec().iter().all(|x| x.abs() <= bound) && bound <= sum * 1.001);
    }
}

#[test]
fn a_master_follows_its_parameter_as_defined() {
    for half in [DType::F16, DType::BF16] {
        let tape = Tape::new();
        let parameter = tape.constant([1.0, 2.0, f64::NEG_INFINITY]).cast_to(half);
        let master = tape.constant([1.0001, 1.0001, 3.0]).cast_to(DType::F32);
        assert_eq!(check(StepOp::Follow, &[parameter, master], 0.0), [f64::from(1.0001_f32), 2.0, f64::NEG_INFINITY]);
    }
}
