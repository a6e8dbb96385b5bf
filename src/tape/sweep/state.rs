//! What a sweep holds, and where its cotangents lie.

#![expect(unsafe_code)]

use std::panic::Location;
use std::ptr::NonNull;

use smallvec::SmallVec;

use super::workspace::{Slot, State, Workspace};
use crate::num::DType;
use crate::plan::Lifetime;
use crate::prim::{Handle, Out, Prim, Value};
use crate::shape::Layout;
use crate::tape::node::{Core, Route, Tensor};
use crate::tape::probe::{self, Event};

#[derive(Clone, Copy, PartialEq)]
pub enum Mode {
    /// Cotangents are added up in buffers, and a pullback's ops go on a tape that is cleared when it returns.
    InPlace,
    /// The pullbacks' ops go on the tape, which gives derivatives of any order.
    Recorded,
    /// As `Recorded`, and a zero that is zero all around the point cancels an infinite or NaN factor.
    Careful,
}

/// What the floor above knows of each op.
pub struct Rules {
    /// Hands each input of `y` its part of the cotangent `g`, which has the shape of `y` and the type that `y` computes in.
    /// Its ops go on the tape of `g`.
    pub pullback: for<'t> fn(y: Tensor<'t>, g: Tensor<'t>, sweep: &mut Sweep<'t>),
    /// A primitive of a pullback, in ops that the device has and that have pullbacks themselves.
    pub expand: for<'t> fn(Prim<'t>, &[Tensor<'t>]) -> Tensor<'t>,
}

/// The first `rows` rows of two matrices, whose product `leftᵀ right` belongs to the cotangent of `weight`.
#[derive(Clone, Copy)]
pub(super) struct Gathered<'t> {
    pub weight: Tensor<'t>,
    pub factors: [Handle; 2],
    /// Of the two whole buffers.
    pub layouts: [&'t Layout<'t>; 2],
    pub rows: usize,
}

/// A sweep in progress, as pullbacks see it. No `Tensor` that a pullback is given or makes may outlive that pullback.
pub struct Sweep<'t> {
    pub(super) core: &'t Core,
    work: NonNull<Workspace<Core>>,
    pub(super) rules: &'static Rules,
    pub(super) mode: Mode,
    /// The mark of the program whose buffers its cotangents lie in, or 0 if they lie in the device's.
    pub(super) program: u32,
    /// Whether it goes only where targets lie.
    pub(super) has_targets: bool,
    /// The cotangent being pulled back, if an input may take over its buffer, and the input that will.
    pub(super) donated: Option<(Handle, usize)>,
    pub(super) donee: Option<Tensor<'t>>,
    /// Thin products that wait to be added as one, if this sweep lets them wait.
    pub(super) waiting: Option<SmallVec<[Gathered<'t>; 16]>>,
    /// What the core's `site` and `is_careful` were before.
    pub(super) before: (Option<&'static Location<'static>>, bool),
}

impl Drop for Sweep<'_> {
    fn drop(&mut self) {
        self.restore_core();
        if let Route::Program(lifetime) = self.core.route.get() {
            self.leave_program(lifetime);
        }
        // SAFETY: the pointer came from a box, and no pullback is running.
        let mut work = unsafe { Box::from_raw(self.work.as_ptr()) };
        for node in work.touched.drain(..) {
            work.slots[self.core.follow(node).node().id as usize] = Slot::EMPTY;
        }
        while let Some(node) = work.pending.pop_from(0) {
            work.slots[self.core.follow(node).node().id as usize] = Slot::EMPTY;
        }
        work.scratch.clear();
        self.core.workspaces.borrow_mut().push(work);
    }
}

/// One field of the workspace. They are borrowed apart, since pullbacks hold on to `scratch`.
macro_rules! fields {
    ($($name:ident: $type:ty;)*) => {$(
        #[inline(always)]
        pub(super) fn $name(&mut self) -> &mut $type {
            // SAFETY: the sweep owns the workspace.
            unsafe { &mut (*self.work.as_ptr()).$name }
        }
    )*};
}

impl<'t> Sweep<'t> {
    pub(super) fn new(core: &'t Core, mode: Mode, rules: &'static Rules) -> Self {
        let (route, program) = match core.route.get() {
            Route::Program(lifetime) => (Route::Program(Lifetime::Temporary), Self::enter_program(core, lifetime)),
            route => (route, 0),
        };
        let mut work = core.workspaces.borrow_mut().pop().unwrap_or_default();
        work.scratch.device.clone_from(&core.device);
        work.scratch.program.clone_from(&core.program);
        (work.scratch.route, work.scratch.threshold) =
            (route.into(), if program == 0 { usize::MAX } else { core.threshold });
        work.scratch.context.set(core.context());
        let (work, before) = (NonNull::from(Box::leak(work)), (core.site.get(), core.is_careful.get()));
        // SAFETY: nothing borrows it yet, and it is cleared before the box moves.
        unsafe { Core::set_handle(NonNull::new_unchecked(&raw mut (*work.as_ptr()).scratch)) };
        let mut sweep = Self {
            core,
            work,
            rules,
            mode,
            program,
            has_targets: false,
            donated: None,
            donee: None,
            waiting: None,
            before,
        };
        sweep.make_slots();
        sweep
    }

