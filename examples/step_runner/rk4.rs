//! A differential equation on a long vector, fitted through its solver.

use wengert::prelude::*;

use crate::case::Case;
use crate::measure::Step;

fn slope<'t>(rate: Var<'t>, u: Var<'t>) -> Var<'t> {
    rate * u * (1.0 - u)
}

pub fn step(case: &Case) -> Option<Step<'_>> {
    let (steps, dt) = (case.text("steps").parse::<usize>().ok()?, case.text("dt").parse::<f64>().ok()?);
    let mut params = Params::new(0);
    let [start, rate] = ["start", "rate"].map(|name| params.add(name, &case.floats[name]));
    let targets = case.batches("y");
    case.train(params, move |tape, k| {
        let (mut u, rate) = (tape.param(start), tape.param(rate));
        for _ in 0..steps {
            let k1 = slope(rate, u);
            let k2 = slope(rate, u + dt / 2.0 * k1);
            let k3 = slope(rate, u + dt / 2.0 * k2);
            let k4 = slope(rate, u + dt * k3);
            u += dt / 6.0 * (k1 + 2.0 * (k2 + k3) + k4);
        }
        u.mse(&targets[k])
    })
}
