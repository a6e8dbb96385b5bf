//! Which values to keep. A variable can be read at any time, so this is a guess, which changes only time and memory.
//!
//! A value is dropped unless one like it, from the same place in the user's program, had to be computed again.

use std::cell::RefCell;

/// After this many runs all is forgotten, so that one look inside a tape does not cost memory for ever.
const MEMORY: u32 = 4096;
/// The most lessons that are held.
const MOST: usize = 4096;

#[derive(Default)]
pub struct Lessons {
    /// In order.
    keys: Vec<u64>,
    runs: u32,
}

thread_local! {
    static LESSONS: RefCell<Lessons> = const { RefCell::new(Lessons { keys: Vec::new(), runs: 0 }) };
}

/// One key from two. A collision only keeps a value that could have been dropped.
#[inline]
pub fn mix(a: u64, b: u64) -> u64 {
    (a.rotate_left(29) ^ b).wrapping_mul(0x9e37_79b9_7f4a_7c15)
}

impl Lessons {
    /// Lends this thread's lessons for one run.
    pub fn with(mut work: impl FnMut(&mut Self)) {
        let lent = LESSONS.try_with(|lessons| {
            let lessons = &mut *lessons.borrow_mut();
            lessons.runs = (lessons.runs + 1) % MEMORY;
            if lessons.runs == 0 {
                lessons.keys.clear();
            }
            work(lessons);
        });
        if lent.is_err() {
            work(&mut Self::default());
        }
    }

    pub fn learn(&mut self, key: u64) {
        if let (Err(at), true) = (self.keys.binary_search(&key), self.keys.len() < MOST) {
            self.keys.insert(at, key);
        }
    }

    #[inline]
    pub fn says_to_keep(&self, key: u64) -> bool {
        self.keys.binary_search(&key).is_ok()
    }
}
