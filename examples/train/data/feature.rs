//! How one column of a table becomes inputs of the network.

use std::cmp::Reverse;
use std::collections::HashMap;

use serde::{Deserialize, Serialize};

use super::cell::{Cell, Decimal, Spelling, fold, is_missing, mostly_numbers};
use super::date::{self, Order};
use super::table::Table;
use super::{FEW, Scale, count, distinct, quote, round};
use crate::Result;

/// A column's rarer categories share the input of all zeros.
const MOST_CATEGORIES: usize = 256;

#[derive(Clone, Serialize, Deserialize)]
pub struct Column {
    pub name: String,
    pub feature: Feature,
}

#[derive(Clone, Serialize, Deserialize)]
pub enum Feature {
    /// A missing number becomes the mean. If `flagged`, a second input says where that happened.
    Number {
        scale: Scale,
        flagged: bool,
        /// For a column of dates, the orders that fit it.
        #[serde(default, skip_serializing_if = "Vec::is_empty")]
        dates: Vec<Order>,
    },
    /// One input for each, in any spelling.
    Categories(Vec<String>),
    /// One input for each, as it is written.
    Texts(Vec<String>),
    Target,
    Unused,
}

/// What a column holds.
pub enum Values<'a> {
    /// NaN where one is missing.
    Numbers(Vec<f64>),
    Texts(Texts<'a>),
}

pub struct Texts<'a> {
    /// The distinct texts.
    pub written: Vec<&'a str>,
    /// Which of those each row has.
    pub codes: Vec<usize>,
    decimal: Option<Decimal>,
}

impl<'a> Texts<'a> {
    pub fn of(table: &'a Table, column: usize) -> Self {
        let (written, codes) = distinct(table.texts(column));
        Self { written, codes, decimal: table.format.decimal }
    }

    /// The distinct keys, and which of those each row has.
    pub fn keys(&self, spelling: Spelling) -> (Vec<String>, Vec<usize>) {
        let (keys, merged) = distinct(self.written.iter().map(|text| spelling.key(text, self.decimal)));
        (keys, self.codes.iter().map(|&code| merged[code]).collect())
    }

    /// Refuses two texts that may or may not mean the same, such as `AA` and `Aa`, or `3.1` and `3.10`.
    pub fn check_spellings(&self, table: &Table, column: usize) -> Result<()> {
        let mut firsts = HashMap::new();
        for (code, &text) in self.written.iter().enumerate() {
            let first = *firsts.entry(Spelling::Loose.key(text, self.decimal)).or_insert(text);
            if first != text && Spelling::Exact.key(first, None) != Spelling::Exact.key(text, None) {
                let (row, name) = (self.codes.iter().position(|&of_row| of_row == code), &table.names[column]);
                let advice = format!("pass --merge {name:?} if they mean the same, or --text {name:?} if they differ");
                let cause = format!("{} may be another spelling of {}; {advice}", quote(text), quote(first));
                return Err(table.fault(table.rows[row.expect("a row has the text")].line, column, cause));
            }
        }
        Ok(())
    }
}

impl Column {
    /// How many of the network's inputs it fills.
    pub fn width(&self) -> usize {
        match &self.feature {
            Feature::Number { flagged, .. } => 1 + usize::from(*flagged),
            Feature::Categories(categories) | Feature::Texts(categories) => categories.len(),
            Feature::Target | Feature::Unused => 0,
        }
    }

    /// For each row, the input that it sets among the column's own, and to what.
    pub fn encode(&self, values: &Values, notes: &mut Vec<String>) -> Vec<(usize, f32)> {
        let mut note = |cells: usize, noun: &str, treatment: &str| {
            notes.extend((cells > 0).then(|| format!("{:?} has {}, {treatment}", self.name, count(cells, noun))));
        };
        match (&self.feature, values) {
            (Feature::Number { scale, flagged, dates }, Values::Numbers(numbers)) => {
                let mean = if dates.is_empty() { format!(", {}", round(scale.mean)) } else { String::new() };
                let empty = numbers.iter().filter(|number| number.is_nan()).count();
                note(empty, "empty cell", &format!("filled with the training mean{mean}"));
                let gap = if *flagged { (1, 1.0) } else { (0, 0.0) };
                numbers.iter().map(|&number| if number.is_nan() { gap } else { (0, scale.apply(number)) }).collect()
            }
            (feature, Values::Texts(Texts { written, codes, decimal })) => {
                let offsets = feature.offsets(written, *decimal);
                let empty = codes.iter().filter(|&&code| written[code].is_empty()).count();
                let unknown =
                    codes.iter().filter(|&&code| offsets[code].is_none() && !written[code].is_empty()).count();
                note(empty, "empty cell", "taken as none of its categories");
                note(unknown, "unfamiliar value", "taken as none of its categories");
                codes.iter().map(|&code| offsets[code].map_or((0, 0.0), |offset| (offset, 1.0))).collect()
            }
            _ => unreachable!("a feature reads values of its own kind"),
        }
    }
}

impl Feature {
    /// Numbers, with their scale still to be learnt. They are dates if there are orders.
    pub fn number(dates: &[Order]) -> Self {
        Self::Number { scale: Scale { mean: 0.0, deviation: 1.0 }, flagged: false, dates: dates.to_vec() }
    }

