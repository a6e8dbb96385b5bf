//! Several ranks take the steps that one process takes on all their rows.

use wengert::prelude::*;

use crate::launch::Network::{Loopback, SharedMemory};
use crate::launch::{job, passes_on, run};
use crate::support::{Lion, assert_near, state};

const ROWS: usize = 23;

/// The same bytes on every rank.
#[track_caller]
pub fn assert_same_everywhere(world: &World, bytes: &[u8]) {
    let own = f64::from(crc32fast::hash(bytes));
    assert_eq!(world.sum([own]), [own * world.size() as f64]);
}

/// It has real and complex weights, in enough bytes for several buckets, a batch norm, and one in a checkpoint.
struct Model<T: RealElement> {
    layers: [Linear<T>; 3],
    norms: [BatchNorm<T>; 2],
    phase: Param<Complex32>,
}

impl<T: RealElement> Model<T> {
    fn new(params: &mut Params, width: usize) -> Self {
        let sizes = [("a", 3, width), ("b", width, width), ("c", width, 2)];
        let layers = sizes.map(|(name, inputs, outputs)| Linear::without_bias(params, name, inputs, outputs));
        let norms = ["first", "second"].map(|name| BatchNorm::new(params, name, width));
        Self { layers, norms, phase: params.add("phase", &array![Complex32::new(0.5, 0.25)]) }
    }

    fn loss<'t>(&self, tape: &'t Tape<'_>, batch: &[usize]) -> Var<'t, T> {
        let x = Array2::from_shape_fn([batch.len(), 3], |(i, j)| T::of(((batch[i] * 3 + j).pow(2) as f64).sin()));
        let ([a, b, c], [first, second]) = (self.layers, self.norms);
        let hidden = first.forward(a.forward(tape.constant(x))).tanh();
        let logits = c.forward(checkpoint([hidden], move |[x]| second.forward(b.forward(x)).tanh()));
        let labels = Vec::from_iter(batch.iter().map(|row| row % 2));
        logits.cross_entropy(labels) + tape.param(self.phase).abs2().sum().cast::<T>()
    }
}

type Loss<'a, T> = &'a dyn for<'t> Fn(&'t Tape<'static>) -> Var<'t, T>;

