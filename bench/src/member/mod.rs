//! One member's process: the same application for every system.

pub mod payload;
mod schedule;
mod tally;
mod workload;

use std::sync::mpsc::{Receiver, TryRecvError};
use std::time::Duration;
use std::{fs, io};

use anyhow::{Context, Result, ensure};
use core_affinity::CoreId;
use serde::Serialize;

pub use tally::Tally;

use crate::clock;
use crate::control::{self, Assignment, Report};
use crate::options::{Api, SystemName};
use crate::system::{Caller, Raw, System, Vcast};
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

pub fn serve() -> Result<()> {
    let input = control::lines(io::stdin());
    let assignment: Assignment = serde_json::from_str(&input.recv()?)?;
    match assignment.options.system {
        SystemName::Raw => Raw::open(&assignment).and_then(|s| Member::serve(s, &assignment, input)),
        _ if assignment.options.api == Api::C => {
            Caller::open(&assignment).and_then(|s| Member::serve(s, &assignment, input))
        }
        _ => Vcast::open(&assignment).and_then(|s| Member::serve(s, &assignment, input)),
    }
    .with_context(|| format!("member {}", assignment.index))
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
}

impl<'a, S: System> Member<'a, S> {
    fn serve(system: S, assignment: &'a Assignment, input: Receiver<String>) -> Result<()> {
        if let Some(&id) = assignment.cores.first() {
            ensure!(core_affinity::set_for_current(CoreId { id }), "cannot run on core {id}");
        }
        let tally = Tally::new(assignment, system.shape());
        Self { system, assignment, input, tally, sent: 0, pings: 0, pinged_at: Duration::ZERO }.go_through_phases()
    }

    fn go_through_phases(&mut self) -> Result<()> {
        let Some(start) = self.answer(&())? else {
            return Ok(());
        };
        let schedule = Schedule::new(serde_json::from_str(&start)?, &self.assignment.options);
        let msgs_per_s = self.work(schedule)?;
        let unsent = self.catch_up(schedule)?;

        let Some(counts) = self.answer(&{ self.sent })? else {
            return Ok(());
        };
        self.drain(&serde_json::from_str::<Vec<u64>>(&counts)?)?;
        let report = Report {
            msgs_per_s,
            unsent,
            traffic: self.system.traffic(),
            idle_cpu: self.idle_cpu()?,
            rss_bytes: peak_rss().context("cannot read VmHWM in /proc/self/status")?,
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
        if self.spins() {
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
    let status = fs::read_to_string("/proc/self/status").ok()?;
    let (_, rest) = status.split_once("VmHWM:")?;
    Some(rest.split_whitespace().next()?.parse::<u64>().ok()? << 10)
}
