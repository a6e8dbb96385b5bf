//! The fused kernels, past the sizes of the op table and with their options.

use wengert::DType::F32;
use wengert::prelude::*;

use crate::judge::{assert_agrees, assert_all_close, gpu, noise_like};
use crate::table::Tensor;
use crate::tensors::{noise, read};

#[test]
fn softmax_and_its_relatives_on_long_and_many_rows() {
    for shape @ [rows, classes] in [[2, 70_001], [300, 65], [5, 1031]] {
        let labels: Vec<_> = (0..rows).map(|row| (classes - 1) - row % classes).collect();
        // The probabilities are scaled to about 1.
        assert_agrees(&[&shape], F32, 16.0, |x| x[0].softmax_scaled(1, -3.0) * classes);
        assert_agrees(&[&shape], F32, 16.0, |x| x[0].log_softmax(1));
        assert_agrees(&[&shape], F32, 16.0, |x| x[0].logsumexp_over(1) + x[0].cross_entropy_each(&labels[..]));
    }
}

#[test]
fn norms_on_long_and_many_lines() {
    for [rows, width] in [[2, 20_001], [3000, 5], [70, 130]] {
        assert_agrees(&[&[rows, width], &[width], &[width]], F32, 16.0, |x| x[0].layer_norm(x[1], x[2], 1e-5));
    }
    assert_agrees(&[&[70, 130]], F32, 16.0, |x| x[0].rms_norm(None, 1e-5));
    for shape in [[9, 4, 2300], [2100, 6, 1]] {
        let each = [shape[1]];
        assert_agrees(&[&shape, &each, &each], F32, 16.0, |x| x[0].batch_norm(None, x[1], x[2], 1e-5));
    }
    assert_agrees(&[&[3, 12, 50], &[12], &[12]], F32, 16.0, |x| x[0].group_norm(3, x[1], x[2], 1e-5));
    assert_agrees(&[&[30, 5, 7], &[5], &[5]], F32, 16.0, |x| {
        x[0].batch_norm(Some([noise_like(x[1], 1), noise_like(x[1], 2) + 1.5]), x[1], x[2], 1e-5)
    });
}

#[test]
fn attention_across_tiles() {
    for ([queries, keys], [size, value_size]) in [([64, 64], [16, 16]), ([70, 131], [19, 67]), ([131, 70], [66, 3])] {
        let shapes: [&[_]; 3] = [&[2, queries, 2 * size], &[2, keys, 2 * size], &[2, keys, 2 * value_size]];
        for kind in 0..3 {
            assert_agrees(&shapes, F32, 16.0, |x| {
                let how = Attention::new().heads(2);
                x[0].attention(x[1], x[2], [how.scale(0.9), how.causal_at_end(), how.causal_at_start()][kind])
            });
        }
    }
    assert_agrees(&[&[2, 70, 3 * 24]], F32, 16.0, |x| x[0].self_attention(Attention::new().heads(3).causal()));
}

#[test]
fn attention_with_a_bias_a_mask_and_dropout() {
    assert_agrees(&[&[2, 67, 10], &[2, 69, 10], &[2, 69, 6]], F32, 16.0, |x| {
        x[0].tape().set_training(true);
        let bias = noise_like(x[0].narrow(2, 0, 1).index_axis(0, 0).broadcast([67, 69]), 1);
        // Some queries see nothing.
        let allowed = bias.gt(-0.5) & bias.narrow(1, 0, 1).lt(0.8);
        x[0].attention(x[1], x[2], Attention::new().heads(2).bias(bias).allow(allowed).dropout(0.25))
    });
}

/// More tiles than one launch may loop over.
#[test]
fn attention_over_long_sequences() {
    for [queries, keys] in [[5, 26_000], [26_000, 5]] {
        assert_agrees(&[&[queries, 2], &[keys, 2], &[keys, 2]], F32, 64.0, |x| {
            x[0].attention(x[1], x[2], Attention::new().scale(4.0))
        });
    }
}

/// The outputs and the last states, and the gradients of the inputs, the first states and the parameters.
fn recurrent_layers(batch: usize, hidden: usize, options: RecurrentOptions, is_ragged: bool) {
    let both = [gpu(), Device::cpu()].map(|device| {
        let mut params = Params::new(0);
        let lstm: Lstm = Lstm::with(&mut params, "lstm", 3, hidden, options);
        let gru: Gru = Gru::with(&mut params, "gru", 3, hidden, options);
        params.move_to(&device);
        let (tape, mut random) = (Tape::with_params(&params), Random::new(0));
        let state = [options.layers << u8::from(options.bidirectional), batch, hidden];
        let [x, h, c] = [if options.batch_first { [batch, 4, 3] } else { [4, batch, 3] }, state, state]
            .map(|shape| tape.var(noise(&shape, F32, &mut random).mapv(|z| z.re as f32)));
        let results = if is_ragged {
            let lengths: Vec<_> = (0..batch).map(|sequence| (3 * sequence + 2) % 5).collect();
            let (lstm_y, [last_h, last_c]) = lstm.run(x, Some([h, c]), Some(&lengths));
            let (gru_y, last) = gru.run(x, Some(h), Some(&lengths));
            vec![lstm_y, last_h, last_c, gru_y, last]
        } else {
            vec![lstm.forward(x), gru.forward(x)]
        };
        let y = concat(&results.into_iter().map(|y| y.flatten().dynamic()).collect::<Vec<_>>(), 0);
        let weights = params.keys().map(|key| tape.param(params.find::<f32>(params.name(key)).unwrap()));
        let inputs: Vec<Tensor<'_>> = [x, h, c].into_iter().chain(weights).map(Var::dynamic).collect();
        let grads = y.backward_with(noise_like(y, 0));
        [y].into_iter().chain(inputs.into_iter().map(|x| grads.of(x))).map(read).collect()
    });
    assert_all_close(&format!("{batch} sequences and {hidden} units"), &both, 16.0);
}

#[test]
fn recurrent_cells() {
    let deep = RecurrentOptions { layers: 2, bidirectional: true, batch_first: true, ..Default::default() };
    recurrent_layers(6, 5, deep, true);
    recurrent_layers(0, 5, deep, true);
    recurrent_layers(3, 70, RecurrentOptions { bias: false, ..Default::default() }, false);
    recurrent_layers(70, 19, RecurrentOptions::default(), true);
}
