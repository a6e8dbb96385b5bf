//! Ops whose intermediate results leave the range of their type, though their own do not.

use wengert::Isa;
use wengert::prelude::*;

/// Each must be within `tolerance` of what is expected, in units of the largest of those.
#[track_caller]
fn assert_close(found: Var<'_, f32>, expected: &[f64], tolerance: f64, what: &str) {
    let (found, largest) = (found.to_vec(), expected.iter().fold(0.0, |largest: f64, x| largest.max(x.abs())));
    let is_close = |(&found, expected): (&f32, &f64)| (f64::from(found) - expected).abs() <= tolerance * largest;
    assert!(
        found.len() == expected.len() && found.iter().zip(expected).all(is_close),
        "{what}: {found:?}, not {expected:?}"
    );
}

const NORMS: [&str; 4] = ["layer", "rms", "batch", "group"];

fn normalised<'t, T: RealElement>(kind: &str, x: Var<'t, T>, eps: f64) -> Var<'t, T> {
    match kind {
        "layer" => x.layer_norm(None, None, eps),
        "rms" => x.rms_norm(None, eps),
        "batch" => x.reshape([-1, 1]).batch_norm(None, None, None, eps).flatten(),
        _ => x.reshape([1, -1, 1]).group_norm(1, None, None, eps).flatten(),
    }
}

#[test]
fn norms_and_their_derivatives_are_right_at_any_scale() {
    const ROW: [f64; 3] = [1.0, -1.0, 3.0];
    const G: [f64; 3] = [4e-3, -1e-3, -2e-3];
    let scales = [(1e19, 1e-5), (1e30, 1e-5), (1e17, 1e-5), (1e14, 1e-5), (1e9, 1e-5), (1e-22, 0.0), (1e-30, 1e-60)];
    for (kind, (scale, eps)) in NORMS.into_iter().flat_map(|kind| scales.map(|scale| (kind, scale))) {
        let centre = |x: [f64; 3]| x.map(|each| if kind == "rms" { each } else { each - x.iter().sum::<f64>() / 3.0 });
        let mean_product = |a: [f64; 3], b: [f64; 3]| (0..3).map(|i| a[i] * b[i]).sum::<f64>() / 3.0;
        let offsets = centre(ROW.map(|x| x * scale));
        let deviation = (mean_product(offsets, offsets) + eps).sqrt();
        let y = offsets.map(|offset| offset / deviation);
        let slopes = [0, 1, 2].map(|i| (centre(G)[i] - y[i] * mean_product(G, y)) / deviation);

        let (tape, what) = (Tape::new(), format!("{kind} norm at {scale:e}"));
        let x = tape.var(ROW.map(|x| (x * scale) as f32));
        let found = normalised(kind, x, eps);
        assert_close(found, &y, 1e-6, &what);
        let loss = found.dot(tape.constant(G.map(|g| g as f32)));
        assert_close(loss.backward().of(x), &slopes, 1e-5, &what);
        assert_close(loss.grad(x), &slopes, 1e-5, &what);
        if (1e9..1e18).contains(&scale) {
            let wide = tape.var(ROW.map(|x| x * scale));
            let expected = normalised(kind, wide, eps).dot(tape.constant(G)).hessian(wide).to_vec();
            assert_close(loss.hessian(x), &expected, 1e-4, &what);
        }
    }
    for kind in NORMS {
        let tape = Tape::new();
        let [huge, plain] = [1e200, 1.0].map(|scale| normalised(kind, tape.var(ROW.map(|x| x * scale)), 0.0));
        assert!((huge - plain).abs().max().item() < 1e-15, "{kind}");
    }
}

#[test]
fn a_zero_makes_a_product_zero_however_large_the_rest() {
    let tape = Tape::new();
    for x in
        [(0..64).map(|i| i as f32).collect(), vec![0.0, 1e30, 1e30, 1e30], (0..400).rev().map(|i| i as f32).collect()]
    {
        let x = tape.var(x);
        assert_eq!(x.prod().item(), 0.0);
        assert_eq!(x.cumprod(0).to_vec().last(), Some(&0.0));
        assert_eq!(x.cast::<Complex32>().prod().item(), Complex32::ZERO);
        assert_eq!(x.cast::<bf16>().prod().item(), bf16::ZERO);
    }
}

