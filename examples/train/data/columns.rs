//! Turns the columns of a table into a network's inputs and targets.

use std::path::Path;

use wengert::prelude::*;

use super::cell::{Cell, Decimal, Spelling, is_missing, mostly_numbers};
use super::feature::{Column, Feature, Values};
use super::header::Wanted;
use super::rows::Row;
use super::split::{Copies, Split};
use super::table::{Answer, Format, Table};
use super::target::{self, Plan};
use super::{Data, Encoding, Examples, FEW, InputRows, Inputs, MOST_INPUTS, Scale, Target, Targets, count, date, list};
use crate::Result;
use crate::model::Kind;
use crate::options::Choices;

/// For how many columns the notes list the categories.
const MOST_DESCRIBED: usize = 12;

/// Decides the kind of each column from all rows, holds out a fifth of them, and learns the encoding from the rest.
pub fn prepare(mut table: Table, choices: &Choices) -> Result<Data> {
    check_header_is_not_repeated(&table)?;
    table.blank(&choices.missing);
    let (plan, mut columns) = choose(&mut table, choices)?;
    let numeric = |&column: &usize| {
        columns[column].feature.has_decimal_mark() || column == plan.column && (plan.numeric || plan.needs_numbers())
    };
    table.settle_decimal(&Vec::from_iter((0..columns.len()).filter(numeric)))?;
    let mut notes = std::mem::take(&mut table.notes);

    let merged = positions(&table, &choices.merge)?;
    let mut values = Vec::new();
    for (position, Column { name, feature }) in columns.iter_mut().enumerate().filter(|(_, c)| c.feature.is_input()) {
        let advice = format!("; correct it, or pass it to --missing, or pass --text {name:?} or --ignore {name:?}");
        let read = feature.read(&table, position, &advice)?;
        if let (Feature::Categories(_), Values::Texts(texts), false) = (feature, &read, merged.contains(&position)) {
            texts.check_spellings(&table, position)?;
        }
        values.push(read);
    }
    let copies = copies(&table, &columns, &values);
    let (split, rows, distinct) = (copies.split(), table.rows.len(), copies.distinct_rows);
    notes.extend((distinct < rows).then(|| match split {
        Split::Copies => format!("the {rows} rows have {distinct} distinct inputs; copies are held out together"),
        Split::Rows => {
            format!("the inputs take only {distinct} values, so held-out rows repeat those of training rows")
        }
    }));
    let [train, test] = hold_out(&table, split, || copies, choices)?;

    inputs_mut(&mut columns).zip(&values).for_each(|(column, values)| column.feature.learn(values, &train));
    if choices.kind() == Kind::Cnn {
        share_scale(&table, &mut columns, &values, &train)?;
    }
    notes.extend(describe(&columns));
    let (target, targets) = plan.learn(&table, &train)?;
    notes.extend(target::rare_classes(&table, plan.column, &target, &targets, &test));
    let [train, test] = examples(&table, &columns, &values, &targets, [&train, &test], &mut notes)?;
    let target_name = table.names[plan.column].clone();
    let encoding = Encoding { inputs: Inputs::Columns(columns), target_name, target, split };
    Ok(Data { name: table.file.clone(), train, test, encoding, notes })
}

/// Files that were joined end to end would otherwise make an example of a header.
fn check_header_is_not_repeated(table: &Table) -> Result<()> {
    let has_words = table.has_header && table.names.iter().any(|name| Cell::of(name) == Cell::Word);
    let is_header = |row: &&Row| row.cells.iter().zip(&table.names).all(|(cell, name)| cell == name || name.is_empty());
    match table.rows.iter().find(is_header).filter(|_| has_words) {
        Some(row) => Err(table.fault(
            row.line,
            0,
            "the header is repeated; delete it or, if both are examples, pass --header no",
        )),
        None => Ok(()),
    }
}

fn positions(table: &Table, names: &[String]) -> Result<Vec<usize>> {
    names.iter().map(|name| table.column(name)).collect()
}

