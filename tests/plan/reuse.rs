//! Memory and plans that are used again hold up nothing that is still needed.

use wengert::Isa;
use wengert::prelude::*;
use wengert::seam::planning_from;

use super::{LARGE, plan_of, ramp};

#[track_caller]
fn assert_as_unplanned(program: impl Fn(&Tape<'_>) -> Vec<f32>) {
    assert!(program(&Tape::new()) == program(&planning_from(usize::MAX, Tape::new)));
}

#[test]
fn programs_that_differ_only_in_an_operand_have_plans_of_their_own() {
    for which in 0..2 {
        assert_as_unplanned(|tape| {
            let a = tape.constant(ramp(LARGE)).sin();
            let b = a.cos();
            ([a, b][which] + b.exp()).to_vec()
        });
    }
}

#[test]
fn the_cache_forgets_the_oldest_of_too_many_plans_or_ops() {
    let is_cached = |len: usize, ops: usize| {
        let tape = planning_from(1, Tape::new);
        plan_of(|| (0..ops).fold(tape.constant(ramp(len)), |x, _| x.sin()).realize()).cached == 1
    };
    assert!((2..66).all(|len| !is_cached(len, 1)) && is_cached(2, 1));
    assert!(!is_cached(66, 1) && !is_cached(3, 1));
    assert!(!is_cached(2, 40_000) && is_cached(2, 40_000));
    assert!(!is_cached(3, 40_000) && !is_cached(2, 40_000));
}

/// A sum hands its cotangent's buffer to one term, which adds to it after the other term has read it.
#[test]
fn a_cotangent_is_read_before_its_heir_adds_to_it() {
    for variant in 0..8 {
        assert_as_unplanned(|tape| {
            let [x, z] =
                [[24, 8, 192], [8, 24, 192]].map(|shape| tape.constant(ramp(192 * 192)).reshape(shape).to_var());
            let w = x.detach().reshape([192, 192]);
            let (a, b) = (x.cos(), if variant & 1 == 0 { z.reshape(x.shape()) } else { z.transpose(0, 1) }.sin());
            let other = if variant & 2 == 0 { a.linear(w, None) } else { a.tanh() };
            let sum = if variant & 4 == 0 { a + b } else { b + a };
            let gradients = (sum.matmul(w).sin() + other.matmul(w)).sum().backward();
            [x, z].map(|x| gradients.of(x).to_vec()).concat()
        });
    }
}

#[test]
fn a_result_does_not_overwrite_a_buffer_of_which_it_reads_a_part() {
    assert_as_unplanned(|tape| {
        let half = tape.constant(ramp(2 * LARGE)).softmax(0).narrow(0, 0, LARGE);
        half.cast::<f64>().cumsum(0).cast::<f32>().to_vec()
    });
}

#[test]
fn a_view_of_what_a_pullback_has_read_keeps_its_memory() {
    assert_as_unplanned(|tape| {
        let x = tape.var(ramp(LARGE));
        let y = (0..6).fold(x.sin(), |y, _| {
            y.custom_gradient(y, |y, _, g| {
                let read = (g + y).realize();
                read.flip(0) * 0.5
            })
        });
        y.sum().backward().of(x).to_vec()
    });
}

#[test]
fn ops_of_different_instruction_sets_share_no_chain() {
    assert_as_unplanned(|tape| {
        let x = tape.constant(ramp(LARGE));
        let y = (x * 100.0).sin();
        stack(&Vec::from_iter(Isa::available().iter().map(|isa| isa.run(|| y.sum()))), 0).to_vec()
    });
}
