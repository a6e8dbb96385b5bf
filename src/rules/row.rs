//! What a row of the rule table is, and the macros that read one.

use super::{Compiled, Number};
use crate::num::{Cx, Lanes};

/// How a rule extends to complex numbers.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Domain {
    /// It does not.
    Real,
    /// As a holomorphic function: a cotangent is multiplied by the conjugate of the slope.
    Holomorphic,
    /// As a function that is not holomorphic, and states its pullback.
    General,
    /// Like `General`, with a real result.
    ToReal,
    /// The result is always complex, and a real argument arrives with a zero imaginary part.
    ToComplex,
}

/// An elementwise function of `N` arguments, with its derivative.
pub trait Rule<const N: usize>: Copy + Send + Sync + 'static {
    /// The name in formulas and error messages.
    const NAME: &'static str;
    /// How it extends to complex numbers.
    const DOMAIN: Domain;
    /// The time of one element, in units of an addition. It decides when threads pay.
    #[doc(hidden)]
    const COST: usize = 1;
    /// Whether the real pullback reads the arguments.
    #[doc(hidden)]
    const READS_INPUT: bool = true;
    /// Whether the real pullback reads the result.
    #[doc(hidden)]
    const READS_OUTPUT: bool = true;
    /// Whether the complex pullback reads the arguments, and whether it reads the result.
    #[doc(hidden)]
    const COMPLEX_READS: (bool, bool) = (Self::READS_INPUT, Self::READS_OUTPUT);
    /// Whether fast math has a cheaper `f32` kernel for it.
    const HAS_FAST_FORM: bool = false;
    /// Whether the value only copies, negates or chooses arguments, so that the checker need allow for no rounding.
    #[doc(hidden)]
    const IS_EXACT: bool = false;
    /// Whether the real function is flat between jumps.
    #[doc(hidden)]
    const IS_STAIRCASE: bool = false;
    /// A bit for each argument whose cotangent is that of the result, so that no kernel need run.
    #[doc(hidden)]
    const PASSES: u8 = 0;
    /// A bit for each argument that no sweep gives a cotangent, so that no backward loop need be built.
    #[doc(hidden)]
    const CONSTANTS: u8 = 0;

    /// The compiled loops. Not generic, so that they can be built once, in the crate that defines the rule.
    #[doc(hidden)]
    fn functors() -> &'static Compiled<N>;

    /// The value on real lanes.
    #[doc(hidden)]
    fn value<L: Lanes>(_x: [L; N]) -> L {
        unreachable!("{} has no real form", Self::NAME)
    }

    /// The value on complex lanes.
    #[doc(hidden)]
    fn complex_value<L: Lanes>(_z: [Cx<L>; N]) -> Cx<L> {
        panic!("{} is not defined for complex numbers", Self::NAME)
    }

    /// The partial derivative by argument `which`, at real `x` with result `y`.
    #[doc(hidden)]
    #[inline(always)]
    fn slope<R: Number>(which: usize, x: [R; N], y: R) -> R {
        Self::pullback(which, x, y, y.lit(1.0))
    }

    /// The complex derivative of a holomorphic rule.
    #[doc(hidden)]
    #[inline(always)]
    fn complex_slope<R: Number>(which: usize, z: [R; N], y: R) -> R {
        Self::slope(which, z, y)
    }

    /// The share of the cotangent `g` that goes to real argument `which`.
    #[doc(hidden)]
    #[inline(always)]
    fn pullback<R: Number>(which: usize, x: [R; N], y: R, g: R) -> R {
        Self::slope(which, x, y) * g
    }

    /// The share of the cotangent `g` that goes to complex argument `which`.
    #[doc(hidden)]
    #[inline(always)]
    fn complex_pullback<R: Number>(which: usize, z: [R; N], y: R, g: R) -> R {
        Self::complex_slope(which, z, y).conj() * g
    }

    /// Whichever of the two pullbacks suits the numbers.
    #[doc(hidden)]
    #[inline(always)]
    fn pullback_in_any_domain<R: Number>(which: usize, x: [R; N], y: R, g: R) -> R {
        let mut complex = y.is_complex();
        for arg in x {
            complex |= arg.is_complex();
        }
        if complex { Self::complex_pullback(which, x, y, g) } else { Self::pullback(which, x, y, g) }
    }
}

