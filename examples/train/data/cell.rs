//! What the text of one cell means.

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

/// The character between a number's whole part and its fraction.
#[derive(Clone, Copy, PartialEq)]
pub enum Decimal {
    Point,
    Comma,
}

impl Decimal {
    /// The mark that most of these cells use. One that could as well group thousands, as in `1,234`, has no vote.
    pub fn of<'a>(cells: impl Iterator<Item = &'a str>) -> Option<Self> {
        let digits = |text: &str| !text.is_empty() && text.bytes().all(|byte| byte.is_ascii_digit());
        let votes = |cell: &str, mark: char| {
            cell.trim_start_matches(['-', '−', '+']).split_once(mark).is_some_and(|(whole, fraction)| {
                digits(whole) && digits(fraction) && (fraction.len() != 3 || whole.len() > 3 || whole == "0")
            })
        };
        let lead: i64 = cells.map(|cell| i64::from(votes(cell, ',')) - i64::from(votes(cell, '.'))).sum();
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
            _ if MISSING.iter().any(|word| word.eq_ignore_ascii_case(text)) => Cell::Missing,
            Some(_) => Cell::Garbled,
            None if is_decorated_number(text) => Cell::Garbled,
            None => Cell::Word,
        }
    }

    /// What two spellings of one category have in common: `Red` and `RED`, or `1` and `1.0`.
    pub fn category(self, text: &str) -> String {
        match self.read(text) {
            // Longer codes would lose digits in an `f64`. Adding zero drops the sign of -0.
            Cell::Number(number) if number.abs() < 1e15 => (number + 0.0).to_string(),
            _ => fold(text),
        }
    }
}

/// Text without its letter case, its choice of spaces, and its choice among Unicode's ways to write one letter.
pub fn fold(text: &str) -> String {
    String::from_iter(text.nfkc()).split_whitespace().collect::<Vec<_>>().join(" ").to_lowercase()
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
pub fn mostly_numbers(cells: impl Iterator<Item = Cell>) -> bool {
    let (mut numbers, mut words) = (0_usize, 0);
    for cell in cells {
        numbers += usize::from(matches!(cell, Cell::Number(_) | Cell::Garbled));
        words += usize::from(cell == Cell::Word);
    }
    numbers > 0 && numbers >= words
}
