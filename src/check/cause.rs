//! Recognises the common mistakes by the pattern that they leave in a gradient.

use super::probe::Comparison;
use super::survey::Survey;
use super::{Cause, Mode, Reason};

/// How many elements of a large input are differenced to test a pattern.
const SAMPLES: usize = 6;

/// One entry of the Jacobian.
struct Sample {
    row: usize,
    entry: usize,
    analytic: f64,
    numeric: f64,
    tolerance: f64,
}

impl Sample {
    fn of(comparison: &Comparison) -> Option<Self> {
        let Comparison { mode, question, judgement, direction } = comparison;
        let &[(entry, _)] = &direction.weights[..] else { return None };
        let (row, analytic, numeric) = (question.row, question.analytic, judgement.estimate.slope);
        let is_usable = *mode != Mode::Forward && matches!(judgement.reason, None | Some(Reason::Mismatch));
        is_usable.then_some(Self { row, entry, analytic, numeric, tolerance: judgement.tolerance })
    }

    fn is(&self, slope: f64) -> bool {
        (slope - self.numeric).abs() <= self.tolerance + 1e-6 * self.numeric.abs()
    }
}

/// The ratio of every analytic slope to its numeric one, if there is a single one and it is no accident.
fn common_factor(samples: &[Sample]) -> Option<f64> {
    let sharpness = |sample: &Sample| sample.numeric.abs() / sample.tolerance;
    let significant = || samples.iter().filter(|sample| sharpness(sample) > 100.0);
    let sharpest = significant().max_by(|a, b| sharpness(a).total_cmp(&sharpness(b)))?;
    let factor = sharpest.analytic / sharpest.numeric;
    let doubt = sharpness(sharpest).recip().max(1e-6);
    let fits = |sample: &Sample| {
        (sample.analytic / factor - sample.numeric).abs() <= sample.tolerance + 2.0 * doubt * sample.numeric.abs()
    };
    // Any two numbers have a ratio, so that of a lone slope counts only if it or its inverse is whole.
    let is_whole = [factor, factor.recip()].iter().any(|ratio| (ratio.round() / ratio - 1.0).abs() <= doubt);
    let is_pattern =
        (factor - 1.0).abs() > doubt && samples.iter().all(fits) && (significant().count() > 1 || is_whole);
    let digits = -doubt.log10() as usize;
    is_pattern.then(|| format!("{factor:.digits$e}").parse().expect("a number that was just printed"))
}

impl Survey<'_, '_> {
    /// The pattern in the gradient by `variable`, for which these comparisons have shown a mismatch.
    pub fn cause(&self, variable: usize, comparisons: &[Comparison]) -> Option<Cause> {
        let (space, len) = (&self.subject.variables[variable].space, self.rows[0].gradients[variable].len());
        let (parts, gradient) = (space.parts(), |row: usize| &self.rows[row].gradients[variable]);
        if (0..self.rows.len()).all(|row| gradient(row).iter().all(|&slope| slope == 0.0)) {
            return Some(Cause::AllZero);
        }
        let mut samples: Vec<Sample> = comparisons.iter().filter_map(Sample::of).collect();
        if !self.by_element {
            let mut random = self.subject.random(3);
            let elements = std::iter::repeat_with(|| random.below(len / parts)).take(SAMPLES);
            for entry in elements.flat_map(|element| element * parts..(element + 1) * parts) {
                samples.extend(self.probe_entry(variable, entry).iter().filter_map(Sample::of));
            }
        }
        // A repair explains the fault if it puts right every slope that it speaks for, and one of those was wrong.
        let explains = |repair: &dyn Fn(&Sample) -> Option<f64>| {
            let repaired = || samples.iter().filter_map(|sample| Some((sample, repair(sample)?)));
            repaired().all(|(sample, slope)| sample.is(slope)) && repaired().any(|(old, _)| !old.is(old.analytic))
        };
        let has_real_cotangent = |row: usize| self.rows[row].weights.iter().all(|&(j, _)| j % self.output.parts() == 0);
        let conjugated = |sample: &Sample| {
            has_real_cotangent(sample.row)
                .then_some(sample.analytic * if sample.entry % parts == 1 { -1.0 } else { 1.0 })
        };
        let transposed = |sample: &Sample| {
            let &[.., height, width] = &space.shape[..] else { return None };
            let (element, part) = (sample.entry / parts, sample.entry % parts);
            let within = element % (height * width);
            Some(gradient(sample.row)[(element - within + within % width * height + within / width) * parts + part])
        };
        let is_square = self.has_whole_jacobian() && self.rows.len() == len + 1;
        let mirrored = |sample: &Sample| (is_square && sample.row < len).then(|| gradient(sample.entry)[sample.row]);
        if explains(&|sample| Some(-sample.analytic)) {
            Some(Cause::Sign)
        } else if explains(&conjugated) {
            Some(Cause::Conjugate)
        } else if explains(&transposed) || explains(&mirrored) {
            Some(Cause::Transpose)
        } else {
            common_factor(&samples).map(Cause::Factor)
        }
    }
}
