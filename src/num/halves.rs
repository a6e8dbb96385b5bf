//! Vectors and slices of the half types to and from `f32`. On x86 the `half` crate makes a call for every eight
//! elements, which costs more than most functions do.

#![expect(unsafe_code)]

#[cfg(target_arch = "x86_64")]
use std::arch::x86_64::*;
#[cfg(target_arch = "x86_64")]
use std::mem::transmute_copy;
use std::slice;

use half::slice::HalfFloatSliceExt;
use half::{bf16, f16};

use super::{DType, HostLanes, Isa, Stored, Twin, with_lanes};
#[cfg(target_arch = "x86_64")]
use super::{Lanes, x86::Bf16Dots};

/// In a single vector.
const MOST_LANES: usize = 16;

/// Whether [`read_as`] and [`write_as`] take vectors of so many `f32`: those of AVX2 and of AVX-512.
pub const fn converts(lanes: usize) -> bool {
    cfg!(target_arch = "x86_64") && lanes >= 8
}

/// Whether the current instruction set [`converts`].
#[inline]
pub fn has_half_vectors() -> bool {
    converts(Isa::current().lanes::<f32>())
}

/// A vector of elements of `dtype`, which is a half type.
///
/// # Safety
/// They must be readable, and `L` must be a single vector of `f32`.
#[inline(always)]
unsafe fn read_halves<L: HostLanes>(zero: L, from: *const u16, dtype: DType) -> L {
    // SAFETY: passed on from the caller. The width of `L` tells which instruction set it proves.
    unsafe {
        #[cfg(target_arch = "x86_64")]
        if const { converts(L::LEN) } {
            macro_rules! widened {
                ($Halves:ty, $widen:ident) => {
                    transmute_copy::<_, L>(&$widen(from.cast::<$Halves>().read_unaligned()))
                };
            }
            return match dtype {
                DType::F16 if const { L::LEN == 16 } => widened!(__m256i, _mm512_cvtph_ps),
                DType::F16 => widened!(__m128i, _mm256_cvtph_ps),
                _ if const { L::LEN == 16 } => widened!(__m256i, _mm512_cvtepu16_epi32).shift_left(16),
                _ => widened!(__m128i, _mm256_cvtepu16_epi32).shift_left(16),
            };
        }
        let mut words = [0_u32; MOST_LANES];
        for (i, word) in words[..L::LEN].iter_mut().enumerate() {
            *word = u32::from(*from.add(i)) << 16;
        }
        let upper = zero.read(words.as_ptr().cast());
        if dtype == DType::BF16 {
            return upper;
        }
        // The product moves the exponent from one bias to the other, and normalises a subnormal number.
        let size = upper.abs().shift_right(3) * zero.lit_bits((127 + 112) << 23);
        L::select(size.ge(65536.0), size.or(zero.lit(f64::INFINITY)), size).copysign(upper)
    }
}

/// The start of `from`, whose type is that of the lanes or, for a single vector of `f32`, a half type. Lanes past its end
/// are zero, as `zero` must be.
#[inline(always)]
pub fn load_widened<L: HostLanes, S: Stored>(zero: L, from: &[S]) -> L {
    #[inline(never)]
    fn padded(from: &[u16]) -> [u16; MOST_LANES] {
        std::array::from_fn(|i| from.get(i).copied().unwrap_or(0))
    }
    const { assert!(S::DTYPE.compute() as u8 == L::Float::DTYPE as u8 && S::DTYPE.is_numeric()) };
    const { assert!(!S::DTYPE.is_half() || (L::LEN <= MOST_LANES && L::REGISTERS >= 2 * L::LEN)) };
    // SAFETY: the types have been checked, and a whole vector is read only where there is one.
    unsafe {
        if const { !S::DTYPE.is_half() } {
            return zero.load(slice::from_raw_parts(from.as_ptr().cast(), from.len()));
        }
        let halves = slice::from_raw_parts(from.as_ptr().cast(), from.len());
        if halves.len() >= L::LEN {
            return read_halves(zero, halves.as_ptr(), S::DTYPE);
        }
        #[cfg(target_arch = "x86_64")]
        if const { L::HAS_MASKS } {
            let first = _mm256_maskz_loadu_epi16((1 << halves.len()) - 1, halves.as_ptr().cast());
            return read_halves(zero, (&raw const first).cast(), S::DTYPE);
        }
        read_halves(zero, padded(halves).as_ptr(), S::DTYPE)
    }
}

