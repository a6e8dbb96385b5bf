//! The processes of a job, and how they talk. See `docs/internals/distributed.md`.

mod meeting;
#[cfg(feature = "mpi")]
mod mpi;
mod shard;
mod transport;
mod world;

pub use meeting::{Topic, digest};
pub use shard::Shard;
pub use transport::Post;
pub use world::{Sharing, World, WorldError};
