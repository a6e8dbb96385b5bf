//! Random programs, built from the whole table.

use wengert::DType;
use wengert::prelude::*;

use crate::judge::{assert_close, assert_slope, enter, gradients, inner, laid_out, noise, read, weighed};
use crate::table::{self, Case, Tensor, Values};

/// Makes any tensor an input for `case`, smoothly: picks elements to fill `shape` and squashes them into the domain.
fn fit<'t>(x: Tensor<'t>, shape: &[usize], case: &Case, random: &mut Random) -> Tensor<'t> {
    let x = if case.complex { x } else { x.real() + x.imag() };
    let picked = x.flatten().take(ArrayD::from_shape_simple_fn(shape, || random.below(x.len())), 0);
    // Each element gets an offset of its own, so that none ties with another.
    let offsets = x.tape().copy(ArrayD::from_shape_simple_fn(shape, || random.uniform() - 0.5)).dynamic();
    let unit = picked / (picked.abs2() + 1.0) + offsets;
    let (start, half) = (case.domain.start, (case.domain.end - case.domain.start) / 2.0);
    let fitted = unit + unit.real() * (half - 1.0) + (start + half);
    match random.below(3) {
        1 => fitted,
        layout => laid_out(fitted, layout),
    }
}

fn program<'t>(inputs: &[Tensor<'t>], cases: &[Case], seed: usize) -> Tensor<'t> {
    let (mut random, mut values) = (Random::new(seed as u64), inputs.to_vec());
    for step in 0..6 {
        let case = &cases[if step == 2 { seed % cases.len() } else { random.below(cases.len()) }];
        let shapes = &case.shapes[random.below(case.shapes.len())];
        let mut operand = |shape: &Vec<usize>| fit(values[random.below(values.len())], shape, case, &mut random);
        let y = (case.op)(&shapes.iter().map(&mut operand).collect::<Vec<_>>());
        if !y.is_empty() {
            values.push(y);
        }
    }
    concat(&values.iter().map(|value| value.flatten()).collect::<Vec<_>>(), 0)
}

#[test]
fn random_programs_match_differences_and_their_own_transposes() {
    let cases = table::all();
    for seed in 0..4 * cases.len() {
        let mut random = Random::new(!(seed as u64));
        let dtypes = [DType::F64, if seed % 3 == 0 { DType::F64 } else { DType::C64 }];
        let at = dtypes.map(|dtype| noise(&vec![2 + random.below(3); random.below(4)], dtype, &mut random));
        let run = |tape, at: &[Values; 2]| {
            let x = [0, 1].map(|i| enter(tape, &at[i], dtypes[i]));
            (x, program(&x, &cases, seed))
        };
        let tape = Tape::new();
        let (x, y) = run(&tape, &at);
        let g = noise(y.shape(), y.dtype(), &mut random);
        let recorded = y.vjp(x, tape.copy(&g).cast_to(y.dtype()));
        for (i, gradient) in gradients(weighed(y, &g), &x).iter().enumerate() {
            let (what, direction) = (format!("program {seed}"), noise(at[i].shape(), dtypes[i], &mut random));
            let slope = inner(gradient, &direction);
            assert_slope(&what, slope, &at[i], &direction, |moved| {
                let mut at = at.clone();
                at[i] = moved;
                inner(&g, &read(run(&tape, &at).1))
            });
            assert_close(&what, &read(recorded[i]), gradient, 1e-11);
            let pushed = inner(&g, &read(y.jvp(x[i], tape.copy(&direction).cast_to(dtypes[i]))));
            assert!((pushed - slope).abs() <= 1e-10 * (1.0 + slope.abs()), "{what}: jvp {pushed}, vjp {slope}");
        }
    }
}
