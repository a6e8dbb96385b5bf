//! Records a function on one example, and applies what it recorded to many at once.

use std::collections::{HashMap, HashSet};
use std::ops::Range;

use crate::num::DType;
use crate::ops::{Mapped, apply_batched, callback_of, define, stack};
use crate::prim::{Pick, Prim, ViewOp};
use crate::rules::Mul;
use crate::tape::{Core, Indices, Leaf, Op, Tensor, values};

/// Records the results for the example with this number.
pub type Function<'a, 't> = &'a mut dyn FnMut(Indices<'t>) -> Vec<Tensor<'t>>;

/// Nodes are told apart by address, since the id of one that stands for another tape's means nothing.
pub fn address(x: Tensor<'_>) -> usize {
    std::ptr::from_ref(x.node()).addr()
}

/// What a function recorded for one example.
pub struct Trace<'t> {
    /// The number of that example.
    index: Tensor<'t>,
    start: usize,
    /// Those that depend on the example and that an output or a gradient needs, oldest first.
    nodes: Vec<Tensor<'t>>,
    outputs: Vec<Tensor<'t>>,
    gradients: Vec<Tensor<'t>>,
    /// The numbers of its draws, and by key which of those a seed is.
    draws: Range<u64>,
    seeds: HashMap<[usize; 2], u64>,
    /// How many users' pullbacks it recorded, each of which has a random stream.
    pullbacks: u64,
}

impl<'t> Trace<'t> {
    /// Calls `function` on example `start`, and forgets what it does to the tape's state. Gives `None` if what it did
    /// may not be what it would do for another example.
    #[track_caller]
    pub fn record(core: &'t Core, start: usize, function: Function<'_, 't>) -> Option<Self> {
        let (before, index, mut outputs) = (core.context(), core.tape().copy(start), Vec::new());
        core.as_at(core.moment(), || {
            let recording = core.trace(|| outputs = function(index))?;
            let after = core.context();
            let [old, new] = [before, after].map(|context| (context.stream, context.mode()));
            if old != new || core.updates().next().is_some() {
                return None;
            }
            let (draws, gradients) = (before.draws..after.draws, recording.gradients);
            let nodes = needed(recording.nodes, outputs.iter().chain(&gradients));
            let seeds: HashMap<_, _> = draws.clone().map(|draw| (core.key_of(draw), draw - draws.start)).collect();
            let is_foreign = |&y: &Tensor<'t>| key_of(y).is_some_and(|key| !seeds.contains_key(key));
            if nodes.iter().any(is_foreign) {
                return None;
            }
            let (index, pullbacks) = (index.erased(), after.pullbacks.saturating_sub(before.pullbacks));
            Some(Self { index, start, nodes, outputs, gradients, draws, seeds, pullbacks })
        })
    }

    /// About how much memory each example takes.
    pub fn bytes(&self) -> usize {
        let computed = self.nodes.iter().filter(|y| !matches!(y.prim(), Some(Prim::View(_))));
        computed.map(|y| y.len() * y.dtype().size()).sum()
    }

    /// The outputs for `size` examples from the traced one on. Gives `None` if a gradient that the function took is not
    /// finite for one of them, which then needs a careful sweep.
    #[track_caller]
    pub fn run(&self, size: usize) -> Option<Vec<Tensor<'t>>> {
        let core = self.index.core();
        let numbers = core.generate(&[size], DType::Index, |i| ((self.start + i) as f64).into());
        let mut batch = Batch { trace: self, size, known: HashMap::new() };
        batch.insert(self.index, numbers);
        batch.run(&self.nodes);
        let gradients = self.gradients.iter().filter_map(|&g| batch.known.get(&address(g))?.batch);
        let is_right = core.are_finite(values(&gradients.flat_map(witnesses).collect::<Vec<_>>()));
        let (Range { start, end }, done) = (&self.draws, if is_right { size as u64 } else { 0 });
        core.change_context(|context| {
            context.draws = start + done * (end - start);
            context.pullbacks += done * self.pullbacks;
        });
        is_right.then(|| {
            self.gradients.iter().for_each(|&g| core.rely_on(batch.with(g, Mapped::tensor)));
            self.outputs.iter().map(|&y| batch.with(y, Mapped::all)).collect()
        })
    }
}

fn key_of(y: Tensor<'_>) -> Option<&[usize]> {
    matches!(y.node().op, Op::Leaf(Leaf::Seed)).then(|| y.host().slice())
}

