//! The store of named parameters.

use std::collections::HashMap;
use std::fmt;
use std::marker::PhantomData;
use std::ops::Range;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use ndarray::{ArrayBase, ArrayD, ArrayViewD, ArrayViewMutD, Data, Dimension};
use num_complex::Complex64;
use slotmap::SlotMap;

use super::entry::Slot;
use super::{Dense, Entry, Grads, Key, Param, Random, Role};
use crate::device::Device;
use crate::distributed::Sharing;
use crate::num::{DType, Element, Stored};

/// The parameters of a model, with the seed of all its randomness.
///
/// Random initial values are drawn when they are first read, so a model that is loaded before that spends no time or
/// memory on them.
///
/// A clone, such as a target network, accepts the same keys. Any method panics on a key from an unrelated store.
pub struct Params {
    pub(crate) entries: SlotMap<Slot, Entry>,
    names: HashMap<String, Key>,
    pub(crate) seed: u64,
    /// The number of the next random stream that a tape takes.
    pub(crate) streams: AtomicU64,
    /// The gradients that an optimizer's step reuses.
    pub(crate) spare: Grads,
    device: Device,
    pub(super) sharing: Option<Sharing>,
}

impl Params {
    /// An empty store. `seed` decides the initial weights and whatever tapes draw.
    pub fn new(seed: u64) -> Self {
        Self {
            entries: SlotMap::default(),
            names: HashMap::new(),
            seed,
            streams: AtomicU64::new(0),
            spare: Grads::new(),
            device: Device::cpu(),
            sharing: None,
        }
    }

    /// Places the store on a device, with the tensors that it has and those that it will get. Its tapes run there, and
    /// its gradients and its optimizers' state stay there. [`get`](Self::get) and checkpoints copy what they need.
    ///
    /// # Panics
    /// If the device lacks the type of a tensor, as a GPU does `f64`.
    #[track_caller]
    pub fn move_to(&mut self, device: &Device) {
        for entry in self.entries.values() {
            entry.dtype_on(device);
        }
        if self.device != *device {
            self.entries.values_mut().for_each(|entry| entry.value.bring_home());
            (self.device, self.spare) = (device.clone(), Grads::new());
        }
    }

    /// Where its tapes run.
    #[inline]
    pub fn device(&self) -> &Device {
        &self.device
    }

    /// Adds a trainable parameter with this value.
    ///
    /// # Panics
    /// Like every method that adds one, if the name is taken.
    #[track_caller]
    pub fn add<T: Element>(&mut self, name: &str, value: &ArrayBase<impl Data<Elem = T>, impl Dimension>) -> Param<T> {
        let param = self.zeros(name, value.shape());
        self.get_mut(param).assign(value);
        param
    }

    /// Adds a trainable parameter of zeros.
    #[track_caller]
    pub fn zeros<T: Element>(&mut self, name: &str, shape: &[usize]) -> Param<T> {
        self.insert(name, Dense::zeros(shape, T::DTYPE), Role::Trainable)
    }

    /// Adds a buffer that is filled with one number.
    #[track_caller]
    pub(crate) fn buffer<T: Stored>(&mut self, name: &str, shape: &[usize], value: f64) -> Param<T> {
        let buffer = self.insert(name, Dense::zeros(shape, T::DTYPE), Role::Buffer);
        self.entry_mut(buffer.key).value.set_parts(std::iter::repeat(value));
        buffer
    }

    #[track_caller]
    fn insert<T>(&mut self, name: &str, value: Dense, role: Role) -> Param<T> {
        static IDENTITIES: AtomicU64 = AtomicU64::new(0);
        self.check_unused(name);
        let index = self.entries.len();
        let slot = self.entries.insert_with_key(|slot| {
            let key = Key { slot, identity: IDENTITIES.fetch_add(1, Relaxed), index };
            Entry { key, name: name.to_owned(), aliases: Vec::new(), role, is_frozen_buffer: false, value }
        });
        let key = self.entries[slot].key;
        self.names.insert(name.to_owned(), key);
        Param { key, element: PhantomData }
    }

    /// Gives a tied parameter another name, so that a checkpoint holds it under both, as PyTorch's state dict does.
    ///
    /// ```
    /// # use wengert::prelude::*;
    /// # let mut params = Params::new(0);
    /// let table: Param = params.normal("embedding.weight", &[100, 16], 0.02);
    /// let head = Linear { weight: params.alias("head.weight", table), bias: None };
    /// ```
    #[track_caller]
    pub fn alias<T>(&mut self, name: &str, param: Param<T>) -> Param<T> {
        self.check_unused(name);
        self.entry_mut(param.key).aliases.push(name.to_owned());
        self.names.insert(name.to_owned(), param.key);
        param
    }

