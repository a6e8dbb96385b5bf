//! Finds the op that made an infinity or a NaN, after the fact.

use std::collections::HashMap;
use std::fmt;
use std::panic::Location;

use num_complex::Complex64;

use super::{brief, numbers, param_names};
use crate::device::cpu::View;
use crate::num::{Numeric, Stored, with_stored};
use crate::prim::{Prim, Routine, Task};
use crate::rules::operators::Where;
use crate::rules::{Rule, Sqrt};
use crate::tape::{Leaf, Mode, Op, Tensor, Var};

/// A value or a gradient held an infinity or a NaN.
#[derive(Clone, Debug)]
pub struct NotFinite {
    /// What was not finite, such as the loss or the gradient of a named parameter.
    pub what: String,
    /// The op that made the first such number, if a tape was there to ask.
    pub op: Option<&'static str>,
    /// The line that recorded that op.
    pub line: Option<&'static Location<'static>>,
    /// Whether it was the op's pullback that made it.
    pub backward: bool,
    /// The number itself, and what it was made from.
    pub element: Option<Box<BadElement>>,
    /// In a step of several [ranks](crate::World), the one where it was made. Only that one has the op and the element
    /// as fields, but all print them.
    pub rank: Option<usize>,
    /// What that rank prints.
    told: Option<Box<str>>,
}

/// The first number that was not finite.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct BadElement {
    /// The number.
    pub number: Complex64,
    /// Its position in the op's result or, if the pullback made it, in the gradient of an input.
    pub index: Vec<usize>,
    /// The shape of that result or gradient.
    pub shape: Vec<usize>,
    /// The shapes of the op's inputs.
    pub input_shapes: Vec<Vec<usize>>,
    /// For an elementwise op, its arguments at that position. Otherwise empty.
    pub operands: Vec<Complex64>,
    /// For an infinity that a later op turned into NaN, that op and its line.
    pub became_nan: Option<(&'static str, &'static Location<'static>)>,
    /// Whether it came from the infinite slope of a square root at 0.
    is_root_of_zero: bool,
}

/// Explains an infinity or a NaN in `y` or, if `y` is finite, in the gradient of `Re(sum(y))` by any variable or
/// parameter. Gives `None` if all of those are finite.
///
/// It follows the number back to where it was made, so one that did no harm is not blamed: the `-∞` of a mask, or the
/// NaN in a branch that `select` dropped. It reads what the tape holds and sweeps once more.
///
/// ```
/// use wengert::{inspect::first_not_finite, prelude::*};
///
/// let tape = Tape::new();
/// let x = tape.var(array![4.0, 0.0]);
/// let found = first_not_finite(x.sqrt().sum()).unwrap();
/// assert_eq!((found.op, found.backward), (Some("sqrt"), true));
/// assert_eq!(found.element.unwrap().index, [1]);
/// ```
pub fn first_not_finite<T: Numeric>(y: Var<'_, T>) -> Option<NotFinite> {
    let y = y.erased();
    if worst(y.host()).is_some() {
        return Some(NotFinite::in_value("the value".into(), y));
    }
    let seed = y.core().full(y.shape(), Complex64::ONE, y.dtype().compute());
    let mut origins = origins_in_sweep(y, seed, None);
    let variables = y.history().filter(|x| x.is_variable());
    let (x, origin) = variables.filter_map(|x| Some((x, origins.remove(&x.node().id)?))).last()?;
    let what = match param_names(y.core()).get(&x.node().id) {
        Some(name) => format!("the gradient of {name:?}"),
        None => format!("the gradient of the variable from {}", x.node().site),
    };
    Some(NotFinite::blaming(what, origin, true))
}

/// One element of a tensor.
#[derive(Clone)]
struct Spot {
    index: Vec<usize>,
    number: Complex64,
}

impl Spot {
    /// 0 if it is finite, 1 if it is infinite, 2 if it is NaN.
    fn severity(&self) -> u8 {
        u8::from(!self.number.is_finite()) + u8::from(self.number.is_nan())
    }

