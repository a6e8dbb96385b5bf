//! The gradient of each sample's loss.

use wengert::prelude::*;

use crate::case::Case;
use crate::measure::Step;

pub fn step<'a>(case: &'a Case, (params, model): (Params, impl Layer + 'a)) -> Option<Step<'a>> {
    let (params, x, y) = (case.initialise(params)?, case.batches("x"), case.index_batches("y"));
    let weights: Vec<Param> = params.keys().map(|key| params.find(params.name(key))).collect::<Option<_>>()?;
    Some(Box::new(move |k, wants_loss| {
        let tape = Tape::with_params(&params);
        let weights: Vec<_> = weights.iter().map(|&weight| tape.param(weight)).collect();
        let each = vmap((tape.constant(&x[k]), tape.constant(&y[k])), |(x, y)| {
            model.forward(x.unsqueeze(0)).cross_entropy(y.unsqueeze(0)).grad(&weights[..])
        });
        each.iter().for_each(|gradients| _ = std::hint::black_box(gradients.realize()));
        let squares = each.iter().filter(|_| wants_loss).map(|gradients| f64::from(gradients.norm().item()).powi(2));
        squares.sum::<f64>() / y[k].len() as f64
    }))
}
