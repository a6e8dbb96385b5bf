//! Jacobians and Hessians: one sweep for each row, mapped over chunks of rows.

use std::collections::HashMap;
use std::ops::Range;

use super::trace::address;
use super::vars::{ArrayForm, Arrays, Each, Form, Like, Matrix, Vars, listed};
use super::vmap::{batch_first_chunk, in_a_loop, joined};
use crate::memory::has_room_for;
use crate::num::RealNumeric;
use crate::ops::concat;
use crate::shape::Dims;
use crate::tape::{Core, Indices, Tape, Tensor, Var};

/// The gradients of each element of `root` by `targets`.
pub struct Rows<'t> {
    root: Tensor<'t>,
    targets: Vec<Tensor<'t>>,
    /// If rows are summed, the sum that each element's row goes to.
    groups: Option<Indices<'t>>,
    count: usize,
}

impl<'t> Rows<'t> {
    /// The rows of the Jacobians of `y` by all of `x`, or the columns of that by one of them.
    #[track_caller]
    pub fn of(y: Tensor<'t>, x: &[Tensor<'t>], columns: Option<usize>) -> Self {
        let Some(which) = columns else { return Self { root: y, targets: x.to_vec(), groups: None, count: y.len() } };
        let (u, pulled) = y.transposed_map(x[which]);
        Self::of(pulled, &[u], None)
    }

    /// In place of each row, the sums of `count` groups of them.
    #[track_caller]
    pub fn summed_by(self, groups: &[usize], count: usize) -> Self {
        Self { groups: Some(self.root.tape().copy(groups)), count, ..self }
    }

    #[track_caller]
    fn row(&self, number: Indices<'t>) -> Vec<Tensor<'t>> {
        let dtype = self.root.dtype().compute();
        let seed = match self.groups {
            Some(groups) => number.one_hot_in(self.count, dtype).take(groups, 0),
            None => number.one_hot_in(self.count, dtype),
        };
        let mut gradients = self.targets.clone();
        self.root.sweep_recording(&mut gradients, seed.reshaped(self.root.shape()));
        gradients
    }

    /// The end of the first chunk of these rows, and unless they need a loop a batch of them for each target.
    #[track_caller]
    fn first_chunk(&self, rows: Range<usize>) -> (usize, Option<Vec<Tensor<'t>>>) {
        batch_first_chunk(self.root.core(), rows, &mut |number| self.row(number))
    }

    #[track_caller]
    fn one_by_one(&self, rows: Range<usize>) -> Vec<Tensor<'t>> {
        in_a_loop(self.root.core(), rows, &mut |number| self.row(number))
    }

    #[track_caller]
    pub fn all(&self) -> Vec<Tensor<'t>> {
        let (mut chunks, mut start) = (Vec::new(), 0);
        while start < self.count {
            let (end, batch) = self.first_chunk(start..self.count);
            chunks.push(batch.unwrap_or_else(|| self.one_by_one(start..end)));
            start = end;
        }
        if chunks.len() == 1 { chunks.remove(0) } else { joined(&chunks, concat) }
    }
}

/// Checks the call, and says whether to take the Jacobians a column at a time.
#[track_caller]
fn goes_by_columns<'t>(y: Tensor<'t>, x: &[Tensor<'t>]) -> bool {
    y.expect_real("jacobian");
    for &x in x {
        y.check_target(x);
        let whole = y.core().dense("jacobian", &shape_of(y, x));
        assert!(
            has_room_for(whole.len * x.dtype().size()),
            "out of memory for a Jacobian of {:?}: take products with `jvp` or `vjp`, or a `sparse_jacobian`",
            whole.shape
        );
    }
    x.iter().map(|x| x.len()).sum::<usize>() < y.len() && has_columns(y, x)
}

/// Whether the Jacobians can be taken a column at a time. A user's pullback need not have a transpose.
pub fn has_columns<'t>(y: Tensor<'t>, x: &[Tensor<'t>]) -> bool {
    let first = x.iter().map(|x| x.node().id).min().unwrap_or(u32::MAX);
    let mut between = y.history().take_while(|y| y.node().id > first);
    !x.iter().any(|x| x.dtype().is_complex()) && !between.any(|y| y.is_opaque())
}

