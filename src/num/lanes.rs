//! The traits that generic numerical code is written against.
//!
//! Every function between [`with_lanes!`](super::with_lanes) and a lane operation must be `#[inline(always)]`.
//! One that is not is compiled without the instruction set and runs some twenty times slower.

#![expect(unsafe_code)]

use std::ops::{Add, BitAnd, BitOr, Div, Mul, Neg, Not, Sub};

use super::RealElement;

/// Defines methods that are all inlined, one to a line.
macro_rules! inlined {
    ($($name:ident($($parameters:tt)*) $(-> $output:ty)? = $body:expr;)*) => {$(
        #[inline(always)]
        fn $name($($parameters)*) $(-> $output)? { $body }
    )*};
}
pub(crate) use inlined;

/// `f32` or `f64`: what SIMD lanes hold.
pub trait Float: RealElement + ndarray::NdFloat + From<u8> + Vectors {
    /// Whether this is `f32`.
    #[doc(hidden)]
    const SINGLE: bool;
    /// The bit pattern, zero-extended.
    #[doc(hidden)]
    fn bits(self) -> u64;
    /// The number with the low bits of this pattern.
    #[doc(hidden)]
    fn with_bits(bits: u64) -> Self;
}

macro_rules! floats {
    ($($type:ty, $bits:ty;)*) => {$(
        impl Float for $type {
            const SINGLE: bool = size_of::<$type>() == 4;
            inlined! {
                bits(self) -> u64 = self.to_bits().into();
                with_bits(bits: u64) -> Self = Self::from_bits(bits as $bits);
            }
        }
        #[cfg(not(target_arch = "x86_64"))]
        impl Vectors for $type {}
    )*};
}
floats! { f32, u32; f64, u64; }

/// A float that this architecture has vectors of.
#[cfg(target_arch = "aarch64")]
pub trait Vectors: fearless_simd::SimdFloatElement {}

/// A float that this architecture has vectors of, if it has any.
#[cfg(not(target_arch = "aarch64"))]
pub trait Vectors {
    /// # Safety
    /// The machine must have AVX2.
    #[cfg(target_arch = "x86_64")]
    unsafe fn avx2_zeros<const FAST: bool>() -> impl HostLanes<Float = Self>;
    /// # Safety
    /// The machine must have AVX-512.
    #[cfg(target_arch = "x86_64")]
    unsafe fn avx512_zeros<const FAST: bool>() -> impl HostLanes<Float = Self>;
}

/// Arithmetic and branch-free choice. Constants stand to the right of an operator or come from [`lit`](Self::lit).
pub trait Arithmetic:
    Copy
    + Neg<Output = Self>
    + Add<Output = Self>
    + Sub<Output = Self>
    + Mul<Output = Self>
    + Div<Output = Self>
    + Add<f64, Output = Self>
    + Sub<f64, Output = Self>
    + Mul<f64, Output = Self>
    + Div<f64, Output = Self>
{
    /// The outcome of a comparison. Complex numbers are ordered by their real parts.
    type Mask: Copy + BitAnd<Output = Self::Mask> + BitOr<Output = Self::Mask> + Not<Output = Self::Mask>;

    /// The constant `value`, in the same type as `self`.
    fn lit(self, value: f64) -> Self;
    /// Whether the arithmetic is done in `f32` rather than `f64`.
    fn is_single(self) -> bool;
    /// `self < other`
    fn lt(self, other: impl OrConstant<Self>) -> Self::Mask;
    /// `self <= other`
    fn le(self, other: impl OrConstant<Self>) -> Self::Mask;
    /// `self == other`
    fn equals(self, other: impl OrConstant<Self>) -> Self::Mask;
    /// `yes` where the mask holds, else `no`.
    fn select(mask: Self::Mask, yes: Self, no: Self) -> Self;

    /// `self * factor + term`, rounded once on the CPU's real lanes and plain numbers.
    #[inline(always)]
    fn mul_add(self, factor: impl OrConstant<Self>, term: impl OrConstant<Self>) -> Self {
        self * factor.like(self) + term.like(self)
    }

    /// `self > other`
    #[inline(always)]
    fn gt(self, other: impl OrConstant<Self>) -> Self::Mask {
        other.like(self).lt(self)
    }

    /// `self >= other`
    #[inline(always)]
    fn ge(self, other: impl OrConstant<Self>) -> Self::Mask {
        other.like(self).le(self)
    }

    /// Whether `self` is NaN.
    #[inline(always)]
    fn is_nan(self) -> Self::Mask {
        !self.equals(self)
    }
}

