//! `toolkit`: many groups, a gateway, calls and listeners, each in turns with a plain group that does like work.

use std::fmt;
use std::time::Duration;

use anyhow::Result;
use clap::{Args, ValueEnum, value_parser};
use serde::Serialize;
use vcast_testnet::Signal;

use crate::clock;
use crate::compare::median;
use crate::load::Schedule;
use crate::members::PATIENCE;
use crate::options::{Mode, NetworkName, parse_seconds};
use crate::scenario::{self, GroupSpec, Report, Role, SMALL, Setup, Work};

const WARM_UP: Duration = Duration::from_millis(250);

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
    /// Any setting of vcast, such as failure_timeout=10s
    #[arg(long, value_name = "KEY=VALUE")]
    set: Vec<String>,
    /// Print one JSON object
    #[arg(long)]
    pub json: bool,
}

/// One of the two configurations that a scenario compares.
struct Side {
    name: &'static str,
    members: Vec<Role>,
}

fn sides(scenario: Scenario) -> [Side; 2] {
    use Work::*;
    let group = |name: &str, founders| GroupSpec { name: name.to_owned(), founders: Some(founders) };
    let plain = |name, works: &[Work]| Side {
        name,
        members: works.iter().map(|&work| Role { work, groups: vec![group("busy", 3)] }).collect(),
    };
    match scenario {
        Scenario::Groups => {
            let groups =
                (1..200).map(|number| group(&format!("quiet-{number}"), 3)).chain([group("busy", 3)]).collect();
            [plain("1 group", &[Send; 3]), Side { name: "200 groups", members: vec![Role { work: Send, groups }; 3] }]
        }
        Scenario::Gateway => {
            let role = |work, names: &[&str]| Role { work, groups: names.iter().map(|name| group(name, 2)).collect() };
            let members = vec![role(Send, &["first"]), role(Forward, &["first", "second"]), role(Read, &["second"])];
            [plain("one group", &[Send, Read, Read]), Side { name: "gateway", members }]
        }
        Scenario::Call => {
            [plain("ping", &[Ping, Pong, Read]), plain("call", &[Call { open: 1, shared: false }, Serve, Serve])]
        }
        Scenario::Pipeline => [("all reply", false), ("one replies", true)]
            .map(|(name, shared)| plain(name, &[Call { open: 1000, shared }, Serve, Serve])),
        Scenario::Listeners => {
            [plain("alone", &[Send; 3]), plain("listeners", &[&[Send; 3][..], &[Listen; 8]].concat())]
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
    Ok(Summary { sides: sides.map(|side| side.name), figures: figures.into_iter().flatten().collect() })
}

fn run(options: &Options, side: &Side) -> Result<Vec<Report>> {
    let count = side.members.len();
    let network = options.network.build(count, vcast::TransportKind::Auto)?;
    let idles = matches!(options.scenario, Scenario::Groups);
    let setup = Setup { mode: options.mode, size: SMALL, settings: options.set.clone(), idles };
    let mut members = scenario::start(&network, &side.members, &setup)?;
    let rate = matches!(options.scenario, Scenario::Listeners).then_some(10_000);
    members.tell(&Schedule::new(clock::now() + Duration::from_millis(30), WARM_UP, options.seconds, rate))?;
    let listeners = side.members.iter().filter(|role| role.work == Work::Listen).count();
    let mut frozen = members.0.split_off(count - listeners.min(2));
    for listener in &mut frozen {
        listener.process.signal(Signal::SIGSTOP)?;
    }
    members.hear("working", PATIENCE + options.seconds)
}

impl fmt::Display for Summary {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        writeln!(f, "{:18}{:>14}{:>14}{:>8}", "", self.sides[0], self.sides[1], "ratio")?;
        for Figure { name, values: [first, second], ratio } in &self.figures {
            writeln!(f, "{name:18}{first:14.1}{second:14.1}{ratio:8.2}")?;
        }
        Ok(())
    }
}
