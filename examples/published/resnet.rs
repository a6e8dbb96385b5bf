//! ResNet-18, with the names of timm and torchvision.

use wengert::prelude::*;

/// A convolution and its batch norm.
struct Normalised(Conv2d, BatchNorm);

impl Normalised {
    fn new(
        params: &mut Params,
        [conv, norm]: [&str; 2],
        [inputs, outputs]: [usize; 2],
        kernel: usize,
        stride: usize,
    ) -> Self {
        let conv = Conv2d::without_bias(params, conv, inputs, outputs, kernel).stride(stride).padding(kernel / 2);
        Self(conv, BatchNorm::new(params, norm, outputs))
    }

    fn forward<'t>(&self, x: Var<'t>) -> Var<'t> {
        self.1.forward(self.0.forward(x))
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
        let mut part = |conv, norm, inputs, kernel, stride| {
            let names = [format!("{name}.{conv}"), format!("{name}.{norm}")];
            Normalised::new(params, [&names[0], &names[1]], [inputs, outputs], kernel, stride)
        };
        Self {
            first: part("conv1", "bn1", inputs, 3, stride),
            second: part("conv2", "bn2", outputs, 3, 1),
            downsample: (stride > 1).then(|| part("downsample.0", "downsample.1", inputs, 1, stride)),
        }
    }

    fn forward<'t>(&self, x: Var<'t>) -> Var<'t> {
        let change = self.second.forward(self.first.forward(x).relu());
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
        let stem = Normalised::new(params, ["conv1", "bn1"], [3, 64], 7, 2);
        let widths = [64, 64, 64, 128, 128, 256, 256, 512, 512];
        let block = |i| Block::new(params, &format!("layer{}.{}", 1 + i / 2, i % 2), widths[i], widths[i + 1]);
        Self { stem, blocks: (0..8).map(block).collect(), fc: Linear::new(params, "fc", 512, classes) }
    }

    /// Takes `[batch, 3, height, width]` to `[batch, classes]`.
    pub fn logits<'t>(&self, images: Var<'t>) -> Var<'t> {
        let first = self.stem.forward(images).relu().max_pool2d(Pool::new(3).stride(2).padding(1));
        self.fc.forward(self.blocks.iter().fold(first, |x, block| block.forward(x)).global_avg_pool())
    }
}