/// Those of `nodes` that `outputs` depend on. A primitive is run for its first result, which is listed last.
fn needed<'a, 't: 'a>(mut nodes: Vec<Tensor<'t>>, outputs: impl Iterator<Item = &'a Tensor<'t>>) -> Vec<Tensor<'t>> {
    let ids = |x: &Tensor<'t>| [x.node().id, x.node().id + u32::from(x.node().result)];
    let mut wanted: HashSet<_> = outputs.flat_map(ids).collect();
    for y in nodes.iter().rev() {
        if wanted.contains(&y.node().id) {
            wanted.extend(y.node().inputs.iter().flat_map(ids));
        }
    }
    nodes.retain(|y| wanted.contains(&y.node().id));
    nodes
}

/// If these are finite, a careful sweep would give the same gradient. A product of finite factors has no zero times
/// infinity in it, so a large one need not be read.
fn witnesses(gradient: Tensor<'_>) -> Vec<Tensor<'_>> {
    let inputs = gradient.node().inputs;
    let asks_inputs = match gradient.prim() {
        Some(Prim::View(ViewOp::Window(..)) | Prim::Convert(_)) => inputs[0].len() == gradient.len(),
        Some(Prim::Map(map)) if !map.is::<Mul, 2>() => false,
        Some(Prim::Map(_) | Prim::Matmul(_) | Prim::Conv(_)) => inputs[0].len() + inputs[1].len() < gradient.len(),
        _ => false,
    };
    if asks_inputs { inputs.iter().copied().flat_map(witnesses).collect() } else { vec![gradient] }
}

/// One run of a trace.
struct Batch<'a, 't> {
    trace: &'a Trace<'t>,
    size: usize,
    /// By address, the nodes that differ between the examples.
    known: HashMap<usize, Mapped<'t>>,
}

impl<'t> Batch<'_, 't> {
    fn insert(&mut self, y: Tensor<'t>, all: Tensor<'t>) {
        assert!(all.shape().split_first() == Some((&self.size, y.shape())), "the batch of `{}` fits it", y.name());
        self.known.insert(address(y), Mapped::new(y, Some(all), self.size));
    }

    fn with(&self, y: Tensor<'t>, form: fn(&Mapped<'t>) -> Tensor<'t>) -> Tensor<'t> {
        form(self.known.get(&address(y)).unwrap_or(&Mapped::new(y, None, self.size)))
    }

    #[track_caller]
    fn run(&mut self, nodes: &[Tensor<'t>]) {
        let mut later_results = Vec::new();
        for &y in nodes {
            let _site = y.core().enter_site(y.node().site);
            if let Some(key) = key_of(y) {
                // Each example draws after the one before it, as in a loop.
                let Range { start, end } = self.trace.draws;
                let draw = |i| y.core().seed_of(start + i * (end - start) + self.trace.seeds[key]);
                self.insert(y, stack(&(0..self.size as u64).map(draw).collect::<Vec<_>>(), 0));
            } else if !y.node().inputs.iter().any(|&x| self.known.contains_key(&address(x))) {
            } else if y.node().result > 0 {
                later_results.push(y);
            } else {
                let all = self.apply(y);
                self.insert(y, all);
                later_results.drain(..).for_each(|y| self.insert(y, all.result(y.node().result.into())));
            }
        }
    }

    #[track_caller]
    fn apply(&mut self, y: Tensor<'t>) -> Tensor<'t> {
        let (core, examples) = (y.core(), y.node().inputs);
        let shared: Vec<_> = examples.iter().map(|&x| Mapped::new(x, None, self.size)).collect();
        let inputs: Vec<_> = shared.iter().map(|x| self.known.get(&address(x.example)).unwrap_or(x)).collect();
        let Some(&prim) = y.prim() else { return callback_of(y).expect("it has inputs").batched(&inputs) };
        // The examples of an input are that input, and need no copy.
        let is_example = matches!(prim, Prim::Gather(Pick { axis: 0, each: false }))
            && address(examples[1]) == address(self.trace.index)
            && inputs[0].is_shared()
            && self.trace.start + self.size <= examples[0].shape()[0];
        if is_example {
            let is_all = examples[0].shape()[0] == self.size;
            return if is_all { examples[0] } else { examples[0].narrow(0, self.trace.start, self.size) };
        }
        if let Some(all) = apply_batched(prim, y, &inputs) {
            return all;
        }
        let Prim::Fused(fused) = prim else { unreachable!("every plain primitive has a rule") };
        let (first, defined) = (core.count(), define(fused, 0, examples));
        self.run(&needed(core.since(first), [defined].iter()));
        self.with(defined, Mapped::all)
    }
}
