//! What goes wrong on one rank is an error on all, or ends the job. It is never a hang.

use wengert::WorldError;
use wengert::prelude::*;

use crate::launch::Network::{Loopback, SharedMemory};
use crate::launch::{fails_with, passes_on};
use crate::support::state;

fn shared(world: &World) -> (Params, Param<f64>, BatchNorm<f64>) {
    let mut params = Params::new(0);
    let (w, norm) = (params.add("w", &array![[1.0], [4.0]]), BatchNorm::new(&mut params, "norm", 1));
    params.share(world).unwrap();
    world.set_rows(2);
    (params, w, norm)
}

#[test]
fn a_nan_on_one_rank_is_an_error_on_all_and_changes_nothing() {
    passes_on(&[(3, SharedMemory), (4, Loopback)], |world| {
        let ((mut params, w, norm), mut adam) = (shared(world), Adam::new(0.1));
        world.set_rows(if world.rank() == 3 { 0 } else { 2 });
        adam.step(&mut params, |tape| norm.forward(tape.param(w)).exp().sum()).unwrap();
        let (before, is_culprit) = (state(&params, &adam), world.rank() == 2);
        type Spoil = for<'t> fn(Var<'t, f64>) -> Var<'t, f64>;
        let line = line!();
        let spoils: [(Spoil, &str); 2] = [(|w| (-w).ln(), "log"), (|w| w + (w - w.detach()).sqrt(), "sqrt")];
        for (spoil, op) in spoils {
            // The batch norm carries the NaN to the others, which must not be blamed.
            let error = adam.step(&mut params, |tape| {
                norm.forward(if is_culprit { spoil(tape.param(w)) } else { tape.param(w) }).exp().sum()
            });
            let error = error.unwrap_err();
            assert_eq!((error.rank, error.op), (Some(2), is_culprit.then_some(op)), "{error}");
            let message = error.to_string();
            assert!(
                message.starts_with("on rank 2, ") && message.contains(&format!("`{op}` at {}:{}", file!(), line + 1)),
                "{message}"
            );
            assert!(state(&params, &adam) == before);
        }
        // A slope that one rank masks takes every rank through the careful sweep.
        let masked = adam.step(&mut params, |tape| {
            let x = tape.param(w) * if is_culprit { 0.0 } else { 1.0 };
            norm.forward(x.gt(0.0).select(x.sqrt(), 0.0)).exp().sum()
        });
        assert!(masked.is_ok() && state(&params, &adam) != before);
    });
}

#[test]
fn different_models_are_refused_at_the_start() {
    passes_on(&[(3, SharedMemory)], |world| {
        let mut params = Params::new(0);
        params.zeros::<f32>("w", &[if world.rank() == 1 { 3 } else { 2 }]);
        let error = params.share(world).unwrap_err();
        assert!(matches!(error, WorldError::OtherModel { rank: 1, .. }), "{error}");
        assert!(error.to_string().contains("f32 [3], where rank 0 has \"w\""), "{error}");
    });
}

/// Steps for ever, and lets rank 1 go wrong in the third.
fn steps(world: &World, go_wrong: impl Fn(&mut Params) -> bool, within: impl Fn()) {
    let (mut params, w, _) = shared(world);
    for step in 0.. {
        let is_its_turn = (step, world.rank()) == (2, 1);
        if is_its_turn && go_wrong(&mut params) {
            return;
        }
        let stepped = Sgd::new(0.1).step(&mut params, |tape| {
            is_its_turn.then(&within);
            tape.param(w).sum()
        });
        stepped.unwrap();
    }
}

#[test]
fn a_panic_within_a_step_ends_the_job() {
    fails_with("planted", |world| steps(world, |_| false, || panic!("planted")));
}

#[test]
fn a_panic_between_steps_ends_the_job() {
    fails_with("planted", |world| steps(world, |_| panic!("planted"), || ()));
}

#[test]
fn a_killed_rank_ends_the_job() {
    let kill = || _ = std::process::Command::new("sh").args(["-c", "kill -KILL $PPID"]).status();
    fails_with("signal 9", |world| steps(world, |_| false, kill));
}

#[test]
fn a_rank_that_leaves_early_ends_the_job() {
    fails_with("rank 1 has ended", |world| steps(world, |_| true, || ()));
}

#[test]
fn weights_that_have_drifted_apart_end_the_job() {
    let drift = |params: &mut Params| {
        params.get_mut(params.find::<f64>("w").unwrap()).fill(9.0);
        false
    };
    fails_with("they differ in their weights", |world| steps(world, drift, || ()));
}

#[test]
fn a_batch_norm_that_one_rank_skips_ends_the_job() {
    fails_with("takes a batch's statistics", |world| {
        let (mut params, w, norm) = shared(world);
        _ = Sgd::new(0.1).step(&mut params, |tape| {
            if world.rank() == 1 { tape.param(w) } else { norm.forward(tape.param(w)) }.sum()
        });
    });
}

#[test]
fn a_step_whose_shard_is_gone_is_refused() {
    fails_with("has no shard", |world| {
        let (mut params, w, _) = shared(world);
        let rows = Vec::from_iter(Batches::new(9, 4).shard(world).epoch(0).map(|batch| batch.to_vec()));
        _ = Sgd::new(0.1).step(&mut params, |tape| tape.param(w).sum() * rows[0].len() as f64);
    });
}
