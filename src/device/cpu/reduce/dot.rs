//! Sums of products.

use half::{bf16, f16};

use super::fold::{reduce, reduce_mapped};
use super::monoid::Fold;
use crate::device::cpu::map::Loop;
use crate::device::cpu::memory::temporary::Temporary;
use crate::device::cpu::runtime::threads;
use crate::device::cpu::vector::sum;
use crate::device::cpu::{Target, View};
use crate::num::{DType, Float, HostLanes, Stored, with_lanes};
use crate::rules::{Mul, Rule};
use crate::shape::Reduced;

/// Shorter rows are summed sooner several at a time.
const LONG: usize = 128;
/// Threads divide rows into pieces of this length.
const PIECE: usize = 16 << 10;

/// Of two tensors of one shape and layout. Long rows of real numbers are multiplied in registers, and the products of any
/// others pass through the cache.
pub fn dot(inputs @ [a, b]: [View<'_>; 2], axes: Reduced, out: Target<'_>) {
    let (shape, width) = (a.shape(), axes.count(a.shape()));
    let are_rows = (0..shape.len()).skip_while(|&axis| !axes.contains(axis)).all(|axis| axes.contains(axis));
    let are_long = are_rows && width >= LONG && a.len() > 0 && a.layout().contiguous && a.dtype() == b.dtype();
    match a.dtype() {
        DType::F16 if are_long => of_rows::<f32, f16>(inputs, width, out),
        DType::BF16 if are_long => of_rows::<f32, bf16>(inputs, width, out),
        DType::F32 if are_long => of_rows::<f32, f32>(inputs, width, out),
        DType::F64 if are_long => of_rows::<f64, f64>(inputs, width, out),
        _ => {
            let multiply = Loop::new(&Mul::functors().forward, out.dtype(), false).expect("every type multiplies");
            reduce_mapped(Fold::Sum, Some(multiply), &inputs, axes.bits, 1.0, out);
        }
    }
}

fn of_rows<T: Float, S: Stored>(inputs: [View<'_>; 2], width: usize, out: Target<'_>) {
    let ([a, b], pieces) = (inputs.map(View::slice::<S>), width.div_ceil(PIECE));
    let partials = Temporary::new(&[a.len() / width, pieces], T::DTYPE, |partials| {
        threads::split_rows([partials.slice::<T>()], a.len() / width * pieces, 1, a.len(), |own, [partials]| {
            with_lanes!(T, |zero| for (index, partial) in own.zip(partials) {
                let (row, start) = (index / pieces * width, index % pieces * PIECE);
                let piece = row + start..row + width.min(start + PIECE);
                *partial = sum::dot(zero, &a[piece.clone()], &b[piece]).reduce_sum();
            });
        });
    });
    partials.with_view(|partials| reduce(Fold::Sum, partials, 0b10, 1.0, out));
}