    #[track_caller]
    fn check_unused(&self, name: &str) {
        assert!(!self.has_name(name), "there is already a parameter named {name:?}");
    }

    /// Adds a trainable parameter drawn uniformly from `[-bound, bound)`, in each part if it is complex.
    #[track_caller]
    pub fn uniform<T: Element>(&mut self, name: &str, shape: &[usize], bound: f64) -> Param<T> {
        self.drawn(name, shape, 0..0, move |random| (2.0 * random.uniform() - 1.0) * bound)
    }

    /// Adds a trainable parameter drawn from a normal distribution with mean 0 and this standard deviation.
    #[track_caller]
    pub fn normal<T: Element>(&mut self, name: &str, shape: &[usize], deviation: f64) -> Param<T> {
        self.normal_but(name, shape, deviation, 0..0)
    }

    /// The same, with zeros at the positions `zeroed`.
    #[track_caller]
    pub(crate) fn normal_but<T: Element>(
        &mut self,
        name: &str,
        shape: &[usize],
        deviation: f64,
        zeroed: Range<usize>,
    ) -> Param<T> {
        let each_part = if T::DTYPE.is_complex() { deviation * 0.5_f64.sqrt() } else { deviation };
        self.drawn(name, shape, zeroed, move |random| random.normal() * each_part)
    }

    #[track_caller]
    fn drawn<T: Element>(
        &mut self,
        name: &str,
        shape: &[usize],
        zeroed: Range<usize>,
        draw: impl Fn(&mut Random) -> f64 + Send + Sync + 'static,
    ) -> Param<T> {
        let start = Random::new(self.seed).branch(u64::MAX).branch(self.entries.len() as u64);
        let fill = move |elements: &mut [T]| {
            let mut random = start.clone();
            for element in elements.iter_mut() {
                let re = draw(&mut random);
                *element = T::narrow(Complex64::new(re, if T::DTYPE.is_complex() { draw(&mut random) } else { 0.0 }));
            }
            elements[zeroed.clone()].fill(T::default());
        };
        self.insert(name, Dense::deferred(shape, fill), Role::Trainable)
    }

