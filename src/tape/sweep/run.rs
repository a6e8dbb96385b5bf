//! Starting a sweep, running it and reading its results.

use super::state::{Mode, Rules, Sweep};
use super::workspace::{Slot, State};
use crate::plan::Lifetime;
use crate::prim::{Fused, Handle, Map, Prim, Value};
use crate::shape::Layout;
use crate::store::{Grads, Params};
use crate::tape::memory::convert;
use crate::tape::node::{Leaf, Route, Tensor};
use crate::tape::probe::{self, Event, Sweeping};

/// Is called after each pullback, with its node.
pub type Watch<'a, 't> = &'a mut dyn FnMut(Tensor<'t>, &mut Sweep<'t>);

impl<'t> Sweep<'t> {
    /// A sweep to every variable that `root` depends on.
    pub fn to_all(root: Tensor<'t>, mode: Mode, rules: &'static Rules) -> Self {
        Self::new(root.core(), mode, rules)
    }

    /// A sweep that does only the work that `targets` need, and keeps their cotangents.
    pub fn to(
        root: Tensor<'t>,
        targets: &mut dyn Iterator<Item = Tensor<'t>>,
        mode: Mode,
        rules: &'static Rules,
    ) -> Self {
        let (mut sweep, mut first) = (Self::new(root.core(), mode, rules), u32::MAX);
        sweep.has_targets = true;
        for target in targets.filter(|target| !target.is_constant()) {
            first = first.min(target.node().id);
            if !std::mem::replace(&mut sweep.slot(target).is_target, true) {
                sweep.slot(target).is_needed = true;
                sweep.touched().push(target.link());
            }
        }
        sweep.mark_needed(root, first);
        sweep
    }

