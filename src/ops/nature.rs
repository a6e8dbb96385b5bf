//! What the checker and the inspector ask about an op.

use super::host::callback_of;
use crate::prim::{Alias, Fold, Fused, Prim, ViewOp};
use crate::tape::{Nature, Op, Tensor};

impl Tensor<'_> {
    /// How it came about.
    pub(crate) fn nature(self) -> Nature {
        let prim = match self.node().op {
            Op::Leaf(_) => return Nature::Exact,
            Op::Host(host) => return host.nature,
            Op::Prim(prim) => prim,
        };
        let is_exact = match prim {
            Prim::View(ViewOp::Alias(Alias::StraightThrough)) => return Nature::Foreign,
            Prim::Map(map) if map.row.is_staircase && !self.dtype().is_complex() => return Nature::Staircase,
            _ if !prim.is_differentiable(self.node().result.into()) => true,
            Prim::Map(map) => map.row.is_exact,
            Prim::Assemble(whole) => whole.overwrites,
            Prim::Reduce(fold, _) => matches!(fold, Fold::Max | Fold::Min),
            Prim::Convert(_) | Prim::View(_) | Prim::Gather(_) | Prim::Sort(_) | Prim::Draw(_) => true,
            _ => matches!(prim, Prim::Fused(Fused::Triangle(_))),
        };
        if is_exact { Nature::Exact } else { Nature::Rounded }
    }

    /// Whether each element depends only on the elements of the inputs that broadcast to it.
    pub(crate) fn is_elementwise(self) -> bool {
        use ViewOp::{Alias, Broadcast};
        matches!(
            self.prim(),
            Some(Prim::Map(_) | Prim::Convert(_) | Prim::View(Broadcast(_) | Alias(_)) | Prim::Fused(Fused::SinCos))
        )
    }

    /// Whether its pullback may run a user's code, which need not be linear or differentiable.
    pub(crate) fn is_opaque(self) -> bool {
        callback_of(self).is_some()
    }
}
