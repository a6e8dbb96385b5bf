//! The keys and values of the positions that a decoder has seen.

use std::fmt;
use std::sync::Arc;

use crate::device::cpu::View;
use crate::num::RealElement;
use crate::ops::concat;
use crate::shape::Dims;
use crate::store::Dense;
use crate::tape::{Leaf, Var};

/// The keys and values of one attention layer at the positions so far. It outlives tapes, so use a new one for each token.
///
/// On the CPU, appending writes only the new positions, and the tape reads the rest where they lie. The cache is copied
/// only when it outgrows its memory, which then doubles, or if an earlier tape or a clone still holds it. On a GPU it stays
/// in the GPU's memory, and each append copies it there.
///
/// Gradients reach the positions that have just been appended. The earlier ones are constants.
#[derive(Clone, Default)]
pub struct KeyValueCache<T = f32>([History<T>; 2]);

/// One tensor that grows along its first axis.
#[derive(Clone, Default)]
struct History<T> {
    /// Empty until something is appended.
    shape: Dims,
    on_cpu: Arc<Vec<T>>,
    on_device: Option<Dense>,
}

impl<T: RealElement> History<T> {
    fn len(&self) -> usize {
        self.shape.first().copied().unwrap_or(0)
    }

    fn takes(&self, new: Var<'_, T>) -> bool {
        self.shape.is_empty()
            || (self.shape[1..] == new.shape()[1..] && self.on_device.is_none() == new.core().is_on_cpu())
    }

    #[track_caller]
    fn append<'t>(&mut self, new: Var<'t, T>) -> Var<'t, T> {
        let (core, start, mut shape) = (new.core(), self.len(), Dims::from_slice(new.shape()));
        shape[0] += start;
        let all = if core.is_on_cpu() {
            let (elements, held) = (new.to_vec(), Arc::make_mut(&mut self.on_cpu));
            assert!(held.try_reserve(elements.len()).is_ok(), "out of memory for a cache of {} positions", shape[0]);
            held.extend(elements);
            let view = View::of(core.keep(Arc::clone(&self.on_cpu)), core.dense("a cache", &shape));
            let all = core.leaf(Leaf::Constant, core.import(view), false).typed::<T>();
            match new.is_constant() {
                true => all,
                false => new.custom_gradient(all, move |new, _, g| g.narrow(0, start, new.len_of(0))),
            }
        } else {
            let all = if let Some(old) = &self.on_device { concat(&[core.fetch(old).typed(), new], 0) } else { new };
            let mut stored = Dense::deferred::<T>(&shape, |_| ());
            core.store_reals(all.node().value, &mut stored);
            self.on_device = Some(stored);
            all
        };
        self.shape = shape;
        all
    }
}

impl<T: RealElement> KeyValueCache<T> {
    /// An empty cache.
    pub fn new() -> Self {
        Self::default()
    }

    /// How many positions it holds, and so the position of the next.
    pub fn len(&self) -> usize {
        self.0[0].len()
    }

    /// Whether it holds no position.
    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    /// Adds `[.., positions, width]` keys and values, and returns those of all the positions. Attend to them with
    /// [`causal_at_end`](crate::Attention::causal_at_end).
    ///
    /// # Panics
    /// If their numbers of positions differ, another axis or the device is not as before, or memory runs out.
    #[track_caller]
    pub fn append<'t>(&mut self, keys: Var<'t, T>, values: Var<'t, T>) -> [Var<'t, T>; 2] {
        let (k, v) = (keys.shape(), values.shape());
        let are_alike = matches!((k, v), ([.., a, _], [.., b, _]) if a == b);
        assert!(are_alike, "append of keys {k:?} and values {v:?}: it takes [.., positions, width] for both");
        let (keys, values, [old_keys, old_values]) = (keys.transpose(0, -2), values.transpose(0, -2), &mut self.0);
        assert!(
            old_keys.takes(keys) && old_values.takes(values),
            "append of keys {k:?} and values {v:?}: the cache holds another batch or width, or lies on another device"
        );
        [old_keys.append(keys).transpose(0, -2), old_values.append(values).transpose(0, -2)]
    }
}

impl<T: RealElement> fmt::Debug for KeyValueCache<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("KeyValueCache").field("len", &self.len()).finish()
    }
}
