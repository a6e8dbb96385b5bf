//! Steps that use a few rows of a large table.

use fastrand::Rng;
use wengert::prelude::*;

use crate::support::state;

const ROWS: usize = 3000;
const WIDTH: usize = 8;

/// Looks up rows in several ways, and now and then reads all of them or none. Times 1, the table is no longer a leaf, and
/// its gradient is dense.
fn loss<'t, T: Element>(table: Var<'t, T>, other: Var<'t>, random: &mut Rng, is_dense: bool) -> Var<'t> {
    let table = if is_dense { table * 1.0 } else { table };
    let terms = (0..random.usize(..5)).map(|_| match random.u8(..12) {
        0 => table * 1e-3,
        1 => table.take([1, 1], 1),
        2 | 3 => table.index_axis(0, random.usize(..ROWS)),
        4 => table.slice(s![5..9]),
        5 => table.slice(s![5..9, 1..3]),
        _ => table.take(Vec::from_iter((0..random.usize(..6)).map(|_| random.usize(..20) * 150)), 0),
    });
    terms.fold(other.square(), |sum, rows| sum + rows.cast::<Complex32>().abs2().sum())
}

fn ends_as_the_dense_rule_does<T: Element>(optimizer: impl Optimizer + Clone) {
    let [sparse, dense] = [false, true].map(|is_dense| {
        let (mut params, mut optimizer, mut random) = (Params::new(0), optimizer.clone(), Rng::with_seed(1));
        let (table, other) = (params.normal::<T>("table", &[ROWS, WIDTH], 1.0), params.normal("other", &[], 1.0));
        for _ in 0..80 {
            optimizer
                .step(&mut params, |tape| loss(tape.param(table), tape.param(other), &mut random, is_dense))
                .unwrap();
        }
        state(&params, &optimizer)
    });
    assert!(sparse == dense);
}

#[test]
fn the_results_are_those_of_a_dense_gradient() {
    ends_as_the_dense_rule_does::<f32>(Sgd::new(0.1));
    ends_as_the_dense_rule_does::<f32>(Sgd::new(0.1).with_weight_decay(0.1));
    ends_as_the_dense_rule_does::<f32>(Sgd::new(0.1).with_momentum(0.5));
    ends_as_the_dense_rule_does::<Complex32>(Sgd::new(0.1).with_clip_value(0.5));
    ends_as_the_dense_rule_does::<f32>(Adam::new(0.1));
    ends_as_the_dense_rule_does::<f32>(AdamW::new(0.1).lazy());
}

#[test]
fn what_is_done_to_a_sparse_gradient_reaches_all_of_it() {
    let mut params = Params::new(0);
    let (table, mut grads, mut sgd) = (params.zeros::<f32>("table", &[ROWS, WIDTH]), Grads::new(), Sgd::new(1.0));
    let rows = |grads: &mut Grads, params: &Params, rows: [usize; 2]| {
        grads.accumulate(params, |tape| tape.param(table).take(rows, 0).sum()).unwrap();
    };
    rows(&mut grads, &params, [7, 2000]);
    assert_eq!(grads.clip_norm(2.0), 4.0);
    assert!((grads.norm() - 2.0).abs() < 1e-5);
    grads.scale(f64::NAN);
    assert!(grads.get(table).unwrap()[[0, 0]].is_nan() && sgd.apply(&mut params, &mut grads).is_err());

    rows(&mut grads, &params, [7, 7]);
    grads.get_mut(table).unwrap()[[100, 0]] = 5.0;
    sgd.apply(&mut params, &mut grads).unwrap();
    rows(&mut grads, &params, [8, 9]);
    rows(&mut grads, &params, [9, 10]);
    sgd.apply(&mut params, &mut grads).unwrap();
    assert_eq!([7, 8, 9, 10, 100].map(|row| params.get(table)[[row, 0]]), [-2.0, -1.0, -2.0, -1.0, -5.0]);
    assert_eq!(params.get(table).sum(), -6.0 * WIDTH as f32 - 5.0);
}
