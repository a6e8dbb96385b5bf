//! Whole training steps: on the plain device they agree with the CPU, and run again they give the bits of a fresh one.

use std::sync::Arc;

use wengert::prelude::*;
use wengert::seam::replay;

use crate::judge::{assert_close, read};
use crate::plain_device::PlainDevice;
use crate::replay::assert_same_bits;
use crate::table::Tensor;

const BATCH: usize = 4;
const LENGTH: usize = 5;
const WIDTH: usize = 6;

/// Takes inputs of `[BATCH, LENGTH, WIDTH]` and a label below `WIDTH` for each to a loss.
type Loss = Box<dyn for<'t> Fn(Var<'t, f64>, Indices<'t>) -> Var<'t, f64>>;
type Build = fn(&mut Params) -> Loss;

const MODELS: [(&str, Build); 6] = [
    ("dropout and noise", |params| {
        let [first, second] = ["a", "b"].map(|name| Linear::new(params, name, WIDTH, WIDTH));
        let loss = CrossEntropy::new().with_weights([1.0, 2.0, 3.0, 1.0, 0.5, 2.0]).with_smoothing(0.1).ignoring(2);
        Box::new(move |x, labels| {
            let x = x + x.tape().normal::<f64>([BATCH, LENGTH, WIDTH]) * x.tape().uniform::<f64>([WIDTH]);
            let x = first.forward_then(x, Relu).dropout(0.3) + x.tape().normal::<f64>([LENGTH, 1]);
            loss.mean(second.forward(x).dropout(0.1).mean_over(1), labels)
        })
    }),
    ("batch norm", |params| {
        let (first, conv) = (BatchNorm::new(params, "first", LENGTH), Conv2d::new(params, "conv", 1, 4, 2));
        let second = BatchNorm { momentum: None, ..BatchNorm::new(params, "second", 4) };
        let (group, head) = (GroupNorm::new(params, "group", 2, 4), Linear::new(params, "head", 16, WIDTH));
        Box::new(move |x, labels| {
            let x = conv.forward_then(first.forward(x).unsqueeze(1), Tanh);
            let x = second.forward(second.forward(x).max_pool2d(2).sin());
            head.forward(group.forward(x).flatten_from(1)).cross_entropy(labels)
        })
    }),
    ("attention", |params| {
        let options = TransformerOptions { feedforward: 7, batch_first: true, causal: true, ..Default::default() };
        let block = TransformerBlock::with(params, "block", WIDTH, 2, options);
        let tokens = Embedding::<f64>::with_padding(params, "tokens", WIDTH, WIDTH, 1);
        Box::new(move |x, labels| {
            let how =
                Attention::new().padding(x.index_axis(2, 0).gt(0.5) & x.tape().copy([false, true, true, true, true]));
            block.forward_with(x + tokens.forward(x.argmax(2)), how).mean_over(1).cross_entropy(labels)
        })
    }),
    ("an LSTM", |params| {
        let options = RecurrentOptions { layers: 2, bidirectional: true, batch_first: true, ..Default::default() };
        let lstm = Lstm::with(params, "lstm", WIDTH, WIDTH / 2, RecurrentOptions { dropout: 0.2, ..options });
        Box::new(move |x, labels| {
            let (y, [h, c]) = lstm.run(x, None, Some(&[2, 5, 1, 4]));
            y.sum_over(1).cross_entropy(labels) + (h * c).mean()
        })
    }),
    ("a GRU", |params| {
        let gru = Gru::new(params, "gru", WIDTH, WIDTH);
        Box::new(move |x, labels| gru.forward(x.transpose(0, 1)).index_axis(0, -1).cross_entropy(labels))
    }),
    ("checkpoints of dropout and batch norm", |params| {
        let (norm, layer) = (BatchNorm::new(params, "norm", LENGTH), Linear::new(params, "layer", WIDTH, WIDTH));
        let count = params.zeros::<f64>("count", &[]);
        params.set_role(count, Role::Buffer);
        Box::new(move |x, labels| {
            let block = |x| checkpoint([x], move |[x]| layer.forward(norm.forward(x).dropout(0.3)).tanh());
            let counted = checkpoint([block(block(x).dropout(0.2))], move |[x]| {
                let before = x.tape().param(count);
                x.tape().update(count, before + x.mean());
                x * before.cos()
            });
            x.tape().set_training(false);
            block(counted).mean_over(1).cross_entropy(labels)
        })
    }),
];

fn model(build: fn(&mut Params) -> Loss) -> (Params, Loss) {
    let mut params = Params::new(0);
    let loss = build(&mut params);
    (params, loss)
}

