//! The verdict on one derivative, from a ladder of differences.

use super::ladder::{Estimate, Ladder, RUNGS};
use super::subject::epsilon;
use super::{Reason, Verdict};
use crate::num::DType;

/// The tolerance, in estimated errors.
const MARGIN: f64 = 8.0;

/// A derivative under test, and what it is measured against.
#[derive(Clone, Copy)]
pub struct Question {
    pub row: usize,
    pub analytic: f64,
    /// The largest term in this row's gradient, and in any row's, by the same input.
    pub row_scale: f64,
    pub input_scale: f64,
    /// Whether this is one of several outputs, which may well have nothing to do with the input.
    pub may_be_unrelated: bool,
    pub precision: DType,
}

#[derive(Clone, Copy)]
pub struct Judgement {
    pub reason: Option<Reason>,
    pub estimate: Estimate,
    pub tolerance: f64,
    /// The smallest steps at which a mismatch shows.
    pub finest: [f64; 3],
}

impl Judgement {
    pub fn verdict(&self) -> Verdict {
        self.reason.map_or(Verdict::Pass, Reason::verdict)
    }
}

impl Question {
    fn tolerance(&self, estimate: &Estimate) -> f64 {
        MARGIN * (estimate.error() + 4.0 * epsilon(self.precision) * estimate.slope.abs())
    }

    fn agrees(&self, estimate: &Estimate) -> bool {
        (self.analytic - estimate.slope).abs() <= self.tolerance(estimate)
    }

    fn overlap(&self, a: &Estimate, b: &Estimate) -> bool {
        (a.slope - b.slope).abs() <= self.tolerance(a) + self.tolerance(b)
    }

    /// Whether an agreement within `tolerance` is worth a pass: it is small beside the gradient, or next to nothing.
    pub fn resolves(&self, tolerance: f64, slope: f64) -> bool {
        let resolution = if self.precision == DType::F64 { 5e-4 } else { 5e-3 };
        tolerance <= resolution * self.input_scale.max(slope.abs())
            || tolerance <= epsilon(self.precision).sqrt().min(resolution)
    }

    /// Whether an estimate agrees so closely that no other step could add anything.
    fn is_settled_by(&self, estimate: &Estimate) -> bool {
        let unrelated = self.analytic == 0.0 && estimate.movement == 0.0 && estimate.residual == 0.0;
        let close = 1e-9 * self.analytic.abs() + 1e-12 * self.row_scale;
        (unrelated && self.may_be_unrelated) || (self.agrees(estimate) && self.tolerance(estimate) <= close)
    }

    fn conclude(&self, reason: Option<Reason>, estimate: Estimate) -> Judgement {
        Judgement { reason, estimate, tolerance: self.tolerance(&estimate), finest: estimate.steps }
    }

    pub fn judge(&self, ladder: &mut Ladder<'_, '_>) -> Judgement {
        let (mut estimates, mut top, mut exhausted) = (Vec::new(), 0, true);
        // In few digits, even the first steps may be too small to take.
        while top > RUNGS.start && ladder.estimate(self.row, top).is_none() {
            top -= 1;
        }
        for rung in top.. {
            let Some(estimate) = ladder.estimate(self.row, rung) else { break };
            if !estimate.is_finite() {
                // Larger steps have leapt over a gap in the domain.
                estimates.clear();
                top = RUNGS.start;
                continue;
            }
            if self.is_settled_by(&estimate) {
                return self.conclude(None, estimate);
            }
            estimates.push(estimate);
            if is_quiet(&estimate) && (self.agrees(&estimate) || !self.analytic.is_finite()) {
                exhausted = false;
                break;
            }
        }
        if estimates.is_empty() {
            return self.conclude(Some(Reason::DomainEdge), Estimate::NONE);
        }
        self.climb(ladder, top, &mut estimates);
        let singularity = match exhausted && has_jump(&estimates) {
            true => Some(Reason::Jump),
            false => has_kink(&estimates).then_some(Reason::Kink),
        };
        spread_noise(&mut estimates, exhausted);
        let best = self.best(&estimates);
        if singularity.is_some() { self.conclude(singularity, best) } else { self.weigh(best, &estimates) }
    }

    /// Adds larger steps for as long as rounding is what limits the estimate, and the limit matters.
    fn climb(&self, ladder: &mut Ladder<'_, '_>, top: i32, estimates: &mut Vec<Estimate>) {
        for rung in (RUNGS.start..top).rev() {
            let below = estimates[0];
            if !is_quiet(&below) || self.resolves(1e3 * self.tolerance(&below), below.slope) {
                return;
            }
            match ladder.estimate(self.row, rung) {
                Some(above) if above.error() < below.error() => estimates.insert(0, above),
                _ => return,
            }
        }
    }

