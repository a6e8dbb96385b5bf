//! Stopping, replacing and recomputing gradients.

use wengert::prelude::*;

use crate::errors::message_of;

#[test]
fn detach_and_straight_through() {
    let tape = Tape::new();
    let x = tape.var(2.6);
    assert_eq!((x * x.detach()).grad(x).item(), 2.6);
    let y = x.straight_through(x.round()).square();
    assert_eq!((y.item(), y.backward().wrt(x).item()), (9.0, 6.0));
}

#[test]
fn a_checkpoint_replays_randomness_and_reaches_parameters() {
    let mut params = Params::new(3);
    let layer = Linear::<f64>::new(&mut params, "layer", 4, 4);
    let outcome = |recompute: bool| {
        fn block<'t>(layer: Linear<f64>, x: Var<'t, f64>) -> Var<'t, f64> {
            layer.forward(x).tanh() * x.tape().uniform::<f64>([4])
        }
        let params = params.clone();
        let tape = Tape::with_params(&params);
        let (x, weight) = (tape.var([1.0, 2.0, 3.0, 4.0]), tape.param(layer.weight));
        let step = |x, _| if recompute { checkpoint([x], move |[x]| block(layer, x)) } else { block(layer, x) };
        let y = block(layer, (0..3).fold(layer.forward(x), step)).sum();
        let (grads, recorded) = (y.backward(), y.grad(weight));
        let second = recorded.square().sum().backward();
        let parts = [y, grads.of(x), grads.of(weight), recorded, second.of(weight), second.of(x), tape.uniform([2])];
        parts.map(Var::to_vec).concat()
    };
    for (kept, recomputed) in outcome(false).into_iter().zip(outcome(true)) {
        assert!(kept != 0.0 && (kept - recomputed).abs() <= 1e-12 * kept.abs(), "{kept} and {recomputed}");
    }
}

#[test]
fn a_checkpoint_of_a_constant_still_trains_its_parameters() {
    let mut params = Params::new(0);
    let w = params.add("w", &array![2.0]);
    Sgd::new(1.0)
        .step(&mut params, |tape| checkpoint([tape.constant(3.0)], move |[x]| (x * x.tape().param(w)).sum()))
        .unwrap();
    assert_eq!(params.get(w).item(), -1.0);
}

#[test]
fn a_scope_reads_parameters_and_draws_anew_each_time() {
    let mut params = Params::new(0);
    let w = params.add("w", &array![2.0]);
    let tape = Tape::with_params(&params);
    let [a, b] = [(); 2].map(|()| tape.scope(|inner| inner.param(w) + inner.uniform::<f64>([1])));
    assert!(a.is_constant() && a.item() != b.item() && (2.0..3.0).contains(&a.item()));
}

struct Product {
    forgets: bool,
}

impl CustomOp<f64> for Product {
    fn name(&self) -> &'static str {
        "product"
    }

    fn forward(&self, x: &[ArrayViewD<'_, f64>]) -> ArrayD<f64> {
        (&x[0] * &x[1]).reversed_axes()
    }

    fn pullback(&self, x: &[ArrayViewD<'_, f64>], _: ArrayViewD<'_, f64>, g: ArrayViewD<'_, f64>) -> Vec<ArrayD<f64>> {
        [&x[1], &x[0]].iter().skip(usize::from(self.forgets)).map(|&other| other * &g.t()).collect()
    }
}

#[test]
fn a_custom_op_has_first_derivatives_and_refuses_more() {
    let tape = Tape::new();
    let x = tape.var(array![[1.0, 2.0], [3.0, 4.0]]);
    let y = custom(Product { forgets: false }, &[x, x]);
    let g = array![[1.0, 10.0], [100.0, 1000.0]];
    assert_eq!(y.backward_with(&g).of(x).to_vec(), [2.0, 400.0, 60.0, 8000.0]);
    let slope = y.vjp(x, &g);
    assert_eq!(slope.to_vec(), [2.0, 400.0, 60.0, 8000.0]);
    assert_eq!(stack(&[y, y], 0).jacobian(x).sum().item(), 40.0);
    for message in
        [message_of(|| slope.sum().backward()), message_of(|| slope.sum().grad(x)), message_of(|| y.jvp(x, &g))]
    {
        assert!(message.contains("product") && message.contains("no second") && message.contains(file!()), "{message}");
    }
    let message = message_of(|| custom(Product { forgets: true }, &[x, x]).sum().backward());
    assert!(message.contains("gave [[2, 2]] for inputs of [[2, 2], [2, 2]]"), "{message}");
    assert_eq!(x.square().sum().backward().wrt(x).sum(), 20.0, "a panic in a sweep leaves the tape usable");
}

#[test]
fn a_pullback_may_use_a_leaked_tape_while_it_is_being_swept() {
    let tape: &'static Tape = Box::leak(Box::default());
    let (x, kept) = (tape.var([1.0, 2.0]), std::rc::Rc::new(std::cell::Cell::new(None)));
    let keeper = kept.clone();
    let y = x.custom_gradient(x, move |_, _, g| {
        keeper.set(Some(x.square().sum().backward().of(x) + 1.0));
        g
    });
    assert_eq!((y.exp().ln() * 3.0).sum().backward().of(x).round().to_vec(), [3.0, 3.0]);
    x.sin().mean().backward();
    assert_eq!(kept.get().unwrap().to_vec(), [3.0, 5.0]);
}

#[test]
fn one_tape_reads_a_store_and_its_clone() {
    let mut params = Params::new(0);
    let w = params.add("w", &array![2.0]);
    let mut target = params.clone();
    target.get_mut(w).fill(10.0);
    Sgd::new(1.0).step(&mut params, |tape| (tape.param(w) * tape.reading(&target, || tape.param(w))).sum()).unwrap();
    assert_eq!((params.get(w).item(), target.get(w).item()), (-8.0, 10.0));
}

/// Multiplies by a buffer both before and after adding 1 to it.
fn scale_and_count<'t>(x: Var<'t, f64>, count: Param<f64>) -> Var<'t, f64> {
    let (tape, before) = (x.tape(), x.tape().param(count));
    tape.update(count, before + 1.0);
    x * before * tape.param(count)
}

