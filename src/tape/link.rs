//! Pointers to nodes and tapes, for the parts of a tape that outlive them or are defined before them.

use std::ptr::NonNull;

/// A pointer to something in a tape's arena, or to a tape, without its type and lifetime.
#[derive(Clone, Copy, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Link(NonNull<()>);

impl Link {
    #[inline(always)]
    pub fn to<T>(target: &T) -> Self {
        Self(NonNull::from(target).cast())
    }

    pub fn at(address: *mut u8) -> Self {
        Self(NonNull::new(address).expect("a link is not null").cast())
    }

    #[inline(always)]
    pub fn pointer<T>(self) -> NonNull<T> {
        self.0.cast()
    }
}
