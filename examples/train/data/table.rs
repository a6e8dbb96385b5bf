//! Finds the table in a CSV file: its separator, its header and its rows.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::fmt::Display;
use std::fs::File;
use std::io::{self, Read};
use std::path::Path;

use csv::StringRecord;

use super::cell::{Cell, Decimal, fold, mostly_numbers};
use super::{MOST_EXAMPLES, MOST_INPUTS};
use crate::{Result, about};

/// In rising order of preference, where two fit equally well: commas also occur inside numbers.
const SEPARATORS: [char; 4] = [',', '|', ';', '\t'];
/// How many rows are looked at to find the separator and the header.
const SAMPLE: usize = 200;
/// How far to look below a row that fills the table's width for a better header. Each try reads the whole sample.
const MOST_TITLE_CELLS: usize = 2000;
const MOST_BYTES: u64 = 1 << 30;

pub struct Row {
    pub line: usize,
    pub cells: StringRecord,
}

impl Row {
    /// The number of cells, not counting empty ones at the end.
    fn extent(&self) -> usize {
        self.cells.len() - self.cells.iter().rev().take_while(|cell| cell.is_empty()).count()
    }

    fn filled(&self) -> usize {
        self.cells.iter().filter(|cell| !cell.is_empty()).count()
    }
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
    pub decimal: Decimal,
    /// What was assumed, for the user to check.
    pub notes: Vec<String>,
}

impl Table {
    /// Reads a file that should have at least `least_columns` columns.
    pub fn read(path: &Path, least_columns: usize) -> Result<Self> {
        let bytes = read_within_limit(path).map_err(about(path))?;
        let (text, _, malformed) = encoding_rs::UTF_8.decode(&bytes);
        let text = text.replace("\r\n", "\n").replace('\r', "\n");
        if malformed || text.contains('\0') {
            let line = 1 + text.lines().take_while(|line| !line.contains(['\0', char::REPLACEMENT_CHARACTER])).count();
            return Err(format!("{}, line {line}: this is not UTF-8 text; save it as CSV in UTF-8", path.display()));
        }
        Self::parse(&path.display().to_string(), &text, least_columns)
    }

