//! Arithmetic on whole sets of gradients: in place on the CPU, and as ops on a tape where they lie on a device.

use crate::device::Device;
use crate::num::DType;
use crate::ops::{clip_finite, stack};
use crate::prim::StepOp;
use crate::store::{Grads, Key, PerParam};
use crate::tape::{Core, Tape, Tensor, values};

impl Grads {
    /// Adds the gradients of another set, such as one that another thread has filled. Where both have a new value for
    /// a buffer, that of `other` stands.
    ///
    /// # Panics
    /// If they are of unrelated stores.
    #[track_caller]
    pub fn add(&mut self, other: &Self) {
        let tape = other.tape();
        for (own, other, adds) in
            [(&mut self.gradients, &other.gradients, true), (&mut self.buffers, &other.buffers, false)]
        {
            for (key, value) in other.iter() {
                match tape.as_ref().map(Tape::core) {
                    Some(core) => core.store(core.fetch(value).node().value, own.like(key, value), adds),
                    None => own.like(key, value).set(value.view(&value.layout()), adds),
                }
            }
        }
        self.has_loss |= other.has_loss;
    }

    /// Multiplies every gradient by `factor`: by `1 / n` to turn the sum over `n` batches into their mean.
    pub fn scale(&mut self, factor: f64) {
        if let Some(tape) = self.tape() {
            return self.replace(tape.core(), self.tensors(tape.core()).iter().map(|&g| g * factor).collect());
        }
        self.change(StepOp::Rescale, &[1.0, factor]);
        self.gradients.iter_mut().for_each(|(_, value)| value.set_bound(f64::INFINITY));
    }

    /// The Euclidean norm of all the gradients as one vector. No square overflows or underflows on the way.
    pub fn norm(&self) -> f64 {
        if let Some(tape) = self.tape() {
            return product(norm_and_unit(tape.core(), &self.tensors(tape.core())));
        }
        let (norm, unit) = self.norm_in_units();
        norm * unit
    }

    /// Scales the gradients by `limit / (norm + 1e-6)` if that is below 1, as PyTorch does, and returns the
    /// [`norm`](Self::norm) from before. If one is not finite, all stay as they are, for the optimizer to refuse.
    ///
    /// For a limit below 1e-3, a thousandth of it takes the place of 1e-6, which would outweigh it.
    ///
    /// # Panics
    /// If `limit` is negative or NaN.
    #[track_caller]
    pub fn clip_norm(&mut self, limit: f64) -> f64 {
        assert!(limit >= 0.0, "clip_norm to {limit}: the limit must be 0 or more");
        self.limit_norm(limit, true).expect("it was asked for")
    }

    /// [`clip_norm`](Self::clip_norm), which need not wait for a device unless it is to tell the norm.
    pub(super) fn limit_norm(&mut self, limit: f64, tells: bool) -> Option<f64> {
        let margin = (limit / 1000.0).min(1e-6);
        if let Some(tape) = self.tape() {
            let (core, old) = (tape.core(), self.tensors(tape.core()));
            let [norm, unit] = norm_and_unit(core, &old);
            let factor = limit / (norm + margin / unit);
            let clips = norm.lt(f64::INFINITY) & factor.lt(unit);
            let [unit, factor] = [unit, factor].map(|number| clips.select(number, 1.0));
            self.replace(core, old.iter().map(|&g| g / unit * factor).collect());
            return tells.then(|| product(norm_and_unit(core, &old)));
        }
        let (norm, unit) = self.norm_in_units();
        let factor = limit / (norm + margin / unit);
        if norm.is_finite() && factor < unit {
            self.change(StepOp::Rescale, &[unit.recip(), factor]);
        }
        Some(norm * unit)
    }

