//! What a tape holds beside its nodes: the parameters it reads, its mode and its random stream.

use std::ptr::NonNull;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use smallvec::SmallVec;

use super::core::Node;
use super::{Core, Leaf, Tensor};
use crate::device::cpu::View;
use crate::num::DType;
use crate::store::{Key, Params, Random, Role};

/// All that decides, beside its inputs and the buffers, what a stretch of code records. Restoring it replays that stretch.
#[derive(Clone, Copy, Default)]
pub struct Context {
    /// The store whose parameters get gradients. The tape's lifetime keeps both stores alive and unchanged.
    pub(super) params: Option<NonNull<Params>>,
    /// A store that is being read in its place, as constants.
    pub(super) other: Option<NonNull<Params>>,
    pub training: bool,
    pub fast_math: bool,
    /// Whether every number is held in double precision, whatever its type says.
    pub widened: bool,
    /// The seed and the stream, once one has been taken.
    pub stream: Option<[u64; 2]>,
    pub draws: u64,
    /// How many users' pullbacks have been recorded, each of which may draw.
    pub pullbacks: u64,
}

impl Context {
    /// The same, with a stream that no other `number` gives. If none has been taken, the next will be as good.
    fn branched(self, number: u64) -> Self {
        let branch = |[seed, stream]: [u64; 2]| [Random::new(seed).branch(stream).branch(number).bits(), 0];
        Self { stream: self.stream.map(branch), draws: 0, ..self }
    }
}

/// A tape's context and buffers at one time, for code that is recorded then and runs later.
#[derive(Clone, Copy)]
pub struct Moment<'t> {
    context: Context,
    updates: &'t [(Key, Tensor<'t>)],
}

type Updates<'t> = SmallVec<[(Key, Tensor<'t>); 32]>;

