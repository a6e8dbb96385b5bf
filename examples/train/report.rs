//! What the user reads: notes and progress on standard error, the summary on standard output.

use indicatif::{ProgressBar, ProgressStyle};
use serde_json::json;

use crate::data::{Data, Target, Task, count, list, round};
use crate::run::{Epoch, Run, Trainer};

pub fn notes(notes: &[String]) {
    const SHOWN: usize = 40;
    notes.iter().take(SHOWN).for_each(|note| eprintln!("note: {note}"));
    if notes.len() > SHOWN {
        eprintln!("note: and {} more like these", notes.len() - SHOWN);
    }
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

pub fn progress(run: &Run, epoch: Epoch) -> String {
    format!("epoch {}/{}, loss {:.4}, {}", run.history.len(), run.epochs, epoch.train_loss, score(run, epoch))
}

fn score(run: &Run, epoch: Epoch) -> String {
    match run.encoding.target.task() {
        Task::Classification => format!("accuracy {:.2}%", 100.0 * epoch.score),
        Task::Regression => format!("RMSE {}", round(epoch.score)),
    }
}

fn last(run: &Run) -> Epoch {
    *run.history.last().expect("a run has at least one epoch")
}

pub fn json(run: &Run, seconds: f64) -> String {
    let measure = if run.encoding.target.task() == Task::Classification { "test_accuracy" } else { "test_rmse" };
    format!("{}\n", json!({measure: last(run).score, "final_loss": last(run).train_loss, "seconds": seconds}))
}

/// `resumed` is the number of epochs that were done before this process started.
pub fn summary(trainer: &Trainer, data: &Data, resumed: usize, seconds: f64) -> String {
    let Trainer { run, params, .. } = trainer;
    let trainable = params.keys().filter(|&key| params.role(key) == wengert::Role::Trainable);
    let size: usize =
        trainable.filter_map(|key| params.find::<f32>(params.name(key))).map(|p| params.get(p).len()).sum();
    let before = if resumed > 0 { format!(", after {resumed} in the checkpoint") } else { String::new() };
    let lines = [
        ("data", format!("{}: {} examples to train on, {} held out", data.name, data.train.len(), data.test.len())),
        ("task", task(data)),
        ("model", format!("{}, {}, {size} parameters", run.choices.kind(), count(data.train.inputs.ncols(), "input"))),
        ("training", format!("{} in {seconds:.2} s{before}", count(run.epochs - resumed, "epoch"))),
        ("final loss", format!("{:.4}", last(run).train_loss)),
        ("held out", score(run, last(run))),
    ];
    lines.map(|(label, text)| format!("{label:<12}{text}\n")).concat()
}
