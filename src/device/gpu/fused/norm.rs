//! Layer, RMS, batch and group normalisation, which differ only in which elements share what.

use crate::device::gpu::map;
use crate::device::gpu::runtime::{Kernel, Queue, Tensor};
use crate::device::gpu::skeleton::{Lines, Monoid};
use crate::num::DType;
use crate::prim::{ChannelNorm, LayerNorm};

/// The axes along which elements share their statistics.
const WITHIN_GROUP: u32 = 0b1101;

pub struct Norm {
    /// `[outer, groups, channels of a group, inner]`
    x: Tensor,
    /// The weight and the bias, which broadcast to that.
    affine: [Option<Tensor>; 2],
    /// The axes along which they do.
    within_channel: u32,
    /// A mean and a variance for each group.
    given: Option<[Tensor; 2]>,
    /// Whether the statistics are those of `x`.
    own_statistics: bool,
    centred: bool,
    eps: f64,
}

impl Norm {
    pub fn of_rows(how: &LayerNorm, inputs: &[Tensor]) -> Self {
        let x = inputs[0].reshaped(&[1, inputs[0].len() / how.width, how.width, 1]);
        let affine = how.affine().map(|input| Some(inputs[input?].reshaped(&[how.width, 1])));
        Self {
            x,
            affine,
            within_channel: 0b1011,
            given: None,
            own_statistics: true,
            centred: how.centred,
            eps: how.eps,
        }
    }

    pub fn of_channels(how: &ChannelNorm, inputs: &[Tensor]) -> Self {
        let ChannelNorm { eps, own_statistics, group, is_rectified } = *how;
        assert!(!is_rectified, "only the CPU is given that");
        let (shape, groups) = (&inputs[0].shape, inputs[0].shape[1] / group);
        let x = inputs[0].reshaped(&[shape[0], groups, group, shape[2]]);
        let each = |input: usize| inputs.get(input).map(|each| each.reshaped(&[groups, group, 1]));
        let given = each(3).zip(each(4)).map(|both| <[_; 2]>::from(both).map(|each| each.narrowed(1, 0, 1)));
        Self { x, affine: [each(1), each(2)], within_channel: 0b1001, given, own_statistics, centred: true, eps }
    }

    /// The lines along these axes, and a kernel that reads `x`, the weight and any cotangent along them.
    fn reading(&self, bits: u32, g: Option<&Tensor>) -> (Lines, Kernel) {
        let (lines, mut kernel) = (Lines::along(&self.x, bits), Kernel::default());
        map::elementary(&mut kernel);
        kernel.include(include_str!("norm.wgsl")).flag("CENTRED", self.centred).read("x", &lines.view(&self.x));
        kernel.read_any("weight", self.affine[0].as_ref().map(|weight| lines.view(weight)).as_ref());
        kernel.read_any("g", g.map(|g| lines.view(&g.reshaped(&self.x.shape))).as_ref());
        (lines, kernel)
    }

    /// Sets any result, and has `finish` fill any `statistics` with some rows of a number for each group.
    fn measure(&self, queue: &mut Queue, out: Option<&Tensor>, statistics: Option<&Tensor>, finish: &'static str) {
        let (lines, mut kernel) = self.reading(WITHIN_GROUP, None);
        kernel.real("root_eps", self.eps.sqrt()).bind("first_term", "range_term").bind("second_term", "square_term");
        if let Some([mean, variance]) = &self.given {
            kernel.read("given_mean", mean).read("given_variance", variance);
            kernel.bind("begin_line", "begin_given").bind("needs_terms", "is_extreme");
        }
        let monoids: &[_] = if self.own_statistics { &[Monoid::Peaks, Monoid::Sum] } else { &[] };
        let mut last = lines.fold_and_map(queue, &kernel, monoids, out.is_some());
        if let Some(out) = out {
            last.read_any("bias", self.affine[1].as_ref().map(|bias| lines.view(bias)).as_ref());
            last.write("y", &lines.view(&out.reshaped(&self.x.shape))).bind("finish_element", "finish_normalised");
        }
        if let Some(statistics) = statistics {
            last.write("statistics", &statistics.split_at(&[1])).bind("finish_line", finish);
        }
        queue.push(last);
    }

    pub fn forward(&self, queue: &mut Queue, out: &Tensor, statistics: Option<&Tensor>) {
        self.measure(queue, Some(out), statistics, "keep_statistics");
    }

    /// `outs` are for `x`, the weight and the bias. The statistics are found again unless the forward pass kept them.
    pub fn pullback(&self, queue: &mut Queue, statistics: Option<&Tensor>, g: &Tensor, outs: [Option<&Tensor>; 3]) {
        let groups = self.x.shape[1];
        let statistics = statistics.cloned().unwrap_or_else(|| {
            let statistics = queue.temporary(&[LayerNorm::STATISTICS, groups], DType::F32);
            self.measure(queue, None, Some(&statistics), "keep_statistics");
            statistics
        });
        if let Some(out) = outs[0] {
            let (lines, mut kernel) = self.reading(WITHIN_GROUP, Some(g));
            kernel.read("statistics", &statistics.split_at(&[1])).bind("begin_line", "begin_kept");
            let monoids: &[_] = if self.own_statistics { &[Monoid::Sum] } else { &[] };
            let mut last = lines.fold_and_map(queue, kernel.bind("first_term", "projection_term"), monoids, true);
            queue.push(
                last.write("y", &lines.view(&out.reshaped(&self.x.shape))).bind("finish_element", "pull_to_x").take(),
            );
        }
        if outs[1].or(outs[2]).is_some() {
            let (lines, mut kernel) = self.reading(self.within_channel, Some(g));
            for row in 0..LayerNorm::STATISTICS {
                kernel.read(("statistic", row), &lines.view(&statistics.narrowed(0, row, 1).reshaped(&[groups, 1, 1])));
            }
            let mut last = lines.fold(queue, kernel.bind("first_term", "affine_term"), &[Monoid::Sum]);
            last.write_any("of_weight", outs[1]).write_any("of_bias", outs[2]);
            queue.push(last.bind("finish_line", "pull_to_affine").take());
        }
    }
}

pub fn moments(queue: &mut Queue, inputs: &[Tensor], out: &Tensor) {
    let norm =
        Norm::of_channels(&ChannelNorm { eps: 0.0, own_statistics: true, group: 1, is_rectified: false }, inputs);
    norm.measure(queue, None, Some(&out.reshaped(&[2, norm.x.shape[1]])), "finish_moments");
}
