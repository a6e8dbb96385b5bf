//! Cuts a range of indices into consecutive parts.

use std::ops::Range;

/// Parts of `each`, and a last one that may be shorter.
#[inline]
pub fn runs(whole: Range<usize>, each: usize) -> impl Iterator<Item = Range<usize>> + Clone {
    whole.clone().step_by(each).map(move |start| start..whole.end.min(start + each))
}

/// The fewest parts of at most `most`, as even as they can be.
pub fn parts(whole: Range<usize>, most: usize) -> impl Iterator<Item = Range<usize>> {
    let count = whole.len().div_ceil(most);
    let start = move |part: usize| whole.start + whole.len() * part / count;
    (0..count).map(move |part| start(part)..start(part + 1))
}
