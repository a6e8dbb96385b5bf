//! Finds the pullback of each op of linear algebra.

use super::{determinant, exponential, factors, least_squares, spectrum, systems};
use crate::prim::{Function, Routine, Task};
use crate::tape::{Mode, Sweep, Tensor};

/// `y` must be [operable](Sweep::operable).
pub fn pull_matrices<'t>(routine: &Routine, y: Tensor<'t>, g: Tensor<'t>, sweep: &mut Sweep<'t>) {
    if routine.is_solve() {
        return systems::pullback(routine, y, g, sweep);
    }
    let (name, inputs) = (routine.name, y.node().inputs);
    for (which, &input) in inputs.iter().enumerate().filter(|(_, input)| !input.is_empty()) {
        let part = match (routine.task, which) {
            _ if !sweep.needs(input) => continue,
            (Task::Expm, _) => exponential::pullback(inputs, which, g),
            (Task::Cofactors, _) => determinant::pull_cofactors(&inputs[..1], which, g),
            (Task::Given(Function::CofactorDerivative), _) => {
                determinant::pull_cofactors(&inputs[..inputs.len() - 1], which, g)
            }
            (Task::Given(Function::LeastSquares), 0 | 1) => least_squares::pull_solution(y, which, g, sweep),
            // The other inputs are only means to an end.
            (_, 1..) => continue,
            (Task::Cholesky, _) => factors::pull_cholesky(y, g, sweep),
            (Task::Lu, _) => factors::pull_lu(y, g, sweep),
            (Task::Qr, _) => factors::pull_qr(y, g, sweep),
            (Task::Vectors(kind), _) => spectrum::pull_vectors(name, kind, y, g, sweep),
            (Task::Values(kind), _) => spectrum::pull_values(kind, spectrum::vectors(name, kind, input), g, sweep),
            (Task::Given(Function::Values(kind)), _) => spectrum::pull_values(kind, inputs[1], g, sweep),
            (Task::Given(Function::Inverse), _) => sweep.times_adjoint(sweep.adjoint_times(y, -g), y),
            (Task::Given(Function::Det), _) => determinant::cofactors(&inputs[..5]).conjugated().chain(g),
            (Task::Given(Function::LogDet), _) => systems::inverse(name, &inputs[..5]).adjoint().chain(g),
            (Task::Given(Function::PseudoInverse), _) => least_squares::pull_inverse(y, g, sweep),
            _ => unreachable!("{name} has no pullback of this kind"),
        };
        let part = part.unless_unused(g, routine.coupled_axes());
        let unknown = match (routine.task, sweep.mode()) {
            (Task::Given(Function::LogDet), Mode::Careful) => determinant::revived(y, g),
            _ => None,
        };
        sweep.pass(input, unknown.map_or(part, |unknown| unknown.select(f64::NAN, part)));
    }
}
