//! Seeded random geometries against plain loops, on every instruction set.

use ndarray::{Ix4, indices};
use wengert::Isa;
use wengert::prelude::*;

use crate::{assert_close, noise};

/// Where a tap of an output's window lies, unless that is padding.
fn position(output: usize, stride: usize, offset: usize, padding: usize, size: usize) -> Option<usize> {
    (output * stride + offset).checked_sub(padding).filter(|&position| position < size)
}

fn random4(shape: [usize; 4], random: &mut Random) -> Array4<f64> {
    noise(&shape, random).into_dimensionality::<Ix4>().unwrap()
}

/// The output, and the gradients of `x` and `w` under the cotangent `g`.
fn conv_by_loops(x: &Array4<f64>, w: &Array4<f64>, g: &Array4<f64>, options: ConvOptions<2>) -> [Array4<f64>; 3] {
    let ConvOptions { stride, padding, dilation, groups, .. } = options;
    let [mut y, mut dx, mut dw] = [g, x, w].map(|like| Array4::zeros(like.dim()));
    let (outputs, inputs, height, width) = w.dim();
    for (n, o, row, column) in indices(g.dim()) {
        for (a, b) in indices((height, width)) {
            let Some(p) = position(row, stride[0], a * dilation[0], padding[0], x.dim().2) else { continue };
            let Some(q) = position(column, stride[1], b * dilation[1], padding[1], x.dim().3) else { continue };
            for i in 0..inputs {
                let (at, tap, out) =
                    ([n, o / (outputs / groups) * inputs + i, p, q], [o, i, a, b], [n, o, row, column]);
                y[out] += x[at] * w[tap];
                dx[at] += g[out] * w[tap];
                dw[tap] += g[out] * x[at];
            }
        }
    }
    [y, dx, dw]
}

/// The same image, lying with its channels last.
fn channels_last<T: wengert::Kind>(x: Var<'_, T>) -> Var<'_, T> {
    x.permute([0, 2, 3, 1]).contiguous().permute([0, 3, 1, 2])
}

/// Applies `op` twice, so that one gradient is written and the next added, and compares with twice `expected`.
/// The second time, a first input of many channels has them last.
fn compare<T: RealElement>(
    what: &str,
    inputs: &[&Array4<f64>],
    g: &Array4<f64>,
    expected: &[Array4<f64>],
    tolerance: f64,
    op: &impl for<'t> Fn(&[Var<'t, wengert::Dynamic>]) -> Var<'t, wengert::Dynamic>,
) {
    for isa in Isa::available() {
        let tape = Tape::new();
        let inputs: Vec<_> = inputs.iter().map(|input| tape.var(input.mapv(T::of))).collect();
        let dynamic: Vec<_> = inputs.iter().map(|input| input.dynamic()).collect();
        let mut again = dynamic.clone();
        if again[0].len_of(1) >= 16 {
            again[0] = channels_last(again[0]);
        }
        let y = isa.run(|| op(&dynamic) + op(&again)).cast::<T>();
        let grads = isa.run(|| y.backward_with(g.mapv(T::of)));
        let got = [y.value()].into_iter().chain(inputs.iter().map(|&input| grads.wrt(input)));
        for (i, (got, expected)) in got.zip(expected).enumerate() {
            assert_close(&format!("result {i} of {what} on {isa:?}"), got, &(expected * 2.0).into_dyn(), tolerance);
        }
    }
}

fn check_conv(x: [usize; 4], w: [usize; 4], options: ConvOptions<2>, random: &mut Random) {
    check_thinned_conv(x, w, options, 1, random);
}

/// Under a cotangent of which one element in `spacing` is not zero.
fn check_thinned_conv(x: [usize; 4], w: [usize; 4], options: ConvOptions<2>, spacing: usize, random: &mut Random) {
    let ConvOptions { stride, padding, dilation, .. } = options;
    let travel = [0, 1].map(|axis| x[2 + axis] + 2 * padding[axis] - dilation[axis] * (w[2 + axis] - 1) - 1);
    let what = format!("{x:?} with {w:?}, {options:?}");
    let g = random4([x[0], w[0], travel[0] / stride[0] + 1, travel[1] / stride[1] + 1], random);
    let g = g.mapv(|g| if spacing == 1 || random.below(spacing) == 0 { g } else { 0.0 });
    let (x, w) = (random4(x, random), random4(w, random));
    let expected = conv_by_loops(&x, &w, &g, options);
    compare::<f64>(&what, &[&x, &w], &g, &expected, 1e-13, &|v| v[0].conv2d(v[1], None, options));
    compare::<f32>(&what, &[&x, &w], &g, &expected, 1e-5, &|v| v[0].conv2d(v[1], None, options));
    let ([y, dx, dw], options) = (expected, options.output_padding([0, 1].map(|axis| travel[axis] % stride[axis])));
    compare::<f32>(&what, &[&g, &w], &x, &[dx, y, dw], 1e-5, &|v| v[0].conv_transpose2d(v[1], None, options));
}

