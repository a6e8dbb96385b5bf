//! Discrete Fourier transforms.

use super::features::optional_methods;
use crate::num::{Numeric, RealNumeric};
use crate::ops::axes::Axes;
use crate::tape::Var;

/// Which direction of a Fourier transform divides by the number of samples `n`, as NumPy's `norm`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum FftNorm {
    /// The inverse does.
    #[default]
    Backward,
    /// Both divide by `√n`, and so keep a signal's length.
    Ortho,
    /// The forward transform does.
    Forward,
}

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

#[cfg(feature = "fft")]
mod transform {
    use std::cmp::Ordering;

    use super::FftNorm;
    use crate::ops::axes::Axes;
    use crate::ops::routine::call::apply;
    use crate::prim::{Alias, Fft, Routine, Task};
    use crate::tape::Tensor;

    #[derive(Clone, Copy)]
    pub struct Transform {
        is_inverse: bool,
        is_real: bool,
    }

    pub const FFT: Transform = Transform { is_inverse: false, is_real: false };
    pub const IFFT: Transform = Transform { is_inverse: true, is_real: false };
    pub const RFFT: Transform = Transform { is_inverse: false, is_real: true };
    pub const IRFFT: Transform = Transform { is_inverse: true, is_real: true };

    impl Transform {
        #[track_caller]
        pub fn of<'t>(
            self,
            name: &'static str,
            x: Tensor<'t>,
            lengths: Option<&[usize]>,
            axes: &dyn Axes,
            norm: FftNorm,
        ) -> Tensor<'t> {
            let (shape, count) = (x.shape(), x.axes(name, axes).bits.count_ones() as usize);
            assert!(count > 0, "{name} of {shape:?}: it needs an axis");
            let are_enough = lengths.is_none_or(|lengths| lengths.len() == count);
            assert!(are_enough, "{name} of {shape:?} to {:?}: it needs {count} lengths", lengths.unwrap_or_default());
            let mut y = if self.is_real && !self.is_inverse { x.expect_real(name) } else { x };
            // The real axis is the first to be transformed, and the last to be restored.
            for i in (0..count).map(|step| if self.is_inverse { step } else { count - 1 - step }) {
                let axis = axes.listed().map_or(i as isize, |listed| listed[i]);
                let own = Self { is_real: self.is_real && i == count - 1, ..self };
                let rows = y.transpose(axis, -1);
                let whole =
                    if own.is_real && own.is_inverse { 2 * rows.len_of(-1).max(1) - 2 } else { rows.len_of(-1) };
                let len = lengths.map_or(whole, |lengths| lengths[i]);
                assert!(len > 0, "{name} of {shape:?}: the signal along axis {axis} needs at least one sample");
                y = own.of_rows(name, rows, len, norm).transpose(axis, -1);
            }
            let y = if y.layout().contiguous { y } else { y.aliased(Alias::Reordered) };
            if y.dtype().is_complex() { y } else { y.converted(x.dtype().real()) }
        }

        #[track_caller]
        fn of_rows<'t>(self, name: &'static str, x: Tensor<'t>, len: usize, norm: FftNorm) -> Tensor<'t> {
            let Self { is_inverse, is_real } = self;
            let (given, needed) = (x.len_of(-1), if is_real && is_inverse { len / 2 + 1 } else { len });
            let x = match needed.cmp(&given) {
                Ordering::Less => x.narrow(-1, 0, needed),
                Ordering::Equal => x,
                Ordering::Greater => x.pad([[0, needed - given]]),
            };
            let dtype = if is_real && !is_inverse { x.dtype().compute() } else { x.dtype().complex() };
            let scale = match (norm, is_inverse) {
                (FftNorm::Ortho, _) => (len as f64).sqrt().recip(),
                (FftNorm::Backward, true) | (FftNorm::Forward, false) => (len as f64).recip(),
                _ => 1.0,
            };
            let task = Task::Fft(Fft { len, is_inverse, scale, mirrored: is_real.then_some(1.0) });
            apply(Routine { name, task }, &[x.contiguous_in(dtype)])
        }
    }
}
