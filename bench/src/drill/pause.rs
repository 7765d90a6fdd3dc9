//! `pause`: how long delivery stops when a member fails, pauses, joins or leaves.

use std::time::Duration;
use std::{fmt, thread};

use anyhow::{Context, Result, ensure};
use clap::{Args, ValueEnum, value_parser};
use serde::Serialize;

use super::cluster::{Cluster, Keeping};
use super::history::{Interval, disagreements, longest_gap_ms};
use super::{FOUNDERS, Instruction, JOINER, Lineup, Workload};
use crate::clock;
use crate::compare::median;
use crate::disk::{Disk, DiskOptions};
use crate::members::PATIENCE;
use crate::options::{JournalKind, Topology, parse_seconds};

const TOKEN_HOLDER: usize = 0;

#[derive(Clone, Copy, Debug, PartialEq, ValueEnum, Serialize)]
#[serde(rename_all = "kebab-case")]
enum Change {
    /// The token holder or leader gets SIGKILL
    Kill,
    /// The switch drops all to and from the host of the token holder or leader
    Silence,
    /// A fourth member joins
    Join,
    /// The token holder or leader leaves gracefully
    Leave,
    /// Under --journal, the leader is stopped for --seconds
    PauseLeader,
    /// Under --journal, a follower is stopped for --seconds
    PauseFollower,
    /// Under --journal disk, a follower's syncs do not end for --seconds
    StallDisk,
}

impl Change {
    /// Whether the member that it strikes goes on afterwards.
    fn passes(self) -> bool {
        matches!(self, Self::PauseLeader | Self::PauseFollower | Self::StallDisk)
    }
}

#[derive(Args)]
pub struct Options {
    /// What happens to the group of three
    #[arg(long)]
    event: Change,
    /// How many times to measure, each with a new group
    #[arg(long, default_value_t = 5, value_parser = value_parser!(u16).range(1..))]
    rounds: u16,
    /// The length of the quiet stretch, and the least of the one that starts with the event [default: 1, or 2 for silence]
    #[arg(long, value_parser = parse_seconds)]
    seconds: Option<Duration>,
    /// The length of the quiet stretch alone, in which nobody may be excluded [default: --seconds]
    #[arg(long, value_name = "SECONDS", value_parser = parse_seconds)]
    quiet: Option<Duration>,
    /// How many clients call the group from one other host, each with one call at a time
    #[arg(long, default_value_t = 0, value_parser = value_parser!(u8).range(..=64))]
    clients: u8,
    /// The percentage of packets that the switch drops at random
    #[arg(long, value_name = "PERCENT", default_value_t = 0.0)]
    loss: f64,
    #[command(flatten)]
    load: Workload,
    /// Make it a journaled group, in memory or synced to disk
    #[arg(long)]
    journal: Option<JournalKind>,
    #[command(flatten)]
    disk: DiskOptions,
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
    journal: Option<JournalKind>,
    pause_ms: Gaps,
    quiet_ms: Gaps,
    client_pause_ms: Option<Gaps>,
    verified: bool,
    pub faults: Vec<String>,
}

/// The longest gaps of one round, in milliseconds.
struct Round {
    quiet: f64,
    pause: f64,
    at_clients: f64,
}

pub fn measure(options: &Options) -> Result<Summary> {
    let (event, on_disk) = (options.event, options.journal == Some(JournalKind::Disk));
    ensure!(options.journal.is_some() || !event.passes(), "this --event needs --journal");
    ensure!(on_disk || event != Change::StallDisk, "--event stall-disk needs --journal disk");
    ensure!(on_disk || options.disk.sync_time.is_none(), "--sync-time needs --journal disk");
    ensure!(options.clients == 0 || options.journal.is_none(), "--clients call a plain group; leave out --journal");
    ensure!((0.0..100.0).contains(&options.loss), "--loss must be at least 0 and below 100");
    ensure!(
        options.load.network != Topology::Host || (options.loss == 0.0 && event != Change::Silence),
        "--loss and --event silence need the switch; leave out --network host"
    );
    let mut faults = Vec::new();
    let rounds = (0..options.rounds).map(|_| round(options, &mut faults)).collect::<Result<Vec<_>>>()?;
    let gaps = |of: fn(&Round) -> f64| Gaps::new(rounds.iter().map(of).collect());
    Ok(Summary {
        event,
        journal: options.journal,
        load: options.load.clone(),
        pause_ms: gaps(|round| round.pause),
        quiet_ms: gaps(|round| round.quiet),
        client_pause_ms: (options.clients > 0).then(|| gaps(|round| round.at_clients)),
        verified: faults.is_empty(),
        faults,
    })
}

