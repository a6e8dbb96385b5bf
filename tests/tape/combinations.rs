//! Random nestings of checkpoints, scopes, custom gradients and other stores, against the same programs in plain ops.

use std::rc::Rc;
use std::sync::LazyLock;

use wengert::prelude::*;

const WIDTH: usize = 3;

struct Model {
    params: Params,
    target: Params,
    /// The last one's weight is frozen.
    layers: [Linear<f64>; 3],
    gain: Param<f64>,
    count: Param<f64>,
}

static MODEL: LazyLock<Model> = LazyLock::new(|| {
    let mut params = Params::new(5);
    let layers = ["a", "b", "c"].map(|name| Linear::new(&mut params, name, WIDTH, WIDTH));
    let (gain, count) = (params.add("gain", &array![1.5, -0.5, 0.75]), params.add("count", &array![1.0]));
    params.set_role(layers[2].weight, Role::Frozen);
    params.set_role(count, Role::Buffer);
    let mut target = params.clone();
    layers.iter().for_each(|layer| target.get_mut(layer.weight).mapv_inplace(|w| 0.3 - w));
    target.get_mut(gain).fill(0.9);
    Model { params, target, layers, gain, count }
});

type Program = Rc<[Step]>;

enum Step {
    Layer(usize),
    Dropout,
    Noise,
    Count,
    Half,
    Detached,
    /// An input gradient in the forward pass, as in a physics-informed loss.
    Slope,
    /// A custom gradient whose pullback reads the store and takes a derivative of its own.
    Custom,
    Reading(Program),
    Evaluating(Program),
    Scope(Program),
    Checkpoint(Program),
    /// A checkpoint with a second argument that depends on the first.
    Residual(Program),
}

fn random_program(random: &mut Random, depth: usize) -> Program {
    let steps = 1 + random.below(4);
    let step = |_| match random.below(if depth == 0 { 9 } else { 16 }) {
        0 | 1 => Step::Layer(random.below(3)),
        2 => Step::Dropout,
        3 => Step::Noise,
        4 => Step::Count,
        5 => Step::Half,
        6 => Step::Detached,
        7 => Step::Slope,
        8 => Step::Custom,
        9 => Step::Reading(random_program(random, depth - 1)),
        10 => Step::Evaluating(random_program(random, depth - 1)),
        11 => Step::Scope(random_program(random, depth - 1)),
        12 | 13 => Step::Checkpoint(random_program(random, depth - 1)),
        _ => Step::Residual(random_program(random, depth - 1)),
    };
    (0..steps).map(step).collect()
}

fn wave(x: Var<'_, f64>) -> Var<'_, f64> {
    let tape = x.tape();
    (x * tape.param(MODEL.gain).detach() * tape.param(MODEL.count)).sin()
}

/// Runs a program, with its checkpoints and custom gradients if `wrapped`.
fn run<'t>(program: &Program, x: Var<'t, f64>, wrapped: bool) -> Var<'t, f64> {
    let (tape, model) = (x.tape(), &*MODEL);
    program.iter().fold(x, |x, step| match step {
        Step::Layer(i) => model.layers[*i].forward(x).tanh() * tape.param(model.gain),
        Step::Dropout => x.dropout(0.3) + 0.1,
        Step::Noise => x * (tape.uniform::<f64>([WIDTH]) + 0.5),
        Step::Count => {
            let before = tape.param(model.count);
            tape.update(model.count, before * 0.9 + x.mean() * 0.1);
            x * before + tape.param(model.count)
        }
        Step::Half => x.cast::<f16>().sin().cast(),
        Step::Detached => x * x.detach().cos(),
        Step::Slope => x.grad_of(|x| model.layers[0].forward(x).sin().sum()) + x,
        Step::Custom if wrapped => x.custom_gradient(wave(x), |x, _, g| (wave(x) * g).sum().grad(x)),
        Step::Custom => wave(x),
        Step::Reading(inner) => tape.reading(&model.target, || run(inner, x, wrapped)),
        Step::Evaluating(inner) => {
            let was_training = tape.is_training();
            tape.set_training(false);
            let y = run(inner, x, wrapped);
            tape.set_training(was_training);
            y
        }
        Step::Scope(inner) => x * tape.scope(|own| run(inner, own.constant(x), wrapped).cos()),
        Step::Checkpoint(inner) if wrapped => {
            let inner = inner.clone();
            checkpoint([x], move |[x]| run(&inner, x, true))
        }
        Step::Checkpoint(inner) => run(inner, x, false),
        Step::Residual(inner) if wrapped => {
            let inner = inner.clone();
            checkpoint([x, x.sin()], move |[x, sine]| run(&inner, x, true) + sine)
        }
        Step::Residual(inner) => run(inner, x, false) + x.sin(),
    })
}

/// Values, first and second derivatives by every route, and the store after a step.
fn outcome(program: &Program, wrapped: bool) -> Vec<f64> {
    let (model, input) = (&*MODEL, array![[0.3, -0.7, 1.1], [0.9, 0.2, -0.4]]);
    let tape = Tape::with_params(&model.params);
    tape.set_training(true);
    tape.set_seed(1);
    let x = tape.var(&input);
    let y = run(program, x, wrapped);
    let (loss, by) = (y.square().sum(), [x, tape.param(model.layers[0].weight), tape.param(model.gain)]);
    let slopes = loss.grad(by);
    let steepness = add_n(&slopes.map(|slope| slope.square().sum()));
    let mut parts = vec![y, y.jvp(x, &input), y.jvp(by[2], [1.0, 2.0, 3.0]), tape.param(model.count)];
    parts.extend(slopes.into_iter().chain(steepness.grad(by)).chain([tape.uniform([1])]));
    for grads in [loss.backward(), steepness.backward()] {
        parts.extend(by.map(|x| grads.of(x)));
    }
    let mut numbers = parts.into_iter().flat_map(Var::to_vec).collect::<Vec<_>>();
    let mut params = model.params.clone();
    let step = Sgd::new(1.0).step(&mut params, |tape| {
        tape.set_seed(2);
        run(program, tape.constant(&input), wrapped).square().sum() + tape.param(model.gain).sum()
    });
    numbers.push(step.unwrap());
    for param in model.layers.iter().map(|layer| layer.weight).chain([model.gain, model.count]) {
        numbers.extend(params.get(param));
    }
    numbers
}

#[test]
fn wrapping_a_program_changes_no_value_and_no_derivative() {
    for seed in 0..400 {
        let program = random_program(&mut Random::new(seed), 3);
        let (plain, wrapped) = (outcome(&program, false), outcome(&program, true));
        let scale = plain.iter().fold(1.0, |scale: f64, x| scale.max(x.abs()));
        for (i, (plain, wrapped)) in plain.into_iter().zip(wrapped).enumerate() {
            // Cotangents of half-precision values are summed in `f32`, in another order.
            let bound = 1e-5 * plain.abs() + 1e-7 * scale;
            assert!((plain - wrapped).abs() <= bound, "seed {seed}, number {i}: {plain} and {wrapped}");
        }
    }
}
