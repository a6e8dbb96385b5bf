//! The op that every row of the rule table becomes.

use std::fmt;

use smallvec::SmallVec;

use crate::device::cpu::map::Loop;
use crate::device::cpu::{Target, View};
use crate::num::{Arithmetic, DType, OrConstant};
use crate::rules::operators::{Equal, Less, LessOrEqual, Where};
use crate::rules::{Domain, Functors, Number, Rule};
use crate::shape::{Dims, Layout, broadcast_shape};
use crate::tape::{Mask, Nature, Op, Sweep, Tensor};

/// A rule's pullback on tensors, which records it.
type Pull = for<'t> fn(usize, &[Tensor<'t>], Tensor<'t>, Tensor<'t>) -> Tensor<'t>;

/// A rule with its type erased.
#[derive(Clone, Copy)]
pub struct Elementwise {
    rule: &'static Functors,
    pull: Pull,
    fast: bool,
}

/// A function of one argument as a value, for a layer to hold: `Activation::from(Relu)`.
#[derive(Clone, Copy)]
pub struct Activation(pub(super) Elementwise);

impl<F: Rule<1>> From<F> for Activation {
    fn from(_: F) -> Self {
        Self(Elementwise::of::<F, 1>())
    }
}

impl fmt::Debug for Activation {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.0.rule.name)
    }
}

/// The layout that all of `args` broadcast to.
#[inline(always)]
#[track_caller]
pub fn common_layout<'t>(op: &str, args: &[Tensor<'t>]) -> &'t Layout<'t> {
    #[track_caller]
    fn broadcast<'t>(op: &str, args: &[Tensor<'t>]) -> &'t Layout<'t> {
        match args.iter().try_fold(Dims::new(), |shape, arg| broadcast_shape(&shape, arg.shape())) {
            Some(shape) => args[0].core().dense_for(op, &shape),
            None => {
                let shapes: Vec<_> = args.iter().map(|arg| format!("{:?}", arg.shape())).collect();
                panic!("{op} of {}: the shapes do not broadcast", shapes.join(" and "))
            }
        }
    }
    let mut widest = args[0];
    for &arg in &args[1..] {
        if widest.ndim() == 0 {
            widest = arg;
        } else if arg.ndim() > 0 && !widest.data().layout().has_shape(arg.shape()) {
            return broadcast(op, args);
        }
    }
    widest.dense_layout()
}

