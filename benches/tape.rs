//! The tape's own overhead: recording and sweeping chains of scalar ops.

use std::hint::black_box;

use criterion::{BenchmarkId, Criterion, SamplingMode, Throughput};
use wengert::prelude::*;

fn scalar_chain(criterion: &mut Criterion) {
    let mut group = criterion.benchmark_group("scalar_chain");
    group.sample_size(10).sampling_mode(SamplingMode::Flat);
    for nodes in [1_000, 10_000, 100_000, 1_000_000, 10_000_000] {
        group.throughput(Throughput::Elements(nodes));
        group.bench_function(BenchmarkId::from_parameter(nodes), |bencher| {
            bencher.iter(|| {
                let tape = Tape::new();
                let (x, rate) = (tape.var(black_box(1.0)), tape.var(black_box(1e-7)));
                let y = (0..nodes / 2).fold(x, |y, _| y + rate * y);
                y.backward().wrt(x).item()
            });
        });
    }
}

/// Ten times as many slices of a tensor ten times as long should take ten times as long.
fn many_slices(criterion: &mut Criterion) {
    let mut group = criterion.benchmark_group("many_slices");
    for rows in [100, 1_000, 10_000] {
        let data = Array2::<f32>::ones((rows, 64));
        group.throughput(Throughput::Elements(rows as u64));
        group.bench_function(BenchmarkId::from_parameter(rows), |bencher| {
            bencher.iter(|| {
                let tape = Tape::new();
                let x = tape.var(&data);
                let y = (1..rows).fold(x.index_axis(0, 0), |y, row| y * x.index_axis(0, row));
                y.sum().backward().wrt(x)[[0, 0]]
            });
        });
    }
}

/// A step on three rows should take as long in any table.
fn three_rows(criterion: &mut Criterion) {
    let mut group = criterion.benchmark_group("three_rows");
    for rows in [10_000, 1_000_000] {
        let (mut params, mut sgd, mut random) = (Params::new(0), Sgd::new(0.1), Random::new(0));
        let table: Param = params.normal("table", &[rows, 64], 1.0);
        // The initial values are drawn when they are first read, which must not be timed.
        black_box(params.get(table));
        // As many different rows in either, so that the same share is in cache.
        let mut pick = || random.below(1000) * (rows / 1000);
        group.bench_function(BenchmarkId::from_parameter(rows), |bencher| {
            bencher
                .iter(|| sgd.step(&mut params, |tape| tape.param(table).take([pick(), pick(), pick()], 0).sin().sum()));
        });
    }
}

fn main() {
    let mut criterion = Criterion::default().configure_from_args();
    scalar_chain(&mut criterion);
    many_slices(&mut criterion);
    three_rows(&mut criterion);
    criterion.final_summary();
}
