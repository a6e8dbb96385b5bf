//! The vectors of AVX-512 as a [`Lanes`].
//!
//! `fearless_simd` offers them only with all of Ice Lake's features. These need only F, BW, DQ and VL.

#![expect(unsafe_code)]

use std::arch::x86_64::*;
use std::ops::{Add, Div, Mul, Neg, Sub};

use super::lanes::Avx512Float;
use super::{Arithmetic, Float, Lanes, OrConstant, Stored, constant_operators, inlined};

/// The proof that this machine has those four, and the x86-64-v3 features that came before them.
#[derive(Clone, Copy)]
pub struct Avx512(());

impl Avx512 {
    pub fn detect() -> Option<Self> {
        let is_present = fearless_simd::Level::new().as_avx2().is_some()
            && is_x86_feature_detected!("avx512f")
            && is_x86_feature_detected!("avx512bw")
            && is_x86_feature_detected!("avx512dq")
            && is_x86_feature_detected!("avx512vl");
        is_present.then_some(Self(()))
    }

    #[inline(always)]
    pub fn zeros<T: Float, const FAST: bool>(self) -> impl Lanes<Float = T> {
        // SAFETY: `self` is the proof.
        unsafe { T::avx512_zeros::<FAST>() }
    }

    /// Calls `work`, which must be `#[inline(always)]`, in a function that has the instruction set.
    #[inline(always)]
    pub fn vectorize<R>(self, work: impl FnOnce() -> R) -> R {
        #[inline]
        #[target_feature(enable = "avx512f,avx512bw,avx512dq,avx512vl,avx2,bmi1,bmi2,f16c,fma,lzcnt,movbe,popcnt")]
        fn enabled<R>(work: impl FnOnce() -> R) -> R {
            work()
        }
        // SAFETY: `self` is the proof.
        unsafe { enabled(work) }
    }
}

/// A vector `V`. Only the holder of an [`Avx512`] can make the first.
#[derive(Clone, Copy)]
#[repr(transparent)]
pub struct Zmm<V, const FAST: bool>(V);

/// Like [`inlined!`], for bodies that call intrinsics.
macro_rules! intrinsics {
    ($($(@$unsafe:ident)? $name:ident($($parameters:tt)*) $(-> $output:ty)? = $body:expr;)*) => {$(
        #[inline(always)]
        $($unsafe)? fn $name($($parameters)*) $(-> $output)? {
            // SAFETY: a vector among the arguments proves the instruction set, and the caller vouches for any pointer.
            unsafe { $body }
        }
    )*};
}

