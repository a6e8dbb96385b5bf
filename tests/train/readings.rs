//! Files that could be read in two ways: each is read rightly, or refused with the option that settles it.

use serde_json::Value;

use crate::program::{Folder, assert_mentions, each_line, fruit, houses, table, with_line};

const BRIEFLY: &str = "--data d.csv --epochs 2";

/// What a brief run gives. It must be possible to resume that run without repeating the options.
#[track_caller]
fn result(text: &str, options: &str) -> Value {
    let folder = Folder::with("d.csv", text);
    let result = folder.json(&format!("{BRIEFLY} {options} --save m"));
    assert_eq!(folder.json("--data d.csv --resume m"), result);
    result
}

#[track_caller]
fn refused(text: &str, options: &str, words: &[&str]) {
    Folder::with("d.csv", text).refuses(&format!("{BRIEFLY} {options}"), words);
}

#[track_caller]
fn summary(text: &str, options: &str) -> String {
    Folder::with("d.csv", text).run(&format!("{BRIEFLY} {options}")).out
}

fn without_header(text: &str) -> &str {
    text.split_once('\n').unwrap().1
}

#[test]
fn a_stray_quotation_mark_swallows_no_rows() {
    let clean = table("title\tminutes\tkind", 200, |i, random| format!("Film {i}\t{}\t{}", random.f32(), i % 2));
    for closing in ["Vinyl 12\" single\t", "Vinyl 12\"\t"] {
        let text = clean.replace("Film 20\t", "\"Unclosed\t").replace("Film 150\t", closing);
        refused(&text, "", &["line 22", "quotation mark", "--quotes no"]);
        assert_eq!(result(&text, "--quotes no"), result(&clean, ""));
    }
    assert_eq!(result(&clean.replace("Film 20\t", "\"Two\nlines, \"\"quoted\"\"\"\t"), ""), result(&clean, ""));
}

#[test]
fn an_empty_row_gets_an_answer_so_that_none_shifts() {
    let folder = Folder::with("d.csv", houses());
    folder.run("--data d.csv --epochs 2 --save both");
    folder.run("--data d.csv --epochs 2 --ignore side --save one");
    for (model, header, rows) in [
        ("both", "area,side\n", "60,north\n,\n140,south\n"),
        ("both", "", "60,north\n,\n140,south\n"),
        ("one", "area\n", "60\n\n140\n"),
        ("one", "area\n", "60\n\"\"\n140\n"),
    ] {
        let answers = |rows: &str| {
            folder.write("new.csv", format!("{header}{rows}"));
            folder.json(&format!("--resume {model} --predict new.csv"))["predictions"].as_array().unwrap().clone()
        };
        let full = answers(&with_line(rows, 2, rows.lines().next().unwrap()));
        let [first, _, last] = &answers(rows)[..] else { panic!("{header}{rows}") };
        assert_eq!([first, last], [&full[0], &full[2]]);
    }
}

#[test]
fn spellings_are_neither_merged_nor_parted_by_a_guess() {
    let classes = |names: [&str; 3]| table("x,y", 90, |i, random| format!("{},{}", random.f32(), names[i % 3]));
    let genes = classes(["AA", "Aa", "failed"]);
    refused(&genes, "", &["line 3", "\"Aa\"", "\"AA\"", "--text \"y\"", "--merge \"y\""]);
    assert_eq!(result(&genes, "--text y"), result(&classes(["a", "b", "c"]), ""));
    assert_eq!(result(&genes, "--merge y"), result(&classes(["a", "a", "c"]), ""));
    refused(&genes, "--target x", &["\"Aa\"", "--merge"]);
    assert_mentions(&summary(&genes, "--target x --text y"), &["3 inputs"]);
    assert_mentions(&summary(&genes, "--target x --merge y"), &["2 inputs"]);

    let versions = classes(["3.1", "3.10", "3.9"]);
    assert_mentions(&summary(&versions, "--text y"), &["3 classes"]);
    refused(&versions, "--task classification", &["\"3.10\"", "--text"]);
}

