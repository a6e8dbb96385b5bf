//! Our side of `beside_jax.py` and `tapes/run.py`, which start this program.
//!
//! With `--tapes` it times `active` on each scalar problem. Otherwise each line of input names a problem, the file of
//! its inputs and a number of seconds. The results go to the same file, and the least time of a call comes back.

use std::collections::HashMap;
use std::hint::black_box;
use std::{env, fs, io};

use safetensors::{Dtype, SafeTensors};
use wengert::num_traits::Float;
use wengert::prelude::*;

mod arrays;
mod scalars;
#[path = "../wide/timing.rs"]
mod timing;

use timing::best_time;

#[derive(Default)]
struct Data {
    numbers: HashMap<String, ArrayD<f64>>,
    indices: HashMap<String, ArrayD<usize>>,
}

impl Data {
    fn read(path: &str) -> Self {
        let (bytes, mut data) = (fs::read(path).expect("a file of inputs"), Self::default());
        for (name, tensor) in SafeTensors::deserialize(&bytes).expect("safetensors").tensors() {
            let words =
                ArrayViewD::from_shape(tensor.shape(), tensor.data().as_chunks::<8>().0).expect("64-bit elements");
            match tensor.dtype() {
                Dtype::F64 => _ = data.numbers.insert(name, words.mapv(f64::from_le_bytes)),
                _ => _ = data.indices.insert(name, words.mapv(|word| u64::from_le_bytes(word) as usize)),
            }
        }
        data
    }
}

/// The inputs of a problem, which its tape borrows.
struct Inputs<'t, 'env> {
    tape: &'t Tape<'env>,
    data: &'env Data,
}

impl<'t> Inputs<'t, '_> {
    fn vars<const N: usize>(&self, names: [&str; N]) -> [Var<'t, f64>; N] {
        names.map(|name| self.tape.var(&self.data.numbers[name]))
    }

    fn constant(&self, name: &str) -> Var<'t, f64> {
        self.tape.constant(&self.data.numbers[name])
    }

    fn indices(&self, name: &str) -> Indices<'t> {
        self.tape.constant(&self.data.indices[name])
    }
}

/// Computes the results of a problem, and shows each to `look`.
fn run(problem: &str, data: &Data, look: &mut dyn FnMut(ArrayViewD<'_, f64>)) {
    let function = match problem {
        "det" => {
            let (value, gradient) = active::gradient(scalars::det, data.numbers["a"].as_slice().expect("it is dense"));
            return [&[value][..], &gradient].into_iter().for_each(|result| look(ArrayView::from(result).into_dyn()));
        }
        "gmm" => arrays::gmm,
        "ba" => arrays::ba,
        "lstm" => arrays::lstm,
        "lse" => arrays::lse,
        "llsq" => arrays::llsq,
        "ode" => arrays::ode,
        "kmeans" => arrays::kmeans,
        "gp" => arrays::gp,
        "spectral" => arrays::spectral,
        _ => panic!("there is no problem {problem}"),
    };
    let tape = Tape::new();
    function(&Inputs { tape: &tape, data }).into_iter().for_each(|result| look(result.value()));
}

fn time_tapes() {
    for (name, problem, point) in scalars::Problem::all() {
        let gradient = || active::gradient(|x| problem.at(x), black_box(&point)).1;
        let plain = best_time(0.2, &mut || _ = black_box(problem.at(black_box(&point))));
        let seconds = best_time(0.2, &mut || _ = black_box(gradient()));
        println!("wengert {name} {plain} {seconds} {}", gradient().iter().map(|slope| slope.abs()).sum::<f64>());
    }
}

fn main() {
    wengert::set_threads(1);
    if env::args().any(|argument| argument == "--tapes") {
        return time_tapes();
    }
    for line in io::stdin().lines() {
        let (problem, path, seconds): (String, String, f64) =
            serde_json::from_str(&line.expect("text")).expect("a request");
        let (data, mut results) = (Data::read(&path), Vec::new());
        run(&problem, &data, &mut |result| results.extend(result.iter().flat_map(|x| x.to_le_bytes())));
        fs::write(path, results).expect("room for the results");
        println!("{}", best_time(seconds, &mut || run(&problem, &data, &mut |result| _ = black_box(result))));
    }
}
