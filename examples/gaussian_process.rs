//! Gaussian process regression: fits a kernel's length, height and noise by the marginal likelihood, and then predicts.

use wengert::prelude::*;

type V<'t> = Var<'t, f64>;

/// The squared exponential covariance between two sets of points.
fn kernel<'t>(a: V<'t>, b: V<'t>, length: V<'t>, height: V<'t>) -> V<'t> {
    (((a.unsqueeze(1) - b) / length).square() * -0.5).exp() * height.square()
}

/// The Cholesky factor of the covariance of the observations.
fn factor<'t>(x: V<'t>, [length, height, noise]: [V<'t>; 3]) -> V<'t> {
    (kernel(x, x, length, height) + x.tape().eye::<f64>(x.len()) * noise.square()).cholesky()
}

fn main() -> Result<(), NotFinite> {
    let mut random = Random::new(0);
    let x: Vec<_> = (0..100).map(|_| 6.0 * random.uniform()).collect();
    let y: Vec<_> = x.iter().map(|x| (2.0 * x).sin() + 0.1 * random.normal()).collect();

    let mut params = Params::new(0);
    let logarithms = params.zeros::<f64>("logarithms", &[3]);
    let mut adam = Adam::new(0.1);
    for _ in 0..200 {
        adam.step(&mut params, |tape| {
            let l = factor(tape.constant(&x), tape.param(logarithms).exp().chunks(0));
            let whitened = l.solve_triangular(tape.constant(&y), Triangle::Lower);
            whitened.square().sum() / 2 + l.diagonal().ln().sum()
        })?;
    }

    let tape = Tape::with_params(&params);
    let scales @ [length, height, noise] = tape.param(logarithms).exp().chunks(0);
    println!("length {:.2}, height {:.2}, noise {:.3}", length.item(), height.item(), noise.item());
    let (x, y, at) = (tape.constant(&x), tape.constant(&y), tape.linspace(0.0, 7.0, 8));
    let (l, across) = (factor(x, scales), kernel(x, at, length, height));
    let mean = l.cholesky_solve(y).matmul(across);
    let deviation = (height.square() - l.solve_triangular(across, Triangle::Lower).square().sum_over(0)).sqrt();
    println!("   x    mean  deviation   truth");
    for ((x, mean), deviation) in at.to_vec().into_iter().zip(mean.to_vec()).zip(deviation.to_vec()) {
        println!("{x:4.1} {mean:7.3} {deviation:10.3} {:7.3}", (2.0 * x).sin());
    }
    Ok(())
}