#[test]
fn thousands_are_not_taken_for_decimals() {
    let prices = |separator: char, mark: &str| {
        table(&format!("area{separator}price"), 100, |_, random| match random.usize(20..200) {
            area @ ..100 => format!("{area}{separator}{}", area * 10),
            area => format!("{area}{separator}\"1{mark}{:03}\"", area * 10 - 1000),
        })
    };
    let expected = result(&prices(',', ""), "");
    for separator in ['\t', ';', ','] {
        for (mark, option) in [(".", "--decimal comma"), (",", "--decimal point")] {
            refused(&prices(separator, mark), "", &["\"price\"", option]);
            assert_eq!(result(&prices(separator, mark), option), expected);
        }
    }
    // These have one reading.
    assert_eq!(result(&prices(',', " "), ""), expected);
    let with_cents = |first: &str, others: &str| with_line(&prices(';', others), 2, &format!("150;{first}"));
    for (first, others) in [("1,500.5", ","), ("1.500,5", "."), ("1\u{a0}500,5", "\u{a0}")] {
        assert_eq!(result(&with_cents(first, others), ""), result(&with_cents("1500.5", ""), ""));
    }
    let three_decimals = table("x,y", 50, |i, random| format!("{:.3},{}", 1.0 + random.f64(), i % 2));
    assert_eq!(result(&three_decimals, ""), result(&three_decimals, "--decimal point"));
    refused(&three_decimals.replace(',', ";"), "", &["--decimal"]);
}

#[test]
fn nor_are_they_in_new_rows() {
    let rents = table("rent;rooms;y", 50, |i, _| format!("{};{},5;{}", 300 + 37 * i, i % 4, 600 + 74 * i));
    let folder = Folder::with("d.csv", rents);
    folder.run(&format!("{BRIEFLY} --save m"));
    folder.write("plain.csv", "rent,rooms\n1200,2\n900,2\n");
    folder.write("new.tsv", "rent\trooms\n1.200\t2\n900\t2\n");
    folder.refuses("--resume m --predict new.tsv", &["line 2", "\"1.200\"", "--decimal comma for 1200"]);
    let expected = folder.json("--resume m --predict plain.csv");
    assert_eq!(folder.json("--resume m --predict new.tsv --decimal comma"), expected);
}

#[test]
fn a_column_that_is_not_numbers_has_no_say_in_the_decimal_mark() {
    let survey = table("choices,income,y", 100, |i, random| {
        format!("\"1,{}\",\"{},{}\",{}", 2 + i % 3, random.u8(10..99), random.u16(100..999), random.u16(..))
    });
    for options in ["--ignore choices", "--text choices", ""] {
        refused(&survey, &format!("{options} --target income"), &["\"income\"", "--decimal point"]);
    }
    let beside_points = each_line(&fruit(), |i, line| format!("{},{line}", if i == 1 { "a" } else { "\"1,3\"" }));
    assert_eq!(result(&beside_points, "--ignore a"), result(&fruit(), ""));
}

#[test]
fn a_first_row_of_data_is_not_taken_for_a_header() {
    let word = |random: &mut fastrand::Rng| ["low", "mid", "high"][random.usize(..3)];
    let words = table("a,b,c,y", 60, |_, random| [(); 4].map(|()| word(random)).join(","));
    let scores = table("a,b,c,y", 60, |_, r| format!("{},{},{},{}", r.u8(1..6), r.u8(1..6), r.u8(1..6), word(r)));
    for text in [words.clone(), with_line(&scores, 2, "2,3,4,low"), with_line(&fruit(), 2, "4.5,3.5,blue,plum")] {
        assert_eq!(result(without_header(&text), ""), result(&text, ""));
    }
    let numbers = scores.replace("low", "1").replace("mid", "2").replace("high", "5");
    for text in [
        with_line(&words, 2, "rare,low,low,low"),
        with_line(&numbers, 2, "2,3,4,5"),
        with_line(&fruit(), 2, "4.5,3.5,blue,fig"),
    ] {
        refused(without_header(&text), "", &["line 1", "--header no"]);
        assert_eq!(result(without_header(&text), "--header no"), result(&text, ""));
    }
    refused(without_header(&with_line(&fruit(), 2, "long,3.5,red,plum")), "", &["line 1", "--header no"]);
    assert_eq!(result(&with_line(&numbers, 1, "1,2,3,4"), "--header yes"), result(&numbers, ""));
    refused(&format!("Cars, by price, size, and safety\n{words}"), "", &["line 2", "a header too"]);
    refused(&(words.clone() + &words), "", &["line 62", "header is repeated"]);

    let folder = Folder::with("d.csv", without_header(&words));
    folder.run(&format!("{BRIEFLY} --save m"));
    folder.write("new.csv", "low,mid,high\nmid,high,low\n");
    assert_eq!(folder.json("--resume m --predict new.csv")["predictions"].as_array().unwrap().len(), 2);
    folder.write("new.csv", "a,b,c\nlow,mid,high\n");
    folder.refuses("--resume m --predict new.csv", &["line 1", "--header yes"]);
}

