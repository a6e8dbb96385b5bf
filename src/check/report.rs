//! What a check found.

use std::panic::Location;

use crate::num::DType;

/// The outcome of a check, or of one line of it. The order is from best to worst.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Verdict {
    /// The derivatives agree with differences that were sharp enough to tell.
    Pass,
    /// Differences cannot judge the derivatives at this point.
    Inconclusive,
    /// A derivative is wrong.
    Fail,
}

/// Why a verdict is not a pass.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Reason {
    /// A failure: the two numbers differ by more than the error of either explains.
    Mismatch,
    /// A failure: the function is smooth, but its derivative is NaN or infinite.
    DerivativeNotFinite,
    /// A failure: the derivative is right in `f64`, and rounding does not explain the one in the inputs' own type.
    NarrowMismatch,
    /// An input or the function's value is NaN or infinite.
    ValueNotFinite,
    /// The function is not finite on one side of the point, however small the step.
    DomainEdge,
    /// The slopes on the two sides differ.
    Kink,
    /// The function is not continuous.
    Jump,
    /// The error of the differences is too large beside the slope.
    Noise,
    /// Two evaluations at one point gave different values.
    NotRepeatable,
    /// A [`CustomOp`](crate::CustomOp) has no derivative of the order that was asked for.
    NoHigherOrder,
    /// There is no input element or no output element.
    NothingToCheck,
}

impl Reason {
    /// The verdict that it leads to.
    pub fn verdict(self) -> Verdict {
        match self {
            Self::Mismatch | Self::DerivativeNotFinite | Self::NarrowMismatch => Verdict::Fail,
            _ => Verdict::Inconclusive,
        }
    }
}

/// Where a derivative came from.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Mode {
    /// The reverse sweep.
    Reverse,
    /// A Jacobian-vector product.
    Forward,
    /// The caller.
    Claimed,
    /// The reverse sweep in the inputs' own types. It is compared with the one in `f64`, not with differences.
    Narrow,
}

/// One real number in a tensor.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Position {
    /// The element.
    pub index: Vec<usize>,
    /// Whether it is the imaginary part, or `None` in a real tensor.
    pub imaginary: Option<bool>,
}

/// The worst comparison for one input, order and mode.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Finding {
    /// The name of the input or parameter.
    pub input: String,
    /// 1 for a first derivative.
    pub order: usize,
    /// Where `analytic` came from.
    pub mode: Mode,
    /// The outcome of this comparison.
    pub verdict: Verdict,
    /// Why it is not a pass.
    pub reason: Option<Reason>,
    /// The element of the input, or `None` for a direction that moves many.
    pub index: Option<Position>,
    /// The element of the result, or `None` for a weighted sum of them. Above order 1 the result is the gradients of
    /// the order below, flattened and joined.
    pub output: Option<Position>,
    /// The derivative under test.
    pub analytic: f64,
    /// The extrapolated difference, or NaN if there is none.
    pub numeric: f64,
    /// The smallest step that went into `numeric`.
    pub step: f64,
    /// The estimated error of `numeric`.
    pub error: f64,
    /// How far the two numbers may be apart.
    pub tolerance: f64,
    /// The pattern in a failure, if there is one.
    pub cause: Option<Cause>,
    /// The same comparison at every step, largest first, if [`Check::curves`](super::Check::curves) asked for it.
    pub curve: Vec<CurvePoint>,
}

/// A comparison at one step size.
#[derive(Clone, Copy, Debug)]
pub struct CurvePoint {
    /// The step.
    pub step: f64,
    /// The distance of the plain central difference from the derivative under test.
    pub central: f64,
    /// The distance of the extrapolated difference from it.
    pub extrapolated: f64,
    /// The error that the extrapolated difference estimates for itself.
    pub estimate: f64,
}

/// A pattern in a wrong gradient.
#[derive(Clone, Copy, Debug, PartialEq)]
#[non_exhaustive]
pub enum Cause {
    /// It is zero throughout.
    AllZero,
    /// It has the wrong sign.
    Sign,
    /// It is this many times the right one.
    Factor(f64),
    /// It has a conjugate too few, or one too many.
    Conjugate,
    /// It, or the Jacobian, is transposed.
    Transpose,
}

/// The first op on the tape whose pullback is wrong, or the constant at which a gradient is cut off.
#[derive(Clone, Copy, Debug)]
pub struct Culprit {
    /// The op's name.
    pub op: &'static str,
    /// The line that recorded it.
    pub line: &'static Location<'static>,
    /// Whether it is a constant that moves with the input, such as a `detach`.
    pub cuts_gradient: bool,
}

/// A gradient in a narrow type that rounding has taken far from the right one. It is not a failure.
#[derive(Clone, Debug)]
pub struct LostPrecision {
    /// The name of the input or parameter.
    pub input: String,
    /// The narrowest type in the computation.
    pub dtype: DType,
    /// The largest deviation from the `f64` gradient, over that gradient's largest element.
    pub deviation: f64,
}

/// The result of a check. `Display` gives a table.
#[derive(Clone, Debug)]
#[must_use = "a report does nothing until it is read: call `assert_passed`"]
#[non_exhaustive]
pub struct Report {
    /// The worst verdict of any finding.
    pub verdict: Verdict,
    /// Why it is not a pass.
    pub reason: Option<Reason>,
    /// One for each input, order and mode. An order is checked only if those below it passed.
    pub findings: Vec<Finding>,
    /// Where a failure on the tape begins.
    pub culprit: Option<Culprit>,
    /// The inputs whose gradients have lost much of their precision in their own type.
    pub lost_precision: Vec<LostPrecision>,
    /// The precision of the differences: `F64`, unless foreign code computes in less. A pass is then weaker.
    pub precision: DType,
    /// The seed of the directions, the cotangents and the tape's random numbers.
    pub seed: u64,
    /// How many times the function ran.
    pub evaluations: usize,
}

impl Report {
    /// Whether the verdict is a pass. An inconclusive check has not passed.
    pub fn passed(&self) -> bool {
        self.verdict == Verdict::Pass
    }

    /// # Panics
    /// With the table, unless the verdict is a pass.
    #[track_caller]
    pub fn assert_passed(&self) {
        assert!(self.passed(), "{self}");
    }

    /// The first of the findings with the worst verdict.
    pub fn worst(&self) -> Option<&Finding> {
        self.findings.iter().rev().max_by_key(|finding| finding.verdict)
    }
}
