//! Splits the text of a CSV file into rows of cells.

use std::collections::BTreeMap;

use csv::StringRecord;

use super::cell::fold;
use super::table::Answer;

/// In rising order of preference, where two fit equally well: commas also occur inside numbers.
const SEPARATORS: [char; 4] = [',', '|', ';', '\t'];
/// How many rows are looked at to find the separator and the header.
pub const SAMPLE: usize = 200;

/// A line, and what is wrong with it.
pub type Fault = (usize, String);

pub struct Row {
    pub line: usize,
    pub cells: StringRecord,
    pub starts_quoted: bool,
}

impl Row {
    /// The number of cells, not counting empty ones at the end.
    pub fn extent(&self) -> usize {
        self.cells.len() - self.cells.iter().rev().take_while(|cell| cell.is_empty()).count()
    }

    pub fn filled(&self) -> usize {
        self.cells.iter().filter(|cell| !cell.is_empty()).count()
    }
}

pub struct Sheet {
    pub separator: char,
    /// The rows that are not empty, with trimmed cells.
    pub rows: Vec<Row>,
    /// The line of each empty row, and whether it has a separator.
    pub gaps: Vec<(usize, bool)>,
}

impl Sheet {
    /// Splits text whose lines end in `\n`. If only one column is wanted, `lone_name` is its name.
    pub fn split(text: &str, quotes: Option<Answer>, lone_name: Option<&str>) -> Result<Self, Fault> {
        let quoting = quotes != Some(Answer::No);
        let separator = separator(text, quoting, lone_name);
        let (text, found) = without_padding(text, separator, quoting);
        let advice = "if quotation marks are ordinary characters in this file, pass --quotes no";
        if let Some(line) = found.unclosed {
            return Err((line, format!("a quotation mark opens a cell and none closes it; {advice}")));
        }
        let doubtful = found.ends_early.or(found.spans_lines.filter(|&line| lines_are_rows(&text, separator, line)));
        if let Some(line) = doubtful.filter(|_| quotes.is_none()) {
            let cause = "a quotation mark opens a cell that takes in the next lines, which may be rows";
            return Err((line, format!("{cause}; {advice}, or else --quotes yes")));
        }
        Ok(Self::of(&text, separator, quoting))
    }

    fn of(text: &str, separator: char, quoting: bool) -> Self {
        let mut format = csv::ReaderBuilder::new();
        format.has_headers(false).flexible(true).trim(csv::Trim::All).delimiter(separator as u8).quoting(quoting);
        let (mut rows, mut gaps) = (Vec::new(), Vec::new());
        for record in format.from_reader(text.as_bytes()).into_records() {
            let cells = record.expect("text in memory parses, given that rows may differ in length");
            // A record's position is that of the blank lines before it.
            let start = cells.position().expect("a record that was read has a position");
            let (above, rest) = (start.line() as usize, &text.as_bytes()[start.byte() as usize..]);
            let blank = rest.iter().take_while(|&&byte| byte == b'\n').count();
            gaps.extend((above..above + blank).map(|line| (line, false)));
            let row = Row { line: above + blank, cells, starts_quoted: rest[blank..].starts_with(b"\"") };
            if row.extent() > 0 { rows.push(row) } else { gaps.push((row.line, row.cells.len() > 1)) }
        }
        Self { separator, rows, gaps }
    }

    /// Drops the `# ` comments at the top, except those with a cell for each column: NumPy writes a header that way.
    /// Gives the last line that was dropped.
    pub fn skip_comments(&mut self) -> Option<usize> {
        let is_comment = |row: &Row| &row.cells[0] == "#" || row.cells[0].starts_with("# ");
        let comments = self.rows.iter().position(|row| !is_comment(row))?;
        let below = &self.rows[comments..self.rows.len().min(comments + SAMPLE)];
        let (cells, extent) = (below[0].cells.len(), usual_width(below).0);
        let (mut kept, mut skipped) = (Vec::new(), None);
        for mut row in self.rows.drain(..comments) {
            if self.separator == ' ' && row.extent() == extent + 1 {
                row.cells = row.cells.iter().skip(1).collect();
            }
            if row.cells.len() == cells || row.extent() == extent { kept.push(row) } else { skipped = Some(row.line) }
        }
        self.rows.splice(..0, kept);
        skipped
    }
}

