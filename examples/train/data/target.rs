//! The column that is to be predicted: as classes, or as numbers.

use std::collections::HashMap;

use super::cell::{Cell, Spelling, is_missing};
use super::feature::Texts;
use super::table::Table;
use super::{FEW, MOST_CLASSES, Scale, Target, Targets, Task, count, distinct, list, quote};
use crate::Result;

/// Leaves out the rows whose target is missing.
pub fn drop_unlabelled(table: &mut Table, column: usize, is_missing: impl Fn(&str) -> bool) -> Result<()> {
    let (before, name) = (table.rows.len(), &table.names[column]);
    table.rows.retain(|row| !is_missing(&row.cells[column]));
    let left = table.rows.len();
    if left == 0 {
        return Err(format!("{}: {name:?} is empty in every row; choose another column with --target", table.file));
    }
    table.notes.extend((left < before).then(|| format!("{} left out: {name:?} is empty", count(before - left, "row"))));
    Ok(())
}

/// What the options and a first look say about the target.
pub struct Plan {
    pub column: usize,
    pub numeric: bool,
    pub task: Option<Task>,
    /// From `--text` or `--merge`.
    pub spelling: Option<Spelling>,
    /// Whether `--text` says that `NA` and its like are classes.
    pub any_text: bool,
}

impl Plan {
    pub fn needs_numbers(&self) -> bool {
        self.task == Some(Task::Regression) || self.task.is_none() && self.numeric
    }

    pub fn learn(&self, table: &Table, train: &[usize]) -> Result<(Target, Targets)> {
        let Self { column, task, .. } = *self;
        let numbers = if self.needs_numbers() {
            Some(numbers(table, column)?)
        } else {
            self.numeric.then(|| numbers(table, column).ok()).flatten()
        };
        // `1` and `1.0` are one whole number, but `3.1` and `3.10` may be two versions.
        let is_whole = |number: &f64| number.fract() == 0.0 && number.abs() < 1e15;
        let whole = numbers.as_ref().filter(|numbers| numbers.iter().all(is_whole));
        let whole = whole.map(|numbers| distinct(numbers.iter().map(|&number| number as i64)));
        let repeat = |classes: usize| classes * 2 <= table.rows.len();
        let few_integers = whole.as_ref().is_some_and(|(values, _)| values.len() <= FEW && repeat(values.len()));
        if let Some(numbers) = numbers.filter(|_| self.needs_numbers() && (task.is_some() || !few_integers)) {
            let scale = Scale::of(train.iter().map(|&row| numbers[row]));
            let target = Target::number(scale).map_err(|cause| table.column_fault(column, cause))?;
            return Ok((target, Targets::scaled(&numbers, scale)));
        }
        let (keys, codes) = match whole {
            Some((values, codes)) => (values.iter().map(i64::to_string).collect(), codes),
            None => {
                let texts = Texts::of(table, column);
                let (found, rows) = (texts.written.len(), table.rows.len());
                if task.is_none() && found > FEW && !repeat(found) {
                    let advice = "choose another with --target, or insist with --task classification";
                    let cause = format!("{found} texts in {rows} rows are hardly classes; {advice}");
                    return Err(table.column_fault(column, cause));
                }
                self.check(table, &texts)?;
                texts.keys(self.spelling.unwrap_or(Spelling::Loose))
            }
        };
        classes(table, column, &keys, &codes)
    }

    /// Refuses texts that could be classes or not.
    fn check(&self, table: &Table, texts: &Texts) -> Result<()> {
        let is_sign = |text: &str| text == "-" && texts.written.contains(&"+");
        let mut cells = table.rows.iter().map(|row| (row.line, &row.cells[self.column]));
        if let Some((line, text)) = cells.find(|(_, text)| !self.any_text && is_missing(text) && !is_sign(text)) {
            let name = &table.names[self.column];
            let advice = format!("pass --missing {text:?} to leave such rows out, or --text {name:?} if it is a class");
            return Err(table.fault(
                line,
                self.column,
                format!("{text:?} may mean that the class is missing; {advice}"),
            ));
        }
        if self.spelling.is_none() { texts.check_spellings(table, self.column) } else { Ok(()) }
    }
}

