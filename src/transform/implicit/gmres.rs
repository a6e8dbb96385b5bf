//! Solves a linear system from products with its matrix, by restarted GMRES.

/// Multiplies a vector by the matrix.
pub type Product<'a> = &'a mut dyn FnMut(&[f64]) -> Vec<f64>;

/// How many numbers the basis of one cycle may hold, and how many vectors it may have all the same.
const BASIS: (usize, usize) = (1 << 23, 30);
const CYCLES: usize = 200;

fn dot(a: &[f64], b: &[f64]) -> f64 {
    // Eight sums, which the compiler can keep in vectors.
    let ((a, a_rest), (b, b_rest)) = (a.as_chunks::<8>(), b.as_chunks::<8>());
    let sums = a.iter().zip(b).fold([0.0; 8], |sums, (a, b)| std::array::from_fn(|i| sums[i] + a[i] * b[i]));
    sums.iter().sum::<f64>() + a_rest.iter().zip(b_rest).map(|(a, b)| a * b).sum::<f64>()
}

/// It does not overflow or underflow on the way, and is NaN if an element is not finite.
fn norm(a: &[f64]) -> f64 {
    let scale = a.iter().fold(f64::MIN_POSITIVE, |scale, a| a.abs().max(scale));
    scale * a.iter().map(|a| (a / scale).powi(2)).sum::<f64>().sqrt()
}

fn add_scaled(sum: &mut [f64], factor: f64, term: &[f64]) {
    sum.iter_mut().zip(term).for_each(|(sum, term)| *sum += factor * term);
}

/// Adds to `x` the vector of the Krylov space of `residual` that leaves the least of it. The space grows until under
/// `goal` would be left.
fn cycle(product: Product<'_>, x: &mut [f64], residual: &[f64], goal: f64) {
    let length = norm(residual);
    let (mut basis, mut target) = (vec![residual.iter().map(|r| r / length).collect::<Vec<_>>()], vec![length]);
    // Givens rotations keep the projected matrix triangular.
    let (mut columns, mut rotations) = (Vec::<Vec<f64>>::new(), Vec::<(f64, f64)>::new());
    for k in 0..x.len().min((BASIS.0 / x.len()).max(BASIS.1)) {
        let (mut next, mut column) = (product(&basis[k]), Vec::new());
        for vector in &basis {
            let overlap = dot(&next, vector);
            add_scaled(&mut next, -overlap, vector);
            column.push(overlap);
        }
        for (i, &(cos, sin)) in rotations.iter().enumerate() {
            (column[i], column[i + 1]) = (cos * column[i] + sin * column[i + 1], cos * column[i + 1] - sin * column[i]);
        }
        let below = norm(&next);
        let diagonal = column[k].hypot(below);
        if diagonal == 0.0 {
            break;
        }
        let (cos, sin) = (column[k] / diagonal, below / diagonal);
        column[k] = diagonal;
        target.push(-sin * target[k]);
        target[k] *= cos;
        columns.push(column);
        rotations.push((cos, sin));
        if target[k + 1].abs() <= goal || target[k + 1].is_nan() {
            break;
        }
        basis.push(next.iter().map(|next| next / below).collect());
    }
    for (k, column) in columns.iter().enumerate().rev() {
        let weight = target[k] / column[k];
        add_scaled(&mut target[..k], -weight, column);
        add_scaled(x, weight, &basis[k]);
    }
}

/// The solution of `A x = b`, or else the share of `b` that is left unexplained. It is NaN if `A` or `b` is not finite.
///
/// `with_matrix` lends the products for one cycle, which are good to about `epsilon`.
pub fn solve(with_matrix: impl Fn(&mut dyn FnMut(Product<'_>)), b: &[f64], epsilon: f64) -> Result<Vec<f64>, f64> {
    let (mut x, mut residual, whole) = (vec![0.0; b.len()], b.to_vec(), norm(b));
    let (mut left, goal, acceptable) = (whole, 8.0 * epsilon * whole, epsilon.sqrt() * whole);
    for _ in 0..CYCLES {
        if left <= goal || left.is_nan() {
            break;
        }
        // One cycle cannot get below the rounding of its own basis, so it leaves half the digits to the next.
        with_matrix(&mut |product| {
            cycle(product, &mut x, &residual, goal.max(left * epsilon.sqrt() / 8.0));
            residual = b.iter().zip(product(&x)).map(|(b, explained)| b - explained).collect();
        });
        let before = std::mem::replace(&mut left, norm(&residual));
        if left > before * if left <= acceptable { 0.25 } else { 0.99 } {
            break;
        }
    }
    match left {
        _ if left.is_nan() => Ok(vec![f64::NAN; b.len()]),
        _ if left <= acceptable => Ok(x),
        _ => Err(left / whole),
    }
}
