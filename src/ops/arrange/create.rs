//! Constants made on the tape. [`Var::to_var`] turns one into a variable.

use std::f64::consts::FRAC_1_SQRT_2;

use num_complex::Complex64;

use crate::device::cpu::{Scratch, View};
use crate::num::{DType, Element, RealElement, Stored, with_stored};
use crate::shape::Dims;
use crate::tape::{Core, Indices, Tape, Tensor, Var};

impl Core {
    /// A constant of `dtype`, from values that `write` gives in double precision: two for each complex element.
    #[track_caller]
    fn generate_parts(&self, shape: &[usize], dtype: DType, write: &mut dyn FnMut(&mut [f64])) -> Tensor<'_> {
        let layout = self.dense_for("a constant", shape);
        let mut parts = Scratch::<f64>::new(layout.len * if dtype.is_complex() { 2 } else { 1 });
        write(&mut parts);
        self.constant(self.copy_of(View::of_parts(&parts, layout), self.held(dtype)))
    }

    /// A constant whose elements, in row-major order, come from `next`.
    #[track_caller]
    pub fn generate(&self, shape: &[usize], dtype: DType, mut next: impl FnMut(usize) -> Complex64) -> Tensor<'_> {
        self.generate_parts(shape, dtype, &mut |out| {
            if dtype.is_complex() {
                (0..).zip(out.as_chunks_mut().0).for_each(|(i, parts)| {
                    let Complex64 { re, im } = next(i);
                    *parts = [re, im];
                });
            } else {
                (0..).zip(out).for_each(|(i, out)| *out = next(i).re);
            }
        })
    }

    /// A constant of zeros, with ones at these row-major positions.
    #[track_caller]
    pub fn ones_at(&self, shape: &[usize], dtype: DType, positions: &mut dyn Iterator<Item = usize>) -> Tensor<'_> {
        self.constant(self.value(self.dense_for("a constant", shape), dtype, |out| {
            with_stored!(dtype, T => {
                let out = out.zeroed().slice();
                positions.for_each(|position| out[position] = T::of(1.0));
            });
        }))
    }

    #[track_caller]
    fn uniform(&self, shape: &[usize], dtype: DType) -> Tensor<'_> {
        // Only as many bits as the type holds, so that nothing rounds up to 1.
        let digits = match dtype {
            DType::BF16 => 8,
            DType::F16 => 11,
            DType::F32 => 24,
            _ => 53,
        };
        self.generate_parts(shape, dtype, &mut |out| self.draw().fill_uniform(out, digits))
    }

    #[track_caller]
    fn normal(&self, shape: &[usize], dtype: DType) -> Tensor<'_> {
        let deviation = if dtype.is_complex() { FRAC_1_SQRT_2 } else { 1.0 };
        self.generate_parts(shape, dtype, &mut |out| self.draw().fill_normal(out, deviation))
    }
}