fn numbers(table: &Table, column: usize) -> Result<Vec<f64>> {
    let numbers = table.numbers(column, "; correct it or, if this column holds classes, pass --task classification")?;
    match numbers.iter().position(|number| number.is_nan()) {
        Some(row) => Err(table.fault(table.rows[row].line, column, "regression needs a number here")),
        None => Ok(numbers),
    }
}

/// A class for each key, in order, and named as its first row writes it.
fn classes(table: &Table, column: usize, keys: &[String], codes: &[usize]) -> Result<(Target, Targets)> {
    let mut order = Vec::from_iter(0..keys.len());
    let value = |code: usize| keys[code].parse().ok().filter(|x: &f64| x.is_finite()).unwrap_or(f64::INFINITY);
    order.sort_by(|&a, &b| value(a).total_cmp(&value(b)).then(keys[a].cmp(&keys[b])));
    let (mut labels, mut names) = (vec![0; keys.len()], vec![None; keys.len()]);
    order.into_iter().enumerate().for_each(|(label, code)| labels[code] = label);
    for (&code, text) in codes.iter().zip(table.texts(column)) {
        names[labels[code]].get_or_insert_with(|| text.to_owned());
    }
    let target = Target::classes(names.into_iter().flatten().collect());
    let target = target.map_err(|cause| table.column_fault(column, cause + "; choose another column with --target"))?;
    Ok((target, Targets::Labels(codes.iter().map(|&code| labels[code]).collect())))
}

/// Reads the targets of a saved run, and leaves out the rows that have none.
pub fn restore(table: &mut Table, column: usize, target: &Target) -> Result<Targets> {
    let classes = match target {
        Target::Classes(classes) if classes.len() <= MOST_CLASSES => classes,
        Target::Classes(_) => return Err(format!("it has more than {MOST_CLASSES} classes")),
        Target::Number(scale) => return Ok(Targets::scaled(&numbers(table, column)?, *scale)),
    };
    let (spellings, decimal) = ([Spelling::Exact, Spelling::Loose], table.format.decimal);
    let keys = spellings.map(|spelling| Vec::from_iter(classes.iter().map(|class| spelling.key(class, decimal))));
    let labels = keys.each_ref().map(|keys| keys.iter().map(String::as_str).zip(0..).collect::<HashMap<_, _>>());
    let value = |text: &str| Cell::of(text).number();
    let label = |text: &str| {
        let by_spelling =
            spellings.iter().zip(&labels).find_map(|(spelling, labels)| spelling.find(text, decimal, labels));
        by_spelling.or_else(|| classes.iter().position(|class| value(text).is_some() && value(class) == value(text)))
    };
    drop_unlabelled(table, column, |text| is_missing(text) && label(text).is_none())?;
    let Texts { written, codes, .. } = Texts::of(table, column);
    let known =
        |text: &&str| label(text).ok_or_else(|| table.column_fault(column, format!("{} is no class", quote(text))));
    let labels = written.iter().map(known).collect::<Result<Vec<_>>>()?;
    Ok(Targets::Labels(codes.iter().map(|&code| labels[code]).collect()))
}

/// Points out classes with one example, which are often misspellings, and those that the score says nothing about.
pub fn rare_classes(table: &Table, column: usize, target: &Target, all: &Targets, test: &[usize]) -> Vec<String> {
    let (Target::Classes(classes), Targets::Labels(labels), Some(sizes), Some(held_out)) =
        (target, all, all.class_sizes(), all.select(test).class_sizes())
    else {
        return Vec::new();
    };
    let lone = table.rows.iter().zip(labels).filter(|&(_, &label)| sizes[label] == 1);
    let cause = |text| format!("no other row has the class {}; is it misspelt?", quote(text));
    let lone = lone.take(5).map(|(row, _)| table.fault(row.line, column, cause(&row.cells[column])));
    let untested = classes.iter().zip(held_out).filter(|&(_, size)| size == 0).map(|(class, _)| class.clone());
    let untested = Some(Vec::from_iter(untested)).filter(|classes| !classes.is_empty());
    lone.chain(untested.map(|classes| format!("the score does not test {}: no such row is held out", list(&classes))))
        .collect()
}
