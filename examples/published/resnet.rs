//! ResNet-18, with the names of timm and torchvision.

use wengert::prelude::*;

/// A convolution and its batch norm.
pub struct Normalised(Conv2d, BatchNorm);

impl Normalised {
    fn new(
        params: &mut Params,
        [conv, norm]: [&str; 2],
        [inputs, outputs]: [usize; 2],
        [kernel, stride, groups]: [usize; 3],
    ) -> Self {
        let conv = Conv2d::grouped(params, conv, inputs, outputs, kernel, groups, false);
        Self(conv.stride(stride).padding(kernel / 2), BatchNorm::new(params, norm, outputs))
    }

    /// Named as the parts of a `Sequential` are.
    pub fn numbered(params: &mut Params, name: &str, channels: [usize; 2], window: [usize; 3]) -> Self {
        Self::new(params, [&format!("{name}.0"), &format!("{name}.1")], channels, window)
    }

    pub fn forward<'t>(&self, x: Var<'t>) -> Var<'t> {
        self.0.forward_normalised(x, &self.1, None)
    }

    pub fn rectified<'t>(&self, x: Var<'t>) -> Var<'t> {
        self.0.forward_normalised(x, &self.1, Some(Relu.into()))
    }
}

struct Block {
    first: Normalised,
    second: Normalised,
    downsample: Option<Normalised>,
}

impl Block {
    /// One that widens also halves the image.
    fn new(params: &mut Params, name: &str, inputs: usize, outputs: usize) -> Self {
        let stride = if inputs == outputs { 1 } else { 2 };
        let mut part = |i, inputs, stride| {
            let names = [format!("{name}.conv{i}"), format!("{name}.bn{i}")];
            Normalised::new(params, [&names[0], &names[1]], [inputs, outputs], [3, stride, 1])
        };
        let (first, second, name) = (part(1, inputs, stride), part(2, outputs, 1), format!("{name}.downsample"));
        let downsample = (stride > 1).then(|| Normalised::numbered(params, &name, [inputs, outputs], [1, stride, 1]));
        Self { first, second, downsample }
    }

    fn forward<'t>(&self, x: Var<'t>) -> Var<'t> {
        let change = self.second.forward(self.first.rectified(x));
        (change + self.downsample.as_ref().map_or(x, |downsample| downsample.forward(x))).relu()
    }
}

pub struct ResNet {
    stem: Normalised,
    blocks: Vec<Block>,
    fc: Linear,
}

impl ResNet {
    pub fn new(params: &mut Params, classes: usize) -> Self {
        let stem = Normalised::new(params, ["conv1", "bn1"], [3, 64], [7, 2, 1]);
        let widths = [64, 64, 64, 128, 128, 256, 256, 512, 512];
        let block = |i| Block::new(params, &format!("layer{}.{}", 1 + i / 2, i % 2), widths[i], widths[i + 1]);
        Self { stem, blocks: (0..8).map(block).collect(), fc: Linear::new(params, "fc", 512, classes) }
    }

    /// Takes `[batch, 3, height, width]` to `[batch, classes]`.
    pub fn logits<'t>(&self, images: Var<'t>) -> Var<'t> {
        let first = self.stem.rectified(images).max_pool2d(Pool::new(3).stride(2).padding(1));
        self.fc.forward(self.blocks.iter().fold(first, |x, block| block.forward(x)).global_avg_pool())
    }
}
