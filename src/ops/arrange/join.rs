//! Joining, splitting, padding and repeating.

use crate::num::{Kind, Numeric};
use crate::ops::axes::position;
use crate::ops::elementwise::functions::erase_all;
use crate::ops::elementwise::map::common_dtype;
use crate::ops::elementwise::operators::Scalar;
use crate::prim::{Assemble, Place, Prim};
use crate::shape::{Cut, Dims, Window};
use crate::tape::{Sweep, Tensor, Var};

pub fn pullback<'t>(whole: &Assemble<'t>, y: Tensor<'t>, mut g: Tensor<'t>, sweep: &mut Sweep<'t>) {
    let inputs = y.node().inputs;
    for (place, at) in whole.parts() {
        match place {
            _ if !sweep.needs(inputs[at]) => {}
            Place::Whole => sweep.pass(inputs[at], g),
            Place::Window(window @ Window::Steps(_)) => sweep.pass_window_of(inputs[at], g, window),
            Place::Window(run) => {
                g = g.contiguous();
                sweep.pass_window_of(inputs[at], g, run);
            }
            Place::Picked(pick) => {
                g = g.contiguous();
                sweep.accumulate(inputs[at], Prim::Gather(pick), &[g, inputs[at + 1]]);
            }
        }
    }
}

/// Joins parts that follow one another in the result's memory.
#[track_caller]
fn append<'t>(name: &'static str, parts: &[Tensor<'t>], shape: &[usize]) -> Tensor<'t> {
    let (core, mut end) = (parts[0].core(), 0);
    let layout = core.dense(name, shape);
    let places = core.collect(parts.iter().map(|part| {
        end += part.len();
        Place::Window(Window::Run { start: end - part.len(), layout: part.dense_layout() })
    }));
    let whole = Assemble { name, layout, dtype: common_dtype(parts), places, overwrites: true, covers: true };
    core.apply_with_results::<1>(Prim::Assemble(core.arena().alloc(whole)), parts)
}

/// Puts each part in its window of a tensor of zeros, or of the constant `background`. No two windows may overlap.
#[track_caller]
fn assemble<'t>(
    name: &'static str,
    parts: &[Tensor<'t>],
    shape: &[usize],
    background: Option<Tensor<'t>>,
    mut cut: impl FnMut(usize, &mut Cut<'_>),
) -> Tensor<'t> {
    let (core, first) = (parts[0].core(), usize::from(background.is_some()));
    let (layout, dtype) = (core.dense(name, shape), common_dtype(parts));
    let places = core.collect((0..first + parts.len()).map(|i| {
        let Some(part) = i.checked_sub(first) else { return Place::Whole };
        let mut window = Cut::of(layout.shape);
        cut(part, &mut window);
        Place::Window(window.finish(core.arena()))
    }));
    let inputs =
        core.collect((0..places.len()).map(|i| background.filter(|_| i == 0).unwrap_or_else(|| parts[i - first])));
    let covers = background.is_some() || parts.iter().map(|part| part.len()).sum::<usize>() == layout.len;
    let whole = Assemble { name, layout, dtype, places, overwrites: true, covers };
    core.apply(Prim::Assemble(core.arena().alloc(whole)), inputs)
}

/// Joins tensors along an axis that they have.
///
/// # Panics
/// If there are none, or they differ along another axis.
#[track_caller]
pub fn concat<'t, T: Kind>(parts: &[Var<'t, T>], axis: isize) -> Var<'t, T> {
    concat_erased(erase_all("concat", parts), axis).typed()
}

#[track_caller]
fn concat_erased<'t>(parts: &[Tensor<'t>], axis: isize) -> Tensor<'t> {
    let (first, at) = (parts[0].shape(), parts[0].axis("concat", axis));
    let shape = parts[0].core().arena().collect(first.iter().copied());
    for other in parts[1..].iter().map(|part| part.shape()) {
        let fits = other.len() == first.len() && (0..first.len()).all(|i| i == at || other[i] == first[i]);
        assert!(fits, "concat of {first:?} and {other:?}: they may differ only along axis {axis}");
        shape[at] = shape[at].saturating_add(other[at]);
    }
    // Images whose channels lie last stay so.
    if first.len() > 2 && parts.iter().all(|part| part.lies_last(1)) {
        let core = parts[0].core();
        let moved = core.at_caller(|| core.collect(parts.iter().map(|part| part.moved_last(1))));
        return concat_erased(moved, if at == 1 { -1 } else { at.saturating_sub(1) as isize }).moved_back(1);
    }
    if shape[..at].iter().all(|&len| len == 1) {
        return append("concat", parts, shape);
    }
    let mut start = 0;
    assemble("concat", parts, shape, None, |i, view| {
        view.step(at, start, parts[i].shape()[at], 1);
        start += parts[i].shape()[at];
    })
}

/// Joins tensors along a new axis, which is `axis` in the result.
///
/// # Panics
/// If there are none, or their shapes differ.
#[track_caller]
pub fn stack<'t, T: Kind>(parts: &[Var<'t, T>], axis: isize) -> Var<'t, T> {
    stack_erased(erase_all("stack", parts), axis).typed()
}

#[track_caller]
fn stack_erased<'t>(parts: &[Tensor<'t>], axis: isize) -> Tensor<'t> {
    let first = parts[0].shape();
    if let Some(odd) = parts.iter().find(|part| !part.layout().has_shape(first)) {
        panic!("stack of {first:?} and {:?}: the shapes differ", odd.shape());
    }
    let (at, mut shape) = (position("stack", first, axis, first.len() + 1), Dims::from_slice(first));
    shape.insert(at, parts.len());
    if at == 0 {
        return append("stack", parts, &shape);
    }
    assemble("stack", parts, &shape, None, |i, view| view.select(at, i))
}

