//! The paths that only large, narrow or transposed tensors take, against plain loops on numbers that add exactly.

use std::panic::{AssertUnwindSafe, catch_unwind};

use wengert::ndarray::{IxDyn, indices};
use wengert::prelude::*;
use wengert::{DType, Isa};

fn integers(shape: &[usize], random: &mut Random) -> ArrayD<f64> {
    ArrayD::from_shape_simple_fn(shape, || random.below(9) as f64 - 4.0)
}

fn on_each_isa(mut test: impl FnMut(&mut Random)) {
    for (seed, isa) in (0..).zip(Isa::available()) {
        isa.run(|| test(&mut Random::new(seed)));
    }
}

/// The same values, with the axes in another order in memory.
fn shuffled<'t, T: wengert::Kind>(x: Var<'t, T>, random: &mut Random) -> Var<'t, T> {
    let mut order: Vec<isize> = (0..x.ndim() as isize).collect();
    random.shuffle(&mut order);
    let back: Vec<_> = (0..order.len()).map(|axis| order.iter().position(|&i| i == axis as isize).unwrap()).collect();
    x.permute(order).contiguous().permute(back.iter().map(|&axis| axis as isize).collect::<Vec<_>>())
}

const SHAPES: [[usize; 3]; 8] =
    [[1, 131, 530], [1, 33, 17], [9, 100, 5], [3, 700, 2], [37, 4, 49], [2, 16, 16], [70, 35, 19], [1, 4500, 7]];

#[test]
fn transposed_operands_in_every_type() {
    on_each_isa(|random| {
        for shape in SHAPES.iter().chain(&SHAPES) {
            let [a, b, column] = [shape, shape, &[shape[1], 1][..]].map(|shape| integers(shape, random));
            for dtype in [DType::F32, DType::F64, DType::F16, DType::BF16, DType::C32, DType::C64] {
                let (tape, what) = (Tape::new(), format!("{shape:?} in {dtype}"));
                let [x, y, z] = [&a, &b, &column].map(|x| shuffled(tape.constant(x).cast_to(dtype), random).to_var());
                assert_eq!(x.contiguous().cast::<f64>().value(), a, "{what}");
                assert_eq!(x.cast::<f32>().cast::<f64>().value(), a, "{what}");
                assert_eq!(shuffled(x.eq(y), random).to_vec(), Vec::from_iter(a.iter().zip(&b).map(|(a, b)| a == b)));
                assert_eq!(stack(&[x, y], -1).index_axis(-1, 1).cast::<f64>().value(), b, "{what}");
                let result = x * x + y * z + x * y;
                assert_eq!(result.cast::<f64>().value(), &a * &a + &b * &column + &a * &b, "{what}");
                let gradient = result.backward_with(y).of(x).cast::<f64>();
                assert_eq!(gradient.value(), (&a * 2.0 + &b) * &b, "{what}");
            }
        }
    });
}

#[test]
fn half_types_round_once_at_any_length() {
    fn check<H: RealElement>(from_bits: fn(u16) -> H, round: fn(f32) -> H, random: &mut Random) {
        for shape in [(1, 1), (1, 31), (1, 63), (1, 64), (1, 65), (1, 97), (5, 257), (3, 1100), (40, 2000)] {
            let mut any = |shape| Array2::from_shape_simple_fn(shape, || from_bits(random.below(1 << 16) as u16));
            let [a, b, row, column] = [shape, shape, (1, shape.1), (shape.0, 1)].map(&mut any);
            let tape = Tape::new();
            let check = |found: Var<'_, H>, other: &Array2<H>, exact: fn(f32, f32) -> f32| {
                for ((found, a), b) in found.to_vec().into_iter().zip(&a).zip(other.broadcast(shape).unwrap()) {
                    let [found, a, b] = [found, *a, *b].map(|x| x.as_f64() as f32);
                    let want = round(exact(a, b)).as_f64() as f32;
                    let is_same = found.to_bits() == want.to_bits() || (found.is_nan() && want.is_nan());
                    assert!(is_same, "{found:e}, not {want:e}, from {a:e} and {b:e} in {shape:?}");
                }
            };
            let x = tape.constant(&a);
            check(-x, &a, |a, _| -a);
            check(x * x, &a, |a, _| a * a);
            check(x * 0.1, &a, |a, _| a * 0.1);
            for other in [&b, &row, &column] {
                check(x / tape.constant(other), other, |a, b| a / b);
                check(mul_n(&[x, tape.constant(other), x]), other, |a, b| a * b * a);
                check(x.lt(0.0).select(x, tape.constant(other)), other, |a, b| if a < 0.0 { a } else { b });
            }
        }
    }
    on_each_isa(|random| {
        check(f16::from_bits, f16::from_f32_const, random);
        check(bf16::from_bits, bf16::from_f32_const, random);
    });
}

