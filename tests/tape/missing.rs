//! A gradient that would go missing is refused.

use std::cell::Cell;

use wengert::inspect::profile;
use wengert::prelude::*;

use crate::errors::message_of;
use crate::resources::alone::alone;

#[test]
fn a_view_that_the_result_was_not_computed_from_is_refused() {
    let tape = Tape::new();
    let m = tape.var(array![[1.0, 2.0], [3.0, 4.0]]);
    let before = m.t().flatten();
    let y = m.square().sum();
    for view in [before, m.slice(s![..1]), m.index_axis(0, 1), m.reshape([4]), m.broadcast([3, 2, 2])] {
        assert!(message_of(|| _ = y.grad(view)).contains("was not computed from this view"));
        assert!(message_of(|| _ = y.backward().wrt(view)).contains("was not computed from this view"));
    }
}

#[test]
fn a_view_of_elements_that_the_result_does_not_use_has_no_gradient() {
    let tape = Tape::new();
    let [used, unused] = tape.var([1.0, 2.0]).chunks(0);
    assert_eq!(used.square().sum().grad([used, unused]).map(Var::item), [2.0, 0.0]);
}

#[test]
fn a_custom_gradient_may_not_hide_another_variable() {
    let tape = Tape::new();
    let (early, x, late) = (tape.var(2.0), tape.var(3.0), tape.var(4.0));
    for value in [x * early, (x * late).sin(), early] {
        assert!(message_of(|| _ = x.custom_gradient(value, |_, _, g| g)).contains("would get no gradient"));
    }
    assert!(message_of(|| _ = x.detach().custom_gradient(x, |_, _, g| g)).contains("would get no gradient"));
    assert_eq!(x.custom_gradient(x * early.detach(), |_, _, g| g * 2.0).grad(x).item(), 2.0);
}

#[test]
fn a_checkpoint_that_changes_in_one_element_is_refused() {
    for changed in [0, 1, 517, 999] {
        let (tape, runs) = (Tape::new(), Cell::new(0.0));
        let y = checkpoint([tape.ones::<f64>([1000]).to_var()], move |[x]| {
            let mut factors = vec![1.0; 1000];
            factors[changed] += runs.replace(1e-6);
            x * x.tape().constant(factors)
        });
        assert!(message_of(|| _ = y.sum().backward()).contains("its function must not change"));
    }
}

#[test]
fn a_profile_puts_every_result_down_to_its_op() {
    let tape = Tape::new();
    let x = tape.ones::<f32>([4, 8, 8]);
    let rows = profile(|| x.max_pool2d(2)).1.by_op();
    assert_eq!(
        rows.iter().map(|row| (row.key, row.forward.calls, row.forward.bytes)).collect::<Vec<_>>(),
        [("max_pool", 1, 512)]
    );
}

thread_local! {
    static LEAKED: Cell<Option<Var<'static, f64>>> = const { Cell::new(None) };
    static RECORDED: Cell<Option<Var<'static, f64>>> = const { Cell::new(None) };
}

fn record_on_the_leaked_tape() {
    RECORDED.set(LEAKED.get().map(|x| x * 3.0));
}

#[test]
fn what_a_formula_records_during_a_sweep_stays_on_its_tape() {
    elementwise! { Meddling(x) = { record_on_the_leaked_tape(); x * 2.0 }; }
    let tape: &'static Tape<'static> = Box::leak(Box::new(Tape::new()));
    let x = tape.var([1.0, 2.0]);
    let y = x.softmax(0).map(Meddling).log_softmax(0).max();
    LEAKED.set(Some(x));
    y.backward();
    let recorded = RECORDED.get().unwrap();
    LEAKED.set(None);
    y.backward();
    assert_eq!((recorded.to_vec(), recorded.sum().grad(x).to_vec()), (vec![3.0, 6.0], vec![3.0; 2]));
}

#[test]
fn what_a_panic_hook_records_during_a_sweep_stays_on_its_tape() {
    // The hook is the whole process's.
    alone(256, 120, || {
        std::panic::set_hook(Box::new(|_| record_on_the_leaked_tape()));
        let tape: &'static Tape<'static> = Box::leak(Box::new(Tape::new()));
        let x = tape.var([1.0, 2.0]);
        let y = x.softmax(0);
        let failing = y.custom_gradient(y, |_, _, _| panic!("no pullback")).log_softmax(0).max();
        LEAKED.set(Some(x));
        assert_eq!(message_of(|| _ = failing.backward()), "no pullback");
        drop(std::panic::take_hook());
        let recorded = RECORDED.get().unwrap();
        y.log_softmax(0).max().backward();
        assert_eq!((recorded.to_vec(), recorded.sum().grad(x).to_vec()), (vec![3.0, 6.0], vec![3.0; 2]));
    });
}
