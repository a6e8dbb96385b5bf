//! The list of nodes, and how one is appended.

use std::any::Any;
use std::cell::{Cell, RefCell};
use std::mem::ManuallyDrop;
use std::panic::Location;
use std::ptr::{self, NonNull};
use std::rc::Rc;

use num_complex::Complex64;

use super::arena::{Arena, Pool};
use super::context::Bindings;
use super::probe::{self, Event};
use super::sweep::Workspace;
use super::{Compute, Context, Leaf, Op, Tape, Tensor, spare};
use crate::device::cpu::map::copy;
use crate::device::cpu::{Target, View};
use crate::num::{DType, Stored, with_stored};
use crate::shape::Layout;

/// The id of a node that a sweep made for one pullback, and that is not on the list.
const TEMPORARY: u32 = u32::MAX;

/// One line of the Wengert list. It lives in the arena and never changes.
#[derive(Clone, Copy)]
pub struct Node<'t> {
    pub core: &'t Core,
    pub op: &'t dyn Op,
    pub inputs: &'t [Tensor<'t>],
    pub value: View<'t>,
    /// The user's line that recorded it.
    pub site: &'static Location<'static>,
    pub previous: Option<Tensor<'t>>,
    /// The position on the list.
    pub id: u32,
    /// Whether it depends on a variable.
    pub tracked: bool,
    /// Whether it is a number written in an expression, which takes the type of the other operand.
    pub literal: bool,
}

/// A tape without its lifetime. Its address is fixed, and is the tape's identity.
#[derive(Default)]
pub struct Core {
    /// The tape that [`Var::tape`](super::Var::tape) lends.
    handle: Option<ManuallyDrop<Tape<'static>>>,
    pub(super) arena: Arena,
    pub(super) pool: Pool,
    last: Cell<Option<NonNull<Node<'static>>>>,
    count: Cell<u32>,
    /// While a pullback runs in place, where its nodes go.
    pub(super) temporary: Cell<Option<NonNull<Arena>>>,
    /// While a pullback runs, the line of the op that it belongs to.
    pub(super) site: Cell<Option<&'static Location<'static>>>,
    /// Whether any variable is not a parameter.
    pub(super) has_variables: Cell<bool>,
    pub(super) context: Cell<Context>,
    pub(super) bindings: RefCell<Bindings>,
    #[expect(clippy::vec_box, reason = "a sweep points into its workspace")]
    pub(super) workspaces: RefCell<Vec<Box<Workspace>>>,
    /// What nodes point at that needs dropping: owned arrays and users' callbacks.
    kept: RefCell<Vec<Rc<dyn Any>>>,
    /// If it holds much memory, the count of its thread's tapes at which it is freed unless one has needed that.
    pub(super) expiry: Option<u64>,
}

/// Owns a core, and recycles it. It has no lifetime, so that a tape may borrow what is declared after it.
pub(super) struct Owner(NonNull<Core>);

impl Owner {
    pub fn new(context: Context) -> Self {
        let core = NonNull::from(Box::leak(spare::take()));
        // SAFETY: nothing else points at the core yet, and the handle is never dropped.
        unsafe {
            (*core.as_ptr()).handle = Some(ManuallyDrop::new(Tape::owning(Self(core))));
            (*core.as_ptr()).context.set(context);
        }
        Self(core)
    }

    #[inline]
    pub fn core(&self) -> &Core {
        // SAFETY: it lives until the owner is dropped.
        unsafe { self.0.as_ref() }
    }
}

impl Drop for Owner {
    fn drop(&mut self) {
        // SAFETY: the pointer came from a box, and every borrow of the core was a borrow of the tape.
        let mut core = unsafe { Box::from_raw(self.0.as_ptr()) };
        core.kept.get_mut().clear();
        let workspaces = core.workspaces.get_mut().iter_mut();
        let usage = workspaces.fold(core.arena.recycle(), |usage, workspace| usage + workspace.recycle());
        core.bindings.get_mut().clear();
        core.pool = Pool::default();
        (core.last, core.count, core.has_variables) = Default::default();
        spare::give(core, usage);
    }
}

