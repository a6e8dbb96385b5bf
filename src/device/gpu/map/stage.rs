//! Cuts a program into stages that each fit a shader, and writes their code. Nearly every program is one stage.

use std::collections::HashMap;
use std::fmt::{self, Display};
use std::ops::Range;

use smallvec::smallvec;

use super::function::type_name;
use super::program::{Action, Program, Register, Step};
use crate::device::gpu::runtime::{Kernel, Queue, Tensor};
use crate::num::DType;

/// The size of a stage's code, in additions, beyond which drivers take long to compile it.
const LARGEST: usize = 256;
/// What a load or a store counts as. It bounds the operands too, whose arguments must fit a dispatch.
const ACCESS: usize = 3;

/// Steps that number their registers and operands from 0. It displays as WGSL: the function `each`, or after a
/// product `finish`.
#[derive(Default, Hash)]
struct Code {
    steps: Vec<Step>,
}

#[derive(Default)]
struct Stage {
    code: Code,
    /// Each with whether it is written.
    operands: Vec<(Tensor, bool)>,
}

impl Stage {
    fn operand(&mut self, tensor: &Tensor, writes: bool) -> usize {
        self.operands.push((tensor.clone(), writes));
        self.operands.len() - 1
    }

    fn push(&mut self, step: Step) -> Register {
        self.code.steps.push(step);
        self.code.steps.len() - 1
    }

    fn add_to(self, kernel: &mut Kernel) {
        for (number, (tensor, writes)) in self.operands.iter().enumerate() {
            let access = if *writes { Kernel::write } else { Kernel::read };
            access(kernel, ("operand", number), tensor);
        }
        kernel.generated(self.code);
    }
}

struct Cutter<'a> {
    program: &'a Program,
    last_uses: Vec<Option<usize>>,
    /// The memory that takes a register from its stage to later ones.
    spills: HashMap<Register, Tensor>,
}

impl Cutter<'_> {
    /// Where the longest stage from `start` on ends.
    fn end(&self, start: usize) -> usize {
        let mut size = 0;
        let is_too_far = |&position: &usize| {
            size += match self.program.steps[position].action {
                _ if self.last_uses[position].is_none() => 0,
                Action::Call(function) => function.size(),
                Action::Product | Action::Round(_) => 1,
                Action::Load(_) | Action::Store(_) | Action::Test(_) => ACCESS,
            };
            position > start && size > LARGEST
        };
        (start..self.last_uses.len()).find(is_too_far).unwrap_or(self.last_uses.len())
    }

    fn stage(&mut self, queue: &mut Queue, range: Range<usize>) -> Stage {
        let (Program { steps, operands, len, .. }, mut stage) = (self.program, Stage::default());
        let mut own = HashMap::<Register, Register>::new();
        for position in range.clone() {
            let (Some(last_use), mut step) = (self.last_uses[position], steps[position].clone()) else { continue };
            for input in &mut step.inputs {
                *input = *own.entry(*input).or_insert_with(|| {
                    let action = Action::Load(stage.operand(&self.spills[input], false));
                    stage.push(Step { action, inputs: smallvec![], is_complex: steps[*input].is_complex })
                });
            }
            let (writes, is_complex) = (!step.inputs.is_empty(), step.is_complex);
            if let Action::Load(operand) | Action::Store(operand) | Action::Test(operand) = &mut step.action {
                *operand = stage.operand(&operands[*operand].stream.tensor, writes);
            }
            let register = *own.entry(position).or_insert(stage.push(step));
            if last_use >= range.end {
                let dtype = if is_complex { DType::C32 } else { DType::F32 };
                let spill = self.spills.entry(position).or_insert_with(|| queue.temporary(&[*len], dtype));
                let action = Action::Store(stage.operand(spill, true));
                stage.push(Step { action, inputs: smallvec![register], is_complex });
            }
        }
        stage
    }

    /// Adds to a kernel as many steps from `start` on as it can take, and says where they end.
    fn fill(&mut self, queue: &mut Queue, kernel: &mut Kernel, start: usize) -> usize {
        let mut end = self.end(start);
        loop {
            let stage = self.stage(queue, start..end);
            if end <= start + 1 || queue.can_bind(kernel, stage.operands.iter().map(|(tensor, _)| tensor)) {
                stage.add_to(kernel);
                return end;
            }
            end = start.midpoint(end);
        }
    }
}

/// Makes `kernel` run the program's first stage, and the others follow it. The masks that it tests are set now.
pub fn attach(queue: &mut Queue, kernel: &mut Kernel, program: &Program) {
    for step in &program.steps {
        if let Action::Test(mask) = step.action {
            let mut set = Kernel::new("fn each(i: u32) { set_mask(i, 1.0); }");
            set.write("mask", &program.operands[mask].stream.tensor).over(1);
            queue.push(set);
        }
    }
    let mut cutter = Cutter { program, last_uses: program.last_uses(), spills: HashMap::new() };
    let mut done = cutter.fill(queue, kernel, 0);
    while done < program.steps.len() {
        let mut next = Kernel::default();
        done = cutter.fill(queue, next.over(program.len), done);
        kernel.followed_by([next]);
    }
}

impl Code {
    /// A register as a real or a complex number.
    fn number(&self, register: Register, is_complex: bool) -> String {
        match (self.steps[register].is_complex, is_complex) {
            (true, false) => format!("t{register}.x"),
            (false, true) => format!("vec2f(t{register}, 0.0)"),
            _ => format!("t{register}"),
        }
    }
}

impl Display for Code {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (mut functions, mut body) = (Vec::new(), String::new());
        for (register, Step { action, inputs, is_complex }) in self.steps.iter().enumerate() {
            let input = || self.number(inputs[0], *is_complex);
            let each_part = |test: &str, operator: &str| {
                let parts: &[_] = if self.steps[inputs[0]].is_complex { &[".x", ".y"] } else { &[""] };
                Vec::from_iter(parts.iter().map(|part| format!("{test}(t{}{part})", inputs[0]))).join(operator)
            };
            let define = |value: String| format!("let t{register} = {value};");
            body += &match *action {
                Action::Product => define("product0".into()),
                Action::Load(operand) => define(format!("operand{operand}(i)")),
                Action::Call(function) => {
                    let number = functions.iter().position(|&known| known == function).unwrap_or(functions.len());
                    functions.extend((number == functions.len()).then_some(function));
                    let arguments = Vec::from_iter(inputs.iter().map(|&input| self.number(input, *is_complex)));
                    define(format!("function{number}({})", arguments.join(", ")))
                }
                Action::Round(DType::Bool) => define(format!("f32({})", each_part("is_nonzero", " | "))),
                Action::Round(half) if half.is_half() => define(format!("from_{half}(to_{half}({}))", input())),
                Action::Round(_) => define(input()),
                Action::Store(operand) => format!("set_operand{operand}(i, {});", input()),
                Action::Test(mask) => {
                    format!("if !({}) {{ set_operand{mask}(0u, 0.0); }}", each_part("is_finite", " & "))
                }
            };
            body += "\n";
        }
        for (number, function) in functions.iter().enumerate() {
            function.write(f, format_args!("function{number}"))?;
        }
        match self.steps.first().filter(|first| first.action == Action::Product) {
            Some(first) => write!(f, "fn finish(i: u32, product0: {}) {{\n{body}}}", type_name(first.is_complex)),
            None => write!(f, "fn each(i: u32) {{\n{body}}}"),
        }
    }
}
