//! Seeded random programs: the engine's gradients are never failed, and a fault planted in them is never passed.

use std::ops::Range;

use wengert::check::Report;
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

    /// Each step takes the latest value and an earlier one. The gradient is `factor` times the right one.
    fn check(&self, order: usize, factor: Option<f64>) -> Report {
        let [a, b] = &self.inputs;
        let check = Check::new().input_as("a", a, self.dtype).input_as("b", b, self.dtype).seed(self.seed);
        check.order(order).run_dynamic(|_, inputs| {
            let mut values = inputs.to_vec();
            for &(step, other) in &self.steps {
                values.push(step(values[values.len() - 1], values[other]));
            }
            factor.map_or(values[values.len() - 1], |factor| skewed(values[values.len() - 1], factor))
        })
    }
}

/// The share of the programs that are inconclusive, and the reports of those that are wrongly failed.
fn tally(seeds: Range<u64>, rough: bool, order: usize) -> (f64, Vec<String>) {
    let (mut inconclusive, mut failures) = (0, Vec::new());
    for seed in seeds.clone() {
        let report = Program::new(seed, rough).check(order, None);
        match report.verdict {
            Verdict::Pass => {}
            Verdict::Inconclusive => inconclusive += 1,
            // Through an infinite intermediate value the gradient can really be NaN, and that is rightly failed.
            Verdict::Fail if rough && report.worst().unwrap().analytic.is_nan() => println!("program {seed}: NaN"),
            Verdict::Fail => failures.push(format!("program {seed}: {report}")),
        }
    }
    println!("order {order}, rough {rough}: {inconclusive} of {} inconclusive", seeds.end - seeds.start);
    (f64::from(inconclusive) / seeds.count() as f64, failures)
}

/// The share of the programs that are inconclusive. None may fail.
fn inconclusive_share(seeds: Range<u64>, rough: bool, order: usize) -> f64 {
    let (share, failures) = tally(seeds, rough, order);
    assert!(failures.is_empty(), "{} failed:\n{}", failures.len(), failures.join("\n"));
    share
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
fn planted_faults() {
    let (mut planted, mut caught) = (0, 0);
    for seed in 0..500 {
        let program = Program::new(seed, false);
        let right = program.check(1, None);
        // A program whose gradient is zero has none to skew.
        if right.passed() && right.findings.iter().any(|finding| finding.analytic.abs() > 1e-7) {
            let factor = if program.dtype.real() == DType::F64 { 1.0001 } else { 1.01 };
            let report = program.check(1, Some(factor));
            assert!(!report.passed(), "program {seed}: {report}");
            planted += 1;
            if report.verdict == Verdict::Fail {
                assert_eq!(
                    report.culprit.map(|culprit| culprit.op),
                    Some("custom_gradient"),
                    "program {seed}: {report}"
                );
                caught += 1;
            }
        }
    }
    println!("{caught} of {planted} faults failed and were traced to their op; the rest were inconclusive");
    assert!(planted > 400 && caught * 100 > planted * 99);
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
    // Rounding inside an op can leave a function with a slope that is not that of its formula.
    let (_, failures) = tally(10_000..60_000, true, 1);
    println!("{} wrongly failed:\n{}", failures.len(), failures.join("\n"));
    assert!(failures.len() < 5, "more than one in ten thousand");
}
