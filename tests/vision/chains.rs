//! `Sequential` and summaries.

use wengert::prelude::*;

use crate::{cnn, noise};

#[test]
fn a_chain_is_its_layers_one_after_another() {
    let mut params = Params::new(1);
    let model = cnn(&mut params, 3).then(Silu).then(Tanh).then_fn(|x| x * 2.0);
    let x = noise::<f32>(&[4, 2, 12, 12], &mut Random::new(1));
    let [fused, apart] = [true, false].map(|fused| {
        let tape = Tape::with_params(&params);
        tape.set_training(true);
        tape.set_seed(1);
        let x = tape.var(&x);
        let y = if fused { model.forward(x) } else { model.layers.iter().fold(x, |x, layer| layer.forward(x)) };
        (y.to_vec(), y.sum().backward().of(x).to_vec(), tape.len())
    });
    assert_eq!((fused.0, fused.1), (apart.0, apart.1));
    assert!(fused.2 < apart.2);
}

#[test]
fn summaries_count_each_tensor_once() {
    let mut params = Params::new(0);
    let (conv, norm) = (Conv2d::new(&mut params, "conv", 2, 2, 3), BatchNorm::new(&mut params, "norm", 2));
    params.set_role(conv.bias.unwrap(), Role::Frozen);
    params.alias("again.weight", conv.weight);
    let model: Sequential = Sequential::new().then(conv).then(norm).then(Relu).then(conv).then(Flatten);
    let layers = "\
layer        output        parameters
0 Conv       [1, 2, 4, 4]          38
1 BatchNorm  [1, 2, 4, 4]           4
2 Relu       [1, 2, 4, 4]           0
3 Conv       [1, 2, 2, 2]           0
4 Flatten    [1, 8]                 0
40 trainable, 2 frozen, 4 in buffers; 184 bytes";
    assert_eq!(model.summary(&params, [1, 2, 6, 6]).to_string(), layers);
    let tensors = "\
tensor                      type              elements
conv.weight = again.weight  f32 [2, 2, 3, 3]        36
conv.bias                   f32 [2], frozen          2
norm.weight                 f32 [2]                  2
norm.bias                   f32 [2]                  2
norm.running_mean           f32 [2], buffer          2
norm.running_var            f32 [2], buffer          2
norm.num_batches_tracked    f64 [], buffer           1
40 trainable, 2 frozen, 5 in buffers; 192 bytes";
    assert_eq!(params.summary().to_string(), tensors);
}
