//! Max, average and global pooling.

use smallvec::SmallVec;

use super::channels_last;
use crate::num::{DType, Numeric, RealNumeric};
use crate::ops::axes::Keep;
use crate::ops::product::conv::{PerAxis, per_axis_setters};
use crate::prim::{self, PoolKind, Pooling, Prim, Slide, Sliding};
use crate::shape::{Dims, Layout};
use crate::tape::{Sweep, Tensor, Var};

/// Taps are numbered in floats, which count exactly up to this.
const MAX_TAPS: usize = 1 << 24;

/// The windows of a pooling over `D` axes, as in `Pool::new(3).stride(2).padding(1)`. A size alone converts to one.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Pool<const D: usize> {
    /// The size of a window.
    pub size: [usize; D],
    /// The step from one window to the next.
    pub stride: [usize; D],
    /// How far windows may reach beyond each side of the input: at most half their size.
    pub padding: [usize; D],
    /// Whether a last window that does not fit is kept, provided that it starts before the input ends.
    pub ceil_mode: bool,
    /// Whether an average counts the padding, as zeros.
    pub count_include_pad: bool,
}

impl<const D: usize> Pool<D> {
    /// Windows of this size that tile the input, without padding.
    pub fn new(size: impl PerAxis<D>) -> Self {
        let size = size.per_axis();
        Self { size, stride: size, padding: [0; D], ceil_mode: false, count_include_pad: true }
    }

    per_axis_setters! {
        /// Sets the stride.
        stride;
        /// Sets the padding.
        padding;
    }

    /// Sets whether a last window that does not fit is kept.
    #[must_use]
    pub fn ceil_mode(self, ceil_mode: bool) -> Self {
        Self { ceil_mode, ..self }
    }

    /// Sets whether an average counts the padding.
    #[must_use]
    pub fn count_include_pad(self, count_include_pad: bool) -> Self {
        Self { count_include_pad, ..self }
    }

    /// Its last two axes. A signal is an image that is one element high.
    fn for_images(self) -> Pool<2> {
        self.of_axes([D.checked_sub(2), Some(D - 1)])
    }

    /// A pooling of images whose windows move as this one's do along the axes that are named, and not at all along others.
    fn of_axes(self, axes: [Option<usize>; 2]) -> Pool<2> {
        let pick = |sizes: [usize; D], rest| axes.map(|axis| axis.map_or(rest, |axis| sizes[axis]));
        let (size, stride, padding) = (pick(self.size, 1), pick(self.stride, 1), pick(self.padding, 0));
        Pool { size, stride, padding, ceil_mode: self.ceil_mode, count_include_pad: self.count_include_pad }
    }
}

impl<S: PerAxis<D>, const D: usize> From<S> for Pool<D> {
    fn from(size: S) -> Self {
        Self::new(size)
    }
}

impl Pool<2> {
    fn slide(self, axis: usize, input: usize) -> Result<Slide, String> {
        let (taps, stride, padding) = (self.size[axis], self.stride[axis], self.padding[axis]);
        if [input, taps, stride].contains(&0) {
            return Err("the input's size, the window's size and the stride must be positive".into());
        }
        if self.size[0].saturating_mul(self.size[1]) > MAX_TAPS || stride > MAX_TAPS {
            return Err("neither a window nor a stride may exceed 2^24 elements".into());
        }
        if padding > taps / 2 {
            return Err(format!("the padding {padding} is more than half of the window's size {taps}"));
        }
        let Some(travel) = (input + 2 * padding + if self.ceil_mode { stride - 1 } else { 0 }).checked_sub(taps) else {
            return Err(format!("a window spans {taps}, but the padded input only {}", input + 2 * padding));
        };
        let output = (travel / stride + 1).min((input + padding).div_ceil(stride));
        Ok(Slide { input, output, taps, stride, padding, dilation: 1 })
    }

