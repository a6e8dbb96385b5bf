//! Elementwise primitives as one list of steps on the numbers of one element.

use std::collections::HashMap;

use smallvec::{SmallVec, smallvec};

use super::function::Function;
use crate::device::gpu::runtime::Tensor;
use crate::num::DType;
use crate::prim::{Fused, Prim, Settings, StepOp, Value};
use crate::rules::{Add, Cos, Rule, Sin};

/// A tensor that a primitive reads or writes.
#[derive(Clone)]
pub struct Stream {
    pub tensor: Tensor,
    /// Whether it has no memory, so that its block is only a name.
    is_local: bool,
}

impl From<Tensor> for Stream {
    fn from(tensor: Tensor) -> Self {
        Self { tensor, is_local: false }
    }
}

impl Stream {
    pub fn of(value: &Value<'_>, accumulates: bool) -> Self {
        Self { tensor: Tensor::of(value).accumulating(accumulates), is_local: value.is_local() }
    }

    /// Indexed by the positions in memory of `over`, which it broadcasts to.
    fn along(&self, over: &Tensor) -> Self {
        let (own, layout) = (&self.tensor, over.layout());
        let tensor = match layout.contiguous {
            true if own.len() == layout.len => own.clone(),
            true => own.broadcast(&over.shape),
            false => own.broadcast(&over.shape).permuted(&layout.memory_order()),
        };
        Self { tensor: tensor.accumulating(false), ..*self }
    }
}

/// The position of the step that gives a number.
pub type Register = usize;

#[derive(Clone, Copy, PartialEq, Hash)]
pub enum Action {
    /// The element of a product that has just been computed.
    Product,
    /// From the operand with this number.
    Load(usize),
    Call(Function),
    /// What storing in this type and loading again would give.
    Round(DType),
    Store(usize),
    /// Clears the one mask of an operand unless the number is finite.
    Test(usize),
}

#[derive(Clone, Hash)]
pub struct Step {
    pub action: Action,
    pub inputs: SmallVec<[Register; 5]>,
    /// Of the number that it gives or stores.
    pub is_complex: bool,
}

pub struct Operand {
    pub stream: Stream,
    /// What it holds by now, if that has been loaded or computed.
    holds: Option<Register>,
    /// The last step that stores to it.
    stored: Option<usize>,
}

#[derive(Default)]
pub struct Program {
    pub steps: Vec<Step>,
    pub operands: Vec<Operand>,
    /// The operands in each block, or with each local name.
    by_block: HashMap<(usize, bool), SmallVec<[usize; 2]>>,
    /// How many elements it runs over.
    pub len: usize,
}

impl Program {
    fn step(&mut self, action: Action, inputs: SmallVec<[Register; 5]>, is_complex: bool) -> Register {
        self.steps.push(Step { action, inputs, is_complex });
        self.steps.len() - 1
    }

    fn operand(&mut self, stream: Stream) -> usize {
        let neighbours = self.by_block.entry((stream.tensor.block(), stream.is_local)).or_default();
        // Looking further back would only save a load, since what is written fills its block.
        let known = neighbours.iter().rev().take(16).find(|&&i| self.operands[i].stream.tensor.is_same(&stream.tensor));
        known.copied().unwrap_or_else(|| {
            neighbours.push(self.operands.len());
            self.operands.push(Operand { stream, holds: None, stored: None });
            self.operands.len() - 1
        })
    }

    fn read(&mut self, stream: &Stream, over: &Tensor) -> Register {
        let operand = self.operand(stream.along(over));
        let register = self.operands[operand].holds.unwrap_or_else(|| {
            assert!(!stream.is_local, "a link has computed it");
            self.step(Action::Load(operand), smallvec![], stream.tensor.dtype.is_complex())
        });
        *self.operands[operand].holds.insert(register)
    }

    fn call(&mut self, function: Function, mut input: impl FnMut(&mut Self, usize) -> Register) -> Register {
        let inputs = function.parameters().map(|i| input(self, i)).collect();
        self.step(Action::Call(function), inputs, function.is_complex())
    }

    fn round(&mut self, number: Register, dtype: DType) -> Register {
        match dtype == dtype.compute() && dtype.is_complex() == self.steps[number].is_complex {
            true => number,
            false => self.step(Action::Round(dtype), smallvec![number], dtype.is_complex()),
        }
    }

    /// Adds as the CPU does: in the type that `dtype` computes in, rounding the result.
    fn add(&mut self, pair: [Register; 2], dtype: DType) -> Register {
        let sum = self.call(Function::of(&Add::functors().forward, dtype, false), |_, i| pair[i]);
        self.round(sum, dtype)
    }

