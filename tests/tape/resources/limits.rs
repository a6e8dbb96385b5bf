//! Absurd sizes get a result or a quick refusal: never an abort, a hang or a size that wraps round.

use std::panic::{self, AssertUnwindSafe};

use wengert::prelude::*;

use super::alone::alone;
use crate::errors::{message_of, refused};

const MOST: usize = 1 << 40;

fn assert_a_step_works(tape: &Tape<'_>) {
    for tape in [tape, &Tape::new()] {
        let x = tape.var([1.0_f32, 2.0]);
        assert_eq!(x.square().sum().backward().of(x).to_vec(), [2.0, 4.0]);
    }
}

#[test]
fn past_a_limit_the_op_the_shape_and_the_line_are_named() {
    alone(256, 60, || {
        let tape = Tape::new();
        let one = tape.var(array![[1.0_f32]]);
        let (column, deep) = (one.broadcast([1 << 21, 1]), one.reshape([1; 32]));
        assert_eq!((one.broadcast([MOST, 1]).len(), deep.sum().item()), (MOST, 1.0));
        let too_many = "at most 2^40";
        refused(&["broadcast", "[1099511627777, 1]", too_many], || one.broadcast([MOST + 1, 1]));
        refused(&["broadcast", "[4294967296, 4294967296]", too_many], || one.broadcast([1 << 32, 1 << 32]));
        refused(&["a constant", "[0, 2199023255552]", too_many], || tape.zeros::<f32>([0, 2 * MOST]));
        refused(&["a constant", too_many], || tape.normal::<f32>([1 << 62, 4]));
        refused(&["a constant", too_many], || tape.eye::<f32>(1 << 32));
        refused(&["a parameter", too_many], || Params::new(0).zeros::<f32>("w", &[1 << 63, 2]));
        refused(&["reshape", too_many], || one.narrow(0, 0, 0).reshape([0_usize, 1 << 63, 2]));
        refused(&["mul", "[2097152, 2097152]", too_many], || column * column.t());
        refused(&["matmul", "[2097152, 2097152]", too_many], || column.matmul(column.t()));
        refused(&["linear", "[2097152, 2097152]", too_many], || column.linear(column, None));
        refused(&["pad", too_many], || one.pad([[usize::MAX, 2]]));
        refused(&["concat", too_many], || concat(&[one.broadcast([MOST, 1]); 2], 0));
        refused(&["diag", too_many], || column.t().diag());
        refused(&["unsqueeze", "at most 32 axes"], || deep.unsqueeze(0));
        refused(&["slice", "at most 32 axes"], || deep.slice(s![ndarray::NewAxis]));
        refused(&["stack", "33 axes"], || stack(&[deep], 0));
        let (image, wide) = (tape.ones::<f32>([1, 1, 1, 1]), ConvOptions::new().padding(1 << 21));
        refused(&["conv", too_many], || image.conv2d(image, None, wide));
        assert_a_step_works(&tape);
    });
}

#[test]
fn what_memory_cannot_hold_is_refused() {
    alone(256, 60, || {
        let tape = Tape::new();
        let x = tape.var(1.0_f32);
        let wide = x.broadcast([1 << 30]);
        let words = ["out of memory", "[1073741824] in f32", "4294967296 bytes"];
        refused(&words, || tape.zeros::<f32>([1 << 30]));
        refused(&words, || wide.exp());
        refused(&words, || wide.contiguous());
        refused(&words, || wide.to_vec());
        refused(&["out of memory"], || Params::new(0).zeros::<f32>("w", &[1 << 30]));
        assert!(message_of(|| tape.uniform::<f32>([1 << 30])).contains("out of memory"));
        assert!(message_of(|| wide.index_axis(0, 5).backward()).contains("out of memory"));
        assert_a_step_works(&tape);
    });
}

#[test]
fn a_jacobian_that_memory_cannot_hold_is_refused_before_its_sweeps() {
    alone(256, 60, || {
        let (tape, n) = (Tape::new(), 1 << 17);
        let (x, words) = (tape.ones::<f32>([n]).to_var(), ["out of memory for a Jacobian of [131072, 131072]"]);
        refused(&words, || x.sin().jacobian(x));
        refused(&words, || x.sin().jacobian_array(x));
        refused(&words, || active::jacobian(|x| x.to_vec(), &vec![0.0; n]));
        assert!(message_of(|| x.sin().sum().hessian(x)).contains(words[0]));
        assert!(message_of(|| x.sin().sum().hessian_array(x)).contains(words[0]));
        refused(&["jacobian", "at most 2^40"], || x.broadcast([n, n]).jacobian(x));
        let arrow = Sparsity::new([n, n], (1..n).flat_map(|i| [[0, i], [i, 0]]));
        refused(&["out of memory", "too many sweeps"], || x.sin().sparse_jacobian(x, &arrow));
        refused(&["out of memory", "sparsity pattern"], || Sparsity::new([1, usize::MAX], [[0, 0]]));
        assert_a_step_works(&tape);
    });
}

