//! The command line.

use std::path::PathBuf;

use clap::{Parser, ValueEnum, value_parser};
use wengert::{DType, Device};

use crate::device::DeviceName;
use crate::formula;

const EXAMPLES: &str = "\
Examples:
  gradcheck                                         check every op in the library
  gradcheck 'sin(x) * exp(-x^2)' --at x=0.5 --order 3
  gradcheck 'logsumexp(W @ x)' --at W=3x4 --at 'x=[1, 2, 3, 4]' --dtype f32
  gradcheck 'abs2(z)' --at z=1+2i --claim 'z=2*conj(z)'     fails, and says why
  gradcheck 'softmax(x, axis=-1)[0, 1::2]' --at x=logits.npy --no-check --json
  gradcheck --plot error.svg -- '-log(x)'

The gradient shown, and the one that --claim states, is that of Re(sum(FORMULA)).
Exit status: 0 pass, 1 fail, 2 bad input, 3 inconclusive.";

/// Checks the gradient of a formula against finite differences.
#[derive(Parser)]
#[command(name = "gradcheck", version, after_help = EXAMPLES, after_long_help = long_help())]
#[command(override_usage = "gradcheck [OPTIONS] [--] [FORMULA]")]
pub struct Options {
    /// A formula that reads like NumPy. With none, every op in the library is checked
    pub formula: Option<String>,

    /// An input: 0.5, -1+2i, inf, [[1,2],[3,4]], a shape such as 3x4 for random values, or a .npy file.
    /// A name with no --at gets a random scalar
    #[arg(long, value_name = "NAME=VALUE", value_parser = assignment, requires = "formula")]
    pub at: Vec<(String, String)>,

    /// The precision. An input with complex values is complex [default: f64, or f32 on a GPU]
    #[arg(
        long,
        value_enum,
        default_value = "f64",
        default_value_if("device", "gpu", "f32"),
        hide_default_value = true
    )]
    pub dtype: Precision,

    /// Where to compute the value and the gradient. The finite differences are the CPU's, in f64
    #[arg(long, value_enum, default_value = "cpu")]
    device: DeviceName,

    /// Check this hand-derived gradient in place of the engine's
    #[arg(long, value_name = "NAME=FORMULA", value_parser = assignment, requires = "formula")]
    pub claim: Vec<(String, String)>,

    /// Check derivatives up to this order
    #[arg(long, value_name = "N", default_value_t = 1, value_parser = value_parser!(u8).range(1..=8))]
    pub order: u8,

    /// Seed the random inputs, directions and cotangents
    #[arg(long, value_name = "N", default_value_t = 0)]
    pub seed: u64,

    /// Print the value and the gradient only
    #[arg(long, requires = "formula", conflicts_with_all = ["claim", "plot"])]
    pub no_check: bool,

    /// Print one JSON object
    #[arg(long)]
    pub json: bool,

    /// Write the tape as Graphviz
    #[arg(long, value_name = "FILE", requires = "formula")]
    pub dot: Option<PathBuf>,

    /// Draw the error against the step size
    #[arg(long, value_name = "FILE.svg", requires = "formula")]
    pub plot: Option<PathBuf>,
}

impl Options {
    pub fn open_device(&self) -> Result<Device, String> {
        match (self.device, self.dtype) {
            (DeviceName::Gpu, Precision::F64) => {
                Err("a GPU has no f64: choose another --dtype, or --device cpu".into())
            }
            (device, _) => Ok(device.open()),
        }
    }
}

#[derive(Clone, Copy, ValueEnum)]
pub enum Precision {
    F16,
    Bf16,
    F32,
    F64,
}

impl Precision {
    /// There is no complex type of half precision, so that is `Complex32`.
    pub fn dtype(self, complex: bool) -> DType {
        let real = match self {
            Self::F16 => DType::F16,
            Self::Bf16 => DType::BF16,
            Self::F32 => DType::F32,
            Self::F64 => DType::F64,
        };
        if complex { real.complex() } else { real }
    }
}

fn assignment(text: &str) -> Result<(String, String), String> {
    let (name, value) = text.split_once('=').ok_or("it needs a name and `=` first, as in x=0.5")?;
    match formula::is_input_name(name.trim()) {
        true => Ok((name.trim().to_owned(), value.to_owned())),
        false => Err(format!("{name:?} cannot be the name of an input")),
    }
}

fn long_help() -> String {
    let names: Vec<_> = formula::function_names().collect();
    let lines: Vec<_> = names.chunks(9).map(|line| line.join(" ")).collect();
    let syntax = "+ - * / @ ^ ** < <= > >= == !=    pi inf nan 2i    [1, 2]    x[0, 1::2]    sum(x, axis=-1)";
    format!("Formulas:\n  {syntax}\n\nFunctions:\n  {}\n\n{EXAMPLES}", lines.join("\n  "))
}
