//! The cotangents of a recorded sweep: lists of parts, each list summed by one op when its turn comes.

use super::state::Sweep;
use super::workspace::State;
use crate::prim::{Assemble, Handle, Place, Prim};
use crate::tape::link::Link;
use crate::tape::node::Tensor;

#[derive(Clone, Copy)]
struct Part<'t> {
    place: Place<'t>,
    /// The part itself and, if it is picked, the indices.
    tensors: [Tensor<'t>; 2],
    earlier: Option<&'t Part<'t>>,
}

impl<'t> Sweep<'t> {
    #[inline(always)]
    fn latest_part(&mut self, node: Tensor<'t>) -> Option<&'t Part<'t>> {
        let slot = *self.slot(node);
        (slot.state == State::Parts).then(|| self.core.referent(Link::at(slot.buffer.0)))
    }

    #[inline(always)]
    pub(super) fn add_part(&mut self, input: Tensor<'t>, place: Place<'t>, tensors: [Tensor<'t>; 2]) {
        self.reach(input);
        let earlier = self.latest_part(input);
        let part = self.core.arena().alloc(Part { place, tensors, earlier });
        (self.slot(input).buffer, self.slot(input).state) = (Handle(Link::to(part).pointer().as_ptr()), State::Parts);
    }

    pub(super) fn pull_recorded(&mut self, y: Tensor<'t>) {
        if !self.slot(y).is_needed {
            self.touched().push(y.link());
        }
        self.core.site.set(Some(y.node().site));
        let g = self.recorded_sum(y);
        self.pull(y, g);
    }

    /// Records the sum of a node's parts, as one op however many slices and look-ups they came from.
    #[track_caller]
    pub(super) fn recorded_sum(&mut self, node: Tensor<'t>) -> Tensor<'t> {
        let (core, dtype, latest) = (self.core, node.dtype().compute(), self.latest_part(node));
        let parts = std::iter::successors(latest, |part| part.earlier);
        let sum = match latest.expect("a cotangent has reached it") {
            Part { place: Place::Whole, tensors: [only, _], earlier: None } => {
                only.converted(dtype).stretched(node.shape()).expect("a cotangent fits its node")
            }
            first => {
                let is_window = matches!(first, Part { place: Place::Window(_), earlier: None, .. });
                let covers = is_window && first.tensors[0].len() == node.len();
                let places = exactly(parts.clone().map(|part| part.place));
                let width = |part: &Part<'_>| 1 + usize::from(matches!(part.place, Place::Picked(_)));
                let inputs = exactly(parts.flat_map(|part| part.tensors.into_iter().take(width(part))));
                let (layout, places) = (self.layout_for(node), core.collect(places));
                let whole = Assemble { name: "add", layout, dtype, places, overwrites: covers, covers };
                core.apply(Prim::Assemble(core.arena().alloc(whole)), core.collect(inputs))
            }
        };
        self.slot(node).state = State::Empty;
        self.add_part(node, Place::Whole, [sum; 2]);
        sum
    }
}

/// The same items, from an iterator that knows their number.
fn exactly<T>(mut items: impl Iterator<Item = T> + Clone) -> impl ExactSizeIterator<Item = T> {
    (0..items.clone().count()).map(move |_| items.next().expect("they were counted"))
}
