//! The tape as text: a Wengert list, and Graphviz.

use std::collections::{HashMap, HashSet};
use std::fmt;

use super::table::write_table;
use super::{brief, numbers, param_names};
use crate::num::Kind;
use crate::tape::{Core, Tape, Tensor, Var};

/// How many elements of a value are shown.
const SHOWN: usize = 3;

/// The nodes of a tape, to print as a Wengert list or to [draw](Self::to_dot).
///
/// Each line of the list has a node's op and inputs, its type and shape, its first elements and the line that recorded
/// it. Nodes that carry a gradient are called `v`, and constants `c`.
///
/// ```
/// use wengert::{inspect::Graph, prelude::*};
///
/// let tape = Tape::new();
/// let x = tape.var(array![1.0, 2.0]);
/// let list = Graph::of((x * 3.0).sum()).named(x, "x").to_string();
/// let ops: Vec<_> = list.lines().map(|line| line.split("  ").next().unwrap()).collect();
/// assert_eq!(ops, ["v0 = var \"x\"", "c1 = number", "v2 = mul(v0, c1)", "v3 = sum(v2)"]);
/// ```
#[derive(Clone)]
pub struct Graph<'t> {
    core: &'t Core,
    /// Oldest first.
    nodes: Vec<Tensor<'t>>,
    names: HashMap<u32, String>,
    lines: bool,
}

impl<'t> Graph<'t> {
    /// All that the tape has recorded so far. A tape prints as this graph does.
    pub fn new(tape: &'t Tape<'_>) -> Self {
        Self::newest_first(tape.core(), tape.core().last().into_iter().flat_map(Var::history).collect())
    }

    /// Only `y` and the nodes that it was computed from.
    pub fn of<T: Kind>(y: Var<'t, T>) -> Self {
        let (mut wanted, mut nodes) = (HashSet::from([y.node().id]), Vec::new());
        for node in y.history() {
            if wanted.remove(&node.node().id) {
                wanted.extend(node.sources().iter().map(|input| input.node().id));
                nodes.push(node);
            }
        }
        Self::newest_first(y.core(), nodes)
    }

    fn newest_first(core: &'t Core, mut nodes: Vec<Tensor<'t>>) -> Self {
        nodes.reverse();
        let names = param_names(core).into_iter().map(|(id, name)| (id, name.to_owned())).collect();
        Self { core, nodes, names, lines: true }
    }

    /// Shows `name` beside a node. Parameters have their names already.
    ///
    /// # Panics
    /// If `x` is on another tape.
    #[track_caller]
    #[must_use]
    pub fn named<T: Kind>(mut self, x: Var<'_, T>, name: &str) -> Self {
        assert!(std::ptr::eq(x.core(), self.core), "the variable to be named {name:?} is on another tape");
        self.names.insert(x.node().id, name.to_owned());
        self
    }

    /// Leaves out the lines that recorded the nodes.
    #[must_use]
    pub fn without_lines(self) -> Self {
        Self { lines: false, ..self }
    }

    /// The graph in Graphviz's language, for `dot -Tsvg`.
    ///
    /// Variables are blue, constants grey with dashed edges, and nodes that hold an infinity or a NaN red.
    pub fn to_dot(&self) -> String {
        let mut dot =
            String::from("digraph tape {\n  node [shape=box, style=\"rounded,filled\", fontname=\"Helvetica\"];\n");
        for &y in &self.nodes {
            let (own, inputs) = (symbol(y), y.sources());
            let fill = match (y.is_constant(), y.is_variable()) {
                _ if numbers(y.host()).any(|number| !number.is_finite()) => "#f8c9c4",
                (true, _) => "#eeeeee",
                (false, true) => "#cfe2f7",
                (false, false) => "#ffffff",
            };
            let cells = self.cells(y);
            let label: Vec<_> = cells.iter().filter(|cell| !cell.is_empty()).map(|cell| escaped(cell)).collect();
            dot += &format!("  {own} [label=\"{}\", fillcolor=\"{fill}\"];\n", label.join("\\n"));
            for &input in inputs {
                let style = if input.is_constant() || y.is_constant() { " [style=dashed]" } else { "" };
                dot += &format!("  {} -> {own}{style};\n", symbol(input));
            }
        }
        dot + "}\n"
    }

    fn cells(&self, y: Tensor<'_>) -> [String; 4] {
        let node = y.node();
        let mut definition = format!("{} = {}", symbol(y), y.name());
        if !y.sources().is_empty() {
            definition += &format!("({})", y.sources().iter().map(|&x| symbol(x)).collect::<Vec<_>>().join(", "));
        }
        if let Some(name) = self.names.get(&node.id) {
            definition += &format!(" {name:?}");
        }
        let more = (y.len() > SHOWN).then(|| "...".to_owned());
        let elements = numbers(y.host()).take(SHOWN).map(brief).chain(more).collect::<Vec<_>>().join(", ");
        let line = if self.lines { node.site.to_string() } else { String::new() };
        [definition, format!("{}{:?}", y.dtype(), y.shape()), elements, line]
    }
}

fn symbol(y: Tensor<'_>) -> String {
    format!("{}{}", if y.is_constant() { 'c' } else { 'v' }, y.node().id)
}

/// Text for a quoted label, in which Graphviz reads both backslash escapes and HTML entities.
fn escaped(text: &str) -> String {
    text.replace('\\', "\\\\").replace('"', "\\\"").replace('&', "&amp;")
}

impl fmt::Display for Graph<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write_table(f, &self.nodes.iter().map(|&y| self.cells(y)).collect::<Vec<_>>(), 0)
    }
}

/// The Wengert list, one node to a line, as [`Graph`] describes it.
impl fmt::Display for Tape<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        Graph::new(self).fmt(f)
    }
}
