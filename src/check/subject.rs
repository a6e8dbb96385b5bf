//! The function under test, seen as a map between real vectors: a complex element is two of their entries.

use std::cell::{Cell, RefCell};

use num_complex::Complex64;

use super::Position;
use crate::device::Device;
use crate::device::cpu::View;
use crate::num::{DType, Stored, with_stored};
use crate::store::{Dense, Entry, Key, Params, Random};
use crate::tape::{Core, Nature, Tape, Tensor};

pub type Program<'a, 'env> = dyn for<'t> Fn(&'t Tape<'env>, &[Tensor<'t>]) -> Tensor<'t> + 'a;
pub type Formula<'a> = Program<'a, 'static>;
/// The entries of a vector that are not zero.
pub type Sparse = Vec<(usize, f64)>;

/// A gradient that stands in for the engine's.
#[derive(Clone, Copy)]
pub enum Claim<'a> {
    Array(&'a Dense),
    Formula(&'a Formula<'a>),
}

/// The shape and type of a tensor, which say what its real entries are.
#[derive(Clone)]
pub struct Space {
    pub shape: Vec<usize>,
    pub dtype: DType,
}

impl Space {
    pub fn of(view: View<'_>) -> Self {
        Self { shape: view.shape().to_vec(), dtype: view.dtype() }
    }

    /// Entries in one element.
    pub fn parts(&self) -> usize {
        1 + usize::from(self.dtype.is_complex())
    }

    pub fn position(&self, entry: usize) -> Position {
        let (mut rest, mut index) = (entry / self.parts(), self.shape.clone());
        for size in index.iter_mut().rev() {
            (rest, *size) = (rest / *size, rest % *size);
        }
        Position { index, imaginary: self.dtype.is_complex().then_some(entry % 2 == 1) }
    }
}

/// An input or a parameter.
pub struct Variable<'a> {
    pub name: String,
    pub space: Space,
    pub values: Vec<f64>,
    pub claim: Option<Claim<'a>>,
    key: Key,
}

impl Variable<'_> {
    pub fn new(entry: &Entry) -> Self {
        let layout = entry.value.layout();
        let view = entry.value.view(&layout);
        Self { name: entry.name.clone(), space: Space::of(view), values: reals(view), claim: None, key: entry.key }
    }
}

/// A way to move one variable.
#[derive(Clone)]
pub struct Direction {
    pub variable: usize,
    pub weights: Sparse,
}

fn wide(dtype: DType) -> DType {
    dtype.promote(DType::F64)
}

fn widened(view: View<'_>) -> Dense {
    let mut dense = Dense::zeros(view.shape(), wide(view.dtype()));
    dense.assign(view, false);
    dense
}

/// The real entries of a tensor, in row-major order.
pub fn reals(view: View<'_>) -> Vec<f64> {
    if view.layout().contiguous && view.dtype() == wide(view.dtype()) {
        view.slice().to_vec()
    } else {
        widened(view).slice().to_vec()
    }
}

/// A constant in the shape of `like`, with these real entries times `gain`.
pub fn tensor_like<'t>(like: Tensor<'t>, weights: &[(usize, f64)], gain: f64) -> Tensor<'t> {
    let mut dense = Dense::zeros(like.shape(), wide(like.dtype()));
    let entries = dense.slice_mut::<f64>();
    weights.iter().for_each(|&(entry, weight)| entries[entry] = weight * gain);
    like.core().constant(like.core().upload(dense.view(&dense.layout()), like.dtype().compute()))
}

pub fn dot(weights: &[(usize, f64)], values: &[f64]) -> f64 {
    weights.iter().map(|&(entry, weight)| weight * values[entry]).sum()
}

/// The largest finite magnitude, or 0.
pub fn largest(values: impl IntoIterator<Item = f64>) -> f64 {
    values.into_iter().filter(|value| value.is_finite()).fold(0.0, |most, value| most.max(value.abs()))
}

