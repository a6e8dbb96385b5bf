//! Slices of `f16` to and from `f32`. On x86 the `half` crate makes a call for every eight, which costs more than
//! most functions do.

use half::f16;
use half::slice::HalfFloatSliceExt;

/// Converts each element exactly.
pub fn widen_f16(from: &[f16], to: &mut [f32]) {
    #[cfg(target_arch = "x86_64")]
    let (from, to) = x86::with_avx2(from, to, x86::widen);
    from.convert_to_f32_slice(to);
}

/// Rounds each element to the nearest.
pub fn narrow_f16(from: &[f32], to: &mut [f16]) {
    #[cfg(target_arch = "x86_64")]
    let (from, to) = x86::with_avx2(from, to, x86::narrow);
    to.convert_from_f32_slice(from);
}

#[cfg(target_arch = "x86_64")]
mod x86 {
    use std::arch::x86_64::*;

    use fearless_simd::{Avx2, Level, kernel};
    use half::f16;

    /// Converts whole vectors if the machine can, and returns what is left.
    pub fn with_avx2<'a, S, D>(
        from: &'a [S],
        to: &'a mut [D],
        convert: impl Fn(Avx2, &[[S; 8]], &mut [[D; 8]]),
    ) -> (&'a [S], &'a mut [D]) {
        let Some(avx2) = Level::new().as_avx2() else { return (from, to) };
        let (from, to) = (from.as_chunks(), to.as_chunks_mut());
        convert(avx2, from.0, to.0);
        (from.1, to.1)
    }

    kernel!(
        pub fn widen(_avx2: Avx2, from: &[[f16; 8]], to: &mut [[f32; 8]]) {
            for (from, to) in from.iter().zip(to) {
                // SAFETY: each array is one vector.
                unsafe { _mm256_storeu_ps(to.as_mut_ptr(), _mm256_cvtph_ps(_mm_loadu_si128(from.as_ptr().cast()))) }
            }
        }
    );

    kernel!(
        pub fn narrow(_avx2: Avx2, from: &[[f32; 8]], to: &mut [[f16; 8]]) {
            for (from, to) in from.iter().zip(to) {
                // SAFETY: each array is one vector.
                unsafe {
                    let rounded = _mm256_cvtps_ph::<_MM_FROUND_TO_NEAREST_INT>(_mm256_loadu_ps(from.as_ptr()));
                    _mm_storeu_si128(to.as_mut_ptr().cast(), rounded);
                }
            }
        }
    );
}
