//! What steps and damaged files ask of the allocator.

use wengert::prelude::*;

use crate::counting::usage_of;
use crate::files::damage::with_header;
use crate::support::Noisy;

fn bytes_allocated(work: impl FnOnce()) -> usize {
    usage_of(work).total as usize
}

#[test]
fn a_warm_step_does_not_allocate_whatever_the_settings() {
    fn with(optimizer: impl Optimizer) {
        let (mut params, model) = Noisy::<f32>::new(0);
        let mut optimizer = optimizer
            .with_group(Group::new([model.mlp.layers[0].weight]).with_weight_decay(0.1))
            .with_schedule(Schedule::cosine(100, 0.1))
            .with_clip_norm(0.1)
            .with_clip_value(0.1);
        let (mut target, mut average, mut grads) = (params.clone(), MovingAverage::new(0.9), Grads::new());
        let options = CrossEntropy::new().with_weights([1.0, 2.0, 3.0]).with_smoothing(0.1).ignoring(2);
        let mut round = || {
            optimizer.step(&mut params, |tape| model.loss(tape.ones([2, 3]))).unwrap();
            for _ in 0..2 {
                let half = grads.accumulate(&params, |tape| {
                    let (y, t) = (model.mlp.forward(tape.ones([2, 3])), tape.uniform([2, 3]));
                    options.mean(y, [0, 2]) + y.huber(t, 1.0) + y.bce_with_logits(t) + y.kl_div(t) + model.loss(y)
                });
                half.unwrap();
            }
            optimizer.apply(&mut params, &mut grads).unwrap();
            average.update(&mut target, &params);
            target.copy_from(&params);
        };
        (0..3).for_each(|_| round());
        assert_eq!(bytes_allocated(round), 0);
    }
    with(Sgd::new(0.01).with_nesterov(0.9));
    with(AdamW::new(0.01));
    with(RmsProp::new(0.01).centered());
}

#[test]
fn a_length_that_a_header_claims_is_not_allocated() {
    let gigabyte = r#"{"w":{"dtype":"U8","shape":[1000000000],"data_offsets":[0,1000000000]}}"#;
    for bytes in [10_000_000_u64.to_le_bytes().into(), with_header(gigabyte)] {
        assert!(bytes_allocated(|| assert!(Checkpoint::from_bytes(&bytes).is_err())) < 4096);
    }
}
