//! The statements of the function that is being traced. Equal expressions share a line, and unused lines are dropped.

use std::cell::RefCell;
use std::collections::HashMap;
use std::fmt::{self, Display, Write};

/// The `u32` that traced code adds to the bits of a number to hide it from the compiler. A shader must declare it, and
/// give it a 0 that it reads from memory.
pub const HIDDEN_ZERO: &str = "hidden_zero";

/// A rare branch of up to so many lines is computed in every thread.
const SHORT_BRANCH: usize = 24;

/// An operand.
#[derive(Clone, Copy, PartialEq)]
pub enum Term {
    /// A `u32`.
    Bits(u32),
    /// A finite `f32`.
    Number(f32),
    Truth(bool),
    Line(usize),
}

impl Display for Term {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Bits(bits) => write!(f, "{bits:#x}u"),
            Self::Number(number) => write!(f, "({number:e}f)"),
            Self::Truth(truth) => write!(f, "{truth}"),
            Self::Line(line) => write!(f, "v{line}"),
        }
    }
}

/// Traced statements, and an `f32` expression for each result.
pub struct Code {
    pub statements: String,
    pub results: Vec<String>,
}

struct Line {
    statement: String,
    /// The lines that must stay if this one does.
    needs: Vec<Term>,
    origin: Origin,
}

/// What a line's value is made of.
#[derive(Clone, Copy, PartialEq)]
pub enum Origin {
    /// Something that the compiler may reason about.
    Plain,
    /// Bits that it knows nothing of.
    Hidden,
    /// The hidden bits of this `f32`, which is a step of Horner's rule.
    Horner(Term),
}

#[derive(Default)]
struct Listing {
    lines: Vec<Line>,
    /// The line of each expression that is in scope.
    known: HashMap<String, usize>,
}

thread_local! {
    static LISTING: RefCell<Listing> = RefCell::default();
}

/// Puts a term in place of each `#`.
fn fill(template: &str, terms: &[Term]) -> String {
    let mut pieces = template.split('#');
    let mut text = pieces.next().unwrap_or_default().to_owned();
    pieces.zip(terms).for_each(|(piece, term)| _ = write!(text, "{term}{piece}"));
    text
}

impl Listing {
    fn push(&mut self, statement: String, needs: &[Term], origin: Origin) -> Term {
        self.lines.push(Line { statement, needs: needs.to_vec(), origin });
        Term::Line(self.lines.len() - 1)
    }

    fn statement(&mut self, template: &str, terms: &[Term]) -> Term {
        self.push(fill(template, terms), terms, Origin::Plain)
    }

    /// Declares a variable for each value.
    fn variables(&mut self, values: &[Term]) -> Vec<Term> {
        values.iter().map(|&value| self.statement("var # = #;", &[Term::Line(self.lines.len()), value])).collect()
    }

    fn line(&mut self, term: Term) -> &mut Line {
        let Term::Line(line) = term else { unreachable!("a constant has no line") };
        &mut self.lines[line]
    }

    /// Ends the block that starts at line `start` by giving the variables values, and then with `end`.
    fn close(&mut self, start: usize, variables: &[Term], values: &[Term], end: (&str, &[Term])) {
        for (&variable, &value) in variables.iter().zip(values) {
            let assignment = self.statement("# = #;", &[variable, value]);
            self.line(variable).needs.push(assignment);
        }
        let end = self.statement(end.0, end.1);
        variables.iter().for_each(|&variable| self.line(variable).needs.extend([Term::Line(start), end]));
        self.known.retain(|_, line| *line < start);
    }
}

fn with<R>(work: impl FnOnce(&mut Listing) -> R) -> R {
    LISTING.with_borrow_mut(work)
}

/// The value of an expression, which has a `#` for each term.
pub fn bind(template: &str, terms: &[Term]) -> Term {
    bind_as(Origin::Plain, template, terms)
}

pub fn bind_as(origin: Origin, template: &str, terms: &[Term]) -> Term {
    with(|listing| {
        let (expression, next) = (fill(template, terms), listing.lines.len());
        if let Some(&line) = listing.known.get(&expression) {
            return Term::Line(line);
        }
        let statement = format!("let v{next} = {expression};");
        listing.known.insert(expression, next);
        listing.push(statement, terms, origin)
    })
}

pub fn origin(term: Term) -> Origin {
    if let Term::Line(_) = term { with(|listing| listing.line(term).origin) } else { Origin::Plain }
}

/// `usual` if `ordinary` holds, else what `rare` computes in a block of its own.
pub fn branch(usual: &[Term], ordinary: Term, rare: impl FnOnce() -> Vec<Term>) -> Vec<Term> {
    let variables = with(|listing| listing.variables(usual));
    let start = with(|listing| (listing.lines.len(), listing.statement("if !# {", &[ordinary])).0);
    let values = rare();
    if with(|listing| listing.lines.len()) - start <= SHORT_BRANCH {
        // Nothing needs the variables or the `if`, so they are dropped.
        return usual
            .iter()
            .zip(values)
            .map(|(&usual, rare)| bind("select(#, #, #)", &[rare, usual, ordinary]))
            .collect();
    }
    with(|listing| listing.close(start, &variables, &values, ("}", &[])));
    variables
}

/// The state after `step` has said that it is done, or has run `limit` times.
pub fn repeat(limit: usize, first: &[Term], step: impl FnOnce(Vec<Term>) -> (Vec<Term>, Term)) -> Vec<Term> {
    let variables = with(|listing| listing.variables(first));
    let head = format!("for (var turn = 0u; turn < {limit}u; turn++) {{");
    let start = with(|listing| (listing.lines.len(), listing.statement(&head, &[])).0);
    // Copies, which the assignments at the end leave alone.
    let (next, done) = step(variables.iter().map(|&variable| bind("#", &[variable])).collect());
    with(|listing| listing.close(start, &variables, &next, ("if # { break; } }", &[done])));
    variables
}

/// The lines that the results of `work` need.
pub fn write(work: impl FnOnce() -> Vec<Term>) -> Code {
    // A formula that panicked has left its lines.
    LISTING.take();
    let (results, Listing { lines, .. }) = (work(), LISTING.take());
    let (mut is_needed, mut pending) = (vec![false; lines.len()], results.clone());
    while let Some(term) = pending.pop() {
        if let Term::Line(line) = term
            && !std::mem::replace(&mut is_needed[line], true)
        {
            pending.extend(&lines[line].needs);
        }
    }
    let needed = lines.iter().zip(is_needed).filter(|(_, is_needed)| *is_needed);
    Code {
        statements: needed.flat_map(|(line, _)| ["    ", &line.statement, "\n"]).collect(),
        results: results.iter().map(Term::to_string).collect(),
    }
}
