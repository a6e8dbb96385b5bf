//! Attention across the edges of its tiles, and under masks.

use wengert::Isa;
use wengert::prelude::*;

use crate::counting::usage_of;
use crate::{assert_close, assert_refused, assert_sweeps_agree, normal};

/// One loop for each index. `term` is added to the score at `[sequence, head, query, key]`.
fn by_loops([q, k, v]: [&ArrayD<f64>; 3], heads: usize, term: impl Fn([usize; 4]) -> f64) -> ArrayD<f64> {
    let (keys, size, value_size) = (k.shape()[1], k.shape()[2] / heads, v.shape()[2] / heads);
    let mut y = ArrayD::zeros(vec![q.shape()[0], q.shape()[1], v.shape()[2]]);
    for (sequence, head, query) in ndarray::indices((q.shape()[0], heads, q.shape()[1])) {
        let weight = |key: usize| {
            let dot: f64 =
                (head * size..(head + 1) * size).map(|i| q[[sequence, query, i]] * k[[sequence, key, i]]).sum();
            (dot / (size as f64).sqrt() + term([sequence, head, query, key])).exp()
        };
        let weights: Vec<f64> = (0..keys).map(weight).collect();
        let total = weights.iter().sum::<f64>().max(f64::MIN_POSITIVE);
        for i in head * value_size..(head + 1) * value_size {
            y[[sequence, query, i]] = (0..keys).map(|key| weights[key] / total * v[[sequence, key, i]]).sum();
        }
    }
    y
}

#[test]
fn tiles_of_every_shape_are_right() {
    let sizes = [
        [5, 1, 1, 1],
        [2, 150, 17, 3],
        [5, 300, 17, 3],
        [33, 33, 16, 16],
        [70, 19, 3, 20],
        [35, 140, 5, 9],
        [270, 270, 2, 1],
    ];
    for ([queries, keys, size, value_size], style) in
        sizes.into_iter().flat_map(|size| [0, 1, 2, 3, 5, 7].map(|style| (size, style)))
    {
        let (causal, masked) = ((style & 1 == 1).then_some(style & 4 == 4), style & 2 == 2);
        let shapes = [[2, queries, 2 * size], [2, keys, 2 * size], [2, keys, 2 * value_size]];
        let [q, k, v] = [0, 1, 2].map(|i| normal(&shapes[i], i as u64));
        let bias = normal(&[1, 2, keys, queries], 3);
        // The second sequence is padded on the left, which hides whole tiles and, if causal, whole queries.
        let padding = Array2::from_shape_fn([2, keys], |(sequence, key)| sequence == 1 && 10 * key < 9 * keys);
        let expected = by_loops([&q, &k, &v], 2, |[sequence, head, query, key]| {
            let is_future = |at_end| if at_end { key + queries > query + keys } else { key > query };
            let hidden = causal.is_some_and(is_future) || (masked && padding[[sequence, key]]);
            if hidden { f64::NEG_INFINITY } else { f64::from(u8::from(masked)) * bias[[0, head, key, query]] }
        });
        for isa in Isa::available() {
            fn how<'t, T: Element>(at_end: Option<bool>, masks: Option<(Var<'t, T>, Mask<'t>)>) -> Attention<'t, T> {
                let how = Attention::new().heads(2);
                let how = at_end.map_or(how, |at_end| if at_end { how.causal_at_end() } else { how.causal_at_start() });
                masks.map_or(how, |(bias, padding)| how.bias(bias).padding(padding))
            }
            let (tape, what) = (Tape::new(), format!("{shapes:?}, style {style}, on {isa:?}"));
            let masks = masked.then(|| (tape.constant(&bias).transpose(2, 3), tape.constant(&padding)));
            let [q, k, v] = [&q, &k, &v].map(|x| tape.var(x));
            isa.run(|| {
                let y = q.attention(k, v, how(causal, masks));
                assert_close(y.value(), &expected, 1e-13, &what);
                let narrow_masks = masks.map(|(bias, padding)| (bias.cast(), padding));
                let single = q.cast::<f32>().attention(k.cast(), v.cast(), how(causal, narrow_masks));
                assert_close(single.value(), &expected, 2e-6, &what);
                assert_sweeps_agree(y, &[q, k, v], &what);
                let g = normal(y.shape(), 4);
                let (wide, narrow) = (y.backward_with(&g), single.cast::<f64>().backward_with(&g));
                [q, k, v].iter().for_each(|&x| assert_close(narrow.wrt(x), &wide.wrt(x).to_owned(), 5e-6, &what));
            });
        }
    }
}

