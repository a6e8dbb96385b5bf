//! Saving and resuming.

use std::process::Stdio;
use std::time::Duration;

use wengert::prelude::*;

use crate::images;
use crate::program::{Folder, fruit, houses, with_line};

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
fn outputs_replace_nothing_of_another_kind() {
    let folder = Folder::with("d.csv", fruit());
    folder.refuses("--data d.csv --save d.csv", &["d.csv", "would replace"]);
    folder.refuses("--data d.csv --plot d.csv", &[".svg"]);
    folder.refuses("--save a.svg --plot a.svg", &["would replace"]);
    folder.refuses("--save absent/m", &["absent/m", "folder does not exist"]);
    assert_eq!(folder.read("d.csv"), fruit().as_bytes());
}
