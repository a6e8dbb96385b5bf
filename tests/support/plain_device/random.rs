//! Random numbers and dropout. A seed must give the same ones on every device.

use std::f64::consts::{FRAC_1_SQRT_2, TAU};

use wengert::seam::{Distribution, Draw};
use wengert::{Complex64, Random};

use super::{Numbers, from_row_major};

fn sequence(seed: &Numbers) -> Random {
    Random::from_key(seed[0].re as u64 | (seed[1].re as u64) << 32)
}

/// The Box-Muller transform, with radii from the first half of the draws and angles from the second.
fn normals(random: &mut Random, count: usize) -> Vec<f64> {
    let radii: Vec<_> = (0..count / 2).map(|_| (-2.0 * (1.0 - random.uniform()).ln()).sqrt()).collect();
    let points: Vec<_> = radii.iter().map(|&radius| Complex64::from_polar(radius, TAU * random.uniform())).collect();
    let odd = (count % 2 == 1).then(|| random.normal());
    points.iter().map(|point| point.re).chain(points.iter().map(|point| point.im)).chain(odd).collect()
}

pub fn draw(draw: &Draw<'_>, seed: &Numbers) -> Numbers {
    let (mut random, is_complex) = (sequence(seed), draw.dtype.is_complex());
    let count = draw.layout.len * if is_complex { 2 } else { 1 };
    let parts: Vec<_> = match draw.distribution {
        Distribution::Uniform { digits } => {
            (0..count).map(|_| (random.bits() >> (64 - digits)) as f64 / (1_u64 << digits) as f64).collect()
        }
        Distribution::Normal if is_complex => normals(&mut random, count).iter().map(|x| x * FRAC_1_SQRT_2).collect(),
        Distribution::Normal => normals(&mut random, count),
    };
    match is_complex {
        true => from_row_major(draw.layout.shape, parts.chunks(2).map(|pair| Complex64::new(pair[0], pair[1]))),
        false => from_row_major(draw.layout.shape, parts.into_iter().map(Complex64::from)),
    }
}

/// Each draw decides two real elements, by its low half and then its high half, or one complex element by its high half.
pub fn dropout(p: f64, x: &Numbers, is_complex: bool, seed: &Numbers) -> Numbers {
    let mut random = Random::new(sequence(seed).bits());
    let halves = std::iter::repeat_with(|| random.bits())
        .flat_map(|bits| [bits as u32, (bits >> 32) as u32].into_iter().skip(is_complex.into()));
    let is_kept = |half: u32| p < 1.0 && half >= (p * 2_f64.powi(32)) as u32;
    let elements = x.iter().zip(halves).map(|(x, half)| if is_kept(half) { x / (1.0 - p) } else { Complex64::ZERO });
    from_row_major(x.shape(), elements)
}
