//! What is too large is refused at once. Like all refusals, these run under a cap on memory and time.

use std::fs::{self, File};

use crate::files::headed;
use crate::{assert_refused, run, scratch};

#[test]
fn sizes_and_depths() {
    assert_refused(&[&"x".repeat((64 << 10) + 1)], "64 KiB");
    assert_refused(&[&format!("{}x{}", "(".repeat(101), ")".repeat(101))], "nests more than 100 deep");
    for opening in ["(", "[", "-", "x^", "sin(", "f(a="] {
        assert_refused(&["--", &format!("{}x", opening.repeat(10_000))], "nests more than 100 deep");
    }
    assert_refused(&["x", "--at", &format!("x={}", "[".repeat(10_000))], "32 axes");
    for shape in ["x=100000x100000", "x=0x99999999999999999999999", &format!("x={}1", "1x".repeat(32))] {
        assert_refused(&["x", "--at", shape], "over the limit");
    }
    for formula in ["x * x[:, 0]", "x @ transpose(x)", "x < x[:, 0]", "where(x, 1, x[:, 0])", "hypot(x, x[:, 0])"] {
        assert_refused(&[formula, "--at", "x=100000x1"], "elements");
    }
    assert_refused(&["sum(reshape([], [0, 2e9, 2e4]), axis=0)"], "elements");
}

#[test]
fn many_inputs() {
    let names = Vec::from_iter((0..10_000).map(|i| format!("x{i}")));
    assert_refused(&[&names.join("+")], "10000 inputs, and the limit is 256");
    assert_eq!(run(&[&names[..256].join("+"), "--no-check"]).status, 0);
    assert_refused(&["a+b+c", "--at", "a=4096x4096", "--at", "b=4096x4096", "--at", "c=2x"], "together");
}

#[test]
fn results_whose_cost_shows_only_in_the_sweep() {
    for formula in [format!("x{}", "[:]".repeat(20_000)), format!("mul_n({})", "x,".repeat(20_000))] {
        assert_refused(&[&formula, "--at", "x=100x100"], "over the limit of 134217728 elements at order 1");
    }
    let product = format!("x{}", "*x".repeat(20_000));
    assert_refused(&[&product, "--order", "8"], "over the limit of 8192 elements at order 8");
    assert_refused(&["sin(x)", "--at", "x=1000x1000", "--order", "8"], "at order 8");
    assert_eq!(run(&[&product, "--order", "8", "--no-check"]).status, 0);
}

#[test]
fn long_names_that_are_nearly_alike() {
    let name = "x".repeat(60_000);
    assert_refused(&[&name, "--claim", &format!("{name}y=1")], "no such input");
}

#[test]
fn files_larger_than_the_memory() {
    let path = scratch("huge.npy");
    for (start, message) in [
        (Vec::new(), "not a .npy file"),
        (headed("<f8", "(2,)"), "it has more"),
        (headed("<f8", "(1000000000,)"), "over the limit"),
    ] {
        fs::write(&path, start).unwrap();
        File::options().write(true).open(&path).unwrap().set_len(1 << 31).unwrap();
        assert_refused(&["x", "--at", &format!("x={path}")], message);
    }
    fs::write(&path, headed("<c16", "(4096, 4096)")).unwrap();
    assert_refused(&["x", "--at", &format!("x={path}")], "it has 16");
}
