//! The products of a careful sweep, in which a *strong zero* cancels an infinite or NaN factor.
//!
//! A zero is strong if it stays zero when the variables move a little: a branch not taken, an element not read, a
//! constant, a flat piece. Cotangents are nodes in such a sweep, so one question settles every case: which elements of a
//! node vary? It is asked only where a product has given NaN, and answered in primitives, on any device.

use std::cell::RefCell;
use std::collections::HashMap;

use num_complex::Complex64;

use super::axes::Keep;
use super::definition::define;
use super::elementwise::formula::record_pullback;
use super::elementwise::map::map;
use super::host::callback_of;
use super::layers::pool::linear_form;
use super::reduce::fold::winners;
use super::reduce::scan;
use crate::num::DType;
use crate::prim::{Assemble, Fold, Prim, ViewOp};
use crate::rules::{Functors, Number, flat};
use crate::tape::{Core, Mask, Tensor, values};

/// How many ops back the question is followed, in turn. Most zeros come from a `select` just before.
const DEPTHS: [usize; 3] = [3, 24, usize::MAX];

/// The elements of a node that may vary, in its shape. `None` if none does.
type Varying<'a, 't> = &'a dyn Fn(Tensor<'t>) -> Option<Mask<'t>>;

impl<'t> Tensor<'t> {
    pub(crate) fn is_finite(self) -> bool {
        self.core().are_finite(values(&[self]))
    }

    /// The product of two factors of the chain rule.
    pub(crate) fn chain(self, other: Self) -> Self {
        zero_where_cancelled(self * other, &|varying| strong_zeros(self, varying) | strong_zeros(other, varying))
    }

    /// A routine's pullback of `g`, which is zero wherever `g` has only strong zeros along the axes that it couples.
    #[cfg(feature = "linalg")]
    pub(crate) fn unless_unused(self, g: Self, axes: &[isize]) -> Self {
        zero_where_cancelled(self, &|varying| !any_along(!strong_zeros(g, varying), axes))
    }
}

impl Core {
    /// Records the pullback of a row by one argument. `args` are its arguments, its result and the cotangent.
    pub(super) fn pull_row<'t>(&'t self, row: &'static Functors, which: usize, args: &[Tensor<'t>]) -> Tensor<'t> {
        let part = record_pullback(row, which, args, |row, which, args| args[0].core().pull_row(row, which, args));
        let (x, g) = (&args[..row.arity], args[row.arity + 1]);
        // Flatness costs far more to judge, and most often no NaN is left for it.
        let part = zero_where_cancelled(part, &|varying| strong_zeros(g, varying));
        zero_where_cancelled(part, &|varying| is_flat(row, which, x, varying))
    }
}

/// A matrix product or a convolution, without the terms in which a strong zero meets what is not finite.
pub fn careful_product<'t>(prim: Prim<'t>, factors: [Tensor<'t>; 2]) -> Tensor<'t> {
    let core = factors[0].core();
    let plain = core.apply(prim, &factors);
    let is_finite = |x: Tensor<'t>| (x.detach() * 0.0).eq(0.0);
    let is_clean = |varying: Varying<'_, 't>| {
        let alive = factors.map(|x| !strong_zeros(x, varying));
        !(meet(prim, [!is_finite(factors[0]), alive[1]]) | meet(prim, [alive[0], !is_finite(factors[1])]))
    };
    let Some(cancelled) = cancelled(plain, &is_clean) else { return plain };
    cancelled.select(core.apply(prim, &factors.map(|x| is_finite(x).select(x, 0.0).contiguous())), plain)
}

fn zero_where_cancelled<'t>(product: Tensor<'t>, cancels: &dyn Fn(Varying<'_, 't>) -> Mask<'t>) -> Tensor<'t> {
    cancelled(product, cancels).map_or(product, |cancelled| cancelled.select(0.0, product))
}

/// In a careful sweep, the NaNs of `product` at which `cancels` holds, if there are any.
fn cancelled<'t>(product: Tensor<'t>, cancels: &dyn Fn(Varying<'_, 't>) -> Mask<'t>) -> Option<Mask<'t>> {
    if !product.core().is_careful() || product.is_finite() {
        return None;
    }
    product.core().without_care(|| {
        let nans = Some(product.is_nan()).filter(|nans| nans.count() > 0)?;
        let hoped = nans & cancels(&|_| None);
        let most = Some(hoped.count()).filter(|&count| count > 0)?;
        let mut found = DEPTHS.iter().map(|&depth| {
            let search = Search { depth, guesses: RefCell::default() };
            (depth, hoped & cancels(&|x| search.varying(x)))
        });
        found.find(|(depth, found)| *depth == usize::MAX || found.count() == most).map(|(_, found)| found)
    })
}

fn strong_zeros<'t>(x: Tensor<'t>, varying: Varying<'_, 't>) -> Mask<'t> {
    varying(x).map_or(x.eq(0.0), |varies| x.eq(0.0) & !varies)
}

