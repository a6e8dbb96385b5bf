//! Parameters that a loss does not train.

use std::collections::HashMap;
use std::fmt;
use std::panic::Location;

use num_complex::Complex64;

use super::numbers;
use crate::num::Numeric;
use crate::store::{Key, Role};
use crate::tape::{Mode, Tensor, Var};
use crate::transform::found_in;

/// A parameter that got no gradient. It prints as a sentence.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct NoGradient {
    /// The parameter.
    pub key: Key,
    /// Its name in the store.
    pub name: String,
    /// Why it got none.
    pub reason: Reason,
}

/// Why a parameter got no gradient.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Reason {
    /// Its role is [`Role::Frozen`].
    Frozen,
    /// The tape never read it.
    NotRead,
    /// The tape read it, but the loss was not computed from it.
    Unused,
    /// It reaches the loss only through an op that passes no gradient, such as `detach` or a comparison.
    Cut {
        /// That op.
        op: &'static str,
        /// The line that recorded it.
        line: &'static Location<'static>,
    },
    /// The sweep reaches it, and every element of its gradient is zero, as behind a dead ReLU.
    Zero,
}

/// The parameters of the tape's store to which `loss` gives no gradient, in the store's order. Buffers are left out.
///
/// ```
/// use wengert::inspect::{Reason, without_gradient};
/// use wengert::prelude::*;
///
/// let mut params = Params::new(0);
/// let [used, _] = ["used", "spare"].map(|name| params.zeros::<f32>(name, &[2]));
/// let tape = Tape::with_params(&params);
/// let found = without_gradient(tape.param(used).sum());
/// assert_eq!((found.len(), found[0].name.as_str(), found[0].reason), (1, "spare", Reason::NotRead));
/// ```
///
/// # Panics
/// Unless the loss is one real number, on a tape that has parameters.
#[track_caller]
pub fn without_gradient<T: Numeric>(loss: Var<'_, T>) -> Vec<NoGradient> {
    let (loss, core) = (loss.erased(), loss.core());
    let params = core.params().expect("without_gradient needs a tape made with `Tape::with_params`");
    let gradients = loss.swept(loss.unit_seed("without_gradient"), None, Mode::InPlace).results;
    let cuts = cuts_before(loss);
    let reason = |key| match (params.role(key), core.known_param(key)) {
        (Role::Buffer, _) => None,
        (Role::Frozen, _) => Some(Reason::Frozen),
        (Role::Trainable, None) => Some(Reason::NotRead),
        (Role::Trainable, Some(x)) => match (found_in(gradients, x), cuts.get(&x.node().id)) {
            (Some(gradient), _) => {
                numbers(core.read(gradient)).all(|number| number == Complex64::ZERO).then_some(Reason::Zero)
            }
            (None, Some(Some(cut))) => Some(Reason::Cut { op: cut.name(), line: cut.node().site }),
            (None, Some(None)) => Some(Reason::Zero),
            (None, None) => Some(Reason::Unused),
        },
    };
    let found = params.keys().filter_map(|key| Some((key, reason(key)?)));
    found.map(|(key, reason)| NoGradient { key, name: params.name(key).to_owned(), reason }).collect()
}

/// For the id of each node that `loss` was computed from, an op between the two that stops gradients, if there is one.
fn cuts_before(loss: Tensor<'_>) -> HashMap<u32, Option<Tensor<'_>>> {
    let mut cuts = HashMap::from([(loss.node().id, None)]);
    for y in loss.history() {
        let Some(&later) = cuts.get(&y.node().id) else { continue };
        for input in y.node().inputs {
            let cut = cuts.entry(input.node().id).or_insert(None);
            *cut = if y.is_constant() { Some(y) } else { cut.or(later) };
        }
    }
    cuts
}

impl fmt::Display for NoGradient {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:?} ", self.name)?;
        match self.reason {
            Reason::Frozen => write!(f, "is frozen"),
            Reason::NotRead => write!(f, "was never read"),
            Reason::Unused => write!(f, "was read, but the loss does not depend on it"),
            Reason::Cut { op, line } => {
                write!(f, "reaches the loss only through `{op}` at {line}, which passes no gradient")
            }
            Reason::Zero => write!(f, "has a gradient that is zero throughout"),
        }
    }
}
