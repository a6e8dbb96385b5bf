//! A primitive's values as host memory: borrowed tensors whose element type is a run-time value.

#![expect(unsafe_code)]

use std::slice;

use ndarray::{ArrayRef, ArrayViewD, Axis, Dimension, IxDyn, ShapeBuilder};

use crate::memory::Buffer;
use crate::num::{DType, Stored};
use crate::prim::{Handle, Out, Value};
use crate::shape::{Dims, Layout, Strided, Window};

/// A tensor that can be read for `'a`.
#[derive(Clone, Copy)]
pub struct View<'a> {
    data: *mut u8,
    layout: &'a Layout<'a>,
    dtype: DType,
}

// SAFETY: a view is a shared borrow of plain numbers.
unsafe impl Sync for View<'_> {}

impl<'a> View<'a> {
    /// # Safety
    /// Every element that `layout` reaches from `data` must be a `dtype` that stays unchanged for `'a`.
    #[inline]
    pub unsafe fn new(data: *const u8, layout: &'a Layout<'a>, dtype: DType) -> Self {
        Self { data: data.cast_mut(), layout, dtype }
    }

    /// A slice under a contiguous layout of its length.
    pub fn of<T: Stored>(elements: &'a [T], layout: &'a Layout<'a>) -> Self {
        assert!(layout.contiguous && layout.len == elements.len());
        Self { data: elements.as_ptr().cast_mut().cast(), layout, dtype: T::DTYPE }
    }

    /// Like [`of`](Self::of), but twice as many floats as the layout has elements are taken as complex.
    pub fn of_parts(parts: &'a [f64], layout: &'a Layout<'a>) -> Self {
        if parts.len() == layout.len {
            return Self::of(parts, layout);
        }
        assert!(layout.contiguous && 2 * layout.len == parts.len());
        Self { data: parts.as_ptr().cast_mut().cast(), layout, dtype: DType::C64 }
    }

    #[inline]
    pub fn data(self) -> *const u8 {
        self.data
    }

    #[inline]
    pub fn layout(self) -> &'a Layout<'a> {
        self.layout
    }

    #[inline]
    pub fn shape(self) -> &'a [usize] {
        self.layout.shape
    }

    #[inline]
    pub fn len(self) -> usize {
        self.layout.len
    }

    #[inline]
    pub fn dtype(self) -> DType {
        self.dtype
    }

    /// Other elements of the same memory, the first of them `offset` elements on.
    ///
    /// # Safety
    /// Each of them must be an element of `self`.
    #[inline]
    pub unsafe fn window<'b>(self, offset: isize, layout: &'b Layout<'b>) -> View<'b>
    where
        'a: 'b,
    {
        let bytes = if layout.len == 0 { 0 } else { offset * self.dtype.size() as isize };
        View { data: self.data.wrapping_offset(bytes), layout, dtype: self.dtype }
    }

    /// Lends `work` the elements in a window.
    #[inline]
    pub fn with_part<R>(self, window: Window<'_>, work: impl FnOnce(View<'_>) -> R) -> R {
        // SAFETY: a window stays within the layout that it is given.
        window.place(self.layout, |offset, layout| work(unsafe { self.window(offset, layout) }))
    }

    /// Lends `work` the elements broadcast to `shape`, with the axes in this order.
    pub fn with_order<R>(self, shape: &[usize], order: &[usize], work: impl FnOnce(View<'_>) -> R) -> R {
        let arranged = Strided::arranged(self.layout, shape, order);
        let layout = arranged.layout();
        // SAFETY: they are the same elements.
        work(unsafe { self.window(0, &layout) })
    }

    /// How many `T` a contiguous tensor holds. Complex elements may be taken as pairs of floats.
    #[inline(always)]
    fn count<T: Stored>(self) -> usize {
        assert!(self.layout.contiguous && (T::DTYPE == self.dtype || T::DTYPE == self.dtype.real()));
        if T::DTYPE == self.dtype { self.len() } else { 2 * self.len() }
    }

    /// The elements of a contiguous tensor, or their real and imaginary parts.
    #[inline(always)]
    pub fn slice<T: Stored>(self) -> &'a [T] {
        // SAFETY: `count` has checked the type and the layout.
        unsafe { slice::from_raw_parts(self.data.cast(), self.count::<T>()) }
    }

    /// The bytes of a contiguous tensor.
    pub fn bytes(self) -> &'a [u8] {
        assert!(self.layout.contiguous);
        // SAFETY: no type has padding.
        unsafe { slice::from_raw_parts(self.data, self.len() * self.dtype.size()) }
    }

    /// The same elements, for ndarray.
    pub fn array<T: Stored>(self) -> ArrayViewD<'a, T> {
        assert_eq!(T::DTYPE, self.dtype);
        let (shape, strides) = (self.layout.shape, self.layout.strides);
        if self.layout.contiguous {
            return ArrayViewD::from_shape(shape, self.slice()).expect("the layout was checked");
        }
        // ndarray starts from the lowest address with positive strides, and is flipped afterwards.
        let reversed = (0..shape.len()).filter(|&axis| strides[axis] < 0);
        let lowest: isize = reversed.clone().map(|axis| strides[axis] * (shape[axis] as isize - 1)).sum();
        let magnitudes: Dims = strides.iter().map(|stride| stride.unsigned_abs()).collect();
        let layout = IxDyn(shape).strides(IxDyn(&magnitudes));
        // SAFETY: these are the elements of `self`, in another order.
        let mut array = unsafe { ArrayViewD::from_shape_ptr(layout, self.data.cast::<T>().offset(lowest)) };
        reversed.for_each(|axis| array.invert_axis(Axis(axis)));
        array
    }
}

