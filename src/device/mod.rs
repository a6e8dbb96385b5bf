//! What runs primitives. Nothing above this floor reads or writes a value's memory.

pub mod cpu;

use crate::prim::{Fused, Handle, Out, Prim, Value};

/// An index that is not below the length of its axis.
#[derive(Clone, Copy, Debug)]
pub struct BadIndex {
    pub index: usize,
    pub bound: usize,
}

/// A place to keep values and run primitives, other than the CPU. A tape calls the CPU directly, since it
/// shares the host's memory and has every fused primitive.
pub trait Device {
    /// A new buffer, or `None` if there is no room.
    fn allocate(&self, bytes: usize) -> Option<Handle>;

    fn free(&self, buffer: Handle);

    /// Writes the bytes of a contiguous tensor.
    fn upload(&self, from: &[u8], to: Out<'_>);

    /// Reads the bytes of a contiguous tensor.
    fn download(&self, from: &Value<'_>, to: &mut [u8]);

    /// Whether it has a kernel for this. If not, it is given the plain primitives of the definition.
    fn supports(&self, fused: &Fused<'_>) -> bool;

    /// Computes the results of any primitive but a view. Each has the type that the primitive's shape rule gives, and
    /// that shape or, if both are contiguous, another of the same length.
    ///
    /// # Errors
    /// If an input of indices has one that is out of range.
    fn run(&self, prim: &Prim<'_>, inputs: &[&Value<'_>], outs: &mut [Option<Out<'_>>]) -> Result<(), BadIndex>;
}
