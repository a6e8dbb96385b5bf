//! Slices of the half types to and from `f32`. On x86 the `half` crate makes a call for every eight elements, which
//! costs more than most functions do.

#![expect(unsafe_code)]

#[cfg(target_arch = "x86_64")]
use std::arch::x86_64::*;

use half::slice::HalfFloatSliceExt;
use half::{bf16, f16};

use super::with_lanes;
#[cfg(target_arch = "x86_64")]
use super::{Backend, Isa};

/// If the current instruction set is `$Backend` and there are `$N` elements, converts all of them, `$N` at a time, and
/// returns. `$body` takes the bits of the elements as `$In`, and gives those of the results as `$Out`.
macro_rules! return_if_vectorized {
    ($Backend:ident, $from:ident: [$S:ty; $N:literal] => $to:ident: $D:ty, |$x:ident: $In:ty| -> $Out:ty $body:block) => {
        #[cfg(target_arch = "x86_64")]
        if let (Backend::$Backend(proof), Some(last)) = (Isa::current().0, $from.len().checked_sub($N)) {
            #[allow(unused_imports, reason = "only AVX2 has `vectorize` from the trait")]
            use fearless_simd::Simd;
            return proof.vectorize(
                #[inline(always)]
                || {
                    macro_rules! convert {
                        ($source:expr, $target:expr) => {
                            // SAFETY: `proof` proves the instruction set, and every bit pattern is a number.
                            *$target = unsafe {
                                let $x = std::mem::transmute::<[$S; $N], $In>(*$source);
                                std::mem::transmute::<$Out, [$D; $N]>($body)
                            }
                        };
                    }
                    for (source, target) in $from.as_chunks().0.iter().zip($to.as_chunks_mut().0) {
                        convert!(source, target);
                    }
                    // The last vector overlaps the one before it.
                    if let (Some(source), Some(target)) = ($from[last..].first_chunk(), $to[last..].first_chunk_mut()) {
                        convert!(source, target);
                    }
                },
            );
        }
    };
}

/// Converts each element exactly.
pub fn widen_f16(from: &[f16], to: &mut [f32]) {
    return_if_vectorized!(Avx512, from: [f16; 16] => to: f32, |x: __m256i| -> __m512 { _mm512_cvtph_ps(x) });
    return_if_vectorized!(Avx2, from: [f16; 8] => to: f32, |x: __m128i| -> __m256 { _mm256_cvtph_ps(x) });
    from.convert_to_f32_slice(to);
}

/// Rounds each element to the nearest.
pub fn narrow_f16(from: &[f32], to: &mut [f16]) {
    return_if_vectorized!(Avx512, from: [f32; 16] => to: f16, |x: __m512| -> __m256i {
        _mm512_cvtps_ph::<_MM_FROUND_TO_NEAREST_INT>(x)
    });
    return_if_vectorized!(Avx2, from: [f32; 8] => to: f16, |x: __m256| -> __m128i {
        _mm256_cvtps_ph::<_MM_FROUND_TO_NEAREST_INT>(x)
    });
    to.convert_from_f32_slice(from);
}

/// Rounds each element to the nearest.
pub fn narrow_bf16(from: &[f32], to: &mut [bf16]) {
    return_if_vectorized!(Avx512, from: [f32; 32] => to: bf16, |x: [__m512; 2]| -> __m512i {
        upper_halves(rounded(x[0]), rounded(x[1]))
    });
    with_lanes!(f32, |_zero| for (to, &from) in to.iter_mut().zip(from) {
        *to = nearest_bf16(from);
    });
}

/// In a form that vectorizes to half the work of the `half` crate's.
#[inline(always)]
pub fn nearest_bf16(x: f32) -> bf16 {
    let bits = x.to_bits();
    let rounded = if x.is_nan() { bits | 1 << 22 } else { bits + 0x7fff + (bits >> 16 & 1) };
    bf16::from_bits((rounded >> 16) as u16)
}

/// The `rounded` of [`nearest_bf16`], in half the instructions that the compiler finds.
#[cfg(target_arch = "x86_64")]
#[inline]
#[target_feature(enable = "avx512f")]
fn rounded(x: __m512) -> __m512i {
    let bits = _mm512_castps_si512(x);
    let below_tie = _mm512_add_epi32(bits, _mm512_set1_epi32(0x7fff));
    let is_odd = _mm512_test_epi32_mask(bits, _mm512_set1_epi32(1 << 16));
    let to_even = _mm512_mask_add_epi32(below_tie, is_odd, bits, _mm512_set1_epi32(0x8000));
    _mm512_mask_or_epi32(to_even, _mm512_cmp_ps_mask::<_CMP_UNORD_Q>(x, x), bits, _mm512_set1_epi32(1 << 22))
}

/// The upper 16 bits of each lane of `a`, and then of `b`.
#[cfg(target_arch = "x86_64")]
#[inline]
#[target_feature(enable = "avx512f,avx512bw")]
fn upper_halves(a: __m512i, b: __m512i) -> __m512i {
    let odd: [u16; 32] = std::array::from_fn(|i| 2 * i as u16 + 1);
    // SAFETY: the array is one vector.
    _mm512_permutex2var_epi16(a, unsafe { std::mem::transmute::<[u16; 32], __m512i>(odd) }, b)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::num::Isa;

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
                    assert!(from.iter().zip(wide).all(|(x, wide)| x.to_f32_const().to_bits() == wide.to_bits()));
                }
            }
        }
    }
}
