//! Turns the columns of a table into a network's inputs and targets.

use std::collections::{BTreeMap, HashMap};
use std::path::Path;

use serde::{Deserialize, Serialize};
use wengert::prelude::*;

use super::cell::{Cell, mostly_numbers};
use super::table::{Row, Table};
use super::{
    Data, Encoding, Examples, FEW, Inputs, MOST_CLASSES, MOST_INPUTS, MOST_VALUES, Scale, Target, Targets, Task, count,
    list, quote, round,
};
use crate::Result;
use crate::model::Kind;
use crate::options::Choices;

/// A column's rarer categories share the input of all zeros.
const MOST_CATEGORIES: usize = 256;

#[derive(Clone, Serialize, Deserialize)]
pub struct Column {
    name: String,
    feature: Feature,
}

#[derive(Clone, Serialize, Deserialize)]
enum Feature {
    /// A missing number becomes the mean. If `flagged`, a second input says where that happened.
    Number {
        scale: Scale,
        flagged: bool,
    },
    /// One input for each.
    Categories(Vec<String>),
    Target,
    Unused,
}

impl Column {
    /// How many of the network's inputs it fills.
    pub fn width(&self) -> usize {
        match &self.feature {
            Feature::Number { flagged, .. } => 1 + usize::from(*flagged),
            Feature::Categories(categories) => categories.len(),
            Feature::Target | Feature::Unused => 0,
        }
    }
}

/// Holds out a seeded fifth of the rows, and learns the encoding from the rest.
pub fn prepare(mut table: Table, choices: &Choices) -> Result<Data> {
    let mut notes = std::mem::take(&mut table.notes);
    let target = choices.target.as_ref().map_or(Ok(table.names.len() - 1), |name| table.column(name))?;
    let positions = |names: &[String]| names.iter().map(|name| table.column(name)).collect::<Result<Vec<_>>>();
    let (text, ignored) = (positions(&choices.text)?, positions(&choices.ignore)?);
    let numeric = !text.contains(&target) && mostly_numbers(table.cells(target));
    drop_unlabelled(&mut table, target, numeric, &mut notes)?;

    let mut order: Vec<usize> = (0..table.rows.len()).collect();
    Random::new(choices.seed()).shuffle(&mut order);
    let (test, train) = order.split_at(order.len() / 5);

    let mut columns = Vec::new();
    for (column, name) in table.names.iter().enumerate() {
        let feature = match column {
            _ if column == target => Feature::Target,
            _ if ignored.contains(&column) => Feature::Unused,
            _ => learn(&table, column, text.contains(&column), train, &mut notes)?,
        };
        columns.push(Column { name: name.clone(), feature });
    }
    let (kind, targets) = read_target(&table, target, numeric, choices.task, train)?;
    if let Targets::Labels(labels) = &targets {
        notes.extend(lone_classes(&table, target, labels));
    }
    if test.is_empty() {
        return Err(format!(
            "{}: a fifth is held out, which needs 5 rows; it has {}",
            table.file,
            count(train.len(), "row")
        ));
    }
    if columns.iter().all(|column| column.width() == 0) {
        return Err(format!("{}: no column is left to predict {:?} from", table.file, table.names[target]));
    }
    if choices.kind() == Kind::Cnn {
        share_scale(&table, &mut columns, train)?;
    }
    let inputs = encode(&table, &columns, &(0..columns.len()).collect::<Vec<_>>(), &mut notes)?;
    let part = |rows: &[usize]| Examples { inputs: inputs.select(Axis(0), rows), targets: targets.select(rows) };
    let encoding =
        Encoding { inputs: Inputs::Columns(columns), target_name: table.names[target].clone(), target: kind };
    Ok(Data { name: table.file, train: part(train), test: part(test), encoding, notes })
}

fn drop_unlabelled(table: &mut Table, target: usize, numeric: bool, notes: &mut Vec<String>) -> Result<()> {
    let (before, decimal, name) = (table.rows.len(), table.decimal, &table.names[target]);
    let is_missing = |text: &str| text.is_empty() || numeric && decimal.read(text) == Cell::Missing;
    table.rows.retain(|row| !is_missing(&row.cells[target]));
    let left = table.rows.len();
    if left == 0 {
        return Err(format!("{}: {name:?} is empty in every row; choose another column with --target", table.file));
    }
    notes.extend((left < before).then(|| format!("{} left out: {name:?} is empty", count(before - left, "row"))));
    Ok(())
}

