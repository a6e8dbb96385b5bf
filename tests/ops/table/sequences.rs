//! Layer and RMS norm, and attention.

use wengert::prelude::*;

use super::Values;
use super::reference::{lanes, mean, sum};

fn normalised(x: &Values, centred: bool) -> Values {
    lanes(x, x.ndim() - 1, |row, i| {
        let centre = if centred { mean(row) } else { Complex::ZERO };
        let squares: Vec<_> = row.iter().map(|x| (x - centre).powi(2)).collect();
        (row[i] - centre) / (mean(&squares) + 0.1).sqrt()
    })
}

/// Of `[batch, positions, heads * size]`.
fn attended([q, k, v]: [&Values; 3], heads: usize, causal: bool) -> Values {
    let (size, value_size) = (q.shape()[2] / heads, v.shape()[2] / heads);
    Values::from_shape_fn(vec![q.shape()[0], q.shape()[1], v.shape()[2]], |at| {
        let (sequence, query, first) = (at[0], at[1], at[2] / value_size * size);
        let dot =
            |key| (first..first + size).map(|i| q[[sequence, query, i]] * k[[sequence, key, i]]).sum::<Complex64>();
        let seen = (0..k.shape()[1]).filter(|&key| !causal || key <= query);
        let weights: Vec<_> = seen.map(|key| (dot(key) / (size as f64).sqrt()).exp()).collect();
        weights.iter().enumerate().map(|(key, weight)| weight / sum(&weights) * v[[sequence, key, at[2]]]).sum()
    })
}

fn thirds_attended(all: &Values) -> Values {
    let thirds: Vec<_> = all.axis_chunks_iter(Axis(2), all.shape()[2] / 3).map(|third| third.to_owned()).collect();
    attended([&thirds[0], &thirds[1], &thirds[2]], 2, true)
}

/// Two heads of keys or values, each twice in a row, for every sequence of a batch.
fn shared(x: &Values, batch: usize) -> Values {
    let (positions, width) = (x.shape()[1], x.shape()[2]);
    Values::from_shape_fn(vec![batch, positions, 2 * width], |at| {
        x[[at[0] % x.shape()[0], at[1], at[2] / width * width / 2 + at[2] % (width / 2)]]
    })
}

op_cases! {
    layer_norm: |x, w, b| x.layer_norm(w, b, 0.1), |x, w, b| normalised(x, true) * w + b,
        .shapes(&[&[&[3, 17], &[17], &[17]], &[&[5], &[5], &[5]], &[&[0, 2], &[2], &[2]], &[&[2, 9, 1], &[1], &[1]], &[&[70, 3], &[3], &[3]]]).bench(&[&[256, 256], &[256], &[256]]);
    rms_norm: |x, w| x.rms_norm(w, 0.1), |x, w| normalised(x, false) * w,
        .shapes(&[&[&[3, 17], &[17]], &[&[2, 2, 3], &[3]], &[&[2, 0], &[0]]]).bench(&[&[256, 256], &[256]]);
    attention: |q, k, v| q.attention(k, v, Attention::new().heads(2)), |q, k, v| attended([q, k, v], 2, false),
        .shapes(&[&[&[2, 3, 4], &[2, 5, 4], &[2, 5, 6]], &[&[2, 6, 4], &[2, 5, 4], &[2, 5, 6]], &[&[1, 17, 2], &[1, 1, 2], &[1, 1, 2]], &[&[1, 2, 2], &[1, 0, 2], &[1, 0, 2]]])
        .bench(&[&[8, 64, 64], &[8, 64, 64], &[8, 64, 64]]);
    grouped_attention: |q, k, v| q.attention(k, v, Attention::new().heads(4).key_heads(2).causal_at_start()),
        |q, k, v| attended([q, &shared(k, q.shape()[0]), &shared(v, q.shape()[0])], 4, true),
        .shapes(&[&[&[2, 2, 8], &[2, 3, 4], &[1, 3, 2]], &[&[2, 5, 4], &[1, 3, 2], &[2, 3, 4]]]).bench(&[&[8, 64, 64], &[8, 64, 32], &[8, 64, 32]]);
    self_attention: |x| x.self_attention(Attention::new().heads(2).causal()), |x| thirds_attended(x),
        .shapes(&[&[&[2, 3, 12]], &[&[2, 5, 12]], &[&[1, 18, 6]], &[&[0, 2, 6]]]).bench(&[&[8, 64, 192]]);
    attention_weights: |q, k, v| q.attention_weights(k, Attention::new().causal_at_start()).matmul(v), |q, k, v| attended([q, k, v], 1, true),
        .shapes(&[&[&[2, 3, 4], &[2, 5, 4], &[2, 5, 2]]]).bench(&[&[8, 64, 64], &[8, 64, 64], &[8, 64, 64]]);
}