macro_rules! lanes {
    (
        $T:ty, $V:ty, $Mask:ty;
        operators: $($Op:ident $op:ident $operator:ident),*;
        binary: $($name:ident $binary:ident),*;
        $set:ident, $compare:ident, $blend:ident, $fused:ident, $sqrt:ident, $round:ident, $max:ident, $min:ident,
        $sum:ident, $greatest:ident, $permute:ident, $load:ident, $store:ident;
        $Bits:ty: $to_bits:ident, $from_bits:ident, $left:ident, $right:ident, $add:ident, $sub:ident
    ) => {
        impl Avx512Float for $T {
            #[inline(always)]
            unsafe fn avx512_zeros<const FAST: bool>() -> impl Lanes<Float = Self> {
                // SAFETY: passed on from the caller.
                Zmm::<$V, FAST>(unsafe { $set(0.0) })
            }
        }

        $(impl<const FAST: bool> $Op for Zmm<$V, FAST> {
            type Output = Self;
            intrinsics! { $op(self, other: Self) -> Self = Self($operator(self.0, other.0)); }
        })*
        constant_operators!([const FAST: bool] Zmm<$V, FAST>);

        impl<const FAST: bool> Neg for Zmm<$V, FAST> {
            type Output = Self;
            inlined! { neg(self) -> Self = self.xor(self.lit(-0.0)); }
        }

        impl<const FAST: bool> Zmm<$V, FAST> {
            /// Indices into two vectors that lie end to end: those of [`Lanes::interleave`], then of its reverse.
            const ORDERS: [[$Bits; 64 / size_of::<$T>()]; 4] = {
                let (mut orders, mut i) = ([[0; 64 / size_of::<$T>()]; 4], 0);
                while i < Self::LEN {
                    let low = (i / 2 + i % 2 * Self::LEN) as $Bits;
                    (orders[0][i], orders[1][i]) = (low, low + Self::LEN as $Bits / 2);
                    (orders[2][i], orders[3][i]) = (2 * i as $Bits, 2 * i as $Bits + 1);
                    i += 1;
                }
                orders
            };
            intrinsics! {
                permuted(self, other: Self, order: [$Bits; 64 / size_of::<$T>()]) -> Self =
                    Self($permute(self.0, std::mem::transmute::<[$Bits; 64 / size_of::<$T>()], __m512i>(order), other.0));
            }
        }

        impl<const FAST: bool> Arithmetic for Zmm<$V, FAST> {
            type Mask = $Mask;
            inlined! {
                lit(self, value: f64) -> Self = self.splat(<$T>::of(value));
                is_single(self) -> bool = Self::SINGLE;
            }
            intrinsics! {
                lt(self, other: impl OrConstant<Self>) -> $Mask = $compare::<_CMP_LT_OQ>(self.0, other.like(self).0);
                le(self, other: impl OrConstant<Self>) -> $Mask = $compare::<_CMP_LE_OQ>(self.0, other.like(self).0);
                equals(self, other: impl OrConstant<Self>) -> $Mask = $compare::<_CMP_EQ_OQ>(self.0, other.like(self).0);
                select(mask: $Mask, yes: Self, no: Self) -> Self = Self($blend(mask, no.0, yes.0));
                mul_add(self, factor: impl OrConstant<Self>, term: impl OrConstant<Self>) -> Self =
                    Self($fused(self.0, factor.like(self).0, term.like(self).0));
            }
        }

        impl<const FAST: bool> Lanes for Zmm<$V, FAST> {
            type Float = $T;
            const LEN: usize = 64 / size_of::<$T>();
            const FAST: bool = FAST;
            const REGISTERS: usize = 32;
            inlined! {
                abs(self) -> Self = self.and(self.lit_bits((<$Bits>::MAX >> 1).into()));
                copysign(self, sign: Self) -> Self = self.abs().or(sign.and(self.lit(-0.0)));
                quick_mul_add(self, factor: Self, term: Self) -> Self = self.mul_add(factor, term);
                any(mask: $Mask) -> bool = mask != 0;
                all(mask: $Mask) -> bool = mask == <$Mask>::MAX;
                bits(mask: $Mask) -> u64 = mask.into();
                interleave(self, other: Self) -> (Self, Self) =
                    (self.permuted(other, Self::ORDERS[0]), self.permuted(other, Self::ORDERS[1]));
                deinterleave(self, other: Self) -> (Self, Self) =
                    (self.permuted(other, Self::ORDERS[2]), self.permuted(other, Self::ORDERS[3]));
            }
            intrinsics! {
                $($name(self, other: Self) -> Self = Self($binary(self.0, other.0));)*
                splat(self, value: $T) -> Self = Self($set(value));
                sqrt(self) -> Self = Self($sqrt(self.0));
                floor(self) -> Self = Self($round::<{ _MM_FROUND_TO_NEG_INF | _MM_FROUND_NO_EXC }>(self.0));
                ceil(self) -> Self = Self($round::<{ _MM_FROUND_TO_POS_INF | _MM_FROUND_NO_EXC }>(self.0));
                trunc(self) -> Self = Self($round::<{ _MM_FROUND_TO_ZERO | _MM_FROUND_NO_EXC }>(self.0));
                round_ties_even(self) -> Self = Self($round::<{ _MM_FROUND_TO_NEAREST_INT | _MM_FROUND_NO_EXC }>(self.0));
                max(self, other: impl OrConstant<Self>) -> Self = Self($max(self.0, other.like(self).0));
                min(self, other: impl OrConstant<Self>) -> Self = Self($min(self.0, other.like(self).0));
                lane(&mut self, index: usize) -> &mut $T =
                    &mut (*std::ptr::from_mut(self).cast::<[$T; 64 / size_of::<$T>()]>())[index];
                shift_left(self, bits: u32) -> Self = Self($from_bits($left($to_bits(self.0), _mm_cvtsi32_si128(bits as i32))));
                shift_right(self, bits: u32) -> Self = Self($from_bits($right($to_bits(self.0), _mm_cvtsi32_si128(bits as i32))));
                add_bits(self, other: Self) -> Self = Self($from_bits($add($to_bits(self.0), $to_bits(other.0))));
                sub_bits(self, other: Self) -> Self = Self($from_bits($sub($to_bits(self.0), $to_bits(other.0))));
                reduce_sum(self) -> $T = $sum(self.0);
                reduce_max(self) -> $T = $greatest(self.0);
                @unsafe read(self, from: *const $T) -> Self = from.cast::<Self>().read_unaligned();
                @unsafe write(self, to: *mut $T) = to.cast::<Self>().write_unaligned(self);
                // Unlike those of AVX2, these never fault on a lane that is masked off.
                @unsafe read_first(self, from: *const $T, count: usize) -> Self =
                    Self($load(self.0, ((1_u32 << count) - 1) as $Mask, from));
                @unsafe write_first(self, to: *mut $T, count: usize) = $store(to, ((1_u32 << count) - 1) as $Mask, self.0);
            }

            #[inline(never)]
            fn out_of_line<R>(self, work: impl FnOnce() -> R) -> R {
                Avx512(()).vectorize(work)
            }
        }
    };
}

