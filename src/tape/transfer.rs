//! Copies of values: within a tape, from another one, and to and from the host.

use super::link::Link;
use super::memory::convert;
use super::node::{Core, Tensor};
use crate::device::cpu::map::copy;
use crate::device::cpu::{self, View};
use crate::num::DType;
use crate::plan::Lifetime;
use crate::prim::{Fused, Prim, Value};
use crate::shape::Layout;

impl Core {
    /// A contiguous copy of a value of this tape's device.
    #[track_caller]
    pub(super) fn copy_of<'t>(&'t self, value: Value<'t>, dtype: DType) -> Value<'t> {
        self.compute(&convert(dtype), &[&value], [(self.dense("a copy", value.shape()), dtype)])[0]
    }

    /// A contiguous copy of a value of any tape.
    #[track_caller]
    pub fn copy_from<'t>(&'t self, x: Tensor<'_>) -> Value<'t> {
        if !self.shares_device(x.core()) {
            return self.upload(x.host(), x.dtype());
        }
        let (from, (value, out)) =
            (x.core().resolved(x.node().value), self.unfilled(self.dense("a copy", x.shape()), x.dtype()));
        self.run(&convert(x.dtype()), &[&from], out);
        value
    }

    /// Whether every element of these values is finite. It is one read, however many there are.
    #[track_caller]
    pub fn are_finite(&self, values: &[&Value<'_>]) -> bool {
        self.are_finite_along_with(values, &mut || ())
    }

    /// The same. If any value has been put off, `more` adds instructions to the run that computes them.
    #[track_caller]
    pub fn are_finite_along_with(&self, values: &[&Value<'_>], more: &mut dyn FnMut()) -> bool {
        if values.iter().any(|value| value.is_deferred()) {
            // One test for each, which can then join the chain that computes it.
            values.iter().for_each(|value| self.want(value));
            let test = |value: &&Value<'_>| {
                let (flag, out) = self.deferred(Layout::SCALAR, DType::Bool, Lifetime::Temporary);
                self.run(&Prim::Fused(Fused::AllFinite), &[value], out);
                flag
            };
            let flags = self.collect(values.iter().map(test));
            more();
            self.program.borrow_mut().flush();
            return flags.iter().all(|&flag| self.read(flag).slice()[0]);
        }
        if values.is_empty() || !self.supports(&Fused::AllFinite) {
            return values.iter().all(|&&value| cpu::is_finite(self.read(value)));
        }
        let (flag, out) = self.unreported(Layout::SCALAR, DType::Bool);
        self.run(&Prim::Fused(Fused::AllFinite), values, out);
        self.read(flag).slice()[0]
    }

    /// Host data that outlives the tape, as a value: on the CPU, without a copy.
    #[inline(always)]
    #[track_caller]
    pub fn import<'t>(&'t self, view: View<'t>) -> Value<'t> {
        if self.is_on_cpu() { view.to_value() } else { self.upload(view, view.dtype()) }
    }

    /// A contiguous copy of host data.
    #[track_caller]
    pub fn upload<'t>(&'t self, view: View<'_>, dtype: DType) -> Value<'t> {
        self.upload_as(view, self.dense("a copy", view.shape()), dtype)
    }

    /// Like [`upload`](Self::upload), broadcast to a contiguous layout.
    #[inline(always)]
    #[track_caller]
    pub(super) fn upload_as<'t>(&'t self, view: View<'_>, layout: &'t Layout<'t>, dtype: DType) -> Value<'t> {
        let (value, out) = self.unfilled(layout, dtype);
        match &self.device {
            None => self.run(&convert(dtype), &[&view.to_value()], out),
            Some(device) => device.upload(self.on_host(layout, dtype, |to| copy(view, to)).bytes(), out),
        }
        value
    }

    /// A node's value as the user sees it, in `dtype`. If that takes a copy, it is made only once.
    #[track_caller]
    pub(super) fn lend<'t>(&'t self, node: Tensor<'t>, dtype: DType) -> View<'t> {
        let is_shown = !node.node().is_reordered || node.layout().contiguous;
        if self.is_on_cpu() && node.dtype() == dtype && is_shown {
            return node.host();
        }
        let known = self.extras.borrow().as_ref().and_then(|extras| extras.lent.get(&node.link()).copied());
        if let Some(&view) = known.map(|view| self.referent::<View<'t>>(view)).filter(|view| view.dtype() == dtype) {
            return view;
        }
        let view = self.arena.alloc(self.read(self.copy_of(node.node().value, dtype)));
        self.extras.borrow_mut().get_or_insert_default().lent.insert(node.link(), Link::to(view));
        *view
    }
}
