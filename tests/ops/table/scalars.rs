//! One entry for each scalar function. It makes the function a case of this table, a row of `tests/rules` and a
//! benchmark in `benches/rules.rs`.
#![allow(dead_code, unused_imports, reason = "each program that includes the entries uses part of them")]

pub use std::f64::consts::{FRAC_2_SQRT_PI, LN_2, LN_10, PI, SQRT_2};

pub use libm::{cos, cosh, erfc, exp, expm1, hypot, log, log1p, pow, sin, sinh, sqrt, tanh};

pub fn sigmoid(x: f64) -> f64 {
    1.0 / (1.0 + exp(-x))
}

pub fn softplus(x: f64) -> f64 {
    if x > 700.0 { x } else { log1p(exp(x)) }
}

pub fn cdf(x: f64) -> f64 {
    erfc(-x / SQRT_2) / 2.0
}

pub fn gate(x: f64, cubic: f64) -> f64 {
    sqrt(8.0 / PI) * (x + cubic * 0.044715 * x * x * x)
}

/// `x * share`, with its limit where an infinite `x` meets a share of 0.
pub fn gated(x: f64, share: f64) -> f64 {
    if share == 0.0 { 0.0 } else { x * share }
}

pub fn truth(holds: bool) -> f64 {
    holds.into()
}

pub fn sign(x: f64) -> f64 {
    if x == 0.0 { x } else { x.signum() }
}

pub fn unless_it_jumps(a: f64, b: f64, slope: f64) -> f64 {
    if libm::fmod(a, b) == 0.0 && a != 0.0 { f64::NAN } else { slope }
}

