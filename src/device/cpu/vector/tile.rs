//! Register tiles, the innermost loops of matrix products and convolutions, and the copies that pack matrices into the
//! order in which those read them. Each checks its bounds once, as it starts.

#![expect(unsafe_code)]
#![expect(clippy::needless_range_loop, reason = "the indices are those of registers")]

use super::square::{SQUARE, transpose};
use crate::device::cpu::memory::matrix::{Axis, Matrix, MatrixMut};
use crate::num::{Float, HostLanes, Stored, load_widened, round_to_bf16, with_lanes};

/// What a product is added to.
#[derive(Clone, Copy)]
pub enum Onto<'a, T> {
    Zero,
    /// What the output holds.
    Output,
    /// This row, in every row.
    Bias(&'a [T]),
}

impl<T> Onto<'_, T> {
    pub fn output_if(accumulate: bool) -> Self {
        if accumulate { Self::Output } else { Self::Zero }
    }

    /// The same, for the columns from `first` on.
    #[inline(always)]
    pub fn skip(self, first: usize) -> Self {
        if let Self::Bias(bias) = self { Self::Bias(&bias[first..]) } else { self }
    }
}

impl<T: Float> Onto<'_, T> {
    /// Sets a row of the output to what is added, for a kernel that only adds.
    #[inline]
    pub fn start(self, row: &mut [T]) {
        match self {
            Self::Zero => row.fill(T::default()),
            Self::Bias(bias) => row.copy_from_slice(&bias[..row.len()]),
            Self::Output => {}
        }
    }
}

/// What a lane of a factor holds, and so how it is multiplied.
pub trait Terms: Copy {
    /// How many a lane holds.
    const IN_LANE: usize = 1;

    /// A vector from the start of a factor that has not been staged, and zeros past its end.
    #[inline(always)]
    fn load<L: HostLanes>(self, zero: L, from: &[impl Stored]) -> L {
        load_widened(zero, from)
    }

    #[inline(always)]
    fn mul_add<L: HostLanes>(self, a: L, b: L, sums: L) -> L {
        a.quick_mul_add(b, sums)
    }
}

/// A lane holds one float.
#[derive(Clone, Copy)]
pub struct Floats;

impl Terms for Floats {}

/// A lane holds one `f32`, which is rounded to `bf16` as it is loaded.
#[derive(Clone, Copy)]
pub struct Unrounded;

impl Terms for Unrounded {
    #[inline(always)]
    fn load<L: HostLanes>(self, zero: L, from: &[impl Stored]) -> L {
        round_to_bf16(load_widened(zero, from))
    }
}

/// Adds to `sums` a tile of `a b`, from the row `top` and the column `left` on, one outer product at a time.
///
/// Past the last row of `a`, the first of the tile stands in. The rows of `b` must be contiguous, and reach to the end
/// of the tile or, if it is `RAGGED`, into its last vector but not to its end.
#[inline(always)]
pub fn add_products<L: HostLanes, const ROWS: usize, const VECTORS: usize, const RAGGED: bool>(
    sums: &mut [[L; VECTORS]; ROWS],
    a: Matrix<'_, L::Float, impl Axis, impl Axis>,
    b: Matrix<'_, L::Float, impl Axis>,
    corner: [usize; 2],
) {
    add_products_of::<L, ROWS, VECTORS, RAGGED>(Floats, sums, a, b, corner);
}

/// [`add_products`] of any kind of terms.
#[inline(always)]
pub fn add_products_of<L: HostLanes, const ROWS: usize, const VECTORS: usize, const RAGGED: bool>(
    terms: impl Terms,
    sums: &mut [[L; VECTORS]; ROWS],
    a: Matrix<'_, L::Float, impl Axis, impl Axis>,
    b: Matrix<'_, L::Float, impl Axis>,
    [top, left]: [usize; 2],
) {
    assert!(top < a.rows() && a.columns() == b.rows() && b.column_step() == 1);
    let last = b.columns().saturating_sub(left).saturating_sub((VECTORS - 1) * L::LEN);
    assert!(last > 0 && (last < L::LEN) == RAGGED);
    let ((a_origin, rows, columns), (b_origin, b_rows, _), zero) = (a.parts(), b.parts(), sums[0][0].lit(0.0));
    let mut offsets = [0; ROWS];
    for i in 0..ROWS {
        offsets[i] = rows.offset(if top + i < a.rows() { top + i } else { top });
    }
    // Left to itself, the compiler may reach each row from the one before, which a narrow tile has no time for.
    if VECTORS == 1 {
        offsets = std::hint::black_box(offsets);
    }
    // With `<` the compiler derives a count of its own, and may compute it anew on each turn.
    let mut term = 0;
    while term != a.columns() {
        // SAFETY: it counts up to that, which is also the rows of `b`.
        unsafe { std::hint::assert_unchecked(term < columns.len() && term < b_rows.len()) };
        let a_column = a_origin.wrapping_offset(columns.offset(term));
        let (b_row, mut w) = (b_origin.wrapping_add(left).wrapping_offset(b_rows.offset(term)), [zero; VECTORS]);
        // SAFETY: every read is of elements of `a` or `b`, as checked above.
        unsafe {
            for j in 0..VECTORS {
                let from = b_row.add(j * L::LEN);
                w[j] = if RAGGED && j + 1 == VECTORS { zero.read_first(from, last) } else { zero.read(from) };
            }
            for i in 0..ROWS {
                let x = zero.splat(*a_column.wrapping_offset(offsets[i]));
                for j in 0..VECTORS {
                    sums[i][j] = terms.mul_add(x, w[j], sums[i][j]);
                }
            }
        }
        term += 1;
    }
}

