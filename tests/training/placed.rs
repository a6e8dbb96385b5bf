//! Training on the device that `crate::device()` gives, beside the same on the CPU. The GPU's tests include this too.

use wengert::inspect;
use wengert::prelude::*;

use crate::device;
use crate::support::{Lion, Noisy, assert_near, assert_panics, state};

fn placed(mut params: Params, device: &Device) -> Params {
    params.move_to(device);
    params
}

#[track_caller]
fn assert_alike<T: Element>(found: &Params, expected: &Params, tolerance: f64) {
    for name in expected.keys().map(|key| expected.name(key)) {
        let [a, b] = [found, expected].map(|params| params.get(params.find::<T>(name).unwrap()).mapv(T::widen));
        assert!(
            a.iter().zip(&b).all(|(a, b)| (a - b).norm() <= tolerance * (1.0 + b.norm())),
            "{name}: {a} is not {b}"
        );
    }
}

fn train<T: RealElement>(model: &Noisy<T>, params: &mut Params, optimizer: &mut impl Optimizer, steps: usize) {
    let x = array![[0.5, -1.0, 0.25], [1.0, 0.0, -0.5]].mapv(T::of);
    for _ in 0..steps {
        optimizer.step(params, |tape| model.loss(tape.copy(&x))).unwrap();
    }
}

fn trains_alike<T: RealElement>(optimizer: impl Optimizer + Clone, tolerance: f64) {
    let [found, expected] = [device(), Device::cpu()].map(|device| {
        let (params, model) = Noisy::<T>::new(1);
        let mut params = placed(params, &device);
        train(&model, &mut params, &mut optimizer.clone(), 3);
        params
    });
    assert_alike::<T>(&found, &expected, tolerance);
}

#[test]
fn each_optimizer_gives_the_weights_that_it_does_on_the_cpu() {
    trains_alike::<f32>(Sgd::new(0.1).with_clip_value(0.05), 1e-5);
    trains_alike::<f32>(Sgd::new(0.1).with_nesterov(0.9).with_weight_decay(0.1).with_clip_norm(0.1), 1e-5);
    trains_alike::<f32>(AdamW::new(0.01).with_schedule(Schedule::cosine(3, 0.1)).with_clip_norm(100.0), 1e-5);
    trains_alike::<f32>(RmsProp::new(0.01), 1e-5);
    trains_alike::<f32>(CustomOptimizer::new(Lion, 0.01).with_weight_decay(0.1), 1e-5);
    trains_alike::<bf16>(Sgd::new(0.1).with_momentum(0.5), 1e-2);
}

#[test]
fn updates_too_small_for_a_half_weight_add_up() {
    let mut params = placed(Params::new(0), &device());
    let (w, mut optimizer) = (params.add("w", &array![bf16::ONE]), Sgd::new(1.0 / 1024.0));
    for _ in 0..16 {
        optimizer.step(&mut params, |tape| tape.param(w).sum()).unwrap();
    }
    assert_eq!(params.get(w).item(), bf16::from_f32(1.0 - 1.0 / 64.0));
    params.get_mut(w).fill(bf16::from_f32(4.0));
    optimizer.step(&mut params, |tape| tape.param(w).sum() * 1024.0).unwrap();
    assert_eq!(params.get(w).item(), bf16::from_f32(3.0));
}

#[test]
fn a_complex_weight_descends() {
    let mut params = placed(Params::new(0), &device());
    let z = params.add("z", &array![Complex32::new(1.0, -2.0)]);
    Sgd::new(0.25).step(&mut params, |tape| tape.param(z).abs2().sum()).unwrap();
    assert_eq!(params.get(z).item(), Complex32::new(0.5, -1.0));
}