#[test]
fn packed_inputs_give_what_their_parts_give() {
    let tape = Tape::new();
    let (all, how) = (tape.var(normal(&[2, 37, 30], 0)), Attention::new().heads(2).causal());
    let [q, k, v] = all.chunks(-1);
    assert_eq!(all.self_attention(how).value(), q.attention(k, v, how).value());
    assert_sweeps_agree(all.self_attention(how) * all.self_attention(how.scale(-0.2)), &[all], "packed");
    assert_sweeps_agree(q.attention(q, q, how), &[all], "one tensor thrice");
}

#[test]
fn a_query_that_sees_nothing_gives_zeros() {
    // With more copies of the two queries, it is the fused kernel that runs.
    for copies in [1, 16] {
        let tape = Tape::new();
        let [q, k, v] = [[0.0, 0.0], [1.0, 2.0], [1.0, 3.0]].map(|x| tape.var(x));
        let mask = tape.constant(array![[true, true], [false, false]]).tile(copies, 0);
        let term = mask.select(tape.zeros([]), f64::NEG_INFINITY);
        for how in [Attention::new().allow(mask), Attention::new().bias(term), Attention::new().bias(term.to_var())] {
            let y = q.unsqueeze(1).tile(copies, 0).attention(k.unsqueeze(1), v.unsqueeze(1), how);
            assert_eq!(y.to_vec(), [2.0, 0.0].repeat(copies));
            let loss = y.sum() / copies as f64;
            let gradients = loss.backward();
            for (x, expected) in [(q, [0.5, 0.0]), (k, [0.0, 0.0]), (v, [0.5, 0.5])] {
                assert_eq!(gradients.wrt(x).as_slice().unwrap(), expected);
                assert_eq!(loss.grad(x).to_vec(), expected);
            }
        }
    }
}

#[test]
fn huge_scores_pick_one_value() {
    let tape = Tape::new();
    let keys = tape.var(Array2::from_shape_fn([300, 1], |(key, _)| ((key * 7) % 300) as f32));
    let queries = tape.var(array![[1e30_f32], [-1e30]]);
    for copies in [1, 16] {
        let y = queries.tile(copies, 0).attention(keys, keys + 1.0, Attention::new());
        assert_eq!(y.to_vec(), [300.0, 1.0].repeat(copies));
        assert!(y.sum().backward().wrt(queries).iter().all(|&slope| slope == 0.0));
    }
}

#[test]
fn a_nan_score_is_not_swallowed() {
    let tape = Tape::new();
    for (key, causal) in [(0, false), (1, false), (199, false), (77, true)] {
        let keys = tape.constant(Array2::from_shape_fn([200, 1], |at| if at.0 == key { f32::NAN } else { 1.0 }));
        let how = if causal { Attention::new().causal() } else { Attention::new() };
        let y = tape.ones([200, 1]).attention(keys, tape.ones([200, 1]), how);
        assert_eq!(y.is_nan().count(), if causal { 200 - key } else { 200 });
    }
}

#[test]
fn empty_axes_are_allowed() {
    let tape = Tape::new();
    for [batch, queries, keys] in [[0, 2, 3], [2, 0, 3], [2, 3, 0]] {
        let (q, k) = (tape.var(normal(&[batch, queries, 4], 0)), tape.var(normal(&[batch, keys, 4], 1)));
        let y = q.attention(k, k, Attention::new().heads(2).causal_at_end());
        assert_eq!(y.to_array(), ArrayD::<f64>::zeros(vec![batch, queries, 4]));
        assert_eq!(q.attention(k, k, Attention::new()).value(), y.value());
        assert!(y.sum().backward().wrt(k).iter().all(|&slope| slope == 0.0));
    }
}

