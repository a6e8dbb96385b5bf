//! An owned tensor, and the primitives that change one in place on the CPU.

use std::sync::Arc;

use ndarray::ArrayD;

use super::copies::Copies;
use crate::device::cpu::{self, Target, View, with_call};
use crate::device::{Allocation, Backend, Device};
use crate::memory::Buffer;
use crate::num::{DType, Element, Float, Numeric, Stored, with_float, with_stored};
use crate::prim::{Convert, Fused, Prim, Settings, StepOp, Update};
use crate::shape::{Dims, Layout, Strides, dense_strides};

/// A contiguous tensor of numbers whose type is a run-time value.
#[derive(Clone)]
pub struct Dense {
    copies: Copies,
    dtype: DType,
    shape: Dims,
    strides: Strides,
    len: usize,
    /// No part's magnitude exceeds it. Any write makes it infinite, until it is measured or set again.
    bound: f64,
}

impl Dense {
    #[track_caller]
    pub fn zeros(shape: &[usize], dtype: DType) -> Self {
        assert!(dtype.is_numeric());
        let strides = dense_strides(shape);
        let len = Layout::made_by("a parameter", shape, &strides).len;
        Self { copies: Copies::zeroed(len, dtype), dtype, shape: shape.into(), strides, len, bound: 0.0 }
    }

    /// A tensor that takes no memory until it is first read, when `fill` sets its elements. They start as zeros.
    #[track_caller]
    pub fn deferred<T: Element>(shape: &[usize], fill: impl Fn(&mut [T]) + Send + Sync + 'static) -> Self {
        let strides = dense_strides(shape);
        let len = Layout::made_by("a parameter", shape, &strides).len;
        let copies = Copies::deferred(len, T::DTYPE, Arc::new(move |buffer: &mut Buffer| fill(buffer.slice_mut(len))));
        Self { copies, dtype: T::DTYPE, shape: shape.into(), strides, len, bound: f64::INFINITY }
    }

    pub fn dtype(&self) -> DType {
        self.dtype
    }

