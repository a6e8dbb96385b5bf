//! The table in a CSV file: its names, its rows, and how it writes numbers.

use std::collections::HashMap;
use std::fmt::Display;
use std::fs::File;
use std::io::{self, Read};
use std::path::Path;

use serde::{Deserialize, Serialize};

use super::cell::{Cell, Decimal, fold};
use super::date::Order;
use super::rows::{Fault, Row, SAMPLE, Sheet, usual_width};
use super::{MOST_EXAMPLES, MOST_INPUTS, header, list, quote};
use crate::{Result, about};

const MOST_BYTES: u64 = 1 << 30;

#[derive(Clone, Copy, PartialEq, clap::ValueEnum, Serialize, Deserialize)]
pub enum Answer {
    Yes,
    No,
}

/// The options that settle how a file is read, where it could be read in two ways.
#[derive(Clone, Copy, Default, clap::Args, Serialize, Deserialize)]
#[command(next_help_heading = "If a CSV file can be read in two ways")]
pub struct Format {
    /// Whether the first row names the columns
    #[arg(long, ignore_case = true)]
    pub header: Option<Answer>,
    /// The decimal mark; the other mark may then group thousands
    #[arg(long, ignore_case = true)]
    pub decimal: Option<Decimal>,
    /// The order of day, month and year in dates like 01/02/2024
    #[arg(long, ignore_case = true)]
    pub dates: Option<Order>,
    /// Whether quotation marks enclose cells, rather than being ordinary characters
    #[arg(long, ignore_case = true)]
    pub quotes: Option<Answer>,
}

/// At least one row, each with a cell for every name.
pub struct Table {
    pub file: String,
    /// `1`, `2` and so on if the file has no header.
    pub names: Vec<String>,
    /// The first column of each folded name.
    positions: HashMap<String, usize>,
    pub has_header: bool,
    pub rows: Vec<Row>,
    /// The lines of the empty rows.
    gaps: Vec<usize>,
    separator: char,
    pub format: Format,
    /// The mark that the numbers show, once [`Self::settle_decimal`] has looked.
    shown: Decimal,
    /// What was assumed, for the user to check.
    pub notes: Vec<String>,
}

impl Table {
    pub fn read(path: &Path, format: Format, wanted: Option<&header::Wanted>) -> Result<Self> {
        let bytes = read_within_limit(path).map_err(about(path))?;
        let (text, _, malformed) = encoding_rs::UTF_8.decode(&bytes);
        // On Windows, Python's `csv` ends lines in CR CR LF unless it is told not to.
        let text = text.replace("\r\r\n", "\n").replace("\r\n", "\n").replace('\r', "\n");
        if malformed || text.contains('\0') {
            let line = 1 + text.lines().take_while(|line| !line.contains(['\0', char::REPLACEMENT_CHARACTER])).count();
            return Err(format!("{}, line {line}: this is not UTF-8 text; save it as CSV in UTF-8", path.display()));
        }
        Self::parse(&path.display().to_string(), &text, format, wanted)
    }

