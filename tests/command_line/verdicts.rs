//! Verdicts, exit statuses and what is printed.

use serde_json::json;

use crate::{json, run};

#[track_caller]
fn assert_verdict(arguments: &[&str], status: i32, verdict: &str) {
    let (found, object) = json(arguments);
    assert_eq!((found, object["verdict"].as_str()), (status, Some(verdict)), "{object}");
    assert_eq!(run(arguments).status, status);
}

#[test]
fn right_claims_pass_in_every_precision() {
    for dtype in ["f16", "bf16", "f32", "f64"] {
        let claim = "x=2/sqrt(pi) * exp(-x^2) + 0.3*x^2";
        assert_verdict(&["erf(x) + 0.1*x^3", "--at", "x=[0.5, -1]", "--claim", claim, "--dtype", dtype], 0, "pass");
        assert_verdict(&["abs2(z)", "--at", "z=1+2i", "--claim", "z=2*z", "--dtype", dtype], 0, "pass");
    }
    assert_verdict(&["sum(W) * a", "--at", "W=2x3", "--claim", "W=a", "--claim", "a=sum(W)"], 0, "pass");
}

#[test]
fn wrong_claims_fail_with_their_cause() {
    assert_verdict(&["sin(x)", "--claim", "x=1.0001 * cos(x)"], 1, "fail");
    assert_verdict(&["x * y", "--claim", "x=y", "--claim", "y=y"], 1, "fail");
    assert_verdict(&["x^2", "--claim", "x=nan"], 1, "fail");
    let (_, object) = json(&["abs2(z)", "--at", "z=1+2i", "--claim", "z=2*conj(z)"]);
    assert_eq!([&object["grad"]["z"]["im"], &object["claim"]["z"]["im"]], [&json!([4.0]), &json!([-4.0])]);
    assert!(object["findings"][0]["cause"].as_str().unwrap().contains("conjugate"), "{object}");
}

#[test]
fn a_nan_gradient_of_a_smooth_function_fails_and_names_its_op() {
    let printed = run(&["cbrt(x)^3", "--at", "x=0"]);
    assert!(printed.status == 1 && printed.out.ends_with("the pullback of `cbrt`\n"), "{printed:?}");
}

#[test]
fn what_differences_cannot_judge_is_inconclusive() {
    for (formula, at) in [("abs(x)", "x=0"), ("floor(x)", "x=1"), ("sqrt(x)", "x=-1"), ("x", "x=inf")] {
        assert_verdict(&[formula, "--at", at], 3, "inconclusive");
    }
}

#[test]
fn the_order_reaches_the_checker() {
    assert_verdict(&["x * abs(x) + x", "--at", "x=0"], 0, "pass");
    assert_verdict(&["x * abs(x) + x", "--at", "x=0", "--order", "2"], 3, "inconclusive");
    let (status, object) = json(&["sin(x) * exp(-x^2)", "--order", "3", "--seed", "5"]);
    let highest = object["findings"].as_array().unwrap().iter().map(|finding| finding["order"].as_u64()).max();
    assert_eq!((status, highest, object["seed"].as_u64()), (0, Some(Some(3)), Some(5)));
}

#[test]
fn text_shows_inputs_value_and_gradients() {
    let printed = run(&[
        "--no-check",
        "--at",
        "A=[[1,2],[3,4]]",
        "--at",
        "z=1-0.5i",
        "--dtype",
        "f32",
        "--",
        "-A[0,0]*abs2(z) + 0.1i",
    ]);
    let expected = "\
A = [[1.0, 2.0],
     [3.0, 4.0]]
z = 1.0-0.5i
value = -1.25+0.1i
grad A = [[-1.25, 0.0],
          [0.0, 0.0]]
grad z = -2.0+1.0i
";
    assert_eq!((printed.status, printed.out.as_str(), printed.err.as_str()), (0, expected, ""));
    let printed = run(&["exp(sqrt(x))", "--at", "x=[1, 0]", "--no-check"]).out;
    assert!(printed.contains("comes from the pullback of `sqrt`, at [1]"), "{printed}");
}

#[test]
fn an_input_that_is_not_read_gets_a_warning_and_a_zero() {
    let printed = run(&["theta^2", "--at", "thta=2", "--no-check"]);
    assert!(printed.err.contains("does not read `thta`; did you mean `theta`?"), "{printed:?}");
    assert!(printed.out.contains("grad thta = 0.0"), "{printed:?}");
}

#[test]
fn the_help_has_examples() {
    let help = run(&["--help"]);
    assert!(help.status == 0 && help.out.contains("gradcheck 'sin(x) * exp(-x^2)' --at x=0.5 --order 3"));
}

#[test]
fn with_no_formula_every_op_passes() {
    let printed = run(&[]);
    assert!(printed.status == 0 && printed.out.ends_with(" pass, 0 fail, 0 inconclusive\n"), "{}", printed.out);
    for op in ["gelu", "matmul", "cross_entropy"] {
        assert!(printed.out.lines().any(|line| line.starts_with(op) && line.ends_with("pass")), "{op}");
    }
}
