//! Ops that steer the sweep, used so that the derivative stays the true one.

use wengert::prelude::*;

op_cases! {
    to_var: |x| x.to_var() * x, |x| x * x, .complex();
    straight_through: |x| (x * x).straight_through(x.square().detach()), |x| x * x, .complex();
    custom_gradient: |x| x.custom_gradient(x.detach().exp(), |_, y, g| g * y.conj()), |x| x.mapv(|z| z.exp()), .complex();
    custom_rule: |a, b| {
        let values = ((a * b).detach(), b.detach().sin());
        let (product, sine) = custom_rule((a, b), values, |(a, b), _, (g, h)| (g * b.conj(), g * a.conj() + h * b.cos().conj()));
        product * sine
    }, |a, b| a * b * b.mapv(|z| z.sin()), .complex();
    implicit_root: |x| implicit_root(x.sqrt(), x, |y, x| y * y - x), |x| x.mapv(|z| z.sqrt()), .domain(0.5..2.0);
    implicit_fixed_point: |x| implicit_fixed_point(x.sqrt(), x, |y, x| (y * 3.0 + x / y) * 0.25), |x| x.mapv(|z| z.sqrt()), .domain(0.5..2.0);
    checkpoint: |a, b| checkpoint([a, b, a], |[a, b, c]| (a * b).sin() * c), |a, b| (a * b).mapv(|z| z.sin()) * a, .complex().broadcasting();
    nested_checkpoint: |x| checkpoint([x], |[x]| checkpoint([x.sin()], |[y]| y * y) + checkpoint([x], |[x]| x)),
        |x| x.mapv(|z| z.sin().powi(2) + z), .complex();
}
