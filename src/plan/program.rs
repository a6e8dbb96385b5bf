//! The instructions that a tape has put off, and the buffers that they name.

use std::cell::Cell;
use std::ops::Range;
use std::panic::Location;
use std::sync::Arc;
use std::sync::atomic::{AtomicU32, Ordering::Relaxed};

use super::lessons::mix;
use super::outline::{Outline, Work};
use crate::device::cpu::Chain;
use crate::device::{Allocation, Device};
use crate::memory::{self, FreeList, GUARDED, LINE, Region, Usage};
use crate::num::{DType, Isa};
use crate::prim::{Fused, Handle, Out, Prim, Value};
use crate::rules::{Functors, inputs_read};

thread_local! {
    /// A sanitizer could not tell apart the buffers in a pool.
    static THRESHOLD: Cell<usize> = const { Cell::new(if GUARDED { usize::MAX } else { 48 << 10 }) };
}

/// The bytes of the smallest result that is worth putting off. A smaller one stays in cache anyway.
#[inline]
pub fn threshold() -> usize {
    THRESHOLD.get()
}

/// Has the tapes that `work` makes put off results of at least this many bytes.
pub fn planning_from<R>(bytes: usize, work: impl FnOnce() -> R) -> R {
    struct Restore(usize);
    impl Drop for Restore {
        fn drop(&mut self) {
            THRESHOLD.set(self.0);
        }
    }
    let _restore = Restore(THRESHOLD.replace(bytes.max(1)));
    work()
}

#[derive(Clone, Copy, PartialEq)]
pub enum Lifetime {
    /// A node's value. One instruction writes it, and can write it again if it was dropped.
    Value,
    /// A sweep's, until it is [released](Program::release). Any number of instructions write it, each once.
    Temporary,
    /// A temporary that only instructions which have yet to run still need.
    Released,
}

/// Where an instruction comes from.
#[derive(Clone, Copy)]
pub struct Origin {
    pub site: &'static Location<'static>,
    pub is_training: bool,
}

#[derive(Clone, Copy)]
pub(super) struct Buffer {
    pub bytes: usize,
    pub is_mask: bool,
    pub lifetime: Lifetime,
    pub address: Option<Handle>,
    /// The last instruction that writes it, while that may have to run.
    pub writer: Option<u32>,
    /// How often it is named by instructions that have never run.
    pub waiting: u32,
    /// What to learn if it is needed after it has been dropped.
    pub lesson: Option<u64>,
    /// The last run that used it, and its number there.
    pub local: (u64, u32),
}

