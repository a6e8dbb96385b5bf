//! The arguments that real rows are judged at.

use std::f64::consts::{FRAC_1_SQRT_2, FRAC_PI_2};

use fastrand::Rng;
use wengert::Stored;

use crate::rows::{Column, Row};

pub const SPECIAL: [f64; 9] = [0.0, 0.5, 1.0, 2.0, 3.0, 1e-45, f32::MAX as f64, f64::INFINITY, f64::NAN];

pub fn specials() -> impl Iterator<Item = f64> + Clone {
    SPECIAL.into_iter().flat_map(|x| [x, -x]).map(|x| f32::of(x).into())
}

/// Anywhere in the range, at everyday sizes, or near a zero, a pole, a seam or a threshold.
pub fn point(rng: &mut Rng) -> f64 {
    let landmarks = [0.5, FRAC_1_SQRT_2, 1.0, 1.0, 2.0, 3.0, 9.3, 10.1, 13.2, 38.2, 44.0, 88.0, 127.0, 65536.0];
    let nudge = 1.0 + (rng.f64() - 0.5) * (-24.0 * rng.f64()).exp2();
    let size = match rng.u8(..8) {
        0 | 1 => f32::from_bits(rng.u32(..f32::INFINITY.to_bits())).into(),
        2 => (rng.f64() * 60.0 - 30.0).exp2(),
        3 => rng.f64() * 1.2,
        4 => rng.f64() * 6.0,
        5 => rng.f64() * 110.0,
        6 => rng.choice(landmarks).unwrap() * nudge,
        _ => (rng.f64() * 18.0).exp2().round() * FRAC_PI_2,
    };
    f32::of(if rng.bool() { size } else { -size }).into()
}

fn second_argument(row: &Row, x: f64, rng: &mut Rng) -> f64 {
    let reach = (rng.f64() - 0.5) * if rng.bool() { 8.0 } else { 300.0 / x.abs().log2() };
    let b = match row.name {
        "pow" if x < 0.0 => reach.round(),
        "pow" => reach,
        "elu" => rng.f64(),
        "rem" if rng.bool() => x / f64::from(rng.i32(1..100)),
        _ => point(rng),
    };
    f32::of(b).into()
}

pub fn arguments(row: &Row, count: usize) -> Vec<[f64; 2]> {
    let mut rng = Rng::with_seed(3);
    let mut points: Vec<_> = specials().flat_map(|x| specials().map(move |b| [x, b])).collect();
    points.retain(|[_, alpha]| row.name != "elu" || alpha.abs() < 4.0);
    points.extend((0..count).map(|_| {
        let x = point(&mut rng);
        [x, second_argument(row, x, &mut rng)]
    }));
    points
}

pub fn columns(points: &[[f64; 2]]) -> [Column; 2] {
    [0, 1].map(|i| points.iter().map(|point| point[i].into()).collect())
}
