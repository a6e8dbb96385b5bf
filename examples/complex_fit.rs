//! Fits the pole and the residue of a resonance, `r / (iω - p)`, to a noisy frequency response.

use wengert::prelude::*;

fn response<'t>(omega: Var<'t, f64>, pole: Var<'t, Complex64>, residue: Var<'t, Complex64>) -> Var<'t, Complex64> {
    residue / (omega * Complex64::I - pole)
}

fn main() -> Result<(), NotFinite> {
    let (true_pole, true_residue) = (Complex::new(-0.3, 2.0), Complex::new(0.8, -0.5));
    let data = Tape::new();
    data.set_seed(0);
    let omega = data.linspace(0.0, 4.0, 200);
    let noise = data.normal::<Complex64>([200]) * 0.02;
    let measured = response(omega, data.constant(true_pole), data.constant(true_residue)) + noise;

    let mut params = Params::new(0);
    let pole = params.add("pole", &array![Complex::new(-1.0, 1.0)]);
    let residue = params.add("residue", &array![Complex64::ONE]);
    let mut adam = Adam::new(0.02);
    for _ in 0..1000 {
        adam.step(&mut params, |tape| {
            response(tape.constant(omega), tape.param(pole), tape.param(residue)).mse(tape.constant(measured))
        })?;
    }
    println!("pole    {:.3} (true {true_pole})", params.get(pole).item());
    println!("residue {:.3} (true {true_residue})", params.get(residue).item());
    Ok(())
}
