//! The programs whose cost must grow no faster than their size.

use std::hint::black_box;

use wengert::prelude::*;

const WIDTH: usize = 8;

/// Makes the inputs for a size, and returns the work that is measured.
type Prepare = Box<dyn Fn(usize) -> Box<dyn FnOnce()>>;

pub struct Job {
    pub name: String,
    /// The smaller size. Its memory should exceed the processor's cache, or the ratio measures the cache.
    pub size: usize,
    pub prepare: Prepare,
    /// Whether the work itself grows with the square of the size, so that only its memory is judged.
    pub is_quadratic: bool,
}

fn job<W: FnOnce() + 'static>(name: &str, size: usize, prepare: impl Fn(usize) -> W + 'static) -> Job {
    Job { name: name.into(), size, prepare: Box::new(move |n| Box::new(prepare(n))), is_quadratic: false }
}

pub fn all() -> Vec<Job> {
    let mut jobs = vec![chain(&[])];
    for (i, &first) in FEATURES.iter().enumerate() {
        jobs.push(chain(&[first]));
        jobs.extend(FEATURES[i + 1..].iter().map(|&second| chain(&[first, second])));
    }
    jobs.extend([
        job("small backward calls on one tape", 20_000, |n| move || small_sweeps(n)),
        job("einsum(\"ik,jk,jl->il\") of [n, 4]", 200_000, three_factors),
        Job { is_quadratic: true, ..job("TransformerBlock with dropout, n tokens", 400, transformer) },
        job("AdamW: save n tensors", 20_000, |n| {
            let (params, optimizer) = trained(n);
            move || _ = black_box(Checkpoint::with_optimizer(&params, &optimizer).to_bytes().unwrap())
        }),
        job("AdamW: resume n tensors", 20_000, |n| {
            let (mut params, mut optimizer) = trained(n);
            let bytes = Checkpoint::with_optimizer(&params, &optimizer).to_bytes().unwrap();
            move || Checkpoint::from_bytes(&bytes).unwrap().resume(&mut params, &mut optimizer).unwrap()
        }),
        job("a tape of n scalar nodes", 1_000_000, |n| move || long_tape(n)),
    ]);
    jobs
}

#[derive(Clone, Copy, Debug, PartialEq)]
enum Feature {
    /// Around each block.
    Checkpoint,
    /// Each block's layers also run in one.
    Scope,
    /// Each block looks up two rows of one table, which grows with the chain.
    Embedding,
    BatchNorm,
    /// The loss has a penalty on a gradient.
    RecordedSweep,
}

const FEATURES: [Feature; 5] =
    [Feature::Checkpoint, Feature::Scope, Feature::Embedding, Feature::BatchNorm, Feature::RecordedSweep];

#[derive(Clone, Copy)]
struct Block {
    linear: Linear,
    lookup: Option<(Embedding, [usize; 2])>,
    norm: Option<BatchNorm>,
    has_scope: bool,
}

impl Block {
    fn layers<'t>(&self, x: Var<'t>) -> Var<'t> {
        let x = self.lookup.map_or(x, |(table, tokens)| x + table.forward(x.tape().copy(tokens)));
        let x = self.linear.forward(x);
        self.norm.map_or(x, |norm| norm.forward(x)).tanh()
    }

    /// It changes its input little, so that gradients stay finite and normal however long the chain is.
    fn forward<'t>(&self, x: Var<'t>) -> Var<'t> {
        let mut y = self.layers(x);
        if self.has_scope {
            y *= x.tape().scope(|inner| self.layers(inner.constant(x)));
        }
        x + y * 1e-5
    }
}

/// One training step of `n` blocks, each a linear layer with these features.
fn chain(features: &[Feature]) -> Job {
    let names: Vec<_> = features.iter().map(|feature| format!(" + {feature:?}")).collect();
    let [checkpoints, has_scope, looks_up, normalises, records] = FEATURES.map(|feature| features.contains(&feature));
    job(&format!("Linear{}", names.concat()), 5_000, move |n| {
        let mut params = Params::new(0);
        let table = looks_up.then(|| Embedding::new(&mut params, "table", 20 * n, WIDTH));
        let block = |i: usize| Block {
            linear: Linear::new(&mut params, &format!("linear{i}"), WIDTH, WIDTH),
            lookup: table.map(|table| (table, [i, 19 * i])),
            norm: normalises.then(|| BatchNorm::new(&mut params, &format!("norm{i}"), WIDTH)),
            has_scope,
        };
        let blocks: Vec<_> = (0..n).map(block).collect();
        move || {
            let step = Sgd::new(0.01).step(&mut params, |tape| {
                let input = tape.normal::<f32>([2, WIDTH]).to_var();
                let output = blocks.iter().fold(input, |x, &block| match checkpoints {
                    true => checkpoint([x], move |[x]| block.forward(x)),
                    false => block.forward(x),
                });
                let loss = output.square().mean();
                let by = table.map_or(input, |table| tape.param(table.weight));
                if records { loss + loss.grad(by).square().sum() } else { loss }
            });
            step.unwrap();
        }
    })
}

fn small_sweeps(n: usize) {
    let tape = Tape::new();
    for i in 0..n {
        let x = tape.var(i as f64);
        black_box((x * x).sin().backward().wrt(x));
    }
}

/// From left to right, the first product would be `[n, n]`.
fn three_factors(n: usize) -> impl FnOnce() {
    move || {
        let tape = Tape::new();
        let factors = [(); 3].map(|()| tape.normal::<f32>([n, 4]).to_var());
        black_box(einsum("ik,jk,jl->il", &factors).sum().backward().wrt(factors[0]));
    }
}

fn transformer(tokens: usize) -> impl FnOnce() {
    let mut params = Params::new(0);
    let block = TransformerBlock::<f32>::new(&mut params, "block", 32, 4);
    move || {
        Sgd::new(0.01).step(&mut params, |tape| block.forward(tape.normal([tokens, 1, 32])).square().mean()).unwrap();
    }
}

/// `n` small tensors after one step.
fn trained(n: usize) -> (Params, AdamW) {
    let (mut params, mut optimizer) = (Params::new(0), AdamW::new(1e-3));
    let all: Vec<Param> = (0..n).map(|i| params.normal(&format!("layers.{i}.weight"), &[4], 1.0)).collect();
    optimizer.step(&mut params, |tape| all.iter().map(|&w| tape.param(w).square().sum()).sum::<Var<'_>>()).unwrap();
    (params, optimizer)
}

pub fn long_tape(nodes: usize) {
    let tape = Tape::new();
    let x = tape.var(0.5_f32);
    black_box((0..nodes).fold(x, |y, _| y + x).backward().wrt(x));
}
