//! The kernels of an optimizer's step, each one pass over a parameter and its state.

use std::array::from_fn;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};

use crate::device::cpu::map::copy;
use crate::device::cpu::memory::temporary::Temporary;
use crate::device::cpu::reduce::Monoid;
use crate::device::cpu::runtime::threads;
use crate::device::cpu::vector::rows::for_vectors;
use crate::device::cpu::{Call, Target, View};
use crate::num::{DType, Element, Float, HostLanes, Stored, with_float, with_lanes};
use crate::prim::{Method, Settings, StepOp, Update, is_sound};

/// Evaluates `$body` with `$N` as the number of tensors that a method changes, and `$known` as a closure that gives
/// the update. What is compiled for that closure holds no other method.
macro_rules! with_method {
    ($update:expr, |$known:ident, $N:ident| $body:expr) => {
        with_method!(@ $update, $known, $N, $body,
            1 Sgd {}, 2 Momentum { nesterov }, 3 Adam {}, 2 RmsProp {}, 4 RmsPropWithMomentum { centered }, 1 Average {})
    };
    (@ $update:expr, $known:ident, $N:ident, $body:expr, $($count:literal $Method:ident $fields:tt),*) => {
        match $update {$(
            Update { method: Method::$Method $fields, decays } => {
                const $N: usize = $count;
                let $known = move || Update { method: Method::$Method $fields, decays };
                $body
            }
        )*}
    };
}

/// Inlined, this would be compiled again for every op that runs a primitive.
#[inline(never)]
pub fn run(step: StepOp, mut call: Call<'_, '_, '_>) {
    let (first, count) = (call.input(0), call.count());
    match step {
        StepOp::Update(how) => with_float!(first.dtype(), T => with_method!(how, |known, N| {
            let mut tensors: [&mut [T]; N] = from_fn(|_| Default::default());
            for (i, tensor) in tensors.iter_mut().enumerate() {
                *tensor = changed(&mut call, 2, i).slice();
            }
            update(known, settings(first), tensors, call.input(1).slice());
        })),
        StepOp::Overflows(how) => with_float!(first.dtype(), T => {
            let tensors = from_fn(|i| call.input((3 + i).min(count - 1)).slice::<T>());
            let found = overflows(how, settings(call.input(1)), tensors, call.input(2).slice(), first.slice()[0]);
            result(&mut call).copy_from_slice(&found[..count - 3]);
        }),
        StepOp::Bound => {
            with_float!(first.dtype(), T => result(&mut call)[0] = T::of(magnitude_bound::<T>(first.slice())))
        }
        StepOp::SumOfSquares => with_float!(call.input(1).dtype(), T => {
            result(&mut call)[0] = sum_of_squares::<T>(call.input(1).slice(), first.slice()[0]);
        }),
        StepOp::Rescale => {
            let [a, b] = [0, 1].map(|i| first.slice::<f64>()[i]);
            map_in_f64(changed(&mut call, 1, 0), |x| x * a * b);
        }
        StepOp::Clip => {
            let limit = first.slice::<f64>()[0];
            map_in_f64(changed(&mut call, 1, 0), |x| if x.is_finite() { x.clamp(-limit, limit) } else { x });
        }
        StepOp::Follow if first.dtype() == DType::F16 => follow::<half::f16>(first, changed(&mut call, 1, 0)),
        StepOp::Follow => follow::<half::bf16>(first, changed(&mut call, 1, 0)),
    }
}

#[inline(always)]
fn result<'o, T: Stored>(call: &mut Call<'_, '_, 'o>) -> &'o mut [T] {
    call.out(0).expect("a primitive has a result").slice()
}

/// A result that holds the old value of a tensor. Those, if they are given, follow `others` inputs.
#[inline(always)]
fn changed<'o>(call: &mut Call<'_, '_, 'o>, others: usize, which: usize) -> Target<'o> {
    let mut out = call.out(which).expect("each tensor has a result");
    if call.count() > others {
        copy(call.input(others + which), out.reborrow());
    }
    out
}

#[inline(always)]
fn settings<T: Float>(vector: View<'_>) -> &[T; Settings::LEN] {
    vector.slice().try_into().expect("the settings are all there")
}

#[inline(always)]
fn splat<L: HostLanes>(zero: L, settings: &[L::Float; Settings::LEN]) -> [L; Settings::LEN] {
    let mut lanes = [zero; Settings::LEN];
    for (lanes, &setting) in lanes.iter_mut().zip(settings) {
        *lanes = zero.splat(setting);
    }
    lanes
}

#[inline(always)]
fn update<T: Float, const N: usize>(
    how: impl Fn() -> Update + Copy + Sync,
    settings: &[T; Settings::LEN],
    tensors: [&mut [T]; N],
    gradient: &[T],
) {
    #[inline(always)]
    fn on<L: HostLanes, const N: usize>(
        zero: L,
        how: Update,
        settings: &[L::Float; Settings::LEN],
        mut tensors: [&mut [L::Float]; N],
        g: &[L::Float],
    ) {
        for tensor in &mut tensors {
            *tensor = &mut std::mem::take(tensor)[..g.len()];
        }
        let settings = splat(zero, settings);
        for_vectors!(L, g.len(), |at| {
            let mut old = [zero; 4];
            for (old, tensor) in old.iter_mut().zip(&tensors) {
                *old = zero.load(at.of(tensor));
            }
            for (new, tensor) in how.apply(&settings, old, zero.load(at.of(g))).iter().zip(&mut tensors) {
                new.store(at.of_mut(tensor));
            }
        });
    }
    threads::split_rows(tensors, gradient.len(), 64, cost(how(), gradient.len()), |range, tensors| {
        with_lanes!(T, |zero| on(zero, how(), settings, tensors, &gradient[range]));
    });
}

