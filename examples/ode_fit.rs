//! Fits the four rates of the Lotka-Volterra equations to noisy counts of prey and predators.
//!
//! The solver is plain Rust that knows nothing of derivatives. `active::apply` makes it one op of the loss.

use wengert::num_traits::Float;
use wengert::prelude::*;

/// Both populations at 40 times, by Runge-Kutta steps.
fn populations<T: Float>(rates: &[T]) -> Vec<T> {
    let slope = |[x, y]: [T; 2]| [x * (rates[0] - rates[1] * y), y * (rates[2] * x - rates[3])];
    let moved = |y: [T; 2], slope: [T; 2], time: f64| [0, 1].map(|i| y[i] + slope[i] * T::from(time).unwrap());
    let (mut y, mut all, h) = ([T::one(); 2], Vec::new(), 0.02);
    for _ in 0..40 {
        for _ in 0..5 {
            let k1 = slope(y);
            let k2 = slope(moved(y, k1, h / 2.0));
            let k3 = slope(moved(y, k2, h / 2.0));
            let k4 = slope(moved(y, k3, h));
            y = [(k1, 6.0), (k2, 3.0), (k3, 3.0), (k4, 6.0)].iter().fold(y, |y, &(k, part)| moved(y, k, h / part));
        }
        all.extend(y);
    }
    all
}

fn main() -> Result<(), NotFinite> {
    let (truth, mut random) = ([1.5, 1.0, 1.0, 3.0], Random::new(0));
    let counts: Vec<_> = populations(&truth).iter().map(|count| count.ln() + 0.05 * random.normal()).collect();

    let mut params = Params::new(0);
    let logarithms = params.add("logarithms", &array![0.0, 0.0, 0.0, 0.7]);
    let mut lbfgs = Lbfgs::new();
    while !lbfgs.is_finished() {
        lbfgs.step(&mut params, |tape| {
            active::apply(populations, tape.param(logarithms).exp()).ln().mse(tape.constant(&counts))
        })?;
    }
    println!("rates {:.3} (true {truth:?})", params.get(logarithms).exp());
    Ok(())
}
