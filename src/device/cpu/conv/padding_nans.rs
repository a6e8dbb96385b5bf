//! Removes the NaNs that padding makes.
//!
//! The kernels put zeros round an image, and an infinity or a NaN that meets one gives NaN. Where that may have
//! happened, each NaN is summed again over the terms that exist.

use ndarray::indices;

use crate::num::Float;
use crate::prim::{Geometry, Slide};

impl Slide {
    /// The input that an output and a tap meet, unless it is padding.
    fn input_at(self, output: usize, tap: usize) -> Option<usize> {
        (output * self.stride + tap * self.dilation).checked_sub(self.padding).filter(|&input| input < self.input)
    }

    /// The output that meets an input at a tap, if any does.
    fn output_at(self, input: usize, tap: usize) -> Option<usize> {
        let travel = (input + self.padding).checked_sub(tap * self.dilation)?;
        (travel.is_multiple_of(self.stride) && travel / self.stride < self.output).then_some(travel / self.stride)
    }
}

/// Replaces each NaN in an array of this shape with the sum of its `terms`, which it stops taking once that is NaN.
fn recompute<T: Float, Terms: Iterator<Item = T>>(
    all: &mut [T],
    shape: [usize; 5],
    terms: impl Fn([usize; 5]) -> Terms,
) {
    for (element, at) in all.iter_mut().zip(indices(shape)).filter(|(element, _)| element.is_nan()) {
        let sum = terms(at.into()).try_fold(0.0, |sum, term| Some(sum + term.as_f64()).filter(|sum| !sum.is_nan()));
        *element = sum.map_or(*element, T::of);
    }
}

impl Geometry {
    /// Of the input, the weight and the output, with the channels split into groups.
    fn shapes(&self) -> [[usize; 5]; 3] {
        let Self { batch, groups, inputs, outputs, rows, columns } = *self;
        [
            [batch, groups, inputs, rows.input, columns.input],
            [groups, outputs, inputs, rows.taps, columns.taps],
            [batch, groups, outputs, rows.output, columns.output],
        ]
    }

    #[cold]
    pub(super) fn recompute_output_nans<T: Float>(&self, x: &[T], weight: &[T], bias: Option<&[T]>, y: &mut [T]) {
        let (Self { inputs, outputs, rows, columns, .. }, [x_shape, w_shape, y_shape]) = (*self, self.shapes());
        recompute(y, y_shape, |[image, group, o, row, column]| {
            let terms = indices((inputs, rows.taps, columns.taps)).into_iter().filter_map(move |(i, a, b)| {
                let at = [image, group, i, rows.input_at(row, a)?, columns.input_at(column, b)?];
                Some(get(x, x_shape, at) * get(weight, w_shape, [group, o, i, a, b]))
            });
            bias.map(|bias| bias[group * outputs + o]).into_iter().chain(terms)
        });
    }

    #[cold]
    pub(super) fn recompute_input_nans<T: Float>(&self, y: &[T], weight: &[T], x: &mut [T]) {
        let (Self { outputs, rows, columns, .. }, [x_shape, w_shape, y_shape]) = (*self, self.shapes());
        recompute(x, x_shape, |[image, group, i, row, column]| {
            indices((outputs, rows.taps, columns.taps)).into_iter().filter_map(move |(o, a, b)| {
                let at = [image, group, o, rows.output_at(row, a)?, columns.output_at(column, b)?];
                Some(get(y, y_shape, at) * get(weight, w_shape, [group, o, i, a, b]))
            })
        });
    }

    #[cold]
    pub(super) fn recompute_weight_nans<T: Float>(&self, x: &[T], y: &[T], weight: &mut [T]) {
        let (Self { batch, rows, columns, .. }, [x_shape, w_shape, y_shape]) = (*self, self.shapes());
        recompute(weight, w_shape, |[group, o, i, a, b]| {
            indices((batch, rows.output, columns.output)).into_iter().filter_map(move |(image, row, column)| {
                let at = [image, group, i, rows.input_at(row, a)?, columns.input_at(column, b)?];
                Some(get(x, x_shape, at) * get(y, y_shape, [image, group, o, row, column]))
            })
        });
    }
}

fn get<T: Float>(all: &[T], shape: [usize; 5], at: [usize; 5]) -> T {
    all[shape.iter().zip(at).fold(0, |index, (len, i)| index * len + i)]
}
