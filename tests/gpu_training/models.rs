//! The benchmark's ten models: their losses beside the CPU's, and what a warm step asks of the GPU.

use std::collections::HashMap;

use wengert::prelude::*;
use wengert::{Gpu, GpuCounters};

use crate::case::Case;
use crate::measure::Step;
use crate::{cnn, dense, gpt, lstm};

const BATCHES: usize = 2;

type Build = fn(&Case) -> Option<Step<'_>>;

/// A case with random weights and data.
struct Model {
    case: Case,
    build: Build,
    random: Random,
}

impl Model {
    fn new(build: Build, meta: &str) -> Self {
        let pairs = meta.split(' ').map(|pair| pair.split_once('=').unwrap());
        let meta = pairs.map(|(key, value)| (key.into(), value.into())).collect();
        let (device, world) = (Device::cpu(), World::join().unwrap());
        let case = Case { device, is_mixed: false, world, meta, floats: HashMap::new(), indices: HashMap::new() };
        Self { case, build, random: Random::new(0) }
    }

    fn normal(mut self, name: &str, shape: &[usize], deviation: f64) -> Self {
        let numbers = ArrayD::from_shape_simple_fn(shape, || (self.random.normal() * deviation) as f32);
        self.case.floats.insert(name.into(), numbers);
        self
    }

    fn affine(self, name: &str, weight: &[usize]) -> Self {
        let deviation = (weight[1..].iter().product::<usize>() as f64).powf(-0.5);
        self.normal(&format!("{name}.weight"), weight, deviation).normal(&format!("{name}.bias"), &weight[..1], 0.1)
    }

    fn layers(self, widths: &[usize]) -> Self {
        (1..widths.len()).fold(self, |model, i| model.affine(&format!("layers.{}", i - 1), &[widths[i], widths[i - 1]]))
    }

    fn data(self, name: &str, shape: &[usize]) -> Self {
        self.normal(&format!("data.{name}"), &[&[BATCHES], shape].concat(), 1.0)
    }

    fn labels(mut self, name: &str, shape: &[usize], classes: usize) -> Self {
        let labels = ArrayD::from_shape_simple_fn([&[BATCHES], shape].concat(), || self.random.below(classes));
        self.case.indices.insert(format!("data.{name}"), labels);
        self
    }

    fn text(self, shape: &[usize], tokens: usize, [first, last]: [usize; 2]) -> Self {
        let ends = self.normal("embed.weight", &[tokens, first], 0.5).affine("head", &[tokens, last]);
        ends.labels("x", shape, tokens).labels("y", shape, tokens)
    }

    /// The losses of four steps, and what the last asked of the device.
    fn train(&mut self, device: &Device) -> (Vec<f64>, GpuCounters) {
        self.case.device = device.clone();
        let mut step = (self.build)(&self.case).unwrap();
        let (mut losses, before) = (Vec::from_iter((0..3).map(|k| step(k % BATCHES, true))), device.counters());
        losses.push(step(1, true));
        (losses, device.counters() - before)
    }

    /// Expects the CPU's losses, and a warm step that makes no shader or buffer.
    fn on_gpu(&mut self) -> GpuCounters {
        // A device of its own, since other tests would add to the counts.
        let ((expected, _), (found, warm)) = (self.train(&Device::cpu()), self.train(&Gpu::new().unwrap().device()));
        assert!(found.iter().zip(&expected).all(|(a, b)| (a - b).abs() <= 1e-4 * b), "{found:?} is not {expected:?}");
        assert_eq!((warm.shaders, warm.buffers), (0, 0), "{warm:?}");
        warm
    }

    /// The same, in one submission and one wait. Only the batch, a few dozen numbers such as the rate, the loss and two
    /// flags may cross.
    fn in_one_wait(&mut self) -> GpuCounters {
        let (warm, Case { floats, indices, .. }) = (self.on_gpu(), &self.case);
        let data = floats.iter().filter(|(name, _)| name.starts_with("data.")).map(|(_, x)| 4 * x.len());
        let batch = data.chain(indices.values().map(|x| 8 * x.len())).sum::<usize>() / BATCHES;
        assert_eq!((warm.submissions, warm.waits), (1, 1), "{warm:?}");
        assert!(warm.bytes_up <= batch + 200 && warm.bytes_down <= 6, "{warm:?} for {batch}");
        warm
    }
}

