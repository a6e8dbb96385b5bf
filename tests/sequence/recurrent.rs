//! Recurrent layers on wider states, and on sequences of unequal length.

use wengert::Isa;
use wengert::prelude::*;

use crate::{assert_close, assert_refused, assert_sweeps_agree, normal};

const DEEP: RecurrentOptions =
    RecurrentOptions { layers: 2, bidirectional: true, batch_first: true, bias: true, dropout: 0.0 };

#[test]
fn a_cell_of_any_width_follows_its_formula() {
    for (isa, hidden) in Isa::available().into_iter().flat_map(|isa| [1, 8, 16, 21, 70].map(|hidden| (isa, hidden))) {
        let mut params = Params::new(0);
        let (lstm, gru) = (Lstm::new(&mut params, "lstm", 3, hidden), Gru::new(&mut params, "gru", 3, hidden));
        let (tape, what) = (Tape::with_params(&params), format!("{hidden} units on {isa:?}"));
        let [x, h, c] =
            [[4, 7, 3], [1, 7, hidden], [1, 7, hidden]].map(|shape| tape.var(normal(&shape, shape[0] as u64)));
        let products = |own: RecurrentWeights<f64>, time: usize, h| {
            let [input_bias, bias] = own.biases.unwrap().map(|bias| tape.param(bias));
            (
                x.narrow(0, time, 1).linear(tape.param(own.weight_ih), input_bias),
                Var::linear(h, tape.param(own.weight_hh), bias),
            )
        };
        let (mut lstm_h, mut lstm_c, mut gru_h) = (h, c, h);
        for time in 0..4 {
            let (from_x, from_h) = products(lstm.weights[0], time, lstm_h);
            let [i, f, g, o] = (from_x + from_h).chunks(-1);
            lstm_c = f.sigmoid() * lstm_c + i.sigmoid() * g.tanh();
            lstm_h = o.sigmoid() * lstm_c.tanh();
            let (from_x, from_h) = products(gru.weights[0], time, gru_h);
            let [r, z, _] = (from_x + from_h).sigmoid().chunks(-1);
            gru_h = (1.0 - z) * (from_x.chunks::<3>(-1)[2] + r * from_h.chunks::<3>(-1)[2]).tanh() + z * gru_h;
        }
        isa.run(|| {
            let ((lstm_y, [last_h, last_c]), (gru_y, last)) =
                (lstm.run(x, Some([h, c]), None), gru.run(x, Some(h), None));
            for (found, expected) in [(last_h, lstm_h), (last_c, lstm_c), (last, gru_h), (gru_y.narrow(0, 3, 1), gru_h)]
            {
                assert_close(found.value(), &expected.to_array(), 1e-14, &what);
            }
            let mut inputs = vec![x, h, c];
            inputs.extend(params.keys().map(|key| tape.param(params.find::<f64>(params.name(key)).unwrap())));
            assert_sweeps_agree(concat(&[lstm_y, last_c, gru_y, last, lstm.forward(x)], 0), &inputs, &what);
        });
    }
}

#[test]
fn each_sequence_runs_as_it_would_alone() {
    let mut params = Params::new(1);
    let lstm = Lstm::with(&mut params, "lstm", 2, 5, DEEP);
    let (tape, lengths) = (Tape::with_params(&params), [3, 0, 6, 1, 3]);
    let mut padded = normal(&[5, 7, 2], 0);
    padded.indexed_iter_mut().filter(|(at, _)| at[1] >= lengths[at[0]]).for_each(|(_, x)| *x = f64::NAN);
    let (x, state) = (tape.var(padded), [1, 2].map(|seed| tape.var(normal(&[4, 5, 5], seed))));
    let (y, last) = lstm.run(x, Some(state), Some(&lengths));
    for (sequence, length) in lengths.into_iter().enumerate() {
        let own_state = state.map(|part| part.index_axis(1, sequence));
        let (alone, own_last) = lstm.run(x.slice(s![sequence, ..length]), Some(own_state), None);
        assert_close(
            y.index_axis(0, sequence).value(),
            &alone.pad([[0, 7 - length], [0, 0]]).to_array(),
            1e-14,
            "output",
        );
        for (all, own) in last.into_iter().zip(own_last) {
            assert_close(all.index_axis(1, sequence).value(), &own.to_array(), 1e-14, "last state");
        }
    }
    assert_eq!(last[1].index_axis(1, 1).value(), state[1].index_axis(1, 1).value());
    let inputs = [x, state[0], state[1], tape.param(lstm.weights[1].weight_ih), tape.param(lstm.weights[2].weight_hh)];
    assert_sweeps_agree(concat(&[y.flatten(), last[0].flatten(), last[1].flatten()], 0), &inputs, "padding of NaN");
}

#[test]
fn a_carried_state_continues_the_sequence() {
    let mut params = Params::new(2);
    let gru = Gru::with(&mut params, "gru", 3, 4, RecurrentOptions { layers: 2, ..Default::default() });
    let tape = Tape::with_params(&params);
    let x = tape.var(normal(&[9, 2, 3], 0));
    let (start, state) = gru.run(x.narrow(0, 0, 4), None, None);
    let (joined, whole) = (concat(&[start, gru.run(x.narrow(0, 4, 5), Some(state), None).0], 0), gru.forward(x));
    assert_close(joined.value(), &whole.to_array(), 1e-14, "output");
    assert_close(joined.sum().backward().wrt(x), &whole.sum().backward().wrt(x).to_owned(), 1e-14, "gradient");
}

#[test]
fn empty_batches_and_sequences_are_allowed() {
    let mut params = Params::new(3);
    let gru = Gru::with(&mut params, "gru", 3, 4, DEEP);
    let tape = Tape::with_params(&params);
    for [batch, times] in [[0, 2], [2, 0]] {
        let (y, last) = gru.run(tape.var(normal(&[batch, times, 3], 0)), None, None);
        assert_eq!((y.shape(), last.shape()), (&[batch, times, 8][..], &[4, batch, 4][..]));
        let gradients = (y.sum() + last.sum()).backward();
        assert!(gradients.param(gru.weights[2].weight_hh).iter().all(|&slope| slope == 0.0));
    }
}

#[test]
fn misfits_are_refused() {
    let mut params = Params::new(4);
    let gru: Gru = Gru::new(&mut params, "gru", 3, 4);
    assert_refused("0 units", || Lstm::<f32>::new(&mut params, "lstm", 3, 0));
    let tape = Tape::with_params(&params);
    let x = tape.ones([5, 2, 3]);
    assert_refused("gru of [5, 2, 4]: it takes [time, batch, 3]", || gru.forward(tape.ones([5, 2, 4])));
    assert_refused("state of [2, 4]: it needs [1, 2, 4]", || gru.run(x, Some(tape.ones([2, 4])), None));
    assert_refused("lengths [5]", || gru.run(x, None, Some(&[5])));
    assert_refused("lengths [5, 6]", || gru.run(x, None, Some(&[5, 6])));
    assert_refused("its options need 4", || Gru { options: DEEP, ..gru.clone() }.forward(x));
}
