//! Layers: plain structs of parameter keys, with PyTorch's names, layouts and initial values.

mod embedding;
mod layer_norm;
mod linear;

pub use embedding::Embedding;
pub use layer_norm::{LayerNorm, RmsNorm};
pub use linear::{Linear, Mlp};
