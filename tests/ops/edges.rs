//! Ties, zeros, masks and extremes: the points that differences cannot judge.

use std::f64::consts::LN_2;

use wengert::prelude::*;

const INF: f64 = f64::INFINITY;

/// Asserts the value at `x` and the gradient of its sum, from both kinds of sweep.
#[track_caller]
fn pin(op: impl Fn(Var<'_, f64>) -> Var<'_, f64>, x: &[f64], value: &[f64], gradient: &[f64]) {
    let tape = Tape::new();
    let x = tape.var(x);
    let y = op(x);
    for (got, want) in [(y, value), (y.sum().backward().of(x), gradient), (y.sum().grad(x), gradient)] {
        let close = |(a, b): (&f64, &f64)| a == b || (a - b).abs() <= 1e-14 * b.abs() || (a.is_nan() && b.is_nan());
        assert!(got.len() == want.len() && got.to_vec().iter().zip(want).all(close), "{got}, not {want:?}");
    }
}

#[test]
fn ties_share_one_gradient() {
    pin(|x| x.max(), &[1.0, 2.0, 2.0, 2.0], &[2.0], &[0.0, 1.0 / 3.0, 1.0 / 3.0, 1.0 / 3.0]);
    pin(|x| x.reshape([2, 2]).min_over(0), &[1.0, -INF, 1.0, 0.0], &[1.0, -INF], &[0.5, 1.0, 0.5, 0.0]);
    pin(|x| x.top_k(1, 0).0, &[1.0, 2.0, 2.0], &[2.0], &[0.0, 1.0, 0.0]);
    pin(|x| x.clamp(0.0, 1.0), &[-1.0, 0.0, 1.0, 2.0], &[0.0, 0.0, 1.0, 1.0], &[0.0, 1.0, 1.0, 0.0]);
}

#[test]
fn a_nan_is_never_hidden() {
    for [x, low, high] in [[f64::NAN, -INF, INF], [0.0, f64::NAN, 1.0], [0.0, -1.0, f64::NAN]] {
        assert!(Tape::new().constant(x).clamp(low, high).item().is_nan());
    }
    for len in [2, 17, 70, 5000] {
        for at in [0, len / 2, len - 1] {
            let tape = Tape::new();
            let x = tape.var(Array::from_shape_fn(len, |i| if i == at { f32::NAN } else { i as f32 }));
            let columns = x.unsqueeze(1).broadcast([len, 3]);
            for y in
                [x.max(), x.min(), x.norm(), x.logsumexp(), columns.max_over(0), x.softmax(0), x.sort(0).slice(s![-1])]
            {
                assert!(y.to_vec().iter().all(|y| y.is_nan()), "{y:?}");
            }
            assert_eq!((x.argmax(0).item(), x.argmin(0).item(), x.max().backward().wrt(x)[at]), (at, at, 1.0));
        }
    }
}

#[test]
fn products_are_exact_at_zeros() {
    pin(|x| x.prod(), &[2.0, 0.0, 3.0, 4.0], &[0.0], &[0.0, 24.0, 0.0, 0.0]);
    pin(|x| x.prod(), &[0.0, 0.0, 3.0], &[0.0], &[0.0; 3]);
    pin(|x| x.prod().hessian(x).index_axis(0, 0), &[0.0, 0.0, 3.0], &[0.0, 3.0, 0.0], &[0.0, 1.0, 1.0]);
    pin(|x| x.cumprod(0), &[2.0, 0.0, 3.0], &[2.0, 0.0, 0.0], &[1.0, 8.0, 0.0]);
    pin(|x| mul_n(&x.chunks::<3>(0)), &[2.0, 0.0, 3.0], &[0.0], &[0.0, 6.0, 0.0]);
    pin(|x| x.pow(0.0) + x.powi(0), &[0.0, 1.0, -3.0], &[2.0; 3], &[0.0; 3]);
}

#[test]
fn only_a_strong_zero_beats_an_infinity() {
    let nan = f64::NAN;
    for (x, gradient) in [
        ([0.0, INF, 2.0], [INF, 0.0, nan]),
        ([INF, 2.0, 0.0], [0.0, nan, INF]),
        ([2.0, 0.0, INF], [nan, INF, 0.0]),
        ([2.0, INF, 0.0], [nan, 0.0, INF]),
    ] {
        pin(|x| mul_n(&x.chunks::<3>(0)), &x, &[nan], &gradient);
    }
    pin(|x| mul_n(&[x, x.lit(INF), x.lit(0.0)]), &[2.0], &[nan], &[0.0]);
    pin(|x| x.prod(), &[0.0, 2.0, INF], &[nan], &[INF, 0.0, 0.0]);
    pin(|x| x.cumprod(0).slice(s![..2]), &[2.0, 3.0, nan, INF], &[2.0, 6.0], &[4.0, 2.0, 0.0, 0.0]);
    pin(|x| x.cumprod(0), &[2.0, 0.0, INF], &[2.0, 0.0, nan], &[nan, INF, 0.0]);
    pin(|x| x.max().sqrt(), &[-1.0, 0.0], &[0.0], &[0.0, INF]);
}

/// The gradient of `p xᵖ⁻¹` is `p (p - 1) xᵖ⁻²` and `xᵖ⁻¹ (1 + p ln |x|)`.
#[test]
fn powers_have_second_derivatives_at_zero_and_below() {
    fn slope(both: Var<'_, f64>) -> Var<'_, f64> {
        let [x, p] = both.chunks(0);
        x.pow(p).sum().grad(x)
    }
    pin(slope, &[0.0, 3.0], &[0.0], &[0.0, 0.0]);
    pin(slope, &[0.0, 2.0], &[0.0], &[2.0, 0.0]);
    pin(slope, &[0.0, 1.0], &[1.0], &[0.0, -INF]);
    pin(slope, &[0.0, 0.0], &[0.0], &[0.0, INF]);
    pin(slope, &[-2.0, 3.0], &[12.0], &[-12.0, 4.0 * (1.0 + 3.0 * LN_2)]);
}

#[test]
fn removable_singularities_are_finite() {
    pin(|x| x.norm(), &[0.0, 0.0], &[0.0], &[0.0, 0.0]);
    pin(|x| x.std(), &[3.0, 3.0], &[0.0], &[0.0, 0.0]);
    pin(|x| x.norm().square(), &[0.0, 0.0], &[0.0], &[0.0, 0.0]);
    pin(|w| w.lt(0.0).select(w / 0.0, w), &[1.0], &[1.0], &[1.0]);
    pin(|x| x.gt(0.0).select(x.sqrt(), 0.0), &[-1.0, 4.0], &[0.0, 2.0], &[0.0, 0.25]);
    pin(|x| x.eq(0.0).select(x.lit(1.0), x.sin() / x), &[0.0], &[1.0], &[0.0]);
    pin(|x| x.ln().slice(s![1..]), &[0.0, 1.0], &[0.0], &[0.0, 1.0]);
    pin(|x| x.reshape([2, 1]).softmax(1).slice(s![1..]), &[INF, 1.0], &[1.0], &[0.0, 0.0]);
}

#[test]
fn masked_logits_take_no_part() {
    pin(|x| x.logsumexp(), &[-INF, 1.0], &[1.0], &[0.0, 1.0]);
    pin(|x| x.logsumexp(), &[-INF, -INF], &[-INF], &[0.0, 0.0]);
    pin(|x| x.logsumexp(), &[], &[-INF], &[]);
    pin(|x| x.softmax(0), &[-INF, -INF], &[0.0, 0.0], &[0.0, 0.0]);
    pin(|x| x.softmax(0).sqrt().square(), &[-INF, 1.0], &[0.0, 1.0], &[0.0, 0.0]);
    pin(|x| x.log_softmax(0).slice(s![1]), &[-INF, 0.0, 0.0], &[-LN_2], &[0.0, 0.5, -0.5]);
    pin(|x| x.cross_entropy(1), &[-INF, 0.0, 0.0], &[LN_2], &[0.0, -0.5, 0.5]);
}

#[test]
fn large_values_neither_overflow_nor_swallow_small_ones() {
    pin(|x| x.norm(), &[3e300, 4e300], &[5e300], &[0.6, 0.8]);
    pin(|x| x.norm(), &[3e-300, 4e-300], &[5e-300], &[0.6, 0.8]);
    pin(|x| x.std(), &[1e300, -1e300], &[1e300], &[0.5, -0.5]);
    pin(|x| x.var(), &[1e9 + 1.0, 1e9 + 3.0], &[1.0], &[-1.0, 1.0]);
    pin(|x| x.cross_entropy(0), &[1e20, 1e20], &[LN_2], &[-0.5, 0.5]);
    pin(|x| x.log_softmax(0), &[1e20, 1e20], &[-LN_2; 2], &[0.0; 2]);
    pin(|x| x.logsumexp(), &[1e20, 1e20], &[1e20], &[0.5; 2]);
}

/// The mean of these is not an `f32`, and a rounded one would shift every deviation by a sixth of a step.
#[test]
fn an_offset_changes_no_gradient_of_a_layer_norm() {
    let tape = Tape::new();
    let gradients = |offset: f32| {
        let x = tape.var([0.0, 1.0, 3.0, 0.0, 7.0, 2.0].map(|x| x + offset));
        let (y, g) = (x.layer_norm(None, None, 0.0), [1.0, -2.0, 0.5, 3.0, 0.0, 1.0]);
        concat(&[y.backward_with(g).of(x), y.vjp(x, g)], 0)
    };
    assert!((gradients(2e6) - gradients(0.0)).norm().item() < 1e-6);
}

/// With equal scores each query takes the mean of the values, so each value's gradient is 1.
#[test]
fn attention_drops_no_weight_in_training_unless_asked() {
    fn attended(values: Var<'_, f64>) -> Var<'_, f64> {
        let flat = values.tape().zeros([128, 1]);
        values.tape().set_training(true);
        flat.attention(flat, values.unsqueeze(1), Attention::new())
    }
    pin(attended, &[3.0; 128], &[3.0; 128], &[1.0; 128]);
}

#[test]
fn what_is_contiguous_is_not_copied() {
    let tape = Tape::new();
    let x = tape.var(array![[1.0, 2.0], [3.0, 4.0]]);
    for y in [x.contiguous(), x.flatten(), x.reshape([4, 1]), x.t().t().contiguous()] {
        assert_eq!(y.value().as_ptr(), x.value().as_ptr());
    }
}

#[test]
fn long_sums_stay_accurate() {
    let tape = Tape::new();
    assert_eq!(tape.ones::<f32>([1, 2]).broadcast([20_000_000, 2]).mean_over(0).to_vec(), [1.0, 1.0]);
    let tenths = tape.full([3_000_000], 0.1_f32).to_var();
    let shared = tape.var(1.0_f32);
    let totals = [
        tenths.sum(),
        tenths.cumsum(0).slice(s![-1]),
        tenths.dot(tape.ones::<f32>([3_000_000])),
        (tenths * shared).sum().backward().of(shared),
    ];
    for total in totals.into_iter().chain([tenths.reshape([-1, 100]).sum_over(0).slice(s![7]) * 100.0]) {
        assert!((total.item() / 300_000.0 - 1.0).abs() < 2e-6, "{total}");
    }
}

#[test]
fn constants_are_made_as_numpy_makes_them() {
    let tape = Tape::new();
    assert_eq!(tape.eye::<f32>(2).to_vec(), [1.0, 0.0, 0.0, 1.0]);
    assert_eq!(tape.arange(1_usize, 8, 3).to_vec(), [1, 4, 7]);
    assert_eq!(tape.arange(1.0, 0.0, -0.5).to_vec(), [1.0, 0.5]);
    assert_eq!((tape.arange(0.0_f32, 0.3, 0.1).len(), tape.arange(1.0, 0.0, 1.0).len()), (3, 0));
    assert_eq!(
        (tape.linspace(1.0, 2.0, 3).to_vec(), tape.linspace(1.0, 2.0, 1).to_vec()),
        (vec![1.0, 1.5, 2.0], vec![1.0])
    );
    assert_eq!(tape.constant([2_usize, 0]).one_hot::<f64>(3).to_vec(), [0.0, 0.0, 1.0, 1.0, 0.0, 0.0]);
    assert_eq!(tape.constant([2_usize, 0, 2]).eq(2).count(), 2);
}

#[test]
fn random_numbers_have_their_moments_and_follow_their_seed() {
    let draw = |seed: Option<u64>| {
        let tape = Tape::new();
        seed.inspect(|&seed| tape.set_seed(seed));
        [tape.normal::<f64>([2]).to_vec(), tape.normal([2]).to_vec()]
    };
    assert!(draw(Some(1)) == draw(Some(1)) && draw(Some(1)) != draw(Some(2)) && draw(None) != draw(None));
    assert_ne!(draw(Some(1))[0], draw(Some(1))[1]);
    let tape = Tape::new();
    tape.set_seed(0);
    let (uniform, normal) = (tape.uniform::<f64>([100_001]), tape.normal::<f64>([100_001]));
    let neighbours = (normal.slice(s![1..]) * normal.slice(s![..-1])).mean();
    let moments = [
        uniform.mean() - 0.5,
        uniform.var() * 12.0 - 1.0,
        normal.mean(),
        normal.var() - 1.0,
        normal.powi(4).mean() / 3.0 - 1.0,
        neighbours,
    ];
    assert!(moments.iter().all(|error| error.item().abs() < 0.03), "{moments:?}");
    assert!((tape.normal::<Complex32>([100_000]).var().item() - 1.0).abs() < 0.03);
    assert!(tape.uniform::<bf16>([10_000]).max().item() < bf16::ONE);
}

#[test]
fn a_cast_to_half_precision_rounds_once() {
    let tape = Tape::new();
    let beside = |tie: f64| tape.constant([tie - 1e-12, tie, tie + 1e-12, -tie - 1e-12, 1e300, 1e-300]);
    let rounded = |step: f64| [1.0, 1.0, 1.0 + step, -1.0 - step, INF, 0.0];
    let (f16_step, bf16_step) = (f16::EPSILON.to_f64(), bf16::EPSILON.to_f64());
    assert_eq!(beside(1.0 + f16_step / 2.0).cast::<f16>().cast::<f64>().to_vec(), rounded(f16_step));
    assert_eq!(beside(1.0 + bf16_step / 2.0).cast::<bf16>().cast::<f64>().to_vec(), rounded(bf16_step));
}

#[test]
fn long_rows_are_normalised_in_pieces() {
    for (isa, width) in wengert::Isa::available().into_iter().flat_map(|isa| [(isa, 4097), (isa, 7000)]) {
        let tape = Tape::new();
        let wave = Array1::from_shape_fn(width, |i| (i as f64).sin());
        let leader = Array1::from_shape_fn(width, |i| if i == width - 1 { 0.0 } else { -60.0 });
        let x = stack(&[wave.clone(), leader, &wave - f64::INFINITY].map(|row| tape.var(row)), 0);
        let [p, logarithms, totals] = isa.run(|| [x.softmax(1), x.log_softmax(1), x.logsumexp_over(1)]).map(Var::value);
        let (total, rest) = (wave.exp().sum(), (width - 1) as f64 * (-60.0_f64).exp());
        let is_close = |found: f64, wanted: f64| (found / wanted - 1.0).abs() < 1e-13;
        assert!(is_close(totals[0], total.ln()) && is_close(totals[1], rest) && totals[2] == f64::NEG_INFINITY);
        assert!(is_close(logarithms[[1, width - 1]], -rest));
        for (i, x) in wave.into_iter().enumerate() {
            assert!(
                is_close(p[[0, i]], x.exp() / total)
                    && is_close(logarithms[[0, i]], x - total.ln())
                    && p[[2, i]] == 0.0
            );
        }
    }
}

#[test]
fn argmax_takes_the_first_greatest_in_rows_of_every_width() {
    let mut random = fastrand::Rng::with_seed(0);
    for (isa, width) in wengert::Isa::available().into_iter().flat_map(|isa| (1..52).map(move |width| (isa, width))) {
        let mut draw =
            || [f32::NEG_INFINITY, 1.0, f32::NAN][random.usize(..2 * width + 4).saturating_sub(2 * width).div_ceil(2)];
        let x = Array2::from_shape_simple_fn((37, width), &mut draw);
        let first = |row: ArrayView1<'_, f32>| {
            row.iter().position(|x| x.is_nan()).or(row.iter().position(|&x| x == 1.0)).unwrap_or(0)
        };
        let wanted: Vec<_> = x.outer_iter().map(first).collect();
        assert_eq!(isa.run(|| Tape::new().constant(&x).argmax(1).to_vec()), wanted);
    }
}