    /// Records with care the gradients of a real number by `targets`, for a pullback of this sweep.
    #[cfg(feature = "linalg")]
    pub fn gradients_within(&self, root: Tensor<'t>, targets: &[Tensor<'t>]) -> Vec<Option<Tensor<'t>>> {
        let seed = self.core.full(&[], 1.0.into(), root.dtype());
        let mut inner = Self::to(root, &mut targets.iter().copied(), Mode::Careful, self.rules);
        inner.run(root, seed, None);
        targets.iter().map(|&target| inner.result(target)).collect()
    }

    /// Marks the nodes from `first` on that `root` depends on, and that depend on a node which is needed.
    pub(super) fn mark_needed(&mut self, root: Tensor<'t>, first: u32) {
        let (start, core) = (self.touched().len(), self.core);
        if root.node().id >= first {
            self.pending().insert(root.node().id, root.link());
        }
        while let Some(node) = self.next_from(first) {
            self.touched().push(node.link());
            for input in node.node().inputs.iter().filter(|input| input.node().tracked() && input.node().id >= first) {
                self.pending().insert(input.node().id, input.link());
            }
        }
        // The list has each node after those that depend on it. Only those that it marks stay on it.
        let mut end = self.touched().len();
        for position in (start..end).rev() {
            let node = core.follow(self.touched()[position]);
            if !self.slot(node).is_needed && node.node().inputs.iter().any(|&input| self.needs(input)) {
                self.slot(node).is_needed = true;
            } else {
                end -= 1;
                self.touched().swap(position, end);
            }
        }
        self.touched().truncate(end);
    }

    /// Takes the newest pending node, if it is one from `first` on.
    #[inline(always)]
    fn next_from(&mut self, first: u32) -> Option<Tensor<'t>> {
        let core = self.core;
        self.pending().pop_from(first).map(|node| core.follow(node))
    }

    /// Pulls `seed` back from `root`.
    pub fn run(&mut self, root: Tensor<'t>, seed: Tensor<'t>, watch: Option<Watch<'_, 't>>) {
        if self.needs(root) {
            let start = if watch.is_none() { self.past_copies(root) } else { root };
            let (seed, _sweeping) = (self.seed_for(start, seed), Sweeping::start());
            self.core.is_careful.set(self.mode == Mode::Careful);
            if self.mode == Mode::InPlace {
                // Whoever asks for gradients is likely to ask for the loss.
                self.core.want(&root.node().value);
            }
            self.descend(start, seed, 0, watch);
            self.add_waiting_products();
            self.restore_core();
        }
    }

    /// The node that `root` is a copy of. The seed is its whole cotangent, and so need not be copied.
    #[inline]
    fn past_copies(&mut self, mut root: Tensor<'t>) -> Tensor<'t> {
        while let (Some(Prim::Convert(_)), &[input], Mode::InPlace) = (root.prim(), root.node().inputs, self.mode)
            && input.dtype().compute() == root.dtype().compute()
            && !(self.slot(root).is_target || probe::is_listening())
        {
            root = input;
        }
        root
    }

    /// The seed in the type that `root` computes in, unless its pullback only copies it, and so widens it anyway.
    #[inline]
    fn seed_for(&self, root: Tensor<'t>, seed: Tensor<'t>) -> Tensor<'t> {
        let only_copies =
            || matches!(root.prim(), Some(Prim::View(_) | Prim::Assemble(_) | Prim::Fused(Fused::Triangle(_))));
        let dtype = root.dtype().compute();
        let is_ready = seed.dtype().compute() == dtype && self.mode == Mode::InPlace && only_copies();
        let seed = if is_ready { seed } else { seed.converted(dtype) };
        // A sweep that began before anything was put off reads only what is in memory.
        let is_unreadable = self.mode == Mode::InPlace && self.scratch().route.get() == Route::Direct;
        if is_unreadable && seed.node().value.is_deferred() {
            self.core.constant(self.core.resolved(seed.node().value))
        } else {
            seed
        }
    }

    /// Runs on the CPU, and writes the gradient of each parameter that it reaches straight into `grads`.
    pub fn run_into(
        mut self,
        root: Tensor<'t>,
        seed: Tensor<'t>,
        store: &Params,
        grads: &mut Grads,
        watch: Option<Watch<'_, 't>>,
    ) {
        assert!(self.core.is_on_cpu());
        let trainable = self.core.trainable();
        for (key, leaf) in trainable.clone() {
            let gradient = &mut grads.gradients.of(store.entry(key)).value;
            let is_zero = gradient.erase_support();
            self.lend(leaf, gradient.target(leaf.layout(), false).into_out());
            if is_zero && self.slot(leaf).state == State::Reserved {
                self.slot(leaf).state = State::Sparse;
            }
        }
        self.stretches().clear();
        self.run(root, seed, watch);
        self.finish();
        self.stretches().sort_unstable_by_key(|&(id, _)| id);
        for (key, leaf) in trainable {
            let (held, slot, id) = (grads.gradients.of(store.entry(key)), *self.slot(leaf), leaf.node().id);
            held.in_use = slot.is_reached;
            if slot.state == State::Sparse {
                let first = self.stretches().partition_point(|&(own, _)| own < id);
                let own = self.stretches()[first..].iter().take_while(|&&(own, _)| own == id);
                held.value.set_support(own.map(|(_, stretch)| stretch.clone()));
            }
        }
    }

    /// Like [`run`](Self::run), as far as node `first`.
    pub(super) fn descend(&mut self, root: Tensor<'t>, seed: Tensor<'t>, first: u32, mut watch: Option<Watch<'_, 't>>) {
        let mut pulled = |y, sweep: &mut Self| {
            if first == 0 {
                probe::tell(|| Event::Pulled(y));
            }
            if let Some(watch) = &mut watch {
                watch(y, sweep);
            }
        };
        let is_in_place = self.mode == Mode::InPlace;
        let seed = if is_in_place { self.scratch().unlisted(seed.node().value) } else { seed };
        if root.node().id < first || root.is_variable() || self.slot(root).is_target {
            self.pass(root, seed);
        } else {
            self.pull(root, seed);
            pulled(root, self);
        }
        if is_in_place {
            self.clear_scratch();
        }
        while let Some(y) = self.next_from(first) {
            let slot = *self.slot(y);
            if slot.is_target && !y.node().inputs.iter().any(|&input| self.needs(input)) {
                continue;
            } else if is_in_place {
                self.pull_in_place(y, slot);
            } else {
                self.pull_recorded(y);
            }
            pulled(y, self);
        }
    }

    #[inline(always)]
    pub(super) fn pull(&mut self, y: Tensor<'t>, g: Tensor<'t>) {
        g.core().site.set(Some(y.node().site));
        (self.rules.pullback)(y, g, self);
    }

    /// `y`, with its inputs, on the tape where its pullback records. A pullback that applies ops to them starts here.
    pub fn operable(&self, y: Tensor<'t>) -> Tensor<'t> {
        if self.mode != Mode::InPlace {
            return y;
        }
        let scratch = self.scratch();
        scratch.stand_in(y, scratch.collect(y.node().inputs.iter().map(|&input| scratch.stand_in(input, &[]))))
    }

    #[inline(always)]
    fn pull_in_place(&mut self, y: Tensor<'t>, slot: Slot) {
        assert!(matches!(slot.state, State::Owned | State::Lent), "a cotangent has reached it");
        if !slot.is_target {
            *self.slot(y) = Slot { is_needed: slot.is_needed, ..Slot::EMPTY };
        }
        let donee = match (y.prim().filter(|_| self.program == 0), y.node().inputs) {
            (Some(Prim::Map(map)), &[a]) if self.scratch().takes_numbers([y, a]) => {
                self.pull_numbers(map, [a], y, slot)
            }
            (Some(Prim::Map(map)), &[a, b]) if self.scratch().takes_numbers([y, a, b]) => {
                self.pull_numbers(map, [a, b], y, slot)
            }
            _ => self.pull_tensors(y, slot.buffer, !slot.is_target),
        };
        match donee {
            Some(donee) => {
                self.reach(donee);
                let own = self.slot(donee);
                (own.buffer, own.state) = (slot.buffer, State::Owned);
            }
            None if slot.is_target => {}
            None => self.give_buffer(slot.buffer, y.len() * y.dtype().compute().size()),
        }
    }

    /// Returns the input that takes over the buffer of `g`, if one does.
    #[inline(never)]
    fn pull_tensors(&mut self, y: Tensor<'t>, g: Handle, can_donate: bool) -> Option<Tensor<'t>> {
        self.core.prefetch_beyond(y.node().value.buffer().0, true);
        self.donated = can_donate.then_some((g, y.len()));
        self.pull(y, self.scratch().unlisted(self.in_buffer(y, g)));
        let mut donee = self.donee.take();
        // The same input may have got another part since.
        if let Some(input) = donee.take_if(|&mut input| self.slot(input).state != State::Empty) {
            let whole = self.in_buffer(input, g);
            self.scratch().run(&convert(whole.dtype()), &[&whole], self.out(input, whole.layout()));
        }
        self.donated = None;
        self.clear_scratch();
        donee
    }

    /// [`pull_tensors`](Self::pull_tensors) for a row on single numbers.
    #[inline(always)]
    fn pull_numbers<const N: usize>(
        &mut self,
        map: &Map,
        x: [Tensor<'t>; N],
        y: Tensor<'t>,
        slot: Slot,
    ) -> Option<Tensor<'t>> {
        let (g, mut donee) = (self.number_in(y, slot.buffer), None);
        let args: [_; 4] = std::array::from_fn(|i| if i <= N { x.get(i).unwrap_or(&y).node().value } else { g });
        let can_donate = !slot.is_target && (N == 1 || x[0].link() != x[N - 1].link());
        // A closure may have an attribute only as an argument. Inlined, each call knows its input.
        let mut pull = std::convert::identity(
            #[inline(always)]
            |which: usize| {
                let input = x[which];
                if !self.needs(input) {
                } else if map.row.passes >> which & 1 == 1
                    && can_donate
                    && donee.is_none()
                    && self.slot(input).state == State::Empty
                {
                    donee = Some(input);
                } else {
                    let out = self.out_in(input, Layout::SCALAR, g.dtype());
                    self.scratch().run_on_numbers(&map.row.backward[which], map.fast, args, out);
                }
            },
        );
        pull(0);
        if N > 1 {
            pull(N - 1);
        }
        donee
    }

    /// What has reached a node so far, in the type that it computes in. A sweep in place keeps that only for variables
    /// and targets, and later pullbacks may change it.
    #[track_caller]
    pub fn cotangent(&mut self, node: Tensor<'t>) -> Option<Value<'t>> {
        let slot = *self.slot_of(node).filter(|slot| slot.is_reached)?;
        match (self.mode, slot.state) {
            (Mode::InPlace, State::Owned | State::Lent | State::Sparse) => Some(self.in_buffer(node, slot.buffer)),
            (Mode::InPlace, _) => None,
            _ => Some(self.recorded_sum(node).node().value),
        }
    }

    /// The gradient of a target once the sweep has run, in the type that it computes in.
    #[track_caller]
    pub fn result(&mut self, target: Tensor<'t>) -> Option<Tensor<'t>> {
        self.slot_of(target).filter(|slot| slot.is_reached)?;
        match self.mode {
            Mode::InPlace => Some(self.core.untracked(Leaf::Gradient, self.cotangent(target)?)),
            _ => Some(self.recorded_sum(target)),
        }
    }

    /// The variables and targets that it has reached, with their cotangents, oldest first.
    pub fn results(&mut self) -> &'t mut [(Tensor<'t>, Value<'t>)] {
        let core = self.core;
        let is_kept = |sweep: &mut Self, i: usize| {
            let node = core.follow(sweep.touched()[i]);
            let slot = sweep.slot(node);
            (slot.is_reached && (slot.is_target || node.is_variable())).then_some(node)
        };
        let (all, mut next) = (self.touched().len(), 0);
        let count = (0..all).filter(|&i| is_kept(self, i).is_some()).count();
        let results = core.arena().collect((0..count).map(|_| {
            let (position, node) = (next..all).find_map(|i| Some((i, is_kept(self, i)?))).expect("they were counted");
            next = position + 1;
            (node, self.cotangent(node).expect("it was reached"))
        }));
        results.sort_unstable_by_key(|(node, _)| node.node().id);
        results
    }

    /// Rounds the cotangents of half types that have been put off, and gives up the unrounded ones. Those that one chain
    /// computes are then never stored.
    pub fn round(&mut self, results: &mut [(Tensor<'t>, Value<'t>)]) {
        for (node, cotangent) in
            results.iter_mut().filter(|(node, value)| node.dtype().is_half() && value.is_deferred())
        {
            let (rounded, out) = self.core.deferred(cotangent.layout(), node.dtype(), Lifetime::Temporary);
            self.core.run(&convert(node.dtype()), &[cotangent], out);
            self.give_buffer(cotangent.buffer(), cotangent.bytes());
            (self.slot(*node).state, *cotangent) = (State::Empty, rounded);
        }
    }
}
