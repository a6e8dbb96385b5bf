//! Every entry of the op table, and random programs made of them.
//!
//! Nearly all the time goes into compiling shaders, so some tests take a sample. With `WENGERT_THOROUGH` set, none does.

use wengert::DType::{self, BF16, C32, F16, F32};
use wengert::prelude::*;

use crate::judge::{assert_all_close, each, gpu, noise_like, outcomes};
use crate::mixed_program::Program;
use crate::random_program::program;
use crate::table::{self, Case, Tensor, Values};
use crate::tensors::{assert_close, constant, laid_out, noise, read};

/// What the CPU is allowed in single precision.
const TOLERANCE: f64 = 32.0;

struct Trial<'a> {
    case: &'a Case,
    inputs: Vec<Values>,
    dtypes: Vec<DType>,
}

/// The step of a sample.
fn every(step: usize) -> usize {
    if std::env::var_os("WENGERT_THOROUGH").is_some() { 1 } else { step }
}

/// Which trials a test takes.
#[derive(Clone, Copy)]
struct Sample {
    /// The steps among the rows of the rule table, which differ only in their formulas, and among the other entries.
    steps: [usize; 2],
    /// Whether it takes each set of shapes, and not only the one with the most elements.
    every_shape: bool,
}

const fn largest(steps: [usize; 2]) -> Sample {
    Sample { steps, every_shape: false }
}

/// Runs a test on entries that take inputs of these types, of which the last repeats.
fn each_trial(types: &[DType], sample: Sample, test: impl Fn(Trial<'_>)) {
    let ([rows, special, others], mut trials) = (table::by_kind(), Vec::new());
    let takes_types = |case: &&Case| case.bench.len() >= types.len() && (case.complex || !types.contains(&C32));
    // The special functions have by far the largest shaders, and the `shaders` tests judge each of them.
    let kinds = [(&rows, sample.steps[0]), (&special, 8 * sample.steps[0]), (&others, sample.steps[1])];
    for case in kinds.into_iter().flat_map(|(cases, step)| cases.iter().filter(takes_types).step_by(every(step))) {
        let len = |shapes: &&Vec<Vec<usize>>| shapes.iter().map(|shape| shape.iter().product::<usize>()).min();
        let largest = case.shapes.iter().rev().max_by_key(len).filter(|_| !sample.every_shape && every(2) > 1);
        for (seed, shapes) in (0..).zip(&case.shapes).filter(|&(_, shapes)| largest.is_none_or(|own| own == shapes)) {
            let dtypes: Vec<_> = (0..shapes.len()).map(|i| types[i.min(types.len() - 1)]).collect();
            let mut random = Random::new(seed);
            let mut draw = |shape, dtype: DType| {
                read(constant(&Tape::new(), &case.sample(shape, dtype.is_complex(), &mut random), dtype))
            };
            let inputs = shapes.iter().zip(&dtypes).map(|(shape, &dtype)| draw(shape, dtype)).collect();
            trials.push((format!("{} of {shapes:?} in {dtypes:?}", case.name), Trial { case, inputs, dtypes }));
        }
    }
    each(trials, test);
}

fn value_and_gradients(Trial { case, inputs, dtypes }: Trial<'_>) {
    let both = outcomes(&inputs, &dtypes, case.op);
    assert_close("value", &both[0][0], &(case.reference)(&inputs), TOLERANCE * f64::from(f32::EPSILON));
    assert_all_close("against the CPU", &both, TOLERANCE);
}

#[test]
fn real_values_and_gradients() {
    each_trial(&[F32], Sample { steps: [1, 1], every_shape: true }, value_and_gradients);
}

#[test]
fn complex_values_and_gradients() {
    each_trial(&[C32], largest([1, 1]), value_and_gradients);
    each_trial(&[F32, C32], largest([3, 3]), value_and_gradients);
}

/// A pullback must add to a gradient that is there.
#[test]
fn accumulation() {
    each_trial(&[F32], largest([16, 1]), |Trial { case, inputs, dtypes }| {
        let twice = outcomes(&inputs, &dtypes, |x| stack(&[(case.op)(x), (case.op)(x)], 0));
        assert_all_close("twice", &twice, TOLERANCE);
    });
}

/// The gradients of a pullback, by the inputs and through its cotangent.
#[test]
fn second_order() {
    let test = |Trial { case, inputs, dtypes }: Trial<'_>| {
        let both = outcomes(&inputs, &dtypes, |x| {
            let y = (case.op)(x);
            let parts = y.vjp(x, y.straight_through(noise_like(y, 1)));
            concat(&parts.into_iter().map(Tensor::flatten).collect::<Vec<_>>(), 0)
        });
        assert_all_close("second order", &both, 4.0 * TOLERANCE);
    };
    each_trial(&[F32], largest([2, 1]), test);
    each_trial(&[C32], largest([12, 8]), test);
}

/// The cotangent is transposed. The inputs take turns at being transposed, and stepped and reversed.
#[test]
fn strided() {
    each_trial(&[F32], largest([16, 1]), |Trial { case, inputs, dtypes }| {
        for first in (0..2).step_by(every(2)) {
            let both = outcomes(&inputs, &dtypes, |x| {
                let lay = |(i, &own): (usize, _)| match (case.name.len() + first + i) % 2 {
                    0 => laid_out(own, 0),
                    _ => laid_out(stack(&[own, own], -1), 2).index_axis(-1, 1),
                };
                (case.op)(&x.iter().enumerate().map(lay).collect::<Vec<_>>()).t()
            });
            assert_all_close("strided", &both, TOLERANCE);
        }
    });
}

#[test]
fn half_types() {
    for (dtype, epsilon, steps) in [(F16, 1e-3, [16, 4]), (BF16, 8e-3, [15, 5])] {
        each_trial(&[dtype], largest(steps), |Trial { case, inputs, dtypes }| {
            assert_all_close("half", &outcomes(&inputs, &dtypes, case.op), 4.0 * epsilon / f64::from(f32::EPSILON));
        });
    }
}

#[test]
fn random_programs() {
    let cases = table::all();
    each((0..cases.len()).step_by(every(40)).map(|seed| (format!("program {seed}"), seed)), |seed| {
        let (mut random, dtypes) = (Random::new(!(seed as u64)), [F32, if seed % 3 == 0 { C32 } else { F32 }]);
        let at = dtypes.map(|dtype| noise(&vec![2 + random.below(3); random.below(4)], dtype, &mut random));
        assert_all_close("a program", &outcomes(&at, &dtypes, |x| program(x, &cases, seed)), 16.0 * TOLERANCE);
    });
}

#[test]
fn nested_transforms() {
    each((0..60).step_by(every(20)).map(|seed| (format!("program {seed}"), seed)), |seed| {
        let program = Program::new(seed, 1 + seed as usize % 2);
        let (got, want) = (program.by_a_step::<f32>(&gpu()), program.plainly(&Device::cpu(), &program.start));
        let tolerance = if program.has_halves { 3e-2 } else { 2e-4 };
        assert!((got.0 - want.0).abs() <= tolerance, "the loss is {}, not {}", got.0, want.0);
        assert_close("the gradient", &got.1, &want.1, tolerance);
    });
}
