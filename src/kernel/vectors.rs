//! A loop over the vectors of a row.

/// Evaluates `$body` with `$at` as the place of each vector in a row of `$len` elements. The last may be short.
///
/// The body is compiled twice, so that whole vectors pay for no test of their length.
macro_rules! for_vectors {
    ($L:ty, $len:expr, |$at:ident| $body:expr) => {{
        let (len, mut start): (usize, usize) = ($len, 0);
        while len - start >= <$L>::LEN {
            let $at = $crate::kernel::vectors::At { start, len: <$L>::LEN };
            $body;
            start += <$L>::LEN;
        }
        if <$L>::LEN > 1 && start < len {
            let $at = $crate::kernel::vectors::At { start, len: len - start };
            $body;
        }
    }};
}
pub(super) use for_vectors;

/// The place of one vector in a row.
#[derive(Clone, Copy)]
pub struct At {
    pub start: usize,
    pub len: usize,
}

impl At {
    #[inline(always)]
    pub fn of<T>(self, row: &[T]) -> &[T] {
        &row[self.start..][..self.len]
    }

    #[inline(always)]
    pub fn of_mut<T>(self, row: &mut [T]) -> &mut [T] {
        &mut row[self.start..][..self.len]
    }

    /// The same place, `offset` elements on.
    #[inline(always)]
    pub fn plus(self, offset: usize) -> Self {
        Self { start: self.start + offset, ..self }
    }
}
