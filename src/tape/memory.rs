//! A tape's raw memory: the buffers that primitives run on, and the pointers that hold it together. All are sound for one
//! reason: nothing leaves a tape before it ends, and what it borrows outlives it.

#![expect(unsafe_code)]

use std::marker::PhantomData;
use std::mem::ManuallyDrop;
use std::panic::Location;
use std::ptr::NonNull;
use std::rc::Rc;
use std::sync::Arc;

use super::link::Link;
use super::node::{Core, Owner, Route, Tape, Tensor};
use super::probe::{self, Event};
use crate::device::cpu::map::Loop;
use crate::device::cpu::{self, Call, Target, View};
use crate::device::{Allocation, Backend, BadIndex, Device};
use crate::memory::{GUARDED, HUGE, LINE, has_room_for, prefetch};
use crate::num::DType;
use crate::plan::{Lifetime, Origin};
use crate::prim::{Convert, Fused, Handle, Out, Prim, Value};
use crate::rules::Functor;
use crate::shape::Layout;

/// A byte of a NaN in every floating-point type.
const NAN: u8 = u8::MAX;

/// So many small ops lose as much by a planned sweep as it saves on the smallest result that is put off.
const SMALL_OPS: usize = 6;

/// Copies its input to a result of any type and layout.
pub(super) const fn convert(dtype: DType) -> Prim<'static> {
    Prim::Convert(Convert { dtype, row_major: true })
}

impl Core {
    #[inline(always)]
    pub fn device(&self) -> &Device {
        &self.device
    }

    #[inline(always)]
    pub fn is_on_cpu(&self) -> bool {
        self.device.is_cpu()
    }

    #[inline]
    pub fn supports(&self, fused: &Fused<'_>) -> bool {
        self.device.backend().is_none_or(|backend| backend.supports(fused))
    }

    /// Host memory, which holds zeros or what an earlier value left.
    #[inline(always)]
    fn host_bytes(&self, bytes: usize, dtype: DType) -> Option<Handle> {
        let region = if dtype == DType::Bool { &self.masks } else { &self.numbers };
        let start = region.take(bytes, if bytes < LINE { 8 } else { LINE })?;
        self.prefetch_beyond(start, false);
        if GUARDED && dtype != DType::Bool {
            // SAFETY: they have just been taken.
            unsafe { start.write_bytes(NAN, bytes) };
        }
        Some(Handle(start))
    }

    /// A short tape stays in cache.
    #[inline(always)]
    pub(super) fn prefetch_beyond(&self, address: *const u8, upwards: bool) {
        if self.count() > 4096 {
            prefetch(address, upwards);
        }
    }

    /// A buffer of the device that lasts until the tape ends, for a tensor of this layout and type.
    #[inline(always)]
    #[track_caller]
    pub(super) fn allocate(&self, bytes: usize, layout: &Layout<'_>, dtype: DType) -> Handle {
        #[cold]
        #[track_caller]
        fn on(core: &Core, backend: &Arc<dyn Backend>, bytes: usize, dtype: DType) -> Option<Handle> {
            core.device.expect_type(dtype);
            Some(core.keep(Allocation::new(backend, bytes)?).handle())
        }
        let buffer = match self.device.backend() {
            None => self.host_bytes(bytes, dtype),
            Some(backend) => on(self, backend, bytes, dtype),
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
    pub(super) fn unreported<'t>(&'t self, layout: &'t Layout<'t>, dtype: DType) -> (Value<'t>, Out<'t>) {
        debug_assert!(layout.is_dense());
        let bytes = layout.len * dtype.size();
        // SAFETY: the buffer is new and large enough, and lasts as long as the tape.
        unsafe {
            let value = Value::new(self.allocate(bytes, layout, dtype), layout, dtype);
            (value, Out::new(value, false))
        }
    }

    /// Whether these values of this tape all lie in host memory.
    #[inline(always)]
    fn is_direct<'a>(&self, mut values: impl Iterator<Item = &'a Value<'a>>) -> bool {
        self.route.get() == Route::Direct || (self.is_on_cpu() && values.all(|value| !value.is_deferred()))
    }

