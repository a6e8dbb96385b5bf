//! From a checkpoint into a store and an optimizer. Everything is decoded and checked before anything changes.

use ndarray::ArrayD;

use super::tensor::{Dtype, Refusal, Saved, saved_type};
use super::{Checkpoint, CheckpointError, Mismatch, RESERVED, is_batch_count, reserved, state_name};
use crate::num::{DType, Element};
use crate::optim::{Memory, Resumable, State};
use crate::store::{Dense, Entry, Key, Params, Role};

impl Checkpoint {
    /// Sets every parameter and buffer of `params`, converting between precisions. A tied parameter needs only one of
    /// its names. The random state stays as it is, and so does a `num_batches_tracked` that the checkpoint lacks.
    ///
    /// # Errors
    /// If a tensor is missing, unexpected or misshapen. The error lists them all, and nothing changes. Nor does
    /// anything if the file can no longer be read.
    pub fn load(&self, params: &mut Params) -> Result<(), CheckpointError> {
        let mut reader = Reader::new(self, false);
        let weights = reader.weights(params);
        reader.finish_strictly()?;
        install(weights, params);
        Ok(())
    }

    /// Sets the tensors that fit and leaves the others, as for fine-tuning under a new head. Returns what did not fit.
    #[must_use = "it may be that nothing was loaded"]
    pub fn load_partial(&self, params: &mut Params) -> Mismatch {
        let mut reader = Reader::new(self, false);
        install(reader.weights(params), params);
        reader.finish()
    }

    /// One parameter or buffer, converted to `T` as [`load`](Self::load) would.
    ///
    /// # Errors
    /// If there is none of this name, or its numbers do not fit the type.
    pub fn tensor<T: Element>(&self, name: &str) -> Result<ArrayD<T>, CheckpointError> {
        let mut reader = Reader::among(self, |_| false, false);
        let saved = self.tensors.get(name).filter(|_| !name.starts_with(RESERVED));
        let saved = saved.ok_or_else(|| CheckpointError::NoSuchTensor(name.into()))?;
        let value = reader.decode(name, saved, saved.shape_as(T::DTYPE).unwrap_or(&saved.shape), T::DTYPE, false);
        reader.finish_strictly().map(|()| value.expect("nothing was refused").to_array())
    }

    /// Restores the weights, the random state and the optimizer, so that training goes on with the same bits as if it
    /// had not stopped.
    ///
    /// # Errors
    /// As [`load`](Self::load), if the precision of a tensor differs, or if the checkpoint was not made
    /// [with an optimizer](Self::with_optimizer) of this kind. Then nothing changes.
    pub fn resume(
        &self,
        params: &mut Params,
        optimizer: &mut (impl Resumable + ?Sized),
    ) -> Result<(), CheckpointError> {
        let mut memory = Memory::new(optimizer.memory().kind, optimizer.memory().moment_names);
        let mut reader = Reader::new(self, true);
        let weights = reader.weights(params);
        reader.finish_strictly()?;
        let saved = self.metadata(&reserved("optimizer"));
        if saved != Some(memory.kind) {
            return Err(CheckpointError::OtherOptimizer { saved: saved.map(Into::into), wanted: memory.kind });
        }
        let prefix = reserved("optimizer.");
        let mut reader = Reader::among(self, |name| name.starts_with(&prefix), true);
        reader.states(params, &mut memory);
        reader.finish_strictly()?;
        memory.steps = self.number("steps")?;
        if i64::try_from(memory.steps).is_err() {
            return Err(CheckpointError::Damaged(format!("no run has taken {} steps", memory.steps)));
        }
        (params.seed, *params.streams.get_mut()) = (self.number("seed")?, self.number("streams")?);
        install(weights, params);
        *optimizer.memory_mut() = memory;
        Ok(())
    }
}

fn install(weights: Vec<(Key, Dense)>, params: &mut Params) {
    for (key, value) in weights {
        params.entry_mut(key).value = value;
    }
}

/// Takes tensors out of a checkpoint, and notes what does not fit.
struct Reader<'a> {
    checkpoint: &'a Checkpoint,
    /// In the order of the names. A tensor that has been read leaves only its name.
    unread: Vec<(&'a str, Option<&'a Saved>)>,
    /// Whether a change of precision is refused.
    exact: bool,
    mismatch: Mismatch,
    /// The first failure of the file itself.
    unreadable: Option<CheckpointError>,
}

impl<'a> Reader<'a> {
    /// Of the parameters and buffers.
    fn new(checkpoint: &'a Checkpoint, exact: bool) -> Self {
        Self::among(checkpoint, |name| !name.starts_with(RESERVED), exact)
    }

