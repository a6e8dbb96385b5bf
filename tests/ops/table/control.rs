//! Ops that steer the sweep, used so that the derivative stays the true one.

use wengert::prelude::*;

op_cases! {
    to_var: |x| x.to_var() * x, |x| x * x, .complex();
    straight_through: |x| (x * x).straight_through(x.square().detach()), |x| x * x, .complex();
    custom_gradient: |x| x.custom_gradient(x.detach().exp(), |_, y, g| g * y.conj()), |x| x.mapv(|z| z.exp()), .complex();
    checkpoint: |a, b| checkpoint([a, b, a], |[a, b, c]| (a * b).sin() * c), |a, b| (a * b).mapv(|z| z.sin()) * a, .complex().broadcasting();
    nested_checkpoint: |x| checkpoint([x], |[x]| checkpoint([x.sin()], |[y]| y * y) + checkpoint([x], |[x]| x)),
        |x| x.mapv(|z| z.sin().powi(2) + z), .complex();
}
