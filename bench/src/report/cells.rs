//! Figures as text, and tables as Markdown.

use std::fmt;

use super::sheet::Rounds;

/// A figure is missing if its run failed in every round.
pub type Figure = Option<f64>;

const FAILED: &str = "failed";

pub fn ratio(figure: Figure, base: Figure) -> Figure {
    Some(figure? / base?).filter(|ratio| ratio.is_finite())
}

#[derive(Clone, Copy)]
pub enum Unit {
    Count,
    Micros,
    Millis,
    Bytes,
    /// A ratio, shown as a multiple.
    Times,
    /// A ratio, shown as a percentage.
    Share,
    Percent,
}

impl Unit {
    /// The figure to three digits.
    pub fn show(self, figure: Figure) -> String {
        let Some(value) = figure else { return FAILED.to_owned() };
        let (value, suffixes): (f64, &[&str]) = match self {
            Self::Count => (value, &["", " k", " M", " G"]),
            Self::Micros => (value, &[" µs", " ms", " s"]),
            Self::Millis => (value * 1e3, &[" µs", " ms", " s"]),
            Self::Bytes => (value, &[" B", " kB", " MB", " GB"]),
            Self::Times => (value, &["×"]),
            Self::Share => (value * 100.0, &["%"]),
            Self::Percent => (value, &["%"]),
        };
        let (mut value, mut suffix) = (value, 0);
        while three_digits(value) >= 1000.0 && suffix + 1 < suffixes.len() {
            value /= 1000.0;
            suffix += 1;
        }
        format!("{}{}", three_digits(value), suffixes[suffix])
    }

    pub fn at_least(self, figure: Figure, bound: f64) -> String {
        verdict(&format!("≥ {}", self.show(Some(bound))), figure.map(|value| value >= bound))
    }

    pub fn at_most(self, figure: Figure, bound: f64) -> String {
        verdict(&format!("≤ {}", self.show(Some(bound))), figure.map(|value| value <= bound))
    }
}

fn three_digits(value: f64) -> f64 {
    format!("{value:.2e}").parse().expect("a number reads back")
}

/// A target, and whether it was met. One that could not be measured was not.
pub fn verdict(target: &str, met: Option<bool>) -> String {
    format!("{target}: {}", if met == Some(true) { "met" } else { "**missed**" })
}

/// The median of a rate, and half of its range.
pub fn rate(rounds: &Rounds, field: &str) -> String {
    match rounds.spread(field) {
        Some(spread) => format!("{} ±{:.0}%", Unit::Count.show(Some(spread.median)), spread.percent()),
        None => FAILED.to_owned(),
    }
}

/// The medians of p50 and of p99.
pub fn latency(rounds: &Rounds) -> String {
    format!("{} / {}", Unit::Micros.show(rounds.median("p50_us")), Unit::Micros.show(rounds.median("p99_us")))
}

/// The same, unless the rate in `field` shows that the system could not keep up with the one `offered`.
pub fn latency_under_load(rounds: &Rounds, field: &str, offered: f64) -> String {
    if rounds.falls_behind(field, offered) { "Falls behind".to_owned() } else { latency(rounds) }
}

pub struct Table<const COLUMNS: usize> {
    titles: [&'static str; COLUMNS],
    rows: Vec<[String; COLUMNS]>,
}

impl<const COLUMNS: usize> Table<COLUMNS> {
    pub fn new(titles: [&'static str; COLUMNS]) -> Self {
        Self { titles, rows: Vec::new() }
    }

    pub fn row(&mut self, cells: [&str; COLUMNS]) {
        self.rows.push(cells.map(str::to_owned));
    }
}

impl<const COLUMNS: usize> fmt::Display for Table<COLUMNS> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        writeln!(f, "| {} |", self.titles.join(" | "))?;
        writeln!(f, "|{}", "---|".repeat(COLUMNS))?;
        for row in &self.rows {
            writeln!(f, "| {} |", row.join(" | "))?;
        }
        Ok(())
    }
}
