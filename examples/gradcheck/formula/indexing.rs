//! NumPy's basic indexing, in terms of ndarray's.

use wengert::ndarray::SliceInfoElem;

use super::syntax::{Index, Subscript};
use super::{Tensor, at};
use crate::error::Mistake;

pub fn subscripted<'t>(x: Tensor<'t>, subscript: &Subscript) -> Result<Tensor<'t>, Mistake> {
    let cuts = cuts(x.shape(), &subscript.indices).map_err(|message| Mistake::new(&subscript.span, message))?;
    at(&subscript.span, || x.slice(cuts))
}

/// The position that `index` means on an axis of this length: negative ones count from the end.
pub fn position(index: isize, len: usize) -> Result<usize, String> {
    let position = if index < 0 { len.checked_add_signed(index) } else { Some(index as usize) };
    position.filter(|&at| at < len).ok_or_else(|| format!("index {index} is out of range for an axis of length {len}"))
}

fn cuts(shape: &[usize], indices: &[Index]) -> Result<Vec<SliceInfoElem>, String> {
    let named = indices.iter().filter(|index| matches!(index, Index::At(_) | Index::Slice { .. })).count();
    let Some(unnamed) = shape.len().checked_sub(named) else {
        return Err(format!("too many indices for a tensor of shape {shape:?}"));
    };
    if indices.iter().filter(|index| matches!(index, Index::Ellipsis)).count() > 1 {
        return Err("an index can have only one `...`".into());
    }
    let (mut cuts, mut lengths) = (Vec::new(), shape.iter().copied());
    for &index in indices {
        let mut len = || lengths.next().expect("the axes were counted");
        match index {
            Index::At(index) => cuts.push(position(index, len())?.into()),
            Index::Slice { start, stop, step } => cuts.push(slice(start, stop, step.unwrap_or(1), len() as isize)?),
            Index::NewAxis => cuts.push(SliceInfoElem::NewAxis),
            Index::Ellipsis => cuts.extend((0..unnamed).map(|_| SliceInfoElem::from(0..len()))),
        }
    }
    Ok(cuts)
}

/// NumPy clamps the bounds, and walks down from `start` if the step is negative. ndarray takes the lower bound first.
fn slice(start: Option<isize>, stop: Option<isize>, step: isize, len: isize) -> Result<SliceInfoElem, String> {
    let from_start = |bound: isize| if bound < 0 { bound + len } else { bound };
    let upward = |bound| from_start(bound).clamp(0, len);
    let downward = |bound| from_start(bound).clamp(-1, len - 1) + 1;
    let (low, high) = match step {
        0 => return Err("the step of a slice cannot be 0".into()),
        1.. => (start.map_or(0, upward), stop.map_or(len, upward)),
        ..0 => (stop.map_or(0, downward), start.map_or(len, downward)),
    };
    Ok(SliceInfoElem::Slice { start: low, end: Some(high.max(low)), step: step.clamp(-len - 1, len + 1) })
}
