//! The five large networks.

use wengert::prelude::*;

use crate::case::Case;
use crate::measure::Step;
use crate::minilm::MiniLm;
use crate::mobilenet::MobileNet;
use crate::resnet::ResNet;
use crate::smollm::SmolLm;
use crate::unet::UNet;

enum Network {
    ResNet(ResNet),
    MobileNet(Box<MobileNet>),
    UNet(UNet),
    MiniLm(MiniLm),
    SmolLm(SmolLm),
}

impl Network {
    fn loss<'t, 'a>(&self, tape: &'t Tape<'a>, case: &'a Case, batch: usize) -> Var<'t> {
        let images = || tape.constant(case.floats["data.x"].index_axis(Axis(0), batch));
        let indices = |name: &str| tape.constant(case.indices[name].index_axis(Axis(0), batch));
        let logits = match self {
            Self::ResNet(model) => model.logits(images()),
            Self::MobileNet(model) => model.logits(images()),
            Self::UNet(model) => model.logits(images()).permute([0, 2, 3, 1]),
            Self::MiniLm(model) => {
                // With dropout, no two engines' losses would agree.
                tape.set_training(false);
                model.pooled(model.states(indices("data.x")))
            }
            Self::SmolLm(model) => model.logits(indices("data.x"), None),
        };
        logits.cross_entropy(indices("data.y"))
    }
}

pub fn step(case: &Case, is_inference: bool) -> Option<Step<'_>> {
    let mut params = Params::new(0);
    let network = match case.text("model") {
        "resnet" => Network::ResNet(ResNet::new(&mut params, 1000)),
        "mobilenet" => Network::MobileNet(MobileNet::new(&mut params, 1000).into()),
        "unet" => Network::UNet(UNet::new(&mut params, 8)),
        "minilm" => Network::MiniLm(MiniLm::new(&mut params)),
        "smollm" => Network::SmolLm(SmolLm::new(&mut params)),
        _ => return None,
    };
    if !is_inference {
        return case.train(params, move |tape, k| network.loss(tape, case, k));
    }
    let params = case.initialise(params)?;
    Some(Box::new(move |k, _| network.loss(&Tape::with_params(&params), case, k).item().into()))
}
