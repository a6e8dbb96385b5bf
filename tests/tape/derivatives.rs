//! Sweeps and the derivatives built on them.

use wengert::prelude::*;

#[test]
fn the_types_of_a_plain_expression_are_inferred() {
    let tape = Tape::new();
    let x = tape.var(array![0.5, 1.0, 2.0]);
    let y = (x.sin() * x + 1.0).sum();
    let want = array![0.5_f64, 1.0, 2.0].mapv(|x| x.cos() * x + x.sin());
    assert!((&y.backward().wrt(x) - &want).iter().all(|error| error.abs() < 1e-15));
    assert_eq!(format!("{:.1}", (1.0 - x).t()), "[0.5, 0.0, -1.0], shape=[3], dtype=f64");
    assert_eq!(format!("{:?}", x.gt(1)), "[false, false, true], shape=[3], dtype=bool, op=less");
}

#[test]
fn a_shared_cotangent_reaches_every_use() {
    let tape = Tape::new();
    let (a, b) = (tape.var([1.0, 2.0]), tape.var([3.0, 4.0]));
    let sum = a + b;
    let grads = ((sum + sum) + (a * a).reshape([2, 1]).flatten() + b).backward_with([1.0, 10.0]);
    assert_eq!((grads.of(a).to_vec(), grads.of(b).to_vec()), (vec![4.0, 60.0], vec![3.0, 30.0]));
    assert_eq!(grads.of(sum).to_vec(), [2.0, 20.0], "an intermediate");
}

#[test]
fn one_tape_can_be_swept_many_times() {
    let tape = Tape::new();
    let (x, unused) = (tape.var([1.0, 2.0]), tape.var([5.0; 3]));
    let (squares, cubes) = (x.square().sum(), x.powi(3).sum());
    let first = squares.backward().wrt(x);
    for _ in 0..3 {
        assert_eq!(cubes.backward().of(x).to_vec(), [3.0, 12.0]);
    }
    assert_eq!(first, array![2.0, 4.0].into_dyn(), "an earlier result stays as it was");
    let later = tape.var(1.0);
    assert_eq!((squares.backward().of(unused).to_vec(), squares.grad(later).item()), (vec![0.0; 3], 0.0));
    assert_eq!((later.backward().wrt(later).item(), squares.grad(squares).item()), (1.0, 1.0));
}

#[test]
fn a_gradient_by_an_intermediate_and_by_its_input_are_both_whole() {
    let tape = Tape::new();
    let x = tape.var(3.0);
    let h = x * x;
    let (by_x, by_h) = (h * x + h).grad((x, h));
    assert_eq!((by_x.item(), by_h.item()), (33.0, 4.0));
}

#[test]
fn derivatives_go_to_any_order() {
    let tape = Tape::new();
    let x = tape.var(0.5_f64);
    let mut y = (x * 2.0).exp();
    for order in 1..=8 {
        y = y.grad(x);
        assert!((y.item() / 1.0_f64.exp() - f64::from(1 << order)).abs() < 1e-12);
    }
    let zero = tape.var(0.0);
    assert_eq!((zero.exp() - 1.0).square().grad(zero).grad(zero).item(), 2.0, "through a zero cotangent");
}

#[test]
fn nested_derivatives_keep_their_perturbations_apart() {
    let tape = Tape::new();
    let x = tape.constant(5.0);
    assert_eq!(x.grad_of(|x| x * x.grad_of(|y| x + y)).item(), 1.0);
    assert_eq!(x.grad_of(|x| x * x.grad_of(|y| x * y)).item(), 10.0);
    assert_eq!(x.grad_of(|x| x.grad_of(|y| y.grad_of(|z| x * y * z * z))).item(), 40.0);
}

