//! Hands the rare lanes that a vector formula cannot take to a scalar function.

use super::{Lanes, Stored, select};

/// `usual`, except that the lanes that are not `ordinary` come from a scalar function of `args`, in `f64`.
#[inline(always)]
pub fn with_fallback<L: Lanes, const N: usize, const M: usize>(
    usual: [L; M],
    ordinary: L::Mask,
    args: [L; N],
    rare: fn([f64; N]) -> [f64; M],
) -> [L; M] {
    #[cold]
    #[inline(never)]
    fn each_lane<L: Lanes, const N: usize, const M: usize>(
        (results, ordinary, args): &mut ([L; M], L, [L; N]),
        rare: fn([f64; N]) -> [f64; M],
    ) {
        // Plain loops, since iterator adapters would be built anew for each kind of lane.
        for lane in 0..L::LEN {
            if ordinary.lane(lane).as_f64() != 0.0 {
                continue;
            }
            let mut at = [0.0; N];
            for i in 0..N {
                at[i] = args[i].lane(lane).as_f64();
            }
            let values = rare(at);
            for i in 0..M {
                *results[i].lane(lane) = Stored::of(values[i]);
            }
        }
    }

    if L::all(ordinary) {
        return usual;
    }
    let mut spilled = (usual, select(ordinary, args[0].lit(1.0), args[0].lit(0.0)), args);
    each_lane(&mut spilled, rare);
    spilled.0
}

/// [`with_fallback`] for one real result.
macro_rules! real_fallback {
    ($usual:expr, if $ordinary:expr, else |$($arg:ident),+| $rare:expr) => {
        $crate::num::fallback::with_fallback([$usual], $ordinary, [$($arg),+], |[$($arg),+]| [$rare])[0]
    };
}
pub(super) use real_fallback;

/// [`with_fallback`] for a complex result, with the function of this name in the module `rare`, which must be in scope.
macro_rules! complex_fallback {
    ($usual:expr, if $ordinary:expr, else $rare:ident($z:ident $(, $w:ident)?)) => {{
        let (usual, args) = ($usual, [$z.re, $z.im $(, $w.re, $w.im)?]);
        let [re, im] = $crate::num::fallback::with_fallback([usual.re, usual.im], $ordinary, args, rare::$rare);
        Cx::new(re, im)
    }};
}
pub(super) use complex_fallback;
