//! The reverse sweep: one loop down the list, that either adds cotangents in place or records their sums.

mod outer;
mod shares;

use std::panic::Location;
use std::ptr::{self, NonNull};

use smallvec::SmallVec;

use super::arena::{Arena, Usage};
use super::core::Node;
use super::probe::{self, Event, Sweeping};
use super::{Assemble, Core, Tensor, Window};
use crate::device::cpu::map::copy;
use crate::device::cpu::{Target, View};
use crate::shape::Layout;

#[derive(Clone, Copy, PartialEq)]
enum State {
    /// No target depends on it.
    Unneeded,
    Empty,
    /// A buffer from the pool holds its cotangent.
    Pooled,
    /// The caller's buffer is to hold its cotangent, and holds nothing yet.
    Reserved,
    /// The caller's buffer holds its cotangent.
    Lent,
    /// Its cotangent is the sum of a list of recorded [`Part`]s.
    Parts,
}

#[derive(Clone, Copy)]
struct Slot {
    data: *mut u8,
    state: State,
    /// Whether the cotangent is wanted after the sweep.
    target: bool,
}

impl Slot {
    const EMPTY: Self = Self { data: ptr::null_mut(), state: State::Empty, target: false };
}

const NOTHING: (*const u8, usize) = (ptr::null(), 0);

#[derive(Clone, Copy)]
struct Part<'t> {
    tensor: Tensor<'t>,
    window: Option<Window<'t>>,
    earlier: Option<&'t Part<'t>>,
}

/// The memory of a sweep, which the next one reuses.
#[derive(Default)]
pub struct Workspace {
    slots: Vec<Slot>,
    order: Vec<NonNull<Node<'static>>>,
    temporary: Arena,
}

impl Workspace {
    pub(super) fn recycle(&mut self) -> Usage {
        self.slots.clear();
        self.slots.shrink_to(1 << 20);
        self.order.shrink_to(1 << 20);
        self.temporary.recycle()
    }
}

/// A sweep in progress, as pullbacks see it. No `Tensor` that a pullback is given or makes may outlive that pullback.
pub struct Sweep<'t> {
    core: &'t Core,
    work: NonNull<Workspace>,
    slots: Vec<Slot>,
    /// The id of the node in the first slot.
    first: u32,
    recording: bool,
    /// The buffer and length of the cotangent being pulled back, if an input may take it over, and the input that will.
    vacating: (*const u8, usize),
    heir: Option<Tensor<'t>>,
    /// Outer products that wait to be added as one, if this sweep lets them wait.
    waiting: Option<outer::Waiting<'t>>,
    /// What the core's `temporary` and `site` were before.
    outer: (Option<NonNull<Arena>>, Option<&'static Location<'static>>),
}

impl Drop for Sweep<'_> {
    fn drop(&mut self) {
        self.core.temporary.set(self.outer.0);
        self.core.site.set(self.outer.1);
        // SAFETY: the pointer came from a box, and the core no longer points into it.
        let mut work = unsafe { Box::from_raw(self.work.as_ptr()) };
        work.slots = std::mem::take(&mut self.slots);
        self.core.workspaces.borrow_mut().push(work);
    }
}

/// Starting and finishing a sweep.
impl<'t> Sweep<'t> {
    fn new(core: &'t Core, first: u32, recording: bool) -> Self {
        let mut work = core.workspaces.borrow_mut().pop().unwrap_or_default();
        let mut slots = std::mem::take(&mut work.slots);
        slots.clear();
        let (work, outer) = (NonNull::from(Box::leak(work)), (core.temporary.get(), core.site.get()));
        Self { core, work, slots, first, recording, vacating: NOTHING, heir: None, waiting: None, outer }
    }

    /// A sweep in place, to every variable that `root` depends on.
    pub fn to_all(root: Tensor<'t>) -> Self {
        let mut sweep = Self::new(root.core(), 0, false);
        sweep.slots.resize(root.node().id as usize + 1, Slot::EMPTY);
        sweep
    }

    /// A sweep that does only the work that `targets` need.
    pub fn to(root: Tensor<'t>, targets: impl Iterator<Item = Tensor<'t>> + Clone, recording: bool) -> Self {
        let end = root.node().id + 1;
        let ids = targets.map(|target| target.node().id).filter(|&id| id < end);
        let mut sweep = Self::new(root.core(), ids.clone().min().unwrap_or(end), recording);
        let first = sweep.first;
        sweep.slots.resize((end - first) as usize, Slot::EMPTY);
        ids.for_each(|id| sweep.slots[(id - first) as usize].target = true);
        sweep.mark_unneeded(root, first);
        sweep
    }

