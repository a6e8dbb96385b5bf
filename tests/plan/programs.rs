//! Seeded random programs give the same bits planned, unplanned and from a warm cache, on any number of threads.

use fastrand::Rng;
use wengert::nn::{BatchNorm, Dropout};
use wengert::prelude::*;
use wengert::seam::planning_from;
use wengert::{Complex32, Complex64, bf16, f16, set_threads};

use super::{LARGE, plan_of, ramp, repeats};

/// One step of a random program. All its tensors have one shape, but any layout.
struct Program<'t> {
    random: Rng,
    tape: &'t Tape<'static>,
    weights: [Var<'t>; 2],
    layers: &'t (BatchNorm, Dropout),
    made: Vec<Var<'t>>,
    /// The bits of all that has been read.
    seen: Vec<u32>,
}

/// Any NaN may stand for another.
fn bits(numbers: impl IntoIterator<Item = f32>) -> impl Iterator<Item = u32> {
    numbers.into_iter().map(|x| if x.is_nan() { u32::MAX } else { x.to_bits() })
}

impl<'t> Program<'t> {
    /// Mostly a recent tensor.
    fn pick(&mut self) -> Var<'t> {
        let reach = if self.random.u8(..4) == 0 { self.made.len() } else { self.made.len().min(3) };
        self.made[self.made.len() - 1 - self.random.usize(..reach)]
    }

    fn read(&mut self, x: Var<'t>) {
        self.seen.extend(bits(x.value().iter().copied()));
    }

    fn op(&mut self) -> Var<'t> {
        let (a, b, [weight, bias]) = (self.pick(), self.pick(), self.weights);
        let (rows, first) = (a.shape()[0], self.made[0]);
        match self.random.u8(..37) {
            0 => a + b,
            1 | 2 => a * b,
            3 => a.tanh(),
            4 => a.gelu() - 0.5 * b,
            5 => a / (b.square() + 1.0),
            6 => a.gt(b).select(a, b.sin()),
            7 => a * bias + bias,
            8 => a - b.mean_over(Keep(1)),
            9 => a * b.sigmoid().max_over(Keep(0)),
            10 => a.t().contiguous().t() + a.t().contiguous().t().cos(),
            11 => a.flip(0) - b.flip(1),
            12 => concat(&[a.slice(s![1.., ..]), b.slice(s![..1, ..])], 0),
            13 => a.linear(weight, bias).relu(),
            14 => a.linear_then(weight, None, Tanh),
            15 => a.softmax(self.random.isize(0..2)),
            16 => self.layers.1.forward(a),
            17 => self.layers.0.forward(a),
            18 => a + self.tape.normal::<f32>(a.shape()),
            19 => a.take((0..rows).map(|_| self.random.usize(..rows)).collect::<Vec<_>>(), 0),
            20 => (a.cast::<bf16>() * b.cast::<bf16>()).tanh().cast(),
            21 => (a.cast::<f64>().sin() + 1.0).cast(),
            22 => (a * Complex32::new(0.5, 1.0) + b).sin().real().tanh(),
            23 => checkpoint([a, b], |[a, b]| (a * b).tanh() + a.softmax(1)),
            24 => a.custom_gradient(a.sin(), |x, _, g| if g.sum().item() > 0.0 { g * x.cos() } else { g }),
            25 => self.tape.scope(|inner| inner.copy(a).cos() * inner.copy(b)) + a,
            26 => ((a * first).sin().sum().grad(first)).tanh(),
            27 => a.reshape([a.len()]).cos().reshape(a.shape()) + a.sum() * 1e-3,
            28 => a.gather(b.argsort(1), 1),
            29 => mul_n(&[a.cast::<bf16>(), b.cast(), first.cast()]).cast::<f32>().tanh(),
            30 => (a.t().contiguous().t() * bias + b.mean_over(Keep(1))).tanh(),
            31 => {
                let x = a.detach().cast::<f16>().to_var();
                let y = -(x * b.cast::<f16>()).tanh() * 0.5 + x;
                y.backward_with(y).of(x).cast::<f32>().tanh() + a
            }
            32 => (a.cast::<Complex64>() * Complex64::new(0.5, 1.0) * b.cast::<f64>()).abs().cast::<f32>().tanh(),
            33 => (a * b.mean() + b * bias.index_axis(0, 0)).sin() + (a * b).cast::<f64>().sum().cos().cast::<f32>(),
            34 => a.narrow(0, 0, rows - 1).pad_with([[1, 0], [0, 0]], 0.5) * b,
            35 => a - b.logsumexp_over(Keep(self.random.isize(0..2))),
            _ if a.mean().item() > 0.1 => a.cos(),
            _ => a.detach() * b.exp().clamp(0.0, 2.0),
        }
    }

    /// Returns the loss.
    fn run(&mut self) -> Var<'t> {
        for _ in 0..self.random.usize(3..24) {
            let (y, first) = (self.op(), self.made[0]);
            self.made.push(y);
            let other = self.pick();
            match self.random.u8(..24) {
                0 => self.read(other),
                1 => self.read(y.sum()),
                2 => self.read(y.backward_with(other).of(first)),
                3 if !other.is_constant() => self.read((y * other).sum().backward().of(other)),
                _ => {}
            }
        }
        let loss = (self.pick() * self.made[0]).tanh().mean() + self.pick().mse(self.made[0]);
        // Enough small ops change how the sweep runs.
        let tail = if self.random.u8(..8) == 0 { 3000 } else { 0 };
        loss * (0..tail).fold(self.tape.constant(1.0_f32), |y, _| y.cos())
    }
}

