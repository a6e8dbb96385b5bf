//! Products of matrices that lie in memory, with any strides.

use super::results::Head;
use crate::device::gpu::runtime::{Kernel, Queue, Tensor};
use crate::device::gpu::skeleton::Multiplication;
use crate::num::DType;
use crate::prim::{Form, Matmul};
use crate::shape::{Dims, broadcast_shape};

/// The batches of two factors, broadcast together.
fn common_batch([a, b]: [&Tensor; 2]) -> Dims {
    let [a, b] = [a, b].map(|x| &x.shape[..x.shape.len() - 2]);
    broadcast_shape(a, b).expect("the op has checked its shapes")
}

/// A factor as `[batch.., rows, columns]`, in its form.
fn matrices(x: &Tensor, form: Form, batch: Option<&[usize]>) -> Tensor {
    let (&columns, rows) = x.shape.split_last().expect("a factor has an axis");
    let x = match batch {
        Some(batch) => x.broadcast(&[batch, &x.shape[x.shape.len() - 2..]].concat()),
        None if rows.is_empty() => x.broadcast(&[1, columns]),
        None => x.reshaped(&[rows.iter().product(), columns]),
    };
    let (rank, mut order) = (x.shape.len(), (0..x.shape.len()).collect::<Dims>());
    if form.transpose {
        order.swap(rank - 2, rank - 1);
    }
    x.permuted(&order).seen_as(DType::C32).split_at(&[rank - 2, rank - 1])
}

/// The product of two factors, without the terms at which `hidden`, a mask that broadcasts to the first, is true.
pub fn product(queue: &mut Queue, how: Matmul, factors: [&Tensor; 2], hidden: Option<&Tensor>) -> Head {
    let batch = how.is_batched.then(|| common_batch(factors));
    let [a, b] = [0, 1].map(|side| matrices(factors[side], how.forms[side], batch.as_deref()));
    let ([rows, terms], [_, columns]) = (Form::PLAIN.last_two(&a.shape), Form::PLAIN.last_two(&b.shape));
    let is_along_k = |x: &Tensor, form: Form| {
        let [(_, other), (terms, along)] = [0, 1].map(|i| (form.last_two(&x.shape)[i], form.last_two(&x.strides)[i]));
        terms > 1 && (along.abs() == 1 || along.abs() < other.abs())
    };
    let product = Multiplication {
        matrices: batch.iter().flatten().product(),
        rows,
        terms,
        columns,
        dtype: a.dtype.compute(),
        along_k: [is_along_k(&a, Form::PLAIN), is_along_k(&b, Form::TRANSPOSE)],
        conjugates: how.forms.map(|form| form.conjugate),
        has_holes: hidden.is_some(),
    };
    let mut kernel = Kernel::default();
    kernel.read("left", &a).read("right", &b);
    if let Some(hidden) = hidden {
        kernel.read("hidden", &hidden.broadcast(&a.shape).split_at(&[a.shape.len() - 2, a.shape.len() - 1]));
        kernel.include(
            "fn is_hole(matrix: u32, row: u32, k: u32, c: u32) -> bool { return hidden(matrix, row, k) != 0.0; }",
        );
    }
    Head::new(queue, &product, &kernel)
}
