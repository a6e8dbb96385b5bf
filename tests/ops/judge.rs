//! What every entry of the table is put through, on the CPU and on the plain device.

use std::panic::catch_unwind;
use std::sync::Arc;

use wengert::ndarray::{IxDyn, Slice};
use wengert::prelude::*;
use wengert::{DType, Isa};

use crate::plain_device::PlainDevice;
use crate::table::{self, Case, Tensor, Values};
pub use crate::tensors::{assert_close, enter, gradients, inner, laid_out, noise, read, weighed};

/// Checks a slope along `direction` against a central difference of `function`.
#[track_caller]
pub fn assert_slope(what: &str, slope: f64, at: &Values, direction: &Values, function: impl Fn(Values) -> f64) {
    const STEP: f64 = 1e-6;
    let [ahead, behind] = [STEP, -STEP].map(|step| function(at + direction * Complex::from(step)));
    let (difference, scale) = ((ahead - behind) / (2.0 * STEP), 1.0 + slope.abs() + 0.01 * ahead.abs());
    assert!((slope - difference).abs() <= 1e-6 * scale, "{what}: slope {slope}, but differences give {difference}");
}

/// One case at one point.
pub struct Trial<'a> {
    pub case: &'a Case,
    pub inputs: Vec<Values>,
    pub dtypes: Vec<DType>,
    pub random: Random,
    pub on_cpu: bool,
}

impl Trial<'_> {
    pub fn tape<'env>(&self) -> Tape<'env> {
        if self.on_cpu { Tape::new() } else { Tape::on(&Device::of(Arc::new(PlainDevice::default()))) }
    }

    fn record<'t>(&self, tape: &'t Tape<'_>, inputs: &[Values]) -> (Vec<Tensor<'t>>, Tensor<'t>) {
        let x: Vec<_> = inputs.iter().zip(&self.dtypes).map(|(x, &dtype)| enter(tape, x, dtype)).collect();
        let y = (self.case.op)(&x);
        (x, y)
    }

    pub fn noise_like(&self, x: Tensor<'_>, stream: usize) -> Values {
        noise(x.shape(), x.dtype(), &mut self.random.branch(stream as u64))
    }

    /// The value and then the gradients.
    fn outcome(&self) -> Vec<Values> {
        let tape = self.tape();
        let (x, y) = self.record(&tape, &self.inputs);
        [vec![read(y)], gradients(weighed(y, &self.noise_like(y, 0)), &x)].concat()
    }

    fn with(&self, which: usize, value: Values) -> Vec<Values> {
        let mut inputs = self.inputs.clone();
        inputs[which] = value;
        inputs
    }
}

