//! Against what `tools/make_layer_fixtures.py` recorded of PyTorch.

use std::collections::HashMap;

use safetensors::SafeTensors;
use wengert::prelude::*;

use crate::assert_close;

struct Fixture(HashMap<String, ArrayD<f64>>);

impl Fixture {
    fn new(bytes: &[u8]) -> Self {
        let tensors = SafeTensors::deserialize(bytes).unwrap().tensors().into_iter().map(|(name, tensor)| {
            let values = tensor.data().as_chunks().0.iter().map(|&bytes| f64::from_le_bytes(bytes));
            (name, ArrayD::from_shape_vec(tensor.shape(), values.collect()).unwrap())
        });
        Self(tensors.collect())
    }

    fn get<T: Element>(&self, name: &str) -> ArrayD<T> {
        let stored = self.0.get(name).unwrap_or_else(|| panic!("PyTorch has no {name}"));
        if T::DTYPE.is_complex() {
            stored.map_axis(Axis(stored.ndim() - 1), |pair| T::narrow(Complex::new(pair[0], pair[1])))
        } else {
            stored.mapv(T::of)
        }
    }

    /// Gives a tensor PyTorch's value, and says whether it has this type.
    fn set<T: Element>(&self, params: &mut Params, key: &str) -> bool {
        let Some(param) = params.find::<T>(key) else { return false };
        assert_eq!(params.get(param).shape(), self.get::<T>(key).shape(), "{key}");
        params.get_mut(param).assign(&self.get(key));
        true
    }

    /// Compares the names of the state, the output, every gradient and the new buffers.
    fn compare<T: Element, L: Layer<T>>(&self, name: &str, tolerance: f64, build: impl Fn(&mut Params, &str) -> L) {
        let mut params = Params::new(0);
        let layer = build(&mut params, name);
        let names: Vec<String> = params.keys().map(|key| params.name(key).to_owned()).collect();
        let theirs = self.0.keys().filter(|key| key.starts_with(&format!("{name}.")) && !key.contains(':'));
        assert_eq!(names.len(), theirs.count(), "{name} has {names:?}");
        for key in &names {
            let found = self.set::<T>(&mut params, key) || self.set::<f32>(&mut params, key);
            assert!(found || self.set::<f64>(&mut params, key), "{key}");
        }
        let expect = |key: String, got: ArrayViewD<'_, T>| assert_close(&key, got, &self.get::<T>(&key), tolerance);
        let tape = Tape::with_params(&params);
        tape.set_training(!name.ends_with("eval"));
        let x = tape.var(self.get::<T>(&format!("{name}:x")));
        let y = layer.forward(x);
        let grads = y.backward_with(self.get::<T>(&format!("{name}:g")));
        expect(format!("{name}:y"), y.value());
        expect(format!("{name}:dx"), grads.wrt(x));
        for key in &names {
            match params.find::<T>(key) {
                Some(param) if params.role(param) == Role::Buffer => {
                    expect(format!("{key}:after"), tape.param(param).value())
                }
                Some(param) => expect(format!("{key}:grad"), grads.param(param)),
                None if key.contains(".running_") => {
                    let got = tape.param(params.find::<f32>(key).unwrap()).value();
                    assert_close(key, got, &self.get::<f32>(&format!("{key}:after")), tolerance);
                }
                None => {
                    assert_eq!(tape.param(params.find::<f64>(key).unwrap()).value(), self.0[&format!("{key}:after")])
                }
            }
        }
    }
}

fn layers() -> Fixture {
    Fixture::new(include_bytes!("fixtures/layers.safetensors"))
}