/// The type that holds all of `args`. A literal makes it complex, but never wider.
#[inline(always)]
pub fn common_dtype(args: &[Tensor<'_>]) -> DType {
    let first = args[0].dtype();
    if args.iter().all(|arg| arg.dtype() == first) { first } else { promoted(args) }
}

fn promoted(args: &[Tensor<'_>]) -> DType {
    let all = args.iter().fold(DType::Bool, |dtype, arg| dtype.promote(arg.dtype()));
    let typed = args.iter().filter(|arg| !arg.node().literal).map(|arg| arg.dtype()).reduce(DType::promote);
    match typed.filter(|dtype| dtype.is_numeric()) {
        Some(dtype) if !all.is_complex() => dtype,
        Some(dtype) => dtype.complex(),
        None => all,
    }
}

impl Elementwise {
    #[inline]
    pub fn of<F: Rule<N>, const N: usize>() -> Self {
        fn pull<'t, F: Rule<N>, const N: usize>(
            which: usize,
            x: &[Tensor<'t>],
            y: Tensor<'t>,
            g: Tensor<'t>,
        ) -> Tensor<'t> {
            Tensor::pull::<F, N>(which, std::array::from_fn(|i| x[i]), y, g)
        }
        Self { rule: F::functors(), pull: pull::<F, N>, fast: false }
    }

    /// Whether the pullback in `dtype` needs nothing but the result, so that the result may overwrite the argument.
    pub fn forgets_input(self, dtype: DType) -> bool {
        !self.rule.reads_input && matches!(dtype, DType::F32 | DType::F64) && self.rule.domain != Domain::ToComplex
    }

    /// The same op as it would be recorded after `x`.
    #[inline]
    pub fn after(self, x: Tensor<'_>) -> Self {
        Self { fast: x.core().context().fast_math, ..self }
    }

    #[inline]
    #[track_caller]
    pub fn forward(self, dtype: DType) -> Loop {
        match Loop::new(&self.rule.forward, dtype, self.fast) {
            Some(found) => found,
            None => panic!("{} is not defined for {dtype}", self.rule.name),
        }
    }

    /// The type that the arguments meet in, and the type of the result.
    #[inline(always)]
    fn dtypes(self, args: &[Tensor<'_>]) -> (DType, DType) {
        let dtype = common_dtype(args);
        match self.rule.domain {
            Domain::ToReal => (dtype, dtype.real()),
            Domain::ToComplex => (dtype.complex(), dtype.complex()),
            _ => (dtype, dtype),
        }
    }

    /// The value at `args`, in `result` if that is given.
    #[inline(always)]
    #[track_caller]
    pub fn value<'t>(self, args: &[Tensor<'t>], result: Option<DType>) -> View<'t> {
        if !are_numbers(args) || result.is_some() || self.rule.domain == Domain::ToComplex {
            return self.value_of_tensors(args, result);
        }
        let (dtype, input) = (args[0].dtype(), |i: usize| args[i].data());
        let forward = self.forward(dtype);
        args[0].core().value(
            Layout::SCALAR,
            dtype,
            #[inline(always)]
            |out| forward.run_on_numbers(args.len(), input, out),
        )
    }

    #[inline(never)]
    #[track_caller]
    fn value_of_tensors<'t>(self, args: &[Tensor<'t>], result: Option<DType>) -> View<'t> {
        let (layout, (dtype, usual)) = (common_layout(self.rule.name, args), self.dtypes(args));
        let forward = self.forward(dtype);
        args[0].core().value(layout, result.unwrap_or(usual), |out| forward.run_on(args.len(), |i| args[i].data(), out))
    }

    #[inline(always)]
    #[track_caller]
    pub fn apply<'t>(self, args: &[Tensor<'t>]) -> Tensor<'t> {
        /// Takes the fields apart so that they arrive in registers.
        #[track_caller]
        fn record<'t>(rule: &'static Functors, pull: Pull, args: &[Tensor<'t>]) -> Tensor<'t> {
            let op = Elementwise { rule, pull, fast: false }.after(args[0]);
            match *args {
                [a] => a.core().record(op, &[a], op.value(&[a], None)),
                [a, b] => a.core().record(op, &[a, b], op.value(&[a, b], None)),
                _ => args[0].core().record(op, args, op.value(args, None)),
            }
        }
        record(self.rule, self.pull, args)
    }

    /// The rule's value as a mask.
    #[track_caller]
    pub fn test<'t>(self, args: &[Tensor<'t>]) -> Mask<'t> {
        args[0].core().record(self, args, self.value(args, Some(DType::Bool))).typed()
    }

    /// Adds the share of `g` that goes to argument `which` to `out`, or sets `out` to it.
    #[inline(always)]
    fn backward(self, which: usize, dtype: DType, x: &[Tensor<'_>], [y, g]: [Tensor<'_>; 2], out: Target<'_>) {
        // What the functor does not read is not worth staging, so `g` stands in for it.
        let (reads_x, reads_y) =
            (self.rule.reads_input | dtype.is_complex(), self.rule.reads_output | dtype.is_complex());
        let input = |i: usize| match x.get(i) {
            Some(x) if reads_x => x.data(),
            None if reads_y && i == x.len() => y.data(),
            _ => g.data(),
        };
        let backward = Loop::new(&self.rule.backward[which], dtype, self.fast).expect("the forward pass ran");
        backward.run_on(x.len() + 2, input, out);
    }

    /// The cotangent of the argument, for a rule that [forgets](Self::forgets_input) it.
    pub fn pull_from_result<'t>(self, y: Tensor<'t>, g: Tensor<'t>, sweep: &Sweep<'t>) -> Tensor<'t> {
        if sweep.is_recording() {
            return (self.pull)(0, &[y], y, g);
        }
        let write = |out: Target<'_>| self.backward(0, y.dtype(), &[y], [y, g], out);
        y.core().constant(y.core().value(y.dense_layout(), y.dtype(), write))
    }
}

