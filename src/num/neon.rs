//! The vectors of NEON as [`Lanes`].

#![expect(unsafe_code)]

use std::ops::{Add, Div, Mul, Neg, Sub};

use fearless_simd::prelude::*;

use super::{Arithmetic, Float, HostLanes, Lanes, OrConstant, constant_operators, inlined};

/// A vector of `T` on the instruction set `S`.
#[derive(Clone, Copy)]
pub struct Vector<S: Simd, T: Float, const FAST: bool = false>(T::Native<S>);

impl<S: Simd, T: Float, const FAST: bool> Vector<S, T, FAST> {
    /// All lanes zero.
    #[inline(always)]
    pub fn zero(simd: S) -> Self {
        Self(SimdBase::splat(simd, T::default()))
    }
}

macro_rules! operators {
    ($($Op:ident $op:ident),*) => {$(
        impl<S: Simd, T: Float, const FAST: bool> $Op for Vector<S, T, FAST> {
            type Output = Self;
            #[inline(always)]
            fn $op(self, other: Self) -> Self {
                Self($Op::$op(self.0, other.0))
            }
        }
    )*};
}
operators!(Add add, Sub sub, Mul mul, Div div);
constant_operators!([S: Simd, T: Float, const FAST: bool] Vector<S, T, FAST>);

impl<S: Simd, T: Float, const FAST: bool> Neg for Vector<S, T, FAST> {
    type Output = Self;
    inlined! { neg(self) -> Self = Self(-self.0); }
}

impl<S: Simd, T: Float, const FAST: bool> Arithmetic for Vector<S, T, FAST> {
    type Mask = <T::Native<S> as SimdBase<S>>::Mask;
    inlined! {
        lit(self, value: f64) -> Self = self.splat(T::of(value));
        is_single(self) -> bool = T::SINGLE;
        lt(self, other: impl OrConstant<Self>) -> Self::Mask = self.0.simd_lt(other.like(self).0);
        le(self, other: impl OrConstant<Self>) -> Self::Mask = self.0.simd_le(other.like(self).0);
        equals(self, other: impl OrConstant<Self>) -> Self::Mask = self.0.simd_eq(other.like(self).0);
        select(mask: Self::Mask, yes: Self, no: Self) -> Self = Self(mask.select(yes.0, no.0));
        mul_add(self, factor: impl OrConstant<Self>, term: impl OrConstant<Self>) -> Self =
            Self(self.0.mul_add(factor.like(self).0, term.like(self).0));
    }
}

impl<S: Simd, T: Float, const FAST: bool> Lanes for Vector<S, T, FAST> {
    type Float = T;
    const LEN: usize = <T::Native<S> as SimdBase<S>>::LEN;
    const FAST: bool = FAST;
    inlined! {
        splat(self, value: T) -> Self = Self(SimdBase::splat(self.0.token(), value));
        sqrt(self) -> Self = Self(self.0.sqrt());
        abs(self) -> Self = Self(self.0.abs());
        floor(self) -> Self = Self(self.0.floor());
        ceil(self) -> Self = Self(self.0.ceil());
        trunc(self) -> Self = Self(self.0.trunc());
        round_ties_even(self) -> Self = Self(self.0.round_ties_even());
        copysign(self, sign: Self) -> Self = Self(self.0.copysign(sign.0));
        max(self, other: impl OrConstant<Self>) -> Self = Self(self.0.max(other.like(self).0));
        min(self, other: impl OrConstant<Self>) -> Self = Self(self.0.min(other.like(self).0));
        quick_mul_add(self, factor: Self, term: Self) -> Self = self.mul_add(factor, term);
        any(mask: Self::Mask) -> bool = mask.any_true();
        all(mask: Self::Mask) -> bool = mask.all_true();
        lane(&mut self, index: usize) -> &mut T = &mut self.0.as_mut_slice()[index];
        and(self, other: Self) -> Self = Self(SimdFloat::from_bits(self.0.to_bits() & other.0.to_bits()));
        or(self, other: Self) -> Self = Self(SimdFloat::from_bits(self.0.to_bits() | other.0.to_bits()));
        xor(self, other: Self) -> Self = Self(SimdFloat::from_bits(self.0.to_bits() ^ other.0.to_bits()));
        shift_left(self, bits: u32) -> Self = Self(SimdFloat::from_bits(self.0.to_bits() << bits));
        shift_right(self, bits: u32) -> Self = Self(SimdFloat::from_bits(self.0.to_bits() >> bits));
        add_bits(self, other: Self) -> Self = Self(SimdFloat::from_bits(self.0.to_bits() + other.0.to_bits()));
        sub_bits(self, other: Self) -> Self = Self(SimdFloat::from_bits(self.0.to_bits() - other.0.to_bits()));
    }

    #[inline(never)]
    fn out_of_line<R>(self, work: impl FnOnce() -> R) -> R {
        self.0.token().vectorize(work)
    }
}

impl<S: Simd, T: Float, const FAST: bool> HostLanes for Vector<S, T, FAST> {
    const REGISTERS: usize = 32;
    inlined! {
        bits(mask: Self::Mask) -> u64 = mask.to_bitmask();
        reduce_sum(self) -> T = self.0.reduce_sum();
        reduce_max(self) -> T = self.0.reduce_max();
        interleave(self, other: Self) -> (Self, Self) = { let (a, b) = self.0.interleave(other.0); (Self(a), Self(b)) };
        deinterleave(self, other: Self) -> (Self, Self) =
            { let (a, b) = self.0.deinterleave(other.0); (Self(a), Self(b)) };
    }

    #[inline(always)]
    unsafe fn read(self, from: *const T) -> Self {
        // SAFETY: a vector is `LEN` floats and an empty token, of which `self` shows that one exists.
        unsafe { from.cast::<Self>().read_unaligned() }
    }

    #[inline(always)]
    unsafe fn write(self, to: *mut T) {
        // SAFETY: as for `read`.
        unsafe { to.cast::<Self>().write_unaligned(self) }
    }

    #[inline(always)]
    unsafe fn read_first(mut self, from: *const T, count: usize) -> Self {
        // SAFETY: both sides hold at least `count` floats.
        unsafe { from.copy_to_nonoverlapping((&raw mut self).cast(), count) };
        self
    }

    #[inline(always)]
    unsafe fn write_first(self, to: *mut T, count: usize) {
        // SAFETY: as for `read_first`.
        unsafe { to.copy_from_nonoverlapping((&raw const self).cast(), count) }
    }
}
