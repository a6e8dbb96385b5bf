//! What language models that write a token at a time are made of.

mod block;
mod cache;
mod rotary;

pub use block::{DecoderBlock, DecoderOptions};
pub use cache::KeyValueCache;
pub use rotary::Rotary;
