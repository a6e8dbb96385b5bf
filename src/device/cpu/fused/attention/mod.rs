//! Scaled dot-product attention, a tile of scores at a time.
//!
//! A tile has a row for each key and a lane for each query, so a softmax never sums across lanes. The forward pass keeps
//! a running maximum (Milakov and Gimelshein, 2018) and the backward pass computes each tile again (Dao and others,
//! 2022), so memory grows only with the length. Tiles that a causal mask hides are not visited.
//!
//! What is hidden has a weight of zero, which does not cancel an infinity or a NaN. So a head whose result is not finite
//! is computed again, with such numbers kept out of the products.

mod backward;
mod forward;
mod head;

pub use backward::pullback;
pub use forward::forward;
