//! Constants made on the tape. [`Var::to_var`] turns one into a variable.

use num_complex::Complex64;

use crate::device::cpu::{Scratch, View};
use crate::num::{DType, Element, RealElement, Stored};
use crate::prim::{Assemble, Distribution, Draw, Pick, Place, Prim};
use crate::shape::{Dims, Layout, Window};
use crate::tape::{Core, Indices, Tape, Tensor, Var};

impl Core {
    /// A constant whose elements, in row-major order, come from `next`.
    #[track_caller]
    pub fn generate(&self, shape: &[usize], dtype: DType, mut next: impl FnMut(usize) -> Complex64) -> Tensor<'_> {
        let layout = self.dense("a constant", shape);
        let mut parts = Scratch::<f64>::new(layout.len << u8::from(dtype.is_complex()));
        if dtype.is_complex() {
            (0..).zip(parts.as_chunks_mut().0).for_each(|(i, parts)| {
                let Complex64 { re, im } = next(i);
                *parts = [re, im];
            });
        } else {
            (0..).zip(&mut *parts).for_each(|(i, out)| *out = next(i).re);
        }
        self.constant(self.upload(View::of_parts(&parts, layout), self.held(dtype)))
    }

    /// A constant of zeros, with a one at this row-major position.
    #[track_caller]
    pub fn unit(&self, shape: &[usize], dtype: DType, position: usize) -> Tensor<'_> {
        let place = Place::Window(Window::Run { start: position, layout: Layout::SCALAR });
        self.ones_at("constant", shape, dtype, place, &[self.full(&[], Complex64::ONE, dtype)])
    }

    #[track_caller]
    fn ones_at<'t>(
        &'t self,
        name: &'static str,
        shape: &[usize],
        dtype: DType,
        place: Place<'t>,
        inputs: &[Tensor<'t>],
    ) -> Tensor<'t> {
        let (layout, places) = (self.dense("a constant", shape), self.arena().alloc([place]));
        let whole = Assemble { name, layout, dtype, places, overwrites: false, covers: false };
        self.apply(Prim::Assemble(self.arena().alloc(whole)), inputs)
    }

    #[track_caller]
    fn draw(&self, distribution: Distribution, shape: &[usize], dtype: DType) -> Tensor<'_> {
        let draw = Draw { distribution, layout: self.dense("a constant", shape), dtype: self.held(dtype) };
        self.apply(Prim::Draw(self.arena().alloc(draw)), &[self.seed()])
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
        self.draw(Distribution::Uniform { digits }, shape, dtype)
    }
}

/// A signed number converts in one instruction, and an unsigned one in several.
#[inline]
fn float(position: usize) -> f64 {
    position as i64 as f64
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
        self.core().dense("a constant", &[n, n]);
        self.ones([n]).diag()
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
        self.core().generate(&[count], T::DTYPE, |i| (start + float(i) * step).into()).typed()
    }

    /// `count` evenly spaced numbers from `start` to `end`, both included. A count of 1 gives `start`.
    #[track_caller]
    pub fn linspace<T: Element>(&self, start: T, end: T, count: usize) -> Var<'_, T> {
        let at = |i| {
            let along = float(i) / (count.max(2) - 1) as f64;
            start.widen() * (1.0 - along) + end.widen() * along
        };
        self.core().generate(&[count], T::DTYPE, at).typed()
    }

    /// Random numbers from the uniform distribution on `[0, 1)`. See [`set_seed`](Self::set_seed).
    ///
    /// Its type cannot be inferred from an operator, so there write [`Var::uniform_like`] or name the type.
    #[track_caller]
    pub fn uniform<T: RealElement>(&self, shape: impl AsRef<[usize]>) -> Var<'_, T> {
        self.core().uniform(shape.as_ref(), T::DTYPE).typed()
    }

    /// Random numbers from the standard normal distribution. A complex one has variance ½ in each part.
    ///
    /// Its type cannot be inferred from an operator, so there write [`Var::normal_like`] or
    /// `x * tape.normal::<f32>(shape)`.
    #[track_caller]
    pub fn normal<T: Element>(&self, shape: impl AsRef<[usize]>) -> Var<'_, T> {
        self.core().draw(Distribution::Normal, shape.as_ref(), T::DTYPE).typed()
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
        let (core, mut shape) = (self.core(), Dims::from_slice(self.shape()));
        shape.push(1);
        let inputs = [core.full(&shape, Complex64::ONE, dtype.compute()), self.erased().contiguous().reshaped(&shape)];
        shape[self.ndim()] = classes;
        let place = Place::Picked(Pick { axis: self.ndim(), each: true });
        core.ones_at("one_hot", &shape, dtype.compute(), place, &inputs).converted(dtype)
    }
}
