//! Squares of vectors, which are transposed in registers, and the positions of a vector's lanes.

use crate::num::{Float, HostLanes};

/// The most lanes in a vector.
pub const SQUARE: usize = 16;

/// Transposes the first `L::LEN` vectors.
#[inline(always)]
pub fn transpose<L: HostLanes>(square: &mut [L; SQUARE]) {
    // First the small squares that are one segment wide, and then their places.
    for _ in 0..L::SEGMENT.ilog2() {
        let before = *square;
        for pair in 0..L::LEN / 2 {
            let i = pair + pair / (L::SEGMENT / 2) * (L::SEGMENT / 2);
            (square[2 * pair], square[2 * pair + 1]) = before[i].interleave_in_segments(before[i + L::SEGMENT / 2]);
        }
    }
    for _ in 0..(L::LEN / L::SEGMENT).ilog2() {
        let before = *square;
        for pair in 0..L::LEN / 2 {
            let i = pair + pair / L::SEGMENT * L::SEGMENT;
            (square[pair], square[pair + L::LEN / 2]) = before[i].deinterleave_segments(before[i + L::SEGMENT]);
        }
    }
}

/// 0, 1, 2 and so on.
#[inline(always)]
pub fn positions<L: HostLanes>(zero: L) -> L {
    #[inline]
    fn counting<T: Float>() -> [T; SQUARE] {
        std::array::from_fn(|i| (i as u8).into())
    }
    zero.load(&counting())
}
