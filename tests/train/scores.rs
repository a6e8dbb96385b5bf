//! The held-out score is one that can be trusted, and nothing that bears on it is hidden.

use crate::program::{Folder, assert_mentions, fruit, table};

fn accuracy(text: &str, options: &str) -> f64 {
    Folder::with("d.csv", text).json(&format!("--data d.csv {options}"))["test_accuracy"].as_f64().unwrap()
}

#[test]
fn copies_of_a_row_stay_on_one_side() {
    // The labels are noise. Each row comes three times, under different names and with its numbers written differently.
    let copies = table("name,a,b,c,d,e,f,g,h,label", 900, |i, _| {
        let mut random = fastrand::Rng::with_seed(i as u64 % 300);
        let numbers = [(); 8].map(|()| format!("0.{:02}{}", random.u8(..100), "0".repeat(i / 300)));
        format!("n{i},{},{}", numbers.join(","), random.bool())
    });
    let accuracy = accuracy(&copies, "");
    assert!(accuracy < 0.7, "{accuracy}");
}

#[test]
fn inputs_with_few_values_are_all_learnt() {
    let shops = table("shop,open", 300, |i, _| format!("s{},{}", i % 30, i % 30 % 4 == 0));
    assert_eq!(accuracy(&shops, "--decay-epochs 20"), 1.0);
}

#[test]
fn a_row_number_is_no_input() {
    // The rows are sorted by their label, of which `x` tells nothing.
    let sorted = |name: &str, number: fn(usize) -> usize| {
        table(&format!("{name},x,label"), 300, |i, random| format!("{},{},{}", number(i), random.f32(), i < 150))
    };
    let expected = accuracy(&sorted("n", |i| i), "--epochs 9 --ignore n");
    assert!(expected < 0.7, "{expected}");
    for text in [
        sorted("Id", |i| i + 1),
        sorted("n", |i| 900 - i),
        sorted("n", |i| i + i / 3),
        sorted("n", |i| i ^ 1),
        sorted("patient_id", |i| i * i),
    ] {
        assert_eq!(accuracy(&text, "--epochs 9"), expected);
    }
    assert!(accuracy(&sorted("n", |i| i), "--epochs 9 --number n") > 0.9);
    assert!(accuracy(&sorted("year", |i| 1700 + i), "--epochs 9") > 0.9);
}

#[test]
fn the_baseline_stands_beside_the_score() {
    // Three rows are frauds, so the commonest class is right on all held-out rows but those.
    let frauds = table("x,fraud", 300, |i, random| format!("{},{}", random.f32(), u8::from(i % 100 == 0)));
    let folder = Folder::with("d.csv", frauds);
    let result = folder.json("--data d.csv --epochs 5");
    assert!(result["baseline_accuracy"] == result["test_accuracy"] && result["test_accuracy"].as_f64() >= Some(0.95));
    assert_mentions(&folder.run("--data d.csv --epochs 5").out, &["baseline", "always answering \"0\"", "no better"]);

    // One of five rows is held out. Its distance from the mean of the others is 5/4 of that from the mean of all, 20.
    let folder = Folder::with("d.csv", "x,y\n0.5,1\n0.2,3\n0.9,12\n0.1,30\n0.7,54\n");
    for seed in 0..3 {
        let baseline =
            folder.json(&format!("--data d.csv --epochs 1 --seed {seed}"))["baseline_rmse"].as_f64().unwrap();
        assert!([19.0, 17.0, 8.0, 10.0, 34.0].iter().any(|d: &f64| (1.25 * d - baseline).abs() < 1e-4), "{baseline}");
    }
}

#[test]
fn a_target_that_cannot_be_scored_is_refused() {
    let constant = Folder::with("d.csv", table("x,y", 20, |_, random| format!("{},2.5", random.f32())));
    constant.refuses("--data d.csv", &["\"y\"", "2.5 in every training example"]);
    Folder::with("d.csv", fruit()).refuses("--data d.csv --ignore kind", &["\"kind\"", "--target"]);
}

#[test]
fn no_note_on_a_dropped_or_filled_column_is_hidden() {
    let questions = String::from_iter((0..45).map(|question| format!("q{question},")));
    let survey = table(&format!("{questions}income,email,y"), 100, |i, random| {
        let answers = String::from_iter((0..45).map(|_| if random.bool() { "agree," } else { "disagree," }));
        format!("{answers}{},u{i}@example.org,{}", if i < 30 { "" } else { "2.5" }, i % 2)
    });
    let notes = Folder::with("d.csv", survey).run("--data d.csv --epochs 1").notes;
    assert_mentions(&notes, &["(\"email\") is not used", "\"income\" has 30 empty cells"]);
}

#[test]
fn the_reasons_are_given_when_no_column_is_left() {
    let folder = Folder::with("d.csv", table("n,name,y", 50, |i, _| format!("{i},name {i},{}", i % 2)));
    folder.refuses("--data d.csv", &["no column is left", "--number \"n\"", "hardly repeat", "--text \"name\""]);
}