/// Puts a tape in training mode, and gives it the random numbers, the inputs and the labels of this step.
fn batch<'t>(tape: &'t Tape<'_>, step: u64) -> (Var<'t, f64>, Indices<'t>) {
    tape.set_training(true);
    tape.set_seed(step);
    let mut random = Random::new(step);
    let x = tape.copy(Array3::from_shape_simple_fn([BATCH, LENGTH, WIDTH], || random.normal()));
    (x, tape.copy(Array1::from_shape_simple_fn(BATCH, || random.below(WIDTH))))
}

fn tensors(params: &Params) -> Vec<Param<f64>> {
    params.keys().map(|key| params.find(params.name(key)).unwrap()).collect()
}

/// The loss, its recorded gradient by each parameter, and each buffer's new value.
fn outputs<'t>(params: &Params, loss: Var<'t, f64>) -> Vec<Tensor<'t>> {
    let all = tensors(params).into_iter().map(|param| loss.tape().param(param));
    let (buffers, weights): (Vec<_>, Vec<_>) = all.partition(|x| x.is_constant());
    [vec![loss], loss.grad(&weights[..]), buffers].concat().into_iter().map(Var::dynamic).collect()
}

#[test]
fn the_plain_device_trains_as_the_cpu_does() {
    for (name, build) in MODELS {
        let ((mut on_cpu, loss), device) = (model(build), Arc::new(PlainDevice::default()));
        let mut params = on_cpu.clone();
        params.move_to(&Device::of(device.clone()));
        let mut optimizers = [(); 2].map(|()| Sgd::new(0.1).with_momentum(0.5).with_clip_norm(0.5));
        for step in 0..3 {
            let [got, want] = [params.clone(), on_cpu.clone()].map(|params| {
                let tape = Tape::with_params(&params);
                let (x, labels) = batch(&tape, step);
                outputs(&params, loss(x, labels)).into_iter().map(read).collect::<Vec<_>>()
            });
            got.iter().zip(&want).for_each(|(got, want)| assert_close(name, got, want, 1e-12));
            for (optimizer, params) in optimizers.iter_mut().zip([&mut params, &mut on_cpu]) {
                let stepped = optimizer.step(params, |tape| {
                    let (x, labels) = batch(tape, step);
                    loss(x, labels)
                });
                stepped.unwrap();
            }
        }
        for param in tensors(&params) {
            let [got, want] = [&params, &on_cpu].map(|params| params.get(param).mapv(Complex64::from));
            assert_close(&format!("{name}: {}", params.name(param)), &got, &want, 1e-12);
        }
        drop((params, optimizers));
        assert_eq!(device.buffers(), 0, "{name} leaves buffers behind");
    }
}

#[test]
fn a_recorded_step_trains_with_the_bits_of_fresh_ones() {
    for (name, build) in MODELS {
        let (first, loss) = model(build);
        let old = Tape::with_params(&first);
        let (old_x, old_labels) = batch(&old, 0);
        let recorded = outputs(&first, loss(old_x, old_labels));
        let mut runs = [(); 2].map(|()| (first.clone(), AdamW::new(0.05)));
        for step in 1..4 {
            let [(replayed, replaying), (params, optimizer)] = &mut runs;
            {
                let (new, fresh) = (Tape::with_params(replayed), Tape::with_params(params));
                let (x, labels) = batch(&fresh, step);
                assert_same_bits(
                    name,
                    &replay_on(&new, (old_x, old_labels), step, &recorded),
                    &outputs(params, loss(x, labels)),
                );
            }
            let got = replaying
                .step(replayed, |tape| replay_on(tape, (old_x, old_labels), step, &recorded[..1])[0].cast::<f64>());
            let want = optimizer.step(params, |tape| {
                let (x, labels) = batch(tape, step);
                loss(x, labels)
            });
            assert_eq!(got.unwrap().to_bits(), want.unwrap().to_bits());
            for param in tensors(params) {
                let [got, want] = [&*replayed, &*params].map(|params| params.get(param).mapv(f64::to_bits));
                assert!(got == want, "{name}: {} after step {step}", params.name(param));
            }
        }
    }
}

/// Runs a recording again on the batch of this step.
fn replay_on<'a, 't>(
    tape: &'t Tape<'a>,
    (old_x, old_labels): (Var<'a, f64>, Indices<'a>),
    step: u64,
    outputs: &[Tensor<'a>],
) -> Vec<Tensor<'t>> {
    let (x, labels) = batch(tape, step);
    replay(tape, &[(old_x.dynamic(), x.dynamic()), (old_labels.dynamic(), labels.dynamic())], outputs)
}
