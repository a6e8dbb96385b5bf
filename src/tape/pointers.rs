//! The pointers that hold a tape together. All are sound for one reason: nothing leaves a tape before it ends, and
//! what it borrows outlives it.

#![expect(unsafe_code)]

use std::marker::PhantomData;
use std::mem::ManuallyDrop;
use std::ptr::NonNull;
use std::rc::Rc;

use super::link::Link;
use super::node::{Core, Owner, Tape, Tensor};
use crate::device::cpu::View;
use crate::prim::Value;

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
