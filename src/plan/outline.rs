//! All that the planner knows of some ops: their kinds, and the buffers that they use. It is the key of the cache.

/// What an op does, as far as it matters for the order.
#[derive(Clone, Copy, PartialEq)]
pub enum Work {
    Small,
    Large,
    /// It can run on any range of its elements, in a chain with others of the same length.
    Elementwise {
        len: usize,
        /// Tells the instruction sets apart.
        lanes: u8,
        /// Whether its result may lie where an input does.
        in_place: bool,
    },
    /// A sum of all the elements of its input. It joins a chain if it can, and is otherwise a large op.
    Sum {
        len: usize,
        lanes: u8,
    },
    /// A product, at whose end a chain can take over the elements of its result.
    Product {
        len: usize,
        lanes: u8,
    },
}

impl Work {
    /// The length and the lanes that it shares with the rest of a chain.
    #[inline]
    pub fn extent(self) -> Option<(usize, u8)> {
        match self {
            Self::Elementwise { len, lanes, .. } | Self::Sum { len, lanes } | Self::Product { len, lanes } => {
                Some((len, lanes))
            }
            Self::Small | Self::Large => None,
        }
    }

    /// Whether it can come after `first` in a chain.
    pub fn follows(self, first: Self) -> bool {
        matches!(self, Self::Elementwise { .. } | Self::Sum { .. }) && self.extent() == first.extent()
    }
}

#[derive(Clone, Copy, PartialEq)]
pub struct Use {
    pub buffer: u32,
    pub writes: bool,
    /// Whether element `i` of an elementwise op is element `i` of the buffer, and the buffer has no others.
    pub is_aligned: bool,
}

#[derive(Clone, Copy, PartialEq)]
pub struct Need {
    pub bytes: usize,
    /// Masks lie apart from numbers, where every byte is 0 or 1.
    pub is_mask: bool,
    /// Whether it has memory of its own, because it was there before these ops or is wanted after them.
    pub is_lasting: bool,
}

#[derive(Clone, Default, PartialEq)]
pub struct Outline {
    /// In the order of the program, each with the end of its stretch of `uses`.
    pub ops: Vec<(Work, u32)>,
    /// An op's reads come before its writes.
    pub uses: Vec<Use>,
    pub buffers: Vec<Need>,
}

impl Outline {
    pub fn clear(&mut self) {
        self.ops.clear();
        self.uses.clear();
        self.buffers.clear();
    }

    #[inline]
    pub fn work(&self, op: u32) -> Work {
        self.ops[op as usize].0
    }

    #[inline]
    pub fn uses_of(&self, op: u32) -> &[Use] {
        let start = if op == 0 { 0 } else { self.ops[op as usize - 1].1 };
        &self.uses[start as usize..self.ops[op as usize].1 as usize]
    }
}
