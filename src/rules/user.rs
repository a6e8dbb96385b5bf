//! Users' own elementwise functions.

use super::table::helpers::{TimesI, helper};
use super::{Dual, Number, Rule};

/// Defines elementwise functions of one or two arguments. Each becomes a unit struct that is a
/// [`Rule`](crate::rules::Rule), with a vectorized forward loop and a fused backward loop.
///
/// The formula is written on [`Number`](crate::rules::Number), with constants to the right of an operator. Its
/// derivatives come from [`Dual`](crate::rules::Dual), unless a `slope` line states them, one for each argument, in
/// terms of the arguments and of the result, which the line names.
///
/// A function takes real numbers only, unless `for complex` follows its arguments. A `slope` stated for a complex
/// function says that it is holomorphic.
///
/// ```
/// use wengert::rules::frule;
///
/// wengert::elementwise! {
///     /// A cheap squashing function.
///     pub Softsign(x) for complex = x / (x.abs() + 1.0);
///     LogAddExp(a, b) = a.maximum(b) + (-(a - b).abs()).exp().ln_1p(),
///         slope(y) = (a - y).exp(), (b - y).exp();
/// }
///
/// assert_eq!(frule(Softsign, [1.0], [1.0]), (0.5, 0.25));
/// assert_eq!(frule(LogAddExp, [0.0, f64::NEG_INFINITY], [1.0, 1.0]), (0.0, 1.0));
/// ```
///
/// A function of your own that the formula calls must be `#[inline(always)]`, or it runs many times slower.
#[macro_export]
macro_rules! elementwise {
    ($(
        $(#[$attribute:meta])* $visibility:vis $Rule:ident($($x:ident),+) $(for $complex:ident)? = $formula:expr
        $(, slope($y:pat) = $($slope:expr),+)?;
    )+) => {$(
        $(#[$attribute])*
        #[derive(Clone, Copy, Debug, Default)]
        $visibility struct $Rule;

        const _: () = {
            const ARITY: usize = $crate::__rule_line!(@count $($x)+);
            $crate::__user_rule!($Rule, ARITY, [$($x),+], $formula, [$($complex)?], [$($y, $($slope),+)?]);
        };
    )+};
}

/// The trait implementations behind [`elementwise!`].
#[doc(hidden)]
#[macro_export]
macro_rules! __user_rule {
    ($Rule:ident, $N:ident, $x:tt, $formula:expr, $complex:tt, $stated:tt) => {
        impl $crate::rules::Formula<$N> for $Rule {
            #[inline(always)]
            fn formula<R: $crate::rules::Number>($x: [R; $N]) -> R { $formula }
        }

        impl $crate::rules::Rule<$N> for $Rule {
            const NAME: &'static str = stringify!($Rule);
            const COST: usize = 6;
            $crate::__rule_line!(@functors $Rule, $N);

            #[inline(always)]
            fn value<L: $crate::rules::Lanes>(x: [L; $N]) -> L { <Self as $crate::rules::Formula<$N>>::formula(x) }

            $crate::__user_rule!(@slope $N, $x, $stated);
            $crate::__user_rule!(@complex $N, $complex, $stated);
        }
    };

    (@slope $N:ident, $x:tt, []) => {
        const READS_OUTPUT: bool = false;
        #[inline(always)]
        fn slope<R: $crate::rules::Number>(which: usize, x: [R; $N], _: R) -> R {
            <Self as $crate::rules::Formula<$N>>::rate(which, x, x[which].lit(1.0))
        }
    };
    (@slope $N:ident, $x:tt, [$y:pat, $($slope:expr),+]) => {
        #[inline(always)]
        #[allow(unused_variables)]
        fn slope<R: $crate::rules::Number>(which: usize, $x: [R; $N], $y: R) -> R {
            const { assert!([$(stringify!($slope)),+].len() == $N, "state one slope for each argument") };
            $crate::__rule_line!(@nth which, 0, $($slope),+)
        }
    };

    (@complex $N:ident, [], $stated:tt) => { const DOMAIN: $crate::rules::Domain = $crate::rules::Domain::Real; };
    (@complex $N:ident, [complex], $stated:tt) => {
        #[inline(always)]
        fn complex_value<L: $crate::rules::Lanes>(z: [$crate::rules::Cx<L>; $N]) -> $crate::rules::Cx<L> {
            <Self as $crate::rules::Formula<$N>>::formula(z)
        }
        $crate::__user_rule!(@complex_pullback $N, $stated);
    };
    (@complex_pullback $N:ident, []) => {
        const DOMAIN: $crate::rules::Domain = $crate::rules::Domain::General;
        #[inline(always)]
        fn complex_pullback<R: $crate::rules::Number>(which: usize, z: [R; $N], _: R, g: R) -> R {
            <Self as $crate::rules::Formula<$N>>::transposed(which, z, g)
        }
    };
    (@complex_pullback $N:ident, $stated:tt) => {
        const DOMAIN: $crate::rules::Domain = $crate::rules::Domain::Holomorphic;
    };
}

/// A rule that is a composition of others, and so has derivatives without stating any.
#[doc(hidden)]
pub trait Formula<const N: usize>: Rule<N> {
    /// The value.
    fn formula<R: Number>(x: [R; N]) -> R;

    /// How fast the value moves when argument `which` moves at `tangent`.
    #[inline(always)]
    fn rate<R: Number>(which: usize, x: [R; N], tangent: R) -> R {
        let mut args = [Dual::constant(x[0]); N];
        for i in 0..N {
            args[i] = if i == which { Dual::moving(x[i], tangent) } else { Dual::constant(x[i]) };
        }
        Self::formula(args).tangent()
    }

    /// The complex pullback, from the rates along the real and the imaginary axis.
    #[inline(always)]
    fn transposed<R: Number>(which: usize, z: [R; N], g: R) -> R {
        let one = z[which].lit(1.0);
        let (along_re, along_im) = (Self::rate(which, z, one), Self::rate(which, z, helper(TimesI, [one])));
        (along_re.conj() * g).real().complex((along_im.conj() * g).real())
    }
}