    /// The kind of a column about which no option says anything, or the reason not to use it.
    pub fn choose(table: &Table, column: usize) -> std::result::Result<Self, String> {
        let (name, texts) = (&table.names[column], table.texts(column));
        if texts.clone().all(is_missing) {
            Err("it is empty in every row".into())
        } else if mostly_numbers(texts.clone()) {
            let reason = format!("it numbers or identifies the rows (--number {name:?} uses it all the same)");
            if is_identifier(name, texts, table.format.decimal) { Err(reason) } else { Ok(Self::number(&[])) }
        } else if date::mostly_dates(texts.clone()) {
            Ok(Self::number(&Order::ALL))
        } else {
            let (written, codes) = distinct(texts.filter(|text| !text.is_empty()));
            let reason = format!("its texts hardly repeat, like names (--text {name:?} uses it all the same)");
            let hardly_repeat = written.len() > FEW && written.len() * 2 > codes.len();
            if hardly_repeat { Err(reason) } else { Ok(Self::Categories(Vec::new())) }
        }
    }

    pub fn is_input(&self) -> bool {
        !matches!(self, Self::Target | Self::Unused)
    }

    pub fn has_decimal_mark(&self) -> bool {
        matches!(self, Self::Number { dates, .. } if dates.is_empty())
    }

    pub fn categories(&self) -> &[String] {
        if let Self::Categories(categories) | Self::Texts(categories) = self { categories } else { &[] }
    }

    fn spelling(&self) -> Spelling {
        if matches!(self, Self::Texts(_)) { Spelling::Exact } else { Spelling::Loose }
    }

    /// The position of each text among the categories.
    pub fn offsets(&self, texts: &[&str], decimal: Option<Decimal>) -> Vec<Option<usize>> {
        let keys = self.categories().iter().map(String::as_str).zip(0..).collect();
        texts.iter().map(|text| self.spelling().find(text, decimal, &keys)).collect()
    }

    /// Reads a column as this kind, and keeps the orders that fit its dates. An error about a cell ends with `advice`.
    pub fn read<'a>(&mut self, table: &'a Table, column: usize, advice: &str) -> Result<Values<'a>> {
        match self {
            Self::Number { dates, .. } if dates.is_empty() => table.numbers(column, advice).map(Values::Numbers),
            Self::Number { dates, .. } => {
                let days;
                (days, *dates) = date::column(table, column, dates, advice)?;
                Ok(Values::Numbers(days))
            }
            _ => Ok(Values::Texts(Texts::of(table, column))),
        }
    }

    /// Numbers the distinct values from 0, and gives the number of each row's.
    pub fn codes(&self, values: &Values) -> Vec<usize> {
        match values {
            Values::Numbers(numbers) => distinct(numbers.iter().map(|number| (number + 0.0).to_bits())).1,
            Values::Texts(texts) => texts.keys(self.spelling()).1,
        }
    }

    /// Learns the scale or the categories from the rows `train`.
    pub fn learn(&mut self, values: &Values, train: &[usize]) {
        let spelling = self.spelling();
        match (self, values) {
            (Self::Number { scale, flagged, .. }, Values::Numbers(numbers)) => {
                *scale = Scale::of(train.iter().map(|&row| numbers[row]).filter(|number| !number.is_nan()));
                *flagged = train.iter().any(|&row| numbers[row].is_nan());
            }
            (Self::Categories(categories) | Self::Texts(categories), Values::Texts(texts)) => {
                let (keys, codes) = texts.keys(spelling);
                let mut sizes = vec![0_usize; keys.len()];
                train.iter().for_each(|&row| sizes[codes[row]] += 1);
                let mut ranked = Vec::from_iter(sizes.into_iter().map(Reverse).zip(keys));
                ranked.retain(|(size, key)| size.0 > 0 && !key.is_empty());
                ranked.sort();
                *categories = ranked.into_iter().take(MOST_CATEGORIES).map(|(_, key)| key).collect();
            }
            _ => unreachable!("a feature reads values of its own kind"),
        }
    }
}

/// Whether a column of numbers counts the rows, in any order and with a few left out, or is named as an identifier.
fn is_identifier<'a>(name: &str, texts: impl Iterator<Item = &'a str>, decimal: Option<Decimal>) -> bool {
    let cell = |text| decimal.map_or_else(|| Cell::of(text), |decimal| decimal.read_grouped(text));
    let whole = |text| cell(text).number().filter(|number| number.fract() == 0.0);
    let Some(mut numbers) = texts.filter(|text| !is_missing(text)).map(whole).collect::<Option<Vec<_>>>() else {
        return false;
    };
    let (rows, counts_up) = (numbers.len(), numbers.windows(2).all(|pair| pair[1] == pair[0] + 1.0));
    numbers.sort_by(f64::total_cmp);
    numbers.dedup();
    let (all_differ, span) = (numbers.len() == rows, numbers[numbers.len() - 1] - numbers[0]);

    let folded = fold(name);
    let has_word = |words: &[&str]| folded.split(|c: char| !c.is_alphanumeric()).any(|word| words.contains(&word));
    if has_word(&["id", "unnamed"]) || folded == "index" || name.ends_with("Id") {
        return all_differ || numbers.len() > FEW;
    }
    // Time counts up too, and is a quantity.
    let is_time = has_word(&["year", "month", "week", "day", "date", "hour", "time"]);
    !is_time && (counts_up && rows > 2 || all_differ && rows > FEW && span < 2.0 * rows as f64)
}
