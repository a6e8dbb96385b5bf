//! Functions that take a number apart: its modulus, sign, real and imaginary parts, and whole part.

use std::f64::consts::PI;

use super::helpers::{Direction, TimesI, helper};
use crate::num::{Cx, complex, real, select};
use crate::rules::row::scalar_rules;

scalar_rules! {
    [part_rows]

    /// The absolute value, or modulus. Its slope at 0 is 0. The second derivatives of the complex one are NaN there.
    Abs = abs(x) "abs", ToReal {
        value(x) = x.abs();
        slope(x => _) = x.sign();
        complex(z) = Cx::from_real(real::hypot(z.re, z.im));
        complex_pullback(z => _, g) = helper(Direction, [z]) * g.real();
    }
    /// `|x|²`.
    Abs2 = abs2(x) "abs2", ToReal {
        value(x) = x * x;
        slope(x => _) = x * 2.0;
        complex(z) = Cx::from_real(complex::abs2(z));
        complex_pullback(z => _, g) = z * g.real() * 2.0;
    }
    /// The argument, from `-π` to `π`; of a real number, `π` if it is negative and else 0. The gradient at 0 is 0.
    Angle = angle(x) "angle", ToReal {
        cost() = 4;
        value(x) = select(x.lt(0.0), x.lit(PI), select(x.is_nan(), x, x.lit(0.0)));
        pullback(_ => _, g) = g.lit(0.0);
        complex(z) = Cx::from_real(complex::angle(z));
        complex_pullback(z => _, g) =
            select(z.equals(0.0), z.lit(0.0), helper(TimesI, [z.recip().conj()])) * g.real();
    }
    /// `x / |x|`, and 0 at 0. The gradient is 0 at 0 and for a real number.
    Sign = sign(x) "sign", General {
        staircase() = true;
        value(x) = select(x.abs().gt(0.0), x.lit(1.0).copysign(x), x);
        pullback(_ => _, g) = g.lit(0.0);
        complex(z) = complex::sign(z);
        complex_pullback(z => y, g) =
            select(z.equals(0.0), z.lit(0.0), helper(TimesI, [y]) * (g / z).imag());
    }
    /// The complex conjugate; a real number is its own.
    Conj = conj(x) "conj", General {
        exact() = true;
        value(x) = x;
        pullback(_ => _, g) = g;
        complex(z) = complex::conj(z);
        complex_pullback(_ => _, g) = g.conj();
    }
    /// The real part.
    Re = real(x) "real", ToReal {
        exact() = true;
        value(x) = x;
        pullback(_ => _, g) = g;
        complex(z) = Cx::from_real(z.re);
        complex_pullback(_ => _, g) = g.real();
    }
    /// The imaginary part; 0 for a real number.
    Im = imag(x) "imag", ToReal {
        exact() = true;
        value(x) = x.lit(0.0);
        pullback(_ => _, g) = g.lit(0.0);
        complex(z) = Cx::from_real(z.im);
        complex_pullback(_ => _, g) = helper(TimesI, [g.real()]);
    }
    /// The projection on the Riemann sphere: every complex infinity becomes `(inf, ±0)`, and a real one `inf`.
    Proj = proj(x) "proj", Holomorphic {
        value(x) = select(x.equals(f64::NEG_INFINITY), -x, x);
        pullback(_ => _, g) = g;
        complex(z) = complex::proj(z);
        complex_pullback(_ => _, g) = g;
    }

    /// The greatest whole number not above `x`. Its slope is 0.
    Floor = floor(x) "floor", Real {
        staircase() = true;
        value(x) = x.floor();
        pullback(_ => _, g) = g.lit(0.0);
    }
    /// The least whole number not below `x`. Its slope is 0.
    Ceil = ceil(x) "ceil", Real {
        staircase() = true;
        value(x) = x.ceil();
        pullback(_ => _, g) = g.lit(0.0);
    }
    /// The nearest whole number, and the even one on a tie, as in NumPy and PyTorch. Its slope is 0.
    Round = round(x) "round", Real {
        staircase() = true;
        value(x) = x.round_ties_even();
        pullback(_ => _, g) = g.lit(0.0);
    }
    /// The whole part, rounded towards 0. Its slope is 0.
    Trunc = trunc(x) "trunc", Real {
        staircase() = true;
        value(x) = x.trunc();
        pullback(_ => _, g) = g.lit(0.0);
    }
}
