//! Checkpoints: opening them, saving them again, and restoring a run from them.

#![no_main]

use std::collections::BTreeMap;
use std::sync::LazyLock;

use safetensors::SafeTensors;
use wengert::prelude::*;

const CHECKSUM: &str = "__wengert__.checksum";

/// The file with the checksum that `docs/reference/checkpoint-format.md` describes, which no mutation would find.
fn sealed(file: &[u8]) -> Option<Vec<u8>> {
    // The reader overflows on some offsets, and would hide what ours does with them.
    let header = file.get(8..)?.get(..usize::try_from(u64::from_le_bytes(*file.first_chunk()?)).ok()?)?;
    let header: safetensors::tensor::Metadata = serde_json::from_slice(header).ok()?;
    (header.data_len() <= file.len()).then_some(())?;
    let mut crc = crc32fast::Hasher::new();
    let mut add = |field: &[u8]| [&(field.len() as u64).to_le_bytes(), field].map(|bytes| crc.update(bytes));
    for (key, value) in BTreeMap::from_iter(header.metadata().iter().flatten().filter(|(key, _)| *key != CHECKSUM)) {
        add(key.as_bytes());
        add(value.as_bytes());
    }
    for (name, tensor) in BTreeMap::from_iter(SafeTensors::deserialize(file).ok()?.tensors()) {
        add(name.as_bytes());
        add(tensor.dtype().to_string().as_bytes());
        add(&Vec::from_iter(tensor.shape().iter().flat_map(|&len| (len as u64).to_le_bytes())));
        add(tensor.data());
    }
    let (lead, mut file) = (format!("{CHECKSUM}\":\""), file.to_vec());
    let start = file.windows(lead.len()).position(|window| window == lead.as_bytes())? + lead.len();
    file.get_mut(start..start + 8)?.copy_from_slice(format!("{:08x}", crc.finalize()).as_bytes());
    Some(file)
}

fn model() -> (Params, Param<f32>, Param<f16>) {
    let mut params = Params::new(0);
    let (w, h) = (params.zeros("w", &[2]), params.zeros("h", &[]));
    params.alias("tied", w);
    (params, w, h)
}

/// Whether it resumed. If not, nothing may have changed.
fn resumes(saved: &Checkpoint, params: &mut Params, optimizer: &mut impl Resumable) -> bool {
    let before = Checkpoint::with_optimizer(params, optimizer);
    let (resumed, after) = (saved.resume(params, optimizer).is_ok(), Checkpoint::with_optimizer(params, optimizer));
    assert!(resumed || after == before);
    resumed
}

fn restore(saved: &Checkpoint) {
    let (fresh, w, h) = model();
    let mut params = fresh.clone();
    assert!(saved.load(&mut params).is_ok() || Checkpoint::new(&params) == Checkpoint::new(&fresh));
    _ = saved.load_partial(&mut params).to_string();
    _ = saved.tensor::<f64>("w");
    let renamed = saved.clone().rename(|name| name.replace("tied", "w"));
    _ = renamed.map(|renamed| renamed.only(|name| name == "w").load(&mut params));

    let (mut adam, mut lbfgs) = (Adam::new(0.1), Lbfgs::new().with_iterations(2));
    if resumes(saved, &mut params, &mut adam) {
        _ = adam.step(&mut params, |tape| (tape.param(w) * tape.param(h).cast::<f32>()).dropout(0.5).sum());
    }
    if resumes(saved, &mut params, &mut lbfgs) {
        _ = lbfgs.step(&mut params, |tape| (tape.param(w) - tape.param(h).cast::<f32>()).cosh().sum());
    }
}

/// Opens a file that lies beside the shard `a`, and so may be an index.
fn opened(file: &[u8]) -> Option<Checkpoint> {
    static FOLDER: LazyLock<tempfile::TempDir> = LazyLock::new(|| {
        let folder = tempfile::tempdir().unwrap();
        model().0.save(folder.path().join("a")).unwrap();
        folder
    });
    std::fs::write(FOLDER.path().join("index"), file).unwrap();
    Checkpoint::open(FOLDER.path().join("index")).ok()
}

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    let saved = match input {
        [b's', file @ ..] => sealed(file).and_then(|file| Checkpoint::from_bytes(&file).ok()),
        [b'o', file @ ..] => opened(file),
        _ => input.get(1..).and_then(|file| Checkpoint::from_bytes(file).ok()),
    };
    let Some(saved) = saved else { return };
    assert_eq!(Checkpoint::from_bytes(&saved.to_bytes().unwrap()).unwrap(), saved);
    restore(&saved);
    saved.part("p").iter().for_each(restore);
});
