//! The active scalar, and the thread's open recording that it writes to.
//!
//! A scalar names a node, and carries its own slope by that node. So an op with one varying operand only multiplies
//! that slope, and an entry is written only where two varying operands meet.

#![expect(unsafe_code)]

use std::cell::Cell;
use std::mem::{ManuallyDrop, take};
use std::ptr;
use std::sync::atomic::{AtomicU32, Ordering::Relaxed};

use smallvec::SmallVec;

use super::recording::{Entry, Memory, Recording};

/// An `f64` whose derivatives [`gradient`](super::gradient) and [`jacobian`](super::jacobian) can find.
///
/// It implements [`num_traits::Float`] with the values of `f64`, and [`Number`](crate::rules::Number) for the other
/// functions of the rule table. It mixes with `f64`, and compares with one that stands on the right. A comparison looks
/// only at values, so the derivative is that of the branch taken.
///
/// # Panics
/// One that varies belongs to the call and the thread that made it. Anywhere else, it panics when it meets another that
/// varies or is returned as a result. A constant may go anywhere.
#[derive(Clone, Copy, Default)]
#[repr(C)] // Side by side, the floats would be stored one at a time and loaded together, which stalls.
pub struct Active {
    value: f64,
    /// 0 for a constant. Otherwise the upper half is the number of a recording, never 0, and the lower a position in it.
    node: u64,
    slope: f64,
}

/// The parts of a `Vec<Entry>` that has room for one more. If no recording is open, all are 0.
struct Cursor {
    /// The node of the first entry, of the next, and of the first that there is no room for.
    first: Cell<u64>,
    next: Cell<u64>,
    end: Cell<u64>,
    /// Where the entry of node 0 would be.
    origin: Cell<*mut Entry>,
    capacity: Cell<usize>,
}

thread_local! {
    /// It has no destructor, which each use would have to check for.
    static CURSOR: Cursor = const {
        Cursor {
            first: Cell::new(0),
            next: Cell::new(0),
            end: Cell::new(0),
            origin: Cell::new(ptr::null_mut()),
            capacity: Cell::new(0),
        }
    };
}

/// The node of a recording's first entry, and its entries.
type Open = (u64, Vec<Entry>);

impl Cursor {
    /// None may be open.
    fn open(&self, (first, mut entries): Open) {
        let (next, limit) = (first + entries.len() as u64, first | u64::from(u32::MAX));
        assert!(next < limit, "a recording of active scalars holds at most 2^32 nodes");
        assert!(entries.try_reserve(1).is_ok(), "out of memory for a recording of active scalars");
        let mut entries = ManuallyDrop::new(entries);
        self.first.set(first);
        self.next.set(next);
        self.end.set(limit.min(first.saturating_add(entries.capacity() as u64)));
        self.origin.set(entries.as_mut_ptr().wrapping_sub(first as usize));
        self.capacity.set(entries.capacity());
    }

    fn close(&self) -> Option<Open> {
        let (first, next) = (self.first.take(), self.next.take());
        let start = self.origin.get().wrapping_add(first as usize);
        // SAFETY: these are the parts that `open` took apart, and `Active::joined` has written each entry up to `next`.
        (first != 0)
            .then(|| (first, unsafe { Vec::from_raw_parts(start, (next - first) as usize, self.capacity.get()) }))
    }
}

#[cold]
#[inline(never)]
fn grow() {
    CURSOR.with(|cursor| cursor.open(cursor.close().expect("an entry has just been written")));
}

#[cold]
#[inline(never)]
#[track_caller]
fn foreign() -> ! {
    panic!(
        "an active scalar from another thread, or from another call of `gradient`, `jacobian` or `apply`: its \
         derivative would be lost. Pass it as an input, or make a constant of its `value()`"
    )
}

/// The first node of a new recording.
fn fresh_node() -> u64 {
    /// A thread takes this many numbers at once, so that threads seldom meet at the counter.
    const BLOCK: u32 = 256;
    static TAKEN: AtomicU32 = AtomicU32::new(0);
    thread_local! {
        static LAST: Cell<u32> = const { Cell::new(BLOCK - 1) };
    }
    let last = if LAST.get() % BLOCK == BLOCK - 1 { TAKEN.fetch_add(BLOCK, Relaxed) } else { LAST.get() };
    LAST.set(last + 1);
    u64::from(last + 1) << 32
}

