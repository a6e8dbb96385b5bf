//! The cases that need a static element type: layers with parameters, optimizers and saved files.

use wengert::DType;
use wengert::prelude::*;

use super::Tensor;
use super::ops::Op;

macro_rules! with_real {
    ($dtype:expr, $function:ident $arguments:tt) => {
        match $dtype {
            DType::F32 => $function::<f32> $arguments,
            DType::F64 => $function::<f64> $arguments,
            DType::F16 => $function::<f16> $arguments,
            DType::BF16 => $function::<bf16> $arguments,
            _ => None,
        }
    };
}

/// A layer as wide as the last axis of `x`, or a loss with options.
pub fn layer(name: &str, params: &mut Params, x: Tensor<'_>) -> Option<Op> {
    fn typed<T: RealElement>(name: &str, params: &mut Params, width: usize) -> Option<Op> {
        fn op<T: Element>(forward: impl for<'t> Fn(Var<'t, T>, &[Tensor<'t>]) -> Var<'t, T> + 'static) -> Op {
            Box::new(move |x| forward(x[0].cast(), &x[1..]).dynamic())
        }
        macro_rules! forward {
            ($layer:expr) => {{
                let layer = $layer;
                op::<T>(move |x, _| layer.forward(x))
            }};
        }
        Some(match name {
            "lstm" => forward!(Lstm::new(params, name, width, width)),
            "gru" => forward!(Gru::new(params, name, width, width)),
            "multihead" => forward!(MultiheadAttention::new(params, name, width, 4)),
            "transformer" => {
                let options = TransformerOptions { feedforward: 4 * width, dropout: 0.0, ..Default::default() };
                forward!(TransformerBlock::with(params, name, width, 4, options))
            }
            "cross_entropy_smoothed" => {
                op::<T>(|x, rest| CrossEntropy::new().with_smoothing(0.1).mean(x, rest[0].cast::<usize>()))
            }
            "cross_entropy_ignoring" => {
                op::<T>(|x, rest| CrossEntropy::new().ignoring(0).mean(x, rest[0].cast::<usize>()))
            }
            "cross_entropy_soft" => op::<T>(|x, rest| CrossEntropy::new().mean(x, rest[0].cast::<T>())),
            _ => return None,
        })
    }
    with_real!(x.dtype(), typed(name, params, x.len_of(-1)))
}

/// A training step or a file's round trip, on one parameter for each row of the input.
pub fn work(name: &str, inputs: &[Tensor<'_>]) -> Option<Box<dyn FnMut()>> {
    fn typed<T: RealElement>(name: &str, x: Tensor<'_>) -> Option<Box<dyn FnMut()>> {
        let store = || {
            let mut params = Params::new(0);
            let add = |(i, row)| params.add(&format!("w{i}"), &row);
            let keys: Vec<Param<T>> = x.cast::<T>().value().outer_iter().enumerate().map(add).collect();
            (params, keys)
        };
        fn loss<'t, T: RealElement>(tape: &'t Tape<'_>, keys: &[Param<T>]) -> Var<'t, T> {
            add_n(&keys.iter().map(|&key| tape.param(key).square().sum()).collect::<Vec<_>>())
        }
        macro_rules! step {
            ($optimizer:expr) => {{
                let ((mut params, keys), mut optimizer) = (store(), $optimizer);
                Box::new(move || _ = optimizer.step(&mut params, |tape| loss(tape, &keys)).expect("a finite loss"))
            }};
        }
        let directory = || tempfile::tempdir().expect("a temporary directory");
        Some(match name.split('/').next()? {
            "sgd" => step!(Sgd::new(1e-6)),
            "momentum" => step!(Sgd::new(1e-6).with_momentum(0.9)),
            "adam" => step!(Adam::new(1e-6)),
            "adamw_clipped" => step!(AdamW::new(1e-6).with_clip_norm(1.0)),
            "rmsprop" => step!(RmsProp::new(1e-6)),
            "lbfgs" => {
                let (start, keys) = store();
                Box::new(move || {
                    let mut lbfgs = Lbfgs::new().with_iterations(10);
                    lbfgs.step(&mut start.clone(), |tape| tape.param(keys[0]).powi(4).sum()).expect("a finite loss");
                })
            }
            "save" | "save_pickle" => {
                let ((params, _), directory) = (store(), directory());
                Box::new(move || params.save(directory.path().join("model")).expect("room to save"))
            }
            "load" | "load_pickle" => {
                let ((mut params, _), directory) = (store(), directory());
                params.save(directory.path().join("model")).expect("room to save");
                Box::new(move || params.load(directory.path().join("model")).expect("it was just saved"))
            }
            _ => return None,
        })
    }
    with_real!(inputs[0].dtype(), typed(name, inputs[0]))
}
