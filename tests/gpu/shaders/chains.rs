//! A value has the same bits whether its op ran alone, in a chain, or at the end of a product.

use fastrand::Rng;
use wengert::prelude::*;
use wengert::seam::GpuOptions;
use wengert::{DType, Dynamic, Gpu};

use crate::measure::same;
use crate::{gpu, read};

type Tensor<'t> = Var<'t, Dynamic>;
/// It passes the result of each op through its second argument.
type Program = dyn for<'t> Fn([Tensor<'t>; 2], fn(Tensor<'t>) -> Tensor<'t>) -> Vec<Tensor<'t>>;

fn numbers(seed: u64) -> Array2<f32> {
    let mut rng = Rng::with_seed(seed);
    Array2::from_shape_simple_fn((13, 23), || rng.f32() * 4.0 - 2.0)
}

fn results(device: &Device, program: &Program, is_fused: bool) -> Vec<Complex64> {
    let tape = Tape::on(device);
    let inputs = [1, 2].map(|seed| tape.var(numbers(seed)).dynamic());
    program(inputs, if is_fused { |x| x } else { |x| x.realize() }).into_iter().flat_map(read).collect()
}

/// The CPU's results show that both ways are right, and not only alike.
#[track_caller]
fn assert_alike(tolerance: f64, program: &Program) {
    let [fused, single] = [true, false].map(|is_fused| results(&gpu(), program, is_fused));
    for (i, right) in results(&Device::cpu(), program, true).into_iter().enumerate() {
        assert!(same(fused[i], single[i]), "number {i} is {} in a chain, and else {}", fused[i], single[i]);
        assert!(
            (fused[i] - right).norm() <= tolerance * (1.0 + right.norm()),
            "number {i} is {}, not {right}",
            fused[i]
        );
    }
}

#[test]
fn products_and_sums_are_not_fused() {
    assert_alike(0.0, &|[a, b], op| vec![op(op(op(op(a * b) + a) * 0.3) - op(op(b * 0.3) * a))]);
    let tape = Tape::on(&gpu());
    let x = tape.var([7.7e10_f32, 1e10]);
    assert_eq!((x * 0.3 - 7.7e10_f32 * 0.3).exp().to_vec(), [1.0, 0.0]);
}

#[test]
fn half_types_and_masks_are_rounded_between_ops() {
    for half in [DType::F16, DType::BF16] {
        assert_alike(0.0, &move |[a, b], op| {
            let (a, b) = (op(a.cast_to(half)), op(b.cast_to(half)));
            let product = op(op(op(a * b) + a) * op(b * 1e-3));
            vec![op(op(add_n(&[product, a, b, a])).cast_to(DType::F32)), op(product.gt(0.0).select(a, op(b * 3.0)))]
        });
    }
}

#[test]
fn functions_and_their_pullbacks() {
    assert_alike(1e-5, &|[a, b], op| {
        let (sin, cos) = a.cast::<f32>().sin_cos();
        let y = op(op(op(op(a * b).tanh()) + op(op(a.gelu()) * sin.dynamic())).sigmoid());
        let y = op(mul_n(&[y, cos.dynamic(), b]));
        let gradients = y.backward_with(b.detach());
        vec![y, gradients.of(a), gradients.of(b)]
    });
}

#[test]
fn complex_numbers_beside_real_ones() {
    assert_alike(1e-5, &|[a, b], op| {
        let z = op(op(op(a.complex(b)) * a) + op(b.cast_to(DType::C32)));
        vec![op(op(op(z.conj()) * z).cast_to(DType::F32)), op(op(z.abs()) - b)]
    });
}

#[test]
fn strided_and_broadcast_operands() {
    assert_alike(0.0, &|[a, b], op| {
        let (row, column) = (b.index_axis(0, 3), b.narrow(1, 2, 1));
        let y = op(op(op(a * row) - column) + b.flip([0, 1]));
        // These lie transposed, and so does the result.
        let turned = op(op(a.transpose(0, 1) * b.transpose(0, 1)) + row.unsqueeze(1));
        vec![op(op(y.reshape([23, 13]) * 2.0) + a.reshape([23, 13])), op(turned * b.narrow(0, 5, 1).transpose(0, 1))]
    });
}

#[test]
fn the_epilogue_of_a_product() {
    assert_alike(1e-5, &|[a, b], op| {
        let y = op(op(op(a.matmul(b.transpose(0, 1))) * 0.3) - b.narrow(1, 0, 1));
        let long = (0..150).fold(op(a.transpose(0, 1).matmul(b)), |y, _| op(op(y * 0.5) + a.index_axis(0, 0)));
        vec![op(y.tanh()), long]
    });
}

#[test]
fn a_chain_is_one_dispatch_and_is_written_once() {
    let gpu = Gpu::new().unwrap();
    let run = |len: usize, factor: f32| {
        let (before, tape) = (gpu.device().counters(), Tape::on(&gpu.device()));
        let x = tape.var(vec![1.0_f32; len]);
        assert_eq!(((x * factor + x).relu() - 1.0).to_vec(), vec![factor; len]);
        let counted = gpu.device().counters() - before;
        (counted.dispatches, counted.shaders)
    };
    assert_eq!([run(100, 3.0), run(777, 5.0)], [(1, 1), (1, 0)]);
}

#[test]
fn a_long_chain_and_a_sum_of_many() {
    assert_alike(0.0, &|[a, b], op| {
        let first = op(a * b);
        let last = (0..600).fold(first, |y, _| op(op(y * a.tape().copy(0.5_f32).dynamic()) + b));
        let rows = Vec::from_iter((0..400).map(|i| a.index_axis(0, i % 13).narrow(0, i as usize / 26, 7)));
        vec![op(last - first), op(add_n(&rows))]
    });
}

#[test]
fn more_operands_than_a_shader_can_bind() {
    let gpu = Gpu::with(GpuOptions { page_bytes: 1 << 14, shares_dispatches: false }).unwrap();
    let tape = Tape::on(&gpu.device());
    let terms = Vec::from_iter((0..20).map(|i| tape.var(vec![i as f32; 1 << 12])));
    assert!((add_n(&terms) * 2.0 - terms[1]).to_vec().iter().all(|&sum| sum == 379.0));
}