    /// Runs a primitive on values of this tape. If its results lie in the program's buffers that may be later, and all
    /// that the arguments point at must be this tape's or, on a scratch tape, that of the tape being swept.
    #[inline(always)]
    #[track_caller]
    pub(super) fn run(&self, prim: &Prim<'_>, inputs: &[&Value<'_>], out: Out<'_>) {
        let outcome = if self.is_direct(inputs.iter().copied().chain([out.value()])) {
            let outs = &mut [Some(out)];
            // SAFETY: they are the CPU's.
            cpu::run(prim, unsafe { Call::new(inputs, outs) })
        } else {
            self.send(self.arena.alloc(*prim), self.arena.copy(inputs), &mut [Some(out)])
        };
        if let Err(bad) = outcome {
            bad_index(self.arena.alloc(*prim), inputs[0].shape(), bad);
        }
    }

    /// The same for a primitive without indices, of whose results only some may be wanted.
    pub(super) fn run_for_each(&self, prim: &Prim<'_>, inputs: &[&Value<'_>], outs: &mut [Option<Out<'_>>]) {
        let outcome = match self.route.get() {
            // SAFETY: on the direct route a tape's values are the CPU's.
            Route::Direct => cpu::run_any(prim, unsafe { Call::new(inputs, outs) }),
            _ => self.send(prim, inputs, outs),
        };
        outcome.expect("no input is of indices");
    }

    /// Whether these are single real numbers of one type, for which an op's general checks would cost several times its
    /// arithmetic, and [`run_on_numbers`](Self::run_on_numbers) can take them.
    #[inline(always)]
    pub fn takes_numbers<const N: usize>(&self, x: [Tensor<'_>; N]) -> bool {
        let is_alike = |other: &Tensor<'_>| (other.ndim() == 0) & (other.dtype() == x[0].dtype());
        x.iter().all(is_alike)
            && matches!(x[0].dtype(), DType::F32 | DType::F64)
            && self.is_direct(values(&x).iter().copied())
    }

    /// Runs a row's loop on values that the tape [takes as numbers](Self::takes_numbers).
    #[inline(always)]
    pub(super) fn run_on_numbers<const N: usize>(
        &self,
        functor: &Functor,
        fast: bool,
        x: [Value<'_>; N],
        out: Out<'_>,
    ) {
        assert!(self.is_on_cpu() && !out.value().is_deferred() && x.iter().all(|x| !x.is_deferred()));
        // SAFETY: they are the CPU's.
        let (x, out) =
            unsafe { (x.map(|x| View::from_value(&x)), Target::new(View::from_value(out.value()), out.accumulates())) };
        Loop::run_on_numbers(functor, fast, x, out);
    }

    /// Like all that is off the direct route it gets copies of its arguments, so the originals can stay in registers.
    #[cold]
    #[inline(never)]
    #[track_caller]
    fn send(&self, &prim: &Prim<'_>, inputs: &[&Value<'_>], outs: &mut [Option<Out<'_>>]) -> Result<(), BadIndex> {
        if let (Prim::Routine(routine), false) = (prim, self.is_on_cpu()) {
            self.run_on_host(routine, inputs, outs);
            return Ok(());
        }
        let origin =
            Origin { site: self.site.get().unwrap_or(Location::caller()), is_training: self.context().training };
        // A profiler times each op by itself.
        let origin = Some(origin).filter(|_| !probe::is_listening());
        // SAFETY: the values are this tape's, and a tape keeps its memory while its program may need it.
        let outcome = unsafe { self.program.borrow_mut().submit(prim, inputs, outs, origin) };
        if origin.is_none() {
            self.device.wait();
        }
        outcome
    }

    /// Runs a primitive into new memory, or puts it off.
    #[inline(always)]
    #[track_caller]
    pub(super) fn compute<'t, const N: usize>(
        &'t self,
        prim: &Prim<'t>,
        inputs: &[&Value<'t>],
        kinds: [(&'t Layout<'t>, DType); N],
    ) -> [Value<'t>; N] {
        let bytes = kinds.iter().fold(0, |most, (layout, dtype)| most.max(layout.len * dtype.size()));
        if !self.is_direct(inputs.iter().copied()) || bytes >= self.threshold {
            let (prim, kinds) = (self.arena.alloc(*prim), self.arena.alloc(kinds));
            let (program, buffers) = self.compute_indirectly(prim, self.arena.copy(inputs), kinds, bytes);
            // SAFETY: these are the buffers that were made for them.
            return std::array::from_fn(|i| unsafe { Value::in_program(program, buffers[i], kinds[i].0, kinds[i].1) });
        }
        let (first, out) = self.unfilled(kinds[0].0, kinds[0].1);
        let (mut results, mut outs) = ([first; N], [const { None }; N]);
        outs[0] = Some(out);
        for i in 1..N {
            let (value, out) = self.unfilled(kinds[i].0, kinds[i].1);
            (results[i], outs[i]) = (value, Some(out));
        }
        // SAFETY: they are the CPU's.
        let call = unsafe { Call::new(inputs, &mut outs) };
        if let Err(bad) = if const { N == 1 } { cpu::run(prim, call) } else { cpu::run_any(prim, call) } {
            bad_index(self.arena.alloc(*prim), inputs[0].shape(), bad);
        }
        results
    }

    /// Returns the mark of the program that has the results, or 0, and their buffers.
    #[cold]
    #[inline(never)]
    #[track_caller]
    fn compute_indirectly<'t, const N: usize>(
        &'t self,
        prim: &Prim<'t>,
        inputs: &[&Value<'t>],
        kinds: &[(&'t Layout<'t>, DType); N],
        bytes: usize,
    ) -> (u32, [Handle; N]) {
        let (mut outs, lifetime) = ([const { None }; N], self.puts_off(bytes, inputs));
        let mut results = (0, [Handle::from_number(0); N]);
        for (i, &(layout, dtype)) in kinds.iter().enumerate() {
            let (value, out) = match lifetime {
                None => self.unfilled(layout, dtype),
                Some(lifetime) => self.deferred(layout, dtype, lifetime),
            };
            (results.0, results.1[i], outs[i]) = (value.program(), value.buffer(), Some(out));
        }
        if let Err(bad) = self.send(prim, inputs, &mut outs) {
            bad_index(prim, inputs[0].shape(), bad);
        }
        results
    }

    /// The lifetime of the results of an op on these inputs, if it is to be put off.
    #[track_caller]
    fn puts_off(&self, bytes: usize, inputs: &[&Value<'_>]) -> Option<Lifetime> {
        let lifetime = match self.route.get() {
            // It then fails at the line that asks for it.
            _ if self.is_on_cpu() && !has_room_for(bytes) => return None,
            _ if self.threshold == usize::MAX || probe::is_listening() => return None,
            Route::Program(lifetime) => lifetime,
            Route::Direct => {
                self.begin_program();
                Lifetime::Value
            }
        };
        self.program.borrow_mut().puts_off(bytes, inputs, &[]).then_some(lifetime)
    }

    pub(super) fn begin_program(&self) {
        self.program.borrow_mut().begin(self.threshold, &self.device);
        self.route.set(Route::Program(Lifetime::Value));
    }

    /// Whether planning a sweep over so many bytes saves more than this tape's small ops lose by it.
    #[inline]
    pub(super) fn repays_planning(&self, bytes: usize) -> bool {
        bytes >= (self.count() as usize).saturating_mul(self.threshold / SMALL_OPS)
    }

    /// Has the next sweep planned although no result is large, if a gradient is and outweighs all the small ops.
    #[inline]
    pub fn plan_large_gradients(&self) {
        let is_large = |bytes: usize| (self.threshold..HUGE).contains(&bytes) && self.repays_planning(bytes);
        if self.largest_variable.get().is_some_and(is_large)
            && self.route.get() == Route::Direct
            && !probe::is_listening()
        {
            self.begin_program();
        }
    }

    /// Like [`unfilled`](Self::unfilled), in a buffer of the program.
    #[track_caller]
    pub(super) fn deferred<'t>(
        &'t self,
        layout: &'t Layout<'t>,
        dtype: DType,
        lifetime: Lifetime,
    ) -> (Value<'t>, Out<'t>) {
        self.device.expect_type(dtype);
        let program = &mut *self.program.borrow_mut();
        let buffer = program.buffer(layout.len * dtype.size(), dtype, lifetime);
        if self.route.get() == Route::Program(Lifetime::Temporary) {
            self.temporaries.borrow_mut().push(buffer);
        }
        // SAFETY: the buffer is new and large enough.
        unsafe {
            let value = Value::in_program(program.id(), buffer, layout, dtype);
            (value, Out::new(value, false))
        }
    }

    /// Has a value of this tape computed along with whatever is read next.
    #[inline]
    pub fn want(&self, value: &Value<'_>) {
        if value.is_deferred() {
            self.program.borrow_mut().want(value);
        }
    }

    /// A value of this tape, in its device's memory, where another tape can read it.
    #[inline(always)]
    #[track_caller]
    pub(super) fn resolved<'t>(&'t self, value: Value<'t>) -> Value<'t> {
        if value.is_deferred() { self.program.borrow_mut().resolve(value) } else { value }
    }

    /// New host memory under a contiguous layout, which `write` must fill.
    #[track_caller]
    pub(super) fn on_host<'t>(
        &'t self,
        layout: &'t Layout<'t>,
        dtype: DType,
        write: impl FnOnce(Target<'_>),
    ) -> View<'t> {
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
    #[track_caller]
    pub fn read<'t>(&'t self, value: Value<'t>) -> View<'t> {
        #[cold]
        #[track_caller]
        fn download<'t>(core: &'t Core, backend: &dyn Backend, value: Value<'t>) -> View<'t> {
            let value =
                core.resolved(if value.layout().contiguous { value } else { core.copy_of(value, value.dtype()) });
            probe::tell(|| Event::Downloading(value.bytes()));
            core.on_host(value.layout(), value.dtype(), |to| {
                to.fill_with_bytes(|bytes| backend.download(&value, bytes))
            })
        }
        match self.device.backend() {
            // SAFETY: a tape's values are those of its device.
            None => unsafe { View::from_value(&self.resolved(value)) },
            Some(backend) => download(self, &**backend, value),
        }
    }
}

#[cold]
#[track_caller]
fn bad_index(prim: &Prim<'_>, input: &[usize], BadIndex { index, bound }: BadIndex) -> ! {
    let shape = if let Prim::Assemble(whole) = prim { whole.layout.shape } else { input };
    panic!("{} of {shape:?}: index {index} is not below {bound}", prim.name(0))
}

#[cold]
#[track_caller]
pub(super) fn out_of_memory(layout: &Layout<'_>, dtype: DType) -> ! {
    let bytes = layout.len * dtype.size();
    panic!("out of memory for a tensor of {:?} in {dtype}, which takes {bytes} bytes", layout.shape)
}

/// The values of some tensors.
#[inline(always)]
pub fn values<'a, 't>(tensors: &'a [Tensor<'t>]) -> &'a [&'t Value<'t>] {
    // SAFETY: a tensor is a reference to a node, which starts with its value.
    unsafe { std::slice::from_raw_parts(tensors.as_ptr().cast(), tensors.len()) }
}

