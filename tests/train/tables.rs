//! CSV files as people save them, and as they get them wrong.

use serde_json::Value;
use wengert::prelude::Checkpoint;

use crate::program::{Folder, assert_mentions, each_line, fruit, houses, with_line};

const BRIEFLY: &str = "--data d.csv --epochs 2";

#[test]
fn other_ways_to_save_a_table_give_the_same_result() {
    let clean = fruit();
    let expected = Folder::with("d.csv", &clean).json(BRIEFLY);
    let quoted = each_line(&clean, |_, line| format!("\"{}\"", line.replace(',', "\",\"")));
    let variants = [
        ("CRLF", clean.replace('\n', "\r\n")),
        ("CR", clean.replace('\n', "\r")),
        ("no last line end", clean.trim_end().into()),
        ("byte-order mark", format!("\u{feff}{quoted}")),
        ("semicolons", clean.replace(',', ";")),
        ("decimal commas", clean.replace(',', ";").replace('.', ",")),
        ("tabs", clean.replace(',', "\t")),
        ("bars", clean.replace(',', "|")),
        ("aligned with spaces", clean.replace(',', "   ")),
        ("spaces around cells", clean.replace(',', " , ")),
        ("spaces around quoted cells", quoted.replace(',', " , ")),
        ("capitals", clean.to_uppercase()),
        ("CR CR LF", clean.replace('\n', "\r\r\n")),
        ("empty rows", each_line(&clean, |i, line| format!("{line}\n{}", ["", ",,,", "  "][i % 3]))),
        ("separator at the end", each_line(&clean, |_, line| format!("{line},"))),
        ("title", format!("Fruit\n{clean}")),
        ("padded title", format!("Fruit,,,\nPicked,2024,,\n,,,\n{clean}")),
        ("title with commas", format!("Fruit, as picked, by length\n{}", clean.replace(',', ";"))),
        ("title as wide as the table", format!("Fruit, as picked, by length, in May\n{clean}")),
        ("title wider than the table", format!("Fruit, as picked, by length, in May, here\n{clean}")),
        ("Excel's separator line", format!("sep=;\n{}", clean.replace(',', ";"))),
        ("no header", clean.split_once('\n').unwrap().1.into()),
        ("numbers as names", with_line(&clean, 1, "400,450,colour,kind")),
        (
            "an unnamed index",
            each_line(&clean, |i, line| if i == 1 { format!(",{line}") } else { format!("{i},{line}") }),
        ),
        ("codes", each_line(&clean, |i, line| if i == 1 { format!("day,{line}") } else { format!("1.2.{i},{line}") })),
        ("identifiers", each_line(&clean, |i, line| format!("id{i},{line}"))),
    ];
    for (name, text) in variants {
        assert_eq!(Folder::with("d.csv", text).json(BRIEFLY), expected, "{name}");
    }
    let utf16: Vec<u8> = format!("\u{feff}{clean}").encode_utf16().flat_map(u16::to_le_bytes).collect();
    assert_eq!(Folder::with("d.csv", utf16).json(BRIEFLY), expected);
}

#[test]
fn one_letter_written_in_two_ways_is_one_letter() {
    let spelled = |lime: [&str; 2]| each_line(&fruit(), |i, line| line.replace("lime", lime[i % 2]));
    let expected = Folder::with("d.csv", fruit()).json(BRIEFLY);
    assert_eq!(Folder::with("d.csv", spelled(["lim\u{e9}", "lime\u{301}"])).json(BRIEFLY), expected);
    let full_width = Folder::with("d.csv", spelled(["lime", "\u{ff4c}ime"]));
    assert_eq!(full_width.json(&format!("{BRIEFLY} --merge kind")), expected);
}

#[test]
fn what_may_be_misread_is_pointed_out() {
    let misspelt = Folder::with("d.csv", with_line(&fruit(), 6, "4.5,3.5,red,plum."));
    assert_mentions(&misspelt.run(BRIEFLY).notes, &["line 6", "no other row has the class \"plum.\""]);
    let grouped = Folder::with("d.csv", with_line(&houses(), 6, "1.250,north,5").replace(',', ";"));
    grouped.refuses(BRIEFLY, &["line 6", "\"1.250\"", "--decimal"]);
    let totalled = each_line(&houses(), |i, line| format!("id{i},{line}")) + "Total,30000,,38000000\n";
    Folder::with("d.csv", totalled).refuses(BRIEFLY, &["line 302", "totals"]);
}