#[inline(always)]
fn cost(update: Update, len: usize) -> usize {
    let divides = matches!(update.method, Method::Adam | Method::RmsProp | Method::RmsPropWithMomentum { .. });
    threads::over_weights((1 + update.method.moments() + usize::from(divides)) * len)
}

/// A dry run of [`update`].
fn overflows<T: Float>(
    how: Update,
    settings: &[T; Settings::LEN],
    tensors: [&[T]; 4],
    gradient: &[T],
    weight_limit: T,
) -> [bool; 4] {
    #[inline(always)]
    fn on<L: HostLanes>(
        zero: L,
        how: Update,
        settings: &[L::Float; Settings::LEN],
        tensors: [&[L::Float]; 4],
        g: &[L::Float],
        weight_limit: L::Float,
    ) -> [bool; 4] {
        let (settings, mut found) = (splat(zero, settings), [false; 4]);
        for_vectors!(L, g.len(), |at| {
            let mut old = [zero; 4];
            for (old, tensor) in old.iter_mut().zip(tensors) {
                *old = zero.load(at.of(tensor));
            }
            for (i, new) in how.apply(&settings, old, zero.load(at.of(g))).into_iter().enumerate() {
                let limit = if i == 0 { zero.splat(weight_limit) } else { zero.lit(f64::INFINITY) };
                found[i] |= !L::all(is_sound(old[i], new, limit));
            }
        });
        found
    }
    let found = [const { AtomicBool::new(false) }; 4];
    threads::split(gradient.len(), 64, cost(how, gradient.len()), |range| {
        let tensors = tensors.map(|tensor| &tensor[range.clone()]);
        let own = with_lanes!(T, |zero| on(zero, how, settings, tensors, &gradient[range], weight_limit));
        found.iter().zip(own).for_each(|(found, own)| _ = found.fetch_or(own, Ordering::Relaxed));
    });
    found.map(AtomicBool::into_inner)
}

/// In independent sums that the compiler can vectorize.
fn sum_of_squares<T: Float>(x: &[T], scale: f64) -> f64 {
    let mut sums = [0.0; 8];
    let mut add = |chunk: &[T]| sums.iter_mut().zip(chunk).for_each(|(sum, x)| *sum += (x.as_f64() * scale).powi(2));
    let (whole, rest) = x.as_chunks::<8>();
    whole.iter().for_each(|chunk| add(chunk));
    add(rest);
    sums.iter().sum()
}

fn map_in_f64(x: Target<'_>, change: impl Fn(f64) -> f64) {
    with_float!(x.dtype(), T => x.slice::<T>().iter_mut().for_each(|x| *x = T::of(change(x.as_f64()))));
}

fn follow<H: Element>(parameter: View<'_>, master: Target<'_>) {
    let (layout, master) = (master.layout(), master.slice::<f32>());
    // Usually nothing has changed, and rounding all at once shows that quickly.
    let rounded = Temporary::new(layout.shape, H::DTYPE, |to| copy(View::of(master, layout), to));
    if rounded.with_view(|rounded| rounded.bytes() == parameter.bytes()) {
        return;
    }
    for (master, &value) in master.iter_mut().zip(parameter.slice::<H>()) {
        if H::of(f64::from(*master)) != value {
            *master = value.as_f64() as f32;
        }
    }
}

/// A number that no element's magnitude exceeds. It is finite only if they all are, and costs what `all_finite` does.
#[inline]
fn magnitude_bound<T: Float>(x: &[T]) -> f64 {
    /// Unlike a maximum, a sum keeps a NaN on every instruction set.
    struct Magnitudes;
    impl Monoid for Magnitudes {
        const IDENTITY: f64 = 0.0;
        #[inline(always)]
        fn join<L: HostLanes>(a: L, b: L) -> L {
            a + b
        }
        #[inline(always)]
        fn term<L: HostLanes>(x: L) -> L {
            x.abs()
        }
    }
    // The bits of magnitudes are in their order, with NaN on top. Short sums keep the bound within the range of `f16`.
    let sum = |x: &[T]| with_lanes!(T, |zero| Magnitudes::lanes_of(zero, x).reduce_sum()).as_f64().to_bits();
    let bound_of = |x: &[T]| x.chunks(4096).map(sum).max().unwrap_or(0);
    let cost = threads::over_weights(x.len());
    if !threads::is_large(cost) {
        return f64::from_bits(bound_of(x));
    }
    let bound = AtomicU64::new(0);
    threads::split(x.len(), 64, cost, |range| _ = bound.fetch_max(bound_of(&x[range]), Ordering::Relaxed));
    f64::from_bits(bound.into_inner())
}
