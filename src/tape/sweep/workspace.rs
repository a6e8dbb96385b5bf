//! The memory of a sweep, which the next one reuses.

use std::ops::Range;
use std::ptr;

use super::pending::Pending;
use crate::memory::{FreeList, Usage};
use crate::prim::Handle;
use crate::tape::link::Link;

#[derive(Clone, Copy, PartialEq)]
pub enum State {
    Empty,
    /// A buffer of the sweep's holds its cotangent.
    Owned,
    /// The caller's buffer is to hold its cotangent, and holds nothing yet.
    Reserved,
    /// The caller's buffer holds its cotangent, which is zero outside the stretches that have been listed for it.
    Sparse,
    /// The caller's buffer holds its cotangent.
    Lent,
    /// Its cotangent is the sum of a list of recorded parts, which the slot points at.
    Parts,
}

/// What a sweep knows of one node.
#[derive(Clone, Copy)]
pub struct Slot {
    pub buffer: Handle,
    pub state: State,
    /// Whether a target depends on it, in a sweep that has targets.
    pub is_needed: bool,
    /// Whether its cotangent is wanted after the sweep.
    pub is_target: bool,
    /// Whether any cotangent has reached it.
    pub is_reached: bool,
}

impl Slot {
    pub const EMPTY: Self = Self {
        buffer: Handle(ptr::null_mut()),
        state: State::Empty,
        is_needed: false,
        is_target: false,
        is_reached: false,
    };
}

/// `C` is a tape, on which the pullbacks of a sweep in place record.
#[derive(Default)]
pub struct Workspace<C> {
    /// By node. All are empty between sweeps, so a sweep costs only the nodes that it reaches.
    pub slots: Vec<Slot>,
    pub pending: Pending,
    /// The other nodes whose slots are not empty.
    pub touched: Vec<Link>,
    /// The elements of sparse cotangents that have been added to, with the ids of their nodes.
    pub stretches: Vec<(u32, Range<usize>)>,
    pub free: FreeList<Handle>,
    pub scratch: C,
}

impl<C> Workspace<C> {
    /// The memory of its lists, on a tape of this many nodes.
    pub fn usage(&self, nodes: usize) -> Usage {
        let each = size_of::<Slot>() + size_of::<Link>();
        Usage { held: self.slots.capacity() * each + self.touched.capacity() * size_of::<Link>(), used: nodes * each }
    }
}