    /// Returns the mark of the program, or 0 if the sweep is to put nothing off. A sweep of the tape itself starts with no other's instructions on the list.
    #[cold]
    fn enter_program(core: &Core, lifetime: Lifetime) -> u32 {
        let program = &mut *core.program.borrow_mut();
        if lifetime == Lifetime::Value && program.has_sweep_waiting() {
            program.flush();
        }
        let is_planned = match lifetime {
            Lifetime::Value => {
                core.repays_planning(program.bytes_put_off().max(core.largest_variable.get().unwrap_or(0)))
            }
            _ => core.threshold != usize::MAX,
        };
        if is_planned { program.id() } else { 0 }
    }

    #[cold]
    fn leave_program(&mut self, lifetime: Lifetime) {
        let core = self.core;
        if lifetime == Lifetime::Value {
            let program = &mut *core.program.borrow_mut();
            if program.has_sweep_waiting() && !std::thread::panicking() {
                program.flush();
            }
            return program.drop_sweep();
        }
        if self.program == 0 {
            return;
        }
        // Its results last as long as the scratch tape that it has swept.
        for i in 0..self.touched().len() {
            let node = core.follow(self.touched()[i]);
            let slot = *self.slot(node);
            core.temporaries.borrow_mut().extend((slot.state == State::Owned).then_some(slot.buffer));
        }
    }

    /// Has all that it has put off run.
    pub(super) fn finish(&self) {
        if self.program != 0 {
            self.core.program.borrow_mut().flush();
        }
    }

    pub(super) fn restore_core(&self) {
        self.core.site.set(self.before.0);
        self.core.is_careful.set(self.before.1);
    }

    /// Makes sure that every node has a slot.
    pub(super) fn make_slots(&mut self) {
        let count = (self.core.count() as usize).max(self.slots().len());
        self.slots().resize(count, Slot::EMPTY);
        self.pending().reserve(count);
    }

    fields! {
        slots: Vec<Slot>;
        pending: super::pending::Pending;
        touched: Vec<crate::tape::link::Link>;
        stretches: Vec<(u32, std::ops::Range<usize>)>;
        free: crate::memory::FreeList<Handle>;
    }

