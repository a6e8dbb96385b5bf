//! Printed summaries of a model.

use std::collections::HashSet;
use std::fmt;

use super::Sequential;
use crate::num::Element;
use crate::store::{Key, Params, Role};
use crate::tape::Tape;

/// A table of a model's layers or tensors, to print. A tied parameter is counted once.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Summary {
    /// The heading and then each row: a name, a shape and a count.
    rows: Vec<[String; 3]>,
    /// How many elements optimizers update.
    pub trainable: usize,
    /// How many elements are in frozen parameters.
    pub frozen: usize,
    /// How many elements are in buffers.
    pub buffers: usize,
    /// The memory that they all take.
    pub bytes: usize,
}

impl Summary {
    fn new(heading: [&str; 3]) -> Self {
        Self { rows: vec![heading.map(String::from)], ..Self::default() }
    }

    /// Adds a tensor to the totals, and returns its length.
    fn count(&mut self, params: &Params, key: Key) -> usize {
        let entry = params.entry(key);
        let len = entry.value.layout().len;
        self.bytes += len * entry.value.dtype().size();
        *match entry.role {
            Role::Trainable => &mut self.trainable,
            Role::Frozen => &mut self.frozen,
            Role::Buffer => &mut self.buffers,
        } += len;
        len
    }
}

impl fmt::Display for Summary {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let [a, b, c] = [0, 1, 2].map(|i| self.rows.iter().map(|row| row[i].chars().count()).max().unwrap_or(0));
        for [name, shape, count] in &self.rows {
            writeln!(f, "{name:a$}  {shape:b$}  {count:>c$}")?;
        }
        let Self { trainable, frozen, buffers, bytes, .. } = self;
        write!(f, "{trainable} trainable, {frozen} frozen, {buffers} in buffers; {bytes} bytes")
    }
}

impl Params {
    /// Lists every tensor with its type and shape, whatever kind of model it belongs to.
    pub fn summary(&self) -> Summary {
        let mut summary = Summary::new(["tensor", "type", "elements"]);
        for key in self.keys() {
            let (entry, len) = (self.entry(key), summary.count(self, key));
            let names: Vec<&str> = entry.names().map(String::as_str).collect();
            let role = match entry.role {
                Role::Trainable => "",
                Role::Frozen => ", frozen",
                Role::Buffer => ", buffer",
            };
            let kind = format!("{} {:?}{role}", entry.value.dtype(), entry.value.layout().shape);
            summary.rows.push([names.join(" = "), kind, len.to_string()]);
        }
        summary
    }
}

impl<T: Element> Sequential<T> {
    /// Lists each layer with the shape of its output and the parameters that it is the first to read. It evaluates the
    /// model on zeros of the shape `input`, and its totals cover the tensors which that reads.
    ///
    /// # Panics
    /// If the model does on such an input.
    #[track_caller]
    pub fn summary(&self, params: &Params, input: impl AsRef<[usize]>) -> Summary {
        let (mut summary, mut seen) = (Summary::new(["layer", "output", "parameters"]), HashSet::new());
        let tape = Tape::with_params(params);
        // Leaves the store's random streams to the training run.
        tape.set_seed(0);
        let mut x = tape.zeros(input);
        for (i, layer) in self.layers.iter().enumerate() {
            x = layer.forward(x);
            let mut parameters = 0;
            for (key, _) in tape.core().known_params().filter(|&(key, _)| seen.insert(key)) {
                let len = summary.count(params, key);
                parameters += if params.role(key) == Role::Buffer { 0 } else { len };
            }
            summary.rows.push([format!("{i} {}", layer.label()), format!("{:?}", x.shape()), parameters.to_string()]);
        }
        summary
    }
}
