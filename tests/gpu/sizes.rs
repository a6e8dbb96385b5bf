//! Plain kernels at the sizes where they change their ways: edges of tiles, splits, slices and long loops.
//!
//! The inputs have few digits, so that most sums are exact and a lost term cannot hide.

use wengert::DType::{BF16, C32, F16, F32};
use wengert::prelude::*;

use crate::judge::{assert_agrees, assert_all_close, gpu, outcomes};
use crate::table::Values;
use crate::tensors::{constant, noise, read};

fn indices(shape: &[usize], bound: usize) -> ArrayD<usize> {
    let mut random = Random::new(bound as u64);
    ArrayD::from_shape_simple_fn(shape, || random.below(bound))
}

#[test]
fn products_by_tiles_splits_and_teams() {
    let sizes = [[64, 16, 64], [65, 17, 63], [130, 33, 7], [17, 1, 129], [20, 6000, 21], [1, 70_000, 2], [300, 40, 3]];
    for ([m, k, n], dtype) in sizes.into_iter().flat_map(|size| [(size, F32), (size, C32)]) {
        assert_agrees(&[&[m, k], &[k, n]], dtype, 4.0, |x| x[0].matmul(x[1]));
    }
    assert_agrees(&[&[2, 1, 33, 20], &[3, 40, 20]], F32, 4.0, |x| x[0].flip(-1).matmul(x[1].transpose(-1, -2)));
    assert_agrees(&[&[70, 20], &[66, 20], &[66]], F32, 16.0, |x| x[0].linear_then(x[1], x[2], Tanh));
    assert_agrees(&[&[20, 6000], &[21, 6000], &[21]], F32, 4.0, |x| x[0].linear_then(x[1], x[2], Relu).square());
    assert_agrees(&[&[70, 20], &[66, 20], &[66]], C32, 4.0, |x| x[0].linear(x[1], x[2]).square());
}

#[test]
fn products_by_wide_tiles() {
    for (dtype, shapes) in [(F32, [[33, 130, 9], [33, 9, 200]]), (C32, [[33, 130, 5], [33, 5, 100]])] {
        let [a, b] = shapes.map(|shape| noise(&shape, dtype, &mut Random::new(shape[1] as u64)));
        let [got, want] = [Tape::on(&gpu()), Tape::new()].map(|tape| {
            let [a, b] = [&a, &b].map(|x| constant(&tape, x, dtype));
            read(a.matmul(b))
        });
        assert!(got == want, "{dtype}");
    }
}

#[test]
fn convolutions() {
    let padded = ConvOptions::new().padding([1, 2]);
    let spread = ConvOptions::new().stride([2, 3]).dilation([2, 1]).padding(1).groups(2);
    assert_agrees(&[&[3, 6, 11, 13], &[18, 6, 3, 3], &[18]], F32, 4.0, |x| x[0].conv2d(x[1], x[2], padded).relu());
    assert_agrees(&[&[2, 12, 17, 19], &[14, 6, 3, 4], &[14]], F32, 4.0, |x| x[0].conv2d(x[1], x[2], spread));
    assert_agrees(&[&[2, 12, 6, 7], &[12, 7, 3, 4], &[14]], F32, 4.0, |x| x[0].conv_transpose2d(x[1], x[2], spread));
    // The weight's gradient is split.
    assert_agrees(&[&[5, 8, 1500], &[16, 8, 3]], F32, 4.0, |x| x[0].conv1d(x[1], None, ConvOptions::new().padding(1)));
}

#[test]
fn pools() {
    let odd = Pool::new([3, 4]).stride([2, 3]).padding([1, 2]).ceil_mode(true);
    assert_agrees(&[&[2, 3, 10, 15]], F32, 4.0, |x| x[0].max_pool2d(odd));
    for counts in [false, true] {
        assert_agrees(&[&[2, 3, 10, 15]], F32, 4.0, |x| x[0].avg_pool2d(odd.count_include_pad(counts)));
    }
    assert_agrees(&[&[8, 5, 64, 64]], F32, 0.0, |x| x[0].max_pool2d(2));
    let long = Array::from_shape_fn([1, 1, 140_000], |(.., i)| (i % 70_000 * 3 % 209_999) as f32);
    let tape = Tape::on(&gpu());
    assert_eq!(tape.constant(&long).max_pool1d(70_000).to_vec(), [209_997.0; 2]);
}

#[test]
fn folds_of_long_and_many_lines() {
    for shape in [[70_001, 3], [2, 70_001], [300, 270], [5, 33_000]] {
        assert_agrees(&[&shape], F32, 8.0, |x| {
            let along = |axis| [x[0].sum_over(axis), x[0].max_over(axis), x[0].min_over(axis), x[0].norm_over(axis)];
            concat(&[along(0), along(1)].concat(), 0)
        });
    }
    assert_agrees(&[&[40, 3, 700]], C32, 8.0, |x| x[0].mean_over([0, 2]));
    assert_agrees(&[&[20_000], &[20_000]], C32, 8.0, |x| x[0].dot(x[1]));
}

/// Each partial product of these is exact, and most are far outside the range.
#[test]
fn products_of_long_lines_leave_the_range_only_with_their_result() {
    let factors = Array::from_shape_fn(40_000, |i| if i < 20_000 { 4.0_f32 } else { -0.25 });
    let tape = Tape::on(&gpu());
    assert_eq!(tape.constant(&factors).prod().item(), 1.0);
    let running = tape.constant(&factors).cumprod(0).to_vec();
    assert_eq!([running[2], running[19_999], running[39_998], running[39_999]], [64.0, f32::INFINITY, -4.0, 1.0]);
}

