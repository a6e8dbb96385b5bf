//! What differences cannot judge of indices, scattering and resizing, on the CPU and on the plain device.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;

use wengert::prelude::*;

use crate::plain_device::PlainDevice;

const INVALID: usize = usize::MAX;

fn tapes() -> [Tape<'static>; 2] {
    [Tape::new(), Tape::on(&Device::of(Arc::new(PlainDevice::default())))]
}

/// The values of an op on `x`, and the gradient of their sum.
fn outcome(tape: &Tape<'_>, x: &[f64], op: impl for<'t> Fn(Var<'t, f64>) -> Var<'t, f64>) -> [Vec<f64>; 2] {
    let x = tape.copy(x).to_var();
    [op(x).to_vec(), op(x).sum().backward().of(x).to_vec()]
}

#[track_caller]
fn assert_refused<R>(part: &str, work: impl FnOnce() -> R) {
    let Err(payload) = catch_unwind(AssertUnwindSafe(work)) else { panic!("no panic with {part:?}") };
    let message = payload.downcast_ref::<String>().unwrap();
    assert!(message.contains(part), "{message:?} lacks {part:?}");
}

#[test]
fn indices_compute_as_integers_do() {
    for (tape, bound) in tapes().iter().zip([1 << 53, 1 << 22]) {
        let mut random = Random::new(0);
        let mut draw = |_| random.below(bound) >> random.below(bound.ilog2() as usize);
        let [a, b] = [0, 1].map(|_| Vec::from_iter((0..2000).map(&mut draw)));
        let (x, y) = (tape.copy(&a), tape.copy(&b));
        let operators: [fn(usize, usize) -> Option<usize>; 5] =
            [usize::checked_add, usize::checked_sub, usize::checked_mul, usize::checked_div, usize::checked_rem];
        for (found, operator) in [x + y, x - y, x * y, x / y, x % y].into_iter().zip(operators) {
            let exact = a.iter().zip(&b).map(|(&a, &b)| operator(a, b).filter(|&c| c < bound).unwrap_or(INVALID));
            assert_eq!(found.to_vec(), Vec::from_iter(exact));
        }
        assert_eq!(x.lt(y).to_vec(), Vec::from_iter(a.iter().zip(&b).map(|(a, b)| a < b)));
    }
}

#[test]
fn an_invalid_index_stays_so_until_it_is_masked() {
    for tape in tapes() {
        let is_token = tape.constant([false, true, true]);
        let positions = is_token.cast::<usize>().cumsum(0) - 1;
        assert_eq!(positions.to_vec(), [INVALID, 0, 1]);
        for derived in [
            positions + 1,
            positions * positions.zeros_like(),
            positions - positions,
            positions % 2,
            positions.cumsum(0),
        ] {
            assert_eq!(derived.to_vec()[0], INVALID);
        }
        let table = tape.constant([5.0_f32, 6.0]);
        assert_refused("is not below 2", || table.take(positions, 0));
        assert_eq!(table.take(is_token.select(positions, 1), 0).to_vec(), [6.0, 5.0, 6.0]);
        assert_eq!((positions + -1).to_vec(), [INVALID, INVALID, 0]);
        assert_refused("add of [3] and [2]", || positions + tape.constant([1_usize, 2]));
    }
}

#[test]
fn integers_of_any_type_are_indices_and_a_negative_label_can_be_ignored() {
    for tape in tapes() {
        assert_eq!(tape.indices(array![[1_i64, 2], [3, 4]].t()).to_array(), array![[1, 3], [2, 4]].into_dyn());
        assert_eq!(tape.indices(&vec![7_u32]).to_vec(), [7]);
        let (logits, labels) = (tape.constant(array![[0.0, 0.0], [9.0, 0.0]]), tape.indices(&[1_i64, -100]));
        assert!((CrossEntropy::new().ignoring(INVALID).mean(logits, labels).item() - 2_f64.ln()).abs() < 1e-15);
        assert_refused("is not below 2", || logits.cross_entropy(labels));
    }
}

#[test]
fn a_scattered_extreme_is_exact_and_ties_share_its_gradient() {
    for tape in tapes() {
        let (max, inf) = (f64::MAX, f64::INFINITY);
        let values = [max, -inf, 1.0, max, -3.0, -2.0];
        fn to(values: Var<'_, f64>) -> (Var<'_, f64>, [usize; 6]) {
            (values.tape().full([4], 9.0), [0, 3, 0, 0, 1, 1])
        }
        let greatest = outcome(&tape, &values, |v| to(v).0.scatter_max(to(v).1, v, 0));
        assert_eq!(greatest, [vec![max, -2.0, 9.0, -inf], vec![0.5, 1.0, 0.0, 0.5, 0.0, 1.0]]);
        let least = outcome(&tape, &values, |v| to(v).0.scatter_min(to(v).1, v, 0));
        assert_eq!(least, [vec![1.0, -3.0, 9.0, -inf], vec![0.0, 1.0, 1.0, 0.0, 1.0, 0.0]]);

        let (rows, zeros) = (tape.constant(array![[f64::NAN, 1.0], [2.0, 3.0]]), tape.zeros([2, 2]));
        let found = [Var::scatter_max, Var::scatter_min].map(|op| op(zeros, array![[1_usize], [1]], rows, 0).to_vec());
        assert_eq!(format!("{found:?}"), "[[0.0, 0.0, NaN, 3.0], [0.0, 0.0, NaN, 1.0]]");
        assert_refused("scatter_max", || zeros.scatter_max(array![[2_usize], [1]], rows, 0));
    }
}

#[test]
fn interpolation_is_right_at_the_ends_and_at_whole_positions() {
    use Interpolation::{Linear, LinearAligned, Nearest};
    for tape in tapes() {
        let resized = |x: &[f64], size, how| outcome(&tape, x, |x| x.interpolate([size], how));
        assert_eq!(resized(&[0.0, 6.0], 1, LinearAligned), [vec![0.0], vec![1.0, 0.0]]);
        let [values, gradient] = resized(&[0.0, 6.0], 7, LinearAligned);
        let mut pairs = values.into_iter().chain(gradient).zip([0.0, 1.0, 2.0, 3.0, 4.0, 5.0, 6.0, 3.5, 3.5]);
        assert!(pairs.all(|(found, exact)| (found - exact).abs() < 1e-15));
        assert_eq!(resized(&[0.0, 6.0], 1, Linear), [vec![3.0], vec![0.5, 0.5]]);
        assert_eq!(resized(&[0.0, 6.0], 4, Linear), [vec![0.0, 1.5, 4.5, 6.0], vec![2.0, 2.0]]);
        assert_eq!(resized(&[1.0, f64::INFINITY], 3, LinearAligned)[0], [1.0, f64::INFINITY, f64::INFINITY]);

        let ramp = Vec::from_iter((0..26).map(f64::from));
        assert_eq!(resized(&ramp[..6], 2, Nearest), [vec![0.0, 3.0], vec![1.0, 0.0, 0.0, 1.0, 0.0, 0.0]]);
        let [values, gradient] = resized(&ramp, 22, Nearest);
        assert_eq!((values[11], &gradient[12..14]), (13.0, &[0.0, 1.0][..]));
    }
}

#[test]
fn the_first_of_equal_maxima_wins_over_any_number_of_axes() {
    for tape in tapes() {
        let (x, first) = ([0.0, 0.0, 0.0, 1.0, 1.0, 1.0, 0.0, 1.0], [0.0, 0.0, 0.0, 1.0, 0.0, 0.0, 0.0, 0.0]);
        assert_eq!(outcome(&tape, &x, |x| x.reshape([2; 3]).max_pool3d(2))[1], first);
        assert_eq!(outcome(&tape, &x, |x| x.reshape([2; 3]).adaptive_max_pool([1; 3]))[1], first);
        let means = outcome(&tape, &[1.0, f64::INFINITY, 3.0, 5.0, 7.0], |x| x.adaptive_avg_pool([3]));
        assert_eq!(means[0], [f64::INFINITY, f64::INFINITY, 6.0]);
    }
}

#[test]
fn padding_reflects_one_element_and_refuses_none() {
    let tape = Tape::new();
    assert_eq!(tape.constant([7_usize]).pad_border([[2, 1]], Border::Reflect).to_vec(), [7; 4]);
    let x = tape.zeros::<f32>([0, 2]);
    assert_refused("axis 0 has nothing to repeat", || x.pad_border([[1, 0], [0, 0]], Border::Circular));
    assert_refused("interpolate of [0, 2] to [0]", || x.interpolate([0], Interpolation::Linear));
    assert_refused("too few axes", || x.adaptive_avg_pool([1; 3]));
    let x = tape.zeros::<f32>([2, 1, 3, 3]);
    assert_refused("max_pool3d of [2, 1, 3, 3]: a window spans 2", || x.max_pool3d(2));
    assert_refused("conv3d of [2, 1, 3, 3] with weight [1, 3, 1, 1, 1]: the input has 2 channels", || {
        x.conv3d(tape.zeros([1, 3, 1, 1, 1]), None, ConvOptions::new())
    });
}
