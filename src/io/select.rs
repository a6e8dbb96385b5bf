//! Choosing and renaming the tensors of a checkpoint.

use std::collections::BTreeMap;
use std::sync::Arc;

use super::{Checkpoint, CheckpointError, RESERVED, is_reserved, state_name};

/// The parameter that a tensor belongs to, if any, and which field of that one's optimizer state it is, if any.
fn owner(name: &str) -> Option<(&str, Option<&str>)> {
    let Some(own) = name.strip_prefix(RESERVED) else { return Some((name, None)) };
    let (field, owner) = own.strip_prefix("optimizer.")?.split_once('.')?;
    (field != "vector").then_some((owner, Some(field)))
}

impl Checkpoint {
    /// Narrows it to the names that pass `test`, on both sides. Its other tensors are dropped with their optimizer
    /// state, and a model's other tensors are left as they are by [`load`](Self::load) and [`resume`](Self::resume).
    /// Among the names that pass, those are as strict as ever.
    ///
    /// ```
    /// # use wengert::prelude::*;
    /// # let mut params = Params::new(0);
    /// # let published = Checkpoint::new(&params);
    /// published.only(|name| !name.starts_with("head.")).load(&mut params)?;
    /// # Ok::<(), CheckpointError>(())
    /// ```
    pub fn only(mut self, test: impl Fn(&str) -> bool + Send + Sync + 'static) -> Self {
        self.tensors.retain(|name, _| owner(name).is_none_or(|(owner, _)| test(owner)));
        self.scope.push(Arc::new(test));
        self
    }

    /// Gives each parameter and buffer the name that `rename` makes of its own, and takes its optimizer state along.
    ///
    /// An earlier [`only`](Self::only) spoke of the old names, so it no longer excuses a model's tensors.
    ///
    /// ```
    /// # use wengert::prelude::*;
    /// # let published = Checkpoint::new(&Params::new(0));
    /// let bare = published.rename(|name| name.strip_prefix("bert.").unwrap_or(name).into())?;
    /// # Ok::<(), CheckpointError>(())
    /// ```
    ///
    /// # Errors
    /// If two tensors would have one name, or one a reserved name.
    pub fn rename(self, rename: impl Fn(&str) -> String) -> Result<Self, CheckpointError> {
        let mut tensors = BTreeMap::new();
        for (old, saved) in self.tensors {
            let Some((owner, field)) = owner(&old) else {
                tensors.insert(old, saved);
                continue;
            };
            let new = rename(owner);
            let stored = field.map_or_else(|| new.clone(), |field| state_name(field, &new));
            if is_reserved(&new) || tensors.insert(stored, saved).is_some() {
                return Err(CheckpointError::NameTaken(new));
            }
        }
        Ok(Self::holding(tensors, self.metadata))
    }
}