    fn mark_unneeded(&mut self, root: Tensor<'t>, first: u32) {
        // SAFETY: nothing else uses this field of the workspace.
        let order = unsafe { &mut (*self.work.as_ptr()).order };
        order.extend(root.history().take_while(|y| y.node().id >= first).map(|y| NonNull::from(y.node()).cast()));
        while let Some(node) = order.pop() {
            // SAFETY: pushed just above.
            let y = Tensor::at(unsafe { node.cast().as_ref() });
            if !self.slot(y).target && !y.node().inputs.iter().any(|&input| self.needs(input)) {
                self.slot(y).state = State::Unneeded;
            }
        }
    }

    /// Has the cotangent of a leaf written to `buffer`, or added to it.
    ///
    /// # Safety
    /// Nothing else may use the buffer until the sweep is dropped.
    pub unsafe fn lend(&mut self, leaf: Tensor<'t>, buffer: Target<'_>) {
        assert!(buffer.layout().contiguous && buffer.layout().len == leaf.len());
        assert!(buffer.dtype() == leaf.dtype().compute() && leaf.node().inputs.is_empty() && !self.recording);
        if self.needs(leaf) {
            let state = if buffer.accumulate { State::Lent } else { State::Reserved };
            *self.slot(leaf) = Slot { data: buffer.data(), state, target: true };
        }
    }