    /// The sizes of a pooling of the last `axes` axes of `x`, and the layout of its result.
    #[track_caller]
    fn over<'t>(self, op: &str, axes: usize, x: Tensor<'t>) -> (Pooling, &'t Layout<'t>) {
        let shape = x.shape();
        assert!(shape.len() >= axes, "{op}{axes}d of {shape:?}: it pools the last {axes} axes");
        let (leading, pooled) = shape.split_at(shape.len() - axes);
        let slides = [self.slide(0, if axes == 1 { 1 } else { pooled[0] }), self.slide(1, pooled[axes - 1])];
        let (rows, columns) = match slides {
            [Ok(rows), Ok(columns)] => (rows, columns),
            [Err(rule), _] | [_, Err(rule)] => panic!("{op}{axes}d of {shape:?}: {rule}"),
        };
        let result: Dims = leading.iter().chain(&[rows.output, columns.output][2 - axes..]).copied().collect();
        (Pooling { planes: leading.iter().product(), rows, columns }, x.core().dense(op, &result))
    }
}

/// The linear pooling that gave `y`, and any second input of that.
pub fn linear_form<'t>(pool: &prim::Pool<'t>, y: Tensor<'t>) -> (prim::Pool<'t>, Option<Tensor<'t>>) {
    match pool.kind {
        PoolKind::Max => (prim::Pool { kind: PoolKind::Chosen, ..*pool }, Some(y.result(1))),
        _ => (*pool, y.node().inputs.get(1).copied()),
    }
}

/// `as_prim` gives the adjoint its order of axes.
pub fn pullback<'t>(
    pool: &prim::Pool<'t>,
    y: Tensor<'t>,
    g: Tensor<'t>,
    sweep: &mut Sweep<'t>,
    as_prim: impl Fn(&'t prim::Pool<'t>) -> Prim<'t>,
) {
    let ([x], (pool, taps)) = (y.inputs(), linear_form(pool, y));
    let back = g.core().arena().alloc(prim::Pool { adjoint: !pool.adjoint, layout: x.layout(), ..pool });
    sweep.accumulate(x, as_prim(back), &[g.contiguous(), taps.unwrap_or(g)][..1 + usize::from(taps.is_some())]);
}

#[track_caller]
fn pooled<'t>(input: Tensor<'t>, kind: PoolKind, (pooling, layout): (Pooling, &'t Layout<'t>)) -> Tensor<'t> {
    let Pooling { planes, rows, columns } = pooling;
    let channels = input.ndim().checked_sub(3).filter(|&axis| input.shape()[axis] >= Sliding::CHANNELS);
    if let Some(axis) = channels.filter(|&axis| input.lies_last(axis) && rows.input == input.len_of(-2)) {
        let layout = input.layout_with_last(layout.shape, axis);
        let pool = input.core().arena().alloc(prim::Pool { kind, adjoint: false, pooling, layout });
        let how = channels_last::fused(input, Sliding::Pool(pool));
        return input
            .core()
            .fuse(how, &[input.moved_last(axis).for_kernel()])
            .converted(input.dtype())
            .moved_back(axis);
    }
    // Signals whose channels are adjacent in memory are the columns of an image.
    if (rows.input, rows.taps) == (1, 1) && planes > 0 && input.lies_transposed() {
        let (image, channels) = (input.transpose(-1, -2), input.len_of(-2));
        let across = Slide { input: channels, output: channels, stride: 1, ..rows };
        let mut shape = Dims::from_slice(image.shape());
        shape[image.ndim() - 2] = columns.output;
        let pooling = Pooling { planes: planes / channels, rows: columns, columns: across };
        return pooled(image, kind, (pooling, input.core().dense("a pooling", &shape))).transposed_back();
    }
    let pool = input.core().arena().alloc(prim::Pool { kind, adjoint: false, pooling, layout });
    input.core().apply(Prim::Pool(pool), &[input.for_kernel()]).converted(input.dtype())
}

