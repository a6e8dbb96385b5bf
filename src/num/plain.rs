//! One float as a [`Lanes`]: the portable fallback, and the carrier of the scalar rules.

use std::ops::{Add, Div, Mul, Neg, Sub};

use super::{Arithmetic, Float, HostLanes, Lanes, OrConstant, constant_operators, inlined};

/// A plain `f32` or `f64` that can run generic numerical code. It gives the same bits as a SIMD lane.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Plain<T, const FAST: bool = false>(pub T);

macro_rules! operators {
    ($($Op:ident $op:ident),*) => {$(
        impl<T: Float, const FAST: bool> $Op for Plain<T, FAST> {
            type Output = Self;
            #[inline(always)]
            fn $op(self, other: Self) -> Self {
                Self($Op::$op(self.0, other.0))
            }
        }
    )*};
}
operators!(Add add, Sub sub, Mul mul, Div div);
constant_operators!([T: Float, const FAST: bool] Plain<T, FAST>);

impl<T: Float, const FAST: bool> Neg for Plain<T, FAST> {
    type Output = Self;
    #[inline(always)]
    fn neg(self) -> Self {
        Self(-self.0)
    }
}

impl<T: Float, const FAST: bool> Arithmetic for Plain<T, FAST> {
    type Mask = bool;
    inlined! {
        lit(self, value: f64) -> Self = Self(T::of(value));
        is_single(self) -> bool = T::SINGLE;
        lt(self, other: impl OrConstant<Self>) -> bool = self.0 < other.like(self).0;
        le(self, other: impl OrConstant<Self>) -> bool = self.0 <= other.like(self).0;
        equals(self, other: impl OrConstant<Self>) -> bool = self.0 == other.like(self).0;
        select(mask: bool, yes: Self, no: Self) -> Self = if mask { yes } else { no };
        mul_add(self, factor: impl OrConstant<Self>, term: impl OrConstant<Self>) -> Self =
            Self(self.0.mul_add(factor.like(self).0, term.like(self).0));
    }
}

impl<T: Float, const FAST: bool> Lanes for Plain<T, FAST> {
    type Float = T;
    const LEN: usize = 1;
    const FAST: bool = FAST;
    inlined! {
        splat(self, value: T) -> Self = Self(value);
        sqrt(self) -> Self = Self(self.0.sqrt());
        abs(self) -> Self = Self(self.0.abs());
        floor(self) -> Self = Self(self.0.floor());
        ceil(self) -> Self = Self(self.0.ceil());
        trunc(self) -> Self = Self(self.0.trunc());
        round_ties_even(self) -> Self = self.lit(self.0.as_f64().round_ties_even());
        copysign(self, sign: Self) -> Self = Self(self.0.copysign(sign.0));
        max(self, other: impl OrConstant<Self>) -> Self = Self::select(self.gt(other), self, other.like(self));
        min(self, other: impl OrConstant<Self>) -> Self = Self::select(self.lt(other), self, other.like(self));
        quick_mul_add(self, factor: Self, term: Self) -> Self = self * factor + term;
        any(mask: bool) -> bool = mask;
        all(mask: bool) -> bool = mask;
        lane(&mut self, _: usize) -> &mut T = &mut self.0;
        and(self, other: Self) -> Self = self.lit_bits(self.0.bits() & other.0.bits());
        or(self, other: Self) -> Self = self.lit_bits(self.0.bits() | other.0.bits());
        xor(self, other: Self) -> Self = self.lit_bits(self.0.bits() ^ other.0.bits());
        shift_left(self, bits: u32) -> Self = self.lit_bits(self.0.bits() << bits);
        shift_right(self, bits: u32) -> Self = self.lit_bits(self.0.bits() >> bits);
        add_bits(self, other: Self) -> Self = self.lit_bits(self.0.bits().wrapping_add(other.0.bits()));
        sub_bits(self, other: Self) -> Self = self.lit_bits(self.0.bits().wrapping_sub(other.0.bits()));
    }

    #[inline(never)]
    fn out_of_line<R>(self, work: impl FnOnce() -> R) -> R {
        work()
    }
}

impl<T: Float, const FAST: bool> HostLanes for Plain<T, FAST> {
    const REGISTERS: usize = 32;
    inlined! {
        bits(mask: bool) -> u64 = mask.into();
        reduce_sum(self) -> T = self.0;
        reduce_max(self) -> T = self.0;
        interleave(self, other: Self) -> (Self, Self) = (self, other);
        deinterleave(self, other: Self) -> (Self, Self) = (self, other);
    }
}