/// `yes` where the mask holds, else `no`. Both are evaluated; only the chosen one gets a gradient.
#[inline(always)]
pub fn select<A: Arithmetic>(mask: A::Mask, yes: A, no: A) -> A {
    A::select(mask, yes, no)
}

/// An `A`, or an `f64` that stands for one.
pub trait OrConstant<A>: Copy {
    /// `self` in the type of `witness`.
    fn like(self, witness: A) -> A;
}

impl<A: Arithmetic> OrConstant<A> for A {
    #[inline(always)]
    fn like(self, _: A) -> A {
        self
    }
}

impl<A: Arithmetic> OrConstant<A> for f64 {
    #[inline(always)]
    fn like(self, witness: A) -> A {
        witness.lit(self)
    }
}

/// Implements `x + 1.0` and its kin through [`Arithmetic::lit`].
macro_rules! constant_operators {
    ([$($generics:tt)*] $type:ty) => {
        $crate::num::constant_operators!(@ [$($generics)*] $type, Add add);
        $crate::num::constant_operators!(@ [$($generics)*] $type, Sub sub);
        $crate::num::constant_operators!(@ [$($generics)*] $type, Mul mul);
        $crate::num::constant_operators!(@ [$($generics)*] $type, Div div);
    };
    (@ [$($generics:tt)*] $type:ty, $Op:ident $op:ident) => {
        impl<$($generics)*> std::ops::$Op<f64> for $type {
            type Output = Self;
            #[inline(always)]
            fn $op(self, constant: f64) -> Self {
                std::ops::$Op::$op(self, $crate::num::Arithmetic::lit(self, constant))
            }
        }
    };
}
pub(crate) use constant_operators;

/// The mathematics of floats that are worked on in step: a SIMD vector, one float, or the threads of a shader.
#[allow(missing_docs, reason = "the undocumented methods are their namesakes on `f64`, lane by lane")]
pub trait Lanes: Arithmetic {
    type Float: Float;
    /// How many there are, or 0 in a shader.
    const LEN: usize;
    const SINGLE: bool = Self::Float::SINGLE;
    /// Whether elementary functions may take their cheaper, less accurate forms.
    const FAST: bool;
    /// Whether it writes a shader. There `mul_add` may round twice, subnormals may be 0, and there is no C library.
    const IN_SHADER: bool = Self::LEN == 0;

    fn splat(self, value: Self::Float) -> Self;
    fn sqrt(self) -> Self;
    fn abs(self) -> Self;
    fn floor(self) -> Self;
    fn ceil(self) -> Self;
    fn trunc(self) -> Self;
    fn round_ties_even(self) -> Self;
    fn copysign(self, sign: Self) -> Self;
    /// The greater; with a NaN, `other` or the NaN.
    fn max(self, other: impl OrConstant<Self>) -> Self;
    /// The lesser; with a NaN, `other` or the NaN.
    fn min(self, other: impl OrConstant<Self>) -> Self;
    /// `self * factor + term`, fused only where the hardware does it.
    fn quick_mul_add(self, factor: Self, term: Self) -> Self;
    /// Whether the mask may hold in some lane. A shader cannot tell yet, so this may only decide to save work.
    fn any(mask: Self::Mask) -> bool;
    /// Whether the mask is known to hold in every lane.
    fn all(mask: Self::Mask) -> bool;
    /// One lane, for the C library. Not in a shader.
    fn lane(&mut self, index: usize) -> &mut Self::Float;
    /// Calls `work`, which must be `#[inline(always)]`, in a function that has this instruction set.
    fn out_of_line<R>(self, work: impl FnOnce() -> R) -> R;