    fn among(checkpoint: &'a Checkpoint, wanted: impl Fn(&str) -> bool, exact: bool) -> Self {
        let all = checkpoint.tensors.iter().map(|(name, saved)| (name.as_str(), Some(saved)));
        let unread = all.filter(|(name, _)| wanted(name)).collect();
        Self { checkpoint, unread, exact, mismatch: Mismatch::default(), unreadable: None }
    }

    fn finish(self) -> Mismatch {
        let unexpected = self.unread.iter().filter_map(|&(name, saved)| saved.map(|_| name.into())).collect();
        Mismatch { unexpected, ..self.mismatch }
    }

    fn finish_strictly(mut self) -> Result<(), CheckpointError> {
        self.unreadable.take().map_or_else(|| self.finish().into_result(), Err)
    }

    /// What was read for `name`, or else a note of why it was not.
    fn accept<T>(&mut self, name: &str, outcome: Result<T, impl Into<Refusal>>) -> Option<T> {
        let reason = match outcome.map_err(Into::into) {
            Ok(value) => return Some(value),
            Err(Refusal::Unfit(reason)) => reason,
            Err(Refusal::Unreadable(error)) => self.unreadable.get_or_insert(error).to_string(),
        };
        self.mismatch.misshapen.push((name.into(), reason));
        None
    }

    fn decode(&mut self, name: &str, saved: &Saved, shape: &[usize], dtype: DType, exact: bool) -> Option<Dense> {
        let value = match exact && saved.dtype != saved_type(dtype) && saved.dtype != Dtype::I64 {
            true => Err(Refusal::Unfit(saved.contrast(shape, dtype))),
            false => saved.decode(shape, dtype),
        };
        self.accept(name, value)
    }

    fn remove(&mut self, name: &str) -> Option<(&'a str, &'a Saved)> {
        let position = self.unread.binary_search_by_key(&name, |&(name, _)| name).ok()?;
        let (name, saved) = &mut self.unread[position];
        Some((name, saved.take()?))
    }

    /// Removes the tensor that is stored for the model's `name`, under the name that `stored` makes of that.
    fn take(&mut self, params: &Params, name: &str, stored: impl Fn(&str) -> String) -> Option<(&'a str, &'a Saved)> {
        self.remove(&stored(name)).or_else(|| {
            // Version 0.2 put a dot before the names of a layer that was itself named "".
            let dotted = Some(format!(".{name}")).filter(|dotted| !params.has_name(dotted))?;
            self.remove(&stored(&dotted))
        })
    }

    fn weights(&mut self, params: &Params) -> Vec<(Key, Dense)> {
        params.entries.values().filter_map(|entry| Some((entry.key, self.weight(params, entry)?))).collect()
    }

    fn weight(&mut self, params: &Params, entry: &Entry) -> Option<Dense> {
        let found: Vec<_> = entry.names().filter_map(|name| self.take(params, name, str::to_owned)).collect();
        let is_in_scope = |name: &String| self.checkpoint.scope.iter().all(|test| test(name));
        // The optimizer's state goes by the first name, and was dropped with it.
        let Some(&(name, saved)) = found.first().filter(|_| !self.exact || is_in_scope(&entry.name)) else {
            if entry.names().any(is_in_scope) && (self.exact || !is_batch_count(entry)) {
                self.mismatch.missing.push(entry.name.clone());
            }
            return None;
        };
        for &(other, copy) in &found[1..] {
            if !self.accept(other, copy.equals(saved))? {
                self.mismatch.misshapen.push((other.into(), format!("the model ties it to {name:?}, which differs")));
                return None;
            }
        }
        // Version 0.2 kept the running statistics of a half-precision batch norm in halves, which widen exactly.
        let widens = entry.role == Role::Buffer && entry.value.dtype() == DType::F32 && saved.is_half();
        self.decode(name, saved, entry.value.layout().shape, entry.value.dtype(), self.exact && !widens)
    }

    fn states(&mut self, params: &Params, memory: &mut Memory) {
        for entry in params.entries.values() {
            let steps = self.take(params, &entry.name, |name| state_name("step", name));
            let Some(steps) = steps.and_then(|(name, saved)| self.accept(name, saved.count())?) else { continue };
            let mut field = |field: &str| {
                let (name, saved) = self.take(params, &entry.name, |name| state_name(field, name))?;
                self.decode(name, saved, entry.value.layout().shape, entry.value.dtype().compute(), true)
            };
            let moments = memory.moment_names.iter().map_while(|name| field(name)).collect();
            let master = if entry.value.dtype().is_half() { field("master") } else { None };
            *memory.of(entry.key) = State::new(entry.key, steps, moments, master);
        }
        let vector = |number: usize| {
            let (name, saved) = self.remove(&state_name("vector", number))?;
            Some(self.decode(name, saved, &saved.shape, DType::F64, false)?.parts().collect())
        };
        memory.vectors = (0..).map_while(vector).collect();
    }
}
