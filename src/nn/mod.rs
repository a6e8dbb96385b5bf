//! Layers: plain structs of parameter keys, with PyTorch's names, layouts and initial values.

mod linear;

pub use linear::{Linear, Mlp};