lanes! {
    f32, __m512, __mmask16;
    operators: Add add _mm512_add_ps, Sub sub _mm512_sub_ps, Mul mul _mm512_mul_ps, Div div _mm512_div_ps;
    binary: and _mm512_and_ps, or _mm512_or_ps, xor _mm512_xor_ps;
    _mm512_set1_ps, _mm512_cmp_ps_mask, _mm512_mask_blend_ps, _mm512_fmadd_ps, _mm512_sqrt_ps, _mm512_roundscale_ps,
    _mm512_max_ps, _mm512_min_ps, _mm512_reduce_add_ps, _mm512_reduce_max_ps, _mm512_permutex2var_ps,
    _mm512_mask_loadu_ps, _mm512_mask_storeu_ps;
    u32: _mm512_castps_si512, _mm512_castsi512_ps, _mm512_sll_epi32, _mm512_srl_epi32, _mm512_add_epi32, _mm512_sub_epi32
}

lanes! {
    f64, __m512d, __mmask8;
    operators: Add add _mm512_add_pd, Sub sub _mm512_sub_pd, Mul mul _mm512_mul_pd, Div div _mm512_div_pd;
    binary: and _mm512_and_pd, or _mm512_or_pd, xor _mm512_xor_pd;
    _mm512_set1_pd, _mm512_cmp_pd_mask, _mm512_mask_blend_pd, _mm512_fmadd_pd, _mm512_sqrt_pd, _mm512_roundscale_pd,
    _mm512_max_pd, _mm512_min_pd, _mm512_reduce_add_pd, _mm512_reduce_max_pd, _mm512_permutex2var_pd,
    _mm512_mask_loadu_pd, _mm512_mask_storeu_pd;
    u64: _mm512_castpd_si512, _mm512_castsi512_pd, _mm512_sll_epi64, _mm512_srl_epi64, _mm512_add_epi64, _mm512_sub_epi64
}