#[test]
fn misfits_are_refused() {
    let tape = Tape::new();
    let (x, how) = (tape.ones::<f32>([2, 3, 4]), Attention::new().heads(2));
    assert_refused("attention of [2, 3, 4] to keys [2, 3, 2]", || x.attention(tape.ones([2, 3, 2]), x, how));
    assert_refused("and values [2, 5, 4]", || x.attention(x, tape.ones([2, 5, 4]), how));
    assert_refused("self_attention of [2, 3, 4]", || x.self_attention(how));
    assert_refused("attention with 3 heads", || x.attention(x, x, how.heads(3)));
    assert_refused("attention with 0 heads", || x.attention(x, x, how.heads(0)));
    assert_refused("mask of [3, 4]", || x.attention(x, x, how.allow(tape.full([3, 4], true))));
    assert_refused("two axes, or all", || x.attention(x, x, how.allow(tape.full([2, 3, 3], true))));
    assert_refused("padding of [3, 2]", || x.attention(x, x, how.padding(tape.full([3, 2], true))));
    assert_refused("dropout 1.5", || x.attention(x, x, how.dropout(1.5)));
}

#[test]
fn a_causal_mask_over_unequal_lengths_must_say_where_the_queries_stand() {
    let tape = Tape::new();
    let (query, keys, how) = (tape.zeros::<f32>([1, 2]), tape.zeros([4, 2]), Attention::new());
    assert_refused("causal attention of 1 queries to 4 keys", || query.attention(keys, keys, how.causal()));
    assert_refused("causal_at_end", || query.attention_weights(keys, how.causal()));
    assert_eq!(query.attention_weights(keys, how.causal_at_start()).to_vec(), [1.0, 0.0, 0.0, 0.0]);
    assert_eq!(query.attention_weights(keys, how.causal_at_end()).to_vec(), [0.25; 4]);
}

const HARMFUL: [f32; 5] = [f32::NAN, f32::INFINITY, f32::NEG_INFINITY, 3e38, -3e38];

#[test]
fn a_hidden_key_or_value_has_no_effect() {
    let tape = Tape::new();
    let (last, how) = (tape.constant(array![false, true]), Attention::new());
    let bias = tape.constant(array![0.0, f32::NEG_INFINITY]);
    for (queries, harmful) in [1, 9].into_iter().flat_map(|queries| HARMFUL.map(|harmful| (queries, harmful))) {
        for [key, value] in [[harmful, 5.0], [1.0, harmful], [harmful; 2]] {
            let [k, v] = [array![[1.0], [key]], array![[7.0], [value]]].map(|x| tape.var(x));
            let q = tape.full([queries, 1], 2.0);
            for how in [how.padding(last), how.allow(!last), how.bias(bias), how.bias(bias.to_var())] {
                assert_eq!(q.attention(k, v, how).to_vec(), [7.0].repeat(queries), "{key} and {value}");
                assert_eq!(q.attention_weights(k, how).to_vec(), [1.0, 0.0].repeat(queries));
            }
            assert_eq!(q.attention(k, v, how.causal_at_start()).to_vec()[0], 7.0);
        }
    }
}

