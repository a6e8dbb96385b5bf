//! Functions of two arguments.

use std::f64::consts::LOG2_E;

use super::helpers::{Cosine, OverLength, OverSquares, PowSlope, TimesI, helper};
use crate::num::{Arithmetic, Cx, complex, real, select};
use crate::rules::Number;
use crate::rules::row::scalar_rules;

/// `g` where the mask holds, else 0.
#[inline(always)]
pub(super) fn only<A: Arithmetic>(mask: A::Mask, g: A) -> A {
    select(mask, g, g.lit(0.0))
}

/// `slope`, but NaN where there is none.
#[inline(always)]
fn unless<A: Arithmetic>(undefined: A::Mask, slope: A) -> A {
    select(undefined, slope.lit(f64::NAN), slope)
}

/// The share of `g` that goes to `z` from a length `y` of which it is a component.
#[inline(always)]
fn along<R: Number>(z: R, y: R, g: R) -> R {
    helper(OverLength, [z, y]) * g.real()
}

/// `a - b`, but 0 between equal infinities.
#[inline(always)]
fn gap<A: Arithmetic>(a: A, b: A) -> A {
    only(!(a.equals(b) & (a - b).is_nan()), a - b)
}

scalar_rules! {
    [binary_rows]

    /// `a * b`, but 0 if either factor is 0, even when the other is infinite or NaN. Its derivatives are those of `*`.
    Mul0 = mul0(a, b) "mul0", Holomorphic {
        value(a, b) = real::mul0(a, b);
        slope(a, b => _) = b, a;
        complex(a, b) = complex::mul0(a, b);
    }
    /// `xᵖ`. A negative real `x` needs a whole `p`; the complex power is `exp(p ln x)`.
    ///
    /// At `x = 0` the derivative by `x` is its limit, and that by `p` is 0 for `p > 0` and else NaN.
    #[doc(alias = "powf")]
    Pow = pow(x, p) "pow", Holomorphic {
        cost() = 16;
        value(x, p) = real::pow(x, p);
        slope(x, p => y) = helper(PowSlope, [x, p, y]), unless(x.equals(0.0) & p.le(0.0), y.mul0(x.abs().ln()));
        complex(z, p) = complex::pow(z, p);
        complex_slope(z, p => y) = helper(PowSlope, [z, p, y]), unless(z.equals(0.0) & p.le(0.0), y.mul0(z.ln()));
    }
    /// The angle of the point `(b, a)`, from `-π` to `π`. The gradient at the origin is 0.
    Atan2 = atan2(a, b) "atan2", Real {
        cost() = 6;
        value(a, b) = real::atan2(a, b);
        slope(a, b => _) = helper(OverSquares, [b, a]), -helper(OverSquares, [a, b]);
    }
    /// `√(|a|² + |b|²)`, with no overflow on the way. At the origin the gradient is 0, and second derivatives are NaN.
    Hypot = hypot(a, b) "hypot", ToReal {
        cost() = 3;
        value(a, b) = real::hypot(a, b);
        slope(a, b => _) = helper(Cosine, [a, b]), helper(Cosine, [b, a]);
        complex(a, b) = Cx::from_real(real::hypot(real::hypot(a.re, a.im), real::hypot(b.re, b.im)));
        complex_pullback(a, b => y, g) = along(a, y, g), along(b, y, g);
    }
    /// The remainder of `a / b` with the sign of `a`, as Rust's `%`. Both derivatives are NaN where it jumps.
    Rem = rem(a, b) "rem", Real {
        cost() = 3;
        value(a, b) = real::rem(a, b);
        slope(a, b => y) = unless(y.equals(0.0) & !a.equals(0.0), y.lit(1.0)),
            unless(y.equals(0.0) & !a.equals(0.0), ((y - a) / b).round());
    }
    /// The greater, or NaN if either is. On a tie the gradient goes to the second.
    Maximum = maximum(a, b) "maximum", Real {
        exact() = true;
        value(a, b) = select(a.gt(b) | a.is_nan(), a, b);
        pullback(a, b => _, g) = only(a.gt(b) | a.is_nan(), g), only(!(a.gt(b) | a.is_nan()), g);
    }
    /// The lesser, or NaN if either is. On a tie the gradient goes to the first.
    Minimum = minimum(a, b) "minimum", Real {
        exact() = true;
        value(a, b) = select(a.le(b) | a.is_nan(), a, b);
        pullback(a, b => _, g) = only(a.le(b) | a.is_nan(), g), only(!(a.le(b) | a.is_nan()), g);
    }
    /// `ln(eᵃ + eᵇ)`, with no overflow on the way. Equal arguments share the gradient evenly, even infinite ones.
    LogAddExp = logaddexp(a, b) "logaddexp", Real {
        cost() = 5;
        // Unlike `exp`, `exp2` keeps a subnormal result, which counts beside a tiny maximum.
        value(a, b) = Maximum::value([a, b]) + real::ln_1p(real::exp2(gap(a, b).abs() * -LOG2_E));
        slope(a, b => _) = gap(a, b).sigmoid(), gap(b, a).sigmoid();
    }
    /// `re + i im`, from two real numbers.
    Rectangular = complex(re, im) "complex", ToComplex {
        exact() = true;
        complex(re, im) = Cx::new(re.re, im.re);
        complex_pullback(_, _ => _, g) = g.real(), g.imag();
    }
    /// `r exp(i θ)`, from two real numbers. It is NaN for a negative or NaN `r`.
    Polar = polar(r, theta) "polar", ToComplex {
        cost() = 3;
        complex(r, theta) = complex::polar(r.re, theta.re);
        complex_pullback(_, theta => y, g) =
            (theta.lit(1.0).polar(-theta) * g).real(), (helper(TimesI, [y]).conj() * g).real();
    }
}
