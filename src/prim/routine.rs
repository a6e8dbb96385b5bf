//! The routines: decompositions, solves and Fourier transforms. Only the CPU has their kernels, so a tape on another
//! device brings their inputs to the host.

use super::plain::Form;
use super::value::Value;
use crate::memory::Arena;
use crate::num::DType;
use crate::shape::{Dims, Layout, broadcast_shape};

/// A routine, under the name of the op that it serves.
#[derive(Clone, Copy)]
pub struct Routine {
    pub name: &'static str,
    pub task: Task,
}

/// What a routine computes. Only its first result has a gradient.
///
/// Apart from the FFT, all take and give matrices, over leading axes that broadcast. A vector is one row, and a number is
/// 1 by 1. The inputs that the kernel [reads](Routine::unread) are contiguous, and have the type of the results.
///
/// A *status* is 0, or else the position from 1 of the pivot at which a factorisation failed.
#[derive(Clone, Copy)]
pub enum Task {
    Fft(Fft),
    /// The lower factor of the Hermitian part of a matrix, and a status.
    Cholesky,
    /// Of that factor and its cotangent. Only a sweep in place runs it.
    CholeskyPullback,
    /// Of a matrix, whose triangle is read in this form, and the right sides.
    SolveTriangular(Triangle, Form),
    /// Both factors in one matrix, the order of the input's rows in them, the sign of that order, and a status.
    Lu,
    /// Of a matrix that is read in this form, the right sides, and the results of the matrix's `Lu`.
    Solve(Form),
    /// The cofactors of a matrix, from it and the results of its `Lu`.
    Cofactors,
    /// `Q` above `R`, of a matrix that is not wide.
    Qr,
    /// The vectors, and as a second result the values.
    Vectors(Spectrum),
    /// The values alone.
    Values(Spectrum),
    /// The exponential of a matrix or, with a second input, its derivative in that direction.
    Expm,
    /// A copy of its last input, which has been worked out from the others with no gradient.
    Given(Function),
}

/// Which part of a matrix is read. The rest counts as zero.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Triangle {
    /// The diagonal and what lies below it.
    Lower,
    /// The diagonal and what lies above it.
    Upper,
    /// What lies below the diagonal, which counts as ones.
    UnitLower,
    /// What lies above the diagonal, which counts as ones.
    UnitUpper,
}

#[cfg(feature = "linalg")]
impl Triangle {
    pub(crate) fn is_lower(self) -> bool {
        matches!(self, Self::Lower | Self::UnitLower)
    }

    pub(crate) fn is_unit(self) -> bool {
        matches!(self, Self::UnitLower | Self::UnitUpper)
    }

    pub(crate) fn transposed(self) -> Self {
        [Self::Upper, Self::Lower, Self::UnitUpper, Self::UnitLower][self as usize]
    }
}

#[derive(Clone, Copy, PartialEq)]
pub enum Spectrum {
    /// Of the Hermitian part of a matrix, in ascending order.
    Eigen,
    /// Of a matrix that is not wide, in descending order. The left vectors lie above the right ones.
    Singular,
}

/// What a [`Task::Given`] is, which decides its pullback. Its inputs before the last are listed here.
#[derive(Clone, Copy)]
pub enum Function {
    /// A matrix and the results of its `Lu`, as for the next two.
    Inverse,
    Det,
    /// The logarithm of the determinant, up to a constant imaginary part.
    LogDet,
    /// A matrix, and each direction in which its cofactors have been differentiated.
    CofactorDerivative,
    /// A matrix and its `Vectors`.
    Values(Spectrum),
    /// A matrix.
    PseudoInverse,
    /// A matrix, the right sides, and the matrix's pseudo-inverse.
    LeastSquares,
}

/// The discrete Fourier transform of each row of a contiguous tensor, times a scale.
#[derive(Clone, Copy)]
pub struct Fft {
    /// The samples in a signal. It is not 0.
    pub len: usize,
    /// Whether the exponent is positive, and so the signal is the result.
    pub is_inverse: bool,
    pub scale: f64,
    /// If the signal is real, and so has only half its bins: a further factor for those that have a mirror image.
    pub mirrored: Option<f64>,
}

/// Which direction of a Fourier transform divides by the number of samples `n`, as NumPy's `norm`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum FftNorm {
    /// The inverse does.
    #[default]
    Backward,
    /// Both divide by `√n`, and so keep a signal's length.
    Ortho,
    /// The forward transform does.
    Forward,
}

impl Routine {
    pub fn results(&self) -> usize {
        match self.task {
            Task::Lu => 4,
            Task::Cholesky | Task::Vectors(_) => 2,
            _ => 1,
        }
    }

    /// How many of its first inputs only the pullback needs.
    pub fn unread(&self, inputs: usize) -> usize {
        match self.task {
            Task::Given(_) => inputs - 1,
            Task::Solve(_) | Task::Cofactors => 1,
            _ => 0,
        }
    }

    /// Whether its second input is of right sides, each of which gives one column of the result.
    pub fn is_solve(&self) -> bool {
        matches!(self.task, Task::Solve(_) | Task::SolveTriangular(..))
    }

    /// The axes along which the elements of its result depend on the same ones of its inputs.
    pub fn coupled_axes(&self) -> &'static [isize] {
        match self.task {
            Task::Fft(_) => &[-1],
            _ if self.is_solve() => &[-2],
            _ => &[-2, -1],
        }
    }

    #[track_caller]
    pub(super) fn result<'a>(&self, result: usize, inputs: &[&Value<'a>], arena: &'a Arena) -> (&'a Layout<'a>, DType) {
        let (last, dtype) = (inputs[inputs.len() - 1], inputs[inputs.len() - 1].dtype());
        if let Task::Fft(Fft { len, is_inverse, mirrored, .. }) = self.task {
            let (len, dtype) = match mirrored {
                None => (len, dtype),
                Some(_) if is_inverse => (len, dtype.real()),
                Some(_) => (len / 2 + 1, dtype.complex()),
            };
            let shape: Dims = last.shape()[..last.shape().len() - 1].iter().copied().chain([len]).collect();
            return (arena.dense(self.name, &shape), dtype);
        }
        let sizes = |x: &Value<'_>| Form::PLAIN.last_two(x.shape());
        let [m, n] = sizes(inputs[0]);
        let matrix = match (self.task, result) {
            (Task::Given(_), _) => sizes(last),
            (Task::Solve(_) | Task::SolveTriangular(..), _) => sizes(inputs[1]),
            (Task::Qr | Task::Vectors(Spectrum::Singular), 0) => [m + n, n],
            (Task::Values(_), _) | (Task::Vectors(_), 1) => [1, n],
            (_, 0) => [m, n],
            (Task::Lu, 1) => [1, m],
            _ => [1, 1],
        };
        let wider = |batch: Dims, x: &&Value<'_>| broadcast_shape(&batch, &x.shape()[..x.shape().len() - 2]);
        let mut shape = inputs.iter().try_fold(Dims::new(), wider).expect("the op has checked its shapes");
        shape.extend(matrix);
        (arena.dense(self.name, &shape), dtype)
    }
}