    // These treat each lane's bits as an unsigned integer.
    fn and(self, other: Self) -> Self;
    fn or(self, other: Self) -> Self;
    fn xor(self, other: Self) -> Self;
    fn shift_left(self, bits: u32) -> Self;
    fn shift_right(self, bits: u32) -> Self;
    fn add_bits(self, other: Self) -> Self;
    fn sub_bits(self, other: Self) -> Self;

    /// The constant with this bit pattern.
    #[inline(always)]
    fn lit_bits(self, bits: u64) -> Self {
        self.splat(Float::with_bits(bits))
    }

    /// The constant that suits this precision.
    #[inline(always)]
    fn lit_for(self, single: f64, double: f64) -> Self {
        self.lit(if Self::SINGLE { single } else { double })
    }

    /// The lesser, keeping a NaN in `self`.
    #[inline(always)]
    fn at_most(self, limit: impl OrConstant<Self>) -> Self {
        limit.like(self).min(self)
    }

    /// The greater, keeping a NaN in `self`.
    #[inline(always)]
    fn at_least(self, limit: impl OrConstant<Self>) -> Self {
        limit.like(self).max(self)
    }

    /// `self`, negated where the sign bit of `sign` is set.
    #[inline(always)]
    fn flip_sign(self, sign: Self) -> Self {
        self.xor(sign.and(self.lit(-0.0)))
    }

    /// Whether the magnitude is neither zero, subnormal, infinite nor NaN. `self` must not be negative.
    #[inline(always)]
    fn is_normal(self) -> Self::Mask {
        self.ge(self.lit_for(f32::MIN_POSITIVE.into(), f64::MIN_POSITIVE)) & self.lt(f64::INFINITY)
    }

    /// Whether a sum of squares has all its digits. In a shader, a square that counts must not be subnormal.
    #[inline(always)]
    fn is_full_square(self) -> Self::Mask {
        if const { Self::IN_SHADER } { self.ge(1e-30) & self.lt(f64::INFINITY) } else { self.is_normal() }
    }

    /// [`mul_add`](Arithmetic::mul_add) for terms that cancel: even in a shader, the product is not rounded.
    #[inline(always)]
    fn exact_mul_add(self, factor: impl OrConstant<Self>, term: impl OrConstant<Self>) -> Self {
        self.mul_add(factor, term)
    }

    /// `usual` in the lanes that are `ordinary`, and in the others `rare`, which is computed only if there are any.
    #[inline(always)]
    fn patch<const N: usize>(
        mut usual: [Self; N],
        ordinary: Self::Mask,
        rare: impl FnOnce() -> [Self; N],
    ) -> [Self; N] {
        if !Self::all(ordinary) {
            let rare = rare();
            for i in 0..N {
                usual[i] = select(ordinary, usual[i], rare[i]);
            }
        }
        usual
    }

    /// Takes `state` through up to `limit` steps. A lane keeps the state of the step at which it is first done.
    /// A shader gets a loop, where a `for` would give it every turn's code.
    #[inline(always)]
    fn repeat<const N: usize>(
        limit: usize,
        mut state: [Self; N],
        mut step: impl FnMut([Self; N]) -> ([Self; N], Self::Mask),
    ) -> [Self; N] {
        let mut finished = state[0].lit(0.0).lt(0.0);
        for _ in 0..limit {
            let (next, done) = step(state);
            for i in 0..N {
                state[i] = select(finished, state[i], next[i]);
            }
            finished = finished | done;
            if Self::all(finished) {
                break;
            }
        }
        state
    }

    /// Only in a shader: any finite angle from 0 up as `n π/2 + rest`, with `n` in the low bits of the first.
    fn quarter_turns(self) -> [Self; 2] {
        unreachable!("the host reduces an angle with `mul_add`")
    }
}

