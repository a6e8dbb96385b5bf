//! Ops that make tensors, or move and choose their elements.

pub mod create;
pub mod index;
pub mod join;
pub mod resize;
pub mod views;