fn read_target(
    table: &Table,
    column: usize,
    numeric: bool,
    task: Option<Task>,
    train: &[usize],
) -> Result<(Target, Targets)> {
    let keys: Vec<String> = table.texts(column).map(|text| table.decimal.category(text)).collect();
    let mut spellings = BTreeMap::new();
    for (key, text) in keys.iter().zip(table.texts(column)) {
        spellings.entry(key).or_insert(text);
    }
    let whole = |cause: String| format!("{}, column {} ({:?}): {cause}", table.file, column + 1, table.names[column]);
    let repeats = spellings.len() * 2 <= keys.len();
    if task == Some(Task::Regression) || task.is_none() && numeric {
        let advice = "; correct it or, if this column holds classes, pass --task classification";
        let numbers = table.numbers(column, advice)?;
        if let Some(row) = numbers.iter().position(Option::is_none) {
            return Err(table.fault(table.rows[row].line, column, "regression needs a number here"));
        }
        let numbers: Vec<f64> = numbers.into_iter().flatten().collect();
        let few_integers = spellings.len() <= FEW && repeats && numbers.iter().all(|number| number.fract() == 0.0);
        if task.is_some() || !few_integers {
            let scale = Scale::of(train.iter().map(|&row| numbers[row]));
            return Ok((Target::Number(scale), Targets::scaled(&numbers, scale)));
        }
    } else if task.is_none() && spellings.len() > FEW && !repeats {
        let advice = "choose another with --target, or insist with --task classification";
        return Err(whole(format!("{} texts in {} rows are hardly classes; {advice}", spellings.len(), keys.len())));
    }
    let mut classes: Vec<(&String, &str)> = spellings.into_iter().collect();
    let value = |key: &str| key.parse().unwrap_or(f64::INFINITY);
    classes.sort_by(|a, b| value(a.0).total_cmp(&value(b.0)));
    let labels: HashMap<&String, usize> = classes.iter().enumerate().map(|(label, class)| (class.0, label)).collect();
    let target = Target::classes(classes.iter().map(|class| class.1.to_owned()).collect());
    let target = target.map_err(|cause| whole(format!("{cause}; choose another column with --target")))?;
    Ok((target, Targets::Labels(keys.iter().map(|key| labels[key]).collect())))
}

/// A class with one example is often a misspelling of another.
fn lone_classes(table: &Table, column: usize, labels: &[usize]) -> Vec<String> {
    let mut sizes = vec![0_usize; MOST_CLASSES];
    labels.iter().for_each(|&label| sizes[label] += 1);
    let lone = table.rows.iter().zip(labels).filter(|&(_, &label)| sizes[label] == 1);
    let cause = |text| format!("no other row has the class {}; is it misspelt?", quote(text));
    lone.take(5).map(|(row, _)| table.fault(row.line, column, cause(&row.cells[column]))).collect()
}

/// Decides how a column becomes inputs. Its kind is judged on all rows; its scale or categories on `train` alone.
fn learn(table: &Table, column: usize, as_text: bool, train: &[usize], notes: &mut Vec<String>) -> Result<Feature> {
    let name = &table.names[column];
    let mut unused = |reason: &str| {
        notes.push(format!("column {} ({name:?}) is not used: {reason}", column + 1));
        Ok(Feature::Unused)
    };
    if name.is_empty() {
        return unused("it has no name");
    }
    if !as_text && train.iter().all(|&row| table.decimal.read(&table.rows[row].cells[column]) == Cell::Missing) {
        return unused("it is empty in every training row");
    }
    if !as_text && mostly_numbers(table.cells(column)) {
        let numbers = table.numbers(column, &format!("; correct it, or pass --text {name:?} or --ignore {name:?}"))?;
        let scale = Scale::of(train.iter().filter_map(|&row| numbers[row]));
        return Ok(Feature::Number { scale, flagged: train.iter().any(|&row| numbers[row].is_none()) });
    }
    let mut counts = BTreeMap::new();
    for text in train.iter().map(|&row| &table.rows[row].cells[column]).filter(|text| !text.is_empty()) {
        *counts.entry(table.decimal.category(text)).or_insert(0_usize) += 1;
    }
    if !as_text && counts.len() > FEW && counts.len() * 2 > counts.values().sum() {
        return unused("its texts hardly repeat, like names or identifiers (--text uses it all the same)");
    }
    let mut counts: Vec<(String, usize)> = counts.into_iter().collect();
    counts.sort_by_key(|&(_, count)| std::cmp::Reverse(count));
    let categories: Vec<String> = counts.into_iter().take(MOST_CATEGORIES).map(|(category, _)| category).collect();
    notes.push(format!("{name:?} is text, with the categories {}", list(&categories)));
    Ok(Feature::Categories(categories))
}

