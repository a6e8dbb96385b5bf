//! What a tensor can hold, as run-time tags and as traits.

use std::fmt::{self, Debug, Display};

use half::{bf16, f16};
use num_complex::{Complex, Complex32, Complex64};

/// The element type of a tensor, as a value.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
// A whole word, or copying a view that has just been made waits for the store of this one byte.
#[repr(usize)]
pub enum DType {
    /// `f32`
    F32,
    /// `f64`
    F64,
    /// `Complex32`, a pair of `f32`
    C32,
    /// `Complex64`, a pair of `f64`
    C64,
    /// `f16`
    F16,
    /// `bf16`
    BF16,
    /// `bool`, in masks
    Bool,
    /// `usize`, in indices
    Index,
}

/// Evaluates `$body` with `$T` naming the Rust type of `$dtype`.
macro_rules! with_stored {
    ($dtype:expr, $T:ident => $body:expr) => {
        $crate::num::with_stored!(@ $dtype, $T, $body, F32 f32, F64 f64, C32 num_complex::Complex32,
            C64 num_complex::Complex64, F16 half::f16, BF16 half::bf16, Bool bool, Index usize)
    };
    (@ $dtype:expr, $T:ident, $body:expr, $($tag:ident $type:ty),*) => {
        match $dtype { $($crate::num::DType::$tag => { type $T = $type; $body })* }
    };
}
pub(crate) use with_stored;

/// Evaluates `$body` with `$T` naming `f32` or `f64`: the real part of `$dtype`.
macro_rules! with_float {
    ($dtype:expr, $T:ident => $body:expr) => {
        match $dtype.real() {
            $crate::num::DType::F32 => {
                type $T = f32;
                $body
            }
            $crate::num::DType::F64 => {
                type $T = f64;
                $body
            }
            other => unreachable!("{other} is widened before it reaches a kernel"),
        }
    };
}
pub(crate) use with_float;

impl DType {
    /// Bytes in one element.
    #[inline]
    pub const fn size(self) -> usize {
        with_stored!(self, T => size_of::<T>())
    }

    /// Whether elements have an imaginary part.
    #[inline]
    pub const fn is_complex(self) -> bool {
        matches!(self, Self::C32 | Self::C64)
    }

    /// Whether this is `f16` or `bf16`.
    #[inline]
    pub const fn is_half(self) -> bool {
        matches!(self, Self::F16 | Self::BF16)
    }

    /// Whether a tensor of this type can have a gradient.
    #[inline]
    pub const fn is_numeric(self) -> bool {
        !matches!(self, Self::Bool | Self::Index)
    }

    /// The type in which arithmetic on this type is done and its gradients accumulate.
    #[inline]
    pub const fn compute(self) -> Self {
        match self {
            Self::F16 | Self::BF16 | Self::Bool => Self::F32,
            Self::Index => Self::F64,
            other => other,
        }
    }

    /// The type of the real part.
    #[inline]
    pub const fn real(self) -> Self {
        match self {
            Self::C32 => Self::F32,
            Self::C64 => Self::F64,
            other => other,
        }
    }

    /// The narrowest complex type that holds this one.
    #[inline]
    pub const fn complex(self) -> Self {
        match self.compute().real() {
            Self::F32 => Self::C32,
            _ => Self::C64,
        }
    }

    /// The narrowest type that holds both. A mask takes the other's type.
    #[inline]
    pub fn promote(self, other: Self) -> Self {
        if self == other || other == Self::Bool {
            return self;
        }
        if self == Self::Bool {
            return other;
        }
        let single = self.compute().real() == Self::F32 && other.compute().real() == Self::F32;
        let real = if single { Self::F32 } else { Self::F64 };
        if self.is_complex() || other.is_complex() { real.complex() } else { real }
    }
}

impl Display for DType {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Self::F32 => "f32",
            Self::F64 => "f64",
            Self::C32 => "Complex32",
            Self::C64 => "Complex64",
            Self::F16 => "f16",
            Self::BF16 => "bf16",
            Self::Bool => "bool",
            Self::Index => "usize",
        })
    }
}

mod sealed {
    pub trait Sealed {}
}

/// What a [`Var`](crate::Var) can be made of: an [`Element`], `bool` or `usize`.
pub trait Kind: sealed::Sealed + Copy + Send + Sync + 'static {}

