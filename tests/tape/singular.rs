//! Derivatives at points where a slope is infinite: right, or not finite, and never spoilt by a branch not taken.

use wengert::inspect::first_not_finite;
use wengert::prelude::*;

type X<'t> = Var<'t, f64>;
type Function = for<'t> fn(X<'t>) -> X<'t>;
type Plain = fn(f64) -> f64;

const NAN: f64 = f64::NAN;

/// The gradient of the sum, which a sweep in place and a recorded one must agree on.
fn gradient<'t>(y: X<'t>, x: X<'t>) -> Vec<f64> {
    let [in_place, recorded] = [y.sum().backward().of(x), y.sum().grad(x)].map(Var::to_vec);
    assert_eq!(format!("{in_place:?}").replace("-0.0", "0.0"), format!("{recorded:?}").replace("-0.0", "0.0"));
    in_place
}

#[test]
fn a_zero_at_one_point_does_not_cancel_an_infinity() {
    elementwise! { CosOfRoot(x) = x.sqrt().cos(); }
    let functions: [Function; 7] = [
        |x| x.sqrt().cos(),
        |x| x.map(CosOfRoot),
        |x| x.cbrt().powi(3),
        |x| x.powi(3).cbrt(),
        |x| x.pow(101.0).pow(1.0 / 101.0),
        |x| x.sqrt().unsqueeze(0).matmul(x.sqrt().unsqueeze(1)),
        |x| concat(&[x.sqrt(), x.sqrt()], 0).cumprod(0).index_axis(0, 1),
    ];
    for (i, function) in functions.into_iter().enumerate() {
        let tape = Tape::new();
        let x = tape.var([0.0]);
        assert!(gradient(function(x), x)[0].is_nan(), "function {i}");
    }
}

#[test]
fn a_length_has_slope_zero_and_no_finite_curvature_at_the_origin() {
    let lengths: [Function; 4] = [
        |x| x.norm(),
        |x| x.std(),
        |x| x.index_axis(0, 0).hypot(x.index_axis(0, 1)),
        |x| x.index_axis(0, 0).complex(x.index_axis(0, 1)).abs(),
    ];
    for (i, length) in lengths.into_iter().enumerate() {
        let tape = Tape::new();
        let x = tape.var([0.0, 0.0]);
        assert_eq!(gradient(length(x), x), [0.0; 2]);
        for y in [length(x).square(), (-length(x).square()).exp()] {
            assert_eq!(gradient(y, x), [0.0; 2]);
            assert!(y.hessian(x).diagonal().to_vec().iter().all(|second| second.is_nan()), "length {i}");
        }
    }
}

#[test]
fn the_root_of_a_sum_of_squares_points_to_norm() {
    let tape = Tape::new();
    let found = first_not_finite(tape.var([0.0, 0.0]).square().sum().sqrt()).unwrap();
    assert!(found.op == Some("sqrt") && found.to_string().contains("`norm`"), "{found}");
}

#[test]
fn a_zero_all_around_cancels_an_infinity() {
    elementwise! { RootOfRelu(x) = (x - 1.0).relu().sqrt(); }
    let functions: [Function; 9] = [
        |x| x.gt(0.0).select(x.sqrt(), 0.0),
        |x| x.sqrt() * 0.0,
        |x| (x - 1.0).relu() * x.sqrt(),
        |x| x.map(RootOfRelu),
        |x| (x - 1000.0).exp().sqrt(),
        |x| (x.sqrt() + 50.0).sigmoid(),
        |x| x.gt(0.0).select((0..1000).fold(x.sqrt(), |y, _| y.sin()), 0.0),
        |x| x.gt(0.0).select(checkpoint([x], |[x]| x.sqrt()), 0.0),
        |x| x.gt(0.0).select(x.sqrt().custom_gradient(x.lit(1.0).broadcast([1]), |_, _, g| g * 2.0), 0.0),
    ];
    for (i, function) in functions.into_iter().enumerate() {
        let tape = Tape::new();
        let x = tape.var([0.0]);
        assert_eq!(gradient(function(x), x), [0.0], "function {i}");
        assert_eq!(gradient(function(x).sum().grad(x), x), [0.0], "function {i}");
    }
}