    /// The element of `x` that broadcasts to `index`.
    fn under(x: Tensor<'_>, index: &[usize]) -> Self {
        let trailing = index[index.len() - x.ndim()..].iter().zip(x.shape());
        let index: Vec<_> = trailing.map(|(&at, &size)| at.min(size - 1)).collect();
        Self { number: with_stored!(x.dtype(), T => x.host().array::<T>()[&index[..]].widen()), index }
    }
}

/// The first NaN, or else the first infinity.
fn worst(view: View<'_>) -> Option<Spot> {
    let bad = numbers(view).enumerate().filter(|(_, number)| !number.is_finite());
    let (mut position, number) = bad.min_by_key(|(_, number)| !number.is_nan())?;
    let mut index = view.shape().to_vec();
    for at in index.iter_mut().rev() {
        (*at, position) = (position % *at, position / *at);
    }
    Some(Spot { index, number })
}

/// The arguments that an elementwise op had for the element at `index`.
fn operands(y: Tensor<'_>, index: &[usize]) -> Option<Vec<Spot>> {
    let inputs = y.sources();
    let broadcast = inputs.iter().all(|x| x.layout().broadcast(y.shape()).is_some());
    (y.is_elementwise() && broadcast).then(|| inputs.iter().map(|&x| Spot::under(x, index)).collect())
}

fn applies<F: Rule<N>, const N: usize>(y: Tensor<'_>) -> bool {
    matches!(y.prim(), Some(Prim::Map(map)) if map.is::<F, N>())
}

/// The input, and its element, that handed `y` the number at `spot`.
fn source<'t>(y: Tensor<'t>, spot: &Spot) -> Option<(Tensor<'t>, Spot)> {
    // What an op has worked out its value from is part of that op.
    let is_given = matches!(y.prim(), Some(Prim::Routine(Routine { task: Task::Given(_), .. })));
    let inputs = y.sources()[..y.sources().len() - usize::from(is_given)].iter().copied();
    let mut suspects: Vec<_> = match operands(y, &spot.index) {
        Some(operands) => inputs.zip(operands).collect(),
        None => inputs.filter_map(|x| Some((x, worst(x.host())?))).collect(),
    };
    if let (true, [(_, mask), _, _]) = (applies::<Where, 3>(y), &suspects[..]) {
        suspects.remove(if mask.number == Complex64::ZERO { 1 } else { 2 });
    }
    // A number written in the call is part of the op.
    let is_own = |x: Tensor<'_>| {
        matches!(x.node().op, Op::Leaf(Leaf::Number | Leaf::Constant)) && x.node().site == y.node().site
    };
    suspects.retain(|(x, bad)| bad.severity() > 0 && !is_own(*x));
    suspects.into_iter().min_by_key(|(_, bad)| bad.severity() != spot.severity())
}

/// An op, and the number that it made.
#[derive(Clone)]
struct Origin<'t> {
    node: Tensor<'t>,
    element: BadElement,
}

impl<'t> Origin<'t> {
    fn new(node: Tensor<'t>, shape: &[usize], Spot { index, number }: Spot) -> Self {
        let input_shapes = node.node().inputs.iter().map(|x| x.shape().to_vec()).collect();
        let operands = (shape == node.shape()).then(|| operands(node, &index)).flatten();
        let operands: Vec<_> = operands.into_iter().flatten().map(|spot| spot.number).collect();
        let is_root_of_zero = applies::<Sqrt, 1>(node) && operands == [Complex64::ZERO];
        Self {
            node,
            element: BadElement {
                number,
                index,
                shape: shape.to_vec(),
                input_shapes,
                operands,
                became_nan: None,
                is_root_of_zero,
            },
        }
    }
}