    /// Parses text whose lines end in `\n`.
    pub fn parse(file: &str, text: &str, least_columns: usize) -> Result<Self> {
        let at = |line: usize, cause: String| format!("{file}, line {line}: {cause}");
        if text.bytes().filter(|&byte| byte == b'\n').count() > MOST_EXAMPLES {
            return Err(format!("{file}: the file is over the limit of {MOST_EXAMPLES} lines"));
        }
        let separator = separator(text, least_columns);
        let (text, open_quote) = without_padding(text, separator);
        if let Some(line) = open_quote {
            return Err(at(line, "a quotation mark opens a cell and none closes it".into()));
        }
        let mut rows = rows(&text, separator);
        if rows.is_empty() {
            return Err(format!("{file}: the file is empty"));
        }
        if let Some(row) = rows.iter().find(|row| row.extent() > MOST_INPUTS) {
            return Err(at(row.line, format!("the row has {} cells, and the limit is {MOST_INPUTS}", row.extent())));
        }
        let cells = || rows.iter().flat_map(|row| &row.cells);
        let (shown, mut notes) = (Decimal::of(cells()), Vec::new());
        let decimal = shown.unwrap_or(Decimal::Point);
        if decimal == Decimal::Comma {
            notes.push("numbers are read with a decimal comma".to_owned());
        } else if shown.is_none() && separator == ';' {
            // Where semicolons separate, a point often groups thousands.
            let unsure = cells().find(|cell| cell.contains('.') && cell.parse::<f64>().is_ok());
            notes.extend(unsure.map(|cell| format!("the point in {cell} is read as a decimal point, not as grouping")));
        }
        let sample = &rows[..rows.len().min(SAMPLE)];
        let top = top_row(sample, decimal);
        let (line, has_header) = (rows[top].line, !is_data(&rows[top], &rows[top + 1..], decimal));
        let names: Vec<String> = if has_header {
            notes.extend((top > 0).then(|| format!("the header is on line {line}; what stands above it is skipped")));
            rows[top].cells.iter().take(rows[top].extent()).map(String::from).collect()
        } else if top > 0 {
            let (above, cells) = (&rows[top - 1], rows[top].extent());
            let cause = format!("a header must name all {cells} columns of line {line}; this has {}", above.filled());
            return Err(at(above.line, cause));
        } else {
            notes.push(format!("line {line} is read as data, not as a header, so the columns are named 1, 2, ..."));
            (1..=rows[top].extent().max(usual_width(sample).0)).map(|number| number.to_string()).collect()
        };
        rows.drain(..top + usize::from(has_header));
        let positions = names.iter().enumerate().rev().map(|(column, name)| (fold(name), column)).collect();
        let table = Self { file: file.to_owned(), names, positions, has_header, rows, decimal, notes };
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

    /// The position of the column with this name, in any letter case.
    pub fn column(&self, name: &str) -> Result<usize> {
        let found = self.positions.get(&fold(name)).copied();
        found.ok_or_else(|| format!("{}: there is no column {name:?} among {}", self.file, super::list(&self.names)))
    }

    pub fn texts(&self, column: usize) -> impl Iterator<Item = &str> {
        self.rows.iter().map(move |row| &row.cells[column])
    }

    pub fn cells(&self, column: usize) -> impl Iterator<Item = Cell> {
        self.texts(column).map(|text| self.decimal.read(text))
    }

    /// A column of numbers, with `None` where one is missing. An error ends with `advice`.
    pub fn numbers(&self, column: usize, advice: &str) -> Result<Vec<Option<f64>>> {
        let example = if self.decimal == Decimal::Comma { "-1234,5" } else { "-1234.5" };
        let number = |(row, cell): (&Row, Cell)| {
            let cause = match cell {
                Cell::Number(number) => return Ok(Some(number)),
                Cell::Missing => return Ok(None),
                Cell::Garbled => format!("is not a plain, finite number like {example}, without grouping or a unit"),
                Cell::Word => "is not a number".to_owned(),
            };
            Err(self.fault(row.line, column, format!("{} {cause}{advice}", super::quote(&row.cells[column]))))
        };
        self.rows.iter().zip(self.cells(column)).map(number).collect()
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

/// The separator that gives most rows one width. Spaces separate only if nothing else does.
fn separator(text: &str, least_columns: usize) -> char {
    let lines: Vec<&str> = text.lines().filter(|line| !line.trim().is_empty()).take(SAMPLE).collect();
    let sample = lines.join("\n");
    let fit = |separator: char| usual_width(&rows(&without_padding(&sample, separator).0, separator)).1;
    let best = SEPARATORS.into_iter().max_by_key(|&separator| fit(separator)).expect("there are separators");
    if least_columns > 1 && fit(best) < 2 && fit(' ') > fit(best) { ' ' } else { best }
}

/// The commonest extent among rows of several cells, and how many have it.
fn usual_width(rows: &[Row]) -> (usize, usize) {
    let mut counts = BTreeMap::new();
    for row in rows.iter().filter(|row| row.extent() > 1) {
        *counts.entry(row.extent()).or_insert(0) += 1;
    }
    counts.into_iter().max_by_key(|&(_, count)| count).unwrap_or((1, 0))
}

/// Drops the spaces before each cell, behind which `csv` would not see a quotation mark. Also gives the line of a
/// quoted cell that never ends, which would swallow the rest of the file.
fn without_padding(text: &str, separator: char) -> (String, Option<usize>) {
    let mut tidy = String::with_capacity(text.len());
    let (mut line, mut open, mut at_start, mut just_closed) = (1, None, true, false);
    for c in text.chars() {
        if at_start && (c == ' ' || c == '\t' && separator != '\t') {
            continue;
        }
        let closes = c == '"' && open.is_some();
        if closes {
            open = None;
        } else if c == '"' && (at_start || just_closed) {
            open = Some(line);
        }
        (at_start, just_closed) = (open.is_none() && (c == separator || c == '\n'), closes);
        line += usize::from(c == '\n');
        tidy.push(c);
    }
    (tidy, open)
}

/// The rows that are not empty, with trimmed cells.
fn rows(text: &str, separator: char) -> Vec<Row> {
    let mut format = csv::ReaderBuilder::new();
    format.has_headers(false).flexible(true).trim(csv::Trim::All).delimiter(separator as u8);
    let row = |record: csv::Result<StringRecord>| {
        let cells = record.expect("text in memory parses, given that rows may differ in length");
        // A record's position is that of the blank lines before it.
        let start = cells.position().expect("a record that was read has a position");
        let blank = text.as_bytes()[start.byte() as usize..].iter().take_while(|&&byte| byte == b'\n').count();
        Row { line: start.line() as usize + blank, cells }
    };
    format.from_reader(text.as_bytes()).into_records().map(row).filter(|row| row.extent() > 0).collect()
}

/// The first row of the table proper, below any title.
fn top_row(rows: &[Row], decimal: Decimal) -> usize {
    let width = usual_width(rows).0;
    // A header may leave one column unnamed, as pandas does with its index.
    let spans = |row: &Row| row.extent() >= width && row.filled() + 1 >= width;
    let first = rows.iter().position(|row| spans(row) && row.filled() >= width.min(2));
    let first = first.or_else(|| rows.iter().position(|row| row.extent() >= width)).unwrap_or(0);
    // A title can be as wide as a narrow table, so a later row may be the header if no data comes before it. One odd
    // cell is more likely a stray word: the row needs two, or to be set off from the title.
    let candidates = (first + 1..rows.len()).take(1 + MOST_TITLE_CELLS / width);
    let mut words = candidates.take_while(|&i| !is_data(&rows[i], &rows[i + 1..], decimal));
    let is_header = |&i: &usize| {
        let set_off = rows[i].line > rows[i - 1].line + 1 || rows[i].extent() != rows[i - 1].extent();
        let heads = heads_of_numbers(&rows[i], &rows[i + 1..], decimal);
        let odd_cells = heads.len() + heads_of_categories(&rows[i], &rows[i + 1..], decimal);
        let names_numbers = !heads.is_empty() && heads.iter().all(|&cell| cell == Cell::Word);
        spans(&rows[i]) && names_numbers && (set_off || odd_cells > 1)
    };
    words.find(is_header).unwrap_or(first)
}

/// The cells of `row` that stand above columns of numbers.
fn heads_of_numbers(row: &Row, below: &[Row], decimal: Decimal) -> Vec<Cell> {
    let is_numeric = |column: usize| {
        mostly_numbers(below.iter().take(SAMPLE).filter_map(|row| row.cells.get(column)).map(|text| decimal.read(text)))
    };
    row.cells.iter().enumerate().filter(|&(column, _)| is_numeric(column)).map(|(_, text)| decimal.read(text)).collect()
}

/// How many words of `row` stand above a column of few values, and are none of those.
fn heads_of_categories(row: &Row, below: &[Row], decimal: Decimal) -> usize {
    let words = row.cells.iter().map(|text| (decimal.read(text) == Cell::Word).then(|| (fold(text), HashSet::new())));
    let mut columns: Vec<Option<(String, HashSet<String>)>> = words.collect();
    for other in below {
        for (column, text) in columns.iter_mut().zip(&other.cells) {
            column.iter_mut().for_each(|(_, values)| _ = values.insert(fold(text)));
        }
    }
    let is_foreign = |(word, values): &(String, HashSet<String>)| {
        let is_text = !mostly_numbers(values.iter().map(|value| decimal.read(value)));
        is_text && values.len() * 10 <= below.len() && !values.contains(word)
    };
    columns.into_iter().flatten().filter(is_foreign).count()
}

/// Whether `row` is like those below it, rather than their header.
fn is_data(row: &Row, below: &[Row], decimal: Decimal) -> bool {
    if below.is_empty() {
        return mostly_numbers(row.cells.iter().map(|text| decimal.read(text)));
    }
    // Names can be numbers too. Then they count up, or a column of categories is headed by none of them.
    let heads = heads_of_numbers(row, below, decimal);
    let counts_up = heads.len() > 2
        && heads.windows(2).all(|pair| matches!(pair, [Cell::Number(a), Cell::Number(b)] if *b == a + 1.0));
    heads.iter().any(|&cell| cell != Cell::Missing)
        && !heads.contains(&Cell::Word)
        && !counts_up
        && heads_of_categories(row, below, decimal) == 0
}