    /// The sharpest estimate that no smaller step contradicts. Large steps can agree on a slope that is only a trend.
    fn best(&self, estimates: &[Estimate]) -> Estimate {
        let uncontradicted = (0..estimates.len())
            .rev()
            .take_while(|&i| estimates[i + 1..].iter().all(|finer| self.overlap(&estimates[i], finer)));
        let best = uncontradicted.map(|i| estimates[i]).min_by(|a, b| a.error().total_cmp(&b.error()));
        best.expect("nothing contradicts the last")
    }

    /// Whether values that stay put at small steps move at larger ones, or would move too little to change a 1.
    fn may_be_a_tread(&self, estimates: &[Estimate]) -> bool {
        estimates.iter().any(|estimate| estimate.movement > 0.0)
            || (self.analytic * estimates[0].step()).abs() <= epsilon(self.precision)
    }

    fn weigh(&self, best: Estimate, estimates: &[Estimate]) -> Judgement {
        let resolved = |estimate: &Estimate| self.resolves(self.tolerance(estimate), estimate.slope);
        let unless_noisy =
            |estimate: Estimate| self.conclude((!resolved(&estimate)).then_some(Reason::Noise), estimate);
        let has_converged = is_quiet(&best) || self.tolerance(&best) <= 0.05 * best.slope.abs() || resolved(&best);
        if self.agrees(&best) {
            return unless_noisy(best);
        }
        if !has_converged {
            return self.conclude(Some(Reason::Noise), best);
        }
        if !self.analytic.is_finite() {
            return self.conclude(Some(Reason::DerivativeNotFinite), best);
        }
        // Rounding that the tape cannot see makes a staircase, on whose treads small steps find a false slope.
        let near = (self.analytic - best.slope).abs() / 4.0;
        let backs_analytic = |other: &Estimate| self.analytic != 0.0 && (self.analytic - other.slope).abs() < near;
        let coarser =
            estimates.windows(2).filter(|pair| pair[0].step() > best.step() && pair.iter().all(backs_analytic));
        match coarser.map(|pair| &pair[0]).min_by(|a, b| a.error().total_cmp(&b.error())) {
            Some(&other) if best.movement == 0.0 && self.agrees(&other) => unless_noisy(other),
            Some(&other) => self.conclude(Some(Reason::Noise), other),
            None if best.movement == 0.0 && self.may_be_a_tread(estimates) => self.conclude(Some(Reason::Noise), best),
            None => {
                let finest = estimates.iter().rfind(|estimate| !self.agrees(estimate)).unwrap_or(&best).steps;
                Judgement { finest, ..self.conclude(Some(Reason::Mismatch), best) }
            }
        }
    }
}

/// Whether known rounding accounts for all the error that shows.
fn is_quiet(estimate: &Estimate) -> bool {
    estimate.residual <= 2.0 * estimate.rounding
}

/// Whether the gap between the one-sided slopes holds over three steps, and no smaller step closes it.
fn has_kink(estimates: &[Estimate]) -> bool {
    (0..estimates.len().saturating_sub(2)).any(|i| {
        let bend = estimates[i].bend;
        let holds = |other: &Estimate| (other.bend - bend).abs() <= 0.25 * bend.abs() + 2.0 * other.rounding;
        bend.abs() > MARGIN * estimates[i + 2].rounding && estimates[i + 1..].iter().all(holds)
    })
}

/// Whether the values stay the same distance away as the steps shrink to nothing.
fn has_jump(estimates: &[Estimate]) -> bool {
    estimates.last_chunk::<4>().is_some_and(|last| {
        let gap = last[3].movement;
        !is_quiet(&last[3]) && last.iter().all(|estimate| (estimate.movement - gap).abs() < 0.1 * gap)
    })
}

/// Whatever a smaller step could not explain in the values is noise at the larger ones too.
fn spread_noise(estimates: &mut [Estimate], exhausted: bool) {
    let unexplained = |estimate: &Estimate| estimate.residual * estimate.step();
    // If the ladder ended before the noise was understood, the last residual alone may be small by chance.
    let samples = if exhausted { 3 } else { 1 };
    let mut noise = estimates.iter().rev().take(samples).map(unexplained).fold(0.0, f64::max);
    for estimate in estimates.iter_mut().rev() {
        noise = noise.max(unexplained(estimate));
        estimate.residual = noise / estimate.step();
    }
}
