//! The sizes of a convolution, which all its kernels go by. A *plane* is one channel of one image.

use crate::prim::Geometry;

impl Geometry {
    pub(super) fn input_plane(&self) -> usize {
        self.rows.input * self.columns.input
    }

    pub(super) fn output_plane(&self) -> usize {
        self.rows.output * self.columns.output
    }

    /// The floats of one image of the input and of the output.
    pub(super) fn image_lens(&self) -> [usize; 2] {
        [self.groups * self.inputs * self.input_plane(), self.groups * self.outputs * self.output_plane()]
    }

    /// The weights that one output reads.
    pub(super) fn terms(&self) -> usize {
        self.inputs * self.rows.taps * self.columns.taps
    }

    pub(super) fn cost(&self) -> usize {
        (self.batch * self.image_lens()[1]).saturating_mul(self.terms() + 16) / 8
    }

    pub(super) fn is_padded(&self) -> bool {
        self.rows.padding + self.columns.padding > 0
    }
}
