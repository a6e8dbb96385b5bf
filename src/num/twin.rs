//! Two vectors as one [`Lanes`].

#![expect(unsafe_code)]

use std::ops::{Add, BitAnd, BitOr, Div, Mul, Neg, Not, Sub};

use super::{Arithmetic, HostLanes, Lanes, OrConstant, constant_operators, inlined};

/// Two vectors, or two masks, worked on in step.
///
/// A polynomial is one long chain of dependent operations. Interleaving two chains keeps the processor busy where its
/// own look-ahead does not reach the next turn of the loop.
#[derive(Clone, Copy)]
#[repr(C)]
pub struct Twin<L>(pub L, pub L);

macro_rules! operators {
    ($($Op:ident $op:ident($($other:ident)?)),*) => {$(
        impl<L: $Op<Output = L>> $Op for Twin<L> {
            type Output = Self;
            inlined! { $op(self $(, $other: Self)?) -> Self = Self(self.0.$op($($other.0)?), self.1.$op($($other.1)?)); }
        }
    )*};
}
operators!(Add add(b), Sub sub(b), Mul mul(b), Div div(b), Neg neg(), BitAnd bitand(b), BitOr bitor(b), Not not());
constant_operators!([L: Lanes] Twin<L>);

/// Defines methods that act on each half.
macro_rules! on_both {
    ($($name:ident($($other:ident),*))*) => {
        inlined! { $($name(self $(, $other: Self)*) -> Self = Self(self.0.$name($($other.0),*), self.1.$name($($other.1),*));)* }
    };
    ($Output:ty: $($name:ident)*) => {
        inlined! {$(
            $name(self, other: impl OrConstant<Self>) -> $Output =
                { let other = other.like(self); Twin(self.0.$name(other.0), self.1.$name(other.1)) };
        )*}
    };
}

impl<L: Lanes> Arithmetic for Twin<L> {
    type Mask = Twin<L::Mask>;
    on_both!(Self::Mask: lt le equals);
    inlined! {
        lit(self, value: f64) -> Self = { let half = self.0.lit(value); Self(half, half) };
        is_single(self) -> bool = L::SINGLE;
        select(mask: Self::Mask, yes: Self, no: Self) -> Self =
            Self(L::select(mask.0, yes.0, no.0), L::select(mask.1, yes.1, no.1));
        mul_add(self, factor: impl OrConstant<Self>, term: impl OrConstant<Self>) -> Self = {
            let (factor, term) = (factor.like(self), term.like(self));
            Self(self.0.mul_add(factor.0, term.0), self.1.mul_add(factor.1, term.1))
        };
    }
}

impl<L: Lanes> Lanes for Twin<L> {
    type Float = L::Float;
    const LEN: usize = 2 * L::LEN;
    const FAST: bool = L::FAST;
    on_both!(sqrt() abs() floor() ceil() trunc() round_ties_even() copysign(sign) quick_mul_add(factor, term));
    on_both!(and(other) or(other) xor(other) add_bits(other) sub_bits(other));
    on_both!(Self: max min);
    inlined! {
        splat(self, value: L::Float) -> Self = Self(self.0.splat(value), self.0.splat(value));
        any(mask: Self::Mask) -> bool = L::any(mask.0 | mask.1);
        all(mask: Self::Mask) -> bool = L::all(mask.0 & mask.1);
        lane(&mut self, index: usize) -> &mut L::Float =
            if index < L::LEN { self.0.lane(index) } else { self.1.lane(index - L::LEN) };
        shift_left(self, bits: u32) -> Self = Self(self.0.shift_left(bits), self.1.shift_left(bits));
        shift_right(self, bits: u32) -> Self = Self(self.0.shift_right(bits), self.1.shift_right(bits));
    }

    #[inline(always)]
    fn out_of_line<R>(self, work: impl FnOnce() -> R) -> R {
        self.0.out_of_line(work)
    }
}

impl<L: HostLanes> HostLanes for Twin<L> {
    const REGISTERS: usize = L::REGISTERS / 2;
    inlined! {
        bits(mask: Self::Mask) -> u64 = L::bits(mask.0) | L::bits(mask.1) << L::LEN;
        reduce_sum(self) -> L::Float = (self.0 + self.1).reduce_sum();
        reduce_max(self) -> L::Float = self.0.max(self.1).reduce_max();
        interleave(self, other: Self) -> (Self, Self) = {
            let (low, high) = (self.0.interleave(other.0), self.1.interleave(other.1));
            (Self(low.0, low.1), Self(high.0, high.1))
        };
        deinterleave(self, other: Self) -> (Self, Self) = {
            let (low, high) = (self.0.deinterleave(self.1), other.0.deinterleave(other.1));
            (Self(low.0, high.0), Self(low.1, high.1))
        };
    }

    #[inline(always)]
    unsafe fn read(self, from: *const L::Float) -> Self {
        // SAFETY: the caller vouches for two vectors.
        unsafe { Self(self.0.read(from), self.1.read(from.add(L::LEN))) }
    }

    #[inline(always)]
    unsafe fn write(self, to: *mut L::Float) {
        // SAFETY: as for `read`.
        unsafe {
            self.0.write(to);
            self.1.write(to.add(L::LEN));
        }
    }

    #[inline(always)]
    unsafe fn read_first(self, from: *const L::Float, count: usize) -> Self {
        // One partial load serves either half, which keeps the code small.
        let has_whole = count >= L::LEN;
        let (idle, skipped) = if has_whole { (self.1, L::LEN) } else { (self.0, 0) };
        // SAFETY: together they read `count` floats.
        unsafe {
            let part = idle.read_first(from.add(skipped), count - skipped);
            if has_whole { Self(self.0.read(from), part) } else { Self(part, self.1) }
        }
    }

    #[inline(always)]
    unsafe fn write_first(self, to: *mut L::Float, count: usize) {
        let (part, skipped) = if count >= L::LEN { (self.1, L::LEN) } else { (self.0, 0) };
        // SAFETY: together they write `count` floats.
        unsafe {
            if skipped > 0 {
                self.0.write(to);
            }
            part.write_first(to.add(skipped), count - skipped);
        }
    }
}
