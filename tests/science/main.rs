//! Linear algebra and Fourier transforms: their entries of the op table, and what differences cannot judge.

#[path = "../support/counting.rs"]
mod counting;
mod failures;
mod fourier;
#[path = "../ops/judge.rs"]
mod judge;
mod large;
#[path = "../support/plain_device/mod.rs"]
#[allow(dead_code, reason = "only the judge uses it")]
mod plain_device;
#[path = "../ops/planned.rs"]
mod planned;
mod pytorch;
#[path = "../ops/replay.rs"]
mod replay;
mod singular;
#[path = "../support/tensors.rs"]
mod tensors;
#[path = "../ops/vmap.rs"]
mod vmap;
#[path = "../ops/table/mod.rs"]
mod whole_table;

/// What the judges take for the table.
mod table {
    pub use crate::whole_table::{Case, Tensor, Values};

    pub fn all() -> Vec<Case> {
        [crate::whole_table::matrices::cases(), crate::whole_table::fourier::cases()].concat()
    }
}

use table::Tensor;

type Op = fn(Tensor<'_>) -> Tensor<'_>;

/// Compares the real parts in row-major order, relative to the largest if that is over 1.
#[track_caller]
fn assert_near<T: wengert::Numeric>(got: wengert::Var<'_, T>, want: &[f64], tolerance: f64) {
    let (got, scale) = (got.cast::<f64>().to_vec(), want.iter().fold(1.0, |scale: f64, x| scale.max(x.abs())));
    let is_near = got.len() == want.len() && got.iter().zip(want).all(|(a, b)| (a - b).abs() <= tolerance * scale);
    assert!(is_near, "{got:?}, not {want:?}");
}

/// Compares two tensors, relative to the largest element of the second.
#[track_caller]
fn assert_alike<'t>(what: &str, got: Tensor<'t>, want: Tensor<'t>, tolerance: f64) {
    assert_eq!(got.shape(), want.shape(), "{what}");
    let [error, scale] = [got - want, want].map(|x| x.abs().max().cast::<f64>().item());
    assert!(
        error <= tolerance * scale,
        "{what} of {:?} in {}: off by {error:e} in {scale:e}",
        got.shape(),
        got.dtype()
    );
}

fn adjoint(x: Tensor<'_>) -> Tensor<'_> {
    x.transpose(-1, -2).conj()
}

/// Normal random numbers, as a variable.
fn random<'t>(tape: &'t wengert::Tape<'_>, shape: &[usize], dtype: wengert::DType) -> Tensor<'t> {
    tape.set_seed(tape.len() as u64);
    tape.normal::<wengert::Complex64>(shape).cast_to(dtype).to_var()
}
