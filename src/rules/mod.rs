//! The scalar rules: each function's value and derivative, stated once, in one row of a table.

mod dual;
pub(crate) mod flat;
mod functors;
mod number;
mod reads;
mod row;
mod scalar;
mod symbol;
pub(crate) mod table;
mod user;

pub use dual::Dual;
#[doc(hidden)]
pub use functors::{Compiled, Functors};
pub use number::Number;
pub(crate) use reads::inputs_read;
pub use row::{Domain, Rule};
pub use scalar::{PlainNumber, derivative, frule, rrule, sin_cos, value};
#[doc(hidden)]
pub use symbol::{Recorder, Symbol};
pub use table::*;
#[doc(hidden)]
pub use user::Formula;

#[doc(hidden)]
pub use crate::num::Lanes;
pub use crate::num::{Arithmetic, OrConstant, Plain, select};
#[doc(hidden)]
pub use crate::num::{Cx, stream::Functor};