impl Buffer {
    #[inline]
    fn is_filled_by(&self, value: &Value<'_>) -> bool {
        value.offset() == 0 && value.bytes() == self.bytes
    }
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Access {
    Read,
    Write,
    Add,
    /// It is a result that is not wanted.
    Absent,
}

#[derive(Clone, Copy)]
pub(super) struct Operand {
    pub value: Value<'static>,
    pub access: Access,
    pub is_aligned: bool,
}

impl Operand {
    #[inline]
    pub fn buffer(&self) -> Option<usize> {
        (self.value.is_deferred() && self.access != Access::Absent).then(|| self.value.buffer().number())
    }
}

pub(super) struct Instruction {
    pub prim: Prim<'static>,
    /// The inputs, and then the results.
    pub operands: Range<usize>,
    pub work: Work,
    pub isa: Isa,
    pub site: &'static Location<'static>,
    /// The same for the instructions that one line of the user's gives, time after time.
    pub signature: u64,
    pub runs: u8,
    /// The last run that it was chosen for.
    pub chosen: u64,
}

/// A buffer, as one run sees it.
#[derive(Clone, Copy)]
pub(super) struct Local {
    /// It has none if it takes a second copy of a value that is there.
    pub buffer: Option<usize>,
    pub address: Option<Handle>,
    /// How often it is named by instructions that run now for the first time.
    pub served: u32,
    pub is_wanted: bool,
}

/// The lists of one run, which the next reuses.
#[derive(Default)]
pub(super) struct Selection {
    pub wanted: Vec<usize>,
    pub instructions: Vec<u32>,
    pub locals: Vec<Local>,
    pub outline: Outline,
    pub chain: Chain<'static>,
    /// On a device, the memory of each local that ends within the run, from its first use to its last.
    pub passing: Vec<Option<Allocation>>,
}

/// Memory for numbers, or for masks.
#[derive(Default)]
pub(super) struct Memory {
    lasting: Region<GUARDED>,
    free: FreeList<Handle>,
    /// What one run needs only while it lasts, and the most of that which a run of this tape has needed.
    pub pool: memory::Buffer,
    pub pool_used: usize,
}

/// The first instructions compute values, and stay so that they can do it again. The rest are a sweep's, and run once.
#[derive(Default)]
pub struct Program {
    /// What marks its values. It is 0 while there are none.
    id: u32,
    pub(super) threshold: usize,
    pub(super) buffers: Vec<Buffer>,
    vacant: Vec<usize>,
    pub(super) instructions: Vec<Instruction>,
    pub(super) operands: Vec<Operand>,
    /// How many instructions compute values.
    pub(super) recipes: usize,
    bytes_put_off: usize,
    /// The values that the next run must compute and keep.
    pub(super) wanted: Vec<usize>,
    /// How many small ops have come since a large one.
    pub(super) small_ops: usize,
    pub(super) runs: u64,
    /// Whether a sweep's instructions were cut short by a panic.
    pub(super) is_spoilt: bool,
    pub(super) device: Device,
    pub(super) memory: [Memory; 2],
    /// On a device, the memory of the buffers, by their numbers.
    allocations: Vec<Option<Arc<Allocation>>>,
    /// The bytes that have been taken for lasting buffers.
    pub(super) lasting: usize,
    /// The bytes that it held when it was last recycled.
    held: usize,
    pub(super) selection: Selection,
    /// What [`inputs_read`] has said.
    reads: Vec<((*const Functors, u8, DType), u8)>,
}

impl Program {
    /// What marks its values.
    #[inline]
    pub fn id(&self) -> u32 {
        self.id
    }

    /// The bytes of the values that have been put off.
    pub fn bytes_put_off(&self) -> usize {
        self.bytes_put_off
    }

    /// Readies it for a tape's first buffer.
    pub fn begin(&mut self, threshold: usize, device: &Device) {
        static BEGUN: AtomicU32 = AtomicU32::new(0);
        (self.id, self.threshold) = (BEGUN.fetch_add(1, Relaxed) | 1 << 31, threshold);
        self.device.clone_from(device);
    }

    /// A buffer that has no memory yet.
    pub fn buffer(&mut self, bytes: usize, dtype: DType, lifetime: Lifetime) -> Handle {
        let (address, writer, waiting, lesson, local) = Default::default();
        let buffer = Buffer { bytes, is_mask: dtype == DType::Bool, lifetime, address, writer, waiting, lesson, local };
        self.bytes_put_off = self.bytes_put_off.saturating_add(if lifetime == Lifetime::Value { bytes } else { 0 });
        let number = self.vacant.pop().unwrap_or(self.buffers.len());
        match self.buffers.get_mut(number) {
            Some(vacant) => *vacant = buffer,
            None => self.buffers.push(buffer),
        }
        Handle::from_number(number)
    }

    /// A temporary in the caller's memory, which must not be released.
    pub fn adopt(&mut self, value: &Value<'_>) -> Handle {
        let handle = self.buffer(value.bytes(), value.dtype(), Lifetime::Temporary);
        self.buffers[handle.number()].address = Some(value.buffer());
        handle
    }

    /// Says that no later instruction names a temporary. Returns whether it holds memory that an earlier one needs.
    pub fn release(&mut self, handle: Handle) -> bool {
        let buffer = &mut self.buffers[handle.number()];
        buffer.lifetime = Lifetime::Released;
        let is_held = buffer.waiting > 0 && buffer.address.is_some() && buffer.bytes >= self.threshold;
        self.vacate_if_done(handle.number());
        is_held
    }

    pub(super) fn vacate_if_done(&mut self, number: usize) {
        let buffer = &mut self.buffers[number];
        if buffer.lifetime == Lifetime::Released && buffer.waiting == 0 {
            match (buffer.address.take(), self.allocations.get_mut(number)) {
                (_, Some(allocation)) => *allocation = None,
                (Some(address), None) => self.memory[usize::from(buffer.is_mask)].free.give(address, buffer.bytes),
                (None, None) => {}
            }
            self.vacant.push(number);
        }
    }

