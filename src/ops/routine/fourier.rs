//! The methods of the discrete Fourier transforms.

use super::features::optional_methods;
#[cfg(feature = "fft")]
use super::transform;
use crate::num::{Numeric, RealNumeric};
use crate::ops::axes::Axes;
use crate::prim::FftNorm;
use crate::tape::Var;

optional_methods! {
    "fft", Fft, <'t, T: Numeric>

    /// The discrete Fourier transform along `axis`, `yₖ = Σ xⱼ exp(-2πi jk / n)`, for any length. With `n`, the axis is
    /// first cut to that length or padded with zeros.
    ///
    /// # Panics
    /// Like the other transforms, if the signal has no samples.
    pub fn fft(self, n: impl Into<Option<usize>>, axis: isize, norm: FftNorm) -> Var<'t, T::Complex> {
        transform::FFT.of("fft", self.erased(), n.into().as_ref().map(std::slice::from_ref), &axis, norm).typed()
    }

    /// The inverse of [`fft`](Self::fft).
    pub fn ifft(self, n: impl Into<Option<usize>>, axis: isize, norm: FftNorm) -> Var<'t, T::Complex> {
        transform::IFFT.of("ifft", self.erased(), n.into().as_ref().map(std::slice::from_ref), &axis, norm).typed()
    }

    /// The real signal of `n` samples whose [`rfft`](Self::rfft) this is. Without `n` it has `2 (bins - 1)`.
    ///
    /// The imaginary part of the first bin does not count, nor for an even `n` that of bin `n / 2`.
    pub fn irfft(self, n: impl Into<Option<usize>>, axis: isize, norm: FftNorm) -> Var<'t, T::Real> {
        transform::IRFFT.of("irfft", self.erased(), n.into().as_ref().map(std::slice::from_ref), &axis, norm).typed()
    }

    /// [`fft`](Self::fft) along several axes, with a length for each of them or for none.
    pub fn fftn(self, lengths: Option<&[usize]>, axes: impl Axes, norm: FftNorm) -> Var<'t, T::Complex> {
        transform::FFT.of("fftn", self.erased(), lengths, &axes, norm).typed()
    }

    /// The inverse of [`fftn`](Self::fftn).
    pub fn ifftn(self, lengths: Option<&[usize]>, axes: impl Axes, norm: FftNorm) -> Var<'t, T::Complex> {
        transform::IFFT.of("ifftn", self.erased(), lengths, &axes, norm).typed()
    }

    /// The inverse of [`rfftn`](Self::rfftn). The lengths are those of the result.
    pub fn irfftn(self, lengths: Option<&[usize]>, axes: impl Axes, norm: FftNorm) -> Var<'t, T::Real> {
        transform::IRFFT.of("irfftn", self.erased(), lengths, &axes, norm).typed()
    }
}

optional_methods! {
    "fft", Fft, <'t, T: RealNumeric>

    /// The first `n / 2 + 1` bins of the [`fft`](Self::fft) of a real signal. The others are their conjugates.
    pub fn rfft(self, n: impl Into<Option<usize>>, axis: isize, norm: FftNorm) -> Var<'t, T::Complex> {
        transform::RFFT.of("rfft", self.erased(), n.into().as_ref().map(std::slice::from_ref), &axis, norm).typed()
    }

    /// [`rfft`](Self::rfft) along the last of the axes that are named, and [`fft`](Self::fft) along the others.
    pub fn rfftn(self, lengths: Option<&[usize]>, axes: impl Axes, norm: FftNorm) -> Var<'t, T::Complex> {
        transform::RFFT.of("rfftn", self.erased(), lengths, &axes, norm).typed()
    }
}
