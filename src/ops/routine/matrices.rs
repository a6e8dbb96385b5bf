//! The methods of linear algebra. Each works on the last two axes, and the axes before them are batches that broadcast.

use super::features::optional_methods;
#[cfg(feature = "linalg")]
use super::linalg;
use crate::num::Numeric;
use crate::prim::Triangle;
use crate::tape::{Indices, Var};

optional_methods! {
    "linalg", Linalg, <'t, T: Numeric>

    /// The `x` with `self x = b`. A `b` of one axis is a vector, and any other is a matrix of right sides.
    /// Where the matrix is singular, `x` is NaN.
    ///
    /// # Panics
    /// Like all of linear algebra, if the shapes do not fit.
    pub fn solve(self, b: Self) -> Self {
        linalg::solve(self.erased(), b.erased()).0.typed()
    }

    /// [`solve`](Self::solve), and a status for each matrix: 0, or else the position from 1 of the pivot that vanished.
    pub fn solve_with_status(self, b: Self) -> (Self, Indices<'t>) {
        let (x, status) = linalg::solve(self.erased(), b.erased());
        (x.typed(), linalg::status(status))
    }

    /// [`solve`](Self::solve) with one triangle of the matrix. The rest is not read, and its gradient is 0.
    pub fn solve_triangular(self, b: Self, triangle: Triangle) -> Self {
        linalg::solve_triangular(self.erased(), b.erased(), triangle).typed()
    }

    /// The lower triangular `L` with `L Lᴴ = (self + selfᴴ) / 2`. Where that is not positive definite, `L` is NaN.
    pub fn cholesky(self) -> Self {
        linalg::cholesky(self.erased()).0.typed()
    }

    /// [`cholesky`](Self::cholesky), and a status for each matrix: 0, or else the size of its first leading block that is
    /// not positive definite.
    pub fn cholesky_with_status(self) -> (Self, Indices<'t>) {
        let (l, status) = linalg::cholesky(self.erased());
        (l.typed(), linalg::status(status))
    }

    /// [`solve`](Self::solve) with the matrix whose lower [`cholesky`](Self::cholesky) factor this is.
    pub fn cholesky_solve(self, b: Self) -> Self {
        linalg::cholesky_solve(self.erased(), b.erased()).typed()
    }

    /// The inverse, which is NaN where the matrix is singular. To multiply by it, [`solve`](Self::solve) is quicker and
    /// more accurate.
    pub fn inv(self) -> Self {
        linalg::inv(self.erased()).0.typed()
    }

    /// [`inv`](Self::inv), and the status of [`solve_with_status`](Self::solve_with_status).
    pub fn inv_with_status(self) -> (Self, Indices<'t>) {
        let (inverse, status) = linalg::inv(self.erased());
        (inverse.typed(), linalg::status(status))
    }

    /// The determinant. Its derivatives of every order are right at any rank.
    pub fn det(self) -> Self {
        linalg::det(self.erased()).typed()
    }

    /// The sign of the determinant and the logarithm of its modulus, which stay in range where [`det`](Self::det) does
    /// not. For a determinant of 0 they are 0 and `-∞`.
    pub fn slogdet(self) -> (Self, Var<'t, T::Real>) {
        let [sign, logarithm] = linalg::slogdet(self.erased());
        (sign.typed(), logarithm.typed())
    }

    /// `(P, L, U)` with `P L U = self`, by partial pivoting. Of `m` by `n` matrices with `k = min(m, n)`, `P` is a
    /// permutation, `L` is `m` by `k` with ones on its diagonal, and `U` is `k` by `n`.
    pub fn lu(self) -> (Self, Self, Self) {
        linalg::lu(self.erased()).map(Var::typed).into()
    }

    /// The reduced `(Q, R)` with `Q R = self`. The diagonal of `R` is real and not negative.
    pub fn qr(self) -> (Self, Self) {
        linalg::qr(self.erased()).map(Var::typed).into()
    }

    /// The eigenvalues of `(self + selfᴴ) / 2` in ascending order, and the eigenvectors as columns.
    ///
    /// In each vector, the first element whose modulus is within a tenth of the largest is real and positive.
    pub fn eigh(self) -> (Var<'t, T::Real>, Self) {
        let [values, vectors] = linalg::eigh(self.erased());
        (values.typed(), vectors.typed())
    }

    /// The eigenvalues of [`eigh`](Self::eigh) alone.
    pub fn eigvalsh(self) -> Var<'t, T::Real> {
        linalg::eigvalsh(self.erased()).typed()
    }

    /// The reduced `(U, s, Vᴴ)` with `U diag(s) Vᴴ = self`, and `s` in descending order.
    ///
    /// The columns of `U`, or of `V` if the matrix is wide, have the signs that [`eigh`](Self::eigh) would give them.
    pub fn svd(self) -> (Self, Var<'t, T::Real>, Self) {
        let [u, s, vh] = linalg::svd(self.erased());
        (u.typed(), s.typed(), vh.typed())
    }

    /// The singular values of [`svd`](Self::svd) alone.
    pub fn svdvals(self) -> Var<'t, T::Real> {
        linalg::svdvals(self.erased()).typed()
    }

    /// The shortest `x` among those that minimise `|self x - b|`, for any shape and rank. It is
    /// [`pinv`](Self::pinv) times `b`, which is read as by [`solve`](Self::solve).
    pub fn lstsq(self, b: Self) -> Self {
        linalg::lstsq(self.erased(), b.erased()).typed()
    }

    /// The Moore-Penrose inverse. Singular values within the rounding of the largest count as 0, and the derivatives are
    /// those along matrices of the same rank.
    pub fn pinv(self) -> Self {
        linalg::pinv(self.erased()).typed()
    }

    /// The matrix exponential.
    pub fn expm(self) -> Self {
        linalg::expm(self.erased()).typed()
    }
}
