//! Square systems of equations.

use smallvec::SmallVec;

use super::matrix::{System, given, run};
use crate::prim::{Form, Function, Routine, Task, Triangle};
use crate::tape::{Sweep, Tensor};

/// The matrices, and the results of their [`Task::Lu`] with no gradient.
pub fn factored<'t>(name: &'static str, a: Tensor<'t>) -> [Tensor<'t>; 5] {
    let lu = run(name, Task::Lu, &[a.detach()]);
    [a, lu, lu.result(1), lu.result(2), lu.result(3)]
}

fn solve_factored<'t>(name: &'static str, factored: &[Tensor<'t>], b: Tensor<'t>) -> Tensor<'t> {
    let mut inputs = SmallVec::<[_; 6]>::from_slice(factored);
    inputs.insert(1, b);
    run(name, Task::Solve(Form::PLAIN), &inputs)
}

/// The solution and the status.
#[track_caller]
pub fn solve<'t>(a: Tensor<'t>, b: Tensor<'t>) -> (Tensor<'t>, Tensor<'t>) {
    let system = System::new("solve", a, b);
    let factored = factored("solve", system.a.squares("solve"));
    (system.answer(solve_factored("solve", &factored, system.b)), factored[4])
}

/// The inverse and the status.
#[track_caller]
pub fn inv(a: Tensor<'_>) -> (Tensor<'_>, Tensor<'_>) {
    let factored = factored("inv", a.squares("inv"));
    (inverse("inv", &factored).rounded_as(a), factored[4])
}

/// Of matrices that have been [`factored`].
pub fn inverse<'t>(name: &'static str, factored: &[Tensor<'t>]) -> Tensor<'t> {
    let (a, mut fixed) = (factored[0], SmallVec::<[_; 5]>::from_slice(factored));
    fixed[0] = a.detach();
    given(name, Function::Inverse, &[a], solve_factored(name, &fixed, a.diagonal_like(a.sides(), 1.0)))
}

/// Solves with a triangle of `a`, which is read in this form.
pub fn triangular<'t>(name: &'static str, a: Tensor<'t>, part: Triangle, form: Form, b: Tensor<'t>) -> Tensor<'t> {
    match Some(a).filter(|a| !a.layout().contiguous).map(|a| a.transpose(-1, -2)) {
        Some(stored) if stored.layout().contiguous => {
            run(name, Task::SolveTriangular(part.transposed(), form.then(Form::TRANSPOSE)), &[stored, b])
        }
        _ => run(name, Task::SolveTriangular(part, form), &[a, b]),
    }
}

#[track_caller]
pub fn solve_triangular<'t>(a: Tensor<'t>, b: Tensor<'t>, part: Triangle) -> Tensor<'t> {
    let name = "solve_triangular";
    let system = System::new(name, a, b);
    system.answer(triangular(name, system.a.squares(name), part, Form::PLAIN, system.b))
}

#[track_caller]
pub fn cholesky_solve<'t>(l: Tensor<'t>, b: Tensor<'t>) -> Tensor<'t> {
    let name = "cholesky_solve";
    let system = System::new(name, l, b);
    let halfway = triangular(name, system.a.squares(name), Triangle::Lower, Form::PLAIN, system.b);
    system.answer(triangular(name, system.a, Triangle::Lower, Form::ADJOINT, halfway))
}

/// The right sides get the solution of the adjoint system, and the matrix, as it is read, minus that times `xᴴ`.
pub fn pullback<'t>(routine: &Routine, x: Tensor<'t>, g: Tensor<'t>, sweep: &mut Sweep<'t>) {
    let (task, form, part) = match routine.task {
        Task::Solve(form) => (Task::Solve(form.then(Form::ADJOINT)), form, None),
        Task::SolveTriangular(part, form) => (Task::SolveTriangular(part, form.then(Form::ADJOINT)), form, Some(part)),
        _ => unreachable!("{} is no solve", routine.name),
    };
    let mut inputs = SmallVec::<[_; 6]>::from_slice(x.node().inputs);
    let (a, b) = (inputs[0], std::mem::replace(&mut inputs[1], g));
    let by_b = run(routine.name, task, &inputs).unless_unused(g, routine.coupled_axes());
    sweep.pass(b, by_b);
    if sweep.needs(a) {
        let mut factors = [(-by_b, form), (x, Form::ADJOINT.then(form))];
        factors.rotate_left(usize::from(form.transpose));
        let whole = sweep.product(factors.map(|(factor, _)| factor), factors.map(|(_, form)| form));
        let within = |part: Triangle| match isize::from(part.is_unit()) {
            offset if part.is_lower() => whole.tril(-offset),
            offset => whole.triu(offset),
        };
        sweep.pass(a, part.map_or(whole, within));
    }
}