/// Two vectors of elements of `dtype`, which is `f32` or a half type.
///
/// # Safety
/// They must be readable, and `L` must be a single vector of `f32` that [`converts`].
#[inline(always)]
pub unsafe fn read_as<L: HostLanes>(zero: L, from: *const u8, dtype: DType) -> Twin<L> {
    // SAFETY: passed on from the caller.
    unsafe {
        match dtype.is_half() {
            true => Twin(read_halves(zero, from.cast(), dtype), read_halves(zero, from.add(2 * L::LEN).cast(), dtype)),
            false => Twin(zero, zero).read(from.cast()),
        }
    }
}

/// The reverse of [`read_as`], which rounds to the nearest.
///
/// # Safety
/// As for [`read_as`], and the elements must be writable.
#[inline(always)]
pub unsafe fn write_as<L: HostLanes>(x: Twin<L>, to: *mut u8, dtype: DType) {
    // SAFETY: passed on from the caller. The width of `L` tells which instruction set it proves.
    unsafe {
        #[cfg(target_arch = "x86_64")]
        macro_rules! both {
            ($Halves:ty, $narrow:ident) => {
                to.cast::<[$Halves; 2]>().write_unaligned([
                    $narrow::<_MM_FROUND_TO_NEAREST_INT>(transmute_copy(&x.0)),
                    $narrow::<_MM_FROUND_TO_NEAREST_INT>(transmute_copy(&x.1)),
                ])
            };
        }
        match dtype {
            #[cfg(target_arch = "x86_64")]
            DType::F16 => {
                if const { L::LEN == 16 } {
                    both!(__m256i, _mm512_cvtps_ph)
                } else {
                    both!(__m128i, _mm256_cvtps_ph)
                }
            }
            #[cfg(target_arch = "x86_64")]
            DType::BF16 if const { L::LEN == 16 } => {
                const ODD: [u16; 32] = {
                    let (mut odd, mut i) = ([0; 32], 0);
                    while i < 32 {
                        (odd[i], i) = (2 * i as u16 + 1, i + 1);
                    }
                    odd
                };
                let Twin(low, high) = rounded(x);
                let upper =
                    _mm512_permutex2var_epi16(transmute_copy(&low), transmute_copy(&ODD), transmute_copy(&high));
                to.cast::<__m512i>().write_unaligned(upper);
            }
            #[cfg(target_arch = "x86_64")]
            DType::BF16 => {
                let Twin(low, high) = rounded(x).shift_right(16);
                let quarters = _mm256_packus_epi32(transmute_copy(&low), transmute_copy(&high));
                to.cast::<__m256i>().write_unaligned(_mm256_permute4x64_epi64::<0b11_01_10_00>(quarters));
            }
            _ => x.write(to.cast()),
        }
    }
}

/// The bits whose upper half is [`nearest_bf16`].
#[inline(always)]
fn rounded<L: HostLanes>(x: L) -> L {
    let to_even = x.add_bits(x.lit_bits(0x7fff)).add_bits(x.shift_right(16).and(x.lit_bits(1)));
    L::select(x.is_nan(), x.or(x.lit_bits(1 << 22)), to_even)
}

/// The [`nearest_bf16`] of each lane of `f32`.
#[inline(always)]
pub fn round_to_bf16<L: HostLanes>(x: L) -> L {
    rounded(x).and(x.lit_bits(0xffff_0000))
}

/// Its vectors hold a pair of `bf16` in each lane, the first in the lower half. Subnormal numbers count as zero.
#[cfg(target_arch = "x86_64")]
impl Bf16Dots {
    /// The start of `from`, rounded, and zeros past its end.
    #[inline(always)]
    pub fn load_pairs<L: HostLanes, S: Stored>(self, zero: L, from: &[S]) -> L {
        const { assert!(size_of::<L>() == 64) };
        // SAFETY: `self` proves the instructions, and the mask keeps the read within the slice.
        unsafe {
            if S::DTYPE == DType::BF16 {
                let present = if from.len() >= 32 { u32::MAX } else { (1 << from.len()) - 1 };
                return transmute_copy(&_mm512_maskz_loadu_epi16(present, from.as_ptr().cast()));
            }
            let (low, high) = (load_widened(zero, from), load_widened(zero, &from[from.len().min(16)..]));
            transmute_copy(&_mm512_cvtne2ps_pbh(transmute_copy(&high), transmute_copy(&low)))
        }
    }