/// Three batches, of which the last leaves a fourth rank no row. Returns the losses.
fn train<T: RealElement>(
    params: &mut Params,
    width: usize,
    world: Option<&World>,
    mut step: impl FnMut(&mut Params, Loss<'_, T>) -> T,
) -> Vec<f64> {
    let (model, batches) = (Model::<T>::new(params, width), Batches::new(ROWS, 10).shuffled(1));
    world.inspect(|world| params.share(world).unwrap());
    let batches = world.map_or(batches, |world| batches.shard(world));
    batches.epoch(0).map(|batch| step(params, &|tape| model.loss(tape, &batch)).as_f64()).collect()
}

#[track_caller]
fn matches_one_process<T: RealElement, O: Resumable + Clone>(
    (world, device, width, tolerance): (&World, &Device, usize, f64),
    optimizer: O,
    step: impl Fn(&mut O, &mut Params, Loss<'_, T>) -> T,
) {
    let [together, again, alone] = [Some(world), Some(world), None].map(|world| {
        // Only the seed of rank 0 counts.
        let (mut params, mut optimizer) = (Params::new(world.map_or(0, World::rank) as u64), optimizer.clone());
        params.move_to(device);
        let losses = train(&mut params, width, world, |params, loss| step(&mut optimizer, params, loss));
        (losses, state(&params, &optimizer), params)
    });
    assert!(together.1 == again.1);
    assert_same_everywhere(world, &together.1);
    together.0.iter().zip(&alone.0).for_each(|(&found, &expected)| assert_near(found, expected, tolerance.max(1e-6)));
    for name in alone.2.keys().map(|key| alone.2.name(key)) {
        let [found, expected] = [&together.2, &alone.2].map(|params| params.find::<T>(name).map(|p| params.get(p)));
        let mut pairs = found.iter().flatten().zip(expected.iter().flatten());
        assert!(
            pairs.all(|(a, b)| (a.as_f64() - b.as_f64()).abs() < tolerance),
            "{name}: {found:?} is not {expected:?}"
        );
    }
}

fn first_order<T: RealElement>(setting: (&World, &Device, usize, f64), optimizer: impl Optimizer + Clone) {
    matches_one_process::<T, _>(setting, optimizer, |optimizer, params, loss| optimizer.step(params, loss).unwrap());
}

#[test]
fn every_optimizer_ends_with_the_weights_of_one_process() {
    passes_on(&[(2, SharedMemory), (3, Loopback), (4, SharedMemory)], |world| {
        let small = (world, &Device::cpu(), 5, 1e-7);
        first_order::<f64>((world, &Device::cpu(), 400, 1e-7), Sgd::new(0.1).with_momentum(0.9).with_clip_norm(0.5));
        first_order::<f32>((world, &Device::cpu(), 7, 1e-4), Sgd::new(0.1).with_clip_value(0.1));
        first_order::<f64>(small, AdamW::new(0.01));
        first_order::<f64>(small, RmsProp::new(0.01));
        first_order::<f64>(small, CustomOptimizer::new(Lion, 0.01));
        matches_one_process::<f64, _>(
            (world, &Device::cpu(), 5, 1e-4),
            Lbfgs::new().with_iterations(2),
            |lbfgs, params, loss| lbfgs.step(params, loss).unwrap(),
        );
        matches_one_process::<f64, _>(small, Sgd::new(0.1), |sgd, params, loss| {
            let mut grads = Grads::new();
            let losses = [(); 2].map(|()| grads.accumulate(params, loss).unwrap());
            sgd.apply(params, &mut grads).unwrap();
            losses[1]
        });
    });
}

#[test]
#[cfg(feature = "gpu")]
fn ranks_on_a_gpu_do_too() {
    passes_on(&[(2, SharedMemory)], |world| {
        first_order::<f32>((world, &Device::gpu().unwrap(), 5, 1e-4), Sgd::new(0.1))
    });
}

#[test]
fn shards_count_by_their_rows_and_a_parameter_by_any_rank_that_reaches_it() {
    passes_on(&[(2, SharedMemory)], |world| {
        let mut params = Params::new(0);
        let [w, u, v] = [("w", 0.0), ("u", 1.0), ("v", 1.0)].map(|(name, x)| params.add(name, &ndarray::arr0(x)));
        params.share(world).unwrap();
        let (targets, mut grads) = ([&[1.0, 2.0, 3.0][..], &[10.0]][world.rank()], Grads::new());
        world.set_rows(targets.len());
        let loss = grads.accumulate(&params, |tape| (tape.param(w) - tape.copy(targets)).square().mean() / 2.0);
        assert_eq!((loss.unwrap(), grads.get(w).unwrap().item(), grads.get(u)), (14.25, -4.0, None));

        world.set_rows(1);
        let mut sgd = Sgd::new(0.1).with_weight_decay(0.5);
        sgd.step(&mut params, |tape| if world.rank() == 1 { tape.param(v) * 2.0 } else { tape.constant(0.0) }).unwrap();
        assert_eq!([u, v].map(|param| params.get(param).item()), [1.0, 0.85]);
    });
}

#[test]
fn batch_norm_takes_the_statistics_of_all_shards() {
    passes_on(&[(3, SharedMemory)], |world| {
        let mut params = Params::new(0);
        let x = params.add("x", &array![0.0, 1.0, 2.0, 5.0]);
        let norm = BatchNorm::<f64> { eps: 0.5, ..BatchNorm::without_affine(&mut params, "norm", 1) };
        params.share(world).unwrap();
        let (rows, mut grads) = ([&[0, 1, 2][..], &[3], &[]][world.rank()], Grads::new());
        world.set_rows(rows.len());
        let first = grads.accumulate(&params, |tape| {
            let y = norm.forward(tape.param(x).take(rows, 0).unsqueeze(1)).flatten();
            assert_eq!(y.to_vec(), Vec::from_iter(rows.iter().map(|&row| [-1.0, -0.5, 0.0, 1.5][row])));
            (y * tape.copy(Vec::from_iter(rows.iter().map(|&row| if row == 0 { 4.0 } else { 0.0 })))).mean()
        });
        assert_near(first.unwrap(), -1.0, 1e-14);
        grads.get(x).unwrap().iter().zip([0.25, -0.1875, -0.125, 0.0625]).for_each(|(&a, b)| assert_near(a, b, 1e-14));
        Sgd::new(0.0).apply(&mut params, &mut grads).unwrap();
        assert_near(params.get(norm.running_mean).item(), 0.2, 1e-14);
        assert_near(params.get(norm.running_var).item(), 4.1 / 3.0, 1e-14);
    });
}

#[test]
fn ranks_draw_different_numbers_and_divide_the_cores() {
    passes_on(&[(2, SharedMemory)], |world| {
        assert_eq!(wengert::threads(), (std::thread::available_parallelism().unwrap().get() / 2).max(1));
        let mut params = Params::new(0);
        params.share(world).unwrap();
        let own = Tape::with_params(&params).uniform::<f64>([1]).item();
        assert_ne!(world.sum([own]), [2.0 * own]);
        assert_eq!(world.once(|| 7), (world.rank() == 0).then_some(7));
        assert_eq!(world.sum([1.0, world.rank() as f64]), [2.0, 1.0]);
    });
}

#[test]
fn a_run_repeats_bit_for_bit_on_either_network() {
    let Some(command) = job(|world| {
        let (mut params, mut adam) = (Params::new(0), Adam::new(0.01));
        train::<f32>(&mut params, 9, Some(world), |params, loss| {
            adam.step(params, |tape| loss(tape) * (tape.uniform::<f32>([1]).sum() + 1.0)).unwrap()
        });
        assert_same_everywhere(world, &state(&params, &adam));
        world.once(|| eprintln!("checksum {}", crc32fast::hash(&state(&params, &adam))));
    }) else {
        return;
    };
    let [a, b] = [SharedMemory, Loopback].map(|network| run(&mut command(3, network)));
    let checksum = |errors: &str| errors.lines().find(|line| line.starts_with("checksum")).unwrap().to_owned();
    assert!(a.is_success && b.is_success && checksum(&a.errors) == checksum(&b.errors), "{}{}", a.errors, b.errors);
}

#[test]
fn without_a_launcher_the_world_is_one_process() {
    let world = World::join().unwrap();
    assert_eq!((world.rank(), world.size(), world.sum([2.0]), world.once(|| 1)), (0, 1, [2.0], Some(1)));
    let [shared, plain] = [Some(&world), None].map(|world| {
        let (mut params, mut adam) = (Params::new(0), Adam::new(0.01));
        train::<f32>(&mut params, 4, world, |params, loss| adam.step(params, loss).unwrap());
        state(&params, &adam)
    });
    assert!(shared == plain);
}
