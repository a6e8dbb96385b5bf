//! The time of a whole gradient check, in both modes and with the comparison in `f32`.

use criterion::Criterion;
use wengert::prelude::*;

fn main() {
    let mut criterion = Criterion::default().sample_size(10).configure_from_args();
    let mut random = Random::new(3);

    let mut params = Params::new(7);
    let model = Mlp::new(&mut params, "mlp", &[784, 128, 10], Relu);
    let images = Array2::from_shape_simple_fn((32, 784), || random.normal() as f32);
    let labels: Vec<usize> = (0..32).map(|_| random.below(10)).collect();
    let check = || gradcheck_model(|tape| model.forward(tape.constant(&images)).cross_entropy(&labels), &params);
    criterion.bench_function("check/relu_network_101770", |bencher| bencher.iter(|| check().assert_passed()));

    let long = Array1::from_shape_simple_fn(100_000, || random.normal());
    let check = || gradcheck(|x| x.tanh().sum(), &long);
    criterion.bench_function("check/tanh_100000", |bencher| bencher.iter(|| check().assert_passed()));

    let small = Array2::from_shape_simple_fn((4, 5), || random.normal());
    let check = || gradcheck(|x| x.softmax(1), &small);
    criterion.bench_function("check/softmax_jacobian_20", |bencher| bencher.iter(|| check().assert_passed()));

    criterion.final_summary();
}
