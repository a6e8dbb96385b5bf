//! The convolutional model.

use wengert::prelude::*;

use crate::case::Case;
use crate::measure::Step;

pub fn network(case: &Case) -> Option<(Params, Sequential)> {
    let (mut params, mut model) = (Params::new(0), Sequential::new());
    for (i, (shape, padding)) in
        case.weight_shapes("convs").into_iter().zip(case.text("padding").split(',')).enumerate()
    {
        let conv = Conv2d::new(&mut params, &format!("convs.{i}"), shape[1], shape[0], [shape[2], shape[3]]);
        model = model.then(conv.padding(padding.parse::<usize>().ok()?)).then(Relu).then(MaxPool2d::new(2));
    }
    let model = model.then(Flatten).then(Mlp::new(&mut params, "layers", &case.widths(), Relu));
    Some((params, model))
}

pub fn step(case: &Case) -> Option<Step<'_>> {
    let (params, model) = network(case)?;
    let (x, y) = (case.batches("x"), case.index_batches("y"));
    case.train(params, move |tape, k| model.forward(tape.constant(x[k].clone())).cross_entropy(&y[k]))
}
