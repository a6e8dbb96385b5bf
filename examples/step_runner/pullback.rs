//! An elementwise function and its pullback.

use wengert::prelude::*;

use crate::case::Case;
use crate::measure::Step;

pub fn step<'a>(case: &'a Case, function: impl for<'t> Fn(Var<'t>) -> Var<'t> + 'a) -> Option<Step<'a>> {
    // As parameters they stay on the device.
    let mut params = Params::new(0);
    let (input, cotangent) = (params.add("x", &case.floats["x"]), params.add("dy", &case.batches("dy").pop()?));
    params.freeze([cotangent]);
    params.move_to(&case.device);
    Some(Box::new(move |_, wants_loss| {
        let tape = Tape::with_params(&params);
        let x = tape.param(input);
        let y = function(x);
        let dx = y.backward_with(tape.param(cotangent)).of(x);
        std::hint::black_box((y.realize(), dx.realize()));
        if wants_loss { f64::from((y.mean() + dx.mean()).item()) } else { 0.0 }
    }))
}

pub fn unary(case: &Case) -> Option<Step<'_>> {
    let function = case.function("function")?;
    step(case, move |x| x.map(function))
}

pub fn chain(x: Var<'_>) -> Var<'_> {
    let a = (x * 1.1 + 0.2).tanh() * x;
    let b = (a - 0.3).sigmoid();
    let c = (b * b + 1.0).sqrt();
    let d = c * a + x;
    let e = (-(d * d)).exp() * b + d;
    (e / (c + 0.5)).relu() + a
}