impl Tape<'_> {
    /// A constant that is `value` throughout.
    ///
    /// # Panics
    /// Like every method that makes a tensor, if the shape is beyond the limits on rank and size.
    #[track_caller]
    pub fn full<T: Stored>(&self, shape: impl AsRef<[usize]>, value: T) -> Var<'_, T> {
        self.core().full(shape.as_ref(), value.widen(), self.core().held(T::DTYPE)).typed()
    }

    /// A constant of zeros.
    #[track_caller]
    pub fn zeros<T: Stored>(&self, shape: impl AsRef<[usize]>) -> Var<'_, T> {
        self.full(shape, T::of(0.0))
    }

    /// A constant of ones.
    #[track_caller]
    pub fn ones<T: Stored>(&self, shape: impl AsRef<[usize]>) -> Var<'_, T> {
        self.full(shape, T::of(1.0))
    }

    /// The `n` by `n` identity matrix.
    #[track_caller]
    pub fn eye<T: Stored>(&self, n: usize) -> Var<'_, T> {
        self.core().ones_at(&[n, n], self.core().held(T::DTYPE), &mut (0..n).map(|i| i * n + i)).typed()
    }

    /// `start`, `start + step` and so on, up to but not including `end`. `T` may be `usize`, for indices.
    ///
    /// # Panics
    /// If the step is zero, or a number is not finite.
    #[track_caller]
    pub fn arange<T: Stored + PartialOrd>(&self, start: T, end: T, step: T) -> Var<'_, T> {
        let [start, end, step] = [start, end, step].map(T::as_f64);
        let count = (end - start) / step;
        assert!(count.is_finite() && step.is_finite(), "arange from {start} to {end} by {step} has no end");
        // A step such as 0.1 is rounded, which must not add an element that stands for `end`.
        let last = (count.ceil() as usize).saturating_sub(1);
        let reaches_end = last > 0 && T::of(start + last as f64 * step) == T::of(end);
        let count = count.ceil() as usize - usize::from(reaches_end);
        self.core().generate(&[count], T::DTYPE, |i| (start + i as f64 * step).into()).typed()
    }

    /// `count` evenly spaced numbers from `start` to `end`, both included. A count of 1 gives `start`.
    #[track_caller]
    pub fn linspace<T: Element>(&self, start: T, end: T, count: usize) -> Var<'_, T> {
        let at = |i| {
            let along = i as f64 / (count.max(2) - 1) as f64;
            start.widen() * (1.0 - along) + end.widen() * along
        };
        self.core().generate(&[count], T::DTYPE, at).typed()
    }

    /// Random numbers from the uniform distribution on `[0, 1)`. See [`set_seed`](Self::set_seed).
    ///
    /// As an operand, write [`Var::uniform_like`] or name the type.
    #[track_caller]
    pub fn uniform<T: RealElement>(&self, shape: impl AsRef<[usize]>) -> Var<'_, T> {
        self.core().uniform(shape.as_ref(), T::DTYPE).typed()
    }

    /// Random numbers from the standard normal distribution. A complex one has variance ½ in each part.
    ///
    /// As an operand, write [`Var::normal_like`] or name the type: `x * tape.normal::<f32>(shape)`.
    #[track_caller]
    pub fn normal<T: Element>(&self, shape: impl AsRef<[usize]>) -> Var<'_, T> {
        self.core().normal(shape.as_ref(), T::DTYPE).typed()
    }
}

impl<T: Stored> Var<'_, T> {
    /// A constant of this shape and type that is `value` throughout.
    #[track_caller]
    pub fn full_like(self, value: T) -> Self {
        self.tape().full(self.shape(), value)
    }

    /// A constant of zeros, of this shape and type.
    #[track_caller]
    pub fn zeros_like(self) -> Self {
        self.tape().zeros(self.shape())
    }

    /// A constant of ones, of this shape and type.
    #[track_caller]
    pub fn ones_like(self) -> Self {
        self.tape().ones(self.shape())
    }

    /// [`Tape::uniform`] of this shape and type.
    #[track_caller]
    pub fn uniform_like(self) -> Self
    where
        T: RealElement,
    {
        self.tape().uniform(self.shape())
    }

    /// [`Tape::normal`] of this shape and type.
    #[track_caller]
    pub fn normal_like(self) -> Self
    where
        T: Element,
    {
        self.tape().normal(self.shape())
    }
}

impl<'t> Indices<'t> {
    /// Adds a last axis of length `classes`, which is 1 at each index and 0 elsewhere.
    ///
    /// # Panics
    /// If an index is not below `classes`.
    #[track_caller]
    pub fn one_hot<T: Stored>(self, classes: usize) -> Var<'t, T> {
        self.one_hot_in(classes, self.core().held(T::DTYPE)).typed()
    }

    #[track_caller]
    pub(crate) fn one_hot_in(self, classes: usize, dtype: DType) -> Tensor<'t> {
        let mut shape = Dims::from_slice(self.shape());
        shape.push(classes);
        let indices = self.erased().checked_indices("one_hot", &shape, classes).data().slice::<usize>();
        self.core().ones_at(&shape, dtype, &mut indices.iter().enumerate().map(|(row, index)| row * classes + index))
    }
}
