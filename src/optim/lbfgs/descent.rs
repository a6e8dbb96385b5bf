//! L-BFGS. It works on the host, on copies of the parameters and gradients that `parts` and `set_parts` take and return.

use super::line_search::{Limits, Trial, search};
use super::vectors::{add, dot, largest, most, sum};
use crate::inspect::NotFinite;
use crate::num::{DType, RealElement, Stored, with_stored};
use crate::optim::Memory;
use crate::optim::ranges::positive;
use crate::optim::state::{overflow_threshold, resumable};
use crate::store::{Grads, Params, Role};
use crate::tape::{Tape, Var};

/// Limited-memory BFGS with a strong Wolfe line search, for smooth losses over a whole data set.
///
/// It works on all trainable parameters as one vector of `f64`, and keeps up to `2 * history + 1` such vectors. By default it
/// goes as far as the precision allows, whatever the scale of the loss and of the parameters.
/// ```
/// # use wengert::prelude::*;
/// let mut params = Params::new(0);
/// let w = params.add("w", &array![3.0_f64, -4.0]);
/// let mut lbfgs = Lbfgs::new();
/// while !lbfgs.is_finished() {
///     lbfgs.step(&mut params, |tape| (tape.param(w) - 1.0).cosh().sum())?;
/// }
/// assert!(params.get(w).iter().all(|w| (w - 1.0).abs() < 1e-12));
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
    /// A step ends when no element of the gradient is larger than this: 0.
    pub gradient_tolerance: f64,
    /// A step ends when the loss, or every parameter, changes by less than this: 0.
    pub change_tolerance: f64,
    /// Its vectors are the unrounded position, then each move with the change in the gradient, oldest first.
    memory: Memory,
    stop: Option<LbfgsStop>,
}

/// Why a step of [`Lbfgs`] ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum LbfgsStop {
    /// It used up its iterations or its evaluations. Another step will go further.
    Iterations,
    /// The gradient is zero, or within [`gradient_tolerance`](Lbfgs::gradient_tolerance).
    SmallGradient,
    /// The loss or the parameters changed by less than [`change_tolerance`](Lbfgs::change_tolerance).
    SmallChange,
    /// The loss no longer falls, and the gradient no longer shrinks. For a smooth loss, this is the
    /// minimum as far as the precision can tell.
    NoProgress,
}

impl Default for Lbfgs {
    fn default() -> Self {
        Self::new()
    }
}

impl Lbfgs {
    /// With PyTorch's defaults but for the tolerances, and the line search that it calls `strong_wolfe`.
    pub fn new() -> Self {
        let memory = Memory::new("Lbfgs", &[]);
        Self {
            rate: 1.0,
            iterations: 20,
            history: 100,
            gradient_tolerance: 0.0,
            change_tolerance: 0.0,
            memory,
            stop: None,
        }
    }

    /// With this many [`iterations`](Self::iterations).
    pub fn with_iterations(self, iterations: usize) -> Self {
        Self { iterations, ..self }
    }

    /// With this much [`history`](Self::history).
    pub fn with_history(self, history: usize) -> Self {
        Self { history, ..self }
    }

    /// Why the last step ended, if there has been one.
    pub fn stop(&self) -> Option<LbfgsStop> {
        self.stop
    }

    /// Whether the last step ended for another reason than running out of iterations.
    pub fn is_finished(&self) -> bool {
        self.stop.is_some_and(|stop| stop != LbfgsStop::Iterations)
    }

