//! The rule table.

pub(crate) mod activations;
pub(crate) mod binary;
pub(crate) mod elementary;
pub(crate) mod helpers;
mod incomplete;
pub(crate) mod losses;
pub(crate) mod operators;
pub(crate) mod parts;
pub(crate) mod powers;
pub(crate) mod special;
pub(crate) mod trigonometric;

pub use activations::*;
pub use binary::*;
pub use elementary::*;
pub use operators::{Add, Div, Mul, Neg, Sub};
pub use parts::*;
pub use special::*;
pub use trigonometric::*;

/// Hands the heading of every row that is a method to `$then!`.
macro_rules! each_table {
    ($then:ident) => {
        $crate::rules::table::elementary::elementary_rows!($then);
        $crate::rules::table::trigonometric::trigonometric_rows!($then);
        $crate::rules::table::parts::part_rows!($then);
        $crate::rules::table::activations::activation_rows!($then);
        $crate::rules::table::binary::binary_rows!($then);
        $crate::rules::table::special::special_rows!($then);
    };
}
pub(crate) use each_table;
