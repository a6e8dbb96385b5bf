//! What the tape asks of the allocator and of the stack.

use wengert::prelude::*;

use crate::counting::usage_of;

/// The most memory that `work` holds on a thread that has nothing to recycle.
fn cold_peak(work: impl FnOnce() + Send) -> isize {
    std::thread::scope(|scope| scope.spawn(|| usage_of(work).peak).join().unwrap())
}

fn assert_warm_steps_do_not_allocate<T: RealElement>(loss: impl for<'t> Fn(&Mlp<T>, Var<'t, T>) -> Var<'t, T>) {
    let mut params = Params::new(1);
    let (model, mut adam) = (Mlp::new(&mut params, "mlp", &[20, 33, 5], Tanh), Adam::new(1e-3));
    let batch = Array2::from_shape_fn((7, 20), |(i, j)| T::of((i * j) as f64 / 100.0));
    let mut step = || _ = adam.step(&mut params, |tape| loss(&model, tape.var(&batch))).unwrap();
    assert!(usage_of(&mut step).calls > 0, "the first step shows that the count works");
    step();
    assert_eq!(usage_of(|| (0..10).for_each(|_| step())).calls, 0);
}

#[test]
fn a_warm_step_does_not_allocate() {
    assert_warm_steps_do_not_allocate::<f32>(|model, x| model.forward(x).cross_entropy([0, 1, 2, 3, 4, 0, 1]));
    assert_warm_steps_do_not_allocate::<f64>(|model, x| model.forward(x).gelu().mse(x.slice(s![.., ..;4])));
    assert_warm_steps_do_not_allocate::<f32>(|model, x| model.forward(x).sum().grad(x).square().mean());
    assert_warm_steps_do_not_allocate::<f32>(|model, x| {
        let y = model.forward(x);
        let joined = concat(&[y.softmax(0), y.take([3, 1], 0), y.sort(1).cumsum(0).flip(1)], 0);
        einsum("ij,kj->ik", &[joined, y]).logsumexp_over(1).norm() + (y - y.max_over(Keep(1))).t().std()
    });
}

#[test]
fn a_million_nodes_sweep_and_drop_on_a_small_stack() {
    let chain = || {
        for sweeps in [true, false] {
            let tape = Tape::new();
            let x = tape.var(1.0_f64);
            let y = (0..1_000_000).fold(x, |y, _| y + 1e-6 * y);
            assert!((y.item() - 2.7182805).abs() < 1e-7);
            assert!(!sweeps || (y.backward().wrt(x).item() - 2.7182805).abs() < 1e-7);
        }
    };
    std::thread::Builder::new().stack_size(2 << 20).spawn(chain).unwrap().join().unwrap();
}

#[test]
fn passes_on_their_own_tapes_keep_memory_flat() {
    let mut params = Params::new(0);
    let (layer, x) = (Linear::<f32>::new(&mut params, "layer", 8, 8), Array2::ones((40, 8)));
    let pass = |rows| _ = layer.forward(Tape::with_params(&params).constant(x.slice(s![..rows, ..])));
    (0..3).for_each(|_| pass(40));
    assert_eq!(usage_of(|| (0..100_000).for_each(|i| pass(1 + i % 40))).calls, 0);
}

#[test]
fn only_the_first_step_allocates_for_large_values() {
    let input = Array1::<f32>::ones(1 << 20);
    let step = |len: usize| {
        let tape = Tape::new();
        let x = tape.var(input.slice(s![..len]));
        x.gt(0.0).select(x.exp(), 0.0).softmax(0).norm().backward();
    };
    step(1000); // small values lie apart
    assert!(usage_of(|| step(1 << 20)).total > 12 << 20);
    let later = usage_of(|| [1 << 20, 1000, 700_000, 1 << 20].into_iter().for_each(step));
    assert!(later.total < 64 << 10, "{} more bytes", later.total);
}

#[test]
fn large_temporaries_of_a_pullback_are_not_allocated_again() {
    let (x, weight) = (Array2::<f32>::ones((5 << 10, 1)), Array2::<f32>::ones((1 << 10, 1)));
    let step = || {
        let tape = Tape::new();
        tape.constant(&x).linear_then(tape.var(&weight), None, Relu).sum().backward();
    };
    (0..2).for_each(|_| step());
    assert_eq!(usage_of(|| (0..70).for_each(|_| step())).calls, 0);
}

fn long_block(x: Var<'_>) -> Var<'_> {
    (0..50).fold(x, |x, _| x.sin())
}

#[test]
fn checkpoints_and_scopes_lower_the_peak() {
    let peak = |block: fn(Var<'_>) -> Var<'_>| {
        cold_peak(|| {
            let tape = Tape::new();
            let x = tape.ones([10_000]).to_var();
            (0..30).fold(x, |x, _| block(x)).sum().backward();
        })
    };
    let whole = peak(long_block);
    assert!(peak(|x| checkpoint([x], |[x]| long_block(x))) < whole / 5);
    assert!(peak(|x| x.tape().scope(|inner| long_block(inner.constant(x)))) < whole / 5);
}

#[test]
fn many_slices_cost_memory_in_proportion() {
    let peak = |rows: usize| {
        cold_peak(|| {
            let tape = Tape::new();
            let x = tape.ones::<f32>([rows, 64]).to_var();
            let y = (0..rows).fold(x.lit(0.0), |sum, row| sum + x.index_axis(0, row).square()).sum();
            assert_eq!(y.grad(x).sum().backward().wrt(x).sum(), (128 * rows) as f32);
        })
    };
    assert!(peak(2000) < 25 * peak(200));
}
