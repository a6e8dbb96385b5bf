//! What Stirling's formulas leave of `ln Γ` and of `ψ`. Differences of these are small and accurate, where those of the
//! functions themselves cancel.

use super::coefficients::{BINET, DIGAMMA_LAG};
use super::control::patched;
use crate::num::lanes::out_of_line;
use crate::num::real::polynomial::Polynomial;
use crate::num::{Lanes, real};

/// `½ ln 2π`
pub const HALF_LN_TAU: f64 = 0.9189385332046728;

/// `(x - centre) / (x + centre)`, which takes all `x ≥ 0` to between -1 and 1.
#[inline(always)]
pub fn folded<L: Lanes>(x: L, centre: f64) -> L {
    x.lit(-2.0 * centre) / (x + centre) + 1.0
}

/// `a / (a + b)` for `a, b ≥ 0`, even if the sum overflows.
#[inline(always)]
pub fn share<L: Lanes>(a: L, b: L) -> L {
    a.lit(1.0) / (b / a + 1.0)
}

/// A function of `w ≥ 1` that falls as `1 / w`.
pub struct Remainder(Polynomial);

/// Binet's function, `ln Γ(w) - (w - ½) ln w + w - ½ ln 2π`.
pub const OF_LN_GAMMA: Remainder = Remainder(BINET);
/// `ln w - ψ(w)`
pub const OF_DIGAMMA: Remainder = Remainder(DIGAMMA_LAG);

impl Remainder {
    #[inline(always)]
    pub fn at<L: Lanes>(&self, w: L) -> L {
        self.0.at(folded(w - 1.0, 1.5)) / w
    }

    /// How much it falls from `w` to `w + step`, accurate however small the step.
    #[inline(always)]
    pub fn fall<L: Lanes>(&self, w: L, step: L) -> L {
        let (start, end) = (folded(w - 1.0, 1.5), folded(w - 1.0 + step, 1.5));
        let (value, slope) = self.0.with_secant(start, end);
        let rise = slope * 3.0 / (w + 0.5) * share(step, w + 0.5);
        value / w * share(step, w) - rise / (w + step)
    }
}

/// [`OF_LN_GAMMA`] for any positive `w`.
#[inline(always)]
pub fn binet<L: Lanes>(w: L) -> L {
    out_of_line!(w, {
        let is_small = w.lt(1.0);
        let shifted = OF_LN_GAMMA.at(L::select(is_small, w + 1.0, w));
        patched!(shifted, where is_small => shifted + (w + 0.5).mul_add(real::ln_1p(w) - real::ln(w), -1.0))
    })
}
