//! Models that are split over several files.

use std::fs;

use serde_json::json;
use tempfile::TempDir;
use wengert::prelude::*;

use crate::support::Noisy;

/// A folder with a model in two shards, within one that holds the whole of it.
fn sharded() -> (TempDir, Params) {
    let (outer, (params, _)) = (tempfile::tempdir().unwrap(), Noisy::<f32>::new(1));
    fs::create_dir_all(outer.path().join("model/more")).unwrap();
    params.save(outer.path().join("whole")).unwrap();
    for (shard, is_first) in [("model/first", true), ("model/more/second", false)] {
        let shard = outer.path().join(shard);
        Checkpoint::subset(&params, None, |name| name.ends_with("weight") == is_first).save(shard).unwrap();
    }
    (outer, params)
}

fn index(first: &str) -> String {
    let second = "./more/second";
    let shards = json!({
        "mlp.0.weight": first, "mlp.1.weight": first, "mlp.0.bias": second, "mlp.1.bias": second, "seen": second, "tied": second,
    });
    format!("{:#}", json!({ "metadata": { "total_size": 100 }, "weight_map": shards }))
}

fn open(outer: &TempDir, index: &str) -> Result<Checkpoint, CheckpointError> {
    let path = outer.path().join("model/model.safetensors.index.json");
    fs::write(&path, index).unwrap();
    Checkpoint::open(path)
}

#[test]
fn an_index_opens_as_the_whole_model() {
    let ((outer, params), index) = (sharded(), index("first"));
    for text in [index.clone(), format!("\u{feff}{}", index.replace('\n', "\r\n")), format!("{:20}{index}", "\n")] {
        assert_eq!(open(&outer, &text).unwrap(), Checkpoint::new(&params));
    }
}

#[test]
fn a_shard_must_lie_within_the_folder() {
    let (outer, _) = sharded();
    let whole = outer.path().join("whole");
    for name in ["../whole", "more/../../whole", whole.to_str().unwrap(), "..\\whole", "C:whole", "", ".", ".."] {
        let error = open(&outer, &index(name)).unwrap_err();
        assert!(error.to_string().contains("not a file within its folder"), "{name}: {error}");
    }
}

#[cfg(unix)]
#[test]
fn a_shard_may_be_a_link_as_in_hugging_faces_cache() {
    let (outer, params) = sharded();
    std::os::unix::fs::symlink("../whole", outer.path().join("model/link")).unwrap();
    assert_eq!(open(&outer, &index("link")).unwrap(), Checkpoint::new(&params));
}

#[test]
fn a_fault_of_the_index_or_of_a_shard_is_named() {
    let (outer, _) = sharded();
    let mut bytes = fs::read(outer.path().join("whole")).unwrap();
    *bytes.last_mut().unwrap() ^= 1;
    fs::write(outer.path().join("model/damaged"), bytes).unwrap();
    for (text, cause) in [
        (index("third"), "third: "),
        (index("damaged"), "in the shard \"damaged\", it does not match its checksum"),
        (index("more/second"), "it puts \"mlp.1.weight\" in \"more/second\", which has no such tensor"),
        (index("model.safetensors.index.json"), "it looks like JSON"),
        (index("first")[..50].into(), "EOF while parsing"),
        (r#"{"model_type": "llama"}"#.into(), "no object named \"weight_map\""),
        (r#"{"weight_map": {"w": 1}}"#.into(), "it puts \"w\" in 1"),
    ] {
        let error = open(&outer, &text).unwrap_err().to_string();
        assert!(error.contains(cause), "{error}");
    }
}

#[test]
fn an_index_past_the_limit_is_refused() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("index.json");
    fs::write(&path, r#"{"weight_map": {}}"#).unwrap();
    fs::File::options().write(true).open(&path).unwrap().set_len(100_000_001).unwrap();
    let error = Checkpoint::open(path).unwrap_err().to_string();
    assert!(error.contains("longer than the limit of 100 MB"), "{error}");
}