    /// Runs up to [`iterations`](Self::iterations) line searches, and returns the loss from before them.
    ///
    /// `loss` is recorded many times, in training mode, and draws the same random numbers each time. Buffers are
    /// updated once. Where a search meets a parameter, a loss or a gradient that is not finite, it tries a shorter step.
    ///
    /// # Errors
    /// If the loss or a gradient is not finite at the start. Then nothing changes.
    ///
    /// # Panics
    /// Unless the loss is one number that depends on a trainable parameter, and the rate is above 0.
    #[track_caller]
    pub fn step<'env, T: RealElement>(
        &mut self,
        params: &mut Params,
        mut loss: impl for<'t> FnMut(&'t Tape<'env>) -> Var<'t, T>,
    ) -> Result<T, NotFinite> {
        positive("learning rate", self.rate);
        let (mut first, mut grads, streams) = (Grads::new(), Grads::new(), *params.streams.get_mut());
        let before = first.accumulate(params, &mut loss).inspect_err(|_| *params.streams.get_mut() = streams)?;
        first.expect_gradient();
        let start = Trial::new(before.as_f64(), gradient(params, &first));
        let stop = self.descend(params, start, precision(T::DTYPE), &mut |params| {
            *params.streams.get_mut() = streams;
            grads.clear();
            let value = grads.accumulate(params, &mut loss);
            (value.map_or(f64::INFINITY, T::as_f64), gradient(params, &grads))
        });
        first.commit_buffers(params);
        self.memory.steps += 1;
        self.stop = Some(stop);
        Ok(before)
    }

    fn descend(
        &mut self,
        params: &mut Params,
        mut here: Trial,
        loss_precision: f64,
        evaluate: &mut Objective<'_>,
    ) -> LbfgsStop {
        let mut position = self.position(params);
        let mut evaluations_left = self.iterations.saturating_add(self.iterations / 4).saturating_sub(1);
        let noise = |loss: f64| (2.0 * loss_precision * loss.abs()).max(f64::MIN_POSITIVE);
        let (first_loss, first_steepness, mut stop) = (here.loss, largest(&here.gradient), LbfgsStop::Iterations);
        for _ in 0..self.iterations {
            let steepness = largest(&here.gradient);
            if steepness <= self.gradient_tolerance {
                stop = LbfgsStop::SmallGradient;
                break;
            }
            let direction = self.direction(&position, &here.gradient);
            here = Trial { step: 0.0, rise: 0.0, slope: dot(&here.gradient, &direction), ..here };
            let small_step = self.change_tolerance / largest(&direction);
            let limits = Limits {
                retries: evaluations_left,
                resolution: resolution(params, &position, &direction).max(small_step),
                noise: noise(here.loss),
            };
            let found = search(&here, self.rate, limits, |step| {
                evaluations_left = evaluations_left.saturating_sub(1);
                let fits = place(params, &position, step, &direction);
                let (loss, gradient) = if fits { evaluate(params) } else { (f64::INFINITY, Vec::new()) };
                let slope = if loss.is_finite() { dot(&gradient, &direction) } else { f64::NAN };
                Trial { step, loss, rise: loss - here.loss, slope, gradient }
            });
            let (fall, had_history) = (here.loss - found.loss, !self.pairs().is_empty());
            if found.step > 0.0 {
                add(&mut position, found.step, &direction);
                let moved = direction.into_iter().map(|d| d * found.step).collect();
                let change = here.gradient.into_iter().zip(&found.gradient).map(|(old, new)| new - old).collect();
                self.remember(moved, change, found.step * here.slope);
            }
            if found.step < small_step || fall.abs() < self.change_tolerance {
                stop = LbfgsStop::SmallChange;
            } else if fall <= limits.noise && largest(&found.gradient) >= steepness {
                // The history may be what misleads, so the plain gradient has the last word.
                self.memory.vectors.truncate(1);
                stop = if had_history { stop } else { LbfgsStop::NoProgress };
            }
            here = found;
            if stop != LbfgsStop::Iterations || evaluations_left == 0 {
                break;
            }
        }
        place(params, &position, 0.0, &here.gradient);
        self.memory.vectors[0] = position;
        // Below the loss's last digit, searches can go round in circles.
        let is_stuck = first_loss - here.loss <= noise(first_loss) && largest(&here.gradient) > 0.5 * first_steepness;
        if is_stuck && stop == LbfgsStop::Iterations { LbfgsStop::NoProgress } else { stop }
    }

    /// The parameters, with the digits that rounding took from those that nothing else has changed since.
    fn position(&mut self, params: &Params) -> Vec<f64> {
        let (mut position, vectors) = (Vec::new(), &mut self.memory.vectors);
        for entry in params.entries.values().filter(|entry| entry.role == Role::Trainable) {
            let start = position.len();
            entry.value.append_parts(&mut position);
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

    fn remember(&mut self, moved: Vec<f64>, change: Vec<f64>, promised_rise: f64) {
        // A pair without positive curvature would turn later directions uphill.
        let curvature = dot(&moved, &change);
        if curvature.is_normal() && curvature > -f64::EPSILON * promised_rise {
            self.memory.vectors.extend([moved, change]);
            let excess = self.pairs().len().saturating_sub(self.history);
            self.memory.vectors.drain(1..1 + 2 * excess);
        }
    }

    /// Where a step of length 1 goes: as the history suggests if that is downhill, and otherwise down the gradient.
    fn direction(&mut self, position: &[f64], gradient: &[f64]) -> Vec<f64> {
        if !self.pairs().is_empty() {
            let direction = self.newton_direction(position, gradient);
            if (f64::MIN..0.0).contains(&dot(gradient, &direction)) {
                return direction;
            }
            self.memory.vectors.truncate(1);
        }
        // The size of the gradient says nothing of how far to go. Move by 1 in all, or less if the parameters are small.
        let size = sum([position], |[x]| x.abs());
        let (length, unit) = (if size > 0.0 { size.min(1.0) } else { 1.0 }, largest(gradient));
        let direction =
            Vec::from_iter(gradient.iter().zip(boosts(position, gradient)).map(|(g, boost)| -g / unit * boost));
        let total = sum([&direction], |[d]| d.abs());
        direction.into_iter().map(|d| d * (length / total)).collect()
    }

    /// The estimated inverse Hessian times minus the gradient, by the two-loop recursion.
    fn newton_direction(&self, position: &[f64], gradient: &[f64]) -> Vec<f64> {
        let mut direction: Vec<f64> = gradient.iter().map(|g| -g).collect();
        let mut shares = Vec::new();
        for [moved, change] in self.pairs().iter().rev() {
            let curvature = dot(moved, change);
            let share = dot(moved, &direction) / curvature;
            add(&mut direction, -share, change);
            shares.push((share, curvature));
        }
        if let Some([moved, change]) = self.pairs().last() {
            // In units of the largest change, whose square could overflow or vanish.
            let unit = largest(change);
            let scale = dot(moved, change) / unit / sum([change], |[y]| (y / unit).powi(2));
            direction.iter_mut().zip(boosts(position, change)).for_each(|(d, boost)| *d = *d / unit * scale * boost);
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

/// A factor on each parameter's share of a move. It is 1, but grows with the square of a parameter that is over a hundred
/// times as large as those that dominate `gradient`. Beside those, such a one would otherwise never move.
fn boosts(position: &[f64], gradient: &[f64]) -> impl Iterator<Item = f64> {
    let unit = largest(gradient);
    let weighted = sum([position, gradient], |[x, g]| if x.is_finite() { (x * (g / unit)).abs() } else { 0.0 });
    let large = 100.0 * weighted / sum([gradient], |[g]| g.abs() / unit);
    position.iter().map(move |x| if large > 0.0 { (x / large).powi(2).clamp(1.0, 1e100) } else { 1.0 })
}

/// Sets the parameters to `position + step * direction`, and says whether none has overflowed.
fn place(params: &mut Params, position: &[f64], step: f64, direction: &[f64]) -> bool {
    let (mut end, mut fits) = (0, true);
    for entry in params.entries.values_mut().filter(|entry| entry.role == Role::Trainable) {
        let (limit, own) = (overflow_threshold(entry.value.dtype()), end..end + entry.value.real_len());
        end = own.end;
        entry.value.set_parts(position[own.clone()].iter().zip(&direction[own]).map(|(&old, d)| {
            let new = if step == 0.0 { old } else { old + step * d };
            fits &= (new.abs() < limit) | !old.is_finite();
            new
        }));
    }
    fits
}

/// The step along `direction` below which no parameter changes by as much as its last digit.
fn resolution(params: &Params, position: &[f64], direction: &[f64]) -> f64 {
    let (mut end, mut least) = (0, f64::INFINITY);
    for entry in params.entries.values().filter(|entry| entry.role == Role::Trainable) {
        let (digit, own) = (0.5 * precision(entry.value.dtype()), end..end + entry.value.real_len());
        end = own.end;
        least = least.min(digit / most([&position[own.clone()], &direction[own]], |[x, d]| (d / x).abs()));
    }
    least
}

/// The distance from 1 to the next number of this type.
fn precision(dtype: DType) -> f64 {
    match dtype.real() {
        DType::F16 => half::f16::EPSILON.into(),
        DType::BF16 => half::bf16::EPSILON.into(),
        DType::F32 => f32::EPSILON.into(),
        _ => f64::EPSILON,
    }
}

/// The gradients as one vector, with zeros for the parameters that the loss did not reach.
fn gradient(params: &Params, grads: &Grads) -> Vec<f64> {
    let (mut flat, mut reached) = (Vec::new(), grads.gradients.iter().peekable());
    for entry in params.entries.values().filter(|entry| entry.role == Role::Trainable) {
        match reached.next_if(|(key, _)| *key == entry.key) {
            Some((_, value)) => value.append_parts(&mut flat),
            None => flat.resize(flat.len() + entry.value.real_len(), 0.0),
        }
    }
    flat
}
