//! The shaders that are written from the rule table: their accuracy, chains of them, and the optimizers' updates.
//!
//! `cargo test --features gpu --test shaders -- --nocapture` prints the worst error of each row.

mod accuracy;
#[path = "../../rules/answers.rs"]
mod answers;
mod chains;
#[path = "../../rules/measure.rs"]
#[expect(dead_code, reason = "part of it is for the CPU")]
mod measure;
mod optimizers;
#[path = "../../rules/points.rs"]
mod points;
#[path = "../../rules/rows.rs"]
#[expect(dead_code, reason = "part of it is for the CPU")]
mod rows;
#[path = "../../ops/table/scalars.rs"]
mod scalars;
#[path = "../../rules/special_answers.rs"]
mod special_answers;
mod special_functions;
mod special_values;

use std::sync::LazyLock;

use wengert::seam::GpuOptions;
use wengert::{Complex64, Device, Dynamic, Gpu, Var};

/// With a shader for each kernel, since each combination of kernels would be compiled anew.
fn gpu() -> Device {
    static GPU: LazyLock<Gpu> =
        LazyLock::new(|| Gpu::with(GpuOptions { shares_dispatches: false, ..Default::default() }).unwrap());
    GPU.device()
}

/// The elements of any tensor, widened on the host.
fn read(x: Var<'_, Dynamic>) -> Vec<Complex64> {
    use wengert::{Complex32, DType, Stored, bf16, f16};
    fn typed<T: Stored>(x: Var<'_, Dynamic>) -> Vec<Complex64> {
        x.cast::<T>().to_vec().into_iter().map(T::widen).collect()
    }
    match x.dtype() {
        DType::F16 => typed::<f16>(x),
        DType::BF16 => typed::<bf16>(x),
        DType::C32 => typed::<Complex32>(x),
        _ => typed::<f32>(x),
    }
}