/// Finds the target, leaves out the rows without one, and gives each column its kind.
fn choose(table: &mut Table, choices: &Choices) -> Result<(Plan, Vec<Column>)> {
    let target = choices.target.as_ref().map_or(Ok(table.names.len() - 1), |name| table.column(name))?;
    let (text, merged) = (positions(table, &choices.text)?, positions(table, &choices.merge)?);
    let (numbers, ignored) = (positions(table, &choices.number)?, positions(table, &choices.ignore)?);
    if ignored.contains(&target) {
        return Err(table.column_fault(target, "--ignore leaves out the target; choose another with --target"));
    }
    let spelling = |column: usize| {
        merged.contains(&column).then_some(Spelling::Loose).or(text.contains(&column).then_some(Spelling::Exact))
    };
    let numeric = spelling(target).is_none() && mostly_numbers(table.texts(target));
    target::drop_unlabelled(table, target, |text| text.is_empty() || numeric && is_missing(text))?;

    let (mut columns, mut unused) = (Vec::new(), Vec::new());
    for (column, name) in table.names.iter().enumerate() {
        let feature = match spelling(column) {
            _ if column == target => Ok(Feature::Target),
            _ if ignored.contains(&column) => Ok(Feature::Unused),
            _ if name.is_empty() => Err("it has no name".into()),
            Some(Spelling::Exact) => Ok(Feature::Texts(Vec::new())),
            Some(Spelling::Loose) => Ok(Feature::Categories(Vec::new())),
            None if numbers.contains(&column) => Ok(Feature::number(&[])),
            None => Feature::choose(table, column),
        };
        let feature =
            feature.map_err(|reason| unused.push(format!("column {} ({name:?}) is not used: {reason}", column + 1)));
        columns.push(Column { name: name.clone(), feature: feature.unwrap_or(Feature::Unused) });
    }
    if inputs(&columns).next().is_none() {
        let reasons = match columns.len() {
            1 => "; it is the only one".into(),
            _ if unused.is_empty() => "; --ignore leaves out the others".into(),
            _ => String::from_iter(unused.iter().map(|reason| format!("\n  {reason}"))),
        };
        return Err(format!("{}: no column is left to predict {:?} from{reasons}", table.file, table.names[target]));
    }
    table.notes.extend(unused);
    let plan = Plan {
        column: target,
        numeric,
        task: choices.task,
        spelling: spelling(target),
        any_text: text.contains(&target),
    };
    Ok((plan, columns))
}

/// The columns that are read as inputs. Each has one [`Values`], in this order.
fn inputs(columns: &[Column]) -> impl Iterator<Item = &Column> + Clone {
    columns.iter().filter(|column| column.feature.is_input())
}

fn inputs_mut(columns: &mut [Column]) -> impl Iterator<Item = &mut Column> {
    columns.iter_mut().filter(|column| column.feature.is_input())
}

fn copies(table: &Table, columns: &[Column], values: &[Values]) -> Copies {
    Copies::find(table.rows.len(), inputs(columns).zip(values).map(|(column, values)| column.feature.codes(values)))
}

/// The training rows and the held-out ones.
fn hold_out(
    table: &Table,
    split: Split,
    copies: impl FnOnce() -> Copies,
    choices: &Choices,
) -> Result<[Vec<usize>; 2]> {
    let rows = table.rows.len();
    let parts = if split == Split::Copies { copies() } else { Copies::none(rows) }.hold_out(choices.seed());
    if parts[1].is_empty() {
        return Err(format!("{}: a fifth is held out, which needs 5 rows; it has {}", table.file, count(rows, "row")));
    }
    Ok(parts)
}

/// Gives all columns one scale, since a convolution takes them as the pixels of one image.
fn share_scale(table: &Table, columns: &mut [Column], values: &[Values], train: &[usize]) -> Result<()> {
    let mut pixels = Vec::new();
    for (column, values) in inputs(columns).zip(values) {
        match values {
            Values::Numbers(numbers) if column.feature.has_decimal_mark() => pixels.push(numbers),
            _ => return Err(format!("{}: --model cnn needs pixels, but {:?} is not numbers", table.file, column.name)),
        }
    }
    let pixels = pixels.iter().flat_map(|numbers| train.iter().map(|&row| numbers[row]));
    let scale = Scale::of(pixels.filter(|pixel| !pixel.is_nan()));
    inputs_mut(columns)
        .for_each(|column| column.feature = Feature::Number { scale, flagged: false, dates: Vec::new() });
    Ok(())
}

