//! A Fourier transform along some axes, as one of rows after another.

use std::cmp::Ordering;

use super::call::apply;
use crate::ops::axes::Axes;
use crate::prim::{Alias, Fft, FftNorm, Routine, Task};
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
            let whole = if own.is_real && own.is_inverse { 2 * rows.len_of(-1).max(1) - 2 } else { rows.len_of(-1) };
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
