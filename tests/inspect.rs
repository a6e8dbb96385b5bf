//! The tools that look inside a tape.

use std::panic::{AssertUnwindSafe, catch_unwind};

use wengert::inspect::{Graph, NotFinite, Profile, Reason, first_not_finite, profile, without_gradient};
use wengert::prelude::*;

fn blamed(found: &NotFinite) -> (&str, u32, bool) {
    assert_eq!(found.line.unwrap().file(), file!());
    (found.op.unwrap(), found.line.unwrap().line(), found.backward)
}

#[test]
fn finite_values_and_gradients_are_not_reported() {
    let tape = Tape::new();
    let x = tape.var(array![-1.0, 4.0]);
    assert!(first_not_finite(x.gt(0.0).select(x.sqrt(), 0.0)).is_none());
    assert!(first_not_finite(x.relu().sqrt()).is_none());
    assert!(first_not_finite(x.masked_fill([true, false], f64::NEG_INFINITY).softmax(0)).is_none());
    assert!(first_not_finite(tape.constant(0.0).sqrt()).is_none());
}

#[test]
fn a_forward_nan_has_its_op_line_element_and_operands() {
    let tape = Tape::new();
    let x = tape.var(array![[1.0, 2.0], [3.0, 4.0], [-2.5, 6.0]]).t();
    let (logs, line) = (x.ln(), line!());
    let found = first_not_finite(logs.matmul(logs.t()).tanh().sum()).unwrap();
    assert_eq!(blamed(&found), ("log", line, false));
    assert!(found.to_string().ends_with(": NaN at [0, 2] of [2, 3], from log(-2.5)"), "{found}");
}

#[test]
fn an_overflow_is_blamed_for_the_nan_that_it_becomes() {
    let tape = Tape::new();
    let (large, line) = (tape.var(array![1.0_f32, 100.0]).exp(), line!());
    let found = first_not_finite((large / large.sum()).sum()).unwrap();
    assert_eq!(blamed(&found), ("exp", line, false));
    let (op, at) = found.element.unwrap().became_nan.unwrap();
    assert_eq!((op, at.line()), ("div", line + 1));

    let found = first_not_finite(large.reshape([1, 2]).cross_entropy([0])).unwrap();
    assert_eq!(blamed(&found), ("exp", line, false));
}

#[test]
fn numbers_that_did_no_harm_are_not_blamed() {
    let tape = Tape::new();
    let x = tape.var(array![-2.0, 0.5]);
    let masked = x.masked_fill([false, true], f64::NEG_INFINITY);
    assert_eq!(first_not_finite((masked + x.asin()).softmax(0)).unwrap().op, Some("asin"));
    assert_eq!(first_not_finite(x.gt(0.0).select(x.sqrt(), x.ln())).unwrap().op, Some("log"));
    assert_eq!(first_not_finite(x.lt(0.0).select(x.sqrt(), x.ln())).unwrap().op, Some("sqrt"));

    // The infinite slope of the root, which the sweep meets first, dies in the ReLU.
    let (steep, line) = ((x - 0.5).cbrt(), line!());
    let found = first_not_finite(steep + x.relu().sqrt()).unwrap();
    assert_eq!(blamed(&found), ("cbrt", line, true));
    assert!(found.to_string().ends_with(": inf at [1] of [2], from cbrt(0)"), "{found}");
}

#[test]
fn bad_data_and_products_are_reported_with_their_shapes() {
    let tape = Tape::new();
    let (data, line) = (tape.constant(array![1.0, f64::NAN]), line!());
    assert_eq!(blamed(&first_not_finite(tape.var(2.0) * data).unwrap()), ("constant", line, false));

    let large = tape.var(Array2::from_elem((2, 3), 1e30_f32));
    let found = first_not_finite(large.matmul(large.t())).unwrap();
    assert!(found.to_string().ends_with("inf at [0, 0] of [2, 2], from matmul of [2, 3] and [3, 2]"), "{found}");
}

