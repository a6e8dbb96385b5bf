//! What a device other than the CPU implements.

use std::sync::Arc;

use super::reports::GpuCounters;
use crate::num::DType;
use crate::prim::{Fused, Handle, Out, Prim, Value};

/// An index that is not below the length of its axis.
#[derive(Clone, Copy, Debug)]
pub struct BadIndex {
    pub index: usize,
    pub bound: usize,
}

/// One primitive of a [chain](Backend::run_chain).
pub struct Link<'a> {
    pub prim: Prim<'a>,
    pub inputs: &'a [Value<'a>],
    pub out: Out<'a>,
}

/// A place to keep values and run primitives. It may queue its work, but the effect must be that of the order given.
///
/// A tape calls the CPU directly, since that shares the host's memory and has every fused primitive.
pub trait Backend: Send + Sync {
    fn name(&self) -> &str;

    fn counters(&self) -> GpuCounters {
        GpuCounters::default()
    }

    /// A new buffer, or `None` if there is no room.
    fn allocate(&self, bytes: usize) -> Option<Handle>;

    /// Work that has been queued may still use it.
    fn free(&self, buffer: Handle);

    /// Writes the bytes of a contiguous tensor.
    fn upload(&self, from: &[u8], to: Out<'_>);

    /// Reads the bytes of a contiguous tensor.
    fn download(&self, from: &Value<'_>, to: &mut [u8]);

    /// Has the next wait bring back a small contiguous tensor, so that its download need not wait again.
    fn prefetch(&self, _: &Value<'_>) {}

    /// Returns once all that has been queued has run.
    fn wait(&self) {}

    /// Whether it holds tensors of this type. It is given no others.
    fn supports_type(&self, dtype: DType) -> bool;

    /// Whether it has a kernel for this. If not, it is given the plain primitives of the definition.
    fn supports(&self, fused: &Fused<'_>) -> bool;

    /// Sees that contiguous indices are below `bound`. It is called before a primitive that takes them is recorded.
    ///
    /// # Errors
    /// With the first that is not.
    fn check_indices(&self, indices: &Value<'_>, bound: usize) -> Result<(), BadIndex>;

    /// Computes the results of any primitive but a view or a routine. Each has the type that its shape rule gives, and
    /// that shape or, if both are contiguous, another of the same length.
    fn run(&self, prim: &Prim<'_>, inputs: &[&Value<'_>], outs: &mut [Option<Out<'_>>]);

    /// Runs elementwise primitives with the effect of one after another. The first may instead be a `Matmul`, a `Conv`
    /// or a `Layer` with a contiguous result.
    ///
    /// The results are dense and have one length. Element `i` of the chain is the one at position `i` in the memory of
    /// each, and a link reads what an earlier one wrote only at that position. Its other inputs may be strided or
    /// broadcast. An `AllFinite` has one input, which lies like a result, and its result is one mask.
    ///
    /// A value that never leaves the chain [has no memory](Value::is_local).
    fn run_chain(&self, links: &[Link<'_>]);
}

/// A buffer of a device, which is freed when this is dropped.
pub struct Allocation {
    backend: Arc<dyn Backend>,
    number: usize,
}

impl Allocation {
    pub fn new(backend: &Arc<dyn Backend>, bytes: usize) -> Option<Self> {
        Some(Self { number: backend.allocate(bytes)?.number(), backend: Arc::clone(backend) })
    }

    pub fn backend(&self) -> &Arc<dyn Backend> {
        &self.backend
    }

    pub fn handle(&self) -> Handle {
        Handle::from_number(self.number)
    }
}

impl Drop for Allocation {
    fn drop(&mut self) {
        self.backend.free(self.handle());
    }
}