impl<'t, T: Kind> Var<'t, T> {
    /// Views of consecutive parts with these lengths along `axis`.
    ///
    /// # Panics
    /// Unless they add up to the axis.
    #[track_caller]
    pub fn split(self, lengths: impl AsRef<[usize]>, axis: isize) -> Vec<Self> {
        let (lengths, at) = (lengths.as_ref(), self.axis("split", axis));
        let total = lengths.iter().try_fold(0_usize, |total, &len| total.checked_add(len));
        assert!(total == Some(self.shape()[at]), "split of {:?} in {lengths:?}: axis {axis} differs", self.shape());
        let (mut parts, mut start) = (Vec::with_capacity(lengths.len()), 0);
        for &len in lengths {
            parts.push(self.narrow(axis, start, len));
            start += len;
        }
        parts
    }

    /// Views of `N` equal parts along `axis`: `let [q, k, v] = qkv.chunks(-1)`.
    ///
    /// # Panics
    /// Unless `N` divides the axis.
    #[track_caller]
    pub fn chunks<const N: usize>(self, axis: isize) -> [Self; N] {
        let len = self.shape()[self.axis("chunks", axis)];
        assert!(len.is_multiple_of(N), "chunks of {:?}: axis {axis} is not {N} equal parts", self.shape());
        self.core().at_caller(|| std::array::from_fn(|i| self.narrow(axis, i * (len / N), len / N)))
    }

    /// Adds zeros: `[before, after]` along each of the last `widths.len()` axes.
    ///
    /// # Panics
    /// If there are fewer axes than that.
    #[track_caller]
    pub fn pad(self, widths: impl AsRef<[[usize; 2]]>) -> Self {
        self.padded(widths.as_ref(), None)
    }

    #[track_caller]
    fn padded(self, widths: &[[usize; 2]], background: Option<Tensor<'t>>) -> Self {
        let inner = self.shape();
        let Some(first) = inner.len().checked_sub(widths.len()) else {
            panic!("pad of {inner:?} by {widths:?}: there are too few axes")
        };
        let mut shape = Dims::from_slice(inner);
        for (size, [before, after]) in shape[first..].iter_mut().zip(widths) {
            *size = size.saturating_add(*before).saturating_add(*after);
        }
        let place = |_, view: &mut Cut<'_>| {
            (first..).zip(widths).for_each(|(axis, [before, _])| view.step(axis, *before, inner[axis], 1));
        };
        assemble("pad", &[self.erased()], &shape, background, place).typed()
    }

    /// Moves each element `shift` positions on along `axis`, and those that leave at one end to the other, as NumPy's
    /// `roll`: `[a, b, c]` by 1 gives `[c, a, b]`.
    #[track_caller]
    pub fn roll(self, shift: isize, axis: isize) -> Self {
        let len = self.shape()[self.axis("roll", axis)];
        match shift.checked_rem_euclid(len as isize).unwrap_or(0) as usize {
            0 => self,
            shift => concat(&[self.narrow(axis, len - shift, shift), self.narrow(axis, 0, len - shift)], axis),
        }
    }

    /// Repeats each element `times` times along `axis`, as NumPy's `repeat`: `[a, b]` gives `[a, a, b, b]`.
    #[track_caller]
    pub fn repeat(self, times: usize, axis: isize) -> Self {
        self.repeated(times, self.axis("repeat", axis), 1)
    }

    /// Repeats the whole tensor `times` times along `axis`: `[a, b]` gives `[a, b, a, b]`.
    #[track_caller]
    pub fn tile(self, times: usize, axis: isize) -> Self {
        self.repeated(times, self.axis("tile", axis), 0)
    }

    /// Merges `axis` with a new one of copies, which lies `after` places from it.
    #[track_caller]
    fn repeated(self, times: usize, axis: usize, after: usize) -> Self {
        let (mut separate, mut merged) = (Dims::from_slice(self.shape()), Dims::from_slice(self.shape()));
        separate.insert(axis + after, times);
        merged[axis] = merged[axis].saturating_mul(times);
        self.unsqueeze((axis + after) as isize).broadcast(separate).reshaped(&merged)
    }

    /// Square matrices that have the last axis on their diagonal, and zeros elsewhere.
    ///
    /// # Panics
    /// If there is no axis.
    #[track_caller]
    pub fn diag(self) -> Self {
        let (last, mut shape) = (self.axis("diag", -1), Dims::from_slice(self.shape()));
        shape.push(shape[last]);
        assemble("diag", &[self.erased()], &shape, None, |_, view| view.diagonal(last, last + 1)).typed()
    }
}

impl<T: Numeric> Var<'_, T> {
    /// Like [`pad`](Self::pad), with `value` in place of zero.
    #[track_caller]
    pub fn pad_with(self, widths: impl AsRef<[[usize; 2]]>, value: impl Scalar) -> Self {
        self.padded(widths.as_ref(), Some(self.lit(value).erased()))
    }

    /// The sum of the main diagonal of the last two axes.
    ///
    /// # Panics
    /// If there are fewer than two.
    #[track_caller]
    pub fn trace(self) -> Self {
        self.diagonal().sum_over(-1)
    }
}