    /// The buffer of a value that has been put off.
    #[inline]
    pub(super) fn number_of(&self, value: &Value<'_>) -> Option<usize> {
        assert!(!value.is_deferred() || value.program() == self.id, "a value has left its tape uncomputed");
        value.is_deferred().then(|| value.buffer().number())
    }

    /// Memory of its own for a buffer.
    #[track_caller]
    pub(super) fn allocate(&mut self, number: usize) -> Handle {
        let Buffer { bytes, is_mask, lifetime, .. } = self.buffers[number];
        if let Some(backend) = self.device.backend() {
            let Some(allocation) = Allocation::new(backend, bytes) else { out_of_memory(bytes) };
            self.lasting += bytes;
            self.allocations.resize(self.buffers.len(), None);
            return self.allocations[number].insert(Arc::new(allocation)).handle();
        }
        let memory = &mut self.memory[usize::from(is_mask)];
        let reused = if lifetime == Lifetime::Value { Err(bytes) } else { memory.free.take(bytes) };
        let size = match reused {
            Ok(address) => return address,
            Err(size) => size,
        };
        self.lasting += bytes;
        let Some(address) = memory.lasting.take(size, LINE) else { out_of_memory(bytes) };
        Handle(address)
    }

    /// The memory of a value that has been computed on a device, if the value is all of it.
    pub fn allocation_of(&self, value: &Value<'_>) -> Option<Arc<Allocation>> {
        let number = self.number_of(value).filter(|&number| self.buffers[number].is_filled_by(value))?;
        self.allocations.get(number)?.clone()
    }

    /// Whether a sweep's instructions have yet to run.
    #[inline]
    pub fn has_sweep_waiting(&self) -> bool {
        self.instructions.len() > self.recipes
    }

    /// Has the next run compute a value, and keep it.
    pub fn want(&mut self, value: &Value<'_>) {
        let is_missing = |&number: &usize| {
            self.buffers[number].lifetime == Lifetime::Value && self.buffers[number].address.is_none()
        };
        self.wanted.extend(self.number_of(value).filter(is_missing));
    }

    #[inline]
    pub(super) fn can_read(&self, value: &Value<'_>) -> bool {
        let is_ready = |buffer: &Buffer| buffer.address.is_some() && buffer.writer.is_none();
        self.number_of(value).is_none_or(|number| is_ready(&self.buffers[number]))
    }

    #[inline]
    pub(super) fn can_write(&self, out: &Out<'_>) -> bool {
        self.number_of(out.value()).is_none_or(|number| self.buffers[number].waiting == 0)
    }

    /// A bit for each input that a primitive reads, if it leaves some alone.
    fn inputs_read(&mut self, prim: &Prim<'_>) -> Option<u8> {
        let Prim::Fused(Fused::MapPullback(map)) = prim else { return None };
        let key = (std::ptr::from_ref(map.row), map.which, map.dtype);
        let known = self.reads.iter().find(|(own, _)| *own == key).map(|&(_, reads)| reads);
        Some(known.unwrap_or_else(|| {
            self.reads.push((key, inputs_read(map.row, map.which.into(), map.dtype)));
            self.reads[self.reads.len() - 1].1
        }))
    }

