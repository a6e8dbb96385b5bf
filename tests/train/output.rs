//! The default run, and what the program prints and draws.

use serde_json::Value;

use crate::program::{Folder, assert_mentions, fruit, with_line};

#[test]
fn the_digits_reach_97_percent_over_seeds() {
    let runs = Vec::from_iter((0..5).map(|seed| Folder::new().json(&format!("--seed {seed}"))));
    let mean = runs.iter().map(|run| run["test_accuracy"].as_f64().unwrap()).sum::<f64>() / 5.0;
    assert!(mean >= 0.97, "{runs:?}");
    assert_ne!(runs[0], runs[1]);
}

#[test]
fn json_is_one_object_and_nothing_else() {
    let printed = Folder::new().run("--epochs 1 --json");
    let mut object: serde_json::Map<String, Value> = serde_json::from_str(&printed.out).unwrap();
    assert_eq!(object.remove("ranks"), cfg!(feature = "mpi").then(|| 1.into()));
    assert_eq!(Vec::from_iter(object.keys()), ["baseline_accuracy", "final_loss", "seconds", "test_accuracy"]);
    assert!(object.values().all(Value::is_f64));
    assert_eq!(printed.notes, "");
}

#[test]
fn the_summary_describes_the_run() {
    let size = 65 * 256 + 257 * 128 + 129 * 10;
    let words = ["1438 examples to train on, 359 held out", &format!("{size} parameters"), "2 epochs", "accuracy"];
    assert_mentions(&Folder::new().run("--epochs 2").out, &words);
    assert_mentions(&Folder::new().run("--epochs 1 --model cnn").out, &["cnn, 64 inputs"]);
}

#[test]
fn a_senseless_option_is_refused() {
    for options in ["--epochs 0", "--threads 0", "--model rnn", "--predict new.csv"] {
        Folder::new().refuses(options, &["error"]);
    }
}

#[test]
fn a_users_text_stays_text() {
    let table = with_line(&fruit(), 1, "length,width,colour,=<b>&\u{1b}kind");
    let folder = Folder::with("d.csv", table.replace("pear", "\"=SUM(1,\"\"2\"\")\"").replace("plum", "-1"));
    let printed = folder.run("--data d.csv --epochs 20 --save m --plot p.svg");
    assert!(!(printed.out + &printed.notes).contains('\u{1b}'));
    assert_mentions(&String::from_utf8(folder.read("p.svg")).unwrap(), &["d.csv: =&lt;b&gt;&amp; kind"]);

    folder.write("new.csv", "length,width,colour\n9.5,3.5,red\n4.5,3.5,red\n");
    assert_eq!(folder.json("--resume m --predict new.csv")["predictions"], Value::from(["=SUM(1,\"2\")", "-1"]));
    let printed = folder.run("--resume m --predict new.csv").out;
    let mut rows = csv::ReaderBuilder::new().has_headers(false).from_reader(printed.as_bytes());
    let first_cells = Vec::from_iter(rows.records().map(|row| row.unwrap()[0].to_owned()));
    assert_eq!(first_cells, ["'=<b>&\u{fffd}kind", "'=SUM(1,\"2\")", "-1"]);
}

#[test]
fn no_spreadsheet_finds_a_formula_in_a_prediction() {
    for (class, cell) in [
        ("+A1", "'+A1"),
        ("-A1", "'-A1"),
        ("@A1", "'@A1"),
        ("＝A1", "'＝A1"),
        ("a;=A1", "\"a;=A1\""),
        ("a\t=A1", "\"a\t=A1\""),
        ("a\n=A1", "\"a\n=A1\""),
        ("a\\\u{9b}\u{ffff}", "a\\\u{fffd}\u{ffff}"),
    ] {
        let folder = Folder::with("d.csv", fruit().replace("pear", &format!("\"{class}\"")));
        folder.run("--data d.csv --epochs 10 --save m");
        folder.write("new.csv", "length,width,colour\n9.5,3.5,red\n");
        assert_mentions(&folder.run("--resume m --predict new.csv").out, &[&format!("\n{cell},")]);
        assert_eq!(folder.json("--resume m --predict new.csv")["predictions"][0], class);
    }
}

#[test]
#[cfg(unix)]
fn a_full_disk_leaves_the_plot_as_it_was() {
    let folder = Folder::with("d.csv", fruit());
    folder.write("old.svg", "<svg/>");
    for name in ["old.svg", "new.svg"] {
        let program = crate::capped::without_disk_space(&crate::program::PROGRAM);
        let output = folder.command_as(program, &format!("--data d.csv --epochs 1 --plot {name}")).output().unwrap();
        assert_eq!(output.status.code(), Some(2));
    }
    assert_eq!(folder.read("old.svg"), b"<svg/>");
    assert_eq!(folder.path(".").read_dir().unwrap().count(), 2);
}

#[test]
fn the_plot_has_a_point_inside_its_axes_for_each_epoch() {
    let folder = Folder::with("d.csv", fruit());
    for epochs in [1, 12] {
        folder.run(&format!("--data d.csv --epochs {epochs} --plot p.svg"));
        let svg = String::from_utf8(folder.read("p.svg")).unwrap();
        let curves = Vec::from_iter(svg.split("points=\"").skip(1).map(|rest| rest.split('"').next().unwrap()));
        assert_eq!(curves.len(), 4);
        for curve in &curves {
            let heights =
                Vec::from_iter(curve.split(' ').map(|point| point.split(',').nth(1).unwrap().parse().unwrap()));
            assert_eq!(heights.len(), epochs);
            assert!(heights.iter().all(|y: &f64| (0.0..=260.0).contains(y)), "{curve}");
            // The training loss falls, which is downwards on the page.
            assert!(epochs == 1 || *curve != curves[0] || heights[0] < heights[epochs - 1], "{curve}");
        }
    }
}

#[test]
#[cfg(not(feature = "gpu"))]
fn a_gpu_without_the_feature_is_refused_and_the_feature_is_named() {
    let refusal = Folder::new().command("--device gpu").output().unwrap();
    assert_eq!(refusal.status.code(), Some(2));
    assert!(String::from_utf8_lossy(&refusal.stderr).contains("turn on its feature `gpu`"));
}
