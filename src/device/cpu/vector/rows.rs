//! Visits a row a vector at a time, and finds room for rows of whole vectors.

use crate::device::cpu::Scratch;
use crate::device::cpu::vector::square::SQUARE;
use crate::num::Float;

/// Evaluates `$body` with `$at` as the place of each vector in a row of `$len` elements. The last may be short.
///
/// The body is compiled twice, so that whole vectors pay for no test of their length.
macro_rules! for_vectors {
    ($L:ty, $len:expr, |$at:ident| $body:expr) => {
        $crate::device::cpu::vector::rows::for_runs!(<$L as $crate::num::Lanes>::LEN, $len, |$at| $body)
    };
}
pub(crate) use for_vectors;

/// [`for_vectors`] in runs of any constant length.
macro_rules! for_runs {
    ($run:expr, $len:expr, |$at:ident| $body:expr) => {{
        let (len, mut start): (usize, usize) = ($len, 0);
        while start < len / $run * $run {
            let $at = $crate::device::cpu::vector::rows::At { start, len: $run };
            $body;
            start += $run;
        }
        if const { $run > 1 } && !len.is_multiple_of($run) {
            let $at = $crate::device::cpu::vector::rows::At { start, len: len % $run };
            $body;
        }
    }};
}
pub(crate) use for_runs;

/// The place of one vector in a row.
#[derive(Clone, Copy)]
pub struct At {
    pub start: usize,
    pub len: usize,
}

impl At {
    #[inline(always)]
    pub fn of<T>(self, row: &[T]) -> &[T] {
        &row[self.start..self.start + self.len]
    }

    #[inline(always)]
    pub fn of_mut<T>(self, row: &mut [T]) -> &mut [T] {
        &mut row[self.start..self.start + self.len]
    }

    /// The same place, `offset` elements on.
    #[inline(always)]
    pub fn plus(self, offset: usize) -> Self {
        Self { start: self.start + offset, ..self }
    }
}

/// Scratch slices of at least these lengths, each starting on a cache line. `room` holds their memory.
pub fn carve<T: Float, const N: usize>(room: &mut Option<Scratch<T>>, lens: [usize; N]) -> [&mut [T]; N] {
    let mut rest = &mut room.insert(Scratch::new(lens.iter().map(|len| len.next_multiple_of(SQUARE)).sum()))[..];
    lens.map(|len| rest.split_off_mut(..len.next_multiple_of(SQUARE)).expect("the lengths add up"))
}