/// [`Lanes`] in the CPU's registers, which it can load, store and shuffle. Holding one proves that its instruction set
/// is present.
#[allow(missing_docs, reason = "`reduce_sum` is the sum of the lanes")]
pub trait HostLanes: Lanes {
    /// How many vector registers the instruction set has.
    const REGISTERS: usize;
    /// Whether [`read_first`](Self::read_first) costs hardly more than [`read`](Self::read).
    const HAS_MASKS: bool = false;
    /// The lanes in a segment of the vector, within which they are cheapest to move.
    const SEGMENT: usize = Self::LEN;

    /// A bit for each lane, the first lowest.
    fn bits(mask: Self::Mask) -> u64;
    fn reduce_sum(self) -> Self::Float;
    /// The greatest lane; with a NaN, any one.
    fn reduce_max(self) -> Self::Float;
    /// `[a0, b0, a1, b1, ..]`, in two halves.
    fn interleave(self, other: Self) -> (Self, Self);
    /// The even and the odd lanes of `self` followed by `other`.
    fn deinterleave(self, other: Self) -> (Self, Self);
    /// [`interleave`](Self::interleave) within each [segment](Self::SEGMENT).
    #[inline(always)]
    fn interleave_in_segments(self, other: Self) -> (Self, Self) {
        self.interleave(other)
    }
    /// [`deinterleave`](Self::deinterleave) of whole segments.
    #[inline(always)]
    fn deinterleave_segments(self, other: Self) -> (Self, Self) {
        (self, other)
    }

    // The bodies of these are those for a single float.
    /// # Safety
    /// `LEN` floats must be readable.
    #[inline(always)]
    unsafe fn read(self, from: *const Self::Float) -> Self {
        // SAFETY: passed on from the caller.
        self.splat(unsafe { *from })
    }
    /// `self` with its first `count < LEN` lanes replaced.
    ///
    /// # Safety
    /// `count` floats must be readable.
    #[inline(always)]
    unsafe fn read_first(self, _from: *const Self::Float, _count: usize) -> Self {
        self
    }
    /// # Safety
    /// `LEN` floats must be writable.
    #[inline(always)]
    unsafe fn write(self, to: *mut Self::Float) {
        // SAFETY: passed on from the caller.
        unsafe { to.write(self.reduce_sum()) }
    }
    /// Like [`write`](Self::write), without first bringing the memory into the cache.
    ///
    /// # Safety
    /// `to` must also be aligned for the vector, and unused until this thread has [finished](Self::finish_streaming).
    #[inline(always)]
    unsafe fn stream(self, to: *mut Self::Float) {
        // SAFETY: passed on from the caller.
        unsafe { self.write(to) }
    }
    /// Orders what this thread has [streamed](Self::stream) before all that it does next.
    #[inline(always)]
    fn finish_streaming(self) {}
    /// # Safety
    /// `count < LEN` floats must be writable.
    #[inline(always)]
    unsafe fn write_first(self, _to: *mut Self::Float, _count: usize) {}

    /// The start of `from`. Lanes past its end keep the value that they have in `self`.
    #[inline(always)]
    fn load(self, from: &[Self::Float]) -> Self {
        // SAFETY: neither branch reads past the slice.
        unsafe {
            if from.len() >= Self::LEN { self.read(from.as_ptr()) } else { self.read_first(from.as_ptr(), from.len()) }
        }
    }

    /// Writes as many lanes as fit at the start of `to`.
    #[inline(always)]
    fn store(self, to: &mut [Self::Float]) {
        // SAFETY: neither branch writes past the slice.
        unsafe {
            if to.len() >= Self::LEN {
                self.write(to.as_mut_ptr())
            } else {
                self.write_first(to.as_mut_ptr(), to.len())
            }
        }
    }

    /// Stores, or adds to what is there.
    #[inline(always)]
    fn put(self, to: &mut [Self::Float], accumulate: bool) {
        if accumulate { self + self.load(to) } else { self }.store(to);
    }
}

/// Evaluates `$body` in a function of its own, so that a long formula is compiled once for each type of `$lane`.
macro_rules! out_of_line {
    ($lane:expr, $body:expr) => {
        $crate::num::Lanes::out_of_line(
            $lane,
            #[inline(always)]
            || $body,
        )
    };
}
pub(super) use out_of_line;
