//! `vmap` gives what a loop gives: for each entry of the table, and for random programs.

use std::cell::Cell;

use wengert::DType;
use wengert::prelude::*;

use crate::judge::{Trial, assert_close, each_trial, enter, laid_out, noise, read, weighed};
use crate::table::Tensor;

type Function<'a, 't> = &'a dyn Fn(&[Tensor<'t>]) -> Vec<Tensor<'t>>;
/// Maps a function over the inputs whose bits are set.
type Mapper = for<'t> fn(u32, &[Tensor<'t>], Function<'_, 't>) -> Vec<Tensor<'t>>;

fn is_set(bits: u32, i: usize) -> bool {
    bits >> i & 1 == 1
}

fn looped<'t>(mapped: u32, x: &[Tensor<'t>], function: Function<'_, 't>) -> Vec<Tensor<'t>> {
    let example = |e| (0..x.len()).map(|i| if is_set(mapped, i) { x[i].index_axis(0, e) } else { x[i] }).collect();
    let size = x[mapped.trailing_zeros() as usize].shape()[0];
    let each: Vec<_> = (0..size).map(example).map(|own: Vec<_>| function(&own)).collect();
    (0..each[0].len()).map(|i| stack(&each.iter().map(|results| results[i]).collect::<Vec<_>>(), 0)).collect()
}

fn vmapped<'t>(mapped: u32, x: &[Tensor<'t>], function: Function<'_, 't>) -> Vec<Tensor<'t>> {
    let batches: Vec<_> = (0..x.len()).filter(|&i| is_set(mapped, i)).map(|i| x[i]).collect();
    vmap(batches, |own| {
        let mut own = own.into_iter();
        function(&(0..x.len()).map(|i| if is_set(mapped, i) { own.next().unwrap() } else { x[i] }).collect::<Vec<_>>())
    })
}

/// All the inputs, and each alone.
fn choices(inputs: usize) -> impl Iterator<Item = u32> {
    (0..inputs).filter(move |_| inputs > 1).map(|i| 1 << i).chain([!0])
}

/// The trial's inputs, with a leading axis for each of the `maps` that has the input's bit set.
fn batches<'t>(trial: &Trial<'_>, tape: &'t Tape<'_>, maps: &[(u32, usize)]) -> Vec<Tensor<'t>> {
    let mut random = trial.random.branch(3);
    let batch = |(i, &dtype): (usize, &DType)| {
        let leading = maps.iter().filter(|(mapped, _)| is_set(*mapped, i)).map(|&(_, size)| size);
        let shape: Vec<_> = leading.chain(trial.inputs[i].shape().iter().copied()).collect();
        enter(tape, &trial.case.sample(&shape, dtype.is_complex(), &mut random), dtype)
    };
    trial.dtypes.iter().enumerate().map(batch).collect()
}

