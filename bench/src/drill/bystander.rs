//! `bystander`: what the pauses of a member that neither sends nor holds the token cost the others.

use std::time::Duration;
use std::{fmt, thread};

use anyhow::{Result, ensure};
use clap::{Args, value_parser};
use serde::Serialize;

use super::cluster::{Cluster, Keeping};
use super::history::{Interval, disagreements, longest_gap_ms};
use super::{Lineup, Workload};
use crate::options::parse_seconds;
use crate::summary::Percentiles;

const SENDERS: &[usize] = &[0, 1];
const BYSTANDER: usize = 2;

#[derive(Args)]
pub struct Options {
    /// For how many seconds the bystander is stopped each time
    #[arg(long, value_name = "SECONDS", default_value = "0.3", value_parser = parse_seconds)]
    pause: Duration,
    /// Seconds from the start of one pause to that of the next
    #[arg(long, value_name = "SECONDS", default_value = "0.9", value_parser = parse_seconds)]
    period: Duration,
    /// How many pauses
    #[arg(long, default_value_t = 5, value_parser = value_parser!(u16).range(1..))]
    rounds: u16,
    /// How long to measure the group before the first pause
    #[arg(long, default_value = "1", value_parser = parse_seconds)]
    seconds: Duration,
    #[command(flatten)]
    load: Workload,
    /// Print one JSON object
    #[arg(long)]
    pub json: bool,
}

/// What the two senders saw of each other's messages.
#[derive(Serialize)]
struct Stretch {
    #[serde(flatten)]
    latency: Percentiles,
    longest_gap_ms: f64,
}

#[derive(Serialize)]
pub struct Summary {
    #[serde(flatten)]
    load: Workload,
    quiet: Stretch,
    paused: Stretch,
    verified: bool,
    pub faults: Vec<String>,
}

pub fn measure(options: &Options) -> Result<Summary> {
    ensure!(options.load.rate.is_some(), "latency needs a --rate, such as 10000");
    ensure!(options.pause < options.period, "--pause must be shorter than --period");
    let mut cluster =
        Cluster::found(&options.load, Keeping::State(None), Lineup { senders: SENDERS.len(), ..Lineup::default() })?;
    cluster.time_messages(SENDERS)?;
    let quiet = cluster.quiet_interval(SENDERS, options.seconds)?;
    for _ in 0..options.rounds {
        cluster.member(BYSTANDER).pause(options.pause)?;
        thread::sleep(options.period - options.pause);
    }
    let paused = cluster.end_interval(SENDERS)?;

    let outcomes = cluster.finish(&[0, 1, BYSTANDER])?;
    let mut faults = disagreements(&outcomes);
    if outcomes[0].views.len() > 1 {
        faults.push("the view changed".to_owned());
    }
    let (quiet, paused) = (Stretch::of(&quiet)?, Stretch::of(&paused)?);
    Ok(Summary { load: options.load.clone(), quiet, paused, verified: faults.is_empty(), faults })
}

impl Stretch {
    fn of(intervals: &[Interval]) -> Result<Self> {
        let latency = Percentiles::of(intervals.iter().flat_map(|interval| &interval.latencies))?;
        Ok(Self { latency, longest_gap_ms: longest_gap_ms(intervals) })
    }
}

impl fmt::Display for Summary {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        for (name, Stretch { latency, longest_gap_ms }) in [("quiet", &self.quiet), ("paused", &self.paused)] {
            let [p50, p99, p999] = [latency.p50_us, latency.p99_us, latency.p999_us].map(Option::unwrap_or_default);
            writeln!(
                f,
                "{name:<11} p50 {p50:.0} µs, p99 {p99:.0} µs, p99.9 {p999:.0} µs, longest gap {longest_gap_ms:.1} ms"
            )?;
        }
        writeln!(f, "{:<11} {}", "verified", if self.verified { "yes" } else { "NO" })
    }
}