#[test]
fn what_grows_until_memory_ends_is_refused() {
    alone(256, 60, || {
        let endless = |x: &[Active]| (0..u64::MAX).fold(x[0], |y, _| y + x[0]);
        assert!(message_of(|| active::gradient(endless, &[1.0])).contains("out of memory for a recording"));
        assert_eq!(active::gradient(|x| x[0] * x[0], &[3.0]).1, [6.0]);
        let mut cache = KeyValueCache::<f32>::new();
        let mut append = |tape: Tape<'_>| _ = cache.append(tape.ones([1, 1 << 20]), tape.ones([1, 1]));
        assert!(message_of(|| (0..100).for_each(|_| append(Tape::new()))).contains("out of memory for a cache"));
    });
}

#[test]
fn vmap_has_a_greatest_depth_rank_and_size() {
    fn nested(x: Var<'_>, depth: usize) -> Var<'_> {
        if depth == 0 { x.lit(1.0) } else { vmap(x, |own| own * nested(x, depth - 1)).sum() }
    }
    alone(256, 60, || {
        let tape = Tape::new();
        let x = tape.var([0.5_f32, 1.5]);
        assert!(message_of(|| nested(x, 32)).contains("vmap nests at most 31 deep"));
        assert_eq!(nested(x, 31).grad(x).to_vec(), [31.0 * 2.0_f32.powi(30); 2]);
        assert!(message_of(|| vmap(x, |x| x.reshape([1; 32]).sum())).contains("at most 32 axes"));
        for many in [x.broadcast([1 << 39, 2]), tape.zeros([1 << 39, 0])] {
            assert!(message_of(|| vmap(many, |x| x.sum())).contains("out of memory"));
        }
        assert_a_step_works(&tape);
    });
}

#[cfg(all(feature = "linalg", feature = "fft"))]
#[test]
fn routines_that_memory_cannot_hold_are_refused() {
    alone(256, 60, || {
        let (tape, norm) = (Tape::new(), FftNorm::Ortho);
        let x = tape.var([1.0_f32]);
        refused(&["out of memory", "[65536, 65536]"], || x.broadcast([1 << 16; 2]).inv());
        refused(&["at most 2^40"], || x.fft(MOST + 1, 0, norm));
        refused(&["at most 2^40"], || x.irfft(usize::MAX, 0, norm));
        // The inputs and the results fit, and the working memory does not.
        assert!(message_of(|| x.broadcast([3400; 2]).expm().realize()).contains("out of memory"));
        drop(tape);
        let message = message_of(|| _ = Tape::new().ones::<f32>([1]).fft(1 << 23, 0, norm).realize());
        assert!(message.contains("out of memory"), "{message}");
        assert_a_step_works(&Tape::new());
    });
}

/// Runs `op` and both kinds of sweep. A panic must be one of the library's own.
fn survives<'t>(name: &str, x: Var<'t>, op: impl FnOnce() -> Var<'t>) {
    eprintln!("{name}, where x is {:?}", x.shape());
    let outcome = panic::catch_unwind(AssertUnwindSafe(|| {
        let y = op();
        if y.len() <= 1 << 20 && !y.is_constant() {
            assert_eq!((y.sum().backward().of(x).shape(), y.sum().grad(x).shape()), (x.shape(), x.shape()));
        }
    }));
    let Err(payload) = outcome else { return };
    let message = payload.downcast_ref::<String>().map(String::as_str).or(payload.downcast_ref().copied()).unwrap();
    let accidents =
        ["attempt to", "assertion", "out of bounds", "range end", "range start", "unwrap", "overflow", "chunk"];
    assert!(!accidents.iter().any(|word| message.contains(word)), "{name}: {message}");
}

macro_rules! survive {
    ($x:ident: $($op:expr),+ $(,)?) => {$(survives(stringify!($op), $x, || $op);)+};
}

