//! Roots, exponentials, logarithms and the error function.

use std::f64::consts::{LN_2, LN_10, LOG2_E, LOG10_E};

use super::helpers::{ErfSlope, helper};
use crate::num::{complex, real};
use crate::rules::row::scalar_rules;

scalar_rules! {
    [elementary_rows]

    /// `x²`.
    Square = square(x) "square", Holomorphic {
        value(x) = x * x;
        slope(x => _) = x * 2.0;
        complex(z) = complex::square(z);
    }
    /// `1 / x`.
    #[doc(alias = "reciprocal")]
    Recip = recip(x) "recip", Holomorphic {
        cost() = 2;
        value(x) = x.lit(1.0) / x;
        slope(_ => y) = -y.square();
        complex(z) = complex::recip(z);
    }
    /// The square root. Its slope at 0 is `+inf`. The complex one is cut along the negative real axis.
    Sqrt = sqrt(x) "sqrt", Holomorphic {
        cost() = 2;
        value(x) = x.sqrt();
        slope(_ => y) = (y + y + 0.0).recip(); // the sum turns -0 into 0
        complex(z) = complex::sqrt(z);
    }
    /// `1 / √x`.
    Rsqrt = rsqrt(x) "rsqrt", Holomorphic {
        cost() = 3;
        value(x) = x.lit(1.0) / x.sqrt();
        slope(x => y) = y * -0.5 / x;
        complex(z) = complex::rsqrt(z);
    }
    /// The real cube root. Its slope at 0 is `+inf`.
    Cbrt = cbrt(x) "cbrt", Real {
        cost() = 6;
        value(x) = real::cbrt(x);
        slope(_ => y) = (y.square() * 3.0).recip();
    }

    /// `eˣ`. A real result below the normal range is 0.
    Exp = exp(x) "exp", Holomorphic {
        cost() = 3;
        fast() = true;
        value(x) = real::exp(x);
        slope(_ => y) = y;
        complex(z) = complex::exp(z);
    }
    /// `2ˣ`.
    Exp2 = exp2(x) "exp2", Holomorphic {
        cost() = 3;
        value(x) = real::exp2(x);
        slope(_ => y) = y * LN_2;
        complex(z) = complex::exp(z * LN_2);
    }
    /// `10ˣ`.
    Exp10 = exp10(x) "exp10", Holomorphic {
        cost() = 3;
        value(x) = real::exp10(x);
        slope(_ => y) = y * LN_10;
        complex(z) = complex::exp(z * LN_10);
    }
    /// `eˣ - 1`, accurate near 0.
    #[doc(alias = "expm1")]
    ExpM1 = exp_m1(x) "expm1", Holomorphic {
        cost() = 4;
        value(x) = real::exp_m1(x);
        slope(x => _) = x.exp(); // y + 1 cancels for x << 0
        complex(z) = complex::exp_m1(z);
    }
    /// The natural logarithm. The complex one is cut along the negative real axis.
    #[doc(alias = "log")]
    Ln = ln(x) "log", Holomorphic {
        cost() = 4;
        value(x) = real::ln(x);
        slope(x => _) = x.recip();
        complex(z) = complex::ln(z);
    }
    /// The logarithm to base 2.
    Log2 = log2(x) "log2", Holomorphic {
        cost() = 4;
        value(x) = real::log2(x);
        slope(x => _) = x.lit(LOG2_E) / x;
        complex(z) = complex::ln(z) * LOG2_E;
    }
    /// The logarithm to base 10.
    Log10 = log10(x) "log10", Holomorphic {
        cost() = 4;
        value(x) = real::log10(x);
        slope(x => _) = x.lit(LOG10_E) / x;
        complex(z) = complex::ln(z) * LOG10_E;
    }
    /// `ln(1 + x)`, accurate near 0.
    #[doc(alias = "log1p")]
    Ln1p = ln_1p(x) "log1p", Holomorphic {
        cost() = 4;
        value(x) = real::ln_1p(x);
        slope(x => _) = (x + 1.0).recip();
        complex(z) = complex::ln_1p(z);
    }

    /// The error function, `2/√π ∫₀ˣ exp(-t²) dt`.
    Erf = erf(x) "erf", Real {
        cost() = 5;
        fast() = true;
        value(x) = real::erf(x);
        slope(x => _) = helper(ErfSlope, [x]);
    }
    /// `1 - erf x`, accurate for large `x`.
    Erfc = erfc(x) "erfc", Real {
        cost() = 6;
        fast() = true;
        value(x) = real::erfc(x);
        slope(x => _) = -helper(ErfSlope, [x]);
    }
}