fn shape_of(y: Tensor<'_>, x: Tensor<'_>) -> Dims {
    y.shape().iter().chain(x.shape()).copied().collect()
}

#[track_caller]
fn jacobians<'t>(y: Tensor<'t>, x: &[Tensor<'t>]) -> Vec<Tensor<'t>> {
    let (core, by_columns, mut all) = (y.core(), goes_by_columns(y, x), Vec::new());
    let _site = core.enter_caller();
    let rows = if by_columns || y.is_empty() { Vec::new() } else { Rows::of(y, x, None).all() };
    for (which, &own) in x.iter().enumerate() {
        let shape = shape_of(y, own);
        all.push(if shape.contains(&0) {
            core.zeros(&shape, own.dtype())
        } else if by_columns {
            let columns = Rows::of(y, x, Some(which)).all()[0];
            columns.reshaped(&[own.len(), y.len()]).t().reshaped(&shape).converted(own.dtype())
        } else {
            rows[which].reshaped(&shape)
        });
    }
    all
}

/// Lends `work` the counterparts of `y` and `x` on a tape that ends with it. They share the originals' values.
#[track_caller]
fn on_own_tape<R>(y: Tensor<'_>, x: &[Tensor<'_>], work: impl for<'s> FnOnce(Tensor<'s>, &[Tensor<'s>]) -> R) -> R {
    let (tape, mut nodes, mut pending) = (Tape::within(y.core()), HashMap::new(), [x, &[y]].concat());
    while let Some(node) = pending.pop() {
        if !node.is_constant() && nodes.insert(address(node), node).is_none() {
            pending.extend(node.node().inputs);
        }
    }
    let mut nodes: Vec<_> = nodes.into_values().collect();
    nodes.sort_unstable_by_key(|node| node.node().id);
    let keys: HashMap<_, _> = y.core().trainable().map(|(key, leaf)| (address(leaf), key)).collect();
    let (core, mut copies): (&Core, _) = (tape.core(), HashMap::new());
    let copy_of =
        |copies: &HashMap<_, _>, x| copies.get(&address(x)).copied().unwrap_or_else(|| core.mirror(x, &[], None));
    for node in nodes {
        let inputs: Vec<_> = node.node().inputs.iter().map(|&x| copy_of(&copies, x)).collect();
        // A pullback finds what its primitive left for it just before the first result.
        let results = node.prim().filter(|_| node.node().result == 0).map_or(1, |prim| prim.results());
        (1..results).rev().for_each(|result| _ = core.mirror(node.result(result), &inputs, None));
        copies.insert(address(node), core.mirror(node, &inputs, keys.get(&address(node)).copied()));
    }
    let (y, x): (_, Vec<_>) = (copy_of(&copies, y), x.iter().map(|&x| copy_of(&copies, x)).collect());
    let _site = core.enter_caller();
    work(y, &x)
}

/// Takes each chunk on a tape of its own, so that memory does not grow with their number.
#[track_caller]
fn fill(y: Tensor<'_>, x: &[Tensor<'_>], columns: Option<usize>, arrays: &mut [&mut dyn Matrix]) {
    let mut write = |first: usize, parts: Vec<Tensor<'_>>| {
        for (array, part) in arrays.iter_mut().zip(parts) {
            let count = part.shape()[0];
            array.set_rows(first, part.reshaped(&[count, part.len() / count]), columns.is_some());
        }
    };
    let (count, mut start) = (columns.map_or(y.len(), |which| x[which].len()), 0);
    while start < count {
        let (end, is_written) = on_own_tape(y, x, |y, x| {
            let (end, batch) = Rows::of(y, x, columns).first_chunk(start..count);
            (end, batch.map(|parts| write(start, parts)).is_some())
        });
        for row in (start..end).filter(|_| !is_written) {
            on_own_tape(y, x, |y, x| write(row, Rows::of(y, x, columns).one_by_one(row..row + 1)));
        }
        start = end;
    }
}