#[test]
fn a_step_names_the_parameter_and_the_element() {
    let mut params = Params::new(0);
    let w = params.add("w", &array![4.0_f32, 0.0]);
    let error = Sgd::new(0.1).step(&mut params, |tape| tape.param(w).sqrt().sum()).unwrap_err();
    assert_eq!(blamed(&error), ("sqrt", line!() - 1, true));
    assert_eq!(error.element.unwrap().index, [1]);

    let tape = Tape::with_params(&params);
    assert_eq!(first_not_finite(tape.param(w).sqrt()).unwrap().what, "the gradient of \"w\"");
}

#[test]
fn the_list_has_a_line_for_each_node() {
    let mut params = Params::new(0);
    let w = params.add("w", &array![0.5_f32, 1.0, 1.5, 2.0]);
    let tape = Tape::with_params(&params);
    assert_eq!(tape.to_string(), "");
    let (w, line) = (tape.param(w), line!());
    let _aside = w.exp();
    let y = (w / 3.0).sum();
    let expected = "\
v0 = param \"w\"      f32[4]  0.5, 1, 1.5, ...
c2 = number         f32[]   3
v3 = div(v0, c2)    f32[4]  0.16667, 0.33333, 0.5, ...
v4 = sum(v3) \"out\"  f32[]   1.6667
";
    assert_eq!(Graph::of(y).named(y, "out").without_lines().to_string(), expected);
    let whole = tape.to_string();
    assert_eq!(whole.lines().count(), 5);
    assert!(whole.lines().next().unwrap().contains(&format!("{}:{line}:", file!())), "{whole}");
}

