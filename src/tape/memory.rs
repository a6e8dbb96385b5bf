//! The tape's side of the seam: it asks its device for memory, runs primitives there, and moves values to and from it.

#![expect(unsafe_code)]

use std::rc::Rc;

use super::link::Link;
use super::node::{Core, Tensor};
use super::probe::{self, Event};
use crate::device::cpu::map::copy;
use crate::device::cpu::{self, Call, Target, View};
use crate::device::{BadIndex, Device};
use crate::memory::{GUARDED, LINE};
use crate::num::DType;
use crate::prim::{Convert, Fused, Handle, Out, Prim, Value};
use crate::shape::Layout;

/// A byte of a NaN in every floating-point type.
const NAN: u8 = u8::MAX;

/// Copies its input to a result of any type and layout.
pub(super) const fn convert(dtype: DType) -> Prim<'static> {
    Prim::Convert(Convert { dtype, row_major: true })
}

impl Core {
    #[inline(always)]
    pub fn is_on_cpu(&self) -> bool {
        self.device.is_none()
    }

    pub(super) fn shares_device(&self, other: &Self) -> bool {
        self.device.as_ref().map(|device| Rc::as_ptr(device).addr())
            == other.device.as_ref().map(|device| Rc::as_ptr(device).addr())
    }

    #[inline]
    pub fn supports(&self, fused: &Fused<'_>) -> bool {
        self.device.as_ref().is_none_or(|device| device.supports(fused))
    }

    /// Host memory, which holds zeros or what an earlier value left.
    #[inline(always)]
    fn host_bytes(&self, bytes: usize, dtype: DType) -> Option<Handle> {
        let region = if dtype == DType::Bool { &self.masks } else { &self.numbers };
        let start = region.take(bytes, if bytes < LINE { 8 } else { LINE })?;
        if GUARDED && dtype != DType::Bool {
            // SAFETY: they have just been taken.
            unsafe { start.write_bytes(NAN, bytes) };
        }
        Some(Handle(start))
    }

    /// A buffer of the device that lasts until the tape ends, for a tensor of this layout and type.
    #[inline(always)]
    #[track_caller]
    pub(super) fn allocate(&self, bytes: usize, layout: &Layout<'_>, dtype: DType) -> Handle {
        #[cold]
        fn on(core: &Core, device: &dyn Device, bytes: usize) -> Option<Handle> {
            let buffer = device.allocate(bytes)?;
            core.extras.borrow_mut().get_or_insert_default().buffers.push(buffer);
            Some(buffer)
        }
        let buffer = match &self.device {
            None => self.host_bytes(bytes, dtype),
            Some(device) => on(self, &**device, bytes),
        };
        let Some(buffer) = buffer else { out_of_memory(layout, dtype) };
        buffer
    }