    /// Appends an instruction whose results all lie in its buffers.
    pub(super) fn push(
        &mut self,
        prim: Prim<'static>,
        inputs: &[&Value<'static>],
        outs: &[Option<Out<'static>>],
        origin: Origin,
    ) {
        let (start, index, isa) = (self.operands.len(), self.instructions.len() as u32, Isa::current());
        // The cotangent stands in for what a pullback does not read, which then need not be kept.
        let reads = self.inputs_read(&prim);
        let input =
            |i: usize| *inputs[if reads.is_some_and(|reads| reads >> i & 1 == 0) { inputs.len() - 1 } else { i }];
        let first = *outs.iter().flatten().next().expect("a result is wanted").value();
        let operand = |value, access| Operand { value, access, is_aligned: false };
        self.operands.extend((0..inputs.len()).map(|i| operand(input(i), Access::Read)));
        self.operands.extend(outs.iter().map(|out| match out {
            Some(out) => operand(*out.value(), if out.accumulates() { Access::Add } else { Access::Write }),
            None => operand(first, Access::Absent),
        }));
        let values = self.operands[start..].iter().map(|operand| &operand.value);
        let is_large = values.clone().any(|value| value.bytes() >= self.threshold);
        let is_product = matches!(prim, Prim::Matmul(_) | Prim::Conv(_) | Prim::Fused(Fused::Layer(_)));
        let is_sum = matches!(prim, Prim::Reduce(..));
        let over = match is_product {
            true => Some(first.layout()).filter(|own| own.contiguous && own.len > 0 && !self.device.is_cpu()),
            false if is_sum && !self.device.is_cpu() => None,
            false => Chain::extent(&prim, values.take(inputs.len()), &first),
        };
        let over = over.filter(|_| is_large && self.buffers[first.buffer().number()].is_filled_by(&first));
        for i in start..self.operands.len() {
            let Some(number) = self.number_of(&self.operands[i].value).and(self.operands[i].buffer()) else { continue };
            let (operand, buffer) = (&mut self.operands[i], &mut self.buffers[number]);
            operand.is_aligned = !(is_product && operand.access == Access::Read)
                && over.is_some_and(|over| buffer.is_filled_by(&operand.value) && operand.value.layout().lies_as(over));
            buffer.waiting += 1;
            if operand.access != Access::Read {
                buffer.writer = Some(index);
            }
        }
        let lanes = isa.lanes::<f32>() as u8;
        let work = match over {
            Some(over) if is_product => Work::Product { len: over.len, lanes },
            Some(over) if is_sum => Work::Sum { len: over.len, lanes },
            Some(over) => Work::Elementwise { len: over.len, lanes, in_place: Chain::is_one_pass(&prim) },
            None if is_large => Work::Large,
            None => Work::Small,
        };
        let place = std::ptr::from_ref(origin.site).addr() as u64 + u64::from(origin.is_training);
        let signature = mix(place, prim.name(0).as_ptr().addr() as u64);
        let operands = start..self.operands.len();
        self.instructions.push(Instruction {
            prim,
            operands,
            work,
            isa,
            site: origin.site,
            signature,
            runs: 0,
            chosen: 0,
        });
        self.recipes += usize::from(self.buffers[first.buffer().number()].lifetime == Lifetime::Value);
    }

    /// Forgets a sweep's instructions, which have run or must not, and the values that it wanted.
    pub fn drop_sweep(&mut self) {
        let start = self.instructions.get(self.recipes).map_or(self.operands.len(), |first| first.operands.start);
        for i in start..self.operands.len() {
            let Some(number) = self.operands[i].buffer() else { continue };
            let buffer = &mut self.buffers[number];
            buffer.waiting -= 1;
            buffer.writer = buffer.writer.filter(|_| buffer.lifetime == Lifetime::Value);
            self.vacate_if_done(number);
        }
        self.operands.truncate(start);
        self.instructions.truncate(self.recipes);
        self.wanted.clear();
        self.is_spoilt = false;
    }

    /// Empties it for another tape, and tells how its memory was used.
    #[inline]
    pub fn recycle(&mut self) -> Usage {
        let usage = if self.id == 0 { Usage { held: self.held, used: 0 } } else { self.clear() };
        self.held = usage.held;
        usage
    }

    fn clear(&mut self) -> Usage {
        let each = size_of::<Instruction>() + 3 * size_of::<Operand>() + size_of::<Buffer>();
        let lists = Usage { held: self.instructions.capacity() * each, used: self.instructions.len() * each };
        (self.id, self.recipes, self.bytes_put_off, self.small_ops, self.is_spoilt, self.lasting) = Default::default();
        self.device = Device::cpu();
        self.allocations.clear();
        self.buffers.clear();
        self.vacant.clear();
        self.instructions.clear();
        self.operands.clear();
        self.wanted.clear();
        self.memory.iter_mut().fold(lists, |usage, memory| {
            memory.free.clear();
            let pool = Usage { held: memory.pool.bytes(), used: std::mem::take(&mut memory.pool_used) };
            usage + memory.lasting.recycle() + pool
        })
    }
}

#[cold]
#[track_caller]
pub(super) fn out_of_memory(bytes: usize) -> ! {
    panic!("out of memory for {bytes} bytes of the tensors that this value is computed from")
}
