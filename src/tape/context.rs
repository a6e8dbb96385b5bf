//! What decides, beside its inputs, what a stretch of code records.

use super::link::Link;
use crate::store::Key;

/// A tape's stores, mode and random stream.
#[derive(Clone, Copy, Default)]
pub struct Context {
    /// The store whose parameters get gradients. The tape's lifetime keeps both stores alive and unchanged.
    pub(super) params: Option<Link>,
    /// A store that is being read in its place, as constants.
    pub(super) other: Option<Link>,
    /// The innermost [`Substitute`].
    pub(super) substitute: Option<Link>,
    pub training: bool,
    /// Whether every rank is recording this step, so that a layer may ask the others for their sums.
    pub is_collective: bool,
    pub fast_math: bool,
    pub mixed_precision: bool,
    /// Whether every number is held in double precision, whatever its type says.
    pub widened: bool,
    /// The seed and the stream, once one has been taken.
    pub stream: Option<[u64; 2]>,
    pub draws: u64,
    /// How many users' pullbacks have been recorded, each of which may draw.
    pub pullbacks: u64,
    /// The [`Moment`] whose buffers it starts from. If there is none, it starts from the store's.
    pub(super) origin: Option<Link>,
    /// The stretch of this tape whose updates of buffers it sees.
    pub(super) epoch: Epoch,
}

impl Context {
    /// The settings that a user may change between one op and the next.
    pub fn mode(self) -> [bool; 3] {
        [self.training, self.fast_math, self.mixed_precision]
    }
}

/// A node that is read in place of a parameter.
#[derive(Clone, Copy)]
pub(super) struct Substitute {
    pub key: Key,
    pub node: Link,
    pub outer: Option<Link>,
}

/// A stretch of a tape that is recorded as at another moment. The default is the tape itself.
#[derive(Clone, Copy, Default, PartialEq)]
pub(super) struct Epoch {
    pub number: u32,
    pub first_node: u32,
}

/// Where a tape stood at one time, for code that is recorded then and runs later. It must not outlive that tape.
#[derive(Clone, Copy)]
pub struct Moment {
    pub(super) context: Context,
    pub(super) core: Link,
    /// How many nodes there were.
    pub(super) count: u32,
}
