//! Chooses the kernel for each plain primitive.

use smallvec::SmallVec;

use super::conv::convolve;
use super::conv::pool::Weighting;
use super::gemm::matmul::{batched, matmul};
use super::map::dropout::Dropout;
use super::map::index::{Picks, check_indices, gather, scatter_add};
use super::map::{Loop, copy, copy_inlined, draw, with_dense};
use super::memory::scratch::Scratch;
use super::memory::temporary::Temporary;
use super::memory::view::{Call, Target, View};
use super::reduce::scan::{column_products, scan};
use super::reduce::sort::sorted_positions;
use super::reduce::{self, all_finite, reduce};
use super::{fused, routine};
use crate::device::BadIndex;
use crate::num::with_float;
use crate::prim::{Assemble, Distribution, Draw, Fold, Form, Fused, Matmul, Part, Place, Pool, PoolKind, Prim};
use crate::rules::{Add, Rule};
use crate::shape::{Around, Dims, Layout, Reduced, Window};

/// Runs a primitive, as [`Backend::run`](crate::device::Backend::run) describes.
///
/// Where the caller knows the primitive, those that small models are made of cost no dispatch.
#[inline(always)]
pub fn run(prim: &Prim<'_>, mut call: Call<'_, '_, '_>) -> Result<(), BadIndex> {
    match *prim {
        Prim::Map(_) => {
            let out = call.out(0).expect("a map has a result");
            let inputs = call.inputs();
            Loop::of(prim).run_on(inputs.count(), move |i| inputs.input(i), out);
        }
        Prim::Fused(Fused::MapPullback(map)) => {
            // What the functor does not read is not worth staging, so the cotangent stands in for it.
            let (out, last) = (call.out(0).expect("a pullback has a result"), call.count() - 1);
            let inputs = call.inputs();
            let reads =
                move |i| map.dtype.is_complex() | if i + 1 < last { map.row.reads_input } else { map.row.reads_output };
            Loop::of(prim).run_on(last + 1, move |i| inputs.input(if reads(i) { i } else { last }), out);
        }
        Prim::Convert(_) => copy_inlined(call.input(0), call.out(0).expect("a copy has a result")),
        Prim::Fused(Fused::Step(step)) => fused::update::run(step, call),
        Prim::Matmul(how) => product(how, [call.input(0), call.input(1)], call.out(0).expect("a product has a result")),
        Prim::Fused(Fused::Layer(how)) => {
            let out = call.out(0).expect("a layer has a result");
            fused::run::layer(how, &call, out);
        }
        _ => return run_other(prim, call),
    }
    Ok(())
}

/// [`run`], compiled once for the callers that do not know the primitive or can spare a call.
#[inline(never)]
pub fn run_any(prim: &Prim<'_>, call: Call<'_, '_, '_>) -> Result<(), BadIndex> {
    run(prim, call)
}

#[inline(never)]
fn run_other(prim: &Prim<'_>, mut call: Call<'_, '_, '_>) -> Result<(), BadIndex> {
    if let Prim::Fused(Fused::Pullback(forward)) = prim {
        fused::run::pullback(forward, call);
        return Ok(());
    }
    let out = call.out(0).expect("a primitive has a result");
    match *prim {
        Prim::Reduce(Fold::Sum, axes) if out.layout().contiguous => {
            reduce(reduce::Fold::Sum, call.input(0), axes.bits, 1.0, out);
            return Ok(());
        }
        Prim::Assemble(parts) if !out.accumulate => return assemble(parts, &call, out),
        _ => {}
    }
    let takes_any_order = matches!(prim, Prim::Assemble(_) | Prim::Scan(_));
    if (out.layout().contiguous || takes_any_order) && (!out.accumulate || can_accumulate(prim)) {
        return run_into(prim, call, out);
    }
    let mut outcome = Ok(());
    through_temporary(out, |out| outcome = run_into(prim, call, out));
    outcome
}

/// Whether its kernel can add to what is there.
fn can_accumulate(prim: &Prim<'_>) -> bool {
    use Fused::{CrossEntropyPullback, LogSoftmaxPullback, SoftmaxPullback};
    match prim {
        Prim::Assemble(assemble) => !assemble.overwrites || assemble.places.len() == 1,
        Prim::Conv(conv) => conv.result != Part::Output,
        Prim::Pool(pool) => pool.adjoint,
        Prim::Fused(fused) => matches!(fused, SoftmaxPullback(_) | LogSoftmaxPullback | CrossEntropyPullback),
        _ => matches!(prim, Prim::Dropout(_)),
    }
}