    /// Holds each element, or each part of a complex one, within `±limit`. One that is not finite stays so, for the
    /// optimizer to refuse.
    ///
    /// # Panics
    /// If `limit` is negative or NaN.
    #[track_caller]
    pub fn clip_value(&mut self, limit: f64) {
        assert!(limit >= 0.0, "clip_value to {limit}: the limit must be 0 or more");
        let Some(tape) = self.tape() else { return self.change(StepOp::Clip, &[limit]) };
        let clipped = self.tensors(tape.core()).into_iter().map(|g| clip_finite(g, g.lit(limit))).collect();
        self.replace(tape.core(), clipped);
    }

    /// A tape on the device that holds them, unless that is the CPU.
    #[inline]
    fn tape(&self) -> Option<Tape<'static>> {
        let allocation = self.gradients.iter().chain(self.buffers.iter()).find_map(|(_, value)| value.allocation())?;
        Some(Tape::on(&Device::of(allocation.backend().clone())))
    }

    /// The real numbers of each gradient.
    fn tensors<'t>(&self, core: &'t Core) -> Vec<Tensor<'t>> {
        self.gradients.iter().map(|(_, value)| core.fetch_reals(value)).collect()
    }

    fn replace<'t>(&mut self, core: &'t Core, tensors: Vec<Tensor<'t>>) {
        tensors.iter().for_each(|new| core.want(&new.node().value));
        self.gradients.iter_mut().zip(tensors).for_each(|((_, own), new)| core.store_reals(new.node().value, own));
    }

    /// Keeps each gradient's bound, as suits a change that makes nothing larger.
    fn change(&mut self, step: StepOp, numbers: &[f64]) {
        self.gradients.iter_mut().for_each(|(_, value)| value.change(step, numbers));
    }

    /// The norm as a multiple of a power of two, which is 1 unless the squares would leave the range of `f64`.
    fn norm_in_units(&self) -> (f64, f64) {
        let squares =
            |unit: f64| self.gradients.iter().fold(0.0, |total, (_, x)| total + x.sum_of_squares(unit.recip()));
        let unit = match squares(1.0) {
            ..1e-280 => 0.5_f64.powi(600),
            f64::INFINITY => 2.0_f64.powi(600),
            total => return (total.sqrt(), 1.0),
        };
        (squares(unit).sqrt(), unit)
    }

    /// The first parameter whose gradient, or buffer whose new value, holds an infinity or a NaN. The same pass
    /// measures the bounds that an update starts from.
    pub(crate) fn first_not_finite(&mut self) -> Option<Key> {
        if let Some(tape) = self.tape() {
            let all = self.gradients.iter().chain(self.buffers.iter()).map(|(_, value)| tape.core().fetch(value));
            if tape.core().are_finite(values(&all.collect::<Vec<_>>())) {
                return None;
            }
        }
        let first = |all: &mut PerParam| all.iter_mut().find_map(|(key, value)| (!value.measure()).then_some(key));
        first(&mut self.gradients).or_else(|| first(&mut self.buffers))
    }
}

/// The norm of all the tensors in units of their largest element, and that unit.
fn norm_and_unit<'t>(core: &'t Core, tensors: &[Tensor<'t>]) -> [Tensor<'t>; 2] {
    let zero = core.zeros(&[], tensors.first().map_or(DType::F32, |x| x.dtype()));
    let each = |fold: &dyn Fn(Tensor<'t>) -> Tensor<'t>| {
        stack(&tensors.iter().filter(|x| !x.is_empty()).map(|&x| fold(x)).chain([zero]).collect::<Vec<_>>(), 0)
    };
    // A GPU may take the reciprocal of a number beyond these for zero or infinity.
    let unit = each(&|x| x.abs().max()).max().clamp(1e-30, 1e30);
    [each(&|x| (x / unit).square().sum()).sum().sqrt(), unit]
}

fn product(factors: [Tensor<'_>; 2]) -> f64 {
    factors.iter().for_each(|x| x.core().want(&x.node().value));
    factors.iter().for_each(|x| x.core().prefetch(x.node().value));
    factors.iter().map(|x| x.typed::<f64>().item()).product()
}