#[track_caller]
fn max_pool(input: Tensor<'_>, axes: usize, pool: Pool<2>) -> Tensor<'_> {
    pooled(input.expect_real("max_pool"), PoolKind::Max, pool.over("max_pool", axes, input))
}

#[track_caller]
fn avg_pool(input: Tensor<'_>, axes: usize, pool: Pool<2>) -> Tensor<'_> {
    let (pooling, layout) = pool.over("avg_pool", axes, input.expect_real("avg_pool"));
    if [pooling.rows, pooling.columns].iter().all(|slide| slide.taps == slide.input && slide.padding == 0) {
        // A single window would fill one lane of each vector.
        return input.mean_over(Keep(&[-2, -1][2 - axes..]));
    }
    pooled(input, PoolKind::Average { count_padding: pool.count_include_pad }, (pooling, layout))
}

/// `max_pool` or `avg_pool`.
type Pooler = for<'t> fn(Tensor<'t>, usize, Pool<2>) -> Tensor<'t>;

/// Pools one axis, as the rows of images that hold all the later axes in their columns.
#[track_caller]
fn pool_rows<'t>(x: Tensor<'t>, axis: usize, pool: Pool<2>, pooler: Pooler) -> Tensor<'t> {
    let (_site, mut shape) = (x.core().enter_caller(), Dims::from_slice(x.shape()));
    let images = [shape[..axis].iter().product(), shape[axis], shape[axis + 1..].iter().product()];
    let y = pooler(x.reshaped(&images), 2, pool);
    shape[axis] = y.shape()[1];
    y.reshaped(&shape)
}

/// Pools each slice and then across them. So the first of equal maxima wins, and an average's divisors multiply.
#[track_caller]
fn pool_volumes<'t>(op: &str, input: Tensor<'t>, pool: Pool<3>, pooler: Pooler) -> Tensor<'t> {
    let (_site, shape) = (input.core().enter_caller(), input.expect_real(op).shape());
    let Some(&sizes) = shape.last_chunk::<3>() else { panic!("{op} of {shape:?}: it pools the last 3 axes") };
    let (slices, across) = (pool.for_images(), pool.of_axes([Some(0), None]));
    if let Err(rule) = across.slide(0, sizes[0]).and(slices.slide(0, sizes[1])).and(slices.slide(1, sizes[2])) {
        panic!("{op} of {shape:?}: {rule}");
    }
    pool_rows(pooler(input.computable(), 2, slices), shape.len() - 3, across, pooler).converted(input.dtype())
}

/// Window `i` of `m` over `n` elements runs from `⌊i n / m⌋` up to `⌈(i + 1) n / m⌉`. Those of one axis are laid one after
/// another, and a short one repeats its last element.
#[track_caller]
fn adaptive_pool<'t>(op: &str, input: Tensor<'t>, sizes: &[usize], is_max: bool) -> Tensor<'t> {
    let (first, shape, mut x) = (input.first_resized(op, sizes), input.shape(), input.computable());
    for (axis, &m) in (first..shape.len()).zip(sizes).rev().filter(|&(axis, &m)| m != shape[axis]) {
        let n = shape[axis];
        let start = |i: usize| (i as u128 * n as u128 / m as u128) as usize;
        let len = |i: usize| ((i + 1) as u128 * n as u128).div_ceil(m as u128) as usize - start(i);
        let taps = (0..m).map(len).max().expect("there is a window");
        if !n.is_multiple_of(m) {
            x = x.resampled(axis, m * taps, |j| start(j / taps) + (j % taps).min(len(j / taps) - 1));
        }
        x = if !is_max {
            let mut apart = Dims::from_slice(x.shape());
            apart[axis] = taps;
            apart.insert(axis, m);
            let windows = x.reshaped(&apart);
            let is_own = windows.along(axis + 1, &[m, taps], DType::Bool, |j| f64::from(j % taps < len(j / taps)));
            let sums = is_own.typed::<bool>().select(windows, 0.0).sum_over(axis as isize + 1);
            sums / sums.along(axis, &[m], sums.dtype().real(), |i| len(i) as f64)
        } else if axis + 1 == shape.len() {
            x.max_pool1d(taps)
        } else {
            pool_rows(x, axis, Pool::new([taps, 1]), max_pool)
        };
    }
    x.converted(input.dtype())
}

/// The axes of `[batch, channels, ..]` that a global pooling drops.
#[track_caller]
fn spatial_axes(op: &str, x: Tensor<'_>) -> SmallVec<[isize; 8]> {
    let shape = x.shape();
    assert!(
        shape.len() > 2 && !shape[2..].contains(&0),
        "{op} of {shape:?}: it takes [batch, channels, ..] with something to pool"
    );
    (2..shape.len() as isize).collect()
}

