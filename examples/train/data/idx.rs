//! Examples from IDX files.

#[path = "../../common/idx.rs"]
mod files;

use std::collections::BTreeSet;
use std::path::Path;

use wengert::prelude::*;

use super::{Data, Encoding, Examples, InputRows, Inputs, Scale, Target, Targets, Task};
use crate::options::Choices;
use crate::{Result, about};
use files::{read_folder, read_images};

/// Reads a folder's four files, which bring their own test split.
pub fn prepare(folder: &Path, choices: &Choices) -> Result<Data> {
    if choices.target.is_some() || choices.lists().iter().any(|(_, list)| !list.is_empty()) {
        let options = "--target, --text, --merge, --number, --ignore and --missing";
        return Err(about(folder)(format!("{options} are for a CSV file, but this is a folder")));
    }
    let [mut train, mut test] = read_folder(folder)?;
    let scale = Scale::of(train.images.iter().map(|&pixel| f64::from(pixel)));
    for images in [&mut train.images, &mut test.images] {
        images.mapv_inplace(|pixel| scale.apply(pixel.into()));
    }
    let labels = [&train.labels, &test.labels];
    let integers = labels.into_iter().flatten().all(|label| label.fract() == 0.0);
    let (target, [train_targets, test_targets]) = match choices.task {
        Some(Task::Classification) if !integers => return Err(about(folder)("labels with fractions are not classes")),
        Some(Task::Classification) | None if integers => {
            let classes: BTreeSet<i64> = labels.into_iter().flatten().map(|&label| label as i64).collect();
            let classes = Vec::from_iter(classes);
            let number = |&label: &f64| classes.partition_point(|&class| class < label as i64);
            let target = Target::classes(classes.iter().map(i64::to_string).collect()).map_err(about(folder))?;
            (target, labels.map(|labels| Targets::Labels(labels.iter().map(number).collect())))
        }
        _ => {
            let scale = Scale::of(train.labels.iter().copied());
            (Target::number(scale).map_err(about(folder))?, labels.map(|labels| Targets::scaled(labels, scale)))
        }
    };
    Ok(Data {
        name: folder.display().to_string(),
        encoding: Encoding {
            inputs: Inputs::Pixels { shape: train.shape, scale },
            target_name: "label".into(),
            target,
            split: Default::default(),
        },
        train: Examples { inputs: InputRows::dense(train.images), targets: train_targets },
        test: Examples { inputs: InputRows::dense(test.images), targets: test_targets },
        notes: Vec::new(),
    })
}

/// The inputs for a file of new images.
pub fn read_new(path: &Path, shape: [usize; 2], scale: Scale) -> Result<Array2<f32>> {
    Ok(read_images(path, Some(shape))?.0.mapv_into(|pixel| scale.apply(pixel.into())))
}
