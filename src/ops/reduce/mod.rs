//! Ops that combine the elements along an axis.

pub mod dot;
pub mod fold;
pub mod loss;
pub mod scan;
pub mod softmax;
pub mod sort;
