//! MobileNetV2 (Sandler and others, 2018), with ReLU in place of ReLU6.

use wengert::prelude::*;

use crate::resnet::Normalised;

const WIDTHS: [usize; 18] = [32, 16, 24, 24, 32, 32, 32, 64, 64, 64, 64, 96, 96, 96, 160, 160, 160, 320];

/// Widens, filters each channel by itself, and narrows.
struct Block {
    expand: Option<Normalised>,
    filter: Normalised,
    project: Normalised,
}

impl Block {
    fn new(params: &mut Params, i: usize) -> Self {
        let (wide, stride) = (WIDTHS[i] * if i > 0 { 6 } else { 1 }, if [1, 3, 6, 13].contains(&i) { 2 } else { 1 });
        let name = |part| format!("blocks.{i}.{part}");
        Self {
            expand: (i > 0).then(|| Normalised::numbered(params, &name("expand"), [WIDTHS[i], wide], [1, 1, 1])),
            filter: Normalised::numbered(params, &name("filter"), [wide, wide], [3, stride, wide]),
            project: Normalised::numbered(params, &name("project"), [wide, WIDTHS[i + 1]], [1, 1, 1]),
        }
    }

    fn forward<'t>(&self, x: Var<'t>) -> Var<'t> {
        let wide = self.expand.as_ref().map_or(x, |expand| expand.rectified(x));
        let y = self.project.forward(self.filter.rectified(wide));
        if y.shape() == x.shape() { x + y } else { y }
    }
}

pub struct MobileNet {
    stem: Normalised,
    blocks: Vec<Block>,
    last: Normalised,
    fc: Linear,
}

impl MobileNet {
    pub fn new(params: &mut Params, classes: usize) -> Self {
        Self {
            stem: Normalised::numbered(params, "stem", [3, WIDTHS[0]], [3, 2, 1]),
            blocks: (0..WIDTHS.len() - 1).map(|i| Block::new(params, i)).collect(),
            last: Normalised::numbered(params, "last", [WIDTHS[17], 1280], [1, 1, 1]),
            fc: Linear::new(params, "fc", 1280, classes),
        }
    }

    /// Takes `[batch, 3, height, width]` to `[batch, classes]`.
    pub fn logits<'t>(&self, images: Var<'t>) -> Var<'t> {
        let x = self.blocks.iter().fold(self.stem.rectified(images), |x, block| block.forward(x));
        self.fc.forward(self.last.rectified(x).global_avg_pool())
    }
}
