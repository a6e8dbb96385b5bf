//! The problems that are written on tensors. `problems.py` defines each. They return the value, and then the derivatives.

use wengert::prelude::*;

use crate::Inputs;

type V<'t> = Var<'t, f64>;

fn with_gradients<'t>(y: V<'t>, x: &[V<'t>]) -> Vec<V<'t>> {
    let gradients = y.backward();
    [y].into_iter().chain(x.iter().map(|&x| gradients.of(x))).collect()
}

pub fn gmm<'t>(inputs: &Inputs<'t, '_>) -> Vec<V<'t>> {
    let (x @ [alphas, means, q, lower], points) =
        (inputs.vars(["alphas", "means", "q", "lower"]), inputs.constant("x"));
    let entries = concat(&[q.exp(), lower], 1);
    let factors = entries.pad([[0, 1]]).take(inputs.indices("places"), 1);
    let (k, d) = (means.len_of(0), means.len_of(1));
    let whitened =
        factors.reshape([k * d, d]).matmul(points.t()).reshape([k, d, INFER]) - factors.matmul(means.unsqueeze(2));
    let logits = (alphas + q.sum_over(1)).unsqueeze(1) - whitened.square().sum_over(1) * 0.5;
    let prior = entries.square().sum() * 0.5 - q.sum();
    with_gradients(logits.logsumexp_over(0).sum() - alphas.logsumexp() * points.len_of(0) + prior, &x)
}

fn reprojection<'t>(x: [V<'t>; 15], seen: [V<'t>; 2]) -> [V<'t>; 2] {
    let [r0, r1, r2, c0, c1, c2, focal, u, v, k1, k2, x0, x1, x2, weight] = x;
    let (p, angle) = ([x0 - c0, x1 - c1, x2 - c2], (r0.square() + r1.square() + r2.square()).sqrt());
    let (axis, (sin, cos)) = ([r0, r1, r2].map(|r| r / angle), angle.sin_cos());
    let along = (axis[0] * p[0] + axis[1] * p[1] + axis[2] * p[2]) * (1.0 - cos);
    let turned = [[0, 1, 2], [1, 2, 0], [2, 0, 1]]
        .map(|[i, j, k]| p[i] * cos + (axis[j] * p[k] - axis[k] * p[j]) * sin + axis[i] * along);
    let (a, b) = (turned[0] / turned[2], turned[1] / turned[2]);
    let radius = a.square() + b.square();
    let scale = (1.0 + radius * (k1 + k2 * radius)) * focal;
    [(a * scale + u - seen[0]) * weight, (b * scale + v - seen[1]) * weight]
}

/// Each observation has its own copy of its camera and point, so two sweeps find all the blocks of the Jacobian.
pub fn ba<'t>(inputs: &Inputs<'t, '_>) -> Vec<V<'t>> {
    let own = |table, index| {
        let index = inputs.indices(index);
        inputs.constant(table).axis_iter(1).map(move |column| column.take(index, 0))
    };
    let mut columns = own("cameras", "camera").chain(own("points", "point")).chain([inputs.constant("weights")]);
    let x = [(); 15].map(|()| columns.next().unwrap().to_var());
    let errors = reprojection(x, [0, 1].map(|i| inputs.constant("seen").index_axis(1, i)));
    let penalty = 1.0 - x[14].square();
    let blocks = errors.map(|error| error.sum().grad(x));
    [&errors[..], &blocks[0], &blocks[1], &[penalty, penalty.sum().grad(x[14])]].concat()
}

/// A layer at a time, so that all that does not depend on the state is done for the whole sequence at once.
pub fn lstm<'t>(inputs: &Inputs<'t, '_>) -> Vec<V<'t>> {
    let (weights @ [layers, outer], sequence) = (inputs.vars(["layers", "outer"]), inputs.constant("sequence"));
    let (steps, [scale_in, scale_out, shift]) = (sequence.len_of(0) - 1, outer.chunks(0));
    let mut x = sequence.narrow(0, 0, steps) * scale_in;
    for (layer, state) in layers.axis_iter(0).zip(inputs.constant("state").axis_iter(0)) {
        let [w0, w1, w2, w3, b0, b1, b2, b3] = std::array::from_fn(|i| layer.index_axis(0, i));
        let (forget, out) = (x.mul_add(w0, b0).sigmoid(), x.mul_add(w2, b2).sigmoid());
        let (mut hidden, mut cell) = (state.index_axis(0, 0), state.index_axis(0, 1));
        let each = forget.axis_iter(0).zip(out.axis_iter(0)).map(|(forget, out)| {
            cell = cell.mul_add(forget, hidden.mul_add(w1, b1).sigmoid() * hidden.mul_add(w3, b3).tanh());
            hidden = out * cell.tanh();
            hidden
        });
        x = stack(&each.collect::<Vec<_>>(), 0);
    }
    let logits = x.mul_add(scale_out, shift);
    let logarithms = logits - (logits.exp().sum_over(Keep(1)) + 2.0).ln();
    with_gradients(-(sequence.narrow(0, 1, steps) * logarithms).mean(), &weights)
}

