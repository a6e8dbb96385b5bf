//! Hands the rare lanes that a vector formula cannot take to a scalar function, or in a shader to a second formula.
//!
//! The macros need the type of the lanes to be called `L`.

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

/// [`with_fallback`] for one real result. The rare lanes go either to the C library, and in a shader to the formula
/// after `or`, or else to a function that is written for both.
macro_rules! real_fallback {
    ($usual:expr, if $ordinary:expr, else |$($arg:ident),+| $on_host:expr, or $in_shader:expr) => {{
        let (usual, ordinary) = ([$usual], $ordinary);
        let [result] = if const { L::IN_SHADER } {
            L::patch(usual, ordinary, move || [$in_shader])
        } else {
            $crate::num::fallback::with_fallback(usual, ordinary, [$($arg),+], |[$($arg),+]| [$on_host])
        };
        result
    }};
    ($usual:expr, if $ordinary:expr, else $rare:ident($($arg:ident),+)) => {
        $crate::num::fallback::real_fallback!($usual, if $ordinary,
            else |$($arg),+| $rare($($crate::num::Plain::<f64>($arg)),+).0, or $rare($($arg),+))
    };
}
pub(super) use real_fallback;

/// [`with_fallback`] for a complex result, with the function of this name in the module `rare`, which must be in scope.
macro_rules! complex_fallback {
    ($usual:expr, if $ordinary:expr, else $rare:ident($($z:ident),+)) => {{
        let (usual, ordinary) = ($usual, $ordinary);
        let [re, im] = if const { L::IN_SHADER } {
            L::patch([usual.re, usual.im], ordinary, move || rare::$rare($($z),+).parts())
        } else {
            fn on_host(parts: [f64; 2 * [$(stringify!($z)),+].len()]) -> [f64; 2] {
                let mut parts = &parts[..];
                $(let $z = rare::take_number(&mut parts);)+
                let Cx { re, im } = rare::$rare($($z),+);
                [re.0, im.0]
            }
            $crate::num::fallback::with_fallback([usual.re, usual.im], ordinary, [$($z.re, $z.im),+], on_host)
        };
        Cx::new(re, im)
    }};
}
pub(super) use complex_fallback;

// The next two are for the functions of rare arguments, whose `L` is one `f64` or a shader's.

/// A function of the C library, or in a shader the formula after `or`.
macro_rules! library {
    (|$x:ident $(, $other:ident)?| $on_host:expr, or $in_shader:expr) => {
        if const { L::IN_SHADER } {
            $in_shader
        } else {
            let value = |mut x: L| $crate::num::Stored::as_f64(*x.lane(0));
            $x.lit({
                let $x = value($x);
                $(let $other = value($other);)?
                $on_host
            })
        }
    };
}
pub(super) use library;

/// The value after the first mask that holds. The host computes no other.
macro_rules! cases {
    (_ => $last:expr $(,)?) => { $last };
    ($mask:expr => $value:expr, $($others:tt)+) => {{
        let (holds, value) = ($mask, || $value);
        if L::all(holds) {
            value()
        } else {
            let otherwise = $crate::num::fallback::cases!($($others)+);
            if const { L::IN_SHADER } { $crate::num::select(holds, value(), otherwise) } else { otherwise }
        }
    }};
}
pub(super) use cases;
