//! A topic against a `Fifo` group, with one sender that goes as fast as it can.
//!
//! A group finds its own pace. For a topic, this searches for the highest rate limit at which nobody has a gap.

use std::path::Path;
use std::time::Duration;

use anyhow::Result;
use clap::{Args, value_parser};
use vcast_wire::frame::PREFIX_LEN;

use super::Table;
use super::audience::{Audience, Sleep, slowest};
use crate::compare::median;
use crate::options::{Mode, NetworkName, parse_seconds, parse_size};
use crate::plot::{Axis, Plot, Scale};
use crate::scenario::Setup;

/// One publisher's messages to its subscribers, each on its own host.
#[derive(Args)]
pub struct Job {
    /// How many subscribers
    #[arg(long, default_value_t = 2, value_parser = value_parser!(u8).range(1..=127))]
    pub subscribers: u8,
    /// Bytes in a message
    #[arg(long, value_name = "SIZE,...", value_delimiter = ',', default_value = "64,1KiB", value_parser = parse_size)]
    pub sizes: Vec<usize>,
    /// Whether bursts cross the switch whole (offload) or as single datagrams (wire)
    #[arg(long, default_value = "offload")]
    pub network: NetworkName,
}

#[derive(Args)]
pub struct Options {
    #[command(flatten)]
    job: Job,
    /// Whether vcast's engine has a thread of its own
    #[arg(long, default_value = "thread")]
    mode: Mode,
    /// Any setting of vcast but topic_rate, such as retention=48MiB
    #[arg(long, value_name = "KEY=VALUE")]
    set: Vec<String>,
    /// How often to run each, in turns
    #[arg(long, default_value_t = 3, value_parser = value_parser!(u16).range(1..))]
    rounds: u16,
    /// How long to measure each run
    #[arg(long, default_value = "1", value_parser = parse_seconds)]
    seconds: Duration,
}

pub const PLOT: Plot<'_> = Plot {
    title: "Throughput at the slowest subscriber",
    x: Axis { label: "bytes in a message", scale: Scale::Log2 },
    y: Axis { label: "messages a second", scale: Scale::Log10 },
};

/// A topic's rate is tried in steps of this factor from the group's, at most this many.
const STEP: f64 = 1.12;
const STEPS: usize = 4;

impl Options {
    /// The messages a second at the slowest subscriber, and whether none had a gap. Without a `rate`, of a group.
    fn run(&self, size: usize, rate: Option<f64>) -> Result<(f64, bool)> {
        let limit = rate.map(|rate| format!("topic_rate={:.0}", rate * (size + PREFIX_LEN) as f64));
        let settings = self.set.iter().cloned().chain(limit).collect();
        let setup = Setup { mode: self.mode, size, settings, idles: false };
        let audience = Audience { group: rate.is_none(), subscribers: self.job.subscribers.into(), rate: None, setup };
        let reports = audience.run(self.job.network, Sleep::default(), self.seconds)?;
        Ok((slowest(&reports), reports.iter().all(|report| report.missed == 0)))
    }

    /// The most that a topic delivers with no gap, at rates around `start`, or 0 if it has gaps at all of them.
    fn search(&self, size: usize, start: f64) -> Result<f64> {
        let (mut rate, mut best) = (start, 0.0);
        for _ in 0..STEPS {
            let (delivered, whole) = self.run(size, Some(rate))?;
            if whole {
                best = delivered.max(best);
            }
            match whole {
                true if rate >= start && delivered * STEP > rate => rate *= STEP,
                false if best == 0.0 => rate /= STEP,
                _ => break,
            }
        }
        Ok(best)
    }
}

pub fn measure(options: &Options, plot: Option<&Path>) -> Result<Table> {
    let row = |&size: &usize| {
        let round = |_| {
            let (group, _) = options.run(size, None)?;
            let (topic, (flooded, _)) = (options.search(size, group)?, options.run(size, Some(100.0 * group))?);
            Ok([group, topic, topic / group, flooded / group])
        };
        let rounds = (0..options.rounds).map(round).collect::<Result<Vec<_>>>()?;
        let median = |column| median(rounds.iter().map(|round: &[f64; 4]| round[column])).unwrap_or(0.0);
        Ok([size as f64, median(0), median(1), median(2), median(3)])
    };
    let columns = [("size", 0), ("group_msgs_per_s", 0), ("topic_msgs_per_s", 0), ("ratio", 2), ("flooded_ratio", 2)];
    let table = Table::new(columns, options.job.sizes.iter().map(row).collect::<Result<_>>()?);
    let series = [("topic_msgs_per_s", "topic"), ("group_msgs_per_s", "Fifo group")];
    table.with_lines(&series, PLOT, plot)
}
