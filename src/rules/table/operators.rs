//! The rules behind operators, comparisons and casts. None of them becomes a method.

use super::binary::only;
use crate::num::{Arithmetic, Cx, select};
use crate::rules::row::scalar_rules;

#[inline(always)]
fn truth<A: Arithmetic>(witness: A, mask: A::Mask) -> A {
    select(mask, witness.lit(1.0), witness.lit(0.0))
}

/// Where `low.maximum(x)` is `low`, and where the `minimum` of that and `high` is not `high`.
#[inline(always)]
fn clamped<A: Arithmetic>(x: A, low: A, high: A) -> [A::Mask; 2] {
    let is_raised = low.gt(x) | low.is_nan();
    let raised = select(is_raised, low, x);
    [is_raised, raised.le(high) | raised.is_nan()]
}

scalar_rules! {
    /// `-x`.
    Neg = neg(x) "neg", Holomorphic {
        exact() = true;
        value(x) = -x;
        pullback(_ => _, g) = -g;
        complex(z) = -z;
        complex_pullback(_ => _, g) = -g;
    }
    /// `a + b`.
    Add = add(a, b) "add", Holomorphic {
        passes() = 0b11;
        value(a, b) = a + b;
        pullback(_, _ => _, g) = g;
        complex(a, b) = a + b;
        complex_pullback(_, _ => _, g) = g;
    }
    /// `a - b`.
    Sub = sub(a, b) "sub", Holomorphic {
        passes() = 0b01;
        value(a, b) = a - b;
        pullback(_, _ => _, g) = g, -g;
        complex(a, b) = a - b;
        complex_pullback(_, _ => _, g) = g, -g;
    }
    /// `a * b`.
    Mul = mul(a, b) "mul", Holomorphic {
        value(a, b) = a * b;
        slope(a, b => _) = b, a;
        complex(a, b) = a * b;
    }
    /// `a * b + c`, rounded once.
    MulAdd = multiply_add(a, b, c) "mul_add", Real {
        passes() = 0b100;
        value(a, b, c) = a.mul_add(b, c);
        pullback(a, b, _ => _, g) = b * g, a * g, g;
    }
    /// `a / b`.
    Div = div(a, b) "div", Holomorphic {
        cost() = 2;
        value(a, b) = a / b;
        slope(_, b => y) = b.recip(), -y / b;
        complex(a, b) = a / b;
    }

    // A real operand `r` of a complex `z` is not promoted, which would lose signed zeros and infinities.
    /// `z + r`.
    AddReal = add_real(z, r) "add", ToComplex {
        passes() = 0b11;
        complex(z, r) = Cx::new(z.re + r.re, z.im);
        complex_pullback(_, _ => _, g) = g;
    }
    /// `z - r`.
    SubReal = sub_real(z, r) "sub", ToComplex {
        passes() = 0b01;
        complex(z, r) = Cx::new(z.re - r.re, z.im);
        complex_pullback(_, _ => _, g) = g, -g;
    }
    /// `r - z`.
    RealSub = real_sub(r, z) "sub", ToComplex {
        passes() = 0b01;
        complex(r, z) = Cx::new(r.re - z.re, -z.im);
        complex_pullback(_, _ => _, g) = g, -g;
    }
    /// `z * r`.
    MulReal = mul_real(z, r) "mul", ToComplex {
        complex(z, r) = Cx::new(z.re * r.re, z.im * r.re);
        complex_slope(z, r => _) = r, z;
    }
    /// `z / r`.
    DivReal = div_real(z, r) "div", ToComplex {
        cost() = 2;
        complex(z, r) = Cx::new(z.re / r.re, z.im / r.re);
        complex_slope(_, r => y) = R::apply::<DivReal, 2>([y.lit(1.0), r]), R::apply::<DivReal, 2>([-y, r]);
    }

    /// `x` itself: copies and casts.
    Identity = identity(x) "cast", Holomorphic {
        constants() = 0b1;
        value(x) = x;
        pullback(_ => _, g) = g;
        complex(z) = z;
        complex_pullback(_ => _, g) = g;
    }
    /// `yes` where `mask` is not 0, else `no`.
    Where = choose(mask, yes, no) "where", Holomorphic {
        constants() = 0b001;
        exact() = true;
        value(mask, yes, no) = select(mask.equals(0.0), no, yes);
        pullback(mask, _, _ => _, g) =
            g.lit(0.0), select(mask.equals(0.0), g.lit(0.0), g), select(mask.equals(0.0), g, g.lit(0.0));
        complex(mask, yes, no) = select(mask.equals(0.0), no, yes);
        complex_pullback(mask, yes, no => y, g) = g.lit(0.0),
            Self::pullback(1, [mask, yes, no], y, g), Self::pullback(2, [mask, yes, no], y, g);
    }
    /// `x` held between two bounds. On a bound the gradient goes to `x`.
    Clamp = clamp(x, low, high) "clamp", Real {
        exact() = true;
        value(x, low, high) = {
            let raised = select(low.gt(x), low, x);
            select(low.is_nan() | high.is_nan(), low + high, select(high.lt(raised), high, raised))
        };
        pullback(x, low, high => _, g) = only(!clamped(x, low, high)[0] & clamped(x, low, high)[1], g),
            only(clamped(x, low, high)[0] & clamped(x, low, high)[1], g), only(!clamped(x, low, high)[1], g);
    }
    /// 1 where `a < b`, else 0.
    Less = less(a, b) "less", Real {
        constants() = 0b11;
        value(a, b) = truth(a, a.lt(b));
        pullback(_, _ => _, g) = g.lit(0.0);
    }
    /// 1 where `a <= b`, else 0.
    LessOrEqual = less_or_equal(a, b) "less_or_equal", Real {
        constants() = 0b11;
        value(a, b) = truth(a, a.le(b));
        pullback(_, _ => _, g) = g.lit(0.0);
    }
    /// 1 where `a == b`, else 0.
    Equal = equal(a, b) "equal", ToReal {
        constants() = 0b11;
        value(a, b) = truth(a, a.equals(b));
        pullback(_, _ => _, g) = g.lit(0.0);
        complex(a, b) = truth(a, a.equals(b));
        complex_pullback(_, _ => _, g) = g.lit(0.0);
    }
}
