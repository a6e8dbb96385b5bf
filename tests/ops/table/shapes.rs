//! Views, joins and indexing.

use wengert::ndarray::{self, Dimension, NewAxis};
use wengert::prelude::*;

use super::Values;
use super::reference::{contract, lanes, mean, moved, picks, reshaped};

fn sorted(lane: &[Complex64]) -> Vec<Complex64> {
    let mut lane = lane.to_vec();
    lane.sort_by(|a, b| a.re.total_cmp(&b.re));
    lane
}

fn padded(x: &Values, value: f64) -> Values {
    let &[a, b, c] = x.shape() else { unreachable!() };
    let mut wide = Values::from_elem(vec![a, b + 3, c + 3], value.into());
    wide.slice_mut(s![.., 1..=b, 3..]).assign(x);
    wide
}

fn band(x: &Values, inside: fn(isize) -> bool) -> Values {
    Values::from_shape_fn(x.raw_dim(), |at| if inside(at[2] as isize - at[1] as isize) { x[at] } else { Complex::ZERO })
}

/// The rows of `x`, where each element that some `values` are sent to is a function of those.
fn scattered(x: &Values, values: &Values, f: fn(&[Complex64]) -> Complex64) -> Values {
    let to = picks(values.shape(), x.shape()[1]);
    Values::from_shape_fn(x.raw_dim(), |at| {
        let sent =
            Vec::from_iter((0..values.shape()[1]).filter(|&j| to[[at[0], j]] == at[1]).map(|j| values[[at[0], j]]));
        if sent.is_empty() { x[at] } else { f(&sent) }
    })
}

const SCATTERS: &[&[&[usize]]] = &[&[&[3, 5], &[3, 7]], &[&[2, 2], &[2, 0]]];