/// Where a kernel puts its result. Unless it accumulates, the kernel must write every element and read none first.
pub struct Target<'a> {
    view: View<'a>,
    /// Whether the result is added to what is there.
    pub accumulate: bool,
}

impl<'a> Target<'a> {
    /// # Safety
    /// The elements of `view` must be distinct and writable, and nothing else may use them for `'a`.
    #[inline]
    pub unsafe fn new(view: View<'a>, accumulate: bool) -> Self {
        Self { view, accumulate }
    }

    /// A slice under a contiguous layout of its length.
    pub fn of<T: Stored>(elements: &'a mut [T], layout: &'a Layout<'a>, accumulate: bool) -> Self {
        assert!(layout.contiguous && layout.len == elements.len());
        Self { view: View { data: elements.as_mut_ptr().cast(), layout, dtype: T::DTYPE }, accumulate }
    }

    #[inline]
    pub fn data(&self) -> *mut u8 {
        self.view.data
    }

    #[inline]
    pub fn layout(&self) -> &'a Layout<'a> {
        self.view.layout
    }

    #[inline]
    pub fn dtype(&self) -> DType {
        self.view.dtype
    }

    /// The same target, for a shorter time.
    #[inline]
    pub fn reborrow(&mut self) -> Target<'_> {
        Target { view: self.view, accumulate: self.accumulate }
    }

    /// Part of the target.
    ///
    /// # Safety
    /// As [`View::window`], and the elements must be distinct.
    #[inline]
    pub unsafe fn window<'b>(&'b mut self, offset: isize, layout: &'b Layout<'b>) -> Target<'b> {
        // SAFETY: passed on from the caller.
        Target { view: unsafe { self.view.window(offset, layout) }, accumulate: self.accumulate }
    }

    /// Lends `work` the elements in a window.
    #[inline(always)]
    pub fn with_part<R>(&mut self, window: Window<'_>, work: impl FnOnce(Target<'_>) -> R) -> R {
        // SAFETY: a window stays within the layout that it is given, and never repeats an element.
        window.place(
            self.view.layout,
            #[inline(always)]
            |offset, layout| work(unsafe { self.window(offset, layout) }),
        )
    }

    /// Lends `work` the target with its axes in this order.
    pub fn with_order<R>(&mut self, order: &[usize], work: impl FnOnce(Target<'_>) -> R) -> R {
        let arranged = Strided::arranged(self.view.layout, self.view.layout.shape, order);
        let layout = arranged.layout();
        // SAFETY: they are the same elements.
        work(unsafe { self.window(0, &layout) })
    }

    /// The elements of a contiguous target, or their real and imaginary parts.
    #[inline(always)]
    pub fn slice<T: Stored>(self) -> &'a mut [T] {
        // SAFETY: `count` has checked the type and the layout, and the borrow is unique.
        unsafe { slice::from_raw_parts_mut(self.view.data.cast(), self.view.count::<T>()) }
    }

    /// Lets `write` set the bytes of a contiguous target. In a mask, any that is not 0 counts as true.
    pub fn fill_with_bytes(mut self, write: impl FnOnce(&mut [u8])) {
        let mut bytes = vec![0; self.view.bytes().len()];
        write(&mut bytes);
        if self.dtype() == DType::Bool {
            return self.reborrow().slice::<bool>().iter_mut().zip(bytes).for_each(|(out, byte)| *out = byte != 0);
        }
        // SAFETY: the target is this many bytes, and every bit pattern is a number or an index.
        unsafe { self.view.data.copy_from_nonoverlapping(bytes.as_ptr(), bytes.len()) };
    }

    /// Zeroes a dense target that holds nothing yet, for a kernel that adds to only some elements.
    #[inline]
    pub fn zeroed(self) -> Self {
        if !self.accumulate {
            assert!(self.view.layout.is_dense());
            // SAFETY: the target is this many bytes, and zero bytes are zero in every type.
            unsafe { self.view.data.write_bytes(0, self.view.len() * self.view.dtype.size()) };
        }
        Self { accumulate: true, ..self }
    }
}

