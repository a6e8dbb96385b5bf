//! A line search for the strong Wolfe conditions: algorithms 3.5 and 3.6 of Nocedal and Wright, with cubic
//! interpolation. Its safeguards have PyTorch's constants, so that both try the same steps on a well-scaled loss.

/// The share of the decrease that the first slope promises, which a step must deliver.
const DECREASE: f64 = 1e-4;
/// The share of the first slope that may be left after a step.
const CURVATURE: f64 = 0.9;
/// The most trials that may pass before the loss falls. Each changes the step about tenfold, so they find its scale.
const SCALING_TRIALS: usize = 100;

/// The loss at some step along the line.
#[derive(Clone)]
pub struct Trial {
    pub step: f64,
    /// Infinite if the loss or its gradient is not finite, which then counts as a step too far.
    pub loss: f64,
    /// By how much the loss exceeds that at step 0.
    pub rise: f64,
    /// The derivative along the line.
    pub slope: f64,
    pub gradient: Vec<f64>,
}

impl Trial {
    /// At the start of a line whose direction is yet to be chosen.
    pub fn new(loss: f64, gradient: Vec<f64>) -> Self {
        Self { step: 0.0, loss, rise: 0.0, slope: 0.0, gradient }
    }
}

/// Where a search gives up.
#[derive(Clone, Copy)]
pub struct Limits {
    /// How many more trials it may make once the loss has fallen.
    pub retries: usize,
    /// The least difference between two steps that matters.
    pub resolution: f64,
    /// The change in the loss that rounding could explain.
    pub noise: f64,
}

/// Looks for a step that meets both conditions, starting with `first`. If it reaches a limit before that, it returns
/// the best so far, which may be `start`.
pub fn search(start: &Trial, first: f64, limits: Limits, mut at: impl FnMut(f64) -> Trial) -> Trial {
    // The best trial so far, and once one is known, a trial on the other side of an acceptable step.
    let (mut best, mut beyond) = (start.clone(), None::<Trial>);
    let (mut step, mut stalling) = (first, false);
    let (mut retries, mut scaling_trials) = (limits.retries, SCALING_TRIALS);
    loop {
        let mut trial = at(step);
        // A rise that rounding hides still shows in the slopes. If they are equal, the parameters may not have moved.
        let estimate = step * start.slope.midpoint(trial.slope);
        if trial.rise.abs() <= limits.noise && (estimate.abs() <= limits.noise || trial.slope == start.slope) {
            trial.rise = estimate;
        }
        let ties = beyond.is_some() && trial.rise == best.rise;
        if trial.rise > DECREASE * step * start.slope || trial.rise > best.rise || ties {
            beyond = Some(trial);
        } else if trial.slope.abs() <= -CURVATURE * start.slope {
            return trial;
        } else {
            let previous = std::mem::replace(&mut best, trial);
            if best.slope * beyond.as_ref().map_or(1.0, |beyond| (beyond.step - previous.step).signum()) >= 0.0 {
                beyond = Some(previous);
            } else if beyond.is_none() {
                step = step_beyond(&previous, &best);
            }
        }
        if let Some(beyond) = &beyond {
            if (beyond.step - best.step).abs() <= limits.resolution.max(f64::EPSILON * best.step) {
                return best;
            }
            (step, stalling) = step_between(&best, beyond, stalling);
        }
        let trials_left = if start.loss - best.loss > limits.noise { &mut retries } else { &mut scaling_trials };
        let Some(fewer) = trials_left.checked_sub(1) else { return best };
        *trials_left = fewer;
    }
}

/// The next step while the loss still falls steeply.
fn step_beyond(previous: &Trial, last: &Trial) -> f64 {
    let (low, high) = (last.step + 0.01 * (last.step - previous.step), 10.0 * last.step);
    cubic_minimum(previous, last).filter(|&step| step > last.step).map_or(high, |step| step.max(low).min(high))
}

/// The next step inside a bracket, and whether it lies close to an end. Two in a row never do.
fn step_between(a: &Trial, b: &Trial, stalling: bool) -> (f64, bool) {
    let (low, high) = (a.step.min(b.step), a.step.max(b.step));
    if b.rise == f64::INFINITY && a.step == 0.0 {
        return (0.1 * high, false);
    }
    let step = cubic_minimum(a, b).map_or(low.midpoint(high), |step| step.max(low).min(high));
    let margin = 0.1 * (high - low);
    let inside = step.max(low + margin).min(high - margin);
    if stalling || step == low || step == high { (inside, false) } else { (step, step != inside) }
}

/// Where the cubic through both trials has its minimum, if it has one.
fn cubic_minimum(a: &Trial, b: &Trial) -> Option<f64> {
    let width = b.step - a.step;
    let bend = a.slope + b.slope - 3.0 * (b.rise - a.rise) / width;
    // In these units no square overflows or vanishes.
    let unit = bend.abs().max(a.slope.abs()).max(b.slope.abs());
    let [bend, first, second] = [bend, a.slope, b.slope].map(|slope| slope / unit);
    let root = (bend * bend - first * second).sqrt().copysign(width);
    Some(b.step - width * (second + root - bend) / (second - first + 2.0 * root)).filter(|minimum| !minimum.is_nan())
}
