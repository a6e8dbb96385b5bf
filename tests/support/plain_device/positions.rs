//! The primitives that move elements, or find where they lie. A position counts elements in row-major order.

use wengert::Complex64;
use wengert::ndarray::{Axis, indices};
use wengert::seam::{Assemble, BadIndex, Pick, Place, Sort, Window};

use super::{Numbers, broadcast, from_row_major, row_major};

/// The position of each element of a window.
fn in_window(window: Window<'_>) -> Vec<usize> {
    let steps = match window {
        Window::Run { start, layout } => return (start..start + layout.len).collect(),
        Window::Steps(steps) => steps,
    };
    let each = indices(steps.shape).into_iter().map(|index| {
        steps.steps.iter().zip(steps.whole).fold(0, |position, (step, size)| {
            let moved = step.axis.map_or(0, |axis| index[axis] as isize * step.step);
            position * size + (step.start as isize + moved) as usize
        })
    });
    each.collect()
}

/// The position of each element that `picks` pick from a tensor of this shape.
fn picked(pick: Pick, shape: &[usize], picks: &Numbers) -> Result<Vec<usize>, BadIndex> {
    let (bound, all) = (shape[pick.axis], picks.iter().map(|index| index.re as usize).collect::<Vec<_>>());
    if let Some(&index) = all.iter().find(|&&index| index >= bound) {
        return Err(BadIndex { index, bound });
    }
    let [outer, inner] = [&shape[..pick.axis], &shape[pick.axis + 1..]].map(|axes| axes.iter().product::<usize>());
    let count = if pick.each { picks.shape()[pick.axis] } else { all.len() };
    let each = indices((outer, count, inner)).into_iter().enumerate();
    Ok(each.map(|(nth, (i, j, k))| (i * bound + all[if pick.each { nth } else { j }]) * inner + k).collect())
}

pub fn gather(pick: Pick, x: &Numbers, picks: &Numbers) -> Result<Numbers, BadIndex> {
    let (whole, elements) = (x.shape(), row_major(x));
    let shape = match pick.each {
        true => picks.shape().to_vec(),
        false => [&whole[..pick.axis], picks.shape(), &whole[pick.axis + 1..]].concat(),
    };
    Ok(from_row_major(&shape, picked(pick, whole, picks)?.into_iter().map(|position| elements[position])))
}

pub fn assemble(whole: &Assemble<'_>, inputs: &[Numbers]) -> Result<Numbers, BadIndex> {
    let shape = whole.layout.shape;
    // What claims to cover everything and does not leaves a NaN.
    let mut elements = vec![Complex64::from(if whole.covers { f64::NAN } else { 0.0 }); whole.layout.len];
    for (place, input) in whole.parts() {
        let (positions, part) = match place {
            Place::Whole => ((0..elements.len()).collect(), broadcast(&inputs[input], shape)),
            Place::Window(window) => (in_window(window), broadcast(&inputs[input], window.shape())),
            Place::Picked(pick) => (picked(pick, shape, &inputs[input + 1])?, inputs[input].clone()),
        };
        assert_eq!(positions.len(), part.len());
        for (position, new) in positions.into_iter().zip(part) {
            elements[position] = if whole.overwrites { new } else { elements[position] + new };
        }
    }
    Ok(from_row_major(shape, elements))
}

pub fn sort(sort: &Sort, x: &Numbers) -> Numbers {
    let (last, mut all) = (x.ndim() - 1, Vec::new());
    for row in x.lanes(Axis(last)) {
        let ascending = |i: usize, j: usize| {
            let [a, b] = [row[i].re, row[j].re];
            a.partial_cmp(&b).unwrap_or(a.is_nan().cmp(&b.is_nan()))
        };
        let mut order: Vec<_> = (0..row.len()).collect();
        order.sort_by(|&i, &j| if sort.descending { ascending(j, i) } else { ascending(i, j) });
        all.extend(order[..sort.count].iter().map(|&position| Complex64::from(position as f64)));
    }
    from_row_major(&[&x.shape()[..last], &[sort.count]].concat(), all)
}