    /// The value of a parameter.
    #[track_caller]
    pub fn get<T: Element>(&self, param: Param<T>) -> ArrayViewD<'_, T> {
        let value = &self.entry(param.key).value;
        ArrayViewD::from_shape(value.layout().shape, value.slice()).expect("a dense tensor fills its shape")
    }

    /// The value of a parameter, to change.
    #[track_caller]
    pub fn get_mut<T: Element>(&mut self, param: Param<T>) -> ArrayViewMutD<'_, T> {
        let value = &mut self.entry_mut(param.key).value;
        let shape = ndarray::IxDyn(value.layout().shape);
        ArrayViewMutD::from_shape(shape, value.slice_mut()).expect("a dense tensor fills its shape")
    }

    /// A copy of a tensor of any type, converted to `T`. A real type takes the real part.
    ///
    /// ```
    /// # use wengert::prelude::*;
    /// # let (params, grads) = (Params::new(0), Grads::new());
    /// for key in params.keys() {
    ///     let (value, gradient) = (params.to_array::<f64>(key), grads.to_array::<f64>(key));
    ///     println!("{}: {:?} {:?}", params.name(key), value.mean(), gradient.and_then(|g| g.mean()));
    /// }
    /// ```
    #[track_caller]
    pub fn to_array<T: Element>(&self, key: impl Into<Key>) -> ArrayD<T> {
        self.entry(key.into()).value.to_array()
    }

    /// The shape of a tensor.
    #[track_caller]
    pub fn shape(&self, key: impl Into<Key>) -> &[usize] {
        self.entry(key.into()).value.layout().shape
    }

    /// The type of a tensor's elements.
    #[track_caller]
    pub fn dtype(&self, key: impl Into<Key>) -> DType {
        self.entry(key.into()).value.dtype()
    }

    /// The parameter with this name, if there is one of type `T`.
    pub fn find<T: Element>(&self, name: &str) -> Option<Param<T>> {
        let key = *self.names.get(name)?;
        (self.entry(key).value.dtype() == T::DTYPE).then_some(Param { key, element: PhantomData })
    }

    pub(crate) fn has_name(&self, name: &str) -> bool {
        self.names.contains_key(name)
    }

    /// Every key, in the order of addition.
    pub fn keys(&self) -> impl Iterator<Item = Key> {
        self.entries.values().map(|entry| entry.key)
    }

    /// The keys of the tensors whose name and shape pass a test: `params.matching(|_, shape| shape.len() < 2)`.
    pub fn matching(&self, test: impl Fn(&str, &[usize]) -> bool) -> Vec<Key> {
        let passes = |entry: &&Entry| entry.names().any(|name| test(name, entry.value.layout().shape));
        self.entries.values().filter(passes).map(|entry| entry.key).collect()
    }

    /// The seed that the store was made with, or that a checkpoint has restored.
    pub fn seed(&self) -> u64 {
        self.seed
    }

    /// Sets every tensor to its value in `source` without allocating: the hard update of a target network.
    ///
    /// # Panics
    /// Unless one store is a clone of the other and both hold the same tensors.
    #[track_caller]
    pub fn copy_from(&mut self, source: &Self) {
        self.check_twin(source);
        for (own, other) in self.entries.values_mut().zip(source.entries.values()) {
            own.value.copy_from(&other.value, false);
        }
    }

    #[track_caller]
    pub(crate) fn check_twin(&self, other: &Self) {
        assert!(self.keys().eq(other.keys()), "these stores hold different tensors: make one by cloning the other");
    }

    /// The name of a parameter: the first, if it is tied.
    #[track_caller]
    pub fn name(&self, key: impl Into<Key>) -> &str {
        &self.entry(key.into()).name
    }

    /// What a tensor is for.
    #[track_caller]
    pub fn role(&self, key: impl Into<Key>) -> Role {
        self.entry(key.into()).role
    }

    /// Freezes a parameter, makes it trainable again, or makes it a buffer. A buffer is left as it is: to hold one
    /// still, [`freeze`](Self::freeze) it.
    #[track_caller]
    pub fn set_role(&mut self, key: impl Into<Key>, role: Role) {
        let entry = self.entry_mut(key.into());
        if entry.role != Role::Buffer {
            entry.role = role;
        }
    }

    /// Keeps training from changing these tensors. A parameter becomes [`Role::Frozen`]. A buffer keeps its role and
    /// its value, and a batch norm whose running statistics are frozen uses them in training too.
    ///
    /// ```
    /// # use wengert::prelude::*;
    /// # let mut params = Params::new(0);
    /// let backbone = params.matching(|name, _| name.starts_with("backbone."));
    /// params.freeze(backbone.clone());
    /// // Train the head, and then everything:
    /// params.unfreeze(backbone);
    /// ```
    #[track_caller]
    pub fn freeze(&mut self, keys: impl IntoIterator<Item: Into<Key>>) {
        for key in keys {
            self.set_frozen(key.into(), true);
        }
    }

    /// Undoes [`freeze`](Self::freeze): parameters are trainable again, and buffers are updated by their layers.
    #[track_caller]
    pub fn unfreeze(&mut self, keys: impl IntoIterator<Item: Into<Key>>) {
        for key in keys {
            self.set_frozen(key.into(), false);
        }
    }

    #[track_caller]
    fn set_frozen(&mut self, key: Key, frozen: bool) {
        self.set_role(key, if frozen { Role::Frozen } else { Role::Trainable });
        let entry = self.entry_mut(key);
        entry.is_frozen_buffer = frozen && entry.role == Role::Buffer;
    }

    /// Whether `key` names a frozen buffer of this store.
    pub(crate) fn has_frozen_buffer(&self, key: Key) -> bool {
        self.entries.get(key.slot).is_some_and(|entry| entry.key == key && entry.is_frozen_buffer)
    }

    #[inline]
    #[track_caller]
    pub(crate) fn entry(&self, key: Key) -> &Entry {
        match self.entries.get(key.slot) {
            Some(entry) if entry.key == key => entry,
            _ => panic!("this parameter belongs to another store"),
        }
    }

    #[inline]
    #[track_caller]
    pub(crate) fn entry_mut(&mut self, key: Key) -> &mut Entry {
        match self.entries.get_mut(key.slot) {
            Some(entry) if entry.key == key => entry,
            _ => panic!("this parameter belongs to another store"),
        }
    }
}

impl Clone for Params {
    fn clone(&self) -> Self {
        let streams = AtomicU64::new(self.streams.load(Relaxed));
        let (entries, names, device) = (self.entries.clone(), self.names.clone(), self.device.clone());
        Self { entries, names, seed: self.seed, streams, spare: Grads::new(), device, sharing: self.sharing.clone() }
    }
}

impl fmt::Debug for Params {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let describe = |value: &Dense| format!("{} {:?}", value.dtype(), value.layout().shape);
        f.debug_map().entries(self.entries.values().map(|entry| (&entry.name, describe(&entry.value)))).finish()
    }
}
