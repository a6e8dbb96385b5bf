//! Decides which row of a file, if any, names its columns.

use std::collections::HashSet;

use super::cell::{Cell, fold, mostly_numbers};
use super::rows::{Fault, Row, SAMPLE, usual_width};
use super::table::Answer;
use super::{FEW, date};

/// How far to look below a row that fills the table's width for a better header. Each try reads the whole sample.
const MOST_TITLE_CELLS: usize = 2000;
const ADVICE: &str = "pass --header yes if it names the columns, or --header no if it is an example";

/// The columns that a trained model needs.
pub struct Wanted<'a> {
    pub names: Vec<&'a str>,
    /// Whether the names are from a header, rather than 1, 2 and so on.
    pub named: bool,
}

/// A folded name, without the mark that NumPy puts before a header.
pub fn bare(name: &str) -> String {
    fold(name.strip_prefix("# ").unwrap_or(name))
}

/// The position of the header among rows, of which there is at least one.
pub fn find(
    rows: &[Row],
    separator: char,
    given: Option<Answer>,
    wanted: Option<&Wanted>,
) -> Result<Option<usize>, Fault> {
    if given == Some(Answer::No) {
        return Ok(None);
    }
    let sample = &rows[..rows.len().min(SAMPLE)];
    let top = top_row(sample);
    let doubt = || Err((rows[top].line, format!("this row could be a header or data; {ADVICE}")));
    match wanted {
        Some(Wanted { names, named: true }) => {
            let names: HashSet<String> = names.iter().map(|name| bare(name)).collect();
            let found = |row: &Row| HashSet::from_iter(row.cells.iter().map(bare)).intersection(&names).count();
            // A row with some of the names is a header too, so that the error can say which one it lacks.
            let has_some =
                rows[top].cells.iter().any(|text| Cell::of(text) == Cell::Word && names.contains(&bare(text)));
            let whole = sample.iter().position(|row| found(row) == names.len());
            Ok(whole.or((has_some || given.is_some()).then_some(top)))
        }
        Some(_) => {
            let counts = (1..).zip(&rows[top].cells).all(|(number, text)| text.parse() == Ok::<usize, _>(number));
            if given.is_none() && counts && rows[top].extent() > 2 { doubt() } else { Ok(given.map(|_| top)) }
        }
        None if top > 0 && has_row_names(&rows[top - 1..], separator) => Ok(Some(top - 1)),
        None => match (Signs::of(&rows[top], &rows[top + 1..]).verdict(), given) {
            (Some(Answer::No), _) if top > 0 => {
                let (above, line, cells) = (&rows[top - 1], rows[top].line, rows[top].extent());
                let cause =
                    format!("a header must name all {cells} columns of line {line}; this has {}", above.filled());
                Err((above.line, format!("{cause}; if it is an example, pass --header no")))
            }
            (Some(Answer::Yes), None) if is_second_header(&rows[top + 1..]) => {
                let advice = "delete the one above if that is a title, or pass --header yes if this is an example";
                Err((rows[top + 1].line, format!("this row looks like a header too; {advice}")))
            }
            (Some(Answer::Yes), _) | (_, Some(_)) => Ok(Some(top)),
            (Some(Answer::No), None) => Ok(None),
            (None, None) => doubt(),
        },
    }
}

/// Whether the first row is all words, none of which its column of few values has again.
fn is_second_header(rows: &[Row]) -> bool {
    rows.split_first().is_some_and(|(row, below)| {
        let signs = Signs::of(row, below);
        signs.foreign > 1 && signs.names + signs.numbers.len() + signs.familiar == 0
    })
}

/// Whether the rows below the first begin with a name for which the first has no cell, as R's `write.table` has it.
pub fn has_row_names(rows: &[Row], separator: char) -> bool {
    let (width, below) = (rows[0].cells.len() + 1, &rows[1..]);
    if !below.iter().all(|row| row.cells.len() == width) || below.iter().all(|row| row.extent() < width) {
        return false;
    }
    let names = || below.iter().map(|row| &row.cells[0]);
    let counts = (1..).zip(names()).all(|(number, text)| text.parse() == Ok::<usize, _>(number));
    // Unless they are quoted, a comma after them may be a decimal mark, and a few of them may differ by chance.
    let look_like_names = rows.iter().all(|row| row.starts_quoted)
        || separator != ',' && (counts || below.len() > FEW && !mostly_numbers(names()));
    look_like_names && names().collect::<HashSet<_>>().len() == below.len()
}

