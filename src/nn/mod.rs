//! Layers: plain structs of parameter keys, with PyTorch's names, layouts and initial values.
//!
//! # Panics
//! A constructor panics if a name that it adds is taken. `forward` panics if its input does not have the shape that it
//! states, or if the input's tape does not read the layer's [`Params`](crate::Params).

mod attention;
mod batches;
mod channel_norm;
mod conv;
mod cross_entropy;
mod decoder;
mod embedding;
mod layer;
mod layer_norm;
mod linear;
mod losses;
mod pool;
mod recurrent;
mod stateless;
mod summary;

pub use crate::io::{Checkpoint, CheckpointError, Mismatch};
pub use attention::{MultiheadAttention, MultiheadOptions, Projections, TransformerBlock, TransformerOptions};
pub use batches::{Batch, Batches};
pub use channel_norm::{BatchNorm, GroupNorm};
pub use conv::{Conv, Conv1d, Conv2d, Conv3d, ConvTranspose1d, ConvTranspose2d, ConvTranspose3d};
pub use cross_entropy::{ClassTarget, CrossEntropy};
pub use decoder::{DecoderBlock, DecoderOptions, KeyValueCache, Rotary};
pub use embedding::Embedding;
pub use layer::{Layer, Sequential};
pub use layer_norm::{LayerNorm, RmsNorm};
pub use linear::{Linear, Mlp};
pub use pool::{AvgPool1d, AvgPool2d, AvgPool3d, GlobalAvgPool, GlobalMaxPool, MaxPool1d, MaxPool2d, MaxPool3d};
pub use recurrent::{Gru, Lstm, RecurrentOptions, RecurrentWeights};
pub use stateless::{Dropout, Flatten};
pub use summary::Summary;
