//! Finds the pullback of each op.

use super::arrange::{join, views};
use super::definition::define;
use super::elementwise::compare::triangle;
use super::elementwise::map;
use super::host::callback_of;
use super::layers::{channels_last, dropout, pool};
use super::product::{conv, linear, matmul};
use super::reduce::{dot, fold, loss, scan, softmax};
use super::routine;
use super::strong_zero::careful_product;
use crate::prim::{Fused, Layer, Map, Matmul, Prim, Product, Sliding};
use crate::rules::{Cos, Mul, Rule, Sin};
use crate::tape::{Mode, Rules, Sweep, Tensor};

pub static RULES: Rules = Rules { pullback, expand };

fn pullback<'t>(y: Tensor<'t>, g: Tensor<'t>, sweep: &mut Sweep<'t>) {
    let Some(prim) = y.prim() else {
        return callback_of(y).expect("a leaf has no pullback to run").pullback(sweep.operable(y), g, sweep);
    };
    match *prim {
        Prim::Map(how) => map::pullback(how, y, g, sweep),
        Prim::Convert(_) => sweep.pass(y.node().inputs[0], g),
        Prim::View(view) => views::pullback(view, y, g, sweep),
        Prim::Assemble(whole) => join::pullback(whole, y, g, sweep),
        Prim::Gather(pick) => sweep.pass_to_picked(y.node().inputs[0], pick, y.node().inputs[1], g),
        Prim::Reduce(how, axes) => fold::pullback(how, axes, y, g, sweep),
        Prim::Scan(how) => scan::pullback(how, sweep.operable(y), g, sweep),
        Prim::Matmul(how) => pull_matmul(how, y, g, sweep),
        Prim::Conv(how) => conv::pullback(how, y.inputs(), g, sweep, Prim::Conv),
        Prim::Pool(how) => pool::pullback(how, y, g, sweep, Prim::Pool),
        Prim::Dropout(p) => dropout::pullback(p, y, g, sweep),
        Prim::Sort(_) | Prim::Draw(_) => unreachable!("{} has no gradient", y.name()),
        Prim::Fused(ref fused) => pull_fused(fused, y, g, sweep),
        Prim::Routine(how) => routine::pull_routine(how, y, g, sweep),
    }
}

fn pull_fused<'t>(fused: &'t Fused<'t>, y: Tensor<'t>, g: Tensor<'t>, sweep: &mut Sweep<'t>) {
    let (inputs, definition) = (y.node().inputs, |inputs: &[Tensor<'t>]| define(*fused, 0, inputs));
    let mut from_result = |back| sweep.accumulate(inputs[0], Prim::Fused(back), &[y, g.contiguous()]);
    match *fused {
        Fused::Softmax(scale) => from_result(Fused::SoftmaxPullback(scale)),
        Fused::LogSoftmax => from_result(Fused::LogSoftmaxPullback),
        Fused::SinCos => {
            let row = if y.node().result == 0 { Cos::functors() } else { Sin::functors() };
            map::pullback(Map { row, dtype: y.dtype(), fast: false, is_test: false }, y, g, sweep);
        }
        Fused::Dot(axes) => dot::pullback(axes, sweep.operable(y), g, sweep),
        Fused::Norm(axes) => fold::pull_norm(axes, sweep.operable(y), g, sweep),
        Fused::Triangle(&diagonals) => sweep.pass(inputs[0], triangle(g, diagonals)),
        // To tell a flat piece it takes the argument of the activation, which was not kept.
        Fused::Layer(_) if sweep.mode() == Mode::Careful => sweep.pull_through(inputs, g, &definition),
        Fused::Layer(layer) => {
            let g = linear::pull_to_product(layer, y, g, sweep);
            match layer.product {
                Product::Linear(how) => matmul::pullback(how, y.inputs(), g, sweep),
                Product::Conv(how) => conv::pullback(how, y.inputs(), g, sweep, Prim::Conv),
            }
        }
        Fused::ChannelsLast(&Sliding::Conv(how, activation)) if sweep.mode() != Mode::Careful => {
            let g = linear::pull_to_product(&Layer { product: Product::Conv(how), activation }, y, g, sweep);
            conv::pullback(how, y.inputs(), g, sweep, |back| {
                Prim::Fused(channels_last::fused(g, Sliding::Conv(back, None)))
            });
        }
        Fused::ChannelsLast(Sliding::Pool(how)) if !how.adjoint => {
            pool::pullback(how, y, g, sweep, |back| Prim::Fused(channels_last::fused(g, Sliding::Pool(back))));
        }
        Fused::MaskedMatmul => pull_matmul(Matmul::BATCHED, y, g, sweep),
        Fused::LogSumExp => softmax::pull_logsumexp(y, g, sweep),
        Fused::CrossEntropy => loss::pullback(y, g, sweep),
        Fused::LayerNorm(_) | Fused::ChannelNorm(_) | Fused::Attention(_) | Fused::Recurrent(_) => {
            sweep.pull_fused(fused, [y, g], &definition);
        }
        _ => sweep.pull_through(inputs, g, &definition),
    }
}

#[inline(never)]
fn pull_matmul<'t>(how: Matmul, y: Tensor<'t>, g: Tensor<'t>, sweep: &mut Sweep<'t>) {
    matmul::pullback(how, y.inputs(), g, sweep);
}

fn expand<'t>(prim: Prim<'t>, args: &[Tensor<'t>]) -> Tensor<'t> {
    let core = args[0].core();
    match (prim, args) {
        (Prim::Fused(fused), _) => define(fused, 0, args),
        (Prim::Map(how), &[a, b]) if how.is::<Mul, 2>() && core.is_careful() => a.chain(b),
        (Prim::Matmul(_) | Prim::Conv(_), &[a, b]) if core.is_careful() => careful_product(prim, [a, b]),
        (Prim::Scan(how), [_, _]) if core.is_careful() => {
            let plain = core.apply(prim, args);
            if plain.is_finite() { plain } else { scan::unrolled(how, args) }
        }
        _ => core.apply(prim, args),
    }
}