/// All that three steps of training read and learn. The shapes and the ops change from step to step.
fn train(seed: u64, most_rows: usize) -> Vec<u32> {
    let (mut random, mut params, mut seen) = (Rng::with_seed(seed), Params::new(seed), Vec::new());
    let width = [3, 17, 32, 300][random.usize(..4)];
    let weight = params.add("weight", &Array2::from_shape_simple_fn([width; 2], || (random.f32() - 0.5) * 0.3));
    let bias = params.add("bias", &Array1::from_shape_simple_fn(width, || random.f32()));
    let layers = (BatchNorm::new(&mut params, "norm", width), Dropout::new(0.3));
    let mut optimizer = Adam::new(0.01);
    for step in [0, 1, 0] {
        let rows = 2 + random.usize(..(most_rows * 32 / width.max(32)));
        let data = Array2::from_shape_simple_fn([rows, width], || random.f32() * 2.0 - 1.0);
        let loss = optimizer.step(&mut params, |tape| {
            let weights = [weight, bias].map(|param| tape.param(param));
            let made = vec![tape.copy(&data) * weights[1]];
            let random = Rng::with_seed(seed ^ (step << 32));
            let mut program =
                Program { random, tape: made[0].tape(), weights, layers: &layers, made, seen: Vec::new() };
            let loss = program.run();
            seen.append(&mut program.seen);
            loss
        });
        seen.extend(bits(loss.ok()));
        seen.extend(bits(params.get(weight).iter().chain(params.get(bias)).copied()));
    }
    let tape = Tape::with_params(&params);
    seen.extend(bits(layers.0.forward(tape.constant(Array2::ones([2, width]))).to_vec()));
    seen
}

#[test]
fn planned_unplanned_and_cached_runs_give_the_same_bits() {
    let (mut fused, mut repeated, mut cached) = (0, 0, 0);
    for seed in 0..400 {
        // Most are small, and are planned only because the threshold is. The others have many blocks, and threads.
        let (rows, threshold) = match seed % 10 {
            0 => (3000, 16 << 10),
            1..5 => (40, 1),
            _ => (100, [64, 1000, 4000][seed as usize % 3]),
        };
        set_threads(1);
        let unplanned = planning_from(usize::MAX, || train(seed, rows));
        for threads in [1 + seed as usize % 3, 3] {
            set_threads(threads);
            let plan = plan_of(|| assert!(planning_from(threshold, || train(seed, rows)) == unplanned, "seed {seed}"));
            fused += plan.steps.iter().filter(|step| step.ops.len() > 2).count();
            (repeated, cached) = (repeated + repeats(&plan), cached + plan.cached);
        }
    }
    assert!(fused > 1000 && repeated > 1000 && cached > 1000, "{fused} {repeated} {cached}");
}

fn assert_same_planned(run: impl Fn() -> Vec<f32>) {
    let [planned, unplanned] = [LARGE, usize::MAX].map(|threshold| bits(planning_from(threshold, &run)));
    assert!(planned.eq(unplanned));
}

#[test]
fn results_that_are_written_past_the_cache_are_the_same() {
    // An input and two results of this length, which ends in part of a vector, exceed the cache.
    let input = ramp((5 << 20) + 23);
    assert_same_planned(|| {
        let tape = Tape::new();
        let x = tape.var(&input);
        let y = (x + 0.5) * x;
        let gradient = y.backward_with(tape.constant(&input)).of(x);
        [y, gradient].map(Var::to_vec).concat()
    });
}

#[test]
fn a_cast_may_overwrite_its_input() {
    assert_same_planned(|| {
        let tape = Tape::new();
        let halves = tape.constant(ramp(LARGE)).cast::<bf16>().roll(1, 0);
        halves.cast::<f16>().roll(1, 0).cast::<f32>().to_vec()
    });
}

#[test]
fn a_nan_at_the_end_of_a_strided_gradient_is_found() {
    assert_same_planned(|| {
        let tape = Tape::new();
        let x = tape.linspace(1.0_f32, -1e-3, LARGE).to_var();
        let pairs = stack(&[x, x.ones_like()], -1);
        let gradient = pairs.gt(0.0).select(pairs.sqrt(), 0.0).sum().grad(x).to_vec();
        assert_eq!(gradient.last(), Some(&0.0));
        gradient
    });
}