    /// `sums` plus both products in each lane.
    #[inline(always)]
    pub fn add_products<L: HostLanes>(self, a: L, b: L, sums: L) -> L {
        const { assert!(size_of::<L>() == 64) };
        // SAFETY: `self` proves the instruction, and a vector may be any bits.
        unsafe { transmute_copy(&_mm512_dpbf16_ps(transmute_copy(&sums), transmute_copy(&a), transmute_copy(&b))) }
    }
}

/// In a form that vectorizes to half the work of the `half` crate's.
#[inline(always)]
pub fn nearest_bf16(x: f32) -> bf16 {
    let bits = x.to_bits();
    let rounded = if x.is_nan() { bits | 1 << 22 } else { bits + 0x7fff + (bits >> 16 & 1) };
    bf16::from_bits((rounded >> 16) as u16)
}

/// Converts between `f32` and a half type if the instruction set can and there are enough, and says whether it did.
fn in_vectors<S: Stored, D: Stored>(from: &[S], to: &mut [D]) -> bool {
    #[inline(always)]
    fn on<L: HostLanes, S: Stored, D: Stored>(zero: L, from: &[S], to: &mut [D]) -> bool {
        if const { !converts(L::LEN) } {
            return false;
        }
        let Some(last) = from.len().checked_sub(2 * L::LEN) else { return false };
        // The last pair of vectors overlaps the one before it.
        for start in (0..from.len()).step_by(2 * L::LEN) {
            let start = start.min(last);
            // SAFETY: both have two vectors from there on.
            unsafe {
                let x = read_as(zero, from.as_ptr().add(start).cast(), S::DTYPE);
                write_as(x, to.as_mut_ptr().add(start).cast(), D::DTYPE);
            }
        }
        true
    }
    assert_eq!(from.len(), to.len());
    with_lanes!(f32, |zero| on(zero, from, to))
}

/// Converts each element exactly.
pub fn widen_f16(from: &[f16], to: &mut [f32]) {
    if !in_vectors(from, to) {
        from.convert_to_f32_slice(to);
    }
}

/// Rounds each element to the nearest.
pub fn narrow_f16(from: &[f32], to: &mut [f16]) {
    if !in_vectors(from, to) {
        to.convert_from_f32_slice(from);
    }
}

/// Rounds each element to the nearest.
pub fn narrow_bf16(from: &[f32], to: &mut [bf16]) {
    if !in_vectors(from, to) {
        to.iter_mut().zip(from).for_each(|(to, &from)| *to = nearest_bf16(from));
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::num::Lanes;

    #[test]
    fn slices_convert_as_single_numbers_do() {
        // Every upper half, with lower halves on and beside the ties of both types.
        let lows = [0, 1, 0x0fff, 0x1000, 0x1001, 0x3000, 0x7fff, 0x8000, 0x8001, 0xffff];
        let singles: Vec<_> =
            (0..1_u32 << 16).flat_map(|high| lows.map(|low| f32::from_bits(high << 16 | low))).collect();
        let halves: Vec<_> = (0..=u16::MAX).map(f16::from_bits).collect();
        for isa in Isa::available() {
            for len in [7, 8, 17, 32, 45, 100] {
                for from in singles.chunks(len) {
                    let (mut short, mut brain) = (vec![f16::ZERO; from.len()], vec![bf16::ZERO; from.len()]);
                    isa.run(|| (narrow_f16(from, &mut short), narrow_bf16(from, &mut brain)));
                    for ((&x, short), brain) in from.iter().zip(short).zip(brain) {
                        assert_eq!(short.to_bits(), f16::from_f32_const(x).to_bits(), "{x:e} on {isa:?}");
                        assert_eq!(brain.to_bits(), bf16::from_f32_const(x).to_bits(), "{x:e} on {isa:?}");
                    }
                }
                for from in halves.chunks(len) {
                    let mut wide = vec![0.0; from.len()];
                    isa.run(|| widen_f16(from, &mut wide));
                    assert!(from.iter().zip(&wide).all(|(x, wide)| x.to_f32_const().to_bits() == wide.to_bits()));
                    for (start, wide) in wide.iter().enumerate() {
                        let first = isa.run(|| with_lanes!(f32, |zero| *load_widened(zero, &from[start..]).lane(0)));
                        assert!(
                            first.to_bits() == wide.to_bits() || first.is_nan() && wide.is_nan(),
                            "{wide} on {isa:?}"
                        );
                    }
                }
            }
        }
    }
}
