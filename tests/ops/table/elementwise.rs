//! Elementwise ops at ordinary points. `tests/rules` covers their accuracy and their edges.

use std::ops::{Add, Div, Mul, Neg, Sub};

use wengert::prelude::*;
use wengert::rules::{self, Domain, Rule};

use super::Case;
use super::reference::{real, zip};
use super::scalars::{each_scalar, sigmoid};

elementwise! {
    Softsign(x) for complex = x / (x.abs() + 1.0);
    Blend(a, b) = a * b.sigmoid() + b.square();
}

macro_rules! scalar_cases {
    (|$x:ident, $b:ident, $z:ident, $w:ident| $(
        $Rule:ident = $method:ident($first:ident $(, $second:ident)?) $(in ($domain:expr))? $([$($note:tt)+])?:
        $value:expr $(, $slope:expr)+ $(=> $complex:expr)?;
    )+) => {
        /// A case for each entry in `scalars`.
        #[allow(unused_variables, clippy::useless_conversion, reason = "not every formula needs all of this")]
        pub fn scalar_cases() -> Vec<Case> {
            use super::scalars::*;
            vec![$({
                let case = Case::new(
                    stringify!($method),
                    [$(stringify!($slope)),+].len(),
                    |inputs| {
                        let &[$first $(, $second)?] = inputs else { panic!("wrong number of inputs") };
                        $first.$method($($second)?)
                    },
                    |inputs| zip(&inputs[0], &inputs[inputs.len() - 1], |$z, $w| {
                        let ($x, $b) = ($z.re, $w.re);
                        Complex64::from(scalar_cases!(@first $($complex,)? $value))
                    }),
                )$(.domain($domain))?;
                let case = if case.bench.len() == 2 { case.broadcasting() } else { case };
                Case { complex: !matches!(rules::$Rule::DOMAIN, Domain::Real | Domain::ToComplex), ..case }
            }),+]
        }
    };
    (@first $first:expr $(, $other:expr)?) => { $first };
}
each_scalar!(scalar_cases);

op_cases! {
    aliased: |x| (x + x) * x - x / (x + 0.0) + x * x, |x| x.mapv(|z| 3.0 * z * z - 1.0), .complex().domain(0.5..2.0);
    constants: |x| (1.0 - x) * 3 + 2.0 / x - 0.5_f32, |x| x.mapv(|z| (1.0 - z) * 3.0 + 2.0 / z - 0.5), .complex().domain(0.5..2.0);
    complex_constants: |x| Complex::new(1.0, 2.0) * x + Complex::new(0.0, 1.0), |x| x * Complex::new(1.0, 2.0) + Complex::I, .complex();
    add_n: |a, b| add_n(&[a, b, a, b.lit(1.0)]), |a, b| a + b + a + Complex::ONE, .complex().broadcasting();
    mul_n: |a, b| mul_n(&[a, b, a]), |a, b| a * b * a, .complex().broadcasting();

    sin_cos: |x| { let (s, c) = x.sin_cos(); s + c * 2.0 }, |x| x.mapv(|z| z.sin() + 2.0 * z.cos()), .complex();

    powi: |x| x.powi(3) + x.powi(-2), |x| x.mapv(|z| z.powi(3) + z.powi(-2)), .complex().domain(-2.0..-0.5);
    powf: |x| x.powf(1.5), |x| x.mapv(|z| z.powf(1.5)), .complex().domain(0.5..2.0);
    mul_add: |a, b| a.mul_add(b, a.sin()).mul_add(0.5, b), |a, b| (a * b + a.mapv(|z| z.sin())) * Complex::from(0.5) + b,
        .complex().broadcasting();
    clamp: |x| x.clamp(-0.51, 1.01), |x| real(x, |x| x.clamp(-0.51, 1.01));

    map: |x| x.map(Softsign), |x| x.mapv(|z| z / (z.norm() + 1.0)), .complex();
    zip_map: |a, b| a.zip_map(b, Blend), |a, b| zip(a, b, |a, b| a * sigmoid(b.re) + b * b), .broadcasting();
    cast: |x| x.cast_to(x.dtype().complex()).exp(), |x| x.mapv(|z| z.exp()), .complex();

    select: |a, b| a.real().lt(b.real()).select(a * a, b), |a, b| zip(a, b, |a, b| if a.re < b.re { a * a } else { b }),
        .complex().broadcasting();
    comparisons: |a, b| ((a.le(b) & a.gt(0.0)) | !(b.ge(-1.0) | a.eq(b) | a.is_nan()) & a.ne(b)).select(a, -b),
        |a, b| zip(a, b, |a, b| if a.re <= b.re && a.re > 0.0 || b.re < -1.0 && a != b { a } else { -b }), .broadcasting();
    masked_fill: |x| x.masked_fill(x.real().gt(0.5), 3.0), |x| x.mapv(|z| if z.re > 0.5 { 3.0.into() } else { z }), .complex();
}
