//! How a node is appended, and a primitive applied.

use std::panic::Location;
use std::ptr;
use std::rc::Rc;

use num_complex::Complex64;

use super::memory::values;
use super::node::{Core, Host, Leaf, Node, Op, Tape, Tensor, Tracking};
use super::probe::{self, Event};
use crate::device::cpu::View;
use crate::memory::Arena;
use crate::num::{DType, Stored, with_stored};
use crate::prim::{Alias, Map, Prim, Value, ViewOp};
use crate::rules::Functors;
use crate::shape::Layout;
use crate::store::Key;

impl Core {
    pub fn tape(&self) -> &Tape<'static> {
        self.handle.as_ref().expect("a core in use has its handle")
    }

    /// Where nodes and their attributes go.
    #[inline(always)]
    pub fn arena(&self) -> &Arena {
        &self.arena
    }

    /// How many nodes there are.
    pub fn count(&self) -> u32 {
        self.count.get()
    }

    /// The newest node.
    #[inline]
    pub fn last(&self) -> Option<Tensor<'_>> {
        self.last.get().map(|node| self.follow(node))
    }

    /// The line that a node would get now.
    #[track_caller]
    pub fn caller(&self) -> &'static Location<'static> {
        self.site.get().unwrap_or(Location::caller())
    }

    /// Gives the nodes that `work` records the caller's line, which a closure or a generic formula would lose.
    #[track_caller]
    pub fn at_caller<R>(&self, work: impl FnOnce() -> R) -> R {
        self.at_site(self.caller(), work)
    }

    /// Gives the nodes that `work` records this line.
    pub fn at_site<R>(&self, site: &'static Location<'static>, work: impl FnOnce() -> R) -> R {
        let _site = self.enter_site(site);
        work()
    }

    /// [`at_caller`](Self::at_caller) until the result is dropped. With no closure, a panic keeps that line too.
    #[track_caller]
    pub fn enter_caller(&self) -> impl Drop {
        self.enter_site(self.caller())
    }

    /// [`at_site`](Self::at_site) until the result is dropped.
    pub fn enter_site(&self, site: &'static Location<'static>) -> impl Drop {
        struct Restore<'a>(&'a Core, Option<&'static Location<'static>>);
        impl Drop for Restore<'_> {
            fn drop(&mut self) {
                self.0.site.set(self.1);
            }
        }
        Restore(self, self.site.replace(Some(site)))
    }

    /// A list for an op's attributes.
    #[inline]
    pub fn collect<T: Copy>(&self, items: impl ExactSizeIterator<Item = T>) -> &[T] {
        self.arena.collect(items)
    }

    /// The contiguous layout of a shape that the op with this name makes.
    #[inline]
    #[track_caller]
    pub fn dense(&self, op: &str, shape: &[usize]) -> &Layout<'_> {
        self.arena.dense(op, shape)
    }

    /// `inputs` must be in the arena.
    #[inline(always)]
    #[track_caller]
    fn append<'t>(&'t self, op: Op<'t>, inputs: &'t [Tensor<'t>], value: Value<'t>, marks: Marks) -> Tensor<'t> {
        let (id, Marks { result, tracking, is_reordered }) = (self.count.get(), marks);
        assert!(id < u32::MAX - 1, "a tape holds at most 2^32 nodes");
        let (site, previous) = (self.site.get().unwrap_or(Location::caller()), self.last());
        let node = Node {
            value,
            core: self,
            op,
            inputs,
            site,
            previous,
            id,
            result,
            tracking,
            is_stand_in: false,
            is_reordered,
        };
        let node = Tensor::at(self.arena.alloc(node));
        self.count.set(id + 1);
        self.last.set(Some(node.link()));
        probe::tell(|| Event::Recorded(node));
        node
    }

    /// Checks that `inputs` are on this tape, and says whether any depends on a variable.
    #[inline(always)]
    #[track_caller]
    fn check_inputs(&self, op: impl Fn() -> &'static str, inputs: &[Tensor<'_>]) -> bool {
        if !inputs.iter().all(|input| ptr::eq(input.core(), self)) {
            mixed_tapes(op());
        }
        inputs.iter().any(|input| input.node().tracked())
    }

    /// Runs a primitive that the device has, and records it. Returns its first result.
    #[track_caller]
    pub fn apply<'t>(&'t self, prim: Prim<'t>, inputs: &[Tensor<'t>]) -> Tensor<'t> {
        match prim {
            Prim::View(view) => self.view(view, inputs),
            _ => match prim.results() {
                1 => self.apply_with_results::<1>(prim, inputs),
                2 => self.apply_with_results::<2>(prim, inputs),
                3 => self.apply_with_results::<3>(prim, inputs),
                _ => self.apply_with_results::<4>(prim, inputs),
            },
        }
    }

    /// [`apply`](Self::apply) for a caller that knows the primitive, which then costs no dispatch.
    #[inline(always)]
    #[track_caller]
    pub fn apply_with_results<'t, const N: usize>(&'t self, prim: Prim<'t>, inputs: &[Tensor<'t>]) -> Tensor<'t> {
        let tracked = self.check_inputs(
            #[inline(always)]
            || self.arena.alloc(prim).name(0),
            inputs,
        );
        let mut kinds = [prim.result(0, values(inputs), &self.arena); N];
        for (result, kind) in kinds.iter_mut().enumerate().skip(1) {
            *kind = prim.result(result, values(inputs), &self.arena);
        }
        let (results, inputs) = (self.compute(&prim, values(inputs), kinds), self.arena.copy(inputs));
        let marks = |result: usize| Marks {
            result: result as u8,
            tracking: derived_if(tracked && kinds[result].1.is_numeric() && prim.is_differentiable(result)),
            is_reordered: !kinds[result].0.contiguous,
        };
        for result in (1..N).rev() {
            self.append(Op::Prim(prim), inputs, results[result], marks(result));
        }
        self.append(Op::Prim(prim), inputs, results[0], marks(0))
    }

    /// [`apply`](Self::apply) for a row with a real result, on inputs that the tape [takes as numbers](Self::takes_numbers).
    #[inline(always)]
    #[track_caller]
    pub fn apply_to_numbers<'t, const N: usize>(&'t self, row: &'static Functors, x: [Tensor<'t>; N]) -> Tensor<'t> {
        let (dtype, fast) = (x[0].dtype(), self.context.get().fast_math);
        let marks = Marks { tracking: derived_if(self.check_inputs(|| row.name, &x)), ..Marks::default() };
        let (value, out) = self.unfilled(Layout::SCALAR, dtype);
        self.run_on_numbers(&row.forward, fast, x.map(|x| x.node().value), out);
        self.append(Op::Prim(Prim::Map(Map { row, dtype, fast, is_test: false })), self.arena.alloc(x), value, marks)
    }

    #[inline(always)]
    #[track_caller]
    pub fn view<'t>(&'t self, view: &'t ViewOp<'t>, inputs: &[Tensor<'t>]) -> Tensor<'t> {
        let (op, source) = (Op::Prim(Prim::View(view)), inputs[inputs.len() - 1].node());
        self.check_inputs(move || Prim::View(view).name(0), inputs);
        let value = match *view {
            ViewOp::Window(_, window) if source.value.is_deferred() => {
                self.program.borrow().settled(source.value.part(window, &self.arena))
            }
            ViewOp::Window(_, window) => source.value.part(window, &self.arena),
            ViewOp::Broadcast(shape) => source.value.broadcast(shape, &self.arena),
            ViewOp::Alias(_) => source.value,
        };
        let tracking = match view {
            ViewOp::Alias(Alias::Detach | Alias::Update) => Tracking::Constant,
            ViewOp::Alias(Alias::Var) if !source.tracked() => {
                self.note_variable(&value);
                Tracking::Variable
            }
            _ => derived_if(inputs[0].node().tracked()),
        };
        let is_reordered = source.is_reordered || matches!(view, ViewOp::Alias(Alias::Reordered));
        self.append(op, self.arena.copy(inputs), value, Marks { result: 0, tracking, is_reordered })
    }

    /// Records an op that runs a user's code, and whose result is `value`.
    #[track_caller]
    pub fn record_host<'t>(
        &'t self,
        host: &'t Host,
        inputs: &[Tensor<'t>],
        value: Value<'t>,
        tracked: bool,
    ) -> Tensor<'t> {
        self.check_inputs(|| host.name, inputs);
        self.append(
            Op::Host(host),
            self.arena.copy(inputs),
            value,
            Marks { tracking: derived_if(tracked), ..Marks::default() },
        )
    }

    /// An input of the computation.
    #[inline(always)]
    #[track_caller]
    pub fn leaf<'t>(&'t self, leaf: Leaf, value: Value<'t>, tracked: bool) -> Tensor<'t> {
        #[cold]
        #[track_caller]
        fn widened<'t>(core: &'t Core, leaf: Leaf, value: &Value<'t>, marks: Marks) -> Tensor<'t> {
            core.append(Op::Leaf(leaf), &[], core.copy_of(*value, core.held(value.dtype())), marks)
        }
        let marks =
            Marks { tracking: if tracked { Tracking::Variable } else { Tracking::Constant }, ..Marks::default() };
        match self.held(value.dtype()) == value.dtype() {
            true => self.append(Op::Leaf(leaf), &[], value, marks),
            false => widened(self, leaf, self.arena.alloc(value), marks),
        }
    }

    /// Whether any variable is not a parameter.
    pub fn has_variables(&self) -> bool {
        self.largest_variable.get().is_some()
    }

    #[inline]
    fn note_variable(&self, value: &Value<'_>) {
        let gradient = value.layout().len * value.dtype().compute().size();
        self.largest_variable.set(self.largest_variable.get().max(Some(gradient)));
    }

    /// An input that has a gradient and is not a parameter.
    #[track_caller]
    pub fn variable<'t>(&'t self, value: Value<'t>) -> Tensor<'t> {
        self.note_variable(&value);
        self.leaf(Leaf::Var, value, true)
    }

    /// A node with no inputs and no gradient, which keeps the type of `value` even on a widened tape.
    #[inline]
    #[track_caller]
    pub fn untracked<'t>(&'t self, leaf: Leaf, value: Value<'t>) -> Tensor<'t> {
        let is_reordered = leaf == Leaf::Gradient && !value.layout().contiguous;
        self.append(Op::Leaf(leaf), &[], value, Marks { is_reordered, ..Marks::default() })
    }

    #[inline]
    #[track_caller]
    pub fn constant<'t>(&'t self, value: Value<'t>) -> Tensor<'t> {
        self.untracked(Leaf::Constant, value)
    }

    /// A constant that shares the value of another tape's node. A literal stays one, and so widens no result.
    #[track_caller]
    pub fn constant_like<'t>(&'t self, x: Tensor<'t>) -> Tensor<'t> {
        let is_literal = matches!(x.node().op, Op::Leaf(Leaf::Number));
        // A sweep's scratch tape shares its program, and can leave the value put off.
        let is_known = Rc::ptr_eq(&self.program, &x.core().program);
        let value = if is_known { x.node().value } else { x.core().resolved(x.node().value) };
        self.untracked(if is_literal { Leaf::Number } else { Leaf::Constant }, value)
    }

    /// A number in an expression, held in `dtype`.
    #[track_caller]
    pub fn literal(&self, number: Complex64, dtype: DType) -> Tensor<'_> {
        self.untracked(Leaf::Number, self.filled(Layout::SCALAR, number, dtype))
    }

    /// A constant that is one number throughout.
    #[track_caller]
    pub fn full(&self, shape: &[usize], number: Complex64, dtype: DType) -> Tensor<'_> {
        self.constant(self.filled(self.dense("a constant", shape), number, dtype))
    }

    #[inline]
    #[track_caller]
    fn filled<'t>(&'t self, layout: &'t Layout<'t>, number: Complex64, dtype: DType) -> Value<'t> {
        with_stored!(dtype, T => self.upload_as(View::of(&[T::narrow(number)], Layout::SCALAR), layout, dtype))
    }

    /// A constant of zeros.
    #[track_caller]
    pub fn zeros(&self, shape: &[usize], dtype: DType) -> Tensor<'_> {
        self.full(shape, Complex64::ZERO, dtype)
    }

    /// Lists a node with the op and the value of one of a tape around this. It stands for the parameter `key`, if that
    /// is given. A constant needs no inputs.
    pub fn mirror<'t>(&'t self, original: Tensor<'t>, inputs: &[Tensor<'t>], key: Option<Key>) -> Tensor<'t> {
        let Node { op, value, site, result, tracking, is_reordered, .. } = *original.node();
        let op = if inputs.is_empty() && !matches!(op, Op::Leaf(_)) { Op::Leaf(Leaf::Constant) } else { op };
        let marks = Marks { result: if inputs.is_empty() { 0 } else { result }, tracking, is_reordered };
        let value = original.core().resolved(value);
        let node = self.at_site(site, || self.append(op, self.arena.copy(inputs), value, marks));
        key.inspect(|&key| self.bindings.borrow_mut().set_leaf(key, node.link()));
        node
    }

    /// A node of this tape that is not on its list, and has the op and the value of another tape's.
    #[inline(always)]
    pub(super) fn stand_in<'t>(&'t self, original: Tensor<'t>, inputs: &'t [Tensor<'t>]) -> Tensor<'t> {
        let (node, previous) = (*original.node(), Some(original));
        Tensor::at(self.arena.alloc(Node {
            core: self,
            inputs,
            previous,
            tracking: Tracking::Constant,
            is_stand_in: true,
            ..node
        }))
    }

    /// A constant of this tape that is not on its list.
    #[inline(always)]
    pub(super) fn unlisted<'t>(&'t self, value: Value<'t>) -> Tensor<'t> {
        Tensor::at(self.arena.alloc(Node {
            value,
            core: self,
            op: Op::Leaf(Leaf::Gradient),
            inputs: &[],
            site: Location::caller(),
            previous: None,
            id: 0,
            result: 0,
            tracking: Tracking::Constant,
            is_stand_in: false,
            is_reordered: true,
        }))
    }

    /// Whether a careful sweep is recording, so that a product must let a strong zero cancel what is not finite.
    pub fn is_careful(&self) -> bool {
        self.is_careful.get()
    }

    /// Runs `work` as if no careful sweep were recording.
    pub fn without_care<R>(&self, work: impl FnOnce() -> R) -> R {
        // After a panic the sweep restores it.
        let (before, result) = (self.is_careful.replace(false), work());
        self.is_careful.set(before);
        result
    }

    /// What has been [noted](Self::set_note) of a node.
    pub fn note<'t>(&'t self, node: Tensor<'t>) -> Option<Option<Tensor<'t>>> {
        Some(self.extras.borrow().as_ref()?.notes.get(&node.link())?.map(|note| self.follow(note)))
    }

    /// Keeps another node of this tape, or none, beside a node.
    pub fn set_note<'t>(&'t self, node: Tensor<'t>, note: Option<Tensor<'t>>) {
        self.extras.borrow_mut().get_or_insert_default().notes.insert(node.link(), note.map(Tensor::link));
    }
}

/// The small fields of a [`Node`].
#[derive(Clone, Copy, Default)]
struct Marks {
    result: u8,
    tracking: Tracking,
    is_reordered: bool,
}

#[inline(always)]
fn derived_if(tracked: bool) -> Tracking {
    if tracked { Tracking::Derived } else { Tracking::Constant }
}

#[cold]
#[track_caller]
pub fn mixed_tapes(op: &str) -> ! {
    panic!(
        "{op} of variables from different tapes: bring one over with `tape.constant(x)` or `tape.var(x)`, which also \
         moves it between devices"
    )
}
