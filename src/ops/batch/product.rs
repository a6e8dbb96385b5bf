//! Batches matrix products and convolutions. Against a shared factor, the examples become more rows or images.

use super::operand::Mapped;
use crate::prim::{Conv, Form, Geometry, Matmul, Part, Prim};
use crate::tape::Tensor;

pub fn matmul<'t>(how: Matmul, y: Tensor<'t>, a: &Mapped<'t>, b: &Mapped<'t>) -> Tensor<'t> {
    let (core, [left, right]) = (y.core(), how.forms);
    if how.is_batched {
        return core.apply(Prim::Matmul(how), &[a.aligned(y.ndim()), b.aligned(y.ndim())]);
    }
    let product = if b.is_shared() {
        by_shared(how, (matrices(a), left), (b.example, right))
    } else if a.is_shared() {
        by_shared(how, (matrices(b), right.then(Form::TRANSPOSE)), (a.example, left.then(Form::TRANSPOSE)))
            .transpose(1, 2)
    } else {
        core.apply(Prim::Matmul(Matmul { is_batched: true, ..how }), &[matrices(a), matrices(b)])
    };
    product.reshaped(&a.shape_for(y.shape()))
}

/// For each example, the matrix of all its rows.
fn matrices<'t>(x: &Mapped<'t>) -> Tensor<'t> {
    let (&columns, rows) = x.example.shape().split_last().expect("a factor has an axis");
    x.all().reshaped(&[x.size, rows.iter().product(), columns])
}

/// A batch of matrices times one, as a single product.
fn by_shared<'t>(
    how: Matmul,
    (batch, form): (Tensor<'t>, Form),
    (shared, shared_form): (Tensor<'t>, Form),
) -> Tensor<'t> {
    let rows = if form.transpose { batch.transpose(1, 2) } else { batch };
    let how = Matmul { forms: [Form { transpose: false, ..form }, shared_form], ..how };
    batch.core().apply(Prim::Matmul(how), &[rows.contiguous(), shared])
}

/// The convolution whose images are those of all the examples, which share its weight.
pub fn over_all_images<'t>(conv: &Conv<'t>, images: &Mapped<'t>) -> &'t Conv<'t> {
    let (core, geometry) =
        (images.example.core(), Geometry { batch: conv.geometry.batch * images.size, ..conv.geometry });
    core.arena().alloc(Conv { geometry, layout: core.dense("conv", &images.shape_for(conv.layout.shape)), ..*conv })
}

pub fn conv<'t>(conv: &Conv<'t>, a: &Mapped<'t>, b: &Mapped<'t>) -> Tensor<'t> {
    let core = a.example.core();
    if conv.result != Part::Weight && b.is_shared() {
        return core.apply(Prim::Conv(over_all_images(conv, a)), &[a.dense(), b.example]);
    }
    // Each example has weights of its own, and so is a group of channels.
    let geometry = Geometry { groups: conv.geometry.groups * a.size, ..conv.geometry };
    let Geometry { batch, groups, inputs, outputs, rows, columns } = geometry;
    let shape = |part| match part {
        Part::Input => [batch, groups * inputs, rows.input, columns.input],
        Part::Weight => [groups * outputs, inputs, rows.taps, columns.taps],
        Part::Output => [batch, groups * outputs, rows.output, columns.output],
    };
    let grouped = |x: &Mapped<'t>, part| match part {
        Part::Weight => x.dense().reshaped(&shape(part)),
        _ => x.side_by_side(&shape(part)),
    };
    let ([first, second], layout) = (conv.result.others(), core.dense("conv", &shape(conv.result)));
    let all = core.arena().alloc(Conv { geometry, layout, ..*conv });
    let y = core.apply(Prim::Conv(all), &[grouped(a, first), grouped(b, second)]);
    a.apart(y, if conv.result == Part::Weight { 1 } else { batch }, conv.layout.shape)
}
