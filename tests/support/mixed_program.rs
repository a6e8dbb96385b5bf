//! Seeded programs that nest the transforms around ops of the table, and train rows of a large parameter.

use std::rc::Rc;
use std::sync::LazyLock;

use wengert::DType;
use wengert::prelude::*;

use crate::random_program::fit;
use crate::table::{self, Case, Tensor, Values};
use crate::tensors::{constant, noise, read};

const WIDTH: usize = 5;
/// Enough for the gradient of a few to be sparse.
const ROWS: usize = 4000;

static CASES: LazyLock<Vec<Case>> = LazyLock::new(table::all);

type Steps = Rc<[Step]>;

/// Each makes a vector from the last one and a shared one.
enum Step {
    /// An entry of the table, and a seed.
    Op(&'static Case, u64),
    Half(DType),
    Complex(Steps),
    Gradient(Steps),
    Tangent(Steps),
    /// With whether the shared vector differs between the examples too.
    Map(Steps, bool),
    Checkpoint(Steps),
    Rule(Steps),
}

pub struct Program {
    steps: Steps,
    /// Whether it rounds to a half type, and so has no finite differences.
    pub has_halves: bool,
    /// The rows that make its two vectors, and where it starts.
    rows: [[usize; 2]; 2],
    pub start: Values,
}

/// `orders` is how many more derivatives may nest.
fn steps(random: &mut Random, depth: usize, orders: usize, has_halves: &mut bool) -> Steps {
    let count = 1 + random.below(2);
    let step = |_| {
        let (choice, is_mapped) = (random.below(if depth == 0 { 3 } else { 12 }), random.below(2) == 0);
        let mut inner = |orders| steps(random, depth - 1, orders, has_halves);
        match choice {
            3 => Step::Complex(inner(orders)),
            4 | 5 if orders > 0 => Step::Gradient(inner(orders - 1)),
            6 if orders > 0 => Step::Tangent(inner(orders - 1)),
            7..10 => Step::Map(inner(orders), is_mapped),
            10 => Step::Checkpoint(inner(orders)),
            11 => Step::Rule(inner(orders)),
            _ if random.below(24) == 0 => {
                *has_halves = true;
                Step::Half([DType::F16, DType::BF16][random.below(2)])
            }
            _ => Step::Op(&CASES[random.below(CASES.len())], random.below(1 << 30) as u64),
        }
    };
    (0..count).map(step).collect()
}

/// A bounded vector of the type of `x`, to which every element of `y` adds.
fn squashed<'t>(y: Tensor<'t>, x: Tensor<'t>) -> Tensor<'t> {
    let y = if x.dtype().is_complex() { y } else { y.real() + y.imag() };
    let rows = y.len() / WIDTH + 1;
    let y = (y / (y.abs2() + 1.0)).flatten().pad([[0, rows * WIDTH - y.len()]]).reshape([rows, WIDTH]);
    y.sum_over(0) / (rows as f64).sqrt() + x * 0.5
}

/// Without `transforms`, it takes loops and plain calls in place of `vmap`, checkpoints and rules.
fn run<'t>(steps: &Steps, x: Tensor<'t>, w: Tensor<'t>, transforms: bool) -> Tensor<'t> {
    steps.iter().fold(x, |x, step| match step {
        Step::Op(case, seed) => {
            let random = &mut Random::new(*seed);
            let shapes = case.shapes[random.below(case.shapes.len())].iter();
            let operands = Vec::from_iter(shapes.map(|shape| fit([x, w, x * w][random.below(3)], shape, case, random)));
            squashed((case.op)(&operands), x)
        }
        Step::Half(dtype) => (x.real().cast_to(*dtype) * w.real().cast_to(*dtype)).cast_to(x.dtype()) + x * 0.5,
        Step::Complex(inner) => squashed(run(inner, x * Complex64::new(0.6, 0.8) + w, w, transforms), x),
        Step::Gradient(inner) => squashed(x.grad_of(|x| run(inner, x, w, transforms).sin().sum().real()), x),
        Step::Tangent(inner) => {
            let own = x.to_var();
            squashed(run(inner, own, w, transforms).jvp(own, w.cast_to(x.dtype())), x)
        }
        Step::Map(inner, is_mapped) => {
            let (each, shared) = ([x, x * w + 0.1, w - x * 0.7], [w, w.cos(), w * 0.3]);
            let results = match (transforms, is_mapped) {
                (true, true) => vmap((stack(&each, 0), stack(&shared, 0)), |(x, w)| run(inner, x, w, true)),
                (true, false) => vmap(stack(&each, 1).t(), |x| run(inner, x, w, true)),
                _ => stack(&[0, 1, 2].map(|i| run(inner, each[i], shared[i * usize::from(*is_mapped)], false)), 0),
            };
            squashed(results, x)
        }
        Step::Checkpoint(inner) if transforms => {
            let inner = Rc::clone(inner);
            checkpoint([x, w], move |[x, w]| run(&inner, x, w, true))
        }
        Step::Rule(inner) if transforms => {
            let (value, inner) = (run(inner, x, w, true).detach(), Rc::clone(inner));
            custom_rule((x, w), value, move |(x, w), _, g| {
                let own = (x.to_var(), w.to_var());
                run(&inner, own.0, own.1, true).vjp(own, g)
            })
        }
        Step::Checkpoint(inner) | Step::Rule(inner) => run(inner, x, w, false),
    })
}

impl Program {
    pub fn new(seed: u64, depth: usize) -> Self {
        let (random, mut has_halves) = (&mut Random::new(seed), false);
        let (steps, start) = (steps(random, depth, 2, &mut has_halves), noise(&[4, WIDTH], DType::F64, random));
        let rows = [[0, 1 + random.below(3)], [random.below(4), 2]];
        Self { steps, has_halves, rows, start }
    }