#[track_caller]
fn global_max_pool(input: Tensor<'_>) -> Tensor<'_> {
    let first = spatial_axes("global_max_pool", input.expect_real("global_max_pool"))[0];
    let x = input.flatten_from(first).contiguous();
    x.gather(x.ordering("global_max_pool", -1, Some(1), true), -1).squeeze(-1)
}

impl<T: RealNumeric> Var<'_, T> {
    /// [`max_pool2d`](Self::max_pool2d) along the last axis alone.
    #[track_caller]
    pub fn max_pool1d(self, pool: impl Into<Pool<1>>) -> Self {
        self.max_pool(pool.into())
    }

    /// The greatest element of each window over the last two axes: `x.max_pool2d(2)` halves both.
    ///
    /// Of equal elements the first, in row-major order, gets the gradient. Padding never wins, and NaN always does.
    ///
    /// # Panics
    /// If no window fits, or the padding is more than half a window.
    #[track_caller]
    pub fn max_pool2d(self, pool: impl Into<Pool<2>>) -> Self {
        self.max_pool(pool.into())
    }

    /// [`max_pool2d`](Self::max_pool2d) over the last three axes.
    #[track_caller]
    pub fn max_pool3d(self, pool: impl Into<Pool<3>>) -> Self {
        pool_volumes("max_pool3d", self.erased(), pool.into(), max_pool).typed()
    }

    /// Like [`adaptive_avg_pool`](Self::adaptive_avg_pool), with the greatest element of each window. Ties and NaN are
    /// as in [`max_pool2d`](Self::max_pool2d).
    #[track_caller]
    pub fn adaptive_max_pool(self, sizes: impl AsRef<[usize]>) -> Self {
        adaptive_pool("adaptive_max_pool", self.erased().expect_real("adaptive_max_pool"), sizes.as_ref(), true).typed()
    }

    /// [`avg_pool2d`](Self::avg_pool2d) over the last three axes.
    #[track_caller]
    pub fn avg_pool3d(self, pool: impl Into<Pool<3>>) -> Self {
        pool_volumes("avg_pool3d", self.erased(), pool.into(), avg_pool).typed()
    }

    /// [`avg_pool2d`](Self::avg_pool2d) along the last axis alone.
    #[track_caller]
    pub fn avg_pool1d(self, pool: impl Into<Pool<1>>) -> Self {
        self.avg_pool(pool.into())
    }

    /// The mean of each window over the last two axes. What hangs beyond the padding in ceil mode is never counted.
    ///
    /// # Panics
    /// If no window fits, or the padding is more than half a window.
    #[track_caller]
    pub fn avg_pool2d(self, pool: impl Into<Pool<2>>) -> Self {
        self.avg_pool(pool.into())
    }

    #[track_caller]
    pub(crate) fn max_pool<const D: usize>(self, pool: Pool<D>) -> Self {
        max_pool(self.erased(), D, pool.for_images()).typed()
    }

    #[track_caller]
    pub(crate) fn avg_pool<const D: usize>(self, pool: Pool<D>) -> Self {
        avg_pool(self.erased(), D, pool.for_images()).typed()
    }

    /// Takes `[batch, channels, ..]` to the greatest element of each channel, `[batch, channels]`. Of equal elements
    /// the first gets the gradient.
    ///
    /// # Panics
    /// If there is nothing to pool.
    #[track_caller]
    pub fn global_max_pool(self) -> Self {
        global_max_pool(self.erased()).typed()
    }
}

impl<T: Numeric> Var<'_, T> {
    /// Pools the last `sizes.len()` axes to these sizes. Output `i` of `m` is the mean of the inputs from `⌊i n / m⌋` up
    /// to but not including `⌈(i + 1) n / m⌉`.
    ///
    /// # Panics
    /// If there are too few axes, or an old or a new size is 0.
    #[track_caller]
    pub fn adaptive_avg_pool(self, sizes: impl AsRef<[usize]>) -> Self {
        adaptive_pool("adaptive_avg_pool", self.erased(), sizes.as_ref(), false).typed()
    }

    /// Takes `[batch, channels, ..]` to the mean of each channel, `[batch, channels]`.
    ///
    /// # Panics
    /// If there is nothing to pool.
    #[track_caller]
    pub fn global_avg_pool(self) -> Self {
        self.mean_over(&spatial_axes("global_avg_pool", self.erased())[..])
    }
}
