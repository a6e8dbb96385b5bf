//! Runs one program on the GPU, and on the CPU in double precision.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::LazyLock;

use wengert::prelude::*;
use wengert::seam::GpuOptions;
use wengert::{DType, Gpu};

use crate::table::{Tensor, Values};
use crate::tensors::{assert_close, constant, enter, noise, read};

/// With a shader for each kernel, since each combination of kernels would be compiled anew.
pub fn gpu() -> Device {
    static GPU: LazyLock<Gpu> =
        LazyLock::new(|| Gpu::with(GpuOptions { shares_dispatches: false, ..Default::default() }).unwrap());
    GPU.device()
}

pub trait Op: for<'t> Fn(&[Tensor<'t>]) -> Tensor<'t> {}
impl<F: for<'t> Fn(&[Tensor<'t>]) -> Tensor<'t>> Op for F {}

/// A constant of the shape and the type of `x`, which is the same on every device.
pub fn noise_like(x: Tensor<'_>, seed: u64) -> Tensor<'_> {
    constant(x.tape(), &noise(x.shape(), x.dtype(), &mut Random::new(seed)), x.dtype())
}

/// The value, and the gradients from a random cotangent.
pub fn outcome(tape: &Tape<'_>, inputs: &[Values], dtypes: &[DType], op: &impl Op) -> Vec<Values> {
    tape.set_seed(3);
    let x: Vec<_> = inputs.iter().zip(dtypes).map(|(x, &dtype)| enter(tape, x, dtype)).collect();
    let y = op(&x);
    let grads = y.backward_with(noise_like(y, 0));
    [y].into_iter().chain(x.iter().map(|&x| grads.of(x))).map(read).collect()
}

/// The outcomes on the GPU and on the CPU, from inputs that are first rounded to their types.
pub fn outcomes(inputs: &[Values], dtypes: &[DType], op: impl Op) -> [Vec<Values>; 2] {
    let inputs: Vec<_> = inputs.iter().zip(dtypes).map(|(x, &dtype)| read(constant(&Tape::new(), x, dtype))).collect();
    let wide: Vec<_> = dtypes.iter().map(|dtype| dtype.promote(DType::F64)).collect();
    [outcome(&Tape::on(&gpu()), &inputs, dtypes, &op), outcome(&Tape::new(), &inputs, &wide, &op)]
}

/// The tolerance is in units of `f32::EPSILON` times a tensor's largest element, or times 1 if that is more.
#[track_caller]
pub fn assert_all_close(what: &str, [got, want]: &[Vec<Values>; 2], tolerance: f64) {
    assert_eq!(got.len(), want.len());
    for (nth, (got, want)) in got.iter().zip(want).enumerate() {
        assert_close(&format!("{what}, tensor {nth}"), got, want, tolerance * f64::from(f32::EPSILON));
    }
}

/// Judges an op on random inputs of these shapes, within ±1.
#[track_caller]
pub fn assert_agrees(shapes: &[&[usize]], dtype: DType, tolerance: f64, op: impl Op) {
    let mut random = Random::new(1);
    let inputs: Vec<_> = shapes.iter().map(|shape| noise(shape, dtype, &mut random)).collect();
    assert_all_close(&format!("{shapes:?} in {dtype}"), &outcomes(&inputs, &vec![dtype; shapes.len()], op), tolerance);
}

/// Runs every trial, and then names all that have failed.
pub fn each<T>(trials: impl IntoIterator<Item = (String, T)>, test: impl Fn(T)) {
    let fails = |(name, trial): (String, T)| {
        catch_unwind(AssertUnwindSafe(|| test(trial))).is_err().then(|| eprintln!("    in {name}")).map(|()| name)
    };
    let failed: Vec<_> = trials.into_iter().filter_map(fails).collect();
    assert!(failed.is_empty(), "failed: {failed:#?}");
}
