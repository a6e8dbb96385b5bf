//! Maps, reductions, scans and matrix products.

use wengert::ndarray::{Axis, indices};
use wengert::seam::{Fold, Form, Map, Matmul, Reduced, Scan};
use wengert::{Complex32, Complex64, DType, Element};

use super::{Numbers, broadcast, from_row_major, row_major};

/// Real factors are multiplied as such, or an infinite one would make the imaginary part NaN.
fn times(a: Complex64, b: Complex64) -> Complex64 {
    if a.im == 0.0 && b.im == 0.0 { (a.re * b.re).into() } else { a * b }
}

/// The shape that these broadcast to.
fn common_shape(shapes: &[&[usize]]) -> Vec<usize> {
    let mut common = vec![1; shapes.iter().map(|shape| shape.len()).max().unwrap_or(0)];
    for shape in shapes {
        let pairs = common.iter_mut().rev().zip(shape.iter().rev());
        pairs.filter(|(_, size)| **size != 1).for_each(|(common, &size)| *common = size);
    }
    common
}

pub fn map(map: Map, inputs: &[Numbers]) -> Numbers {
    fn value<T: Element>(map: Map, arguments: impl Iterator<Item = Complex64>) -> Complex64 {
        map.row.value::<T>(arguments.map(T::narrow)).widen()
    }
    let shape = common_shape(&inputs.iter().map(Numbers::shape).collect::<Vec<_>>());
    let inputs: Vec<_> = inputs.iter().map(|x| row_major(&broadcast(x, &shape))).collect();
    let element = |i: usize| {
        let arguments = inputs.iter().map(|x| x[i]);
        match map.dtype.compute() {
            DType::F32 => value::<f32>(map, arguments),
            DType::F64 => value::<f64>(map, arguments),
            DType::C32 => value::<Complex32>(map, arguments),
            _ => value::<Complex64>(map, arguments),
        }
    };
    from_row_major(&shape, (0..inputs[0].len()).map(element))
}

pub fn reduce(fold: Fold, axes: Reduced, x: &Numbers) -> Numbers {
    let start = match fold {
        Fold::Sum | Fold::Mean => 0.0,
        Fold::Product => 1.0,
        Fold::Max => f64::NEG_INFINITY,
        Fold::Min => f64::INFINITY,
    };
    let mut y = Numbers::from_elem(&axes.keeping().shape(x.shape())[..], start.into());
    for (mut index, &next) in x.indexed_iter() {
        (0..x.ndim()).filter(|&axis| axes.contains(axis)).for_each(|axis| index[axis] = 0);
        let so_far = y[&index];
        y[&index] = match fold {
            Fold::Sum | Fold::Mean => so_far + next,
            Fold::Product => times(so_far, next),
            Fold::Max if next.is_nan() || next.re > so_far.re => next,
            Fold::Min if next.is_nan() || next.re < so_far.re => next,
            Fold::Max | Fold::Min => so_far,
        };
    }
    let divisor = if fold == Fold::Mean { axes.count(x.shape()) as f64 } else { 1.0 };
    from_row_major(&axes.shape(x.shape()), y.iter().map(|total| total / divisor))
}

pub fn scan(scan: Scan, inputs: &[Numbers]) -> Numbers {
    let (mut y, axis) = (inputs[0].clone(), Axis(scan.axis));
    for (mut h, factors) in y.lanes_mut(axis).into_iter().zip(inputs[inputs.len() - 1].lanes(axis)) {
        for step in 1..h.len() {
            let i = if scan.reverse { h.len() - 1 - step } else { step };
            let (before, factor) =
                if scan.reverse { (h[i + 1], factors[i + 1].conj()) } else { (h[i - 1], factors[i]) };
            let carried = if scan.has_factors { times(before, factor) } else { before };
            h[i] = if scan.has_terms { carried + h[i] } else { carried };
        }
    }
    y
}

pub fn matmul(how: Matmul, factors: [&Numbers; 2]) -> Numbers {
    let [a, b] = [0, 1].map(|side| as_read(factors[side], how.forms[side], how.is_batched));
    let [(a_batch, &[rows, terms]), (b_batch, &[_, columns])] =
        [&a, &b].map(|x| x.shape().split_last_chunk().expect("a matrix has two axes"));
    let batch = common_shape(&[a_batch, b_batch]);
    let batched = |matrix: [usize; 2]| [&batch[..], &matrix].concat();
    let a = row_major(&broadcast(&a, &batched([rows, terms])));
    let b = row_major(&broadcast(&b, &batched([terms, columns])));
    let element = |(matrix, row, column): (usize, usize, usize)| -> Complex64 {
        let term = |k| times(a[(matrix * rows + row) * terms + k], b[(matrix * terms + k) * columns + column]);
        (0..terms).map(term).sum()
    };
    let positions = indices((batch.iter().product::<usize>(), rows, columns));
    from_row_major(&batched([rows, columns]), positions.into_iter().map(element))
}

/// A factor as matrices, in its form.
fn as_read(x: &Numbers, form: Form, is_batched: bool) -> Numbers {
    let (&columns, rows) = x.shape().split_last().expect("a factor has an axis");
    let mut x = if is_batched { x.clone() } else { from_row_major(&[rows.iter().product(), columns], row_major(x)) };
    if form.transpose {
        let rank = x.ndim();
        x.swap_axes(rank - 2, rank - 1);
    }
    if form.conjugate { x.mapv(|z| z.conj()) } else { x }
}
