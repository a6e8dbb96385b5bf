//! Stable sorting.

use crate::device::gpu::runtime::{Kernel, Queue, Tensor};
use crate::device::gpu::skeleton::{Lines, Monoid, NUMBERS};
use crate::num::DType;
use crate::prim::Sort;

const SOURCE: &str = include_str!("sort.wgsl");
/// How many runs the first pass merges, each of one value, and how many a later one does.
const FANS: [usize; 2] = [64, 4];

/// Sorts the `len` floats or indices of each line of `values`, which is indexed by a line and an element. It sets
/// `out`, a contiguous matrix, to the first few positions of each line, and returns the sorted values.
pub fn merge_sort(queue: &mut Queue, values: &Tensor, len: usize, descending: bool, out: &Tensor) -> Tensor {
    let shape = [out.shape[0], len];
    let (mut values, mut positions, mut run) = (values.clone(), None, 1);
    // What a pass has read, the next can write.
    let mut spare = None;
    loop {
        let fan = FANS[usize::from(run > 1)];
        let is_last = run * fan >= len;
        let fresh = || [values.dtype, DType::Index].map(|dtype| queue.temporary(&shape, dtype).split_at(&[1]));
        let [merged, moved] = spare.take().unwrap_or_else(fresh);
        let moved = if is_last { out.split_at(&[1]) } else { moved };
        let mut kernel = Kernel::new(NUMBERS);
        kernel.include(SOURCE).read("values", &values).read_any("positions", positions.as_ref());
        kernel.write("merged_values", &merged).write("merged_positions", &moved).number("wanted", moved.shape[1]);
        kernel
            .number("len", len)
            .number("run", run)
            .number("fan", fan)
            .bits("flipped", if descending { !0 } else { 0 });
        if values.dtype == DType::Index {
            kernel.bind("key", "index_key");
        }
        queue.push(kernel.bind("each", "merge").over(shape[0] * len).take());
        if is_last {
            return merged;
        }
        spare = positions.replace(moved).map(|positions| [values, positions]);
        (values, run) = (merged, run * fan);
    }
}

pub fn sort(queue: &mut Queue, how: &Sort, x: &Tensor, out: &Tensor) {
    let (last, Sort { count, descending, .. }) = (x.shape.len() - 1, *how);
    let lines = Lines::along(x, 1 << last);
    if count == 1 && descending {
        let mut kernel = Kernel::new(SOURCE);
        kernel.read("values", &lines.view(x)).bind("first_term", "best_term").bind("finish_line", "finish_best");
        let mut last = lines.fold(queue, &kernel, &[Monoid::Best]);
        queue.push(last.write("best", out).take());
    } else {
        merge_sort(queue, &lines.view(x), x.shape[last], descending, &out.reshaped(&[out.len() / count, count]));
    }
    queue.note_bound(out, Some(x.shape[last]));
}