/// A kind with arithmetic and gradients.
pub trait Numeric: Kind {
    /// The type of the real part and of the modulus.
    type Real: RealNumeric;
    /// The narrowest complex type that holds this one.
    type Complex: Numeric;
    /// The type in which its arithmetic is done: `f32` for the half types, otherwise itself.
    type Compute: Numeric;
}

/// A numeric kind that is not complex.
pub trait RealNumeric: Numeric<Real = Self> {}

/// A kind that exists in memory.
pub trait Stored: Kind + Default + Debug + Display + PartialEq {
    /// This type as a value.
    const DTYPE: DType;
    /// The same number as a `Complex64`.
    fn widen(self) -> Complex64;
    /// The nearest number of this type. A real type drops the imaginary part.
    fn narrow(value: Complex64) -> Self;

    /// The real part as an `f64`.
    #[inline(always)]
    fn as_f64(self) -> f64 {
        self.widen().re
    }

    /// The nearest number of this type.
    #[inline(always)]
    fn of(value: f64) -> Self {
        Self::narrow(Complex::new(value, 0.0))
    }
}

/// One of the six number types: `f16`, `bf16`, `f32`, `f64`, `Complex32` and `Complex64`.
pub trait Element: Numeric<Real: Stored, Compute: Stored> + Stored {}
impl<T: Numeric<Real: Stored, Compute: Stored> + Stored> Element for T {}

/// One of the four real number types.
pub trait RealElement: Element + RealNumeric {}
impl<T: Element + RealNumeric> RealElement for T {}

/// The kind of a tensor whose element type is known only at run time. Mixed types promote.
#[derive(Clone, Copy, Debug)]
pub enum Dynamic {}

macro_rules! kinds {
    ($($type:ty $(: $real:ty, $complex:ty, $compute:ty)?;)*) => {$(
        impl sealed::Sealed for $type {}
        impl Kind for $type {}
        $(impl Numeric for $type {
            type Real = $real;
            type Complex = $complex;
            type Compute = $compute;
        })?
    )*};
}
kinds! {
    f16: f16, Complex32, f32;
    bf16: bf16, Complex32, f32;
    f32: f32, Complex32, f32;
    f64: f64, Complex64, f64;
    Complex32: f32, Complex32, Complex32;
    Complex64: f64, Complex64, Complex64;
    Dynamic: Dynamic, Dynamic, Dynamic;
    bool;
    usize;
}

impl RealNumeric for f16 {}
impl RealNumeric for bf16 {}
impl RealNumeric for f32 {}
impl RealNumeric for f64 {}
impl RealNumeric for Dynamic {}

/// `x`, or whichever `f32` beside it is odd. That is never a tie in a half type, so rounding on to one rounds only once.
#[inline(always)]
fn round_to_odd(x: f64) -> f32 {
    let nearest = x as f32;
    if f64::from(nearest) == x || x.is_nan() {
        return nearest;
    }
    f32::from_bits((nearest.to_bits() - u32::from(f64::from(nearest).abs() > x.abs())) | 1)
}

macro_rules! stored {
    ($($type:ty = $tag:ident, |$x:ident| $widen:expr, |$z:ident| $narrow:expr;)*) => {$(
        impl Stored for $type {
            const DTYPE: DType = DType::$tag;
            #[inline(always)]
            fn widen(self) -> Complex64 {
                let $x = self;
                Complex64::from($widen)
            }
            #[inline(always)]
            fn narrow($z: Complex64) -> Self {
                $narrow
            }
        }
    )*};
}
stored! {
    f16 = F16, |x| f64::from(x.to_f32()), |z| f16::from_f32(round_to_odd(z.re));
    bf16 = BF16, |x| f64::from(f32::from_bits(u32::from(x.to_bits()) << 16)), |z| bf16::from_f32(round_to_odd(z.re));
    f32 = F32, |x| f64::from(x), |z| z.re as f32;
    f64 = F64, |x| x, |z| z.re;
    Complex32 = C32, |x| Complex64::new(x.re.into(), x.im.into()), |z| Complex::new(z.re as f32, z.im as f32);
    Complex64 = C64, |x| x, |z| z;
    bool = Bool, |x| f64::from(if x { 1.0_f32 } else { 0.0 }), |z| z.re != 0.0;
    usize = Index, |x| x as f64, |z| z.re as usize;
}
