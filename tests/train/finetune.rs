//! The `finetune` program, on a ResNet with random weights.

#[path = "../../examples/published/resnet.rs"]
#[allow(dead_code, reason = "only its tensors are needed")]
mod resnet;

use std::process::Command;

use wengert::prelude::*;

use crate::images::stripes;
use crate::program::Folder;

#[test]
fn the_head_trains_alone_and_then_everything_does() {
    let (folder, mut params, program) = (Folder::new(), Params::new(1), crate::example::built("finetune"));
    resnet::ResNet::new(&mut params, 5);
    params.save(folder.path("published")).unwrap();
    for split in ["train", "test"] {
        let [images, labels] = stripes(3);
        folder.write(&format!("{split}-images-idx3-ubyte"), images);
        folder.write(&format!("{split}-labels-idx1-ubyte"), labels);
    }
    let run = |arguments: &str| folder.command_as(Command::new(&program), arguments).output().unwrap();
    let published = Checkpoint::open(folder.path("published")).unwrap();
    for (epochs, last) in [(0, "epoch 1, the head: loss"), (1, "epoch 2, everything: loss")] {
        let output = run(&format!("published . --size 32 --save tuned --epochs {epochs}"));
        assert!(String::from_utf8(output.stdout).unwrap().lines().last().unwrap().starts_with(last));
        let tuned = Checkpoint::open(folder.path("tuned")).unwrap();
        assert_eq!((tuned.tensor::<f32>("fc.bias").unwrap().len(), tuned.metadata("classes")), (2, Some("[3.0, 7.0]")));
        for name in ["conv1.weight", "layer4.1.bn2.bias"] {
            assert_eq!(
                tuned.tensor::<f32>(name).unwrap() == published.tensor::<f32>(name).unwrap(),
                epochs == 0,
                "{name}"
            );
        }
    }
    Checkpoint::new(&Params::new(0)).save(folder.path("empty")).unwrap();
    for (arguments, cause) in [
        ("empty .", "missing \"conv1.weight\""),
        ("published . --save ./published", "would replace"),
        ("published . --save nowhere/tuned", "its folder does not exist"),
        ("published none", "none: "),
    ] {
        let output = run(arguments);
        assert!(
            output.status.code() == Some(2) && String::from_utf8(output.stderr).unwrap().contains(cause),
            "{arguments}"
        );
    }
}
