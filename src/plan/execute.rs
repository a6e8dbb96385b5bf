//! Runs a primitive now or puts it off, and runs what has been put off.

#![expect(unsafe_code)]

use std::mem::{take, transmute};
use std::time::Instant;

use smallvec::SmallVec;

use super::cache::Plan;
use super::lessons::Lessons;
use super::outline::Work;
use super::program::{Access, Instruction, Lifetime, Origin, Program, Selection, out_of_memory};
use super::storage::{Home, Run};
use super::watch::{self, PlanStep, PlannedOp, Ran};
use crate::device::BadIndex;
use crate::device::cpu::map::index::check_indices;
use crate::device::cpu::{self, Call, Stream, View};
use crate::memory::Buffer;
use crate::prim::{Handle, Out, Prim, Value};

/// After this many small ops in a row, what they wait for is run, since each costs more to put off than to run.
const PATIENCE: usize = 64;

impl Program {
    /// Whether to put off an op on these inputs, whose largest result has this many bytes.
    #[track_caller]
    pub fn puts_off(&mut self, bytes: usize, inputs: &[&Value<'_>], outs: &[Option<Out<'_>>]) -> bool {
        if bytes >= self.threshold {
            self.small_ops = 0;
            return true;
        }
        let is_ready = self.is_ready(inputs, outs);
        self.small_ops += usize::from(!is_ready || self.has_sweep_waiting());
        if self.small_ops <= PATIENCE {
            return !is_ready;
        }
        inputs.iter().for_each(|input| self.want(input));
        self.flush();
        false
    }

    fn is_ready(&self, inputs: &[&Value<'_>], outs: &[Option<Out<'_>>]) -> bool {
        inputs.iter().all(|input| self.can_read(input)) && outs.iter().flatten().all(|out| self.can_write(out))
    }

    /// Runs a primitive, now or later. It can be later only if all its results lie in this program's buffers.
    ///
    /// # Errors
    /// If an input of indices has one that is out of range.
    ///
    /// # Safety
    /// All values must be the CPU's or this program's. If it can be later, all that the arguments point at must last
    /// unchanged until a sweep's instructions are dropped or, for a [`Lifetime::Value`], until the program is recycled.
    #[track_caller]
    pub unsafe fn submit(
        &mut self,
        prim: Prim<'_>,
        inputs: &[&Value<'_>],
        outs: &mut [Option<Out<'_>>],
        origin: Option<Origin>,
    ) -> Result<(), BadIndex> {
        let results = || outs.iter().flatten().map(Out::value);
        let lifetimes = results().map(|value| Some(self.buffers[self.number_of(value)?].lifetime));
        let is_later = match (lifetimes.reduce(|a, b| a.and(b)).flatten(), origin) {
            (Some(Lifetime::Value), Some(_)) => {
                // Values come first in the list, so it cannot take one while a sweep's instructions are on it.
                if self.has_sweep_waiting() {
                    self.flush();
                }
                true
            }
            (Some(_), Some(_)) => self.puts_off(results().map(Value::bytes).max().unwrap_or(0), inputs, outs),
            _ => false,
        };
        let (true, Some(origin)) = (is_later, origin) else { return self.run_now(&prim, inputs, outs) };
        for (input, bound) in prim.index_bounds(inputs) {
            // SAFETY: it is resolved.
            check_indices(unsafe { View::from_value(&self.resolve(*inputs[input])) }, bound)?;
        }
        // SAFETY: only lifetimes change, and the caller vouches for those.
        unsafe {
            let prim = transmute::<Prim<'_>, Prim<'static>>(prim);
            let inputs = transmute::<&[&Value<'_>], &[&Value<'static>]>(inputs);
            self.push(prim, inputs, transmute::<&[Option<Out<'_>>], &[Option<Out<'static>>]>(outs), origin);
        }
        Ok(())
    }

    #[track_caller]
    fn run_now(
        &mut self,
        prim: &Prim<'_>,
        inputs: &[&Value<'_>],
        outs: &mut [Option<Out<'_>>],
    ) -> Result<(), BadIndex> {
        if !self.is_ready(inputs, outs) {
            inputs.iter().for_each(|input| self.want(input));
            self.flush();
        }
        for out in outs.iter_mut().flatten() {
            let Some(number) = self.number_of(out.value()) else { continue };
            if self.buffers[number].address.is_none() {
                self.buffers[number].address = Some(self.allocate(number));
            }
            // SAFETY: it is the same result, in the memory that has been given to it.
            *out = unsafe { Out::new(self.located(*out.value()), out.accumulates()) };
        }
        let inputs: SmallVec<[_; 8]> = inputs.iter().map(|&&input| self.located(input)).collect();
        let inputs: SmallVec<[_; 8]> = inputs.iter().collect();
        // SAFETY: all now lie in host memory.
        cpu::run_any(prim, unsafe { Call::new(&inputs, outs) })
    }

    #[inline]
    fn located<'a>(&self, value: Value<'a>) -> Value<'a> {
        let Some(number) = self.number_of(&value) else { return value };
        // SAFETY: the memory is the buffer's for as long as the buffer can be named.
        unsafe { value.moved_to(self.buffers[number].address.expect("it has been computed")) }
    }

    /// The same value in host memory, where it stays.
    #[track_caller]
    pub fn resolve<'a>(&mut self, value: Value<'a>) -> Value<'a> {
        if !self.can_read(&value) {
            self.want(&value);
            self.flush();
        }
        self.located(value)
    }

