//! Saving and resuming.

use std::process::Stdio;
use std::time::Duration;

use wengert::prelude::*;

use crate::images;
use crate::program::{Folder, assert_mentions, fruit, houses, with_line};

#[test]
fn a_run_that_is_stopped_and_resumed_ends_with_the_same_bits() {
    // Each epoch is shuffled. The classifiers have dropout, and the cnn has batch norm.
    for (folder, data, choices) in [
        (Folder::with("d.csv", fruit()), "--data d.csv", "--seed 5 --target colour --ignore width"),
        (Folder::with("d.csv", houses()), "--data d.csv", "--decay-epochs 3"),
        (images::folder(true), "--data .", "--model cnn"),
    ] {
        let whole = folder.json(&format!("{data} {choices} --epochs 4 --save whole --plot whole.svg"));
        folder.run(&format!("{data} {choices} --epochs 1 --save parts"));
        folder.run(&format!("{data} {choices} --epochs 3 --resume parts --save parts --threads 2"));
        assert!(folder.read("parts") != folder.read("whole"));
        assert_eq!(folder.json(&format!("{data} --epochs 4 --resume parts --save parts --plot parts.svg")), whole);
        assert_eq!(folder.json(&format!("{data} --resume parts --save copy")), whole);
        assert!(folder.read("parts") == folder.read("whole") && folder.read("copy") == folder.read("whole"));
        assert!(folder.read("parts.svg") == folder.read("whole.svg"));
    }
}

#[test]
fn a_run_that_is_killed_and_resumed_ends_with_the_same_bits() {
    let folder = Folder::new();
    let mut endless = folder.command("--epochs 1000000 --save killed").stdout(Stdio::null()).spawn().unwrap();
    while !folder.path("killed").exists() {
        assert!(endless.try_wait().unwrap().is_none(), "it ended without a checkpoint");
        std::thread::sleep(Duration::from_millis(5));
    }
    endless.kill().unwrap();
    endless.wait().unwrap();
    let steps = Checkpoint::open(folder.path("killed")).unwrap().steps().unwrap();
    let epochs = steps / 1438_u64.div_ceil(32) + 2;
    let resumed = folder.json(&format!("--epochs {epochs} --resume killed --save killed"));
    assert_eq!(resumed, folder.json(&format!("--epochs {epochs} --save whole")));
    assert!(folder.read("killed") == folder.read("whole"));
}

#[test]
fn a_table_resumes_if_its_names_stand_in_its_title_too() {
    let clean = fruit();
    let names = clean.lines().next().unwrap();
    let folder = Folder::with("d.csv", format!("{names}\nPicked in May\n\n{clean}"));
    folder.write("clean.csv", &clean);
    folder.run("--data d.csv --epochs 1 --save m");
    let resumed = folder.json("--data d.csv --resume m --epochs 2");
    assert_eq!(resumed["final_loss"], folder.json("--data clean.csv --epochs 2")["final_loss"]);
}

#[test]
fn a_checkpoint_of_another_run_is_refused() {
    let folder = Folder::with("d.csv", fruit());
    folder.run("--data d.csv --epochs 2 --save saved");
    folder.write("edited.csv", with_line(&fruit(), 9, "4.5,3.1,red,plum"));
    folder.write("houses.csv", houses());
    for (options, cause) in [
        ("--data d.csv --model cnn", "--model \"mlp\""),
        ("--data d.csv --seed 1", "--seed \"0\""),
        ("--data d.csv --target colour", "--target \"kind\""),
        ("--data d.csv --ignore width", "no --ignore"),
        ("--data d.csv --epochs 1", "2 epochs are done"),
        ("--data edited.csv", "another model"),
        ("--data houses.csv", "another model"),
        ("", "--data"),
    ] {
        folder.refuses(&format!("--resume saved {options}"), &["saved:", cause]);
    }
    let mut params = Params::new(0);
    let _: Linear = Linear::new(&mut params, "layer", 2, 2);
    params.save(folder.path("foreign")).unwrap();
    folder.write("cut", &folder.read("saved")[..5000]);
    for (file, cause) in [("foreign", "another model"), ("cut", "damaged"), ("d.csv", "safetensors"), ("absent", "")] {
        folder.refuses(&format!("--data d.csv --resume {file}"), &[file, cause]);
        folder.refuses(&format!("--predict d.csv --resume {file}"), &[file, cause]);
    }
}

#[test]
fn saving_replaces_no_other_run_and_no_later_epoch() {
    let folder = Folder::with("d.csv", fruit());
    folder.write("houses.csv", houses());
    folder.run("--data d.csv --epochs 3 --save m");
    folder.run("--data houses.csv --epochs 1 --save other");
    let saved = folder.read("m");
    for (options, cause) in [
        ("--data houses.csv", "another run"),
        ("--data d.csv --seed 1", "another run"),
        ("--data houses.csv --resume other", "another run"),
        ("--data d.csv --epochs 2", "holds 3 epochs"),
    ] {
        folder.refuses(&format!("{options} --save m"), &["would replace", cause]);
    }
    folder.run("--data d.csv --epochs 3 --save m");
    assert!(folder.read("m") == saved);
}

/// `train --data flats.tsv --epochs 10 --save` of 0.2.0 wrote the checkpoint, and that release gave the numbers here.
/// It used the row number, took dates as categories, `NA` as a class and `1.056` as a fraction, merged spellings, let
/// a quotation mark swallow two rows, and split copies.
#[test]
fn a_run_of_release_0_2_0_predicts_and_resumes_with_its_own_split_and_encoding() {
    let folder = Folder::with("flats.tsv", include_bytes!("fixtures/flats.tsv"));
    folder.write("m", include_bytes!("fixtures/flats-0.2.0.safetensors"));
    folder.write("new.csv", "id,day,rent,door,note\n3,2024-01-02,1.5,RED,plain\n30,2024-01-04,700,blue,plain\n");
    let expected = serde_json::json!({"predictions": ["dear", "Cheap"], "probabilities": [0.7731, 0.8244]});
    assert_eq!(folder.json("--resume m --predict new.csv"), expected);

    let summary = folder.run("--data flats.tsv --resume m --epochs 11 --save m").out;
    assert_mentions(&summary, &["31 examples to train on, 7 held out", "10 inputs", "\"Cheap\", \"dear\", \"NA\""]);
    let loss = folder.json("--data flats.tsv --resume m --epochs 12")["final_loss"].as_f64().unwrap();
    assert!((loss - 0.415_762).abs() < 1e-5, "{loss}");
}

#[test]
fn outputs_replace_nothing_of_another_kind() {
    let folder = Folder::with("d.csv", fruit());
    folder.refuses("--data d.csv --save d.csv", &["d.csv", "would replace"]);
    folder.refuses("--data d.csv --plot d.csv", &[".svg"]);
    folder.refuses("--save a.svg --plot a.svg", &["would replace"]);
    folder.refuses("--save absent/m", &["absent/m", "folder does not exist"]);
    assert_eq!(folder.read("d.csv"), fruit().as_bytes());
}