/// The separator that gives most rows one width. Spaces separate only if nothing else does, or between quoted names.
fn separator(text: &str, quoting: bool, lone_name: Option<&str>) -> char {
    let lines = text.lines().filter(|line| !line.trim().is_empty());
    let sample = Vec::from_iter(lines.clone().skip_while(|line| line.starts_with("# ")).take(SAMPLE)).join("\n");
    let fit = |separator: char| {
        usual_width(&Sheet::of(&without_padding(&sample, separator, quoting).0, separator, quoting).rows).1
    };
    let best = SEPARATORS.into_iter().max_by_key(|&separator| fit(separator)).expect("there are separators");
    let first = lines.clone().next().unwrap_or("");
    // A lone column may hold spaces.
    let is_one_of_several = |name: &str| {
        first.contains(' ') && first.split(' ').any(|word| fold(word.trim_matches('"')) == fold(name)) && fit(' ') > 1
    };
    let has_quoted_names = first.starts_with('"') && first.contains("\" \"");
    let spaced = if has_quoted_names { fit(' ') >= fit(best) } else { fit(best) < 2 && fit(' ') > fit(best) };
    if spaced && lone_name.is_none_or(is_one_of_several) { ' ' } else { best }
}

/// The commonest extent among rows of several cells, and how many have it.
pub fn usual_width(rows: &[Row]) -> (usize, usize) {
    let mut counts = BTreeMap::new();
    for row in rows.iter().filter(|row| row.extent() > 1) {
        *counts.entry(row.extent()).or_insert(0) += 1;
    }
    counts.into_iter().max_by_key(|&(_, count)| count).unwrap_or((1, 0))
}

/// The first lines on which quoted cells of each kind begin.
#[derive(Default)]
struct Quoted {
    unclosed: Option<usize>,
    spans_lines: Option<usize>,
    /// It spans lines, and its closing mark is in the middle of a cell.
    ends_early: Option<usize>,
}

/// Drops the spaces before each cell, behind which `csv` would not see a quotation mark. Also finds the quoted cells
/// that may swallow rows.
fn without_padding(text: &str, separator: char, quoting: bool) -> (String, Quoted) {
    let (mut tidy, mut found) = (String::with_capacity(text.len()), Quoted::default());
    let is_padding = |c: char| c == ' ' || c == '\t' && separator != '\t';
    let (mut line, mut opened, mut open, mut at_start, mut just_closed) = (1, 0, false, true, false);
    for (i, c) in text.char_indices() {
        if at_start && is_padding(c) {
            continue;
        }
        let closes = c == '"' && open;
        if closes && opened < line {
            let next = text[i + 1..].chars().find(|&c| c == separator || !is_padding(c));
            found.spans_lines.get_or_insert(opened);
            if next.is_some_and(|c| ![separator, '\n', '"'].contains(&c)) {
                found.ends_early.get_or_insert(opened);
            }
        }
        if c == '"' && quoting {
            open = !open && (at_start || just_closed);
            opened = if at_start { line } else { opened };
        }
        (at_start, just_closed) = (!open && (c == separator || c == '\n'), closes);
        line += usize::from(c == '\n');
        tidy.push(c);
    }
    (tidy, Quoted { unclosed: open.then_some(opened), ..found })
}

/// Whether, from the line before `line` on, the text is also a table if quotation marks mean nothing.
fn lines_are_rows(text: &str, separator: char, line: usize) -> bool {
    let lines = text.lines().skip(line.saturating_sub(2)).filter(|line| !line.is_empty());
    let mut counts = lines.map(|line| line.matches(separator).count());
    counts.next().is_some_and(|first| first > 0 && counts.all(|count| count == first))
}
