//! The linear recurrence behind cumulative sums and products.

use std::ops::{Add, Mul};

use num_complex::{Complex32, Complex64};

use super::{Around, Scratch, Target, View, threads};
use crate::num::{DType, Element, Stored};

/// Along one axis, `h[0] = terms[0]` and `h[i] = factors[i] * h[i - 1] + terms[i]`; absent factors are 1.
///
/// In reverse, `h[i] = conj(factors[i + 1]) * h[i + 1] + terms[i]`, which is the adjoint. The state is kept in double
/// precision. All three tensors are contiguous and alike.
pub fn scan(terms: View<'_>, factors: Option<View<'_>>, around: Around, reverse: bool, out: Target<'_>) {
    match out.dtype() {
        DType::F32 => run::<f32, f64>(terms, factors, around, reverse, out),
        DType::F64 => run::<f64, f64>(terms, factors, around, reverse, out),
        DType::C32 => run::<Complex32, Complex64>(terms, factors, around, reverse, out),
        _ => run::<Complex64, Complex64>(terms, factors, around, reverse, out),
    }
}

fn run<T: Stored, Wide: Element + Add<Output = Wide> + Mul<Output = Wide>>(
    terms: View<'_>,
    factors: Option<View<'_>>,
    Around { outer, len, inner }: Around,
    reverse: bool,
    out: Target<'_>,
) {
    if terms.len() == 0 {
        return;
    }
    let (terms, factors) = (terms.slice::<T>(), factors.map(View::slice::<T>));
    let wide = |x: T| Wide::narrow(x.widen());
    let advance = |state: Wide, term: T, factor: Option<T>| match factor {
        Some(factor) if reverse => Wide::narrow(factor.widen().conj()) * state + wide(term),
        Some(factor) => wide(factor) * state + wide(term),
        None => state + wide(term),
    };
    // The position of a step, and that of the factor which leads to it.
    let place = |step: usize| if reverse { (len - 1 - step, len - step) } else { (step, step) };
    threads::split_rows([out.slice::<T>()], outer, 1, 8 * terms.len(), |slabs, [out]| {
        let mut states = Scratch::<Wide>::new(inner);
        for (slab, out) in slabs.zip(out.chunks_exact_mut(len * inner)) {
            let (terms, factors) = (&terms[slab * len * inner..], factors.map(|all| &all[slab * len * inner..]));
            let first = place(0).0 * inner..(place(0).0 + 1) * inner;
            out[first.clone()].copy_from_slice(&terms[first.clone()]);
            if inner == 1 {
                (1..len).map(place).fold(wide(terms[first.start]), |state, (at, link)| {
                    let state = advance(state, terms[at], factors.map(|factors| factors[link]));
                    out[at] = T::narrow(state.widen());
                    state
                });
                continue;
            }
            states.iter_mut().zip(&terms[first]).for_each(|(state, &term)| *state = wide(term));
            for (at, link) in (1..len).map(place) {
                let factors = factors.map(|factors| &factors[link * inner..][..inner]);
                let row = states.iter_mut().zip(&terms[at * inner..]).zip(&mut out[at * inner..]);
                for (i, ((state, &term), out)) in row.enumerate() {
                    *state = advance(*state, term, factors.map(|factors| factors[i]));
                    *out = T::narrow(state.widen());
                }
            }
        }
    });
}