fn through_temporary(out: Target<'_>, write: impl FnOnce(Target<'_>)) {
    Temporary::new(out.layout().shape, out.dtype(), write).with_view(|result| copy(result, out));
}

fn run_into(prim: &Prim<'_>, mut call: Call<'_, '_, '_>, out: Target<'_>) -> Result<(), BadIndex> {
    let x = call.input(0);
    match *prim {
        Prim::Map(_) | Prim::Convert(_) | Prim::Matmul(_) | Prim::View(_) => {
            unreachable!("{} does not get here", prim.name(0))
        }
        Prim::Assemble(parts) => assemble(parts, &call, out)?,
        Prim::Gather(pick) => gather(x, pick, call.input(1), out)?,
        Prim::Reduce(fold, axes) => fold_axes(fold, x, axes, out),
        Prim::Scan(how) => scan(how, x, (call.count() > 1).then(|| call.input(1)), out),
        Prim::Sort(sort) => with_float!(x.dtype(), T => {
            sorted_positions::<T>(x.slice(), x.shape()[x.shape().len() - 1], sort.descending, out.slice());
        }),
        Prim::Conv(conv) => convolve(conv, [x, call.input(1)], None, out),
        Prim::Pool(how) => pool(how, &mut call, out),
        Prim::Draw(how) => random(how, x, out),
        Prim::Dropout(p) => {
            let (mask, add) = (Dropout::new(p, call.input(1)), out.accumulate);
            with_float!(x.dtype(), T => mask.mask::<T>(x.slice(), x.dtype().is_complex(), out.slice(), add));
        }
        Prim::Fused(ref fused) => fused::run::forward(fused, call, out)?,
        Prim::Routine(how) => {
            let inputs: SmallVec<[_; 6]> = (how.unread(call.count())..call.count()).map(|i| call.input(i)).collect();
            let others = (1..how.results()).map(|result| call.out(result).expect("all its results are wanted"));
            routine::run(how.task, &inputs, [out].into_iter().chain(others).collect());
        }
    }
    Ok(())
}

fn assemble(parts: &Assemble<'_>, call: &Call<'_, '_, '_>, mut out: Target<'_>) -> Result<(), BadIndex> {
    if !out.accumulate && pad(parts, call, &mut out) {
        return Ok(());
    }
    let (adds, mut done) = (out.accumulate || !parts.overwrites, 0);
    match parts.places {
        _ if out.accumulate || parts.covers => {}
        [Place::Whole, Place::Whole, ..] if !parts.overwrites => {
            let add = Loop::new(&Add::functors().forward, out.dtype(), false).expect("every type adds");
            add.run(&[call.input(0), call.input(1)], out.reborrow());
            done = 2;
        }
        [Place::Whole, ..] => {
            copy(call.input(0), out.reborrow());
            done = 1;
        }
        _ => _ = out.reborrow().zeroed(),
    }
    out.accumulate = adds;
    for (place, input) in parts.parts().skip(done) {
        let part = call.input(input);
        match place {
            Place::Whole => copy_inlined(part, out.reborrow()),
            Place::Window(window) => out.with_part(
                window,
                #[inline(always)]
                |out| copy_inlined(part, out),
            ),
            Place::Picked(pick) => {
                let source = Around::axis(parts.layout.shape, pick.axis);
                let indices = check_indices(call.input(input + 1), source.len)?;
                scatter_add(part, Picks { source, indices, each: pick.each }, out.reborrow());
            }
        }
    }
    Ok(())
}

/// If one part lies in a run, amid zeros or another number, writes each element once. Returns whether it does.
fn pad(parts: &Assemble<'_>, call: &Call<'_, '_, '_>, out: &mut Target<'_>) -> bool {
    let (window, background) = match *parts.places {
        [Place::Window(window)] => (window, None),
        [Place::Whole, Place::Window(window)] if parts.overwrites && call.input(0).len() == 1 => {
            (window, Some(call.input(0)))
        }
        _ => return false,
    };
    let whole = out.layout();
    let run = |start, own: &Layout<'_>| {
        (whole.contiguous && own.contiguous && own.len > 0).then_some((start as usize, own.len))
    };
    let Some((start, len)) = window.place(whole, run) else { return false };
    out.with_part(window, |out| copy(call.input(call.count() - 1), out));
    for (start, len) in [(0, start), (start + len, whole.len - start - len)].into_iter().filter(|&(_, len)| len > 0) {
        out.with_part(Window::Run { start, layout: &Layout::vector(&len) }, |out| match background {
            Some(number) => copy(number, out),
            None => _ = out.zeroed(),
        });
    }
    true
}

