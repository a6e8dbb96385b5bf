//! The one functor with two results, which share a range reduction.

use crate::device::cpu::runtime::threads;
use crate::num::stream::MAX_PACKET;
use crate::num::{Float, HostLanes, real, with_lanes};

pub fn sin_cos<T: Float>(x: &[T], sines: &mut [T], cosines: &mut [T]) {
    #[inline(always)]
    fn on<L: HostLanes>(zero: L, x: &[L::Float], [sines, cosines]: [&mut [L::Float]; 2]) {
        for ((x, sines), cosines) in x.chunks(L::LEN).zip(sines.chunks_mut(L::LEN)).zip(cosines.chunks_mut(L::LEN)) {
            let (sine, cosine) = real::sin_cos(zero.load(x));
            sine.store(sines);
            cosine.store(cosines);
        }
    }
    threads::split_rows([sines, cosines], x.len(), MAX_PACKET, 6 * x.len(), |range, outputs| {
        with_lanes!(T, |zero| on(zero, &x[range], outputs));
    });
}