    /// Stores a number, or adds it, as `out` says.
    fn put(&mut self, number: Register, out: &Stream) {
        let sum = out.tensor.accumulates.then(|| {
            let old = self.read(out, &out.tensor);
            self.add([old, number], out.tensor.dtype)
        });
        self.overwrite(sum.unwrap_or(number), out);
    }

    fn overwrite(&mut self, number: Register, out: &Stream) {
        let (operand, number) = (self.operand(out.along(&out.tensor)), self.round(number, out.tensor.dtype));
        // A store rounds by itself.
        let stored = match self.steps[number].action {
            Action::Round(dtype) if dtype == out.tensor.dtype && dtype.is_half() => self.steps[number].inputs[0],
            _ => number,
        };
        let is_complex = out.tensor.dtype.is_complex();
        self.operands[operand].stored =
            (!out.is_local).then(|| self.step(Action::Store(operand), smallvec![stored], is_complex));
        (self.operands[operand].holds, self.len) = (Some(number), out.tensor.len());
    }

    /// Starts with the elements of a product.
    pub fn after_product(out: &Stream) -> Self {
        let mut program = Self::default();
        let element = program.step(Action::Product, smallvec![], out.tensor.dtype.is_complex());
        program.put(element, out);
        program
    }

    /// Appends an elementwise primitive.
    pub fn push(&mut self, prim: &Prim<'_>, inputs: &[Stream], outs: &[Option<Stream>]) {
        let out = outs.iter().flatten().next().expect("a result is wanted");
        let (dtype, read) = (out.tensor.dtype, |program: &mut Self, i: usize| program.read(&inputs[i], &out.tensor));
        let result = match *prim {
            Prim::Map(map) => self.call(Function::of_map(map), read),
            Prim::Fused(Fused::MapPullback(map)) => {
                self.call(Function::of(&map.row.backward[usize::from(map.which)], map.dtype, map.fast), read)
            }
            Prim::Convert(_) => read(self, 0),
            Prim::Assemble(_) => {
                // Each part is added in turn to what is there.
                let mut terms = out.tensor.accumulates.then_some(out).into_iter().chain(inputs);
                let mut sum = self.read(terms.next().expect("it has a part"), &out.tensor);
                for term in terms {
                    let next = self.read(term, &out.tensor);
                    sum = self.add([sum, next], dtype);
                }
                return self.overwrite(sum, out);
            }
            Prim::Fused(Fused::AllFinite) => {
                let (number, mask) = (self.read(&inputs[0], &inputs[0].tensor), self.operand(out.clone()));
                self.step(Action::Test(mask), smallvec![number], self.steps[number].is_complex);
                return self.len = inputs[0].tensor.len();
            }
            Prim::Fused(Fused::SinCos) => {
                let functions = [Cos::functors(), Sin::functors()].map(|row| Function::of(&row.forward, dtype, false));
                return self.several(&functions, inputs, outs);
            }
            Prim::Fused(Fused::Step(StepOp::Update(update))) => {
                let settings = (0..Settings::LEN).map(|i| inputs[0].tensor.strided(i as isize, &[], &[]).into());
                // Tensors that are changed in place are not among the inputs.
                let in_place = outs.iter().flatten().filter(|_| inputs.len() == 2);
                let inputs = Vec::from_iter(settings.chain(inputs[1..].iter().chain(in_place).cloned()));
                let functions = Vec::from_iter((0..outs.len() as u8).map(|which| Function::Update(update, which)));
                return self.several(&functions, &inputs, outs);
            }
            _ => unreachable!("{} is not elementwise", prim.name(0)),
        };
        self.put(result, out);
    }

    /// Computes every result that is wanted before it stores any.
    fn several(&mut self, functions: &[Function], inputs: &[Stream], outs: &[Option<Stream>]) {
        let wanted = functions.iter().zip(outs).filter_map(|(&function, out)| Some((function, out.as_ref()?)));
        let results = Vec::from_iter(
            wanted
                .map(|(function, out)| (self.call(function, |program, i| program.read(&inputs[i], &out.tensor)), out)),
        );
        results.into_iter().for_each(|(result, out)| self.put(result, out));
    }

    /// For each step, the last one that needs it, which for a store or a test is itself. The rest need not run.
    pub fn last_uses(&self) -> Vec<Option<usize>> {
        let mut last = vec![None; self.steps.len()];
        for (position, step) in self.steps.iter().enumerate().rev() {
            match step.action {
                Action::Store(operand) if self.operands[operand].stored != Some(position) => {}
                Action::Product | Action::Store(_) | Action::Test(_) => _ = last[position].get_or_insert(position),
                _ => {}
            }
            if last[position].is_some() {
                step.inputs.iter().for_each(|&input| _ = last[input].get_or_insert(position));
            }
        }
        last
    }
}