    /// A new value under a dense layout, and the way to fill it, which must be used before the value is.
    #[inline(always)]
    #[track_caller]
    pub(super) fn unfilled<'t>(&'t self, layout: &'t Layout<'t>, dtype: DType) -> (Value<'t>, Out<'t>) {
        probe::tell(|| Event::Filling(layout.len * dtype.size()));
        self.unreported(layout, dtype)
    }

    /// The same for a value that is no op's, and so no part of a profile.
    #[inline(always)]
    #[track_caller]
    fn unreported<'t>(&'t self, layout: &'t Layout<'t>, dtype: DType) -> (Value<'t>, Out<'t>) {
        debug_assert!(layout.is_dense());
        let bytes = layout.len * dtype.size();
        // SAFETY: the buffer is new and large enough, and lasts as long as the tape.
        unsafe {
            let value = Value::new(self.allocate(bytes, layout, dtype), layout, dtype);
            (value, Out::new(value, false))
        }
    }

    /// Runs a primitive on values of this tape's device.
    #[inline(always)]
    #[track_caller]
    pub(super) fn run(&self, prim: &Prim<'_>, inputs: &[&Value<'_>], outs: &mut [Option<Out<'_>>]) {
        let outcome = match &self.device {
            // SAFETY: a tape's values are those of its device.
            None => cpu::run(prim, unsafe { Call::new(inputs, outs) }),
            Some(device) => run_on(&**device, *prim, inputs, outs),
        };
        if let Err(bad) = outcome {
            bad_index(*prim, inputs[0].shape(), bad);
        }
    }

    /// Runs a primitive into new memory.
    #[inline(always)]
    #[track_caller]
    pub(super) fn compute<'t, const N: usize>(
        &'t self,
        prim: &Prim<'_>,
        inputs: &[&Value<'_>],
        kinds: [(&'t Layout<'t>, DType); N],
    ) -> [Value<'t>; N] {
        let (first, out) = self.unfilled(kinds[0].0, kinds[0].1);
        let (mut results, mut outs) = ([first; N], [const { None }; N]);
        outs[0] = Some(out);
        for i in 1..N {
            let (value, out) = self.unfilled(kinds[i].0, kinds[i].1);
            (results[i], outs[i]) = (value, Some(out));
        }
        self.run(prim, inputs, &mut outs);
        results
    }

    /// A contiguous copy of a value of this tape's device.
    #[track_caller]
    pub(super) fn copy_of<'t>(&'t self, value: Value<'_>, dtype: DType) -> Value<'t> {
        self.compute(&convert(dtype), &[&value], [(self.dense("a copy", value.shape()), dtype)])[0]
    }

    /// A contiguous copy of a value of any tape.
    #[track_caller]
    pub fn copy_from<'t>(&'t self, x: Tensor<'_>) -> Value<'t> {
        if self.shares_device(x.core()) {
            self.copy_of(x.node().value, x.dtype())
        } else {
            self.upload(x.host(), x.dtype())
        }
    }

    /// Whether every element of these values is finite. It is one read, however many there are.
    pub fn are_finite(&self, values: &[&Value<'_>]) -> bool {
        if values.is_empty() || !self.supports(&Fused::AllFinite) {
            return values.iter().all(|&&value| cpu::is_finite(self.read(value)));
        }
        let (flag, out) = self.unreported(Layout::SCALAR, DType::Bool);
        self.run(&Prim::Fused(Fused::AllFinite), values, &mut [Some(out)]);
        self.read(flag).slice()[0]
    }

    /// Host data that outlives the tape, as a value: on the CPU, without a copy.
    #[inline(always)]
    #[track_caller]
    pub fn import<'t>(&'t self, view: View<'t>) -> Value<'t> {
        if self.is_on_cpu() { view.to_value() } else { self.upload(view, view.dtype()) }
    }

    /// A contiguous copy of host data.
    #[track_caller]
    pub fn upload<'t>(&'t self, view: View<'_>, dtype: DType) -> Value<'t> {
        self.upload_as(view, self.dense("a copy", view.shape()), dtype)
    }

    /// Like [`upload`](Self::upload), broadcast to a contiguous layout.
    #[inline(always)]
    #[track_caller]
    pub(super) fn upload_as<'t>(&'t self, view: View<'_>, layout: &'t Layout<'t>, dtype: DType) -> Value<'t> {
        let (value, out) = self.unfilled(layout, dtype);
        match &self.device {
            None => self.run(&convert(dtype), &[&view.to_value()], &mut [Some(out)]),
            Some(device) => device.upload(self.on_host(layout, dtype, |to| copy(view, to)).bytes(), out),
        }
        value
    }

    /// New host memory under a contiguous layout, which `write` must fill.
    #[track_caller]
    fn on_host<'t>(&'t self, layout: &'t Layout<'t>, dtype: DType, write: impl FnOnce(Target<'_>)) -> View<'t> {
        let Some(buffer) = self.host_bytes(layout.len * dtype.size(), dtype) else { out_of_memory(layout, dtype) };
        // SAFETY: the memory is new and large enough, and lasts as long as the tape.
        unsafe {
            let view = View::new(buffer.0, layout, dtype);
            write(Target::new(view, false));
            view
        }
    }

    /// A value of this tape's device, on the host: on the CPU, without a copy.
    #[inline]
    pub fn read<'t>(&'t self, value: Value<'t>) -> View<'t> {
        #[cold]
        fn download<'t>(core: &'t Core, device: &dyn Device, value: Value<'t>) -> View<'t> {
            let value = if value.layout().contiguous { value } else { core.copy_of(value, value.dtype()) };
            core.on_host(value.layout(), value.dtype(), |to| to.fill_with_bytes(|bytes| device.download(&value, bytes)))
        }
        match &self.device {
            // SAFETY: a tape's values are those of its device.
            None => unsafe { View::from_value(&value) },
            Some(device) => download(self, &**device, value),
        }
    }

    /// A node's value as the user sees it, in `dtype`. If that takes a copy, it is made only once.
    pub(super) fn lend<'t>(&'t self, node: Tensor<'t>, dtype: DType) -> View<'t> {
        let is_shown = !node.node().is_reordered || node.layout().contiguous;
        if self.is_on_cpu() && node.dtype() == dtype && is_shown {
            return node.host();
        }
        let known = self.extras.borrow().as_ref().and_then(|extras| extras.lent.get(&node.link()).copied());
        if let Some(&view) = known.map(|view| self.referent::<View<'t>>(view)).filter(|view| view.dtype() == dtype) {
            return view;
        }
        let view = self.arena.alloc(self.read(self.copy_of(node.node().value, dtype)));
        self.extras.borrow_mut().get_or_insert_default().lent.insert(node.link(), Link::to(view));
        *view
    }
}

/// Takes the primitive by value, so that on the CPU's path it can stay in registers.
#[cold]
#[inline(never)]
fn run_on(
    device: &dyn Device,
    prim: Prim<'_>,
    inputs: &[&Value<'_>],
    outs: &mut [Option<Out<'_>>],
) -> Result<(), BadIndex> {
    device.run(&prim, inputs, outs)
}

#[cold]
#[track_caller]
fn bad_index(prim: Prim<'_>, input: &[usize], BadIndex { index, bound }: BadIndex) -> ! {
    let shape = if let Prim::Assemble(whole) = prim { whole.layout.shape } else { input };
    panic!("{} of {shape:?}: index {index} is not below {bound}", prim.name(0))
}

#[cold]
#[track_caller]
pub(super) fn out_of_memory(layout: &Layout<'_>, dtype: DType) -> ! {
    let bytes = layout.len * dtype.size();
    panic!("out of memory for a tensor of {:?} in {dtype}, which takes {bytes} bytes", layout.shape)
}
