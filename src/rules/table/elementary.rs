//! Functions of one argument.

use crate::num::{Arithmetic, Cx, real};

use crate::rules::row::scalar_rules;

scalar_rules! {
    [elementary_rows]

    /// `x²`.
    Square = square(x) "square", Holomorphic {
        value(x) = x * x;
        slope(x => _) = x * 2.0;
        complex(z) = z * z;
    }
    /// `1 / x`.
    Recip = recip(x) "recip", Holomorphic {
        value(x) = x.lit(1.0) / x;
        slope(_ => y) = -y.square();
        complex(z) = z.lit(1.0) / z;
    }
    /// `eˣ`.
    Exp = exp(x) "exp", Real {
        cost() = 3;
        value(x) = real::exp(x);
        slope(_ => y) = y;
    }
    /// The natural logarithm.
    Ln = ln(x) "log", Real {
        cost() = 4;
        value(x) = real::ln(x);
        slope(x => _) = x.recip();
    }
    /// The complex conjugate; a real number is its own.
    Conj = conj(x) "conj", General {
        value(x) = x;
        pullback(_ => _, g) = g;
        complex(z) = Cx::new(z.re, -z.im);
        complex_pullback(_ => _, g) = g.conj();
    }
    /// The real part.
    Re = real(x) "real", ToReal {
        value(x) = x;
        pullback(_ => _, g) = g;
        complex(z) = Cx::from_real(z.re);
        complex_pullback(_ => _, g) = g.real();
    }
}
