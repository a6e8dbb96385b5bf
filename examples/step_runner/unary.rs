//! One elementwise function and its pullback.

use wengert::prelude::*;

use crate::case::Case;
use crate::measure::Step;

pub fn step(case: &Case) -> Option<Step<'_>> {
    let (function, input, cotangent) = (case.function("function")?, &case.floats["x"], case.batches("dy").pop()?);
    Some(Box::new(move |_, wants_loss| {
        let tape = Tape::new();
        let x = tape.var(input);
        let y = x.map(function);
        let dx = std::hint::black_box(y.backward_with(tape.constant(&cotangent)).of(x));
        if wants_loss { f64::from((y.mean() + dx.mean()).item()) } else { 0.0 }
    }))
}
