//! Rotary positions, the cache and the decoder block.

use std::sync::Arc;

use wengert::prelude::*;

use crate::counting::usage_of;
use crate::plain_device::PlainDevice;
use crate::{assert_close, assert_refused, normal};

fn block<T: RealElement>(params: &mut Params) -> DecoderBlock<T> {
    let options =
        DecoderOptions { key_heads: Some(2), head_size: Some(4), rotary_base: 50.0, eps: 1e-2, ..Default::default() };
    DecoderBlock::with(params, "", 6, 6, 7, options)
}

fn devices() -> [Device; 2] {
    [Device::cpu(), Device::of(Arc::new(PlainDevice::default()))]
}

/// The second of two sequences starts with two positions of padding.
fn padding<'t>(tape: &'t Tape<'_>, len: usize) -> Mask<'t> {
    tape.copy(Array2::from_shape_fn((2, len), |(sequence, position)| position < 2 * sequence))
}

/// `tools/make_decoder_fixture.py` wrote the file with Hugging Face's layer, which keeps its norms and angles in `f32`.
#[test]
fn the_block_matches_hugging_faces_llama() {
    let saved = Checkpoint::from_bytes(include_bytes!("fixtures/decoder/block.safetensors")).unwrap();
    let theirs = |name: &str| saved.tensor::<f64>(&format!("check.{name}")).unwrap();
    for device in devices() {
        let mut params = Params::new(0);
        let block = block::<f64>(&mut params);
        saved.clone().only(|name| !name.starts_with("check.")).load(&mut params).unwrap();
        params.move_to(&device);
        let tape = Tape::with_params(&params);
        let x = tape.var(theirs("x"));
        let y = block.forward(x);
        let gradients = y.backward_with(theirs("cotangent"));
        assert_close(y.value(), &theirs("y"), 1e-6, "the output");
        assert_close(gradients.wrt(x), &theirs("grad.x"), 1e-6, "x");
        for name in params.keys().map(|key| params.name(key)) {
            assert_close(
                gradients.param(params.find::<f64>(name).unwrap()),
                &theirs(&format!("grad.{name}")),
                1e-6,
                name,
            );
        }
    }
}

#[test]
fn a_sequence_in_pieces_gives_what_it_does_whole() {
    fn in_type<T: RealElement>(device: &Device, tolerance: f64) {
        let (mut params, x) = (Params::new(0), normal(&[2, 13, 6], 0).mapv(T::of));
        let block = block::<T>(&mut params);
        params.move_to(device);
        let tape = Tape::with_params(&params);
        let whole = block.forward_with(tape.constant(&x), Attention::new().padding(padding(&tape, 13)), None);
        let mut cache = KeyValueCache::new();
        for len in [3, 1, 0, 6, 2, 1] {
            let (tape, start) = (Tape::with_params(&params), cache.len());
            let how = Attention::new().padding(padding(&tape, start + len));
            let y = block.forward_with(tape.constant(&x).narrow(1, start, len), how, Some(&mut cache));
            assert_close(
                y.value(),
                &whole.narrow(1, start, len).cast().to_array(),
                tolerance,
                &format!("from {start}"),
            );
        }
    }
    for device in devices() {
        in_type::<f64>(&device, 1e-14);
        in_type::<bf16>(&device, 2e-2);
    }
}

#[test]
fn a_transformer_block_takes_a_cache_with_time_first() {
    let mut params = Params::new(0);
    let options = TransformerOptions { feedforward: 5, causal: true, ..Default::default() };
    let (block, mut cache) = (TransformerBlock::<f64>::with(&mut params, "", 6, 2, options), KeyValueCache::new());
    let tape = Tape::with_params(&params);
    let x = tape.constant(normal(&[7, 3, 6], 0));
    let pieces = x.split([5, 1, 1], 0).into_iter().map(|x| block.forward_cached(x, Attention::new(), &mut cache));
    assert_close(concat(&Vec::from_iter(pieces), 0).value(), &block.forward(x).to_array(), 1e-14, "cached");
    let open = TransformerBlock { options: TransformerOptions::default(), ..block };
    assert_refused("must be causal", || open.forward_cached(x, Attention::new(), &mut cache));
}