fn pair(random: &mut Random, least: usize, most: usize) -> [usize; 2] {
    [(); 2].map(|()| least + random.below(most - least + 1))
}

#[test]
fn small_convolutions() {
    let random = &mut Random::new(1);
    for case in 0..390 {
        let (mut taps, [batch, mut groups], [mut inputs, mut outputs]) =
            (pair(random, 1, 4), pair(random, 1, 3), pair(random, 1, 9));
        match case {
            ..300 => {}
            300..345 => (groups, inputs, outputs) = (1, 15 + inputs, 15 + 2 * outputs),
            _ => (groups, inputs, outputs) = (15 + inputs * outputs / 2, 1, 1),
        }
        let mut options = ConvOptions::new().groups(groups).stride(pair(random, 1, 4)).padding(pair(random, 0, 4));
        options.dilation = pair(random, 1, 3);
        let mut extra = [random.below(7), random.below(if case < 300 { 40 } else { 7 })];
        if case % 4 == 0 {
            // The geometry of a signal.
            (taps[1], options.stride[1], options.padding[1], options.dilation[1], extra) =
                (1, 1, 0, 1, [2 * extra[1], 0]);
        }
        let span = |axis: usize| options.dilation[axis] * (taps[axis] - 1) + 1;
        let [height, width] =
            [0, 1].map(|axis| span(axis).saturating_sub(2 * options.padding[axis]).max(1) + extra[axis]);
        check_conv(
            [batch, groups * inputs, height, width],
            [groups * outputs, inputs, taps[0], taps[1]],
            options,
            random,
        );
    }
}

#[test]
fn convolutions_of_many_bands_and_passes() {
    let (random, plain) = (&mut Random::new(2), ConvOptions::new());
    check_conv([2, 2, 70, 45], [3, 2, 3, 3], plain.padding(1), random);
    check_conv([1, 2, 150, 67], [2, 1, 4, 3], plain.stride(2).padding(2).groups(2), random);
    check_conv([1, 1, 5, 1100], [2, 1, 3, 2], plain, random);
    check_conv([2, 2, 7000, 1], [3, 2, 5, 1], plain.stride([3, 1]).padding([4, 0]), random);
    check_conv([1, 1, 4000, 1], [2, 1, 2, 1], plain.dilation([1500, 1]), random);
    check_conv([70, 1, 9, 9], [5, 1, 3, 3], plain.padding(1), random);
    check_conv([3, 37, 5, 6], [29, 37, 3, 3], plain.padding(1), random);
    check_conv([2, 1, 3, 4], [2, 1, 2, 2], plain.stride(1 << 30).padding(1), random);
    check_conv([1, 30, 80, 20], [30, 30, 1, 1], plain, random);
    check_conv([40, 110, 1, 1], [100, 110, 1, 1], plain, random);
}

#[test]
fn deep_convolutions() {
    let (random, plain) = (&mut Random::new(6), ConvOptions::new());
    // Winograd's tiles: whole, overhanging, in several blocks, and for more channels than tiles.
    check_conv([2, 24, 8, 6], [32, 24, 3, 3], plain.padding(1), random);
    check_conv([1, 25, 11, 9], [33, 25, 3, 3], plain.padding([0, 3]), random);
    check_conv([1, 24, 27, 23], [24, 24, 3, 3], plain.padding(1), random);
    check_conv([2, 66, 5, 7], [67, 66, 3, 3], plain.padding(1), random);
    check_conv([1, 24, 14, 13], [24, 24, 6, 6], plain.stride(2), random);
    // Windows that are copied.
    check_conv([2, 3, 41, 37], [32, 3, 5, 5], plain.stride(2).padding(2), random);
    check_conv([2, 65, 5, 5], [130, 65, 3, 2], plain.stride(2).padding(1), random);
    check_conv([2, 17, 3, 4], [32, 17, 2, 2], plain.stride(1 << 30).padding(1), random);
    check_conv([3, 16, 5, 4], [3, 16, 1, 1], plain, random);
}

