//! How values pass between a tape and tensors that outlive it.

use crate::num::DType;
use crate::prim::Value;
use crate::store::{Dense, Held};
use crate::tape::node::{Core, Tensor};

impl Core {
    /// A constant that is a copy of `tensor`, in this type.
    #[track_caller]
    pub fn fetch(&self, tensor: &Dense, dtype: DType) -> Tensor<'_> {
        self.constant(self.upload(tensor.view(&tensor.layout()), dtype))
    }

    /// A constant that is a copy of the [real numbers](Dense::real_shape) of `tensor`.
    #[track_caller]
    pub fn fetch_reals(&self, tensor: &Dense) -> Tensor<'_> {
        let layout = self.dense("a parameter", &tensor.real_shape());
        self.constant(self.upload(tensor.real_view(layout), tensor.dtype().real()))
    }

    /// Sets `held` to a value of this tape or, if it `adds` and is in use, adds that.
    pub fn store<'t>(&'t self, value: Value<'t>, held: &mut Held, adds: bool) {
        held.set(self.read(value), adds);
    }

    /// The reverse of [`fetch_reals`](Self::fetch_reals).
    pub fn store_reals<'t>(&'t self, value: Value<'t>, tensor: &mut Dense) {
        tensor.assign_reals(self.read(value));
    }
}
