//! Sums along a row in blocks, so that the error grows slowly with its length.

use crate::num::{HostLanes, Lanes, Stored, Twin, load_widened};

/// After how many runs each level of [`Partials`] but the last is added to the next.
const CARRIES: [usize; 2] = [16, 512];

/// The floats in a run, which are summed one vector after another.
pub const fn run_len<L: HostLanes>() -> usize {
    if L::LEN < 8 { 32 * L::LEN } else { 256 }
}

/// `N` sums of runs, of blocks of runs, and of blocks of those.
pub struct Partials<L, const N: usize> {
    levels: [[L; N]; 3],
    runs: usize,
}

impl<L: HostLanes, const N: usize> Partials<L, N> {
    #[inline(always)]
    pub fn new(zero: L) -> Self {
        Self { levels: [[zero; N]; 3], runs: 0 }
    }

    /// Takes in a run. After the last it returns the totals.
    #[inline(always)]
    pub fn add(&mut self, mut sums: [L; N], is_last: bool) -> Option<[L; N]> {
        self.runs += 1;
        for (level, partial) in self.levels.iter_mut().enumerate() {
            for (sum, partial) in sums.iter_mut().zip(&mut *partial) {
                (*sum, *partial) = (*partial + *sum, sum.lit(0.0));
            }
            if !is_last && !CARRIES.get(level).is_some_and(|&runs| self.runs.is_multiple_of(runs)) {
                *partial = sums;
                return None;
            }
        }
        Some(sums)
    }
}

/// Sums `$N` terms over a row of `$len` floats, as vectors of `$L`. `$body` adds those at `$at` to `$sums`.
macro_rules! blocked_sums {
    ($L:ty, $zero:expr, $len:expr, $N:literal, |$at:ident, $sums:ident| $body:expr) => {{
        use $crate::device::cpu::vector::sum::{Partials, run_len};
        let run = const { run_len::<$L>() };
        let (len, mut partials, mut first): (usize, _, usize) = ($len, Partials::new($zero), 0);
        loop {
            let mut $sums = [$zero; $N];
            $crate::device::cpu::vector::rows::for_vectors!($L, run.min(len - first), |at| {
                let $at = at.plus(first);
                $body
            });
            first += run;
            if len <= run {
                break $sums;
            }
            if let Some(totals) = partials.add($sums, first >= len) {
                break totals;
            }
        }
    }};
}
pub(crate) use blocked_sums;

/// The dot product of two rows of one length, which may be of a half type, with its lanes not yet summed.
#[inline(always)]
pub fn dot<L: HostLanes, S: Stored>(zero: L, a: &[S], b: &[S]) -> L {
    #[inline(always)]
    fn load<L: HostLanes, S: Stored>(zero: L, from: &[S]) -> Twin<L> {
        Twin(load_widened(zero, from), load_widened(zero, &from[from.len().min(L::LEN)..]))
    }
    let [total] = blocked_sums!(Twin<L>, Twin(zero, zero), a.len(), 1, |at, sums| {
        sums[0] = load(zero, at.of(a)).quick_mul_add(load(zero, at.of(b)), sums[0]);
    });
    total.0 + total.1
}
