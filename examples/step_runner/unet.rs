//! A U-Net (Ronneberger and others, 2015) at half width, with padding and batch norm.

use wengert::prelude::*;

use crate::resnet::Normalised;

const WIDTHS: [usize; 5] = [32, 64, 128, 256, 512];

struct Twice([Normalised; 2]);

impl Twice {
    fn new(params: &mut Params, name: &str, level: usize, inputs: usize) -> Self {
        let layer = |(i, inputs)| {
            Normalised::numbered(params, &format!("{name}.{level}.{i}"), [inputs, WIDTHS[level]], [3, 1, 1])
        };
        Self([(0, inputs), (1, WIDTHS[level])].map(layer))
    }

    fn forward<'t>(&self, x: Var<'t>) -> Var<'t> {
        self.0.iter().fold(x, |x, layer| layer.rectified(x))
    }
}

pub struct UNet {
    down: Vec<Twice>,
    up: Vec<(ConvTranspose2d, Twice)>,
    head: Conv2d,
}

impl UNet {
    pub fn new(params: &mut Params, classes: usize) -> Self {
        let down = |level| Twice::new(params, "down", level, if level == 0 { 3 } else { WIDTHS[level - 1] });
        let down = (0..WIDTHS.len()).map(down).collect();
        let up = |level: usize| {
            let upsample =
                ConvTranspose2d::new(params, &format!("upsample.{level}"), WIDTHS[level + 1], WIDTHS[level], 2);
            (upsample.stride(2), Twice::new(params, "up", level, 2 * WIDTHS[level]))
        };
        let up = (0..WIDTHS.len() - 1).map(up).collect();
        Self { down, up, head: Conv2d::without_bias(params, "head", WIDTHS[0], classes, 1) }
    }

    /// Takes `[batch, 3, height, width]` to `[batch, classes, height, width]`.
    pub fn logits<'t>(&self, images: Var<'t>) -> Var<'t> {
        self.head.forward(self.through(0, images))
    }

    /// Down from this level, and back up to it.
    fn through<'t>(&self, level: usize, x: Var<'t>) -> Var<'t> {
        let skip = self.down[level].forward(x);
        let Some((upsample, twice)) = self.up.get(level) else { return skip };
        twice.forward(concat(&[skip, upsample.forward(self.through(level + 1, skip.max_pool2d(2)))], 1))
    }
}