    /// Parses text whose lines end in `\n`.
    pub fn parse(file: &str, text: &str, format: Format, wanted: Option<&header::Wanted>) -> Result<Self> {
        let at = |(line, cause): Fault| format!("{file}, line {line}: {cause}");
        if text.bytes().filter(|&byte| byte == b'\n').count() > MOST_EXAMPLES {
            return Err(format!("{file}: the file is over the limit of {MOST_EXAMPLES} lines"));
        }
        let lone_name = wanted.filter(|wanted| wanted.names.len() == 1).map(|wanted| wanted.names[0]);
        let mut sheet = Sheet::split(text, format.quotes, lone_name).map_err(at)?;
        let comment = sheet.skip_comments();
        let Sheet { separator, mut rows, gaps } = sheet;
        if rows.is_empty() {
            return Err(format!("{file}: the file is empty"));
        }
        if let Some(row) = rows.iter().find(|row| row.extent() > MOST_INPUTS) {
            return Err(at((row.line, format!("the row has {} cells, and the limit is {MOST_INPUTS}", row.extent()))));
        }
        let mut notes = Vec::from_iter(comment.map(|line| format!("the comments up to line {line} are skipped")));
        let top = header::find(&rows, separator, format.header, wanted).map_err(at)?;
        let line = rows[top.unwrap_or(0)].line;
        let names: Vec<String> = if let Some(top) = top {
            notes.extend((top > 0).then(|| format!("the header is on line {line}; what stands above it is skipped")));
            let row_names = header::has_row_names(&rows[top..], separator).then_some("");
            let names = row_names.into_iter().chain(rows[top].cells.iter().take(rows[top].extent()));
            let names = names.map(String::from).collect();
            rows.drain(..=top);
            names
        } else {
            notes.push(format!("line {line} is read as data, not as a header, so the columns are named 1, 2, ..."));
            let width = rows[0].extent().max(usual_width(&rows[..rows.len().min(SAMPLE)]).0);
            (1..=width).map(|number| number.to_string()).collect()
        };
        // A blank line is a row only in a table of one column.
        let start = top.map_or(comment.unwrap_or(0), |_| line);
        let gaps = gaps.into_iter().filter(|&(gap, separated)| gap > start && (separated || names.len() == 1));
        let table = Self {
            file: file.to_owned(),
            gaps: gaps.map(|(line, _)| line).collect(),
            positions: names.iter().enumerate().rev().map(|(column, name)| (fold(name), column)).collect(),
            names,
            has_header: top.is_some(),
            rows,
            separator,
            format,
            shown: Decimal::Point,
            notes,
        };
        table.check(line).map(|()| table)
    }

    fn check(&self, header_line: usize) -> Result<()> {
        let width = self.names.len();
        let repeats = |&column: &usize| self.positions[&fold(&self.names[column])] != column;
        if let Some(column) = (0..width).filter(|&column| !self.names[column].is_empty()).find(repeats) {
            return Err(self.fault(header_line, column, "an earlier column has the same name"));
        }
        for row in &self.rows {
            if row.cells.len() < width {
                let cause = format!("the row is short: it ends after {} of {width} cells", row.cells.len());
                return Err(self.fault(row.line, row.cells.len(), cause));
            }
            if row.extent() > width {
                let cause = format!(
                    "the row has {} cells but this is the last of {width} columns; quote cells that hold the separator",
                    row.extent()
                );
                return Err(self.fault(row.line, width - 1, cause));
            }
        }
        let Some((last, others)) = self.rows.split_last() else {
            return Err(format!("{}, line {header_line}: there are no rows below the header", self.file));
        };
        let is_total = |row: &Row| ["total", "totals", "grand total", "sum"].contains(&&*fold(&row.cells[0]));
        if is_total(last) && !others.is_empty() && !others.iter().any(is_total) {
            return Err(self.fault(last.line, 0, "this is a row of totals, not an example; delete it"));
        }
        Ok(())
    }

    /// A message that names the file, the line and the column.
    pub fn fault(&self, line: usize, column: usize, cause: impl Display) -> String {
        format!("{}, line {line}, column {} ({:?}): {cause}", self.file, column + 1, self.names[column])
    }

    /// A message that names the file and the column.
    pub fn column_fault(&self, column: usize, cause: impl Display) -> String {
        format!("{}, column {} ({:?}): {cause}", self.file, column + 1, self.names[column])
    }

    /// The position of the column with this name, in any letter case.
    pub fn column(&self, name: &str) -> Result<usize> {
        let found = self.positions.get(&fold(name)).copied();
        let found = found.or_else(|| (header::bare(&self.names[0]) == header::bare(name)).then_some(0));
        found.ok_or_else(|| format!("{}: there is no column {name:?} among {}", self.file, list(&self.names)))
    }

    pub fn texts(&self, column: usize) -> impl Iterator<Item = &str> + Clone {
        self.rows.iter().map(move |row| &row.cells[column])
    }

    /// Puts the empty rows back among the others.
    pub fn keep_empty_rows(&mut self) {
        let cells = csv::StringRecord::from(vec![""; self.names.len()]);
        self.rows.extend(self.gaps.drain(..).map(|line| Row { line, cells: cells.clone(), starts_quoted: false }));
        self.rows.sort_by_key(|row| row.line);
    }

