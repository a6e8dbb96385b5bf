//! Runs a primitive now or puts it off, and runs what has been put off.

#![expect(unsafe_code)]

use std::mem::{take, transmute};
use std::sync::Arc;
use std::time::Instant;

use smallvec::SmallVec;

use super::cache::Plan;
use super::lessons::Lessons;
use super::program::{Access, Instruction, Lifetime, Origin, Program, Selection, out_of_memory};
use super::storage::{Home, Run};
use super::watch::{self, PlanStep, PlannedOp, Ran};
use crate::device::cpu::map::index::check_indices;
use crate::device::cpu::{self, Call, Stream, View};
use crate::device::{Allocation, Backend, BadIndex, Link};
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
    /// All values must be its device's or its own. If it can be later, all that the arguments point at must last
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
        for (input, bound) in prim.index_bounds(inputs) {
            let indices = self.resolve(*inputs[input]);
            match self.device.backend() {
                Some(backend) => backend.check_indices(&indices, bound)?,
                // SAFETY: it is resolved.
                None => _ = check_indices(unsafe { View::from_value(&indices) }, bound)?,
            }
        }
        let (true, Some(origin)) = (is_later, origin) else {
            self.run_now(&prim, inputs, outs);
            return Ok(());
        };
        // SAFETY: only lifetimes change, and the caller vouches for those.
        unsafe {
            let prim = transmute::<Prim<'_>, Prim<'static>>(prim);
            let inputs = transmute::<&[&Value<'_>], &[&Value<'static>]>(inputs);
            self.push(prim, inputs, transmute::<&[Option<Out<'_>>], &[Option<Out<'static>>]>(outs), origin);
        }
        Ok(())
    }

    #[track_caller]
    fn run_now(&mut self, prim: &Prim<'_>, inputs: &[&Value<'_>], outs: &mut [Option<Out<'_>>]) {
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
        self.run_located(prim, &inputs, outs);
    }

    /// Runs a primitive whose values all have their memory, and whose indices have been checked.
    fn run_located(&self, prim: &Prim<'_>, inputs: &[Value<'_>], outs: &mut [Option<Out<'_>>]) {
        let inputs: SmallVec<[_; 10]> = inputs.iter().collect();
        match self.device.backend() {
            Some(backend) => backend.run(prim, &inputs, outs),
            // SAFETY: all lie in host memory.
            None => cpu::run_any(prim, unsafe { Call::new(&inputs, outs) }).expect("its indices were checked"),
        }
    }

    #[inline]
    fn located<'a>(&self, value: Value<'a>) -> Value<'a> {
        let Some(number) = self.number_of(&value) else { return value };
        // SAFETY: the memory is the buffer's for as long as the buffer can be named.
        unsafe { value.moved_to(self.buffers[number].address.expect("it has been computed")) }
    }

    /// The same value in host memory if it is a node's and has been kept there, so that ops on it need not ask again.
    pub fn settled<'a>(&self, value: Value<'a>) -> Value<'a> {
        let is_kept = |number: usize| self.buffers[number].lifetime == Lifetime::Value && self.can_read(&value);
        if self.device.is_cpu() && self.number_of(&value).is_some_and(is_kept) { self.located(value) } else { value }
    }

    /// The same value in its device's memory, where it stays.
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
            match self.device.backend() {
                Some(backend) => self.send_step(backend, ops, run, &mut selection, &plan),
                None => self.instruction(&selection, ops[0]).isa.run(|| self.run_step(ops, run, &mut selection, &plan)),
            }
            if let (Some(steps), Some(start)) = (&mut watched, start) {
                self.device.wait();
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
        // Another device limits the size of a buffer, so there each gets its own while it is needed.
        let has_pools = self.device.is_cpu();
        selection.passing.resize_with(if has_pools { 0 } else { selection.locals.len() }, || None);
        for (memory, &bytes) in self.memory.iter_mut().zip(&plan.storage.pools).filter(|_| has_pools) {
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
                (Home::Pool(offset), ..) if has_pools => {
                    Some(Handle(pools[usize::from(need.is_mask)].wrapping_add(offset)))
                }
                (Home::Own, None, Some(number)) => Some(self.allocate(number)),
                (_, address, _) => address,
            };
        }
    }

    /// Each operand of an op in its memory or, if it has none, with its number among the locals.
    #[inline(always)]
    fn operands_of<'s>(
        &'s self,
        op: u32,
        selection: &'s Selection,
    ) -> impl Iterator<Item = (Value<'static>, Option<usize>, Access)> + 's {
        let mut uses = selection.outline.uses_of(op).iter().map(|used| used.buffer as usize);
        self.operands[self.instruction(selection, op).operands.clone()].iter().map(move |operand| {
            let local = operand.buffer().and_then(|_| uses.next());
            match local.and_then(|local| selection.locals[local].address) {
                // SAFETY: the plan gives it this memory alone, or shares it element by element in a chain.
                Some(address) => (unsafe { operand.value.moved_to(address) }, None, operand.access),
                None => (operand.value, local, operand.access),
            }
        })
    }

    fn run_alone(&self, op: u32, selection: &Selection) {
        let (mut inputs, mut outs) = (SmallVec::<[_; 10]>::new(), SmallVec::<[_; 6]>::new());
        for (value, _, access) in self.operands_of(op, selection) {
            match access {
                Access::Read => inputs.push(value),
                Access::Absent => outs.push(None),
                // SAFETY: it was an `Out`, and no other instruction is running.
                _ => outs.push(Some(unsafe { Out::new(value, access == Access::Add) })),
            }
        }
        self.run_located(&self.instruction(selection, op).prim, &inputs, &mut outs);
    }

    fn run_step(&self, ops: &[u32], run: Run, selection: &mut Selection, plan: &Plan) {
        let (true, Some((len, _))) = (run.is_chain, selection.outline.work(ops[0]).extent()) else {
            return self.run_alone(ops[0], selection);
        };
        let mut chain = take(&mut selection.chain);
        chain.begin(run.width);
        for &op in ops {
            let mut adds = false;
            let streams = self.operands_of(op, selection).map(|(value, local, access)| {
                adds = access == Access::Add;
                Stream::new(value, local.map(|local| plan.storage.block_of(local)))
            });
            let streams: SmallVec<[_; 6]> = streams.collect();
            chain.push(&self.instruction(selection, op).prim, &streams, adds);
        }
        // SAFETY: the links have this length, and share memory only element by element.
        unsafe { chain.run(len) };
        selection.chain = chain;
    }

    /// [`run_step`](Self::run_step) on another device.
    #[track_caller]
    fn send_step(&self, backend: &Arc<dyn Backend>, ops: &[u32], run: Run, selection: &mut Selection, plan: &Plan) {
        let used = |op: &u32| plan.outline.uses_of(*op).iter().map(|used| used.buffer as usize);
        for local in ops.iter().flat_map(used) {
            if let (Home::Pool(_), None) = (plan.storage.homes[local], selection.locals[local].address) {
                let bytes = plan.outline.buffers[local].bytes;
                let Some(allocation) = Allocation::new(backend, bytes) else { out_of_memory(bytes) };
                selection.locals[local].address = Some(selection.passing[local].insert(allocation).handle());
            }
        }
        if run.is_chain {
            let placed = |(value, local, access): (Value<'static>, Option<usize>, Access)| {
                (local.map_or(value, |local| value.made_local(local)), access)
            };
            let operands = ops.iter().flat_map(|&op| self.operands_of(op, selection)).map(placed);
            let (values, accesses): (Vec<_>, Vec<_>) = operands.unzip();
            let mut end = 0;
            let links = ops.iter().map(|&op| {
                let Instruction { prim, ref operands, .. } = *self.instruction(selection, op);
                end += operands.len();
                // SAFETY: it was an `Out`, and the chain's links use it one after another.
                let out = unsafe { Out::new(values[end - 1], accesses[end - 1] == Access::Add) };
                Link { prim, inputs: &values[end - operands.len()..end - 1], out }
            });
            backend.run_chain(&links.collect::<Vec<_>>());
        } else {
            self.run_alone(ops[0], selection);
        }
        for op in ops {
            used(op)
                .filter(|&local| plan.storage.last_ops[local] == *op)
                .for_each(|local| selection.passing[local] = None);
        }
    }
}