/// Sets the tile of `out` from the row `top` and the column `left` on to `onto + sums`. It may overhang the last row,
/// and its last vector the last column.
#[inline(always)]
pub fn store_tile<L: HostLanes, const ROWS: usize, const VECTORS: usize>(
    mut sums: [[L; VECTORS]; ROWS],
    onto: Onto<'_, L::Float>,
    out: &mut MatrixMut<'_, L::Float>,
    [top, left]: [usize; 2],
) {
    let ([rows, columns], (origin, step)) = (out.shape(), out.parts());
    assert!(top < rows && left <= columns && (VECTORS - 1) * L::LEN < columns - left);
    let (corner, last_room) = (origin.wrapping_add(top * step + left), columns - left - (VECTORS - 1) * L::LEN);
    let (has_base, base, base_step) = match onto {
        Onto::Zero => (false, corner.cast_const(), 0),
        Onto::Output => (true, corner.cast_const(), step),
        Onto::Bias(bias) => (true, bias[..columns][left..].as_ptr(), 0),
    };
    let (is_whole, zero) = (last_room >= L::LEN, sums[0][0].lit(0.0));
    // Each case is chosen once for the tile, since a shallow one would take as long to branch as to multiply.
    macro_rules! each {
        (|$i:ident, $j:ident, $room:ident| $body:expr) => {
            if is_whole { each!(L::LEN, $i, $j, $room, $body) } else { each!(last_room, $i, $j, $room, $body) }
        };
        ($last:expr, $i:ident, $j:ident, $room:ident, $body:expr) => {
            for $i in 0..ROWS {
                if $i >= rows - top {
                    break;
                }
                for $j in 0..VECTORS {
                    let $room = if $j + 1 < VECTORS { L::LEN } else { $last };
                    $body
                }
            }
        };
    }
    // SAFETY: the output and the bias have `room` elements at each vector, as checked above.
    unsafe {
        if has_base {
            each!(|i, j, room| sums[i][j] = sums[i][j] + read_up_to(zero, base.add(i * base_step + j * L::LEN), room));
        }
        each!(|i, j, room| {
            let to = corner.add(i * step + j * L::LEN);
            if room >= L::LEN { sums[i][j].write(to) } else { sums[i][j].write_first(to, room) }
        });
    }
}

/// The dot products of `ROWS` rows of `a` from `top` on with `width` rows of `b` from `left` on, with their lanes not
/// yet summed. That of rows `i` and `j` is at `j * ROWS + i`. Those of rows past the last mean nothing. All must be contiguous.
#[inline(always)]
pub fn dot_products<L: HostLanes, const ROWS: usize, const SUMS: usize>(
    zero: L,
    a: Matrix<'_, L::Float, impl Axis>,
    b: Matrix<'_, L::Float, impl Axis>,
    corner: [usize; 2],
    width: usize,
) -> [L; SUMS] {
    dot_products_of::<L, _, ROWS, SUMS>(Floats, zero, a, b, corner, width)
}

