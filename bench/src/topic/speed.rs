//! A topic against a `Fifo` group, with one sender that goes as fast as it can.

use std::path::Path;
use std::time::Duration;

use anyhow::Result;
use clap::{Args, value_parser};

use super::Table;
use super::audience::{self, Sleep};
use super::member::Setup;
use crate::compare::Spread;
use crate::drill::parse_seconds;
use crate::options::{Mode, NetworkName, parse_size};
use crate::plot::{Axis, Plot, Scale};

#[derive(Args)]
pub struct Options {
    /// How many subscribers
    #[arg(long, default_value_t = 2, value_parser = value_parser!(u8).range(1..=127))]
    subscribers: u8,
    /// Bytes in a message
    #[arg(long, value_name = "SIZE,...", value_delimiter = ',', default_value = "64,1KiB", value_parser = parse_size)]
    sizes: Vec<usize>,
    /// Whether vcast's engine has a thread of its own
    #[arg(long, default_value = "thread")]
    mode: Mode,
    /// Whether bursts cross the switch whole (offload) or as single datagrams (wire)
    #[arg(long, default_value = "offload")]
    network: NetworkName,
    /// Any setting of vcast; topic_rate is lifted unless it is given
    #[arg(long, value_name = "KEY=VALUE")]
    set: Vec<String>,
    /// How often to run each, in turns
    #[arg(long, default_value_t = 5, value_parser = value_parser!(u16).range(1..))]
    rounds: u16,
    /// How long to measure each run
    #[arg(long, default_value = "1", value_parser = parse_seconds)]
    seconds: Duration,
}

pub fn measure(options: &Options, plot: Option<&Path>) -> Result<Table> {
    let given = options.set.iter().map(|pair| pair.split_once('=').unwrap_or((pair, "")));
    let settings = [("topic_rate", "100 GB/s")].into_iter().chain(given);
    let settings: Vec<_> = settings.map(|(key, value)| (key.to_owned(), value.to_owned())).collect();
    let row = |&size: &usize| {
        let run = |group| -> Result<(f64, u64)> {
            let (subscribers, settings) = (options.subscribers.into(), settings.clone());
            let setup = Setup { group, subscribers, size, rate: None, mode: options.mode, settings };
            let reports = audience::run(&setup, options.network, Sleep::default(), options.seconds)?;
            Ok(reports.iter().fold((f64::MAX, 0), |all, one| (all.0.min(one.msgs_per_s), all.1 + one.missed)))
        };
        let runs = (0..options.rounds).map(|_| Ok((run(true)?.0, run(false)?))).collect::<Result<Vec<_>>>()?;
        let middle = |of: fn(f64, f64) -> f64| Spread::of(runs.iter().map(|&(group, (topic, _))| of(group, topic)));
        let figures = [middle(|group, _| group), middle(|_, topic| topic), middle(|group, topic| topic / group)];
        let [group, topic, ratio] = figures.map(|spread| spread.map_or(0.0, |spread| spread.median));
        Ok([size as f64, group, topic, ratio, runs.iter().map(|(_, (_, missed))| missed).sum::<u64>() as f64])
    };
    let columns = [("size", 0), ("group_msgs_per_s", 0), ("topic_msgs_per_s", 0), ("ratio", 2), ("missed", 0)];
    let table = Table::new(columns, options.sizes.iter().map(row).collect::<Result<_>>()?);
    if let Some(path) = plot {
        let x = Axis { label: "bytes in a message", scale: Scale::Log2 };
        let y = Axis { label: "messages a second", scale: Scale::Log10 };
        let series = [table.series("topic_msgs_per_s", "topic"), table.series("group_msgs_per_s", "Fifo group")];
        Plot { title: "Throughput at the slowest subscriber", x, y }.lines(&series, path)?;
    }
    Ok(table)
}