#[test]
fn a_fault_is_reported_with_its_file_line_column_and_cause() {
    let faults: [(&str, &[&str]); 7] = [
        ("4.5,3.1", &["column 3 (\"colour\")", "short"]),
        ("4.5,3.1,red,plum,ripe", &["column 4 (\"kind\")", "5 cells"]),
        ("4.5,wide,red,plum", &["column 2 (\"width\")", "\"wide\" is not a number"]),
        ("inf,3.1,red,plum", &["column 1 (\"length\")", "finite"]),
        ("\"1,234\",3.1,red,plum", &["column 1 (\"length\")", "\"1,234\"", "grouping"]),
        ("length,width,colour,kind", &["column 1 (\"length\")", "header is repeated"]),
        ("4.5,3.1,red,\"plum", &["quotation mark"]),
    ];
    for (row, words) in faults {
        for line_end in ["\n", "\r\n", "\r"] {
            let text = format!("Fruit\n\n{}", with_line(&fruit(), 8, &format!("\n{row}"))).replace('\n', line_end);
            Folder::with("d.csv", text).refuses(BRIEFLY, &[&["d.csv, line 11"], words].concat());
        }
    }
}

#[test]
fn a_table_that_cannot_be_learnt_from_is_refused() {
    let clean = fruit();
    let cases: [(String, &[&str]); 10] = [
        (String::new(), &["empty"]),
        ("a,b\n".into(), &["no rows"]),
        ("a,b\n1,x\n2,y\n".into(), &["2 rows"]),
        ("a,b\none,x\n2,y\n".into(), &["line 2", "\"one\" is not a number"]),
        ("a,b\n1,\n2,\n".into(), &["\"b\" is empty"]),
        (with_line(&clean, 1, "length,LENGTH,colour,kind"), &["line 1", "same name"]),
        (with_line(&clean, 1, "length,width,colour"), &["line 1", "all 4 columns"]),
        (clean.replace("pear", "plum").replace("lime", "plum"), &["\"kind\"", "2 to 1000 classes"]),
        (each_line(&clean, |i, line| format!("{line},id{i}")), &["hardly classes", "--target"]),
        (each_line(&houses(), |i, line| if i > 1 { format!("{line} EUR") } else { line.into() }), &["line 2", "unit"]),
    ];
    for (text, words) in cases {
        Folder::with("d.csv", text).refuses(BRIEFLY, &[&["d.csv"], words].concat());
    }
    Folder::with("d.csv", b"a,b\n1,caf\xe9\n").refuses(BRIEFLY, &["d.csv, line 2", "UTF-8"]);
    let folder = Folder::with("d.csv", clean);
    folder.refuses("--data absent.csv", &["absent.csv"]);
    folder.refuses("--data d.csv --target size", &["\"size\"", "\"length\", \"width\""]);
    folder.refuses("--data d.csv --task regression", &["line 2", "\"kind\"", "not a number"]);
    folder.refuses("--data d.csv --model cnn", &["cnn"]);
    folder.refuses("--data d.csv --ignore length --ignore width --ignore colour", &["no column is left"]);
}

#[test]
fn the_task_follows_the_target_unless_it_is_given() {
    let folder = Folder::with("d.csv", fruit().replace("pear", "10").replace("plum", "2").replace("lime", "2.0"));
    for (options, words) in [
        ("", "classification of \"kind\" into 2 classes: \"2"),
        ("--task regression", "regression of \"kind\""),
        ("--target WIDTH", "regression of \"width\""),
        ("--target width --task classification", "classification of \"width\""),
        ("--target colour", "classification of \"colour\" into 2 classes: \"green\", \"red\""),
    ] {
        assert_mentions(&folder.run(&format!("{BRIEFLY} {options}")).out, &[words]);
    }
}

