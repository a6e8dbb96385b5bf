//! Dates and times, as days since 1970.

use chrono::{Datelike, FixedOffset, NaiveDate, NaiveTime};
use serde::{Deserialize, Serialize};

use super::cell::is_missing;
use super::table::Table;
use super::{FEW, quote};
use crate::Result;

/// The forms that mean the same everywhere.
const PLAIN: [&str; 8] =
    ["%Y-%m-%d", "%Y/%m/%d", "%Y.%m.%d", "%d.%m.%Y", "%d %B %Y", "%d-%B-%Y", "%d-%B-%y", "%B %d, %Y"];
const TIMES: [&str; 4] = ["%I:%M:%S %p", "%I:%M %p", "%H:%M:%S%.f", "%H:%M"];

/// The order of day, month and year.
#[derive(Clone, Copy, Debug, PartialEq, clap::ValueEnum, Serialize, Deserialize)]
pub enum Order {
    Dmy,
    Mdy,
    Ymd,
}

impl Order {
    pub const ALL: [Self; 3] = [Self::Dmy, Self::Mdy, Self::Ymd];

    fn read(self, text: &str) -> Option<f64> {
        if !(6..=40).contains(&text.len()) || !text.contains(|c: char| c.is_ascii_digit()) {
            return None;
        }
        let forms: &[&str] = match self {
            Self::Dmy => &["%d/%m/%Y", "%d-%m-%Y", "%d/%m/%y"],
            Self::Mdy => &["%m/%d/%Y", "%m-%d-%Y", "%m/%d/%y"],
            Self::Ymd => &["%y/%m/%d"],
        };
        let read = |text: &str, form: &str| {
            let (date, time) = NaiveDate::parse_and_remainder(text, form).ok()?;
            let seconds = date.and_time(NaiveTime::MIN).and_utc().timestamp() as f64 + seconds_into_day(time)?;
            (1000..=9999).contains(&date.year()).then_some(seconds / 86_400.0)
        };
        let month = || read(&format!("{text}-01"), PLAIN[0]).filter(|_| text.len() == "2024-01".len());
        PLAIN.iter().chain(forms).find_map(|form| read(text, form)).or_else(month)
    }
}

/// Reads what follows a date. A time without a zone is taken as UTC.
fn seconds_into_day(text: &str) -> Option<f64> {
    if text.is_empty() {
        return Some(0.0);
    }
    let text = text.strip_prefix(['T', ' '])?;
    let (time, zone) = TIMES.iter().find_map(|form| NaiveTime::parse_and_remainder(text, form).ok())?;
    let offset = match zone.trim() {
        "" | "Z" | "UTC" => 0,
        hours if hours.len() == "+01".len() => format!("{hours}00").parse::<FixedOffset>().ok()?.local_minus_utc(),
        zone => zone.parse::<FixedOffset>().ok()?.local_minus_utc(),
    };
    Some((time - NaiveTime::MIN).as_seconds_f64() - f64::from(offset))
}

pub fn is_date(text: &str) -> bool {
    Order::ALL.iter().any(|order| order.read(text).is_some())
}

/// Whether most of the first few texts that say anything are dates.
pub fn mostly_dates<'a>(texts: impl Iterator<Item = &'a str>) -> bool {
    let sample = Vec::from_iter(texts.filter(|text| !is_missing(text)).take(FEW));
    sample.iter().filter(|text| is_date(text)).count() * 2 > sample.len()
}

/// A column of dates, with NaN where one is missing, and the orders that give those. Where several orders fit the
/// column, the `likely` ones go first. An error about a cell ends with `advice`.
pub fn column(table: &Table, column: usize, likely: &[Order], advice: &str) -> Result<(Vec<f64>, Vec<Order>)> {
    let days = |order: Order| {
        let day = |(row, text)| if is_missing(text) { Ok(f64::NAN) } else { order.read(text).ok_or(row) };
        table.texts(column).enumerate().map(day).collect::<std::result::Result<Vec<f64>, usize>>()
    };
    let fault = |row: usize, cause: String| {
        let row = &table.rows[row];
        Err(table.fault(row.line, column, format!("{} {cause}", quote(&row.cells[column]))))
    };
    let (mut fits, mut furthest) = (Vec::new(), 0);
    for order in Order::ALL.into_iter().filter(|&order| table.format.dates.is_none_or(|given| given == order)) {
        match days(order) {
            Ok(days) => fits.push((order, days)),
            Err(row) => furthest = furthest.max(row),
        }
    }
    if fits.iter().any(|(order, _)| likely.contains(order)) {
        fits.retain(|(order, _)| likely.contains(order));
    }
    let orders = Vec::from_iter(fits.iter().map(|(order, _)| *order));
    let Some((_, days)) = fits.pop() else { return fault(furthest, format!("is not a date like the others{advice}")) };
    let differs = |&row: &usize| fits.iter().any(|(_, other)| other[row].to_bits() != days[row].to_bits());
    if let Some(row) = (0..days.len()).find(differs) {
        let options = Vec::from_iter(orders.iter().map(|order| format!("--dates {order:?}").to_lowercase()));
        return fault(
            row,
            format!("could have its day, month and year in several orders; pass {}", options.join(" or ")),
        );
    }
    Ok((days, orders))
}
