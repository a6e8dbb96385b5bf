//! Planted faults.

use wengert::prelude::*;

#[test]
fn slope_slightly_off() {
    let report = gradcheck(|x| x.custom_gradient(x.sin(), |x, _, g| g * x.cos() * 1.0001), [0.3, 2.0]);
    assert_eq!(report.verdict, Verdict::Fail, "{report}");
}
