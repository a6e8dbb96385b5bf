//! The gradient of each sample's loss.

use wengert::prelude::*;

use crate::case::Case;
use crate::measure::Step;

pub fn step<'a>(case: &'a Case, (params, model): (Params, impl Layer + 'a)) -> Option<Step<'a>> {
    let (params, x, y) = (case.initialise(params)?, case.batches("x"), case.index_batches("y"));
    Some(Box::new(move |k, wants_loss| {
        let each = Grads::per_sample(&params, y[k].len(), |tape, i| {
            let sample = x[k].slice_axis(Axis(0), (i..=i).into());
            model.forward(tape.constant(sample)).cross_entropy([y[k][i]])
        });
        match std::hint::black_box(each) {
            Ok(each) if wants_loss => each.iter().map(|one| one.norm().powi(2)).sum::<f64>() / each.len() as f64,
            Ok(_) => 0.0,
            Err(_) => f64::NAN,
        }
    }))
}
