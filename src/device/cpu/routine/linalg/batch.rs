//! Runs a task on each matrix of a batch.

use num_complex::{Complex32, Complex64};
use smallvec::SmallVec;

use super::lu::Factors;
use super::scalar::Scalar;
use super::{cholesky, expm, lu, qr, spectrum, triangular};
use crate::device::cpu::runtime::threads;
use crate::device::cpu::{Scratch, Target, View};
use crate::num::DType;
use crate::prim::{Form, Spectrum, Task};

pub fn run(task: Task, inputs: &[View<'_>], outs: SmallVec<[Target<'_>; 4]>) {
    match outs[0].dtype() {
        DType::F32 => each::<f32>(task, inputs, outs),
        DType::F64 => each::<f64>(task, inputs, outs),
        DType::C32 => each::<Complex32>(task, inputs, outs),
        DType::C64 => each::<Complex64>(task, inputs, outs),
        other => unreachable!("{other} is widened before it reaches a kernel"),
    }
}

/// The matrices of an input.
struct Matrices<'a, T> {
    elements: &'a [T],
    batch: &'a [usize],
    len: usize,
    /// Whether there is one for each result.
    is_whole: bool,
}

impl<'a, T: Scalar> Matrices<'a, T> {
    fn new(x: View<'a>, count: usize) -> Self {
        let (batch, [m, n]) = x.shape().split_last_chunk().expect("a matrix has two axes");
        Self { elements: x.slice(), batch, len: m * n, is_whole: x.len() == count * m * n }
    }

    /// The one at a position in a batch that its own broadcasts to.
    #[inline(always)]
    fn at(&self, batch: &[usize], mut index: usize) -> &'a [T] {
        let (mut start, mut step) = (0, self.len);
        if self.is_whole {
            start = index * self.len;
        } else if self.elements.len() > self.len {
            for (&own, &size) in self.batch.iter().rev().zip(batch.iter().rev()) {
                (start, step, index) = (start + index % own * step, step * own, index / size);
            }
        }
        &self.elements[start..][..self.len]
    }
}

fn each<T: Scalar>(task: Task, inputs: &[View<'_>], outs: SmallVec<[Target<'_>; 4]>) {
    let (batch, &[_, columns]) = outs[0].layout().shape.split_last_chunk().expect("a matrix has two axes");
    let ([m, n], count) = (Form::PLAIN.last_two(inputs[0].shape()), batch.iter().product::<usize>());
    let mut outs = outs.into_iter();
    let outs: [&mut [T]; 4] = std::array::from_fn(|_| outs.next().map(Target::slice).unwrap_or_default());
    if outs.iter().all(|out| out.is_empty()) {
        return;
    }
    let inputs: SmallVec<[_; 5]> = inputs.iter().map(|&x| Matrices::<T>::new(x, count)).collect();
    let (room, passes) = match task {
        Task::Solve(_) | Task::Cofactors => (m * n, 1),
        Task::Qr => (qr::room([m, n]), 4),
        Task::Vectors(_) | Task::Values(_) => (spectrum::room([m, n]), 32),
        Task::Expm => (expm::room(n * n * inputs.len()), 16),
        _ => (0, 1),
    };
    let cost = (count * passes).saturating_mul((m * columns).saturating_mul(m.min(n) / 8 + 4) + 64);
    let lens = outs.each_ref().map(|out| out.len() / count);
    threads::split_rows(outs, count, 1, cost, |own, mut outs| {
        let mut room = Scratch::<T>::new(room);
        for index in own {
            let x = |which: usize| inputs[which].at(batch, index);
            let [y, second, third, fourth] =
                std::array::from_fn(|i| outs[i].split_off_mut(..lens[i]).expect("each has its part"));
            match task {
                Task::Cholesky => second[0] = T::of(cholesky::factor(x(0), n, y) as f64),
                Task::CholeskyPullback => cholesky::pullback(x(0), x(1), n, y),
                Task::SolveTriangular(triangle, form) => triangular::solve(x(0), triangle, form, x(1), [n, columns], y),
                Task::Lu => [third[0], fourth[0]] = lu::factor(x(0), [m, n], y, second),
                Task::Solve(form) => Factors::of([x(1), x(2), x(3), x(4)]).solve(form, x(0), columns, y, &mut room),
                Task::Cofactors => Factors::of([x(0), x(1), x(2), x(3)]).cofactors(y, &mut room),
                Task::Qr => qr::factor(x(0), [m, n], y, &mut room),
                Task::Vectors(Spectrum::Eigen) => spectrum::eigen(x(0), second, Some(y), &mut room),
                Task::Values(Spectrum::Eigen) => spectrum::eigen(x(0), y, None, &mut room),
                Task::Vectors(Spectrum::Singular) => spectrum::singular(x(0), second, Some(y), &mut room),
                Task::Values(Spectrum::Singular) => spectrum::singular(x(0), y, None, &mut room),
                Task::Expm => expm::exponential(x(0), (inputs.len() > 1).then(|| x(1)), n, y, &mut room),
                Task::Fft(_) | Task::Given(_) => unreachable!("it has a kernel of its own"),
            }
        }
    });
}
