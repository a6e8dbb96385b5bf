//! The tiled kernel on the dot products of AVX-512, which take two terms of `bf16` in each lane.

use super::product::{Kernel, Product};
use super::stage::{Encoding, Source, with_matrix};
use super::tiled;
use crate::device::cpu::memory::matrix::Matrix;
use crate::device::cpu::vector::rows::for_vectors;
use crate::device::cpu::vector::tile::Terms;
use crate::num::{Bf16Dots, HostLanes, Isa, Stored, Twin};

impl Terms for Bf16Dots {
    #[inline(always)]
    fn mul_add<L: HostLanes>(self, a: L, b: L, sums: L) -> L {
        self.add_products(a, b, sums)
    }
}

/// How blocks are staged and multiplied, if the instruction set has dot products.
pub fn scheme() -> Option<(Encoding, Kernel<f32>)> {
    Isa::current().bf16_dots().map(|_| (Encoding::Pairs(copy), multiply as Kernel<f32>))
}

fn proof() -> Bf16Dots {
    Bf16Dots::detect().expect("the scheme is not chosen without them")
}

fn multiply(product: &mut Product<'_, f32>) {
    let (dots, is_row) = (proof(), product.a.rows() == 1);
    dots.vectorize(
        #[inline(always)]
        || tiled::block_of(dots.zeros::<f32, false>(), dots, product, is_row),
    );
}

/// An odd term is paired with zero in both factors.
fn copy(from: Source<'_>, within_rows: bool, to: &mut [f32], step: usize) {
    #[inline(always)]
    fn on<L: HostLanes>(
        (dots, zero): (Bf16Dots, L),
        from: Matrix<'_, impl Stored>,
        within_rows: bool,
        to: &mut [L::Float],
        step: usize,
    ) {
        if within_rows {
            for (i, to) in to.chunks_mut(step).take(from.rows()).enumerate() {
                let row = from.row(i);
                for_vectors!(Twin<L>, row.len(), |at| dots
                    .load(zero, at.of(row))
                    .store(&mut to[at.start / 2..][..L::LEN]));
            }
            return;
        }
        let (lower, upper) = (zero.lit_bits(0xffff), zero.lit_bits(0xffff_0000));
        for (i, to) in (0..from.rows()).step_by(2).zip(to.chunks_mut(step)) {
            let (first, second) = (from.row(i), (i + 1 < from.rows()).then(|| from.row(i + 1)));
            for_vectors!(Twin<L>, first.len(), |at| {
                let a = dots.load(zero, at.of(first));
                let b = if let Some(second) = second { dots.load(zero, at.of(second)) } else { zero };
                let (even, odd) = (a.and(lower).or(b.shift_left(16)), a.shift_right(16).or(b.and(upper)));
                let (low, high) = even.interleave(odd);
                Twin(low, high).store(&mut to[at.start..][..2 * L::LEN]);
            });
        }
    }
    let dots = proof();
    dots.vectorize(
        #[inline(always)]
        || with_matrix!(from, |from| on((dots, dots.zeros::<f32, false>()), from, within_rows, to, step)),
    );
}