#[test]
fn a_checkpoint_passes_both_ways_and_resumes_with_the_same_bits() {
    let start = |device: &Device| {
        let (params, model) = Noisy::<f32>::new(2);
        (model, placed(params, device), Adam::new(0.01))
    };
    for [from, to] in [[device(), Device::cpu()], [Device::cpu(), device()], [device(), device()]] {
        let (model, mut params, mut optimizer) = start(&from);
        train(&model, &mut params, &mut optimizer, 2);
        let saved = state(&params, &optimizer);
        let (other_model, mut other, mut resumed) = start(&to);
        Checkpoint::from_bytes(&saved).unwrap().resume(&mut other, &mut resumed).unwrap();
        assert!(state(&other, &resumed) == saved && *other.device() == to);
        // The optimizer's state follows a store that moves.
        params.move_to(&to);
        train(&model, &mut params, &mut optimizer, 2);
        train(&other_model, &mut other, &mut resumed, 2);
        assert!(state(&params, &optimizer) == state(&other, &resumed), "from {from} to {to}");
    }
}

#[test]
fn a_step_that_is_not_finite_changes_nothing_and_names_its_op() {
    let (params, model) = Noisy::<f32>::new(3);
    let (mut params, mut optimizer) = (placed(params, &device()), Adam::new(0.01));
    train(&model, &mut params, &mut optimizer, 1);
    let (before, weight) = (state(&params, &optimizer), model.mlp.layers[0].weight);
    type Spoil = for<'t> fn(Var<'t>) -> Var<'t>;
    let spoils: [(Spoil, &str); 3] = [
        (|w| (w - 9.0).ln(), "`log`"),
        (|w| (w - w.detach()).sqrt(), "sqrt"),
        (|w| (w - w.detach()) * 1e30, "exp_avg_sq"),
    ];
    for (spoil, culprit) in spoils {
        let outcome = optimizer
            .step(&mut params, |tape| model.loss(tape.copy([1.0_f32, 2.0, 3.0])) + spoil(tape.param(weight)).sum());
        let message = outcome.unwrap_err().to_string();
        assert!(message.contains(culprit), "{message}");
        assert!(state(&params, &optimizer) == before, "{message}");
    }
}

#[test]
fn a_masked_infinity_in_a_slope_or_a_weight_stops_no_step() {
    let mut params = placed(Params::new(0), &device());
    let (w, logits) = (params.add("w", &array![0.0_f32, 4.0]), params.add("logits", &array![f32::NEG_INFINITY, 0.0]));
    let stepped = Sgd::new(1.0).step(&mut params, |tape| {
        let w = tape.param(w);
        w.gt(0.0).select(w.sqrt(), 0.0).sum() + tape.param(logits).exp().sum()
    });
    assert_eq!(stepped.unwrap(), 3.0);
    assert_eq!(params.get(w), array![0.0, 3.75].into_dyn());
    assert_eq!(params.get(logits), array![f32::NEG_INFINITY, -1.0].into_dyn());
}

#[test]
fn gradients_are_added_scaled_measured_and_clipped() {
    let mut params = placed(Params::new(0), &device());
    let [a, b] = ["a", "b"].map(|name| params.zeros::<f32>(name, &[2]));
    for unit in [1.0, 1e-25, 1e25] {
        let (mut grads, mut other) = (Grads::new(), Grads::new());
        for _ in 0..2 {
            grads.accumulate(&params, |tape| tape.param(a).dot(tape.copy([1.5_f32, 0.0])) * unit).unwrap();
        }
        other.accumulate(&params, |tape| (tape.param(b) * tape.copy([0.0_f32, -4.0])).sum() * unit).unwrap();
        grads.add(&other);
        grads.scale(2.0);
        assert_near(grads.norm(), 10.0 * unit, 1e-6);
        assert_near(grads.clip_norm(unit * 1e3), 10.0 * unit, 1e-6);
        grads.clip_value(6.0 * unit);
        assert_near(grads.get(b).unwrap()[1], -6.0 * unit, 1e-6);
        grads.clip_norm(unit);
        assert_near(grads.get(a).unwrap()[0], unit * 0.5_f64.sqrt(), 1e-3);
    }
    let (mut grads, mut optimizer) = (Grads::new(), Sgd::new(1.0));
    for (changed, is_applied) in [(f32::NAN, false), (2.0, true)] {
        grads.accumulate(&params, |tape| tape.param(a).sum()).unwrap();
        grads.get_mut(a).unwrap()[0] = changed;
        assert_eq!(optimizer.apply(&mut params, &mut grads).is_ok(), is_applied);
    }
    assert_eq!(params.get(a), array![-2.0, -1.0].into_dyn());
}

