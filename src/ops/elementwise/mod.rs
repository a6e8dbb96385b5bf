//! Ops that treat each element alone.

pub mod compare;
pub mod formula;
pub mod functions;
pub mod integers;
pub mod map;
pub mod named;
pub mod operators;