pub fn lse<'t>(inputs: &Inputs<'t, '_>) -> Vec<V<'t>> {
    let [x] = inputs.vars(["x"]);
    with_gradients(x.logsumexp(), &[x])
}

pub fn llsq<'t>(inputs: &Inputs<'t, '_>) -> Vec<V<'t>> {
    let ([x], t) = (inputs.vars(["x"]), inputs.constant("t"));
    let polynomial = x.axis_iter(0).rev().reduce(|sum, coefficient| sum.mul_add(t, coefficient)).unwrap();
    with_gradients((t.sign() - polynomial).square().sum() * 0.5, &[x])
}

pub fn ode<'t>(inputs: &Inputs<'t, '_>) -> Vec<V<'t>> {
    let ([x], steps) = (inputs.vars(["x"]), inputs.constant("steps").len());
    let (rate, h) = (|y: V<'t>| x * y.narrow(0, 0, x.len() - 1).pad_with([[1, 0]], 1.0), 2.0 / steps as f64);
    let y = (0..steps).fold(x.zeros_like(), |y, _| {
        let k1 = rate(y);
        let k2 = rate(k1.mul_add(h / 2.0, y));
        let k3 = rate(k2.mul_add(h / 2.0, y));
        let k4 = rate(k3.mul_add(h, y));
        (k2 + k3).mul_add(2.0, k1 + k4).mul_add(h / 6.0, y)
    });
    with_gradients(y.sum(), &[x])
}

pub fn kmeans<'t>(inputs: &Inputs<'t, '_>) -> Vec<V<'t>> {
    let ([centroids], points) = (inputs.vars(["centroids"]), inputs.constant("points"));
    let nearest = points.linear(centroids * -2.0, Some(centroids.square().sum_over(1))).argmin(1);
    let cost = (points - centroids.take(nearest, 0)).square().sum();
    let gradient = cost.grad(centroids);
    vec![cost, gradient / gradient.sum().backward().of(centroids)]
}

pub fn gp<'t>(inputs: &Inputs<'t, '_>) -> Vec<V<'t>> {
    let logarithms @ [lengths, height, noise] = inputs.vars(["lengths", "height", "noise"]);
    let x = inputs.constant("x") / lengths.exp();
    let halves = height * 0.5 - x.square().sum_over(1) * 0.5;
    let covariance = (x.matmul(x.t()) + halves + halves.unsqueeze(1)).exp();
    let factor = (covariance + noise.exp().broadcast([halves.len()]).diag()).cholesky();
    let whitened = factor.solve_triangular(inputs.constant("y"), Triangle::Lower);
    with_gradients(whitened.square().sum() * 0.5 + factor.diagonal().ln().sum(), &logarithms)
}

pub fn spectral<'t>(inputs: &Inputs<'t, '_>) -> Vec<V<'t>> {
    let [signal] = inputs.vars(["signal"]);
    let at_resolution = |i: usize| {
        let (window, target) = (inputs.constant(&format!("window{i}")), inputs.constant(&format!("target{i}")));
        let hops = signal.reshape([INFER, window.len() / 4]);
        let frames = concat(&[0, 1, 2, 3].map(|first| hops.narrow(0, first, hops.len_of(0) - 3)), 1);
        let magnitudes = ((frames * window).rfft(None, 1, FftNorm::Backward).abs2() + 1e-7).sqrt();
        (magnitudes - target).abs().mean() + (magnitudes / target).ln().abs().mean()
    };
    with_gradients(add_n(&[0, 1, 2].map(at_resolution)), &[signal])
}
