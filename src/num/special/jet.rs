//! Mixed derivatives by two parameters, carried through products and exponentials.

use crate::num::Arithmetic;

/// How often to differentiate by the first parameter, and by the second.
#[derive(Clone, Copy)]
pub struct Orders(pub u32, pub u32);

impl Orders {
    /// Those of the differentiations that have a bit in `set`. The ones by the first parameter come first.
    #[inline(always)]
    fn among(self, set: usize) -> Self {
        let second = (set >> self.0).count_ones();
        Self(set.count_ones() - second, second)
    }

    /// With the parameters exchanged.
    #[inline(always)]
    pub fn swapped(self) -> Self {
        Self(self.1, self.0)
    }
}

/// A function's derivative for each subset of some differentiations, of which there are at most `log₂ N`.
///
/// Nested duals would hold the same numbers, but be compiled anew for each choice of orders.
#[derive(Clone, Copy)]
pub struct Jet<A, const N: usize> {
    parts: [A; N],
    orders: Orders,
}

impl<A: Arithmetic, const N: usize> Jet<A, N> {
    /// With this value, and the derivatives that an `#[inline(always)]` function gives.
    #[inline(always)]
    pub fn new(orders: Orders, value: A, derivative: impl Fn(Orders) -> A) -> Self {
        let mut jet = Self { parts: [value; N], orders };
        for set in 1..jet.len() {
            jet.parts[set] = derivative(orders.among(set));
        }
        jet
    }

    /// The exponential of a function that is linear in the parameters, with these slopes, from its value.
    #[inline(always)]
    pub fn exponential(orders: Orders, value: A, slopes: [A; 2]) -> Self {
        let mut jet = Self { parts: [value; N], orders };
        for set in 1..jet.len() {
            let lowest = set.trailing_zeros();
            jet.parts[set] = jet.parts[set & (set - 1)] * slopes[usize::from(lowest >= orders.0)];
        }
        jet
    }

    #[inline(always)]
    fn len(&self) -> usize {
        if N <= 2 { N } else { 1 << (self.orders.0 + self.orders.1) }
    }

    /// The derivative of the full order.
    #[inline(always)]
    pub fn highest(&self) -> A {
        self.parts[self.len() - 1]
    }

    #[inline(always)]
    pub fn value(&self) -> A {
        self.parts[0]
    }

    #[inline(always)]
    pub fn plus(mut self, other: Self) -> Self {
        for set in 0..self.len() {
            self.parts[set] = self.parts[set] + other.parts[set];
        }
        self
    }

    #[inline(always)]
    pub fn select(mask: A::Mask, mut yes: Self, no: Self) -> Self {
        for set in 0..yes.len() {
            yes.parts[set] = A::select(mask, yes.parts[set], no.parts[set]);
        }
        yes
    }

    /// Leibniz's rule.
    #[inline(always)]
    pub fn times(self, other: Self) -> Self {
        let mut product = self;
        for set in 0..self.len() {
            let (mut sum, mut subset) = (self.parts[0] * other.parts[set], set);
            while subset > 0 {
                sum = self.parts[subset].mul_add(other.parts[set ^ subset], sum);
                subset = (subset - 1) & set;
            }
            product.parts[set] = sum;
        }
        product
    }

    /// The function with this one's value, whose logarithm has this one's derivatives.
    #[inline(always)]
    pub fn by_logarithm(self) -> Self {
        let mut result = self;
        for set in 1..self.len() {
            let rest = set & (set - 1);
            let (mut sum, mut subset) = (self.parts[set] * result.parts[0], rest);
            while subset > 0 {
                sum = sum + self.parts[set ^ subset] * result.parts[subset];
                subset = (subset - 1) & rest;
            }
            result.parts[set] = sum;
        }
        result
    }
}