#[test]
fn convolutions_under_a_cotangent_of_mostly_zeros() {
    let (random, plain) = (&mut Random::new(3), ConvOptions::new());
    check_thinned_conv([9, 6, 14, 14], [16, 6, 5, 5], plain, 5, random);
    check_thinned_conv([2, 16, 19, 17], [12, 16, 3, 3], plain.padding(1), 5, random);
    check_thinned_conv([3, 21, 9, 12], [53, 21, 3, 2], plain.stride([2, 3]).padding([2, 1]), 6, random);
    check_thinned_conv([1, 32, 15, 8], [20, 32, 2, 4], plain.dilation([3, 1]).padding([0, 3]), 4, random);
    check_thinned_conv([2, 32, 150, 1], [14, 32, 3, 1], plain.stride([4, 1]), 8, random);
    check_thinned_conv([2, 16, 6, 5], [32, 16, 5, 5], plain.padding(2), 8, random);
    check_thinned_conv([5, 96, 4, 4], [18, 96, 1, 1], plain, 8, random);
    check_thinned_conv([300, 16, 3, 4], [9, 16, 3, 3], plain.stride(1 << 30).padding(1), 8, random);
}

#[test]
fn passing_zeros_of_a_cotangent_turn_infinities_to_nan_where_they_meet_and_nowhere_else() {
    let (random, options) = (&mut Random::new(4), ConvOptions::new());
    for spoilt in 0..3 {
        let mut all = [[2, 10, 9, 9], [16, 10, 3, 3], [2, 16, 7, 7]].map(|shape| random4(shape, random));
        all[2].mapv_inplace(|g| if random.below(8) == 0 { g } else { 0.0 });
        all[spoilt][[1, 2, 2, 1]] = f64::INFINITY;
        let ([x, w, g], tape) = (&all, Tape::new());
        let ([_, dx, dw], inputs) = (conv_by_loops(x, w, g, options), [x, w].map(|input| tape.var(input)));
        let grads = inputs[0].conv2d(inputs[1], None, options).vjp(inputs, tape.var(g));
        assert_eq!(grads[1].value().mapv(f64::is_finite), dw.mapv(f64::is_finite).into_dyn());
        assert_eq!(grads[0].value().mapv(f64::is_finite), dx.mapv(f64::is_finite).into_dyn());
    }
}

#[test]
fn padding_makes_no_nan_of_an_infinity() {
    let tape = Tape::new();
    let (x, w) = (tape.var(array![[[1.0], [1.0]]]), tape.var(array![[[[f32::INFINITY], [1.0]]]]));
    assert_eq!(x.conv2d(w, None, ConvOptions::new()).sum().backward().of(x).to_vec(), [f32::INFINITY, 1.0]);

    let random = &mut Random::new(5);
    for case in 0..168 {
        let mut pair = |least: usize, choices: usize| [0; 2].map(|_| least + random.below(choices));
        let [mut stride, padding, mut dilation, mut taps, mut size] =
            [pair(1, 3), pair(0, 3), pair(1, 2), pair(1, 3), pair(5, 9)];
        let ([mut groups, batch], [mut inputs, mut outputs]) =
            (pair(1, 2), if case % 5 == 0 { [16, 24] } else { pair(1, 3) });
        // The kernels for channels last: depthwise, with copied windows, and Winograd's.
        match case {
            ..150 => {}
            150..156 => (groups, inputs, outputs) = (17, 1, 1),
            156..165 => (groups, inputs, outputs, size) = (1, 32, 32, [5, 6]),
            _ => (groups, inputs, outputs, stride, dilation, taps, size) = (1, 32, 32, [1; 2], [1; 2], [3; 2], [11; 2]),
        }
        let travel = [0, 1].map(|axis| size[axis] + 2 * padding[axis] - dilation[axis] * (taps[axis] - 1) - 1);
        let shapes = [
            [batch, groups * inputs, size[0], size[1]],
            [groups * outputs, inputs, taps[0], taps[1]],
            [batch, groups * outputs, travel[0] / stride[0] + 1, travel[1] / stride[1] + 1],
        ];
        let mut all = shapes.map(|shape| random4(shape, random));
        if case % 5 == 0 {
            all[2].mapv_inplace(|g| if random.below(8) == 0 { g } else { 0.0 });
        }
        let spoilt = all[case % 3].as_slice_mut().unwrap();
        spoilt[[0, spoilt.len() - 1, random.below(spoilt.len())][random.below(3)]] = f64::INFINITY;
        let ([x, w, g], options) =
            (&all, ConvOptions::new().stride(stride).padding(padding).dilation(dilation).groups(groups));
        let expected = conv_by_loops(x, w, g, options);
        for isa in Isa::available() {
            let tape = Tape::new();
            let [x, w, g] = [x, w, g].map(|input| tape.var(input));
            let transposed = options.output_padding([0, 1].map(|axis| travel[axis] % stride[axis]));
            let found = isa.run(|| {
                let (y, dx) = (x.conv2d(w, None, options), g.conv_transpose2d(w, None, transposed));
                [y, dx, y.vjp(w, g)].map(Var::to_array)
            });
            for (i, (found, expected)) in found.iter().zip(&expected).enumerate() {
                let agree = |(a, b): (&f64, &f64)| a == b || (a - b).abs() < 1e-12 || a.is_nan() && b.is_nan();
                assert!(found.iter().zip(expected).all(agree), "result {i} of {shapes:?}, {options:?} on {isa:?}");
            }
        }
    }
}

