//! How a tape reads its store, notes new values for buffers, and goes back to an earlier moment.

mod bindings;
mod stored;

use std::iter::successors;

pub(super) use bindings::Bindings;
use bindings::Update;

use super::context::{Context, Epoch, Moment, Substitute};
use super::link::Link;
use super::node::{Core, Leaf, Tensor};
use crate::num::DType;
use crate::prim::{Alias, ViewOp};
use crate::store::{Key, Params, Role};

impl Core {
    #[inline]
    pub fn context(&self) -> Context {
        self.context.get()
    }

    pub fn change_context(&self, change: impl FnOnce(&mut Context)) {
        let mut context = self.context.get();
        change(&mut context);
        self.context.set(context);
    }

    /// Runs `work` in another context, which must be one of this tape.
    pub(super) fn in_context<R>(&self, context: Context, work: impl FnOnce() -> R) -> R {
        struct Restore<'a>(&'a Core, Context);
        impl Drop for Restore<'_> {
            fn drop(&mut self) {
                self.0.context.set(self.1);
            }
        }
        let _restore = Restore(self, self.context.replace(context));
        work()
    }

    /// The type in which this tape holds a `dtype`.
    #[inline]
    pub fn held(&self, dtype: DType) -> DType {
        if self.context().widened && dtype.is_numeric() { dtype.promote(DType::F64) } else { dtype }
    }

    /// The store whose parameters get gradients.
    pub fn params(&self) -> Option<&Params> {
        self.context().params.map(|params| self.referent(params))
    }

    /// The store that parameters are read from just now.
    pub fn store_in_use(&self) -> Option<&Params> {
        self.context().other.or(self.context().params).map(|store| self.referent(store))
    }

    /// The node of a parameter. One that is read twice has one node, and so one gradient.
    #[inline]
    #[track_caller]
    pub fn param(&self, key: Key) -> Tensor<'_> {
        if let Some(own) = self.context().substitute.and_then(|innermost| self.substitute_for(key, innermost)) {
            return own;
        }
        match self.known_param(key) {
            Some(known) if self.context().other.is_none() && !known.is_constant() => known,
            _ => self.read_param(key),
        }
    }

    #[track_caller]
    fn read_param(&self, key: Key) -> Tensor<'_> {
        let other = self.context().other;
        let Some(store) = self.store_in_use() else {
            panic!("this tape has no parameters: make it with `Tape::with_params(&params)`")
        };
        let entry = store.entry(key);
        if other.is_none() && entry.role != Role::Trainable {
            match self.update_at(key, self.moment()).or_else(|| self.known_param(key)) {
                Some(known) if std::ptr::eq(known.core(), self) => return known,
                Some(outer) => return self.constant(outer.core().resolved(outer.node().value)),
                None => {}
            }
        }
        let (layout, is_tracked) =
            (self.arena.alloc(entry.value.layout()), other.is_none() && entry.role == Role::Trainable);
        // Each has a call of its own, so that on the CPU the value stays in registers.
        let node = match (self.is_on_cpu(), *store.device() == self.device) {
            (true, true) => self.leaf(Leaf::Param, entry.value.view(layout).to_value(), is_tracked),
            (false, true) => {
                self.leaf(Leaf::Param, self.stored(&entry.value, layout, entry.dtype_on(&self.device)), is_tracked)
            }
            (_, false) => panic!(
                "{:?} lies on {} and this tape on {}: move its store with `params.move_to(tape.device())`",
                entry.name,
                store.device(),
                self.device
            ),
        };
        if other.is_none() {
            self.bindings.borrow_mut().set_leaf(key, node.link());
        }
        node
    }

    #[cold]
    #[track_caller]
    fn substitute_for(&self, key: Key, innermost: Link) -> Option<Tensor<'_>> {
        let mut all = successors(Some(self.referent::<Substitute>(innermost)), |own| Some(self.referent(own.outer?)));
        let own = self.follow(all.find(|own| own.key == key)?.node);
        assert!(
            std::ptr::eq(own.core(), self),
            "this parameter has a substitute from outside its checkpoint, scope or pullback: substitute it inside"
        );
        Some(own)
    }

    /// The last update of a buffer as at a moment of this tape or of one around it.
    fn update_at(&self, key: Key, mut moment: Moment) -> Option<Tensor<'_>> {
        loop {
            let bindings = self.referent::<Core>(moment.core).bindings.borrow();
            if let Some(node) = bindings.latest(key, moment.context.epoch, moment.count) {
                return Some(self.follow(node));
            }
            moment = *self.referent(moment.context.origin?);
        }
    }

    /// The node that holds a tensor's value in the store, if that has been read.
    #[inline]
    pub fn known_param(&self, key: Key) -> Option<Tensor<'_>> {
        self.bindings.borrow().leaf(key).map(|node| self.follow(node))
    }

    fn keys(&self) -> impl Iterator<Item = Key> + Clone {
        (0..self.bindings.borrow().keys().len()).map(|i| self.bindings.borrow().keys()[i])
    }

    /// The tensors of the store that have been read, in that order.
    #[inline]
    pub fn known_params(&self) -> impl Iterator<Item = (Key, Tensor<'_>)> + Clone {
        let leaf = |i| self.bindings.borrow().leaves()[i];
        (0..self.bindings.borrow().leaves().len()).map(leaf).map(|(key, node)| (key, self.follow(node)))
    }

    /// Those of them that have gradients.
    #[inline]
    pub fn trainable(&self) -> impl Iterator<Item = (Key, Tensor<'_>)> + Clone {
        self.known_params().filter(|(_, leaf)| !leaf.is_constant())
    }

    /// Notes a new value for a buffer of the store, which later reads on this tape see.
    #[track_caller]
    pub fn log_update<'t>(&'t self, key: Key, value: Tensor<'t>) {
        let (old, context) = (self.param(key), self.context());
        assert!(old.is_constant(), "update of a trainable parameter: only a buffer can be updated");
        assert!(
            value.shape() == old.shape(),
            "update of a buffer of {:?} with a value of {:?}",
            old.shape(),
            value.shape()
        );
        if context.other.is_none() {
            let node = self.view(&ViewOp::Alias(Alias::Update), &[value]);
            self.bindings
                .borrow_mut()
                .update(key, Update { node: node.link(), id: node.node().id, epoch: context.epoch });
        }
    }

    /// The latest value that this tape has noted for each buffer.
    pub fn updates(&self) -> impl Iterator<Item = (Key, Tensor<'_>)> + Clone {
        let latest = |key| self.bindings.borrow().latest(key, self.context().epoch, self.count());
        let count = if self.bindings.borrow().has_updates() { usize::MAX } else { 0 };
        self.keys().take(count).filter_map(move |key| Some((key, self.follow(latest(key)?))))
    }

    /// The buffer that each update on this tape is for, by the id of its node.
    pub fn updated_keys(&self) -> Vec<(u32, Key)> {
        let (bindings, epoch) = (self.bindings.borrow(), self.context().epoch);
        let own = |&key| bindings.updates(key).iter().filter(move |u| u.epoch == epoch).map(move |u| (u.id, key));
        bindings.keys().iter().flat_map(own).collect()
    }

    /// Takes over the updates that a tape made [`within`](super::Tape::within) this one has noted.
    pub fn adopt_updates(&self, inner: &Core) {
        for (key, value) in inner.updates() {
            self.log_update(key, self.untracked(Leaf::Adopted, self.copy_from(value)));
        }
    }

    /// Where the tape stands, for a stretch of it that will run again.
    pub fn moment(&self) -> Moment {
        Moment { context: self.context(), core: Link::to(self), count: self.count() }
    }

    /// A context in which this tape carries on from a moment of its own, or of a tape around it.
    pub(super) fn context_at(&self, moment: Moment) -> Context {
        self.epochs.set(self.epochs.get() + 1);
        let epoch = Epoch { number: self.epochs.get(), first_node: self.count() };
        Context { origin: Some(Link::to(self.arena.alloc(moment))), epoch, ..moment.context }
    }

    /// Runs `work` in the mode that another tape was in at a moment.
    pub fn in_mode_of<R>(&self, Moment { context: then, .. }: Moment, work: impl FnOnce() -> R) -> R {
        assert!(then.other.is_none(), "a function that was recorded within `reading` cannot run again");
        let set =
            |to: Context| self.change_context(|own| [own.training, own.fast_math, own.mixed_precision] = to.mode());
        let before = self.context();
        set(then);
        let result = work();
        set(before);
        result
    }

    /// Runs `work` as at an earlier moment of this tape or of one around it, and forgets what it draws and notes.
    pub fn as_at<R>(&self, moment: Moment, work: impl FnOnce() -> R) -> R {
        self.in_context(self.context_at(moment), work)
    }
}
