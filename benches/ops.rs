//! Every entry of the table of op cases, forward and backward, in `f32`.

use criterion::Criterion;
use wengert::prelude::*;

#[path = "../tests/ops/table/mod.rs"]
mod table;

fn ops(criterion: &mut Criterion) {
    for case in table::all() {
        let mut random = Random::new(0);
        let sample = |shape: &Vec<usize>| case.sample(shape, false, &mut random).mapv(|z| z.re as f32);
        let inputs: Vec<_> = case.bench.iter().map(sample).collect();
        let mut group = criterion.benchmark_group(case.name);
        for (name, backward) in [("forward", false), ("both", true)] {
            group.bench_function(name, |bencher| {
                bencher.iter(|| {
                    let tape = Tape::new();
                    let y = (case.op)(&inputs.iter().map(|x| tape.var(x).dynamic()).collect::<Vec<_>>());
                    if backward {
                        y.backward_with(y);
                    }
                    y.realize();
                });
            });
        }
    }
}

fn main() {
    let mut criterion = Criterion::default().configure_from_args();
    ops(&mut criterion);
    criterion.final_summary();
}