#[test]
fn a_missing_class_is_not_a_class() {
    let with =
        |class: &str| each_line(&fruit(), |i, line| line.replace("pear", if i % 4 == 0 { class } else { "pear" }));
    refused(&with("NA"), "", &["\"NA\"", "--missing \"NA\"", "--text \"kind\""]);
    assert_eq!(result(&with("NA"), "--missing NA"), result(&with(""), ""));
    assert_eq!(result(&with("NA"), "--text kind"), result(&with("fig"), ""));
    let gap = |cell: &str| with_line(&fruit(), 5, &format!("{cell},3.5,red,plum"));
    assert_eq!(result(&gap("-999"), "--missing -999"), result(&gap(""), ""));
}

#[test]
fn a_date_is_a_number() {
    // January and February 2023, as days since 1970.
    let sales = |write: fn(usize, usize) -> String| {
        table("when;sales", 59, |i, _| format!("{};{}.5", write(1 + i / 31, 1 + i % 31), 3 * i))
    };
    let iso = sales(|month, day| format!("2023-{month:02}-{day:02}"));
    let expected = result(&sales(|month, day| (19_357 + 31 * (month - 1) + day).to_string()), "--number when");
    for text in [
        iso.clone(),
        sales(|month, day| format!("{day}/{month}/2023")),
        sales(|month, day| format!("{month}/{day}/2023 12:00 AM")),
        sales(|month, day| format!("{day:02}.{month:02}.2023")),
        sales(|month, day| format!("{day} {} 2023", ["Jan", "February"][month - 1])),
        sales(|month, day| format!("2023-{month:02}-{day:02}T{0:02}:30:00+{0:02}:30", day % 9)),
    ] {
        assert_eq!(result(&text, ""), expected, "{text}");
    }
    refused(&with_line(&iso, 9, "2023-02-30;1.5"), "", &["line 9", "not a date"]);

    let folder = Folder::with("d.csv", iso);
    folder.run("--data d.csv --save m");
    folder.write("new.csv", "when\n01/02/2023\n");
    folder.refuses("--resume m --predict new.csv", &["line 2", "--dates dmy or --dates mdy"]);
    for (order, sales) in [("dmy", 93.5), ("mdy", 3.5)] {
        let answer = folder.json(&format!("--resume m --predict new.csv --dates {order}"))["predictions"][0].as_f64();
        assert!((answer.unwrap() - sales).abs() < 5.0, "{answer:?}");
    }
}

#[test]
fn what_r_and_numpy_write_is_read() {
    let expected = result(&fruit(), "");
    let write_table = |separator: &str, quote: &str| {
        each_line(&fruit(), |i, line| {
            let text = |cell: &str| if cell.contains('.') { cell.into() } else { format!("{quote}{cell}{quote}") };
            let name = (i > 1).then(|| text(&(i - 1).to_string()));
            Vec::from_iter(name.into_iter().chain(line.split(',').map(text))).join(separator)
        })
    };
    for text in [
        write_table(" ", "\""),
        write_table(",", "\""),
        write_table("\t", ""),
        write_table(" ", "\"").replace('.', ","),
    ] {
        assert_eq!(result(&text, "--target kind"), expected, "{text}");
    }
    let numbers = table("a,b,y", 50, |_, random| [(); 3].map(|()| format!("{:.18e}", random.f64())).join(","));
    let (spaced, expected) = (numbers.replace(',', " "), result(&numbers, "--target a"));
    for text in
        [format!("# {numbers}"), format!("# {spaced}"), format!("# Run 1, May\n# at 5 K, in the dark\n# {spaced}")]
    {
        assert_eq!(result(&text, "--target a"), expected, "{text}");
    }
    assert_eq!(result(&format!("# measured\n{}", without_header(&spaced)), "--target 1"), expected);
}

#[test]
fn a_category_is_matched_under_either_decimal_mark_unless_one_is_given() {
    let folder = Folder::with("d.csv", table("size;y", 30, |i, _| format!("{};{}", ["S", "M", "2.5"][i % 3], i % 2)));
    folder.run(&format!("{BRIEFLY} --save m"));
    folder.write("new.csv", "size;note\n2,5;a\n");
    assert_eq!(folder.run("--resume m --predict new.csv").notes, "");
    assert_mentions(&folder.run("--resume m --predict new.csv --decimal point").notes, &["1 unfamiliar value"]);
}
