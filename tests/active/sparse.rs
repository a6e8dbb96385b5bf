//! Sparse Jacobians, beside dense ones.

use wengert::prelude::*;

use crate::{assert_close, assert_panics, random_vector};

fn band(n: usize) -> Vec<[usize; 2]> {
    (0..n).flat_map(|i| (i.max(1) - 1..n.min(i + 2)).map(move |j| [i, j])).collect()
}

#[test]
fn the_entries_are_those_of_the_dense_jacobian_and_have_derivatives() {
    let mut random = fastrand::Rng::with_seed(7);
    for round in 0..60 {
        let shape = [random.usize(1..30), random.usize(1..30)];
        let mask = Array2::from_shape_fn(shape, |(i, j)| random.u8(..8) == 0 || [i, j, 1][round % 3] == 0);
        let mut entries: Vec<_> = mask.indexed_iter().filter(|(_, is_set)| **is_set).map(|(at, _)| at).collect();
        random.shuffle(&mut entries);
        let tape = Tape::new();
        let x = tape.var(random_vector(&mut random, shape[1]));
        let y = tape.constant(mask.mapv(|is_set| if is_set { random.f64() } else { 0.0 })).matmul(x.exp()).sin();
        let y = if round % 4 == 0 { y.custom_gradient(y, |_, _, g| g) } else { y };
        let sparse = y.sparse_jacobian(x, &Sparsity::new(shape, entries.iter().copied()));
        let dense = y.jacobian(x).flatten().take(entries.iter().map(|(i, j)| i * shape[1] + j).collect::<Vec<_>>(), 0);
        let [sparse, dense] = [sparse, dense].map(|own| concat(&[own, own.square().sum().grad(x)], 0).to_vec());
        assert_close(&sparse, &dense, 1e-10);
    }
}

#[test]
fn a_band_takes_as_many_sweeps_as_it_is_wide_and_a_dense_line_one_more() {
    let n = 20_000;
    assert_eq!(Sparsity::new([n, n], band(n)).sweeps(), 3);
    assert_eq!(Sparsity::new([n + 1, n], band(n).into_iter().chain((0..n).map(|j| [n, j]))).sweeps(), 4);
    assert_eq!(Sparsity::new([n, n + 1], band(n).into_iter().chain((0..n).map(|i| [i, n]))).sweeps(), 4);

    let tape = Tape::new();
    let u = tape.var(vec![1.0_f32; n]);
    let wide = u.pad([[1, 1]]);
    let y = wide.narrow(0, 0, n) * 2.0 + u.powi(3) + wide.narrow(0, 2, n) * 4.0;
    let wanted: Vec<_> = band(n).iter().map(|[i, j]| (3 + j - i) as f32).collect();
    assert!(y.sparse_jacobian(u, &Sparsity::new([n, n], band(n))).to_vec() == wanted && tape.len() < 200);
}

#[test]
fn an_infinite_entry_stays_in_its_place() {
    let tape = Tape::new();
    let x = tape.var([0.0, 4.0]);
    let pattern = Sparsity::new([2, 2], [[0, 0], [1, 1]]);
    assert_eq!(x.sqrt().sparse_jacobian(x, &pattern).to_vec(), [f64::INFINITY, 0.25]);
}

#[test]
fn a_wrong_pattern_is_loud() {
    let tape = Tape::new();
    let x = tape.var(vec![1.0; 9]);
    let pattern = Sparsity::new([9, 9], band(9));
    assert_panics("leaves out an entry", || (x * x + x.roll(1, 0)).sparse_jacobian(x, &pattern));
    assert_panics("leaves out an entry", || (x + x.roll(3, 0) * 1e-5).sparse_jacobian(x, &pattern));
    assert_panics("leaves out an entry", || x.exp().sparse_jacobian(x, &Sparsity::new([9, 9], band(0))));
    assert_panics("a row or a column for each element", || x.sum().sparse_jacobian(x, &pattern));
    assert_panics("out of range", || Sparsity::new([2, 2], [[0, 2]]));
    assert_panics("[0, 1] twice", || Sparsity::new([2, 2], [[0, 1], [1, 1], [0, 1]]));
}

#[test]
fn rounding_on_the_way_is_not_taken_for_a_missing_entry() {
    let (tape, pattern) = (Tape::new(), Sparsity::new([40, 40], band(40)));
    let (x, ones) = (tape.var(vec![1.0_f64; 40]), tape.ones::<f32>([40, 40]).tril(1).triu(-1));
    let narrowed = (ones.matmul(x.cast::<f32>()) * 0.3).cast::<f64>();
    assert_close(&narrowed.sparse_jacobian(x, &pattern).to_vec(), &[0.3; 118], 1e-7);
    tape.set_mixed_precision(true);
    let x = tape.ones::<f32>([1, 40]).to_var();
    assert_eq!(x.matmul(ones).sparse_jacobian(x, &pattern).to_vec(), [1.0; 118]);
    assert_panics("leaves out an entry", || x.matmul(ones).roll(1, 1).sparse_jacobian(x, &pattern));
}

#[test]
fn an_op_without_a_pushforward_is_swept_by_rows_although_columns_are_fewer() {
    let tape = Tape::new();
    let x = tape.var([3.0]);
    let y = custom(crate::rules::Difference(false), &[tape.zeros([3]), x * &array![1.0, 2.0, 3.0]]);
    assert_eq!(y.sparse_jacobian(x, &Sparsity::new([3, 1], [[0, 0], [1, 0], [2, 0]])).to_vec(), [-2.0, -4.0, -6.0]);
}
