//! Elementwise ops at ordinary points. `tests/rules` covers their accuracy and their edges.

use std::f64::consts::{FRAC_2_PI, SQRT_2};

use wengert::prelude::*;

use super::reference::{real, zip};

elementwise! {
    Softsign(x) for complex = x / (x.abs() + 1.0);
    Blend(a, b) = a * b.sigmoid() + b.square();
}

fn sigmoid(x: f64) -> f64 {
    1.0 / (1.0 + (-x).exp())
}

fn hard_sigmoid(x: f64) -> f64 {
    (x / 6.0 + 0.5).clamp(0.0, 1.0)
}

op_cases! {
    neg: |x| -x, |x| -x, .complex();
    add: |a, b| a + b, |a, b| a + b, .complex().broadcasting();
    sub: |a, b| a - b, |a, b| a - b, .complex().broadcasting();
    mul: |a, b| a * b, |a, b| a * b, .complex().broadcasting();
    div: |a, b| a / b, |a, b| a / b, .complex().broadcasting().domain(0.5..2.0);
    aliased: |x| (x + x) * x - x / (x + 0.0) + x * x, |x| x.mapv(|z| 3.0 * z * z - 1.0), .complex().domain(0.5..2.0);
    constants: |x| (1.0 - x) * 3 + 2.0 / x - 0.5_f32, |x| x.mapv(|z| (1.0 - z) * 3.0 + 2.0 / z - 0.5), .complex().domain(0.5..2.0);
    complex_constants: |x| Complex::new(1.0, 2.0) * x + Complex::new(0.0, 1.0), |x| x * Complex::new(1.0, 2.0) + Complex::I, .complex();
    add_n: |a, b| add_n(&[a, b, a, b.lit(1.0)]), |a, b| a + b + a + Complex::ONE, .complex().broadcasting();
    mul_n: |a, b| mul_n(&[a, b, a]), |a, b| a * b * a, .complex().broadcasting();
    mul0: |a, b| a.mul0(b), |a, b| a * b, .complex().broadcasting();

    square: |x| x.square(), |x| x * x, .complex();
    recip: |x| x.recip(), |x| x.mapv(|z| z.inv()), .complex().domain(0.5..2.0);
    sqrt: |x| x.sqrt(), |x| x.mapv(|z| z.sqrt()), .complex().domain(0.3..3.0);
    rsqrt: |x| x.rsqrt(), |x| x.mapv(|z| z.sqrt().inv()), .complex().domain(0.3..3.0);
    cbrt: |x| x.cbrt(), |x| real(x, f64::cbrt), .domain(-3.0..-0.3);
    exp: |x| x.exp(), |x| x.mapv(|z| z.exp()), .complex();
    exp2: |x| x.exp2(), |x| x.mapv(|z| z.expf(2.0)), .complex();
    exp10: |x| x.exp10(), |x| x.mapv(|z| z.expf(10.0)), .complex().domain(-1.0..1.0);
    exp_m1: |x| x.exp_m1(), |x| x.mapv(|z| z.exp() - 1.0), .complex();
    ln: |x| x.ln(), |x| x.mapv(|z| z.ln()), .complex().domain(0.3..3.0);
    log2: |x| x.log2(), |x| x.mapv(|z| z.log(2.0)), .complex().domain(0.3..3.0);
    log10: |x| x.log10(), |x| x.mapv(|z| z.log(10.0)), .complex().domain(0.3..3.0);
    ln_1p: |x| x.ln_1p(), |x| x.mapv(|z| (z + 1.0).ln()), .complex().domain(-0.6..2.0);
    erf: |x| x.erf(), |x| real(x, libm::erf);
    erfc: |x| x.erfc(), |x| real(x, libm::erfc);

    sin: |x| x.sin(), |x| x.mapv(|z| z.sin()), .complex();
    cos: |x| x.cos(), |x| x.mapv(|z| z.cos()), .complex();
    sin_cos: |x| { let (s, c) = x.sin_cos(); s + c * 2.0 }, |x| x.mapv(|z| z.sin() + 2.0 * z.cos()), .complex();
    tan: |x| x.tan(), |x| x.mapv(|z| z.tan()), .complex().domain(-1.2..1.2);
    asin: |x| x.asin(), |x| x.mapv(|z| z.asin()), .complex().domain(-0.8..0.8);
    acos: |x| x.acos(), |x| x.mapv(|z| z.acos()), .complex().domain(-0.8..0.8);
    atan: |x| x.atan(), |x| x.mapv(|z| z.atan()), .complex().domain(0.3..3.0);
    sinh: |x| x.sinh(), |x| x.mapv(|z| z.sinh()), .complex();
    cosh: |x| x.cosh(), |x| x.mapv(|z| z.cosh()), .complex();
    tanh: |x| x.tanh(), |x| x.mapv(|z| z.tanh()), .complex();
    asinh: |x| x.asinh(), |x| x.mapv(|z| z.asinh()), .complex().domain(0.3..3.0);
    acosh: |x| x.acosh(), |x| x.mapv(|z| z.acosh()), .complex().domain(1.3..4.0);
    atanh: |x| x.atanh(), |x| x.mapv(|z| z.atanh()), .complex().domain(-0.7..0.7);

    abs: |x| x.abs(), |x| x.mapv(|z| z.norm().into()), .complex();
    abs2: |x| x.abs2(), |x| x.mapv(|z| z.norm_sqr().into()), .complex();
    angle: |x| x.angle(), |x| x.mapv(|z| z.arg().into()), .complex().domain(0.3..2.0);
    sign: |x| x.sign(), |x| x.mapv(|z| z / z.norm()), .complex().domain(-2.0..-0.3);
    conj: |x| x.conj(), |x| x.mapv(|z| z.conj()), .complex();
    real: |x| x.real(), |x| real(x, |x| x), .complex();
    imag: |x| x.imag(), |x| x.mapv(|z| z.im.into()), .complex();
    proj: |x| x.proj(), |x| x.clone(), .complex();
    floor: |x| x.floor(), |x| real(x, f64::floor);
    ceil: |x| x.ceil(), |x| real(x, f64::ceil);
    round: |x| x.round(), |x| real(x, f64::round_ties_even);
    trunc: |x| x.trunc(), |x| real(x, f64::trunc);

    pow: |a, b| a.pow(b), |a, b| zip(a, b, |a, b| a.powc(b)), .complex().broadcasting().domain(0.4..2.0);
    powi: |x| x.powi(3) + x.powi(-2), |x| x.mapv(|z| z.powi(3) + z.powi(-2)), .complex().domain(-2.0..-0.5);
    atan2: |a, b| a.atan2(b), |a, b| zip(a, b, |a, b| a.re.atan2(b.re)), .broadcasting().domain(-2.0..-0.3);
    hypot: |a, b| a.hypot(b), |a, b| zip(a, b, |a, b| a.norm().hypot(b.norm())), .complex().broadcasting().domain(0.3..2.0);
    rem: |a, b| a.rem(b), |a, b| zip(a, b, |a, b| a.re % b.re), .broadcasting().domain(0.5..3.0);
    maximum: |a, b| a.maximum(b), |a, b| zip(a, b, |a, b| a.re.max(b.re)), .broadcasting();
    minimum: |a, b| a.minimum(b), |a, b| zip(a, b, |a, b| a.re.min(b.re)), .broadcasting();
    complex: |a, b| a.complex(b), |a, b| zip(a, b, |a, b| Complex::new(a.re, b.re)), .broadcasting();
    polar: |a, b| a.polar(b), |a, b| zip(a, b, |a, b| Complex::from_polar(a.re, b.re)), .broadcasting().domain(0.3..3.0);
    clamp: |x| x.clamp(-0.51, 1.01), |x| real(x, |x| x.clamp(-0.51, 1.01));

    sigmoid: |x| x.sigmoid(), |x| real(x, sigmoid);
    log_sigmoid: |x| x.log_sigmoid(), |x| real(x, |x| sigmoid(x).ln());
    softplus: |x| x.softplus(), |x| real(x, |x| x.exp().ln_1p());
    relu: |x| x.relu(), |x| real(x, |x| x.max(0.0));
    leaky_relu: |a, b| a.leaky_relu(b), |a, b| zip(a, b, |a, b| if a.re > 0.0 { a } else { a * b }), .broadcasting();
    elu: |a, b| a.elu(b), |a, b| zip(a, b, |a, b| if a.re > 0.0 { a } else { a.re.exp_m1() * b }), .broadcasting();
    gelu: |x| x.gelu(), |x| real(x, |x| x / 2.0 * libm::erfc(-x / SQRT_2));
    gelu_tanh: |x| x.gelu_tanh(), |x| real(x, |x| x / 2.0 * (1.0 + (FRAC_2_PI.sqrt() * (x + 0.044715 * x.powi(3))).tanh()));
    silu: |x| x.silu(), |x| real(x, |x| x * sigmoid(x));
    mish: |x| x.mish(), |x| real(x, |x| x * x.exp().ln_1p().tanh());
    hard_sigmoid: |x| x.hard_sigmoid(), |x| real(x, hard_sigmoid), .domain(-4.0..4.0);
    hard_swish: |x| x.hard_swish(), |x| real(x, |x| x * hard_sigmoid(x)), .domain(-4.0..4.0);

    map: |x| x.map(Softsign), |x| x.mapv(|z| z / (z.norm() + 1.0)), .complex();
    zip_map: |a, b| a.zip_map(b, Blend), |a, b| zip(a, b, |a, b| a * sigmoid(b.re) + b * b), .broadcasting();
    cast: |x| x.cast_to(x.dtype().complex()).exp(), |x| x.mapv(|z| z.exp()), .complex();

    select: |a, b| a.real().lt(b.real()).select(a * a, b), |a, b| zip(a, b, |a, b| if a.re < b.re { a * a } else { b }),
        .complex().broadcasting();
    comparisons: |a, b| ((a.le(b) & a.gt(0.0)) | !(b.ge(-1.0) | a.eq(b) | a.is_nan()) & a.ne(b)).select(a, -b),
        |a, b| zip(a, b, |a, b| if a.re <= b.re && a.re > 0.0 || b.re < -1.0 && a != b { a } else { -b }), .broadcasting();
    masked_fill: |x| x.masked_fill(x.real().gt(0.5), 3.0), |x| x.mapv(|z| if z.re > 0.5 { 3.0.into() } else { z }), .complex();
}
