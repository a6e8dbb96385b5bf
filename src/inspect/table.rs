//! Text in columns.

use std::cmp::Ordering;
use std::fmt;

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