    /// The tape on which a pullback in place records.
    #[inline(always)]
    pub(super) fn scratch(&self) -> &'t Core {
        // SAFETY: it lasts as long as the sweep, and no pullback keeps it.
        unsafe { &(*self.work.as_ptr()).scratch }
    }

    /// Forgets what the pullback that has just returned has recorded.
    #[inline(always)]
    pub(super) fn clear_scratch(&mut self) {
        // SAFETY: every reference into it has ended with that pullback.
        unsafe { (*self.work.as_ptr()).scratch.clear() }
    }

    #[inline(always)]
    pub(super) fn slot(&mut self, node: Tensor<'t>) -> &mut Slot {
        &mut self.slots()[node.node().id as usize]
    }

    #[inline(always)]
    pub(super) fn slot_of(&self, node: Tensor<'t>) -> Option<&Slot> {
        // SAFETY: as for `slots`.
        unsafe { &(*self.work.as_ptr()).slots }.get(node.node().id as usize)
    }

    #[inline]
    pub fn mode(&self) -> Mode {
        self.mode
    }

    /// Whether a cotangent of `input` would lead to anything that the sweep is for.
    #[inline(always)]
    pub fn needs(&self, input: Tensor<'t>) -> bool {
        let input = input.original();
        input.node().tracked() && (!self.has_targets || self.slot_of(input).is_some_and(|slot| slot.is_needed))
    }

    /// Notes that `input` has a cotangent, so that its pullback runs in its turn.
    #[inline(always)]
    pub(super) fn reach(&mut self, input: Tensor<'t>) {
        if !std::mem::replace(&mut self.slot(input).is_reached, true) {
            let input = input.original();
            if !input.is_variable() {
                self.pending().insert(input.node().id, input.link());
            } else if !self.slot(input).is_needed {
                self.touched().push(input.link());
            }
        }
    }

    /// The layout of a node's cotangent, whose axes lie in the order of its value's.
    #[inline(always)]
    pub(super) fn layout_for(&self, node: Tensor<'t>) -> &'t Layout<'t> {
        self.core.arena().like(node.layout())
    }

    #[inline(always)]
    pub(super) fn take_buffer(&mut self, layout: &Layout<'_>, dtype: DType) -> Handle {
        let (core, bytes) = (self.core, layout.len * dtype.size());
        if self.program != 0 {
            return core.program.borrow_mut().buffer(bytes, dtype, Lifetime::Temporary);
        }
        self.free().take(bytes).unwrap_or_else(|bytes| core.allocate(bytes, layout, dtype))
    }

    #[inline(always)]
    pub(super) fn give_buffer(&mut self, buffer: Handle, bytes: usize) {
        match self.program {
            0 => self.free().give(buffer, bytes),
            _ => _ = self.core.program.borrow_mut().release(buffer),
        }
    }

    /// Where to put the next part of the cotangent of `input`, under its own layout or, if that is contiguous, another
    /// contiguous one of its length. The caller must fill it before it asks for it again.
    #[inline(always)]
    pub(super) fn out<'a>(&mut self, input: Tensor<'t>, layout: &'a Layout<'a>) -> Out<'a> {
        self.out_in(input, layout, input.dtype().compute())
    }

    /// The same for a caller that knows the type in which `input` computes.
    #[inline(always)]
    pub(super) fn out_in<'a>(&mut self, input: Tensor<'t>, layout: &'a Layout<'a>, dtype: DType) -> Out<'a> {
        assert!(layout.len == input.len() && self.mode == Mode::InPlace);
        debug_assert!(dtype == input.dtype().compute());
        self.reach(input);
        let slot = *self.slot(input);
        let (buffer, state) = match slot.state {
            State::Empty => {
                probe::tell(|| Event::Filling(layout.len * dtype.size()));
                (self.take_buffer(layout, dtype), State::Owned)
            }
            State::Reserved | State::Sparse => (slot.buffer, State::Lent),
            state => (slot.buffer, state),
        };
        if state != slot.state {
            let own = self.slot(input);
            (own.buffer, own.state) = (buffer, state);
        }
        let is_filled = !matches!(slot.state, State::Empty | State::Reserved);
        // SAFETY: the buffer has that size, and only this slot names it.
        unsafe { Out::new(Value::in_program(self.program, buffer, layout, dtype), is_filled) }
    }

    /// The cotangent of `node` in the buffer of a full slot. Later pullbacks may change it.
    #[inline(always)]
    pub(super) fn in_buffer(&self, node: Tensor<'t>, buffer: Handle) -> Value<'t> {
        // SAFETY: the buffer of a slot has that size.
        unsafe { Value::in_program(self.program, buffer, self.layout_for(node), node.dtype().compute()) }
    }

    /// The same for a single real number.
    #[inline(always)]
    pub(super) fn number_in(&self, node: Tensor<'t>, buffer: Handle) -> Value<'t> {
        // SAFETY: as for `in_buffer`.
        unsafe { Value::in_program(self.program, buffer, Layout::SCALAR, node.dtype()) }
    }

    /// Has the cotangent of a leaf written to `out`, or added to it. Both are contiguous, and `out` must be left
    /// alone until the sweep is dropped.
    #[inline]
    pub(super) fn lend(&mut self, leaf: Tensor<'t>, out: Out<'_>) {
        let value = out.value();
        assert!(value.layout().contiguous && leaf.layout().contiguous && value.layout().len == leaf.len());
        assert!(value.offset() == 0 && self.mode == Mode::InPlace);
        assert!(value.dtype() == leaf.dtype().compute() && leaf.is_variable());
        if self.needs(leaf) {
            if !std::mem::replace(&mut self.slot(leaf).is_needed, true) {
                self.touched().push(leaf.link());
            }
            let state = if out.accumulates() { State::Lent } else { State::Reserved };
            let is_foreign = self.program != value.program();
            let buffer = if is_foreign { self.core.program.borrow_mut().adopt(value) } else { value.buffer() };
            (self.slot(leaf).buffer, self.slot(leaf).state) = (buffer, state);
        }
    }

    /// `rows` rows from `first` on of a matrix in a buffer that [`take_buffer`](Self::take_buffer) gave for all of it.
    #[inline(always)]
    pub(super) fn rows(
        &self,
        buffer: Handle,
        whole: &'t Layout<'t>,
        dtype: DType,
        part: crate::shape::Window<'t>,
    ) -> Out<'t> {
        // SAFETY: the buffer has that size, and only its taker names it.
        unsafe { Out::new(Value::in_program(self.program, buffer, whole, dtype), false) }
            .part(part, self.scratch().arena())
    }
}
