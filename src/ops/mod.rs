//! The tensor ops, by family. A file has each one's method and checks, its pullback, and its definition if it is fused.

mod arrange;
mod axes;
mod batch;
mod definition;
mod elementwise;
mod host;
mod layers;
mod nature;
mod product;
mod pullback;
mod ranks;
mod reduce;
mod routine;
mod step;
mod strong_zero;

pub use arrange::join::{concat, stack};
pub use arrange::resize::{Border, Interpolation};
pub use axes::{Axes, INFER, Keep, Size};
pub use batch::{Mapped, apply_batched, in_turn};
pub use definition::{beside_definition, define};
pub(crate) use elementwise::functions::erase_all;
pub use elementwise::functions::{add_n, mul_n};
pub use elementwise::integers::{Ordered, Summable};
pub use elementwise::map::Activation;
pub use elementwise::named::NamedFunction;
pub use elementwise::operators::{Branch, Operand, Promote, Scalar};
pub use host::{Callback, callback_of};
pub use layers::attention::Attention;
pub use layers::pool::Pool;
pub(crate) use layers::recurrent;
pub(crate) use product::conv::per_axis_setters;
pub use product::conv::{ConvOptions, PerAxis};
pub use product::einsum::einsum;
pub use pullback::RULES;
pub(crate) use ranks::SUM_OVER_RANKS;
pub(crate) use step::clip_finite;
