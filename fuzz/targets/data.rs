//! What the `train` program reads: tables, IDX files and the description of a run.

#![no_main]
#![allow(dead_code, reason = "the program's modules hold more than their parsers")]

#[path = "../../examples/train/data/mod.rs"]
mod data;
#[path = "../../examples/common/device.rs"]
mod device;
#[path = "../../examples/train/model.rs"]
mod model;
#[path = "../../examples/train/options.rs"]
mod options;
#[path = "../../examples/train/predict.rs"]
mod predict;
#[path = "../../examples/train/report.rs"]
mod report;
#[path = "../../examples/train/run.rs"]
mod run;

use std::fs;
use std::path::{Path, PathBuf};
use std::sync::LazyLock;

use clap::Parser;
use wengert::prelude::*;

use data::Data;
use options::Options;

type Result<T> = std::result::Result<T, String>;

fn about<E: std::fmt::Display>(path: &Path) -> impl Fn(E) -> String {
    move |error| format!("{}: {error}", path.display())
}

static OPTIONS: LazyLock<Options> = LazyLock::new(|| Options::parse_from(["train"]));
static FOLDER: LazyLock<tempfile::TempDir> = LazyLock::new(|| tempfile::tempdir().unwrap());
/// The weights of a network with three inputs and two outputs.
static WEIGHTS: LazyLock<Checkpoint> = LazyLock::new(|| {
    let (data, mut params) = (load(&written("known.csv", TABLE)).unwrap(), Params::new(0));
    model::network(model::Kind::Mlp, &data.encoding, &mut params).unwrap();
    Checkpoint::new(&params)
});
const TABLE: &[u8] = b"a,b,y\n1,p,u\n2,q,v\n3,p,u\n4,q,v\n5,p,u\n6,q,v\n";

fn written(name: &str, bytes: &[u8]) -> PathBuf {
    let path = FOLDER.path().join(name);
    fs::write(&path, bytes).unwrap();
    path
}

fn load(path: &Path) -> Result<Data> {
    let data = Data::load(Some(path), &OPTIONS.choices)?;
    for part in [&data.train, &data.test] {
        assert!(part.inputs.width == data.encoding.inputs.width() && part.len() > 0);
        assert!(part.inputs.values.iter().all(|input| input.is_finite()));
    }
    Ok(data)
}

fn table(bytes: &[u8]) -> Result<()> {
    let path = written("table.csv", bytes);
    let data = load(&path)?;
    let saved = serde_json::to_string(&data.encoding).unwrap();
    let encoding: data::Encoding = serde_json::from_str(&saved).expect("what is saved can be read");
    Data::reload(Some(&path), &OPTIONS.choices, &encoding, data.checksum()).expect("a run can be resumed");
    // Prediction may refuse what training left out, such as a row without a target, but it loses no row.
    if let Ok(inputs) = encoding.inputs.read_new(&path, &OPTIONS.choices, &mut Vec::new()) {
        assert!(inputs.len() >= data.train.len() + data.test.len());
    }
    Ok(())
}

fn images(labels: &[u8], images: &[u8]) -> Result<()> {
    for split in ["train", "test"] {
        written(&format!("{split}-labels-idx"), labels);
        written(&format!("{split}-images-idx"), images);
    }
    load(FOLDER.path()).map(drop)
}

fn prediction(run: &[u8]) -> Result<()> {
    let checkpoint = WEIGHTS.clone().with_metadata("train.run", String::from_utf8_lossy(run));
    let saved = written("saved", &checkpoint.to_bytes().unwrap());
    predict::predict(&FOLDER.path().join("known.csv"), &saved, &OPTIONS).map(drop)
}

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    let outcome = match input {
        [b'c', file @ ..] => table(file),
        [b'i', len, files @ ..] => files.split_at_checked(usize::from(*len)).map_or(Ok(()), |(a, b)| images(a, b)),
        [b'r', run @ ..] => prediction(run),
        _ => Ok(()),
    };
    assert!(outcome.as_ref().err().is_none_or(|message| !message.contains('\u{1b}')), "{outcome:?}");
});