    /// Empties the cells that hold one of these texts.
    pub fn blank(&mut self, texts: &[String]) {
        let is_blank = |cell: &str| texts.iter().any(|text| text == cell);
        for row in self.rows.iter_mut().filter(|row| !texts.is_empty() && row.cells.iter().any(is_blank)) {
            row.cells = row.cells.iter().map(|cell| if is_blank(cell) { "" } else { cell }).collect();
        }
    }

    /// Finds the decimal mark of the columns that are used as numbers, and refuses a number with two readings.
    pub fn settle_decimal(&mut self, columns: &[usize]) -> Result<()> {
        if self.format.decimal.is_some() {
            return Ok(());
        }
        let shown = Decimal::shown_by(self.rows.iter().flat_map(|row| columns.iter().map(|&i| &row.cells[i])));
        self.shown = shown.unwrap_or(Decimal::Point);
        for (&column, mark) in columns.iter().flat_map(|column| [(column, Decimal::Point), (column, Decimal::Comma)]) {
            let doubtful = self.rows.iter().find(|row| Decimal::doubtful(&row.cells[column]) == Some(mark));
            if let Some(row) = doubtful.filter(|_| !self.is_settled(column, mark, shown.is_some())) {
                let text = &row.cells[column];
                let [point, comma] = [Decimal::Point, Decimal::Comma]
                    .map(|decimal| decimal.read_grouped(text).number().expect("both marks make it a number"));
                let advice = format!("pass --decimal point to read it as {point}, or --decimal comma for {comma}");
                let cause = format!("{} has either decimals or grouping of thousands; {advice}", quote(text));
                return Err(self.fault(row.line, column, cause));
            }
        }
        self.notes.extend((self.shown == Decimal::Comma).then(|| "numbers are read with a decimal comma".to_owned()));
        Ok(())
    }

    /// Whether it is clear what `mark` does in those of a column's numbers that are like `1,234`.
    fn is_settled(&self, column: usize, mark: Decimal, any_column_shows: bool) -> bool {
        if mark != self.shown {
            return self.texts(column).any(|text| self.shown.shows_grouping(text));
        }
        // Grouped thousands stand among whole numbers, as in 649 and 1.056. Decimals seldom do.
        let among_whole =
            self.texts(column).any(|text| !text.contains(['.', ',']) && Cell::of(text).number().is_some());
        Decimal::shown_by(self.texts(column)) == Some(mark)
            || match (mark, self.separator) {
                // Those who group with points seldom separate with commas or spaces.
                (Decimal::Point, ',' | ' ') => any_column_shows || !among_whole,
                (Decimal::Comma, ',') => false,
                _ => any_column_shows && !among_whole,
            }
    }

    /// A column of numbers, with NaN where one is missing. An error ends with `advice`.
    pub fn numbers(&self, column: usize, advice: &str) -> Result<Vec<f64>> {
        let decimal = self.format.decimal.unwrap_or(self.shown);
        let example = if decimal == Decimal::Comma { "-1234,5" } else { "-1234.5" };
        let number = |row: &Row| {
            let text = &row.cells[column];
            let cause = match decimal.read_grouped(text) {
                Cell::Number(number) => return Ok(number),
                Cell::Missing => return Ok(f64::NAN),
                Cell::Garbled => format!("is not a plain, finite number like {example}, without a unit{advice}"),
                Cell::Word => format!("is not a number{advice}"),
            };
            Err(self.fault(row.line, column, format!("{} {cause}", quote(text))))
        };
        self.rows.iter().map(number).collect()
    }
}

fn read_within_limit(path: &Path) -> io::Result<Vec<u8>> {
    let (file, mut bytes) = (File::open(path)?, Vec::new());
    // A pipe does not know its length.
    if file.metadata()?.len() > MOST_BYTES || file.take(MOST_BYTES + 1).read_to_end(&mut bytes)? as u64 > MOST_BYTES {
        return Err(io::Error::other("the file is over the limit of 1 GiB"));
    }
    Ok(bytes)
}