/// [`dot_products`] of any kind of terms, of which those of `a` have been staged.
#[inline(always)]
pub fn dot_products_of<L: HostLanes, M: Terms, const ROWS: usize, const SUMS: usize>(
    terms: M,
    zero: L,
    a: Matrix<'_, L::Float, impl Axis>,
    b: Matrix<'_, impl Stored, impl Axis>,
    [top, left]: [usize; 2],
    width: usize,
) -> [L; SUMS] {
    assert!(top < a.rows() && left < b.rows() && a.columns() == b.columns().div_ceil(M::IN_LANE));
    assert!(a.column_step() == 1 && b.column_step() == 1);
    let (a_rows, mut sums, mut held) = (row_starts::<_, ROWS>(a, top), [zero; SUMS], [zero; ROWS]);
    // Each row in use takes a register for its address.
    macro_rules! passes {
        ($($first:literal)*) => {$(if $first < width && left + $first < b.rows() {
            let b_rows = row_starts::<_, 8>(b, left + $first);
            // SAFETY: each vector is within its row.
            super::rows::for_runs!(M::IN_LANE * L::LEN, b.columns(), |at| unsafe {
                for i in 0..ROWS {
                    held[i] = read_up_to(zero, a_rows[i].add(at.start / M::IN_LANE), at.len.div_ceil(M::IN_LANE));
                }
                for j in $first..width.min($first + 8) {
                    let w = terms.load(zero, std::slice::from_raw_parts(b_rows[j - $first].add(at.start), at.len));
                    for i in 0..ROWS {
                        sums[j * ROWS + i] = terms.mul_add(held[i], w, sums[j * ROWS + i]);
                    }
                }
            });
        })*};
    }
    assert!(width <= 16);
    passes!(0 8);
    sums
}

/// Where `N` rows start, from `first` on. The last row of the matrix stands in for those past it.
#[inline(always)]
fn row_starts<T: Copy, const N: usize>(matrix: Matrix<'_, T, impl Axis>, first: usize) -> [*const T; N] {
    let mut starts = [matrix.at(first, 0); N];
    if first + N <= matrix.rows() {
        for i in 1..N {
            starts[i] = matrix.at(first + i, 0);
        }
    } else {
        // The compiler would otherwise work out both cases for every tile.
        let last = std::hint::black_box(matrix.rows() - 1);
        for i in 1..N {
            starts[i] = matrix.at(last.min(first + i), 0);
        }
    }
    starts
}

/// Some vectors of a contiguous row, by where they start.
#[derive(Clone, Copy)]
pub struct SparseTile<const VECTORS: usize> {
    first: usize,
    /// From the first.
    offsets: [usize; VECTORS],
    greatest: usize,
}

impl<const VECTORS: usize> SparseTile<VECTORS> {
    /// None may come before the first.
    #[inline(always)]
    pub fn new(start: impl Fn(usize) -> usize) -> Self {
        let mut picks = Self { first: start(0), offsets: [0; VECTORS], greatest: start(0) };
        for j in 1..VECTORS {
            let start = start(j).max(picks.first);
            (picks.offsets[j], picks.greatest) = (start - picks.first, picks.greatest.max(start));
        }
        picks
    }

    /// For each bit `k` of `mask`, adds `factors[k]` times these vectors of row `k` of `b` to `sums`.
    #[inline(always)]
    pub fn add_terms<L: HostLanes>(
        self,
        sums: &mut [L; VECTORS],
        mut mask: u64,
        factors: &[L::Float],
        b: Matrix<'_, L::Float, impl Axis>,
    ) {
        assert!(factors.len() <= b.rows() && mask.unbounded_shr(factors.len() as u32) == 0);
        assert!(b.column_step() == 1 && self.greatest.saturating_add(L::LEN) <= b.columns());
        while mask != 0 {
            let term = mask.trailing_zeros() as usize;
            // SAFETY: the term has a factor and a row, and the vectors are within that, as checked above.
            unsafe {
                std::hint::assert_unchecked(term < b.rows());
                let (factor, row) = (sums[0].splat(*factors.get_unchecked(term)), b.at(term, self.first));
                for j in 0..VECTORS {
                    sums[j] = factor.quick_mul_add(factor.read(row.add(self.offsets[j])), sums[j]);
                }
            }
            mask &= mask - 1;
        }
    }

    /// Adds `sums` to these vectors of `row`, in order.
    #[inline(always)]
    pub fn add_to<L: HostLanes>(self, sums: [L; VECTORS], row: &mut [L::Float]) {
        assert!(self.greatest.saturating_add(L::LEN) <= row.len());
        for j in 0..VECTORS {
            // SAFETY: the vector is within the row, as checked above.
            unsafe {
                let to = row.as_mut_ptr().add(self.first).add(self.offsets[j]);
                (sums[j].read(to) + sums[j]).write(to);
            }
        }
    }
}

/// `count` floats, or a whole vector if there are more; the other lanes are those of `zero`.
///
/// # Safety
/// That many floats must be readable.
#[inline(always)]
unsafe fn read_up_to<L: HostLanes>(zero: L, from: *const L::Float, count: usize) -> L {
    // SAFETY: passed on from the caller.
    unsafe { if count >= L::LEN { zero.read(from) } else { zero.read_first(from, count) } }
}

