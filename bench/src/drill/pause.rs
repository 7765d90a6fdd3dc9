//! `pause`: how long delivery stops when the membership changes.

use std::time::Duration;
use std::{fmt, thread};

use anyhow::{Result, ensure};
use clap::{Args, ValueEnum, value_parser};
use serde::Serialize;

use super::cluster::Cluster;
use super::history::{Interval, disagreements};
use super::{Instruction, JOINER, Workload};
use crate::compare::median;
use crate::members::PATIENCE;
use crate::options::parse_seconds;

const TOKEN_HOLDER: usize = 0;

#[derive(Clone, Copy, Debug, PartialEq, ValueEnum, Serialize)]
#[serde(rename_all = "lowercase")]
enum Change {
    /// The token holder gets SIGKILL
    Kill,
    /// The switch drops all to and from the token holder's host
    Silence,
    /// A fourth member joins
    Join,
    /// The token holder leaves gracefully
    Leave,
}

#[derive(Args)]
pub struct Options {
    /// What happens to the group of three
    #[arg(long)]
    event: Change,
    /// How many times to measure, each with a new group
    #[arg(long, default_value_t = 5, value_parser = value_parser!(u16).range(1..))]
    rounds: u16,
    /// The length of the quiet stretch, and of the one that starts with the event [default: 1, or 2 for silence]
    #[arg(long, value_parser = parse_seconds)]
    seconds: Option<Duration>,
    #[command(flatten)]
    load: Workload,
    /// Print one JSON object
    #[arg(long)]
    pub json: bool,
}

/// The longest gap of each round, in milliseconds.
#[derive(Serialize)]
struct Gaps {
    median: f64,
    worst: f64,
    rounds: Vec<f64>,
}

#[derive(Serialize)]
pub struct Summary {
    event: Change,
    #[serde(flatten)]
    load: Workload,
    pause_ms: Gaps,
    quiet_ms: Gaps,
    verified: bool,
    pub faults: Vec<String>,
}

pub fn measure(options: &Options) -> Result<Summary> {
    let (mut pauses, mut quiets, mut faults) = (Vec::new(), Vec::new(), Vec::new());
    for _ in 0..options.rounds {
        let (quiet, pause) = round(options, &mut faults)?;
        quiets.push(longest_gap(&quiet));
        pauses.push(longest_gap(&pause));
    }
    let (event, load, verified) = (options.event, options.load, faults.is_empty());
    Ok(Summary { event, load, pause_ms: Gaps::new(pauses), quiet_ms: Gaps::new(quiets), verified, faults })
}

/// Returns the survivors' quiet intervals, and those with the event.
fn round(options: &Options, faults: &mut Vec<String>) -> Result<(Vec<Interval>, Vec<Interval>)> {
    let event = options.event;
    let length = options.seconds.unwrap_or(Duration::from_secs(if event == Change::Silence { 2 } else { 1 }));
    let (survivors, next_view): (&[_], &[_]) =
        if event == Change::Join { (&[0, 1, 2], &[0, 1, 2, JOINER]) } else { (&[1, 2], &[1, 2]) };

    let mut cluster = Cluster::found(options.load, None)?;
    let quiet = cluster.quiet_interval(survivors, length)?;
    match event {
        Change::Kill => cluster.member(TOKEN_HOLDER).process.kill()?,
        Change::Silence => cluster.network.isolate(TOKEN_HOLDER)?,
        Change::Join => cluster.join(JOINER)?,
        Change::Leave => cluster.member(TOKEN_HOLDER).tell(&Instruction::Leave)?,
    }
    thread::sleep(length);
    let pause = cluster.end_interval(survivors)?;
    ensure!(
        pause.iter().all(|interval| interval.members == next_view.len()),
        "the view had not changed {length:?} after the event; raise --seconds"
    );
    if event == Change::Join {
        cluster.member(JOINER).hear::<()>("joining", PATIENCE)?;
    }
    faults.extend(disagreements(&cluster.finish(next_view)?));
    Ok((quiet, pause))
}

fn longest_gap(intervals: &[Interval]) -> f64 {
    intervals.iter().map(|interval| interval.longest_gap).max().unwrap_or_default().as_micros() as f64 / 1e3
}

impl Gaps {
    fn new(rounds: Vec<f64>) -> Self {
        let all = || rounds.iter().copied();
        Self { median: median(all()).unwrap_or(0.0), worst: all().fold(0.0, f64::max), rounds }
    }
}

impl fmt::Display for Summary {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        writeln!(f, "longest gap in delivery at the survivors, over {} rounds", self.pause_ms.rounds.len())?;
        for (name, gaps) in [(&*format!("{:?}", self.event).to_lowercase(), &self.pause_ms), ("quiet", &self.quiet_ms)]
        {
            writeln!(f, "{name:<11} median {:.1} ms, worst {:.1} ms", gaps.median, gaps.worst)?;
        }
        writeln!(f, "{:<11} {}", "verified", if self.verified { "yes" } else { "NO" })
    }
}
