//! Differences along one direction at a geometric series of steps, each evaluated when it is first needed.

use std::collections::BTreeMap;
use std::ops::Range;

use super::CurvePoint;
use super::rounding::norm;
use super::subject::{Direction, Sparse, Subject, epsilon, largest, reals, rounded, tensor_like};
use crate::tape::Tensor;

/// The square of the golden ratio. No period divides three steps in a row, as it may with powers of 2 or 10.
const RATIO: f64 = 2.618_033_988_749_895;
/// Rung 0 is this fraction of the input, or of 1 if that is more.
const FIRST_STEP: f64 = 1.0 / 16.0;
/// Negative rungs are above the first, for a slope that drowns in a large value.
pub const RUNGS: Range<i32> = -24..80;
/// From this rung on, the steps are no larger than the input, however tiny that is.
const LEAP: i32 = 40;

/// A weighted sum of the outputs: one real function, whose slope is compared.
pub struct Row {
    pub weights: Sparse,
    /// The cotangent is the weights times this, so that no pullback is handed a 1.
    pub gain: f64,
    /// For each variable, the gradient under test, and the rounding in the sum in units of epsilon.
    pub gradients: Vec<Vec<f64>>,
    pub noise: Vec<f64>,
}

impl Row {
    /// The engine's gradient by each of `x`, from the sweep that `backward` runs.
    pub fn pull<'t>(&self, x: &[Tensor<'t>], y: Tensor<'t>) -> Vec<Vec<f64>> {
        let gradients = y.sweep_to_all(tensor_like(y, &self.weights, self.gain));
        x.iter().map(|&x| reals(gradients.of(x).host()).into_iter().map(|slope| slope / self.gain).collect()).collect()
    }
}

/// How much a row changes a step up and a step down, and how large its terms are there.
#[derive(Clone, Copy)]
struct Change {
    up: f64,
    down: f64,
    size: f64,
}

struct Rung {
    step: f64,
    /// The relative error of the step, where the point could not move by exactly that much.
    slip: f64,
    changes: Vec<Change>,
}

/// What three rungs in a row say of a slope.
#[derive(Clone, Copy)]
pub struct Estimate {
    /// Largest first.
    pub steps: [f64; 3],
    /// The central differences, extrapolated to step 0.
    pub slope: f64,
    /// Half the gap between the one-sided slopes, extrapolated to step 0. It is 0 if the function is smooth.
    pub bend: f64,
    /// The error that shows: what the smallest step changed in the extrapolation, and the bend.
    pub residual: f64,
    /// The error that the rounding of the values is known to make.
    pub rounding: f64,
    /// The plain central difference at the smallest step.
    pub central: f64,
    /// How far the values at the smallest step are from the one at the point.
    pub movement: f64,
}

impl Estimate {
    pub const NONE: Self = {
        let nan = f64::NAN;
        Self { steps: [nan; 3], slope: nan, bend: nan, residual: nan, rounding: nan, central: nan, movement: nan }
    };

    pub fn step(&self) -> f64 {
        self.steps[2]
    }

    pub fn error(&self) -> f64 {
        self.residual + self.rounding
    }

    pub fn is_finite(&self) -> bool {
        (self.slope + self.error()).is_finite()
    }
}

pub struct Ladder<'a, 'env> {
    subject: &'a Subject<'a, 'env>,
    /// The outputs at the point.
    centre: &'a [f64],
    rows: &'a [Row],
    direction: &'a Direction,
    /// The largest step at which no entry moves by more than its own size, and the step of its last digit.
    reach: f64,
    grid: f64,
    first_step: f64,
    rungs: BTreeMap<i32, Option<Rung>>,
}

/// The greatest power of two that is not above `|x|`, or 0 below the normal range.
pub fn binade(x: f64) -> f64 {
    f64::from_bits(x.to_bits() & f64::INFINITY.to_bits())
}

impl<'a, 'env> Ladder<'a, 'env> {
    pub fn new(subject: &'a Subject<'a, 'env>, centre: &'a [f64], rows: &'a [Row], direction: &'a Direction) -> Self {
        let (values, weights) = (&subject.variables[direction.variable].values, &direction.weights);
        let reach = largest(weights.iter().map(|&(entry, weight)| values[entry] / weight));
        // A weight other than 1 has four bits, which the step must leave room for.
        let room = if weights.iter().all(|&(_, weight)| weight == 1.0) { 2.0 } else { 16.0 };
        let grid = (binade(reach) * epsilon(subject.precision) * room).max(f64::MIN_POSITIVE);
        let first_step = (reach.max(1.0) * FIRST_STEP).max(32.0 * grid);
        Self { subject, centre, rows, direction, reach, grid, first_step, rungs: BTreeMap::new() }
    }