/// A number that is not linear in `y`.
fn loss_of(y: Tensor<'_>) -> Tensor<'_> {
    weighed(y + y.square() * 0.125, &noise(y.shape(), y.dtype(), &mut Random::new(5)))
}

fn assert_all_close(what: &str, got: &[Tensor<'_>], want: &[Tensor<'_>], tolerance: f64) {
    assert_eq!(got.len(), want.len());
    for (i, (&got, &want)) in got.iter().zip(want).enumerate() {
        assert_eq!(got.dtype(), want.dtype(), "{what}, output {i}");
        assert_close(&format!("{what}, output {i}"), &read(got), &read(want), tolerance);
    }
}

/// Compares `work` under `vmap` and under a loop. It gets the op, which `vmap` must call only once.
fn compare<'t>(
    trial: &Trial<'_>,
    tolerance: f64,
    work: impl Fn(Mapper, &dyn Fn(&[Tensor<'t>]) -> Tensor<'t>) -> Vec<Tensor<'t>>,
) {
    let calls = Cell::new(0);
    let got = work(vmapped, &|x| {
        calls.set(calls.get() + 1);
        (trial.case.op)(x)
    });
    let want = work(looped, &trial.case.op);
    // The entry for dropout sets the tape's seed.
    let must_loop = trial.case.name == "dropout" || want.iter().any(|y| y.is_nan().count() > 0);
    assert!(calls.get() == 1 || must_loop, "it fell back to a loop");
    assert_all_close("vmap", &got, &want, tolerance);
}

#[test]
fn values_and_derivatives_outside() {
    each_trial(|trial| {
        for mapped in choices(trial.inputs.len()) {
            let tape = trial.tape();
            let x = batches(&trial, &tape, &[(mapped, 3)]);
            compare(&trial, 1e-12, |map, op| {
                let y = map(mapped, &x, &|own| vec![op(own)])[0];
                let (loss, in_place) = (loss_of(y), loss_of(y).backward());
                let pushed = y.jvp(x[0], enter(&tape, &trial.noise_like(x[0], 1), x[0].dtype()));
                [vec![y, pushed], loss.grad(&x[..]), x.iter().map(|&x| in_place.of(x)).collect()].concat()
            });
        }
    });
}

#[test]
fn derivatives_inside() {
    each_trial(|trial| {
        for mapped in choices(trial.inputs.len()) {
            let tape = trial.tape();
            let x = batches(&trial, &tape, &[(mapped, 2)]);
            compare(&trial, 1e-11, |map, op| {
                let each = map(mapped, &x, &|own| {
                    let y = op(own);
                    let first = loss_of(y).grad(own);
                    let pushed = y.jvp(own[0], first[0]);
                    [loss_of(first[0]).grad(own), first, vec![pushed]].concat()
                });
                let outside = loss_of(each[x.len()]).backward();
                each.into_iter().chain(x.iter().map(|&x| outside.of(x))).collect()
            });
        }
    });
}

#[test]
fn nested() {
    each_trial(|trial| {
        let count = trial.inputs.len();
        for (outer, inner) in [(!0, !0), (1, 1 << (count - 1)), (1 << (count - 1), 1)].into_iter().take(count * 2 - 1) {
            let tape = trial.tape();
            let x = batches(&trial, &tape, &[(outer, 2), (inner, 3)]);
            compare(&trial, 1e-12, |map, op| {
                map(outer, &x, &|middle| {
                    let each = map(inner, middle, &|own| {
                        let y = op(own);
                        vec![y, loss_of(y).grad(own[count - 1])]
                    });
                    vec![each[0], each[1], loss_of(each[0]).grad(middle[0])]
                })
            });
        }
    });
}

#[test]
fn strided_and_narrow_batches() {
    each_trial(|trial| {
        for (layout, dtype, tolerance) in [(0, DType::F32, 1e-5), (1, DType::F16, 4e-3), (2, DType::BF16, 4e-2)] {
            let tape = trial.tape();
            let narrow = |x: Tensor<'_>| if x.dtype().is_complex() { dtype.complex() } else { dtype };
            let x: Vec<_> = batches(&trial, &tape, &[(!0, 2)]).into_iter().map(|x| x.cast_to(narrow(x))).collect();
            let x: Vec<_> = x.into_iter().map(|x| laid_out(x, layout)).collect();
            compare(&trial, tolerance, |map, op| {
                map(!0, &x, &|own| {
                    let y = op(own);
                    vec![y, y.vjp(own[0], enter(&tape, &trial.noise_like(y, 0), y.dtype()).detach())]
                })
            });
        }
    });
}

#[test]
fn no_examples() {
    each_trial(|trial| {
        let tape = trial.tape();
        let x = batches(&trial, &tape, &[(1, 0)]);
        let y = vmapped(1, &x, &|own| vec![(trial.case.op)(own)])[0];
        assert_eq!(y.shape(), [&[0], (trial.case.reference)(&trial.inputs).shape()].concat());
        // Here the cotangent meets the slope in a user's own product.
        if !trial.case.name.starts_with("custom_") {
            assert!(loss_of(y).grad(&x[..]).into_iter().all(|gradient| gradient.ne(0.0).count() == 0));
        }
    });
}

/// Each row of a Jacobian is one sweep from a constant with a single 1.
#[test]
fn jacobians() {
    each_trial(|trial| {
        let tape = trial.tape();
        let x = batches(&trial, &tape, &[]);
        let y = (trial.case.op)(&x).real();
        let (all, mut random) = (y.jacobian(&x[..]), trial.random.branch(4));
        for row in (0..y.len().min(3)).map(|_| random.below(y.len())) {
            let seed = tape.constant(row).one_hot::<f64>(y.len()).reshape(y.shape()).dynamic();
            let got: Vec<_> = all
                .iter()
                .zip(&x)
                .map(|(all, x)| all.reshape([y.len(), x.len()]).index_axis(0, row).reshape(x.shape()))
                .collect();
            assert_all_close("a row", &got, &y.vjp(&x[..], seed), 1e-12);
        }
        if let [x] = x[..]
            && x.dtype() == DType::F64
        {
            let array = y.jacobian_array(x.cast::<f64>());
            assert_close("the array", &array.mapv(Complex::from), &read(all[0]), 1e-12);
        }
    });
}

/// Some random ops on 4 by 4 matrices, each of which may use any earlier result.
fn program<'t>(seed: u64, depth: usize, map: Mapper, inputs: &[Tensor<'t>]) -> Tensor<'t> {
    let (mut random, mut known) = (Random::new(seed), inputs.to_vec());
    for _ in 0..6 {
        let (a, b) = (known[known.len() - 1], known[random.below(known.len())]);
        let (a, b) = if random.below(2) == 0 { (a, b) } else { (b, a) };
        let (axis, at, inner) = (random.below(2) as isize, random.below(4), random.below(1 << 20) as u64);
        let y = match random.below(if depth > 0 { 20 } else { 14 }) {
            0 => a * b.sin(),
            1 => a.matmul(b.t()) * 0.3,
            2 => a.index_axis(axis, at).outer(b.diagonal()),
            3 => a.softmax(axis) + b.mean_over(axis),
            4 => a.gather(b.argsort(axis), axis),
            5 => a.take(b.argmax(axis), 1 - axis),
            6 => a.index_add(b.argmin(axis), b, 0),
            7 => concat(&[a.narrow(axis, 0, at), b.flip(0).narrow(axis, at, 4 - at)], axis),
            8 => a.linear_then(b, b.index_axis(0, at), Tanh),
            9 => (a + b.cumsum(axis)).layer_norm(b.index_axis(1, at), None, 1.0),
            10 => a.dropout(0.3) + b,
            11 => a + b * a.tape().normal::<f64>([4]).dynamic(),
            12 => a.gt(b).select(a, b * 0.5),
            13 => a
                .reshape([1, 4, 4])
                .conv1d(b.reshape([4, 2, 2]), None, ConvOptions::new().groups(2))
                .pad([[0, 1]])
                .squeeze(0),
            14 => {
                let own = a.to_var();
                program(inner, depth - 1, map, &[b, own]).sin().sum().grad(own)
            }
            15 => {
                let own = a.to_var();
                program(inner, depth - 1, map, &[b, own]).jvp(own, b)
            }
            16 => checkpoint((a, b), |(a, b)| (a * b).cos() + a),
            17 => a.custom_gradient(a.detach().sin(), |x, _, g| g * x.cos()) * b,
            18 => {
                let own = a.index_axis(0, at).to_var();
                (b.matmul(own.sin()) * own).jacobian(own) + own.dot(b.matmul(own)).cos().hessian(own)
            }
            _ => {
                let each = map(1, &[stack(&[a, b], 0), b], &|own| vec![program(inner, depth - 1, map, own)]);
                each[0].sum_over(0)
            }
        };
        known.push(y.tanh());
    }
    known[known.len() - 1]
}

#[test]
fn random_programs() {
    for seed in 0..300 {
        let [(got, calls), (want, _)] = [vmapped as Mapper, looped].map(|map| {
            let (tape, mut random, calls) = (Tape::new(), Random::new(seed), Cell::new(0));
            tape.set_seed(seed);
            tape.set_training(true);
            let mut normal =
                |shape: &[usize]| tape.var(ArrayD::from_shape_simple_fn(shape, || random.normal())).dynamic();
            let x = [normal(&[4, 4]), normal(&[3, 4, 4]), normal(&[3, 4, 4])];
            let y = map(0b110, &x, &|own| {
                calls.set(calls.get() + 1);
                vec![program(seed, 2, map, own)]
            })[0];
            let gradients = loss_of(y).backward();
            let next = tape.uniform::<f64>([2]).dynamic();
            ([y, next, gradients.of(x[0]), gradients.of(x[1]), gradients.of(x[2])].map(read), calls.get())
        });
        assert_eq!(calls, 1, "program {seed} fell back to a loop");
        for (got, want) in got.iter().zip(&want) {
            assert_close(&format!("program {seed}"), got, want, 1e-10);
        }
    }
}
