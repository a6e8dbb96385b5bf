//! Random programs, built from the whole table.

use wengert::DType;
use wengert::prelude::*;

use crate::judge::{assert_close, assert_slope, enter, gradients, inner, noise, read, weighed};
use crate::random_program::program;
use crate::table::{self, Values};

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
