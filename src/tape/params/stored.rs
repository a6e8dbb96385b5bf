//! How values pass between a tape and tensors that outlive it. On a device they share their memory.

use std::sync::Arc;

use crate::device::Allocation;
use crate::num::DType;
use crate::prim::{Map, Out, Prim, Value};
use crate::rules::{Add, Rule};
use crate::shape::Layout;
use crate::store::{Dense, Held};
use crate::tape::memory::{convert, out_of_memory};
use crate::tape::node::{Core, Tensor};

impl Core {
    /// The elements of `tensor` as they are now, or their parts, under a contiguous layout.
    #[track_caller]
    pub(super) fn stored<'t>(&'t self, tensor: &Dense, layout: &'t Layout<'t>, dtype: DType) -> Value<'t> {
        match self.device.backend().and_then(|backend| tensor.resident(backend)) {
            Some(allocation) => Value::on_device(self.keep(Arc::clone(allocation)).handle(), layout, dtype),
            None if layout.len == tensor.layout().len => self.upload(tensor.view(layout), dtype),
            None => self.upload(tensor.real_view(layout), dtype),
        }
    }

    /// A constant with the value that `tensor` has now.
    #[track_caller]
    pub fn fetch(&self, tensor: &Dense) -> Tensor<'_> {
        self.constant(self.stored(
            tensor,
            self.dense("a parameter", tensor.layout().shape),
            tensor.dtype_on(&self.device),
        ))
    }

    /// The same for its [real numbers](Dense::real_shape).
    #[track_caller]
    pub fn fetch_reals(&self, tensor: &Dense) -> Tensor<'_> {
        self.constant(self.stored(tensor, self.dense("a parameter", &tensor.real_shape()), tensor.dtype().real()))
    }

    /// Sets `held` to a value of this tape or, if it `adds` and is in use, adds that.
    #[track_caller]
    pub fn store<'t>(&'t self, mut value: Value<'t>, held: &mut Held, adds: bool) {
        if self.is_on_cpu() {
            return held.set(self.read(value), adds);
        }
        let (layout, dtype) = (self.dense("a gradient", value.shape()), held.value.dtype_on(&self.device));
        if std::mem::replace(&mut held.in_use, true) && adds {
            let add = Prim::Map(Map { row: Add::functors(), dtype, fast: false, is_test: false });
            [value] = self.compute(&add, &[&self.stored(&held.value, layout, dtype), &value], [(layout, dtype)]);
        }
        held.value.settle(self.hand_over(value, dtype));
    }

    /// The reverse of [`fetch_reals`](Self::fetch_reals).
    #[track_caller]
    pub fn store_reals<'t>(&'t self, value: Value<'t>, tensor: &mut Dense) {
        match self.is_on_cpu() {
            true => tensor.assign_reals(self.read(value)),
            false => tensor.settle(self.hand_over(value, tensor.dtype().real())),
        }
    }

    /// Memory of the device that holds just this value, contiguous and in `dtype`, and that nothing writes to again.
    #[track_caller]
    fn hand_over<'t>(&'t self, value: Value<'t>, dtype: DType) -> Arc<Allocation> {
        let resolved = self.resolved(value);
        let own = self.program.borrow().allocation_of(&value);
        if let Some(own) = own.filter(|_| value.layout().contiguous && value.dtype() == dtype) {
            return own;
        }
        let (layout, backend) = (self.dense("a copy", value.shape()), self.device.backend().expect("it is a device"));
        let Some(copy) = Allocation::new(backend, layout.len * dtype.size()) else { out_of_memory(layout, dtype) };
        self.run(&convert(dtype), &[&resolved], Out::on_device(copy.handle(), layout, dtype));
        Arc::new(copy)
    }
}