    #[inline(always)]
    pub fn layout(&self) -> Layout<'_> {
        Layout::new(&self.shape, &self.strides)
    }

    /// The tensor under any contiguous layout of its length, such as its own.
    #[inline]
    pub fn view<'a>(&'a self, layout: &'a Layout<'a>) -> View<'a> {
        assert!(layout.len == self.len);
        self.copies.host().view(layout, self.dtype)
    }

    /// Like [`view`](Self::view), to write to.
    #[inline]
    pub fn target<'a>(&'a mut self, layout: &'a Layout<'a>, accumulate: bool) -> Target<'a> {
        assert!(layout.len == self.len);
        self.bound = f64::INFINITY;
        self.copies.host_mut().target(layout, self.dtype, accumulate)
    }

    /// Copies or adds `from`, which may have another type and any layout.
    pub fn assign(&mut self, from: View<'_>, accumulate: bool) {
        let (shape, strides) = (self.shape.clone(), self.strides.clone());
        let convert = Prim::Convert(Convert { dtype: self.dtype, row_major: true });
        run(convert, [from], [self.target(&Layout::new(&shape, &strides), accumulate)]);
    }

    /// Like [`assign`](Self::assign), from another of its kind.
    pub fn copy_from(&mut self, from: &Self, accumulate: bool) {
        match from.allocation() {
            Some(shared) if !accumulate && from.dtype == self.dtype => self.settle(Arc::clone(shared)),
            _ => self.assign(from.view(&from.layout()), accumulate),
        }
    }

    /// Its memory on a device, if it has any.
    #[inline]
    pub fn allocation(&self) -> Option<&Arc<Allocation>> {
        self.copies.allocation()
    }

    /// Its memory on this device, where it is copied if need be. It has none there if it lies on another.
    #[track_caller]
    pub fn resident(&self, backend: &Arc<dyn Backend>) -> Option<&Arc<Allocation>> {
        self.copies.resident(backend)
    }

    /// The type that it has on a device.
    pub fn dtype_on(&self, device: &Device) -> DType {
        device.backend().map_or(self.dtype, |backend| self.copies.dtype_on(&**backend))
    }

    /// Takes the elements in a device's memory as its own.
    pub fn settle(&mut self, allocation: Arc<Allocation>) {
        self.bound = f64::INFINITY;
        self.copies.settle(allocation);
    }

    /// Leaves it on the host alone.
    pub fn bring_home(&mut self) {
        if self.allocation().is_some() {
            self.copies.host_mut();
        }
    }

    /// Zeros in the shape of this tensor, and in the type that it computes in.
    pub fn computable_zeros(&self) -> Self {
        let mut zeros = Self::zeros(&self.shape, self.dtype.compute());
        // A fresh page that is read before it is written faults twice, and the second fault interrupts every thread.
        zeros.target(&self.layout(), false).zeroed();
        Self { bound: 0.0, ..zeros }
    }

    /// The shape of the real numbers in it: a complex tensor has one more axis, of 2.
    pub fn real_shape(&self) -> Dims {
        self.shape.iter().copied().chain(self.dtype.is_complex().then_some(2)).collect()
    }

    /// How many real numbers it has.
    #[inline]
    pub fn real_len(&self) -> usize {
        self.len << u8::from(self.dtype.is_complex())
    }

    /// Its real numbers, under any contiguous layout of as many.
    #[inline(always)]
    pub fn real_view<'a>(&'a self, layout: &'a Layout<'a>) -> View<'a> {
        self.copies.host().view(layout, self.dtype.real())
    }

    /// Sets its real numbers from a tensor of their [shape](Self::real_shape).
    pub fn assign_reals(&mut self, from: View<'_>) {
        let (dtype, strides) = (self.dtype.real(), dense_strides(from.shape()));
        let layout = Layout::new(from.shape(), &strides);
        self.bound = f64::INFINITY;
        run(
            Prim::Convert(Convert { dtype, row_major: true }),
            [from],
            [self.copies.host_mut().target(&layout, dtype, false)],
        );
    }

    fn count<T: Stored>(&self) -> usize {
        assert!(T::DTYPE == self.dtype || T::DTYPE == self.dtype.real());
        self.len * self.dtype.size() / size_of::<T>()
    }

    /// The elements, or their real and imaginary parts.
    pub fn slice<T: Numeric + Stored>(&self) -> &[T] {
        self.copies.host().slice(self.count::<T>())
    }

    pub fn slice_mut<T: Element>(&mut self) -> &mut [T] {
        self.bound = f64::INFINITY;
        let count = self.count::<T>();
        self.copies.host_mut().slice_mut(count)
    }

    /// A number that no part's magnitude exceeds. It is not finite if none is known.
    #[inline]
    pub fn bound(&self) -> f64 {
        self.bound
    }

    #[inline]
    pub fn set_bound(&mut self, bound: f64) {
        self.bound = bound;
    }

    /// Renews the [`bound`](Self::bound) from the elements, which are not halves, and says whether all are finite.
    #[inline]
    pub fn measure(&mut self) -> bool {
        with_float!(self.dtype, T => with_vector(self.real_len(), |all| {
            let x = self.copies.host().view(all, T::DTYPE);
            self.bound = number::<T, 1>(Fused::Step(StepOp::Bound), [x]).as_f64();
            self.bound.is_finite() || number::<bool, 1>(Fused::AllFinite, [x])
        }))
    }

    /// `Σ (scale x)²` over the real numbers.
    pub fn sum_of_squares(&self, scale: f64) -> f64 {
        let scale = [scale];
        with_vector(self.real_len(), |all| {
            number(Fused::Step(StepOp::SumOfSquares), [View::of(&scale, ONE), self.real_view(all)])
        })
    }

    /// Runs a primitive that takes some numbers and changes this tensor. The bound stays as it is.
    pub fn change(&mut self, step: StepOp, numbers: &[f64]) {
        with_vector(self.real_len(), |all| {
            let target = self.copies.host_mut().target(all, self.dtype.real(), false);
            with_vector(numbers.len(), |few| run(Prim::Fused(Fused::Step(step)), [View::of(numbers, few)], [target]));
        });
    }

    /// Resets each element of this `f32` copy that no longer rounds to `parameter`, because something else has set that.
    pub fn follow(&mut self, parameter: &Self) {
        let layout = parameter.layout();
        run(Prim::Fused(Fused::Step(StepOp::Follow)), [parameter.view(&layout)], [self.target(&layout, false)]);
    }

    /// Updates a weight and its moments in place. The bounds stay as they are.
    #[inline(always)]
    pub fn update<T: Float, const N: usize>(
        update: Update,
        settings: &[T; Settings::LEN],
        tensors: [&mut Self; N],
        gradient: &Self,
    ) {
        with_vector(
            gradient.real_len(),
            #[inline(always)]
            |all| {
                let inputs = [View::of(settings, SETTINGS), gradient.copies.host().view(all, T::DTYPE)];
                let targets = tensors.map(
                    #[inline(always)]
                    |tensor| tensor.copies.host_mut().target(all, T::DTYPE, false),
                );
                run(Prim::Fused(Fused::Step(StepOp::Update(update))), inputs, targets);
            },
        );
    }

    /// The first of `tensors` that this [`update`](Self::update) would overflow. The weight must stay below `limit`.
    pub fn first_overflow<T: Float>(
        update: Update,
        settings: &[T; Settings::LEN],
        tensors: &[&mut Self],
        gradient: &Self,
        limit: T,
    ) -> Option<usize> {
        let (limit, mut found) = ([limit], [false; 4]);
        with_vector(gradient.real_len(), |all| {
            let [a, b, c, d] = [0, 1, 2, 3].map(|i| tensors[i % tensors.len()].real_view(all));
            let (limit, settings, g) = (View::of(&limit, ONE), View::of(settings, SETTINGS), gradient.real_view(all));
            with_vector(tensors.len(), |each| {
                let prim = Prim::Fused(Fused::Step(StepOp::Overflows(update)));
                let target = Target::of(&mut found[..tensors.len()], each, false);
                with_call([limit, settings, g, a, b, c, d], [target], |call| {
                    cpu::run(&prim, call.first(3 + tensors.len()))
                })
            })
        })
        .expect("no input is of indices");
        found.iter().position(|&overflows| overflows)
    }

    /// The elements, or their real and imaginary parts, whatever their type.
    pub fn parts(&self) -> impl Iterator<Item = f64> + use<> {
        let layout = self.layout();
        let view = self.view(&layout);
        with_stored!(self.dtype.real(), T => view.slice::<T>().iter().map(|x| x.as_f64()).collect::<Vec<_>>())
            .into_iter()
    }

    /// A copy in another type. A real type takes the real part.
    pub fn to_array<T: Element>(&self) -> ArrayD<T> {
        let (layout, mut elements) = (self.layout(), vec![T::default(); self.len]);
        let convert = Prim::Convert(Convert { dtype: T::DTYPE, row_major: true });
        run(convert, [self.view(&layout)], [Target::of(&mut elements, &layout, false)]);
        ArrayD::from_shape_vec(layout.shape, elements).expect("a dense tensor fills its shape")
    }

    /// Sets the [`parts`](Self::parts) from `start` on. Returns the first finite number that became infinite, if any.
    pub fn set_parts_from<T: Stored>(&mut self, start: usize, numbers: &[T]) -> Option<f64> {
        let (count, len, dtype) = (self.real_len(), numbers.len(), self.dtype.real());
        let layout = &Layout::vector(&len);
        self.bound = f64::INFINITY;
        with_stored!(dtype, Own => {
            let own = &mut self.copies.host_mut().slice_mut::<Own>(count)[start..][..len];
            let convert = Prim::Convert(Convert { dtype, row_major: true });
            run(convert, [View::of(numbers, layout)], [Target::of(own, layout, false)]);
            if dtype.promote(T::DTYPE) == dtype || cpu::is_finite(View::of(own, layout)) {
                return None;
            }
            let mut pairs = numbers.iter().zip(own).map(|(given, own)| (given.as_f64(), own.as_f64()));
            pairs.find(|(given, own)| given.is_finite() && own.is_infinite()).map(|(given, _)| given)
        })
    }

    /// Sets the [`parts`](Self::parts), and takes no more numbers than there are of those.
    pub fn set_parts(&mut self, numbers: impl Iterator<Item = f64>) {
        let (shape, strides, real) = (self.shape.clone(), self.strides.clone(), self.dtype.real());
        let layout = Layout::new(&shape, &strides);
        let out = self.target(&layout, false);
        with_stored!(real, T => out.slice::<T>().iter_mut().zip(numbers).for_each(|(out, x)| *out = T::of(x)));
    }
}

const ONE: &Layout<'_> = &Layout::vector(&1);
const SETTINGS: &Layout<'_> = &Layout::vector(&Settings::LEN);

/// Lends `work` the layout of a vector.
#[inline(always)]
fn with_vector<R>(len: usize, work: impl FnOnce(&Layout<'_>) -> R) -> R {
    work(&Layout::vector(&len))
}

#[inline(always)]
fn run<const I: usize, const O: usize>(prim: Prim<'_>, inputs: [View<'_>; I], targets: [Target<'_>; O]) {
    with_call(
        inputs,
        targets,
        #[inline(always)]
        |call| cpu::run(&prim, call),
    )
    .expect("no input is of indices");
}

/// The result of a primitive that gives one number.
#[inline(always)]
fn number<T: Stored, const I: usize>(fused: Fused<'_>, inputs: [View<'_>; I]) -> T {
    let mut number = [T::default()];
    run(Prim::Fused(fused), inputs, [Target::of(&mut number, Layout::SCALAR, false)]);
    number[0]
}
