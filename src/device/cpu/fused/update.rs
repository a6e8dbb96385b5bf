//! The optimizers' updates, each one pass over a parameter and its state.

use std::sync::atomic::{AtomicBool, AtomicU64, AtomicUsize, Ordering};

use crate::device::cpu::reduce::Monoid;
use crate::device::cpu::runtime::threads;
use crate::device::cpu::vector::vectors::for_vectors;
use crate::num::{Float, Lane, select, with_lanes};

/// A rule that updates a weight and `N - 1` numbers of state from a gradient.
pub trait Update<const N: usize>: Copy + Sync {
    /// The time of one element, in additions.
    const COST: usize;
    /// The weight comes first, in the argument and in the result. Must be `#[inline(always)]`.
    fn update<L: Lane>(self, values: [L; N], gradient: L) -> [L; N];
}

/// An update that could overflow, and can tell beforehand that it will not.
pub trait Bounded<const N: usize>: Update<N> {
    /// Bounds on the magnitudes of the results, from bounds on those of the arguments. It works in the update's own
    /// precision, so that whatever could overflow on the way leaves a bound that is not finite.
    fn bounds<T: Float>(self, values: [T; N], gradient: T) -> [T; N];
}

/// Applies `rule` to each element. A complex number is updated as two real ones.
pub fn update<T: Float, U: Update<N>, const N: usize>(rule: U, values: [&mut [T]; N], gradient: &[T]) {
    #[inline(always)]
    fn on<L: Lane, U: Update<N>, const N: usize>(zero: L, rule: U, mut values: [&mut [L::Float]; N], g: &[L::Float]) {
        for values in &mut values {
            *values = &mut std::mem::take(values)[..g.len()];
        }
        for_vectors!(L, g.len(), |at| {
            let mut lanes = [zero; N];
            for (lanes, values) in lanes.iter_mut().zip(&values) {
                *lanes = zero.load(at.of(values));
            }
            for (lanes, values) in rule.update(lanes, zero.load(at.of(g))).iter().zip(&mut values) {
                lanes.store(at.of_mut(values));
            }
        });
    }
    let values = values.map(|values| &mut values[..gradient.len()]);
    threads::split_rows(
        values,
        gradient.len(),
        64,
        threads::over_weights(U::COST * gradient.len()),
        |range, values| {
            with_lanes!(T, |zero| on(zero, rule, values, &gradient[range]));
        },
    );
}

/// A dry run of [`update`]: the first of `values` in which an element would be lost, by turning infinite or NaN or, for
/// the weight, by reaching `weight_limit`. An infinity that stays as it is, such as a mask, is not lost.
pub fn first_overflow<T: Float, U: Update<N>, const N: usize>(
    rule: U,
    values: [&[T]; N],
    gradient: &[T],
    weight_limit: f64,
) -> Option<usize> {
    #[inline(always)]
    fn on<L: Lane, U: Update<N>, const N: usize>(
        zero: L,
        rule: U,
        values: [&[L::Float]; N],
        g: &[L::Float],
        weight_limit: f64,
    ) -> usize {
        let mut first = N;
        for_vectors!(L, g.len(), |at| {
            let mut old = [zero; N];
            for (old, values) in old.iter_mut().zip(values) {
                *old = zero.load(at.of(values));
            }
            for (i, new) in rule.update(old, zero.load(at.of(g))).into_iter().enumerate() {
                let fits = new.abs().lt(if i == 0 { weight_limit } else { f64::INFINITY });
                if !L::all(fits | new.equals(old[i])) {
                    first = first.min(i);
                }
            }
        });
        first
    }
    let first = AtomicUsize::new(N);
    threads::split(gradient.len(), 64, threads::over_weights(U::COST * gradient.len()), |range| {
        let values = values.map(|values| &values[range.clone()]);
        first.fetch_min(
            with_lanes!(T, |zero| on(zero, rule, values, &gradient[range], weight_limit)),
            Ordering::Relaxed,
        );
    });
    Some(first.into_inner()).filter(|&first| first < N)
}

/// A number that no element's magnitude exceeds. It is finite only if they all are, and costs what [`all_finite`] does.
#[inline]
pub fn magnitude_bound<T: Float>(x: &[T]) -> f64 {
    /// Unlike a maximum, a sum keeps a NaN on every instruction set.
    struct Magnitudes;
    impl Monoid for Magnitudes {
        const IDENTITY: f64 = 0.0;
        #[inline(always)]
        fn join<L: Lane>(a: L, b: L) -> L {
            a + b
        }
        #[inline(always)]
        fn term<L: Lane>(x: L) -> L {
            x.abs()
        }
    }
    let bound_of = |x: &[T]| with_lanes!(T, |zero| Magnitudes::lanes_of(zero, x).reduce_sum()).as_f64();
    let cost = threads::over_weights(x.len());
    if !threads::is_large(cost) {
        return bound_of(x);
    }
    // The bits of magnitudes are in their order, with NaN on top.
    let bound = AtomicU64::new(0);
    threads::split(x.len(), 64, cost, |range| _ = bound.fetch_max(bound_of(&x[range]).to_bits(), Ordering::Relaxed));
    f64::from_bits(bound.into_inner())
}

/// Zero in place of a number about to turn subnormal. A decaying moment would never get past those, and they are slow.
#[inline(always)]
pub fn flush<L: Lane>(x: L) -> L {
    let smallest = if L::SINGLE { f64::from(f32::MIN_POSITIVE) } else { f64::MIN_POSITIVE };
    select(x.abs().lt(2.0 * smallest), x.lit(0.0), x)
}

/// Whether no element is infinite or NaN, on this thread.
#[inline(always)]
pub fn are_finite<L: Lane>(zero: L, x: &[L::Float]) -> bool {
    /// Zero times anything finite is zero.
    struct Zeros;
    impl Monoid for Zeros {
        const IDENTITY: f64 = 0.0;
        #[inline(always)]
        fn join<L: Lane>(total: L, x: L) -> L {
            x.quick_mul_add(x.lit(0.0), total)
        }
    }
    !L::any(Zeros::join(zero, Zeros::lanes_of(zero, x)).is_nan())
}

/// Whether no element of a gradient is infinite or NaN.
pub fn all_finite<T: Float>(x: &[T]) -> bool {
    let finite = AtomicBool::new(true);
    threads::split(x.len(), 64, threads::over_weights(x.len()), |range| {
        if !with_lanes!(T, |zero| are_finite(zero, &x[range])) {
            finite.store(false, Ordering::Relaxed);
        }
    });
    finite.into_inner()
}
