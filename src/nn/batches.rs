//! Seeded shuffling and batching.

use std::ops::Deref;

use ndarray::{Array, ArrayRef, Axis, RemoveAxis};

use crate::distributed::{Shard, World};
use crate::store::Random;

/// Splits the rows of a data set into batches. The order is a function of the seed and the epoch alone, so a resumed
/// run repeats it.
///
/// ```
/// # use wengert::prelude::*;
/// let (x, labels) = (Array2::<f32>::zeros((100, 4)), Array1::<usize>::zeros(100));
/// let batches = Batches::new(100, 32).shuffled(7);
/// for epoch in 0..3 {
///     for batch in batches.epoch(epoch) {
///         let (x, labels) = (batch.of(&x), batch.of(&labels));
///         assert_eq!(x.nrows(), labels.len());
///     }
/// }
/// ```
#[derive(Clone, Copy, Debug)]
#[must_use]
pub struct Batches {
    rows: usize,
    size: usize,
    seed: Option<u64>,
    drop_last: bool,
    /// This rank, and how many share each batch.
    ranks: Option<[usize; 2]>,
}

impl Batches {
    /// `rows` rows in their own order, `size` at a time. The last batch holds what is left.
    ///
    /// # Panics
    /// If `size` is 0.
    #[track_caller]
    pub fn new(rows: usize, size: usize) -> Self {
        assert!(size > 0, "batches of 0 rows: the size must be at least 1");
        Self { rows, size, seed: None, drop_last: false, ranks: None }
    }

    /// In another random order in each epoch.
    pub fn shuffled(self, seed: u64) -> Self {
        Self { seed: Some(seed), ..self }
    }

    /// Without a last batch that is smaller than the others.
    pub fn drop_last(self) -> Self {
        Self { drop_last: true, ..self }
    }

    /// With only this rank's part of each batch. The parts differ by a row at most, and some may be empty.
    ///
    /// A step counts this rank by the rows of the batch that it has last made or read, which must not have been dropped.
    pub fn shard(self, world: &World) -> Self {
        Self { ranks: Some([world.rank(), world.size()]), ..self }
    }

    /// How many batches an epoch has.
    pub fn per_epoch(&self) -> usize {
        if self.drop_last { self.rows / self.size } else { self.rows.div_ceil(self.size) }
    }

    /// The batches of the epoch with this number. To resume within it, `skip` those that were done.
    pub fn epoch(&self, epoch: usize) -> impl ExactSizeIterator<Item = Batch> + use<> {
        /// Sets these numbers apart from those of a store with the same seed.
        const STREAM: u64 = u64::MAX - 2;
        let Self { rows, size, ranks, .. } = *self;
        let mut order: Vec<usize> = (0..rows).collect();
        if let Some(seed) = self.seed {
            Random::new(seed).branch(STREAM).branch(epoch as u64).shuffle(&mut order);
        }
        (0..self.per_epoch()).map(move |batch| {
            let (whole, [rank, count]) =
                (&order[batch * size..][..size.min(rows - batch * size)], ranks.unwrap_or([0, 1]));
            let [start, end] = [rank, rank + 1].map(|rank| (whole.len() * rank).div_ceil(count));
            Batch { chosen: whole[start..end].to_vec(), rows, shard: ranks.map(|_| Shard::new(end - start)) }
        })
    }
}

/// The numbers of one batch's rows, which it dereferences to.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Batch {
    chosen: Vec<usize>,
    rows: usize,
    shard: Option<Shard>,
}

impl Batch {
    /// A copy of this batch's rows of `data`, which lie along its first axis.
    ///
    /// # Panics
    /// Unless `data` has as many rows as the [`Batches`] were made for.
    #[track_caller]
    pub fn of<T: Clone, D: RemoveAxis>(&self, data: &ArrayRef<T, D>) -> Array<T, D> {
        let shape = data.shape();
        assert!(shape.first() == Some(&self.rows), "a batch of {shape:?}: the batches are of {} rows", self.rows);
        let mut elements = Vec::with_capacity(data.len() / self.rows * self.len());
        for row in self.iter().map(|&row| data.index_axis(Axis(0), row)) {
            match row.as_slice() {
                Some(row) => elements.extend_from_slice(row),
                None => elements.extend(row.iter().cloned()),
            }
        }
        let mut shape = data.raw_dim();
        shape[0] = self.len();
        Array::from_shape_vec(shape, elements).expect("the rows fill the shape")
    }
}

impl Deref for Batch {
    type Target = [usize];

    fn deref(&self) -> &[usize] {
        self.shard.iter().for_each(Shard::mark_in_use);
        &self.chosen
    }
}
