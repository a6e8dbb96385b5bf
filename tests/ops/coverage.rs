//! An op with no entry in the table fails here.

use std::fs;
use std::path::Path;

/// What makes a constant, reads a value or runs a sweep. `edges` and `tests/tape` cover these.
const NOT_OPS: &str = "arange indices count custom dynamic eye full grad_of hessian hvp jacobian jvp linspace normal ones scope \
    uniform value_and_grad zeros cast full_like normal_like ones_like uniform_like zeros_like erase_all backward backward_with grad replay vjp \
    hessian_array jacobian_array scope_many sparse_jacobian value_and_grad_with vmap";

fn sources(path: impl AsRef<Path>) -> String {
    let path = Path::new(env!("CARGO_MANIFEST_DIR")).join(path);
    if path.is_file() {
        return fs::read_to_string(path).unwrap();
    }
    fs::read_dir(path).unwrap().map(|entry| sources(entry.unwrap().path())).collect()
}

fn word(text: &str) -> &str {
    text.split(|c: char| !c.is_alphanumeric() && c != '_').next().unwrap_or_default()
}

#[test]
fn every_op_has_an_entry() {
    let (ops, rules, table) =
        (sources("src/ops") + &sources("src/transform"), sources("src/rules/table"), sources("tests/ops/table"));
    // The public functions that take or give a `Var`, and the rows of the rule table that become methods.
    let (mut names, mut on_var) = (Vec::new(), false);
    for line in ops.lines() {
        on_var = if line.starts_with("impl") {
            ["Var<", "Mask<", "Indices<", "Tape<"].iter().any(|name| line.contains(name))
        } else {
            on_var || line.starts_with("optional_methods!")
        };
        names.extend(line.strip_prefix("    pub fn ").filter(|_| on_var).map(word));
        names.extend(line.strip_prefix("pub fn ").filter(|_| line.contains("Var<")).map(word));
    }
    for rows in rules.split("scalar_rules! {\n    [").skip(1).flat_map(|rest| rest.split("\n}").next()) {
        names.extend(
            rows.lines()
                .filter(|line| line.ends_with(" {"))
                .filter_map(|line| line.split_once(" = "))
                .map(|(_, row)| word(row)),
        );
    }
    assert!(names.len() > 100 && names.contains(&"matmul") && names.contains(&"gelu"));
    let is_called = |name: &str| [format!("{name}("), format!("{name}::<")].iter().any(|call| table.contains(call));
    names.retain(|name| !is_called(name) && !NOT_OPS.split_whitespace().any(|other| other == *name));
    assert!(names.is_empty(), "add an entry to tests/ops/table for {names:?}");
}