    /// Pulls `seed` back from `root`. `watch` is called after each pullback, with its node.
    #[inline]
    pub fn run(&mut self, root: Tensor<'t>, seed: Tensor<'t>, mut watch: impl FnMut(Tensor<'t>, &Self)) {
        let seed = if self.needs(root) { seed.converted(root.dtype().compute()) } else { return };
        if !self.recording {
            // SAFETY: a field of a live box.
            self.core.temporary.set(NonNull::new(unsafe { &raw mut (*self.work.as_ptr()).temporary }));
        }
        let _sweeping = Sweeping::start();
        self.descend(root, seed, self.first, &mut |y, sweep| {
            probe::tell(|| Event::Pulled(y));
            watch(y, sweep);
        });
        self.add_waiting_products();
        self.core.temporary.set(self.outer.0);
        self.core.site.set(self.outer.1);
    }

    fn descend(&mut self, root: Tensor<'t>, seed: Tensor<'t>, last: u32, watch: &mut impl FnMut(Tensor<'t>, &Self)) {
        if root.node().id < last || root.node().inputs.is_empty() || self.slot(root).target {
            self.pass(root, seed);
        } else {
            self.pull(root, seed);
            watch(root, self);
        }
        for y in root.history().take_while(|y| y.node().id >= last) {
            let slot = *self.slot(y);
            if slot.data.is_null() || y.node().inputs.is_empty() {
                continue;
            }
            if slot.target && !y.node().inputs.iter().any(|&input| self.needs(input)) {
                continue;
            }
            if self.recording {
                self.core.site.set(Some(y.node().site));
                let g = self.recorded_sum(y);
                self.pull(y, g);
            } else {
                self.pull_in_place(y, slot);
            }
            watch(y, self);
        }
    }

    #[inline]
    fn pull(&mut self, y: Tensor<'t>, g: Tensor<'t>) {
        self.core.site.set(Some(y.node().site));
        y.node().op.pullback(y, g, self);
    }

    #[inline]
    fn pull_in_place(&mut self, y: Tensor<'t>, slot: Slot) {
        let dtype = y.dtype().compute();
        // SAFETY: the buffer is full and no longer written to. Neither it nor the node outlives the pullback.
        let value = unsafe { View::new(slot.data, y.dense_layout(), dtype) };
        let Node { core, op, site, id, .. } = *y.node();
        let node = Node { core, op, site, id, value, inputs: &[], previous: None, tracked: false, literal: false };
        self.vacating = if slot.target { NOTHING } else { (slot.data, y.len()) };
        // SAFETY: as above.
        self.pull(y, Tensor::at(unsafe { &*ptr::from_ref(&node) }));
        if !slot.target {
            *self.slot(y) = Slot::EMPTY;
            match self.heir.take() {
                Some(heir) if self.slot(heir).state == State::Empty => {
                    let inherited = self.slot(heir);
                    (inherited.data, inherited.state) = (slot.data, State::Pooled);
                }
                heir => {
                    if let Some(heir) = heir {
                        copy(value, self.target(heir, value.layout()));
                    }
                    // SAFETY: only a leaf has a buffer that is not from the pool.
                    unsafe { self.core.pool.give(slot.data, y.len() * dtype.size()) };
                }
            }
        }
        self.vacating = NOTHING;
        // SAFETY: the pullback has returned, and with it every reference into this arena.
        unsafe { (*self.work.as_ptr()).temporary.clear() };
    }

    /// Where the cotangent of `node` stands in a sweep in place, if any has reached it. Later pullbacks change it.
    pub fn cotangent(&self, node: Tensor<'t>) -> Option<View<'t>> {
        let slot = self.slots.get(node.node().id.wrapping_sub(self.first) as usize)?;
        // SAFETY: in these states the buffer is full.
        matches!(slot.state, State::Pooled | State::Lent)
            .then(|| unsafe { View::new(slot.data, node.dense_layout(), node.dtype().compute()) })
    }

    /// The gradient of a target once the sweep has run, in the type that it computes in.
    #[track_caller]
    pub fn result(&mut self, target: Tensor<'t>) -> Option<Tensor<'t>> {
        if self.recording {
            // Not in a closure, which would lose the caller's line.
            let is_reached = self.needs(target) && self.slot(target).state == State::Parts;
            if is_reached { Some(self.recorded_sum(target)) } else { None }
        } else {
            Some(self.core.constant(self.cotangent(target)?))
        }
    }

    /// The id and the buffer of every cotangent that is left after a sweep in place, in order.
    pub fn leftovers(&self) -> &'t [(u32, *mut u8)] {
        let mut left = (self.first..).zip(&self.slots).filter(|(_, slot)| slot.state == State::Pooled);
        let count = left.clone().count();
        self.core.collect((0..count).map(|_| left.next().map(|(id, slot)| (id, slot.data)).expect("just counted")))
    }

    #[inline]
    fn slot(&mut self, node: Tensor<'t>) -> &mut Slot {
        &mut self.slots[(node.node().id - self.first) as usize]
    }

    /// The buffer for the cotangent of `input`, under a contiguous layout of its length. The caller must fill it.
    #[inline(always)]
    pub fn target<'a>(&'a mut self, input: Tensor<'t>, layout: &'a Layout<'a>) -> Target<'a> {
        assert!(layout.contiguous && layout.len == input.len() && !self.recording);
        let (core, dtype, slot) = (self.core, input.dtype().compute(), self.slot(input));
        let accumulate = matches!(slot.state, State::Pooled | State::Lent);
        if slot.state == State::Reserved {
            slot.state = State::Lent;
        } else if !accumulate {
            probe::tell(|| Event::Filling(layout.len * dtype.size()));
            (slot.data, slot.state) = (core.pool.take(layout.len * dtype.size(), &core.arena), State::Pooled);
        }
        // SAFETY: the buffer has that size, and only this slot points at it.
        unsafe { Target::new(View::new(slot.data, layout, dtype), accumulate) }
    }

    fn add_part(&mut self, input: Tensor<'t>, tensor: Tensor<'t>, window: Option<Window<'t>>) {
        let (core, slot) = (self.core, self.slot(input));
        // SAFETY: in a recorded sweep a slot holds null or a part, and parts live in the tape's arena.
        let earlier = unsafe { slot.data.cast::<Part<'t>>().as_ref() };
        let part = core.arena.alloc(Part { tensor, window, earlier });
        (slot.data, slot.state) = (ptr::from_ref(part).cast_mut().cast(), State::Parts);
    }

    /// Records the sum of a node's parts, as one op however many slices they came from.
    #[track_caller]
    fn recorded_sum(&mut self, node: Tensor<'t>) -> Tensor<'t> {
        // SAFETY: as in `add_part`.
        let latest = unsafe { std::mem::take(&mut self.slot(node).data).cast::<Part<'t>>().as_ref() };
        let parts: SmallVec<[&Part<'t>; 16]> = std::iter::successors(latest, |part| part.earlier).collect();
        let sum = match parts[..] {
            [Part { tensor, window: None, .. }] => {
                tensor.converted(node.dtype().compute()).stretched(node.shape()).expect("a cotangent fits its node")
            }
            _ => {
                let tiles = matches!(parts[..], [only] if only.window.is_some_and(Window::is_onto));
                let op =
                    Assemble { name: "add", windows: self.core.collect(parts.iter().map(|part| part.window)), tiles };
                let inputs = self.core.collect(parts.iter().map(|part| part.tensor));
                self.core.compute(op, inputs, node.dense_layout(), node.dtype().compute())
            }
        };
        self.add_part(node, sum, None);
        sum
    }
}
