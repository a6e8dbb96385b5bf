//! Products of a few staged rows with a `b` that stays where it lies.

use super::stage::Source;
use crate::device::cpu::Scratch;
use crate::device::cpu::gemm::product::Product;
use crate::device::cpu::gemm::thin::dots_of;
use crate::device::cpu::memory::matrix::{Matrix, MatrixMut};
use crate::device::cpu::vector::rows::for_vectors;
use crate::device::cpu::vector::tile::{Floats, Onto, Terms, Unrounded};
use crate::num::{HostLanes, Stored, with_lanes};

/// `out = onto + a bᵀ`
pub struct Thin<'a> {
    pub a: Matrix<'a, f32>,
    pub b: Source<'a>,
    /// Whether `b` is to be rounded to `bf16`. It is then not `f16`.
    pub rounds: bool,
    pub onto: Onto<'a, f32>,
    pub out: MatrixMut<'a, f32>,
}

pub type ThinKernel = fn(Thin<'_>);

/// Calls a kernel with the terms and the product of a [`Thin`].
macro_rules! in_floats {
    ($kernel:expr, $thin:expr) => {{
        let Thin { a, b, rounds, onto, out } = $thin;
        match b.t() {
            Source::F32(b) if rounds => $kernel(Unrounded, &mut Product { a, b, onto, out }),
            Source::F32(b) => $kernel(Floats, &mut Product { a, b, onto, out }),
            Source::F16(b) => $kernel(Floats, &mut Product { a, b, onto, out }),
            Source::BF16(b) => $kernel(Floats, &mut Product { a, b, onto, out }),
        }
    }};
}

/// For a `b` whose terms are contiguous.
pub fn dots<const ROWS: usize>(thin: Thin<'_>) {
    in_floats!(dots_of::<f32, ROWS>, thin);
}

/// Runs a kernel of dot products for one row, on a row from each of a few bands of `b` at a time. The processor fetches a
/// few long runs of memory sooner than many short ones, which counts if widening leaves it less room to look ahead.
pub fn in_bands(kernel: ThinKernel, Thin { a, b, rounds, onto, mut out }: Thin<'_>) {
    const BANDS: usize = 8;
    let [n, k] = b.shape();
    let (each, whole) = (n / BANDS, n - n % BANDS);
    let mut sums = Scratch::new(whole);
    for (first, sums) in sums.chunks_exact_mut(BANDS).enumerate() {
        let (b, out) = (b.spaced_rows(first, each, BANDS), MatrixMut::new(sums, [1, BANDS], BANDS));
        kernel(Thin { a, b, rounds, onto: Onto::Zero, out });
    }
    let row = &mut out.row(0)[..whole];
    onto.start(row);
    for (band, row) in row.chunks_exact_mut(each.max(1)).enumerate() {
        row.iter_mut().zip(sums.as_chunks::<BANDS>().0).for_each(|(out, sums)| *out += sums[band]);
    }
    if whole < n {
        kernel(Thin { a, b: b.part(whole..n, 0..k), rounds, onto: onto.skip(whole), out: out.part(0..1, whole..n) });
    }
}

/// For a `b` that is contiguous across its terms.
pub fn weighted_rows(thin: Thin<'_>) {
    in_floats!(weighted_rows_of, thin);
}

/// Each row of the result as a weighted sum of the rows of `b`, which it reads from end to end. There must be a term.
fn weighted_rows_of(terms: impl Terms, product: &mut Product<'_, f32, impl Stored>) {
    /// The rows of `b` that one pass over the result takes in.
    const DEPTH: usize = 8;
    #[inline(always)]
    fn add<L: HostLanes, const N: usize>(zero: L, terms: impl Terms, mut part: Product<'_, L::Float, impl Stored>) {
        let ([m, _, n], mut rows, mut weights) = (part.sizes(), [part.b.row(0); N], [zero; N]);
        for i in 0..m {
            for term in 0..N {
                (rows[term], weights[term]) = (&part.b.row(term)[..n], zero.splat(part.a.get(i, term)));
            }
            let out = part.out.row(i);
            part.onto.start(out);
            for_vectors!(L, n, |at| {
                let mut sum = zero;
                for term in 0..N {
                    sum = terms.mul_add(weights[term], terms.load(zero, at.of(rows[term])), sum);
                }
                sum.put(at.of_mut(out), true);
            });
        }
    }
    let [m, k, n] = product.sizes();
    with_lanes!(f32, |zero| {
        for first in (0..k - k % DEPTH).step_by(DEPTH) {
            add::<_, DEPTH>(zero, terms, product.part(0..m, first..first + DEPTH, 0..n));
        }
        for term in k - k % DEPTH..k {
            add::<_, 1>(zero, terms, product.part(0..m, term..term + 1, 0..n));
        }
    });
}