#[test]
fn jacobians_and_hessians() {
    let tape = Tape::new();
    let x = tape.var([1.0, 2.0]);
    let tall = concat(&[x * x, x.prod().unsqueeze(0)], 0);
    assert_eq!(tall.jacobian(x).value(), array![[2.0, 0.0], [0.0, 4.0], [2.0, 1.0]].into_dyn());
    assert_eq!(tall.slice(s![2..]).jacobian(x).value(), array![[2.0, 1.0]].into_dyn());
    assert_eq!(x.outer(x).jacobian(x).shape(), [2, 2, 2]);
    assert_eq!(x.narrow(0, 0, 0).jacobian(x).shape(), [0, 2]);
    let y = x.prod() * x.index_axis(0, 0);
    assert_eq!(y.hessian(x).value(), array![[4.0, 2.0], [2.0, 0.0]].into_dyn());
    assert_eq!(y.hvp(x, [1.0, 10.0]).to_vec(), [24.0, 2.0]);
    assert_eq!(y.hessian(x).sum().grad(x).to_vec(), [4.0, 2.0], "a Hessian can be differentiated");
    assert_eq!(x.sum().hessian(x).to_vec(), [0.0; 4]);
}

#[test]
fn real_and_complex_mix() {
    let tape = Tape::new();
    let (x, z) = (tape.var(1.0), tape.var(Complex64::I));
    assert_eq!((x + x * Complex64::I).real().backward().wrt(x).item(), 1.0);
    let slope = z.exp().real().backward().wrt(z).item();
    assert!((slope - Complex::new(1.0_f64.cos(), -1.0_f64.sin())).norm() < 1e-15);
    let below = tape.constant(Complex::new(-5.0, -0.0));
    assert_eq!((below + x).sqrt().item(), Complex::new(0.0, -2.0), "a real operand keeps the side of the cut");
}

#[test]
fn half_precision_gradients_accumulate_in_single() {
    let tape = Tape::new();
    let x = tape.var(bf16::ONE);
    let y = (0..1000).fold(x * 0.0, |sum, _| sum + x * 0.0009765625);
    assert_eq!(y.backward().wrt(x).item(), bf16::from_f64(1000.0 / 1024.0));
    assert_eq!(tape.ones::<f16>([5000]).sum().item(), f16::from_f64(5000.0));
    let far = tape.var(f16::from_f64(4.0));
    assert_eq!(far.tanh().backward().wrt(far).item(), f16::from_f64(4.0_f64.cosh().powi(-2)));
}

#[test]
fn inputs_of_any_layout_are_borrowed() {
    let data = Array::from_shape_fn((4, 6), |(i, j)| (10 * i + j) as f32);
    let owned = data.clone();
    let address = owned.as_ptr();
    let tape = Tape::new();
    for view in [data.view(), data.t(), data.slice(s![..;-1, 1..;2]), data.slice(s![..0, ..])] {
        let x = tape.var(view);
        assert_eq!((x.value(), x.to_vec()), (view.into_dyn(), view.iter().copied().collect()));
        assert_eq!(x.value().as_ptr(), view.as_ptr());
        assert_eq!(x.square().sum().backward().wrt(x), (&view * 2.0).into_dyn());
    }
    assert_eq!(tape.constant(owned).value().as_ptr(), address);
}

#[test]
fn weights_that_are_used_many_times_get_every_product() {
    for (count, steps, rows) in [(1, 2, 1), (2, 200, 1), (3, 30, 5), (20, 3, 8)] {
        let tape = Tape::new();
        tape.set_seed(0);
        let weights: Vec<_> = (0..count).map(|_| (tape.normal::<f64>([24, 24]) * 0.2).to_var()).collect();
        let uses = weights.iter().cycle().take(count * steps).enumerate();
        let y = uses.fold(tape.normal([24, rows]).t(), |h, (i, &w)| {
            if i % 3 == 0 { h.matmul(w) } else { h.linear(w, None) }.tanh() + h * 0.5
        });
        // A recorded sweep gathers nothing.
        let (grads, recorded) = (y.sum().backward(), y.sum().grad(&weights[..]));
        for (&w, want) in weights.iter().zip(recorded) {
            assert!((grads.of(w) - want).norm().item() < 1e-12 * want.norm().item());
        }
    }
}