#[test]
fn a_value_that_is_not_finite_reaches_only_the_queries_that_see_it() {
    for ([length, spoilt], isa) in
        [[4, 2], [150, 77]].into_iter().flat_map(|at| Isa::available().into_iter().map(move |isa| (at, isa)))
    {
        let tape = Tape::new();
        let [q, k, v] = [0, 1, 2].map(|seed| tape.copy(normal(&[length, 6], seed)).cast::<f32>());
        let place = Array2::from_shape_fn([length, 6], |at| at == (spoilt, 4));
        let earlier = tape.ones::<f32>([length, length]).tril(0).gt(0.0);
        let how = Attention::new().heads(2);
        for how in [how.causal(), how.allow(earlier)] {
            let clean = isa.run(|| q.attention(k, v, how)).to_array();
            for harmful in &HARMFUL[..3] {
                let y = isa.run(|| q.attention(k, v.masked_fill(&place, f64::from(*harmful)), how));
                for (at, &found) in y.value().indexed_iter() {
                    let expected = if at[0] >= spoilt && at[1] == 4 { *harmful } else { clean[&at] };
                    assert!(found == expected || found.is_nan() && expected.is_nan(), "{found} at {at:?} on {isa:?}");
                }
            }
        }
    }
}

#[test]
fn scores_that_all_overflow_are_not_taken_for_hidden() {
    let tape = Tape::new();
    let (k, v) = (tape.var(array![[-3e38_f32], [-2e38]]), tape.var(array![[7.0], [5.0]]));
    for queries in [1, 9] {
        for how in [Attention::new(), Attention::new().padding(tape.constant(array![false, true]))] {
            assert_eq!(tape.full([queries, 1], 4.0).attention(k, v, how).is_nan().count(), queries);
        }
    }
}

#[test]
fn the_kernel_drops_what_dropout_of_the_weights_drops() {
    for [queries, keys] in [[3, 7], [5, 1], [33, 33], [70, 131], [65, 700]] {
        for (isa, causal) in Isa::available().into_iter().flat_map(|isa| [(isa, false), (isa, true)]) {
            let (tape, what) = (Tape::new(), format!("{queries} by {keys} on {isa:?}"));
            tape.set_training(true);
            let [q, k, v] =
                [(queries, 0), (keys, 1), (keys, 2)].map(|(len, seed)| tape.var(normal(&[3, len, 5], seed)));
            let how = if causal { Attention::new().causal_at_end() } else { Attention::new() };
            isa.run(|| {
                tape.set_seed(3);
                let expected = q.attention_weights(k, how).dropout(0.3).matmul(v);
                tape.set_seed(3);
                let y = q.attention(k, v, how.dropout(0.3));
                assert_close(y.value(), &expected.to_array(), 1e-13, &what);
                assert_ne!(y.value(), q.attention(k, v, how.dropout(0.3)).value());
                assert_sweeps_agree(y, &[q, k, v], &what);
            });
        }
    }
}

#[test]
fn a_block_with_dropout_needs_memory_in_proportion_to_its_length() {
    let peak = |tokens: usize| {
        let step = move || {
            let mut params = Params::new(0);
            let options = TransformerOptions { feedforward: 8, ..Default::default() };
            let block: TransformerBlock = TransformerBlock::with(&mut params, "block", 8, 1, options);
            Sgd::new(0.1).step(&mut params, |tape| block.forward(tape.normal([tokens, 8])).square().mean()).unwrap();
        };
        std::thread::spawn(move || usage_of(step).peak).join().unwrap()
    };
    let [short, long] = [300, 3000].map(peak);
    assert!(long <= 12 * short, "{short} bytes, then {long}");
}

#[test]
fn einsum_contracts_in_an_order_that_keeps_its_terms_small() {
    let [a, b, c] = [0, 1, 2].map(|seed| normal(&[3000, 4], seed).into_dimensionality::<ndarray::Ix2>().unwrap());
    let expected = a.dot(&b.t().dot(&c)).into_dyn();
    let usage = usage_of(|| {
        let tape = Tape::new();
        let [a, b, c] = [&a, &b, &c].map(|x| tape.var(x));
        for (equation, operands) in
            [("ik,jk,jl->il", [a, b, c]), ("ik,jl,jk->il", [a, c, b]), ("jl,ik,jk->il", [c, a, b])]
        {
            assert_close(einsum(equation, &operands).value(), &expected, 1e-13, equation);
        }
    });
    assert!(usage.peak < 3000 * 3000, "{} bytes", usage.peak);
}
