//! The kernels on the dot products of AVX-512, which take two terms of `bf16` in each lane.

use super::stage::{Source, with_matrix};
use super::thin::Thin;
use crate::device::cpu::gemm::product::Product;
use crate::device::cpu::gemm::thin::dots_on;
use crate::device::cpu::gemm::tiled::block_of;
use crate::device::cpu::memory::matrix::Matrix;
use crate::device::cpu::vector::rows::for_vectors;
use crate::device::cpu::vector::tile::Terms;
use crate::num::{Bf16Dots, HostLanes, Stored, Twin};

impl Terms for Bf16Dots {
    const IN_LANE: usize = 2;

    #[inline(always)]
    fn load<L: HostLanes>(self, zero: L, from: &[impl Stored]) -> L {
        self.load_pairs(zero, from)
    }

    #[inline(always)]
    fn mul_add<L: HostLanes>(self, a: L, b: L, sums: L) -> L {
        self.add_products(a, b, sums)
    }
}

fn proof() -> Bf16Dots {
    Bf16Dots::detect().expect("these kernels are not chosen without them")
}

pub fn tiles(product: &mut Product<'_, f32>) {
    let (dots, is_row) = (proof(), product.a.rows() == 1);
    dots.vectorize(
        #[inline(always)]
        || block_of(dots.zeros::<f32, false>(), dots, product, is_row),
    );
}

pub fn dots<const ROWS: usize>(Thin { a, b, onto, out, .. }: Thin<'_>) {
    fn of<const ROWS: usize>(dots: Bf16Dots, product: &mut Product<'_, f32, impl Stored>) {
        dots.vectorize(
            #[inline(always)]
            || dots_on::<_, ROWS>(dots.zeros::<f32, false>(), dots, product),
        );
    }
    match b.t() {
        Source::F32(b) => of::<ROWS>(proof(), &mut Product { a, b, onto, out }),
        Source::BF16(b) => of::<ROWS>(proof(), &mut Product { a, b, onto, out }),
        Source::F16(_) => unreachable!("it is rounded in tiles"),
    }
}

/// An odd term is paired with zero in both factors.
pub fn copy(from: Source<'_>, within_rows: bool, to: &mut [f32], step: usize) {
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
                let a = dots.load_pairs(zero, at.of(first));
                let b = if let Some(second) = second { dots.load_pairs(zero, at.of(second)) } else { zero };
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
