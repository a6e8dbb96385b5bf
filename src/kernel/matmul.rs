//! Batched and complex products, on the real kernel.

use super::gemm::{Matrix, Onto, gemm, sparing_gemm};
use super::map::dense_copy;
use super::stage::Walk;
use super::{Layout, Scratch, Target, View, threads, with_float};
use crate::num::{Float, Lane, Twin, with_lanes};

/// How a factor is read.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Form {
    /// Whether its last two axes are swapped.
    pub transpose: bool,
    pub conjugate: bool,
}

impl Form {
    pub const PLAIN: Self = Self { transpose: false, conjugate: false };
    pub const TRANSPOSE: Self = Self { transpose: true, conjugate: false };
    pub const ADJOINT: Self = Self { transpose: true, conjugate: true };

    /// One form after the other.
    pub fn then(self, other: Self) -> Self {
        Self { transpose: self.transpose ^ other.transpose, conjugate: self.conjugate ^ other.conjugate }
    }

    /// The last two entries of a shape or of its strides, as this form reads them.
    #[inline]
    pub fn last_two<T: Copy>(self, axes: &[T]) -> [T; 2] {
        let [a, b] = *axes.last_chunk().expect("a matrix has two axes");
        if self.transpose { [b, a] } else { [a, b] }
    }
}

#[derive(Clone, Copy)]
pub struct Factor<'a> {
    pub view: View<'a>,
    pub form: Form,
}

impl<'a> Factor<'a> {
    /// The real matrix at `data`, or the real parts of the complex one.
    ///
    /// # Safety
    /// `data` must be where one of this factor's matrices starts, or the imaginary part there.
    #[inline]
    unsafe fn matrix<T: Float>(self, data: *const T) -> Matrix<'a, T> {
        let Layout { shape, strides, .. } = *self.view.layout();
        let floats = if self.view.dtype().is_complex() { 2 } else { 1 };
        // SAFETY: these are the view's own sizes and strides.
        unsafe { Matrix::from_raw(data, self.form.last_two(shape), self.form.last_two(strides).map(|s| s * floats)) }
    }

    fn batches(self, over: &Layout<'_>) -> Walk {
        let Layout { shape, strides, .. } = *self.view.layout();
        let own = Layout::new(&shape[..shape.len() - 2], &strides[..shape.len() - 2]);
        Walk::new(self.view.data(), self.view.dtype(), &own, over)
    }
}

/// `a b + bias`, over leading axes that broadcast. All have the type of `out`, which is contiguous, as is `bias`.
pub fn matmul(a: Factor<'_>, b: Factor<'_>, bias: Option<View<'_>>, out: Target<'_>) {
    assert!(a.view.dtype() == out.dtype() && b.view.dtype() == out.dtype());
    with_float!(out.dtype(), T => batched::<T>(a, b, bias.map(View::slice), out));
}

fn batched<T: Float>(a: Factor<'_>, b: Factor<'_>, bias: Option<&[T]>, out: Target<'_>) {
    let Layout { shape, strides, len, .. } = *out.layout();
    let onto = bias.map_or(Onto::output_if(out.accumulate), Onto::Bias);
    let complex = out.dtype().is_complex();
    let [m, n] = Form::PLAIN.last_two(shape);
    let one = |a_data: *const u8, b_data: *const u8, out: &mut [T]| {
        // SAFETY: the pointers are to matrices of these factors.
        unsafe {
            if complex {
                complex_product((a, a_data.cast()), (b, b_data.cast()), out, onto);
            } else {
                sparing_gemm(a.matrix(a_data.cast()), b.matrix(b_data.cast()), out, n, onto);
            }
        }
    };
    if len == 0 {
    } else if len == m * n {
        one(a.view.data(), b.view.data(), out.slice());
    } else {
        let over = Layout::new(&shape[..shape.len() - 2], &strides[..shape.len() - 2]);
        let (a_batches, b_batches, out) = (a.batches(&over), b.batches(&over), out.slice::<T>());
        let (each, cost) = (out.len() / over.len, out.len().saturating_mul(a.form.last_two(a.view.shape())[1]) / 8);
        threads::split_rows([out], over.len, 1, cost, |batches, [out]| {
            batches.zip(out.chunks_mut(each)).for_each(|(i, out)| one(a_batches.at(i), b_batches.at(i), out));
        });
    }
}

/// With rows of interleaved parts, `a b` is two real products: `Re(a) b + Im(a) (i b)`.
unsafe fn complex_product<T: Float>(
    (a, a_data): (Factor<'_>, *const T),
    (b, b_data): (Factor<'_>, *const T),
    out: &mut [T],
    onto: Onto<'_, T>,
) {
    // SAFETY: passed on from the caller.
    let (a_re, a_im) = unsafe { (a.matrix(a_data), a.matrix(a_data.wrapping_add(1))) };
    let (shape, strides) = (b.form.last_two(b.view.shape()), b.form.last_two(b.view.layout().strides));
    let (k, width, layout) = (shape[0], 2 * shape[1], Layout::new(&shape, &strides));
    // SAFETY: this is one matrix of `b`.
    let mut plain = dense_copy::<T>(unsafe { View::new(b_data.cast(), &layout, b.view.dtype()) });
    let mut turned = Scratch::<T>::new(k * width);
    #[inline(always)]
    fn turn<L: Lane>(zero: L, plain: &mut [L::Float], turned: &mut [L::Float], [a_sign, b_sign]: [f64; 2]) {
        for (plain, turned) in plain.chunks_mut(2 * L::LEN).zip(turned.chunks_mut(2 * L::LEN)) {
            let Twin(low, high) = Twin(zero, zero).load(plain);
            let (re, im) = low.deinterleave(high);
            for (out, (low, high)) in
                [(plain, re.interleave(im * b_sign)), (turned, (im * (-a_sign * b_sign)).interleave(re * a_sign))]
            {
                Twin(low, high).store(out);
            }
        }
    }
    let signs = [a.form, b.form].map(|form| if form.conjugate { -1.0 } else { 1.0 });
    with_lanes!(T, |zero| turn(zero, &mut plain, &mut turned, signs));
    gemm(a_re, Matrix::new(&plain, [k, width], width), out, width, onto);
    gemm(a_im, Matrix::new(&turned, [k, width], width), out, width, Onto::Output);
}
