//! A formula with its inputs and claims: evaluating it, and checking it.

use std::collections::HashSet;
use std::ops::Range;

use wengert::DType;
use wengert::check::Report;
use wengert::inspect::{Graph, NotFinite, first_not_finite};
use wengert::prelude::*;

use crate::error::{refusal, suggestion, tell};
use crate::formula::{Formula, Scope, Tensor, extent};
use crate::inputs::{Given, Values};
use crate::options::Options;

/// Where random inputs lie: the first of these in which the formula is finite, so that `log(x)` needs no `--at`.
const RANGES: [Range<f64>; 3] = [-2.0..2.0, 0.1..0.9, 1.1..2.0];

const MAX_INPUTS: usize = 256;
/// In all the inputs together.
const MAX_ELEMENTS: usize = 1 << 25;

pub type Named = Vec<(String, Values)>;

pub struct Problem<'a> {
    options: &'a Options,
    device: Device,
    formula: Formula,
    claims: Vec<(&'a str, Formula)>,
    pub inputs: Named,
}

/// What the formula gives in the chosen precision.
pub struct Evaluation {
    pub value: Values,
    pub gradients: Named,
    pub claims: Named,
    pub not_finite: Option<NotFinite>,
    /// The tape as Graphviz, if that was asked for.
    pub dot: String,
}

impl<'a> Problem<'a> {
    pub fn new(formula: &str, options: &'a Options, device: Device) -> Result<Self, String> {
        let formula = Formula::parse(formula)?;
        let given = given_inputs(&formula, options)?;
        let claims = claims(&given, options)?;
        let mut problem = Self { options, device, formula, claims, inputs: Vec::new() };

        let is_random = given.iter().any(|(_, given)| matches!(given, Given::Shape(_)));
        for range in RANGES.iter().chain(&RANGES[..1]) {
            let stream = |name: &str| name.bytes().fold(Random::new(options.seed), |r, byte| r.branch(byte.into()));
            let values =
                |(name, given): &(String, Given)| (name.clone(), given.values(options.dtype, range, stream(name)));
            problem.inputs = given.iter().map(values).collect();
            if !is_random || problem.is_finite()? {
                break;
            }
        }
        Ok(problem)
    }

    fn is_finite(&self) -> Result<bool, String> {
        let tape = Tape::on(&self.device);
        let value = self.run(&self.formula, &tape, &self.variables(&tape))?;
        Ok(Values::of(value).array.iter().all(|z| z.is_finite()))
    }

    fn variables<'t>(&self, tape: &'t Tape<'_>) -> Vec<Tensor<'t>> {
        self.inputs.iter().map(|(_, values)| values.variable(tape)).collect()
    }

    fn names(&self) -> Vec<&str> {
        self.inputs.iter().map(|(name, _)| name.as_str()).collect()
    }

    fn run<'t>(&self, formula: &Formula, tape: &'t Tape<'static>, x: &[Tensor<'t>]) -> Result<Tensor<'t>, String> {
        formula.evaluate(&Scope::new(tape, &self.names(), x, self.options))
    }

    pub fn evaluate(&self) -> Result<Evaluation, String> {
        let tape = Tape::on(&self.device);
        let x = self.variables(&tape);
        let y = self.run(&self.formula, &tape, &x)?;
        let inputs = || self.names().into_iter().zip(x.iter().copied());
        let graph = || inputs().fold(Graph::of(y).without_lines(), |graph, (name, x)| graph.named(x, name));
        let dot = self.options.dot.as_ref().map_or(String::new(), |_| graph().to_dot());

        let swept = refusal(|| y.real().sum().backward())?;
        let gradients = inputs().map(|(name, x)| (name.to_owned(), gradient(swept, x))).collect();
        let mut claims = Named::new();
        for (name, input) in inputs() {
            if let Some((_, claim)) = self.claims.iter().find(|(claimed, _)| *claimed == name) {
                let (claimed, shape) = (self.run(claim, &tape, &x)?, input.shape());
                let misfit = |_| format!("the claim has shape {:?}, but `{name}` has {shape:?}", claimed.shape());
                let fitted = refusal(|| claimed.broadcast(shape)).map_err(|why| claim.mistake(misfit(why)))?;
                claims.push((name.to_owned(), Values::of(fitted)));
            }
        }
        Ok(Evaluation { value: Values::of(y), gradients, claims, not_finite: first_not_finite(y), dot })
    }

    /// The formulas have been evaluated once, and their mistakes do not depend on the values.
    pub fn check(&self) -> Result<Report, String> {
        let Options { order, seed, plot, .. } = self.options;
        let mut check = Check::new().order(usize::from(*order)).seed(*seed).curves(plot.is_some()).on(&self.device);
        for (name, values) in &self.inputs {
            check = check.input_as(name, &values.array, values.dtype);
        }
        for (name, claim) in &self.claims {
            check = check.claim_with(name, |tape, x| self.run(claim, tape, x).expect("it ran before"));
        }
        refusal(|| check.run_dynamic(|tape, x| self.run(&self.formula, tape, x).expect("it ran before")))
    }
}

