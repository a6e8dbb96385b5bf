//! The recurrent language model.

use wengert::prelude::*;

use crate::case::Case;
use crate::measure::Step;

pub fn step(case: &Case) -> Option<Step<'_>> {
    let &[tokens, width] = case.floats["embed.weight"].shape() else { return None };
    let (mut params, hidden) = (Params::new(0), case.floats["lstm.weight_hh_l0"].shape()[1]);
    let embed = Embedding::new(&mut params, "embed", tokens, width);
    let options = RecurrentOptions { batch_first: true, ..Default::default() };
    let lstm = Lstm::with(&mut params, "lstm", width, hidden, options);
    let head = Linear::new(&mut params, "head", hidden, tokens);
    let (x, y) = (case.index_batches("x"), case.index_batches("y"));
    case.train(params, move |tape, k| head.forward(lstm.forward(embed.forward(tape.copy(&x[k])))).cross_entropy(&y[k]))
}