#[test]
fn classes_are_learnt_and_predicted_by_column_name() {
    let folder = Folder::with("d.csv", fruit());
    assert_eq!(folder.json("--data d.csv --save m")["test_accuracy"], 1.0);
    for rows in [
        "Colour;note;width;length\nRED;a;3,5;4,5\ngreen;b;3,5;4,5\nblue;c;;9,5\n",
        "4.5,3.5,red\n4.5,3.5,green\n9.5,3.5,red\n",
        "length,width,colour,kind\n4.5,3.5,red,\n4.5,3.5,green,\n9.5,3.5,red,\n",
    ] {
        folder.write("new.csv", rows);
        assert_eq!(folder.json("--resume m --predict new.csv")["predictions"], Value::from(["plum", "lime", "pear"]));
    }
    folder.write("new.csv", "length,colour\n4.5,red\n");
    folder.refuses("--resume m --predict new.csv", &["new.csv", "no column \"width\""]);
}

#[test]
fn regression_answers_in_the_unit_of_the_target() {
    let folder = Folder::with("d.csv", houses());
    let rmse = folder.json("--data d.csv --save m")["test_rmse"].as_f64().unwrap();
    assert!((1.0..500.0).contains(&rmse), "{rmse}");
    folder.write("new.csv", "area,side\n80,north\n120,south\n");
    let printed = folder.run("--resume m --predict new.csv").out;
    let [header, north, south] = Vec::from_iter(printed.lines())[..] else { panic!("{printed}") };
    assert_eq!(header, "price");
    for (price, expected) in [(north, 80_000.0), (south, 170_000.0)] {
        assert!((price.parse::<f64>().unwrap() - expected).abs() < 1000.0, "{price}");
    }
}

#[test]
fn empty_cells_are_counted_and_are_not_zero() {
    let gaps = [(3, ",north,99000"), (4, "NA,north,99000"), (5, "70,,70000"), (6, "70,north,")];
    let folder = Folder::with("d.csv", gaps.iter().fold(houses(), |text, (line, row)| with_line(&text, *line, row)));
    let notes = folder.run("--data d.csv --save m").notes;
    assert_mentions(&notes, &["\"area\" has 2 empty cells", "\"side\" has 1 empty cell,", "1 row left out"]);
    folder.write("new.csv", "area,side\n,north\n");
    let price = folder.json("--resume m --predict new.csv")["predictions"][0].as_f64().unwrap();
    assert!((price - 100_000.0).abs() < 10_000.0, "{price}");
}

#[test]
fn a_new_row_without_values_is_pointed_out() {
    let folder = Folder::with("d.csv", houses());
    folder.run("--data d.csv --epochs 1 --save m");
    folder.write("new.csv", "area,side\n-,\n80,north\n");
    let notes = folder.run("--resume m --predict new.csv").notes;
    assert!(notes.contains("line 2 has no values") && !notes.contains("line 3"), "{notes}");
}

#[test]
fn held_out_rows_teach_the_model_nothing() {
    // An outlier in a training row would move the scale and the weights. Exactly a fifth of the rows move neither.
    let table = each_line(&houses(), |i, line| if i <= 11 { line.into() } else { String::new() });
    let learnt = |text: &str| {
        let folder = Folder::with("d.csv", text);
        let loss = folder.json(&format!("{BRIEFLY} --save m"))["final_loss"].clone();
        let run = Checkpoint::open(folder.path("m")).unwrap().metadata("train.run").map(serde_json::from_str::<Value>);
        (loss, run.unwrap().unwrap()["encoding"].clone())
    };
    let clean = learnt(&table);
    assert_eq!((2..=11).filter(|&line| learnt(&with_line(&table, line, "9000,west,5")) == clean).count(), 2);
}

#[test]
fn a_mixed_column_can_be_taken_as_text_or_left_out() {
    let folder = Folder::with("d.csv", with_line(&fruit(), 5, "4.5,wide,red,plum"));
    assert_mentions(&folder.run(&format!("{BRIEFLY} --text width")).notes, &["\"width\" is text"]);
    assert_mentions(&folder.run(&format!("{BRIEFLY} --ignore width")).out, &["3 inputs"]);
}
