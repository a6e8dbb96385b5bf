//! An owned tensor, and the primitives that change one in place on the CPU.

use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use ndarray::ArrayD;

use super::copies::Copies;
use super::support::Support;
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
    /// Any write forgets it too.
    support: Support,
    /// The number that it shares with the tensor that it was [rounded from](Self::round_from), or to, until a write.
    rounding: Option<u64>,
}

impl Dense {
    #[track_caller]
    pub fn zeros(shape: &[usize], dtype: DType) -> Self {
        assert!(dtype.is_numeric());
        let strides = dense_strides(shape);
        let len = Layout::made_by("a parameter", shape, &strides).len;
        Self {
            copies: Copies::zeroed(len, dtype),
            dtype,
            shape: shape.into(),
            strides,
            len,
            bound: 0.0,
            support: Support::default(),
            rounding: None,
        }
    }

    /// A tensor that takes no memory until it is first read, when `fill` sets its elements. They start as zeros.
    #[track_caller]
    pub fn deferred<T: Element>(shape: &[usize], fill: impl Fn(&mut [T]) + Send + Sync + 'static) -> Self {
        let strides = dense_strides(shape);
        let len = Layout::made_by("a parameter", shape, &strides).len;
        let copies = Copies::deferred(len, T::DTYPE, Arc::new(move |buffer: &mut Buffer| fill(buffer.slice_mut(len))));
        Self {
            copies,
            dtype: T::DTYPE,
            shape: shape.into(),
            strides,
            len,
            bound: f64::INFINITY,
            support: Support::default(),
            rounding: None,
        }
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

    /// Adds up what `measure` makes of each stretch of its support. The elements are not halves.
    #[inline(always)]
    fn total(&self, measure: impl Fn(View<'_>) -> f64) -> f64 {
        with_float!(self.dtype, T => self.support.within(self.real_len()).fold(0.0, |total, stretch| {
            total + with_vector(stretch.len(), |all| measure(View::of(&self.slice::<T>()[stretch], all)))
        }))
    }

    /// Renews the [`bound`](Self::bound) from the elements, which are not halves, and says whether all are finite.
    #[inline]
    pub fn measure(&mut self) -> bool {
        self.bound =
            with_float!(self.dtype, T => self.total(|x| number::<T, 1>(Fused::Step(StepOp::Bound), [x]).as_f64()));
        self.bound.is_finite() || self.total(|x| f64::from(!number::<bool, 1>(Fused::AllFinite, [x]))) == 0.0
    }

    /// `Σ (scale x)²` over the real numbers.
    pub fn sum_of_squares(&self, scale: f64) -> f64 {
        self.total(|x| number(Fused::Step(StepOp::SumOfSquares), [View::of(&[scale], ONE), x]))
    }

    /// Runs a primitive that takes some numbers and changes this tensor, and that leaves zeros alone if they are finite.
    /// The bound stays as it is.
    pub fn change(&mut self, step: StepOp, numbers: &[f64]) {
        if !numbers.iter().all(|number| number.is_finite()) {
            self.support.forget();
        }
        with_float!(self.dtype, T => for stretch in self.support.within(self.real_len()) {
            let (all, few) = (&stretch.len(), &numbers.len());
            let (all, few) = (Layout::vector(all), Layout::vector(few));
            let target = Target::of(&mut self.copies.host_mut().slice_mut::<T>(stretch.end)[stretch], &all, false);
            run(Prim::Fused(Fused::Step(step)), [View::of(numbers, &few)], [target]);
        });
    }

    /// Sets a half-precision parameter from its `f32` copy, which then need not [`follow`](Self::follow) it unless either
    /// is written to.
    pub fn round_from(&mut self, master: &mut Self) {
        static ROUNDINGS: AtomicU64 = AtomicU64::new(0);
        self.copy_from(master, false);
        self.rounding = Some(ROUNDINGS.fetch_add(1, Ordering::Relaxed));
        master.rounding = self.rounding;
    }

    /// Resets each element of this `f32` copy that no longer rounds to `parameter`, because something else has set that.
    pub fn follow(&mut self, parameter: &Self) {
        if self.rounding.is_some() && self.rounding == parameter.rounding {
            return;
        }
        let layout = parameter.layout();
        run(Prim::Fused(Fused::Step(StepOp::Follow)), [parameter.view(&layout)], [self.target(&layout, false)]);
    }

    /// Updates a weight and its moments in place: if it `skips_zeros`, only within the gradient's support. The bounds stay
    /// as they are.
    #[inline(always)]
    pub fn update<T: Float, const N: usize>(
        (update, skips_zeros): (Update, bool),
        settings: &[T; Settings::LEN],
        mut tensors: [&mut Self; N],
        gradient: &Self,
    ) {
        let whole = 0..gradient.real_len();
        for stretch in gradient.support.get().filter(|_| skips_zeros).unwrap_or(std::slice::from_ref(&whole)) {
            let len = stretch.len();
            let all = &Layout::vector(&len);
            let inputs = [
                View::of(settings, SETTINGS),
                View::of(&gradient.copies.host().slice::<T>(stretch.end)[stretch.start..], all),
            ];
            let targets = tensors.each_mut().map(
                #[inline(always)]
                |tensor| {
                    Target::of(&mut tensor.copies.host_mut().slice_mut::<T>(stretch.end)[stretch.start..], all, false)
                },
            );
            run(Prim::Fused(Fused::Step(StepOp::Update(update))), inputs, targets);
        }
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