/// Where the slope of a row by one argument is zero all around `x`.
fn is_flat<'t>(row: &'static Functors, which: usize, x: &[Tensor<'t>], varying: Varying<'_, 't>) -> Mask<'t> {
    let core = x[0].core();
    let is_zero = |step: f64| {
        let moved = |(i, &x): (usize, &Tensor<'t>)| {
            let own = if x.dtype().is_numeric() { x.detach().computable() } else { x };
            let varies = if step == 0.0 { None } else { varying(x) };
            varies.map_or(own, |varies| varies.select(flat::neighbour(own, i, step), own))
        };
        let mut args: Vec<_> = x.iter().enumerate().map(moved).collect();
        let y = map(row, &args);
        args.extend([y, y]);
        let units = &[Complex64::ONE, Complex64::I][..1 + usize::from(y.is_complex())];
        let each = units.iter().map(|&unit| {
            args[row.arity + 1] = core.literal(unit, y.dtype());
            core.pull_row(row, which, &args).eq(0.0)
        });
        each.reduce(|a, b| a & b).expect("there is a unit")
    };
    let here = is_zero(0.0);
    let only_chooses = row.is_exact || (row.is_staircase && !x[0].is_complex());
    if only_chooses || here.count() == 0 { here } else { flat::is_flat(is_zero) }
}

/// 1 where a mask holds and 0 elsewhere, as a primitive takes it.
fn indicator(mask: Mask<'_>) -> Tensor<'_> {
    mask.erased().contiguous_in(DType::F32)
}

/// Where a mask holds somewhere along these axes, which are kept.
fn any_along<'t>(mask: Mask<'t>, axes: &[isize]) -> Mask<'t> {
    indicator(mask).sum_over(Keep(axes)).ne(0.0)
}

/// Where a term of a product has both its factors marked.
fn meet<'t>(product: Prim<'t>, marks: [Mask<'t>; 2]) -> Mask<'t> {
    marks[0].core().apply(product, &marks.map(indicator)).ne(0.0)
}

/// Finds which elements vary. Beyond its depth it takes all to, which can only leave a NaN standing.
struct Search<'t> {
    depth: usize,
    /// By node, the answers that met that limit. The others are exact, and are kept on the tape.
    guesses: RefCell<HashMap<u32, Option<Tensor<'t>>>>,
}