#[test]
fn the_power_one_half_is_a_root_beside_any_other_power() {
    on_each_isa(|random| {
        let edges = [-0.0, f32::NEG_INFINITY, f32::INFINITY, 1e-40];
        let x: Vec<f32> = edges.into_iter().chain((0..300).map(|_| random.below(1 << 20) as f32 / 7.0)).collect();
        let roots = [0.0, f32::INFINITY].into_iter().chain(x[2..].iter().map(|x| x.sqrt())).map(f32::to_bits);
        let (roots, tape) = (Vec::from_iter(roots), Tape::new());
        for period in [1000, 5] {
            let p = Vec::from_iter((1..=x.len()).map(|i| if i % period == 0 { 0.0_f32 } else { 0.5 }));
            let want = p.iter().zip(&roots).map(|(&p, &root)| if p == 0.0 { 1_f32.to_bits() } else { root });
            assert!(tape.copy(&x).pow(tape.copy(&p)).to_vec().into_iter().map(f32::to_bits).eq(want));
        }
    });
}

#[test]
fn reductions_in_any_layout() {
    on_each_isa(|random| {
        for (shape, bits) in SHAPES.iter().flat_map(|shape| (1..8).map(move |bits| (shape, bits))) {
            let axes: Vec<isize> = (0..3).filter(|axis| bits >> axis & 1 == 1).collect();
            let fold = |x: ArrayD<f64>, start: f64, join: fn(f64, f64) -> f64| {
                axes.iter().rev().fold(x, |x, &axis| x.fold_axis(Axis(axis as usize), start, |&a, &b| join(a, b)))
            };
            // No zeros, for which a norm is rescaled and so rounded again.
            let (a, b, tape) = (integers(shape, random) + 4.5, integers(shape, random), Tape::new());
            let (sum, what) = (|x| fold(x, 0.0, |a, b| a + b), format!("{shape:?} over {axes:?}"));
            let [x, y] = [&a, &b].map(|x| shuffled(tape.copy(x), random));
            assert_eq!(x.sum_over(&axes[..]).value(), sum(a.clone()), "{what}");
            assert_eq!(x.norm_over(&axes[..]).value(), sum(&a * &a).sqrt(), "{what}");
            let half = shuffled(x.cast::<bf16>(), random).max_over(&axes[..]);
            assert_eq!(half.cast::<f64>().value(), fold(a.clone(), -9.0, f64::max), "{what}");
            let z = shuffled(x.complex(y), random);
            assert_eq!(z.sum_over(&axes[..]).imag().value(), sum(b.clone()), "{what}");
            assert_eq!(z.norm_over(&axes[..]).value(), sum(&a * &a + &b * &b).sqrt(), "{what}");
            let kept: String = "ijk".chars().zip(0..).filter(|(_, axis)| !axes.contains(axis)).map(|c| c.0).collect();
            let equation = format!("ijk,ijk->{kept}");
            assert_eq!(einsum(&equation, &[x, y]).value(), sum(&a * &b), "{what}");
            assert_eq!(einsum(&equation, &[z, z]).real().value(), sum(&a * &a - &b * &b), "{what}");
        }
    });
}

