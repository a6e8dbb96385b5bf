//! A model that is large enough to be shared, on every instruction set and number of threads.

use wengert::prelude::*;
use wengert::{Isa, set_threads};

use crate::{assert_close, widened};

/// Every layer, at sizes that leave ragged vectors, tiles and shares.
pub struct Everything {
    embed: Embedding,
    lstm: Lstm,
    gru: Gru,
    block: TransformerBlock,
    cross: MultiheadAttention,
    norm: RmsNorm,
    tokens: Array2<usize>,
    lengths: Vec<usize>,
}

impl Everything {
    pub fn new(params: &mut Params, batch: usize, times: usize) -> Self {
        let recurrent = RecurrentOptions { batch_first: true, bidirectional: true, ..Default::default() };
        let block =
            TransformerOptions { feedforward: 24, batch_first: true, causal: true, dropout: 0.0, ..Default::default() };
        let cross = MultiheadOptions { batch_first: true, ..Default::default() };
        Self {
            embed: Embedding::with_padding(params, "embed", 11, 9, 0),
            lstm: Lstm::with(params, "lstm", 9, 37, recurrent),
            gru: Gru::with(params, "gru", 74, 51, recurrent),
            block: TransformerBlock::with(
                params,
                "block",
                102,
                3,
                TransformerOptions { activation: Gelu.into(), ..block },
            ),
            cross: MultiheadAttention::with(params, "cross", 102, 6, cross),
            norm: RmsNorm::new(params, "norm", 102),
            tokens: Array2::from_shape_fn([batch, times], |(sequence, time)| (sequence + time * time) % 11),
            lengths: (0..batch).map(|sequence| times - sequence * 5 % times).collect(),
        }
    }

    pub fn loss<'t>(&self, tape: &'t Tape<'_>) -> Var<'t> {
        let tokens = tape.copy(&self.tokens);
        let read = self.gru.forward(self.lstm.run(self.embed.forward(tokens), None, Some(&self.lengths)).0);
        let how = Attention::new().padding(tokens.eq(tape.copy(0_usize)));
        self.norm.forward(self.cross.cross(self.block.forward(read), read, read, how)).cross_entropy_each(tokens).sum()
    }
}

fn results(batch: usize, times: usize) -> Vec<ArrayD<f32>> {
    let mut params = Params::new(5);
    let model = Everything::new(&mut params, batch, times);
    let tape = Tape::with_params(&params);
    let loss = model.loss(&tape);
    let gradients = loss.backward();
    let each = params.keys().map(|key| gradients.param(params.find(params.name(key)).unwrap()).to_owned());
    each.chain([loss.to_array()]).collect()
}

/// A single sequence shares out the columns of a large weight instead.
fn wide_results() -> [Vec<f32>; 2] {
    let mut params = Params::new(6);
    let gru: Gru = Gru::new(&mut params, "gru", 2, 230);
    let tape = Tape::with_params(&params);
    let x = tape.var(array![[1.0, -2.0], [0.5, 3.0], [-1.0, 0.0]]);
    let y = gru.forward(x);
    [y.to_vec(), y.square().sum().backward().wrt(x).iter().copied().collect()]
}

/// One test, because the number of threads belongs to the process.
#[test]
fn threads_change_no_bit_and_instruction_sets_only_the_last() {
    let [alone, shared] = [1, 2].map(|threads| {
        set_threads(threads);
        wide_results()
    });
    assert_eq!(alone, shared);
    for [batch, times] in [[13, 41], [1, 150]] {
        let best = results(batch, times);
        for isa in Isa::available() {
            set_threads(1);
            let alone = isa.run(|| results(batch, times));
            for (found, expected) in alone.iter().zip(&best) {
                assert_close(found.view(), &widened(expected.view()), 2e-5, isa.name());
            }
            for threads in [2, 3, 7] {
                set_threads(threads);
                assert!(isa.run(|| results(batch, times)) == alone, "{threads} threads on {isa:?}");
            }
        }
    }
}