impl<'t> Search<'t> {
    /// The answer for a node, if there is one yet.
    fn known(&self, y: Tensor<'t>) -> Option<Option<Mask<'t>>> {
        let known = || y.core().note(y).or_else(|| self.guesses.borrow().get(&y.node().id).copied());
        if y.is_constant() { Some(None) } else { Some(known()?.map(Tensor::typed)) }
    }

    fn varying(&self, root: Tensor<'t>) -> Option<Mask<'t>> {
        let (core, mut stack) = (root.core(), vec![(root, self.depth, None)]);
        while let Some((y, depth, definition)) = stack.pop() {
            if self.known(y).is_some() {
                continue;
            }
            let definition = definition.or_else(|| if depth > 0 { definition_of(y) } else { None });
            let is_source = y.is_variable() || (y.prim().is_none() && definition.is_none());
            let sources = if definition.is_some() { definition.as_slice() } else { y.node().inputs };
            let sources = if is_source { &[] } else { sources };
            let unknown = sources.iter().filter(|&&x| self.known(x).is_none());
            if depth > 0 && unknown.clone().next().is_some() {
                stack.push((y, depth, definition));
                stack.extend(unknown.map(|&x| (x, depth - 1, None)));
                continue;
            }
            let known = |x| self.known(x).expect("its sources came first");
            let varies = match definition {
                _ if is_source || depth == 0 => Some(core.full(&[], Complex64::ONE, DType::Bool).typed()),
                Some(definition) => known(definition),
                None => through_primitive(y, &known),
            };
            let varies = varies.map(|varies| varies.erased().broadcast(y.shape()));
            let is_exact = |x: &Tensor<'t>| x.is_constant() || core.note(*x).is_some();
            if y.is_variable() || (depth > 0 && sources.iter().all(is_exact)) {
                core.set_note(y, varies);
            } else {
                self.guesses.borrow_mut().insert(y.node().id, varies);
            }
        }
        self.known(root).expect("it was on the stack")
    }
}

fn definition_of(y: Tensor<'_>) -> Option<Tensor<'_>> {
    match y.prim() {
        Some(&Prim::Fused(fused)) => Some(define(fused, y.node().result.into(), y.node().inputs)),
        Some(&Prim::Scan(how)) if how.has_factors => Some(scan::unrolled(how, y.node().inputs)),
        Some(&Prim::Reduce(Fold::Product, axes)) if !y.node().inputs[0].is_empty() => {
            Some(y.node().inputs[0].rows_for(axes).cumprod(1).index_axis(1, -1).reshaped(y.shape()))
        }
        _ => callback_of(y)?.definition(y),
    }
}

/// The elements of the result of a plain primitive that may vary. The mask broadcasts to it.
fn through_primitive<'t>(y: Tensor<'t>, varying: Varying<'_, 't>) -> Option<Mask<'t>> {
    let (core, inputs, prim) = (y.core(), y.node().inputs, *y.prim().expect("the others have no sources"));
    let any = |masks: &mut dyn Iterator<Item = Mask<'t>>| masks.reduce(|a, b| a | b);
    let marked = |&x: &Tensor<'t>| match varying(x) {
        _ if !x.dtype().is_numeric() => x,
        Some(varies) => indicator(varies),
        None => core.zeros(x.shape(), DType::F32),
    };
    // A linear primitive with no negative coefficient spreads the marks by itself.
    let spread = |prim| Some(core.apply(prim, &inputs.iter().map(marked).collect::<Vec<_>>()).ne(0.0));
    match prim {
        Prim::Map(how) => {
            let through = |(which, &x)| Some(varying(x)? & !is_flat(how.row, which, inputs, varying));
            any(&mut inputs.iter().enumerate().filter_map(through))
        }
        Prim::Convert(_) | Prim::View(ViewOp::Alias(_) | ViewOp::Broadcast(_)) => varying(inputs[0]),
        Prim::Matmul(_) | Prim::Conv(_) => {
            let [a, b] = y.inputs();
            let alive = |x| !strong_zeros(x, varying);
            let each = [varying(a).map(|a| [a, alive(b)]), varying(b).map(|b| [alive(a), b])];
            any(&mut each.into_iter().flatten().map(|marks| meet(prim, marks)))
        }
        Prim::Reduce(Fold::Max | Fold::Min, axes) => {
            Some(indicator(varying(inputs[0])? & winners(inputs[0], y, axes).typed()).summed(axes).ne(0.0))
        }
        Prim::Reduce(_, axes) => spread(Prim::Reduce(Fold::Sum, axes)),
        Prim::Pool(how) => {
            let (how, taps) = linear_form(how, y);
            let args: Vec<_> = [marked(&inputs[0]).converted(y.dtype())].into_iter().chain(taps).collect();
            Some(core.apply(Prim::Pool(core.arena().alloc(how)), &args).ne(0.0))
        }
        Prim::Assemble(whole) => spread(Prim::Assemble(core.arena().alloc(Assemble { dtype: DType::F32, ..*whole }))),
        Prim::Routine(routine) if routine.is_solve() => {
            let ([a, b], column) = (y.inputs(), routine.coupled_axes());
            let by_a = varying(a).map(|a| any_along(a, &[-2, -1]) & any_along(!strong_zeros(b, varying), column));
            any(&mut by_a.into_iter().chain(varying(b).map(|b| any_along(b, column))))
        }
        Prim::Routine(routine) => {
            any(&mut inputs.iter().filter_map(|&x| Some(any_along(varying(x)?, routine.coupled_axes()))))
        }
        _ => spread(prim),
    }
}
