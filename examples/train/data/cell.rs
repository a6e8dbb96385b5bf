//! What the text of one cell means.

use std::collections::HashMap;

use serde::{Deserialize, Serialize};
use unicode_normalization::UnicodeNormalization;

/// How other programs write a number that is missing.
const MISSING: [&str; 8] = ["", "na", "n/a", "#n/a", "nan", "null", "?", "-"];
/// Beyond this, a column's sum of squares could overflow.
const LARGEST: f64 = 1e100;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Cell {
    Missing,
    Number(f64),
    /// Meant as a number, but not one that can be read without a guess: `1,234`, `$5`, `12 kg`, `inf`.
    Garbled,
    Word,
}

impl Cell {
    /// With whichever decimal mark makes it a number.
    pub fn of(text: &str) -> Self {
        let with_comma = text.contains(',').then(|| Decimal::Comma.read(text));
        with_comma.filter(|cell| matches!(cell, Self::Number(_))).unwrap_or_else(|| Decimal::Point.read(text))
    }

    pub fn number(self) -> Option<f64> {
        if let Self::Number(number) = self { Some(number) } else { None }
    }
}

pub fn is_missing(text: &str) -> bool {
    MISSING.iter().any(|word| word.eq_ignore_ascii_case(text))
}

/// The character between a number's whole part and its fraction.
#[derive(Clone, Copy, PartialEq, clap::ValueEnum, Serialize, Deserialize)]
pub enum Decimal {
    Point,
    Comma,
}

impl Decimal {
    /// This mark, and the other one.
    fn marks(self) -> [char; 2] {
        if self == Self::Point { ['.', ','] } else { [',', '.'] }
    }

    /// The mark in a number such as `1,234`, where it could as well group thousands.
    pub fn doubtful(text: &str) -> Option<Self> {
        [Self::Point, Self::Comma].into_iter().find(|decimal| is_grouped(unsigned(text), &decimal.marks()[..1], 2))
    }

    /// The mark that most of these cells use beyond doubt.
    pub fn shown_by<'a>(cells: impl Iterator<Item = &'a str>) -> Option<Self> {
        let vote = |decimal: Self, text: &str| {
            let has_mark = text.contains(['.', ',']) && Self::doubtful(text).is_none();
            i64::from(has_mark && decimal.read_grouped(text).number().is_some())
        };
        let lead: i64 = cells.map(|text| vote(Self::Comma, text) - vote(Self::Point, text)).sum();
        (lead != 0).then_some(if lead > 0 { Self::Comma } else { Self::Point })
    }

    pub fn read(self, text: &str) -> Cell {
        let parsed = match self {
            Self::Point => text.parse().or_else(|_| text.replace('−', "-").parse::<f64>()).ok(),
            Self::Comma if text.contains('.') => None,
            Self::Comma => text.replace(',', ".").replace('−', "-").parse().ok(),
        };
        match parsed {
            Some(number) if number.abs() <= LARGEST => Cell::Number(number),
            _ if is_missing(text) => Cell::Missing,
            Some(_) => Cell::Garbled,
            None if is_decorated_number(text) => Cell::Garbled,
            None => Cell::Word,
        }
    }

    /// Whether `text` is a number whose thousands the other mark groups beyond doubt, as in `1,234.5`.
    pub fn shows_grouping(self, text: &str) -> bool {
        text.contains(self.marks()[1]) && Self::doubtful(text).is_none() && self.read_grouped(text).number().is_some()
    }

    /// Also reads thousands that are grouped by the other mark, by spaces or by apostrophes.
    pub fn read_grouped(self, text: &str) -> Cell {
        let [mark, other] = self.marks();
        let between = [other, ' ', '\u{a0}', '\u{202f}', '\'', '’'];
        let (whole, fraction) = text.split_at(text.find(mark).unwrap_or(text.len()));
        if is_grouped(unsigned(whole), &between, usize::MAX) {
            self.read(&(whole.replace(between, "") + fraction))
        } else {
            self.read(text)
        }
    }
}

fn unsigned(text: &str) -> &str {
    text.trim_start_matches(['-', '−', '+'])
}

/// Whether `text` is 2 to `most` groups of digits, as thousands are written.
fn is_grouped(text: &str, between: &[char], most: usize) -> bool {
    let digits = |group: &str| group.bytes().all(|byte| byte.is_ascii_digit());
    text.split_once(between).is_some_and(|(first, rest)| {
        let leads = (1..=3).contains(&first.len()) && digits(first) && !first.starts_with('0');
        leads && rest.splitn(most - 1, between).all(|group| group.len() == 3 && digits(group))
    })
}

/// What counts as the same category or class.
#[derive(Clone, Copy, PartialEq)]
pub enum Spelling {
    /// Texts that look the same.
    Exact,
    /// Also `Red` and `RED`, or `1` and `1.0`.
    Loose,
}

impl Spelling {
    /// What two spellings of one category have in common. `decimal` is the option, if it was given.
    pub fn key(self, text: &str, decimal: Option<Decimal>) -> String {
        match self {
            Self::Exact => single_spaced(text.nfc()),
            Self::Loose => as_number(decimal.unwrap_or(Decimal::Point), text).unwrap_or_else(|| fold(text)),
        }
    }

    /// The entry for `text`, which may come from a file with another decimal mark than the keys.
    pub fn find(self, text: &str, decimal: Option<Decimal>, keys: &HashMap<&str, usize>) -> Option<usize> {
        let get = |key: String| keys.get(&*key).copied();
        let with = |usual: Decimal| get(self.key(text, decimal.or(Some(usual))));
        let folded = (self == Self::Loose).then(|| fold(text));
        folded.and_then(get).or_else(|| with(Decimal::Point)).or_else(|| with(Decimal::Comma))
    }
}

fn as_number(decimal: Decimal, text: &str) -> Option<String> {
    // Longer codes would lose digits in an `f64`. Adding zero drops the sign of -0.
    decimal.read(text).number().filter(|number| number.abs() < 1e15).map(|number| (number + 0.0).to_string())
}

fn single_spaced(text: impl Iterator<Item = char>) -> String {
    String::from_iter(text).split_whitespace().collect::<Vec<_>>().join(" ")
}

/// Text without its letter case, its choice of spaces, and its choice among Unicode's ways to write one letter.
pub fn fold(text: &str) -> String {
    single_spaced(text.nfkc()).to_lowercase()
}

fn is_decorated_number(text: &str) -> bool {
    let amount = match text.rsplit_once(' ') {
        Some((amount, unit)) if unit.chars().all(char::is_alphabetic) => amount,
        _ => text,
    };
    let core = amount.trim_matches(|c: char| c.is_whitespace() || "$€£¥₹%()+-−'".contains(c));
    let is_date = matches!(core.split('.').collect::<Vec<_>>()[..], [_, month, _] if month.len() <= 2);
    !is_date
        && core.contains(char::is_numeric)
        && core.chars().all(|c| c.is_numeric() || c.is_whitespace() || ".,'’".contains(c))
}

/// Whether these are the cells of a column of numbers: at least half of those that say anything are meant as one.
pub fn mostly_numbers<'a>(texts: impl Iterator<Item = &'a str>) -> bool {
    let (mut numbers, mut words) = (0_usize, 0);
    for cell in texts.map(Cell::of) {
        numbers += usize::from(matches!(cell, Cell::Number(_) | Cell::Garbled));
        words += usize::from(cell == Cell::Word);
    }
    numbers > 0 && numbers >= words
}