#[test]
fn clones_and_averages_keep_their_own_values() {
    let mut online = placed(Params::new(0), &device());
    let w = online.zeros::<f32>("w", &[2]);
    let descend = |params: &mut Params| Sgd::new(1.0).step(params, |tape| tape.param(w).sum()).unwrap();
    descend(&mut online);
    let (mut soft, mut hard) = (online.clone(), online.clone());
    descend(&mut online);
    MovingAverage::new(0.75).update(&mut soft, &online);
    hard.copy_from(&online);
    descend(&mut online);
    assert_eq!([&soft, &hard, &online].map(|params| params.get(w)[1]), [-1.25, -2.0, -3.0]);
}

#[test]
fn lbfgs_and_per_sample_gradients_work() {
    let mut params = placed(Params::new(0), &device());
    let (w, goals) = (params.zeros::<f32>("w", &[2]), array![[1.0_f32, 2.0], [3.0, -4.0], [0.0, 0.0], [4.0, 0.0]]);
    let mut each = vec![Grads::new(); 4];
    Grads::per_sample_into(&mut each, &params, |tape, i| tape.param(w).mse(tape.copy(&goals).take(i, 0))).unwrap();
    assert_eq!(each[1].get(w).unwrap(), array![-3.0, 4.0].into_dyn());
    Lbfgs::new().step(&mut params, |tape| (tape.param(w) - tape.copy(&goals)).square().sum()).unwrap();
    assert_near(params.get(w)[0], 2.0, 1e-3);
}

#[test]
fn values_cross_between_devices_only_when_asked() {
    let (here, there) = (Tape::new(), Tape::on(&device()));
    let (x, y) = (here.var([1.0_f32, 2.0]), there.var([3.0_f32, 4.0]));
    assert_panics("moves it between devices", || x + y);
    assert_eq!((x + here.constant(y)).to_vec(), (there.constant(x) + y).to_vec());
    let mut params = Params::new(0);
    let w = params.zeros::<f32>("w", &[]);
    assert_panics("params.move_to(tape.device())", || there.reading(&params, || there.param(w).len()));
    assert_panics("index 2 is not below 2", || y.take([0, 2], 0));
}

#[test]
fn a_product_takes_its_chain_with_it_and_the_profile_shows_each_read() {
    let tape = Tape::on(&device());
    let x = tape.var(array![[1.0_f32, -2.0], [0.0, 3.0]]);
    let (y, plan) = inspect::plan(|| (x.matmul(x).relu() + x).to_vec());
    let steps: Vec<Vec<_>> = plan.steps.iter().map(|step| step.ops.iter().map(|op| op.name).collect()).collect();
    assert_eq!((y, steps), (vec![2.0, -2.0, 0.0, 12.0], vec![vec!["matmul", "relu", "add"]]));
    let (_, profile) = inspect::profile(|| x.exp().to_vec());
    assert_eq!((profile.downloads, profile.downloaded_bytes), (1, 16));
}

#[test]
fn the_checker_judges_the_gradient_that_the_device_gives() {
    let check = Check::new().input("x", [0.3_f32, -1.2]).order(2).on(&device());
    check.run(|[x]: [Var; 1]| x.tanh() * x).assert_passed();
    let only_wrong_there = check.order(1).run(|[x]: [Var; 1]| {
        x.custom_gradient(x * x, |x, _, g| g * x * if x.tape().device().is_cpu() { 2.0 } else { 2.1 })
    });
    assert_eq!(only_wrong_there.verdict, Verdict::Fail);
}

