//! Text in columns.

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
