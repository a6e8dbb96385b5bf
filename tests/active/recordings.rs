//! Which recording a scalar belongs to, what a recording costs, and scalar code as an op on a tensor tape.

use std::cell::Cell;
use std::thread;

use wengert::prelude::*;

use crate::{assert_close, assert_panics, counting};

const FOREIGN: &str = "from another thread, or from another call";

fn escaped() -> Active {
    let mut kept = Active::default();
    active::gradient(
        |x| {
            kept = x[0] * x[1];
            kept
        },
        &[2.0, 3.0],
    );
    kept
}

#[test]
fn a_scalar_of_an_earlier_recording_is_loud() {
    let old = escaped();
    assert_panics(FOREIGN, || active::gradient(|x| x[0] * old, &[1.0, 1.0]));
    assert_panics(FOREIGN, || active::gradient(|x| old.sin().hypot(x[0]), &[1.0]));
    assert_panics(FOREIGN, || active::gradient(|_| old * 2.0, &[1.0]));
    assert_panics(FOREIGN, || active::jacobian(|x| [x[0], old], &[1.0]));
    assert_panics(FOREIGN, || old * old);
    assert_panics("another call", || active::apply(move |x| x[0] * old, Tape::new().var(1.0)).item());
    assert_eq!(active::gradient(|x| x[0] * old.value(), &[1.0]), (6.0, vec![6.0]));
}

#[test]
fn a_scalar_of_another_thread_is_loud_and_threads_record_apart() {
    fn shared<T: Copy + Send + Sync + 'static>(x: T) -> T {
        x
    }
    let function = |x: &[Active]| {
        let own = shared(x[0]);
        thread::spawn(move || {
            assert_panics(FOREIGN, || own * own);
            assert_panics(FOREIGN, || active::gradient(|y| y[0] * own, &[1.0]));
            assert_eq!(active::gradient(|y| y[0] * y[0], &[4.0]).1, [8.0]);
        })
        .join()
        .unwrap();
        own * own
    };
    assert_eq!(active::gradient(function, &[3.0]).1, [6.0]);
}

#[test]
fn a_recording_goes_on_after_an_inner_one_ends_or_panics() {
    let function = |x: &[Active]| {
        let (square, inner) = (x[0] * x[0], Cell::new(Active::default()));
        let slope = active::gradient(|y| (0..1000).fold(y[0], |sum, _| sum + y[0]), &[1.0]).1[0];
        assert_panics(FOREIGN, || active::gradient(|y| y[0] * square, &[1.0]));
        assert_panics("stop", || {
            let stopping = |y: &[Active]| {
                inner.set(y[0] * y[0]);
                panic!("stop")
            };
            active::gradient(stopping, &[1.0])
        });
        assert_panics(FOREIGN, || inner.get() + x[0]);
        square * x[0] * slope
    };
    assert_eq!(active::gradient(function, &[2.0]), (8008.0, vec![12012.0]));
}

#[test]
fn there_need_be_no_inputs_no_results_and_no_dependence() {
    assert_eq!(active::gradient(|_| 2.into(), &[]), (2.0, vec![]));
    assert_eq!(active::gradient(|_| 2.into(), &[1.0]), (2.0, vec![0.0]));
    assert_eq!(active::gradient(|x| x[1], &[1.0, 5.0]), (5.0, vec![0.0, 1.0]));
    assert_eq!(active::jacobian(|_| vec![], &[1.0]).1.dim(), (0, 1));
    assert_eq!(active::jacobian(|_| [Active::from(1.0)], &[]).1.dim(), (1, 0));
}

#[test]
fn only_ops_on_two_varying_scalars_take_memory_and_the_next_recording_reuses_it() {
    let chain = |x: &[Active]| (0..(1 << 16) - 1).fold(x[0], |y, _| (y * 0.5 + 1.0).sin() * x[1]);
    let peaks =
        thread::spawn(move || [0, 1].map(|_| counting::usage_of(|| _ = active::gradient(chain, &[1.0, 0.5])).peak));
    let [first, second] = peaks.join().unwrap();
    assert!(((24 << 16)..(37 << 16)).contains(&first) && second < 100, "{first} and {second}");
}

fn polar(x: &[Active]) -> [Active; 2] {
    [x[0].hypot(x[1]), x[1].atan2(x[0])]
}

#[test]
fn scalar_code_is_one_op_with_both_modes() {
    let tape = Tape::new();
    let x = tape.var([3.0, 4.0]);
    let y = active::apply(polar, x);
    assert_eq!((tape.len(), y.shape(), active::apply(|x| x[0], x).shape()), (2, &[2][..], &[][..]));
    assert_close(&y.jacobian(x).to_vec(), &[0.6, 0.8, -0.16, 0.12], 1e-15);
    assert_close(&y.jvp(x, [1.0, 2.0]).to_vec(), &[2.2, 0.08], 1e-15);
    assert_panics("no second derivative", || y.sum().hessian(x));
    assert_panics("no second derivative", || y.jvp(x, [1.0, 2.0]).sum().grad(x));
    gradcheck(|x| vmap(x.t(), |x| active::apply(polar, x.exp())), &array![[0.1_f32, 0.5, 0.2], [0.3, -1.0, 2.0]])
        .assert_passed();
}

#[test]
fn scalar_code_that_changes_is_loud() {
    let (tape, calls) = (Tape::new(), Cell::new(0.0));
    let y = active::apply(move |x| x[0] * calls.replace(calls.get() + 1.0), tape.var(1.0));
    assert_panics("must not change", || y.backward());
}

#[test]
fn scalar_code_may_give_nan_and_more_results_than_it_has_inputs() {
    let tape = Tape::new();
    let x = tape.var([3.0, 4.0]);
    let y = active::apply(|x| [x[0] * x[1], x[1], Active::from(f64::NAN)], x);
    assert_eq!(y.jvp(x, [1.0, 2.0]).to_vec(), [10.0, 2.0, 0.0]);
}

#[test]
fn memory_that_many_recordings_have_not_needed_is_freed() {
    let sum = |terms: usize| _ = active::gradient(|x| (0..terms).fold(x[0], |sum, _| sum + x[0]), &[1.0]);
    sum(1 << 20);
    let [early, late] = [60, 10].map(|count| counting::usage_of(|| (0..count).for_each(sum)).live);
    assert!(early == 0 && late < -(24 << 20), "{early} and {late}");
}
