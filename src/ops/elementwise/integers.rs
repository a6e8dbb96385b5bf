//! Arithmetic on indices. It is done in floats, in the range where those are exact.

use std::ptr;

use ndarray::{AsArray, Dimension};

use super::map::map;
use crate::num::{Arithmetic, DType, Kind, Numeric, RealNumeric};
use crate::rules::{Div, Functors, Rule};
use crate::shape::broadcast_shape;
use crate::tape::{Indices, Tape, Tensor};

/// A kind with `+ - * /` and `cumsum`: a [`Numeric`] one, or `usize`.
///
/// Indices divide and round down, and also have `%`. A result that is negative or too large to be exact becomes
/// `usize::MAX`, and stays that in further arithmetic, so any op that takes it as an index panics. Indices are exact
/// below 2⁵³ on the CPU. On a GPU they are exact below 2²², and the invalid result may read as another huge number.
#[diagnostic::on_unimplemented(
    message = "tensors of `{Self}` have no arithmetic",
    note = "convert a mask to numbers with `.cast()`"
)]
pub trait Summable: Kind {
    #[doc(hidden)]
    const IS_INDEX: bool = false;
}

impl<T: Numeric> Summable for T {}
impl Summable for usize {
    const IS_INDEX: bool = true;
}

/// A kind with `<`: a [`RealNumeric`] one, or `usize`.
pub trait Ordered: Kind {}

impl<T: RealNumeric> Ordered for T {}
impl Ordered for usize {}

impl<'t> Tensor<'t> {
    /// The widest floats of its device, and the bound below which they count and divide whole numbers without fail.
    pub(crate) fn counting_type(self) -> (DType, f64) {
        if self.core().is_on_cpu() { (DType::F64, (1_u64 << 53) as f64) } else { (DType::F32, (1 << 22).into()) }
    }

    /// Applies `work` to indices as floats, and rounds the result down.
    #[track_caller]
    pub(crate) fn on_indices<const N: usize>(x: [Self; N], work: impl FnOnce([Self; N]) -> Self) -> Self {
        let (dtype, bound) = x[0].counting_type();
        let (_site, x) = (x[0].core().enter_caller(), x.map(|x| x.converted(dtype)));
        let y = work(x);
        let is_valid = x.iter().fold(y.ge(0.0) & y.lt(bound), |is_valid, x| is_valid & x.lt(bound));
        is_valid.select(y, BEYOND_EVERY_INDEX).converted(DType::Index)
    }
}

const BEYOND_EVERY_INDEX: f64 = 1e30;

/// A GPU's quotient may be off in its last bits, so it is rounded to the nearest and then corrected.
#[track_caller]
fn quotient<'t>([a, b]: [Tensor<'t>; 2]) -> Tensor<'t> {
    let nearest = (a / b).round();
    Tensor::select((nearest * b).gt(a), nearest - 1.0, nearest)
}

#[track_caller]
pub fn arithmetic<'t>(row: &'static Functors, x: [Tensor<'t>; 2]) -> Tensor<'t> {
    expect_broadcast(row.name, x);
    Tensor::on_indices(x, |x| if ptr::eq(row, &**Div::functors()) { quotient(x) } else { map(row, &x) })
}

#[track_caller]
pub fn remainder<'t>(x: [Tensor<'t>; 2]) -> Tensor<'t> {
    expect_broadcast("rem", x);
    Tensor::on_indices(x, |[a, b]| b.gt(0.0).select(a - quotient([a, b]) * b, -1.0))
}

/// A panic within a closure would lose the caller's line.
#[track_caller]
fn expect_broadcast(op: &str, [a, b]: [Tensor<'_>; 2]) {
    let (a, b) = (a.shape(), b.shape());
    assert!(broadcast_shape(a, b).is_some(), "{op} of {a:?} and {b:?}: the shapes do not broadcast");
}

impl Tape<'_> {
    /// Indices from integers of any type, such as a tokenizer's `i64` or `u32`, in an array or a slice.
    ///
    /// A negative one becomes `usize::MAX`, which no op takes as an index. For PyTorch's label -100, tell the loss to
    /// [ignore](crate::nn::CrossEntropy::ignoring) that.
    #[track_caller]
    pub fn indices<'a, I: Copy + TryInto<usize> + 'a, D: Dimension>(
        &self,
        integers: impl AsArray<'a, I, D>,
    ) -> Indices<'_> {
        self.copy(&integers.into().map(|&integer| integer.try_into().unwrap_or(usize::MAX)))
    }
}
