//! What the tests share.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::path::PathBuf;

use safetensors::{Dtype, SafeTensors};
use wengert::Stored;
use wengert::prelude::*;

pub fn fixture_path(name: &str) -> PathBuf {
    [env!("CARGO_MANIFEST_DIR"), "tests/training/fixtures", &format!("{name}.safetensors")].iter().collect()
}

/// A file of `f64` tensors that PyTorch made.
pub struct Fixture(Vec<u8>);

impl Fixture {
    pub fn open(name: &str) -> Self {
        Self(std::fs::read(fixture_path(name)).unwrap())
    }

    pub fn get<T: Stored>(&self, name: &str) -> ArrayD<T> {
        let tensor = SafeTensors::deserialize(&self.0).unwrap().tensor(name).unwrap();
        assert_eq!(tensor.dtype(), Dtype::F64);
        let numbers = tensor.data().as_chunks().0.iter().map(|&bytes| T::of(f64::from_le_bytes(bytes)));
        ArrayD::from_shape_vec(tensor.shape(), numbers.collect()).unwrap()
    }

    #[track_caller]
    pub fn expect<T: Stored>(&self, name: &str, found: ArrayViewD<'_, T>, tolerance: f64) {
        let expected = self.get::<f64>(name);
        assert_eq!(found.shape(), expected.shape(), "{name}");
        let close = found.iter().zip(&expected).all(|(a, b)| (a.as_f64() - b).abs() <= tolerance * (1.0 + b.abs()));
        assert!(close, "{name}: {found} is not {expected}");
    }
}

#[track_caller]
pub fn assert_near(found: impl Stored, expected: f64, relative: f64) {
    assert!((found.as_f64() - expected).abs() <= relative * expected.abs(), "{found} is not {expected}");
}

/// All the state of a run, as bytes to compare.
pub fn state(params: &Params, optimizer: &impl Resumable) -> Vec<u8> {
    Checkpoint::with_optimizer(params, optimizer).to_bytes().unwrap()
}

#[track_caller]
pub fn assert_panics<R>(message: &str, work: impl FnOnce() -> R) {
    let Err(payload) = catch_unwind(AssertUnwindSafe(work)) else { panic!("no panic with {message:?}") };
    let text = payload.downcast_ref::<String>().map(String::as_str).or(payload.downcast_ref::<&str>().copied());
    assert!(text.unwrap().contains(message), "{text:?} does not say {message:?}");
}

/// A model with every kind of state: weights, a tie, a buffer and random draws.
pub struct Noisy<T> {
    pub mlp: Mlp<T>,
    pub seen: Param<T>,
}

impl<T: RealElement> Noisy<T> {
    pub fn new(seed: u64) -> (Params, Self) {
        let mut params = Params::new(seed);
        let (mlp, seen) = (Mlp::new(&mut params, "mlp", &[3, 3, 3], Tanh), params.zeros("seen", &[]));
        params.alias("tied", mlp.layers[0].weight);
        params.set_role(seen, Role::Buffer);
        (params, Self { mlp, seen })
    }

    pub fn loss<'t>(&self, x: Var<'t, T>) -> Var<'t, T> {
        let tape = x.tape();
        tape.update(self.seen, tape.param(self.seen) + 1.0);
        let hidden = self.mlp.forward(x + tape.normal::<T>(x.shape()) * 0.1);
        hidden.linear(tape.param(self.mlp.layers[0].weight), None).mse(x)
    }
}

/// Lion (Chen and others, 2023), as a user would write it.
#[derive(Clone)]
pub struct Lion;

impl UpdateRule<1> for Lion {
    const NAME: &str = "Lion";
    const MOMENTS: &[&str; 1] = &["exp_avg"];
    const DECOUPLES_WEIGHT_DECAY: bool = true;

    fn update<T: RealElement>(&self, step: &mut Update<'_, T, 1>) {
        let ([mean], g) = (step.moments, step.gradient);
        step.weight -= (mean * 0.9 + g * 0.1).sign() * step.rate;
        step.moments = [mean * 0.99 + g * 0.01];
    }
}
