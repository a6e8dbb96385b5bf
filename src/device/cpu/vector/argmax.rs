//! The step that finds the greatest of some values and where it is, in each lane.

use crate::num::{HostLanes, select};

/// Which of two NaNs counts as the greater. As in PyTorch, `argmax` takes the first and a max pooling the last.
#[derive(Clone, Copy)]
pub enum NanWins {
    First,
    Last,
}

/// Of two pairs of a value and its position, the one with the greater value. The earlier wins a tie, and a NaN beats
/// any number.
#[inline(always)]
pub fn greater<L: HostLanes>(earlier: [L; 2], later: [L; 2], nan: NanWins) -> [L; 2] {
    let wins = match nan {
        NanWins::First => !(later[0].le(earlier[0]) | earlier[0].is_nan()),
        NanWins::Last => later[0].gt(earlier[0]) | later[0].is_nan(),
    };
    [select(wins, later[0], earlier[0]), select(wins, later[1], earlier[1])]
}
