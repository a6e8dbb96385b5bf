//! Trains, saves and checks every op inside WebAssembly, which has no threads, files or clock. A failure panics.

use wengert::DType;
use wengert::prelude::*;

#[path = "../../tests/ops/table/mod.rs"]
mod table;

#[link(wasm_import_module = "host")]
unsafe extern "C" {
    fn print(text: *const u8, len: usize);
}

fn say(text: String) {
    // SAFETY: the host only reads these bytes.
    unsafe { print(text.as_ptr(), text.len()) }
}

#[unsafe(no_mangle)]
extern "C" fn run() {
    std::panic::set_hook(Box::new(|panic| say(panic.to_string())));
    train().unwrap();
    // Asking for threads that cannot be had changes nothing.
    wengert::set_threads(4);
    train().unwrap();
    check_every_op();
}

/// Tells upright stripes from level ones, and goes on from a checkpoint.
fn train() -> Result<(), Box<dyn std::error::Error>> {
    let mut random = Random::new(1);
    let images = Array4::from_shape_fn((128, 1, 12, 12), |(i, _, row, column)| {
        (([row, column][i % 2] + i / 2) % 3) as f32 + random.normal() as f32
    });
    let labels = Array1::from_shape_fn(128, |i| i % 2);
    let build = || {
        let mut params = Params::new(7);
        let model: Sequential = Sequential::new()
            .then(Conv2d::new(&mut params, "conv", 1, 8, 3))
            .then(BatchNorm::new(&mut params, "norm", 8))
            .then(Relu)
            .then(Flatten)
            .then(Dropout::new(0.1))
            .then(Mlp::new(&mut params, "mlp", &[800, 64, 2], Gelu));
        (model, params, Adam::new(3e-3))
    };
    let step = |(model, params, adam): &mut (Sequential, Params, Adam)| {
        adam.step(params, |tape| model.forward(tape.constant(&images)).cross_entropy(&labels))
    };

    let (mut first, mut second) = (build(), build());
    let losses = (0..30).map(|_| step(&mut first)).collect::<Result<Vec<_>, _>>()?;
    say(format!("{} thread: loss {:.4} -> {:.4}", wengert::threads(), losses[0], losses[29]));
    assert!(losses[29] < losses[0] / 20.0);

    let saved = Checkpoint::with_optimizer(&first.1, &first.2);
    Checkpoint::from_bytes(&saved.to_bytes()?)?.resume(&mut second.1, &mut second.2)?;
    assert_eq!(step(&mut first)?, step(&mut second)?);
    say(format!("resumed from bytes; a file gives: {}", saved.save("model.safetensors").unwrap_err()));
    Ok(())
}

/// The value of each op against its reference, and its gradient against differences.
fn check_every_op() {
    let (cases, mut random, mut passed) = (table::all(), Random::new(2), 0);
    for case in &cases {
        for shapes in &case.shapes {
            let inputs: Vec<_> = shapes.iter().map(|shape| case.sample(shape, case.complex, &mut random)).collect();
            let right = (case.reference)(&inputs);
            for (real, tolerance) in [(DType::F64, 1e-12), (DType::F32, 1e-3)] {
                let (tape, dtype) = (Tape::new(), if case.complex { real.complex() } else { real });
                let x: Vec<_> = inputs.iter().map(|x| tape.constant(x).cast_to(dtype)).collect();
                let y = (case.op)(&x).cast::<Complex64>().to_array();
                let is_close = |(y, right): (&Complex64, &Complex64)| {
                    y == right
                        || (y - right).norm() <= tolerance * (1.0 + right.norm())
                        || (y.is_nan() && right.is_nan())
                };
                assert!(y.shape() == right.shape() && y.iter().zip(&right).all(is_close), "{} in {dtype}", case.name);
            }
            passed += usize::from(gradient_passes(case, &inputs));
        }
    }
    say(format!("{} ops match their references; {passed} gradient checks pass and none fails", cases.len()));
}

/// A point on a kink is inconclusive, which is no failure.
fn gradient_passes(case: &table::Case, inputs: &[table::Values]) -> bool {
    let dtype = if case.complex { DType::C64 } else { DType::F64 };
    let check = ('a'..).zip(inputs).fold(Check::new(), |check, (name, x)| check.input_as(&name.to_string(), x, dtype));
    let report = check.run_dynamic(|_, x| (case.op)(x));
    assert!(report.verdict != Verdict::Fail, "{}: {report}", case.name);
    report.passed()
}