/// Turns one line of a row into items of its [`Rule`]. Each line gives one expression for each argument.
#[doc(hidden)]
#[macro_export]
macro_rules! __rule_line {
    (cost() = $cost:expr) => { const COST: usize = $cost; };
    (fast() = $fast:expr) => { const HAS_FAST_FORM: bool = $fast; };
    (exact() = $exact:expr) => { const IS_EXACT: bool = $exact; };
    (staircase() = $staircase:expr) => { const IS_STAIRCASE: bool = $staircase; };
    (passes() = $passes:expr) => { const PASSES: u8 = $passes; };
    (constants() = $constants:expr) => { const CONSTANTS: u8 = $constants; };
    (value($($x:tt),+) = $body:expr) => {
        #[inline(always)]
        fn value<L: $crate::rules::Lanes>([$($x),+]: [L; $crate::__rule_line!(@count $($x)+)]) -> L { $body }
    };
    (complex($($z:tt),+) = $body:expr) => {
        #[inline(always)]
        fn complex_value<L: $crate::rules::Lanes>(
            [$($z),+]: [$crate::rules::Cx<L>; $crate::__rule_line!(@count $($z)+)],
        ) -> $crate::rules::Cx<L> { $body }
    };
    (slope($($x:tt),+ => $y:tt) = $($body:expr),+) => {
        $crate::__rule_line!(@reads [$($x)+] $y);
        $crate::__rule_line!(@partials slope [$($x)+] [$y] $($body),+);
    };
    (pullback($($x:tt),+ => $y:tt, $g:tt) = $($body:expr),+) => {
        $crate::__rule_line!(@reads [$($x)+] $y);
        $crate::__rule_line!(@partials pullback [$($x)+] [$y $g] $($body),+);
    };
    (complex_slope($($z:tt),+ => $y:tt) = $($body:expr),+) => {
        $crate::__rule_line!(@complex_reads [$($z)+] $y);
        $crate::__rule_line!(@partials complex_slope [$($z)+] [$y] $($body),+);
    };
    (complex_pullback($($z:tt),+ => $y:tt, $g:tt) = $($body:expr),+) => {
        $crate::__rule_line!(@complex_reads [$($z)+] $y);
        $crate::__rule_line!(@partials complex_pullback [$($z)+] [$y $g] $($body),+);
    };

    (@partials $method:ident [$($x:tt)+] [$($rest:tt)+] $($body:expr),+) => {
        #[inline(always)]
        fn $method<R: $crate::rules::Number>(
            _which: usize, [$($x),+]: [R; $crate::__rule_line!(@count $($x)+)], $($rest: R),+
        ) -> R { $crate::__rule_line!(@nth _which, 0, $($body),+) }
    };
    (@nth $which:ident, $n:expr, $last:expr) => { $last };
    (@nth $which:ident, $n:expr, $first:expr, $($rest:expr),+) => {
        if $which == $n { $first } else { $crate::__rule_line!(@nth $which, $n + 1, $($rest),+) }
    };
    (@reads [$($x:tt)+] $y:tt) => {
        const READS_INPUT: bool = $($crate::__rule_line!(@named $x))||+;
        const READS_OUTPUT: bool = $crate::__rule_line!(@named $y);
    };
    (@complex_reads [$($z:tt)+] $y:tt) => {
        const COMPLEX_READS: (bool, bool) = ($($crate::__rule_line!(@named $z))||+, $crate::__rule_line!(@named $y));
    };
    (@named _) => { false };
    (@named $name:tt) => { true };
    (@count $a:tt) => { 1 };
    (@count $a:tt $b:tt) => { 2 };
    (@count $a:tt $b:tt $c:tt) => { 3 };
    (@functors $Rule:ident, $N:expr) => {
        fn functors() -> &'static $crate::rules::Compiled<{ $N }> {
            static FUNCTORS: $crate::rules::Compiled<{ $N }> = $crate::rules::Compiled::of::<$Rule>();
            &FUNCTORS
        }
    };
    // A crate compiles an inline function, and the loops that its constant names, only if it calls it.
    (@functors $Rule:ident, $N:expr, demand) => {
        #[inline]
        fn functors() -> &'static $crate::rules::Compiled<{ $N }> {
            const { &$crate::rules::Compiled::of::<$Rule>() }
        }
    };
}

/// Defines a table of rules. A row reads
///
/// ```text
/// /// The documentation of the type and of its methods.
/// Type = method(arguments) "name in formulas", Domain {
///     cost() = 3;                              // optional
///     fast() = true;                           // optional, like exact(), staircase(), passes() and constants()
///     value(x) = ..;                           // on real lanes
///     slope(x => y) = ..;                      // or pullback(x => y, g); a `_` is not loaded
///     complex(z) = ..;                         // on complex lanes
///     complex_slope(z => y) = ..;              // if not `slope`; or complex_pullback(z => y, g)
/// }
/// ```
///
/// With `on demand` after the domain, the row's loops are compiled in the crates that use it, and not in this one.
///
/// It also defines the macro `$table!(then)`, which hands the rows' headings to `then!`. That is how
/// [`Number`] and, floors above, `Var` get a method for each row.
macro_rules! scalar_rules {
    ($([$table:ident])? $($(#[$doc:meta])* $Rule:ident = $method:ident($($arg:ident),+) $name:literal, $domain:ident
    $(on $demand:ident)? {
        $($line:ident $parameters:tt = $($body:expr),+;)+
    })+) => {
        // A module each, so that the compiler builds the rows' kernels in parallel.
        mod types {$(
            pub mod $method {
                $(#[$doc])*
                #[derive(Clone, Copy, Debug, Default)]
                pub struct $Rule;
            }
        )+}
        $(
            pub use types::$method::$Rule;

            impl $crate::rules::Rule<{ $crate::__rule_line!(@count $($arg)+) }> for $Rule {
                const NAME: &'static str = $name;
                const DOMAIN: $crate::rules::Domain = $crate::rules::Domain::$domain;
                $crate::__rule_line!(@functors $Rule, $crate::__rule_line!(@count $($arg)+) $(, $demand)?);
                $($crate::__rule_line!($line $parameters = $($body),+);)+
            }
        )+
        $crate::rules::row::scalar_rules!(@headings [$($table)?] $($(#[$doc])* $Rule $method($($arg),+) $domain;)+);
    };
    (@headings [] $($headings:tt)*) => {};
    (@headings [$table:ident] $($headings:tt)*) => {
        macro_rules! $table {
            ($then:ident) => { $then! { $($headings)* } };
        }
        pub(crate) use $table;
    };
}
pub(super) use scalar_rules;
