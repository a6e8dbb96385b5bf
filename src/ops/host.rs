//! Ops that run a user's code.

use super::batch::{Mapped, in_turn};
use crate::prim::Value;
use crate::tape::{Core, Host, Nature, Op, Sweep, Tensor};

/// The body of a [`Host`] op.
pub trait Callback {
    fn pullback<'t>(&self, y: Tensor<'t>, g: Tensor<'t>, sweep: &mut Sweep<'t>);

    /// Records the op anew, on other inputs and perhaps another tape.
    fn again<'t>(&self, inputs: &[Tensor<'t>]) -> Tensor<'t>;

    /// Records it for all the examples of a `vmap`.
    fn batched<'t>(&self, inputs: &[&Mapped<'t>]) -> Tensor<'t> {
        in_turn(inputs, &|own| self.again(own))
    }

    /// Records how `y` came about in other ops, if it can.
    fn definition<'t>(&self, _y: Tensor<'t>) -> Option<Tensor<'t>> {
        None
    }
}

/// The body of the op that made `y`, if that runs a user's code.
pub fn callback_of(y: Tensor<'_>) -> Option<&dyn Callback> {
    let Op::Host(host) = y.node().op else { return None };
    Some(&**host.body.downcast_ref::<Box<dyn Callback>>().expect("every body is a callback"))
}

impl Core {
    /// Records an op whose result is `value`. It has a gradient if one of `inputs` has, `unreached` last ones aside.
    #[track_caller]
    pub fn record_callback<'t>(
        &'t self,
        (name, nature): (&'static str, Nature),
        body: impl Callback + 'static,
        (inputs, unreached): (&[Tensor<'t>], usize),
        value: Value<'t>,
    ) -> Tensor<'t> {
        let host = self.keep(Host { name, nature, body: Box::new(Box::new(body) as Box<dyn Callback>) });
        self.record_host(host, inputs, value, inputs[..inputs.len() - unreached].iter().any(|x| !x.is_constant()))
    }
}
