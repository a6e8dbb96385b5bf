//! Trains a small network on embedded handwritten digits, or on your own data. See docs/reference/train.md.

mod data;
#[path = "../common/device.rs"]
mod device;
#[path = "../common/file.rs"]
mod file;
mod model;
mod options;
mod plot;
mod predict;
#[path = "../common/program.rs"]
mod program;
mod report;
mod run;

use std::process::ExitCode;
use std::time::Instant;

use clap::Parser;
use indicatif::{ProgressBar, ProgressFinish};
use wengert::World;

use data::Data;
use options::Options;
use program::{Result, about, check_destination, exit_status, print};
use run::{Run, Trainer};

fn main() -> ExitCode {
    let options = Options::parse();
    if let Some(threads) = options.threads {
        wengert::set_threads(threads.get());
    }
    let world = World::join().map_err(|error| error.to_string());
    let output = world.clone().and_then(|world| match (&options.predict, &options.resume) {
        _ if world.rank() > 0 && options.predict.is_some() => Ok(String::new()),
        (Some(examples), Some(saved)) => predict::predict(examples, saved, &options),
        _ => train(&options, &world).map(|summary| if world.rank() == 0 { summary } else { String::new() }),
    });
    exit_status(output.and_then(print))
}

/// Returns the summary.
fn train(options: &Options, world: &World) -> Result<String> {
    let start = Instant::now();
    check_outputs(options)?;
    let (mut run, data, checkpoint) = match &options.resume {
        Some(path) => {
            let (run, checkpoint) = Run::open(path, &options.choices)?;
            let advice = "the checkpoint may be of another model: --resume needs the --data that it was trained on";
            let data = run.data(options.data.as_deref()).map_err(|cause| about(path)(format!("{advice}; {cause}")))?;
            (run, data, Some((path, checkpoint)))
        }
        None => {
            let data = Data::load(options.data.as_deref(), &options.choices)?;
            (Run::new(options.choices.clone(), &data), data, None)
        }
    };
    if world.rank() == 0 {
        report::notes(&data.notes);
        if options.data.is_some() && options.choices.task.is_none() {
            report::notes(&[format!("the task is {} (--task overrides)", report::task(&data))]);
        }
    }
    let done = run.history.len();
    run.epochs = options.epochs.map_or(run.epochs, usize::from);
    let mut trainer = Trainer::new(run, &data, &options.device.open(), world)?;
    if let Some((path, checkpoint)) = checkpoint {
        if trainer.run.epochs < done {
            return Err(about(path)(format!(
                "{done} epochs are done already; --epochs is the total, so give no fewer"
            )));
        }
        checkpoint.resume(&mut trainer.params, &mut trainer.optimizer).map_err(run::describe(path))?;
    }
    trainer.params.share(world).map_err(|error| error.to_string())?;

    finish(&mut trainer, &data, options)?;
    if let Some(path) = options.plot.as_ref().filter(|_| world.rank() == 0) {
        file::write_whole(path, &plot::learning_curves(&trainer.run, &data)).map_err(about(path))?;
    }
    let seconds = start.elapsed().as_secs_f64();
    Ok(if options.json {
        report::json(&trainer.run, &data, seconds, world.size())
    } else {
        report::summary(&trainer, &data, done, seconds)
    })
}

/// Trains for the epochs that are left.
fn finish(trainer: &mut Trainer, data: &Data, options: &Options) -> Result<()> {
    let (done, total) = (trainer.run.history.len(), trainer.run.epochs);
    let (steps, baseline) = (model::batches(data.train.len()).per_epoch(), data.baseline());
    let is_first = trainer.world.rank() == 0;
    let file = options.save.as_ref().filter(|_| is_first);
    // A run that is repeated does not replace its own later epochs with earlier ones.
    let saved = file.map_or(Ok(0), |path| trainer.run.epochs_saved_in(path))?;
    let save = |trainer: &Trainer| match file {
        Some(path) if trainer.run.history.len() >= saved => trainer.save(path),
        _ => Ok(()),
    };
    let bar = if options.json || !is_first {
        ProgressBar::hidden()
    } else {
        report::progress_bar(done * steps, total.saturating_mul(steps))
    };
    let bar = bar.with_finish(ProgressFinish::AndClear);
    for _ in done..total {
        let epoch = trainer.train_epoch(|| bar.inc(1))?;
        bar.set_message(report::progress(&trainer.run, epoch, baseline));
        save(trainer)?;
    }
    if done == total { save(trainer) } else { Ok(()) }
}

fn check_outputs(options: &Options) -> Result<()> {
    options.save.iter().chain(&options.plot).try_for_each(|path| check_destination(path))?;
    if let Some(path) =
        options.plot.as_ref().filter(|&plot| [&options.save, &options.resume].contains(&&Some(plot.clone())))
    {
        return Err(about(path)("the plot would replace the checkpoint; choose another name"));
    }
    Ok(())
}
