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
    let types = "f2 f4 f8 i1 i2 i4 i8 u1 u2 u4 u8".split(' ').map(|code| format!("types/{code}"));
    for name in types.chain(["big_endian", "version2"].map(String::from)) {
        assert_eq!(loaded(&name), json!({"shape": [2, 3], "re": counts(6)}), "{name}");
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
fn it_reads_the_other_headers_that_numpy_loads() {
    // NumPy 2.4 gives these values for these headers.
    let native = 1.5_f64.to_ne_bytes();
    let cases: [(&str, &[u8], f64); 6] = [
        ("=f8 |f8 f8 d =d float64 double", &native, 1.5),
        (">f >f4", &2.5_f32.to_be_bytes(), 2.5),
        ("=i2 |i2 h int16", &(-300_i16).to_ne_bytes(), -300.0),
        ("|u1 =u1 <u1 >u1 u1 B uint8", &[200], 200.0),
        ("b =i1 int8", &[200], -56.0),
        ("? =? b1 <b1 bool", &[1], 1.0),
    ];
    let path = scratch("spelled.npy");
    for (types, data, value) in cases {
        for (descr, shape) in types.split(' ').zip(["(1,)", "(1L,)"].into_iter().cycle()) {
            let file = headed(descr, shape);
            fs::write(&path, [&file[..file.len() - 16], data].concat()).unwrap();
            assert_eq!(evaluated(&["x", "--at", &format!("x={path}")])["value"]["re"], json!([value]), "{descr}");
        }
    }
}

#[test]
#[cfg(unix)]
fn a_full_disk_leaves_a_drawing_as_it_was() {
    let folder = tempfile::tempdir().unwrap();
    let path = |name: &str| folder.path().join(name).display().to_string();
    fs::write(path("old.svg"), "<svg/>").unwrap();
    for option in ["--plot", "--dot"] {
        for name in ["old.svg", "new.svg"] {
            let run = crate::run_as(crate::capped::without_disk_space(&crate::PROGRAM), &["x", option, &path(name)]);
            assert!(run.status == 2 && run.err.contains("cannot write"), "{run:?}");
        }
    }
    assert_eq!(fs::read_to_string(path("old.svg")).unwrap(), "<svg/>");
    assert_eq!(folder.path().read_dir().unwrap().count(), 1);
}

#[test]
#[cfg(unix)]
fn a_drawing_goes_through_a_link_or_to_a_stream() {
    let folder = tempfile::tempdir().unwrap();
    let link = folder.path().join("link.dot");
    std::os::unix::fs::symlink("tape.dot", &link).unwrap();
    for function in ["sin", "cos"] {
        assert_eq!(run(&[&format!("{function}(x)"), "--dot", link.to_str().unwrap()]).status, 0);
        assert!(link.is_symlink() && fs::read_to_string(folder.path().join("tape.dot")).unwrap().contains(function));
    }
    assert!(run(&["x", "--dot", "/dev/stdout"]).out.starts_with("digraph"));
}

#[test]
fn other_files_are_refused() {
    for name in ["text.npy", "record.npy"] {
        assert_refused(&["x", "--at", &format!("x={}", fixture(name))], "does not hold a plain array");
    }
    assert_refused(&["x", "--at", &format!("x={}", fixture("missing.npy"))], "cannot read");

    let good = fs::read(fixture("types/f8.npy")).unwrap();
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