#[test]
fn gradients_reach_the_positions_that_were_just_appended() {
    for device in devices() {
        let (tape, mut cache) = (Tape::on(&device), KeyValueCache::new());
        let (old, new) = (tape.var(normal(&[2, 3, 4], 0)), tape.var(normal(&[2, 2, 4], 1)));
        cache.append(old, old);
        let [keys, values] = cache.append(new, new * 2.0);
        let [plain_keys, plain_values] =
            [[old.detach(), new], [old.detach(), new * 2.0]].map(|parts| concat(&parts, 1));
        let [found, expected] = [(keys, values), (plain_keys, plain_values)]
            .map(|(keys, values)| new.attention(keys, values, Attention::new().heads(2).causal_at_end()).sin().sum());
        assert_close(found.backward().wrt(new), &expected.grad(new).to_array(), 1e-14, "the gradient");
    }
}

#[test]
fn a_step_copies_nothing_of_the_past_and_a_clone_goes_its_own_way() {
    let mut cache = KeyValueCache::<f32>::new();
    let step = |cache: &mut KeyValueCache, len: usize, value: f32| {
        let tape = Tape::new();
        let new = tape.full([2, len, 256], value).to_var();
        let [keys, values] = cache.append(new, new);
        let how = Attention::new().heads(2).key_heads(1).causal_at_end();
        tape.zeros([2, 1, 512]).attention(keys, values, how).mean().item()
    };
    step(&mut cache, 1022, 0.0);
    step(&mut cache, 1, 0.0);
    let mut clone = cache.clone();
    assert_eq!([step(&mut clone, 1, 1024.0), step(&mut cache, 1, -1024.0)], [1.0, -1.0]);
    // On a new thread, so that no memory is left over from an earlier tape. The cache takes 4 MiB.
    let usage = std::thread::spawn(move || usage_of(|| _ = step(&mut cache, 1, 0.0))).join().unwrap();
    assert!(usage.total < 1 << 20, "{} bytes", usage.total);
}

#[test]
fn rotary_positions_multiply_pairs_by_complex_numbers() {
    let (tape, x) = (Tape::new(), normal(&[2, 3, 12], 0));
    for (interleaved, count) in [(false, 3), (true, 3), (false, 2), (true, 1)] {
        let mut rotary = Rotary { interleaved, ..Rotary::new(6, 1000.0) };
        rotary.frequencies.truncate(count);
        let mut expected = x.clone();
        for (sequence, position, head, pair) in wengert::ndarray::indices((2, 3, 2, count)) {
            let features = if interleaved { [2 * pair, 2 * pair + 1] } else { [pair, count + pair] };
            let [re, im] = features.map(|feature| [sequence, position, 6 * head + feature]);
            let z = Complex::new(x[re], x[im]) * Complex::cis((100_000 + position) as f64 * [1.0, 0.1, 0.01][pair]);
            (expected[re], expected[im]) = (z.re, z.im);
        }
        let [y] = rotary.forward([tape.constant(&x).cast::<f32>()], 100_000);
        assert_close(y.value(), &expected, 3e-7, &format!("{rotary:?}"));
    }
}

#[test]
fn misfits_are_refused() {
    let (tape, mut cache, how) = (Tape::new(), KeyValueCache::<f32>::new(), Attention::new().heads(4));
    let (x, keys) = (tape.ones([2, 3, 8]), tape.ones([2, 3, 4]));
    assert_refused("4 heads and 3 for the keys", || x.attention(keys, keys, how.key_heads(3)));
    assert_refused("4 heads and 0 for the keys", || x.attention(keys, keys, how.key_heads(0)));
    assert_refused("be given apart", || tape.ones::<f32>([3, 12]).self_attention(how.key_heads(2)));
    assert_refused("[.., keys, a / 4]", || x.attention(keys, keys, how.key_heads(1)));
    assert_refused("whose first axes broadcast", || x.attention(tape.ones([3, 3, 8]), x, how));
    assert_refused("Rotary of [2, 3, 4]", || Rotary::new(8, 10.0).forward([x, keys], 0));
    cache.append(x, keys);
    assert_refused("another batch or width", || cache.append(x, x));
    assert_refused("for both", || cache.append(x, tape.ones([2, 1, 4])));
    assert_eq!(cache.len(), 3);
}
