//! The elementwise methods of `Var`: one for each row of the rule table, and those built on them.

use super::map::{Activation, common_dtype, map};
use super::operators::{Operand, Scalar};
use crate::num::special::MAX_POLYGAMMA;
use crate::num::{DType, Dynamic, Kind, Numeric, RealNumeric, Stored};
use crate::prim::{Assemble, Fused, Place, Prim, common_layout};
use crate::rules::{Number, Rule, table};
use crate::tape::{Tensor, Var, values};

macro_rules! var_methods {
    ($($(#[$doc:meta])* $Rule:ident $method:ident($x:ident $(, $other:ident)*) $domain:ident;)*) => {$(
        var_methods!(@$domain [$(#[$doc])*] $Rule $method $($other)*);
    )*};
    (@Real $($row:tt)*) => { var_methods!(@method RealNumeric, U, $($row)*); };
    (@Holomorphic $($row:tt)*) => { var_methods!(@method Numeric, U, $($row)*); };
    (@General $($row:tt)*) => { var_methods!(@method Numeric, U, $($row)*); };
    (@ToReal $($row:tt)*) => { var_methods!(@method Numeric, U::Real, $($row)*); };
    (@ToComplex $($row:tt)*) => { var_methods!(@method RealNumeric, U::Complex, $($row)*); };
    (@method $Bound:ident, $Output:ty, [$(#[$doc:meta])*] $Rule:ident $method:ident) => {
        impl<'t, U: $Bound> Var<'t, U> {
            $(#[$doc])*
            #[inline]
            #[track_caller]
            pub fn $method(self) -> Var<'t, $Output> {
                Tensor::apply::<table::$Rule, 1>([self.erased()]).typed()
            }
        }
    };
    (@method $Bound:ident, $Output:ty, [$(#[$doc:meta])*] $Rule:ident $method:ident $other:ident) => {
        impl<'t, T: $Bound> Var<'t, T> {
            $(#[$doc])*
            #[inline]
            #[track_caller]
            #[allow(clippy::should_implement_trait, reason = "`rem` has the name that it has in formulas")]
            pub fn $method<U: $Bound>(self, $other: impl Operand<'t, T, Output = U>) -> Var<'t, $Output> {
                Tensor::apply::<table::$Rule, 2>([self.erased(), $other.beside(self.erased())]).typed()
            }
        }
    };
    (@method $Bound:ident, $Output:ty, [$(#[$doc:meta])*] $Rule:ident $method:ident $second:ident $third:ident) => {
        impl<'t, U: $Bound> Var<'t, U> {
            $(#[$doc])*
            #[inline]
            #[track_caller]
            pub fn $method(
                self,
                $second: impl Operand<'t, U, Output = U>,
                $third: impl Operand<'t, U, Output = U>,
            ) -> Var<'t, $Output> {
                let first = self.erased();
                Tensor::apply::<table::$Rule, 3>([first, $second.beside(first), $third.beside(first)]).typed()
            }
        }
    };
}
table::each_table!(var_methods);

impl<'t, T: Numeric> Var<'t, T> {
    /// Applies a function of one argument: a row of [`rules`](crate::rules), or your own from
    /// [`elementwise!`](crate::elementwise).
    ///
    /// # Panics
    /// If the function is not defined for `T`.
    #[track_caller]
    pub fn map(self, function: impl Into<Activation>) -> Self {
        map(function.into().0, &[self.erased()]).converted(self.dtype()).typed()
    }

    /// Like [`map`](Self::map) for a function of two arguments, which broadcast.
    ///
    /// # Panics
    /// If they do not, or the function is not defined for their type.
    #[track_caller]
    pub fn zip_map<F: Rule<2>, R: Operand<'t, T>>(self, other: R, _function: F) -> Var<'t, R::Output> {
        let args = [self.erased(), other.beside(self.erased())];
        Tensor::apply::<F, 2>(args).converted(common_dtype(&args)).typed()
    }

    /// A constant of rank 0 in this type, for a function's first argument: `x.lit(2.0).pow(x)`.
    #[track_caller]
    pub fn lit(self, value: impl Scalar) -> Self {
        self.core().literal(value.to_f64().into(), self.dtype().compute()).typed()
    }

    /// A whole power. `x.powi(0)` is 1 everywhere, with slope 0. See [`pow`](Self::pow) for other edges.
    #[track_caller]
    pub fn powi(self, exponent: i32) -> Self {
        // The fourth power is two ops, and must not be rounded between them.
        let x = if exponent == 4 { self.erased().computable() } else { self.erased() };
        self.core().at_caller(|| Number::powi(x, exponent)).converted(self.dtype()).typed()
    }

    /// [`pow`](Self::pow), under the name that it has on Rust's floats.
    #[track_caller]
    pub fn powf<U: Numeric>(self, exponent: impl Operand<'t, T, Output = U>) -> Var<'t, U> {
        self.pow(exponent)
    }

    /// `self * factor + term`, which broadcast. On real numbers it is one op, and is rounded once.
    #[track_caller]
    pub fn mul_add(self, factor: impl Operand<'t, T, Output = T>, term: impl Operand<'t, T, Output = T>) -> Self {
        let args @ [x, factor, term] = [self.erased(), factor.beside(self.erased()), term.beside(self.erased())];
        if args.iter().any(|arg| arg.is_complex()) {
            return (x * factor + term).typed();
        }
        Tensor::apply::<table::operators::MulAdd, 3>(args).typed()
    }

    /// The sine and the cosine, from one range reduction.
    #[track_caller]
    pub fn sin_cos(self) -> (Self, Self) {
        if !matches!(self.dtype(), DType::F32 | DType::F64) || !self.core().supports(&Fused::SinCos) {
            return (self.sin(), self.cos());
        }
        let cosines = self.core().fuse(Fused::SinCos, &[self.erased().contiguous()]);
        (cosines.result(1).typed(), cosines.typed())
    }
}

impl<'t, T: RealNumeric> Var<'t, T> {
    /// `min(max(self, low), high)`, so `high` wins if the bounds cross. On a bound, the gradient goes to `self`.
    #[doc(alias = "clip")]
    #[track_caller]
    pub fn clamp(self, low: impl Operand<'t, T, Output = T>, high: impl Operand<'t, T, Output = T>) -> Self {
        let x = self.erased();
        Tensor::apply::<table::operators::Clamp, 3>([x, low.beside(x), high.beside(x)]).typed()
    }

    /// The derivative of order `n` of [`digamma`](Self::digamma).
    ///
    /// # Panics
    /// If `n` is above 120.
    #[doc(alias = "trigamma")]
    #[track_caller]
    pub fn polygamma(self, n: u32) -> Self {
        assert!(n <= MAX_POLYGAMMA, "polygamma of order {n}: the highest order is {MAX_POLYGAMMA}");
        Tensor::apply::<table::Polygamma, 2>([self.lit(n).erased(), self.erased()]).typed()
    }
}

impl<'t, T: Kind> Var<'t, T> {
    /// The same values in another type. A real type takes the real part, and a mask becomes 0 and 1.
    /// Between number types, the gradient flows back.
    #[track_caller]
    pub fn cast<U: Stored>(self) -> Var<'t, U> {
        self.cast_to(U::DTYPE).typed()
    }

    /// Like [`cast`](Self::cast), to a type that is chosen at run time.
    #[track_caller]
    pub fn cast_to(self, dtype: DType) -> Var<'t, Dynamic> {
        self.erased().converted(self.core().held(dtype))
    }

    /// The same variable without its static type. Operands of any types then mix, and promote to the widest.
    pub fn dynamic(self) -> Var<'t, Dynamic> {
        self.erased()
    }
}

/// `operands` in the arena, without their type.
#[track_caller]
pub fn erase_all<'t, T: Kind>(op: &str, operands: &[Var<'t, T>]) -> &'t [Tensor<'t>] {
    assert!(!operands.is_empty(), "{op} of nothing: it needs at least one operand");
    operands[0].core().collect(operands.iter().map(|operand| operand.erased()))
}

/// The sum of any number of terms, which broadcast, in one node.
///
/// # Panics
/// If there are none.
#[track_caller]
pub fn add_n<'t, T: Numeric>(terms: &[Var<'t, T>]) -> Var<'t, T> {
    let terms = erase_all("add_n", terms);
    let (core, dtype) = (terms[0].core(), common_dtype(terms));
    let (layout, places) =
        (common_layout("add_n", values(terms), core.arena()), core.collect(terms.iter().map(|_| Place::Whole)));
    let sum = Assemble { name: "add_n", layout, dtype: dtype.compute(), places, overwrites: false, covers: false };
    core.apply(Prim::Assemble(core.arena().alloc(sum)), terms).converted(dtype).typed()
}

/// The product of any number of factors, which broadcast. Half types are rounded only at the end.
///
/// # Panics
/// If there are none.
#[track_caller]
pub fn mul_n<'t, T: Numeric>(factors: &[Var<'t, T>]) -> Var<'t, T> {
    let factors = erase_all("mul_n", factors);
    let dtype = common_dtype(factors);
    let _line = factors[0].core().enter_caller();
    factors[1..]
        .iter()
        .fold(factors[0].converted(dtype.compute()), |product, &factor| product * factor)
        .converted(dtype)
        .typed()
}