/// A number of either sign between ½ and 1, with four bits, so that its products with steps are exact.
pub fn signed(random: &mut Random) -> f64 {
    let bits = random.bits();
    (8 + (bits & 7)) as f64 / if bits & 8 == 0 { 16.0 } else { -16.0 }
}

/// Like [`signed`] with a full mantissa, so that no two are equal or opposite.
pub fn generic(random: &mut Random) -> f64 {
    signed(random) * (1.0 + random.uniform() / 16.0)
}

/// The distance from 1 to the next number.
pub fn epsilon(dtype: DType) -> f64 {
    match dtype.real() {
        DType::BF16 => half::bf16::EPSILON.to_f64(),
        DType::F16 => half::f16::EPSILON.to_f64(),
        DType::F32 => f32::EPSILON.into(),
        _ => f64::EPSILON,
    }
}

/// The real type of whichever has fewer digits.
pub fn narrower(a: DType, b: DType) -> DType {
    if epsilon(b) > epsilon(a) { b.real() } else { a.real() }
}

pub fn rounded(value: f64, dtype: DType) -> f64 {
    with_stored!(dtype, T => T::of(value).as_f64())
}

/// The gradient of `⟨cotangent, y⟩` by each of `x`, recorded.
pub fn recorded_gradients<'t>(x: &[Tensor<'t>], y: Tensor<'t>, cotangent: Tensor<'t>) -> Vec<Tensor<'t>> {
    let mut gradients = x.to_vec();
    y.sweep_recording(&mut gradients, cotangent);
    gradients
}

/// For each pullback of a `CustomOp` on the tape, whether the op has a pushforward. None can be differentiated.
pub fn last_derivatives(core: &Core) -> impl Iterator<Item = bool> {
    core.last().into_iter().flat_map(|last| last.history()).filter_map(|y| match y.nature() {
        Nature::LastDerivative { has_transpose } => Some(has_transpose),
        _ => None,
    })
}

pub struct Subject<'a, 'env> {
    program: &'a Program<'a, 'env>,
    /// The variables in their own types, and in `f64`, where they are moved.
    narrow: Params,
    wide: RefCell<Params>,
    pub variables: Vec<Variable<'a>>,
    pub seed: u64,
    /// Above 1, the function is the gradient of the order below, under a random cotangent.
    pub order: usize,
    /// The real type that limits the function's values on a widened tape.
    pub precision: DType,
    /// The narrowest real type on a plain tape.
    pub own_type: DType,
    pub evaluations: Cell<usize>,
}

impl<'a, 'env> Subject<'a, 'env> {
    pub fn new(program: &'a Program<'a, 'env>, narrow: Params, variables: Vec<Variable<'a>>, seed: u64) -> Self {
        let mut wide = narrow.clone();
        wide.move_to(&Device::cpu());
        for entry in wide.entries.values_mut() {
            entry.value = widened(entry.value.view(&entry.value.layout()));
        }
        let (wide, evaluations) = (RefCell::new(wide), Cell::new(0));
        Self {
            program,
            narrow,
            wide,
            variables,
            seed,
            order: 1,
            precision: DType::F64,
            own_type: DType::F64,
            evaluations,
        }
    }

    pub fn limit_precision(&mut self, dtype: DType) {
        self.precision = narrower(self.precision, dtype);
    }

    /// The random numbers for one purpose at this order.
    pub fn random(&self, purpose: u64) -> Random {
        Random::new(self.seed).branch(self.order as u64).branch(purpose)
    }

