//! The nodes that stand for a store's tensors. Every operation costs the same however large the store is.

use crate::store::Key;
use crate::tape::context::Epoch;
use crate::tape::link::Link;

/// A new value for a buffer.
#[derive(Clone, Copy)]
pub struct Update {
    pub node: Link,
    pub id: u32,
    pub epoch: Epoch,
}

#[derive(Default)]
struct Binding {
    key: Option<Key>,
    /// The value in the store.
    leaf: Option<Link>,
    /// Oldest first.
    updates: Vec<Update>,
}

#[derive(Default)]
pub struct Bindings {
    /// By the index of the key.
    entries: Vec<Binding>,
    /// The keys that have an entry, in the order of their first use.
    keys: Vec<Key>,
    /// Those that have a leaf, in the order of their reading.
    leaves: Vec<(Key, Link)>,
    has_updates: bool,
}

impl Bindings {
    pub fn clear(&mut self) {
        self.has_updates = false;
        self.leaves.clear();
        for key in self.keys.drain(..) {
            let entry = &mut self.entries[key.index];
            (entry.key, entry.leaf) = (None, None);
            entry.updates.clear();
        }
    }

    #[inline]
    fn get(&self, key: Key) -> Option<&Binding> {
        self.entries.get(key.index).filter(|entry| entry.key == Some(key))
    }

    #[inline]
    fn entry(&mut self, key: Key) -> &mut Binding {
        if self.entries.len() <= key.index {
            self.entries.resize_with(key.index + 1, Binding::default);
        }
        let entry = &mut self.entries[key.index];
        if entry.key.replace(key).is_none() {
            self.keys.push(key);
        }
        entry
    }

    #[inline]
    pub fn keys(&self) -> &[Key] {
        &self.keys
    }

    pub fn has_updates(&self) -> bool {
        self.has_updates
    }

    #[inline]
    pub fn leaf(&self, key: Key) -> Option<Link> {
        self.get(key)?.leaf
    }

    #[inline]
    pub fn set_leaf(&mut self, key: Key, node: Link) {
        match self.entry(key).leaf.replace(node) {
            None => self.leaves.push((key, node)),
            Some(_) => self.leaves.iter_mut().filter(|(own, _)| *own == key).for_each(|(_, leaf)| *leaf = node),
        }
    }

    #[inline]
    pub fn leaves(&self) -> &[(Key, Link)] {
        &self.leaves
    }

    pub fn updates(&self, key: Key) -> &[Update] {
        self.get(key).map_or(&[], |entry| &entry.updates)
    }

    /// The last update in this epoch among the first `count` nodes.
    pub fn latest(&self, key: Key, epoch: Epoch, count: u32) -> Option<Link> {
        let updates = self.updates(key);
        let earlier = updates[..updates.partition_point(|update| update.id < count)].iter().rev();
        Some(earlier.take_while(|update| update.id >= epoch.first_node).find(|update| update.epoch == epoch)?.node)
    }

    pub fn update(&mut self, key: Key, update: Update) {
        self.has_updates = true;
        self.entry(key).updates.push(update);
    }
}
