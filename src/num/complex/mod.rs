//! Complex arithmetic and elementary functions on lanes, with the special values of C99 Annex G.
//!
//! A vector formula serves ordinary arguments. The other lanes go to the functions in [`rare`].

mod arithmetic;
mod cx;
mod elementary;
mod rare;

pub use arithmetic::*;
pub use cx::*;
pub use elementary::*;
