//! A comparison's plots: one line for each set of flags.

use std::path::Path;

use anyhow::Result;

use super::Variable;
use super::subject::Subject;
use super::table::{Row, Spread, Table};
use crate::plot::{Axis, Plot, Scale, Series};

/// Draws throughput or, where it was measured, each percentile of latency. Only size, members and rate have plots.
pub fn draw(table: &Table, variable: &Variable, directory: &Path) -> Result<()> {
    let (x, place): (_, fn(&Subject) -> Option<f64>) = match variable.flag.as_str() {
        "size" => (Axis { label: "bytes in a message", scale: Scale::Log2 }, |run| Some(run.size() as f64)),
        "members" => (Axis { label: "members", scale: Scale::Log2 }, |run| Some(run.as_run()?.members() as f64)),
        "rate" => (Axis { label: "messages offered a second", scale: Scale::Log10 }, Subject::offered),
        _ => return Ok(()),
    };
    let rows: Vec<&Row> =
        table.rows().filter(|(group, _)| variable.flags().any(|flags| flags == group.flags)).map(|row| row.1).collect();
    let draw = |figure: &str, title: &str, label: &str, of: fn(&Row) -> Option<Spread>| {
        let line = |first: &Row| {
            let rows = rows.iter().filter(|row| row.name == first.name && !row.fell_behind);
            let points = rows.filter_map(|row| Some((place(&row.options)?, of(row)?.median))).collect();
            Series { name: first.name.clone(), points }
        };
        let lines: Vec<Series> = table.groups[0].sets.iter().map(line).collect();
        let plot = Plot { title, x, y: Axis { label, scale: Scale::Log10 } };
        plot.lines(&lines, &directory.join(format!("{figure}-by-{}.svg", variable.flag)))
    };
    if rows.iter().all(|row| row.p50_us.is_none()) {
        return draw("throughput", "Delivered at the slowest member", "messages a second", |row| row.msgs_per_s);
    }
    draw("p50", "Median latency, while the system keeps up", "µs", |row| row.p50_us)?;
    draw("p99", "p99 latency, while the system keeps up", "µs", |row| row.p99_us)?;
    draw("p999", "p99.9 latency, while the system keeps up", "µs", |row| row.p999_us)
}
