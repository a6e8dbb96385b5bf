//! Seeded random programs: the engine's gradients are never failed, and a fault planted in them is never passed.

use wengert::check::{Finding, Reason, Report};
use wengert::prelude::*;
use wengert::{DType, Dynamic};

use crate::faults::skewed;

type Tensor<'t> = Var<'t, Dynamic>;
type Step = for<'t> fn(Tensor<'t>, Tensor<'t>) -> Tensor<'t>;

/// Smooth wherever they are finite, for complex numbers too.
const ANY: &[Step] = &[
    |a, b| a + b,
    |a, b| a - b,
    |a, b| a * b,
    |a, b| a / (b.abs2() + 0.5),
    |a, b| a * b.conj() + 0.3,
    |a, b| a * b.mean(),
    |a, b| a.outer(b).sum_over(0) / a.len(),
    |a, b| (a.abs2() + b.abs2() + 0.1).sqrt(),
    |a, _| a.sin(),
    |a, _| (a * 3.0).cos(),
    |a, _| a.tanh(),
    |a, _| a.exp(),
    |a, _| a.square(),
    |a, _| a.abs2().ln_1p(),
    |a, _| a.cumsum(0),
    |a, _| a.flip(0) * 0.7,
    |a, _| a - a.mean(),
];
const REAL: &[Step] = &[
    |a, _| a.sigmoid(),
    |a, _| a.softplus(),
    |a, _| a.gelu(),
    |a, _| a.silu(),
    |a, _| a.erf(),
    |a, _| a.atan(),
    |a, _| a.asinh(),
    |a, _| a.softmax(0),
    |a, _| a.log_softmax(0),
    |a, b| a * b.logsumexp(),
    |a, b| (a.square() + 0.2).pow(b.tanh()),
    |a, b| a.atan2(b.square() + 0.1),
];
/// With kinks, jumps, poles, edges and cancellation.
const ROUGH: &[Step] = &[
    |a, _| a.relu(),
    |a, _| a.abs(),
    |a, _| a.abs().sqrt(),
    |a, _| a.abs().ln(),
    |a, _| a.hard_swish(),
    |a, _| a.sort(0),
    |a, _| (a + 1e7) - 1e7,
    |a, _| (a * 1e4).sin(),
    |a, _| a.tanh().asin(),
    |a, b| a / b,
    |a, b| a.maximum(b),
    |a, b| a * b.max(),
    |a, b| a * b.floor(),
    |a, b| a.gt(b).select(a.sin(), b),
];

struct Program {
    inputs: [Array1<Complex64>; 2],
    dtype: DType,
    steps: Vec<(Step, usize)>,
    seed: u64,
}

impl Program {
    fn new(seed: u64, rough: bool) -> Self {
        let mut random = Random::new(seed).branch(rough.into());
        let real = [DType::F64, DType::F64, DType::F32, DType::F32, DType::BF16, DType::F16];
        let dtypes = if rough { real.to_vec() } else { [&real[..], &[DType::C64, DType::C32]].concat() };
        let dtype = dtypes[random.below(dtypes.len())];
        let menu = [ANY, if dtype.is_complex() { &[] } else { REAL }, if rough { ROUGH } else { &[] }].concat();
        let len = if random.below(20) == 0 { 150 } else { 1 + random.below(4) };
        let inputs = [(); 2].map(|()| {
            let decades = if rough { -6.0 + 9.0 * random.uniform() } else { -3.0 + 3.5 * random.uniform() };
            Array::from_shape_simple_fn(len, || Complex::new(random.normal(), random.normal()) * 10.0_f64.powf(decades))
        });
        let steps = (0..2 + random.below(7)).map(|i| (menu[random.below(menu.len())], random.below(i + 2))).collect();
        Self { inputs, dtype, steps, seed }
    }

    /// The inputs and every value after them. Each step takes the latest value and an earlier one.
    fn values<'t>(&self, inputs: &[Tensor<'t>]) -> Vec<Tensor<'t>> {
        let mut values = inputs.to_vec();
        for &(step, other) in &self.steps {
            values.push(step(values[values.len() - 1], values[other]));
        }
        values
    }

    /// Whether a value on the way is not finite, or so large or small that a slope such as `1 / x²` overflows.
    fn leaves_the_range(&self) -> bool {
        self.numbers().iter().any(|&number| number != 0.0 && !(1e-150..1e150).contains(&number.abs()))
    }

    fn meets_zero(&self) -> bool {
        self.numbers().contains(&0.0)
    }

    /// The elements of every value, in double precision.
    fn numbers(&self) -> Vec<f64> {
        let tape = Tape::new();
        let inputs = self.inputs.each_ref().map(|input| tape.constant(input).cast_to(self.dtype).cast_to(DType::F64));
        self.values(&inputs).into_iter().flat_map(|value| value.cast::<f64>().to_vec()).collect()
    }

    /// The gradient is `factor` times the right one.
    fn check(&self, order: usize, factor: Option<f64>) -> Report {
        let [a, b] = &self.inputs;
        let check = Check::new().input_as("a", a, self.dtype).input_as("b", b, self.dtype).seed(self.seed);
        check.order(order).run_dynamic(|_, inputs| {
            let last = self.values(inputs)[self.steps.len() + 1];
            factor.map_or(last, |factor| skewed(last, factor))
        })
    }
}

