//! Faults that a guarded build must show. `tools/sanitize` runs the overruns and expects each to be reported.

use wengert::prelude::*;

/// Has a kernel read one element more than `elements` has, into memory that an arena would own.
fn overrun(elements: ArrayViewD<'_, f32>) {
    // SAFETY: none. This is the fault.
    let longer = unsafe { std::slice::from_raw_parts(elements.as_ptr(), elements.len() + 1) };
    wengert::slices::forward(Tanh, [longer], &mut vec![0.0; longer.len()]);
}

#[test]
#[ignore = "ends in a sanitizer's report"]
fn past_a_value() {
    let tape = Tape::new();
    overrun(tape.ones::<f32>([127]).exp().exp().value());
}

/// In a masked load.
#[test]
#[ignore = "ends in a sanitizer's report"]
fn past_a_gradient() {
    let tape = Tape::new();
    let x = tape.ones::<f32>([98]).to_var();
    overrun(x.exp().sum().backward().wrt(x));
}
