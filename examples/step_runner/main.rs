//! Our side of the benchmark in `benches/peers`, whose README gives the protocol.

mod case;
mod cnn;
mod dense;
#[path = "../common/device.rs"]
mod device;
mod gpt;
mod large;
mod lstm;
mod measure;
#[path = "../published/minilm.rs"]
mod minilm;
mod mobilenet;
mod per_sample;
mod pullback;
#[path = "../published/resnet.rs"]
mod resnet;
mod rk4;
#[path = "../published/smollm.rs"]
mod smollm;
mod unet;

use std::path::PathBuf;
use std::process::ExitCode;
use std::time::Instant;

use clap::Parser;

use case::Case;
use device::DeviceName;
use measure::Step;

/// Times a training step of one benchmark case and prints one line of JSON.
#[derive(Parser)]
struct Arguments {
    /// A case from benches/peers/cases.py
    case: PathBuf,
    #[arg(long, default_value = "1")]
    threads: std::num::NonZero<usize>,
    /// How long to time it for
    #[arg(long, default_value_t = 1.0)]
    seconds: f64,
    /// Time the loss alone, in evaluation, of a large network
    #[arg(long)]
    inference: bool,
    #[arg(long, value_enum, default_value = "cpu")]
    mode: Mode,
}

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
enum Mode {
    Cpu,
    /// The CPU, training in mixed precision
    Mixed,
    /// The best adapter, if the program was built with `--features gpu`
    Gpu,
}

fn build(case: &Case) -> Option<Step<'_>> {
    match case.text("model") {
        "mlp" => dense::mlp(case),
        "cnn" => cnn::step(case),
        "lstm" => lstm::step(case),
        "gpt" => gpt::step(case),
        "pinn" => dense::pinn(case),
        "tree" => dense::tree(case),
        "complex" => dense::complex(case),
        "rk4" => rk4::step(case),
        "unary" => pullback::unary(case),
        "chain" => pullback::step(case, pullback::chain),
        "per_sample_mlp" => per_sample::step(case, dense::network(case)?),
        "per_sample_cnn" => per_sample::step(case, cnn::network(case)?),
        _ => large::step(case, false),
    }
}

fn main() -> ExitCode {
    let arguments = Arguments::parse();
    wengert::set_threads(arguments.threads.get());
    let device = if arguments.mode == Mode::Gpu { DeviceName::Gpu } else { DeviceName::Cpu };
    let case = match Case::load(&arguments.case, device.open()) {
        Ok(case) => Case { is_mixed: arguments.mode == Mode::Mixed, ..case },
        Err(error) => {
            eprintln!("{}: {error}", arguments.case.display());
            return ExitCode::from(2);
        }
    };
    let start = Instant::now();
    let report = match if arguments.inference { large::step(&case, true) } else { build(&case) } {
        Some(step) => measure::measure(&case, step, start, arguments.seconds),
        None => serde_json::json!({ "unsupported": format!("no such model, function or optimizer: {:?}", case.meta) }),
    };
    case.world.once(|| println!("{report}"));
    ExitCode::SUCCESS
}
