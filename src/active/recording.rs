//! A finished scalar tape, and the sweeps that multiply by its Jacobian.

use std::array::from_fn;
use std::cell::Cell;
use std::mem::take;

use smallvec::SmallVec;

use crate::memory::has_room_for;

/// A node that has two parents, and its slope by each.
#[derive(Clone, Copy)]
pub struct Entry {
    pub slopes: [f64; 2],
    pub parents: [u32; 2],
}

/// The memory of a recording, which a thread keeps for its next one.
#[derive(Default)]
pub struct Memory {
    pub entries: Vec<Entry>,
    /// Room for the rates of a sweep. Between sweeps it holds only zeros.
    rates: Vec<f64>,
    /// How many recordings in a row have used under a quarter of it.
    idle: u32,
}

/// Memory of up to this many bytes is always kept, and of over that many never.
const KEPT: [usize; 2] = [16 << 20, u32::MAX as usize];
/// How many recordings may end before memory that none of them needed is freed.
const PATIENCE: u32 = 64;

thread_local! {
    static SPARE: Cell<Memory> = const { Cell::new(Memory { entries: Vec::new(), rates: Vec::new(), idle: 0 }) };
}

impl Memory {
    /// That of the thread's last recording, with no entries.
    pub fn take() -> Self {
        SPARE.try_with(Cell::take).unwrap_or_default()
    }

    fn keep(mut self) {
        let bytes = self.entries.capacity() * size_of::<Entry>() + self.rates.capacity() * size_of::<f64>();
        let is_idle = bytes > KEPT[0] && self.entries.len() < self.entries.capacity() / 4;
        self.idle = if is_idle { self.idle + 1 } else { 0 };
        self.entries.clear();
        if bytes <= KEPT[1] && self.idle < PATIENCE {
            _ = SPARE.try_with(|spare| spare.set(self));
        }
    }
}

/// What a function recorded. Its nodes are the inputs, and then the entries.
pub struct Recording {
    pub inputs: usize,
    pub memory: Memory,
    /// For each result that is not constant, a node and the slope by it.
    pub results: SmallVec<[Option<(usize, f64)>; 4]>,
}

impl Drop for Recording {
    fn drop(&mut self) {
        take(&mut self.memory).keep();
    }
}

#[derive(Clone, Copy, PartialEq)]
pub enum Direction {
    /// From tangents of the inputs to those of the results.
    Forward,
    /// From cotangents of the results to those of the inputs.
    Reverse,
}

/// A tangent or a cotangent.
trait Rate: Copy {
    const ZERO: Self;
    fn times(self, slope: f64) -> Self;
    fn plus(self, other: Self) -> Self;
}

/// Several at once.
impl<const N: usize> Rate for [f64; N] {
    const ZERO: Self = [0.0; N];
    crate::num::inlined! {
        times(self, slope: f64) -> Self = from_fn(|i| self[i] * slope);
        plus(self, other: Self) -> Self = from_fn(|i| self[i] + other[i]);
    }
}

/// That of a careful sweep. `None` is a strong zero: the seed has not come this way, whatever the slopes are.
impl Rate for Option<f64> {
    const ZERO: Self = None;
    crate::num::inlined! {
        times(self, slope: f64) -> Self = self.map(|rate| rate * slope);
        plus(self, other: Self) -> Self = self.zip(other).map(|(a, b)| a + b).or(self).or(other);
    }
}

impl Recording {
    /// The products of the Jacobian with `N` vectors. `seed(k, i)` is element `i` of vector `k`, and `put(k, j, ..)` gets
    /// element `j` of its product, perhaps twice.
    pub fn multiply<const N: usize>(
        &mut self,
        direction: Direction,
        seed: impl Fn(usize, usize) -> Option<f64>,
        mut put: impl FnMut(usize, usize, f64),
    ) {
        // A panic on the way must not leave a spare that is not zero.
        let (mut rates, nodes) = (take(&mut self.memory.rates), self.inputs + self.memory.entries.len());
        if rates.len() < N * nodes {
            drop(take(&mut rates));
            assert!(has_room_for(N * nodes * size_of::<f64>()), "out of memory for a sweep of active scalars");
            rates = vec![0.0; N * nodes];
        }
        let mut is_finite = [true; N];
        let seeds = |i| from_fn(|k| seed(k, i).unwrap_or(0.0));
        self.sweep(direction, &mut rates.as_chunks_mut::<N>().0[..nodes], seeds, |j, products| {
            for (k, product) in products.into_iter().enumerate() {
                is_finite[k] &= product.is_finite();
                put(k, j, product);
            }
        });
        self.memory.rates = rates;
        for k in (0..N).filter(|&k| !is_finite[k]) {
            self.sweep(direction, &mut vec![None; nodes], |i| seed(k, i), |j, rate| put(k, j, rate.unwrap_or(0.0)));
        }
    }

    /// `rates` has a zero for each node, before and after.
    #[inline]
    fn sweep<R: Rate>(
        &self,
        direction: Direction,
        rates: &mut [R],
        seed: impl Fn(usize) -> R,
        mut put: impl FnMut(usize, R),
    ) {
        let results = self.results.iter().copied().enumerate();
        if direction == Direction::Forward {
            rates[..self.inputs].iter_mut().enumerate().for_each(|(i, rate)| *rate = seed(i));
            forward(&self.memory.entries, rates);
            results.for_each(|(j, result)| put(j, result.map_or(R::ZERO, |(node, slope)| rates[node].times(slope))));
            rates.fill(R::ZERO);
        } else {
            for (i, (node, slope)) in results.filter_map(|(i, result)| Some((i, result?))) {
                rates[node] = rates[node].plus(seed(i).times(slope));
            }
            reverse(&self.memory.entries, rates);
            (0..self.inputs).for_each(|j| put(j, clear(&mut rates[j])));
        }
    }
}

#[inline(always)]
fn clear<R: Rate>(rate: &mut R) -> R {
    std::mem::replace(rate, R::ZERO)
}

#[inline(never)]
fn forward<R: Rate>(entries: &[Entry], rates: &mut [R]) {
    for (Entry { slopes, parents }, node) in entries.iter().zip(rates.len() - entries.len()..) {
        let [a, b] = from_fn(|i| rates[parents[i] as usize].times(slopes[i]));
        rates[node] = a.plus(b);
    }
}

/// A parent is often the node just before. Its cotangent then stays in a register, since a store and a load would be
/// most of the wait from one entry to the next.
#[inline(never)]
fn reverse<R: Rate>(entries: &[Entry], rates: &mut [R]) {
    let Some(last_input) = (rates.len() - entries.len()).checked_sub(1) else { return };
    let last = rates.len() - 1;
    let mut rate = clear(&mut rates[last]);
    for (Entry { slopes, parents }, previous) in entries.iter().zip(last_input..last).rev() {
        let ([a, b], [of_a, of_b]) = (parents.map(|node| node as usize), slopes.map(|slope| rate.times(slope)));
        if b == previous {
            rates[a] = rates[a].plus(of_a);
            rate = clear(&mut rates[previous]).plus(of_b);
        } else if a == previous {
            rates[b] = rates[b].plus(of_b);
            rate = clear(&mut rates[previous]).plus(of_a);
        } else {
            rates[a] = rates[a].plus(of_a);
            rates[b] = rates[b].plus(of_b);
            rate = clear(&mut rates[previous]);
        }
    }
    rates[last_input] = rate;
}
