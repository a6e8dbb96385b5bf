//! A benchmark case, and what every model makes of one.

use std::collections::HashMap;
use std::error::Error;
use std::path::Path;

use safetensors::{Dtype, SafeTensors};
use wengert::Activation;
use wengert::prelude::*;
use wengert::rules::{Asinh, Erf, Exp, GeluTanh, LogSigmoid, Sin};

use crate::measure::Step;

pub struct Case {
    pub device: Device,
    /// Whether it trains in mixed precision.
    pub is_mixed: bool,
    /// Under `mpirun`, each rank trains on the whole of each batch.
    pub world: World,
    pub meta: HashMap<String, String>,
    pub floats: HashMap<String, ArrayD<f32>>,
    /// A negative one wraps around.
    pub indices: HashMap<String, ArrayD<usize>>,
}

impl Case {
    pub fn load(path: &Path, device: Device) -> Result<Self, Box<dyn Error>> {
        let bytes = std::fs::read(path)?;
        let meta = SafeTensors::read_metadata(&bytes)?.1.metadata().clone().ok_or("the case has no metadata")?;
        let (floats, indices) = Default::default();
        let mut case = Self { device, is_mixed: false, world: World::join()?, meta, floats, indices };
        for (name, tensor) in SafeTensors::deserialize(&bytes)?.iter() {
            let (name, shape, data) = (name.to_owned(), tensor.shape(), tensor.data());
            if tensor.dtype() == Dtype::I64 {
                let values = data.as_chunks().0.iter().map(|&bytes| i64::from_le_bytes(bytes) as usize);
                case.indices.insert(name, ArrayD::from_shape_vec(shape, values.collect())?);
            } else {
                let values = data.as_chunks().0.iter().map(|&bytes| f32::from_le_bytes(bytes));
                case.floats.insert(name, ArrayD::from_shape_vec(shape, values.collect())?);
            }
        }
        Ok(case)
    }

    /// A field of the metadata, or nothing.
    pub fn text(&self, field: &str) -> &str {
        self.meta.get(field).map_or("", String::as_str)
    }

    pub fn batch_count(&self) -> usize {
        let floats = self.floats.iter().map(|(name, tensor)| (name, tensor.shape()));
        let mut shapes = floats.chain(self.indices.iter().map(|(name, tensor)| (name, tensor.shape())));
        shapes.find(|(name, _)| name.starts_with("data.")).map_or(1, |(_, shape)| shape[0])
    }

    /// The batches of `data.NAME`.
    pub fn batches(&self, name: &str) -> Vec<ArrayViewD<'_, f32>> {
        self.floats[&format!("data.{name}")].outer_iter().collect()
    }

    /// The batches of `data.NAME`, which holds indices.
    pub fn index_batches(&self, name: &str) -> Vec<ArrayViewD<'_, usize>> {
        self.indices[&format!("data.{name}")].outer_iter().collect()
    }

    /// The shapes of `PREFIX.0.weight`, `PREFIX.1.weight` and so on.
    pub fn weight_shapes(&self, prefix: &str) -> Vec<&[usize]> {
        (0..).map_while(|i| self.floats.get(&format!("{prefix}.{i}.weight"))).map(|weight| weight.shape()).collect()
    }

    /// The widths of the `layers`, from the input to the output.
    pub fn widths(&self) -> Vec<usize> {
        let shapes = self.weight_shapes("layers");
        [shapes[0][1]].into_iter().chain(shapes.iter().map(|shape| shape[0])).collect()
    }

    /// The function that a field of the metadata names.
    pub fn function(&self, field: &str) -> Option<Activation> {
        Some(match self.text(field) {
            "relu" => Relu.into(),
            "sigmoid" => Sigmoid.into(),
            "tanh" => Tanh.into(),
            "gelu" => Gelu.into(),
            "gelu_tanh" => GeluTanh.into(),
            "silu" => Silu.into(),
            "log_sigmoid" => LogSigmoid.into(),
            "asinh" => Asinh.into(),
            "erf" => Erf.into(),
            "exp" => Exp.into(),
            "sin" => Sin.into(),
            _ => return None,
        })
    }

    /// Sets each parameter to the case's tensor of its name, on the case's device.
    pub fn initialise(&self, mut params: Params) -> Option<Params> {
        for (name, value) in self.floats.iter().filter(|(name, _)| !name.starts_with("data.")) {
            match params.find::<f32>(name) {
                Some(param) => params.get_mut(param).assign(value),
                None => params.get_mut(params.find(name)?).assign(&complex(value.view())),
            }
        }
        params.move_to(&self.device);
        Some(params)
    }

    /// Gives the step that descends `loss` of a batch, from the case's parameters.
    pub fn train<'a>(
        &self,
        params: Params,
        loss: impl for<'t> Fn(&'t Tape<'a>, usize) -> Var<'t> + 'a,
    ) -> Option<Step<'a>> {
        fn step<'a>(
            mut optimizer: impl Optimizer + 'a,
            mut params: Params,
            is_mixed: bool,
            loss: impl for<'t> Fn(&'t Tape<'a>, usize) -> Var<'t> + 'a,
        ) -> Step<'a> {
            Box::new(move |batch, _| {
                let outcome = optimizer.step(&mut params, |tape| {
                    tape.set_mixed_precision(is_mixed);
                    loss(tape, batch)
                });
                outcome.map_or(f64::NAN, f64::from)
            })
        }
        let (mut params, rate) = (self.initialise(params)?, self.text("lr").parse().ok()?);
        params.share(&self.world).ok()?;
        self.world.set_rows(1);
        match self.text("optimizer") {
            "sgd" => Some(step(Sgd::new(rate), params, self.is_mixed, loss)),
            "adam" => Some(step(Adam::new(rate), params, self.is_mixed, loss)),
            _ => None,
        }
    }
}

/// Reads the last axis as real and imaginary parts.
pub fn complex(pairs: ArrayViewD<'_, f32>) -> ArrayD<Complex32> {
    pairs.map_axis(Axis(pairs.ndim() - 1), |pair| Complex::new(pair[0], pair[1]))
}
