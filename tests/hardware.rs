//! The choice of instruction set, and memory that ends where a tensor does.

use std::env;
use std::process::Command;

use wengert::Isa;

#[cfg(target_arch = "x86_64")]
#[test]
fn avx512_needs_only_f_bw_dq_and_vl() {
    let has_them = is_x86_feature_detected!("avx512f")
        && is_x86_feature_detected!("avx512bw")
        && is_x86_feature_detected!("avx512dq")
        && is_x86_feature_detected!("avx512vl");
    assert_eq!(Isa::available()[0].name() == "avx512", has_them);
}

#[test]
fn an_empty_environment_variable_counts_as_unset() {
    const NAMES: [&str; 2] = ["WENGERT_ISA", "WENGERT_THREADS"];
    if NAMES.iter().all(|name| env::var_os(name).is_some_and(|value| value.is_empty())) {
        assert_eq!(Isa::current().name(), Isa::available()[0].name());
        return assert_eq!(wengert::threads(), std::thread::available_parallelism().unwrap().get().min(256));
    }
    let mut again = Command::new(env::current_exe().unwrap());
    let output = again.arg("an_empty_environment").envs(NAMES.map(|name| (name, ""))).output().unwrap();
    let said = String::from_utf8_lossy(&output.stdout);
    assert!(said.contains(" 1 passed"), "{said}");
}

/// Processors seldom fault on a lane that is masked off, so this matters most under `qemu-x86_64 -cpu max`.
#[cfg(target_os = "linux")]
#[test]
fn nothing_is_touched_beyond_the_ends_of_a_mapping() {
    use wengert::rules::Exp;
    use wengert::{Float, Tape, slices};

    /// A whole number of pages, on any system.
    const SPAN: usize = 1 << 16;

    /// Numbers with nothing to be read before or after them.
    fn fenced<T: Float>() -> &'static mut [T] {
        unsafe extern "C" {
            fn mmap(at: *mut u8, len: usize, access: i32, flags: i32, file: i32, offset: isize) -> *mut u8;
            fn mprotect(at: *mut u8, len: usize, access: i32) -> i32;
        }
        let (no_access, read_and_write, private_and_anonymous) = (0, 3, 0x22);
        // SAFETY: the mapping is new, holds zeros and is never removed.
        unsafe {
            let middle =
                mmap(std::ptr::null_mut(), 3 * SPAN, no_access, private_and_anonymous, -1, 0).wrapping_add(SPAN);
            assert_eq!(mprotect(middle, SPAN, read_and_write), 0);
            std::slice::from_raw_parts_mut(middle.cast(), SPAN / size_of::<T>())
        }
    }

    fn check<T: Float>() {
        let (x, y) = (fenced::<T>(), fenced::<T>());
        x.iter_mut().enumerate().for_each(|(i, x)| *x = T::of((i % 13) as f64));
        for (len, gap) in (1..70).flat_map(|len| (0..8).map(move |gap| (len, gap))) {
            for start in [gap, x.len() - len - gap] {
                let x = &x[start..][..len];
                y.fill(T::default());
                slices::forward(Exp, [x], &mut y[start..][..len]);
                assert!(x.iter().zip(&y[start..]).all(|(x, y)| (y.as_f64() / x.as_f64().exp() - 1.0).abs() < 1e-6));
                assert_eq!(y.iter().filter(|&&y| y != T::default()).count(), len);
                let tape = Tape::new();
                let borrowed = tape.constant(x);
                assert_eq!(borrowed.sum().to_vec()[0].as_f64(), x.iter().map(|x| x.as_f64()).sum::<f64>());
                assert!((borrowed.softmax(0).sum().to_vec()[0].as_f64() - 1.0).abs() < 1e-5);
            }
        }
    }
    for isa in Isa::available() {
        isa.run(check::<f32>);
        isa.run(check::<f64>);
    }
}