/// Hands the entries to `$then!`. One reads
///
/// ```text
/// Type = method(arguments) in (low..high) [notes]: value, each slope => complex value;
/// ```
///
/// The value and the slopes are formulas of `x` and `b` in `f64` that hold over the whole range. The rest is optional:
/// the range of ordinary points (else -2 to 2), the notes of `tests/rules/rows.rs`, and a formula of `z` and `w`.
macro_rules! each_scalar {
    ($then:ident) => {
        $then! { |x, b, z, w|
            Neg = neg(x) [Exact]: -x, -1.0 => -z;
            Add = add(x, b) [Exact]: x + b, 1.0, 1.0 => z + w;
            Sub = sub(x, b) [Exact]: x - b, 1.0, -1.0 => z - w;
            Mul = mul(x, b) [ByModulus]: x * b, b, x => z * w;
            Div = div(x, b) in (0.5..2.0) [ByModulus, FromValue(2)]: x / b, 1.0 / b, -x / b / b => z / w;

            Square = square(x): x * x, 2.0 * x => z * z;
            Recip = recip(x) in (0.5..2.0): 1.0 / x, -1.0 / (x * x) => z.inv();
            Sqrt = sqrt(x) in (0.3..3.0): sqrt(x), 0.5 / sqrt(x.abs()) => z.sqrt();
            Rsqrt = rsqrt(x) in (0.3..3.0): 1.0 / sqrt(x), -0.5 * pow(x, -1.5) => z.sqrt().inv();
            Cbrt = cbrt(x) in (-3.0..-0.3): libm::cbrt(x), 1.0 / (3.0 * libm::cbrt(x * x));
            Exp = exp(x): exp(x), exp(x) => z.exp();
            Exp2 = exp2(x) [ByModulus, FromValue(1)]: libm::exp2(x), libm::exp2(x) * LN_2 => z.expf(2.0);
            Exp10 = exp10(x) in (-1.0..1.0) [ByModulus]: exp(x * LN_10), exp(x * LN_10) * LN_10 => z.expf(10.0);
            ExpM1 = exp_m1(x) [ByModulus]: expm1(x), exp(x) => z.exp() - 1.0;
            Ln = ln(x) in (0.3..3.0): log(x), 1.0 / x => z.ln();
            Log2 = log2(x) in (0.3..3.0): libm::log2(x), 1.0 / (x * LN_2) => z.log(2.0);
            Log10 = log10(x) in (0.3..3.0): libm::log10(x), 1.0 / (x * LN_10) => z.log(10.0);
            Ln1p = ln_1p(x) in (-0.6..2.0) [ByModulus]: log1p(x), 1.0 / (1.0 + x) => (z + 1.0).ln();
            Erf = erf(x) [Conditioned(1)]: libm::erf(x), FRAC_2_SQRT_PI * exp(-x * x);
            Erfc = erfc(x) [Conditioned(0), Conditioned(1)]: erfc(x), -FRAC_2_SQRT_PI * exp(-x * x);

            Sin = sin(x): sin(x), cos(x) => z.sin();
            Cos = cos(x): cos(x), -sin(x) => z.cos();
            Tan = tan(x) in (-1.2..1.2): libm::tan(x), cos(x).powi(-2) => z.tan();
            Asin = asin(x) in (-0.8..0.8): libm::asin(x), 1.0 / sqrt((1.0 - x) * (1.0 + x)) => z.asin();
            Acos = acos(x) in (-0.8..0.8): libm::acos(x), -1.0 / sqrt((1.0 - x) * (1.0 + x)) => z.acos();
            Atan = atan(x) in (0.3..3.0): libm::atan(x), 1.0 / (1.0 + x * x) => z.atan();
            Sinh = sinh(x): sinh(x), cosh(x) => z.sinh();
            Cosh = cosh(x): cosh(x), sinh(x) => z.cosh();
            Tanh = tanh(x) [AbsoluteSlope]: tanh(x), cosh(x).powi(-2) => z.tanh();
            Asinh = asinh(x) in (0.3..3.0): libm::asinh(x), 1.0 / sqrt(x * x + 1.0) => z.asinh();
            Acosh = acosh(x) in (1.3..4.0):
                if x < 1.0 { f64::NAN } else { libm::acosh(x) }, 1.0 / sqrt((x - 1.0) * (x + 1.0)) => z.acosh();
            Atanh = atanh(x) in (-0.7..0.7): libm::atanh(x), 1.0 / ((1.0 - x) * (1.0 + x)) => z.atanh();

            Abs = abs(x): x.abs(), sign(x) => z.norm();
            Abs2 = abs2(x): x * x, 2.0 * x => z.norm_sqr();
            Angle = angle(x) in (0.3..2.0): if x.is_nan() { x } else { PI * truth(x < 0.0) }, 0.0 => z.arg();
            Sign = sign(x) in (-2.0..-0.3): sign(x), 0.0 => z / z.norm();
            Conj = conj(x) [Exact]: x, 1.0 => z.conj();
            Re = real(x) [Exact]: x, 1.0 => z.re;
            Im = imag(x) [Exact]: 0.0, 0.0 => z.im;
            Proj = proj(x) [Exact]: if x.is_infinite() { x.abs() } else { x }, 1.0 => z;
            Floor = floor(x) [Exact]: libm::floor(x), 0.0;
            Ceil = ceil(x) [Exact]: libm::ceil(x), 0.0;
            Round = round(x) [Exact]: libm::rint(x), 0.0;
            Trunc = trunc(x) [Exact]: libm::trunc(x), 0.0;

            Sigmoid = sigmoid(x) [Conditioned(0), AbsoluteSlope]: sigmoid(x), sigmoid(x) * sigmoid(-x);
            LogSigmoid = log_sigmoid(x) [Conditioned(0), Conditioned(1), AnyZero]: -softplus(-x), sigmoid(-x);
            Softplus = softplus(x) [Conditioned(0), Conditioned(1)]: softplus(x), sigmoid(x);
            Relu = relu(x) [Exact, AnyZero]: if x < 0.0 { 0.0 } else { x }, truth(x > 0.0);
            LeakyRelu = leaky_relu(x, b) [Exact]:
                if x > 0.0 { x } else { b * x }, if x > 0.0 { 1.0 } else { b }, x.min(0.0);
            Elu = elu(x, b):
                if x > 0.0 { x } else { b * expm1(x) }, if x > 0.0 { 1.0 } else { b * exp(x) }, expm1(x.min(0.0));
            Gelu = gelu(x) [Conditioned(0), Conditioned(1), AnyZero]:
                gated(x, cdf(x)), cdf(x) + gated(x, exp(-x * x / 2.0)) / sqrt(2.0 * PI);
            GeluTanh = gelu_tanh(x) [Conditioned(0), Conditioned(1), AnyZero]:
                gated(x, sigmoid(gate(x, 1.0))),
                sigmoid(gate(x, 1.0)) + gated(gate(x, 3.0), sigmoid(gate(x, 1.0)) * sigmoid(-gate(x, 1.0)));
            Silu = silu(x) [Conditioned(0), Conditioned(1), AnyZero]:
                gated(x, sigmoid(x)), sigmoid(x) + gated(x, sigmoid(x) * sigmoid(-x));
            Mish = mish(x) [Conditioned(0), Conditioned(1), AnyZero]:
                gated(x, tanh(softplus(x))), tanh(softplus(x)) + gated(x, sigmoid(x) * cosh(softplus(x)).powi(-2));
            HardSigmoid = hard_sigmoid(x) in (-4.0..4.0): (x / 6.0 + 0.5).clamp(0.0, 1.0), truth(x.abs() < 3.0) / 6.0;
            HardSwish = hard_swish(x) in (-4.0..4.0) [AnyZero]:
                gated(x, (x / 6.0 + 0.5).clamp(0.0, 1.0)), if x.abs() < 3.0 { x / 3.0 + 0.5 } else { truth(x > 0.0) };

            Mul0 = mul0(x, b) [Exact, AnyZero]: if x == 0.0 { 0.0 } else { gated(x, b) }, b, x => z * w;
            Pow = pow(x, b) in (0.4..2.0) [ByModulus, FromValue(2)]:
                pow(x, b),
                if x == 0.0 || (x < 0.0 && b.is_infinite()) { f64::NAN } else { b * pow(x, b) / x },
                if x == 0.0 { f64::NAN } else { pow(x, b) * log(x.abs()) } => z.powc(w);
            Atan2 = atan2(x, b) in (-2.0..-0.3): libm::atan2(x, b), b / (x * x + b * b), -x / (x * x + b * b);
            Hypot = hypot(x, b) in (0.3..2.0):
                hypot(x, b), x / hypot(x, b), b / hypot(x, b) => z.norm().hypot(w.norm());
            Rem = rem(x, b) in (0.5..3.0):
                libm::fmod(x, b), unless_it_jumps(x, b, 1.0), unless_it_jumps(x, b, -libm::trunc(x / b));
            Maximum = maximum(x, b) [Exact, AnyZero]:
                if x.is_nan() || b.is_nan() { f64::NAN } else { x.max(b) }, truth(x > b), truth(x <= b);
            Minimum = minimum(x, b) [Exact, AnyZero]:
                if x.is_nan() || b.is_nan() { f64::NAN } else { x.min(b) }, truth(x <= b), truth(x > b);
            LogAddExp = logaddexp(x, b) [Conditioned(0), Conditioned(1), Conditioned(2), AnyZero]:
                if x == b { x + LN_2 } else { x.max(b) + log1p(exp(-(x - b).abs())) },
                if x == b { 0.5 } else { sigmoid(x - b) }, if x == b { 0.5 } else { sigmoid(b - x) };
            // These two have no real form; the references are their real parts.
            Rectangular = complex(x, b) [Exact]: x, 1.0, 0.0 => Complex64::new(z.re, w.re);
            Polar = polar(x, b) in (0.3..3.0) [Exact]:
                x * cos(b), cos(b), -x * sin(b) => Complex64::from_polar(z.re, w.re);
        }
    };
}
pub(crate) use each_scalar;
