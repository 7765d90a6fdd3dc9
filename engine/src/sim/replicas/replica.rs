//! A simulated replica's application. It does what [`Replica`](crate::Replica) does, but never waits.

use std::time::Duration;

use super::auditor::Auditor;
use super::failure::Failure;
use super::plan::Plan;
use crate::protocol::app::Next;
use crate::protocol::audit::{Rule, obey};
use crate::protocol::replica::{Driver, Halt, Machine, Piece, Progress, SessionId};
use crate::protocol::report::Refusal;
use crate::protocol::time::Time;
use crate::sim::TICK;

pub struct ReplicaApplication<M> {
    pub machine: M,
    pub driver: Driver,
    plan: Plan,
    last_turn: Time,
    /// How long the machine takes to load.
    pub load_time: Duration,
    /// The machine does nothing before this time.
    pub busy_until: Time,
    /// When it next needs a turn.
    pub deadline: Time,
    /// What has arrived of a snapshot.
    arriving: Option<Vec<u8>>,
    pub has_loaded: bool,
    /// Once the member has ended: why, unless it has left.
    pub end: Option<Option<String>>,
}

impl<M: Machine> ReplicaApplication<M> {
    pub fn new(machine: M, driver: Driver, plan: Plan, now: Time) -> Self {
        let (busy_until, deadline) = (Time(0), Time::NEVER);
        Self {
            machine,
            driver,
            plan,
            last_turn: now,
            load_time: plan.save_time,
            busy_until,
            deadline,
            arriving: None,
            has_loaded: false,
            end: None,
        }
    }

    pub fn run(&mut self, now: Time, auditor: Option<&mut Auditor<M>>) -> Result<(), Failure> {
        let silence = now - std::mem::replace(&mut self.last_turn, now);
        if !obey(Rule::ExpiryByEntries) && silence > self.plan.session_timeout {
            // The runner has no clock to break this rule with.
            for session in 0..self.driver.runner.applied() {
                self.driver.runner.context().close(SessionId(session));
            }
        }
        let outcome = self.work(now, auditor);
        self.deadline = if now < self.busy_until {
            self.busy_until
        } else if self.driver.must_poll() {
            now + TICK
        } else {
            Time::NEVER
        };
        outcome
    }

    fn work(&mut self, now: Time, mut auditor: Option<&mut Auditor<M>>) -> Result<(), Failure> {
        while now >= self.busy_until && self.end.is_none() && self.load()? {
            if let Some((writer, index)) = self.driver.take_unfinished() {
                self.driver.on_snapshot_finished(index, writer.finish().map_err(Into::into))?;
            }
            let mut audit = Ok(());
            let progress = self.driver.step(&mut self.machine, |runner, record| {
                if let Some(auditor) = auditor.as_mut().filter(|_| audit.is_ok()) {
                    audit = auditor.observe(record, runner.digest(), self.has_loaded);
                }
            });
            audit?;
            if let Some(misuse) = self.driver.runner.take_misuse() {
                return Err(Failure::Misuse(misuse.to_string()));
            }
            match progress? {
                Progress::Idle => break,
                Progress::Save => {
                    let is_quick = self.plan.has_quick_saves && self.driver.runner.applied().is_multiple_of(2);
                    let took = if is_quick { Duration::ZERO } else { self.plan.save_time };
                    self.driver.save(&self.machine, || {}, || took)?;
                    self.busy_until = now + took;
                }
                Progress::Load => (self.arriving, self.busy_until) = (Some(Vec::new()), now + self.load_time),
                Progress::Event(Next::Left(_)) => self.end = Some(None),
                Progress::Event(Next::Refused(refusal)) => match *refusal {
                    Refusal::JournalFailed(cause) => self.end = Some(Some(cause)),
                    other => return Err(Failure::Internal(other.to_string())),
                },
                Progress::Worked | Progress::Event(_) => {}
            }
        }
        Ok(())
    }

    /// Loads the snapshot that is arriving, once it is whole. Returns whether there is none to wait for.
    fn load(&mut self) -> Result<bool, Halt> {
        while let Some(snapshot) = &mut self.arriving {
            match self.driver.member.next_piece() {
                Piece::Bytes => snapshot.extend_from_slice(self.driver.member.piece()),
                Piece::End => {
                    self.driver.runner.load(&mut self.machine, &mut &snapshot[..])?;
                    (self.arriving, self.has_loaded) = (None, true);
                }
                Piece::Pending => return Ok(false),
                Piece::Lost => self.arriving = None,
            }
        }
        Ok(true)
    }
}
