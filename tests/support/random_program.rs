//! A seeded program of six ops from the table.

use wengert::prelude::*;

use crate::table::{Case, Tensor, Values};
use crate::tensors::{constant, laid_out};

/// Makes any tensor an input for `case`, smoothly: picks elements to fill `shape` and squashes them into the domain.
pub fn fit<'t>(x: Tensor<'t>, shape: &[usize], case: &Case, random: &mut Random) -> Tensor<'t> {
    let x = if case.complex { x } else { x.real() + x.imag() };
    let picked = x.flatten().take(ArrayD::from_shape_simple_fn(shape, || random.below(x.len())), 0);
    // Each element gets an offset of its own, so that none ties with another.
    let offsets = Values::from_shape_simple_fn(shape, || (random.uniform() - 0.5).into());
    let unit = picked / (picked.abs2() + 1.0) + constant(x.tape(), &offsets, x.dtype().real());
    let (start, half) = (case.domain.start, (case.domain.end - case.domain.start) / 2.0);
    let fitted = unit + unit.real() * (half - 1.0) + (start + half);
    match random.below(3) {
        1 => fitted,
        layout => laid_out(fitted, layout),
    }
}

pub fn program<'t>(inputs: &[Tensor<'t>], cases: &[Case], seed: usize) -> Tensor<'t> {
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
