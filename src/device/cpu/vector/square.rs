//! Squares of vectors, which are transposed in registers, and the positions of a vector's lanes.

use crate::num::{Float, HostLanes};

/// The most lanes in a vector.
pub const SQUARE: usize = 16;

/// Transposes the first `L::LEN` vectors.
#[inline(always)]
pub fn transpose<L: HostLanes>(square: &mut [L; SQUARE]) {
    for _ in 0..L::LEN.ilog2() {
        let before = *square;
        for i in 0..L::LEN / 2 {
            (square[2 * i], square[2 * i + 1]) = before[i].interleave(before[i + L::LEN / 2]);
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