impl Buffer {
    /// The first elements, under a contiguous layout.
    #[inline(always)]
    pub fn view<'a>(&'a self, layout: &'a Layout<'a>, dtype: DType) -> View<'a> {
        assert!(layout.contiguous);
        self.check(layout.len, dtype);
        // SAFETY: they are within the buffer and aligned, and every bit pattern is a number.
        unsafe { View::new(self.data(), layout, dtype) }
    }

    #[inline(always)]
    pub fn target<'a>(&'a mut self, layout: &'a Layout<'a>, dtype: DType, accumulate: bool) -> Target<'a> {
        assert!(layout.contiguous);
        self.check(layout.len, dtype);
        // SAFETY: as for `view`, and the borrow is unique.
        unsafe { Target::new(View::new(self.data_mut(), layout, dtype), accumulate) }
    }
}

/// Lends `read` the elements of an array.
#[inline]
pub fn with_array<T: Stored, D: Dimension, R>(array: &ArrayRef<T, D>, read: impl FnOnce(View<'_>) -> R) -> R {
    let layout = Layout::new(array.shape(), array.strides());
    // SAFETY: the shape and the strides are the array's own.
    read(unsafe { View::new(array.as_ptr().cast(), &layout, T::DTYPE) })
}

/// The inputs and the results of one primitive.
pub struct Call<'c, 'i, 'o> {
    inputs: &'c [&'c Value<'i>],
    outs: &'c mut [Option<Out<'o>>],
}

impl<'c, 'i, 'o> Call<'c, 'i, 'o> {
    /// # Safety
    /// All must be values of the CPU.
    #[inline(always)]
    pub unsafe fn new(inputs: &'c [&'c Value<'i>], outs: &'c mut [Option<Out<'o>>]) -> Self {
        Self { inputs, outs }
    }

    #[inline(always)]
    pub fn count(&self) -> usize {
        self.inputs.len()
    }

    /// With no results.
    #[inline(always)]
    pub fn inputs(&self) -> Call<'c, 'i, 'c> {
        Call { inputs: self.inputs, outs: &mut [] }
    }

    /// With only its first inputs.
    pub fn first(self, count: usize) -> Self {
        Self { inputs: &self.inputs[..count], ..self }
    }

    #[inline(always)]
    pub fn input(&self, which: usize) -> View<'i> {
        // SAFETY: the caller of `new` has vouched for it.
        unsafe { View::from_value(self.inputs[which]) }
    }

    /// Where a result goes, if it is wanted. Each can be had once.
    #[inline(always)]
    pub fn out(&mut self, which: usize) -> Option<Target<'o>> {
        let out = self.outs[which].take()?;
        // SAFETY: as for `input`, and an `Out` is the only way to its elements.
        Some(unsafe { Target::new(View::from_value(out.value()), out.accumulates()) })
    }
}

/// Lends `work` a call on host memory.
#[inline(always)]
pub fn with_call<R, const I: usize, const O: usize>(
    inputs: [View<'_>; I],
    targets: [Target<'_>; O],
    work: impl FnOnce(Call<'_, '_, '_>) -> R,
) -> R {
    let values = inputs.map(View::to_value);
    work(Call { inputs: &values.each_ref(), outs: &mut targets.map(|target| Some(target.into_out())) })
}

impl<'a> View<'a> {
    /// # Safety
    /// It must be a value of the CPU.
    #[inline(always)]
    pub unsafe fn from_value(value: &Value<'a>) -> Self {
        // SAFETY: such a value's handle is its buffer's address.
        unsafe { Self::new(value.buffer().0.wrapping_offset(value.offset()), value.layout(), value.dtype()) }
    }

    /// The same memory, as a value of the CPU.
    #[inline(always)]
    pub fn to_value(self) -> Value<'a> {
        // SAFETY: a view makes the same promise.
        unsafe { Value::new(Handle(self.data().cast_mut()), self.layout(), self.dtype()) }
    }
}

impl<'a> Target<'a> {
    /// The same memory, as the place of a result on the CPU.
    pub fn into_out(self) -> Out<'a> {
        // SAFETY: a target makes the same promise.
        unsafe { Out::new(Value::new(Handle(self.data()), self.layout(), self.dtype()), self.accumulate) }
    }
}
