//! The processor's floating-point controls, such as flush-to-zero, which the program or a C library in it may have set.
//!
//! The library never changes them on a user's thread. A worker takes on those of the thread that it works for.

/// The control bits of a thread.
#[derive(Clone, Copy, PartialEq)]
pub struct FloatMode(register::Bits);

impl FloatMode {
    #[inline]
    pub fn current() -> Self {
        Self(register::read())
    }

    /// Makes it this thread's.
    #[inline]
    pub fn adopt(self) {
        if self != Self::current() {
            register::write(self.0);
        }
    }
}

#[cfg(target_arch = "x86_64")]
mod register {
    use std::arch::asm;

    pub type Bits = u32;
    /// The bits of MXCSR that record past exceptions.
    const STATUS: Bits = 0x3f;

    #[inline]
    pub fn read() -> Bits {
        let mut bits = 0;
        // SAFETY: it writes these four bytes and nothing else.
        unsafe { asm!("stmxcsr [{}]", in(reg) &raw mut bits, options(nostack, preserves_flags)) };
        bits & !STATUS
    }

    pub fn write(bits: Bits) {
        // SAFETY: the work that follows would otherwise have run under these bits on the thread that they came from.
        unsafe { asm!("ldmxcsr [{}]", in(reg) &raw const bits, options(nostack)) };
    }
}

#[cfg(target_arch = "aarch64")]
mod register {
    use std::arch::asm;

    pub type Bits = u64;

    #[inline]
    pub fn read() -> Bits {
        let bits;
        // SAFETY: it only reads a register.
        unsafe { asm!("mrs {}, fpcr", out(reg) bits, options(nomem, nostack, preserves_flags)) };
        bits
    }

    pub fn write(bits: Bits) {
        // SAFETY: the work that follows would otherwise have run under these bits on the thread that they came from.
        unsafe { asm!("msr fpcr, {}", in(reg) bits, options(nostack)) };
    }
}

#[cfg(not(any(target_arch = "x86_64", target_arch = "aarch64")))]
mod register {
    pub type Bits = u8;

    pub fn read() -> Bits {
        0
    }

    pub fn write(_: Bits) {}
}
