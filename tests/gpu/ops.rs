//! Every entry of the op table, and random programs made of them.

use wengert::DType::{self, BF16, C32, F16, F32};
use wengert::prelude::*;

use crate::judge::{assert_all_close, each, noise_like, outcomes};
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

/// Each case in each of the lists of `types` that it takes, whose last type repeats. It is on every set of shapes, or else
/// on the one with the most elements.
fn each_trial(types: &[&[DType]], on_every_shape: bool, test: impl Fn(Trial<'_>)) {
    let (cases, mut trials) = (table::all(), Vec::new());
    for case in cases.iter().filter(|case| !case.shapes.is_empty()) {
        let len = |shapes: &&Vec<Vec<usize>>| shapes.iter().map(|shape| shape.iter().product::<usize>()).min();
        let largest = case.shapes.iter().rev().max_by_key(len);
        for (seed, shapes) in (0..).zip(&case.shapes).filter(|&(_, shapes)| on_every_shape || Some(shapes) == largest) {
            for types in
                types.iter().filter(|types| types.len() <= shapes.len() && (case.complex || !types.contains(&C32)))
            {
                let dtypes: Vec<_> = (0..shapes.len()).map(|i| types[i.min(types.len() - 1)]).collect();
                let mut random = Random::new(seed);
                let mut sample = |shape, dtype: DType| {
                    read(constant(&Tape::new(), &case.sample(shape, dtype.is_complex(), &mut random), dtype))
                };
                let inputs = shapes.iter().zip(&dtypes).map(|(shape, &dtype)| sample(shape, dtype)).collect();
                trials.push((format!("{} of {shapes:?} in {dtypes:?}", case.name), Trial { case, inputs, dtypes }));
            }
        }
    }
    each(trials, test);
}

#[test]
fn values_and_gradients() {
    each_trial(&[&[F32], &[C32], &[F32, C32]], true, |Trial { case, inputs, dtypes }| {
        let both = outcomes(&inputs, &dtypes, case.op);
        assert_close("value", &both[0][0], &(case.reference)(&inputs), TOLERANCE * f64::from(f32::EPSILON));
        assert_all_close("against the CPU", &both, TOLERANCE);
    });
}

/// A pullback must add to a gradient that is there.
#[test]
fn accumulation() {
    each_trial(&[&[F32]], false, |Trial { case, inputs, dtypes }| {
        let twice = outcomes(&inputs, &dtypes, |x| stack(&[(case.op)(x), (case.op)(x)], 0));
        assert_all_close("twice", &twice, TOLERANCE);
    });
}

/// The gradients of a pullback, by the inputs and through its cotangent.
#[test]
fn second_order() {
    each_trial(&[&[F32], &[C32]], false, |Trial { case, inputs, dtypes }| {
        let both = outcomes(&inputs, &dtypes, |x| {
            let y = (case.op)(x);
            let parts = y.vjp(x, y.straight_through(noise_like(y, 1)));
            concat(&parts.into_iter().map(Tensor::flatten).collect::<Vec<_>>(), 0)
        });
        assert_all_close("second order", &both, 4.0 * TOLERANCE);
    });
}

/// Transposed, stepped and reversed, in the inputs and in the cotangent.
#[test]
fn strided() {
    each_trial(&[&[F32]], false, |Trial { case, inputs, dtypes }| {
        let layouts = |x: &[Tensor<'_>], i: usize| (i + x.len()) % 2;
        for first in 0..2 {
            let both = outcomes(&inputs, &dtypes, |x| {
                let lay = |(i, &own)| match layouts(x, first + i) {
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
    each_trial(&[&[F16], &[BF16]], false, |Trial { case, inputs, dtypes }| {
        // The types differ only in their loads and stores, so the ops take turns.
        let (dtype, epsilon) = [(F16, 1e-3), (BF16, 8e-3)][case.name.len() % 2];
        if dtypes[0] == dtype {
            assert_all_close("half", &outcomes(&inputs, &dtypes, case.op), 4.0 * epsilon / f64::from(f32::EPSILON));
        }
    });
}

fn random_programs(seeds: impl Iterator<Item = usize>) {
    let cases = table::all();
    each(seeds.map(|seed| (format!("program {seed}"), seed)), |seed| {
        let (mut random, dtypes) = (Random::new(!(seed as u64)), [F32, if seed % 3 == 0 { C32 } else { F32 }]);
        let at = dtypes.map(|dtype| noise(&vec![2 + random.below(3); random.below(4)], dtype, &mut random));
        assert_all_close("a program", &outcomes(&at, &dtypes, |x| program(x, &cases, seed)), 16.0 * TOLERANCE);
    });
}

#[test]
fn some_random_programs() {
    random_programs((0..table::all().len()).step_by(17));
}

#[test]
#[ignore = "it compiles thousands of shaders"]
fn a_random_program_for_each_op() {
    random_programs(0..table::all().len());
}
