//! Compiles a rule into its forward loop and one fused backward loop for each argument.

use std::marker::PhantomData;
use std::ops::Deref;

use super::{Domain, Number, Rule, Symbol};
use crate::num::stream::{self, Body, Job, Kernel, MAX_INPUTS, Packet};
use crate::num::{Cx, DType, Element, Float, Lane, Plain, Twin, with_lanes};

/// One loop in each type that it exists for.
pub struct Functor {
    /// For `F32`, `F64`, `C32` and `C64`.
    kernels: [Option<Kernel>; 4],
    fast: Option<Kernel>,
    /// See [`Rule::COST`].
    pub cost: usize,
    /// Whether its complex loops take real streams as they are.
    pub(crate) mixes: bool,
}

impl Functor {
    /// The loop that computes in `dtype`.
    #[inline]
    pub(crate) fn kernel(&self, dtype: DType, fast: bool) -> Option<Kernel> {
        if fast && dtype == DType::F32 { self.fast } else { self.kernels[dtype as usize] }
    }
}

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
        let (mut x, mut y) = ([T::default(); MAX_INPUTS], T::default());
        x.iter_mut().zip(arguments).for_each(|(x, argument)| *x = argument);
        let kernel = self.forward.kernel(T::DTYPE, false).expect("the rule is defined for this type");
        let inputs = x.each_ref().map(|x| std::ptr::from_ref(x).cast());
        // SAFETY: each pointer is to one element of the kernel's type.
        unsafe { kernel(&Job { inputs, ..Job::new((&raw mut y).cast(), 1, false) }) };
        y
    }
}

/// In place of an argument's number: the pass that computes the value.
const FORWARD: usize = usize::MAX;

/// The loops of a rule of `N` arguments. They read that many pointers, so no other rule may pass them off as its own.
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
            pull: |which, x, y, g| F::pullback_in_any_domain(which, std::array::from_fn(|i| x[i]), y, g),
            forward: functor::<F, N, FORWARD>(),
            backward: [functor::<F, N, 0>(), functor::<F, N, 1>(), functor::<F, N, 2>()],
        })
    }
}

const fn mixes(domain: Domain) -> bool {
    matches!(domain, Domain::ToReal | Domain::ToComplex)
}

/// Runs at compile time, so a loop that it does not name is never built.
const fn functor<F: Rule<N>, const N: usize, const PASS: usize>() -> Functor {
    let mut functor = Functor { kernels: [None; 4], fast: None, cost: F::COST, mixes: mixes(F::DOMAIN) };
    if PASS >= N && PASS != FORWARD {
        return functor;
    }
    if !matches!(F::DOMAIN, Domain::ToComplex) {
        functor.kernels[DType::F32 as usize] = Some(<F as Pass<N, PASS>>::real::<f32, false>);
        functor.kernels[DType::F64 as usize] = Some(<F as Pass<N, PASS>>::real::<f64, false>);
        functor.fast =
            if F::HAS_FAST_FORM { Some(<F as Pass<N, PASS>>::real::<f32, true>) } else { functor.kernels[0] };
    }
    if !matches!(F::DOMAIN, Domain::Real) {
        functor.kernels[DType::C32 as usize] = Some(<F as Pass<N, PASS>>::complex::<f32>);
        functor.kernels[DType::C64 as usize] = Some(<F as Pass<N, PASS>>::complex::<f64>);
    }
    functor
}

/// These are methods of the rule because the compiler groups code by the module of `Self`.
trait Pass<const N: usize, const PASS: usize>: Rule<N> {
    unsafe fn real<T: Float, const FAST: bool>(job: &Job) {
        // One number is stored whole, since the next op would have to wait for a masked store.
        if const { Self::COST <= 2 } && job.len == 1 {
            let job = Job { len: 1, ..*job };
            // SAFETY: passed on from the caller.
            return unsafe { stream::run::<_, Step<Self, N, PASS>>(Plain::<T, FAST>::default(), &job) };
        }
        // SAFETY: passed on from the caller.
        with_lanes!(T, FAST, |zero| unsafe { Self::run_real(zero, job) })
    }

    unsafe fn complex<T: Float>(job: &Job) {
        // SAFETY: passed on from the caller.
        with_lanes!(T, |zero| unsafe {
            if const { mixes(Self::DOMAIN) } {
                stream::run_mixed::<_, Step<Self, N, PASS>>(zero, job)
            } else {
                stream::run::<_, Step<Self, N, PASS>>(Cx::from_real(zero), job)
            }
        })
    }

    /// A long formula in `f32` takes several vectors at a time. In `f64` that gains too little for its build time.
    #[inline(always)]
    unsafe fn run_real<L: Lane>(zero: L, job: &Job) {
        // SAFETY: passed on from the caller.
        unsafe {
            if const { L::SINGLE && Self::COST >= 3 && L::LEN >= 16 } {
                stream::run::<_, Step<Self, N, PASS>>(Twin(Twin(zero, zero), Twin(zero, zero)), job)
            } else if const { L::SINGLE && Self::COST >= 3 && L::LEN > 1 } {
                stream::run::<_, Step<Self, N, PASS>>(Twin(zero, zero), job)
            } else {
                stream::run::<_, Step<Self, N, PASS>>(zero, job)
            }
        }
    }
}

impl<F: Rule<N>, const N: usize, const PASS: usize> Pass<N, PASS> for F {}

/// One pass of a rule, as the body of the loop.
struct Step<F, const N: usize, const PASS: usize>(PhantomData<F>);

impl<P: Packet + Number, F: Rule<N>, const N: usize, const PASS: usize> Body<P> for Step<F, N, PASS> {
    const READS: u8 = {
        let (input, output) = if P::PARTS == 1 { (F::READS_INPUT, F::READS_OUTPUT) } else { F::COMPLEX_READS };
        let arguments = (1 << N) - 1;
        if PASS == FORWARD { arguments } else { (arguments * input as u8) | (output as u8) << N | 1 << (N + 1) }
    };

    #[inline(always)]
    fn at(inputs: [P; MAX_INPUTS]) -> P {
        let Some(&x) = inputs.first_chunk() else { unreachable!() };
        if const { PASS == FORWARD } { P::apply::<F, N>(x) } else { P::pull::<F, N>(PASS, x, inputs[N], inputs[N + 1]) }
    }
}
