//! The files that it reads and writes.

use std::fs;

use serde_json::{Value, json};

use crate::{assert_refused, evaluated, fixture, run, scratch};

fn loaded(name: &str) -> Value {
    evaluated(&["x", "--at", &format!("x={}", fixture(&format!("{name}.npy")))])["value"].clone()
}

/// A file with this header and 16 bytes of data.
pub fn headed(descr: &str, shape: &str) -> Vec<u8> {
    let header = format!("{{'descr': '{descr}', 'fortran_order': False, 'shape': {shape}}}\n");
    [b"\x93NUMPY\x01\x00", &(header.len() as u16).to_le_bytes()[..], header.as_bytes(), &[0; 16]].concat()
}

#[test]
fn it_reads_what_numpy_writes() {
    let counts = |n: i32| (0..n).map(f64::from).collect::<Vec<_>>();
    for name in "f2 f4 f8 i1 i2 i4 i8 u1 u2 u4 u8 big_endian version2".split(' ') {
        assert_eq!(loaded(name), json!({"shape": [2, 3], "re": counts(6)}), "{name}");
    }
    for name in ["c8", "c16"] {
        assert_eq!(loaded(name), json!({"shape": [2, 3], "re": counts(6), "im": vec![-0.5; 6]}), "{name}");
    }
    assert_eq!(loaded("bool")["re"], json!([0.0, 0.0, 0.0, 1.0, 1.0, 1.0]));
    assert_eq!(loaded("fortran"), json!({"shape": [2, 3, 2], "re": counts(12)}));
    assert_eq!(loaded("scalar"), json!({"shape": [], "re": [-7.0]}));
    assert_eq!(loaded("empty"), json!({"shape": [0, 3], "re": []}));
}

#[test]
fn other_files_are_refused() {
    for name in ["text.npy", "record.npy"] {
        assert_refused(&["x", "--at", &format!("x={}", fixture(name))], "does not hold a plain array");
    }
    assert_refused(&["x", "--at", &format!("x={}", fixture("missing.npy"))], "cannot read");

    let good = fs::read(fixture("f8.npy")).unwrap();
    let path = scratch("bad.npy");
    for (bytes, message) in [
        (Vec::new(), "not a .npy file"),
        (good[..50].to_vec(), "ends within its header"),
        (good[..good.len() - 1].to_vec(), "needs 48 bytes of data, and it has 47"),
        (b"\x93NUMPY\x02\x00\xff\xff\xff\xff{".to_vec(), "the limit is 10000"),
        (headed("<f8", "(1000000,)"), "needs 8000000 bytes of data, and it has 16"),
        (headed("<f8", "(1,)"), "needs 8 bytes of data, and it has more"),
        (headed("<f8", "(0, 1000000000000)"), "over the limit"),
        (headed("<f8", "(4294967296, 4294967296)"), "shape"),
        (headed("<f8", "(-1,)"), "damaged"),
        (headed("<f8", &"[".repeat(200)), "plain array"),
        (headed("|O", "(2,)"), "plain array"),
        (headed("<f16", "(1,)"), "wider than 64 bits"),
    ] {
        fs::write(&path, bytes).unwrap();
        assert_refused(&["x", "--at", &format!("x={path}")], message);
    }
}

#[test]
fn it_draws_the_tape() {
    let path = scratch("tape.dot");
    assert_eq!(run(&["sin(x) * x", "--at", "x=[0, 1]", "--dot", &path]).status, 0);
    let dot = fs::read_to_string(&path).unwrap();
    assert!(dot.starts_with("digraph") && dot.contains(r#"= var \"x\"\nf64[2]\n0, 1""#), "{dot}");
    assert_eq!([" = sin(", " = mul(", " -> "].map(|part| dot.matches(part).count()), [1, 1, 3], "{dot}");
}

#[test]
fn it_plots_the_error_and_keeps_the_formula_as_text() {
    let path = scratch("error.svg");
    let plotted = |arguments: &[&str], status| {
        assert_eq!(run(&[arguments, &["--plot", &path]].concat()).status, status);
        fs::read_to_string(&path).unwrap()
    };
    let svg = plotted(&["exp(x) * (x<y) + (x>y)", "--at", "x=1", "--at", "y=3", "--claim", "x=2"], 1);
    assert!(svg.contains(">exp(x) * (x&lt;y) + (x&gt;y)<") && svg.contains("x, order 1, claimed: fail"), "{svg}");
    assert!(svg.lines().any(|line| line.starts_with("<polyline") && line.matches(',').count() > 10), "{svg}");
    for (arguments, status) in [(["log(x)", "--at=x=1e-3"], 0), (["x", "--at=x=0"], 0), (["sqrt(x)", "--at=x=-1"], 3)] {
        let svg = plotted(&arguments, status);
        assert!(svg.ends_with("</svg>\n") && !svg.contains("NaN") && !svg.contains("inf"), "{svg}");
    }
}

#[test]
fn control_characters_and_foreign_letters_stay_text() {
    let (svg, dot) = (scratch("text.svg"), scratch("text.dot"));
    let (status, object) = crate::json(&["θ_é\u{b}*\u{c}(θ_é\u{85}<\r9)", "--plot", &svg, "--dot", &dot]);
    assert!(status == 0 && object["grad"]["θ_é"]["re"] == json!([1.0]), "{object}");
    let [svg, dot] = [svg, dot].map(|path| fs::read_to_string(path).unwrap());
    assert!(svg.contains(">θ_é * (θ_é &lt; 9)<") && dot.contains(r#"= var \"θ_é\""#), "{svg}{dot}");
    assert!(!(svg + &dot).contains(|c: char| c.is_control() && c != '\n'));
}
