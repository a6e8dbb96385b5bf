//! A physics-informed network: solves `u'' + u' + 16.25 u = 0` with `u(0) = 1` and `u'(0) = -0.5`, from the equation alone.

use wengert::prelude::*;

/// The damped oscillation that solves it.
fn exact(t: f32) -> f32 {
    (-0.5 * t).exp() * (4.0 * t).cos()
}

/// Meets both initial conditions whatever the network says.
fn solution<'t>(network: &Mlp, t: Var<'t>) -> Var<'t> {
    1.0 - 0.5 * t + t.tanh().square() * network.forward(t - 1.0)
}

fn main() -> Result<(), NotFinite> {
    let mut params = Params::new(0);
    let network = Mlp::new(&mut params, "network", &[1, 32, 32, 1], Tanh);
    let mut adam = Adam::new(1e-2);
    for step in 0..6000 {
        adam.rate *= 0.9992;
        let residual = adam.step(&mut params, |tape| {
            let t = (tape.uniform::<f32>([64, 1]) * 2.0).to_var();
            let u = solution(&network, t);
            // Each output depends on its own time only, so the gradient of the sum is the slope at each.
            let velocity = u.sum().grad(t);
            let acceleration = velocity.sum().grad(t);
            (acceleration + velocity + 16.25 * u).square().mean()
        })?;
        if step % 1000 == 0 {
            println!("step {step:4}: mean squared residual {residual:.5}");
        }
    }

    let tape = Tape::with_params(&params);
    let times = tape.linspace(0.0, 2.0, 9).unsqueeze(1);
    println!("   t   network     exact");
    for (t, u) in times.to_vec().into_iter().zip(solution(&network, times).to_vec()) {
        println!("{t:4.2} {u:9.4} {:9.4}", exact(t));
    }
    Ok(())
}