#[test]
fn batch_norm_keeps_its_statistics_and_its_count() {
    let mut params = placed(Params::new(0), &device());
    let norm = BatchNorm::<f32> { momentum: None, ..BatchNorm::new(&mut params, "norm", 1) };
    let mut grads = Grads::new();
    for x in [[0.0, 2.0], [4.0, 6.0]] {
        grads.accumulate(&params, |tape| norm.forward(tape.copy(x).unsqueeze(1)).sum()).unwrap();
    }
    Sgd::new(0.0).apply(&mut params, &mut grads).unwrap();
    Sgd::new(0.0).step(&mut params, |tape| norm.forward(tape.copy([8.0, 10.0]).unsqueeze(1)).sum()).unwrap();
    assert_eq!(params.get(norm.num_batches_tracked).item(), 3.0);
    assert_near(params.get(norm.running_mean)[0], 5.0, 1e-6);
}

#[test]
fn a_lazy_adam_leaves_a_row_alone_that_a_dense_one_moves_on() {
    for (adam, first_row) in [(Adam::new(0.1), -0.167_006), (Adam::new(0.1).lazy(), -0.1)] {
        for device in [device(), Device::cpu()] {
            let (mut params, mut adam) = (placed(Params::new(0), &device), adam.clone());
            let table = params.zeros::<f32>("table", &[3, 1]);
            adam.step(&mut params, |tape| tape.param(table).take([0, 0], 0).flatten().dot(tape.copy([1.0, 2.0])))
                .unwrap();
            adam.step(&mut params, |tape| tape.param(table).take([1], 0).sum()).unwrap();
            params.get(table).iter().zip([first_row, -0.074_414, 0.0]).for_each(|(&a, b)| assert_near(a, b, 1e-5));
        }
    }
}

/// What the op table does not reach.
#[test]
fn a_decoder_its_loss_and_the_jacobians_are_those_of_the_cpu() {
    let [found, expected] = [device(), Device::cpu()].map(|device| {
        let (mut params, mut cache, mut results) = (Params::new(0), KeyValueCache::new(), Vec::new());
        let embed: Embedding = Embedding::with_padding(&mut params, "embed", 6, 8, 0);
        let options = DecoderOptions { key_heads: Some(1), ..Default::default() };
        let block = DecoderBlock::with(&mut params, "block", 8, 2, 8, options);
        let (params, loss) = (placed(params, &device), CrossEntropy::new().ignoring(0).with_smoothing(0.1));
        for tokens in [[3_i64, 0], [5, 1]] {
            let tape = Tape::with_params(&params);
            let tokens = tape.indices(&tokens);
            let states = block.forward_with(embed.forward(tokens), Attention::new(), Some(&mut cache));
            let logits = states.linear(tape.param(embed.weight), None);
            results.extend(loss.mean(logits, tokens).backward().param(embed.weight));
            results.push(logits.argmax(-1).eq(tokens).count() as f32);
        }
        let tape = Tape::on(&device);
        let x = tape.var([0.5_f32, -1.0, 2.0]);
        let y = x * x.roll(1, 0);
        results.extend(y.jacobian_array(x).into_iter().chain(y.square().sum().hessian_array(x)));
        let pattern = Sparsity::new([3, 3], (0..3).flat_map(|i| [[i, i], [i, (i + 2) % 3]]));
        results.extend(y.sparse_jacobian(x, &pattern).to_vec());
        results.extend(active::apply(|x| [x[0] * x[1] / x[2]], x).sum().backward().wrt(x));
        results
    });
    assert!(
        found.iter().zip(&expected).all(|(a, b)| (a - b).abs() <= 1e-4 * (1.0 + b.abs())),
        "{found:?} {expected:?}"
    );
}
