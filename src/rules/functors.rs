//! Compiles a rule into its forward loop and one fused backward loop for each argument.

use std::marker::PhantomData;
use std::ops::Deref;

use super::{Domain, Rule, Symbol};
use crate::num::stream::{Body, Functor, MAX_INPUTS};
use crate::num::{Cx, Element, Lanes};

/// A rule with its type erased.
#[allow(missing_docs, reason = "the constants of `Rule`")]
pub struct Functors {
    pub name: &'static str,
    pub domain: Domain,
    pub reads_input: bool,
    pub reads_output: bool,
    pub is_exact: bool,
    pub is_staircase: bool,
    pub passes: u8,
    pub arity: usize,
    /// The pullback by one argument, of the arguments, the result and its cotangent, as rows.
    pub pull: for<'a> fn(usize, &[Symbol<'a>], Symbol<'a>, Symbol<'a>) -> Symbol<'a>,
    /// Reads the arguments.
    pub forward: Functor,
    /// Each reads the arguments, the result and its cotangent.
    pub backward: [Functor; 3],
}

impl Functors {
    /// The value at one point, for a device that has no loops of its own.
    ///
    /// # Panics
    /// Unless the rule is computed in `T`.
    pub fn value<T: Element>(&self, arguments: impl Iterator<Item = T>) -> T {
        self.forward.at(arguments)
    }
}

/// In place of an argument's number: the loop that computes the value.
const FORWARD: usize = usize::MAX;

/// The loops of a rule of `N` arguments.
pub struct Compiled<const N: usize>(Functors);

impl<const N: usize> Deref for Compiled<N> {
    type Target = Functors;
    #[inline]
    fn deref(&self) -> &Functors {
        &self.0
    }
}

impl<const N: usize> Compiled<N> {
    /// The loops of `F`.
    pub const fn of<F: Rule<N>>() -> Self {
        Self(Functors {
            name: F::NAME,
            domain: F::DOMAIN,
            reads_input: F::READS_INPUT,
            reads_output: F::READS_OUTPUT,
            is_exact: F::IS_EXACT,
            is_staircase: F::IS_STAIRCASE,
            passes: F::PASSES,
            arity: N,
            pull: |which, x, y, g| {
                let x = *x.first_chunk().expect("it has N arguments");
                if const { matches!(F::DOMAIN, Domain::Real) } {
                    F::pullback(which, x, y, g)
                } else {
                    F::pullback_in_any_domain(which, x, y, g)
                }
            },
            forward: functor::<F, N, FORWARD>(),
            backward: [functor::<F, N, 0>(), functor::<F, N, 1>(), functor::<F, N, 2>()],
        })
    }
}

/// Runs at compile time, so a loop that it does not name is never built.
const fn functor<F: Rule<N>, const N: usize, const WHICH: usize>() -> Functor {
    if WHICH == FORWARD || (WHICH < N && (F::PASSES | F::CONSTANTS) >> WHICH & 1 == 0) {
        let (real, complex) = (!matches!(F::DOMAIN, Domain::ToComplex), !matches!(F::DOMAIN, Domain::Real));
        // A slope that reads only the result is plain arithmetic.
        let fast = F::HAS_FAST_FORM && (WHICH == FORWARD || F::READS_INPUT);
        Functor::of::<F, Evaluation<F, N, WHICH>>(real, complex, fast)
    } else if WHICH < N && F::PASSES >> WHICH & 1 == 1 {
        Functor::of::<(), Cotangent<N>>(true, true, false)
    } else {
        Functor::NONE
    }
}

/// A rule's value, or its pullback by one argument, as the body of the loop.
struct Evaluation<F, const N: usize, const WHICH: usize>(PhantomData<F>);

impl<F: Rule<N>, const N: usize, const WHICH: usize> Evaluation<F, N, WHICH> {
    const fn reads((input, output): (bool, bool)) -> u8 {
        let arguments = (1 << N) - 1;
        if WHICH == FORWARD { arguments } else { (arguments * input as u8) | (output as u8) << N | 1 << (N + 1) }
    }
}

impl<F: Rule<N>, const N: usize, const WHICH: usize> Body for Evaluation<F, N, WHICH> {
    const COST: usize = F::COST;
    const MIXES: bool = matches!(F::DOMAIN, Domain::ToReal | Domain::ToComplex);
    // A pullback's cotangents are `f32`, so it would gain too little for its build time.
    const TAKES_HALVES: bool = WHICH == FORWARD && F::COST <= 2 && !F::HAS_FAST_FORM;
    const READS: [u8; 2] = [Self::reads((F::READS_INPUT, F::READS_OUTPUT)), Self::reads(F::COMPLEX_READS)];

    #[inline(always)]
    fn real<L: Lanes>(inputs: [L; MAX_INPUTS]) -> L {
        let Some(&x) = inputs.first_chunk() else { unreachable!() };
        if const { WHICH == FORWARD } { F::value(x) } else { F::pullback(WHICH, x, inputs[N], inputs[N + 1]) }
    }

    #[inline(always)]
    fn complex<L: Lanes>(inputs: [Cx<L>; MAX_INPUTS]) -> Cx<L> {
        let Some(&z) = inputs.first_chunk() else { unreachable!() };
        if const { WHICH == FORWARD } {
            F::complex_value(z)
        } else {
            F::complex_pullback(WHICH, z, inputs[N], inputs[N + 1])
        }
    }
}

/// The pullback that only passes the cotangent on. All rules of `N` arguments share its loops.
struct Cotangent<const N: usize>;

impl<const N: usize> Body for Cotangent<N> {
    const COST: usize = 1;
    const MIXES: bool = false;
    const READS: [u8; 2] = [1 << (N + 1); 2];

    #[inline(always)]
    fn real<L: Lanes>(inputs: [L; MAX_INPUTS]) -> L {
        inputs[N + 1]
    }

    #[inline(always)]
    fn complex<L: Lanes>(inputs: [Cx<L>; MAX_INPUTS]) -> Cx<L> {
        inputs[N + 1]
    }
}