/// Copies `source` to rows that are `width` apart, filling each up to a whole vector with zeros.
///
/// # Safety
/// `source` must have columns, and `to` room for its rows and its columns, each rounded up to a multiple of `L::LEN`.
#[inline(always)]
unsafe fn pack<L: HostLanes>(zero: L, source: Matrix<'_, L::Float>, to: *mut L::Float, width: usize) {
    let (rows, columns) = (source.rows(), source.columns());
    // SAFETY: every read is of an element of `source`, and the caller vouches for the writes.
    unsafe {
        if source.column_step() == 1 || columns == 1 {
            for row in 0..rows {
                for column in (0..columns).step_by(L::LEN) {
                    read_up_to(zero, source.at(row, column), columns - column).write(to.add(row * width + column));
                }
            }
        } else if source.row_step() == 1 {
            for column in (0..columns).step_by(L::LEN) {
                for row in (0..rows).step_by(L::LEN) {
                    let mut square = [zero; SQUARE];
                    if column + L::LEN <= columns && row + L::LEN <= rows {
                        for (i, vector) in square[..L::LEN].iter_mut().enumerate() {
                            *vector = zero.read(source.at(row, column + i));
                        }
                    } else {
                        for (i, vector) in square[..L::LEN].iter_mut().enumerate() {
                            if column + i < columns {
                                *vector = read_up_to(zero, source.at(row, column + i), rows - row);
                            }
                        }
                    }
                    transpose(&mut square);
                    for (i, vector) in square[..L::LEN].iter().enumerate() {
                        vector.write(to.add((row + i) * width + column));
                    }
                }
            }
        } else {
            for row in 0..rows {
                zero.write(to.add(row * width + (columns - 1) / L::LEN * L::LEN));
                for column in 0..columns {
                    to.add(row * width + column).write(*source.at(row, column));
                }
            }
        }
    }
}

/// A checked [`pack`]. `width` is a whole number of vectors, and `to` has room for a multiple of [`SQUARE`] rows.
#[inline(never)]
pub fn repack<T: Float>(source: Matrix<'_, T>, to: &mut [T], width: usize) {
    #[inline(always)]
    fn on<L: HostLanes>(zero: L, source: Matrix<'_, L::Float>, to: &mut [L::Float], width: usize) {
        assert!(source.columns().next_multiple_of(L::LEN) <= width);
        assert!(source.rows().next_multiple_of(SQUARE) * width <= to.len());
        if source.columns() > 0 {
            // SAFETY: there is room, as just checked.
            unsafe { pack(zero, source, to.as_mut_ptr(), width) }
        }
    }
    with_lanes!(T, |zero| on(zero, source, to, width));
}

/// Copies `scale` times `from`, whose rows are contiguous, to rows of whole vectors that follow one another.
#[inline(always)]
pub fn pack_scaled<L: HostLanes>(scale: L, from: Matrix<'_, L::Float>, to: &mut [L::Float]) {
    let step = from.columns().next_multiple_of(L::LEN);
    assert!((from.column_step() == 1 || from.columns() == 1) && from.rows().saturating_mul(step) <= to.len());
    scale.out_of_line(
        #[inline(always)]
        move || {
            for column in (0..step).step_by(L::LEN) {
                for row in 0..from.rows() {
                    // SAFETY: the reads are of elements, and the writes within the length that was checked.
                    unsafe {
                        let values = read_up_to(scale.lit(0.0), from.at(row, column), from.columns() - column);
                        (values * scale).write(to.as_mut_ptr().add(row * step + column));
                    }
                }
            }
        },
    );
}

/// The reverse of [`pack_scaled`], with a scale for each row. It sets `to`, or adds to it.
#[inline(always)]
pub fn unpack_scaled<L: HostLanes>(
    zero: L,
    from: &[L::Float],
    scale: impl Fn(usize) -> L::Float,
    mut to: MatrixMut<'_, L::Float>,
    accumulate: bool,
) {
    let ([rows, columns], (origin, to_step)) = (to.shape(), to.parts());
    let step = columns.next_multiple_of(L::LEN);
    assert!(rows.saturating_mul(step) <= from.len());
    zero.out_of_line(
        #[inline(always)]
        move || {
            for column in (0..step).step_by(L::LEN) {
                for row in 0..rows {
                    // SAFETY: the reads are within the length that was checked, and the writes are of elements.
                    unsafe {
                        let to = std::slice::from_raw_parts_mut(origin.add(row * to_step + column), columns - column);
                        (zero.read(from.as_ptr().add(row * step + column)) * zero.splat(scale(row)))
                            .put(to, accumulate);
                    }
                }
            }
        },
    );
}
