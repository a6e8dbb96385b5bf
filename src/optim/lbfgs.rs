//! L-BFGS.

use super::Memory;
use super::line_search::{Trial, search};
use super::plan::positive;
use super::state::resumable;
use crate::inspect::NotFinite;
use crate::num::{RealElement, Stored, with_stored};
use crate::store::{Grads, Params, Role};
use crate::tape::{Tape, Var};

/// Limited-memory BFGS with a strong Wolfe line search, for smooth losses over a whole data set.
///
/// It works on all trainable parameters as one vector of `f64`, and keeps up to `2 * history + 1` such vectors.
/// ```
/// # use wengert::prelude::*;
/// let mut params = Params::new(0);
/// let w = params.add("w", &array![3.0_f64, -4.0]);
/// Lbfgs::new().step(&mut params, |tape| (tape.param(w) - 1.0).cosh().sum())?;
/// assert!(params.get(w).iter().all(|w| (w - 1.0).abs() < 1e-4));
/// # Ok::<(), NotFinite>(())
/// ```
#[derive(Clone)]
#[must_use]
pub struct Lbfgs {
    /// The first length that each line search tries: 1.
    pub rate: f64,
    /// The most line searches in one step: 20. The step also ends once it has used a quarter more evaluations.
    pub iterations: usize,
    /// How many past moves shape the direction: 100.
    pub history: usize,
    /// A step ends when no element of the gradient is larger than this: 1e-7.
    pub gradient_tolerance: f64,
    /// A step ends when the loss, or every parameter, changes by less than this: 1e-9.
    pub change_tolerance: f64,
    /// Its vectors are the unrounded position, then each move with the change in the gradient, oldest first.
    memory: Memory,
}

impl Default for Lbfgs {
    fn default() -> Self {
        Self::new()
    }
}

impl Lbfgs {
    /// With PyTorch's defaults, and the line search that it calls `strong_wolfe`.
    pub fn new() -> Self {
        let memory = Memory::new("Lbfgs", &[]);
        Self { rate: 1.0, iterations: 20, history: 100, gradient_tolerance: 1e-7, change_tolerance: 1e-9, memory }
    }

    /// With this many [`iterations`](Self::iterations).
    pub fn with_iterations(self, iterations: usize) -> Self {
        Self { iterations, ..self }
    }

    /// With this much [`history`](Self::history).
    pub fn with_history(self, history: usize) -> Self {
        Self { history, ..self }
    }

