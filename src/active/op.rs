//! A function of active scalars as one op on the tensor tape.

use ndarray::{ArrayD, ArrayViewD};

use super::derivatives::{Results, product};
use super::recorder::{Active, record};
use super::recording::Direction;
use crate::num::{DType, Float, RealNumeric};
use crate::tape::Var;
use crate::transform::{CustomOp, custom};

type Function = dyn Fn(&[Active]) -> Vec<Active>;

struct ScalarCode {
    function: Box<Function>,
    is_scalar: bool,
}

impl ScalarCode {
    /// Records the function that gave `output`, and multiplies its Jacobian by a vector.
    fn product<T: Float>(&self, [input, output, vector]: [&ArrayViewD<'_, T>; 3], direction: Direction) -> ArrayD<T> {
        let [point, vector] = [input, vector].map(|array| array.iter().map(|x| x.as_f64()).collect::<Vec<_>>());
        let (again, recording) = record(&point, &self.function, Results::list);
        let agrees =
            |(again, &first): (&Active, &T)| T::of(again.value()) == first || (again.is_nan() && first.is_nan());
        assert!(
            again.len() == output.len() && again.iter().zip(output).all(agrees),
            "the function of an `active::apply` gave other numbers when it ran again: it must not change"
        );
        let shape = if direction == Direction::Forward { output.shape() } else { input.shape() };
        let numbers = product(recording, direction, &vector).into_iter().map(T::of).collect();
        ArrayD::from_shape_vec(shape, numbers).expect("there is one for each element")
    }
}

impl<T: Float> CustomOp<T> for ScalarCode {
    fn name(&self) -> &'static str {
        "active::apply"
    }

    fn forward(&self, inputs: &[ArrayViewD<'_, T>]) -> ArrayD<T> {
        let results = (self.function)(&inputs[0].iter().map(|x| Active::constant(x.as_f64())).collect::<Vec<_>>());
        assert!(
            results.iter().all(|y| y.is_constant()),
            "the function of an `active::apply` uses an active scalar from another call: its derivative would be lost"
        );
        let shape = &[results.len()][..usize::from(!self.is_scalar)];
        ArrayD::from_shape_vec(shape, results.iter().map(|y| T::of(y.value())).collect()).expect("it is their shape")
    }

    fn pullback(&self, x: &[ArrayViewD<'_, T>], y: ArrayViewD<'_, T>, g: ArrayViewD<'_, T>) -> Vec<ArrayD<T>> {
        vec![self.product([&x[0].view(), &y.view(), &g.view()], Direction::Reverse)]
    }

    fn pushforward(
        &self,
        x: &[ArrayViewD<'_, T>],
        y: ArrayViewD<'_, T>,
        tangents: &[ArrayViewD<'_, T>],
    ) -> Option<ArrayD<T>> {
        Some(self.product([&x[0].view(), &y.view(), &tangents[0].view()], Direction::Forward))
    }
}

/// Applies a function of active scalars to the elements of `x`, in row-major order, as one op on the tape of `x`.
/// The result is a number or a vector.
///
/// The function computes in `f64`. It runs now without recording, and again in each sweep. The op has first derivatives
/// in both modes, and asking for a higher one panics.
/// ```
/// # let tape = wengert::Tape::new();
/// let x = tape.var([3.0, 4.0]);
/// let length = wengert::active::apply(|x| x[0].hypot(x[1]), x);
/// assert_eq!((length * 5.0).grad(x).round().to_vec(), [3.0, 4.0]);
/// ```
///
/// # Panics
/// During a sweep, if the function's results have changed.
#[track_caller]
pub fn apply<'t, T: RealNumeric, R: Results>(function: impl Fn(&[Active]) -> R + 'static, x: Var<'t, T>) -> Var<'t, T> {
    let op = ScalarCode { function: Box::new(move |x| function(x).list().to_vec()), is_scalar: R::IS_SCALAR };
    let x = x.erased().expect_real("active::apply");
    let y = match x.counting_type().0 {
        DType::F64 => custom::<f64>(op, &[x.cast()]).erased(),
        _ => custom::<f32>(op, &[x.cast()]).erased(),
    };
    y.converted(x.dtype()).typed()
}