fn round(options: &Options, faults: &mut Vec<String>) -> Result<Round> {
    let event = options.event;
    let length = options.seconds.unwrap_or(Duration::from_secs(if event == Change::Silence { 2 } else { 1 }));
    let keeping = match options.journal {
        None => Keeping::State(None),
        Some(JournalKind::Memory) => Keeping::JournalInMemory,
        Some(JournalKind::Disk) => Keeping::JournalOn(Disk::create(&options.disk, event == Change::StallDisk)?),
    };
    let mut cluster =
        Cluster::found(&options.load, keeping, Lineup { clients: options.clients.into(), ..Lineup::default() })?;
    if options.loss > 0.0 {
        cluster.network.lose(options.loss)?;
    }
    let founders: Vec<usize> = (0..FOUNDERS).collect();
    let quiet = cluster.quiet_interval(&founders, options.quiet.unwrap_or(length))?;
    let clients = cluster.clients();
    cluster.end_interval(&clients)?;
    let leader = quiet[0].leader.unwrap_or(TOKEN_HOLDER);
    let victim = match event {
        Change::Join => JOINER,
        Change::PauseFollower | Change::StallDisk => (leader + 1) % FOUNDERS,
        Change::Kill | Change::Silence | Change::Leave | Change::PauseLeader => leader,
    };
    let survivors: Vec<usize> = founders.iter().copied().filter(|&index| index != victim).collect();
    let mut last_view = survivors.clone();
    if event == Change::Join || event.passes() {
        last_view.push(victim);
    }

    match event {
        Change::Kill => cluster.member(victim).process.kill()?,
        Change::Silence => cluster.network.isolate(victim)?,
        Change::Join => cluster.join(victim)?,
        Change::Leave => cluster.member(victim).tell(&Instruction::Leave)?,
        Change::PauseLeader | Change::PauseFollower => cluster.member(victim).pause(length)?,
        Change::StallDisk => cluster.disk().context("there is no disk")?.stall(victim, length)?,
    }
    let pause = await_view(&mut cluster, &survivors, last_view.len(), length)?;
    let at_clients = cluster.end_interval(&clients)?;
    if event == Change::Join {
        cluster.member(JOINER).hear::<Duration>("joining", PATIENCE)?;
    }
    faults.extend(disagreements(&cluster.finish(&last_view)?));
    let quiet: Vec<_> = quiet.into_iter().enumerate().filter(|&(index, _)| index != victim).map(|(_, it)| it).collect();
    Ok(Round { quiet: longest_gap_ms(&quiet), pause: longest_gap_ms(&pause), at_clients: longest_gap_ms(&at_clients) })
}

/// The survivors' intervals of `length`, up to the first that ends in a view of so many `members`. A member that goes on
/// catches up in this time.
fn await_view(cluster: &mut Cluster, survivors: &[usize], members: usize, length: Duration) -> Result<Vec<Interval>> {
    let (mut intervals, deadline) = (Vec::new(), clock::now() + PATIENCE);
    loop {
        thread::sleep(length);
        let latest = cluster.end_interval(survivors)?;
        let has_view = latest.iter().all(|interval| interval.members == members);
        intervals.extend(latest);
        if has_view {
            return Ok(intervals);
        }
        ensure!(clock::now() < deadline, "the view does not have {members} members {PATIENCE:?} after the event");
    }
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
        let event = self.event.to_possible_value().expect("none is skipped");
        let at_clients = self.client_pause_ms.as_ref().map(|gaps| ("at clients", gaps));
        for (name, gaps) in
            [(event.get_name(), &self.pause_ms), ("quiet", &self.quiet_ms)].into_iter().chain(at_clients)
        {
            writeln!(f, "{name:<11} median {:.1} ms, worst {:.1} ms", gaps.median, gaps.worst)?;
        }
        writeln!(f, "{:<11} {}", "verified", if self.verified { "yes" } else { "NO" })
    }
}
