//! A recorded tape, run again on other inputs, gives the bits of one that is recorded afresh with those.

use wengert::DType;
use wengert::prelude::*;
use wengert::seam::replay;

use crate::judge::{Trial, each_trial, enter, read, weighed};
use crate::table::{Tensor, Values};

#[track_caller]
pub fn assert_same_bits(what: &str, got: &[Tensor<'_>], want: &[Tensor<'_>]) {
    let bits = |x| read(x).mapv(|z| [z.re, z.im].map(f64::to_bits));
    assert_eq!(got.len(), want.len());
    for (i, (&got, &want)) in got.iter().zip(want).enumerate() {
        assert!(got.dtype() == want.dtype() && bits(got) == bits(want), "{what}: output {i} is {got:?}, not {want:?}");
    }
}

/// The inputs on a tape. Only those whose bits are set in `variables` have gradients.
fn leaves<'t>(trial: &Trial<'_>, tape: &'t Tape<'_>, inputs: &[Values], variables: u32) -> Vec<Tensor<'t>> {
    let all = inputs.iter().zip(&trial.dtypes).map(|(x, &dtype)| enter(tape, x, dtype));
    all.enumerate().map(|(i, x)| if variables >> i & 1 == 1 { x } else { x.detach() }).collect()
}

/// A loss that is not linear in the result, then the result, and the loss's recorded derivatives to second order.
fn outputs<'t>(trial: &Trial<'_>, x: &[Tensor<'t>]) -> Vec<Tensor<'t>> {
    let (y, variables) = ((trial.case.op)(x), x.iter().copied().filter(|x| !x.is_constant()).collect::<Vec<_>>());
    let loss = weighed(y + y.square(), &trial.noise_like(y, 0));
    let first = loss.grad(&variables[..]);
    let second = weighed(first[0], &trial.noise_like(first[0], 1)).grad(&variables[..]);
    [vec![loss, y], first, second].concat()
}

#[test]
fn each_op_and_its_gradients() {
    each_trial(|trial| {
        let mut random = trial.random.branch(7);
        let resampled = |(x, dtype): (&Values, &DType)| trial.case.sample(x.shape(), dtype.is_complex(), &mut random);
        let others: Vec<_> = trial.inputs.iter().zip(&trial.dtypes).map(resampled).collect();
        let alone = (0..others.len()).filter(|_| others.len() > 1).map(|i| 1 << i);
        for variables in alone.chain([!0]) {
            let (old, new, fresh) = (trial.tape(), trial.tape(), trial.tape());
            // The entry for dropout sets this seed.
            new.set_seed(1);
            let old_x = leaves(&trial, &old, &trial.inputs, variables);
            let [new_x, fresh_x] =
                [leaves(&trial, &new, &others, variables), leaves(&trial, &fresh, &others, variables)];
            let pairs: Vec<_> = old_x.iter().copied().zip(new_x.iter().copied()).collect();
            let (got, want) = (replay(&new, &pairs, &outputs(&trial, &old_x)), outputs(&trial, &fresh_x));
            assert_same_bits("recorded", &got, &want);
            // What was run again is a tape like any other.
            let (got, want) = (got[0].backward(), want[0].backward());
            for (&new_x, &fresh_x) in new_x.iter().zip(&fresh_x).filter(|(x, _)| !x.is_constant()) {
                assert_same_bits("in place", &[got.of(new_x)], &[want.of(fresh_x)]);
            }
        }
    });
}

#[test]
#[should_panic = "cannot run again"]
fn what_was_computed_off_the_tape_is_refused() {
    let (old, new) = (Tape::new(), Tape::new());
    let x = old.var(1.0).dynamic();
    let y = x * old.scope(|inner| inner.constant(x).sin());
    replay(&new, &[(x, new.var(2.0).dynamic())], &[y]);
}
