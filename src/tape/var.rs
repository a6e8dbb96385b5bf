//! The handle to a node, and how its value is read.

use std::fmt;
use std::marker::PhantomData;

use ndarray::{ArrayD, ArrayRef, ArrayViewD, Dimension};

use super::link::Link;
use super::memory::out_of_memory;
use super::node::{Core, Node, Op, Tape, Tensor, Tracking, Var};
use crate::device::cpu::map::copy;
use crate::device::cpu::{Target, View};
use crate::num::{DType, Kind, Stored, with_stored};
use crate::prim::Prim;
use crate::shape::Layout;

impl<'t, T: Kind> Var<'t, T> {
    #[inline]
    pub(super) fn at(node: &'t Node<'t>) -> Self {
        Self { node, kind: PhantomData }
    }

    #[inline]
    pub(crate) fn node(self) -> &'t Node<'t> {
        self.node
    }

    #[inline]
    pub(crate) fn core(self) -> &'t Core {
        self.node.core
    }

    #[inline]
    pub(super) fn link(self) -> Link {
        Link::to(self.node)
    }

    #[inline]
    pub(crate) fn layout(self) -> &'t Layout<'t> {
        self.node.value.layout()
    }

    /// The name of the op that made it.
    pub(crate) fn name(self) -> &'static str {
        self.node.op.name(self.node.result.into())
    }

    /// The primitive that made it, if one did.
    #[inline]
    pub(crate) fn prim(self) -> Option<&'t Prim<'t>> {
        if let Op::Prim(prim) = &self.node.op { Some(prim) } else { None }
    }

    /// Its elements on the host, for the user.
    #[inline]
    #[track_caller]
    pub(crate) fn host(self) -> View<'t> {
        self.core().read(self.node.value)
    }

    /// The same for code that may branch on them, which a `vmap` must know of.
    #[inline]
    #[track_caller]
    pub(crate) fn observed(self) -> View<'t> {
        self.core().observe(self.erased());
        self.host()
    }

    #[inline]
    pub(crate) fn erased(self) -> Tensor<'t> {
        self.typed()
    }

    /// The static type is only a promise to the user: memory is always read by the node's own.
    #[inline]
    pub(crate) fn typed<U: Kind>(self) -> Var<'t, U> {
        Var::at(self.node)
    }

    /// The contiguous layout of its shape.
    #[inline(always)]
    pub(crate) fn dense_layout(self) -> &'t Layout<'t> {
        self.core().arena().row_major(self.layout())
    }

    /// The inputs of an op that has `N`.
    #[inline]
    pub(crate) fn inputs<const N: usize>(self) -> [Tensor<'t>; N] {
        *self.node.inputs.first_chunk().expect("an op knows its inputs")
    }

    /// Another result of the primitive whose first result this is.
    pub(crate) fn result(self, which: usize) -> Tensor<'t> {
        let own = self.original().history().nth(which).expect("the results are listed together");
        if self.node.is_stand_in { self.core().stand_in(own, &[]) } else { own }
    }

    /// The node that it stands in for, or else itself.
    #[inline(always)]
    pub(crate) fn original(self) -> Tensor<'t> {
        // A branch, since a sweep would have to wait for a choice without one.
        #[cold]
        fn stood_for<'t>(node: &Node<'t>) -> Tensor<'t> {
            node.previous.expect("it stands for a node")
        }
        if self.node.is_stand_in { stood_for(self.node) } else { self.erased() }
    }

    /// This node and those before it, newest first.
    pub(crate) fn history(self) -> impl Iterator<Item = Tensor<'t>> + Clone {
        std::iter::successors(Some(self.erased()), |tensor| tensor.node.previous)
    }

    /// The tape that it is on, through which a layer reads parameters and makes constants.
    ///
    /// This handle does not know how long the tape's inputs last, so its [`constant`](Tape::constant) borrows only
    /// `'static` data. For an array that a layer holds, write `x * &self.mask`, or `x.tape().copy(&self.mask)`.
    pub fn tape(self) -> &'t Tape<'static> {
        self.core().tape()
    }

    /// The length of each axis.
    #[inline]
    pub fn shape(self) -> &'t [usize] {
        self.layout().shape
    }

    /// Computes the value now and keeps it. Ops on large tensors otherwise run only when a result is read, so call this
    /// to time them.
    #[track_caller]
    pub fn realize(self) -> Self {
        self.core().resolved(self.node.value);
        self.core().device().wait();
        self
    }

    /// The number of axes.
    #[inline]
    pub fn ndim(self) -> usize {
        self.shape().len()
    }

    /// The number of elements.
    #[inline]
    pub fn len(self) -> usize {
        self.layout().len
    }

    /// Whether it has no elements.
    pub fn is_empty(self) -> bool {
        self.len() == 0
    }

    /// The type in which the elements are held.
    #[inline]
    pub fn dtype(self) -> DType {
        self.node.value.dtype()
    }

    /// Whether it depends on no variable, and so has no gradient.
    pub fn is_constant(self) -> bool {
        !self.node.tracked()
    }

    /// Whether gradients stop at it.
    #[inline(always)]
    pub(crate) fn is_variable(self) -> bool {
        self.node.tracking == Tracking::Variable
    }
}

