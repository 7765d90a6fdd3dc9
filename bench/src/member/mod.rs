//! One member's process: the same application for every system.

pub mod payload;
mod placement;
mod schedule;
mod tally;
mod workload;

use std::sync::mpsc::{Receiver, TryRecvError};
use std::time::Duration;
use std::{fs, io};

use anyhow::{Context, Result, ensure};
use serde::Serialize;

pub use tally::Tally;

use crate::clock;
use crate::control::{self, Assignment, Report, Traffic};
use crate::options::{Api, SystemName};
use crate::system::{Caller, Raw, System, Vcast, peer};
use schedule::Schedule;

/// The longest sleep while there is a deadline or an instruction to look out for.
const TICK: Duration = Duration::from_millis(5);
/// How long to go on waiting for the last messages.
const DRAIN: Duration = Duration::from_secs(15);
/// The same where they may be lost for good.
const LOSSY_DRAIN: Duration = Duration::from_millis(200);
/// Time for the last acknowledgements, before idleness is measured.
const SETTLE: Duration = Duration::from_millis(50);
const IDLE: Duration = Duration::from_millis(300);
/// How far from now the start may be, before the clocks are taken to disagree.
const SKEW: Duration = Duration::from_secs(2);

pub fn serve() -> Result<()> {
    // No thread reads yet: a peer needs a process without threads to make its namespaces in.
    let line = io::stdin().lines().next().context("`run` gave no assignment")??;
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
            match peer::become_java(assignment, line)? {}
        }
    }
}

struct Member<'a, S> {
    system: S,
    assignment: &'a Assignment,
    input: Receiver<String>,
    tally: Tally,
    /// In pieces.
    sent: u64,
    pings: u64,
    pinged_at: Duration,
    warm_traffic: Option<Traffic>,
}

impl<'a, S: System> Member<'a, S> {
    fn serve(system: S, assignment: &'a Assignment) -> Result<()> {
        let input = control::lines(io::stdin());
        placement::pin(assignment)?;
        let tally = Tally::new(assignment, system.shape());
        Self { system, assignment, input, tally, sent: 0, pings: 0, pinged_at: Duration::ZERO, warm_traffic: None }
            .go_through_phases()
    }

    fn go_through_phases(&mut self) -> Result<()> {
        let Some(start) = self.answer(&())? else {
            return Ok(());
        };
        let start = serde_json::from_str(&start)?;
        let skew = clock::wall().abs_diff(start);
        ensure!(skew < SKEW, "this machine's clock is {skew:.1?} from that of `run`; synchronise them");
        let schedule = Schedule::new(clock::from_wall(start), &self.assignment.options);
        let msgs_per_s = self.work(schedule)?;
        let unsent = self.catch_up(schedule)?;

        let Some(counts) = self.answer(&{ self.sent })? else {
            return Ok(());
        };
        self.drain(&serde_json::from_str::<Vec<u64>>(&counts)?)?;
        let report = Report {
            msgs_per_s,
            unsent,
            traffic: self.system.traffic().zip(self.warm_traffic).map(|(now, warm)| now.since(warm)),
            idle_cpu: self.idle_cpu()?,
            rss_bytes: peak_rss().context("cannot read VmHWM in /proc/self/status")? + self.system.daemon_rss(),
            ..self.tally.report()
        };
        self.answer(&report).map(drop)
    }

    /// Answers `run`, and keeps the system going until its next line, or the end of input.
    fn answer(&mut self, value: &impl Serialize) -> Result<Option<String>> {
        control::write(io::stdout(), value)?;
        loop {
            match self.input.try_recv() {
                Ok(line) => return Ok(Some(line)),
                Err(TryRecvError::Disconnected) => return Ok(None),
                Err(TryRecvError::Empty) => self.system.receive(TICK, &mut self.tally)?,
            }
        }
    }

    fn spins(&self) -> bool {
        !self.assignment.cores.is_empty()
    }

    fn receive(&mut self, timeout: Duration) -> Result<()> {
        let timeout = if self.spins() { Duration::ZERO } else { timeout };
        self.system.receive(timeout, &mut self.tally)
    }

    fn receive_until(&mut self, deadline: Duration) -> Result<()> {
        while let Some(left) = deadline.checked_sub(clock::now()) {
            self.receive(left)?;
        }
        Ok(())
    }

    fn drain(&mut self, sent: &[u64]) -> Result<()> {
        let lossy = self.assignment.options.system == SystemName::Raw;
        let deadline = clock::now() + if lossy { LOSSY_DRAIN } else { DRAIN };
        while self.tally.delivered != sent && clock::now() < deadline {
            self.receive(TICK)?;
        }
        Ok(())
    }

    fn idle_cpu(&mut self) -> Result<Option<f64>> {
        if self.spins() || self.assignment.options.system.is_peer() {
            return Ok(None);
        }
        self.receive_until(clock::now() + SETTLE)?;
        let (began, used) = (clock::now(), clock::cpu_used());
        self.receive_until(began + IDLE)?;
        Ok(Some((clock::cpu_used() - used).div_duration_f64(clock::now() - began)))
    }
}

/// Unlike `getrusage`, this does not count the process that forked us.
pub fn peak_rss() -> Option<u64> {
    peak_rss_of("self")
}

pub fn peak_rss_of(process: &str) -> Option<u64> {
    let status = fs::read_to_string(format!("/proc/{process}/status")).ok()?;
    let (_, rest) = status.split_once("VmHWM:")?;
    Some(rest.split_whitespace().next()?.parse::<u64>().ok()? << 10)
}
