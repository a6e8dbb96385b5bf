//! Products whose factors are of a half type, or are rounded to one by mixed precision, against a plain loop.

use std::sync::Arc;

use wengert::DType::{BF16, F16, F32, F64};
use wengert::prelude::*;
use wengert::{DType, Dynamic, Isa, set_threads};

use crate::plain_device::PlainDevice;

type Tensor<'t> = Var<'t, Dynamic>;

/// For tiles with several blocks along each axis and an odd term, halved sums, a few rows, a few columns, one of each, and
/// no terms.
const SHAPES: [[usize; 3]; 12] = [
    [600, 17, 20],
    [25, 651, 130],
    [33, 1001, 47],
    [9, 1, 70],
    [1, 270, 131],
    [7, 45, 41],
    [3, 8201, 5],
    [70, 300, 3],
    [90, 33, 1],
    [1, 77, 1],
    [2, 43, 37],
    [3, 0, 4],
];

/// Whole numbers of up to so many bits, so that sums in `f32` are exact in any order.
fn whole_numbers(random: &mut Random, shape: [usize; 2], bits: u32) -> Array2<f32> {
    Array2::from_shape_simple_fn(shape, || random.below(2 << bits) as f32 - (1 << bits) as f32)
}

fn times(a: &Array2<f32>, b: &Array2<f32>) -> Array2<f32> {
    let element = |(i, j)| a.row(i).iter().zip(b.column(j)).map(|(&a, &b)| f64::from(a * b)).sum::<f64>() as f32;
    Array2::from_shape_fn((a.nrows(), b.ncols()), element)
}

fn rounded(x: &Array2<f32>) -> Array2<f32> {
    x.mapv(|x| bf16::from_f32(x).to_f32())
}

/// By rows, by columns, and with neither contiguous.
fn layouts<'t>(tape: &'t Tape<'_>, x: &Array2<f32>, dtype: DType) -> [Tensor<'t>; 3] {
    let x = tape.copy(x).cast_to(dtype);
    [x, x.t().contiguous().t(), x.flip(-1).contiguous().flip(-1)]
}

fn read(x: Tensor<'_>) -> ArrayD<f32> {
    x.cast::<f32>().to_array()
}

#[test]
fn every_layout_and_pair_of_types_is_multiplied_exactly() {
    let mut random = Random::new(0);
    for [m, k, n] in SHAPES {
        let (a, b) = (whole_numbers(&mut random, [m, k], 3), whole_numbers(&mut random, [k, n], 3));
        let (bias, product) = (whole_numbers(&mut random, [1, n], 3), times(&a, &b));
        let (biased, product) = ((&product + &bias).into_dyn(), product.into_dyn());
        for isa in Isa::available() {
            for types in [[BF16, BF16], [F16, F16], [F32, BF16], [F16, F32]] {
                let tape = Tape::new();
                let bias = tape.constant(&bias).flatten().dynamic();
                let nearest = read(tape.constant(&product).cast_to(types[0].promote(types[1])));
                for (a, b) in
                    layouts(&tape, &a, types[0]).into_iter().flat_map(|a| layouts(&tape, &b, types[1]).map(|b| (a, b)))
                {
                    let what = || format!("{m} by {k} by {n} of {types:?} on {isa:?}");
                    // A bias in `f32` keeps the result from being rounded.
                    assert!(isa.run(|| read(a.linear(b.t(), bias))) == biased, "{}", what());
                    assert!(isa.run(|| read(a.matmul(b.unsqueeze(0)).squeeze(0))) == nearest, "{}", what());
                }
            }
        }
    }
}