#[test]
fn products_and_scans_along_each_axis() {
    on_each_isa(|random| {
        for (shape, axis) in [[5, 150, 3], [70, 1, 9], [1, 1, 300]].iter().flat_map(|s| (0..3).map(move |i| (s, i))) {
            // Powers of two multiply exactly. Some lanes get no zero, some one, and some more.
            let mut factor =
                || if random.below(shape[axis] + 2) == 0 { 0.0 } else { [0.5, -1.0, 2.0][random.below(3)] };
            let a: ArrayD<f64> = ArrayD::from_shape_simple_fn(&shape[..], &mut factor);
            let over = |at: &IxDyn, counts: &dyn Fn(usize) -> bool| -> Vec<f64> {
                let mut place = at.clone();
                let value = |i| {
                    place[axis] = i;
                    a[&place]
                };
                (0..shape[axis]).filter(|&i| counts(i)).map(value).collect()
            };
            let table = |entry: &dyn Fn(&IxDyn) -> f64| ArrayD::from_shape_fn(&shape[..], |at| entry(&at));
            let others = table(&|at| over(at, &|i| i != at[axis]).iter().product());
            let (tape, along) = (Tape::new(), axis as isize);
            let x = shuffled(tape.constant(&a), random).to_var();
            assert!(x.cumsum(along).value().is_standard_layout());
            assert_eq!(x.cumsum(along).value(), table(&|at| over(at, &|i| i <= at[axis]).iter().sum()));
            assert_eq!(x.cumprod(along).value(), table(&|at| over(at, &|i| i <= at[axis]).iter().product()));
            assert_eq!(x.cumprod(along).index_axis(along, shape[axis] - 1).sum().backward().wrt(x), others);
            for dtype in [DType::F32, DType::F64, DType::C32, DType::C64] {
                let product = x.cast_to(dtype).prod_over(along).cast::<f64>();
                assert_eq!(product.value(), a.product_axis(Axis(axis)), "{shape:?} along {axis} in {dtype}");
                assert_eq!(product.sum().backward().wrt(x), others, "{shape:?} along {axis} in {dtype}");
            }
            let turned = a.mapv(|a| if a == -1.0 { Complex64::I } else { Complex64::from(a) });
            let product = shuffled(tape.constant(&turned), random).prod_over(along);
            assert_eq!(product.value(), turned.product_axis(Axis(axis)), "{shape:?} along {axis}");
        }
    });
}

#[test]
fn the_greatest_come_first_with_ties_and_nans() {
    on_each_isa(|random| {
        for (width, spread) in [(1, 3), (3, 3), (8, 4), (16, 9), (17, 9), (45, 5), (300, 1000)] {
            let mut value = || match random.below(3 * width) {
                0 => f32::NAN,
                1 => f32::NEG_INFINITY,
                _ => random.below(spread) as f32,
            };
            let (a, tape) = (Array2::from_shape_simple_fn((41, width), &mut value), Tape::new());
            for k in [1, 2, 5, 37].into_iter().filter(|&k| k <= width) {
                let best = |row: ArrayView1<'_, f32>| {
                    let mut order: Vec<usize> = (0..width).collect();
                    order.sort_by(|&i, &j| row[j].total_cmp(&row[i]));
                    order.into_iter().take(k)
                };
                let want: Vec<_> = a.outer_iter().flat_map(best).collect();
                assert_eq!(tape.constant(&a).top_k(k, 1).1.to_vec(), want, "{k} of {width}");
                assert_eq!(tape.constant(&a).cast::<f64>().top_k(k, 1).1.to_vec(), want, "{k} of {width}");
            }
        }
    });
}

