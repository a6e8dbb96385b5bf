//! Images of many channels, which lie with those last from op to op. Nothing but the time may show it.

use wengert::check::Check;
use wengert::inspect::profile;
use wengert::prelude::*;
use wengert::seam::{self, Fused, Geometry, Layout, Part, Slide, Sliding, beside_definition};

use crate::{assert_close, noise};

/// A model of `[batch, 2, 12, 12]` with each kernel for channels last in it.
pub fn model<T: RealElement>(params: &mut Params, wide: usize) -> Sequential<T> {
    Sequential::new()
        .then(Conv2d::without_bias(params, "stem", 2, 32, 3).padding(1))
        .then(BatchNorm::new(params, "norm", 32))
        .then(Relu)
        .then(Conv2d::new(params, "square", 32, wide, 3).padding(1))
        .then(Tanh)
        .then(MaxPool2d::new(Pool::new(3).stride(2).padding(1)))
        .then(Conv2d::grouped(params, "depthwise", wide, wide, 3, wide, true).padding(1))
        .then(Silu)
        .then(Conv2d::new(params, "pointwise", wide, 8, 1))
        .then_fn(|x| concat(&[x, x.sin()], 1).interpolate([4, 5], Interpolation::Linear))
        .then(ConvTranspose2d::new(params, "up", 16, 16, 2).stride(2))
        .then(AvgPool2d::new(2))
        .then(GlobalAvgPool)
}

#[test]
fn only_the_first_image_is_copied() {
    let mut params = Params::new(1);
    let (model, x) = (model::<f32>(&mut params, 24), noise::<f32>(&[2, 2, 12, 12], &mut Random::new(1)));
    let tape = Tape::with_params(&params);
    let (_, costs) = profile(|| model.forward(tape.constant(&x)).to_vec());
    let copies = costs.by_op().into_iter().find(|row| row.key == "contiguous").unwrap();
    assert_eq!(copies.forward.calls, 1);
}

#[test]
fn a_result_is_read_in_row_major_order() {
    let (tape, random) = (Tape::new(), &mut Random::new(2));
    let [x, w] = [[2, 3, 5, 4], [32, 3, 3, 3]].map(|shape| tape.var(noise::<f64>(&shape, random)));
    let y = x.conv2d(w, None, ConvOptions::new().padding(1));
    let pooled = y.max_pool2d(2);
    let grads = pooled.sum().backward();
    for image in [y, y.exp(), pooled, y.batch_norm(None, None, None, 0.1), concat(&[y, y], 3), grads.of(x)] {
        assert!(image.value().is_standard_layout());
    }
}

#[test]
fn derivatives_to_second_order() {
    let mut params = Params::new(3);
    let (x, model) = (params.uniform::<f64>("x", &[1, 2, 12, 12], 1.0), model(&mut params, 24));
    Check::new().order(2).run_model(&params, |tape| model.forward(tape.param(x)).sin()).assert_passed();
}

#[test]
fn each_sample_gets_its_own_value_and_gradient_from_vmap() {
    let mut params = Params::new(4);
    let (model, images) = (model::<f64>(&mut params, 24), noise::<f64>(&[2, 1, 2, 12, 12], &mut Random::new(4)));
    let tape = Tape::with_params(&params);
    let (weight, images) = (tape.param(params.find::<f64>("square.weight").unwrap()), tape.constant(&images));
    let values = vmap(images, |x| model.forward(x));
    let gradients = vmap(images, |x| model.forward(x).square().sum().grad(weight));
    for (i, x) in images.axis_iter(0).enumerate() {
        let y = model.forward(x);
        assert_close("a value", values.index_axis(0, i).value(), &y.to_array(), 1e-13);
        let expected = y.square().sum().backward().of(weight).to_array();
        assert_close("a gradient", gradients.index_axis(0, i).value(), &expected, 1e-12);
    }
}

#[test]
fn a_masked_tap_lets_nothing_through() {
    let (tape, random) = (Tape::new(), &mut Random::new(5));
    let [x, w] = [[1, 32, 12, 12], [32, 32, 3, 3]].map(|shape| tape.var(noise::<f32>(&shape, random)));
    for (masked, centre) in [4..9, 7..8].into_iter().flat_map(|masked| [(masked.clone(), 5), (masked, 6)]) {
        let mask = tape.constant(Array2::from_shape_fn([3, 3], |(i, j)| f32::from(!masked.contains(&(3 * i + j)))));
        let y = x.conv2d(w * mask, None, ConvOptions::new().padding(1));
        let by_pixel = y.slice(s![.., .., centre, centre]).sum().backward().of(x).abs().sum_over([0, 1]).to_vec();
        let open = (0..9).filter(|tap| !masked.contains(tap)).map(|tap| 13 * (centre - 1) + tap / 3 * 12 + tap % 3);
        assert_eq!(Vec::from_iter((0..144).filter(|&pixel| by_pixel[pixel] != 0.0)), Vec::from_iter(open));
    }
}