#[track_caller]
fn arrays<'t, F: ArrayForm>(y: Tensor<'t>, x: &[Tensor<'t>], form: &F) -> F::Arrays {
    let (by_columns, mut shapes) = (goes_by_columns(y, x), x.iter().map(|&x| shape_of(y, x).to_vec()));
    y.core().observe(y);
    let (mut arrays, mut all) = (form.zeros(&mut || shapes.next().expect("there is one for each")), Vec::new());
    F::list(&mut arrays, &mut all);
    if by_columns {
        for which in 0..x.len() {
            fill(y, x, Some(which), &mut all[which..=which]);
        }
    } else {
        fill(y, x, None, &mut all);
    }
    arrays
}

/// Checks a call for a Hessian.
#[track_caller]
fn check_hessian<'t>(y: Tensor<'t>, x: &[Tensor<'t>]) {
    y.expect_number("hessian");
    for &x in x {
        y.check_target(x.expect_real("hessian"));
    }
}

#[track_caller]
fn gradients<'t>(y: Tensor<'t>, x: &[Tensor<'t>]) -> Vec<Tensor<'t>> {
    let mut gradients = x.to_vec();
    y.sweep_recording(&mut gradients, y.unit_seed("hessian"));
    gradients
}

impl<'t, T: RealNumeric> Var<'t, T> {
    /// The gradient of each element by `x`. Its shape is that of `self` followed by that of `x`. Like
    /// [`grad`](Self::grad) it takes several variables, and then gives one Jacobian for each.
    ///
    /// It takes one backward pass for each element of `self` or of `x`, usually of the smaller, many of them at once.
    /// All stay on the tape, so that the result can be differentiated. [`jacobian_array`](Self::jacobian_array) keeps none.
    ///
    /// # Panics
    /// If `x` is one that [`Gradients::wrt`](crate::Gradients::wrt) refuses, such as a constant. Before any sweep, if
    /// memory cannot hold the result.
    #[track_caller]
    pub fn jacobian<V: Vars<'t>>(self, x: V) -> Like<'t, V> {
        let (x, form) = listed(&x);
        form.put_together(&jacobians(self.erased(), &x))
    }

    /// [`jacobian`](Self::jacobian) as an array. It leaves nothing on the tape, and takes little more memory than its result.
    /// ```
    /// # use wengert::prelude::*;
    /// # let tape = Tape::new();
    /// let (a, b) = (tape.var([1.0, 2.0]), tape.var(3.0));
    /// let (by_a, by_b) = (a * b).jacobian_array((a, b));
    /// assert_eq!((by_a, by_b), (array![[3.0, 0.0], [0.0, 3.0]].into_dyn(), array![1.0, 2.0].into_dyn()));
    /// ```
    #[track_caller]
    pub fn jacobian_array<V: Vars<'t, Form: ArrayForm>>(self, x: V) -> Arrays<'t, V> {
        let (x, form) = listed(&x);
        arrays(self.erased(), &x, &form)
    }

    /// The second derivatives of this number. Its shape is that of `x`, twice.
    ///
    /// By several variables it gives a block for each pair: `let ((aa, ab), (ba, bb)) = y.hessian((a, b))`.
    ///
    /// # Panics
    /// As [`grad`](Self::grad) does, or if `x` is complex.
    #[track_caller]
    pub fn hessian<V: Vars<'t>>(self, x: V) -> Each<'t, V, Like<'t, V>> {
        let (x, form) = listed(&x);
        check_hessian(self.erased(), &x);
        let (mut gradients, _site) = (gradients(self.erased(), &x).into_iter(), self.core().enter_caller());
        form.each(&mut || form.put_together(&jacobians(gradients.next().expect("there is one for each"), &x)))
    }

    /// [`hessian`](Self::hessian) as an array. It leaves nothing on the tape.
    #[track_caller]
    pub fn hessian_array<V: Vars<'t, Form: ArrayForm>>(self, x: V) -> Each<'t, V, Arrays<'t, V>> {
        let (x, form) = listed(&x);
        check_hessian(self.erased(), &x);
        self.core().observe(self.erased());
        on_own_tape(self.erased(), &x, |y, x| {
            let mut gradients = gradients(y, x).into_iter();
            form.each(&mut || arrays(gradients.next().expect("there is one for each"), x, &form))
        })
    }
}
