//! The operations that a reduction folds with, on vectors.

use crate::device::cpu::vector::square::SQUARE;
use crate::num::{HostLanes, select};

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Fold {
    Sum,
    /// Of real numbers only, like those below. It is not finite if any partial product was not a normal number.
    Product,
    /// The sum of the squares.
    Squares,
    /// NaN wins.
    Max,
    Min,
}

impl Fold {
    /// How partial results are folded on.
    pub(super) fn of_results(self) -> Self {
        if self == Self::Squares { Self::Sum } else { self }
    }
}

/// Evaluates `$body` with `$M` naming the [`Monoid`] of `$fold`.
macro_rules! with_monoid {
    ($fold:expr, $M:ident => $body:expr) => {
        with_monoid!(@ $fold, $M, $body, Sum Product Squares Max Min)
    };
    (@ $fold:expr, $M:ident, $body:expr, $($Name:ident)*) => {
        match $fold { $(Fold::$Name => { type $M = $crate::device::cpu::reduce::monoid::$Name; $body })* }
    };
}
pub(super) use with_monoid;

/// A [`Fold`] that is known at compile time.
pub trait Monoid {
    const IDENTITY: f64;
    fn join<L: HostLanes>(a: L, b: L) -> L;

    /// What an element counts as. The identity stays as it is.
    #[inline(always)]
    fn term<L: HostLanes>(x: L) -> L {
        x
    }

    /// All lanes joined, in every lane.
    #[inline(always)]
    fn across<L: HostLanes>(mut lanes: L) -> L {
        for _ in 0..L::LEN.ilog2() {
            let (even, odd) = lanes.deinterleave(lanes);
            lanes = Self::join(even, odd);
        }
        lanes
    }

    /// A whole slice joined, in every lane. For a sum, it should be no longer than a few thousand.
    #[inline(always)]
    fn of_row<L: HostLanes>(witness: L, row: &[L::Float]) -> L {
        Self::across(Self::lanes_of(witness, row))
    }

    /// Each of the first `L::LEN` vectors joined, one in each lane.
    #[inline(always)]
    fn across_each<L: HostLanes>(mut vectors: [L; SQUARE]) -> L {
        // Each round has a fixed length, so that the vectors stay in registers.
        macro_rules! rounds {
            ($($round:literal)*) => {$(for i in 0..L::LEN >> $round {
                let (even, odd) = vectors[2 * i].deinterleave(vectors[2 * i + 1]);
                vectors[i] = Self::join(even, odd);
            })*};
        }
        const { assert!(SQUARE == 1 << 4) };
        rounds!(1 2 3 4);
        vectors[0]
    }

    /// Each of the first `L::LEN` rows of `x` joined, one in each lane. That is cheaper than a row at a time.
    #[inline(always)]
    fn of_rows<L: HostLanes>(witness: L, x: &[L::Float], width: usize) -> L {
        let mut rows = [witness.lit(Self::IDENTITY); SQUARE];
        // Here one mask serves all the rows.
        if width < L::LEN && x.len() >= L::LEN * width {
            for (i, lanes) in rows[..L::LEN].iter_mut().enumerate() {
                *lanes = Self::term(lanes.load(&x[i * width..][..width]));
            }
        } else {
            for (lanes, row) in rows[..L::LEN].iter_mut().zip(x.chunks(width.max(1))) {
                *lanes = Self::lanes_of(witness, row);
            }
        }
        Self::across_each(rows)
    }

    /// A whole slice joined into one vector.
    #[inline(always)]
    fn lanes_of<L: HostLanes>(witness: L, row: &[L::Float]) -> L {
        let identity = witness.lit(Self::IDENTITY);
        if row.len() <= L::LEN {
            return Self::term(identity.load(row));
        }
        let mut parts = [identity; 4];
        let whole = row.chunks_exact(4 * L::LEN);
        let rest = whole.remainder();
        for chunk in whole {
            for (i, part) in parts.iter_mut().enumerate() {
                *part = Self::join(*part, Self::term(identity.load(&chunk[i * L::LEN..])));
            }
        }
        for chunk in rest.chunks(L::LEN) {
            parts[0] = Self::join(parts[0], Self::term(identity.load(chunk)));
        }
        Self::join(Self::join(parts[0], parts[1]), Self::join(parts[2], parts[3]))
    }
}

macro_rules! monoids {
    ($($Name:ident = $identity:expr, |$a:ident, $b:ident| $join:expr;)*) => {$(
        pub struct $Name;
        impl Monoid for $Name {
            const IDENTITY: f64 = $identity;
            #[inline(always)]
            fn join<L: HostLanes>($a: L, $b: L) -> L {
                $join
            }
        }
    )*};
}
monoids! {
    Sum = 0.0, |a, b| a + b;
    Product = 1.0, |a, b| {
        let (product, least) = (a * b, a.lit_for(f32::MIN_POSITIVE.into(), f64::MIN_POSITIVE));
        select(product.abs().lt(least), a.lit(f64::NAN), product)
    };
    Max = f64::NEG_INFINITY, |a, b| select(b.is_nan(), b, b.max(a));
    Min = f64::INFINITY, |a, b| select(b.is_nan(), b, b.min(a));
}

pub struct Squares;

impl Monoid for Squares {
    const IDENTITY: f64 = 0.0;

    #[inline(always)]
    fn join<L: HostLanes>(a: L, b: L) -> L {
        a + b
    }

    #[inline(always)]
    fn term<L: HostLanes>(x: L) -> L {
        x * x
    }
}
