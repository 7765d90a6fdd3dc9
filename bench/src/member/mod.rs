//! One member of `run`: the same application for every system.

mod placement;
mod tally;
mod workload;

use std::time::Duration;

use anyhow::{Context, Result, ensure};
use serde::Serialize;
use serde::de::DeserializeOwned;

pub use tally::Tally;

use crate::clock;
use crate::control::{self, Assignment, Parent, Report, Traffic};
use crate::load::{Schedule, Worker, peak_rss};
use crate::options::{Api, SystemName};
use crate::system::{Caller, Raw, System, Vcast, peer};

/// The longest sleep while there is a deadline or an instruction to look out for.
const TICK: Duration = Duration::from_millis(5);
/// How long to go on waiting for the last messages.
const DRAIN: Duration = Duration::from_secs(15);
/// How long to wait for them where they may be lost for good.
const LOSSY_DRAIN: Duration = Duration::from_millis(200);
/// Time for the last acknowledgements, before idleness is measured.
const SETTLE: Duration = Duration::from_millis(50);
const IDLE: Duration = Duration::from_millis(300);
/// How far from now the start may be, before the clocks are taken to disagree.
const SKEW: Duration = Duration::from_secs(2);

pub fn serve() -> Result<()> {
    // No thread reads yet: a peer needs a process without threads to make its namespaces in.
    let line = control::first_line()?;
    let assignment: Assignment = serde_json::from_str(&line).context("is vcast-bench one version everywhere?")?;
    let index = assignment.index;
    serve_as(assignment, &line).with_context(|| format!("member {index}"))
}

fn serve_as(mut assignment: Assignment, line: &str) -> Result<()> {
    assignment.cores = placement::cores(&assignment);
    let key_file = assignment.key.as_deref().map(placement::key_file).transpose()?;
    assignment.key_file = key_file.as_ref().map(|file| file.path().to_owned());
    let assignment = &assignment;
    // The file goes as soon as it has been read, because a member may end by being killed.
    let forget_key = move || drop(key_file);
    match assignment.options.system {
        SystemName::Raw => Member::serve(Raw::open(assignment)?, assignment),
        SystemName::Vcast if assignment.options.api == Api::C => {
            Member::serve(Caller::open(assignment).inspect(|_| forget_key())?, assignment)
        }
        SystemName::Vcast => Member::serve(Vcast::open(assignment).inspect(|_| forget_key())?, assignment),
        SystemName::Aeron | SystemName::Corosync => Member::serve(peer::Native::open(assignment)?, assignment),
        SystemName::AeronCluster | SystemName::Jgroups => {
            placement::pin(assignment)?;
            match peer::become_java(assignment.options.system, "Member", line)? {}
        }
    }
}

struct Member<'a, S> {
    system: S,
    assignment: &'a Assignment,
    parent: Parent,
    tally: Tally,
    /// How many pieces it has sent.
    sent: u64,
    pings: u64,
    pinged_at: Duration,
    warm_traffic: Option<Traffic>,
}

impl<'a, S: System> Member<'a, S> {
    fn serve(system: S, assignment: &'a Assignment) -> Result<()> {
        let parent = Parent::connect();
        placement::pin(assignment)?;
        let tally = Tally::new(assignment, system.shape());
        Self { system, assignment, parent, tally, sent: 0, pings: 0, pinged_at: Duration::ZERO, warm_traffic: None }
            .go_through_phases()
    }

    fn go_through_phases(&mut self) -> Result<()> {
        let Some(start) = self.answer(&())? else {
            return Ok(());
        };
        let skew = clock::wall().abs_diff(start);
        ensure!(skew < SKEW, "this machine's clock is {skew:.1?} from that of `run`; synchronise them");
        let options = &self.assignment.options;
        let schedule = Schedule::new(clock::from_wall(start), options.warm_up(), options.duration(), options.rate);
        let schedule = Schedule { burst: options.burst.into(), ..schedule };
        let msgs_per_s = self.work(schedule)?;
        let unsent = self.catch_up()?;

        let Some(counts) = self.answer::<Vec<u64>>(&{ self.sent })? else {
            return Ok(());
        };
        self.drain(&counts)?;
        let idles = !self.spins() && !options.system.is_peer();
        let report = Report {
            msgs_per_s,
            unsent,
            traffic: self.system.traffic().zip(self.warm_traffic).map(|(now, warm)| now.since(warm)),
            idle_cpu: if idles {
                Some(self.idle_cpu(options.idle.unwrap_or(SETTLE), options.idle.unwrap_or(IDLE))?)
            } else {
                None
            },
            rss_bytes: peak_rss("self")? + self.system.daemon_rss(),
            ..self.tally.report()
        };
        self.answer::<()>(&report).map(drop)
    }

    /// Answers `run`, and keeps the system going until its next line, or the end of input.
    fn answer<T: DeserializeOwned>(&mut self, value: &impl Serialize) -> Result<Option<T>> {
        self.parent.answer(value, || self.system.receive(TICK, &mut self.tally))
    }

    fn spins(&self) -> bool {
        !self.assignment.cores.is_empty()
    }

    fn drain(&mut self, sent: &[u64]) -> Result<()> {
        let lossy = self.assignment.options.system == SystemName::Raw;
        let deadline = clock::now() + if lossy { LOSSY_DRAIN } else { DRAIN };
        while self.tally.delivered != sent && clock::now() < deadline {
            self.receive(TICK)?;
        }
        Ok(())
    }
}
