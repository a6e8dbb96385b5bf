//! What is fused, dropped and kept.

use wengert::inspect;
use wengert::nn::TransformerBlock;
use wengert::prelude::*;

use super::{LARGE, plan_of, ramp, repeats, steps};

#[test]
fn nothing_runs_until_it_is_read_and_dead_work_never() {
    let plan = plan_of(|| {
        let tape = Tape::new();
        let x = tape.constant(ramp(LARGE));
        let (_, wanted) = (x.exp().sin(), x.cos());
        assert!(plan_of(|| x.tanh()).steps.is_empty());
        assert_eq!(wanted.value()[[0]], (-1.0_f32).cos());
    });
    assert_eq!(steps(&plan), [["cos"]]);
}

#[test]
fn a_chain_and_its_gradient_are_one_pass_and_keep_only_the_gradient() {
    let tape = Tape::new();
    let x = tape.var(ramp(LARGE));
    let loss = (0..20).fold(x, |y, _| (y * x).sin()).sum();
    let plan = plan_of(|| loss.backward());
    assert_eq!(steps(&plan).iter().map(Vec::len).filter(|&ops| ops > 1).count(), 1, "{plan}");
    assert!(plan.peak_memory < 4 * LARGE + 1000, "{plan}");
    assert!(plan_of(|| loss.item()).steps.is_empty());
}

#[test]
fn a_fit_of_single_numbers_stores_no_terms() {
    let (tape, len) = (Tape::new(), LARGE + 37);
    let (times, [height, rate]) = (tape.constant(ramp(len)), [2.0_f32, -0.5].map(|start| tape.var(start)));
    let loss = ((times * rate).exp() * height - times).square().mean();
    let (grads, plan) = inspect::plan(|| loss.backward());
    assert!(plan.peak_memory < 1000, "{plan}");
    let mean = |term: fn(f64, f64) -> f64| {
        ramp(len).iter().map(|&t| term(t.into(), (-0.5 * f64::from(t)).exp())).sum::<f64>() / len as f64
    };
    let expected = [
        mean(|t, e| (2.0 * e - t).powi(2)),
        mean(|t, e| 2.0 * (2.0 * e - t) * e),
        mean(|t, e| 2.0 * (2.0 * e - t) * 2.0 * e * t),
    ];
    for (found, expected) in [loss, grads.of(height), grads.of(rate)].into_iter().zip(expected) {
        assert!((f64::from(found.item()) / expected - 1.0).abs() < 1e-6, "{found} for {expected}");
    }
}

/// The peak memory of an encoder of this depth, whose first layers are frozen.
fn encoder_memory(depth: usize, trained: Option<usize>) -> usize {
    let mut params = Params::new(0);
    let blocks: Vec<TransformerBlock> =
        (0..depth).map(|i| TransformerBlock::new(&mut params, &format!("{i:02}"), 64, 4)).collect();
    let data = ramp(8 * 64 * 64).into_shape_with_order([8, 64, 64]).unwrap();
    let Some(trained) = trained else {
        let tape = Tape::with_params(&params);
        return plan_of(|| blocks.iter().fold(tape.constant(&data), |x, block| block.forward(x)).value()).peak_memory;
    };
    params.freeze(params.matching(|name, _| name[..2].parse::<usize>().unwrap() < depth - trained));
    let loss = |params: &mut Params| {
        Sgd::new(0.1).step(params, |tape| blocks.iter().fold(tape.constant(&data), |x, block| block.forward(x)).mean())
    };
    plan_of(|| loss(&mut params).unwrap()).peak_memory
}

#[test]
fn inference_and_frozen_layers_take_no_more_memory_for_being_deep() {
    // Small results are all kept, such as the statistics of a norm.
    let small = 10 * 32_000;
    assert!(encoder_memory(12, None) <= encoder_memory(2, None) + small);
    assert!(encoder_memory(12, Some(1)) <= encoder_memory(2, Some(1)) + small);
    assert!(encoder_memory(12, Some(12)) > 4 * encoder_memory(12, Some(1)));
}

#[test]
fn a_loop_that_reads_its_loss_before_the_sweep_computes_again_only_the_first_time() {
    let (mut params, data) = (Params::new(0), ramp(LARGE).into_shape_with_order([512, 64]).unwrap());
    let model = Mlp::new(&mut params, "model", &[64, 64, 64, 64], Gelu);
    let pass = |_| {
        repeats(&plan_of(|| {
            let tape = Tape::with_params(&params);
            let loss = model.forward(tape.constant(&data)).square().mean();
            (loss.item(), loss.backward().param(model.layers[0].weight).sum())
        }))
    };
    let counts: Vec<_> = (0..3).map(pass).collect();
    assert!(counts[0] > 0 && counts[1..] == [0, 0], "{counts:?}");
}

