//! Stable throughput: what sleeping subscribers do to the healthy ones.

use std::path::Path;
use std::time::Duration;

use anyhow::Result;
use clap::{Args, value_parser};

use super::Table;
use super::audience::{Audience, Sleep, slowest};
use crate::options::{Mode, NetworkName, parse_seconds, parse_size};
use crate::plot::{Axis, Plot, Scale};
use crate::scenario::{Report, Setup};

#[derive(Args)]
pub struct Options {
    /// How many subscribers; a quarter of them sleep
    #[arg(long, default_value_t = 16, value_parser = value_parser!(u8).range(4..=127))]
    subscribers: u8,
    /// The shares of the time that they sleep
    #[arg(long, value_name = "PERCENT,...", value_delimiter = ',', default_value = "0,10,30,50,70,90", value_parser = value_parser!(u8).range(..100))]
    asleep: Vec<u8>,
    /// Messages a second that the publisher offers
    #[arg(long, default_value_t = 10_000, value_parser = value_parser!(u64).range(1..))]
    rate: u64,
    /// Bytes in a message
    #[arg(long, default_value = "1KiB", value_parser = parse_size)]
    size: usize,
    /// Whether bursts cross the switch whole (offload) or as single datagrams (wire)
    #[arg(long, default_value = "offload")]
    network: NetworkName,
    /// How long to measure each point
    #[arg(long, default_value = "3", value_parser = parse_seconds)]
    seconds: Duration,
}

pub fn measure(options: &Options, plot: Option<&Path>) -> Result<Table> {
    let subscribers = usize::from(options.subscribers);
    let audience = |group, settings| {
        let setup = Setup { mode: Mode::Inline, size: options.size, settings, idles: false };
        Audience { group, subscribers, rate: Some(options.rate), setup }
    };
    let topic = audience(false, Vec::new());
    // As in the paper, the sleepers are slow and not dead: the group keeps them.
    let group = audience(true, vec!["failure_timeout=10s".into(), "slow_timeout=10s".into()]);

    let least = |reports: &[Report]| 100.0 * slowest(reports) / options.rate as f64;
    let missed = |reports: &[Report]| reports.iter().map(|report| report.missed).sum::<u64>() as f64;
    let row = |&percent: &u8| {
        let sleep = Sleep { count: subscribers / 4, share: f64::from(percent) / 100.0 };
        let run = |audience: &Audience| audience.run(options.network, sleep, options.seconds);
        let (of_topic, of_group) = (run(&topic)?, run(&group)?);
        let (healthy, sleepers) = of_topic.split_at(subscribers - sleep.count);
        Ok([percent.into(), least(healthy), missed(healthy), missed(sleepers), least(&of_group[..healthy.len()])])
    };
    let columns = [
        ("asleep_percent", 0),
        ("topic_percent", 1),
        ("healthy_missed", 0),
        ("sleepers_missed", 0),
        ("group_percent", 1),
    ];
    let table = Table::new(columns, options.asleep.iter().map(row).collect::<Result<_>>()?);
    let title = format!("The slowest healthy subscriber, while {} of {subscribers} sleep", subscribers / 4);
    let x = Axis { label: "time asleep, %", scale: Scale::Linear };
    let y = Axis { label: "delivered, % of the offered rate", scale: Scale::Linear };
    let series = [("topic_percent", "topic"), ("group_percent", "Fifo group")];
    table.with_lines(&series, Plot { title: &title, x, y }, plot)
}
