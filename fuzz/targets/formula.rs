//! What the `gradcheck` program reads: formulas, values and `.npy` files.

#![no_main]
#![allow(dead_code, reason = "the program's modules hold more than their parsers")]

#[path = "../../examples/common/device.rs"]
mod device;
#[path = "../../examples/gradcheck/error.rs"]
mod error;
#[path = "../../examples/gradcheck/formula/mod.rs"]
mod formula;
#[path = "../../examples/gradcheck/inputs.rs"]
mod inputs;
#[path = "../../examples/gradcheck/npy.rs"]
mod npy;
#[path = "../../examples/gradcheck/options.rs"]
mod options;
#[path = "../../examples/gradcheck/output.rs"]
mod output;
#[path = "../../examples/gradcheck/problem.rs"]
mod problem;

use std::sync::LazyLock;

use clap::Parser;

use options::Options;

/// The program turns every panic of the library into a message. These are in none that was written for a user.
const INTERNAL: [&str; 9] = [
    "assertion",
    "attempt to",
    "out of bounds:",
    "out of range for slice",
    "unwrap()",
    "unreachable",
    "capacity overflow",
    "ndarray:",
    "ShapeError",
];

static OPTIONS: LazyLock<Options> = LazyLock::new(|| {
    Options::parse_from("gradcheck x --at=v=[1,-2,0] --at=M=2x3 --at=z=[1+2i,0i] --at=e=0x3 --dtype=f32".split(' '))
});

fn evaluate(text: &str) -> Result<(), String> {
    let problem = problem::Problem::new(text, &OPTIONS, wengert::Device::cpu())?;
    let json = output::json(&problem.inputs, &problem.evaluate()?, None);
    serde_json::from_str::<serde_json::Value>(&json).expect("the output is JSON");
    Ok(())
}

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    let text = String::from_utf8_lossy(input.get(1..).unwrap_or_default());
    let outcome = match input {
        [b'f', ..] => evaluate(&text),
        // The name of a file would be opened.
        [b'a', ..] if !text.to_lowercase().contains("npy") => inputs::Given::read(&text).map(drop),
        [b'n', file @ ..] => npy::read(file).map(drop),
        _ => Ok(()),
    };
    if let Err(message) = outcome {
        assert!(!message.contains('\u{1b}'), "a terminal would obey {message:?}");
        // A message may quote the input, into which the fuzzer soon copies these words.
        assert!(!INTERNAL.iter().any(|words| message.contains(words) && !text.contains(words)), "{message}");
    }
});
