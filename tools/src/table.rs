//! Tables as plain text.

use std::fmt::Write;

use ratatui::text::Span;

/// The columns that each of `titles` needs on a terminal.
pub fn widths(titles: &[&str], rows: &[Vec<String>]) -> Vec<usize> {
    let width = |column: usize| rows.iter().map(|row| Span::raw(&row[column]).width()).max().unwrap_or(0);
    titles.iter().enumerate().map(|(column, title)| width(column).max(title.len())).collect()
}

/// Writes the titles and the rows in columns, unless there are no rows.
pub fn write(out: &mut String, indent: usize, titles: &[&str], rows: &[Vec<String>]) {
    let (widths, titles) = (widths(titles, rows), titles.iter().map(|title| title.to_uppercase()).collect());
    for row in [&titles].into_iter().chain(rows).filter(|_| !rows.is_empty()) {
        let cells = row
            .iter()
            .zip(&widths)
            .map(|(cell, width)| cell.clone() + &" ".repeat(width + 2 - Span::raw(cell).width()));
        writeln!(out, "{:indent$}{}", "", cells.collect::<String>().trim_end()).ok();
    }
}