/// Notes on the columns that are not plain numbers.
fn describe(columns: &[Column]) -> Vec<String> {
    let (dates, texts): (Vec<_>, Vec<_>) = inputs(columns)
        .filter(|column| !column.feature.has_decimal_mark())
        .partition(|column| matches!(column.feature, Feature::Number { .. }));
    let (first, others) = texts.split_at(texts.len().min(MOST_DESCRIBED));
    let others = Vec::from_iter(others.iter().map(|column| column.name.clone()));
    let dates = dates.iter().map(|column| format!("{:?} holds dates, which are used as a number of days", column.name));
    let text = |column: &&Column| {
        format!("{:?} is text, with the categories {}", column.name, list(column.feature.categories()))
    };
    let others = (!others.is_empty()).then(|| format!("also text: {}", list(&others)));
    dates.chain(first.iter().map(text)).chain(others).collect()
}

fn examples(
    table: &Table,
    columns: &[Column],
    values: &[Values],
    targets: &Targets,
    parts: [&[usize]; 2],
    notes: &mut Vec<String>,
) -> Result<[Examples; 2]> {
    let [train, test] = encode(table, columns, values, parts, notes)?;
    Ok([(train, parts[0]), (test, parts[1])].map(|(inputs, rows)| Examples { inputs, targets: targets.select(rows) }))
}

/// The inputs for each of several lists of rows.
fn encode<const N: usize>(
    table: &Table,
    columns: &[Column],
    values: &[Values],
    parts: [&[usize]; N],
    notes: &mut Vec<String>,
) -> Result<[InputRows; N]> {
    let used = inputs(columns).zip(values).filter(|(column, _)| column.width() > 0);
    let (slots, width) = (used.clone().count(), columns.iter().map(Column::width).sum::<usize>());
    if !(1..=MOST_INPUTS).contains(&width) {
        let limits = format!("1 to {MOST_INPUTS}; each category is an input");
        return Err(format!("{}: the training rows make {width} inputs, beyond the limits of {limits}", table.file));
    }
    let mut encoded = parts.map(|rows| {
        let shape = (rows.len(), slots);
        InputRows { width, values: Array2::zeros(shape), places: (slots < width).then(|| Array2::zeros(shape)) }
    });
    let mut start = 0;
    for (slot, (column, values)) in used.enumerate() {
        let entries = column.encode(values, notes);
        for (part, rows) in encoded.iter_mut().zip(parts) {
            for (i, (offset, value)) in rows.iter().map(|&row| entries[row]).enumerate() {
                part.values[[i, slot]] = value;
                if let Some(places) = &mut part.places {
                    places[[i, slot]] = (start + offset) as u32;
                }
            }
        }
        start += column.width();
    }
    Ok(encoded)
}

/// The columns that a model needs from a file: its inputs and, to go on training, its target.
fn wanted(columns: &[Column], with_target: bool) -> Wanted<'_> {
    let is_wanted = |column: &&Column| column.feature.is_input() || with_target && is_target(column);
    let named = (1_usize..).zip(columns).any(|(number, column)| column.name != number.to_string());
    Wanted { names: columns.iter().filter(is_wanted).map(|column| &*column.name).collect(), named }
}

fn is_target(column: &Column) -> bool {
    matches!(column.feature, Feature::Target)
}

/// Where the table has each wanted column: by name or, without names, by the order in the training file.
fn sources(table: &Table, columns: &[Column], wanted: &Wanted) -> Result<Vec<usize>> {
    let by_name = table.has_header && (wanted.named || table.names[0] == "1");
    let lacks_target = table.names.len() < columns.len();
    let in_order = Vec::from_iter(columns.iter().filter(|column| !(lacks_target && is_target(column))));
    if by_name {
        inputs(columns).map(|column| table.column(&column.name)).collect()
    } else if in_order.len() == table.names.len() {
        Ok((0..in_order.len()).filter(|&position| in_order[position].feature.is_input()).collect())
    } else {
        let needs = format!("the {} cells of the training file, or all but the target", columns.len());
        Err(format!("{}: without a header, rows need {needs}; these have {}", table.file, table.names.len()))
    }
}

/// Settles the decimal mark from the inputs at `sources` and from one more column, if that is given.
fn settle_decimal(table: &mut Table, columns: &[Column], sources: &[usize], other: Option<usize>) -> Result<()> {
    let numeric = inputs(columns).zip(sources).filter(|(column, _)| column.feature.has_decimal_mark());
    table.settle_decimal(&Vec::from_iter(numeric.map(|(_, &source)| source).chain(other)))
}

fn read<'a>(table: &'a Table, columns: &[Column], sources: &[usize]) -> Result<Vec<Values<'a>>> {
    inputs(columns).zip(sources).map(|(column, &source)| column.feature.clone().read(table, source, "")).collect()
}