/// The first row of the table proper, below any title.
fn top_row(rows: &[Row]) -> usize {
    let width = usual_width(rows).0;
    // A header may leave one column unnamed, as pandas does with its index.
    let spans = |row: &Row| row.extent() >= width && row.filled() + 1 >= width;
    let first = rows.iter().position(|row| spans(row) && row.filled() >= width.min(2));
    let first = first.or_else(|| rows.iter().position(|row| row.extent() >= width)).unwrap_or(0);
    // A title can be as wide as a narrow table, so a later row may be the header if no data comes before it. One odd
    // cell is more likely a stray word: the row needs two, or to be set off from the title.
    let candidates = (first + 1..rows.len()).take(1 + MOST_TITLE_CELLS / width);
    let signs = candidates.map(|i| (i, Signs::of(&rows[i], &rows[i + 1..])));
    let is_header = |&(i, ref signs): &(usize, Signs)| {
        let set_off = rows[i].line > rows[i - 1].line + 1 || rows[i].extent() != rows[i - 1].extent();
        let only_names = signs.names > 0 && signs.numbers.is_empty() && signs.familiar == 0;
        spans(&rows[i]) && only_names && (set_off || signs.names + signs.foreign > 1)
    };
    signs.take_while(|(_, signs)| signs.verdict() != Some(Answer::No)).find(is_header).map_or(first, |(i, _)| i)
}

/// How the cells of a row compare with the columns below them.
#[derive(Default)]
struct Signs {
    /// Words above numbers or dates.
    names: usize,
    /// Numbers above numbers.
    numbers: Vec<f64>,
    /// How many of those are whole, above mostly fractions.
    whole_above_fractions: usize,
    /// Words that occur again in their column, and dates above dates.
    familiar: usize,
    /// Words that do not, although their column has few values.
    foreign: usize,
}

impl Signs {
    fn of(row: &Row, below: &[Row]) -> Self {
        let mut signs = Self::default();
        for (column, text) in row.cells.iter().enumerate().filter(|(_, text)| Cell::of(text) != Cell::Missing) {
            let others = || below.iter().map_while(|other| Some((other, other.cells.get(column)?)));
            let sample = || below.iter().take(SAMPLE).filter_map(|other| other.cells.get(column));
            let (cell, len) = (Cell::of(text), sample().count());
            if mostly_numbers(sample()) && cell != Cell::Word {
                let is_fraction = |text: &str| Cell::of(text).number().is_some_and(|number| number.fract() != 0.0);
                let fractions = sample().filter(|text| is_fraction(text)).count();
                signs.numbers.push(cell.number().unwrap_or(f64::NAN));
                signs.whole_above_fractions += usize::from(!is_fraction(text) && fractions * 2 > len);
            } else if mostly_numbers(sample()) {
                signs.names += 1;
            } else if date::mostly_dates(sample()) {
                *if date::is_date(text) { &mut signs.familiar } else { &mut signs.names } += 1;
            } else if others().any(|(other, theirs)| theirs.eq_ignore_ascii_case(text) && other.cells != row.cells) {
                signs.familiar += 1;
            } else if len > 0 && sample().collect::<HashSet<_>>().len() * 5 <= len {
                signs.foreign += 1;
            }
        }
        signs
    }

    /// Whether the row is a header, unless there are signs of both.
    fn verdict(&self) -> Option<Answer> {
        let Self { names, ref numbers, familiar, foreign, .. } = *self;
        // Names can be numbers too, such as years or wavelengths. Then they are in order, and often evenly spaced.
        let steps = Vec::from_iter(numbers.windows(2).map(|pair| pair[1] - pair[0]));
        let in_order = steps.iter().all(|&step| step > 0.0) || steps.iter().all(|&step| step < 0.0);
        let series = !steps.is_empty() && steps.iter().all(|&step| step > 0.0 && step == steps[0]);
        let unlike_data = series && self.whole_above_fractions * 2 > numbers.len();
        if names > 0 {
            (numbers.is_empty() || familiar == 0 && in_order).then_some(Answer::Yes)
        } else if familiar > 0 {
            (foreign == 0 || !numbers.is_empty() && !unlike_data).then_some(Answer::No)
        } else if numbers.is_empty() || unlike_data && (foreign > 0 || numbers.starts_with(&[0.0, 1.0, 2.0])) {
            Some(Answer::Yes)
        } else {
            (foreign == 0 && !(series && numbers.len() > 2)).then_some(Answer::No)
        }
    }
}