op_cases! {
    reshape: |x| x.reshape([-1, 2]), |x| reshaped(x, &[x.len() / 2, 2]), .cubes().complex().also(&[0, 3]);
    flatten: |x| x.flatten(), |x| reshaped(x, &[x.len()]), .complex();
    flatten_from: |x| x.flatten_from(1), |x| reshaped(x, &[x.shape()[0], x.shape()[1] * x.shape()[2]]), .cubes().complex();
    contiguous: |x| x.t().contiguous(), |x| x.t().to_owned(), .complex();
    transpose: |x| x.transpose(0, -2), |x| x.clone().permuted_axes(vec![1, 0, 2]), .cubes().complex().also(&[2, 0, 3]);
    permute: |x| x.permute([-1, 0, 1]), |x| x.clone().permuted_axes(vec![2, 0, 1]), .cubes().complex();
    unsqueeze: |x| x.unsqueeze(-1), |x| x.clone().insert_axis(Axis(x.ndim())), .complex();
    squeeze: |x| x.squeeze(1), |x| x.clone().remove_axis(Axis(1)), .shapes(&[&[&[3, 1, 2]], &[&[0, 1]]]).bench(&[&[256, 1, 256]]).complex();
    broadcast: |x| x.broadcast([2, 3, 4, 17]), |x| x.broadcast(vec![2, 3, 4, 17]).unwrap().to_owned(),
        .shapes(&[&[&[]], &[&[3, 1, 17]], &[&[2, 1, 4, 1]]]).bench(&[&[4, 17]]).complex();
    flip: |x| x.flip([0, -1]), |x| x.slice(s![..;-1, .., ..;-1]).to_owned().into_dyn(), .cubes().complex().also(&[0, 2, 1]);
    slice: |x| x.slice(s![-1, NewAxis, 1..;2, ..-1;-2]), |x| x.slice(s![-1, NewAxis, 1..;2, ..-1;-2]).to_owned().into_dyn(), .cubes().complex();
    empty_slice: |x| x.slice(s![1..1]), |x| x.slice(s![1..1, .., ..]).to_owned().into_dyn(), .cubes().complex();
    narrow: |x| x.narrow(-1, 1, 1), |x| x.slice(s![.., .., 1..2]).to_owned().into_dyn(), .cubes().complex();
    index_axis: |x| x.index_axis(1, 1) * x.index_axis(1, 0), |x| &x.index_axis(Axis(1), 1) * &x.index_axis(Axis(1), 0), .cubes().complex();
    diagonal: |x| x.narrow(1, 0, 2).diagonal(), |x| Values::from_shape_fn(vec![x.shape()[0], 2], |at| x[[at[0], at[1], at[1]]]), .cubes().complex();
    trace: |x| x.trace(), |x| contract(&[("ijj", x)], "i"), .shapes(&[&[&[2, 5, 5]], &[&[2, 0, 0]]]).bench(&[&[16, 64, 64]]).complex();
    diag: |x| x.diag(), |x| contract(&[("ij", x), ("jk", &Array2::eye(x.shape()[1]).into_dyn())], "ijk"),
        .shapes(&[&[&[2, 5]], &[&[2, 0]]]).bench(&[&[16, 64]]).complex();
    tril: |x| x.tril(-1), |x| band(x, |diagonal| diagonal <= -1), .cubes().complex().also(&[1, 3, 0]);
    triu: |x| x.triu(1), |x| band(x, |diagonal| diagonal >= 1), .cubes().complex();

    concat: |a, b| concat(&[a, b, a], -1), |a, b| ndarray::concatenate(Axis(1), &[a.view(), b.view(), a.view()]).unwrap(),
        .shapes(&[&[&[3, 2], &[3, 17]], &[&[1, 0], &[1, 4]], &[&[0, 2], &[0, 1]]]).complex();
    stack: |a, b| stack(&[a, b], -1), |a, b| ndarray::stack(Axis(a.ndim()), &[a.view(), b.view()]).unwrap(), .complex();
    split: |x| { let parts = x.split([1, x.len_of(0) - 1], 0); parts[0] * parts[1] },
        |x| (&x.slice(s![..1, .., ..]) * &x.slice(s![1.., .., ..])).into_dyn(), .cubes().complex();
    chunks: |x| { let [a, b] = x.chunks(1); a * b },
        |x| { let (a, b) = x.view().split_at(Axis(1), x.shape()[1] / 2); &a * &b }, .cubes().complex();
    pad: |x| x.pad([[1, 2], [3, 0]]), |x| padded(x, 0.0), .cubes().complex().also(&[2, 0, 1]);
    pad_with: |x| x.pad_with([[1, 2], [3, 0]], -1.5), |x| padded(x, -1.5), .cubes().complex();
    roll: |x| x.roll(-5, 1), |x| lanes(x, 1, |lane, i| lane[(i + 5) % lane.len()]), .cubes().complex().also(&[2, 5, 1]).also(&[2, 0, 3]);
    axis_iter: |x| x.axis_iter(1).rev().reduce(|sum, part| sum * 0.5 + part).unwrap(),
        |x| x.map_axis(Axis(1), |lane| lane.iter().zip(0..).map(|(z, i)| z * 0.5_f64.powi(i)).sum()), .cubes().complex();
    repeat: |x| x.repeat(3, 1), |x| x.select(Axis(1), &(0..3 * x.shape()[1]).map(|i| i / 3).collect::<Vec<_>>()), .cubes().complex();
    tile: |x| x.tile(2, -1), |x| ndarray::concatenate(Axis(2), &[x.view(), x.view()]).unwrap(), .cubes().complex();

    take: |x| x.take([1, 0, 1, 1], 1), |x| x.select(Axis(1), &[1, 0, 1, 1]), .cubes().complex().also(&[3, 2, 1]).also(&[0, 2, 2]);
    take_matrix: |x| x.take(array![[1, 0], [1, 1]], 0),
        |x| reshaped(&x.select(Axis(0), &[1, 0, 1, 1]), &[2, 2, x.shape()[1], x.shape()[2]]), .cubes().complex();
    gather: |x| x.gather(picks(x.shape(), x.len_of(1)), 1),
        |x| { let at = picks(x.shape(), x.shape()[1]); Values::from_shape_fn(x.raw_dim(), |i| x[moved(&i, 1, at[&i])]) }, .cubes().complex();
    index_add: |x, v| x.index_add([1, 0, 1], v, 0),
        |x, v| (0..3).fold(x.clone(), |mut x, i| { x.index_axis_mut(Axis(0), 1 - i % 2).scaled_add(Complex::ONE, &v.index_axis(Axis(0), i)); x }),
        .shapes(&[&[&[4], &[3]], &[&[2, 19], &[3, 19]]]).bench(&[&[16, 4096], &[3, 4096]]).complex();
    scatter_add: |x, v| x.scatter_add(picks(v.shape(), x.len_of(1)), v, -1),
        |x, v| picks(v.shape(), x.shape()[1]).indexed_iter().fold(x.clone(), |mut x, (i, &to)| { x[moved(&i, 1, to)] += v[i.slice()]; x }),
        .shapes(&[&[&[3, 4], &[3, 7]], &[&[2, 2], &[2, 0]]]).complex();
    scatter_mean: |x, v| x.scatter_mean(picks(v.shape(), x.len_of(1)), v, -1), |x, v| scattered(x, v, mean), .shapes(SCATTERS).complex();
    scatter_max: |x, v| x.scatter_max(picks(v.shape(), x.len_of(1)), v, -1), |x, v| scattered(x, v, |sent| sorted(sent)[sent.len() - 1]), .shapes(SCATTERS);
    scatter_min: |x, v| x.scatter_min(picks(v.shape(), x.len_of(1)), v, -1), |x, v| scattered(x, v, |sent| sorted(sent)[0]), .shapes(SCATTERS);
    index_arithmetic: |x| { let at = x.argsort(-1); x.gather((at.cumsum(-1) * 3 + at / 2 - at) % x.len_of(-1), -1) },
        |x| lanes(x, 2, |lane, i| {
            let at = Vec::from_iter(sorted(lane).iter().flat_map(|z| lane.iter().position(|other| other == z)));
            lane[(at[..=i].iter().sum::<usize>() * 3 + at[i] / 2 - at[i]) % lane.len()]
        }), .shapes(&[&[&[2, 2, 7]]]).bench(&[&[32, 32, 64]]);
    one_hot: |x| x.argmax(-1).one_hot::<bool>(x.len_of(-1)).select(x, 0.0),
        |x| lanes(x, 2, |lane, i| if lane.iter().position(|&z| z == sorted(lane)[lane.len() - 1]) == Some(i) { lane[i] } else { Complex::ZERO }), .cubes();
    argmin: |x| x.gather(x.argmin(1).unsqueeze(1), 1), |x| lanes(x, 1, |lane, i| sorted(lane)[i]).slice(s![.., ..1, ..]).to_owned().into_dyn(), .cubes();
    argsort: |x| x.gather(x.argsort(0), 0), |x| lanes(x, 0, |lane, i| sorted(lane)[i]), .cubes();
    sort: |x| x.sort(-1), |x| lanes(x, 2, |lane, i| sorted(lane)[i]), .cubes().also(&[2, 1, 0]);
    top_k: |x| x.top_k(2, 1).0, |x| lanes(x, 1, |lane, i| sorted(lane)[lane.len() - 1 - i]).slice(s![.., ..2, ..]).to_owned().into_dyn(), .cubes();
}