/// Runs `test` on each device, case and set of shapes: on real inputs, on complex ones, and with only one of them complex.
pub fn each_trial(test: fn(Trial<'_>)) {
    let mut failed = Vec::new();
    for case in &table::all() {
        for (seed, shapes) in case.shapes.iter().enumerate() {
            let mixes: &[u32] = match (case.complex, shapes.len()) {
                (false, _) => &[0],
                (true, 1) => &[0, 1],
                (true, _) => &[0, 1, 2, !0],
            };
            for (mix, on_cpu) in mixes.iter().flat_map(|mix| [(mix, true), (mix, false)]) {
                let mut random = Random::new(seed as u64);
                let dtypes: Vec<_> =
                    (0..shapes.len()).map(|i| [DType::F64, DType::C64][(mix >> i & 1) as usize]).collect();
                let inputs =
                    shapes.iter().zip(&dtypes).map(|(s, t)| case.sample(s, t.is_complex(), &mut random)).collect();
                let device = if on_cpu { "the CPU" } else { "the plain device" };
                let label = format!("{} of {shapes:?} in {dtypes:?} on {device}", case.name);
                if catch_unwind(|| test(Trial { case, inputs, dtypes, random, on_cpu })).is_err() {
                    eprintln!("    in {label}");
                    failed.push(label);
                }
            }
        }
    }
    assert!(failed.is_empty(), "failed: {failed:#?}");
}

#[test]
fn value() {
    each_trial(|trial| assert_close("value", &trial.outcome()[0], &(trial.case.reference)(&trial.inputs), 1e-13));
}

#[test]
fn gradient() {
    each_trial(|trial| {
        let tape = trial.tape();
        let (x, y) = trial.record(&tape, &trial.inputs);
        let g = trial.noise_like(y, 0);
        for (i, gradient) in gradients(weighed(y, &g), &x).iter().enumerate() {
            assert!(x[i].dtype().is_complex() || gradient.iter().all(|z| z.im == 0.0));
            let direction = trial.noise_like(x[i], 1 + i);
            let reference = |moved| inner(&g, &(trial.case.reference)(&trial.with(i, moved)));
            assert_slope("gradient", inner(gradient, &direction), &trial.inputs[i], &direction, reference);
            let pushed = y.jvp(x[i], tape.copy(&direction).cast_to(x[i].dtype()));
            assert_slope("jvp", inner(&g, &read(pushed)), &trial.inputs[i], &direction, reference);
        }
    });
}

/// A pullback must add to a gradient that is there, and leave one that a later pullback can add to.
#[test]
fn accumulation() {
    each_trial(|trial| {
        let tape = trial.tape();
        let (x, first) = trial.record(&tape, &trial.inputs);
        let g = trial.noise_like(first, 0);
        let twice = weighed(first, &g) + weighed((trial.case.op)(&x), &g);
        let recorded = twice.grad(&x[..]);
        for ((got, recorded), once) in gradients(twice, &x).iter().zip(recorded).zip(&trial.outcome()[1..]) {
            assert_close("in place", got, &(once + once), 1e-13);
            assert_close("recorded", &read(recorded), &(once + once), 1e-13);
        }
    });
}

/// The same for the ops of a recorded pullback, whose transpose is the pushforward.
#[test]
fn accumulation_at_second_order() {
    each_trial(|trial| {
        let tape = trial.tape();
        let (x, y) = trial.record(&tape, &trial.inputs);
        let g = enter(&tape, &trial.noise_like(y, 0), y.dtype());
        for (i, &x) in x.iter().enumerate() {
            let direction = trial.noise_like(x, 1 + i);
            let twice = weighed(y.vjp(x, g), &direction) + weighed(y.vjp(x, g), &direction);
            let once = read(y.jvp(x, enter(&tape, &direction, x.dtype())));
            assert_close("by the cotangent", &gradients(twice, &[g])[0], &(&once + &once), 1e-13);
        }
    });
}

/// A pullback must leave alone the inputs that are constant, or that come before all that the sweep is asked for.
#[test]
fn each_input_alone() {
    each_trial(|trial| {
        let all = trial.outcome();
        for (i, frozen) in (0..trial.inputs.len()).flat_map(|i| [(i, false), (i, true)]) {
            let tape = trial.tape();
            let (leaves, _) = trial.record(&tape, &trial.inputs);
            let mut x: Vec<_> = leaves.iter().map(|&x| if frozen { x.detach() } else { x }).collect();
            x[i] = leaves[i].to_var();
            let y = (trial.case.op)(&x);
            let loss = weighed(y, &trial.noise_like(y, 0));
            for got in [loss.backward().of(leaves[i]), loss.backward().of(x[i]), loss.grad(x[i])] {
                assert_close(&format!("input {i}"), &read(got), &all[1 + i], 1e-13);
            }
        }
    });
}

/// A result that nothing uses gives no gradient, even where its slope is infinite or NaN.
#[test]
fn strong_zero() {
    each_trial(|trial| {
        // Here the cotangent meets the slope in a user's own product.
        if trial.case.name.starts_with("custom_") || trial.case.name == "implicit_fixed_point" {
            return;
        }
        for bad in [f64::INFINITY, f64::NAN] {
            let mut inputs = trial.inputs.clone();
            inputs.iter_mut().flat_map(|x| x.iter_mut().step_by(4)).for_each(|z| z.re = bad);
            let tape = trial.tape();
            let (x, y) = trial.record(&tape, &inputs);
            let g = enter(&tape, &Values::zeros(y.shape()), y.dtype()).detach();
            for &x in &x {
                assert_close("in place", &read(y.backward_with(g).of(x)), &Values::zeros(x.shape()), 0.0);
                assert_close("recorded", &read(y.vjp(x, g)), &Values::zeros(x.shape()), 0.0);
            }
        }
    });
}

#[test]
fn second_and_third_order() {
    /// The directional derivative of this order of a loss that is not linear in the result, and its gradients.
    fn derivative(trial: &Trial<'_>, inputs: &[Values], order: usize) -> (f64, Vec<Values>) {
        let tape = trial.tape();
        let (x, y) = trial.record(&tape, inputs);
        let mut loss = weighed(y + y.square() * 0.125, &trial.noise_like(y, 0));
        for round in 0..order {
            let parts = loss.grad(&x[..]).into_iter().enumerate();
            loss = add_n(
                &parts.map(|(i, part)| weighed(part, &trial.noise_like(part, 10 * round + i))).collect::<Vec<_>>(),
            );
        }
        (loss.cast::<f64>().item(), gradients(loss, &x))
    }
    each_trial(|trial| {
        for order in 1..=2 {
            for (i, gradient) in derivative(&trial, &trial.inputs, order).1.iter().enumerate() {
                let direction = noise(gradient.shape(), trial.dtypes[i], &mut trial.random.branch(99));
                let lower = |moved| derivative(&trial, &trial.with(i, moved), order).0;
                assert_slope(
                    &format!("order {}", order + 1),
                    inner(gradient, &direction),
                    &trial.inputs[i],
                    &direction,
                    lower,
                );
            }
        }
    });
}

#[test]
fn strided() {
    each_trial(|mut trial| {
        for layout in 0..4 {
            // The last layout is a broadcast: every position along the first axis is the same memory.
            let first = |x: &Values| {
                x.slice_each_axis(|axis| Slice::from(..if axis.axis.0 == 0 { axis.len.min(1) } else { axis.len }))
                    .to_owned()
            };
            let stored = |x: &Values| {
                if layout == 3 { first(x).broadcast(IxDyn(x.shape())).unwrap().to_owned() } else { x.clone() }
            };
            trial.inputs = trial.inputs.iter().map(stored).collect();
            let tape = trial.tape();
            let lay = |x: &Values, dtype| match layout {
                3 => enter(&tape, &first(x), dtype).broadcast(x.shape()).detach().to_var(),
                _ => laid_out(enter(&tape, x, dtype), layout).detach().to_var(),
            };
            let (plain_x, plain_y) = trial.record(&tape, &trial.inputs);
            let x: Vec<_> = trial.inputs.iter().zip(&trial.dtypes).map(|(x, &dtype)| lay(x, dtype)).collect();
            let (y, g) = ((trial.case.op)(&x), stored(&trial.noise_like(plain_y, 0)));
            assert_close("value", &read(y), &read(plain_y), 1e-13);
            let (in_place, recorded) = (y.backward_with(lay(&g, y.dtype())), y.vjp(&x[..], lay(&g, y.dtype())));
            for (i, want) in gradients(weighed(plain_y, &g), &plain_x).iter().enumerate() {
                assert_close("gradient", &read(in_place.of(x[i])), want, 1e-13);
                assert_close("recorded gradient", &read(recorded[i]), want, 1e-13);
            }
        }
    });
}

#[test]
fn narrow_types_on_every_instruction_set() {
    each_trial(|mut trial| {
        let (wide, complex) = (trial.dtypes.clone(), trial.dtypes.contains(&DType::C64));
        for (dtype, epsilon) in
            [(DType::F64, f64::EPSILON), (DType::F32, f32::EPSILON.into()), (DType::F16, 1e-3), (DType::BF16, 8e-3)]
        {
            if complex && dtype.is_half() {
                continue;
            }
            let narrow: Vec<_> =
                wide.iter().map(|wide| if wide.is_complex() { dtype.complex() } else { dtype }).collect();
            trial.inputs =
                trial.inputs.iter().zip(&narrow).map(|(x, &dtype)| read(enter(&trial.tape(), x, dtype))).collect();
            trial.dtypes = wide.clone();
            let want = trial.outcome();
            trial.dtypes = narrow;
            let result = trial.record(&trial.tape(), &trial.inputs).1.dtype();
            assert!(result == dtype || result == dtype.complex(), "{dtype} gives {result}");
            let tolerance = epsilon * if dtype.is_half() { 4.0 } else { 32.0 };
            for isa in Isa::available() {
                for (got, want) in isa.run(|| trial.outcome()).iter().zip(&want) {
                    assert_close(&format!("{dtype} on {isa:?}"), got, want, tolerance);
                }
            }
            let tape = trial.tape();
            let (x, y) = trial.record(&tape, &trial.inputs);
            let g = enter(&tape, &trial.noise_like(y, 0), y.dtype());
            for (&x, want) in x.iter().zip(&want[1..]) {
                for got in [y.backward_with(g).of(x), y.vjp(x, g)] {
                    assert_eq!(got.dtype(), x.dtype());
                    assert_close(&format!("from a cotangent in {dtype}"), &read(got), want, tolerance);
                }
            }
        }
    });
}
