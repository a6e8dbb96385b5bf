//! Bad input exits with 2 and a message.

use crate::{assert_refused, run, scratch};

/// The message, and the part of the formula that is underlined.
fn underlined(formula: &str) -> (String, String) {
    let printed = run(&["--at", "M=2x3", "--at", "z=1i", "--", formula]);
    assert_eq!(printed.status, 2, "{formula}: {printed:?}");
    let lines: Vec<_> = printed.err.lines().skip_while(|line| line.starts_with("warning")).collect();
    let [message, .., source, marks] = lines[..] else { panic!("{printed:?}") };
    let marked = source.chars().zip(marks.chars()).filter(|&(_, mark)| mark == '^').map(|(c, _)| c);
    (message.to_owned(), marked.collect())
}

#[test]
fn a_mistake_is_underlined_and_explained() {
    for (formula, message, part) in [
        ("1 + sigmiod(x) * 2", "no function `sigmiod`; did you mean `sigmoid`?", "sigmiod"),
        ("θ + ln(x)", "no function `ln`; did you mean `log`?", "ln"),
        ("arctan(x)", "did you mean `atan`?", "arctan"),
        ("x + * y", "expected an operand, found '*'", "*"),
        ("2 x", "expected an operator, found 'x'", "x"),
        ("sin(x", "found the end", ""),
        ("", "expected an operand, found the end", ""),
        ("M[k]", "expected a whole number or a slice", "k"),
        ("sum(M, axes=0)", "no parameter `axes`; did you mean `axis`?", "axes"),
        ("sum(M, 0, axis=1)", "already has `axis`", "1"),
        ("sum(axis=0, M)", "cannot follow", "M"),
        ("sum(M, axis=0.5)", "expected a whole number", "0.5"),
        ("sin(x, y)", "sin(x) has no further parameter", "y"),
        ("1 + atan2(x)", "atan2(a, b) needs `b`", "atan2(x)"),
        ("add_n()", "needs `*terms`", "add_n()"),
        ("1 + M @ M - 1", "matmul of [2, 3] by [2, 3]: 3 columns meet 2 rows", "M @ M"),
        ("exp(M + [1, 2] )", "the shapes do not broadcast", "M + [1, 2]"),
        ("-sum(M, axis=-3)", "there is no axis -3", "sum(M, axis=-3)"),
        ("M[0][3]", "index 3 is out of range for an axis of length 3", "[3]"),
        ("M[0, 0, 0]", "too many indices", "[0, 0, 0]"),
        ("M[::0]", "cannot be 0", "[::0]"),
        ("take(M, [0, 7])", "index 7 is out of range", "7"),
        ("cross_entropy(M, [0, -1])", "cannot be negative", "-1"),
        ("cross_entropy(M, [0])", "each row of logits needs one label", "cross_entropy(M, [0])"),
        ("reshape(M, [4])", "not one shape of 6 elements", "reshape(M, [4])"),
        ("concat(M)", "expected a list", "M"),
        ("concat([])", "at least one operand", "concat([])"),
        ("max(M[:0])", "no elements", "max(M[:0])"),
        ("relu(z)", "relu is not defined for Complex64", "relu(z)"),
        ("z < 1", "complex numbers have no order", "z < 1"),
        ("polar(1, z)", "must be real", "z"),
    ] {
        let found = underlined(formula);
        assert!(found.0.contains(message) && found.1 == part, "{formula}: {found:?}");
    }
}

#[test]
fn bad_options_and_values_are_refused() {
    for (arguments, message) in [
        (&["--at", "x"][..], "needs a name and `=`"),
        (&["--at", "pi=3"], "cannot be the name"),
        (&["--at", "x="], "expected a number or a list"),
        (&["--at", "x=1.2.3"], "found '.'"),
        (&["--at", "x=data.csv"], "data.npy"),
        (&["--at", "x=[[1,2],[3]]"], "one shape"),
        (&["--at", "x=1", "--at", "x=2"], "twice"),
        (&["--claim", "y=1"], "no such input"),
        (&["--claim", "x=1", "--claim", "x=2"], "twice"),
        (&["--claim", "x=2*"], "--claim x: expected an operand"),
        (&["--claim", "x=2*X"], "no input `X`; did you mean `x`?"),
        (&["--claim", "x=[1,2]"], "the claim has shape [2], but `x` has []"),
        (&["--claim", "x=1i"], "complex"),
        (&["--claim", "x=1", "--no-check"], "cannot be used with"),
        (&["--order", "0"], "--order"),
        (&["--dtype", "f8"], "possible values"),
        (&["--dot", &scratch("no/such/folder")], "cannot write"),
    ] {
        assert_refused(&[&["x"], arguments].concat(), message);
    }
    assert_refused(&["--at", "x=1"], "FORMULA");
}

#[test]
fn mangled_formulas_never_crash_it() {
    let original: Vec<_> = "where(x[0, ::-1] >= 1e0, sum(x @ [1, 2i], axis=-1)^2, -take(x, (0, 1)))".chars().collect();
    let (mut random, symbols) = (fastrand::Rng::with_seed(1), ['é', '\n', '\t', '\u{1b}', '字', '.', '9', '*']);
    for _ in 0..100 {
        let mut formula = original.clone();
        let at = random.usize(..formula.len());
        match random.u8(..3) {
            0 => _ = formula.remove(at),
            1 => formula.insert(at, random.choice(symbols).unwrap()),
            _ => formula[at] = *random.choice(&original).unwrap(),
        }
        let printed = run(&["--no-check", "--at", "x=2x2", "--", &String::from_iter(formula)]);
        assert!(matches!(printed.status, 0 | 2) && !printed.err.contains('\u{1b}'), "{printed:?}");
    }
}
