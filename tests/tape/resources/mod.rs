//! What a tape takes from the machine: memory, stack and threads.

pub mod alone;
mod limits;
mod memory;
#[cfg(wengert_guard)]
mod planted;
mod soak;
mod workers;