impl Op for Elementwise {
    fn name(&self) -> &'static str {
        self.rule.name
    }

    fn is_elementwise(&self) -> bool {
        true
    }

    fn pullback<'t>(&'t self, y: Tensor<'t>, g: Tensor<'t>, sweep: &mut Sweep<'t>) {
        match *y.node().inputs {
            [a] if are_numbers(&[a, y]) && !sweep.is_recording() => self.pull_numbers([a], y, g, sweep),
            [a, b] if are_numbers(&[a, b, y]) && !sweep.is_recording() => self.pull_numbers([a, b], y, g, sweep),
            _ => self.pull_tensors(y, g, sweep),
        }
    }

    fn nature(&self, y: Tensor<'_>) -> Nature {
        match self.rule {
            Functors { is_staircase: true, .. } if !y.dtype().is_complex() => Nature::Staircase,
            Functors { is_exact: true, .. } => Nature::Exact,
            _ => Nature::Rounded,
        }
    }
}

/// Whether all are single numbers of one type that needs no conversion. For these, the general checks would cost
/// several times as much as the arithmetic.
#[inline(always)]
fn are_numbers(args: &[Tensor<'_>]) -> bool {
    let dtype = args[0].dtype();
    matches!(dtype, DType::F32 | DType::F64) && args.iter().all(|arg| arg.ndim() == 0 && arg.dtype() == dtype)
}

impl Elementwise {
    #[inline(always)]
    fn pull_numbers<'t, const N: usize>(
        &self,
        x: [Tensor<'t>; N],
        y: Tensor<'t>,
        g: Tensor<'t>,
        sweep: &mut Sweep<'t>,
    ) {
        let input = |i: usize| x.get(i).unwrap_or(if i == N { &y } else { &g }).data();
        for (&x, functor) in x.iter().zip(&self.rule.backward) {
            if sweep.needs(x) {
                let backward = Loop::new(functor, y.dtype(), self.fast).expect("the forward pass ran");
                backward.run_on_numbers(N + 2, input, sweep.target(x, Layout::SCALAR));
            }
        }
    }

    #[inline(never)]
    fn pull_tensors<'t>(&self, mut y: Tensor<'t>, g: Tensor<'t>, sweep: &mut Sweep<'t>) {
        let inputs = y.node().inputs;
        let widened: SmallVec<[Tensor<'t>; 3]>;
        let mut x = inputs;
        // A slope is taken in single precision, from a result that has not been rounded.
        if y.dtype().is_half() && (self.rule.reads_output || sweep.is_recording()) {
            widened = inputs.iter().map(|x| x.computable()).collect();
            x = &widened;
            y = if self.rule.reads_output { self.apply(x) } else { g };
        }
        let (layout, dtype) = (g.dense_layout(), self.dtypes(x).0.compute());
        for (which, &input) in inputs.iter().enumerate() {
            if !sweep.needs(input) {
            } else if sweep.is_recording() {
                let share = (self.pull)(which, x, y, g);
                sweep.pass(input, share.stretched(g.shape()).expect("a share broadcasts to the cotangent"));
            } else {
                sweep.fill(
                    input,
                    layout,
                    input.dtype().compute(),
                    #[inline(always)]
                    |out| self.backward(which, dtype, x, [y, g], out),
                );
            }
        }
    }
}

impl<'t> Arithmetic for Tensor<'t> {
    type Mask = Mask<'t>;

    fn lit(self, value: f64) -> Self {
        self.core().literal(value.into(), self.dtype().compute())
    }

    fn is_single(self) -> bool {
        self.dtype().compute().real() == DType::F32
    }

    #[track_caller]
    fn lt(self, other: impl OrConstant<Self>) -> Mask<'t> {
        Elementwise::of::<Less, 2>().test(&[self.real_part(), other.like(self).real_part()])
    }

    #[track_caller]
    fn le(self, other: impl OrConstant<Self>) -> Mask<'t> {
        Elementwise::of::<LessOrEqual, 2>().test(&[self.real_part(), other.like(self).real_part()])
    }

    #[track_caller]
    fn equals(self, other: impl OrConstant<Self>) -> Mask<'t> {
        Elementwise::of::<Equal, 2>().test(&[self, other.like(self)])
    }

    #[track_caller]
    fn select(mask: Mask<'t>, yes: Self, no: Self) -> Self {
        Self::apply::<Where, 3>([mask.erased(), yes, no])
    }
}

impl Tensor<'_> {
    #[track_caller]
    fn real_part(self) -> Self {
        self.converted(self.dtype().real())
    }
}

impl Number for Tensor<'_> {
    fn is_complex(self) -> bool {
        self.dtype().is_complex()
    }

    #[inline]
    #[track_caller]
    fn apply<F: Rule<N>, const N: usize>(x: [Self; N]) -> Self {
        Elementwise::of::<F, N>().apply(&x)
    }
}