#[test]
fn long_rows_have_exact_dot_products_in_every_real_type() {
    let mut random = Random::new(5);
    for shape in [[1, 40_001], [3, 16_385], [70, 131]] {
        let [a, b] = [(); 2].map(|()| whole_numbers(&mut random, shape, 1));
        let want = Array1::from_shape_fn(shape[0], |i| a.row(i).iter().zip(b.row(i)).map(|(a, b)| a * b).sum::<f32>());
        for (isa, dtype) in Isa::available().into_iter().flat_map(|isa| [F16, BF16, F32, F64].map(|dtype| (isa, dtype)))
        {
            let tape = Tape::new();
            let got = isa.run(|| read(einsum("ij,ij->i", &[&a, &b].map(|x| tape.copy(x).cast_to(dtype)))));
            assert_eq!(got, read(tape.copy(&want).cast_to(dtype)), "{shape:?} of {dtype} on {isa:?}");
        }
    }
}

#[test]
fn cotangents_are_rounded_only_in_mixed_precision() {
    let mut random = Random::new(1);
    for [m, k, n] in [[40, 30, 50], [2, 70, 33], [30, 60, 2], [1, 40, 20], [2, 21, 19]] {
        // Nine bits are one more than `bf16` has, so ties are common.
        let [x, w, g] = [[m, k], [n, k], [m, n]].map(|shape| whole_numbers(&mut random, shape, 9));
        let (near_x, near_w) = (rounded(&x), rounded(&w));
        for (isa, is_mixed) in Isa::available().into_iter().flat_map(|isa| [(isa, false), (isa, true)]) {
            let (tape, dtype) = (Tape::new(), if is_mixed { F32 } else { BF16 });
            let (rows, weight) = (tape.var(&x), tape.var(&w));
            let near_g = if is_mixed { rounded(&g) } else { g.clone() };
            isa.run(|| {
                tape.set_mixed_precision(is_mixed);
                let (a, b) = (rows.cast_to(dtype), weight.cast_to(dtype));
                let each = [a.linear(b, None), a.matmul(b.t()), einsum("ik,jk->ij", &[a, b])].map(|y| y.cast::<f32>());
                // An op keeps the setting that it was recorded under.
                tape.set_mixed_precision(!is_mixed);
                let product = times(&near_x, &near_w.t().to_owned());
                let product = if is_mixed { product } else { rounded(&product) }.into_dyn();
                let by_rows = times(&near_g, &near_w).into_dyn();
                let by_weight = times(&near_g.t().to_owned(), &near_x).into_dyn();
                for y in each {
                    let gradients = (y + y).backward_with(&g);
                    let got =
                        [y.to_array(), gradients.wrt(rows).to_owned() / 2.0, gradients.wrt(weight).to_owned() / 2.0];
                    assert!(got.each_ref() == [&product, &by_rows, &by_weight], "{m} by {k} by {n} on {isa:?}");
                }
            });
        }
    }
}

#[test]
fn mixed_precision_reaches_checkpoints_vmap_plans_and_higher_orders() {
    let mut random = Random::new(2);
    let [x, w, g, v] = [[400, 20], [40, 20], [400, 40], [40, 20]].map(|shape| whole_numbers(&mut random, shape, 9));
    let (x, g) = (x / 64.0, g.mapv(f32::signum));
    let product = times(&rounded(&x), &rounded(&w).t().to_owned()).into_dyn();
    let tape = Tape::new();
    let (rows, weight) = (tape.var(&x), tape.var(&w));
    tape.set_mixed_precision(true);
    let each = [
        rows.linear(weight, None),
        checkpoint([rows, weight], |[x, w]| x.linear(w, None)),
        vmap(rows, |row| weight.matmul(row)),
    ];
    tape.set_mixed_precision(false);
    for y in each {
        assert!(y.value() == product);
        assert!(y.backward_with(&g).wrt(rows) == times(&g, &rounded(&w)).into_dyn());
        let by_rows = (y * &g).sum().grad(rows);
        let second = by_rows.backward_with(&x);
        assert!(second.wrt(weight) == times(&g.t().to_owned(), &rounded(&x)).into_dyn());
    }
    assert!(rows.linear(tape.constant(&v), None).value() == times(&x, &v.t().to_owned()).into_dyn());
}

