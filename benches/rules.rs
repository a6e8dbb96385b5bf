//! Every rule in every element type: the forward loop, and the backward loop of the first argument.
//!
//! `cargo bench --bench rules -- gelu/f32` picks some, and `WENGERT_ISA=avx2` another instruction set.

use std::hint::black_box;
use std::time::Duration;

use criterion::{Criterion, Throughput};
use wengert::rules::{self, Domain, Rule};
use wengert::{Complex32, Complex64, DType, Element, bf16, f16, slices};

#[path = "../tests/ops/table/scalars.rs"]
mod scalars;

/// Small enough to stay in cache, so that the arithmetic is what is timed.
const LEN: usize = 1024;

/// Numbers within the rule's real domain, so that no rare path is timed.
fn sample<T: Element>(name: &str, seed: u64) -> Vec<T> {
    let (low, high) = match name {
        "asin" | "acos" | "atanh" => (-0.95, 0.95),
        "acosh" | "sqrt" | "rsqrt" | "pow" | "polar" | "log" | "log2" | "log10" | "log1p" => (1.05, 4.0),
        _ => (-4.0, 4.0),
    };
    let mut rng = fastrand::Rng::with_seed(seed);
    let mut part = || low + (high - low) * rng.f64();
    (0..LEN).map(|_| T::narrow(Complex64::new(part(), part()))).collect()
}

/// Criterion's code is compiled once, not once for each rule and type.
fn time(criterion: &mut Criterion, group: &str, pass: &str, work: &mut dyn FnMut()) {
    let mut group = criterion.benchmark_group(group);
    group.throughput(Throughput::Elements(LEN as u64)).bench_function(pass, |bencher| bencher.iter(&mut *work));
}

fn in_type<F: Rule<N>, T: Element, const N: usize>(criterion: &mut Criterion, rule: F) {
    if F::DOMAIN == if T::DTYPE.is_complex() { Domain::Real } else { Domain::ToComplex } {
        return;
    }
    let args: [Vec<T>; N] = std::array::from_fn(|i| sample(F::NAME, i as u64));
    let (x, g) = (args.each_ref().map(Vec::as_slice), sample::<T>("", 9));
    let (mut y, mut dx) = (vec![T::default(); LEN], vec![T::default(); LEN]);
    let group = format!("{}/{}", F::NAME, T::DTYPE);
    slices::forward(rule, x, &mut y);
    time(criterion, &group, "forward", &mut || slices::forward(rule, black_box(x), &mut y));
    time(criterion, &group, "backward", &mut || slices::backward(rule, 0, black_box(x), &y, &g, &mut dx));
    if F::HAS_FAST_FORM && T::DTYPE == DType::F32 {
        time(criterion, &group, "fast forward", &mut || slices::fast_forward(rule, black_box(x), &mut y));
        time(criterion, &group, "fast backward", &mut || slices::fast_backward(rule, 0, black_box(x), &y, &g, &mut dx));
    }
}

fn in_every_type<F: Rule<N>, const N: usize>(criterion: &mut Criterion, rule: F) {
    in_type::<F, f16, N>(criterion, rule);
    in_type::<F, bf16, N>(criterion, rule);
    in_type::<F, f32, N>(criterion, rule);
    in_type::<F, f64, N>(criterion, rule);
    in_type::<F, Complex32, N>(criterion, rule);
    in_type::<F, Complex64, N>(criterion, rule);
}

wengert::elementwise! {
    UserSnake(x) = x + x.sin().square();
}

fn every_rule(criterion: &mut Criterion) {
    macro_rules! each {
        (|$($x:ident),+| $(
            $Rule:ident = $method:ident $arguments:tt $(in $domain:tt)? $([$($note:tt)+])?:
            $($reference:expr),+ $(=> $complex:expr)?;
        )+) => { $(in_every_type(criterion, rules::$Rule);)+ };
    }
    scalars::each_scalar!(each);
    in_every_type(criterion, UserSnake);
}

fn main() {
    let mut criterion = Criterion::default()
        .warm_up_time(Duration::from_millis(50))
        .measurement_time(Duration::from_millis(200))
        .sample_size(20)
        .nresamples(2000)
        .configure_from_args();
    every_rule(&mut criterion);
    criterion.final_summary();
}