#[test]
fn scans() {
    for (shape, axis) in [([2, 70_001], 1), ([70_001, 3], 0), ([33, 257], 1), ([257, 33], 0), ([5, 33_000], 0)] {
        assert_agrees(&[&shape], F32, 0.0, |x| x[0].cumsum(axis));
    }
    // Factors from 1, i, -1 and -i keep every product and every sum exact.
    let turns = indices(&[2, 20_000], 4).mapv(|turns| Complex64::I.powi(turns as i32));
    assert_all_close("cumprod", &outcomes(&[turns], &[C32], |x| x[0].cumprod(1)), 0.0);
}

#[test]
fn sorting_is_stable_at_any_length() {
    for shape in [[3, 1], [5, 64], [3, 65], [2, 1031], [1, 70_001]] {
        let kinds = [f32::NAN, -f32::NAN, f32::INFINITY, f32::NEG_INFINITY, 0.0, -0.0];
        let x = indices(&shape, 300).mapv(|i| kinds.get(i).copied().unwrap_or(i as f32 - 150.0));
        let [got, want] = [Tape::on(&gpu()), Tape::new()].map(|tape| {
            let x = tape.copy(&x);
            [x.argsort(1), x.top_k(shape[1].min(3), 1).1, x.argmax(1), x.argmin(1), x.argmax(0)].map(Var::to_vec)
        });
        assert!(got == want, "{shape:?}");
    }
}

#[test]
fn gathers_and_their_scatters() {
    for (rows, picks) in [(50, 64), (50, 65), (1000, 300), (3, 70_000), (1, 70_000)] {
        assert_agrees(&[&[rows, 3]], F32, 0.0, |x| x[0].take(indices(&[picks], rows), 0));
    }
    assert_agrees(&[&[3, 20, 2]], C32, 0.0, |x| x[0].gather(indices(&[3, 300, 2], 20), 1));
    assert_agrees(&[&[3, 20, 2]], F32, 0.0, |x| x[0].take(indices(&[10, 30], 20), 1));
}

/// Rows of an odd length make neighbouring lanes, and neighbouring kernels, store to one word.
#[test]
fn narrow_stores_keep_their_neighbours() {
    for dtype in [F16, BF16] {
        let [got, want] = outcomes(&[noise(&[301, 33], dtype, &mut Random::new(0))], &[dtype], |x| {
            let joined = concat(&[x[0].narrow(1, 0, 1), x[0].narrow(1, 1, 5), x[0].narrow(1, 6, 27)], 1);
            concat(&[joined.gt(0.0).narrow(1, 0, 3), joined.lt(0.0).narrow(1, 3, 30)], 1).select(joined, -joined)
        });
        assert!(got == want, "{dtype}");
    }
}

#[test]
fn half_types_convert_as_on_the_cpu() {
    fn check<H: RealElement>(from_bits: fn(u16) -> H) {
        let all: Vec<_> = (0..=u16::MAX).map(from_bits).collect();
        // Each number, the midpoint after it, and the neighbours of that.
        let near = |pair: &[H]| {
            let middle = pair[0].as_f64().midpoint(pair[1].as_f64()) as f32;
            [pair[0].as_f64() as f32, middle.next_down(), middle, middle.next_up()]
        };
        let wide: Vec<_> = all.windows(2).flat_map(near).chain([65_519.99, 65_520.0, 1e9, f32::MAX, 1e-30]).collect();
        let [got, want] = [Tape::on(&gpu()), Tape::new()].map(|tape| {
            let (up, down) = (tape.copy(&all[..]).cast::<f32>().to_vec(), tape.copy(&wide[..]).cast::<H>().to_vec());
            let numbers = up.into_iter().map(f64::from).chain(down.into_iter().map(|x| x.as_f64()));
            Values::from_shape_vec(vec![all.len() + wide.len()], numbers.map(Complex64::from).collect()).unwrap()
        });
        for (got, want) in got.iter().zip(&want) {
            assert!(got.re.to_bits() == want.re.to_bits() || (got.is_nan() && want.is_nan()), "{got:e}, not {want:e}");
        }
    }
    check(f16::from_bits);
    check(bf16::from_bits);
}

#[test]
fn random_numbers_are_those_of_the_cpu() {
    for len in [1, 2, 10_001] {
        let [got, want] = [Tape::on(&gpu()), Tape::new()].map(|tape| {
            tape.set_seed(len as u64);
            tape.set_training(true);
            let (ones, complex) = (tape.ones::<f32>([len]), tape.ones::<Complex32>([len]));
            let exact = [
                tape.uniform::<f32>([len]),
                tape.uniform::<bf16>([len]).cast(),
                tape.uniform::<f16>([len]).cast(),
                ones.dropout(0.3),
                ones.dropout(1.0),
                complex.dropout(0.7).real(),
            ];
            let normal = tape.normal::<Complex32>([len]);
            (exact.map(Var::to_vec), [tape.normal::<f32>([len]), normal.real(), normal.imag()].map(Var::to_vec))
        });
        assert!(got.0 == want.0, "{len}");
        for (got, want) in got.1.iter().flatten().zip(want.1.iter().flatten()) {
            assert!((got - want).abs() <= 8.0 * f32::EPSILON * want.abs().max(1e-2), "{got}, not {want}");
        }
    }
}
