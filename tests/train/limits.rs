//! Files that are too large, or that claim to be. Like all refusals, these run under a cap on memory and time.

use std::fs::File;

use serde_json::{Value, json};
use wengert::prelude::*;

use crate::program::{Folder, PROGRAM, assert_mentions, fruit, table};

fn line(cells: impl Iterator<Item: ToString>) -> String {
    Vec::from_iter(cells.map(|cell| cell.to_string())).join(",") + "\n"
}

#[test]
fn a_table_has_limits() {
    let folder = Folder::new();
    File::create(folder.path("d.csv")).unwrap().set_len((1 << 30) + 1).unwrap();
    folder.refuses("--data d.csv", &["d.csv", "limit of 1 GiB"]);
    folder.write("d.csv", "1\n".repeat((1 << 24) + 1));
    folder.refuses("--data d.csv", &["limit of 16777216 lines"]);
    folder.write("d.csv", line(0..=1 << 18));
    folder.refuses("--data d.csv", &["line 1", "262145 cells, and the limit is 262144"]);
}

#[test]
fn categories_do_not_expand_without_bound() {
    let categories =
        |row: usize| line((0..13_200).map(|column| char::from(b'a' + ((row + column * (row / 20)) % 20) as u8)));
    let table = line((0..13_200).map(|column| format!("c{column}"))) + &String::from_iter((0..100).map(categories));
    Folder::with("d.csv", table).refuses("--data d.csv --target c0", &["263980 inputs", "limits of 1 to 262144"]);
}

#[test]
fn a_category_takes_no_memory_in_the_rows_that_lack_it() {
    // As dense rows, these 100,000 times 768 inputs would not fit under the cap.
    let rows =
        table("a,b,c,y", 100_000, |i, random| format!("a{},b{},c{},{}", i % 256, random.u8(..), random.u8(..), i % 2));
    let folder = Folder::with("d.csv", rows);
    let capped = crate::capped::command(&PROGRAM);
    // That the checkpoint's name is taken is found out once the data is in memory, and spares the test the training.
    folder.write("taken", "text");
    let output = folder.command_as(capped, "--data d.csv --save taken").output().unwrap();
    assert_mentions(&String::from_utf8_lossy(&output.stderr), &["and 244 more", "would replace"]);
}

#[test]
fn a_long_first_row_over_many_short_ones_is_refused_in_time() {
    let table = format!("1,{}{}", line((0..50_000).map(|column| format!("c{column}"))), "1,2\n".repeat(200_000));
    Folder::with("d.csv", table).refuses("--data d.csv", &["line 2", "the row is short"]);
}

#[test]
fn many_columns_are_matched_by_name_in_time() {
    let header = line((0..20_000).map(|column| format!("c{column}")));
    let rows = String::from_iter((0..5).map(|row| line((0..20_000).map(|column| (row + column) % 2))));
    let folder = Folder::with("d.csv", header.clone() + &rows);
    folder.run("--data d.csv --epochs 1 --save m");
    folder.write("new.csv", header.replace("c19998", "other") + &rows);
    folder.refuses("--resume m --predict new.csv", &["no column \"c19998\""]);
}

#[test]
fn the_description_of_a_run_must_fit_its_tensors() {
    let folder = Folder::with("d.csv", fruit());
    folder.run("--data d.csv --epochs 1 --save good");
    let good = Checkpoint::open(folder.path("good")).unwrap();
    let scale = json!({"mean": 0.0, "deviation": 1.0});
    let pixels = |side: u64| json!({"Pixels": {"shape": [side, side], "scale": scale}});
    for (place, value, arguments) in [
        ("/encoding/inputs", pixels(10_000), "--predict d.csv"),
        ("/encoding/inputs", pixels(1 << 32), "--predict d.csv"),
        ("/encoding/inputs", pixels(0), "--predict d.csv"),
        ("/encoding/target", json!({"Classes": []}), "--predict d.csv"),
        ("/encoding/target", json!({"Classes": vec![""; 1_000_000]}), "--predict d.csv"),
        ("/encoding/target", json!({"Number": scale}), "--data d.csv"),
        ("/epochs", json!(0), "--data d.csv"),
    ] {
        let mut run: Value = serde_json::from_str(good.metadata("train.run").unwrap()).unwrap();
        *run.pointer_mut(place).unwrap() = value;
        good.clone().with_metadata("train.run", run).save(folder.path("m")).unwrap();
        folder.refuses(&format!("--resume m {arguments}"), &["another model"]);
    }
}
