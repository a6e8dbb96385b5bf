//! Text in columns.

use std::cmp::Ordering;
use std::fmt;
use std::time::Duration;

/// Writes one row to a line. The first `right` columns are flush right, and the others flush left.
pub(super) fn write_table<const N: usize>(
    f: &mut fmt::Formatter<'_>,
    rows: &[[String; N]],
    right: usize,
) -> fmt::Result {
    // One long name should not push every row off the screen.
    const WIDEST: usize = 60;
    let widest = |column: usize| rows.iter().map(|row| row[column].chars().count()).max().unwrap_or(0).min(WIDEST);
    let widths: [usize; N] = std::array::from_fn(widest);
    for row in rows {
        let padded = row.iter().zip(widths).enumerate().map(|(column, (cell, width))| match column < right {
            true => format!("{cell:>width$}  "),
            false => format!("{cell:width$}  "),
        });
        writeln!(f, "{}", padded.collect::<String>().trim_end())?;
    }
    Ok(())
}

/// Writes a blank line and a table of the first rows: as many as the precision says, or else 12. Names come last.
pub(super) fn write_ranking<const N: usize>(
    f: &mut fmt::Formatter<'_>,
    headings: [&str; N],
    rows: impl ExactSizeIterator<Item = [String; N]>,
) -> fmt::Result {
    let shown = f.precision().unwrap_or(12);
    let rest = rows.len().saturating_sub(shown);
    writeln!(f)?;
    write_table(f, &Vec::from_iter([headings.map(String::from)].into_iter().chain(rows.take(shown))), N - 1)?;
    if rest == 0 { Ok(()) } else { writeln!(f, "and {rest} more") }
}

/// One time as a percentage of another.
pub(super) fn share(time: Duration, whole: Duration) -> String {
    format!("{:.1}%", 100.0 * time.div_duration_f64(whole.max(Duration::from_nanos(1))))
}

/// A number of bytes, in the unit that suits it.
pub(super) fn size(bytes: u64) -> String {
    match (bytes.max(1).ilog2() / 10).min(3) as usize {
        0 => format!("{bytes} B"),
        power => format!("{:.1} {}", bytes as f64 / f64::from(1 << (10 * power)), ["KiB", "MiB", "GiB"][power - 1]),
    }
}

/// A stable sort whose code is built once for all types of row.
pub(super) fn sorted<T>(rows: Vec<T>, compare: impl Fn(&T, &T) -> Ordering) -> Vec<T> {
    fn order(len: usize, compare: &dyn Fn(usize, usize) -> Ordering) -> Vec<usize> {
        let mut order = Vec::from_iter(0..len);
        order.sort_by(|&a, &b| compare(a, b));
        order
    }
    let order = order(rows.len(), &|a, b| compare(&rows[a], &rows[b]));
    let mut rows = Vec::from_iter(rows.into_iter().map(Some));
    order.iter().filter_map(|&position| rows[position].take()).collect()
}
