//! An input of an op that is being batched, in the forms that the rules ask for.

use std::cell::Cell;

use crate::ops::arrange::join::stack;
use crate::shape::Dims;
use crate::tape::Tensor;

/// A tensor that was recorded for one example, and what it is for all of them.
pub struct Mapped<'t> {
    pub example: Tensor<'t>,
    /// Those of all the examples along a first axis, unless they share `example`.
    pub batch: Option<Tensor<'t>>,
    /// The number of examples.
    pub size: usize,
    /// These two are made once, or each of many slices would cost as much as the whole.
    dense: Cell<Option<Tensor<'t>>>,
    rows: Cell<Option<Tensor<'t>>>,
}

impl<'t> Mapped<'t> {
    pub fn new(example: Tensor<'t>, batch: Option<Tensor<'t>>, size: usize) -> Self {
        Self { example, batch, size, dense: Cell::new(None), rows: Cell::new(None) }
    }

    pub fn is_shared(&self) -> bool {
        self.batch.is_none()
    }

    /// The shape of a batch of tensors of this shape.
    pub fn shape_for(&self, example: &[usize]) -> Dims {
        [self.size].iter().chain(example).copied().collect()
    }

    /// The batch, or the tensor that is shared.
    pub fn tensor(&self) -> Tensor<'t> {
        self.batch.unwrap_or(self.example)
    }

    /// A view that broadcasts to a batch of tensors with `rank` axes as the example does to one.
    pub fn aligned(&self, rank: usize) -> Tensor<'t> {
        match self.batch {
            Some(batch) if self.example.ndim() < rank => {
                batch.windowed("unsqueeze", &|view| (self.example.ndim()..rank).for_each(|_| view.insert(1)))
            }
            _ => self.tensor(),
        }
    }

    /// A view of a batch of tensors of a shape that the example broadcasts to.
    pub fn stretched(&self, example: &[usize]) -> Tensor<'t> {
        self.aligned(example.len()).broadcast(self.shape_for(example))
    }

    /// A view of the batch, in which a shared tensor is repeated.
    pub fn all(&self) -> Tensor<'t> {
        self.stretched(self.example.shape())
    }

    /// The same in row-major order.
    pub fn dense(&self) -> Tensor<'t> {
        once(&self.dense, || self.all().contiguous())
    }

    /// A matrix with all the elements of an example in each row.
    pub fn rows(&self) -> Tensor<'t> {
        let shape = [self.size, self.example.len()];
        once(&self.rows, || match self.batch {
            Some(batch) if batch.shape() == shape => batch,
            Some(_) => self.dense().reshaped(&shape),
            None => self.example.flatten().broadcast(shape),
        })
    }

    /// Takes examples of `[outer, channels, ..]` to one contiguous tensor of this shape, which has the channels of all.
    pub fn side_by_side(&self, shape: &[usize]) -> Tensor<'t> {
        let (outer, inner) = (shape[0], shape[1..].iter().product::<usize>() / self.size);
        let apart =
            if outer == 1 { self.dense() } else { self.rows().reshaped(&[self.size, outer, inner]).transpose(0, 1) };
        apart.reshaped(shape).contiguous()
    }

    /// The reverse of [`side_by_side`](Self::side_by_side), for examples of this shape.
    pub fn apart(&self, joined: Tensor<'t>, outer: usize, example: &[usize]) -> Tensor<'t> {
        let inner = example.iter().product::<usize>().checked_div(outer).unwrap_or(0);
        joined.reshaped(&[outer, self.size, inner]).transpose(0, 1).reshaped(&self.shape_for(example))
    }
}

fn once<'t>(kept: &Cell<Option<Tensor<'t>>>, make: impl FnOnce() -> Tensor<'t>) -> Tensor<'t> {
    let tensor = kept.get().unwrap_or_else(make);
    kept.set(Some(tensor));
    tensor
}

/// The rule of last resort: applies `op` to each example in turn.
pub fn in_turn<'t>(inputs: &[&Mapped<'t>], op: &dyn Fn(&[Tensor<'t>]) -> Tensor<'t>) -> Tensor<'t> {
    let own = |x: &Mapped<'t>, i: usize| if x.is_shared() { x.example } else { x.dense().index_axis(0, i) };
    let each = (0..inputs[0].size).map(|i| op(&inputs.iter().map(|x| own(x, i)).collect::<Vec<_>>()));
    stack(&each.collect::<Vec<_>>(), 0)
}
