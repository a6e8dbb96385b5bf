//! Formulas and values mean what they mean in NumPy. `tools/make_formula_fixtures.py` writes the references.

use serde_json::{Value, json};

use crate::{assert_refused, evaluated, fixture, run};

fn references() -> Vec<Value> {
    let lines = std::fs::read_to_string(fixture("formulas.jsonl")).unwrap();
    lines.lines().map(|line| serde_json::from_str(line).unwrap()).collect()
}

fn is_on(feature: &str) -> bool {
    [("linalg", cfg!(feature = "linalg")), ("fft", cfg!(feature = "fft"))].contains(&(feature, true))
}

fn is_close(found: &Value, expected: &Value) -> bool {
    match (found, expected) {
        (Value::Object(a), Value::Object(b)) => a.len() == b.len() && b.iter().all(|(key, b)| is_close(&found[key], b)),
        (Value::Array(a), Value::Array(b)) => a.len() == b.len() && a.iter().zip(b).all(|(a, b)| is_close(a, b)),
        _ => found.as_f64().zip(expected.as_f64()).is_some_and(|(a, b)| (a - b).abs() <= 1e-8 * b.abs().max(1.0)),
    }
}

#[test]
fn values_and_gradients_are_numpys_and_pass() {
    let mut wrong = Vec::new();
    for case in references() {
        let mut arguments: Vec<_> =
            case["at"].as_array().unwrap().iter().flat_map(|at| ["--at", at.as_str().unwrap()]).collect();
        arguments.extend(["--", case["formula"].as_str().unwrap()]);
        if let Some(feature) = case["feature"].as_str().filter(|feature| !is_on(feature)) {
            assert_refused(&arguments, &format!("--features {feature}"));
            continue;
        }
        let (status, found) = crate::json(&arguments);
        if status != 0 || !["value", "grad"].iter().all(|key| is_close(&found[key], &case[key])) {
            wrong.push(format!("{case}\n{found}"));
        }
    }
    assert!(wrong.is_empty(), "{}", wrong.join("\n\n"));
}

#[test]
fn every_function_has_a_reference_and_is_documented() {
    let (help, references) = (run(&["--help"]).out, references());
    let names: Vec<_> =
        help.split("Functions:").nth(1).unwrap().split("Examples:").next().unwrap().split_whitespace().collect();
    assert!(names.len() > 80);
    let words =
        |text: &str| text.split(|c: char| !c.is_alphanumeric() && c != '_').map(String::from).collect::<Vec<_>>();
    let tested: Vec<_> = references.iter().flat_map(|case| words(case["formula"].as_str().unwrap())).collect();
    let documented = words(include_str!("../../docs/reference/command-line.md"));
    // A row of the rule table has its reference in `tests/ops/table`.
    let rows: Vec<_> = wengert::NamedFunction::all().iter().map(|row| row.name).collect();
    assert!(rows.iter().all(|row| names.contains(row)));
    for name in names.into_iter().filter(|name| !rows.contains(name)).map(String::from) {
        assert!(tested.contains(&name) && documented.contains(&name), "{name}");
    }
}

#[test]
fn slices_pick_what_python_picks() {
    // Python's reference: walk from `start` towards `stop`, both clamped.
    fn picked(len: i64, start: Option<i64>, stop: Option<i64>, step: i64) -> impl Iterator<Item = f64> {
        let (first, last) = if step > 0 { (0, len) } else { (len - 1, -1) };
        let place = move |at: i64| (if at < 0 { at + len } else { at }).clamp(first.min(last), first.max(last));
        let (start, stop) = (start.map_or(first, place), stop.map_or(last, place));
        (0..).map(move |i| start + i * step).take_while(move |at| (stop - at) * step > 0).map(|at| at as f64)
    }
    let bounds = [None, Some(-9), Some(-5), Some(-2), Some(-1), Some(0), Some(1), Some(4), Some(5), Some(9)];
    let (mut parts, mut expected) = (Vec::new(), Vec::new());
    for (start, stop) in bounds.into_iter().flat_map(|start| bounds.map(|stop| (start, stop))) {
        for step in [-7, -3, -2, -1, 1, 2, 3, 7] {
            let [from, to] = [start, stop].map(|bound| bound.map_or(String::new(), |bound| bound.to_string()));
            parts.push(format!("x[{from}:{to}:{step}], [9]"));
            expected.extend(picked(5, start, stop, step).chain([9.0]));
        }
    }
    let found = evaluated(&[&format!("concat([{}])", parts.join(",")), "--at", "x=[0,1,2,3,4]"]);
    assert_eq!(found["value"]["re"], json!(expected));
    let counts: Vec<_> = (0..5).map(|at| expected.iter().filter(|&&x| x == f64::from(at)).count() as f64).collect();
    assert_eq!(found["grad"]["x"]["re"], json!(counts));
    assert_eq!(evaluated(&["x[::-1]", "--at", "x=[]"])["value"], json!({"shape": [0], "re": []}));
    assert_eq!(evaluated(&["x[::-9223372036854775808]", "--at", "x=[1,2]"])["value"]["re"], json!([2.0]));
}