#[test]
fn a_masked_row_spoils_no_product() {
    let tape = Tape::new();
    let (x, w) = (tape.constant(array![[1.0, 2.0], [NAN, 0.0]]), tape.var(array![[1.0], [1.0]]));
    let products = [
        x.matmul(w),
        x.linear_then(w.t(), None, Relu),
        x.unsqueeze(1).conv1d(w.reshape([1, 1, 2]), None, ConvOptions::new()),
    ];
    for y in products {
        assert_eq!(gradient(y.is_nan().select(0.0, y), w), [1.0, 2.0]);
    }
}

#[test]
fn a_masked_row_spoils_no_step() {
    let mut params = Params::new(0);
    let w = params.add("w", &array![[1.0], [1.0]]);
    fn loss<'t>(tape: &'t Tape<'_>, w: Param<f64>) -> X<'t> {
        let y = tape.constant(array![[1.0, 2.0], [NAN, 0.0]]).matmul(tape.param(w));
        y.is_nan().select(0.0, y).sum()
    }
    let mut grads = Grads::new();
    for batches in [1.0, 2.0] {
        grads.accumulate(&params, |tape| loss(tape, w)).unwrap();
        assert_eq!(grads.get(w).unwrap(), (array![[1.0], [2.0]] * batches).into_dyn());
    }
    Sgd::new(1.0).step(&mut params, |tape| loss(tape, w)).unwrap();
    assert_eq!(params.get(w), array![[0.0], [-1.0]].into_dyn());
}

#[test]
fn a_hidden_key_has_no_effect_on_any_gradient() {
    for queries in [1, 8] {
        let gradients = |hidden: f64| {
            let tape = Tape::new();
            let q = tape.linspace(-1.0, 1.0, 2 * queries).reshape([queries, 2]).to_var();
            let k = tape.var(array![[1.0, 0.5], [-1.0, 2.0], [hidden, 0.0]]);
            let v = tape.var(array![[7.0], [-2.0], [hidden]]);
            let y = q.attention(k, v, Attention::new().padding(tape.constant([false, false, true]))).square().sum();
            [q, k, v].map(|x| y.backward().of(x).to_vec()).concat()
        };
        for hidden in [NAN, f64::INFINITY] {
            let close = gradients(hidden).iter().zip(gradients(0.0)).all(|(got, want)| (got - want).abs() < 1e-12);
            assert!(close, "{:?}", gradients(hidden));
        }
    }
}

/// A function of one number, on the tape and in the standard library's arithmetic.
#[derive(Debug)]
enum Program {
    Input,
    Step(usize, Box<Program>),
    Join(usize, Box<[Program; 2]>),
    /// The first, chosen by a test that holds all around 0, and the second, which may be anything there.
    Branch(usize, Box<[Program; 2]>),
}

/// Each takes 0 to 0, where it is singular or stationary, so that any chain of them meets its singular points.
const STEPS: [(Function, Plain); 14] = [
    (|x| x.sqrt(), f64::sqrt),
    (|x| x.cbrt(), f64::cbrt),
    (|x| x.square(), |x| x * x),
    (|x| x.powi(3), |x| x * x * x),
    (|x| x.pow(1.5), |x| x.powf(1.5)),
    (|x| x.sin(), f64::sin),
    (|x| 1.0 - x.cos(), |x| 2.0 * (x / 2.0).sin().powi(2)),
    (|x| x.exp_m1(), f64::exp_m1),
    (|x| (1.0 - x).acos(), |x| 2.0 * (x / 2.0).sqrt().asin()),
    (|x| (1.0 + x).acosh(), |x| 2.0 * (x / 2.0).sqrt().asinh()),
    (|x| stack(&[x, x * 2.0], 0).norm(), |x| 5_f64.sqrt() * x.abs()),
    (|x| x.hypot(x * 2.0), |x| 5_f64.sqrt() * x.abs()),
    (|x| stack(&[x, -x], 0).std(), f64::abs),
    (|x| x.complex(x).abs(), |x| 2_f64.sqrt() * x.abs()),
];

impl Program {
    fn random(random: &mut Random, depth: usize) -> Self {
        let (kind, which) = (if depth == 0 { 0 } else { random.below(10) }, random.below(1 << 16));
        let mut part = || Self::random(random, depth - 1);
        match kind {
            0 => Self::Input,
            1 | 2 => Self::Join(which % 4, Box::new([part(), part()])),
            3 | 4 => Self::Branch(which % 4, Box::new([part(), part()])),
            _ => Self::Step(which % STEPS.len(), Box::new(part())),
        }
    }