/// The nodes that stand for tensors of the store.
#[derive(Default)]
pub struct Bindings {
    /// By the index of the key.
    params: Vec<Option<(Key, NonNull<Node<'static>>)>>,
    updates: Vec<(Key, NonNull<Node<'static>>)>,
}

impl Bindings {
    pub fn clear(&mut self) {
        self.params.clear();
        self.updates.clear();
    }

    fn update(&mut self, key: Key, value: Tensor<'_>) {
        let update = (key, NonNull::from(value.node()).cast());
        self.updates.retain(|earlier| earlier.0 != key);
        self.updates.push(update);
        self.params.resize(self.params.len().max(key.index + 1), None);
        self.params[key.index] = Some(update);
    }
}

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

    /// Runs `work` in another context, which must be one of this tape or of a tape nested in it.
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

    /// An input of the computation.
    #[inline(always)]
    #[track_caller]
    pub fn leaf<'t>(&'t self, name: &'static str, value: View<'t>, tracked: bool) -> Tensor<'t> {
        let dtype = self.held(value.dtype());
        self.record_as(
            tracked,
            Leaf(name),
            &[],
            if dtype == value.dtype() { value } else { self.copy_of(value, dtype) },
        )
    }

    /// An input that has a gradient and is not a parameter.
    #[track_caller]
    pub fn variable<'t>(&'t self, value: View<'t>) -> Tensor<'t> {
        self.has_variables.set(true);
        self.leaf("var", value, true)
    }

    /// The store whose parameters get gradients.
    pub fn params(&self) -> Option<&Params> {
        // SAFETY: the tape borrows the store.
        self.context().params.map(|params| unsafe { params.as_ref() })
    }

    /// The node of a parameter. One that is read twice has one node, and so one gradient.
    #[track_caller]
    pub fn param(&self, key: Key) -> Tensor<'_> {
        let Context { params, other, .. } = self.context();
        if let Some(known) = self.known_param(key).filter(|_| other.is_none()) {
            return known;
        }
        let Some(store) = other.or(params) else {
            panic!("this tape has no parameters: make it with `Tape::with_params(&params)`")
        };
        // SAFETY: the tape borrows the store.
        let entry = unsafe { store.as_ref() }.entry(key);
        let value = entry.value.view(self.memory().alloc(entry.value.layout()));
        let node = self.leaf("param", value, other.is_none() && entry.role == Role::Trainable);
        if other.is_none() {
            assert!(self.temporary.get().is_none(), "a pullback reads only its inputs");
            let params = &mut self.bindings.borrow_mut().params;
            params.resize(params.len().max(key.index + 1), None);
            params[key.index] = Some((key, NonNull::from(node.node()).cast()));
        }
        node
    }

    fn bound(&self, (key, node): (Key, NonNull<Node<'static>>)) -> (Key, Tensor<'_>) {
        // SAFETY: the node is on this tape's list.
        (key, Tensor::at(unsafe { node.cast().as_ref() }))
    }

    /// The node of a parameter, if it has been read.
    pub fn known_param(&self, key: Key) -> Option<Tensor<'_>> {
        let known = (*self.bindings.borrow().params.get(key.index)?)?;
        (known.0 == key).then(|| self.bound(known).1)
    }

    /// The parameters that have been read, in the store's order.
    pub fn known_params(&self) -> impl Iterator<Item = (Key, Tensor<'_>)> + Clone {
        let count = self.bindings.borrow().params.len();
        (0..count).filter_map(|index| self.bindings.borrow().params[index]).map(|known| self.bound(known))
    }

    /// Notes a new value for a buffer of the store, which later reads on this tape see.
    #[track_caller]
    pub fn log_update(&self, key: Key, value: Tensor<'_>) {
        let shape = self.param(key).shape();
        assert!(self.param(key).is_constant(), "update of a trainable parameter: only a buffer can be updated");
        assert!(value.shape() == shape, "update of a buffer of {shape:?} with a value of {:?}", value.shape());
        if self.context().other.is_none() {
            self.bindings.borrow_mut().update(key, self.record_as(false, Leaf("update"), &[value], value.data()));
        }
    }

    /// Replaces all that has been noted with these nodes of this tape.
    fn set_updates(&self, values: &[(Key, Tensor<'_>)]) {
        let bindings = &mut *self.bindings.borrow_mut();
        bindings.updates.drain(..).for_each(|(key, _)| bindings.params[key.index] = None);
        values.iter().for_each(|&(key, value)| bindings.update(key, value));
    }

    /// Starts from what an outer tape has noted. Unlike this tape's own updates, these nodes have no inputs.
    pub(super) fn inherit_updates<'t>(&'t self, outer: &[(Key, Tensor<'t>)]) {
        self.set_updates(&[]);
        for &(key, value) in outer {
            self.bindings.borrow_mut().update(key, self.constant(value.data()));
        }
    }

    /// Takes over the updates that a tape made [`within`](super::Tape::within) this one has noted.
    pub fn adopt_updates(&self, inner: &Core) {
        for (key, value) in inner.updates().into_iter().filter(|(_, value)| !value.node().inputs.is_empty()) {
            self.log_update(key, self.constant(self.copy_of(value.data(), value.dtype())));
        }
    }

    /// Where the tape stands, for a stretch of it that will run again.
    pub fn moment(&self) -> Moment<'_> {
        Moment { context: self.context(), updates: self.collect(self.updates().into_iter()) }
    }

    /// Where the tape stands, for a user's pullback. Its draws are its own, and leave the tape's as they would be.
    pub fn moment_for_pullback(&self) -> Moment<'_> {
        self.change_context(|context| context.pullbacks += 1);
        // Draws count up from zero, so these count down from the top.
        Moment { context: self.context().branched(!self.context().pullbacks), ..self.moment() }
    }

    /// Runs `work` as at an earlier moment of this tape or of one around it, and forgets what it draws and notes.
    pub fn as_at<'t, R>(&'t self, moment: Moment<'t>, work: impl FnOnce() -> R) -> R {
        struct Restore<'a>(&'a Core, Updates<'a>);
        impl Drop for Restore<'_> {
            fn drop(&mut self) {
                self.0.set_updates(&self.1);
            }
        }
        let _restore = Restore(self, self.updates());
        self.inherit_updates(moment.updates);
        self.in_context(moment.context, work)
    }

    /// The latest value noted for each buffer.
    pub fn updates(&self) -> Updates<'_> {
        self.bindings.borrow().updates.iter().map(|&update| self.bound(update)).collect()
    }

    /// The seed and the stream that this tape draws from, which it takes now if it has none yet.
    pub fn stream(&self) -> [u64; 2] {
        /// For tapes without a store.
        static STREAMS: AtomicU64 = AtomicU64::new(0);
        let stream = self.context().stream.unwrap_or_else(|| match self.params() {
            Some(params) => [params.seed, params.streams.fetch_add(1, Relaxed)],
            None => [u64::MAX, STREAMS.fetch_add(1, Relaxed)],
        });
        self.change_context(|context| context.stream = Some(stream));
        stream
    }

    /// A context for an inner tape that draws while this one may, at the price of one of this one's draws.
    pub fn branch(&self) -> Context {
        let branch = self.context().branched(self.context().draws);
        self.change_context(|context| context.draws += u64::from(context.stream.is_some()));
        branch
    }

    /// A source of random numbers that no other draw shares.
    pub fn draw(&self) -> Random {
        let ([seed, stream], draw) = (self.stream(), self.context().draws);
        self.change_context(|context| context.draws += 1);
        Random::new(seed).branch(stream).branch(draw)
    }
}
