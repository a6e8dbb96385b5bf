//! A line search for the strong Wolfe conditions: algorithms 3.5 and 3.6 of Nocedal and Wright, with cubic
//! interpolation. Its safeguards have PyTorch's constants, so that both try the same steps.

/// The share of the decrease that the first slope promises, which a step must deliver.
const DECREASE: f64 = 1e-4;
/// The share of the first slope that may be left after a step.
const CURVATURE: f64 = 0.9;

/// The loss at some step along the line.
#[derive(Clone)]
pub struct Trial {
    pub step: f64,
    /// Infinite if the loss or its gradient is not finite, which then counts as a step too far.
    pub loss: f64,
    /// The derivative along the line.
    pub slope: f64,
    pub gradient: Vec<f64>,
}

/// Looks for a step that meets both conditions, starting with `first`. If it has not found one after `retries` more
/// trials, or has narrowed the steps down to `resolution`, it returns the best so far, which may be `start`.
pub fn search(start: &Trial, first: f64, retries: usize, resolution: f64, mut at: impl FnMut(f64) -> Trial) -> Trial {
    // The best trial so far, and once one is known, a trial on the other side of an acceptable step.
    let (mut best, mut beyond) = (start.clone(), None::<Trial>);
    let (mut step, mut stalling) = (first, false);
    for _ in 0..=retries {
        let trial = at(step);
        let ties = beyond.is_some() && trial.loss == best.loss;
        if trial.loss > start.loss + DECREASE * step * start.slope || trial.loss > best.loss || ties {
            beyond = Some(trial);
        } else if trial.slope.abs() <= -CURVATURE * start.slope {
            return trial;
        } else {
            let previous = std::mem::replace(&mut best, trial);
            if best.slope * beyond.as_ref().map_or(1.0, |beyond| beyond.step - previous.step) >= 0.0 {
                beyond = Some(previous);
            } else if beyond.is_none() {
                step = cubic_minimum(&previous, &best, [step + 0.01 * (step - previous.step), 10.0 * step]);
            }
        }
        if let Some(beyond) = &beyond {
            if (beyond.step - best.step).abs() < resolution {
                break;
            }
            (step, stalling) = step_between(&best, beyond, stalling);
        }
    }
    best
}

/// The next step inside a bracket, and whether it lies close to an end. Two in a row never do.
fn step_between(a: &Trial, b: &Trial, stalling: bool) -> (f64, bool) {
    let (low, high) = (a.step.min(b.step), a.step.max(b.step));
    let (step, margin) = (cubic_minimum(a, b, [low, high]), 0.1 * (high - low));
    let inside = step.max(low + margin).min(high - margin);
    if stalling || step == low || step == high { (inside, false) } else { (step, step != inside) }
}

/// Where the cubic through both trials has its minimum, held within bounds; their middle if it has none.
fn cubic_minimum(a: &Trial, b: &Trial, [low, high]: [f64; 2]) -> f64 {
    let width = b.step - a.step;
    let bend = a.slope + b.slope - 3.0 * (b.loss - a.loss) / width;
    let root = (bend * bend - a.slope * b.slope).sqrt().copysign(width);
    let minimum = b.step - width * (b.slope + root - bend) / (b.slope - a.slope + 2.0 * root);
    if minimum.is_nan() { low.midpoint(high) } else { minimum.max(low).min(high) }
}