    fn loss<'t>(&self, table: Tensor<'t>, spacing: usize, transforms: bool) -> Tensor<'t> {
        let [x, w] = self.rows.map(|rows| table.take(rows.map(|row| row * spacing), 0).mean_over(0));
        run(&self.steps, x, w, transforms).sin().sum()
    }

    /// The loss and its gradient at a point, in plain ops and in double precision.
    pub fn plainly(&self, device: &Device, at: &Values) -> (f64, Values) {
        let tape = Tape::on(device);
        let table = constant(&tape, at, DType::F64).to_var();
        let loss = self.loss(table, 1, false);
        (read(loss).sum().re, read(loss.backward().of(table)))
    }

    /// The same at its start, with the transforms, from how a step of descent moves the rows of a large parameter.
    pub fn by_a_step<T: RealElement>(&self, device: &Device) -> (f64, Values) {
        let (mut params, mut descent, spacing) = (Params::new(0), Sgd::new(1.0), ROWS / 4);
        let mut before = ArrayD::<T>::default(&[ROWS, WIDTH][..]);
        before.slice_mut(s![..;spacing, ..]).assign(&self.start.mapv(T::narrow));
        let table = params.add("table", &before);
        params.move_to(device);
        // This step leaves other rows in the gradient's memory.
        descent.step(&mut params, |tape| tape.param(table).take([0, 7, spacing], 0).sum()).unwrap();
        params.get_mut(table).assign(&before);
        let step = descent.step(&mut params, |tape| self.loss(tape.param(table).dynamic(), spacing, true).cast::<T>());
        let mut moved = before.mapv(T::widen) - params.get(table).mapv(T::widen);
        let gradient = moved.slice(s![..;spacing, ..]).to_owned().into_dyn();
        moved.slice_mut(s![..;spacing, ..]).fill(Complex64::ZERO);
        assert!(moved.iter().all(|change| *change == Complex64::ZERO), "a row that was not used has moved");
        (step.unwrap().widen().re, gradient)
    }
}
