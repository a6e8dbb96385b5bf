//! The models made of linear layers.

use wengert::prelude::*;

use crate::case::{self, Case};
use crate::measure::Step;

pub fn network(case: &Case) -> Option<(Params, Mlp)> {
    let mut params = Params::new(0);
    let model = Mlp::new(&mut params, "layers", &case.widths(), case.function("activation")?);
    Some((params, model))
}

pub fn mlp(case: &Case) -> Option<Step<'_>> {
    let ((params, model), x) = (network(case)?, case.batches("x"));
    if case.text("loss") == "mse" {
        let y = case.batches("y");
        case.train(params, move |tape, k| model.forward(tape.constant(x[k].clone())).mse(&y[k]))
    } else {
        let y = case.index_batches("y");
        case.train(params, move |tape, k| model.forward(tape.constant(x[k].clone())).cross_entropy(&y[k]))
    }
}

pub fn pinn(case: &Case) -> Option<Step<'_>> {
    let mut params = Params::new(0);
    let (model, points) = (Mlp::new(&mut params, "layers", &case.widths(), Tanh), case.batches("x"));
    case.train(params, move |tape, k| {
        let x = tape.var(points[k].clone());
        let u = model.forward(x);
        let curvature = u.sum().grad(x).sum().grad(x);
        (curvature + x.sin()).square().mean() + u.square().mean() / 100.0
    })
}

pub fn tree(case: &Case) -> Option<Step<'_>> {
    const MERGE: usize = -1_isize as usize;
    const PADDING: usize = -2_isize as usize;
    let (table, classes) = (&case.floats["embed.weight"], case.floats["head.bias"].len());
    let (mut params, width) = (Params::new(0), table.shape()[1]);
    let embed = params.add("embed.weight", table);
    let cell = Linear::new(&mut params, "cell", 2 * width, width);
    let head = Linear::new(&mut params, "head", width, classes);
    let (programs, labels) = (case.index_batches("ops"), case.index_batches("y"));
    case.train(params, move |tape, k| {
        let mut stack = Vec::new();
        for &op in programs[k].iter().filter(|&&op| op != PADDING) {
            let node = if op == MERGE {
                let children = stack.len() - 2;
                let joined = concat(&stack[children..], 0);
                stack.truncate(children);
                cell.forward_then(joined, Tanh)
            } else {
                tape.param(embed).index_axis(0, op)
            };
            stack.push(node);
        }
        head.forward(stack[0]).cross_entropy(&labels[k])
    })
}

pub fn complex(case: &Case) -> Option<Step<'_>> {
    let mut params = Params::new(0);
    let widths = case.widths();
    let layers: Vec<Linear<Complex32>> = (1..widths.len())
        .map(|i| Linear::new(&mut params, &format!("layers.{}", i - 1), widths[i - 1], widths[i]))
        .collect();
    let [x, y] = ["x", "y"].map(|name| case.batches(name).into_iter().map(case::complex).collect::<Vec<_>>());
    case.train(params, move |tape, k| {
        let first = layers[0].forward(tape.copy(&x[k]));
        layers[1..].iter().fold(first, |z, layer| layer.forward(z / (1.0 + z.abs()))).mse(&y[k])
    })
}
