//! Checks that a setting lies in its range.

#[track_caller]
pub(super) fn non_negative(setting: &str, value: f64) -> f64 {
    assert!((0.0..f64::INFINITY).contains(&value), "the {setting} is {value}: it must be finite, and 0 or more");
    value
}

#[track_caller]
pub(super) fn below_one(setting: &str, value: f64) -> f64 {
    assert!((0.0..1.0).contains(&value), "the {setting} is {value}: it must be 0 or more, and below 1");
    value
}

#[track_caller]
pub(super) fn positive(setting: &str, value: f64) -> f64 {
    assert!(value > 0.0 && value.is_finite(), "the {setting} is {value}: it must be finite, and above 0");
    value
}
