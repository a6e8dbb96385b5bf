//! Chooses the cotangents of a check and takes the gradients that it will compare.

use super::Reason;
use super::ladder::Row;
use super::rounding::noise;
use super::subject::{Space, Sparse, Subject, generic, last_derivatives, reals, recorded_gradients, tensor_like};

/// The most real inputs that are moved one at a time, and the most outputs that are then pulled back one at a time.
const SMALL: usize = 256;

/// What a user may ask of a check, beside its inputs and its seed.
#[derive(Clone, Copy)]
pub struct Options {
    pub order: usize,
    pub forward_mode: bool,
    pub curves: bool,
}

/// The check of one order.
pub struct Survey<'a, 'env> {
    pub subject: &'a Subject<'a, 'env>,
    pub forward_mode: bool,
    pub curves: bool,
    pub output: Space,
    /// The outputs at the point.
    pub centre: Vec<f64>,
    /// In a small check, one for each output and then a random sum of them; otherwise only such sums.
    pub rows: Vec<Row>,
    pub by_element: bool,
    /// Whether the gradient can be differentiated, which the next order needs.
    pub differentiable: bool,
}

/// The weights of the sums of outputs that are differentiated.
fn cotangents(subject: &Subject<'_, '_>, output: &Space, centre: &[f64], by_element: bool) -> Vec<Sparse> {
    let len = centre.len();
    if (0..subject.variables.len()).any(|variable| subject.claim(variable).is_some()) {
        return vec![(0..len).step_by(output.parts()).map(|j| (j, 1.0)).collect()];
    }
    if len == 1 {
        return vec![vec![(0, 1.0)]];
    }
    // Outputs above the median are scaled down to it, or their rounding would hide the others.
    let mut sizes: Vec<f64> = centre.iter().map(|y| y.abs()).filter(|&size| size > 0.0).chain([1.0]).collect();
    let middle = sizes.len() / 2;
    let median = *sizes.select_nth_unstable_by(middle, f64::total_cmp).1;
    let mut random = subject.random(0);
    let mut weight = |j: usize| (j, generic(&mut random) * (median / centre[j].abs()).min(1.0));
    let mut sum = |stride: usize| (0..len).step_by(stride).map(&mut weight).collect();
    match by_element && len <= SMALL {
        true => (0..len).map(|j| vec![(j, 1.0)]).chain([sum(1)]).collect(),
        // Under a real cotangent a lost conjugate can be told by its pattern.
        false => vec![sum(output.parts()), sum(1)],
    }
}

impl<'a, 'env> Survey<'a, 'env> {
    pub fn new(subject: &'a Subject<'a, 'env>, options: Options) -> Result<Self, Reason> {
        let (output, centre) = subject.run(|_, y| (Space::of(y.host()), reals(y.host())));
        let inputs: usize = subject.variables.iter().map(|variable| variable.values.len()).sum();
        if inputs == 0 || centre.is_empty() {
            return Err(Reason::NothingToCheck);
        } else if !centre.iter().all(|y| y.is_finite()) {
            return Err(Reason::ValueNotFinite);
        } else if subject.values() != centre {
            return Err(Reason::NotRepeatable);
        }
        let (by_element, mut random) = (inputs <= SMALL, subject.random(1));
        let (rows, are_pushed) = subject.run(|x, y| {
            let row = |weights: Sparse| {
                let noise = noise(x, y, tensor_like(y, &weights, 1.0));
                let mut row = Row { weights, gain: generic(&mut random), gradients: Vec::new(), noise };
                row.gradients = row.pull(x, y);
                for (variable, gradient) in row.gradients.iter_mut().enumerate() {
                    if let Some(claimed) = subject.claimed(variable, x) {
                        *gradient = reals(claimed.host());
                    }
                }
                row
            };
            let rows: Vec<Row> = cotangents(subject, &output, &centre, by_element).into_iter().map(row).collect();
            recorded_gradients(x, y, tensor_like(y, &rows[0].weights, 1.0));
            (rows, Vec::from_iter(last_derivatives(y.core())))
        });
        let forward_mode = options.forward_mode && !are_pushed.contains(&false);
        let (curves, differentiable) = (options.curves, are_pushed.is_empty());
        Ok(Self { subject, forward_mode, curves, output, centre, rows, by_element, differentiable })
    }

    pub fn has_whole_jacobian(&self) -> bool {
        self.rows.len() > 2
    }
}
