//! The runs of a comparison, reduced to medians and their spread.

use std::fmt;

use serde::Serialize;

use super::subject::{Measured, Subject};
use super::trials::Outcome;

/// A system that delivers less than this share of what `--rate` offers has fallen behind.
pub const KEEPING_UP: f64 = 0.95;

#[derive(Serialize)]
pub struct Table {
    pub common: String,
    pub rounds: u16,
    pub groups: Vec<Section>,
}

#[derive(Serialize)]
pub struct Section {
    pub flags: String,
    pub sets: Vec<Row>,
}

#[derive(Serialize)]
pub struct Row {
    pub name: String,
    flags: String,
    #[serde(skip)]
    pub options: Subject,
    pub msgs_per_s: Option<Spread>,
    /// The ratio to the baseline's throughput: in messages, or in bytes where the sizes differ.
    pub ratio: Option<Spread>,
    pub p50_us: Option<Spread>,
    p50_ratio: Option<Spread>,
    pub p99_us: Option<Spread>,
    p99_ratio: Option<Spread>,
    pub p999_us: Option<Spread>,
    rss_bytes: Option<Spread>,
    idle_cpu_percent: Option<Spread>,
    ordering_percent: Option<Spread>,
    repair_percent: Option<Spread>,
    control_percent: Option<Spread>,
    /// Whether it could not deliver what `--rate` offered.
    pub fell_behind: bool,
    pub failures: Vec<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
pub struct Spread {
    pub median: f64,
    min: f64,
    pub max: f64,
}

impl Spread {
    pub fn of(values: impl Iterator<Item = f64>) -> Option<Self> {
        let mut values: Vec<f64> = values.filter(|value| value.is_finite()).collect();
        values.sort_by(f64::total_cmp);
        let last = values.len().checked_sub(1)?;
        Some(Self { median: values[last / 2].midpoint(values[values.len() / 2]), min: values[0], max: values[last] })
    }

    /// Half the range, as a percentage of the median.
    pub fn percent(self) -> f64 {
        50.0 * (self.max - self.min) / self.median.max(f64::MIN_POSITIVE)
    }
}

pub fn median(values: impl Iterator<Item = f64>) -> Option<f64> {
    Spread::of(values).map(|spread| spread.median)
}

impl Table {
    pub fn rows(&self) -> impl Iterator<Item = (&Section, &Row)> {
        self.groups.iter().flat_map(|section| section.sets.iter().map(move |row| (section, row)))
    }
}

impl Row {
    /// Both lists have an outcome for each round.
    pub fn new(name: &str, flags: &str, options: &Subject, outcomes: &[Outcome], baseline: &[Outcome]) -> Self {
        let figure = |of: fn(&Measured) -> Option<f64>| Spread::of(outcomes.iter().flatten().filter_map(of));
        let ratio = |of: fn(&Measured, &Measured) -> Option<f64>| {
            let rounds = outcomes.iter().zip(baseline);
            Spread::of(rounds.filter_map(|(run, base)| of(run.as_ref().ok()?, base.as_ref().ok()?)))
        };
        let msgs_per_s = figure(|run| Some(run.per_s()));
        Self {
            name: name.into(),
            flags: flags.into(),
            options: options.clone(),
            msgs_per_s,
            ratio: ratio(Measured::throughput_over),
            p50_us: figure(|run| run.latency().p50_us),
            p50_ratio: ratio(|run, base| Some(run.latency().p50_us? / base.latency().p50_us?)),
            p99_us: figure(|run| run.latency().p99_us),
            p99_ratio: ratio(|run, base| Some(run.latency().p99_us? / base.latency().p99_us?)),
            p999_us: figure(|run| run.latency().p999_us),
            rss_bytes: figure(|run| Some(run.rss_bytes() as f64)),
            idle_cpu_percent: figure(|run| run.as_run()?.idle_cpu_percent),
            ordering_percent: figure(|run| run.as_run()?.ordering_percent),
            repair_percent: figure(|run| run.as_run()?.repair_percent),
            control_percent: figure(|run| run.as_run()?.control_percent),
            fell_behind: options
                .offered()
                .zip(msgs_per_s)
                .is_some_and(|(offered, got)| got.median < KEEPING_UP * offered),
            failures: outcomes.iter().filter_map(|outcome| outcome.as_ref().err().cloned()).collect(),
        }
    }
}

impl fmt::Display for Table {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let titles = ["messages/s", "± %", "ratio", "p50 µs", "ratio", "p99 µs", "ratio", "MB"];
        let widths = [11, 5, 8, 10, 8, 10, 8, 6];
        let digits = [0, 0, 3, 1, 2, 1, 2, 0];
        for (title, width) in titles.iter().zip(widths) {
            write!(f, "{title:>width$}")?;
        }
        writeln!(f)?;
        for section in &self.groups {
            if !section.flags.is_empty() {
                writeln!(f, "{}", section.flags)?;
            }
            for row in &section.sets {
                let median = |spread: Option<Spread>| spread.map(|spread| spread.median);
                let cells = [
                    median(row.msgs_per_s),
                    row.msgs_per_s.map(Spread::percent),
                    median(row.ratio),
                    median(row.p50_us),
                    median(row.p50_ratio),
                    median(row.p99_us),
                    median(row.p99_ratio),
                    median(row.rss_bytes).map(|bytes| bytes / 1e6),
                ];
                for ((cell, width), digits) in cells.into_iter().zip(widths).zip(digits) {
                    let text = cell.map_or("-".into(), |value| format!("{value:.digits$}"));
                    write!(f, " {text:>0$}", width - 1)?;
                }
                writeln!(f, "  {}{}", row.name, if row.fell_behind { " (fell behind)" } else { "" })?;
                for failure in &row.failures {
                    writeln!(f, "    failed: {failure}")?;
                }
            }
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use clap::Parser;

    use super::*;
    use crate::control::Report;
    use crate::options::RunOptions;
    use crate::summary::Summary;

    #[test]
    fn ratios_pair_the_runs_of_a_round_and_skip_failures() {
        let options = RunOptions::parse_from(["run", "--rate=10"]);
        let run = |msgs_per_s: f64| {
            let report = Report { msgs_per_s, delivered: vec![1], ..Report::default() };
            if msgs_per_s > 0.0 {
                Ok(Measured::Run(Summary::new(&options, &[1], &[report]).unwrap()))
            } else {
                Err("stuck".into())
            }
        };
        let row = Row::new(
            "",
            "",
            &Subject::Run(options.clone()),
            &[10.0, 0.0, 40.0, 20.0].map(run),
            &[10.0, 1.0, 10.0, 0.0].map(run),
        );
        assert_eq!(row.msgs_per_s, Some(Spread { median: 20.0, min: 10.0, max: 40.0 }));
        assert_eq!(row.ratio, Some(Spread { median: 2.5, min: 1.0, max: 4.0 }));
        assert_eq!(row.failures, ["stuck"]);
        assert!(row.fell_behind);
    }
}
