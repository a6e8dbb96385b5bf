//! The primitives of an optimizer's step, and the update rules.

use crate::num::{Arithmetic, Float, Lanes, select};

/// A pass over a parameter's tensors, which are contiguous, of one shape, and `f32` or `f64` unless a variant says otherwise.
///
/// One that changes tensors takes them last, and has a result for each. To change them in place, leave those inputs
/// out and give the tensors as the `Out`s, which the device then reads first.
#[derive(Clone, Copy)]
pub enum StepOp {
    /// Of the [`Settings`] and the gradient. Changes the weight and the moments.
    Update(Update),
    /// Of a limit for the weight, and then the inputs of that update. A mask with an element for the weight and for
    /// each moment: whether the update would leave a number in it that [is not sound](is_sound).
    Overflows(Update),
    /// A number from the greatest magnitude to the sum of the magnitudes, and so finite only if they all are.
    Bound,
    /// Of an `f64` scale and a tensor: `Σ (scale x)²`, in `f64`.
    SumOfSquares,
    /// Of two `f64` factors. Multiplies a tensor by one and then the other, in `f64`.
    Rescale,
    /// Of an `f64` limit. Holds the finite elements of a tensor within `±limit`.
    Clip,
    /// Of a half-precision parameter. Changes its `f32` copy where that no longer rounds to it.
    Follow,
}

impl StepOp {
    /// How many tensors it changes.
    #[inline]
    pub fn changes(self) -> usize {
        match self {
            Self::Update(update) => 1 + update.method.moments(),
            Self::Overflows(_) | Self::Bound | Self::SumOfSquares => 0,
            Self::Rescale | Self::Clip | Self::Follow => 1,
        }
    }

    pub(super) fn name(self) -> &'static str {
        match self {
            Self::Update(_) | Self::Overflows(_) | Self::Follow => "optimizer_update",
            Self::Bound | Self::SumOfSquares => "gradient_norm",
            Self::Rescale | Self::Clip => "gradient_clipping",
        }
    }
}

#[derive(Clone, Copy, PartialEq, Hash)]
pub struct Update {
    pub method: Method,
    /// Whether there is weight decay. Even a decay of zero would turn an infinite weight into NaN.
    pub decays: bool,
}

#[derive(Clone, Copy, PartialEq, Hash)]
pub enum Method {
    Sgd,
    Momentum {
        nesterov: bool,
    },
    Adam,
    RmsProp,
    RmsPropWithMomentum {
        centered: bool,
    },
    /// A moving average of what is given as the gradient.
    Average,
}

impl Method {
    #[inline]
    pub const fn moments(self) -> usize {
        match self {
            Self::Sgd | Self::Average => 0,
            Self::Momentum { .. } | Self::RmsProp => 1,
            Self::Adam => 2,
            Self::RmsPropWithMomentum { .. } => 3,
        }
    }
}

/// The numbers that steer an update.
#[derive(Clone, Copy, Default, PartialEq)]
pub struct Settings {
    pub rate: f64,
    /// The share that a step keeps of the velocity, or of Adam's mean gradient.
    pub momentum: f64,
    /// The share that a step keeps of any other running mean.
    pub memory: f64,
    pub epsilon: f64,
    /// The multiple of the weight that joins the gradient.
    pub penalty: f64,
    /// The multiple of the weight that leaves the weight.
    pub shrink: f64,
}

impl Settings {
    pub const LEN: usize = 8;

    #[inline(always)]
    pub fn decays(self) -> bool {
        self.penalty != 0.0 || self.shrink != 0.0
    }

    #[inline(always)]
    pub fn with_decay_of(self, Self { penalty, shrink, .. }: Self) -> Self {
        Self { penalty, shrink, ..self }
    }

    /// As the vector that an update takes. `1 - x` is part of it, since it would lose digits in `f32`.
    #[inline(always)]
    pub fn to_array<T: Float>(self) -> [T; Self::LEN] {
        let (Self { rate, momentum, memory, epsilon, penalty, shrink }, of) = (self, T::of);
        let (fresh_first, fresh) = (1.0 - momentum, 1.0 - memory);
        [of(-rate), of(momentum), of(fresh_first), of(memory), of(fresh), of(epsilon), of(penalty), of(-shrink)]
    }
}

/// What an update rule is written on: SIMD lanes for the kernel, tensors for the definition, and bounds on magnitudes.
pub trait Real: Arithmetic {
    /// `self * factor + term`, rounded once or twice.
    fn times_plus(self, factor: Self, term: Self) -> Self;
    fn root(self) -> Self;
    fn magnitude(self) -> Self;
}

impl<L: Lanes> Real for L {
    #[inline(always)]
    fn times_plus(self, factor: L, term: L) -> L {
        self.quick_mul_add(factor, term)
    }

    #[inline(always)]
    fn root(self) -> L {
        self.sqrt()
    }

    #[inline(always)]
    fn magnitude(self) -> L {
        self.abs()
    }
}

impl Update {
    /// The new weight and moments, from the old. Those beyond the method's own pass through.
    #[inline(always)]
    pub fn apply<R: Real>(self, settings: &[R; Settings::LEN], tensors: [R; 4], mut g: R) -> [R; 4] {
        let [descent, momentum, fresh_first, memory, fresh, epsilon, penalty, growth] = *settings;
        let [mut weight, mut first, mut second, mut third] = tensors;
        if self.decays {
            (g, weight) = (weight.times_plus(penalty, g), weight.times_plus(growth, weight));
        }
        let direction = match self.method {
            Method::Sgd => g,
            Method::Momentum { nesterov } => {
                first = flush(first.times_plus(momentum, g));
                if nesterov { first.times_plus(momentum, g) } else { first }
            }
            Method::Adam => {
                first = flush((g - first).times_plus(fresh_first, first));
                second = flush((g * fresh).times_plus(g, second * memory));
                first / (second.root() + epsilon)
            }
            Method::RmsProp => {
                first = flush((g * fresh).times_plus(g, first * memory));
                g / (first.root() + epsilon)
            }
            Method::RmsPropWithMomentum { centered } => {
                first = flush((g * fresh).times_plus(g, first * memory));
                if centered {
                    third = flush(g * fresh + third * memory);
                }
                // Under a steady gradient, rounding can take the difference below zero.
                let variance = select((third * third).lt(first), first - third * third, g.lit(0.0));
                second = flush(second.times_plus(momentum, g / (variance.root() + epsilon)));
                second
            }
            Method::Average => {
                // The distance overflows between huge numbers of opposite signs, and is NaN between equal infinities.
                let (distance, blend) = (g - weight, g * fresh + weight * memory);
                let mean = select(distance.magnitude().lt(f64::INFINITY), distance.times_plus(fresh, weight), blend);
                return [mean, first, second, third];
            }
        };
        [direction.times_plus(descent, weight), first, second, third]
    }
}

/// Zero in place of a number about to turn subnormal. A decaying moment would never get past those, and they are slow.
#[inline(always)]
pub fn flush<R: Real>(x: R) -> R {
    let smallest = if x.is_single() { f64::from(f32::MIN_POSITIVE) } else { f64::MIN_POSITIVE };
    select(x.magnitude().lt(2.0 * smallest), x.lit(0.0), x)
}

/// Whether `new` may be stored: it is below `limit` in magnitude, or is as it was, like an infinity that serves as a mask.
#[inline(always)]
pub fn is_sound<R: Real>(old: R, new: R, limit: R) -> R::Mask {
    new.magnitude().lt(limit) | new.equals(old)
}
