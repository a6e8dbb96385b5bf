//! The types that point at one another: a tape, its nodes, and the variables that stand for them.

use std::any::Any;
use std::cell::{Cell, RefCell};
use std::collections::HashMap;
use std::marker::PhantomData;
use std::mem::ManuallyDrop;
use std::panic::Location;
use std::ptr::NonNull;
use std::rc::Rc;

use super::context::Context;
use super::link::Link;
use super::params::Bindings;
use super::sweep::workspace::Workspace;
use crate::device::Device;
use crate::memory::{Arena, GUARDED, Region};
use crate::num::Dynamic;
use crate::plan::{Lifetime, Program};
use crate::prim::{Handle, Prim, Value};

/// One line of the Wengert list. It lives in the arena and never changes.
#[derive(Clone, Copy)]
#[repr(C)] // so that a list of tensors is a list of values
pub struct Node<'t> {
    pub value: Value<'t>,
    pub core: &'t Core,
    pub op: Op<'t>,
    /// Everything that its value depends on.
    pub inputs: &'t [Tensor<'t>],
    /// The user's line that recorded it.
    pub site: &'static Location<'static>,
    /// The node before it on the list or, for a stand-in, the node that it stands for.
    pub previous: Option<Tensor<'t>>,
    /// The position on the list.
    pub id: u32,
    /// Which of its primitive's results it is. They are listed together, the first one last.
    pub result: u8,
    pub tracking: Tracking,
    /// Whether it stands for another tape's node, on the tape where a pullback records.
    pub is_stand_in: bool,
    /// Whether it lies in memory that was computed out of row-major order, which users are not shown.
    pub is_reordered: bool,
}

/// Whether a node has a gradient.
#[derive(Clone, Copy, Default, PartialEq)]
pub enum Tracking {
    #[default]
    Constant,
    /// It has, and gradients stop at it.
    Variable,
    /// It depends on a variable.
    Derived,
}

impl Node<'_> {
    #[inline(always)]
    pub fn tracked(&self) -> bool {
        self.tracking != Tracking::Constant
    }
}

/// What made a node.
#[derive(Clone, Copy)]
pub enum Op<'t> {
    Leaf(Leaf),
    Prim(Prim<'t>),
    Host(&'t Host),
}

/// A node without inputs.
#[derive(Clone, Copy, PartialEq)]
pub enum Leaf {
    Var,
    Param,
    Constant,
    /// A number written in an expression, which takes the type of the other operand.
    Number,
    /// The key of one draw from the tape's random stream.
    Seed,
    /// What an inner tape computed.
    Scope,
    /// The new value of a buffer, from an inner tape.
    Adopted,
    /// What a sweep in place computed.
    Gradient,
}

/// An op that runs a user's code, and so never reaches a device.
pub struct Host {
    pub name: &'static str,
    pub nature: Nature,
    /// What the floors above need to differentiate it.
    pub body: Box<dyn Any>,
}

/// What the gradient checker needs to know of an op.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Nature {
    /// It computes and rounds. To say so of an exact op makes a bound wider, never wrong.
    Rounded,
    /// It only moves or chooses numbers.
    Exact,
    /// It is flat between jumps.
    Staircase,
    /// Its value may come from outside the tape, and so in fewer digits than its type has.
    Foreign,
    /// It is a derivative that has no derivative of its own, but for a transpose if its op has a pushforward.
    LastDerivative { has_transpose: bool },
}

impl Op<'_> {
    pub fn name(&self, result: usize) -> &'static str {
        match self {
            Self::Leaf(leaf) => {
                ["var", "param", "constant", "number", "seed", "scope", "constant", "constant"][*leaf as usize]
            }
            Self::Prim(prim) => prim.name(result),
            Self::Host(host) => host.name,
        }
    }
}

/// A tensor on a [`Tape`]. It is `Copy`, so expressions need no `&` or `clone`.
///
/// The element type is static and the shape dynamic. An op whose operands do not fit panics at the call, naming the op
/// and the shapes. Axes are `isize`, and negative ones count from the end.
#[derive(Clone, Copy)]
#[repr(transparent)]
pub struct Var<'t, T = f32> {
    pub(super) node: &'t Node<'t>,
    pub(super) kind: PhantomData<T>,
}

/// The outcome of a comparison. It has no gradient.
pub type Mask<'t> = Var<'t, bool>;
/// Positions along an axis. They have no gradient.
pub type Indices<'t> = Var<'t, usize>;
/// A variable whose type is known at run time. Ops are written on these, and so are compiled once.
pub type Tensor<'t> = Var<'t, Dynamic>;

/// Where a tape sends its primitives.
#[derive(Clone, Copy, Default, PartialEq)]
pub(super) enum Route {
    /// Straight to the CPU.
    #[default]
    Direct,
    /// To its program: on the CPU, once a result has been large. The results that are put off have this lifetime.
    Program(Lifetime),
}