#[test]
fn factors_that_are_mostly_zeros_give_what_dense_ones_do() {
    let (tape, random) = (Tape::new(), &mut Random::new(6));
    let shapes: [&[usize]; 3] = [&[2, 32, 12, 12], &[32, 32, 4, 4], &[32]];
    let [x, w, b] = shapes.map(|shape| tape.constant(noise::<f64>(shape, random)));
    let [few_x, few_w] = [x, w].map(|all| tape.uniform::<f64>(all.shape()).lt(0.02).select(all, 0.0));
    let options = ConvOptions::new().padding(1);
    let pruned = [few_w, few_w + w, w].map(|w| x.conv2d(w, None, options));
    let silent = [(few_x, Some(b)), (few_x + x, Some(b)), (x, None)].map(|(x, b)| x.conv_transpose2d(w, b, options));
    for [sparse, both, dense] in [pruned, silent] {
        assert!((sparse - (both - dense)).abs().max().item() < 1e-11);
    }
}

#[test]
fn a_sample_that_misleads_does_not_spoil_the_statistics() {
    // Every 65th pixel is what a first look at the means sees.
    let far = |pixel: usize| if pixel.is_multiple_of(65) { 0.0 } else { 1000.0 };
    let x = Array::from_shape_fn((4096, 3), |(pixel, channel)| far(pixel) + ((pixel * 7 + channel) % 5) as f32);
    let wide = x.mapv(f64::from);
    let expected = (&wide - wide.mean_axis(Axis(0)).unwrap()) / wide.std_axis(Axis(0), 0.0);
    let tape = Tape::new();
    assert_close("y", tape.constant(&x).batch_norm(None, None, None, 0.0).value(), &expected.into_dyn(), 2e-7);
}

#[test]
fn a_fused_norm_gives_what_its_parts_give() {
    // Channels first and last, and a scale whose squares leave the range.
    for (outputs, training, scale) in
        [(3, true, 1.0), (33, true, 1.0), (33, true, 1e100), (3, false, 1.0), (33, false, 1.0)]
    {
        let (mut params, random) = (Params::new(6), &mut Random::new(6));
        let conv = Conv2d::<f64>::new(&mut params, "conv", 2, outputs, 3).padding(1);
        let (norm, x) = (BatchNorm::new(&mut params, "norm", outputs), params.uniform("x", &[3, 2, 11, 12], scale));
        for each in [norm.weight.unwrap(), norm.bias.unwrap(), norm.running_mean] {
            params.get_mut(each).assign(&noise(&[outputs], random));
        }
        params.get_mut(norm.running_var).assign(&(noise::<f64>(&[outputs], random) + 2.0));
        let (tape, g) = (Tape::with_params(&params), noise::<f64>(&[3, outputs, 11, 12], random));
        tape.set_training(training);
        let fused = conv.forward_normalised(tape.param(x), &norm, Some(Relu.into()));
        let parts = norm.forward(conv.forward(tape.param(x))).relu();
        assert_close("the value", fused.value(), &parts.to_array(), 1e-14);
        let [fused, parts] = [fused, parts].map(|y| y.backward_with(&g));
        for param in [x, conv.weight, norm.weight.unwrap(), norm.bias.unwrap()] {
            assert_close(params.name(param), fused.param(param).view(), &parts.param(param).to_owned(), 1e-13);
        }
    }
}

/// Through `backward`, a careful sweep would hide a NaN of the kernel's own making.
#[test]
fn an_infinite_cotangent_spares_the_taps_that_meet_it_only_at_padding() {
    let slide = Slide { input: 10, output: 10, taps: 3, stride: 1, padding: 1, dilation: 1 };
    let geometry = Geometry { batch: 1, groups: 1, inputs: 24, outputs: 24, rows: slide, columns: slide };
    let layout = Layout::new(&[24, 24, 3, 3], &[216, 9, 3, 1]);
    let conv = seam::Conv { result: Part::Weight, geometry, layout: &layout };
    let (how, mut g) = (Sliding::Conv(&conv, None), Array4::<f32>::ones((1, 10, 10, 24)));
    g[[0, 0, 0, 0]] = f32::INFINITY;
    let tape = Tape::new();
    let inputs = [tape.ones::<f32>([1, 10, 10, 24]), tape.constant(&g)].map(Var::dynamic);
    for weight in beside_definition(Fused::ChannelsLast(&how), &inputs)[0] {
        let inf = f32::INFINITY;
        assert_eq!(weight.cast::<f32>().to_vec()[..9], [81.0, 90.0, 81.0, 90.0, inf, inf, 81.0, inf, inf]);
    }
}
