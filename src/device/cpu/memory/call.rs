//! A primitive's values, as the host memory that they are.

use super::view::{Target, View};
use crate::prim::{Handle, Out, Value};

/// The inputs and the results of one primitive.
pub struct Call<'c, 'i, 'o> {
    inputs: &'c [&'c Value<'i>],
    outs: &'c mut [Option<Out<'o>>],
}

impl<'c, 'i, 'o> Call<'c, 'i, 'o> {
    /// # Safety
    /// All must be values of the CPU.
    #[inline(always)]
    pub unsafe fn new(inputs: &'c [&'c Value<'i>], outs: &'c mut [Option<Out<'o>>]) -> Self {
        Self { inputs, outs }
    }

    #[inline(always)]
    pub fn count(&self) -> usize {
        self.inputs.len()
    }

    /// With only its first inputs.
    pub fn first(self, count: usize) -> Self {
        Self { inputs: &self.inputs[..count], ..self }
    }

    #[inline(always)]
    pub fn input(&self, which: usize) -> View<'i> {
        // SAFETY: the caller of `new` has vouched for it.
        unsafe { View::from_value(self.inputs[which]) }
    }

    /// Where a result goes, if it is wanted. Each can be had once.
    #[inline(always)]
    pub fn out(&mut self, which: usize) -> Option<Target<'o>> {
        let out = self.outs[which].take()?;
        // SAFETY: as for `input`, and an `Out` is the only way to its elements.
        Some(unsafe { Target::new(View::from_value(out.value()), out.accumulates()) })
    }
}

/// Lends `work` a call on host memory.
#[inline(always)]
pub fn with_call<R, const I: usize, const O: usize>(
    inputs: [View<'_>; I],
    targets: [Target<'_>; O],
    work: impl FnOnce(Call<'_, '_, '_>) -> R,
) -> R {
    let values = inputs.map(View::to_value);
    work(Call { inputs: &values.each_ref(), outs: &mut targets.map(|target| Some(target.into_out())) })
}

impl<'a> View<'a> {
    /// # Safety
    /// It must be a value of the CPU.
    #[inline(always)]
    pub unsafe fn from_value(value: &Value<'a>) -> Self {
        // SAFETY: such a value's handle is its buffer's address.
        unsafe { Self::new(value.buffer().0.wrapping_offset(value.offset()), value.layout(), value.dtype()) }
    }

    /// The same memory, as a value of the CPU.
    #[inline(always)]
    pub fn to_value(self) -> Value<'a> {
        // SAFETY: a view makes the same promise.
        unsafe { Value::new(Handle(self.data().cast_mut()), self.layout(), self.dtype()) }
    }
}

impl<'a> Target<'a> {
    /// The same memory, as the place of a result on the CPU.
    pub fn into_out(self) -> Out<'a> {
        // SAFETY: a target makes the same promise.
        unsafe { Out::new(Value::new(Handle(self.data()), self.layout(), self.dtype()), self.accumulate) }
    }
}
