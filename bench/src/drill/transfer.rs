//! `transfer`: what a state transfer costs the joiner, the donor and the group.

use std::fmt;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use bytesize::ByteSize;
use clap::Args;
use serde::Serialize;

use super::cluster::{Cluster, Keeping};
use super::history::{Interval, disagreements, longest_gap_ms};
use super::{JOINER, Lineup, Workload};
use crate::members::PATIENCE;
use crate::options::{Latency, Topology, parse_seconds};

/// A transfer slower than this, in bytes a second, is taken to be stuck.
const SLOWEST: u64 = 4 << 20;

#[derive(Args)]
pub struct Options {
    /// How much state the joiner pulls
    #[arg(long, value_name = "SIZE", default_value = "1GiB")]
    state: ByteSize,
    /// For how many seconds the joiner loads the state, and reads no events [default: 0]
    #[arg(long, value_name = "SECONDS", value_parser = parse_seconds)]
    loading: Option<Duration>,
    /// How long to measure the group before the join
    #[arg(long, default_value = "2", value_parser = parse_seconds)]
    seconds: Duration,
    #[command(flatten)]
    load: Workload,
    #[command(flatten)]
    latency: Latency,
    /// Print one JSON object
    #[arg(long)]
    pub json: bool,
}

#[derive(Serialize)]
pub struct Summary {
    state_bytes: u64,
    #[serde(flatten)]
    load: Workload,
    /// From the start of the joiner's node until it has loaded its state.
    transfer_s: f64,
    msgs_per_s_before: f64,
    msgs_per_s_during: f64,
    /// The longest time without a delivery at any founder, before the join and from then until the joiner has loaded.
    gap_ms_before: f64,
    gap_ms_during: f64,
    donor_rss_bytes: u64,
    joiner_rss_bytes: u64,
    verified: bool,
    pub faults: Vec<String>,
}

pub fn measure(options: &Options) -> Result<Summary> {
    ensure!(
        options.load.network != Topology::Host || options.latency.is_zero(),
        "--delay and --jitter need the switch; leave out --network host"
    );
    let (state_bytes, founders) = (options.state.as_u64(), &[0, 1, 2]);
    let loading = options.loading.unwrap_or_default();
    let lineup = Lineup { loading, ..Lineup::default() };
    let mut cluster = Cluster::found(&options.load, Keeping::State(Some(state_bytes)), lineup)?;
    options.latency.apply(&cluster.network)?;
    let before = cluster.quiet_interval(founders, options.seconds)?;
    let began = Instant::now();
    cluster.join(JOINER)?;
    cluster
        .member(JOINER)
        .hear::<Duration>("pulling state", PATIENCE + loading + Duration::from_secs(state_bytes / SLOWEST))?;
    let transfer_s = began.elapsed().as_secs_f64();
    let during = cluster.end_interval(founders)?;

    let outcomes = cluster.finish(&[0, 1, 2, JOINER])?;
    let donor = outcomes.iter().find(|outcome| outcome.donated).context("no member was asked for state")?;
    let faults = disagreements(&outcomes);
    Ok(Summary {
        state_bytes,
        load: options.load.clone(),
        transfer_s,
        msgs_per_s_before: slowest(&before),
        msgs_per_s_during: slowest(&during),
        gap_ms_before: longest_gap_ms(&before),
        gap_ms_during: longest_gap_ms(&during),
        donor_rss_bytes: donor.rss_bytes,
        joiner_rss_bytes: outcomes[JOINER].rss_bytes,
        verified: faults.is_empty(),
        faults,
    })
}

fn slowest(intervals: &[Interval]) -> f64 {
    intervals
        .iter()
        .map(|interval| interval.delivered as f64 / interval.elapsed.as_secs_f64())
        .fold(f64::MAX, f64::min)
        .round()
}

impl fmt::Display for Summary {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { transfer_s, msgs_per_s_before: before, msgs_per_s_during: during, .. } = self;
        let (donor, joiner) = (ByteSize(self.donor_rss_bytes), ByteSize(self.joiner_rss_bytes));
        writeln!(f, "{:<11} {} in {transfer_s:.2} s", "transfer", ByteSize(self.state_bytes))?;
        writeln!(f, "{:<11} {before} messages/s", "before")?;
        writeln!(f, "{:<11} {during} messages/s, or {:.0}%", "during", 100.0 * during / before.max(1.0))?;
        writeln!(f, "{:<11} {:.1} ms before, {:.1} ms during", "longest gap", self.gap_ms_before, self.gap_ms_during)?;
        writeln!(f, "{:<11} {donor} at the donor, {joiner} at the joiner", "memory")?;
        writeln!(f, "{:<11} {}", "verified", if self.verified { "yes" } else { "NO" })
    }
}