    /// Runs a sweep's instructions, and computes the values that are [wanted](Self::want).
    #[track_caller]
    pub fn flush(&mut self) {
        self.small_ops = 0;
        if self.wanted.is_empty() && !self.has_sweep_waiting() {
            return;
        }
        assert!(!self.is_spoilt, "a sweep cannot go on after one of its elementwise functions has panicked");
        let mut selection = take(&mut self.selection);
        self.select(&mut selection);
        Lessons::with(|lessons| self.outline(&mut selection, lessons));
        let (plan, was_cached) = Plan::of(&selection.outline);
        self.find_memory(&mut selection, &plan);
        self.is_spoilt = self.has_sweep_waiting();
        let mut watched = watch::is_watched().then(Vec::new);
        for (ops, &run) in plan.order.steps().zip(&plan.storage.runs) {
            let start = watched.is_some().then(Instant::now);
            self.instruction(&selection, ops[0]).isa.run(|| self.run_step(ops, run, &mut selection, &plan));
            if let (Some(steps), Some(start)) = (&mut watched, start) {
                let time = start.elapsed();
                steps.push(PlanStep { time, ops: ops.iter().map(|&op| self.describe(&selection, op)).collect() });
            }
        }
        if let Some(steps) = watched {
            watch::tell(Ran { steps, was_cached, memory: self.lasting + plan.storage.pools.iter().sum::<usize>() });
        }
        self.commit(&selection);
        self.selection = selection;
    }

    #[inline]
    fn instruction(&self, selection: &Selection, op: u32) -> &Instruction {
        &self.instructions[selection.instructions[op as usize] as usize]
    }

    fn describe(&self, selection: &Selection, op: u32) -> PlannedOp {
        let Instruction { prim, site, runs, .. } = *self.instruction(selection, op);
        let is_backward = selection.instructions[op as usize] as usize >= self.recipes;
        PlannedOp { name: prim.name(0), site, is_backward, is_repeat: runs > 0 }
    }

    #[track_caller]
    fn find_memory(&mut self, selection: &mut Selection, plan: &Plan) {
        for (memory, &bytes) in self.memory.iter_mut().zip(&plan.storage.pools) {
            memory.pool_used = memory.pool_used.max(bytes);
            if memory.pool.bytes() < bytes {
                // With room to grow, since shapes that grow a little each time would otherwise get new pages each time.
                let ample = bytes.max(take(&mut memory.pool).bytes() / 2 * 3);
                let Some(pool) = Buffer::try_zeroed(ample).or_else(|| Buffer::try_zeroed(bytes)) else {
                    out_of_memory(bytes)
                };
                memory.pool = pool;
            }
        }
        let pools = self.memory.each_mut().map(|memory| memory.pool.data_mut());
        for ((local, need), &home) in
            selection.locals.iter_mut().zip(&selection.outline.buffers).zip(&plan.storage.homes)
        {
            local.address = match (home, local.address, local.buffer) {
                (Home::Pool(offset), ..) => Some(Handle(pools[usize::from(need.is_mask)].wrapping_add(offset))),
                (Home::Own, None, Some(number)) => Some(self.allocate(number)),
                (_, address, _) => address,
            };
        }
    }

    fn run_step(&self, ops: &[u32], run: Run, selection: &mut Selection, plan: &Plan) {
        let Selection { instructions, locals, outline, chain, .. } = selection;
        chain.begin(run.width);
        for &op in ops {
            let instruction = &self.instructions[instructions[op as usize] as usize];
            let mut uses = outline.uses_of(op).iter().map(|used| used.buffer as usize);
            let operands = self.operands[instruction.operands.clone()].iter().map(|operand| {
                let Some(local) = operand.buffer().and_then(|_| uses.next()) else {
                    return (operand.value, None, operand.access);
                };
                match (plan.storage.homes[local], locals[local].address) {
                    (Home::Block(offset), _) => (operand.value, Some(offset), operand.access),
                    (_, address) => {
                        // SAFETY: the plan gives it this memory alone, or shares it element by element in a chain.
                        let value = unsafe { operand.value.moved_to(address.expect("it has memory")) };
                        (value, None, operand.access)
                    }
                }
            });
            if run.is_chain {
                let mut adds = false;
                let streams = operands.map(|(value, block, access)| {
                    adds = access == Access::Add;
                    Stream::new(value, block)
                });
                let streams: SmallVec<[_; 6]> = streams.collect();
                chain.push(&instruction.prim, &streams, adds);
                continue;
            }
            let (mut inputs, mut outs) = (SmallVec::<[_; 10]>::new(), SmallVec::<[_; 6]>::new());
            for (value, _, access) in operands {
                match access {
                    Access::Read => inputs.push(value),
                    Access::Absent => outs.push(None),
                    // SAFETY: it was an `Out`, and no other instruction is running.
                    _ => outs.push(Some(unsafe { Out::new(value, access == Access::Add) })),
                }
            }
            let inputs: SmallVec<[_; 10]> = inputs.iter().collect();
            // SAFETY: all lie in host memory.
            cpu::run_any(&instruction.prim, unsafe { Call::new(&inputs, &mut outs) })
                .expect("its indices were checked");
        }
        if let (true, Work::Elementwise { len, .. }) = (run.is_chain, outline.work(ops[0])) {
            // SAFETY: the links have this length, and share memory only element by element.
            unsafe { chain.run(len) };
        }
    }
}