impl Core {
    /// What a link points at, which must be in the arena of this tape or of one around it, or be borrowed by them.
    #[inline(always)]
    pub(super) fn referent<T>(&self, link: Link) -> &T {
        // SAFETY: each of those outlives any borrow of this tape.
        unsafe { link.pointer().as_ref() }
    }

    /// The node behind a link.
    #[inline(always)]
    pub(super) fn follow(&self, node: Link) -> Tensor<'_> {
        Tensor::at(self.referent(node))
    }

    /// Holds `value` until the tape ends.
    pub fn keep<V: 'static>(&self, value: V) -> &V {
        let shared = Rc::new(value);
        let value = Rc::as_ptr(&shared);
        self.kept.borrow_mut().push(shared);
        // SAFETY: it is dropped only with the tape.
        unsafe { &*value }
    }

    /// Elements that the tape keeps, or has borrowed for its whole life, as a value.
    pub(super) fn borrow<'t>(&'t self, view: View<'_>) -> Value<'t> {
        // SAFETY: `Tape<'env>` takes only inputs that outlive `'env`, which outlives `'t`.
        self.import(unsafe { View::new(view.data(), self.arena.keep_layout(view.layout()), view.dtype()) })
    }

    /// Lets its variables lend a tape.
    ///
    /// # Safety
    /// Nothing may borrow the core now, and it must not move while it has nodes.
    pub(super) unsafe fn set_handle(core: NonNull<Self>) {
        // SAFETY: passed on from the caller. The handle is never dropped.
        unsafe { (*core.as_ptr()).handle = Some(ManuallyDrop::new(Tape { owner: Owner(core), env: PhantomData })) };
    }
}

impl Tape<'_> {
    pub(super) fn owning(core: Box<Core>) -> Self {
        let core = NonNull::from(Box::leak(core));
        // SAFETY: nothing else points at the core yet.
        unsafe { Core::set_handle(core) };
        Self { owner: Owner(core), env: PhantomData }
    }

    #[inline]
    pub(crate) fn core(&self) -> &Core {
        // SAFETY: it lives until the owner is dropped.
        unsafe { self.owner.0.as_ref() }
    }
}

impl Drop for Owner {
    fn drop(&mut self) {
        // SAFETY: the pointer came from a box, and every borrow of the core was a borrow of the tape.
        unsafe { Box::from_raw(self.0.as_ptr()) }.retire();
    }
}
