//! Products in `f32` whose factors are of a half type, or are rounded to `bf16`.
//!
//! The factors are [staged](Stage) a block at a time, for the kernels of `f32` or for the one on pairs of `bf16`. Only a
//! thin product, which reads each element of `b` about once, leaves that where it lies and converts it in registers.

use std::ops::Range;

use super::dispatch::takes_as_row;
use super::product::{Kernel, PANEL_ROW, Product};
use super::split::{Outline, on_threads};
use super::stage::{Encoding, Source, Stage};
use super::{thin, tiled};
use crate::device::cpu::memory::matrix::{Matrix, MatrixMut};
use crate::device::cpu::vector::square::SQUARE;
use crate::device::cpu::vector::tile::{Floats, Onto, Terms, Unrounded};
use crate::num::{Isa, Stored};

/// The most rows of a thin product, and the most terms that it stages.
const THIN_BLOCK: [usize; 2] = [24, 4096];
/// The columns of a staged panel.
const PANEL: usize = PANEL_ROW / size_of::<f32>();

/// Sets the contiguous `out` to `onto + a b`. If it `rounds`, each element of a factor is first rounded to `bf16`.
pub fn half_gemm(a: Source<'_>, b: Source<'_>, rounds: bool, out: &mut [f32], mut onto: Onto<'_, f32>) {
    let ([m, k], [_, n]) = (a.shape(), b.shape());
    if out.is_empty() {
        return;
    }
    if k == 0 {
        return out.chunks_mut(n).for_each(|row| onto.start(row));
    }
    // From here on the columns of both are terms.
    let (a, b) = if takes_as_row([m, n], out, &mut onto) { (b.t(), a) } else { (a, b.t()) };
    let [m, n] = [a, b].map(|factor| factor.shape()[0]);
    let outline = Outline { sizes: [m, k, n], a_by_columns: a.t().has_rows(), b_by_rows: b.t().has_rows() };
    let method = Method::choose([a, b], rounds);
    on_threads(outline, onto, MatrixMut::new(out, [m, n], n), &|[rows, terms, columns], onto, out| {
        method.multiply([a.part(rows, terms.clone()), b.part(columns, terms)], onto, out);
    });
}

/// How a whole product is computed, whatever the part that a thread has.
#[derive(Clone, Copy)]
enum Method {
    Tiles(Encoding, Kernel<f32>),
    Thin(Encoding, Thin),
}

#[derive(Clone, Copy)]
enum Thin {
    Dots,
    DotsInBands,
    DotsByFours,
    WeightedRows,
}

impl Method {
    fn choose([a, b]: [Source<'_>; 2], rounds: bool) -> Self {
        let ([m, k], [n, _]) = (a.shape(), b.shape());
        let encoding = if rounds { Encoding::Rounded } else { Encoding::Widened };
        let pairs = in_pairs().filter(|_| rounds || matches!((a, b), (Source::BF16(_), Source::BF16(_))));
        // Pairs make up for their staging sooner.
        let few = if pairs.is_some() { THIN_BLOCK[0] / 3 } else { THIN_BLOCK[0] };
        let converts = !(rounds && matches!(b, Source::F16(_)));
        if converts && b.has_rows() && k >= SQUARE && (m <= few || (n <= 8 && a.has_rows())) {
            let kernel = match m {
                1 if k >= 256 && n >= 128 => Thin::DotsInBands,
                2.. if Isa::current().lanes::<f32>() >= 4 => Thin::DotsByFours,
                _ => Thin::Dots,
            };
            Self::Thin(encoding, kernel)
        } else if converts && b.t().has_rows() && m <= 4 {
            Self::Thin(encoding, Thin::WeightedRows)
        } else {
            pairs.unwrap_or(Self::Tiles(encoding, |product| tiled::block(product, product.a.rows() == 1)))
        }
    }

    fn multiply(self, [a, b]: [Source<'_>; 2], onto: Onto<'_, f32>, mut out: MatrixMut<'_, f32>) {
        let ([m, k], [n, _]) = (a.shape(), b.shape());
        let (encoding, limits) = match self {
            Self::Tiles(encoding, _) => (encoding, [tiled::HEIGHT * 8 / 7, tiled::DEPTH * encoding.terms()]),
            Self::Thin(encoding, _) => (encoding, THIN_BLOCK),
        };
        let (height, depth) = (even_run(m, limits[0], 12), even_run(k, limits[1], 2 * SQUARE));
        let (mut lefts, mut rights) = (Stage::new(encoding, [height, depth]), None);
        for rows in runs(m, height) {
            for terms in runs(k, depth) {
                let onto = if terms.start > 0 { Onto::Output } else { onto };
                let (a, b) = (a.part(rows.clone(), terms.clone()), b.part(0..n, terms.clone()));
                let mut out = out.part(rows.clone(), 0..n);
                match self {
                    Self::Thin(_, kernel) => kernel.multiply(encoding, lefts.load_rows(a), b.t(), onto, out),
                    Self::Tiles(_, kernel) => {
                        let a = lefts.load(a);
                        let rights = rights.get_or_insert_with(|| Stage::new(encoding, [n.min(PANEL), depth]));
                        for columns in runs(n, PANEL) {
                            let b = rights.load(b.part(columns.clone(), 0..terms.len())).t();
                            let (onto, out) = (onto.skip(columns.start), out.part(0..rows.len(), columns));
                            kernel(&mut Product { a, b, onto, out });
                        }
                    }
                }
            }
        }
    }
}

fn in_pairs() -> Option<Method> {
    #[cfg(target_arch = "x86_64")]
    return super::pairs::scheme().map(|(encoding, kernel)| Method::Tiles(encoding, kernel));
    #[cfg(not(target_arch = "x86_64"))]
    None
}

impl Thin {
    fn multiply(
        self,
        encoding: Encoding,
        a: Matrix<'_, f32>,
        b: Source<'_>,
        onto: Onto<'_, f32>,
        out: MatrixMut<'_, f32>,
    ) {
        match (b, encoding) {
            (Source::F32(b), Encoding::Rounded) => self.run(Unrounded, Product { a, b, onto, out }),
            (Source::F32(b), _) => self.run(Floats, Product { a, b, onto, out }),
            (Source::F16(b), _) => self.run(Floats, Product { a, b, onto, out }),
            (Source::BF16(b), _) => self.run(Floats, Product { a, b, onto, out }),
        }
    }

    fn run(self, terms: impl Terms, mut product: Product<'_, f32, impl Stored>) {
        match self {
            Self::Dots => thin::dots_of::<_, 1>(terms, &mut product),
            Self::DotsInBands => thin::in_bands(&mut product, |band| thin::dots_of::<_, 1>(terms, band)),
            Self::DotsByFours => thin::dots_of::<_, 4>(terms, &mut product),
            Self::WeightedRows => thin::weighted_rows(terms, &mut product),
        }
    }
}

/// The length of about equal runs that cover `len`. The limit is a multiple of the grain.
fn even_run(len: usize, limit: usize, grain: usize) -> usize {
    if len <= limit { len } else { len.div_ceil(len.div_ceil(limit)).next_multiple_of(grain) }
}

fn runs(len: usize, each: usize) -> impl Iterator<Item = Range<usize>> {
    (0..len).step_by(each).map(move |start| start..len.min(start + each))
}