    /// The smallest step that is sure to move the point.
    pub fn least_step(&self) -> f64 {
        2.0 * self.grid
    }

    /// The step of a rung, if the point can move by so little.
    fn step(&self, rung: i32) -> Option<f64> {
        let mut step = self.first_step / RATIO.powi(rung);
        if rung >= LEAP && self.reach > 0.0 {
            step = step.min(self.reach / RATIO.powi(rung - LEAP));
        }
        (RUNGS.contains(&rung) && step >= self.least_step()).then(|| self.nearest_step(step))
    }

    /// A step near this one by which the point moves exactly.
    pub fn nearest_step(&self, step: f64) -> f64 {
        let unit = self.grid.max(binade(step) / 64.0);
        ((step / unit).round() * unit).max(self.least_step())
    }

    fn evaluate(&self, step: f64) -> Rung {
        let Self { subject, centre, direction, .. } = *self;
        let [up, down] = [step, -step].map(|step| {
            let values = subject.moved(direction, step, || subject.values());
            if values.len() == centre.len() { values } else { vec![f64::NAN; centre.len()] }
        });
        let change = |row: &Row| {
            // Each output is differenced before the sum, so that those which stay put add no rounding.
            let sum = |side: &[f64]| row.weights.iter().map(|&(j, weight)| weight * (side[j] - centre[j])).sum();
            let size = norm(row.weights.iter().map(|&(j, weight)| weight * up[j].abs().max(down[j].abs())));
            Change { up: sum(&up), down: sum(&down), size }
        };
        let values = &subject.variables[direction.variable].values;
        let slip = largest(direction.weights.iter().map(|&(entry, weight)| {
            let (x, shift) = (values[entry], step * weight.abs());
            let miss = |shift: f64| (rounded(x + shift, subject.precision) - x - shift).abs();
            miss(shift).max(miss(-shift)) / shift
        }));
        Rung { step, slip, changes: self.rows.iter().map(change).collect() }
    }

    /// The estimate from rung `top` and the two below it, or `None` beyond the ends of the ladder.
    pub fn estimate(&mut self, row: usize, top: i32) -> Option<Estimate> {
        for rung in top..top + 3 {
            if !self.rungs.contains_key(&rung) {
                self.rungs.insert(rung, self.step(rung).map(|step| self.evaluate(step)));
            }
        }
        let rung = |below: i32| self.rungs[&(top + below)].as_ref();
        let rungs = [rung(0)?, rung(1)?, rung(2)?];
        let (steps, changes) = (rungs.map(|rung| rung.step), rungs.map(|rung| rung.changes[row]));
        let each = |of: &dyn Fn(usize) -> f64| [of(0), of(1), of(2)];
        let central = each(&|i| (changes[i].up - changes[i].down) / (2.0 * steps[i]));
        let half_gap = each(&|i| (changes[i].up + changes[i].down) / (2.0 * steps[i]));

        // A central difference is a series in h², so interpolate in t = h² and read off t = 0.
        let ratios = steps.map(|step| step / steps[2]);
        let t = ratios.map(|ratio| ratio * ratio);
        let first = |f: [f64; 3], i: usize| (f[i] - f[i + 1]) / (t[i] - t[i + 1]);
        let second = |f: [f64; 3]| (first(f, 0) - first(f, 1)) / (t[0] - t[2]);
        let last_term = second(central) * t[0] * t[1];
        let slope = central[2] - first(central, 1) * t[2] + second(central) * t[1] * t[2];
        // The half gap is bend + a h + b h³. Over h, a second divided difference in t leaves only the bend.
        let bend = second(each(&|i| half_gap[i] / ratios[i])) / second(ratios.map(f64::recip));

        let noise = self.rows[row].noise[self.direction.variable].max(changes[2].size);
        let rounding = 2.0 * epsilon(self.subject.precision) * noise / steps[2] + 2.0 * rungs[2].slip * slope.abs();
        let (residual, movement) = (last_term.abs() + bend.abs(), changes[2].up.abs() + changes[2].down.abs());
        Some(Estimate { steps, slope, bend, residual, rounding, central: central[2], movement })
    }

    /// The distance of every estimate from `analytic`.
    pub fn curve(&mut self, row: usize, analytic: f64) -> Vec<CurvePoint> {
        // Below this, the steps of an input that is 0 show nothing new.
        let smallest = f64::EPSILON * if self.reach > 0.0 { self.reach } else { 1.0 };
        let estimates = (-4..).map_while(|top| self.estimate(row, top).filter(|estimate| estimate.step() >= smallest));
        let point = |estimate: Estimate| CurvePoint {
            step: estimate.step(),
            central: (estimate.central - analytic).abs(),
            extrapolated: (estimate.slope - analytic).abs(),
            estimate: estimate.error(),
        };
        estimates.filter(Estimate::is_finite).map(point).collect()
    }
}