/// The examples of a saved run, with its split and its encoding. Of the ways to read the file, `check` knows the right one.
pub fn restore(
    path: Option<&Path>,
    choices: &Choices,
    encoding: &Encoding,
    columns: &[Column],
    check: impl Fn(Data) -> Result<Data>,
) -> Result<Data> {
    let wanted = wanted(columns, true);
    let attempt = |(header, sought), decimal| {
        let format = Format { header, decimal, quotes: choices.format.quotes.or(Some(Answer::Yes)), ..choices.format };
        let mut table = super::table(path, format, sought)?;
        table.blank(&choices.missing);
        let (sources, target) = (sources(&table, columns, &wanted)?, table.column(&encoding.target_name)?);
        let is_number = matches!(encoding.target, Target::Number(_));
        if is_number {
            target::drop_unlabelled(&mut table, target, is_missing)?;
        }
        settle_decimal(&mut table, columns, &sources, is_number.then_some(target))?;
        let targets = target::restore(&mut table, target, &encoding.target)?;
        let (mut notes, values) = (table.notes.clone(), read(&table, columns, &sources)?);
        let [train, test] = hold_out(&table, encoding.split, || copies(&table, columns, &values), choices)?;
        let [train, test] = examples(&table, columns, &values, &targets, [&train, &test], &mut notes)?;
        check(Data { name: table.file.clone(), train, test, encoding: encoding.clone(), notes })
    };
    let headers = if wanted.named {
        // The names may stand in a title too, so the header is also looked for as it is in a new run.
        [(None, Some(&wanted)), (choices.format.header, None)]
    } else {
        [Answer::No, Answer::Yes].map(|header| (Some(header), Some(&wanted)))
    };
    let decimals = [choices.format.decimal, Some(Decimal::Point), Some(Decimal::Comma)];
    let mut attempts =
        headers.iter().flat_map(|&header| decimals.map(|decimal| (header, decimal))).map(|(h, d)| attempt(h, d));
    let first = attempts.next().expect("there is a way to read it");
    first.or_else(|cause| attempts.find_map(Result::ok).ok_or(cause))
}

/// The inputs for new rows: one row for each of the file's, even if that is empty.
pub fn read_new(path: &Path, choices: &Choices, columns: &[Column], notes: &mut Vec<String>) -> Result<InputRows> {
    let wanted = wanted(columns, false);
    let mut table = Table::read(path, choices.format, Some(&wanted))?;
    table.blank(&choices.missing);
    if !table.has_header && choices.format.header.is_none() {
        check_is_example(&table, columns, &wanted)?;
    }
    table.keep_empty_rows();
    let sources = sources(&table, columns, &wanted)?;
    settle_decimal(&mut table, columns, &sources, None)?;
    notes.append(&mut table.notes);
    let is_blank = |row: &&Row| sources.iter().all(|&source| is_missing(&row.cells[source]));
    let note = |row: &Row| {
        format!("line {} has no values, but gets an answer, so that the others keep their places", row.line)
    };
    notes.extend(table.rows.iter().filter(is_blank).take(5).map(note));
    let all = Vec::from_iter(0..table.rows.len());
    encode(&table, columns, &read(&table, columns, &sources)?, [&all], notes).map(|[inputs]| inputs)
}

/// Refuses a first row of unknown words, which may be a header with other names than the model's.
fn check_is_example(table: &Table, columns: &[Column], wanted: &Wanted) -> Result<()> {
    let row = &table.rows[0];
    let texts = Vec::from_iter(row.cells.iter().filter(|text| !is_missing(text)));
    let is_value = |text: &&str| Cell::of(text) != Cell::Word || date::is_date(text);
    let mut with_categories = columns.iter().filter(|column| !column.feature.categories().is_empty());
    if texts.is_empty()
        || texts.iter().any(is_value)
        || with_categories
            .any(|column| column.feature.offsets(&texts[..texts.len().min(FEW)], None).iter().any(Option::is_some))
    {
        return Ok(());
    }
    let names = Vec::from_iter(wanted.names.iter().map(|&name| name.to_owned()));
    let cause = format!("this row has neither the model's columns, {}, nor values that it knows", list(&names));
    let advice = if wanted.named { "" } else { "--header yes if it is a header, or " };
    Err(format!("{}, line {}: {cause}; pass {advice}--header no if it is an example", table.file, row.line))
}
