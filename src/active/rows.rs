//! Takes an active scalar through a row of the rule table.

use std::array::from_fn;

use super::recorder::Active;
use crate::num::{Plain, with_lanes};
use crate::rules::{Rule, flat};

/// The table is written in fused multiply-adds. Where the instruction set is not known, each of those is a call, so a
/// formula with many gets a function of its own that knows it.
#[inline(always)]
fn evaluate<const N: usize>(is_long: bool, x: [f64; N], formula: impl Fn([Plain<f64>; N]) -> Plain<f64>) -> f64 {
    if is_long { with_lanes!(f64, |_zero| formula(x.map(Plain)).0) } else { formula(x.map(Plain)).0 }
}

#[inline(always)]
fn slope<F: Rule<N>, const N: usize>(which: usize, x: [f64; N], y: f64) -> f64 {
    evaluate(
        F::COST > 4 && F::READS_INPUT,
        x,
        #[inline(always)]
        |x| F::slope(which, x, Plain(y)),
    )
}

#[inline(always)]
fn value<F: Rule<N>, const N: usize>(x: [f64; N]) -> f64 {
    evaluate(
        F::COST > 2,
        x,
        #[inline(always)]
        |x| F::value(x),
    )
}

/// Whether the slope by one argument is zero all around `x`, given which arguments vary.
#[cold]
#[inline(never)]
fn is_flat<F: Rule<N>, const N: usize>(which: usize, x: [f64; N], varies: [bool; N]) -> bool {
    flat::is_flat(|step| {
        let x = from_fn(|i| flat::neighbour(Plain::<f64>(x[i]), i, if varies[i] { step } else { 0.0 }).0);
        step == 0.0 || slope::<F, N>(which, x, value::<F, N>(x)) == 0.0
    })
}

impl Active {
    /// A row at `args`, with the value that the table gives.
    #[inline(always)]
    #[track_caller]
    pub(super) fn row<F: Rule<N>, const N: usize>(args: [Self; N]) -> Self {
        Self::row_with_value::<F, N>(args, value::<F, N>(args.map(Self::value)))
    }

    /// A row at `args`, where its value is known to be `y`.
    #[inline(always)]
    #[track_caller]
    pub(super) fn row_with_value<F: Rule<N>, const N: usize>(args: [Self; N], y: f64) -> Self {
        // Not a loop, which the compiler might leave rolled.
        let sum = Self::part::<F, N>(0, args, y);
        let sum = if const { N > 1 } { sum.joined(Self::part::<F, N>(1, args, y)) } else { sum };
        if const { N > 2 } { sum.joined(Self::part::<F, N>(2, args, y)) } else { sum }
    }

    /// The result as a function of one argument. On a flat piece that is a constant, and so cancels an infinite slope.
    #[inline(always)]
    fn part<F: Rule<N>, const N: usize>(which: usize, args: [Self; N], y: f64) -> Self {
        let x = args.map(Self::value);
        let Some(arg) = args.get(which).filter(|arg| !arg.is_constant()) else { return Self::constant(y) };
        let (slope, only_chooses) = (slope::<F, N>(which, x, y), F::IS_EXACT || F::IS_STAIRCASE);
        if slope == 0.0 && (only_chooses || is_flat::<F, N>(which, x, args.map(|arg| !arg.is_constant()))) {
            return Self::constant(y);
        }
        arg.chained(y, slope)
    }

    /// The same as [`row`](Self::row) for `+ - * /`, whose slopes are flat only where a constant makes them 0.
    #[inline(always)]
    #[track_caller]
    pub(super) fn arithmetic<F: Rule<2>>(a: Self, b: Self) -> Self {
        let x = [Plain::<f64>(a.value()), Plain(b.value())];
        let y = F::value(x);
        let (y, by_a, by_b) = (y.0, F::slope(0, x, y).0, F::slope(1, x, y).0);
        if b.is_constant() {
            a.scaled(y, by_a)
        } else if a.is_constant() {
            b.scaled(y, by_b)
        } else {
            a.chained(y, by_a).joined(b.chained(y, by_b))
        }
    }

    /// A function of this scalar whose slope is 0 everywhere or nowhere.
    #[inline(always)]
    pub(super) fn scaled(self, value: f64, slope: f64) -> Self {
        #[cold]
        fn seldom() {}
        if slope == 0.0 {
            seldom();
            return Self::constant(value);
        }
        self.chained(value, slope)
    }
}
