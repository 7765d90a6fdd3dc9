//! Experiments with topics, those of the Bimodal Multicast paper among them: on test hosts, and in the simulator.

mod audience;
mod cyclone;
pub mod idle;
mod paths;
mod simulated;
mod speed;
mod stable;

use std::fmt;
use std::path::{Path, PathBuf};

use anyhow::Result;
use clap::{Args, Subcommand};
use serde::ser::{Serialize, SerializeMap, Serializer};

use crate::plot::{Plot, Series};

#[derive(Args)]
pub struct Options {
    #[command(subcommand)]
    experiment: Experiment,
    /// Also draw the result, as SVG
    #[arg(long, global = true, value_name = "FILE")]
    plot: Option<PathBuf>,
    /// Print one JSON object, with a list for each column
    #[arg(long, global = true)]
    pub json: bool,
}

#[derive(Subcommand)]
enum Experiment {
    /// Put some subscribers to sleep, and measure the others: in a topic, and in a group
    Stable(stable::Options),
    /// Simulate a publisher that dies during its first multicast, and count who gets the message
    Bimodal(simulated::Bimodal),
    /// Simulate growing audiences under loss, and measure delivery and the load of repair and gossip
    Scale(simulated::Scale),
    /// Compare the throughput of a topic with that of a Fifo group
    Speed(speed::Options),
    /// Measure the throughput of Cyclone DDS on the job of `speed`
    Cyclone(cyclone::Options),
    /// Simulate long round trips under loss, and measure delivery and delay
    Distant(paths::Distant),
    /// Simulate large messages and a replay of history over slow ports, and measure what the publisher sends
    Thin(paths::Thin),
    /// Measure the datagrams and processor time that many idle topics cost
    Idle(idle::Options),
}

impl Options {
    /// Refuses an experiment whose peer is not installed.
    pub fn check(&self) -> Result<()> {
        if matches!(self.experiment, Experiment::Cyclone(_)) {
            cyclone::installed()?;
        }
        Ok(())
    }
}

pub fn measure(options: &Options) -> Result<Table> {
    let plot = options.plot.as_deref();
    match &options.experiment {
        Experiment::Stable(options) => stable::measure(options, plot),
        Experiment::Bimodal(options) => simulated::bimodal(options, plot),
        Experiment::Scale(options) => simulated::scale(options, plot),
        Experiment::Speed(options) => speed::measure(options, plot),
        Experiment::Cyclone(options) => cyclone::measure(options, plot),
        Experiment::Distant(options) => paths::distant(options, plot),
        Experiment::Thin(options) => paths::thin(options, plot),
        Experiment::Idle(options) => idle::measure(options, plot),
    }
}

/// Columns, each with its name and how many decimals it is shown with.
pub struct Table {
    columns: Vec<(&'static str, usize)>,
    rows: Vec<Vec<f64>>,
}

impl Table {
    fn new<const N: usize>(columns: [(&'static str, usize); N], rows: Vec<[f64; N]>) -> Self {
        Self { columns: columns.into(), rows: rows.into_iter().map(Vec::from).collect() }
    }

    /// Draws a line for each column and its name, if a plot was asked for.
    fn with_lines(self, lines: &[(&str, &str)], plot: Plot<'_>, path: Option<&Path>) -> Result<Self> {
        if let Some(path) = path {
            plot.lines(&lines.iter().map(|(column, name)| self.series(column, name)).collect::<Vec<_>>(), path)?;
        }
        Ok(self)
    }

    /// The points of a column, with the first column as their x.
    fn series(&self, column: &str, name: &str) -> Series {
        let index = self.columns.iter().position(|(title, _)| *title == column).expect("it is a column");
        Series { name: name.to_owned(), points: self.rows.iter().map(|row| (row[0], row[index])).collect() }
    }
}

impl Serialize for Table {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let mut map = serializer.serialize_map(None)?;
        for (index, (title, _)) in self.columns.iter().enumerate() {
            map.serialize_entry(title, &self.rows.iter().map(|row| row[index]).collect::<Vec<_>>())?;
        }
        map.end()
    }
}

impl fmt::Display for Table {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        for (title, _) in &self.columns {
            write!(f, "  {title:>9}")?;
        }
        for row in &self.rows {
            writeln!(f)?;
            for (value, &(title, digits)) in row.iter().zip(&self.columns) {
                write!(f, "  {value:>width$.digits$}", width = title.len().max(9))?;
            }
        }
        writeln!(f)
    }
}
