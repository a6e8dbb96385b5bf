//! The matrix exponential.

use super::matrix::run;
use crate::ops::arrange::join::concat;
use crate::prim::Task;
use crate::tape::Tensor;

#[track_caller]
pub fn expm(a: Tensor<'_>) -> Tensor<'_> {
    run("expm", Task::Expm, &[a.squares("expm")]).rounded_as(a)
}

/// The adjoint of the derivative at `A` is the derivative at `Aᴴ`. The derivative along `E` is the upper right block of
/// the exponential of `[[A, E], [0, A]]`, which gives the next order.
pub fn pullback<'t>(inputs: &[Tensor<'t>], which: usize, g: Tensor<'t>) -> Tensor<'t> {
    let (a, n) = (inputs[0], g.sides()[0]);
    if which + 1 == inputs.len() {
        return run("expm", Task::Expm, &[a.adjoint(), g]);
    }
    let [a, direction] = [a, inputs[1]].map(|x| x.broadcast(g.shape()));
    // The direction is brought to a norm of 1, so that it adds no squarings.
    let size = direction.detach().norm_over([-2, -1]).as_matrices();
    let size = size.gt(0.0).select(size, 1.0);
    let blocks = concat(&[concat(&[a, direction / size], -1), a.pad([[n, 0]])], -2);
    let [above, below] = run("expm", Task::Expm, &[blocks.adjoint(), g.pad([[0, n], [n, 0]])]).split_rows(n);
    (above.split_columns(n)[0] + below.split_columns(n)[1]) * size
}