impl<'t, T: Stored> Var<'t, T> {
    /// The value, borrowed from the tape.
    #[track_caller]
    pub fn value(self) -> ArrayViewD<'t, T> {
        self.core().observe(self.erased());
        self.core().lend(self.erased(), T::DTYPE).array()
    }

    /// A copy of the value that outlives the tape.
    #[track_caller]
    pub fn to_array(self) -> ArrayD<T> {
        ArrayD::from_shape_vec(self.shape(), self.to_vec()).expect("there are as many elements as the shape has")
    }

    /// The elements in row-major order.
    #[track_caller]
    pub fn to_vec(self) -> Vec<T> {
        let (mut elements, value) = (Vec::new(), self.observed());
        // A broadcast view can stand for more than there is room for.
        if elements.try_reserve_exact(self.len()).is_err() {
            out_of_memory(value.layout(), T::DTYPE);
        }
        if value.layout().contiguous && value.dtype() == T::DTYPE {
            elements.extend_from_slice(value.slice());
        } else {
            elements.resize(self.len(), T::default());
            copy(value, Target::of(&mut elements, self.dense_layout(), false));
        }
        elements
    }

    /// The only element.
    ///
    /// # Panics
    /// Unless there is exactly one.
    #[track_caller]
    pub fn item(self) -> T {
        assert!(self.len() == 1, "item of {:?}: it needs exactly one element", self.shape());
        let value = self.observed();
        if self.dtype() == T::DTYPE {
            return value.slice()[0];
        }
        with_stored!(self.dtype(), S => T::narrow(value.slice::<S>()[0].widen()))
    }
}

/// Gives ndarray's arrays, such as gradients, the method [`Var::item`].
pub trait Item<T> {
    /// The only element.
    ///
    /// # Panics
    /// Unless there is exactly one.
    fn item(&self) -> T;
}

impl<T: Copy, D: Dimension> Item<T> for ArrayRef<T, D> {
    #[track_caller]
    fn item(&self) -> T {
        match self.first() {
            Some(&only) if self.len() == 1 => only,
            _ => panic!("item of {:?}: it needs exactly one element", self.shape()),
        }
    }
}

/// The values, then the shape and the type. A precision, as in `{:.3}`, applies to each value.
impl<T: Kind> fmt::Display for Var<'_, T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        with_stored!(self.dtype(), S => fmt::Display::fmt(&self.observed().array::<S>(), f)?);
        write!(f, ", shape={:?}, dtype={}", self.shape(), self.dtype())
    }
}

/// As `Display`, with the op that made it.
impl<T: Kind> fmt::Debug for Var<'_, T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)?;
        write!(f, ", op={}", self.name())
    }
}
