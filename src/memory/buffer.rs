//! Owned memory that starts as zeros, aligned for the widest vectors.

#![expect(unsafe_code)]

use std::{alloc, slice};

use crate::num::{DType, Stored};

/// Whether this is a build for a sanitizer, in which each buffer ends where an allocation of its own does.
pub const GUARDED: bool = cfg!(wengert_guard);
/// Bytes in a cache line.
pub const LINE: usize = 64;

/// From this many bytes on, the allocator is asked ahead of time whether it has them.
pub const HUGE: usize = 256 << 20;

/// Whether so many bytes are to be had, for work that would otherwise fail late or abort. It touches none of them.
pub fn has_room_for(bytes: usize) -> bool {
    bytes < HUGE || Buffer::try_zeroed(bytes).map(std::hint::black_box).is_some()
}

/// What a buffer can be seen as: the elements of tensors other than masks, and `u64`.
///
/// # Safety
/// It must be laid out as [`LIKE`](Self::LIKE) is, and be valid wherever that is.
pub unsafe trait Word: Copy {
    const LIKE: DType;
}

// SAFETY: it is that type.
unsafe impl<T: Stored> Word for T {
    const LIKE: DType = T::DTYPE;
}

// SAFETY: any eight bytes are one.
unsafe impl Word for u64 {
    const LIKE: DType = DType::F64;
}

/// Bytes that can be seen as numbers of any type, or as indices.
#[derive(Default)]
pub struct Buffer {
    /// Asked for with a word's alignment, since only then does the allocator hand over fresh pages without touching them.
    words: Vec<u64>,
    start: usize,
    bytes: usize,
}

impl Buffer {
    /// `None` if the memory is not to be had.
    pub fn try_zeroed(bytes: usize) -> Option<Self> {
        if bytes == 0 {
            return Some(Self::default());
        }
        let count = bytes.div_ceil(8) + if GUARDED { 0 } else { LINE / 8 };
        let layout = alloc::Layout::array::<u64>(count).ok()?;
        // SAFETY: the layout is that of `count > 0` words, and zero bytes are words.
        let words = unsafe {
            let words = std::ptr::NonNull::new(alloc::alloc_zeroed(layout))?;
            Vec::from_raw_parts(words.as_ptr().cast::<u64>(), count, count)
        };
        let start = if GUARDED { 8 * count - bytes } else { words.as_ptr().addr().wrapping_neg() % LINE };
        Some(Self { words, start, bytes })
    }

    #[track_caller]
    pub fn zeroed(bytes: usize) -> Self {
        let Some(buffer) = Self::try_zeroed(bytes) else { panic!("out of memory for a buffer of {bytes} bytes") };
        buffer
    }

    /// Makes every number NaN, so that a read of one that was never written shows.
    pub fn poison(&mut self) {
        self.words.fill(u64::MAX);
    }

    #[inline]
    pub fn bytes(&self) -> usize {
        self.bytes
    }

    #[inline]
    pub fn data(&self) -> *const u8 {
        self.words.as_ptr().cast::<u8>().wrapping_add(self.start)
    }

    /// The first byte. Neither this call nor a move of the buffer invalidates the pointers of earlier ones.
    #[inline]
    pub fn data_mut(&mut self) -> *mut u8 {
        self.words.as_mut_ptr().cast::<u8>().wrapping_add(self.start)
    }

    /// Checks that it can be seen as `len` elements of this type.
    #[inline(always)]
    pub fn check(&self, len: usize, dtype: DType) {
        let is_aligned = !GUARDED || self.start.is_multiple_of(dtype.size());
        assert!(dtype != DType::Bool && len.saturating_mul(dtype.size()) <= self.bytes && is_aligned);
    }

    /// The first `len` elements.
    #[inline]
    pub fn slice<T: Word>(&self, len: usize) -> &[T] {
        self.check(len, T::LIKE);
        // SAFETY: they are within the buffer and aligned, and every bit pattern is a number.
        unsafe { slice::from_raw_parts(self.data().cast(), len) }
    }

    #[inline]
    pub fn slice_mut<T: Word>(&mut self, len: usize) -> &mut [T] {
        self.check(len, T::LIKE);
        // SAFETY: as for `slice`.
        unsafe { slice::from_raw_parts_mut(self.data_mut().cast(), len) }
    }
}

impl Clone for Buffer {
    fn clone(&self) -> Self {
        let mut clone = Self::zeroed(self.bytes);
        let words = self.bytes.div_ceil(8);
        clone.words[clone.start / 8..][..words].copy_from_slice(&self.words[self.start / 8..][..words]);
        clone
    }
}

/// Asks for what a walk through small values will reach soon, from `address` upwards or downwards. The processor does
/// not foresee that walk, and a tape that outgrows the cache would wait for each value.
#[inline(always)]
pub fn prefetch(address: *const u8, upwards: bool) {
    const AHEAD: isize = 2048;
    for line in [0, LINE] {
        let _ahead = address.wrapping_offset(if upwards { AHEAD } else { -AHEAD }).wrapping_add(line);
        #[cfg(target_arch = "x86_64")]
        // SAFETY: a prefetch takes any address, and every x86-64 has it.
        unsafe {
            std::arch::x86_64::_mm_prefetch::<{ std::arch::x86_64::_MM_HINT_T0 }>(_ahead.cast());
        }
    }
}

/// Asks for some bytes to be brought to the second-level cache. They need not exist.
#[inline(always)]
pub fn fetch(start: *const u8, bytes: usize) {
    for _line in (0..bytes).step_by(LINE).map(|offset| start.wrapping_add(offset)) {
        #[cfg(target_arch = "x86_64")]
        // SAFETY: as above.
        unsafe {
            std::arch::x86_64::_mm_prefetch::<{ std::arch::x86_64::_MM_HINT_T1 }>(_line.cast());
        }
    }
}
