//! An owned tensor.

use std::ops::Range;
use std::sync::Arc;

use ndarray::ArrayD;

use super::copies::Copies;
use super::support::Support;
use crate::device::cpu::{self, Target, View, with_call};
use crate::device::{Allocation, Backend, Device};
use crate::memory::Buffer;
use crate::num::{DType, Element, Numeric, Stored, with_float, with_stored};
use crate::prim::{Convert, Prim};
use crate::shape::{Dims, Layout, Strides, dense_strides};

/// A contiguous tensor of numbers whose type is a run-time value.
#[derive(Clone)]
pub struct Dense {
    pub(super) copies: Copies,
    dtype: DType,
    shape: Dims,
    strides: Strides,
    len: usize,
    /// No part's magnitude exceeds it. Any write makes it infinite, until it is measured or set again.
    bound: f64,
    /// Any write forgets it too.
    pub(super) support: Support,
    /// The number that it shares with the tensor that it was [rounded from](Self::round_from), or to, until a write.
    pub(super) rounding: Option<u64>,
}

impl Dense {
    fn new(shape: &[usize], dtype: DType, bound: f64, copies: Copies) -> Self {
        let (strides, len, support) = (dense_strides(shape), len_of(shape), Support::default());
        Self { copies, dtype, shape: shape.into(), strides, len, bound, support, rounding: None }
    }

    #[track_caller]
    pub fn zeros(shape: &[usize], dtype: DType) -> Self {
        assert!(dtype.is_numeric());
        Self::new(shape, dtype, 0.0, Copies::zeroed(len_of(shape), dtype))
    }

    /// A tensor that takes no memory until it is first read, when `fill` sets its elements. They start as zeros.
    #[track_caller]
    pub fn deferred<T: Element>(shape: &[usize], fill: impl Fn(&mut [T]) + Send + Sync + 'static) -> Self {
        let len = len_of(shape);
        let copies = Copies::deferred(len, T::DTYPE, Arc::new(move |buffer: &mut Buffer| fill(buffer.slice_mut(len))));
        Self::new(shape, T::DTYPE, f64::INFINITY, copies)
    }

    pub fn dtype(&self) -> DType {
        self.dtype
    }

    #[inline(always)]
    pub fn layout(&self) -> Layout<'_> {
        Layout::new(&self.shape, &self.strides)
    }

    #[inline(always)]
    fn note_write(&mut self) {
        (self.bound, self.rounding) = (f64::INFINITY, None);
        self.support.forget();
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
        self.note_write();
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
        self.note_write();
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
        self.note_write();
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
        self.note_write();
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

    /// Says that all is zero but these stretches of elements.
    pub fn set_support(&mut self, stretches: impl Iterator<Item = Range<usize>>) {
        let parts = 1 + usize::from(self.dtype.is_complex());
        self.support.set(stretches.map(|stretch| stretch.start * parts..stretch.end * parts));
    }

    /// Zeroes it if its support is known, which is then quick, and says whether it has.
    #[inline]
    pub fn erase_support(&mut self) -> bool {
        let Some(stretches) = self.support.get() else { return false };
        with_float!(self.dtype, T => for stretch in stretches.iter().cloned() {
            self.copies.host_mut().slice_mut::<T>(stretch.end)[stretch].fill(0.0);
        });
        true
    }

    /// Makes its support just those rows of a matrix, or slices along the first axis, that are not all zero.
    pub fn find_used_rows(&mut self) {
        let (&[rows, _, ..], 1..) = (&self.shape[..], self.len) else { return self.support.forget() };
        let width = self.real_len() / rows;
        let candidates =
            self.support.within(self.real_len()).flat_map(|all| all.start / width..all.end.div_ceil(width));
        let used: Vec<_> = with_float!(self.dtype, T => {
            let is_used = |row: &Range<usize>| self.slice::<T>()[row.clone()].iter().any(|&x| x != 0.0);
            candidates.map(|row| row * width..(row + 1) * width).filter(is_used).collect()
        });
        self.support.set(used.into_iter());
    }

    /// The elements, or their real and imaginary parts, whatever their type.
    pub fn parts(&self) -> impl Iterator<Item = f64> + use<> {
        let mut parts = Vec::new();
        self.append_parts(&mut parts);
        parts.into_iter()
    }

    pub fn append_parts(&self, to: &mut Vec<f64>) {
        let layout = self.layout();
        let view = self.view(&layout);
        with_stored!(self.dtype.real(), T => to.extend(view.slice::<T>().iter().map(|x| x.as_f64())));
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
        self.note_write();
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

/// The number of elements in a shape, which must be within the limits.
#[track_caller]
fn len_of(shape: &[usize]) -> usize {
    Layout::made_by("a parameter", shape, &dense_strides(shape)).len
}

#[inline(always)]
pub(super) fn run<const I: usize, const O: usize>(prim: Prim<'_>, inputs: [View<'_>; I], targets: [Target<'_>; O]) {
    with_call(
        inputs,
        targets,
        #[inline(always)]
        |call| cpu::run(&prim, call),
    )
    .expect("no input is of indices");
}