/// Gives all columns one scale, since a convolution takes them as the pixels of one image.
fn share_scale(table: &Table, columns: &mut [Column], train: &[usize]) -> Result<()> {
    let mut pixels = Vec::new();
    for (position, column) in columns.iter().enumerate().filter(|(_, column)| column.width() > 0) {
        let numbers = table.numbers(position, &format!("; --model cnn takes {:?} as a pixel", column.name))?;
        pixels.extend(train.iter().filter_map(|&row| numbers[row]));
    }
    let scale = Scale::of(pixels.iter().copied());
    for column in columns.iter_mut().filter(|column| column.width() > 0) {
        column.feature = Feature::Number { scale, flagged: false };
    }
    Ok(())
}

/// The inputs for new rows. Columns are matched by name or, without a header, by their order in the training file.
pub fn read_new(path: &Path, columns: &[Column], notes: &mut Vec<String>) -> Result<Array2<f32>> {
    let table = Table::read(path, columns.iter().filter(|column| column.width() > 0).count())?;
    notes.extend_from_slice(&table.notes);
    let target = columns.iter().position(|column| matches!(column.feature, Feature::Target)).unwrap_or(columns.len());
    let source = |(position, column): (usize, &Column)| match table.names.len() {
        _ if column.width() == 0 => Ok(0),
        _ if table.has_header => table.column(&column.name),
        width if width == columns.len() => Ok(position),
        width if width + 1 == columns.len() => Ok(position - usize::from(position > target)),
        width => Err(format!(
            "{}: without a header, rows need the {} cells of the training file, or all but the target; these have {width}",
            table.file,
            columns.len()
        )),
    };
    let sources = columns.iter().enumerate().map(source).collect::<Result<Vec<_>>>()?;
    let used = || sources.iter().zip(columns).filter(|(_, column)| column.width() > 0).map(|(&source, _)| source);
    let is_blank = |row: &&Row| used().all(|source| table.decimal.read(&row.cells[source]) == Cell::Missing);
    let note = |row: &Row| format!("line {} has no values, but gets an answer; is it a row of units?", row.line);
    notes.extend(table.rows.iter().filter(is_blank).take(5).map(note));
    encode(&table, columns, &sources, notes)
}

/// One row of inputs for each row of the table, in which `columns[i]` is at `sources[i]`.
fn encode(table: &Table, columns: &[Column], sources: &[usize], notes: &mut Vec<String>) -> Result<Array2<f32>> {
    let (rows, width) = (table.rows.len(), columns.iter().map(Column::width).sum::<usize>());
    if width > MOST_INPUTS || rows.saturating_mul(width) > MOST_VALUES {
        let limits = format!("{MOST_INPUTS} inputs and {MOST_VALUES} values in all; each category is an input");
        return Err(format!("{}: {rows} rows of {width} inputs are beyond the limits of {limits}", table.file));
    }
    let mut inputs = Array2::zeros((rows, width));
    let mut start = 0;
    for (column, &source) in columns.iter().zip(sources) {
        let mut note = |cells: usize, noun: &str, treatment: String| {
            notes.extend((cells > 0).then(|| format!("{:?} has {}, {treatment}", column.name, count(cells, noun))));
        };
        match &column.feature {
            Feature::Number { scale, flagged } => {
                let numbers = table.numbers(source, "")?;
                for (row, number) in numbers.iter().enumerate() {
                    match number {
                        Some(number) => inputs[[row, start]] = scale.apply(*number),
                        None if *flagged => inputs[[row, start + 1]] = 1.0,
                        None => {}
                    }
                }
                let empty = numbers.iter().filter(|number| number.is_none()).count();
                note(empty, "empty cell", format!("filled with the training mean, {}", round(scale.mean)));
            }
            Feature::Categories(categories) => {
                let offsets: HashMap<&String, usize> = categories.iter().zip(start..).collect();
                let (mut empty, mut unknown) = (0, 0);
                for (row, text) in table.texts(source).enumerate() {
                    match offsets.get(&table.decimal.category(text)) {
                        Some(&offset) => inputs[[row, offset]] = 1.0,
                        None if text.is_empty() => empty += 1,
                        None => unknown += 1,
                    }
                }
                note(empty, "empty cell", "taken as none of its categories".into());
                note(unknown, "unfamiliar value", "taken as none of its categories".into());
            }
            Feature::Target | Feature::Unused => {}
        }
        start += column.width();
    }
    Ok(inputs)
}