    /// Without `spare`, the branches that are not taken are left out.
    fn record<'t>(&self, x: X<'t>, spare: bool) -> X<'t> {
        match self {
            Self::Input => x,
            Self::Step(which, inner) => STEPS[*which].0(inner.record(x, spare)),
            Self::Branch(_, parts) if !spare => parts[0].record(x, spare),
            Self::Branch(which, parts) => {
                let [taken, other] = parts.each_ref().map(|part| part.record(x, spare));
                match which {
                    0 => x.lt(0.5).select(taken, other.ln() * other),
                    1 => stack(&[taken, other.recip()], 0).index_axis(0, 0),
                    2 => stack(&[taken, other], 0).matmul(x.tape().constant(array![[1.0], [0.0]])).sum(),
                    _ => taken + (x - 0.5).relu() * other,
                }
            }
            Self::Join(which, parts) => {
                let [a, b] = parts.each_ref().map(|part| part.record(x, spare));
                [a + b, a * b, a.flatten().matmul(b.reshape([1, 1])).sum(), stack(&[a, b], 0).prod()][*which]
            }
        }
    }

    fn at(&self, x: f64) -> f64 {
        match self {
            Self::Input => x,
            Self::Step(which, inner) => STEPS[*which].1(inner.at(x)),
            Self::Branch(_, parts) => parts[0].at(x),
            Self::Join(0, parts) => parts[0].at(x) + parts[1].at(x),
            Self::Join(_, parts) => parts[0].at(x) * parts[1].at(x),
        }
    }

    /// The first and second derivatives at 0 that exist, from each side on which the function does.
    fn derivatives(&self) -> [Option<f64>; 2] {
        let limit = |estimate: &dyn Fn(f64) -> f64, [far, near]: [f64; 2]| {
            let sides = [1.0, -1.0].into_iter().filter(|side| !self.at(side * far).is_nan());
            let all: Vec<_> = sides.flat_map(|side| [estimate(side * near), estimate(side * far)]).collect();
            all.iter()
                .all(|value| (value - all[0]).abs() < 1e-4 * (1.0 + all[0].abs()))
                .then(|| all.first().copied())?
        };
        let first = limit(&|h| self.at(h) / h, [1e-20, 1e-30]);
        let steps = if first.is_some_and(|first| first.abs() < 1e-4) { [1e-20, 1e-30] } else { [1e-6, 1e-7] };
        [first, first.and(limit(&|h| (self.at(2.0 * h) - 2.0 * self.at(h)) / (h * h), steps))]
    }

    /// Whether a length stands where its argument has a slope, and the function is defined on one side only. It then
    /// has a derivative, which the length's conventional slope of 0 need not give.
    fn has_one_sided_kink(&self) -> bool {
        format!("{self:?}")
            .split("Step(")
            .skip(1)
            .any(|rest| rest.split(',').next().unwrap().parse::<usize>().unwrap() >= 10)
            && (self.at(1e-9).is_nan() || self.at(-1e-9).is_nan())
    }
}

#[test]
fn random_programs_at_singular_points() {
    let (mut right, mut loud) = (0, 0);
    for seed in 0..3000 {
        let program = Program::random(&mut Random::new(seed), 1 + seed as usize % 4);
        let derivatives = |spare| {
            let tape = Tape::new();
            let x = tape.var(0.0);
            let y = program.record(x, spare);
            [gradient(y, x)[0], gradient(y.grad(x), x)[0]]
        };
        let (got, pruned) = (derivatives(true), derivatives(false));
        for (order, want) in program.derivatives().into_iter().enumerate() {
            let (got, pruned) = (got[order], pruned[order]);
            assert!(
                got == pruned || !pruned.is_finite(),
                "seed {seed}: a branch not taken made {got} of {pruned} in {program:?}"
            );
            let Some(want) = want.filter(|_| !program.has_one_sided_kink()) else { continue };
            let is_right = (got - want).abs() < 1e-3 * (1.0 + want.abs());
            assert!(
                is_right || !got.is_finite(),
                "seed {seed}: derivative {} is {got}, not {want}, in {program:?}",
                order + 1
            );
            *if is_right { &mut right } else { &mut loud } += 1;
        }
    }
    assert!(right > 1000 && loud > 100, "{right} were right, and {loud} not finite");
}