#[test]
fn a_long_loop_that_reads_as_it_goes_does_not_start_again_from_the_top() {
    let tape = Tape::new();
    let mut x = tape.constant(ramp(LARGE));
    let plan = plan_of(|| {
        for _ in 0..100 {
            x = (x * 0.9).cos();
            assert!(x.sum().item() > 0.0);
        }
    });
    assert!(repeats(&plan) <= 10, "{plan}");
}

#[test]
fn no_order_of_reading_computes_a_value_more_than_three_times() {
    let tape = Tape::new();
    let all: Vec<_> = std::iter::successors(Some(tape.constant(ramp(LARGE))), |x| Some(x.cos())).take(200).collect();
    let plan = plan_of(|| all.iter().rev().for_each(|x| _ = x.value()));
    assert!(repeats(&plan) <= 2 * all.len(), "{plan}");
}

#[test]
fn a_value_that_was_lent_stays_as_it_is() {
    let tape = Tape::new();
    let (sin, cos) = tape.constant(ramp(LARGE)).sin_cos();
    let (lent, copy) = (cos.value(), cos.to_array());
    assert!((0..50).fold(sin, |x, _| x.softmax(0) + cos).sum().item().is_finite());
    assert!(sin.value()[[0]] < 0.0 && lent == copy);
}

#[test]
fn checkpoints_hold_the_activations_of_one_block_at_a_time() {
    let peak = |blocks: usize| {
        let tape = Tape::new();
        let x = tape.var(ramp(LARGE));
        let y = (0..blocks).fold(x.sin(), |x, _| checkpoint([x], |[x]| (0..20).fold(x, |x, _| x.softmax(0) * x)));
        plan_of(|| y.sum().backward()).peak_memory
    };
    assert!(peak(30) <= peak(3) + 4 * LARGE);
}

#[test]
fn a_tape_of_mostly_small_ops_is_swept_without_a_plan() {
    let gradient = || {
        let tape = Tape::new();
        let x = tape.var(ramp(LARGE));
        let roots = x.exp().sqrt();
        (0..1000).fold(roots.mean(), |y, i| y.sin() + roots.index_axis(0, i)).backward().wrt(x).to_owned()
    };
    let (planned, plan) = wengert::inspect::plan(gradient);
    assert!(plan.steps.iter().flat_map(|step| &step.ops).all(|op| !op.is_backward), "{plan}");
    assert!(planned == wengert::seam::planning_from(usize::MAX, gradient));
}

#[test]
fn the_report_names_the_chain_and_the_line() {
    let tape = Tape::new();
    let (y, line) = (tape.var(ramp(LARGE)).exp().sin().sum(), line!());
    let plan = plan_of(|| y.backward());
    assert!(plan.to_string().contains("exp sin"), "{plan}");
    assert_eq!(plan.by_line()[0].0, (file!(), line));
}

#[test]
fn a_half_gradient_is_rounded_in_the_pass_that_computes_and_tests_it() {
    let tape = Tape::new();
    let x = tape.var(ramp(LARGE).mapv(f16::from_f32));
    let (gradients, plan) = wengert::inspect::plan(|| x.sum().backward());
    assert!(plan.peak_memory < 2 * LARGE + 1000, "{plan}");
    assert!(plan_of(|| assert!(gradients.wrt(x).iter().all(|&slope| slope == f16::ONE))).steps.is_empty());
    let roots = x.gt(0.0).select(x.sqrt(), 0.0).sum().backward().wrt(x);
    assert_eq!((roots[[0]], roots[[LARGE - 1]]), (f16::ZERO, f16::from_f32(0.5)));
}

#[test]
fn a_seed_may_be_the_first_thing_that_is_put_off() {
    let values = ramp(LARGE).mapv(f16::from_f32);
    for small_ops in [0, 1000] {
        for is_view in [false, true] {
            let tape = Tape::new();
            (0..small_ops).fold(tape.var(1.0), |x, _| x.sin());
            let x = tape.var(&values);
            let y = if is_view { x.flip(0).flip(0) } else { x };
            assert_eq!(y.backward_with(&values).wrt(x), values.view().into_dyn());
        }
    }
}

#[test]
fn a_checkpoint_takes_a_constant_that_was_put_off() {
    let tape = Tape::new();
    let (x, c) = (tape.var(ramp(LARGE)), tape.constant(ramp(LARGE)) * 2.0);
    let y = checkpoint([x, c], |[x, c]| x * c);
    assert_eq!(y.sum().backward().wrt(x), (ramp(LARGE) * 2.0).into_dyn());
}
