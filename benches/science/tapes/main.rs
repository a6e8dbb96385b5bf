//! Other crates' scalar tapes on the problems of `../scalars.rs`. Each keeps its tape's memory, if it offers a way to.

use std::hint::black_box;
use std::ops::{Add, Div, Mul, Neg, Sub};

use aad::{Tape, Variable};
use xad_rs::{AReal, math};

#[path = "../scalars.rs"]
mod scalars;
#[path = "../../wide/timing.rs"]
mod timing;

/// The part of `num_traits::Float` that the problems use. These crates do not implement that trait.
trait Float:
    Copy
    + PartialOrd
    + Neg<Output = Self>
    + Add<Output = Self>
    + Sub<Output = Self>
    + Mul<Output = Self>
    + Div<Output = Self>
{
    fn from(number: f64) -> Option<Self>;
    fn abs(self) -> Self;
    fn sqrt(self) -> Self;
    fn exp(self) -> Self;
    fn ln(self) -> Self;
    fn tanh(self) -> Self;
    /// The exponent is a constant.
    fn powf(self, exponent: Self) -> Self;

    fn max(self, other: Self) -> Self {
        if self > other { self } else { other }
    }

    fn min(self, other: Self) -> Self {
        if self <= other { self } else { other }
    }
}

macro_rules! floats {
    ($($Type:ty, $constant:expr, $power:expr, |$x:ident| [$($name:ident = $body:expr),*];)*) => {$(
        impl Float for $Type {
            #[inline(always)]
            fn from(number: f64) -> Option<Self> {
                Some($constant(number))
            }
            #[inline(always)]
            fn powf(self, exponent: Self) -> Self {
                $power(self, exponent)
            }
            $(
                #[inline(always)]
                fn $name(self) -> Self {
                    let $x = self;
                    $body
                }
            )*
        }
    )*};
}
floats! {
    f64, |x| x, f64::powf, |x| [abs = x.abs(), sqrt = x.sqrt(), exp = x.exp(), ln = x.ln(), tanh = x.tanh()];
    Variable<'_, f64>, Variable::constant, |x: Self, p: Self| x.powf(p.value()),
        |x| [abs = x.abs(), sqrt = x.sqrt(), exp = x.exp(), ln = x.ln(), tanh = x.tanh()];
    AReal<f64>, AReal::new, |x: Self, p: Self| math::ad::powf(&x, p.value()), |x| [
        abs = math::ad::abs(&x), sqrt = math::ad::sqrt(&x), exp = math::ad::exp(&x), ln = math::ad::ln(&x),
        tanh = math::ad::tanh(&x)
    ];
}

fn main() {
    for (name, problem, point) in scalars::Problem::all() {
        let plain = timing::best_time(0.2, &mut || _ = black_box(problem.at(black_box(&point))));
        let report = |engine: &str, gradient: &mut dyn FnMut() -> Vec<f64>| {
            let seconds = timing::best_time(0.2, &mut || _ = black_box(gradient()));
            println!("{engine} {name} {plain} {seconds} {}", gradient().iter().map(|slope| slope.abs()).sum::<f64>());
        };
        report("aad", &mut || {
            let tape = Tape::new();
            let x: Vec<_> = tape.create_variables_iter(black_box(&point)).collect();
            let gradients = problem.at(&x).compute_gradients().unwrap();
            x.iter().map(|x| gradients.get_gradient(x).unwrap()).collect()
        });
        let mut tape = xad_rs::Tape::new(true);
        report("xad-rs", &mut || xad_rs::compute_gradient_rev_with(&mut tape, black_box(&point), |x| problem.at(x)).1);
    }
}
