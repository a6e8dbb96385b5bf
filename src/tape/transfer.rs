//! Copies of values: within a tape, from another one, and to and from the host.

use super::link::Link;
use super::memory::convert;
use super::node::{Core, Tensor};
use crate::device::cpu::map::copy;
use crate::device::cpu::{self, View};
use crate::memory::Buffer;
use crate::num::DType;
use crate::plan::Lifetime;
use crate::prim::{Fused, Out, Prim, Routine, Task, Value};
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
        if self.device != x.core().device {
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
        if self.is_on_cpu() && !values.is_empty() && values.iter().all(|value| !value.is_deferred()) {
            let (flag, out) = self.unreported(Layout::SCALAR, DType::Bool);
            self.run(&Prim::Fused(Fused::AllFinite), values, out);
            return self.read(flag).slice()[0];
        }
        self.ask_if_finite(values, more)()
    }

    /// Starts that test, and returns the way to its answer. On a device the answer comes back with the next wait.
    #[track_caller]
    pub fn ask_if_finite<'a>(
        &'a self,
        values: &'a [&Value<'a>],
        more: &mut dyn FnMut(),
    ) -> impl Fn() -> bool + use<'a> {
        values.iter().for_each(|value| self.want(value));
        let (tested, seen) = values.split_at(if self.supports(&Fused::AllFinite) { values.len() } else { 0 });
        // On the CPU each has a test of its own, which can join the chain that computes it.
        let tests = tested.chunks(if self.is_on_cpu() { 1 } else { usize::MAX }).map(|values| {
            let (flag, out) = self.deferred(Layout::SCALAR, DType::Bool, Lifetime::Temporary);
            self.run(&Prim::Fused(Fused::AllFinite), values, out);
            flag
        });
        let flags = self.collect(tests);
        if seen.is_empty() {
            more();
        }
        self.program.borrow_mut().flush();
        flags.iter().for_each(|&flag| self.prefetch(flag));
        move || {
            flags.iter().all(|&flag| self.read(flag).slice()[0]) && seen.iter().all(|&&x| cpu::is_finite(self.read(x)))
        }
    }

    /// On a device, has one number come back with the next wait.
    #[track_caller]
    pub fn prefetch<'t>(&'t self, number: Value<'t>) {
        self.device.backend().inspect(|backend| backend.prefetch(&self.resolved(number)));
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
        if !self.is_on_cpu() {
            return self.send_from_host(view, layout, dtype);
        }
        let (value, out) = self.unfilled(layout, dtype);
        self.run(&convert(dtype), &[&view.to_value()], out);
        value
    }

    #[cold]
    #[track_caller]
    fn send_from_host<'t>(&'t self, view: View<'_>, layout: &'t Layout<'t>, dtype: DType) -> Value<'t> {
        // What is broadcast crosses only once.
        let own = if view.len() == layout.len { layout } else { self.dense("a copy", view.shape()) };
        let (value, out) = self.unfilled(own, dtype);
        let is_ready = view.layout().contiguous && view.dtype() == dtype;
        let bytes = if is_ready { view.bytes() } else { self.on_host(own, dtype, |to| copy(view, to)).bytes() };
        self.device.backend().expect("it is not the CPU").upload(bytes, out);
        if own.len == layout.len { value } else { self.compute(&convert(dtype), &[&value], [(layout, dtype)])[0] }
    }

    /// Has the CPU run a routine on the values of another device.
    #[track_caller]
    pub(super) fn run_on_host(&self, routine: &Routine, inputs: &[&Value<'_>], outs: &mut [Option<Out<'_>>]) {
        let inputs = &inputs[routine.unread(inputs.len())..];
        let outs: Vec<_> = outs.iter_mut().map(|out| out.take().expect("all its results are wanted")).collect();
        let kinds: Vec<_> =
            outs.iter().map(|out| (self.dense("a copy", out.value().shape()), out.value().dtype())).collect();
        let results = if let Task::Given(_) = routine.task {
            vec![*inputs[0]]
        } else {
            inputs.iter().for_each(|input| self.want(input));
            let views: Vec<_> = inputs.iter().map(|&&input| self.read(input)).collect();
            let mut buffers: Vec<_> = outs.iter().map(|out| Buffer::zeroed(out.value().bytes())).collect();
            let targets = buffers.iter_mut().zip(&kinds).map(|(to, &(layout, dtype))| to.target(layout, dtype, false));
            cpu::routine::run(routine.task, &views, targets.collect());
            buffers
                .iter()
                .zip(kinds)
                .map(|(from, (layout, dtype))| self.upload(from.view(layout, dtype), dtype))
                .collect()
        };
        for (result, out) in results.into_iter().zip(outs) {
            self.run(&convert(result.dtype()), &[&result], out);
        }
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
