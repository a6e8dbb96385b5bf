//! Our side of `benches/peers/wide.py`, which starts this program. Each line of input asks for one case to be timed,
//! and gets one line of JSON back.

use std::hint::black_box;
use std::io::stdin;
use std::thread;

use serde::{Deserialize, Serialize};
use wengert::prelude::*;
use wengert::{DType, Dynamic};

#[path = "../../tests/support/counting.rs"]
mod counting;
mod models;
mod ops;
mod timing;

type Tensor<'t> = Var<'t, Dynamic>;

#[derive(Deserialize)]
struct Request {
    name: String,
    inputs: Vec<Operand>,
    backward: bool,
    /// How long to keep trying for a better time. With 0, the case runs once, on a new thread, to weigh its memory.
    seconds: f64,
}

#[derive(Deserialize)]
struct Operand {
    shape: Vec<usize>,
    dtype: String,
    range: [f64; 2],
    /// Whether the last two axes are swapped in memory.
    transposed: bool,
}

#[derive(Default, Serialize)]
struct Reply {
    seconds: f64,
    bytes: isize,
    /// The sum of the magnitudes of the result, or of the gradients, to show that both sides do the same work.
    checksum: f64,
    panic: Option<String>,
}

impl Operand {
    /// The same numbers as `noise` in the script.
    fn on<'t>(&self, tape: &'t Tape<'_>, number: u64) -> Tensor<'t> {
        use DType::*;
        let dtype = [F32, F64, C32, C64, F16, BF16, Bool, Index].into_iter().find(|d| d.to_string() == self.dtype);
        let (dtype, [low, high]) = (dtype.expect("a type's name"), self.range);
        let noise = |stream: u64| {
            let bits = |i: u64| (i + stream * 7919).pow(2).wrapping_mul(0x9e37_79b9_7f4a_7c15) >> 40;
            let len = self.shape.iter().product::<usize>() as u64;
            tape.constant((0..len).map(|i| bits(i) as f64 / f64::from(1 << 24)).collect::<Vec<_>>()).dynamic()
        };
        let real = noise(2 * number + 1) * (high - low) + low;
        let values = match dtype {
            C32 | C64 => real.complex((noise(2 * number + 2) - 0.5) * (high - low).min(1.0)),
            Bool | Index => real.floor(),
            _ => real,
        };
        let x = values.cast_to(dtype).reshape(&self.shape);
        if self.transposed { x.transpose(-1, -2).contiguous().transpose(-1, -2) } else { x }
    }
}

fn magnitude(x: Tensor<'_>) -> f64 {
    x.cast_to(x.dtype().promote(DType::F64)).abs().sum().cast::<f64>().item()
}

fn answer(request: &Request) -> Reply {
    let (home, mut reply) = (Tape::new(), Reply::default());
    let inputs: Vec<_> =
        request.inputs.iter().zip(0..).map(|(operand, number)| operand.on(&home, number).realize()).collect();
    let mut measure = |work: &mut dyn FnMut()| {
        reply.bytes = counting::usage_of(&mut *work).peak;
        if request.seconds > 0.0 {
            reply.seconds = timing::best_time(request.seconds, work);
        }
    };
    let mut params = Params::new(0);
    if let Some(mut work) = models::work(&request.name, &inputs) {
        measure(&mut work);
        return reply;
    }
    let op = ops::named(&request.name).or_else(|| models::layer(&request.name, &mut params, inputs[0]));
    let op = op.expect("a case's name");
    let pass = |look: &mut dyn FnMut(Tensor<'_>)| {
        let tape = Tape::with_params(&params);
        tape.set_training(true);
        let enter = |&x| if Var::dtype(x).is_numeric() { tape.var(x) } else { tape.constant(x) };
        let x: smallvec::SmallVec<[_; 4]> = inputs.iter().map(enter).collect();
        let y = op(&x);
        if request.backward {
            let grads = y.backward_with(y);
            // The gradient of a half type is held in `f32` until it is asked for.
            x.iter().filter(|x| !x.is_constant()).for_each(|&x| look(grads.of(x)));
        } else {
            look(y);
        }
    };
    measure(&mut || pass(&mut |result| _ = black_box(result.realize())));
    pass(&mut |result| reply.checksum += magnitude(result));
    reply
}

fn main() {
    wengert::set_threads(1);
    std::panic::set_hook(Box::new(|_| {}));
    for line in stdin().lines() {
        let request: Request = serde_json::from_str(&line.expect("text")).expect("a request");
        let outcome = match request.seconds {
            0.0 => thread::spawn(move || answer(&request)).join(),
            _ => std::panic::catch_unwind(|| answer(&request)),
        };
        let reply = outcome.unwrap_or_else(|panic| Reply {
            panic: Some(panic.downcast_ref::<String>().cloned().unwrap_or_default()),
            ..Reply::default()
        });
        println!("{}", serde_json::to_string(&reply).expect("a reply is plain data"));
    }
}