/// The output, and the gradient of `x` under the cotangent `g`.
fn pool_by_loops(x: &Array4<f64>, g: &Array4<f64>, pool: Pool<2>, max: bool) -> [Array4<f64>; 2] {
    let Pool { size, stride, padding, .. } = pool;
    let ([mut y, mut dx], (.., height, width)) = ([g, x].map(|like| Array4::zeros(like.dim())), x.dim());
    for (n, c, row, column) in indices(g.dim()) {
        let window = |padding: [usize; 2], height, width| {
            let tap = move |(a, b)| {
                Some([
                    n,
                    c,
                    position(row, stride[0], a, padding[0], height)?,
                    position(column, stride[1], b, padding[1], width)?,
                ])
            };
            indices((size[0], size[1])).into_iter().filter_map(tap).collect::<Vec<_>>()
        };
        let mut taken = window(padding, height, width);
        if max {
            taken = vec![taken.into_iter().reduce(|best, at| if x[at] > x[best] { at } else { best }).unwrap()];
        }
        let padded = window([0, 0], height + 2 * padding[0], width + 2 * padding[1]);
        let count = if !max && pool.count_include_pad { padded.len() } else { taken.len() } as f64;
        for at in taken {
            y[[n, c, row, column]] += x[at] / count;
            dx[at] += g[[n, c, row, column]] / count;
        }
    }
    [y, dx]
}

#[test]
fn poolings() {
    let random = &mut Random::new(3);
    for case in 0..300 {
        let size = pair(random, 1, 4);
        let mut pool = Pool::new(size).ceil_mode(random.below(2) == 0).count_include_pad(random.below(2) == 0);
        if case % 3 > 0 {
            pool = pool.stride(pair(random, 1, 4)).padding(size.map(|size| random.below(size / 2 + 1)));
        }
        let shape = [
            1 + random.below(3),
            1 + random.below(6) + if case % 8 == 7 { 15 + case % 20 } else { 0 },
            size[0] + random.below(10),
            size[1] + random.below(80) / (1 + case % 7),
        ];
        let [height, width] = [0, 1].map(|axis| {
            let (end, size, stride) = (shape[2 + axis] + pool.padding[axis], size[axis], pool.stride[axis]);
            let overhang = pool.padding[axis] + if pool.ceil_mode { stride - 1 } else { 0 };
            (0..end).step_by(stride).filter(|start| start + size <= end + overhang).count()
        });
        // Few distinct values, so that most windows have a tie.
        let (x, g) =
            (random4(shape, random).mapv(|x| (2.0 * x).round()), random4([shape[0], shape[1], height, width], random));
        let (what, [max, mean]) =
            (format!("{shape:?} with {pool:?}"), [true, false].map(|max| pool_by_loops(&x, &g, pool, max)));
        compare::<f64>(&what, &[&x], &g, &max, 1e-14, &|v| v[0].max_pool2d(pool));
        compare::<f32>(&what, &[&x], &g, &max, 1e-6, &|v| v[0].max_pool2d(pool));
        compare::<f64>(&what, &[&x], &g, &mean, 1e-14, &|v| v[0].avg_pool2d(pool));
        compare::<f32>(&what, &[&x], &g, &mean, 1e-6, &|v| v[0].avg_pool2d(pool));
    }
}

#[test]
fn batch_norm_of_any_row_length() {
    let random = &mut Random::new(4);
    for (channels, width) in
        [1, 7, 8, 15, 16, 17, 32, 33, 49, 3000].map(|width| (2, width)).into_iter().chain([(16, 5), (37, 900)])
    {
        let [x, g] = [(); 2].map(|()| random4([3, channels, 1, width], random));
        let mean = |x: &Array4<f64>| {
            Array4::from_shape_fn((1, channels, 1, 1), |(_, channel, _, _)| {
                x.index_axis(Axis(1), channel).mean().unwrap()
            })
        };
        let centred = &x - &mean(&x);
        let deviation = (mean(&centred.pow2()) + 0.01).sqrt();
        let y = centred / &deviation;
        let dx = (&g - &mean(&g) - &y * &mean(&(&g * &y))) / deviation;
        let (what, expected) = (format!("rows of {width}"), [y, dx]);
        compare::<f64>(&what, &[&x], &g, &expected, 1e-13, &|v| v[0].batch_norm(None, None, None, 0.01));
        compare::<f32>(&what, &[&x], &g, &expected, 2e-6, &|v| v[0].batch_norm(None, None, None, 0.01));
    }
}