#[test]
fn graphviz_has_every_edge_and_keeps_names_as_text() {
    let tape = Tape::new();
    let x = tape.var(-1.0);
    let dot = Graph::of((x * x + 1.0) * x.ln()).named(x, "a\"];\n\\N &lt;").without_lines().to_dot();
    let edges: Vec<_> = dot.lines().filter(|line| line.contains("->")).map(str::trim).collect();
    let expected =
        ["v0 -> v1;", "v0 -> v1;", "v1 -> v3;", "c2 -> v3 [style=dashed];", "v0 -> v4;", "v3 -> v5;", "v4 -> v5;"];
    assert_eq!(edges, expected);
    assert!(dot.contains(r#"v0 [label="v0 = var \"a\\\"];\\n\\\\N &amp;lt;\"\nf64[]\n-1""#), "{dot}");
    assert_eq!(dot.matches("#f8c9c4").count(), 2, "the logarithm and the product are NaN");
}

#[test]
fn the_names_of_parameters_stay_text() {
    let mut params = Params::new(0);
    let w = params.zeros::<f64>("w\u{1b}\0\r\u{ffff}\"\\", &[]);
    let tape = Tape::with_params(&params);
    let graph = Graph::of(tape.param(w).sin()).without_lines();
    let report = gradcheck_model(|tape| tape.param(w).sin(), &params);
    assert!(graph.to_dot().contains(r#"\"w\\u{1b}\\0\\r\\u{ffff}\\\"\\\\\"\nf64"#), "{}", graph.to_dot());
    for text in [graph.to_string(), report.to_string()] {
        assert!(text.contains(r#"w\u{1b}\0\r\u{ffff}\"\\"#), "{text}");
    }
}

/// Calls forward and backward, and bytes forward.
fn counts(measured: &Profile, op: &str) -> Option<(u64, u64, u64)> {
    let row = measured.by_op().into_iter().find(|row| row.key == op)?;
    Some((row.forward.calls, row.backward.calls, row.forward.bytes))
}

#[test]
fn a_profile_counts_ops_and_bytes_across_training_steps() {
    let mut params = Params::new(0);
    let w = params.normal::<f32>("w", &[8, 16], 1.0);
    let line = line!() + 4;
    let ((), measured) = profile(|| {
        for _ in 0..3 {
            let step = Sgd::new(0.1).step(&mut params, |tape| {
                let squares = tape.param(w).t().matmul(tape.param(w)).tanh();
                squares.tanh().mean()
            });
            step.unwrap();
        }
    });
    assert_eq!(counts(&measured, "matmul"), Some((3, 3, 3 * 16 * 16 * 4)));
    assert_eq!(counts(&measured, "tanh"), Some((6, 6, 6 * 16 * 16 * 4)));
    assert_eq!(counts(&measured, "permute"), Some((3, 3, 0)));
    assert_eq!(counts(&measured, "div"), None, "what the pullback of the mean runs is put down to it");

    let lines = measured.by_line();
    let row = lines.iter().find(|row| row.key == (file!(), line)).unwrap();
    assert_eq!((row.backward.calls, row.forward.bytes), (9, 6 * 16 * 16 * 4));
    assert!(row.backward.bytes >= 3 * 16 * 16 * 4);
    assert!(lines.is_sorted_by(|a, b| a.time() >= b.time()));
    assert!(lines.iter().map(|row| row.time()).sum::<std::time::Duration>() <= measured.elapsed);
    assert!(measured.to_string().contains(&format!("{}:{line}\n", file!())));
    assert_eq!(format!("{measured:.1}").matches(" more\n").count(), 2);
}

#[test]
fn a_profile_puts_inner_sweeps_down_to_their_op_and_hears_only_its_thread() {
    let tape = Tape::new();
    let x = tape.var(0.5);
    let (inner, outer) = profile(|| {
        std::thread::spawn(|| Tape::new().var(1.0).exp().item()).join().unwrap();
        let failing = x.custom_gradient(x, |_, _, _| panic!("a pullback that fails"));
        assert!(catch_unwind(AssertUnwindSafe(|| failing.backward())).is_err());
        checkpoint([x], |[x]| x.sin()).backward();
        profile(|| x.cos().grad(x)).1
    });
    assert_eq!(counts(&outer, "exp"), None);
    assert_eq!(counts(&outer, "sin"), Some((1, 0, 8)));
    assert_eq!(counts(&outer, "checkpoint"), Some((1, 1, 8)));
    assert_eq!([&inner, &outer].map(|measured| counts(measured, "cos")), [Some((1, 1, 8)); 2]);
    assert_eq!(counts(&inner, "checkpoint"), None);
}

#[test]
fn each_way_to_get_no_gradient_is_told_apart() {
    let mut params = Params::new(0);
    let names = ["fine", "frozen", "buffer", "unread", "unused", "detached", "compared", "dead"];
    let [fine, frozen, buffer, _, unused, detached, compared, dead] =
        names.map(|name| params.add(name, &array![-1.0_f32, -2.0]));
    params.set_role(frozen, Role::Frozen);
    params.set_role(buffer, Role::Buffer);
    let tape = Tape::with_params(&params);
    let [fine, frozen, unused, detached, compared, dead] =
        [fine, frozen, unused, detached, compared, dead].map(|param| tape.param(param));
    let _aside = unused.exp();
    let (stopped, line) = (detached.sin().detach().cos(), line!());
    let loss = (compared.lt(0.0).select(fine * fine.detach(), 0.0) + frozen + stopped + dead.relu()).sum();

    let found = without_gradient(loss);
    let [frozen, unread, unused, detached, compared, dead] = &found[..] else { panic!("{found:?}") };
    assert_eq!(found.iter().map(|each| &each.name).collect::<Vec<_>>(), [&names[1..2], &names[3..]].concat());
    let expected = [Reason::Frozen, Reason::NotRead, Reason::Unused, Reason::Zero];
    assert_eq!([frozen, unread, unused, dead].map(|each| each.reason), expected);
    assert!(detached.to_string().contains(&format!("only through `detach` at {}:{line}:", file!())), "{detached}");
    assert!(matches!(compared.reason, Reason::Cut { op: "less", .. }));
}
