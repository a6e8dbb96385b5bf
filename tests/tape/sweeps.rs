//! What a sweep visits, what it leaves on the tape, and the precision and memory that it works in.

use std::cell::Cell;
use std::rc::Rc;

use wengert::DType;
use wengert::inspect::first_not_finite;
use wengert::prelude::*;

use crate::counting::usage_of;
use crate::errors::message_of;

/// `x` itself, through a pullback that counts its calls.
fn counted<'t>(x: Var<'t, f64>, calls: &Rc<Cell<u32>>) -> Var<'t, f64> {
    let calls = calls.clone();
    x.custom_gradient(x, move |_, _, g| {
        calls.set(calls.get() + 1);
        g
    })
}

#[test]
fn no_pullback_runs_unless_a_target_needs_it() {
    let (tape, calls) = (Tape::new(), Rc::default());
    let (other, x) = (tape.var(2.0), tape.var(3.0));
    let (h, aside) = (counted(x * x, &calls), counted(other, &calls).square());
    let y = h * aside;
    assert_eq!((y.grad(h).item(), calls.take()), (4.0, 0), "not the target's own");
    assert_eq!((y.grad(x).item(), calls.take()), (24.0, 1), "not that of another branch");
    let grads = y.backward();
    assert_eq!((calls.take(), grads.wrt(h).item(), calls.take()), (2, 4.0, 0), "nor in place");
    assert_eq!((counted(other, &calls).grad(x).item(), calls.take()), (0.0, 0), "not the root's");

    let inside = calls.clone();
    let y = checkpoint([x, other], move |[x, other]| x * counted(other, &inside));
    assert_eq!((y.grad(x).item(), calls.take()), (2.0, 0), "not one in a replay");
}

#[test]
fn what_comes_after_the_result_has_no_gradient() {
    let tape = Tape::new();
    let x = tape.var(3.0);
    let y = x.square();
    let later = [tape.var(1.0), y * x, tape.var(1.0)];
    assert_eq!(y.grad((x, later)).1.map(Var::item), [0.0; 3]);
    assert_eq!(later.map(|later| y.backward().wrt(later).item()), [0.0; 3]);

    for has_variables in [false, true] {
        let mut params = Params::new(0);
        let [early, late] = ["early", "late"].map(|name| params.add(name, &array![2.0]));
        let step = Sgd::new(1.0).step(&mut params, |tape| {
            let loss = (tape.param(early) * if has_variables { tape.var(5.0) } else { tape.constant(5.0) }).sum();
            assert_eq!(tape.param(late).item(), 2.0);
            loss
        });
        assert_eq!((step.unwrap(), params.get(early).item(), params.get(late).item()), (10.0, -3.0, 2.0));
    }
}

#[test]
fn a_replay_keeps_aliased_inputs_apart() {
    let tape = Tape::new();
    let x = tape.var(3.0);
    // The inner derivative is b³, and would be 4x³ if it ran through both inputs.
    let y = checkpoint([x, x], |[a, b]| (a * b.powi(3)).grad(a));
    assert_eq!([y.item(), y.backward().wrt(x).item(), y.grad(x).item()], [27.0; 3]);
}

/// Each step is `h + x w`, in whole numbers, so the gradient by `w` is exactly the sum of `xᵀ g`.
#[test]
fn a_shared_weight_of_any_shape_and_origin_gets_every_product() {
    let mut random = Random::new(0);
    let mut integers = |rows, columns| Array2::from_shape_simple_fn((rows, columns), || random.below(7) as f32 - 3.0);
    for (inputs, outputs) in [(3, 200), (200, 3), (24, 24)] {
        for (rows, steps, is_leaf) in [(1, 70, true), (8, 20, true), (3, 5, false), (8, 20, false)] {
            let xs: Vec<_> = (0..steps).map(|_| integers(rows, inputs)).collect();
            let g = integers(rows, outputs);
            let want = xs.iter().fold(Array2::<f32>::zeros((inputs, outputs)), |sum, x| sum + x.t().dot(&g));
            let tape = Tape::new();
            let leaf = tape.var(integers(inputs, outputs));
            let (w, factor) = if is_leaf { (leaf, 1.0) } else { (leaf * 2.0, 2.0) };
            let y = xs.iter().fold(w.lit(0.0), |h, x| h + tape.constant(x).matmul(w));
            let grads = y.backward_with(&g);
            assert_eq!(grads.wrt(w), want.view().into_dyn(), "{steps} uses of {inputs} by {outputs}");
            assert_eq!(grads.wrt(leaf), (want * factor).into_dyn(), "{steps} uses of {inputs} by {outputs}");
        }
    }
}