#[test]
fn comparisons_chain_and_lists_stack() {
    assert_eq!(evaluated(&["0 < x <= 2", "--at", "x=[-1,1,2,3]"])["value"]["re"], json!([0.0, 1.0, 1.0, 0.0]));
    let found = evaluated(&["[[θ, 2], [θ^2, -θ]]", "--at", "θ=3"]);
    assert_eq!(found["value"], json!({"shape": [2, 2], "re": [3.0, 2.0, 9.0, -3.0]}));
    assert_eq!(found["grad"]["θ"]["re"], json!([6.0]));
}

#[test]
fn special_numbers_survive_the_way_in_and_out() {
    let printed = run(&["x", "--at", "x=[-0.0, inf, -inf, nan, 5e-324]", "--no-check", "--json"]).out;
    assert!(printed.contains(r#""value":{"re":[-0.0,"inf","-inf","nan",5e-324],"shape":[5]}"#), "{printed}");
    let found = evaluated(&["z", "--at", "z=[-1+2i, 3, -i, 1e2 - 2.5e-1j, inf+nani, infi]"]);
    assert_eq!(found["value"]["re"], json!([-1.0, 3.0, 0.0, 100.0, "inf", 0.0]));
    assert_eq!(found["value"]["im"], json!([2.0, 0.0, -1.0, -0.25, "nan", "inf"]));
    assert_eq!(evaluated(&["sqrt(z)", "--at", "z=[-4+0i, -4-0i]"])["value"]["im"], json!([2.0, -2.0]));
    assert_eq!(evaluated(&["where(x > 0, sqrt(x), 0)", "--at", "x=-1"])["grad"]["x"]["re"], json!([0.0]));
}

#[test]
fn numbers_take_the_precision_and_are_widened_exactly() {
    for (dtype, tenth) in
        [("f16", 1638.0 / 16384.0), ("bf16", 205.0 / 2048.0), ("f32", f64::from(0.1_f32)), ("f64", 0.1)]
    {
        let printed =
            run(&["[x, 0.1 * y]", "--at", "x=0.1", "--at", "y=1", "--dtype", dtype, "--no-check", "--json"]).out;
        assert!(printed.contains(&format!(r#""value":{{"re":[{tenth},{tenth}]"#)), "{printed}");
        assert!(printed.contains(&format!(r#""y":{{"re":[{tenth}]"#)), "{printed}");
    }
    assert_eq!(evaluated(&["x * x", "--at", "x=300", "--dtype", "f16"])["value"]["re"], json!(["inf"]));
    assert_eq!(evaluated(&["z * 2", "--at", "z=1+2i", "--dtype", "bf16"])["value"]["im"], json!([4.0]));
}

#[test]
fn random_inputs_follow_the_seed_and_the_name() {
    let inputs =
        |formula, seed| evaluated(&[formula, "--at", "W=3x4", "--at", "v=4x", "--seed", seed])["inputs"].clone();
    let first = inputs("W @ v * a + b", "1");
    assert_eq!(["W", "v", "a"].map(|name| first[name]["shape"].clone()), [json!([3, 4]), json!([4]), json!([])]);
    assert_eq!(first, inputs("b - a * W @ v", "1"));
    assert_ne!(first["a"], first["b"]);
    assert_ne!(first["a"], inputs("W @ v * a + b", "2")["a"]);
    for formula in ["log(x)", "atanh(x)", "acosh(x)"] {
        assert_eq!(run(&[formula, "--at", "x=4x4"]).status, 0, "{formula}");
    }
}

#[test]
fn the_longest_and_the_deepest_formulas_run() {
    let long = vec!["x"; 32 << 10].join("+");
    assert_eq!(evaluated(&[&long, "--at", "x=1"])["grad"]["x"]["re"], json!([32768.0]));
    let deep = format!("{}x{}", "abs(1*".repeat(100), "+0)".repeat(100));
    assert_eq!(run(&[&deep, "--at", "x=1"]).status, 0);
}