    /// Runs up to [`iterations`](Self::iterations) line searches, and returns the loss from before them.
    ///
    /// `loss` is recorded many times, in training mode, and draws the same random numbers each time. Buffers are
    /// updated once. Where a search meets a loss or a gradient that is not finite, it tries a shorter step.
    ///
    /// # Errors
    /// If the loss or a gradient is not finite at the start. Then nothing changes.
    ///
    /// # Panics
    /// Unless the loss is one number and the rate is above 0.
    #[track_caller]
    pub fn step<'env, T: RealElement>(
        &mut self,
        params: &mut Params,
        mut loss: impl for<'t> FnMut(&'t Tape<'env>) -> Var<'t, T>,
    ) -> Result<T, NotFinite> {
        positive("learning rate", self.rate);
        let (mut first, mut grads, streams) = (Grads::new(), Grads::new(), *params.streams.get_mut());
        let before = first.accumulate(params, &mut loss).inspect_err(|_| *params.streams.get_mut() = streams)?;
        let start = Trial { step: 0.0, loss: before.as_f64(), slope: 0.0, gradient: gradient(params, &first) };
        self.descend(params, start, &mut |params| {
            *params.streams.get_mut() = streams;
            grads.clear();
            let value = grads.accumulate(params, &mut loss);
            (value.map_or(f64::INFINITY, T::as_f64), gradient(params, &grads))
        });
        first.commit_buffers(params);
        self.memory.steps += 1;
        Ok(before)
    }

    fn descend(&mut self, params: &mut Params, mut here: Trial, evaluate: &mut Objective<'_>) {
        let mut position = self.position(params);
        let mut evaluations_left = self.iterations.saturating_add(self.iterations / 4).saturating_sub(1);
        for _ in 0..self.iterations {
            let direction = self.direction(&here.gradient);
            (here.step, here.slope) = (0.0, dot(&here.gradient, &direction));
            if largest(&here.gradient) <= self.gradient_tolerance || here.slope > -self.change_tolerance {
                break;
            }
            // With no history, nothing gives the direction a scale.
            let caution = if self.pairs().is_empty() { here.gradient.iter().map(|g| g.abs()).sum() } else { 1.0_f64 };
            let resolution = self.change_tolerance / largest(&direction);
            let found = search(&here, self.rate / caution.max(1.0), evaluations_left, resolution, |step| {
                evaluations_left = evaluations_left.saturating_sub(1);
                place(params, &plus(&position, step, &direction));
                let (loss, gradient) = evaluate(params);
                Trial { step, loss, slope: dot(&gradient, &direction), gradient }
            });
            if found.step > 0.0 {
                position = plus(&position, found.step, &direction);
                let moved = direction.iter().map(|d| d * found.step).collect();
                self.remember(moved, plus(&found.gradient, -1.0, &here.gradient));
            }
            let settled = found.step <= resolution || (found.loss - here.loss).abs() < self.change_tolerance;
            here = found;
            if settled || evaluations_left == 0 {
                break;
            }
        }
        place(params, &position);
        self.memory.vectors[0] = position;
    }

    /// The parameters, with the digits that rounding took from those that nothing else has changed since.
    fn position(&mut self, params: &Params) -> Vec<f64> {
        let (mut position, vectors) = (Vec::new(), &mut self.memory.vectors);
        for entry in params.entries.values().filter(|entry| entry.role == Role::Trainable) {
            let start = position.len();
            position.extend(entry.value.parts());
            for (value, &fine) in position.iter_mut().zip(vectors.first().into_iter().flatten()).skip(start) {
                if with_stored!(entry.value.dtype(), T => T::of(fine).as_f64()) == *value {
                    *value = fine;
                }
            }
        }
        // The history says nothing about another set of parameters.
        if vectors.is_empty() || vectors.iter().any(|vector| vector.len() != position.len()) {
            *vectors = vec![position.clone()];
        }
        position
    }

    fn pairs(&self) -> &[[Vec<f64>; 2]] {
        self.memory.vectors[1..].as_chunks().0
    }

    fn remember(&mut self, moved: Vec<f64>, change: Vec<f64>) {
        // A pair without positive curvature would turn later directions uphill.
        if dot(&moved, &change) > 1e-10 {
            self.memory.vectors.extend([moved, change]);
            let excess = self.pairs().len().saturating_sub(self.history);
            self.memory.vectors.drain(1..1 + 2 * excess);
        }
    }

    /// The estimated inverse Hessian times minus the gradient, by the two-loop recursion.
    fn direction(&self, gradient: &[f64]) -> Vec<f64> {
        let mut direction: Vec<f64> = gradient.iter().map(|g| -g).collect();
        let mut shares = Vec::new();
        for [moved, change] in self.pairs().iter().rev() {
            let curvature = dot(moved, change);
            let share = dot(moved, &direction) / curvature;
            add(&mut direction, -share, change);
            shares.push((share, curvature));
        }
        if let Some([moved, change]) = self.pairs().last() {
            let scale = dot(moved, change) / dot(change, change);
            direction.iter_mut().for_each(|d| *d *= scale);
        }
        for ([moved, change], (share, curvature)) in self.pairs().iter().zip(shares.into_iter().rev()) {
            let correction = share - dot(change, &direction) / curvature;
            add(&mut direction, correction, moved);
        }
        direction
    }
}

resumable! { Lbfgs => memory; }

/// The loss and the gradient at the parameters as they stand.
type Objective<'a> = dyn FnMut(&mut Params) -> (f64, Vec<f64>) + 'a;

fn place(params: &mut Params, position: &[f64]) {
    let mut numbers = position.iter();
    for entry in params.entries.values_mut().filter(|entry| entry.role == Role::Trainable) {
        entry.value.set_parts(numbers.by_ref().copied());
    }
}

/// The gradients as one vector, with zeros for the parameters that the loss did not reach.
fn gradient(params: &Params, grads: &Grads) -> Vec<f64> {
    let (mut flat, mut reached) = (Vec::new(), grads.gradients.iter().peekable());
    for entry in params.entries.values().filter(|entry| entry.role == Role::Trainable) {
        match reached.next_if(|(key, _)| *key == entry.key) {
            Some((_, value)) => flat.extend(value.parts()),
            None => flat.extend(entry.value.parts().map(|_| 0.0)),
        }
    }
    flat
}

fn dot(a: &[f64], b: &[f64]) -> f64 {
    ndarray::aview1(a).dot(&ndarray::aview1(b))
}

fn largest(x: &[f64]) -> f64 {
    x.iter().fold(0.0, |largest, x| x.abs().max(largest))
}

fn add(x: &mut [f64], factor: f64, y: &[f64]) {
    x.iter_mut().zip(y).for_each(|(x, y)| *x += factor * y);
}

fn plus(x: &[f64], factor: f64, y: &[f64]) -> Vec<f64> {
    let mut sum = x.to_vec();
    add(&mut sum, factor, y);
    sum
}
