//! One tensor of a store, and the keys that name it.

use std::marker::PhantomData;

use slotmap::new_key_type;

use super::Dense;
use crate::device::Device;
use crate::num::DType;

new_key_type! {
    pub struct Slot;
}

/// Names one tensor of a [`Params`](super::Params) and of its clones, whatever its type.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Key {
    pub(crate) slot: Slot,
    /// Unique in the process, so that a slot of an unrelated store is told apart.
    pub(crate) identity: u64,
    /// How many tensors were added before it.
    pub(crate) index: usize,
}

/// A [`Key`] with its element type. Layers are plain structs of these; to tie two weights, use one key twice.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Param<T = f32> {
    pub(super) key: Key,
    pub(super) element: PhantomData<T>,
}

impl<T> From<Param<T>> for Key {
    fn from(param: Param<T>) -> Self {
        param.key
    }
}

/// What a tensor in a store is for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Role {
    /// It has a gradient, and optimizers update it.
    Trainable,
    /// A parameter that is read as a constant.
    Frozen,
    /// State that a layer updates itself, such as running statistics. It never becomes a parameter.
    Buffer,
}

#[derive(Clone)]
pub struct Entry {
    pub key: Key,
    pub name: String,
    /// Its other names, if it is tied.
    pub aliases: Vec<String>,
    pub role: Role,
    /// Whether this is a buffer that steps leave as it is.
    pub is_frozen_buffer: bool,
    pub value: Dense,
}

impl Entry {
    /// The type that it has on a device, which must hold that. Only a buffer, such as a count, may be narrowed there.
    #[track_caller]
    pub fn dtype_on(&self, device: &Device) -> DType {
        let dtype = if self.role == Role::Buffer { self.value.dtype_on(device) } else { self.value.dtype() };
        device.expect_type(dtype);
        dtype
    }

    pub fn names(&self) -> impl Iterator<Item = &String> {
        [&self.name].into_iter().chain(&self.aliases)
    }
}
