//! Host memory that is reused from step to step, so that a warm step does not call the allocator.

mod arena;
mod buffer;
mod free_list;
mod region;

pub use arena::Arena;
pub use buffer::{Buffer, GUARDED, HUGE, LINE, Word, fetch, has_room_for, prefetch};
pub use free_list::FreeList;
pub use region::{Region, Usage};