/// Powers of two, times 1.25 in three places, in an order whose partial products overflow, vanish or turn subnormal.
#[test]
fn products_survive_their_partial_results() {
    fn check<T: RealElement>(most: i32, random: &mut Random) {
        let half: Vec<_> =
            (0..2 + random.below(70)).map(|_| most / 2 + random.below(most as usize / 2) as i32).collect();
        let mut powers: Vec<_> = half.iter().map(|power| -power).chain(half.iter().copied()).collect();
        match random.below(3) {
            0 => random.shuffle(&mut powers),
            1 => powers.reverse(),
            _ => {}
        }
        let digits = |count: usize| 1.25_f64.powi(count.min(3) as i32);
        let exact = |digits: f64, power: i32| T::of(digits * f64::from(power).exp2());
        let x: Vec<_> = (0..powers.len()).map(|i| exact(digits(i + 1) / digits(i), powers[i])).collect();
        let tape = Tape::new();
        // Side by side with a plain column, and then alone.
        let column = tape.var(x);
        let both = stack(&[column, column.ones_like()], 1);
        for (x, product) in [(both, both.prod_over(0).index_axis(0, 0)), (column.unsqueeze(1), column.prod())] {
            assert_eq!(product.to_vec(), [T::of(digits(3))], "{powers:?}");
            let others: Vec<_> =
                (0..powers.len()).map(|i| exact(digits(3) * digits(i) / digits(i + 1), -powers[i])).collect();
            assert_eq!(product.backward().of(column).to_vec(), others, "{powers:?}");
            let mut power = 0;
            for (i, found) in x.cumprod(0).index_axis(1, 0).to_vec().into_iter().enumerate() {
                power += powers[i];
                assert!(power.abs() > most || found == exact(digits(i + 1), power), "{found} at {i} of {powers:?}");
            }
        }
    }
    let random = &mut Random::new(0);
    for isa in Isa::available().repeat(30) {
        isa.run(|| {
            check::<f32>(100, random);
            check::<f64>(800, random);
        });
    }
}

#[test]
fn other_reductions_are_right_or_not_finite() {
    let tape = Tape::new();
    for scale in [1e-30, 1e-19, 1e19, 1e38] {
        let x = tape.var([1.0, -1.0, 3.0].map(|x: f64| (x * scale) as f32));
        let (variance, absolute) = (8.0 / 3.0 * scale * scale, x.mae(x.zeros_like()));
        let cases =
            [(x.mean(), scale), (x.norm(), 11_f64.sqrt() * scale), (x.std(), variance.sqrt()), (x.var(), variance)];
        for (i, (found, expected)) in cases.into_iter().chain([(absolute, 5.0 / 3.0 * scale)]).enumerate() {
            if found.item().is_finite() && expected > f32::MIN_POSITIVE.into() {
                assert_close(found, &[expected], 1e-6, &format!("case {i} at {scale:e}"));
            }
        }
    }
    let weight = 1.0 / (1.0 + (-8_f64).exp());
    let ends = tape.var([2e38, -2e38]).softmax_scaled(0, 2e-38);
    assert_close(ends, &[weight, 1.0 - weight], 1e-6, "a softmax with a small scale");
}

#[test]
fn the_idle_lanes_of_a_matrix_product_make_no_nan() {
    let random = &mut Random::new(1);
    for isa in Isa::available().repeat(60) {
        let [m, k, n] = [0; 3].map(|_| 1 + random.below(3).min(1) * random.below(70));
        let ([row, term, column], tape) = ([m, k, n].map(|len| random.below(len)), Tape::new());
        let mut factor = |shape: [usize; 2], spoilt| {
            let x = tape.constant(Array2::from_shape_fn(shape, |at| if at == spoilt { f32::INFINITY } else { 1.0 }));
            if random.below(2) == 0 { x } else { x.t().contiguous().t() }
        };
        let (a, b) = (factor([m, k], (row, term)), factor([k, n], (term, column)));
        let expected =
            Array2::from_shape_fn([m, n], |(i, j)| if i == row || j == column { f32::INFINITY } else { k as f32 });
        assert_eq!(isa.run(|| a.matmul(b)).to_array(), expected.into_dyn(), "{m} by {k} by {n} on {isa:?}");
    }
}