/// The inputs of `--at` in their order, and then the other names in the formula as random scalars.
fn given_inputs(formula: &Formula, options: &Options) -> Result<Vec<(String, Given)>, String> {
    let (read, mut inputs) = (formula.names(), Vec::<(String, Given)>::new());
    let names: HashSet<&str> = read.iter().copied().chain(options.at.iter().map(|(name, _)| name.as_str())).collect();
    if names.len() > MAX_INPUTS {
        return Err(format!("there are {} inputs, and the limit is {MAX_INPUTS}; put them in arrays", names.len()));
    }
    for (name, text) in &options.at {
        if inputs.iter().any(|(known, _)| known == name) {
            return Err(format!("--at gives `{name}` twice"));
        }
        inputs.push((name.clone(), Given::read(text).map_err(|why| format!("--at {name}: {why}"))?));
        if inputs.iter().map(|(_, given)| extent(given.shape())).sum::<usize>() > MAX_ELEMENTS {
            return Err(format!("--at {name}: the inputs together are over the limit of {MAX_ELEMENTS} elements"));
        }
        if !read.contains(&name.as_str()) {
            let free = read.iter().copied().filter(|&read| options.at.iter().all(|(given, _)| given != read));
            tell("warning", &format!("the formula does not read `{name}`{}", suggestion(name, free)));
        }
    }
    for name in read {
        if inputs.iter().all(|(known, _)| known != name) {
            inputs.push((name.to_owned(), Given::Shape(Vec::new())));
        }
    }
    Ok(inputs)
}

fn claims<'a>(inputs: &[(String, Given)], options: &'a Options) -> Result<Vec<(&'a str, Formula)>, String> {
    let mut claims = Vec::<(&str, Formula)>::new();
    for (name, text) in &options.claim {
        let mut known = inputs.iter().map(|(name, _)| name.as_str());
        if claims.iter().any(|(claimed, _)| claimed == name) {
            return Err(format!("--claim gives `{name}` twice"));
        } else if !known.clone().any(|known| known == name) {
            return Err(format!("--claim {name}: there is no such input{}", suggestion(name, &mut known)));
        }
        claims.push((name, Formula::parse(text).map_err(|why| format!("--claim {name}: {why}"))?));
    }
    Ok(claims)
}

/// The gradient in the input's own type.
fn gradient<'t>(swept: Gradients<'t>, x: Tensor<'t>) -> Values {
    match x.dtype() {
        DType::F16 => Values::widening(swept.wrt(x.cast::<f16>())),
        DType::BF16 => Values::widening(swept.wrt(x.cast::<bf16>())),
        DType::F32 => Values::widening(swept.wrt(x.cast::<f32>())),
        DType::C32 => Values::widening(swept.wrt(x.cast::<Complex32>())),
        DType::C64 => Values::widening(swept.wrt(x.cast::<Complex64>())),
        _ => Values::widening(swept.wrt(x.cast::<f64>())),
    }
}
