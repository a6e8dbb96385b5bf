//! Counter-based random numbers: each is a function of a key and a position, so none depends on threads or order.

use std::f64::consts::TAU;

/// A seeded source of random numbers.
///
/// ```
/// let mut order: Vec<usize> = (0..10).collect();
/// wengert::Random::new(7).shuffle(&mut order);
/// ```
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Random {
    key: u64,
    position: u64,
}

/// The output function of SplitMix64 (Steele, Lea and Flood, 2014), at step `position` from `key`.
#[inline(always)]
fn split_mix(key: u64, position: u64) -> u64 {
    let x = key.wrapping_add(position.wrapping_add(1).wrapping_mul(0x9e37_79b9_7f4a_7c15));
    let x = (x ^ x >> 30).wrapping_mul(0xbf58_476d_1ce4_e5b9);
    let x = (x ^ x >> 27).wrapping_mul(0x94d0_49bb_1331_11eb);
    x ^ x >> 31
}

impl Random {
    /// The sequence that belongs to `seed`.
    pub fn new(seed: u64) -> Self {
        Self { key: split_mix(0, seed), position: 0 }
    }

    /// An independent sequence, one for each `number`, whatever has been drawn from this one.
    pub fn branch(&self, number: u64) -> Self {
        Self { key: split_mix(!self.key, number), position: 0 }
    }

    /// The start of the sequence with this key.
    #[doc(hidden)]
    pub fn from_key(key: u64) -> Self {
        Self { key, position: 0 }
    }

    pub(crate) fn key(&self) -> u64 {
        self.key
    }

    /// The same sequence, `count` draws on.
    pub(crate) fn skipping(&self, count: u64) -> Self {
        Self { position: self.position + count, ..*self }
    }

    /// The 64 bits at a position in the sequence.
    #[inline(always)]
    pub(crate) fn bits_at(&self, position: u64) -> u64 {
        split_mix(self.key, position)
    }

    /// The next 64 bits.
    #[inline]
    pub fn bits(&mut self) -> u64 {
        self.position += 1;
        self.bits_at(self.position - 1)
    }

    /// The next number from the uniform distribution on `[0, 1)`.
    #[inline]
    pub fn uniform(&mut self) -> f64 {
        (self.bits() >> 11) as f64 / (1_u64 << 53) as f64
    }

    /// The next number from the standard normal distribution.
    pub fn normal(&mut self) -> f64 {
        (-2.0 * (1.0 - self.uniform()).ln()).sqrt() * (TAU * self.uniform()).cos()
    }

    /// The next integer from `0..bound`, or 0 if that is empty.
    pub fn below(&mut self, bound: usize) -> usize {
        ((u128::from(self.bits()) * bound as u128) >> 64) as usize
    }

    /// Puts `items` in a random order.
    pub fn shuffle<T>(&mut self, items: &mut [T]) {
        for last in (1..items.len()).rev() {
            items.swap(last, self.below(last + 1));
        }
    }
}