#[test]
fn a_gather_reports_its_first_bad_index_wherever_it_is() {
    let x = Array3::<f32>::zeros((300, 20, 30));
    for (axis, bad, place) in [(0, 300, 0), (1, 20, 100_000), (1, usize::MAX / 30 + 1, 7), (2, 30, 179_998)] {
        let mut picks = Array3::<usize>::zeros(x.dim());
        picks.as_slice_mut().unwrap()[179_999] = usize::MAX;
        picks.as_slice_mut().unwrap()[place] = bad;
        let check = |op: &dyn Fn(Var<'_, f32>) -> Var<'_, f32>| {
            let panic = catch_unwind(AssertUnwindSafe(|| op(Tape::new().constant(&x)).len())).unwrap_err();
            let text = panic.downcast_ref::<String>().unwrap();
            assert!(text.contains(&format!("index {bad} is not below")), "{text}");
        };
        check(&|x| x.gather(&picks, axis));
        check(&|x| x.take([0, bad, usize::MAX], axis));
        check(&|x| x.narrow((axis + 1) % 3, 0, 0).take([bad], axis));
    }
}

#[test]
fn large_gathers_and_their_gradients() {
    let mut random = Random::new(0);
    for (shape, axis) in [([3, 211, 301], 2), ([3, 211, 301], 1), ([1, 1, 200_001], 2)] {
        let (a, g) = (integers(&shape, &mut random), integers(&shape, &mut random));
        let picks = ArrayD::from_shape_simple_fn(&shape[..], || random.below(shape[axis]));
        let (mut picked, mut added) = (a.clone(), ArrayD::zeros(&shape[..]));
        for at in indices(a.shape()) {
            let mut from = at.clone();
            from[axis] = picks[&at];
            picked[&at] = a[&from];
            added[&from] += g[&at];
        }
        let tape = Tape::new();
        let x = tape.var(&a);
        let y = x.gather(&picks, axis as isize);
        assert_eq!((y.value(), y.backward_with(&g).wrt(x)), (picked.view(), added.view()));
        let list = &picks.as_slice().unwrap()[..shape[axis] - 7];
        assert_eq!(x.take(list, axis as isize).value(), a.select(Axis(axis), list));
    }
}

#[test]
fn triangles_at_any_offset() {
    let (a, tape) = (integers(&[3, 301, 300], &mut Random::new(0)), Tape::new());
    for offset in [isize::MIN, -301, -300, -1, 0, 7, 299, 300, isize::MAX] {
        let kept = |keeps: fn(&isize, &isize) -> bool| {
            let diagonal = |at: &IxDyn| at[2] as isize - at[1] as isize;
            ArrayD::from_shape_fn(a.shape(), |at| if keeps(&diagonal(&at), &offset) { a[&at] } else { 0.0 })
        };
        assert_eq!(tape.constant(&a).tril(offset).value(), kept(isize::le), "{offset}");
        assert_eq!(tape.constant(&a).triu(offset).value(), kept(isize::ge), "{offset}");
    }
}

#[test]
fn norms_of_channels_with_short_rows() {
    on_each_isa(|random| {
        for shape in [[130, 302, 1], [67, 100, 3], [5, 6, 15], [5, 6, 16], [3, 4, 70]] {
            let tape = Tape::new();
            let [x, g, w, b] = [&shape[..], &shape, &shape[1..2], &shape[1..2]].map(|s| tape.var(integers(s, random)));
            fn standard<'t>(x: Var<'t, f64>, axes: &[isize]) -> Var<'t, f64> {
                (x - x.mean_over(Keep(axes))) / (x.var_over(Keep(axes)) + 0.1).sqrt()
            }
            let halves = standard(x.reshape([shape[0], 2, INFER]), &[2]).reshape(shape);
            for (fused, plain) in
                [(x.batch_norm(None, w, b, 0.1), standard(x, &[0, 2])), (x.group_norm(2, w, b, 0.1), halves)]
            {
                let plain = plain * w.unsqueeze(1) + b.unsqueeze(1);
                let [got, want] = [fused, plain].map(|y| y.backward_with(g));
                for (got, want) in [x, w, b].map(|x| (got.of(x), want.of(x))).into_iter().chain([(fused, plain)]) {
                    assert!((got - want).abs().max().item() < 1e-11, "{shape:?}");
                }
            }
        }
    });
}

#[test]
fn single_precision_rounds_to_the_nearest_bf16() {
    let low_halves = [0, 1, 0x7fff, 0x8000, 0x8001, 0xffff];
    let x: Vec<_> = (0..1 << 16).flat_map(|high: u32| low_halves.map(|low| f32::from_bits(high << 16 | low))).collect();
    let want: Vec<_> = x.iter().map(|&x| bf16::from_f32(x).to_bits()).collect();
    on_each_isa(|_| {
        let got = Tape::new().constant(&x).cast::<bf16>().to_vec();
        assert!(got.iter().map(|x| x.to_bits()).eq(want.iter().copied()));
    });
}

#[test]
fn padding_keeps_the_sign_of_a_zero() {
    let tape = Tape::new();
    let padded = tape.constant([-0.0_f32, 1.0]).pad([[1, 0]]).to_vec();
    assert_eq!(padded.iter().map(|x| x.to_bits()).collect::<Vec<_>>(), [0.0, -0.0, 1.0].map(f32::to_bits));
}

#[test]
fn a_transposed_input_changes_no_pooling_or_triangle() {
    type Op = for<'t> fn(Var<'t, f64>) -> Var<'t, f64>;
    let ops: [Op; 8] = [
        |x| x.max_pool1d(2),
        |x| x.max_pool1d(Pool::new(3).stride(2).padding(1).ceil_mode(true)),
        |x| x.avg_pool1d(Pool::new(2).stride(3).padding(1).count_include_pad(false)),
        |x| x.avg_pool1d(4),
        |x| x.tril(-2),
        |x| x.triu(3),
        |x| x.tril(isize::MAX) + x.triu(isize::MIN),
        |x| x.tril(isize::MIN) + x.triu(isize::MAX),
    ];
    on_each_isa(|random| {
        for (shape, op) in SHAPES[..7].iter().filter(|shape| shape[2] > 4).flat_map(|shape| ops.map(|op| (shape, op))) {
            let tape = Tape::new();
            let rows = tape.var(integers(shape, random));
            let [plain, turned] = [rows, rows.transpose(1, 2).contiguous().transpose(1, 2)].map(op);
            assert!(turned.value() == plain.value() && turned.value().is_standard_layout(), "{shape:?}");
            assert_eq!(turned.backward_with(plain).wrt(rows), plain.backward_with(plain).wrt(rows), "{shape:?}");
        }
    });
}
