//! Takes the table's values to and from a tape on any device. They change type on the host.

use wengert::prelude::*;
use wengert::{DType, Stored};

use crate::table::{Tensor, Values};

pub fn constant<'t>(tape: &'t Tape<'_>, x: &Values, dtype: DType) -> Tensor<'t> {
    match dtype {
        DType::F32 => tape.copy(x.mapv(f32::narrow)).dynamic(),
        DType::F16 => tape.copy(x.mapv(f16::narrow)).dynamic(),
        DType::BF16 => tape.copy(x.mapv(bf16::narrow)).dynamic(),
        DType::C32 => tape.copy(x.mapv(Complex32::narrow)).dynamic(),
        _ => tape.copy(x).cast_to(dtype),
    }
}

pub fn enter<'t>(tape: &'t Tape<'_>, x: &Values, dtype: DType) -> Tensor<'t> {
    constant(tape, x, dtype).to_var()
}

pub fn read(x: Tensor<'_>) -> Values {
    match x.dtype() {
        DType::F32 => x.cast::<f32>().value().mapv(Stored::widen),
        DType::F16 => x.cast::<f16>().value().mapv(Stored::widen),
        DType::BF16 => x.cast::<bf16>().value().mapv(Stored::widen),
        DType::C32 => x.cast::<Complex32>().value().mapv(Stored::widen),
        _ => x.cast::<Complex64>().to_array(),
    }
}

/// Numbers within ±1 that `dtype` holds exactly.
pub fn noise(shape: &[usize], dtype: DType, random: &mut Random) -> Values {
    let mut part = || random.below(255) as f64 / 128.0 - 127.0 / 128.0;
    Values::from_shape_simple_fn(shape, || Complex::new(part(), if dtype.is_complex() { part() } else { 0.0 }))
}

/// The real inner product, under which a pullback is the adjoint of a pushforward.
pub fn inner(a: &Values, b: &Values) -> f64 {
    assert_eq!(a.shape(), b.shape());
    a.iter().zip(b).map(|(a, b)| (a.conj() * b).re).sum()
}

/// `Re Σ conj(weights) y` on the tape.
pub fn weighed<'t>(y: Tensor<'t>, weights: &Values) -> Tensor<'t> {
    (y * constant(y.tape(), weights, y.dtype().compute()).conj()).sum().real()
}

pub fn gradients<'t>(loss: Tensor<'t>, inputs: &[Tensor<'t>]) -> Vec<Values> {
    let grads = loss.backward();
    inputs.iter().map(|&x| read(grads.of(x))).collect()
}

#[track_caller]
pub fn assert_close(what: &str, got: &Values, want: &Values, tolerance: f64) {
    assert_eq!(got.shape(), want.shape(), "{what}");
    let scale = want.iter().fold(1.0, |scale: f64, z| scale.max(z.norm()));
    for ((at, got), want) in got.indexed_iter().zip(want) {
        let same = got == want || (got.is_nan() && want.is_nan());
        assert!(same || (got - want).norm() <= tolerance * scale, "{what} at {at:?}: {got}, not {want}");
    }
}

/// The same values, transposed, stepped or reversed in memory.
pub fn laid_out<'t>(x: Tensor<'t>, layout: usize) -> Tensor<'t> {
    match layout {
        0 => x.t().contiguous().t(),
        1 => stack(&[x * f64::NAN, x], -1).detach().index_axis(-1, 1).to_var(),
        _ => x.flip(..).contiguous().flip(..),
    }
}