impl Core {
    pub(super) fn tape(&self) -> &Tape<'static> {
        self.handle.as_ref().expect("a core in use has its handle")
    }

    /// How many nodes there are.
    pub fn count(&self) -> u32 {
        self.count.get()
    }

    /// The newest node.
    #[inline]
    pub fn last(&self) -> Option<Tensor<'_>> {
        // SAFETY: the node is in the arena, and all that it borrows outlives any borrow of the tape.
        self.last.get().map(|node| Tensor::at(unsafe { node.cast().as_ref() }))
    }

    /// Where new nodes go.
    #[inline]
    pub(super) fn memory(&self) -> &Arena {
        // SAFETY: the sweep that set the pointer unsets it before its arena moves, and lets nothing in it escape.
        self.temporary.get().map_or(&self.arena, |arena| unsafe { arena.as_ref() })
    }

    /// Gives the nodes that `work` records the caller's line, which a closure or a generic formula would lose.
    #[track_caller]
    pub fn at_caller<R>(&self, work: impl FnOnce() -> R) -> R {
        struct Restore<'a>(&'a Core, Option<&'static Location<'static>>);
        impl Drop for Restore<'_> {
            fn drop(&mut self) {
                self.0.site.set(self.1);
            }
        }
        let _restore = Restore(self, self.site.replace(self.site.get().or(Some(Location::caller()))));
        work()
    }

    /// Holds `value` until the tape ends.
    pub fn keep<V: 'static>(&self, value: V) -> &V {
        let shared = Rc::new(value);
        let value = Rc::as_ptr(&shared);
        self.kept.borrow_mut().push(shared);
        // SAFETY: it is dropped only with the tape.
        unsafe { &*value }
    }

    /// A list for an op's attributes.
    #[inline]
    pub fn collect<T: Copy>(&self, items: impl ExactSizeIterator<Item = T>) -> &[T] {
        self.memory().collect(items)
    }

    /// The contiguous layout of a shape.
    #[track_caller]
    pub fn dense(&self, shape: &[usize]) -> &Layout<'_> {
        self.dense_for("this op", shape)
    }

    /// Like [`dense`](Self::dense), for an op whose result may be past the limits of a tensor although its inputs are not.
    #[track_caller]
    pub fn dense_for(&self, op: &str, shape: &[usize]) -> &Layout<'_> {
        self.memory().dense(op, shape)
    }

    /// New memory, which `write` must fill.
    #[inline(always)]
    #[track_caller]
    pub fn value<'t>(&'t self, layout: &'t Layout<'t>, dtype: DType, write: impl FnOnce(Target<'_>)) -> View<'t> {
        let value = self.unfilled(layout, dtype);
        // SAFETY: the memory is new, and nothing reads it until it has been written.
        write(unsafe { Target::new(value, false) });
        value
    }

    /// New memory, which the caller must fill before anything reads it.
    #[inline(always)]
    #[track_caller]
    pub(super) fn unfilled<'t>(&'t self, layout: &'t Layout<'t>, dtype: DType) -> View<'t> {
        assert!(layout.contiguous);
        probe::tell(|| Event::Filling(layout.len * dtype.size()));
        let Some(bytes) = self.memory().bytes(layout.len * dtype.size(), dtype) else { out_of_memory(layout, dtype) };
        // SAFETY: the memory is large enough, and lasts as long as the arena.
        unsafe { View::new(bytes, layout, dtype) }
    }

    /// A contiguous copy in the arena.
    #[track_caller]
    pub fn copy_of<'t>(&'t self, value: View<'_>, dtype: DType) -> View<'t> {
        self.value(self.dense(value.shape()), dtype, |out| copy(value, out))
    }

    #[inline(always)]
    #[track_caller]
    fn append<'t>(
        &'t self,
        op: &'t dyn Op,
        inputs: &[Tensor<'t>],
        value: View<'t>,
        [tracked, literal]: [bool; 2],
    ) -> Tensor<'t> {
        if !inputs.iter().all(|input| ptr::eq(input.core(), self)) {
            mixed_tapes(op.name());
        }
        let (memory, listed) = (self.memory(), self.temporary.get().is_none());
        let node = memory.alloc(Node {
            core: self,
            op,
            inputs: memory.copy(inputs),
            value,
            site: self.site.get().unwrap_or(Location::caller()),
            previous: self.last(),
            id: if listed { self.count.get() } else { TEMPORARY },
            tracked: tracked && listed,
            literal,
        });
        if listed {
            assert!(node.id < TEMPORARY - 1, "a tape holds at most 2^32 nodes");
            self.count.set(node.id + 1);
            self.last.set(Some(NonNull::from(node).cast()));
        }
        probe::tell(|| Event::Recorded(Tensor::at(node)));
        Tensor::at(node)
    }

    /// Appends the node that `op` makes of `inputs`.
    #[inline(always)]
    #[track_caller]
    pub fn record<'t>(&'t self, op: impl Op + Copy + 't, inputs: &[Tensor<'t>], value: View<'t>) -> Tensor<'t> {
        let tracked = value.dtype().is_numeric() && inputs.iter().any(|input| input.node().tracked);
        self.append(self.memory().alloc(op), inputs, value, [tracked, false])
    }

    /// Like [`record`](Self::record), for a node that is tracked whatever its inputs are, or is not.
    #[inline(always)]
    #[track_caller]
    pub fn record_as<'t>(
        &'t self,
        tracked: bool,
        op: impl Op + Copy + 't,
        inputs: &[Tensor<'t>],
        value: View<'t>,
    ) -> Tensor<'t> {
        self.append(self.memory().alloc(op), inputs, value, [tracked, false])
    }

    /// Runs `op` and records it.
    #[inline]
    #[track_caller]
    pub fn compute<'t>(
        &'t self,
        op: impl Compute + 't,
        inputs: &[Tensor<'t>],
        layout: &'t Layout<'t>,
        dtype: DType,
    ) -> Tensor<'t> {
        self.record(op, inputs, self.value(layout, dtype, |out| op.run(inputs, out)))
    }

    /// A node with no inputs and no gradient.
    #[inline]
    #[track_caller]
    pub fn constant<'t>(&'t self, value: View<'t>) -> Tensor<'t> {
        self.append(&Leaf("constant"), &[], value, [false, false])
    }

    /// A number in an expression, held in `dtype`.
    #[track_caller]
    pub fn literal(&self, number: Complex64, dtype: DType) -> Tensor<'_> {
        self.append(&Leaf("number"), &[], self.filled(Layout::SCALAR, number, dtype), [false, true])
    }

    /// A constant that is one number throughout.
    #[track_caller]
    pub fn full(&self, shape: &[usize], number: Complex64, dtype: DType) -> Tensor<'_> {
        self.constant(self.filled(self.dense_for("a constant", shape), number, dtype))
    }

    #[inline]
    #[track_caller]
    fn filled<'t>(&'t self, layout: &'t Layout<'t>, number: Complex64, dtype: DType) -> View<'t> {
        self.value(layout, dtype, |out| with_stored!(dtype, T => out.slice().fill(T::narrow(number))))
    }

    /// A constant of zeros.
    #[track_caller]
    pub fn zeros(&self, shape: &[usize], dtype: DType) -> Tensor<'_> {
        self.full(shape, Complex64::ZERO, dtype)
    }
}

#[cold]
#[track_caller]
pub(super) fn mixed_tapes(op: &str) -> ! {
    panic!("{op} of variables from different tapes: bring one over with `tape.constant(x)` or `tape.var(x)`")
}

#[cold]
#[track_caller]
pub(super) fn out_of_memory(layout: &Layout<'_>, dtype: DType) -> ! {
    panic!(
        "out of memory for a tensor of {:?} in {dtype}, which takes {} bytes",
        layout.shape,
        layout.len * dtype.size()
    )
}
