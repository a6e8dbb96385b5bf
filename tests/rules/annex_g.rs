//! The special values of C99 Annex G.

use std::f64::consts::{FRAC_PI_2, FRAC_PI_4, PI};

use wengert::{Complex64, DType};

use crate::measure::on_every_isa;
use crate::rows::row;

const INF: f64 = f64::INFINITY;
const NAN: f64 = f64::NAN;

/// How a function treats `-z`. All of them commute with conjugation.
#[derive(Clone, Copy, PartialEq)]
enum Parity {
    Odd,
    Even,
    Neither,
}

/// Each case is `re im > re im`. `x` is any positive finite number, and `±` marks a sign that is left open.
/// The finite imaginary part 2 has a negative cosine and a positive sine.
#[rustfmt::skip]
const TABLES: [(&str, Parity, &str); 11] = [
    ("exp", Parity::Neither, "0 0 > 1 0, -0 0 > 1 0, x inf > nan nan, -x inf > nan nan, 0 inf > nan nan,
        x nan > nan nan, 0 nan > nan nan, inf 0 > inf 0, -inf 0 > 0 0, -inf 2 > -0 0, inf 2 > -inf inf,
        -inf inf > ±0 ±0, inf inf > ±inf nan, -inf nan > ±0 ±0, inf nan > ±inf nan, nan 0 > nan 0, nan x > nan nan,
        nan inf > nan nan, nan nan > nan nan"),
    ("log", Parity::Neither, "-0 0 > -inf π, 0 0 > -inf 0, x inf > inf π/2, -x inf > inf π/2, 0 inf > inf π/2,
        x nan > nan nan, 0 nan > nan nan, -inf x > inf π, -inf 0 > inf π, inf x > inf 0, -inf inf > inf 3π/4,
        inf inf > inf π/4, inf nan > inf nan, -inf nan > inf nan, nan x > nan nan, nan inf > inf nan,
        nan nan > nan nan, -1 0 > 0 π, 1 0 > 0 0"),
    ("sqrt", Parity::Neither, "0 0 > 0 0, -0 0 > 0 0, x inf > inf inf, -x inf > inf inf, -inf inf > inf inf,
        inf inf > inf inf, nan inf > inf inf, x nan > nan nan, 0 nan > nan nan, -inf x > 0 inf, -inf 0 > 0 inf,
        inf x > inf 0, -inf nan > nan ±inf, inf nan > inf nan, nan x > nan nan, nan 0 > nan nan, nan nan > nan nan,
        -4 0 > 0 2, 4 0 > 2 0"),
    ("acos", Parity::Neither, "0 0 > π/2 -0, -0 0 > π/2 -0, 0 nan > π/2 nan, -0 nan > π/2 nan, x inf > π/2 -inf,
        -x inf > π/2 -inf, 0 inf > π/2 -inf, x nan > nan nan, -inf x > π -inf, inf x > 0 -inf, inf 0 > 0 -inf,
        -inf inf > 3π/4 -inf, inf inf > π/4 -inf, inf nan > nan ±inf, -inf nan > nan ±inf, nan x > nan nan,
        nan 0 > nan nan, nan inf > nan -inf, nan nan > nan nan, 1 0 > 0 -0, -1 0 > π -0, 2 0 > 0 -1.3169579,
        -2 0 > π -1.3169579"),
    ("acosh", Parity::Neither, "0 0 > 0 π/2, -0 0 > 0 π/2, x inf > inf π/2, -x inf > inf π/2, x nan > nan nan,
        0 nan > nan nan, -inf x > inf π, inf x > inf 0, -inf inf > inf 3π/4, inf inf > inf π/4, inf nan > inf nan,
        -inf nan > inf nan, nan x > nan nan, nan inf > inf nan, nan nan > nan nan, 1 0 > 0 0, -1 0 > 0 π,
        -2 0 > 1.3169579 π, 0.5 0 > 0 1.0471976"),
    ("asinh", Parity::Odd, "0 0 > 0 0, x inf > inf π/2, 0 inf > inf π/2, x nan > nan nan, 0 nan > nan nan,
        inf x > inf 0, inf inf > inf π/4, inf nan > inf nan, nan 0 > nan 0, nan x > nan nan, nan inf > ±inf nan,
        nan nan > nan nan, 0 1 > 0 π/2, 0 2 > 1.3169579 π/2"),
    ("atanh", Parity::Odd, "0 0 > 0 0, 0 nan > 0 nan, 1 0 > inf 0, x inf > 0 π/2, 0 inf > 0 π/2, x nan > nan nan,
        inf x > 0 π/2, inf 0 > 0 π/2, inf inf > 0 π/2, inf nan > 0 nan, nan x > nan nan, nan 0 > nan nan,
        nan inf > ±0 π/2, nan nan > nan nan, 2 0 > 0.54930614 π/2"),
    ("cosh", Parity::Even, "0 0 > 1 0, 0 inf > nan ±0, 0 nan > nan ±0, x inf > nan nan, x nan > nan nan,
        inf 0 > inf 0, inf 2 > -inf inf, inf inf > ±inf nan, inf nan > inf nan, nan 0 > nan ±0, nan x > nan nan,
        nan inf > nan nan, nan nan > nan nan"),
    ("sinh", Parity::Odd, "0 0 > 0 0, 0 inf > ±0 nan, 0 nan > ±0 nan, x inf > nan nan, x nan > nan nan,
        inf 0 > inf 0, inf 2 > -inf inf, inf inf > ±inf nan, inf nan > ±inf nan, nan 0 > nan 0, nan x > nan nan,
        nan inf > nan nan, nan nan > nan nan"),
    ("tanh", Parity::Odd, "0 0 > 0 0, x inf > nan nan, 0 inf > nan nan, x nan > nan nan, 0 nan > nan nan,
        inf 0 > 1 0, inf 1 > 1 0, inf 2 > 1 -0, inf inf > 1 ±0, inf nan > 1 ±0, nan 0 > nan 0, nan x > nan nan,
        nan inf > nan nan, nan nan > nan nan"),
    ("proj", Parity::Neither, "inf x > inf 0, -inf x > inf 0, -x inf > inf 0, nan inf > inf 0, -inf nan > inf ±0,
        -1 2 > -1 2, nan 1 > nan 1, -0 0 > -0 0"),
];

/// A number whose sign may be left open.
#[derive(Clone, Copy, Debug)]
struct Part {
    value: f64,
    signed: bool,
}

impl Part {
    fn parse(word: &str, x: f64) -> Self {
        let value = match word.trim_start_matches(['-', '±']) {
            "x" => x,
            "π" => PI,
            "π/2" => FRAC_PI_2,
            "π/4" => FRAC_PI_4,
            "3π/4" => 3.0 * FRAC_PI_4,
            number => number.parse().unwrap(),
        };
        Self { value: if word.starts_with('-') { -value } else { value }, signed: !word.starts_with('±') }
    }

    fn times(self, sign: f64) -> Self {
        Self { value: self.value * sign, ..self }
    }

    fn admits(self, got: f64) -> bool {
        let size = self.value.abs();
        let close = got.abs() == size || (got.abs() / size - 1.0).abs() < 5e-7;
        if size.is_nan() { got.is_nan() } else { close && (!self.signed || got.signum() == self.value.signum()) }
    }
}

/// The parts of an argument, then those of the result.
type Case = [Part; 4];

fn cases(name: &str) -> Vec<Case> {
    let (_, parity, text) = *TABLES.iter().find(|table| table.0 == name).unwrap();
    let mut signs = vec![[1.0; 4], [1.0, -1.0, 1.0, -1.0]];
    if parity != Parity::Neither {
        let flip = if parity == Parity::Odd { -1.0 } else { 1.0 };
        signs.extend([[-1.0, -1.0, flip, flip], [-1.0, 1.0, flip, -flip]]);
    }
    let mut cases = Vec::new();
    for case in text.split(',') {
        let words: Vec<_> = case.split_whitespace().filter(|&word| word != ">").collect();
        for x in [1e-40, 0.5, 1.0, 100.0, 3e38] {
            cases.extend(signs.iter().map(|sign| std::array::from_fn(|i| Part::parse(words[i], x).times(sign[i]))));
        }
    }
    cases
}

fn values(name: &str, args: &[Complex64]) -> [Complex64; 2] {
    let (row, args): (_, Vec<_>) = (row(name), args.iter().map(|&z| vec![z]).collect());
    [DType::C32, DType::C64].map(|dtype| on_every_isa(&row, dtype, &args)[0][0])
}

fn check(name: &str, cases: impl IntoIterator<Item = Case>) {
    for [x, y, re, im] in cases {
        let z = Complex64::new(x.value, y.value);
        for got in values(name, &[z]) {
            assert!(re.admits(got.re) && im.admits(got.im), "{name}({z:?}) is {got:?}, not {re:?}, {im:?}");
        }
    }
}

#[test]
fn the_tabled_functions() {
    for (name, ..) in TABLES {
        check(name, cases(name));
    }
}

/// The standard defines `cos z` as `cosh iz`, and each of the others as `-i f(iz)`.
#[test]
fn the_functions_defined_by_rotation() {
    for name in ["sin", "tan", "asin", "atan"] {
        let rotated = cases(&format!("{name}h")).into_iter();
        check(name, rotated.map(|[x, y, re, im]| [y, x.times(-1.0), im, re.times(-1.0)]));
    }
    check("cos", cases("cosh").into_iter().map(|[x, y, re, im]| [y, x.times(-1.0), re, im]));
}

#[test]
fn abs_and_angle_are_hypot_and_atan2() {
    let parts = [0.0, -0.0, 1.5, -1.5, INF, -INF, NAN];
    let part = |value| Part { value, signed: true };
    for (x, y) in parts.into_iter().flat_map(|x| parts.map(|y| (x, y))) {
        check("abs", [[x, y, libm::hypot(x, y), 0.0].map(part)]);
        check("angle", [[x, y, libm::atan2(y, x), 0.0].map(part)]);
    }
}

#[test]
fn products_and_quotients_keep_their_infinities() {
    let numbers = |parts: &[(f64, f64)]| parts.iter().map(|&(re, im)| Complex64::new(re, im)).collect::<Vec<_>>();
    let infinite = numbers(&[(INF, 0.0), (1.0, -INF), (INF, INF), (-INF, INF), (INF, NAN), (NAN, -INF)]);
    let finite = numbers(&[(1.0, 0.0), (0.0, -2.0), (3.0, 3.0), (-3e38, 3e38), (1e-44, 1e-44)]);
    let zeros = numbers(&[(0.0, 0.0), (-0.0, 0.0), (0.0, -0.0)]);
    let check = |name, left: &[Complex64], right: &[Complex64], holds: fn(Complex64) -> bool| {
        for (&z, &w) in left.iter().flat_map(|z| right.iter().map(move |w| (z, w))) {
            for got in values(name, &[z, w]) {
                assert!(holds(got), "{name}({z}, {w}) is {got}");
            }
        }
    };
    let is_infinite = |z: Complex64| z.re.is_infinite() || z.im.is_infinite();
    let is_zero = |z| z == Complex64::default();
    let nonzero = [finite.clone(), infinite.clone()].concat();
    check("mul", &infinite, &nonzero, is_infinite);
    check("mul", &nonzero, &infinite, is_infinite);
    check("mul", &infinite, &zeros, Complex64::is_nan);
    check("mul0", &infinite, &zeros, is_zero);
    check("div", &infinite, &finite, is_infinite);
    check("div", &nonzero, &zeros, is_infinite);
    check("div", &finite, &infinite, is_zero);
    check("div", &zeros, &nonzero, is_zero);
    check("div", &zeros, &zeros, Complex64::is_nan);
    check("div", &infinite, &infinite, Complex64::is_nan);
    check("recip", &zeros, &zeros, is_infinite);
    check("recip", &infinite, &zeros, is_zero);
}