/// The results of `function` at `point`, and what it recorded. `list` lists the results.
#[track_caller]
pub fn record<R>(point: &[f64], function: impl FnOnce(&[Active]) -> R, list: fn(&R) -> &[Active]) -> (R, Recording) {
    /// Goes back to the recording that was open before, even after a panic.
    struct Resume(Option<Open>);
    impl Drop for Resume {
        fn drop(&mut self) {
            CURSOR.with(|cursor| {
                drop(cursor.close());
                self.0.take().map(|outer| cursor.open(outer))
            });
        }
    }
    assert!(point.len() < u32::MAX as usize, "a recording of active scalars holds at most 2^32 nodes");
    let (base, mut memory, _resume) = (fresh_node(), Memory::take(), Resume(CURSOR.with(Cursor::close)));
    let inputs: SmallVec<[_; 16]> =
        point.iter().zip(base..).map(|(&value, node)| Active { value, node, slope: 1.0 }).collect();
    CURSOR.with(|cursor| cursor.open((base + point.len() as u64, take(&mut memory.entries))));
    let results = function(&inputs);
    memory.entries = CURSOR.with(Cursor::close).expect("the recording has not run out of room").1;
    if list(&results).iter().any(|y| !y.is_constant() && (y.node ^ base) >> 32 != 0) {
        foreign();
    }
    let edge = |y: &Active| (!y.is_constant()).then_some((y.node as u32 as usize, y.slope));
    let recording = Recording { inputs: point.len(), memory, results: list(&results).iter().map(edge).collect() };
    (results, recording)
}

impl Active {
    /// A number that does not vary.
    #[inline(always)]
    pub const fn constant(value: f64) -> Self {
        Self { value, node: 0, slope: 0.0 }
    }

    /// The number alone. What is computed from it has no derivative.
    #[inline(always)]
    pub const fn value(self) -> f64 {
        self.value
    }

    /// Whether it does not vary with any input.
    #[inline(always)]
    pub const fn is_constant(self) -> bool {
        self.node == 0
    }

    /// A function of this scalar alone, from its value and its slope.
    #[inline(always)]
    pub(super) fn chained(self, value: f64, slope: f64) -> Self {
        Self { value, node: self.node, slope: self.slope * slope }
    }

    /// A scalar that has this one's value, and the sum of both derivatives.
    #[inline(always)]
    #[track_caller]
    pub(super) fn joined(self, other: Self) -> Self {
        if other.is_constant() {
            return self;
        } else if self.is_constant() {
            return Self { value: self.value, ..other };
        }
        let node = CURSOR.with(|cursor| cursor.next.get());
        if ((self.node ^ node) | (other.node ^ node)) >> 32 != 0 {
            foreign();
        }
        let entry = Entry { slopes: [self.slope, other.slope], parents: [self.node as u32, other.node as u32] };
        // SAFETY: `node` has the number of a recording, as these two have. So one is open, and has room for this entry.
        unsafe {
            CURSOR.with(|cursor| cursor.origin.get()).wrapping_add(node as usize).write(entry);
            std::hint::assert_unchecked(node != 0);
        }
        CURSOR.with(|cursor| cursor.next.set(node + 1));
        if node + 1 == CURSOR.with(|cursor| cursor.end.get()) {
            grow();
        }
        Self { value: self.value, node, slope: 1.0 }
    }
}

/// It stands here because two of its methods are declared `unsafe`.
#[cfg(feature = "nalgebra")]
impl simba::simd::SimdValue for Active {
    const LANES: usize = 1;
    type Element = Self;
    type SimdBool = bool;

    crate::num::inlined! {
        splat(value: Self) -> Self = value;
        extract(&self, _: usize) -> Self = *self;
        replace(&mut self, _: usize, value: Self) = *self = value;
        select(self, is_chosen: bool, other: Self) -> Self = if is_chosen { self } else { other };
    }

    #[inline(always)]
    unsafe fn extract_unchecked(&self, _: usize) -> Self {
        *self
    }

    #[inline(always)]
    unsafe fn replace_unchecked(&mut self, _: usize, value: Self) {
        *self = value;
    }
}