/// The share of the programs that are inconclusive. None may be wrongly failed.
fn inconclusive_share(seeds: impl IntoIterator<Item = u64>, rough: bool, order: usize) -> f64 {
    let (mut count, mut inconclusive, mut not_finite, mut failures) = (0, 0, 0, Vec::new());
    for seed in seeds {
        let program = Program::new(seed, rough);
        let report = program.check(order, None);
        count += 1;
        match report.reason {
            None => {}
            Some(reason) if reason.verdict() == Verdict::Inconclusive => inconclusive += 1,
            // The function comes back from infinity, but its gradient does not, and would spoil a user's weights.
            Some(Reason::DerivativeNotFinite) if rough && program.leaves_the_range() => not_finite += 1,
            // So does one that takes the root of a difference which is always 0: its slope is infinity times a sum that cancels.
            Some(Reason::DerivativeNotFinite)
                if rough && program.meets_zero() && report.to_string().contains("`sqrt`") =>
            {
                not_finite += 1;
            }
            Some(_) => failures.push(format!("program {seed}: {report}")),
        }
    }
    println!("order {order}, rough {rough}: of {count}, {inconclusive} inconclusive and {not_finite} not finite");
    assert!(failures.is_empty(), "{} failed:\n{}", failures.len(), failures.join("\n"));
    f64::from(inconclusive) / f64::from(count)
}

#[test]
fn smooth_programs() {
    assert!(inconclusive_share(0..3000, false, 1) < 0.01);
}

#[test]
fn smooth_programs_to_second_order() {
    assert!(inconclusive_share(3000..4000, false, 2) < 0.01);
}

#[test]
fn rough_programs() {
    inconclusive_share(0..2000, true, 1);
}

#[test]
fn rough_programs_that_are_easily_blamed() {
    let confident_log_softmax = [47_410, 103_626, 111_274, 128_749, 207_190, 224_810];
    let oscillation_finer_than_the_rounding = [52_831, 156_871];
    let flat_in_f64_but_steep_in_f32 = [140_409];
    let zero_over_zero_in_f32 = [1_036_972, 1_071_234, 1_167_289];
    let seeds = confident_log_softmax.into_iter().chain(oscillation_finer_than_the_rounding);
    inconclusive_share(seeds.chain(flat_in_f64_but_steep_in_f32).chain(zero_over_zero_in_f32), true, 1);
}

/// Skews the gradient of each program, and returns how many were skewed. Every one must fail, and the skew be named.
fn traced_faults(seeds: impl IntoIterator<Item = u64>) -> usize {
    let mut planted = 0;
    for seed in seeds {
        let program = Program::new(seed, false);
        let (right, skew) = (program.check(1, None), if program.dtype.real() == DType::F64 { 1e-4 } else { 1e-2 });
        // No check can see the skew of a slope that is next to nothing, or a skew below the error of the differences.
        let shows = |found: &Finding| found.analytic.abs() > f64::max(1e-7, 2.0 * found.tolerance / skew);
        if right.passed() && right.findings.iter().any(shows) {
            let report = program.check(1, Some(1.0 + skew));
            let outcome = (report.verdict, report.culprit.map(|culprit| culprit.op));
            assert_eq!(outcome, (Verdict::Fail, Some("custom_gradient")), "program {seed}: {report}");
            planted += 1;
        }
    }
    println!("{planted} planted faults, all failed and traced to their op");
    planted
}

#[test]
fn planted_faults() {
    assert!(traced_faults(0..500) > 400);
    // Slopes that are small beside their own curvature.
    assert_eq!(traced_faults([405, 1266, 1715, 6307]), 4);
}

#[test]
#[ignore = "the same as above, at length"]
fn more_planted_faults() {
    assert!(traced_faults(500..10_000) > 7600);
}

#[test]
#[ignore = "the same as above, at length"]
fn more_smooth_programs() {
    assert!(inconclusive_share(10_000..60_000, false, 1) < 0.01);
    assert!(inconclusive_share(60_000..70_000, false, 2) < 0.01);
}

#[test]
#[ignore = "the same as above, at length"]
fn more_rough_programs() {
    inconclusive_share(10_000..60_000, true, 1);
}
