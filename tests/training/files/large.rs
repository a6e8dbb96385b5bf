//! Files that are too large to be read at once, and what loading one costs.

use std::fs;
use std::path::PathBuf;

use tempfile::TempDir;
use wengert::Stored;
use wengert::prelude::*;

use crate::counting::usage_of;

/// More than 4 MiB of halves in all, and no whole number of the pieces that they are read in.
const LEN: usize = 750_001;
const NAMES: [&str; 3] = ["a", "b", "c"];

fn values<T: Element>(start: usize) -> Array1<T> {
    Array1::from_shape_fn(LEN, |i| T::of(((start + i) % 251) as f64))
}

fn saved<T: Element>(start: usize) -> (TempDir, PathBuf) {
    let (folder, mut params) = (tempfile::tempdir().unwrap(), Params::new(0));
    (start..).zip(NAMES).for_each(|(start, name)| _ = params.add(name, &values::<T>(start)));
    let path = folder.path().join("model");
    params.save(&path).unwrap();
    (folder, path)
}

fn model<T: Element>() -> (Params, [Param<T>; 3]) {
    let mut params = Params::new(0);
    let keys = NAMES.map(|name| params.normal(name, &[LEN], 1.0));
    (params, keys)
}

#[test]
fn building_and_loading_take_the_memory_of_the_weights() {
    fn from_to<Saved: Element, T: Element>() {
        let ((_folder, path), mut loaded) = (saved::<Saved>(0), None);
        let usage = usage_of(|| loaded.insert(model::<T>()).0.load(&path).unwrap());
        assert!(usage.peak as f64 <= 1.1 * (3 * LEN * size_of::<T>()) as f64, "{} bytes", usage.peak);
        let (params, keys) = loaded.unwrap();
        (0..).zip(keys).for_each(|(start, key)| assert!(params.get(key) == values::<T>(start).into_dyn()));
    }
    from_to::<bf16, bf16>();
    from_to::<bf16, f32>();
    from_to::<f32, f16>();
}

#[test]
fn a_subset_copies_nothing_else() {
    let (mut params, _) = model::<f32>();
    params.zeros::<f32>("adapter", &[8]);
    assert!(usage_of(|| drop(Checkpoint::subset(&params, None, |name| name == "adapter"))).total < 4096);
}

#[test]
fn initial_values_do_not_depend_on_when_they_are_read() {
    let build = |reads: bool| {
        let mut params = Params::new(5);
        let first = params.uniform::<f64>("first", &[3], 2.0);
        if reads {
            params.get(first);
        }
        (first, Embedding::<f64>::with_padding(&mut params, "table", 3, 2, 1).weight, params)
    };
    let ((first, table, early), (late_first, late_table, late)) = (build(true), build(false));
    let mut clone = late.clone();
    assert_eq!(clone.get_mut(late_table), early.get(table));
    assert_eq!([late.get(late_table), late.get(late_first)], [early.get(table), early.get(first)]);
    assert_eq!(Vec::from_iter(early.get(table).iter().map(|&x| x == 0.0)), [false, false, true, true, false, false]);
    let mut random = Random::new(5).branch(u64::MAX).branch(0);
    assert!(early.get(first).iter().all(|&x| x == 4.0 * random.uniform() - 2.0));
}

#[test]
fn damage_is_found_when_the_file_is_opened() {
    let (_folder, path) = saved::<f16>(0);
    let good = fs::read(&path).unwrap();
    let mut flipped = good.clone();
    flipped[good.len() - 100_000] ^= 1;
    for bytes in [flipped, good[..good.len() - 1].into(), [&good[..], &[0]].concat()] {
        fs::write(&path, bytes).unwrap();
        assert!(matches!(Checkpoint::open(&path), Err(CheckpointError::Damaged(_))));
    }
}

#[test]
fn an_open_checkpoint_outlives_a_save_over_it() {
    let ((_folder, path), (_other, other)) = (saved::<f16>(0), saved::<f16>(1));
    let (bytes, opened) = (fs::read(&path).unwrap(), Checkpoint::open(&path).unwrap());
    Checkpoint::open(&other).unwrap().save(&path).unwrap();
    assert!(opened.tensor::<f32>("a").unwrap() == values::<f32>(0).into_dyn());
    opened.save(&path).unwrap();
    assert!(fs::read(&path).unwrap() == bytes);
}

#[test]
fn a_file_that_is_rewritten_in_place_changes_nothing() {
    let ((folder, path), (_other, other)) = (saved::<f16>(0), saved::<f16>(1));
    fs::File::options().write(true).open(&path).unwrap().set_modified(std::time::UNIX_EPOCH).unwrap();
    let (opened, (mut params, [a, ..])) = (Checkpoint::open(&path).unwrap(), model::<f32>());
    let before = params.get(a)[0];
    fs::write(&path, fs::read(other).unwrap()).unwrap();
    let (loading, saving) = (opened.load(&mut params), opened.save(folder.path().join("copy")));
    for error in [loading.unwrap_err(), saving.unwrap_err(), opened.to_bytes().unwrap_err()] {
        assert!(matches!(error, CheckpointError::Io { .. }) && error.to_string().contains("has changed"), "{error}");
    }
    assert_eq!(opened.load_partial(&mut params).misshapen.len(), 3);
    assert_eq!(params.get(a)[0], before);
}

#[test]
fn an_overflow_in_the_last_piece_changes_nothing() {
    let ((mut source, [.., last]), (mut params, [first, ..])) = (model::<f32>(), model::<f16>());
    source.get_mut(last)[LEN - 1] = 1e9;
    params.get_mut(first).fill(f16::ONE);
    let error = Checkpoint::new(&source).load(&mut params).unwrap_err().to_string();
    assert!(error.contains("1e9 is too large") && params.get(first)[0].as_f64() == 1.0, "{error}");
}