/// In `bf16`, 257 rounds to 256, so a cotangent that is rounded anywhere on its way leaves a gradient of 0.
#[test]
fn no_sweep_rounds_a_half_precision_cotangent_before_the_end() {
    let through: [fn(Var<'_, bf16>) -> Var<'_, bf16>; 3] =
        [|x| x * 1.0, |x| x.flip(0), |x| checkpoint([x], |[x]| x * 1.0)];
    for through in through {
        let tape = Tape::new();
        let leaf = tape.var([bf16::ONE]);
        let x = leaf.to_var();
        let h = through(x);
        let y = (h * 256.0 + h - x * 256.0).sum();
        for gradient in [y.backward().of(leaf), y.backward().of(x), y.grad(leaf), y.grad(x)] {
            assert_eq!((gradient.dtype(), gradient.item()), (DType::BF16, bf16::ONE));
        }
    }
}

/// The op and the line of each node from the `first`th on.
fn listed(tape: &Tape<'_>, first: usize) -> Vec<(String, u32)> {
    let read = |row: &str| {
        let op = row.split([' ', '(']).nth(2)?;
        Some((op.to_owned(), row.split_once(file!())?.1.split(':').nth(1)?.parse().ok()?))
    };
    tape.to_string().lines().skip(first).map(|row| read(row).expect(row)).collect()
}

#[test]
fn a_recorded_sweep_names_its_nodes_and_the_lines_that_they_belong_to() {
    let tape = Tape::new();
    let x = tape.var([1.0, 2.0]);
    let (h, summed) = (x.sum(), line!());
    let (both, joined) = (concat(&[x + h, x * h], 0), line!());
    let (first, seed) = (tape.len() + 1, tape.var([1.0; 4]));
    let (_, asked) = (both.vjp(x, seed), line!());
    let nodes = listed(&tape, first);
    let lines_of = |op: &str| nodes.iter().filter(|node| node.0 == op).map(|node| node.1).collect::<Vec<_>>();
    assert_eq!(lines_of("slice"), [joined; 2]);
    assert_eq!(lines_of("sum"), [joined; 2], "each use of `h` undoes a broadcast");
    assert_eq!(lines_of("add"), [summed, asked], "the shares of `h`, and then those of `x`");
    assert_eq!(listed(&tape, 0)[2], ("add".to_owned(), joined));
}

#[test]
fn after_a_panic_in_a_sweep_new_nodes_have_their_own_lines() {
    let tape = Tape::new();
    let x = tape.var(1.0);
    let y = x.custom_gradient(x, |_, _, _| panic!("in the sweep"));
    for sweep in [&(|| _ = y.backward()) as &dyn Fn(), &|| _ = y.grad(x)] {
        message_of(sweep);
        let (first, _, line) = (tape.len(), x.exp(), line!());
        assert_eq!(listed(&tape, first), [("exp".to_owned(), line)]);
    }
}

#[test]
fn a_sweep_in_place_records_only_its_seed() {
    let tape = Tape::new();
    let x = tape.var([1.0, 2.0]);
    let h = x.log_softmax(0).norm();
    let y = checkpoint([counted(h, &Rc::default()).mean()], |[x]| x.sin()).max();
    let before = tape.len();
    let grads = y.backward();
    assert_eq!(tape.len(), before + 1);
    grads.wrt(x.exp().max());
    grads.wrt(h);
    assert_eq!(tape.len(), before + 5, "and the gradients that are asked for");
}

/// The views take no memory of their own, and the products little, so nearly all of the peak is the sweep's.
#[test]
fn a_sweep_reuses_the_memory_of_cotangents_that_it_is_done_with() {
    let programs: [fn(Var<'_>) -> Var<'_>; 3] = [
        |w| (0..400).fold(w.broadcast([2, 8, 512]), |x, _| x.flip(0)).sum(),
        |w| {
            let (x, row) = (w.detach(), w.index_axis(0, 0).reshape([1, 512]).detach().to_var());
            (0..400).fold(w.lit(0.0), |sum, _| sum + x.linear(row, None)).sum()
        },
        |w| {
            let (x, column) = (w.detach(), w.index_axis(0, 0).reshape([512, 1]).detach().to_var());
            (0..400).fold(w.lit(0.0), |sum, _| sum + x.matmul(column)).sum()
        },
    ];
    for (i, program) in programs.into_iter().enumerate() {
        let step = move || _ = program(Tape::new().ones([8, 512]).to_var()).backward();
        let peak = std::thread::spawn(move || usage_of(step).peak).join().unwrap();
        assert!(peak < 3 << 20, "program {i} holds {peak} bytes");
    }
}

#[test]
fn a_warm_step_does_not_allocate_however_many_weights_are_shared() {
    let step = || {
        let tape = Tape::new();
        let weights = [(); 40].map(|()| tape.zeros::<f32>([24, 24]).to_var());
        weights.iter().cycle().take(200).fold(tape.ones::<f32>([1, 24]), |h, &w| h.matmul(w)).sum().backward();
    };
    (0..3).for_each(|_| step());
    assert_eq!(usage_of(step).calls, 0);
}

#[test]
fn one_huge_sweep_does_not_pin_its_memory() {
    let sweeps: [fn(Var<'_>); 2] = [
        |x| _ = x.broadcast([12 << 20]).norm().backward(),
        |x| _ = (0..2_200_000).fold(x, |x, _| x.to_var()).backward().wrt(x),
    ];
    for (i, sweep) in sweeps.into_iter().enumerate() {
        let after = usage_of(|| {
            sweep(Tape::new().var(1.0).to_var());
            (0..100).for_each(|_| _ = Tape::new().var(1.0).exp().backward());
        });
        assert!(after.peak > 48 << 20 && after.live < 28 << 20, "sweep {i} leaves {} bytes", after.live);
    }
}

#[test]
fn the_search_for_an_overflow_sees_into_sums_and_shared_weights() {
    let tape = Tape::new();
    let sum = tape.var([1.0, f64::MAX]) + tape.var([2.0, f64::MAX]);
    assert_eq!(first_not_finite(sum).unwrap().element.unwrap().operands, [f64::MAX.into(); 2]);

    // The sweep meets the harmless use first, so the other is one that could have waited.
    let w = tape.zeros::<f32>([24, 24]).to_var();
    let (steep, line) = (tape.full([1, 24], 1e30_f32).matmul(w), line!());
    let found = first_not_finite(steep * 1e30 + tape.ones::<f32>([1, 24]).matmul(w)).unwrap();
    assert_eq!((found.op, found.line.unwrap().line(), found.backward), (Some("matmul"), line, true));
}

/// The exact kernels are within 1e-6 of `f64`, and the fast ones only within 4.9e-4.
#[test]
fn fast_math_holds_for_the_ops_recorded_under_it_and_for_their_pullbacks() {
    let points = Array1::from_shape_fn(100, |i| i as f32 / 25.0 - 2.0);
    let error = |got: Var<'_>, right: fn(f64) -> f64| {
        let each = got.to_vec().into_iter().zip(&points).map(|(got, &x)| f64::from(got) / right(x.into()) - 1.0);
        each.fold(0.0, |worst: f64, error| worst.max(error.abs()))
    };
    for (fast, bounds) in [(false, 0.0..1e-6), (true, 1e-6..4.9e-4)] {
        let tape = Tape::new();
        let x = tape.var(&points);
        tape.set_fast_math(fast);
        let y = x.softplus();
        tape.set_fast_math(!fast);
        let errors = [error(y, |x| x.exp().ln_1p()), error(y.sum().backward().of(x), |x| 1.0 / (1.0 + (-x).exp()))];
        assert!(errors.iter().all(|error| bounds.contains(error)), "{errors:?} with fast math {fast}");
    }
}
