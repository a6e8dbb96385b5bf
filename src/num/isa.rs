//! The run-time choice of instruction set.

use std::cell::Cell;
use std::fmt;
use std::sync::LazyLock;

/// An instruction set, with the proof that this machine has it.
#[derive(Clone, Copy)]
pub enum Backend {
    #[cfg(target_arch = "x86_64")]
    Avx512(super::x86::Avx512),
    #[cfg(target_arch = "x86_64")]
    Avx2(super::x86::Avx2),
    #[cfg(target_arch = "aarch64")]
    Neon(fearless_simd::Neon),
    Portable,
}

/// An instruction set that the kernels can run on here: `avx512`, `avx2`, `neon` or `portable`.
///
/// The default is the best one, unless the environment variable `WENGERT_ISA` names another.
#[derive(Clone, Copy)]
pub struct Isa(pub(crate) Backend);

static DEFAULT: LazyLock<Isa> = LazyLock::new(|| {
    let (name, available) = (std::env::var("WENGERT_ISA").unwrap_or_default(), Isa::available());
    let named = available.iter().find(|isa| name.is_empty() || isa.name() == name);
    *named.unwrap_or_else(|| panic!("WENGERT_ISA is {name:?}, but this machine has only {available:?}"))
});

thread_local! {
    static CURRENT: Cell<Option<Isa>> = const { Cell::new(None) };
}

impl Isa {
    /// Those that this machine has, best first.
    pub fn available() -> Vec<Self> {
        let candidates = [
            #[cfg(target_arch = "x86_64")]
            super::x86::Avx512::detect().map(Backend::Avx512),
            #[cfg(target_arch = "x86_64")]
            super::x86::Avx2::detect().map(Backend::Avx2),
            #[cfg(target_arch = "aarch64")]
            fearless_simd::Level::new().as_neon().map(Backend::Neon),
            Some(Backend::Portable),
        ];
        candidates.into_iter().flatten().map(Self).collect()
    }

    /// The one that kernels called from this thread use.
    #[inline]
    pub fn current() -> Self {
        #[cold]
        fn adopt_default() -> Isa {
            CURRENT.set(Some(*DEFAULT));
            *DEFAULT
        }
        CURRENT.get().unwrap_or_else(adopt_default)
    }

    /// Runs `work` with this as the current instruction set.
    pub fn run<R>(self, work: impl FnOnce() -> R) -> R {
        struct Restore(Option<Isa>);
        impl Drop for Restore {
            fn drop(&mut self) {
                CURRENT.set(self.0);
            }
        }
        let _restore = Restore(CURRENT.replace(Some(self)));
        work()
    }

    /// How many `T`s a vector holds.
    #[inline]
    pub(crate) fn lanes<T>(self) -> usize {
        match self.0 {
            #[cfg(target_arch = "x86_64")]
            Backend::Avx512(_) => 64 / size_of::<T>(),
            #[cfg(target_arch = "x86_64")]
            Backend::Avx2(_) => 32 / size_of::<T>(),
            #[cfg(target_arch = "aarch64")]
            Backend::Neon(_) => 16 / size_of::<T>(),
            Backend::Portable => 1,
        }
    }

    /// The dot products of `bf16`, which count as part of AVX-512 on a machine that has them.
    #[cfg(target_arch = "x86_64")]
    pub(crate) fn bf16_dots(self) -> Option<super::x86::Bf16Dots> {
        super::x86::Bf16Dots::detect().filter(|_| matches!(self.0, Backend::Avx512(_)))
    }

    /// Its name, as `WENGERT_ISA` takes it.
    pub fn name(self) -> &'static str {
        match self.0 {
            #[cfg(target_arch = "x86_64")]
            Backend::Avx512(_) => "avx512",
            #[cfg(target_arch = "x86_64")]
            Backend::Avx2(_) => "avx2",
            #[cfg(target_arch = "aarch64")]
            Backend::Neon(_) => "neon",
            Backend::Portable => "portable",
        }
    }
}

impl fmt::Debug for Isa {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.name())
    }
}

/// Compiles `$body` once for each instruction set and runs the current one, with `$zero` a [`HostLanes`](super::HostLanes)
/// of `$T` that is all zeros.
macro_rules! with_lanes {
    ($T:ty, |$zero:ident| $body:expr) => {
        $crate::num::with_lanes!($T, false, |$zero| $body)
    };
    ($T:ty, $FAST:tt, |$zero:ident| $body:expr) => {
        match $crate::num::Isa::current().0 {
            #[cfg(target_arch = "x86_64")]
            $crate::num::Backend::Avx512(proof) => proof.vectorize(
                #[inline(always)]
                || {
                    let $zero = proof.zeros::<$T, $FAST>();
                    $body
                },
            ),
            #[cfg(target_arch = "x86_64")]
            $crate::num::Backend::Avx2(proof) => proof.vectorize(
                #[inline(always)]
                || {
                    let $zero = proof.zeros::<$T, $FAST>();
                    $body
                },
            ),
            #[cfg(target_arch = "aarch64")]
            $crate::num::Backend::Neon(simd) => fearless_simd::Simd::vectorize(
                simd,
                #[inline(always)]
                || {
                    let $zero = $crate::num::Vector::<_, $T, $FAST>::zero(simd);
                    $body
                },
            ),
            $crate::num::Backend::Portable => $crate::num::Backend::out_of_line(
                #[inline(always)]
                || {
                    let $zero = $crate::num::Plain::<$T, $FAST>::default();
                    $body
                },
            ),
        }
    };
}
pub(crate) use with_lanes;

impl Backend {
    /// Keeps the fallback's stack frame out of the function that chooses.
    #[inline(never)]
    pub fn out_of_line<R>(work: impl FnOnce() -> R) -> R {
        work()
    }
}