#[test]
fn mixed_precision_leaves_other_ops_and_types_alone() {
    let results = |is_mixed: bool| {
        let mut params = Params::new(3);
        let (lstm, gru) = (Lstm::<f32>::new(&mut params, "lstm", 8, 8), Gru::<f32>::new(&mut params, "gru", 8, 8));
        let tape = Tape::with_params(&params);
        tape.set_seed(3);
        tape.set_mixed_precision(is_mixed);
        let x = tape.var(tape.normal::<f32>([2, 8, 8]));
        let wide = x.cast::<f64>();
        let each = [
            x.attention(x, x, Attention::new().heads(2).causal()),
            lstm.forward(x),
            gru.forward(x),
            x.outer(x),
            wide.matmul(wide).cast(),
            #[cfg(feature = "linalg")]
            x.pinv(),
            #[cfg(feature = "linalg")]
            x.det(),
            #[cfg(feature = "linalg")]
            x.narrow(1, 0, 4).qr().1,
        ];
        each.map(|y| [y, y.square().sum().grad(x).square().sum().grad(x)].map(|y| y.to_array()))
    };
    assert_eq!(results(true), results(false));
}

#[test]
fn another_device_multiplies_in_f32_whatever_the_setting() {
    let mut random = Random::new(6);
    let [a, b] = [[5, 20], [20, 3]].map(|shape| whole_numbers(&mut random, shape, 9));
    let tape = Tape::on(&Device::of(Arc::new(PlainDevice::default())));
    tape.set_mixed_precision(true);
    let (left, right) = (tape.constant(&a).dynamic(), tape.constant(&b).dynamic());
    assert_eq!(read(left.linear(right.t(), None)), times(&a, &b).into_dyn());
    assert_eq!(read(left.matmul(right.cast_to(BF16))), times(&a, &rounded(&b)).into_dyn());
}

#[test]
fn threads_change_no_bit() {
    let (mut random, usual) = (Random::new(4), wengert::threads());
    for [m, k, n] in [[33, 1001, 47], [61, 370, 300], [1, 600, 900], [10, 500, 410], [3, 300, 700], [1001, 300, 3]] {
        let [a, b] = [[m, k], [k, n]].map(|shape| whole_numbers(&mut random, shape, 20).mapv(|x| x.powi(3) * 1e-18));
        let [one, others @ ..] = [1, 2, 3, 7].map(|threads| {
            set_threads(threads);
            let tape = Tape::new();
            tape.set_mixed_precision(true);
            let [lefts, rights] = [&a, &b].map(|x| layouts(&tape, x, F32));
            Vec::from_iter(lefts[..2].iter().flat_map(|a| rights[..2].iter().map(|&b| read(a.matmul(b)))))
        });
        assert!(others.iter().all(|other| *other == one), "{m} by {k} by {n}");
    }
    set_threads(usual);
}

#[test]
fn infinities_and_nans_reach_only_their_rows_and_columns() {
    for ([m, k, n], isa) in [[26, 35, 20], [2, 35, 20]]
        .into_iter()
        .flat_map(|shape| Isa::available().into_iter().map(move |isa| (shape, isa)))
    {
        let (mut a, mut b) = (Array2::<f32>::ones([m, k]), Array2::<f32>::ones([k, n]));
        // The payload of this NaN is all in the bits that rounding drops.
        (a[[0, k - 1]], b[[k - 1, 3]], b[[k - 1, 4]], b[[2, 5]]) =
            (f32::INFINITY, 0.0, -1.0, f32::from_bits(0x7f80_0001));
        let want = times(&a, &b);
        for dtype in [F32, F16, BF16] {
            let tape = Tape::new();
            tape.set_mixed_precision(dtype == F32);
            for (a, b) in layouts(&tape, &a, dtype).into_iter().flat_map(|a| layouts(&tape, &b, dtype).map(|b| (a, b)))
            {
                let got = isa.run(|| read(a.matmul(b)));
                assert!(got.iter().zip(&want).all(|(got, want)| got == want || got.is_nan() && want.is_nan()));
            }
        }
    }
}