/// Sweeps with care. For the id of each node whose cotangent was not finite, gives the pullback that made that number.
fn origins_in_sweep<'t>(
    root: Tensor<'t>,
    seed: Tensor<'t>,
    targets: Option<&[Tensor<'t>]>,
) -> HashMap<u32, Origin<'t>> {
    let mut origins = HashMap::<u32, Origin<'t>>::new();
    root.sweep(targets, Mode::Careful).run(
        root,
        seed,
        Some(&mut |y, sweep| {
            let inherited = origins.remove(&y.node().id);
            for &x in y.node().inputs {
                if let Some(spot) = sweep.cotangent(x).map(|cotangent| x.core().read(cotangent)).and_then(worst) {
                    let origin = || inherited.clone().unwrap_or_else(|| Origin::new(y, x.shape(), spot));
                    origins.entry(x.node().id).or_insert_with(origin);
                }
            }
        }),
    );
    origins
}

impl NotFinite {
    pub(crate) fn new(what: String, culprit: Option<Tensor<'_>>, backward: bool) -> Self {
        let (op, line) = culprit.map(|y| (y.name(), y.node().site)).unzip();
        Self { what, op, line, backward, element: None, rank: None, told: None }
    }

    pub(crate) fn on_rank(self, rank: usize, told: &str) -> Self {
        Self { rank: Some(rank), told: Some(told.into()), ..self }
    }

    fn blaming(what: String, origin: Origin<'_>, backward: bool) -> Self {
        Self { element: Some(Box::new(origin.element)), ..Self::new(what, Some(origin.node), backward) }
    }

    /// Follows the worst element of `value` back to the op that made it.
    pub(crate) fn in_value(what: String, value: Tensor<'_>) -> Self {
        let Some(spot) = worst(value.host()) else { return Self::new(what, None, false) };
        let (mut here, mut became_nan) = ((value, spot), None);
        while let Some(earlier) = source(here.0, &here.1) {
            if here.1.severity() > earlier.1.severity() {
                became_nan = Some((here.0.name(), here.0.node().site));
            }
            here = earlier;
        }
        let mut origin = Origin::new(here.0, here.0.shape(), here.1);
        origin.element.became_nan = became_nan;
        Self::blaming(what, origin, false)
    }

    /// Sweeps again, and looks at what each pullback leaves.
    pub(crate) fn in_gradient<'t>(what: String, loss: Tensor<'t>, seed: Tensor<'t>, target: Tensor<'t>) -> Self {
        match origins_in_sweep(loss, seed, Some(&[target])).remove(&target.node().id) {
            Some(origin) => Self::blaming(what, origin, true),
            None => Self::new(what, None, true),
        }
    }
}

impl fmt::Display for NotFinite {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if let (Some(rank), Some(told)) = (self.rank, &self.told) {
            return write!(f, "on rank {rank}, {told}");
        }
        write!(f, "{} is not finite", self.what)?;
        let (Some(op), Some(line)) = (self.op, self.line) else { return Ok(()) };
        let pass = if self.backward { "the pullback of " } else { "" };
        write!(f, "; the first such number came from {pass}`{op}` at {line}")?;
        let Some(element) = &self.element else { return Ok(()) };
        let BadElement { number, index, shape, input_shapes, operands, became_nan, is_root_of_zero } = &**element;
        write!(f, ": {}", brief(*number))?;
        if !shape.is_empty() {
            write!(f, " at {index:?} of {shape:?}")?;
        }
        if !operands.is_empty() {
            write!(f, ", from {op}({})", operands.iter().map(|&x| brief(x)).collect::<Vec<_>>().join(", "))?;
        } else if !input_shapes.is_empty() {
            let shapes: Vec<_> = input_shapes.iter().map(|shape| format!("{shape:?}")).collect();
            write!(f, ", from {op} of {}", shapes.join(" and "))?;
        }
        if *is_root_of_zero {
            write!(
                f,
                "; its slope at 0 is infinite, so take a length with `norm`, or add a small number under the root"
            )?;
        }
        became_nan.map_or(Ok(()), |(op, line)| write!(f, "; it became NaN in `{op}` at {line}"))
    }
}

impl std::error::Error for NotFinite {}
