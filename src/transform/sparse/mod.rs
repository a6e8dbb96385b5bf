//! Sparse Jacobians: rows that share no column are found by one sweep.

mod pattern;

pub use pattern::Sparsity;

use super::jacobian::{Rows, has_columns};
use crate::memory::has_room_for;
use crate::num::{DType, Random, RealNumeric};
use crate::tape::{Tensor, Var};

#[track_caller]
fn entries<'t>(y: Tensor<'t>, x: Tensor<'t>, pattern: &Sparsity) -> Tensor<'t> {
    let (shape, _site) = (pattern.shape(), y.core().enter_caller());
    y.expect_real("sparse_jacobian").check_target(x.expect_real("sparse_jacobian"));
    assert!(
        [y.len(), x.len()] == shape,
        "sparse_jacobian of {:?} by {:?} with a pattern of {shape:?}: it needs a row or a column for each element",
        y.shape(),
        x.shape()
    );
    let entries = if pattern.entries().is_empty() {
        y.core().zeros(&[0], x.dtype())
    } else {
        let has_columns = has_columns(y, &[x]);
        let least = pattern.least_sums(0).min(pattern.least_sums(has_columns.into()));
        assert!(
            has_room_for(least.saturating_mul(x.dtype().size())),
            "out of memory for a sparse_jacobian of {shape:?}: its long rows and columns take too many sweeps"
        );
        let best = Some(pattern.best()).filter(|best| best.axis == 0 || has_columns);
        let pattern::Colouring { axis, colours, count } = best.unwrap_or_else(|| pattern.colouring(0));
        let sums = Rows::of(y, &[x], (*axis == 1).then_some(0)).summed_by(colours, *count).all()[0];
        let position = |entry: &[usize; 2]| colours[entry[*axis]] * shape[1 - axis] + entry[1 - axis];
        sums.flatten().take(pattern.entries().iter().map(position).collect::<Vec<_>>(), 0).converted(x.dtype())
    };
    check_complete(y, x, pattern, entries);
    entries
}

/// A derivative that the pattern leaves out would be lost, or added to another. A sweep from random weights shows it.
#[track_caller]
fn check_complete<'t>(y: Tensor<'t>, x: Tensor<'t>, pattern: &Sparsity, entries: Tensor<'t>) {
    let mut random = Random::new(0);
    // They are exact in any type that gradients have.
    let weights: Vec<_> = (0..y.len()).map(|_| f64::from(1.0 + random.uniform() as f32)).collect();
    let seed = y.core().generate(y.shape(), y.dtype().compute(), |i| weights[i].into());
    let mut gaps = y.gradient_in_place(x, seed).typed::<f64>().to_vec();
    let mut sizes = vec![0.0; x.len()];
    for (&[row, column], entry) in pattern.entries().iter().zip(entries.typed::<f64>().to_vec()) {
        gaps[column] -= weights[row] * entry;
        sizes[column] += weights[row] * entry.abs();
    }
    let largest = sizes.iter().copied().filter(|size: &f64| size.is_finite()).fold(0.0, f64::max);
    let negligible = tolerance(y, x) * largest;
    let is_wrong = |gap: &f64| gap.is_finite() && gap.abs() > negligible;
    if let Some(column) = gaps.iter().position(is_wrong) {
        panic!("sparse_jacobian with a pattern that leaves out an entry: the derivatives in column {column} are wrong");
    }
}

/// The share of a derivative that rounding can explain, by the narrowest arithmetic from `x` to `y`.
fn tolerance<'t>(y: Tensor<'t>, x: Tensor<'t>) -> f64 {
    let is_mixed = y.core().context().mixed_precision;
    let between = y.history().take_while(|own| own.node().id > x.node().id).filter(|own| !own.is_constant());
    let each = between.chain([x, y]).map(|own| match own.dtype().real() {
        DType::F64 => 1e-8,
        DType::F32 if !is_mixed => 1e-4,
        _ => 3e-2,
    });
    each.fold(0.0, f64::max)
}

impl<'t, T: RealNumeric> Var<'t, T> {
    /// The entries of the [`jacobian`](Self::jacobian) by `x` that `pattern` lists, as a vector in that order. Rows and
    /// columns count the elements of `self` and of `x` in row-major order.
    ///
    /// It takes [a sweep for each colour](Sparsity::sweeps), many at once, and one more to test the pattern. The result can
    /// be differentiated.
    /// ```
    /// use wengert::prelude::*;
    ///
    /// let tape = Tape::new();
    /// let x = tape.var([1.0, 2.0, 3.0, 4.0]);
    /// let pattern = Sparsity::new([3, 4], (0..3).flat_map(|row| [[row, row], [row, row + 1]]));
    /// let entries = (x.narrow(0, 0, 3) * x.narrow(0, 1, 3)).sparse_jacobian(x, &pattern);
    /// assert_eq!((pattern.sweeps(), entries.to_vec()), (2, vec![2.0, 1.0, 3.0, 2.0, 4.0, 3.0]));
    /// ```
    ///
    /// # Panics
    /// If the pattern has another shape, or leaves out a derivative that is not negligible beside the largest. Also as
    /// `jacobian` does.
    #[track_caller]
    pub fn sparse_jacobian<U: RealNumeric>(self, x: Var<'t, U>, pattern: &Sparsity) -> Var<'t, U> {
        entries(self.erased(), x.erased(), pattern).typed()
    }
}
