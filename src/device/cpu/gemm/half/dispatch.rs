//! The choice of a kernel, and the blocks that it is given.

use super::stage::{Encoding, Source, Stage};
use super::thin::{self, Thin, ThinKernel};
use crate::device::cpu::gemm::dispatch::takes_as_row;
use crate::device::cpu::gemm::product::{Kernel, PANEL_ROW, Product};
use crate::device::cpu::gemm::split::{Outline, on_threads};
use crate::device::cpu::gemm::tiled;
use crate::device::cpu::memory::matrix::MatrixMut;
use crate::device::cpu::runtime::ranges::runs;
use crate::device::cpu::vector::square::SQUARE;
use crate::device::cpu::vector::tile::Onto;
use crate::num::Isa;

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

/// The kernels for one encoding.
struct Scheme {
    encoding: Encoding,
    tiles: Kernel<f32>,
    /// Dot products with one row at a time, and with four.
    dots: [ThinKernel; 2],
}

impl Scheme {
    fn in_floats(rounds: bool) -> Self {
        Self {
            encoding: if rounds { Encoding::Rounded } else { Encoding::Widened },
            tiles: |product| tiled::block(product, product.a.rows() == 1),
            dots: [thin::dots::<1>, if Isa::current().lanes::<f32>() >= 4 { thin::dots::<4> } else { thin::dots::<1> }],
        }
    }

    fn in_pairs() -> Option<Self> {
        #[cfg(target_arch = "x86_64")]
        if Isa::current().bf16_dots().is_some() {
            use super::pairs::{copy, dots, tiles};
            return Some(Self { encoding: Encoding::Pairs(copy), tiles, dots: [dots::<1>, dots::<4>] });
        }
        None
    }
}

/// How a whole product is computed, whatever the part that a thread has.
#[derive(Clone, Copy)]
enum Method {
    Tiles(Encoding, Kernel<f32>),
    Thin(Encoding, ThinKernel),
    InBands(Encoding, ThinKernel),
}

impl Method {
    fn choose([a, b]: [Source<'_>; 2], rounds: bool) -> Self {
        let ([m, k], [n, _]) = (a.shape(), b.shape());
        let is_bf16 = rounds || matches!((a, b), (Source::BF16(_), Source::BF16(_)));
        let floats = Scheme::in_floats(rounds);
        let pairs = is_bf16.then(Scheme::in_pairs).flatten();
        let &Scheme { encoding, tiles, dots } = pairs.as_ref().unwrap_or(&floats);
        let has_dots = b.has_rows() && k >= SQUARE && (m <= THIN_BLOCK[0] || (n <= 8 && a.has_rows()));
        match b {
            Source::F16(_) if rounds => Self::Tiles(encoding, tiles),
            _ if has_dots && pairs.is_none() && m == 1 && k >= 256 && n >= 128 => Self::InBands(encoding, dots[0]),
            _ if has_dots => Self::Thin(encoding, dots[usize::from(m > 1)]),
            _ if b.t().has_rows() && m <= 4 => Self::Thin(floats.encoding, thin::weighted_rows),
            _ => Self::Tiles(encoding, tiles),
        }
    }

    fn multiply(self, [a, b]: [Source<'_>; 2], onto: Onto<'_, f32>, mut out: MatrixMut<'_, f32>) {
        let ([m, k], [n, _]) = (a.shape(), b.shape());
        let (encoding, limits) = match self {
            Self::Tiles(encoding, _) => (encoding, [tiled::HEIGHT * 8 / 7, tiled::DEPTH * encoding.terms()]),
            Self::Thin(encoding, _) | Self::InBands(encoding, _) => (encoding, THIN_BLOCK),
        };
        let (height, depth) = (even_run(m, limits[0], 12), even_run(k, limits[1], 2 * SQUARE));
        let (mut lefts, mut rights) = (Stage::new(encoding, [height, depth]), None);
        let rounds = !matches!(encoding, Encoding::Widened);
        for rows in runs(0..m, height) {
            for terms in runs(0..k, depth) {
                let onto = if terms.start > 0 { Onto::Output } else { onto };
                let (a, b) = (a.part(rows.clone(), terms.clone()), b.part(0..n, terms.clone()));
                let mut out = out.part(rows.clone(), 0..n);
                match self {
                    Self::Thin(_, kernel) => kernel(Thin { a: lefts.load_rows(a), b, rounds, onto, out }),
                    Self::InBands(_, kernel) => {
                        thin::in_bands(kernel, Thin { a: lefts.load_rows(a), b, rounds, onto, out })
                    }
                    Self::Tiles(_, kernel) => {
                        let a = lefts.load(a);
                        let rights = rights.get_or_insert_with(|| Stage::new(encoding, [n.min(PANEL), depth]));
                        for columns in runs(0..n, PANEL) {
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

/// The length of about equal runs that cover `len`. The limit is a multiple of the grain.
fn even_run(len: usize, limit: usize, grain: usize) -> usize {
    if len <= limit { len } else { len.div_ceil(len.div_ceil(limit)).next_multiple_of(grain) }
}
