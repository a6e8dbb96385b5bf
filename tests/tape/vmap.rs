//! What `vmap` does beyond single ops, and what is built on it.

use std::cell::Cell;

use wengert::inspect::first_not_finite;
use wengert::ndarray::ArrayViewD;
use wengert::prelude::*;

use crate::counting::usage_of;
use crate::errors::{message_of, refused};

type V<'t> = Var<'t, f64>;

fn normal(shape: &[usize], seed: u64) -> ArrayD<f64> {
    let mut random = Random::new(seed);
    ArrayD::from_shape_simple_fn(shape, || random.normal())
}

#[track_caller]
fn assert_close(got: ArrayViewD<'_, f64>, want: ArrayViewD<'_, f64>) {
    assert_eq!(got.shape(), want.shape());
    assert!(got.iter().zip(&want).all(|(a, b)| (a - b).abs() <= 1e-12 * (1.0 + b.abs())), "{got}, not {want}");
}

/// The result of `vmap`, and how often it called the function.
fn counted<'t>(x: V<'t>, function: impl Fn(V<'t>) -> V<'t>) -> (V<'t>, usize) {
    let calls = Cell::new(0);
    let y = vmap(x, |x| {
        calls.set(calls.get() + 1);
        function(x)
    });
    (y, calls.get())
}

fn looped<'t>(x: V<'t>, function: impl Fn(V<'t>) -> V<'t>) -> V<'t> {
    stack(&(0..x.shape()[0]).map(|i| function(x.index_axis(0, i))).collect::<Vec<_>>(), 0)
}

#[test]
fn indices_and_other_axes() {
    let tape = Tape::new();
    let x = tape.arange(0.0, 12.0, 1.0).reshape([2, 2, 3]);
    let picked = vmap((x, tape.constant([2_usize, 0])), |(rows, i)| vmap(rows, |row| row.take(i, 0)));
    assert_eq!(picked.to_vec(), [2.0, 5.0, 6.0, 9.0]);
    let added = vmap(x.permute([2, 0, 1]), |x| x.index_add(1, tape.constant([10.0, 20.0]), 0)).permute([1, 2, 0]);
    assert_eq!(added.to_vec(), [0.0, 1.0, 2.0, 3.0, 4.0, 5.0, 16.0, 17.0, 18.0, 29.0, 30.0, 31.0]);
    let (mask, (top, at), same) = vmap(x, |x| (x.gt(6.0), x.flatten().top_k(1, 0), tape.constant(7.0)));
    assert_eq!(
        (mask.count(), top.to_vec(), at.to_vec(), same.to_vec()),
        (5, vec![5.0, 11.0], vec![5, 5], vec![7.0; 2])
    );
}

