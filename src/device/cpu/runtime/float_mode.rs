//! The processor's floating-point controls, such as flush-to-zero, which a C library in the program may have set.
//!
//! Rust calls a change to them undefined behaviour (see `_mm_setcsr`), so they are only ever read.

/// Whether this thread rounds to the nearest, keeps subnormals and traps nothing.
#[inline]
pub fn is_default() -> bool {
    #[cfg(target_arch = "x86_64")]
    {
        /// The bits of MXCSR that record past exceptions, and those that mask them.
        const STATUS: u32 = 0x3f;
        const MASKS: u32 = 0x1f80;
        let mut bits = 0_u32;
        // SAFETY: it writes these four bytes and nothing else.
        unsafe { std::arch::asm!("stmxcsr [{}]", in(reg) &raw mut bits, options(nostack, preserves_flags)) };
        bits & !STATUS == MASKS
    }
    #[cfg(target_arch = "aarch64")]
    {
        let bits: u64;
        // SAFETY: it only reads a register.
        unsafe { std::arch::asm!("mrs {}, fpcr", out(reg) bits, options(nomem, nostack, preserves_flags)) };
        bits == 0
    }
    #[cfg(not(any(target_arch = "x86_64", target_arch = "aarch64")))]
    true
}
