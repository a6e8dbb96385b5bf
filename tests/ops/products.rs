//! Each way in which a matrix product is computed or shared, against a plain loop.

use wengert::prelude::*;
use wengert::{Isa, set_threads};

/// Shapes for the sparse kernel with its blocks and leftovers, for halved sums, turned products, one long row and
/// dot products.
const SHAPES: [[usize; 3]; 11] = [
    [48, 32, 64],
    [70, 65, 129],
    [200, 130, 210],
    [50, 600, 100],
    [33, 1001, 47],
    [16, 300, 301],
    [61, 170, 700],
    [1, 200, 300],
    [7, 500, 410],
    [1001, 300, 3],
    [300, 200, 19],
];

/// Both factors in both orders in memory.
fn products<T: RealElement>(a: &Array2<f64>, b: &Array2<f64>) -> Vec<ArrayD<f64>> {
    let tape = Tape::new();
    let both = |x: &Array2<f64>| [tape.copy(x).cast::<T>(), tape.copy(x).cast::<T>().t().contiguous().t()];
    let (lefts, rights) = (both(a), both(b));
    lefts.iter().flat_map(|a| rights.map(|b| a.matmul(b).cast::<f64>().value().to_owned())).collect()
}

#[test]
fn zeros_are_skipped_but_still_meet_infinities() {
    let mut random = Random::new(0);
    for [m, k, n] in SHAPES {
        let a = Array2::from_shape_simple_fn([m, k], || (random.below(9) as f64 - 5.0).max(0.0));
        let mut b = Array2::from_shape_simple_fn([k, n], || random.below(9) as f64 - 4.0);
        (b[[k - 1, 2]], b[[1, n / 2]]) = (f64::INFINITY, f64::NAN);
        let want = ArrayD::from_shape_fn(vec![m, n], |at| (0..k).map(|p| a[[at[0], p]] * b[[p, at[1]]]).sum::<f64>());
        for isa in Isa::available() {
            for got in isa.run(|| [products::<f32>(&a, &b), products::<f64>(&a, &b)].concat()) {
                let agree = got.iter().zip(&want).all(|(got, want)| got == want || got.is_nan() && want.is_nan());
                assert!(agree, "{m} by {k} by {n} on {isa:?}");
            }
        }
    }
}

#[test]
fn a_second_gradient_is_added_to_the_first() {
    let mut random = Random::new(1);
    for [outputs, batch, inputs] in SHAPES {
        let g = Array2::from_shape_simple_fn([batch, outputs], || (random.below(9) as f32 - 5.0).max(0.0));
        let x = Array2::from_shape_simple_fn([batch, inputs], || random.below(9) as f32 - 4.0);
        let once = |at: wengert::ndarray::IxDyn| (0..batch).map(|row| g[[row, at[0]]] * x[[row, at[1]]]).sum::<f32>();
        let tape = Tape::new();
        let (weight, rows) = (tape.var(Array2::<f32>::zeros([outputs, inputs])), tape.constant(&x));
        let twice = rows.linear(weight, None) + rows.linear(weight, None);
        assert_eq!(twice.backward_with(&g).wrt(weight), ArrayD::from_shape_fn(vec![outputs, inputs], once) * 2.0);
    }
}

#[test]
fn threads_change_no_bit() {
    let (mut random, usual) = (Random::new(2), wengert::threads());
    for ([m, k, n], floor) in SHAPES.into_iter().flat_map(|shape| [(shape, 0.0), (shape, -1.0)]) {
        let mut draw = || random.below(2001) as f64 / 1000.0 - 1.0;
        let a = Array2::from_shape_simple_fn([m, k], || draw().max(floor));
        let b = Array2::from_shape_simple_fn([k, n], &mut draw);
        let [one, others @ ..] = [1, 2, 3, 7].map(|threads| {
            set_threads(threads);
            products::<f32>(&a, &b)
        });
        assert!(others.iter().all(|other| *other == one), "{m} by {k} by {n}");
    }
    set_threads(usual);
}

#[test]
fn few_complex_rows_in_every_form() {
    let mut random = Random::new(3);
    for [m, k, n] in [[1, 5, 4], [2, 33, 20], [4, 16, 70], [5, 20, 21]] {
        let mut draw = |shape: [usize; 2]| {
            Array2::from_shape_simple_fn(shape, || Complex64::new(random.below(9) as f64 - 4.0, random.below(9) as f64))
        };
        let (x, w, bias, g) = (draw([m, k]), draw([n, k]), draw([1, n]), draw([m, n]));
        let times = |a: &Array2<Complex64>, b: &Array2<Complex64>| {
            let element = |(i, j)| (0..a.ncols()).map(|p| a[[i, p]] * b[[p, j]]).sum::<Complex64>();
            Array2::from_shape_fn((a.nrows(), b.ncols()), element).into_dyn()
        };
        let tape = Tape::new();
        let rows = tape.var(&x);
        for weight in [tape.constant(&w), tape.constant(&w).t().contiguous().t()] {
            let y = rows.linear(weight, tape.constant(&bias).flatten());
            assert_eq!(y.value(), times(&x, &w.t().to_owned()) + &bias);
            let twice = y + rows.matmul(weight.t());
            assert_eq!(twice.backward_with(&g).wrt(rows), times(&(&g + &g), &w.mapv(|z| z.conj())));
        }
    }
}
