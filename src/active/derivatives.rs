//! Gradients and Jacobians of functions of active scalars.

use ndarray::Array2;

use super::recorder::{Active, record};
use super::recording::{Direction, Recording};
use crate::memory::has_room_for;

/// What a function of active scalars can return: one of them, or an array or a `Vec`.
pub trait Results {
    #[doc(hidden)]
    const IS_SCALAR: bool = false;
    #[doc(hidden)]
    fn list(&self) -> &[Active];
}

impl Results for Active {
    const IS_SCALAR: bool = true;
    crate::num::inlined! { list(&self) -> &[Active] = std::slice::from_ref(self); }
}

impl<const N: usize> Results for [Active; N] {
    crate::num::inlined! { list(&self) -> &[Active] = self; }
}

impl Results for Vec<Active> {
    crate::num::inlined! { list(&self) -> &[Active] = self; }
}

/// The value of `function` at `point`, and its gradient.
///
/// ```
/// let (value, gradient) = wengert::active::gradient(|x| if x[0] > 0.0 { x[0] * x[1] } else { x[1] }, &[2.0, 3.0]);
/// assert_eq!((value, gradient), (6.0, vec![3.0, 2.0]));
/// ```
///
/// # Panics
/// If the function uses an [`Active`] that varies in another call, or on another thread. If its recording outgrows
/// memory, or 2³² inputs and ops on two varying scalars.
#[track_caller]
pub fn gradient(function: impl FnOnce(&[Active]) -> Active, point: &[f64]) -> (f64, Vec<f64>) {
    let (y, recording) = record(point, function, Results::list);
    (y.value(), product(recording, Direction::Reverse, &[1.0]))
}

/// The product of the Jacobian with a vector.
pub(super) fn product(mut recording: Recording, direction: Direction, vector: &[f64]) -> Vec<f64> {
    let len = if direction == Direction::Forward { recording.results.len() } else { recording.inputs };
    let mut product = vec![0.0; len];
    recording.multiply::<1>(direction, |_, i| Some(vector[i]), |_, j, element| product[j] = element);
    product
}

/// The values of `function` at `point`, and its Jacobian, which has a row for each value.
///
/// The function runs once. Its recording is swept forwards if there are fewer inputs than results, and otherwise
/// backwards.
/// ```
/// let (values, jacobian) = wengert::active::jacobian(|x| [x[0] * x[1], x[0] - 1.0], &[2.0, 3.0]);
/// assert_eq!((values, jacobian), (vec![6.0, 1.0], wengert::ndarray::array![[3.0, 2.0], [1.0, 0.0]]));
/// ```
///
/// # Panics
/// As [`gradient`] does, or if memory cannot hold the Jacobian.
#[track_caller]
pub fn jacobian<R: Results>(function: impl FnOnce(&[Active]) -> R, point: &[f64]) -> (Vec<f64>, Array2<f64>) {
    let (y, recording) = record(point, function, R::list);
    (y.list().iter().map(|y| y.value()).collect(), matrix(recording))
}

#[track_caller]
fn matrix(mut recording: Recording) -> Array2<f64> {
    /// How many rows or columns one sweep finds.
    const LANES: usize = 4;
    let (rows, columns) = (recording.results.len(), recording.inputs);
    let (direction, count, strides) = match columns < rows {
        true => (Direction::Forward, columns, [1, columns]),
        false => (Direction::Reverse, rows, [columns, 1]),
    };
    let bytes = rows.saturating_mul(columns).saturating_mul(size_of::<f64>());
    assert!(has_room_for(bytes), "out of memory for a Jacobian of [{rows}, {columns}]");
    let mut elements = vec![0.0; rows * columns];
    for first in (0..count).step_by(LANES) {
        let put = |k: usize, j: usize, element| {
            if first + k < count {
                elements[(first + k) * strides[0] + j * strides[1]] = element;
            }
        };
        recording.multiply::<LANES>(direction, |k, i| (i == first + k).then_some(1.0), put);
    }
    Array2::from_shape_vec([rows, columns], elements).expect("it has that many elements")
}