    pub fn claim(&self, variable: usize) -> Option<Claim<'a>> {
        self.variables[variable].claim.filter(|_| self.order == 1)
    }

    fn record<R>(&self, store: &Params, widened: bool, read: impl for<'t> FnOnce(&[Tensor<'t>], Tensor<'t>) -> R) -> R {
        Tape::lend(store, |tape| {
            let (x, y) = self.record_on(tape, widened);
            read(&x, y)
        })
    }

    /// The inputs and the result.
    fn record_on<'t>(&self, tape: &'t Tape<'env>, widened: bool) -> (Vec<Tensor<'t>>, Tensor<'t>) {
        self.evaluations.set(self.evaluations.get() + 1);
        tape.core().change_context(|context| context.widened = widened);
        tape.set_seed(self.seed);
        let x: Vec<_> = self.variables.iter().map(|variable| tape.core().param(variable.key)).collect();
        let mut y = (self.program)(tape, &x);
        assert!(std::ptr::eq(y.core(), tape.core()), "the function under test gave a variable of another tape");
        y = y.converted(tape.core().held(y.dtype().compute()));
        let mut random = Random::new(self.seed).branch(0);
        for _ in 1..self.order {
            let draw = |_| Complex64::new(generic(&mut random), generic(&mut random));
            let gradients = recorded_gradients(&x, y, y.core().generate(y.shape(), y.dtype(), draw));
            let dtype = gradients.iter().fold(DType::F32, |dtype, gradient| dtype.promote(gradient.dtype()));
            let flat: Vec<_> = gradients.iter().map(|gradient| gradient.converted(dtype).flatten()).collect();
            y = crate::ops::concat(&flat, 0);
        }
        (x, y)
    }

    /// Runs the function in `f64`, and lends `read` its inputs and its result.
    pub fn run<R>(&self, read: impl for<'t> FnOnce(&[Tensor<'t>], Tensor<'t>) -> R) -> R {
        self.record(&self.wide.borrow(), true, read)
    }

    /// Like [`run`](Self::run), in the function's own types.
    pub fn run_narrow<R>(&self, read: impl for<'t> FnOnce(&[Tensor<'t>], Tensor<'t>) -> R) -> R {
        self.record(&self.narrow, false, read)
    }

    /// Runs `work` with the point moved by `step` along `direction`.
    pub fn moved<R>(&self, direction: &Direction, step: f64, work: impl FnOnce() -> R) -> R {
        self.moved_all(std::slice::from_ref(direction), step, work)
    }

    pub fn moved_all<R>(&self, directions: &[Direction], step: f64, work: impl FnOnce() -> R) -> R {
        let place = |step: Option<f64>| {
            let mut store = self.wide.borrow_mut();
            for Direction { variable, weights } in directions {
                let Variable { key, values, .. } = &self.variables[*variable];
                let held = store.entry_mut(*key).value.slice_mut::<f64>();
                for &(entry, weight) in weights {
                    held[entry] = step.map_or(values[entry], |step| values[entry] + step * weight);
                }
            }
        };
        place(Some(step));
        let result = work();
        place(None);
        result
    }

    pub fn values(&self) -> Vec<f64> {
        self.run(|_, y| reals(y.host()))
    }

    /// The claimed gradient by a variable, on the tape of `x`, in the variable's shape and type.
    pub fn claimed<'t>(&self, variable: usize, x: &[Tensor<'t>]) -> Option<Tensor<'t>> {
        let (like, name) = (x[variable], &self.variables[variable].name);
        let claimed = match self.claim(variable)? {
            Claim::Array(array) => like.core().constant(like.core().upload(array.view(&array.layout()), array.dtype())),
            Claim::Formula(formula) => formula(like.tape(), x),
        };
        if claimed.dtype().is_complex() && !like.dtype().is_complex() {
            let parts = reals(claimed.host());
            let negligible = largest(parts.iter().copied()) * epsilon(claimed.dtype()).sqrt();
            let is_real = largest(parts.into_iter().skip(1).step_by(2)) <= negligible;
            assert!(is_real, "the gradient claimed for {name:?} is complex, but that of a real input is real");
        }
        let (given, shape) = (claimed.shape(), like.shape());
        let fitted = claimed.converted(like.dtype()).stretched(shape);
        Some(
            fitted.unwrap_or_else(|| {
                panic!("the gradient claimed for {name:?} is {given:?}, but the input is {shape:?}")
            }),
        )
    }

    /// The Jacobian times `direction`, by forward mode.
    pub fn pushed(&self, direction: &Direction) -> Vec<f64> {
        self.run(|x, y| {
            let x = x[direction.variable];
            reals(y.push_forward(x, tensor_like(x, &direction.weights, 1.0)).host())
        })
    }
}