/// A tape without its lifetime. Its address is fixed, and is the tape's identity.
#[derive(Default)]
pub struct Core {
    /// The tape that [`Var::tape`] lends.
    pub(super) handle: Option<ManuallyDrop<Tape<'static>>>,
    /// Nodes and what they point at, apart from their values.
    pub(super) arena: Arena,
    pub(super) last: Cell<Option<Link>>,
    pub(super) count: Cell<u32>,
    pub(super) device: Device,
    pub(super) route: Cell<Route>,
    /// The bytes from which a result is put off. At `usize::MAX` none is, whatever its inputs.
    pub(super) threshold: usize,
    /// What has been put off. A sweep's scratch tape shares that of the tape being swept.
    pub(super) program: Rc<RefCell<Program>>,
    /// On a scratch tape, the buffers of the program that end when it is cleared.
    pub(super) temporaries: RefCell<Vec<Handle>>,
    /// Host memory. Kernels get it as slices, so masks lie apart, where every byte is 0 or 1.
    pub(super) numbers: Region<GUARDED>,
    pub(super) masks: Region<GUARDED>,
    /// While a sweep records a pullback, the line of the op that it belongs to.
    pub(super) site: Cell<Option<&'static Location<'static>>>,
    /// Whether a careful sweep is recording.
    pub(super) is_careful: Cell<bool>,
    /// The bytes of the largest gradient by a variable that is not a parameter.
    pub(super) largest_variable: Cell<Option<usize>>,
    pub(super) context: Cell<Context>,
    pub(super) epochs: Cell<u32>,
    pub(super) bindings: RefCell<Bindings>,
    #[expect(clippy::vec_box, reason = "a sweep points into its workspace")]
    pub(super) workspaces: RefCell<Vec<Box<Workspace<Core>>>>,
    /// What few tapes need, and so is cleared only if it was used.
    pub(super) extras: RefCell<Option<Box<Extras>>>,
    /// What nodes point at that needs dropping: owned arrays, users' callbacks and a device's buffers.
    pub(super) kept: RefCell<Vec<Rc<dyn Any>>>,
    /// If it holds much memory, the count of its thread's tapes at which it is freed unless one has needed that.
    pub(super) expiry: Option<u64>,
}

#[derive(Default)]
pub(super) struct Extras {
    /// By node, a host copy that was lent to the user.
    pub lent: HashMap<Link, Link>,
    /// By node, what a careful sweep has found out.
    pub notes: HashMap<Link, Option<Link>>,
    pub traces: Option<Traces>,
}

/// The `vmap`s of a tape. Each that is tracing its function has a bit, by its depth.
#[derive(Default)]
pub(super) struct Traces {
    /// For the nodes from this id on, the traces whose examples each depends on.
    pub first: u32,
    pub marks: Vec<u32>,
    pub open: u32,
    pub abandoned: u32,
    /// The results of the sweeps in the open traces.
    pub gradients: Vec<Link>,
}

/// Owns a core, and recycles it. It has no lifetime, so that a tape may borrow what is declared after it.
pub(super) struct Owner(pub NonNull<Core>);

/// A Wengert list: it records ops as they are called, so that gradients can flow back.
///
/// Every variable can be read until the tape ends, so use one for each pass. Ops on large tensors run only when a
/// result is read, and keep only what later reads are likely to need. A new tape takes over the memory of the thread's
/// last one. `'env` is the lifetime of the arrays and parameters that the tape borrows.
///
/// ```
/// use wengert::prelude::*;
///
/// let tape = Tape::new();
/// let x = tape.var(array![1.0, 2.0]);
/// let grads = (x * x).sum().backward();
/// assert_eq!(grads.wrt(x), array![2.0, 4.0].into_dyn());
/// ```
///
/// # Lifetimes
/// A variable cannot outlive its tape:
/// ```compile_fail,E0597
/// let x = {
///     let tape = wengert::Tape::new();
///     tape.var(1.0)
/// };
/// x.item();
/// ```
/// Nor can a view of its value or gradient:
/// ```compile_fail,E0505
/// let tape = wengert::Tape::new();
/// let value = tape.var(1.0).value();
/// drop(tape);
/// value.sum();
/// ```
/// A borrowed input must last as long as the tape is used:
/// ```compile_fail,E0597
/// let tape = wengert::Tape::new();
/// let x = {
///     let data = vec![1.0, 2.0];
///     tape.var(&data)
/// };
/// x.sum();
/// ```
/// A parameter cannot change while a tape reads it:
/// ```compile_fail,E0502
/// let mut params = wengert::Params::new(0);
/// let w = params.zeros::<f32>("w", &[2]);
/// let tape = wengert::Tape::with_params(&params);
/// let x = tape.param(w);
/// params.get_mut(w).fill(1.0);
/// x.sum();
/// ```
/// A tape stays on its thread:
/// ```compile_fail,E0277
/// let tape = wengert::Tape::new();
/// std::thread::scope(|scope| _ = scope.spawn(|| tape.var(1.0).item()));
/// ```
pub struct Tape<'env> {
    pub(super) owner: Owner,
    /// Invariant, or an input could be given a shorter life than the nodes that read it.
    pub(super) env: PhantomData<fn(&'env ()) -> &'env ()>,
}
