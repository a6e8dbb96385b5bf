//! How many rows this rank has in the step that it takes next.

use std::cell::RefCell;
use std::sync::{Arc, Weak};

/// A rank's number of rows in one batch. A step counts the shard that was last used on its thread.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Shard(Arc<usize>);

thread_local! {
    static IN_USE: RefCell<Weak<usize>> = const { RefCell::new(Weak::new()) };
}

impl Shard {
    pub fn new(rows: usize) -> Self {
        let shard = Self(Arc::new(rows));
        shard.mark_in_use();
        shard
    }

    pub fn mark_in_use(&self) {
        IN_USE.set(Arc::downgrade(&self.0));
    }

    /// The rows of the one in use, unless that has been dropped.
    pub fn rows_in_use() -> Option<usize> {
        IN_USE.with_borrow(|shard| shard.upgrade().as_deref().copied())
    }
}
