//! Chooses the instructions that a read needs and the values to keep, and notes afterwards what has become of them.

use super::lessons::{Lessons, mix};
use super::outline::{Need, Use};
use super::program::{Access, Lifetime, Local, Program, Selection};

/// A value that has been computed this often is kept the next time, so that no way of reading costs more than that.
const MOST_RUNS: u8 = 2;

impl Program {
    /// Lists, in order, a sweep's instructions and those that compute what they and the wanted values need.
    pub(super) fn select(&mut self, Selection { wanted, instructions: chosen, .. }: &mut Selection) {
        self.runs += 1;
        // If this run panics, the next must not try the same again.
        wanted.clear();
        wanted.append(&mut self.wanted);
        chosen.clear();
        chosen.extend(self.recipes as u32..self.instructions.len() as u32);
        wanted.iter().for_each(|&number| self.choose_writer(number, chosen));
        let mut next = 0;
        while let Some(&index) = chosen.get(next) {
            for i in self.instructions[index as usize].operands.clone() {
                if let Some(number) = self.operands[i].buffer() {
                    self.choose_writer(number, chosen);
                }
            }
            next += 1;
        }
        chosen.sort_unstable();
    }

    #[inline]
    fn choose_writer(&mut self, number: usize, chosen: &mut Vec<u32>) {
        let buffer = &self.buffers[number];
        if let Some(writer) = buffer.writer.filter(|_| buffer.lifetime == Lifetime::Value)
            && std::mem::replace(&mut self.instructions[writer as usize].chosen, self.runs) != self.runs
        {
            chosen.push(writer);
        }
    }

    /// Describes the chosen instructions to the planner.
    pub(super) fn outline(&mut self, selection: &mut Selection, lessons: &mut Lessons) {
        let Selection { wanted, instructions, locals, outline, .. } = selection;
        locals.clear();
        outline.clear();
        for &index in &*instructions {
            let instruction = &self.instructions[index as usize];
            let (is_new, is_recipe) = (instruction.runs == 0, (index as usize) < self.recipes);
            for operand in &self.operands[instruction.operands.clone()] {
                let Some(number) = operand.buffer() else { continue };
                let (buffer, writes) = (&mut self.buffers[number], operand.access != Access::Read);
                // The user may be looking at one result of an instruction that runs again for another.
                let is_copy = writes && is_recipe && buffer.address.is_some();
                let mut local = buffer.local.1;
                if is_copy || buffer.local.0 != self.runs {
                    local = locals.len() as u32;
                    let (own, address) = if is_copy { (None, None) } else { (Some(number), buffer.address) };
                    buffer.local = if is_copy { buffer.local } else { (self.runs, local) };
                    locals.push(Local { buffer: own, address, served: 0, is_wanted: false });
                    outline.buffers.push(Need { bytes: buffer.bytes, is_mask: buffer.is_mask, is_lasting: false });
                }
                outline.uses.push(Use { buffer: local, writes, is_aligned: operand.is_aligned });
                locals[local as usize].served += u32::from(is_new);
                if let Some(lesson) = buffer.lesson.filter(|_| is_new && buffer.address.is_none()) {
                    lessons.learn(lesson);
                    locals[local as usize].is_wanted |= is_recipe;
                }
            }
            outline.ops.push((instruction.work, outline.uses.len() as u32));
        }
        for buffer in wanted.iter().map(|&number| &self.buffers[number]) {
            buffer.lesson.inspect(|&lesson| lessons.learn(lesson));
            locals[buffer.local.1 as usize].is_wanted = true;
        }
        let purpose = wanted.first().map_or(0, |&number| self.signature_of(number));
        let purpose = purpose + u64::from(self.has_sweep_waiting());
        for (local, need) in locals.iter().zip(&mut outline.buffers) {
            need.is_lasting = local.buffer.is_some_and(|number| self.lasts(number, local, purpose, lessons));
        }
    }

    /// Tells a value's instruction from others of its line by the next one, so that what a call returns stands out.
    fn signature_of(&self, value: usize) -> u64 {
        let writer = self.buffers[value].writer.expect("it has not been kept") as usize;
        let next = self.instructions[..self.recipes].get(writer + 1);
        mix(self.instructions[writer].signature, next.map_or(0, |next| next.signature))
    }

    /// Whether a buffer outlasts a run for this purpose.
    fn lasts(&mut self, number: usize, local: &Local, purpose: u64, lessons: &Lessons) -> bool {
        let buffer = self.buffers[number];
        match (buffer.lifetime, buffer.writer) {
            (Lifetime::Value, Some(writer)) => {
                let is_needed = local.is_wanted || buffer.waiting > local.served;
                let lesson = mix(purpose, self.signature_of(number));
                self.buffers[number].lesson.get_or_insert(lesson);
                is_needed
                    || buffer.bytes < self.threshold
                    || self.instructions[writer as usize].runs >= MOST_RUNS
                    || lessons.says_to_keep(lesson)
            }
            (lifetime, _) => lifetime != Lifetime::Released || buffer.address.is_some(),
        }
    }

    /// Notes that the chosen instructions have run.
    pub(super) fn commit(&mut self, selection: &Selection) {
        for (local, need) in selection.locals.iter().zip(&selection.outline.buffers) {
            if let Some(number) = local.buffer.filter(|_| need.is_lasting) {
                (self.buffers[number].address, self.buffers[number].writer) = (local.address, None);
            }
        }
        for &index in selection.instructions.iter().take_while(|&&index| (index as usize) < self.recipes) {
            let instruction = &mut self.instructions[index as usize];
            instruction.runs += 1;
            let operands = self.operands[instruction.operands.clone()].iter().filter(|_| instruction.runs == 1);
            operands.filter_map(|operand| operand.buffer()).for_each(|number| self.buffers[number].waiting -= 1);
        }
        self.drop_sweep();
    }
}
