//! Panics in users' code, leaked and nested tapes, and oddly placed data. After each, the next step is right.

use std::cell::Cell;
use std::rc::Rc;

use wengert::prelude::*;
use wengert::{Activation, Isa};

use crate::errors::message_of;

/// Panics at the call with this number, counting from 1.
#[derive(Clone)]
struct Fuse(Rc<Cell<i32>>);

impl Fuse {
    fn burn(&self) {
        self.0.set(self.0.get() - 1);
        assert!(self.0.get() != 0, "the fuse has blown");
    }
}

impl CustomOp<f64> for Fuse {
    fn forward(&self, x: &[ArrayViewD<'_, f64>]) -> ArrayD<f64> {
        self.burn();
        &x[0] * 2.0
    }

    fn pullback(&self, _: &[ArrayViewD<'_, f64>], _: ArrayViewD<'_, f64>, g: ArrayViewD<'_, f64>) -> Vec<ArrayD<f64>> {
        self.burn();
        vec![&g * 2.0]
    }
}

/// A loss that burns the fuse in every kind of callback, one inside another.
fn hazardous<'t, 'env>(tape: &'t Tape<'env>, target: &'env Params, layer: Linear<f64>, fuse: &Fuse) -> Var<'t, f64> {
    tape.set_seed(1);
    let x = layer.forward(tape.normal([4, 3])).dropout(0.2);
    let goal = tape.reading(target, || {
        tape.scope(|inner| {
            fuse.burn();
            layer.forward(inner.constant(x))
        })
    });
    let fuse = fuse.clone();
    let y = checkpoint([x], move |[x]| {
        let (first, second) = (fuse.clone(), fuse.clone());
        let x = checkpoint([layer.forward(x)], move |[x]| custom(first.clone(), &[x.tanh()]));
        fuse.burn();
        x.custom_gradient(x, move |_, _, g| {
            second.burn();
            g
        })
    });
    y.mse(goal)
}

#[test]
fn a_step_that_panics_anywhere_changes_no_weight_and_spares_the_next() {
    let mut params = Params::new(0);
    let layer = Linear::<f64>::new(&mut params, "layer", 3, 3);
    let (target, fuse) = (params.clone(), Fuse(Rc::default()));
    let step = |adam: &mut Adam, params: &mut Params| adam.step(params, |tape| hazardous(tape, &target, layer, &fuse));
    let mut expected = params.clone();
    step(&mut Adam::new(0.1), &mut expected).unwrap();
    let calls = -fuse.0.get();
    assert!(calls >= 8 && expected.get(layer.weight) != params.get(layer.weight));
    for failing in 1..=calls {
        let (mut params, mut adam) = (params.clone(), Adam::new(0.1));
        fuse.0.set(failing);
        assert!(message_of(|| step(&mut adam, &mut params)).contains("fuse"));
        assert_eq!(params.get(layer.weight), target.get(layer.weight));
        step(&mut adam, &mut params).unwrap();
        assert_eq!(params.get(layer.weight), expected.get(layer.weight));
    }
}

#[test]
fn a_tape_that_has_seen_a_panic_carries_on() {
    let mut params = Params::new(0);
    let layer = Linear::<f64>::new(&mut params, "layer", 3, 3);
    let (mut target, fuse) = (params.clone(), Fuse(Rc::default()));
    target.get_mut(layer.weight).fill(0.5);
    let tape = Tape::with_params(&params);
    let weight = tape.param(layer.weight);
    let slopes = || {
        let loss = hazardous(&tape, &target, layer, &fuse);
        [loss.backward().of(weight).to_vec(), loss.grad(weight).to_vec()]
    };
    let expected = slopes();
    for failing in 1..=-fuse.0.get() {
        fuse.0.set(failing);
        assert!(message_of(slopes).contains("fuse"));
        assert_eq!(slopes(), expected);
    }
}

#[test]
fn a_forgotten_tape_leaves_its_inputs_free_and_later_tapes_whole() {
    let mut params = Params::new(0);
    let w = params.add("w", &array![2.0]);
    for _ in 0..3 {
        let (tape, input) = (Tape::with_params(&params), vec![3.0]);
        (tape.param(w) * tape.var(&input)).sum().backward();
        std::mem::forget(tape);
        drop(input);
        Sgd::new(0.25).step(&mut params, |tape| tape.param(w).square().sum()).unwrap();
    }
    assert_eq!(params.get(w).item(), 0.25);
}

#[test]
fn nested_tapes_may_end_in_any_order() {
    let mut tapes: Vec<Tape> = (0..20).map(|_| Tape::new()).collect();
    let outer = Tape::new();
    let x = outer.var([1.0, 2.0]);
    let mut y = x;
    for i in 0..20 {
        let inner = tapes.swap_remove(i * 7 % tapes.len());
        let own = inner.var(y.to_vec());
        y += outer.copy(own.square().sum().backward().of(own)) * 0.0 + x;
        drop(inner);
        Tape::new().full([2], f64::NAN).exp();
    }
    assert_eq!((y.to_vec(), y.sum().backward().of(x).to_vec()), (vec![21.0, 42.0], vec![21.0; 2]));
}

#[test]
fn a_tape_works_while_its_thread_is_ending() {
    struct Last(std::sync::mpsc::Sender<f32>);
    impl Drop for Last {
        fn drop(&mut self) {
            self.0.send(total()).unwrap();
        }
    }
    fn total() -> f32 {
        let tape = Tape::new();
        let x = tape.ones::<f32>([3, 4]).to_var();
        (x.softmax(1) + x).sum().backward().wrt(x).sum().round()
    }
    thread_local!(static LAST: Cell<Option<Last>> = const { Cell::new(None) });
    let (sender, receiver) = std::sync::mpsc::channel();
    let work = || {
        LAST.set(Some(Last(sender)));
        total()
    };
    assert_eq!([std::thread::spawn(work).join().unwrap(), receiver.recv().unwrap()], [12.0; 2]);
}

#[test]
fn no_op_takes_a_variable_of_another_tape() {
    let (tape, other) = (Tape::new(), Tape::new());
    let [x, y] = [&tape, &other].map(|tape| tape.ones::<f32>([6, 6]).to_var());
    let (row, picks, mask) = (y.index_axis(0, 0), other.zeros::<usize>([6]), y.gt(0.0));
    let mistakes: [&dyn Fn() -> usize; 16] = [
        &|| x.matmul(y).len(),
        &|| x.linear(x, row).len(),
        &|| concat(&[x, y], 0).len(),
        &|| add_n(&[x, x, y]).len(),
        &|| einsum("ij,jk", &[x, y]).len(),
        &|| x.take(picks, 0).len(),
        &|| x.cross_entropy(picks).len(),
        &|| mask.select(x, 0.0).len(),
        &|| x.layer_norm(row, None, 1e-5).len(),
        &|| x.attention(x, x, Attention::new().allow(mask)).len(),
        &|| x.attention(y, y, Attention::new()).len(),
        &|| x.conv1d(y.unsqueeze(2), None, ConvOptions::new()).len(),
        &|| checkpoint([x, y], |[x, y]| x * y).len(),
        &|| x.jvp(y, y).len(),
        &|| x.vjp(x, y).len(),
        &|| x.jacobian(y).len(),
    ];
    for (i, mistake) in mistakes.iter().enumerate() {
        assert!(message_of(mistake).contains("different tapes"), "mistake {i}");
    }
    assert_eq!(x.sum().backward().wrt(x).sum(), 36.0);
}

#[test]
fn complex_numbers_need_only_the_alignment_of_their_parts() {
    #[repr(C, align(8))]
    struct Offset(f32, [Complex32; 400]);
    let data = Offset(0.0, std::array::from_fn(|i| Complex32::new(i as f32, 1.0)));
    let matrix = ArrayView2::from_shape((20, 20), &data.1).unwrap();
    for isa in Isa::available() {
        let transposed = isa.run(|| Tape::new().constant(matrix).t().to_array());
        assert_eq!(transposed, matrix.t().into_dyn());
    }
}

#[test]
fn an_axis_of_length_one_may_have_any_stride() {
    use ndarray::ShapeBuilder;
    let wild = ArrayView2::from_shape((1, 1).strides([isize::MAX as usize; 2].into()), &[3.0]).unwrap();
    let tape = Tape::new();
    let x = tape.var(wild);
    assert_eq!((x.trace().square().backward().wrt(x).item(), x.t().flip(0).value().sum()), (6.0, 3.0));
}

#[test]
fn what_threads_share_is_send_and_sync() {
    fn shared<T: Send + Sync>() {}
    shared::<(Params, Grads, Adam, Mlp, Activation, Random)>();
}