fn real_layers<T: RealElement>(tolerance: f64) {
    let fixture = layers();
    macro_rules! compare {
        ($($name:ident: |$params:pat, $n:pat_param| $layer:expr;)*) => {$(
            fixture.compare::<T, _>(stringify!($name), tolerance, |$params, $n| $layer);
        )*};
    }
    compare! {
        conv1d: |p, n| Conv1d::grouped(p, n, 4, 6, 3, 2, true).stride(2).padding(2).dilation(2);
        conv2d: |p, n| Conv2d::new(p, n, 4, 3, 3);
        conv2d_options: |p, n| {
            Conv2d::grouped(p, n, 4, 6, [2, 3], 2, false).stride([2, 1]).padding([1, 2]).dilation([3, 2])
        };
        conv2d_unbatched: |p, n| Conv2d::grouped(p, n, 4, 4, 3, 4, true).padding(1);
        transposed1d: |p, n| ConvTranspose1d::new(p, n, 4, 2, 4).stride(3).padding(1).output_padding(2);
        transposed2d: |p, n| {
            let layer = ConvTranspose2d::grouped(p, n, 4, 2, [3, 2], 2, true);
            layer.stride([2, 1]).padding([1, 0]).output_padding(1).dilation([1, 2])
        };
        max_pool1d: |_, _| MaxPool1d::new(Pool::new(3).stride(2).padding(1));
        max_pool2d: |_, _| MaxPool2d::new(2);
        max_pool2d_ceil: |_, _| MaxPool2d::new(Pool::new([2, 3]).stride(2).padding([1, 0]).ceil_mode(true));
        avg_pool1d: |_, _| AvgPool1d::new(Pool::new(4).stride(3).padding(1).ceil_mode(true));
        avg_pool2d: |_, _| AvgPool2d::new(Pool::new(3).stride(2).padding(1).ceil_mode(true));
        avg_pool2d_inside: |_, _| {
            AvgPool2d::new(Pool::new(3).stride(2).padding(1).ceil_mode(true).count_include_pad(false))
        };
        global_avg: |_, _| GlobalAvgPool;
        global_max: |_, _| GlobalMaxPool;
        batch_norm: |p, n| BatchNorm::new(p, n, 4);
        batch_norm_eval: |p, n| BatchNorm::new(p, n, 4);
        batch_norm_rows: |p, n| BatchNorm::new(p, n, 4);
        batch_norm_average: |p, n| BatchNorm { eps: 1e-3, momentum: None, ..BatchNorm::without_affine(p, n, 4) };
        group_norm: |p, n| GroupNorm::new(p, n, 2, 4);
        group_norm_rows: |_, _| GroupNorm::without_affine(1);
        conv3d: |p, n| {
            Conv3d::grouped(p, n, 4, 2, [2, 3, 2], 2, true).stride([2, 1, 2]).padding([2, 1, 0]).dilation([3, 1, 1])
        };
        conv3d_unbatched: |p, n| Conv3d::without_bias(p, n, 4, 1, 2);
        transposed3d: |p, n| {
            let layer = ConvTranspose3d::grouped(p, n, 4, 2, 2, 2, true).stride([2, 1, 1]);
            layer.padding([1, 1, 0]).output_padding([1, 0, 0]).dilation([3, 1, 1])
        };
        max_pool3d: |_, _| MaxPool3d::new(Pool::new([2, 2, 3]).stride(2).padding([0, 1, 1]).ceil_mode(true));
        avg_pool3d: |_, _| AvgPool3d::new(Pool::new([4, 2, 3]).stride(2).padding(1).ceil_mode(true));
        avg_pool3d_inside: |_, _| {
            AvgPool3d::new(Pool::new(3).stride(2).padding(1).ceil_mode(true).count_include_pad(false))
        };
    }
    macro_rules! functions {
        ($($name:ident: $function:expr;)*) => {
            compare! { $($name: |_, _| Sequential::<T>::new().then_fn($function);)* }
        };
    }
    functions! {
        adaptive_avg: |x| x.adaptive_avg_pool([3, 8]);
        adaptive_max: |x| x.adaptive_max_pool([3, 2, 3]);
        nearest: |x| x.interpolate([8, 4], Interpolation::Nearest);
        linear: |x| x.interpolate([4], Interpolation::Linear);
        bilinear: |x| x.interpolate([8, 4], Interpolation::Linear);
        bilinear_aligned: |x| x.interpolate([3, 9], Interpolation::LinearAligned);
        reflect: |x| x.pad_border([[3, 0], [1, 2]], Border::Reflect);
        replicate: |x| x.pad_border([[3, 0], [1, 2]], Border::Replicate);
        circular: |x| x.pad_border([[3, 0], [1, 2]], Border::Circular);
    }
}

