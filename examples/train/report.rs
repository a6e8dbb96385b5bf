//! What the user reads: notes and progress on standard error, the summary on standard output.

use indicatif::{ProgressBar, ProgressStyle};
use serde_json::json;

use crate::data::{Data, Target, Task, count, list, round};
use crate::run::{Epoch, Run, Trainer};

pub fn notes(notes: &[String]) {
    notes.iter().for_each(|note| eprintln!("note: {note}"));
}

/// Which task it is, in words.
pub fn task(data: &Data) -> String {
    let name = &data.encoding.target_name;
    match &data.encoding.target {
        Target::Classes(classes) => {
            format!("classification of {name:?} into {} classes: {}", classes.len(), list(classes))
        }
        Target::Number(scale) => {
            format!("regression of {name:?}, with mean {} and deviation {}", round(scale.mean), round(scale.deviation))
        }
    }
}

/// A bar that counts steps. It draws only on a terminal.
pub fn progress_bar(done: usize, total: usize) -> ProgressBar {
    let style = ProgressStyle::with_template("{bar:24.cyan/dim} {percent:>3}% {eta:>3} left  {wide_msg}");
    let style = style.expect("the template is valid").progress_chars("━╸─");
    let bar = ProgressBar::new(total as u64).with_style(style).with_position(done as u64);
    bar.reset_eta();
    bar
}

pub fn progress(run: &Run, epoch: Epoch, baseline: f64) -> String {
    let (done, scores) =
        (run.history.len(), format!("{} (baseline {})", score(run, epoch.score), figure(run, baseline)));
    format!("epoch {done}/{}, loss {:.4}, {scores}", run.epochs, epoch.train_loss)
}

fn score(run: &Run, score: f64) -> String {
    let measure = if run.encoding.target.task() == Task::Classification { "accuracy" } else { "RMSE" };
    format!("{measure} {}", figure(run, score))
}

fn figure(run: &Run, score: f64) -> String {
    match run.encoding.target.task() {
        Task::Classification => format!("{:.2}%", 100.0 * score),
        Task::Regression => round(score).to_string(),
    }
}

/// The score without a model, how it is reached, and whether the model beats it.
fn baseline(run: &Run, data: &Data) -> String {
    let (baseline, reached) = (data.baseline(), last(run).score);
    let (answer, beaten) = match (&data.encoding.target, data.train.targets.commonest()) {
        (Target::Classes(classes), Some(class)) => (list(&classes[class..=class]), reached > baseline),
        _ => ("the training mean".into(), reached < baseline),
    };
    let verdict = if beaten { "" } else { "; the model is no better" };
    format!("{}, by always answering {answer}{verdict}", score(run, baseline))
}

fn last(run: &Run) -> Epoch {
    *run.history.last().expect("a run has at least one epoch")
}

pub fn json(run: &Run, data: &Data, seconds: f64, ranks: usize) -> String {
    let measure = if run.encoding.target.task() == Task::Classification { "accuracy" } else { "rmse" };
    let mut object = json!({
        format!("baseline_{measure}"): data.baseline(),
        "final_loss": last(run).train_loss,
        "seconds": seconds,
        format!("test_{measure}"): last(run).score,
    });
    if cfg!(feature = "mpi") {
        object["ranks"] = ranks.into();
    }
    format!("{object}\n")
}

/// `resumed` is the number of epochs that were done before this process started.
pub fn summary(trainer: &Trainer, data: &Data, resumed: usize, seconds: f64) -> String {
    let Trainer { run, params, .. } = trainer;
    let size = params.summary().trainable;
    let before = if resumed > 0 { format!(", after {resumed} in the checkpoint") } else { String::new() };
    let lines = [
        ("data", format!("{}: {} examples to train on, {} held out", data.name, data.train.len(), data.test.len())),
        ("task", task(data)),
        ("model", format!("{}, {}, {size} parameters", run.choices.kind(), count(data.train.inputs.width, "input"))),
        ("training", format!("{} in {seconds:.2} s{before}", count(run.epochs - resumed, "epoch"))),
        ("final loss", format!("{:.4}", last(run).train_loss)),
        ("held out", score(run, last(run).score)),
        ("baseline", baseline(run, data)),
    ];
    lines.map(|(label, text)| format!("{label:<12}{text}\n")).concat()
}
