//! The vectors of AVX2 and of AVX-512 as [`Lanes`].
//!
//! Each operation is one intrinsic. Every layer around it would be compiled away again in each of some thousand loops.

#![expect(unsafe_code)]

use std::arch::asm;
use std::arch::x86_64::*;
use std::mem::{MaybeUninit, transmute};
use std::ops::{Add, BitAnd, BitOr, Div, Mul, Neg, Not, Sub};
use std::sync::LazyLock;

use super::lanes::Vectors;
use super::{Arithmetic, Float, HostLanes, Lanes, OrConstant, Stored, constant_operators, inlined};

macro_rules! proof {
    ($(#[$doc:meta])* $Proof:ident, $zeros:ident: $($feature:tt)*) => {
        $(#[$doc])*
        #[derive(Clone, Copy)]
        pub struct $Proof(());

        impl $Proof {
            pub fn detect() -> Option<Self> {
                static IS_THERE: LazyLock<bool> = LazyLock::new(|| $(is_x86_feature_detected!($feature))&&*);
                IS_THERE.then_some(Self(()))
            }

            #[inline(always)]
            pub fn zeros<T: Float, const FAST: bool>(self) -> impl HostLanes<Float = T> {
                // SAFETY: `self` is the proof.
                unsafe { T::$zeros::<FAST>() }
            }

            /// Calls `work`, which must be `#[inline(always)]`, in a function that has the instruction set.
            #[inline(always)]
            pub fn vectorize<R>(self, work: impl FnOnce() -> R) -> R {
                #[inline]
                $(#[target_feature(enable = $feature)])*
                fn enabled<R>(work: impl FnOnce() -> R) -> R {
                    work()
                }
                // SAFETY: `self` is the proof.
                unsafe { enabled(work) }
            }
        }
    };
}
proof! {
    /// The proof that this machine has the features of x86-64-v3.
    Avx2, avx2_zeros: "avx2" "bmi1" "bmi2" "f16c" "fma" "lzcnt" "movbe" "popcnt"
}
proof! {
    /// The proof that it also has the four parts of AVX-512 that came with Skylake.
    Avx512, avx512_zeros: "avx512f" "avx512bw" "avx512dq" "avx512vl" "avx2" "bmi1" "bmi2" "f16c" "fma" "lzcnt" "movbe" "popcnt"
}
proof! {
    /// The proof that it also has the dot products of `bf16`.
    Bf16Dots, avx512_zeros: "avx512bf16" "avx512f" "avx512bw" "avx512dq" "avx512vl" "avx2" "bmi1" "bmi2" "f16c" "fma" "lzcnt" "movbe" "popcnt"
}

/// A vector `V`. Only the holder of the proof of its instruction set can make the first.
#[derive(Clone, Copy)]
#[repr(transparent)]
pub struct Register<V, const FAST: bool>(V);

/// Like [`inlined!`], for bodies that call intrinsics.
macro_rules! intrinsics {
    ($($(@$unsafe:ident)? $name:ident($($parameters:tt)*) $(-> $output:ty)? = $body:expr;)*) => {$(
        #[inline(always)]
        #[allow(clippy::missing_transmute_annotations, clippy::useless_transmute, reason = "the types vary")]
        #[allow(unused_unsafe, reason = "a few bodies need no intrinsic")]
        $($unsafe)? fn $name($($parameters)*) $(-> $output)? {
            // SAFETY: a vector among the arguments proves the instruction set, and the caller vouches for any pointer.
            unsafe { $body }
        }
    )*};
}

macro_rules! vectors {
    ($($T:ty: $Ymm:ty, $Zmm:ty;)*) => {$(
        impl Vectors for $T {
            #[inline(always)]
            unsafe fn avx2_zeros<const FAST: bool>() -> impl HostLanes<Float = Self> {
                // SAFETY: a vector may be any bits.
                Register::<$Ymm, FAST>(const { unsafe { std::mem::zeroed() } })
            }

            #[inline(always)]
            unsafe fn avx512_zeros<const FAST: bool>() -> impl HostLanes<Float = Self> {
                // SAFETY: a vector may be any bits.
                Register::<$Zmm, FAST>(const { unsafe { std::mem::zeroed() } })
            }
        }
    )*};
}
vectors! { f32: __m256, __m512; f64: __m256d, __m512d; }

/// Implements [`Lanes`] by the intrinsics that both instruction sets have, and by the methods in which they differ.
macro_rules! lanes {
    (
        $Proof:ident, $T:ty, $V:ty, $Mask:ty;
        $add:ident $sub:ident $mul:ident $div:ident $and:ident $or:ident $xor:ident $max:ident $min:ident
        $set:ident $compare:ident $fused:ident $sqrt:ident $round:ident
        $left:ident $right:ident $add_bits:ident $sub_bits:ident;
        select($mask:ident, $yes:ident, $no:ident) = $select:expr;
        $($methods:tt)*
    ) => {
        lanes!(@operators $V, Add add $add, Sub sub $sub, Mul mul $mul, Div div $div);
        constant_operators!([const FAST: bool] Register<$V, FAST>);

        impl<const FAST: bool> Neg for Register<$V, FAST> {
            type Output = Self;
            inlined! { neg(self) -> Self = self.xor(self.lit(-0.0)); }
        }

        impl<const FAST: bool> Arithmetic for Register<$V, FAST> {
            type Mask = $Mask;
            inlined! {
                lit(self, value: f64) -> Self = self.splat(<$T>::of(value));
                is_single(self) -> bool = Self::SINGLE;
            }
            intrinsics! {
                lt(self, other: impl OrConstant<Self>) -> $Mask =
                    transmute($compare::<_CMP_LT_OQ>(self.0, other.like(self).0));
                le(self, other: impl OrConstant<Self>) -> $Mask =
                    transmute($compare::<_CMP_LE_OQ>(self.0, other.like(self).0));
                equals(self, other: impl OrConstant<Self>) -> $Mask =
                    transmute($compare::<_CMP_EQ_OQ>(self.0, other.like(self).0));
                select($mask: $Mask, $yes: Self, $no: Self) -> Self = Self($select);
                mul_add(self, factor: impl OrConstant<Self>, term: impl OrConstant<Self>) -> Self =
                    Self($fused(self.0, factor.like(self).0, term.like(self).0));
            }
        }

        impl<const FAST: bool> Lanes for Register<$V, FAST> {
            type Float = $T;
            const LEN: usize = size_of::<$V>() / size_of::<$T>();
            const FAST: bool = FAST;
            inlined! {
                abs(self) -> Self = self.and(self.lit_bits(const { !(-0.0 as $T).to_bits() as u64 }));
                copysign(self, sign: Self) -> Self = self.abs().or(sign.and(self.lit(-0.0)));
                quick_mul_add(self, factor: Self, term: Self) -> Self = self.mul_add(factor, term);
                any(mask: $Mask) -> bool = Self::bits(mask) != 0;
                all(mask: $Mask) -> bool = Self::bits(mask) == const { (1 << Self::LEN) - 1 };
            }
            intrinsics! {
                splat(self, value: $T) -> Self = Self($set(value));
                sqrt(self) -> Self = Self($sqrt(self.0));
                floor(self) -> Self = Self($round::<{ _MM_FROUND_TO_NEG_INF | _MM_FROUND_NO_EXC }>(self.0));
                ceil(self) -> Self = Self($round::<{ _MM_FROUND_TO_POS_INF | _MM_FROUND_NO_EXC }>(self.0));
                trunc(self) -> Self = Self($round::<{ _MM_FROUND_TO_ZERO | _MM_FROUND_NO_EXC }>(self.0));
                round_ties_even(self) -> Self = Self($round::<{ _MM_FROUND_TO_NEAREST_INT | _MM_FROUND_NO_EXC }>(self.0));
                max(self, other: impl OrConstant<Self>) -> Self = Self($max(self.0, other.like(self).0));
                min(self, other: impl OrConstant<Self>) -> Self = Self($min(self.0, other.like(self).0));
                lane(&mut self, index: usize) -> &mut $T =
                    &mut (*std::ptr::from_mut(self).cast::<[$T; size_of::<$V>() / size_of::<$T>()]>())[index];
                and(self, other: Self) -> Self = Self($and(self.0, other.0));
                or(self, other: Self) -> Self = Self($or(self.0, other.0));
                xor(self, other: Self) -> Self = Self($xor(self.0, other.0));
                shift_left(self, bits: u32) -> Self = transmute($left(transmute(self.0), _mm_cvtsi32_si128(bits as i32)));
                shift_right(self, bits: u32) -> Self = transmute($right(transmute(self.0), _mm_cvtsi32_si128(bits as i32)));
                add_bits(self, other: Self) -> Self = transmute($add_bits(transmute(self.0), transmute(other.0)));
                sub_bits(self, other: Self) -> Self = transmute($sub_bits(transmute(self.0), transmute(other.0)));
            }

            #[inline(never)]
            fn out_of_line<R>(self, work: impl FnOnce() -> R) -> R {
                $Proof(()).vectorize(work)
            }
        }

        impl<const FAST: bool> HostLanes for Register<$V, FAST> {
            const REGISTERS: usize = if size_of::<$V>() == 32 { 16 } else { 32 };
            const HAS_MASKS: bool = size_of::<$V>() == 64;
            const SEGMENT: usize = 16 / size_of::<$T>();
            intrinsics! {
                finish_streaming(self) = _mm_sfence();
                @unsafe read(self, from: *const $T) -> Self = from.cast::<Self>().read_unaligned();
                @unsafe write(self, to: *mut $T) = to.cast::<Self>().write_unaligned(self);
                $($methods)*
            }
        }
    };
    (@operators $V:ty, $($Op:ident $op:ident $intrinsic:ident),*) => {$(
        impl<const FAST: bool> $Op for Register<$V, FAST> {
            type Output = Self;
            intrinsics! { $op(self, other: Self) -> Self = Self($intrinsic(self.0, other.0)); }
        }
    )*};
}

/// Indices into two vectors of `N` lanes that lie end to end: those of [`HostLanes::interleave`], then of its reverse.
macro_rules! orders {
    ($Index:ty; $N:literal) => {{
        let (mut orders, mut i) = ([[0; $N]; 4], 0);
        while i < $N {
            let low = (i / 2 + i % 2 * $N) as $Index;
            (orders[0][i], orders[1][i]) = (low, low + $N / 2);
            (orders[2][i], orders[3][i]) = (2 * i as $Index, 2 * i as $Index + 1);
            i += 1;
        }
        transmute::<[[$Index; $N]; 4], [__m512i; 4]>(orders)
    }};
}

macro_rules! avx512 {
    (
        $T:ty, $V:ty, $Mask:ty, [$Index:ty; $N:literal]; $($common:ident)*;
        $blend:ident $sum:ident $greatest:ident $permute:ident $load:ident $store:ident $low:ident $high:ident $segments:ident
    ) => {
        lanes! {
            Avx512, $T, $V, $Mask; $($common)*;
            select(mask, yes, no) = $blend(mask, no.0, yes.0);
            bits(mask: $Mask) -> u64 = mask.into();
            reduce_sum(self) -> $T = $sum(self.0);
            reduce_max(self) -> $T = $greatest(self.0);
            interleave(self, other: Self) -> (Self, Self) = {
                let [low, high, ..] = const { orders!($Index; $N) };
                (Self($permute(self.0, low, other.0)), Self($permute(self.0, high, other.0)))
            };
            deinterleave(self, other: Self) -> (Self, Self) = {
                let [.., even, odd] = const { orders!($Index; $N) };
                (Self($permute(self.0, even, other.0)), Self($permute(self.0, odd, other.0)))
            };
            interleave_in_segments(self, other: Self) -> (Self, Self) =
                (Self($low(self.0, other.0)), Self($high(self.0, other.0)));
            deinterleave_segments(self, other: Self) -> (Self, Self) =
                (Self($segments::<0b10_00_10_00>(self.0, other.0)), Self($segments::<0b11_01_11_01>(self.0, other.0)));
            @unsafe stream(self, to: *mut $T) = _mm512_stream_si512(to.cast(), transmute(self.0));
            // Unlike those of AVX2, these never fault on a lane that is masked off.
            @unsafe read_first(self, from: *const $T, count: usize) -> Self =
                Self($load(self.0, ((1_u32 << count) - 1) as $Mask, from));
            @unsafe write_first(self, to: *mut $T, count: usize) = $store(to, ((1_u32 << count) - 1) as $Mask, self.0);
        }
    };
}

avx512! {
    f32, __m512, __mmask16, [u32; 16];
    _mm512_add_ps _mm512_sub_ps _mm512_mul_ps _mm512_div_ps _mm512_and_ps _mm512_or_ps _mm512_xor_ps _mm512_max_ps
    _mm512_min_ps _mm512_set1_ps _mm512_cmp_ps_mask _mm512_fmadd_ps _mm512_sqrt_ps _mm512_roundscale_ps
    _mm512_sll_epi32 _mm512_srl_epi32 _mm512_add_epi32 _mm512_sub_epi32;
    _mm512_mask_blend_ps _mm512_reduce_add_ps _mm512_reduce_max_ps _mm512_permutex2var_ps _mm512_mask_loadu_ps
    _mm512_mask_storeu_ps _mm512_unpacklo_ps _mm512_unpackhi_ps _mm512_shuffle_f32x4
}

avx512! {
    f64, __m512d, __mmask8, [u64; 8];
    _mm512_add_pd _mm512_sub_pd _mm512_mul_pd _mm512_div_pd _mm512_and_pd _mm512_or_pd _mm512_xor_pd _mm512_max_pd
    _mm512_min_pd _mm512_set1_pd _mm512_cmp_pd_mask _mm512_fmadd_pd _mm512_sqrt_pd _mm512_roundscale_pd
    _mm512_sll_epi64 _mm512_srl_epi64 _mm512_add_epi64 _mm512_sub_epi64;
    _mm512_mask_blend_pd _mm512_reduce_add_pd _mm512_reduce_max_pd _mm512_permutex2var_pd _mm512_mask_loadu_pd
    _mm512_mask_storeu_pd _mm512_unpacklo_pd _mm512_unpackhi_pd _mm512_shuffle_f64x2
}

/// A comparison's outcome on AVX2: a vector with all or none of each lane's bits set.
#[derive(Clone, Copy)]
#[repr(transparent)]
pub struct Flags<V>(V);

macro_rules! avx2 {
    (
        $T:ty, $V:ty; $($common:ident)*;
        $and:ident $or:ident $xor:ident $blend:ident $signs:ident $halves:ident $low:ident $high:ident
        $reduce:ident $add:ident $max:ident;
        evens_first($y:ident) = $evens_first:expr;
    ) => {
        impl BitAnd for Flags<$V> {
            type Output = Self;
            intrinsics! { bitand(self, other: Self) -> Self = Self($and(self.0, other.0)); }
        }

        impl BitOr for Flags<$V> {
            type Output = Self;
            intrinsics! { bitor(self, other: Self) -> Self = Self($or(self.0, other.0)); }
        }

        impl Not for Flags<$V> {
            type Output = Self;
            intrinsics! { not(self) -> Self = Self($xor(self.0, const { transmute([u8::MAX; 32]) })); }
        }

        impl<const FAST: bool> Register<$V, FAST> {
            intrinsics! {
                evens_first(self) -> Self = { let $y = self.0; Self($evens_first) };
            }
        }

        lanes! {
            Avx2, $T, $V, Flags<$V>; $($common)*;
            select(mask, yes, no) = $blend(no.0, yes.0, mask.0);
            bits(mask: Flags<$V>) -> u64 = $signs(mask.0) as u64;
            reduce_sum(self) -> $T = $reduce!($add, self.0);
            reduce_max(self) -> $T = $reduce!($max, self.0);
            interleave(self, other: Self) -> (Self, Self) =
                Self($low(self.0, other.0)).deinterleave_segments(Self($high(self.0, other.0)));
            deinterleave(self, other: Self) -> (Self, Self) = self.evens_first().deinterleave_segments(other.evens_first());
            interleave_in_segments(self, other: Self) -> (Self, Self) =
                (Self($low(self.0, other.0)), Self($high(self.0, other.0)));
            deinterleave_segments(self, other: Self) -> (Self, Self) =
                (Self($halves::<0x20>(self.0, other.0)), Self($halves::<0x31>(self.0, other.0)));
            @unsafe stream(self, to: *mut $T) = _mm256_stream_si256(to.cast(), transmute(self.0));
            @unsafe read_first(self, from: *const $T, count: usize) -> Self =
                transmute(read_words(transmute(self.0), from.cast(), count * const { size_of::<$T>() / 4 }));
            @unsafe write_first(self, to: *mut $T, count: usize) =
                write_words(transmute(self.0), to.cast(), count * const { size_of::<$T>() / 4 });
        }
    };
}

/// Combines the halves of a vector, then neighbouring lanes, then the two pairs.
macro_rules! reduce_singles {
    ($op:ident, $x:expr) => {{
        let four = $op(_mm256_castps256_ps128($x), _mm256_extractf128_ps::<1>($x));
        let pairs = $op(four, _mm_shuffle_ps::<0b10_11_00_01>(four, four));
        _mm_cvtss_f32($op(pairs, _mm_movehl_ps(pairs, pairs)))
    }};
}

macro_rules! reduce_doubles {
    ($op:ident, $x:expr) => {{
        let two = $op(_mm256_castpd256_pd128($x), _mm256_extractf128_pd::<1>($x));
        _mm_cvtsd_f64($op(two, _mm_unpackhi_pd(two, two)))
    }};
}

avx2! {
    f32, __m256;
    _mm256_add_ps _mm256_sub_ps _mm256_mul_ps _mm256_div_ps _mm256_and_ps _mm256_or_ps _mm256_xor_ps _mm256_max_ps
    _mm256_min_ps _mm256_set1_ps _mm256_cmp_ps _mm256_fmadd_ps _mm256_sqrt_ps _mm256_round_ps
    _mm256_sll_epi32 _mm256_srl_epi32 _mm256_add_epi32 _mm256_sub_epi32;
    _mm256_and_ps _mm256_or_ps _mm256_xor_ps _mm256_blendv_ps _mm256_movemask_ps _mm256_permute2f128_ps
    _mm256_unpacklo_ps _mm256_unpackhi_ps reduce_singles _mm_add_ps _mm_max_ps;
    evens_first(x) = _mm256_permutevar8x32_ps(x, const { transmute([0_u32, 2, 4, 6, 1, 3, 5, 7]) });
}

avx2! {
    f64, __m256d;
    _mm256_add_pd _mm256_sub_pd _mm256_mul_pd _mm256_div_pd _mm256_and_pd _mm256_or_pd _mm256_xor_pd _mm256_max_pd
    _mm256_min_pd _mm256_set1_pd _mm256_cmp_pd _mm256_fmadd_pd _mm256_sqrt_pd _mm256_round_pd
    _mm256_sll_epi64 _mm256_srl_epi64 _mm256_add_epi64 _mm256_sub_epi64;
    _mm256_and_pd _mm256_or_pd _mm256_xor_pd _mm256_blendv_pd _mm256_movemask_pd _mm256_permute2f128_pd
    _mm256_unpacklo_pd _mm256_unpackhi_pd reduce_doubles _mm_add_pd _mm_max_pd;
    evens_first(x) = _mm256_permute4x64_pd::<0b11_01_10_00>(x);
}

// Partial loads and stores of AVX2's vectors, in fewer than eight 32-bit words. AMD's manual lets a lane that is masked off
// fault, and under QEMU it does. So the words of a vector that would run into the next page pass through the stack.

/// Whether the vector at `start` might touch a page that none of its first `words` is in.
#[inline(always)]
fn may_stray(start: *const f32, words: usize) -> bool {
    const PAGE: usize = 4096;
    #[cold]
    #[inline]
    fn rarely() {}
    let may_stray = (start.addr() % PAGE > PAGE - 32) | (words == 0);
    if may_stray {
        rarely();
    }
    may_stray
}

intrinsics! {
    // A `memcpy` that is no call, around which the caller would have to save its vectors.
    @unsafe copy_words(from: *const f32, to: *mut f32, words: usize) = if words > 0 {
        asm!("rep movsd", inout("rsi") from => _, inout("rdi") to => _, inout("rcx") words => _, options(nostack, preserves_flags))
    };
    @unsafe first(words: usize) -> __m256i =
        _mm256_cmpgt_epi32(_mm256_set1_epi32(words as i32), const { transmute([0_u32, 1, 2, 3, 4, 5, 6, 7]) });
}

// These two are optimized before they are inlined, and so once rather than in every loop.

#[inline]
#[target_feature(enable = "avx2")]
unsafe fn read_words(idle: __m256, mut from: *const f32, words: usize) -> __m256 {
    let mut spare = MaybeUninit::<[f32; 8]>::uninit();
    // SAFETY: only the caller's words are read, in pages that hold one.
    unsafe {
        if may_stray(from, words) {
            copy_words(from, spare.as_mut_ptr().cast(), words);
            from = spare.as_ptr().cast();
        }
        _mm256_blendv_ps(idle, _mm256_maskload_ps(from, first(words)), _mm256_castsi256_ps(first(words)))
    }
}

#[inline]
#[target_feature(enable = "avx2")]
unsafe fn write_words(vector: __m256, to: *mut f32, words: usize) {
    // SAFETY: as for `read_words`.
    unsafe {
        if may_stray(to, words) {
            copy_words(transmute::<__m256, [f32; 8]>(vector).as_ptr(), to, words);
        } else {
            _mm256_maskstore_ps(to, first(words), vector);
        }
    }
}
