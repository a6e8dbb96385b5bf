//! The passes of an optimizer's step over stored tensors, in place on the CPU.

use std::sync::atomic::{AtomicU64, Ordering};

use super::dense::{Dense, run};
use crate::device::cpu::{self, Target, View, with_call};
use crate::num::{Float, Stored, with_float};
use crate::prim::{Fused, Prim, Settings, StepOp, Update};
use crate::shape::Layout;

impl Dense {
    /// Adds up what `measure` makes of each stretch of its support. The elements are not halves.
    #[inline(always)]
    fn total(&self, measure: impl Fn(View<'_>) -> f64) -> f64 {
        with_float!(self.dtype(), T => self.support.within(self.real_len()).fold(0.0, |total, stretch| {
            total + with_vector(stretch.len(), |all| measure(View::of(&self.slice::<T>()[stretch], all)))
        }))
    }

    /// Renews the [`bound`](Self::bound) from the elements, which are not halves, and says whether all are finite.
    #[inline]
    pub fn measure(&mut self) -> bool {
        let bound =
            with_float!(self.dtype(), T => self.total(|x| number::<T, 1>(Fused::Step(StepOp::Bound), [x]).as_f64()));
        self.set_bound(bound);
        bound.is_finite() || self.total(|x| f64::from(!number::<bool, 1>(Fused::AllFinite, [x]))) == 0.0
    }

    /// `Σ (scale x)²` over the real numbers.
    pub fn sum_of_squares(&self, scale: f64) -> f64 {
        self.total(|x| number(Fused::Step(StepOp::SumOfSquares), [View::of(&[scale], ONE), x]))
    }

    /// Runs a primitive that takes some numbers and changes this tensor, and that leaves zeros alone if they are finite.
    /// The bound stays as it is.
    pub fn change(&mut self, step: StepOp, numbers: &[f64]) {
        if !numbers.iter().all(|number| number.is_finite()) {
            self.support.forget();
        }
        with_float!(self.dtype(), T => for stretch in self.support.within(self.real_len()) {
            let (all, few) = (&stretch.len(), &numbers.len());
            let (all, few) = (Layout::vector(all), Layout::vector(few));
            let target = Target::of(&mut self.copies.host_mut().slice_mut::<T>(stretch.end)[stretch], &all, false);
            run(Prim::Fused(Fused::Step(step)), [View::of(numbers, &few)], [target]);
        });
    }

    /// Sets a half-precision parameter from its `f32` copy, which then need not [`follow`](Self::follow) it unless either
    /// is written to.
    pub fn round_from(&mut self, master: &mut Self) {
        static ROUNDINGS: AtomicU64 = AtomicU64::new(0);
        self.copy_from(master, false);
        self.rounding = Some(ROUNDINGS.fetch_add(1, Ordering::Relaxed));
        master.rounding = self.rounding;
    }

    /// Resets each element of this `f32` copy that no longer rounds to `parameter`, because something else has set that.
    pub fn follow(&mut self, parameter: &Self) {
        if self.rounding.is_some() && self.rounding == parameter.rounding {
            return;
        }
        let layout = parameter.layout();
        run(Prim::Fused(Fused::Step(StepOp::Follow)), [parameter.view(&layout)], [self.target(&layout, false)]);
    }

    /// Updates a weight and its moments in place: if it `skips_zeros`, only within the gradient's support. The bounds stay
    /// as they are.
    #[inline(always)]
    pub fn update<T: Float, const N: usize>(
        (update, skips_zeros): (Update, bool),
        settings: &[T; Settings::LEN],
        mut tensors: [&mut Self; N],
        gradient: &Self,
    ) {
        let whole = 0..gradient.real_len();
        for stretch in gradient.support.get().filter(|_| skips_zeros).unwrap_or(std::slice::from_ref(&whole)) {
            let len = stretch.len();
            let all = &Layout::vector(&len);
            let inputs = [
                View::of(settings, SETTINGS),
                View::of(&gradient.copies.host().slice::<T>(stretch.end)[stretch.start..], all),
            ];
            let targets = tensors.each_mut().map(
                #[inline(always)]
                |tensor| {
                    Target::of(&mut tensor.copies.host_mut().slice_mut::<T>(stretch.end)[stretch.start..], all, false)
                },
            );
            run(Prim::Fused(Fused::Step(StepOp::Update(update))), inputs, targets);
        }
    }

    /// The first of `tensors` that this [`update`](Self::update) would overflow. The weight must stay below `limit`.
    pub fn first_overflow<T: Float>(
        update: Update,
        settings: &[T; Settings::LEN],
        tensors: &[&mut Self],
        gradient: &Self,
        limit: T,
    ) -> Option<usize> {
        let (limit, mut found) = ([limit], [false; 4]);
        with_vector(gradient.real_len(), |all| {
            let [a, b, c, d] = [0, 1, 2, 3].map(|i| tensors[i % tensors.len()].real_view(all));
            let (limit, settings, g) = (View::of(&limit, ONE), View::of(settings, SETTINGS), gradient.real_view(all));
            with_vector(tensors.len(), |each| {
                let prim = Prim::Fused(Fused::Step(StepOp::Overflows(update)));
                let target = Target::of(&mut found[..tensors.len()], each, false);
                with_call([limit, settings, g, a, b, c, d], [target], |call| {
                    cpu::run(&prim, call.first(3 + tensors.len()))
                })
            })
        })
        .expect("no input is of indices");
        found.iter().position(|&overflows| overflows)
    }
}

const ONE: &Layout<'_> = &Layout::vector(&1);
const SETTINGS: &Layout<'_> = &Layout::vector(&Settings::LEN);

/// Lends `work` the layout of a vector.
#[inline(always)]
fn with_vector<R>(len: usize, work: impl FnOnce(&Layout<'_>) -> R) -> R {
    work(&Layout::vector(&len))
}

/// The result of a primitive that gives one number.
#[inline(always)]
fn number<T: Stored, const I: usize>(fused: Fused<'_>, inputs: [View<'_>; I]) -> T {
    let mut number = [T::default()];
    run(Prim::Fused(fused), inputs, [Target::of(&mut number, Layout::SCALAR, false)]);
    number[0]
}
