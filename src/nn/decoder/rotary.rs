//! Rotary position embeddings (Su and others, 2021).

use crate::num::RealElement;
use crate::ops::concat;
use crate::shape::Dims;
use crate::tape::{Tensor, Var};

/// Turns pairs of features in each head by an angle that grows with the position, so that the product of a query and a
/// key depends on how far apart they are.
#[derive(Clone, Debug, PartialEq)]
pub struct Rotary {
    /// The number of features in a head.
    pub head_size: usize,
    /// The angle of each pair at position 1. Scale them for a longer context. If there are fewer than half a head, its
    /// last features are not turned.
    pub frequencies: Vec<f64>,
    /// Whether neighbours make a pair, as in GPT-J. By default feature `i` of the first half pairs with feature `i` of
    /// the second, as in Hugging Face's Llama.
    pub interleaved: bool,
}

impl Rotary {
    /// With the frequencies `base^(-2i / head_size)`. The usual base is 10,000.
    ///
    /// # Panics
    /// Unless the size is even, and it and the base are positive.
    #[track_caller]
    pub fn new(head_size: usize, base: f64) -> Self {
        let is_valid = head_size > 0 && head_size.is_multiple_of(2) && base > 0.0;
        assert!(
            is_valid,
            "Rotary for heads of {head_size} with base {base}: it needs an even size and a positive base"
        );
        let frequencies = (0..head_size / 2).map(|i| base.powf(-2.0 * i as f64 / head_size as f64)).collect();
        Self { head_size, frequencies, interleaved: false }
    }

    /// Turns `[.., positions, heads * head_size]` tensors, such as the queries and the keys, whose first position is
    /// `start`. The angles are computed in `f64`, whatever the type.
    ///
    /// # Panics
    /// Unless all have that shape, with the same number of positions.
    #[track_caller]
    pub fn forward<'t, T: RealElement, const N: usize>(&self, mut x: [Var<'t, T>; N], start: usize) -> [Var<'t, T>; N] {
        let mut table = None;
        for x in &mut x {
            let (shape, size) = (x.shape(), self.head_size);
            let fits = matches!(shape, [.., _, width] if size > 0 && width.is_multiple_of(size));
            assert!(fits, "Rotary of {shape:?}: it takes [.., positions, heads * {size}]");
            let [cos, sin] = match table {
                Some(table) => table,
                None => *table.insert(self.table(x.erased(), start)),
            };
            assert!(cos.len_of(0) == x.len_of(-2), "Rotary of {shape:?}: the first tensor has other positions");
            *x = self.turn(x.erased(), cos, sin).typed();
        }
        x
    }

    /// The shape of the turned features, and the axis along which its pairs lie.
    fn pairs(&self) -> ([usize; 2], isize) {
        if self.interleaved { ([self.frequencies.len(), 2], -1) } else { ([2, self.frequencies.len()], -2) }
    }

    /// The factors of each feature and of its partner.
    #[track_caller]
    fn table<'t>(&self, x: Tensor<'t>, start: usize) -> [Tensor<'t>; 2] {
        let (count, ([a, b], axis), size) = (self.frequencies.len(), self.pairs(), self.head_size);
        assert!(2 * count <= size, "Rotary with {count} frequencies: a head of {size} has too few pairs");
        let shape = if self.interleaved { [x.len_of(-2), 1, a, 1] } else { [x.len_of(-2), 1, 1, b] };
        let angle = |i: usize| (start + i / count) as f64 * self.frequencies[i % count];
        let cos = x.core().generate(&shape, x.dtype().compute(), |i| angle(i).cos().into());
        let sin = x.core().generate(&shape, x.dtype().compute(), |i| angle(i).sin().into());
        [cos, concat(&[-sin, sin], axis)]
    }

    #[track_caller]
    fn turn<'t>(&self, x: Tensor<'t>, cos: Tensor<'t>, sin: Tensor<'t>) -> Tensor<'t> {
        let (size, turned, (pairs, axis)) = (self.head_size, 2 * self.frequencies.len(), self.pairs());
        let each_head = |features: &[usize]| -> Dims {
            x.shape()[..x.ndim() - 1].iter().chain(&[x.len_of(-1) / size]).chain(features).copied().collect()
        };
        let heads = x.computable().reshaped(&each_head(&[size]));
        let first = heads.narrow(-1, 0, turned).reshaped(&each_head(&pairs));
        let mut y = (first * cos + first.flip(axis) * sin).flatten_from(-2);
        if turned < size {
            y = concat(&[y, heads.narrow(-1, turned, size - turned)], -1);
        }
        y.reshaped(x.shape()).converted(x.dtype())
    }
}