#[test]
fn empty_tensors_with_huge_axes_take_no_time() {
    alone(256, 60, || {
        let huge = 1 << 39;
        for shape in [[0, huge, 2], [huge, 0, 2], [huge, 2, 0], [2, huge, 0], [0, 2, huge], [1 << 20, 0, 1 << 20]] {
            let (tape, mut params) = (Tape::new(), Params::new(0));
            tape.set_training(true);
            let x = tape.zeros::<f32>(shape).to_var();
            for axis in 0..3 {
                survive!(x:
                    x.sum_over(axis), x.mean_over(axis), x.max_over(axis), x.prod_over(axis), x.std_over(axis),
                    x.norm_over(axis), x.logsumexp_over(axis), x.softmax(axis), x.log_softmax(axis), x.cumsum(axis),
                    x.cumprod(axis), x.sort(axis), x.top_k(0, axis).0, x.take(x.argmax(axis), 0), x.flip(axis),
                    x.take([1], axis), x.take([0; 0], axis), x.gather(tape.zeros([1; 3]), axis), x.repeat(2, axis),
                    x.index_add([1], x.lit(1.0), axis), concat(&[x, x], axis), x.slice(s![..;2, ..;-1]),
                );
            }
            survive!(x:
                            x.exp() * x, x.sum(), x.var(), x.t().contiguous(), x.cast::<f16>().cast(), x.dropout(0.5), x.tril(0),
                            x.trace(), x.diag(), x.pad([[1, 1]]), x.matmul(x.transpose(1, 2)), x.transpose(1, 2).matmul(x),
                            x.linear(x.index_axis(0, 0), None), einsum("ijk,ijk->j", &[x, x]), x.layer_norm(None, None, 1e-5),
                            x.rms_norm(None, 1e-5), x.cross_entropy(tape.zeros(&shape[..2])), x.max_pool2d(2), x.avg_pool1d(2),
                            x.global_max_pool(), x.global_avg_pool(), x.attention(x, x, Attention::new()),
                            x.attention(x, x, Attention::new().causal()), x.conv1d(tape.ones([1, 2, 1]), None, ConvOptions::new()),
                            x.conv1d(x, None, ConvOptions::new()), GroupNorm::without_affine(1).forward(x), x.jacobian(x),
            );
            #[cfg(all(feature = "linalg", feature = "fft"))]
            survive!(x:
                x.qr().0, x.lu().1, x.svd().0, x.svdvals(), x.pinv(), x.lstsq(x), x.rfft(None, -1, FftNorm::Ortho).abs(),
                x.irfft(None, 0, FftNorm::Ortho), x.matmul(x.transpose(1, 2)).expm(), x.transpose(1, 2).matmul(x).inv(),
            );
            let (lstm, norm) = (Lstm::new(&mut params, "lstm", 2, 2), BatchNorm::new(&mut params, "norm", 2));
            let tape = Tape::with_params(&params);
            tape.set_training(true);
            let x = tape.zeros::<f32>(shape).to_var();
            survive!(x: lstm.forward(x), norm.forward(x));
            assert_a_step_works(&tape);
        }
    });
}

#[test]
fn absurd_arguments_are_refused_or_met() {
    alone(256, 60, || {
        let powers = [30, 31, 32, 39, 62, 63].into_iter().flat_map(|bits| [(1 << bits) - 1, 1 << bits]);
        for n in powers.chain([0, usize::MAX / 3 + 1, usize::MAX - 1, usize::MAX]) {
            let tape = Tape::new();
            let (x, w) = (tape.ones::<f32>([2, 2, 6, 6]).to_var(), tape.ones([2, 2, 3, 3]));
            let (signal, taps, o) = (x.index_axis(2, 0), w.index_axis(2, 0), ConvOptions::new());
            let (signed, window) = (n as isize, Pool::new(2));
            eprintln!("with n = {n}");
            survive!(x:
                x.reshape([n, 2]), x.reshape([n, n, INFER]), x.repeat(n, 0), x.tile(n, -1), x.pad([[n, 0]]),
                x.pad([[n, n]]), x.pad_with([[1, n]], 1.0), x.narrow(0, n, 2), x.narrow(0, 1, n), x.index_axis(0, n),
                x.split([n, 2_usize.wrapping_sub(n)], 0)[0], x.take([n], 0), x.index_add([n], x.lit(1.0), 0),
                x.top_k(n, 0).0, x.tril(signed), x.triu(signed), x.sum_over(signed), x.unsqueeze(signed),
                x.slice([ndarray::SliceInfoElem::Slice { start: 0, end: None, step: signed }]),
                x.slice([ndarray::SliceInfoElem::Index(signed)]), x.flatten().cross_entropy(n),
                x.argmax(0).one_hot(n), tape.eye(n), tape.linspace(0.0, 1.0, n), tape.arange(0.0, n as f32, 1.0),
                x.attention(x, x, Attention::new().heads(n)), x.max_pool2d(n), x.avg_pool2d(window.stride(n)),
                x.max_pool2d(window.padding(n)), x.avg_pool2d(Pool::new([n, 1]).padding([n / 2, 0]).ceil_mode(true)),
                signal.conv1d(taps, None, ConvOptions::new().padding(n).dilation(n)),
                signal.conv1d(taps, None, ConvOptions::new().padding(n).stride(n)),
                x.conv2d(w.narrow(0, 0, 0), None, o.groups(n)),
            );
            for options in [
                o.stride(n),
                o.padding(n),
                o.dilation(n),
                o.groups(n),
                o.output_padding(n),
                o.padding(n).stride(n),
                o.padding(n).dilation(n),
                o.padding([0, n]).dilation([1, n]),
                o.padding([0, n]).stride([1, n]),
                o.padding(n).dilation(n).stride(n),
                o.stride(n).output_padding(n.wrapping_sub(1)),
            ] {
                eprintln!("with {options:?}");
                survive!(x: x.conv2d(w, None, options), x.conv_transpose2d(w, None, options));
            }
            assert_a_step_works(&tape);
        }
    });
}
