//! Layers: plain structs of parameter keys, with PyTorch's names, layouts and initial values.

mod batches;
mod embedding;
mod layer_norm;
mod linear;
mod saved;

pub use batches::{Batch, Batches};
pub use embedding::Embedding;
pub use layer_norm::{LayerNorm, RmsNorm};
pub use linear::{Linear, Mlp};
pub use saved::{Checkpoint, CheckpointError, Mismatch};
