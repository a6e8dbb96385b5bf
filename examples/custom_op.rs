//! Two ways to add an op: an elementwise formula, and a tensor op with its own pullback.

use wengert::prelude::*;

elementwise! {
    /// Vectorized forward and backward, to any order, with no derivative written.
    Snake(x) = x + x.sin().square();
}

/// Solves `L x = b` for a lower triangular `L`, by substitution.
struct SolveLower;

fn substitute(matrix: &ArrayViewD<'_, f64>, mut x: ArrayD<f64>) -> ArrayD<f64> {
    for row in 0..x.len() {
        let known: f64 = (0..row).map(|column| matrix[[row, column]] * x[column]).sum();
        x[row] = (x[row] - known) / matrix[[row, row]];
    }
    x
}

impl CustomOp<f64> for SolveLower {
    fn forward(&self, inputs: &[ArrayViewD<'_, f64>]) -> ArrayD<f64> {
        substitute(&inputs[0], inputs[1].to_owned())
    }

    /// `b` gets `L⁻ᵀ g`, and `L` gets minus the outer product of that with `x`.
    fn pullback(
        &self,
        inputs: &[ArrayViewD<'_, f64>],
        x: ArrayViewD<'_, f64>,
        g: ArrayViewD<'_, f64>,
    ) -> Vec<ArrayD<f64>> {
        // Read backwards, the transpose is lower triangular too.
        let backwards = inputs[0].t().slice_move(s![..;-1, ..;-1]).into_dyn();
        let by_b = substitute(&backwards, g.slice(s![..;-1]).to_owned().into_dyn()).slice_move(s![..;-1]);
        let by_matrix =
            ArrayD::from_shape_fn(inputs[0].shape(), |at| if at[1] <= at[0] { -by_b[at[0]] * x[at[1]] } else { 0.0 });
        vec![by_matrix, by_b.into_dyn()]
    }
}

fn main() {
    let (matrix, b) = (array![[2.0, 0.0], [1.0, 4.0]], array![1.0, 3.0]);
    let tape = Tape::new();
    let (matrix_var, b_var) = (tape.var(&matrix), tape.var(&b));
    let loss = custom(SolveLower, &[matrix_var, b_var]).map(Snake).sum();
    let grads = loss.backward();
    println!("loss {:.4}\nby the matrix\n{:.4}\nby b\n{:.4}", loss.item(), grads.wrt(matrix_var), grads.wrt(b_var));

    // A pullback written by hand deserves a check.
    gradcheck(|matrix| custom(SolveLower, &[matrix, matrix.tape().copy(&b)]).map(Snake), &matrix).assert_passed();
    gradcheck(|b| custom(SolveLower, &[b.tape().copy(&matrix), b]).map(Snake), &b).assert_passed();
    println!("both gradients agree with finite differences");
}
