//! Folds and scans along lines of any length, each by a team of lanes.

use super::NUMBERS;
use crate::device::gpu::runtime::{Kernel, LANES, Queue, Tensor};
use crate::num::DType;
use crate::shape::{Dims, Reduced};

/// How many lines that lie side by side in memory a workgroup takes at least, so that its loads are coalesced.
const ABREAST: usize = 16;
/// So many lanes keep a device busy.
const BUSY: usize = 1 << 15;
/// The most slices of a line. A lane then has at most 2¹³ elements.
const MOST_SLICES: usize = 1024;

/// How two `vec4f` terms are combined.
#[derive(Clone, Copy)]
pub enum Monoid {
    Sum,
    /// The greater of each of the first two parts, in which NaN wins, and the sums of the others.
    Peaks,
    /// Of scaled numbers.
    Product,
    /// The first greatest `candidate`.
    Best,
}

/// Some lines of one length, and how lanes share them.
pub struct Lines {
    count: usize,
    len: usize,
    /// Whether neighbours in memory belong to neighbouring lines, and not to one.
    abreast: bool,
    /// The shape that they are the lines of, its axes with those along a line last, and how many are not.
    arrangement: (Dims, Dims, usize),
}

impl Lines {
    pub fn new(count: usize, len: usize, abreast: bool) -> Self {
        Self { count, len, abreast, arrangement: (Dims::from_slice(&[count, len]), Dims::from_slice(&[0, 1]), 1) }
    }

    /// The lines of `x` along the axes with these bits, in row-major order. A line's elements come in the order of memory.
    pub fn along(x: &Tensor, bits: u32) -> Self {
        let (axes, by_stride) = (Reduced { bits, kept: false }, x.layout().memory_order());
        let mut order: Dims = (0..x.shape.len()).filter(|&axis| !axes.contains(axis)).collect();
        let (kept, count) = (order.len(), order.iter().map(|&axis| x.shape[axis]).product());
        order.extend(by_stride.iter().copied().filter(|&axis| axes.contains(axis)));
        let abreast = by_stride.iter().rfind(|&&axis| x.shape[axis] > 1).is_some_and(|&axis| !axes.contains(axis));
        Self { count, len: axes.count(&x.shape), abreast, arrangement: (x.shape.clone(), order, kept) }
    }

    /// A tensor that broadcasts to their shape, indexed by a line and an element.
    pub fn view(&self, x: &Tensor) -> Tensor {
        let (shape, order, kept) = &self.arrangement;
        x.broadcast(shape).permuted(order).split_at(&[*kept])
    }

    fn team(&self) -> usize {
        let useful = (self.len / 4).next_power_of_two();
        match self.abreast {
            true if self.count >= BUSY && self.len <= LANES => 1,
            true => useful.min(LANES / self.count.next_power_of_two().min(ABREAST)),
            false => useful.min(LANES),
        }
    }

    /// Slices bound the loops and the rounding error, and share a few long lines among many workgroups.
    fn slices(&self) -> usize {
        let turns = self.len.div_ceil(self.team());
        let most = if self.count * self.team() >= BUSY { 256 } else { 64 };
        if turns <= most { 1 } else { self.len.div_ceil(self.len.div_ceil(turns.div_ceil(most / 4).min(MOST_SLICES))) }
    }

    /// `skeleton` with the hooks of `kernel`, for teams that each take one of `slices` of a line.
    fn launch(&self, skeleton: &'static str, kernel: &Kernel, slices: usize) -> Kernel {
        let (team, mut launch) = (self.team(), Kernel::new(NUMBERS));
        launch.include(include_str!("teams.wgsl")).include(skeleton).extend(kernel);
        launch.number("lines", self.count).number("line_len", self.len);
        launch.number("slices", slices).number("slice_len", self.len.div_ceil(slices));
        launch.number("team", team).number("spacing", if self.abreast { LANES / team } else { 1 });
        launch.groups(self.count.div_ceil(LANES / team) * slices);
        launch
    }

    /// Queues all but the last launch of `fold.wgsl`, and returns that one for its results to be added.
    pub fn fold(&self, queue: &mut Queue, kernel: &Kernel, monoids: &[Monoid]) -> Kernel {
        self.fold_and_map(queue, kernel, monoids, false)
    }

    /// Like [`fold`](Self::fold). If `maps`, the last launch also finishes each element.
    pub fn fold_and_map(&self, queue: &mut Queue, kernel: &Kernel, monoids: &[Monoid], maps: bool) -> Kernel {
        let slices = self.slices();
        let folded = if slices > 1 { monoids.len() } else { 0 };
        let shape = [folded, self.count, slices, 4];
        let partial = (folded > 0).then(|| queue.temporary(&shape, DType::F32).split_at(&[1, 2, 3]));
        let launch = |folds: usize, folded: usize, own_slices: usize| {
            let mut launch = self.launch(include_str!("fold.wgsl"), kernel, own_slices);
            let monoid = |nth: usize| monoids.get(nth).map_or(0, |&monoid| monoid as usize);
            launch.constant("FIRST", monoid(0)).constant("SECOND", monoid(1)).flag("MAPS", maps);
            launch.constant("FOLDS", folds).constant("FOLDED", folded).number("partials", slices);
            launch.write_any("partial", partial.as_ref());
            launch
        };
        for nth in 0..folded {
            queue.push(launch(nth + 1, nth, slices).bind("main", "keep_partial").take());
        }
        launch(monoids.len(), folded, if maps { slices } else { 1 })
    }

    /// Queues `scan.wgsl` with the hooks of `kernel`.
    pub fn scan(&self, queue: &mut Queue, kernel: &Kernel) {
        let slices = self.slices();
        let mut launch = self.launch(include_str!("scan.wgsl"), kernel, slices);
        if slices > 1 {
            launch.write("partial", &queue.temporary(&[self.count, slices, 5], DType::F32).split_at(&[1, 2]));
            queue.push(launch.clone().bind("main", "keep_partial").bind("finish_element", "skip_element").take());
        }
        queue.push(launch.flag("SLICED", slices > 1).take());
    }
}