fn classifier(activation: &str, widths: &[usize], batch: usize) -> Model {
    let model = Model::new(dense::mlp, &format!("optimizer=adam lr=0.001 loss=cross_entropy activation={activation}"));
    model.layers(widths).data("x", &[batch, widths[0]]).labels("y", &[batch], 10)
}

#[test]
fn mlp_tiny() {
    let model = Model::new(dense::mlp, "optimizer=sgd lr=0.05 loss=mse activation=tanh").layers(&[2, 16, 16, 1]);
    model.data("x", &[32, 2]).data("y", &[32, 1]).in_one_wait();
}

#[test]
fn mlp_digits() {
    let mut model = classifier("relu", &[64, 128, 10], 32);
    let warm = model.in_one_wait();
    assert!(warm.dispatches <= 10, "{warm:?}");
    assert_eq!(model.train(&crate::device()).0, model.train(&crate::device()).0);
}

#[test]
fn mlp_mnist() {
    classifier("relu", &[784, 128, 10], 64).in_one_wait();
}

#[test]
fn mlp_wide() {
    classifier("gelu", &[98, 64, 64, 10], 48).in_one_wait();
}

#[test]
fn cnn_lenet() {
    let model = Model::new(cnn::step, "optimizer=adam lr=0.001 padding=2,0").layers(&[64, 30, 21, 10]);
    let model = model.affine("convs.0", &[6, 1, 5, 5]).affine("convs.1", &[16, 6, 5, 5]);
    model.data("x", &[4, 1, 16, 16]).labels("y", &[4], 10).in_one_wait();
}

#[test]
fn lstm_char() {
    let model = Model::new(lstm::step, "optimizer=adam lr=0.01").text(&[4, 6], 20, [8, 16]);
    let model = model.normal("lstm.weight_ih_l0", &[64, 8], 0.3).normal("lstm.weight_hh_l0", &[64, 16], 0.3);
    model.normal("lstm.bias_ih_l0", &[64], 0.1).normal("lstm.bias_hh_l0", &[64], 0.1).in_one_wait();
}

#[test]
fn gpt_tiny() {
    let mut model = Model::new(gpt::step, "optimizer=adam lr=0.001 heads=4").text(&[4, 16], 65, [64; 2]);
    for block in ["blocks.0", "blocks.1"] {
        for (name, shape) in [("qkv", [192, 64]), ("proj", [64, 64]), ("fc", [256, 64]), ("out", [64, 256])] {
            model = model.affine(&format!("{block}.{name}"), &shape);
        }
        model = model.affine(&format!("{block}.ln1"), &[64]).affine(&format!("{block}.ln2"), &[64]);
    }
    let warm = model.affine("ln", &[64]).normal("pos.weight", &[16, 64], 0.5).in_one_wait();
    assert!(warm.dispatches <= 80, "{warm:?}");
}

#[test]
fn pinn() {
    let warm = Model::new(dense::pinn, "optimizer=adam lr=0.001").layers(&[1, 32, 32, 1]).data("x", &[128, 1]).on_gpu();
    // Each `grad` waits to see whether its result is finite.
    assert_eq!(warm.waits, 3);
}

#[test]
fn tree() {
    let model = Model::new(dense::tree, "optimizer=sgd lr=0.01").normal("embed.weight", &[9, 16], 0.5);
    let mut model = model.affine("cell", &[16, 32]).affine("head", &[5, 16]).labels("y", &[], 5);
    let programs = array![[0, 1, -1, 2, 3, -1, -1], [4, 8, 4, -1, -1, -2, -2]].mapv(|op: isize| op as usize);
    model.case.indices.insert("data.ops".into(), programs.into_dyn());
    model.in_one_wait();
}

#[test]
fn complex() {
    let mut model = Model::new(dense::complex, "optimizer=sgd lr=0.5").data("x", &[16, 8, 2]).data("y", &[16, 4, 2]);
    for (name, [outputs, inputs]) in [("layers.0", [12, 8]), ("layers.1", [4, 12])] {
        model = model.normal(&format!("{name}.weight"), &[outputs, inputs, 2], 0.2);
        model = model.normal(&format!("{name}.bias"), &[outputs, 2], 0.1);
    }
    model.in_one_wait();
}
