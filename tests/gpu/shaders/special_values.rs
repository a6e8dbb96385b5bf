//! Zeros, infinities and NaN, which a shader's compiler may assume away.

use wengert::prelude::*;
use wengert::{DType, Dynamic};

use crate::accuracy::run;
use crate::rows::{Column, chosen_rows};
use crate::{gpu, read};

const INF: f32 = f32::INFINITY;
const NAN: f32 = f32::NAN;

/// Each part is the same NaN or infinity, or else close beside the finite parts.
fn agrees(got: Complex64, right: Complex64) -> bool {
    let size: f64 = [right.re, right.im].iter().filter(|part| part.is_finite()).map(|part| part.abs()).sum();
    let is_close = |a: f64, b: f64| a == b || (a - b).abs() <= 1e-5 * size || (a.is_nan() && b.is_nan());
    is_close(got.re, right.re) && is_close(got.im, right.im)
}

fn assert_as_on_the_cpu(dtype: DType, numbers: &[Complex64]) {
    let pairs = Vec::from_iter(numbers.iter().flat_map(|&a| numbers.iter().map(move |&b| [a, b])));
    let mut wrong = Vec::new();
    for row in chosen_rows().iter().filter(|row| row.takes(dtype)) {
        let pairs = Vec::from_iter(pairs.iter().step_by(if row.arity() == 1 { numbers.len() } else { 1 }));
        let args: [Column; 2] = [0, 1].map(|i| pairs.iter().map(|pair| pair[i]).collect());
        let [ours, theirs] = [gpu(), Device::cpu()].map(|device| run(&device, row, dtype, &args, false));
        for (result, (ours, theirs)) in ours.iter().zip(&theirs).enumerate() {
            let is_mirrored = |got: f64, right: f64| result == 0 && right == 0.0 && got.to_bits() == (-right).to_bits();
            let differs = |&i: &usize| {
                !agrees(ours[i], theirs[i])
                    || is_mirrored(ours[i].re, theirs[i].re)
                    || is_mirrored(ours[i].im, theirs[i].im)
            };
            wrong.extend((0..ours.len()).filter(differs).take(2).map(|i| {
                format!("{}{:?}, result {result}: {}, not {}", row.name, &pairs[i][..row.arity()], ours[i], theirs[i])
            }));
        }
    }
    assert!(wrong.is_empty(), "{}", wrong.join("\n"));
}

#[test]
fn real_rows_give_what_the_cpu_does() {
    let sizes = [0.0, 0.5, 1.0, 2.0, 3.0, f64::INFINITY, f64::NAN];
    assert_as_on_the_cpu(DType::F32, &Vec::from_iter(sizes.iter().flat_map(|&x| [x.into(), (-x).into()])));
}

#[test]
fn complex_rows_give_what_the_cpu_does() {
    let parts = [0.0, -0.0, 1.0, -2.0, f64::INFINITY, f64::NEG_INFINITY, f64::NAN];
    assert_as_on_the_cpu(
        DType::C32,
        &Vec::from_iter(parts.iter().flat_map(|&re| parts.map(|im| Complex64::new(re, im)))),
    );
}

#[track_caller]
fn assert_gives(x: &[f32], function: impl Fn(Var<'_, f32>) -> Var<'_, f32>, values: &[f32], slopes: &[f32]) {
    let tape = Tape::on(&gpu());
    let x = tape.var(x);
    let y = function(x);
    assert_eq!(format!("{:?}", y.to_vec()), format!("{values:?}"));
    assert_eq!(y.vjp(x, vec![1.0; values.len()]).to_vec(), slopes);
}

#[test]
fn cases_that_fail_on_other_gpus() {
    assert_gives(&[-100.0, 100.0], |x| x.tanh(), &[-1.0, 1.0], &[0.0, 0.0]);
    assert_gives(&[-20.0, 20.0], |x| x.gelu_tanh(), &[0.0, 20.0], &[0.0, 1.0]);
    assert_gives(&[-2.0], |x| x.pow(x.tape().copy([3.0_f32])), &[-8.0], &[12.0]);
    assert_gives(&[NAN], |x| x.relu(), &[NAN], &[1.0]);
    assert_gives(&[NAN, INF, 1.0], |x| x * 0.0, &[NAN, NAN, 0.0], &[0.0; 3]);
    assert_gives(&[INF, 1.0], |x| x - x.detach(), &[NAN, 0.0], &[1.0; 2]);
    assert_gives(&[1e-20], |x| x + 1.0 - 1.0, &[0.0], &[1.0]);
    assert_gives(&[], |x| x.exp(), &[], &[]);
    assert_eq!(Tape::on(&gpu()).var([NAN, INF, 1.0]).is_nan().to_vec(), [true, false, false]);
}

elementwise! {
    Snake(x) = x + x.sin().square();
    Huber(a, b) = {
        let gap = (a - b).abs();
        select(gap.lt(1.0), gap.square() * 0.5, gap - 0.5)
    };
    Quantize(x) = x.round(), slope(y) = y.lit(1.0);
    Squash(z) for complex = z / (z.abs() + 1.0);
    /// What a compiler would simplify, if it took the numbers for real ones.
    Pointless(x) = (x + 1e10 - 1e10) + x * 0.0 + (x + -x) + x / x.real();
    OfConstants(x) = x + (x.lit(1e30).sin() + x.lit(0.0).ln().exp() + x.lit(7.0).rem(2.0));
}

#[test]
fn the_functions_of_users() {
    type Function = for<'t> fn(Var<'t, Dynamic>) -> Var<'t, Dynamic>;
    let functions: [Function; 6] = [
        |x| x.map(Snake),
        |x| x.zip_map(x.flip(0), Huber),
        |x| x.map(Quantize),
        |x| x.complex(x.flip(0)).map(Squash),
        |x| x.map(Pointless),
        |x| x.map(OfConstants),
    ];
    for (number, function) in functions.iter().enumerate() {
        let [ours, theirs] = [gpu(), Device::cpu()].map(|device| {
            let tape = Tape::on(&device);
            let x = tape.var([-7.5, -0.3, 0.0, 0.25, 0.6, 1.5, INF, NAN, 40.0]).dynamic();
            let y = function(x);
            [y, y.vjp(x, y.detach())].map(read).concat()
        });
        assert!(ours.iter().zip(&theirs).all(|(&a, &b)| agrees(a, b)), "function {number}: {ours:?}, not {theirs:?}");
    }
}