fn complex_layers<T: Element>(tolerance: f64) {
    let fixture = layers();
    fixture.compare::<T, _>("complex_conv1d", tolerance, |p, n| Conv1d::new(p, n, 4, 2, 3).padding(1));
    fixture.compare::<T, _>("complex_conv2d", tolerance, |p, n| Conv2d::grouped(p, n, 4, 2, 2, 2, true).stride(2));
    fixture.compare::<T, _>("complex_transposed", tolerance, |p, n| ConvTranspose1d::new(p, n, 4, 2, 3).stride(2));
}

#[test]
fn layers_match_in_double_precision() {
    real_layers::<f64>(1e-14);
    complex_layers::<Complex64>(1e-14);
}

#[test]
fn layers_match_in_single_precision() {
    real_layers::<f32>(2e-6);
    complex_layers::<Complex32>(2e-6);
}

#[test]
fn layers_match_in_half_precision() {
    real_layers::<f16>(4e-3);
}

#[test]
fn a_cnn_trains_to_the_same_state_dict() {
    let mut params = Params::new(0);
    let model: Sequential = Sequential::new()
        .then(Conv2d::without_bias(&mut params, "0", 2, 4, 3).padding(1))
        .then(BatchNorm::new(&mut params, "1", 4))
        .then(Relu)
        .then(MaxPool2d::new(2))
        .then(Conv2d::new(&mut params, "4", 4, 5, 3))
        .then(Relu)
        .then(Flatten)
        .then(Linear::new(&mut params, "7", 20, 3));
    let mut theirs = params.clone();
    Checkpoint::from_bytes(include_bytes!("fixtures/cnn_before.safetensors")).unwrap().load(&mut params).unwrap();
    let after = Checkpoint::from_bytes(include_bytes!("fixtures/cnn_after.safetensors")).unwrap();
    after.load(&mut theirs).unwrap();

    let data = Fixture::new(include_bytes!("fixtures/cnn_data.safetensors"));
    let (x, mut sgd) = (data.get::<f32>("x"), Sgd::new(0.1));
    for _ in 0..3 {
        sgd.step(&mut params, |tape| model.forward(tape.constant(&x)).cross_entropy([0, 1, 2, 0, 1, 2])).unwrap();
    }
    for param in params.keys().filter_map(|key| params.find::<f32>(params.name(key))) {
        assert_close(params.name(param), params.get(param), &theirs.get(param).to_owned(), 1e-5);
    }
    for store in [&params, &theirs] {
        assert_eq!(store.get(store.find::<f64>("1.num_batches_tracked").unwrap()).item(), 3.0);
        assert_close("y", model.forward(Tape::with_params(store).constant(&x)).value(), &data.0["y"], 1e-5);
    }
    // Strict loading in PyTorch asks for the same names and shapes.
    let ours = Checkpoint::new(&params);
    assert!(ours.shapes().eq(after.shapes()));
    ours.save(concat!(env!("CARGO_TARGET_TMPDIR"), "/cnn.safetensors")).unwrap();
}

#[test]
fn initial_weights_fill_the_range_that_pytorch_draws_from() {
    let mut params = Params::new(0);
    let plain: Conv2d = Conv2d::grouped(&mut params, "plain", 8, 600, [3, 3], 2, true);
    let transposed: ConvTranspose1d = ConvTranspose1d::new(&mut params, "transposed", 3, 625, 4);
    for (tensors, bound) in
        [([plain.weight, plain.bias.unwrap()], 1.0 / 6.0), ([transposed.weight, transposed.bias.unwrap()], 0.02)]
    {
        for tensor in tensors {
            let largest = params.get(tensor).fold(0.0_f32, |largest, x| largest.max(x.abs()));
            assert!(largest <= bound && largest > 0.98 * bound, "{}: {largest}", params.name(tensor));
        }
    }
}