#[test]
fn mistakes_are_refused_at_the_call() {
    let tape = Tape::new();
    let (x, other) = (tape.var(array![[1.0, 2.0], [3.0, 4.0]]), Tape::new());
    refused(&["vmap of [2, 2] and [3]"], || vmap((x, tape.zeros::<f64>([3])), |(x, _)| x));
    refused(&["vmap of []"], || vmap(x.sum(), |x| x));
    refused(&["no inputs"], || vmap(Vec::<V<'_>>::new(), |_| x));
    refused(&["different tapes"], || vmap((x, other.zeros::<f64>([2])), |(x, _)| x));
    refused(&["[[1]] for one example", "[[2]]"], || vmap(x, |x| x.narrow(0, 0, 1 + x.gt(3.5).count())));
    // An index that is too large for its own example must not reach into the next.
    let at = tape.constant([0_usize, 2, 0, 0]);
    refused(&["index 2 is not below 2"], || vmap((x.tile(2, 0), at), |(x, i)| x.take(i, 0)));
    assert!(message_of(|| vmap(x, |_| other.var(1.0))).contains("different tapes"));
    let noisy_if_large = |x| checkpoint([x], |[x]: [V<'_>; 1]| if x.gt(3.5).count() > 0 { x.normal_like() } else { x });
    assert!(message_of(|| vmap(x, noisy_if_large)).contains("only some examples"));
    assert_eq!(counted(x, |x| x.sum()).1, 1, "the tape is as good as before");
}

#[test]
fn a_function_that_reads_its_example_gets_each_in_turn() {
    let tape = Tape::new();
    let (x, shared) = (tape.var([2.0, -3.0, 4.0]), tape.var(1.0));
    let reads: [&dyn Fn(V<'_>) -> bool; 8] = [
        &|x| x.item() > 0.0,
        &|x| x.gt(0.0).count() == 1,
        &|x| x.to_vec()[0] > 0.0,
        &|x| x.value().sum() > 0.0,
        &|x| !x.to_string().starts_with('-'),
        &|x| Tape::new().constant(x).item() > 0.0,
        &|x| Tape::new().copy(x).item() > 0.0,
        &|x| x.abs().backward().wrt(x).item() > 0.0,
    ];
    for is_positive in reads {
        let y = vmap(x, |x| if is_positive(x) { x * x } else { -x });
        assert_eq!((y.to_vec(), y.sum().grad(x).to_vec()), (vec![4.0, 3.0, 16.0], vec![4.0, -1.0, 8.0]));
    }
    assert_eq!(vmap(x, |x| tape.scope(|inner| inner.constant(x) * 2.0)).to_vec(), [4.0, -6.0, 8.0]);
    let inner_reads = vmap(x, |a| vmap(x, |b| if a.item() > 0.0 { b } else { -b }));
    assert_eq!(inner_reads.index_axis(0, 1).to_vec(), [-2.0, 3.0, -4.0]);
    let (y, calls) = counted(x, |x| x * (shared * 2.0).item());
    assert_eq!((y.to_vec(), calls), (vec![4.0, -6.0, 8.0], 1), "what the examples share may be read");
    let (y, calls) = counted(x, |x| checkpoint([x], |[x]| if x.item() > 0.0 { x * x } else { -x }));
    assert_eq!((y.to_vec(), y.sum().grad(x).to_vec(), calls), (vec![4.0, 3.0, 16.0], vec![4.0, -1.0, 8.0], 1));
}

#[test]
fn a_variable_that_escapes_is_refused() {
    let tape = Tape::new();
    let (x, kept) = (tape.var([1.0, 2.0]), Cell::new(None));
    let y = vmap(x, |x| {
        kept.set(Some((x * 2.0, tape.normal::<f64>([]), tape.constant(2.0) * 3.0)));
        x
    });
    let (escaped, drawn, shared) = kept.get().unwrap();
    refused(&["escaped"], || escaped.item());
    refused(&["escaped"], || drawn.item());
    refused(&["escaped"], || (escaped + y).to_vec());
    refused(&["escaped"], || (escaped + y).sum().backward());
    refused(&["escaped"], || (escaped + y).sum().grad(x).to_vec());
    refused(&["escaped"], || y.sum().grad(escaped));
    refused(&["escaped"], || vmap(x, |x| x * escaped).to_vec());
    assert_eq!((shared.item(), y.to_vec()), (6.0, vec![1.0, 2.0]));
}

#[test]
fn a_gradient_inside_reaches_the_batch_and_what_that_came_from() {
    let tape = Tape::new();
    let w = tape.var(2.0);
    let all = tape.constant([1.0, 3.0]) * w;
    let (by_w, by_all) = vmap(all, |x| (x * x).grad((w, all)));
    assert_eq!((by_w.to_vec(), by_all.to_vec()), (vec![4.0, 36.0], vec![4.0, 0.0, 0.0, 12.0]));
}

#[test]
fn each_example_draws_what_it_would_in_a_loop() {
    let functions: [for<'t> fn(V<'t>, V<'t>) -> V<'t>; 5] = [
        |_, w| w.dropout(0.5),
        |x, w| w * x.normal_like() + x.uniform_like(),
        |x, w| {
            (w * x).reshape([32, 8]).attention(w.reshape([32, 8]), w.reshape([32, 8]), Attention::new().dropout(0.5))
        },
        |_, w| checkpoint([w], |[w]| w.dropout(0.5)),
        |x, w| w.custom_gradient(w, |_, _, g| g.dropout(0.5)).dot(w * x).grad(w),
    ];
    for (which, function) in functions.into_iter().enumerate() {
        let [got, want] = [true, false].map(|maps| {
            let tape = Tape::new();
            tape.set_training(true);
            tape.set_seed(3);
            let (x, w) = (tape.ones([4]), tape.var(normal(&[256], 0)));
            let (y, calls) = if maps { counted(x, |x| function(x, w)) } else { (looped(x, |x| function(x, w)), 1) };
            assert!(calls == 1 || which > 2);
            assert!((1..4).all(|i| y.index_axis(0, i).ne(y.index_axis(0, i - 1)).count() > 64));
            [y.to_array(), tape.uniform([3]).to_array(), (y.sum() * f64::from(which < 4)).grad(w).to_array()]
        });
        got.iter().zip(&want).for_each(|(got, want)| assert_close(got.view(), want.view()));
    }
    let tape = Tape::new();
    tape.set_training(true);
    let ones = tape.ones::<f64>([256]).to_var();
    let (y, gradients) = vmap(tape.ones::<f64>([4]), |_| {
        let y = ones.dropout(0.5);
        (y, y.sum().grad(ones))
    });
    assert_eq!(y.to_vec(), gradients.to_vec());
}

#[test]
fn batch_norm_mixes_no_examples_and_updates_its_statistics_for_each() {
    let mut params = Params::new(0);
    let norm = BatchNorm::<f64> { eps: 3.0, ..BatchNorm::new(&mut params, "norm", 1) };
    let tape = Tape::with_params(&params);
    let x = tape.constant(array![[[0.0], [2.0]], [[10.0], [14.0]]]);
    let (y, calls) = counted(x, |x| norm.forward(x));
    assert_eq!((y.to_vec(), calls), (vec![0.0, 1.0, 5.0, 7.0], 1));
    tape.set_training(true);
    let want = array![[[-0.5], [0.5]], [[-2.0 / 7_f64.sqrt()], [2.0 / 7_f64.sqrt()]]].into_dyn();
    assert_close(vmap(x, |x| norm.forward(x)).value(), want.view());
    assert_eq!(tape.param(norm.num_batches_tracked).item(), 2.0);
    assert!((tape.param(norm.running_mean).item() - (0.9 * 0.1 + 0.1 * 12.0)).abs() < 1e-15);
    vmap(x.narrow(0, 0, 0), |x| norm.forward(x));
    assert_eq!(tape.param(norm.num_batches_tracked).item(), 2.0);
}

#[test]
fn strong_zeros_hold_for_every_example() {
    let tape = Tape::new();
    for bad in 0..6 {
        let x = tape.var(Array1::from_shape_fn(6, |i| if i == bad { -1.0 } else { 4.0 }));
        let want = |slope: f64| (0..6).map(|i| if i == bad { 0.0 } else { slope }).collect::<Vec<_>>();
        let y = x.gt(0.0).select(x.sqrt(), 0.0);
        assert_eq!(vmap(x, |x| x.gt(0.0).select(x.sqrt(), 0.0).grad(x)).to_vec(), want(0.25));
        assert_eq!(vmap(x, |x| x.gt(0.0).select(x.sqrt(), 0.0)).sum().grad(x).to_vec(), want(0.25));
        let nested = vmap(x.reshape([3, 2]), |row| vmap(row, |x| x.gt(0.0).select(x.sqrt(), 0.0).grad(x)));
        assert_eq!(nested.to_vec(), want(0.25));
        let diagonal = |slope| Array2::from_diag(&Array1::from(want(slope))).into_dyn();
        assert_eq!((y.jacobian(x).to_array(), y.jacobian_array(x)), (diagonal(0.25), diagonal(0.25)));
        assert_eq!((y.sum().hessian(x).to_array(), y.sum().hessian_array(x)), (diagonal(-0.03125), diagonal(-0.03125)));
    }
    // Only the factors of this gradient are tested, and one of them holds the infinity.
    let (w, x) =
        (tape.var(Array2::<f64>::ones((3, 3))), tape.constant(array![[1.0, 1.0, 1.0], [f64::INFINITY, 1.0, 1.0]]));
    let each = vmap(x, |x| w.matmul(x).index_axis(0, 0).grad(w));
    assert_eq!(each.slice(s![1, .., 0]).to_vec(), [f64::INFINITY, 0.0, 0.0]);
    // The other rows of a Jacobian do not see the infinite slope of one.
    let x = tape.var([1.0, 1.0, 1.0, 0.0, 1.0]);
    assert_eq!(x.sqrt().jacobian(x).index_axis(1, 3).to_vec(), [0.0, 0.0, 0.0, f64::INFINITY, 0.0]);
    assert!(vmap(x, |x| x.square().sqrt().grad(x)).to_vec()[3].is_nan(), "that zero is not strong");
}

struct Cube;

impl CustomOp<f64> for Cube {
    fn forward(&self, x: &[ArrayViewD<'_, f64>]) -> ArrayD<f64> {
        assert_eq!(x[0].shape(), [5], "it sees one example");
        x[0].mapv(|x| x.powi(3)) + &x[1]
    }

    fn pullback(&self, x: &[ArrayViewD<'_, f64>], _: ArrayViewD<'_, f64>, g: ArrayViewD<'_, f64>) -> Vec<ArrayD<f64>> {
        vec![x[0].mapv(|x| 3.0 * x * x) * &g, g.to_owned()]
    }
}

#[test]
fn users_ops_see_one_example() {
    let tape = Tape::new();
    let (x, w) = (tape.var(normal(&[3, 5], 0)), tape.var(normal(&[5], 1)));
    let functions: [for<'t> fn(V<'t>, V<'t>) -> V<'t>; 3] = [
        |x, w| custom(Cube, &[x, w]),
        |x, w| x.custom_gradient(x, |_, _, g| g / g.norm()) * w,
        |x, w| x.custom_gradient(x, |_, _, g| g * g.sum().item()) * w,
    ];
    for function in functions {
        let ((got, calls), want) = (counted(x, |x| function(x, w).sin()), looped(x, |x| function(x, w).sin()));
        assert_eq!(calls, 1);
        assert_close(got.value(), want.value());
        for by in [x, w] {
            assert_close(got.sum().backward().wrt(by), want.sum().backward().wrt(by));
            assert_close(got.sum().grad(by).value(), want.sum().grad(by).value());
        }
        let inside = |x| function(x, w).sin().sum().grad(x);
        assert_close(vmap(x, inside).value(), looped(x, inside).value());
        let first = x.index_axis(0, 0);
        let y = function(first, w);
        let rows = looped(tape.eye(5), |unit| y.vjp(first, unit));
        assert_close(y.jacobian(first).value(), rows.value());
        assert_close(y.jacobian_array(first).view(), rows.value());
    }
}

#[test]
fn checkpoints_take_masks_and_indices_and_scopes_give_several_values() {
    let tape = Tape::new();
    let (x, at) = (tape.var(array![[1.0, -2.0], [3.0, 4.0]]), tape.constant([1_usize, 0]));
    fn picked<'t>(x: V<'t>, at: Indices<'t>) -> V<'t> {
        checkpoint((x, x.gt(0.0), at), |(x, mask, at)| mask.select(x * x, x).take(at, 0))
    }
    assert_eq!(picked(x, at).sum().backward().wrt(x), array![[2.0, 1.0], [6.0, 8.0]].into_dyn());
    let y = vmap((x, at), |(x, at)| picked(x, at));
    assert_eq!((y.to_vec(), y.sum().grad(x).to_vec()), (vec![-2.0, 9.0], vec![0.0, 1.0, 6.0, 0.0]));
    let before = tape.len();
    let [sum, greatest] = tape.scope_many(|inner| [(inner.constant(x) * 2.0).sum(), inner.constant(x).max()]);
    assert_eq!((sum.item(), greatest.item(), sum.is_constant(), tape.len()), (12.0, 4.0, true, before + 2));
}

#[test]
fn jacobians_and_hessians_by_several_variables() {
    let tape = Tape::new();
    let (a, b) = (tape.var([1.0_f64, 2.0]), tape.var(3.0_f64));
    let y = (a.square() * b).sum() + b.powi(3);
    let ((aa, ab), (ba, bb)) = y.hessian((a, b));
    assert_eq!([aa.to_vec(), ab.to_vec(), ba.to_vec()], [vec![6.0, 0.0, 0.0, 6.0], vec![2.0, 4.0], vec![2.0, 4.0]]);
    let (tall, before) = ((a * b).tile(3, 0), tape.len());
    let [[_, by_b], [_, twice_by_b]] = y.hessian_array([a, b]);
    let (tall_by_a, tall_by_b) = tall.jacobian_array((a, b));
    assert_eq!(tape.len(), before);
    assert_eq!((by_b, twice_by_b.item(), bb.item()), (ab.to_array(), 18.0, 18.0));
    assert_eq!((tall_by_a, tall_by_b), ((tape.eye::<f64>(2) * b).tile(3, 0).to_array(), a.tile(3, 0).to_array()));
    assert_eq!(tall.jacobian((a, b)).1.to_vec(), a.tile(3, 0).to_vec());
    assert_eq!(a.narrow(0, 0, 0).jacobian_array(a).shape(), [0, 2]);
    refused(&["constant"], || tall.jacobian_array(a.detach()));
    refused(&["hessian of [6]"], || tall.hessian(a));
}

/// A network with a checkpoint and dropout, whose Jacobian takes several chunks in either direction.
#[test]
fn a_large_jacobian_takes_little_more_memory_than_its_result() {
    let mut params = Params::new(0);
    let (first, second) = (Linear::<f64>::new(&mut params, "a", 40, 3000), Linear::new(&mut params, "b", 3000, 40));
    for repeats in [1, 2] {
        let tape = Tape::with_params(&params);
        tape.set_training(true);
        let x = tape.var(normal(&[4, 40], 0));
        let hidden = first.forward(x).tanh().dropout(0.2);
        let y = if repeats == 1 {
            checkpoint([hidden], move |[h]| second.forward(h))
        } else {
            second.forward(hidden).tile(2, 0)
        };
        let (bias, mut got) = (tape.param(second.bias.unwrap()), None);
        let peak = usage_of(|| got = Some(y.jacobian_array([x, bias]))).peak;
        let (got, recorded) = (got.unwrap(), y.jacobian([x, bias]));
        assert!(peak < 50 << 20, "{peak} bytes");
        for (got, (recorded, by)) in got.iter().zip(recorded.into_iter().zip([x, bias])) {
            assert_close(got.view(), recorded.value());
            for (i, j) in [(0, 0), (1, 17), (2, 39), (3, 39)] {
                assert_close(recorded.slice(s![i, j]).value(), y.slice(s![i, j]).backward().wrt(by));
            }
        }
    }
}

fn assert_same_gradients(params: &Params, names: &[&str], got: &[Grads], want: &[Grads]) {
    for (got, want) in got.iter().zip(want) {
        for param in names.iter().map(|name| params.find::<f64>(name).unwrap()) {
            assert_eq!(got.get(param).is_some(), want.get(param).is_some());
            got.get(param).zip(want.get(param)).inspect(|(got, want)| assert_close(got.view(), want.view()));
        }
    }
}

type Tagger = (Embedding<f64>, Lstm<f64>, BatchNorm<f64>, Linear<f64>);

/// Variant 1 updates buffers, and variant 2 branches on the sample.
fn loss_of<'t>((embed, lstm, norm, head): &Tagger, variant: usize, tokens: Indices<'t>) -> V<'t> {
    let h = lstm.forward(embed.forward(tokens).unsqueeze(1)).squeeze(1);
    let is_normalised = variant == 1 || (variant == 2 && tokens.to_vec()[0] % 2 == 1);
    head.forward(if is_normalised { norm.forward(h) } else { h }).cross_entropy([0, 1, 2])
}

#[test]
fn per_sample_gradients_in_batches_are_those_of_single_passes() {
    let mut params = Params::new(0);
    let (embed, lstm) = (Embedding::<f64>::new(&mut params, "embed", 9000, 8), Lstm::new(&mut params, "lstm", 8, 8));
    let (norm, head) = (BatchNorm::new(&mut params, "norm", 8), Linear::new(&mut params, "head", 8, 3));
    let (model, unused) = ((embed, lstm, norm, head), params.zeros::<f64>("unused", &[1]));
    let (count, names) = (40, ["embed.weight", "lstm.weight_hh_l0", "norm.weight", "head.bias", "unused"]);
    let tokens = Array2::from_shape_fn((count, 3), |(i, j)| i * 7 + j % 2);
    let (mut each, calls) = (vec![Grads::new(); count], Cell::new(0));
    for variant in 0..3 {
        let want = Grads::per_sample(&params, count, |tape, i| loss_of(&model, variant, tape.constant(tokens.row(i))));
        calls.set(0);
        Grads::per_sample_into(&mut each, &params, |tape, i| {
            calls.set(calls.get() + 1);
            tape.param(unused);
            loss_of(&model, variant, tape.constant(&tokens).take(i, 0))
        })
        .unwrap();
        assert!(if variant == 0 { (2..5).contains(&calls.get()) } else { calls.get() > count }, "{}", calls.get());
        assert_same_gradients(&params, &names, &each, &want.unwrap());
    }
}

#[test]
fn per_sample_gradients_keep_strong_zeros_and_report_what_is_not_finite() {
    let mut params = Params::new(0);
    let w = params.add("w", &array![1.0_f64]);
    let (x, mut each) = ([4.0, 4.0, 4.0, -1.0, 4.0], vec![Grads::new(); 5]);
    Grads::per_sample_into(&mut each, &params, |tape, i| {
        let z = tape.param(w) * tape.constant(x).take(i, 0);
        z.gt(0.0).select(z.sqrt(), 0.0)
    })
    .unwrap();
    assert_eq!(each.iter().map(|one| one.get(w).unwrap().item()).collect::<Vec<_>>(), [1.0, 1.0, 1.0, 0.0, 1.0]);
    let error = Grads::per_sample_into(&mut each, &params, |tape, i| tape.param(w) + tape.constant(x).take(i, 0).ln());
    assert_eq!(error.unwrap_err().op, Some("log"));
}

#[test]
fn the_checker_and_the_inspector_see_through_it() {
    gradcheck(|x: V<'_>| vmap(x, |row| (row.sin() * row.sum()).square().sum().grad(row)), normal(&[3, 4], 0))
        .assert_passed();
    let tape = Tape::new();
    let (y, line) = (vmap(tape.var([1.0, -1.0]), |x| x.ln()).sum(), line!());
    let found = first_not_finite(y).unwrap();
    assert_eq!((found.op, found.line.unwrap().line(), found.element.unwrap().index), (Some("log"), line, vec![1]));
}

/// Compares the values, and the gradients by `x` and `shared` outside and inside the map, with those of a loop.
#[track_caller]
fn assert_as_looped<'t>(x: V<'t>, shared: V<'t>, function: impl Fn(V<'t>) -> V<'t>) {
    let inside = |x| {
        let (y, z) = (function(x), function(x).sin());
        concat(&[y, y.sum().grad(shared), z.sum().grad(shared), z.sum().grad(x)].map(Var::flatten), 0)
    };
    let ((got, calls), want) = (counted(x, inside), looped(x, inside));
    assert_eq!(calls, 1);
    assert_close(got.value(), want.value());
    let [got, want] = [vmap(x, &function), looped(x, &function)].map(|y| y.sin().sum().backward());
    [x, shared].into_iter().for_each(|by| assert_close(got.wrt(by), want.wrt(by)));
}

#[test]
fn attention_under_masks_and_biases_of_each_example() {
    let tape = Tape::new();
    let (x, w) = (tape.var(normal(&[3, 5, 5], 0)), tape.var(normal(&[2, 5, 4], 1)));
    let (how, bias) = (Attention::new().heads(2), tape.var(normal(&[5, 5], 2)));
    assert_as_looped(x, w, |x| w.attention(w, w, how.bias(x)));
    assert_as_looped(x, w, |x| (w * x.sum()).attention(w, w, how.allow(x.gt(-0.5))));
    assert_as_looped(x, bias, |x| (w * x.mean()).attention(w, w, how.bias(bias)));
    // Only the first example hides the value that is NaN.
    let values = tape.constant([1.0, f64::NAN]).reshape([2, 1]).broadcast([2, 2]);
    let masks = tape.constant(array![[[true, false]], [[true, true]]]);
    let y = vmap(masks, |mask| tape.ones([1, 2]).attention(tape.ones([2, 2]), values, how.allow(mask)));
    assert_eq!(y.is_nan().to_vec(), [false, false, true, true]);
}

#[test]
fn convolutions_whose_channels_lie_last() {
    let tape = Tape::new();
    let (x, w) = (tape.var(normal(&[3, 2, 32, 4, 4], 0)), tape.var(normal(&[32, 32, 3, 3], 1)) * 0.02);
    assert_as_looped(x, w, |x| x.conv2d(w, None, ConvOptions::new().padding(1)));
    assert_as_looped(x, w, |x| x.conv2d(w * x.mean(), None, ConvOptions::new()).max_pool2d(2));
}

#[test]
fn a_second_result_alone_and_a_pullback_that_reads_its_result() {
    let tape = Tape::new();
    let (x, w) = (tape.var(normal(&[3, 4], 0)), tape.var(normal(&[4], 1)));
    assert_as_looped(x, w, |x| (x * w).sin_cos().0);
    assert_as_looped(x, w, |x| x.custom_gradient(x.exp(), |_, y, g| g * y) * w);
}

#[test]
fn products_of_two_batches_keep_mixed_precision() {
    let tape = Tape::new();
    tape.set_mixed_precision(true);
    let third = tape.ones::<f32>([3, 20, 20]) / 3.0;
    let rounded = bf16::from_f32(1.0 / 3.0).to_f32();
    assert!(vmap(third, |x| x.matmul(x)).value().iter().all(|&sum| sum == 20.0 * rounded * rounded));
}

#[test]
fn the_tape_is_left_as_a_loop_leaves_it() {
    let [got, want] = [true, false].map(|maps| {
        let tape = Tape::new();
        tape.set_seed(1);
        let (x, w) = (tape.ones::<f64>([4]), tape.var(normal(&[8], 0)));
        let [ruled, switching]: [fn(V<'_>) -> V<'_>; 2] = [
            |x| x.custom_gradient(x, |_, _, g| g),
            |x| {
                let y = x * f64::from(x.tape().is_training());
                x.tape().set_training(true);
                y
            },
        ];
        let [_, y] = [ruled, switching].map(|function| if maps { vmap(x, function) } else { looped(x, function) });
        (y.to_vec(), w.custom_gradient(w, |_, _, g| g.normal_like()).sum().grad(w).to_vec())
    });
    assert_eq!(got, want);
}

#[test]
fn a_shared_table_is_not_copied_for_each_example() {
    let tape = Tape::new();
    let (table, tokens) = (tape.ones::<f32>([1024, 64]), tape.constant(Vec::from_iter(0..256_usize)));
    assert!(usage_of(|| _ = vmap(tokens, |token| table.take(token, 0)).realize()).peak < 2 << 20);
}

#[test]
fn rows_that_are_too_large_for_a_chunk_are_taken_one_by_one() {
    let tape = Tape::new();
    let x = tape.var([1.0, 2.0, 3.0, 4.0]);
    let y = x.broadcast([600_000, 4]).square().sum_over(0);
    assert_eq!(y.jacobian_array(x), Array2::from_diag(&array![1.2e6, 2.4e6, 3.6e6, 4.8e6]).into_dyn());
}

#[test]
fn the_number_of_a_sample_may_pick_from_anything() {
    let mut params = Params::new(0);
    let (w, mut each) = (params.add("w", &array![1.0]), vec![Grads::new(); 5]);
    let data = Array2::from_shape_fn([5, 5], |(i, j)| (10 * i + j) as f64);
    Grads::per_sample_into(&mut each, &params, |tape, i| tape.param(w) * tape.constant(&data).take(i, 0).take(i, 0))
        .unwrap();
    assert_eq!(Vec::from_iter(each.iter().map(|grads| grads.get(w).unwrap().item())), [0.0, 11.0, 22.0, 33.0, 44.0]);
    let too_few =
        || Grads::per_sample_into(&mut each, &params, |tape, i| tape.param(w) * tape.ones::<f64>([4]).take(i, 0));
    assert!(message_of(too_few).contains("index 4 is not below 4"));
}
