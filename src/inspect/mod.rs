//! Tools to see inside a tape. They read what it holds anyway, so there is no mode to switch on first.
//!
//! | question | tool |
//! | --- | --- |
//! | Where did this NaN or infinity come from? | [`first_not_finite`] |
//! | What was recorded? | [`Graph`], as a Wengert list or as Graphviz |
//! | Where do the time and the memory go? | [`profile`] |
//! | What was fused, and how much memory did it take? | [`plan`] |
//! | Which parameters get no gradient, and why? | [`without_gradient`] |

mod graph;
mod not_finite;
mod plans;
mod profiler;
mod table;
mod unreached;

pub use crate::plan::{PlanStep, PlannedOp};
pub use graph::Graph;
pub use not_finite::{BadElement, NotFinite, first_not_finite};
pub use plans::{Plan, plan};
pub use profiler::{Cost, Profile, ProfileRow, profile};
pub use unreached::{NoGradient, Reason, without_gradient};

use std::collections::HashMap;

use num_complex::Complex64;

use crate::device::cpu::View;
use crate::num::{Stored, with_stored};
use crate::tape::{Core, Tensor};

/// The elements in row-major order, whatever their type.
fn numbers(view: View<'_>) -> Box<dyn Iterator<Item = Complex64> + '_> {
    with_stored!(view.dtype(), T => Box::new(view.array::<T>().into_iter().map(|x| x.widen())))
}

/// A number to five digits, with its imaginary part if it has one.
fn brief(z: Complex64) -> String {
    let real = |x: f64| format!("{:?}", format!("{x:.4e}").parse().unwrap_or(x)).trim_end_matches(".0").to_owned();
    let sign = if z.im < 0.0 { "" } else { "+" };
    if z.im == 0.0 { real(z.re) } else { format!("{}{sign}{}i", real(z.re), real(z.im)) }
}

/// The name of each parameter that the tape has read, by the id of its node.
fn param_names(core: &Core) -> HashMap<u32, &str> {
    core.known_params().filter_map(|(key, x)| Some((x.node().id, core.params()?.name(key)))).collect()
}

impl<'t> Tensor<'t> {
    /// Its inputs, unless it is a variable: to the user, a computation starts at those.
    fn sources(self) -> &'t [Self] {
        if self.is_variable() { &[] } else { self.node().inputs }
    }
}
