//! Matrix products and their kin.

use wengert::prelude::*;

use super::Values;
use super::reference::{contract, real};

fn affine(x: &Values, w: &Values, b: &Values) -> Values {
    contract(&[("bi", x), ("oi", w)], "bo") + b
}

const LAYERS: &[&[&[usize]]] = &[
    &[&[7, 5], &[19, 5], &[19]],
    &[&[1, 33], &[18, 33], &[18]],
    &[&[9, 3], &[1, 3], &[1]],
    &[&[0, 2], &[3, 2], &[3]],
    &[&[2, 0], &[3, 0], &[3]],
];
const WIDE: &[&[usize]] = &[&[64, 256], &[256, 256], &[256]];

op_cases! {
    matmul: |a, b| a.matmul(b), |a, b| contract(&[("ij", a), ("jk", b)], "ik"),
        .shapes(&[&[&[7, 5], &[5, 19]], &[&[1, 17], &[17, 3]], &[&[2, 0], &[0, 3]], &[&[0, 2], &[2, 3]], &[&[9, 4], &[4, 1]]]).complex();
    matmul_batches: |a, b| a.matmul(b), |a, b| contract(&[("abij", a), ("bjk", b)], "abik"),
        .shapes(&[&[&[2, 3, 4, 5], &[3, 5, 2]], &[&[2, 1, 2, 3], &[4, 3, 2]], &[&[0, 2, 2, 3], &[1, 3, 2]]]).bench(&[&[4, 4, 64, 64], &[4, 64, 64]]).complex();
    matmul_stack: |a, b| a.matmul(b), |a, b| contract(&[("bij", a), ("jk", b)], "bik"),
        .shapes(&[&[&[2, 3, 4], &[4, 5]]]).bench(&[&[16, 64, 64], &[64, 64]]).complex();
    matmul_row: |a, b| a.matmul(b), |a, b| contract(&[("j", a), ("bjk", b)], "bk"),
        .shapes(&[&[&[4], &[2, 4, 5]]]).bench(&[&[256], &[4, 256, 256]]).complex();
    matmul_column: |a, b| a.matmul(b), |a, b| contract(&[("ij", a), ("j", b)], "i"),
        .shapes(&[&[&[19, 18], &[18]]]).bench(&[&[256, 256], &[256]]).complex();
    dot: |a, b| a.dot(b) + a.matmul(b), |a, b| contract(&[("i", a), ("i", b)], "") * Complex::from(2.0),
        .shapes(&[&[&[19], &[19]], &[&[0], &[0]]]).bench(&[&[65536], &[65536]]).complex();
    outer: |a, b| a.outer(b), |a, b| contract(&[("i", a), ("j", b)], "ij"), .shapes(&[&[&[3], &[17]]]).bench(&[&[256], &[256]]).complex();

    linear: |x, w, b| x.linear(w, b), |x, w, b| affine(x, w, b), .shapes(LAYERS).bench(WIDE).complex();
    linear_stack: |x, w| x.linear(w, None), |x, w| contract(&[("abi", x), ("oi", w)], "abo"),
        .shapes(&[&[&[2, 3, 4], &[5, 4]]]).bench(&[&[16, 64, 64], &[64, 64]]).complex();
    linear_relu: |x, w, b| x.linear_then(w, b, Relu), |x, w, b| real(&affine(x, w, b), |x| x.max(0.0)), .shapes(LAYERS).bench(WIDE);
    linear_tanh: |x, w, b| x.linear_then(w, b, Tanh), |x, w, b| affine(x, w, b).mapv(|z| z.tanh()), .shapes(LAYERS).bench(WIDE).domain(-0.5..0.5);
    linear_silu: |x, w, b| x.linear_then(w, b, Silu), |x, w, b| real(&affine(x, w, b), |x| x / (1.0 + (-x).exp())), .shapes(LAYERS).bench(WIDE);

    einsum: |a, b| einsum("bijs,kjb->kbi", &[a, b]), |a, b| contract(&[("bijs", a), ("kjb", b)], "kbi"),
        .shapes(&[&[&[2, 3, 4, 2], &[5, 4, 2]], &[&[1, 3, 4, 2], &[5, 1, 2]], &[&[2, 3, 0, 2], &[5, 0, 2]]]).bench(&[&[8, 64, 64, 2], &[64, 64, 8]]).complex();
    einsum_three: |a, b, c| einsum("ij, jkk, l", &[a, b, c]), |a, b, c| contract(&[("ij", a), ("jkk", b), ("l", c)], "il"),
        .shapes(&[&[&[2, 3], &[3, 4, 4], &[5]]]).bench(&[&[256, 64], &[64, 16, 16], &[256]]).complex();
    einsum_ellipsis: |a, b| einsum("...ij,j...->...i", &[a, b]), |a, b| contract(&[("abij", a), ("jb", b)], "abi"),
        .shapes(&[&[&[2, 3, 4, 5], &[5, 3]]]).bench(&[&[4, 4, 64, 64], &[64, 4]]).complex();
}