#[test]
fn checkpoints_and_scopes_see_buffers_as_plain_code_would() {
    let mut params = Params::new(0);
    let (w, count) = (params.add("w", &array![1.0]), params.add("count", &array![2.0]));
    params.set_role(count, Role::Buffer);
    let slope = (2.0 * 3.0) * (3.0 * 4.0) * (4.0 * 5.0) * (5.0 * 6.0);
    let loss = Sgd::new(1.0).step(&mut params, |tape| {
        let first = scale_and_count(tape.param(w), count);
        let nested = checkpoint([first], move |[x]| {
            checkpoint([scale_and_count(x, count)], move |[x]| scale_and_count(x, count))
        });
        let y = scale_and_count(nested, count).sum();
        assert_eq!(tape.scope(|inner| scale_and_count(inner.constant(1.0), count)).item(), 6.0 * 7.0);
        assert_eq!((y.grad(tape.param(w)).item(), tape.param(count).item()), (slope, 7.0));
        y
    });
    assert_eq!((loss.unwrap(), params.get(w).item(), params.get(count).item()), (slope, 1.0 - slope, 7.0));
}

#[test]
fn a_sweep_while_reading_another_store_reaches_a_checkpoints_parameters() {
    let mut params = Params::new(0);
    let w = params.add("w", &array![2.0]);
    let (target, tape) = (params.clone(), Tape::with_params(&params));
    let y = checkpoint([tape.constant(3.0)], move |[x]| (x * x.tape().param(w)).sum());
    assert_eq!(tape.reading(&target, || y.backward()).param(w).item(), 3.0);
}

#[test]
fn draws_from_the_outer_tape_inside_a_scope_do_not_come_again() {
    let tape = Tape::new();
    tape.set_seed(1);
    let inside = tape.scope(|inner| concat(&[inner.constant(tape.uniform::<f64>([1])), inner.uniform([1])], 0));
    let alone = tape.scope(|inner| inner.constant(tape.uniform([1])));
    let drawn = concat(&[inside, alone, tape.uniform([1])], 0).sort(0).to_vec();
    assert!(drawn.is_sorted_by(|a, b| a < b), "{drawn:?}");
}

#[test]
fn a_checkpoint_replays_what_it_drew_before_it_set_a_seed() {
    let tape = Tape::new();
    let x = tape.var([1.0, 1.0]);
    let y = checkpoint([x], |[x]| {
        let noisy = checkpoint([x], |[x]| x * x.tape().uniform::<f64>([2]));
        x.tape().set_seed(1);
        noisy * x.tape().uniform::<f64>([2])
    });
    assert_eq!([y.sum().backward().of(x).to_vec(), y.sum().grad(x).to_vec()], [y.to_vec(), y.to_vec()]);
}

#[test]
fn a_checkpoint_replays_the_draws_of_a_scope_inside_it() {
    let tape = Tape::new();
    let x = tape.var(1.0);
    let y = checkpoint([x], |[x]| {
        let outer = x.tape();
        x * outer.scope(|inner| inner.uniform::<f64>([1]) + outer.uniform::<f64>([1]).item())
    });
    assert_eq!((y.backward().wrt(x).item(), y.grad(x).item()), (y.item(), y.item()));
}

#[test]
fn a_substitute_is_read_by_any_layer_and_passes_its_gradient_on() {
    let mut params = Params::new(0);
    let layer = Linear { weight: params.add("w", &array![[2.0_f64]]), bias: Some(params.add("b", &array![1.0])) };
    let (target, bias) = (params.clone(), layer.bias.unwrap());
    let tape = Tape::with_params(&params);
    let (x, w) = (tape.constant([3.0]), tape.param(layer.weight));
    let output = || layer.forward(x).sum();
    let y = tape.substituting([(layer.weight, w.square())], || {
        assert_eq!(tape.substituting([(bias, x)], output).item(), 15.0);
        assert_eq!(tape.substituting([(layer.weight, -w)], output).item(), -5.0);
        assert_eq!(tape.reading(&target, output).item(), 7.0);
        output()
    });
    let gradients = (y + output()).backward();
    assert_eq!((y.item(), gradients.param(layer.weight).sum(), gradients.param(bias).sum()), (13.0, 15.0, 2.0));

    let ensemble = vmap(stack(&[w, w * 5.0], 0), |w| tape.substituting([(layer.weight, w)], output));
    assert_eq!((ensemble.to_vec(), ensemble.sum().grad(w).item()), (vec![7.0, 31.0], 18.0));
    let weight = layer.weight;
    let inside = checkpoint([w, x], move |[w, x]| x.tape().substituting([(weight, w.square())], || layer.forward(x)));
    assert_eq!(inside.sum().backward().param(weight).sum(), 12.0);
}

#[test]
#[should_panic(expected = "substitute it inside")]
fn a_checkpoint_cannot_capture_a_substitute() {
    let mut params = Params::new(0);
    let weight = params.zeros::<f32>("w", &[1]);
    let tape = Tape::with_params(&params);
    let x = tape.var([1.0_f32]);
    tape.substituting([(weight, x)], || checkpoint([x], move |[x]| x * x.tape().param(weight)));
}
