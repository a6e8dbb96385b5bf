//! Convolution and pooling. Tensors are read by position, in row-major order.

use wengert::Complex64;
use wengert::ndarray::indices;
use wengert::seam::{Conv, Geometry, Pool, PoolKind, Pooling, Slide};

use super::{Numbers, from_row_major, row_major};

/// The input that a tap of an output meets, counted from the start of the padding.
fn padded(slide: Slide, output: usize, tap: usize) -> usize {
    output * slide.stride + tap * slide.dilation
}

/// For each output of a plane, the taps that lie within the input: their numbers, and the inputs that they meet.
fn windows(rows: Slide, columns: Slide) -> Vec<Vec<(usize, usize)>> {
    let met = |slide: Slide, output, tap| {
        padded(slide, output, tap).checked_sub(slide.padding).filter(|&input| input < slide.input)
    };
    let window = |(row, column)| {
        let taps = indices((rows.taps, columns.taps)).into_iter().enumerate();
        taps.filter_map(|(tap, (i, j))| Some((tap, met(rows, row, i)? * columns.input + met(columns, column, j)?)))
            .collect()
    };
    indices((rows.output, columns.output)).into_iter().map(window).collect()
}

/// Goes through the terms of `Σ y · conv(x, w)`. Each has one element of the input, the weight and the output.
pub fn convolve(conv: &Conv<'_>, given: [&Numbers; 2]) -> Numbers {
    let Geometry { batch, groups, inputs, outputs, rows, columns } = conv.geometry;
    let ([a, b], [of_a, of_b]) = (given.map(row_major), conv.result.others());
    let (windows, mut result) = (windows(rows, columns), vec![Complex64::ZERO; conv.layout.len]);
    for (sample, group, from, to) in indices((batch, groups, inputs, outputs)) {
        let x = ((sample * groups + group) * inputs + from) * rows.input * columns.input;
        let w = ((group * outputs + to) * inputs + from) * rows.taps * columns.taps;
        let y = ((sample * groups + group) * outputs + to) * windows.len();
        for (output, window) in windows.iter().enumerate() {
            for (tap, input) in window {
                let at = [x + input, w + tap, y + output];
                result[at[conv.result as usize]] += a[at[of_a as usize]].re * b[at[of_b as usize]].re;
            }
        }
    }
    from_row_major(conv.layout.shape, result)
}

pub fn pool(pool: &Pool<'_>, inputs: &[Numbers]) -> Vec<Numbers> {
    let Pooling { planes, rows, columns } = pool.pooling;
    let (windows, x, chosen) = (windows(rows, columns), row_major(&inputs[0]), inputs.get(1).map(row_major));
    let (mut result, mut winners) = (vec![Complex64::ZERO; pool.layout.len], Vec::new());
    for (output, (plane, own)) in indices((planes, windows.len())).into_iter().enumerate() {
        let taps = windows[own].iter().map(|&(tap, input)| (tap, plane * rows.input * columns.input + input));
        let (shared, divisor): (Vec<_>, _) = match pool.kind {
            PoolKind::Max => {
                let beats = |a: usize, b: usize| !x[b].is_nan() && (x[a].is_nan() || x[a].re > x[b].re);
                let best = taps.reduce(|best, next| if beats(next.1, best.1) { next } else { best });
                winners.extend(best.map(|(tap, _)| Complex64::from(tap as f64)));
                (best.into_iter().collect(), 1)
            }
            PoolKind::Chosen => {
                let winner = chosen.as_ref().expect("a second input names the taps")[output].re as usize;
                (taps.filter(|&(tap, _)| tap == winner).collect(), 1)
            }
            PoolKind::Average { count_padding: false } => (taps.collect(), windows[own].len()),
            PoolKind::Average { count_padding: true } => {
                let count = |slide: Slide, output| {
                    (0..slide.taps).filter(|&tap| padded(slide, output, tap) < slide.input + 2 * slide.padding).count()
                };
                (taps.collect(), count(rows, own / columns.output) * count(columns, own % columns.output))
            }
        };
        for (_, input) in shared {
            let (from, to) = if pool.adjoint { (output, input) } else { (input, output) };
            result[to] += x[from] / divisor as f64;
        }
    }
    let results = if pool.kind == PoolKind::Max { vec![result, winners] } else { vec![result] };
    results.into_iter().map(|elements| from_row_major(pool.layout.shape, elements)).collect()
}