fn fold_axes(fold: Fold, x: View<'_>, axes: Reduced, out: Target<'_>) {
    let (kind, divisor) = match fold {
        Fold::Product => return multiply(x, axes, out),
        Fold::Sum => (reduce::Fold::Sum, 1.0),
        Fold::Mean => (reduce::Fold::Sum, axes.count(x.shape()) as f64),
        Fold::Max => (reduce::Fold::Max, 1.0),
        Fold::Min => (reduce::Fold::Min, 1.0),
    };
    reduce(kind, x, axes.bits, divisor, out);
}

/// The vectorized fold gives up, with a result that is not finite, if an intermediate leaves the range.
fn multiply(x: View<'_>, axes: Reduced, mut out: Target<'_>) {
    if !x.dtype().is_complex() {
        reduce(reduce::Fold::Product, x, axes.bits, 1.0, out.reborrow());
        if with_float!(out.dtype(), T => all_finite::<T>(out.reborrow().slice())) {
            return;
        }
    }
    let folded = x.layout().memory_order().into_iter().filter(|&axis| axes.contains(axis));
    let order: Dims = folded.chain((0..x.shape().len()).filter(|&axis| !axes.contains(axis))).collect();
    with_dense(x, &order, out.dtype(), |columns| column_products(columns, out));
}

#[inline(always)]
fn product(how: Matmul, [a, b]: [View<'_>; 2], out: Target<'_>) {
    if how.is_batched || !out.layout().contiguous {
        return any_product(how, [a, b], out);
    }
    matmul(how, [a, b], None, out);
}

#[inline(never)]
fn any_product(how: Matmul, [a, b]: [View<'_>; 2], mut out: Target<'_>) {
    let (rank, [left, right]) = (out.layout().shape.len(), how.forms);
    if out.layout().contiguous {
        return match how.is_batched {
            true => batched(how, [a, b], out),
            false => matmul(how, [a, b], None, out),
        };
    }
    // A result that lies transposed is the product of the transposed factors.
    let swapped: Dims = (0..rank - 2).chain([rank - 1, rank - 2]).collect();
    if (how.is_batched || rank == 2) && out.with_order(&swapped, |out| out.layout().contiguous) {
        let how = Matmul { forms: [right, left].map(|form| form.then(Form::TRANSPOSE)), ..how };
        out.with_order(&swapped, |out| any_product(how, [b, a], out));
    } else {
        through_temporary(out, |out| any_product(how, [a, b], out));
    }
}

fn pool(how: &Pool<'_>, call: &mut Call<'_, '_, '_>, out: Target<'_>) {
    let (x, add, pooling) = (call.input(0), out.accumulate, &how.pooling);
    if pooling.planes == 0 {
        return;
    }
    with_float!(x.dtype(), T => {
        let weighting = match how.kind {
            PoolKind::Max => return pooling.max::<T>(x.slice(), out.slice(), call.out(1).expect("it has two").slice()),
            PoolKind::Chosen => Weighting::Winner(call.input(1).slice::<T>()),
            PoolKind::Average { count_padding } => Weighting::Equal { count_padding },
        };
        match how.adjoint {
            true => pooling.spread(x.slice(), weighting, out.slice(), add),
            false => pooling.gather(x.slice(), weighting, out.slice()),
        }
    });
}

fn random(how: &Draw<'_>, seed: View<'_>, out: Target<'_>) {
    let (random, is_complex) = (draw::sequence(seed), how.dtype.is_complex());
    let mut parts = Scratch::<f64>::new(how.layout.len << u8::from(is_complex));
    match how.distribution {
        Distribution::Uniform { digits } => draw::uniform(&random, digits, &mut parts),
        Distribution::Normal => {
            draw::normal(&random, if is_complex { std::f64::consts::FRAC_1_SQRT_2 } else { 1.0 }, &mut parts)
        }
    }
    copy(View::of_parts(&parts, how.layout), out);
}
