//! `toolkit`: many groups, a gateway, calls and listeners, each in turns with a plain group that does like work.

pub mod member;

use std::process::Stdio;
use std::time::Duration;
use std::{env, fmt};

use anyhow::{Context, Result};
use clap::{Args, ValueEnum, value_parser};
use serde::Serialize;
use vcast_testnet::{Process, Signal};

use crate::compare::Spread;
use crate::drill::parse_seconds;
use crate::options::{Mode, NetworkName};
use crate::{clock, control};
use member::{Assignment, Report, Work};

const PATIENCE: Duration = Duration::from_secs(60);

#[derive(Clone, Copy, ValueEnum)]
enum Scenario {
    /// Three nodes in 200 groups of which one is busy, against the same in one
    Groups,
    /// A node forwards from one group to another, against one group of the same three
    Gateway,
    /// One call at a time for all three replies, against a ping among the same three
    Call,
    /// 1,000 calls at a time, for all three replies and for the responsible member's
    Pipeline,
    /// A group at 30,000 messages a second with 8 listeners, two of them frozen, against one with none
    Listeners,
}

#[derive(Args)]
pub struct Options {
    scenario: Scenario,
    /// How many times to run each side
    #[arg(long, default_value_t = 3, value_parser = value_parser!(u16).range(1..))]
    rounds: u16,
    /// How long to measure each time
    #[arg(long, default_value = "1", value_parser = parse_seconds)]
    seconds: Duration,
    /// Whether vcast's engine has a thread of its own
    #[arg(long, default_value = "thread")]
    mode: Mode,
    /// Whether bursts cross the switch whole (offload) or as single datagrams (wire)
    #[arg(long, default_value = "offload")]
    network: NetworkName,
    /// Print one JSON object
    #[arg(long)]
    pub json: bool,
}

/// A name, and for each member its work and the groups that it joins, with their sizes. It is measured in the last.
type Side = (&'static str, Vec<(Work, Vec<(String, usize)>)>);

fn sides(scenario: Scenario) -> [Side; 2] {
    use Work::*;
    let one = |name: &str, size| (name.to_owned(), size);
    let plain = |works: &[Work]| works.iter().map(|&work| (work, vec![one("busy", 3)])).collect::<Vec<_>>();
    let (flood, steady) = (Send { rate: None }, Send { rate: Some(10_000) });
    match scenario {
        Scenario::Groups => {
            let many: Vec<_> =
                (1..200).map(|number| one(&format!("quiet-{number}"), 3)).chain([one("busy", 3)]).collect();
            [("1 group", plain(&[flood; 3])), ("200 groups", vec![(flood, many); 3])]
        }
        Scenario::Gateway => {
            let (first, second) = (one("first", 2), one("second", 2));
            let chain =
                vec![(flood, vec![first.clone()]), (Forward, vec![first, second.clone()]), (Read, vec![second])];
            [("one group", plain(&[flood, Read, Read])), ("gateway", chain)]
        }
        Scenario::Call => {
            [("ping", plain(&[Ping, Pong, Read])), ("call", plain(&[Call { open: 1, shared: false }, Serve, Serve]))]
        }
        Scenario::Pipeline => [("all reply", false), ("one replies", true)]
            .map(|(name, shared)| (name, plain(&[Call { open: 1000, shared }, Serve, Serve]))),
        Scenario::Listeners => {
            [("alone", plain(&[steady; 3])), ("listeners", plain(&[&[steady; 3][..], &[Listen; 8]].concat()))]
        }
    }
}

/// The medians of each side, and of the ratios within a round.
#[derive(Serialize)]
pub struct Summary {
    sides: [&'static str; 2],
    figures: Vec<Figure>,
}

#[derive(Serialize)]
struct Figure {
    name: &'static str,
    values: [f64; 2],
    ratio: f64,
}

fn median(values: impl Iterator<Item = f64>) -> Option<f64> {
    Spread::of(values).map(|spread| spread.median)
}

pub fn measure(options: &Options) -> Result<Summary> {
    let sides = sides(options.scenario);
    let round = |_| Ok([run(options, &sides[0])?, run(options, &sides[1])?]);
    let rounds = (0..options.rounds).map(round).collect::<Result<Vec<_>>>()?;
    let figure = |(name, of): (&'static str, fn(&Report) -> Option<f64>), worst: fn(f64, f64) -> f64| {
        let of = |reports: &Vec<Report>| reports.iter().filter_map(of).reduce(worst);
        let side = |side: usize| median(rounds.iter().filter_map(|round| of(&round[side])));
        let ratio = median(rounds.iter().filter_map(|[first, second]| Some(of(second)? / of(first)?)))?;
        Some(Figure { name, values: [side(0)?, side(1)?], ratio })
    };
    let figures = [
        figure(("per_s", |report| report.per_s), f64::min),
        figure(("p50_us", |report| report.p50_us), f64::max),
        figure(("longest_gap_ms", |report| report.longest_gap_ms), f64::max),
        figure(("idle_cpu_percent", |report| report.idle_cpu_percent), f64::max),
        figure(("rss_mb", |report| Some(report.rss_bytes as f64 / 1e6)), f64::max),
    ];
    Ok(Summary { sides: sides.map(|(name, _)| name), figures: figures.into_iter().flatten().collect() })
}

fn run(options: &Options, (_, members): &Side) -> Result<Vec<Report>> {
    let network = options.network.build(members.len(), vcast::TransportKind::Auto)?;
    let mut processes = Vec::new();
    for (index, (work, groups)) in members.iter().cloned().enumerate() {
        let mut command = network.command(index, env::current_exe()?);
        let mut process = Process::spawn(command.arg("toolkit-member").stdin(Stdio::piped()).stdout(Stdio::piped()))?;
        let idles = matches!(options.scenario, Scenario::Groups);
        let assignment = Assignment { index, work, groups, mode: options.mode, length: options.seconds, idles };
        control::write(process.stdin.as_mut().context("it is piped")?, &assignment)?;
        let lines = control::lines(process.stdout.take().context("it is piped")?);
        processes.push((process, lines));
    }
    processes
        .iter()
        .enumerate()
        .try_for_each(|(index, (_, lines))| control::answer(lines, index, "joining", PATIENCE))?;
    let start = clock::now() + Duration::from_millis(30);
    for (process, _) in &mut processes {
        control::write(process.stdin.as_mut().context("it is piped")?, &start)?;
    }
    let frozen = members.iter().filter(|(work, _)| *work == Work::Listen).count().min(2);
    processes.iter_mut().rev().take(frozen).try_for_each(|(process, _)| process.signal(Signal::SIGSTOP))?;
    let awake = processes.iter().enumerate().take(members.len() - frozen);
    awake.map(|(index, (_, lines))| control::answer(lines, index, "working", PATIENCE + options.seconds)).collect()
}

impl fmt::Display for Summary {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        writeln!(f, "{:18}{:>14}{:>14}{:>8}", "", self.sides[0], self.sides[1], "ratio")?;
        self.figures.iter().try_for_each(|Figure { name, values: [first, second], ratio }| {
            writeln!(f, "{name:18}{first:14.1}{second:14.1}{ratio:8.2}")
        })
    }
}
