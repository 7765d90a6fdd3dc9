//! Connects a runner to its engine: reads the member's notices, and sends what the runner has to say.

use std::io::{self, Write};
use std::time::Duration;

use vcast_journal::record::{Record, Records};
use vcast_journal::store::{Handle, SnapshotWriter};

use super::context::Misuse;
use super::halt::Halt;
use super::machine::Machine;
use super::member::Member;
use super::note::Note;
use super::runner::Runner;
use crate::protocol::app::Next;

/// The runner's output goes to the engine when this many bytes of records have been applied, if not before.
const BATCH: usize = 64 << 10;

/// What a step has come to.
pub enum Progress {
    /// There is nothing to do until the engine wakes the runner.
    Idle,
    Worked,
    /// The caller must call [`Driver::save`].
    Save,
    /// The caller must load the snapshot that [`Member::next_piece`] gives.
    Load,
    /// An event that is not the runner's to handle, such as a warning or the end of the member.
    Event(Next),
}

pub struct Driver {
    pub runner: Runner,
    pub member: Member,
    pub store: Handle,
    /// A snapshot that is written, with its index. It waits until the store has marked that entry committed.
    unfinished: Option<(SnapshotWriter, u64)>,
    /// Whether the application has asked for something since the last step.
    is_asked: bool,
}

/// Calls a function before each write.
struct Breathing<W, F>(W, F);

impl<W: Write, F: FnMut()> Write for Breathing<W, F> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        (self.1)();
        self.0.write(&bytes[..bytes.len().min(4 * BATCH)])
    }

    fn flush(&mut self) -> io::Result<()> {
        self.0.flush()
    }
}

impl Driver {
    pub fn new(runner: Runner, member: Member, store: Handle) -> Self {
        Self { runner, member, store, unfinished: None, is_asked: false }
    }

    pub fn request_snapshot(&mut self) {
        (self.runner.saver.is_requested, self.is_asked) = (true, true);
    }

    /// Whether [`take_unfinished`](Self::take_unfinished) is to be tried soon, though nothing will wake the runner.
    pub fn must_poll(&self) -> bool {
        self.unfinished.is_some()
    }

    /// Whether a step would do anything.
    #[inline]
    pub fn has_work(&mut self) -> bool {
        self.heed_engine();
        self.member.has_next() || self.runner.port().has_queries() || self.is_asked
    }

    #[inline]
    fn heed_engine(&mut self) {
        if self.runner.port().take_snapshot_request() {
            self.request_snapshot();
        }
    }

    /// Applies one batch of records, and answers the queries that can be. `observe` sees each record once it is applied.
    #[inline]
    pub fn step<M: Machine>(
        &mut self,
        machine: &mut M,
        mut observe: impl FnMut(&mut Runner, &Record<'_>),
    ) -> Result<Progress, Halt> {
        let (mut progress, mut budget) = (Progress::Idle, BATCH);
        while matches!(progress, Progress::Idle | Progress::Worked) && budget > 0 && self.member.has_next() {
            progress = match self.member.next.take() {
                Some(Next::Messages) => self.apply(machine, &mut budget, &mut observe)?,
                Some(Next::View(view)) => {
                    self.runner.set_incarnation(view.me().incarnation().0);
                    Progress::Worked
                }
                state @ Some(Next::State { .. }) => {
                    self.member.next = state;
                    self.runner.expect_snapshot();
                    Progress::Load
                }
                Some(event) => Progress::Event(event),
                None => Progress::Idle,
            };
        }
        self.heed_engine();
        self.is_asked = false;
        self.runner.flush();
        let applied = self.runner.applied();
        // A query changes nothing, and its client would ask each next leader too. So its panic stops no replica.
        let mut has_panicked = false;
        let answered = self.runner.port().answer_queries(applied, |question, reply| {
            let is_answered = Halt::catch(applied, || machine.query(question, reply)).is_ok();
            has_panicked |= !is_answered;
            is_answered
        });
        if has_panicked {
            self.runner.context().misuse = Some(Misuse::QueryPanicked(applied));
        }
        self.publish();
        match (self.runner.checkpoints.outvoted_at, progress) {
            (Some(index), _) => Err(Halt::Diverged { index }),
            (None, Progress::Idle) if answered > 0 => Ok(Progress::Worked),
            (None, progress) => Ok(progress),
        }
    }

    #[inline]
    fn apply<M: Machine>(
        &mut self,
        machine: &mut M,
        budget: &mut usize,
        observe: &mut impl FnMut(&mut Runner, &Record<'_>),
    ) -> Result<Progress, Halt> {
        let Some((_, bytes, offset)) = self.member.inbox.messages() else { return Ok(Progress::Worked) };
        for record in Records(bytes) {
            if self.runner.saves_before(&record) {
                return Ok(Progress::Save);
            }
            self.runner.apply(machine, &record)?;
            observe(&mut self.runner, &record);
            *offset += record.bytes.len();
            *budget = budget.saturating_sub(record.bytes.len());
            if *budget == 0 {
                break;
            }
        }
        Ok(Progress::Worked)
    }

    fn publish(&mut self) {
        // A note that does not fit waits for the next step, which the records of those before it will bring.
        while self.runner.notes.front().is_some_and(|&note| self.member.send(note)) {
            self.runner.notes.pop_front();
        }
        let applied = self.runner.applied();
        self.member.wakes_engine |= self.runner.port().publish(applied);
    }

    /// Writes a snapshot. `breathe` is called every so often meanwhile, and `took` at the end, for the time so far.
    pub fn save(
        &mut self,
        machine: &impl Machine,
        breathe: impl FnMut(),
        took: impl FnOnce() -> Duration,
    ) -> Result<(), Halt> {
        let index = self.runner.applied();
        self.runner.port().set_saving(true);
        let writer = self.store.save_snapshot(index).map_err(|error| Halt::Save { index, cause: error.into() });
        let written = writer.and_then(|writer| {
            let mut writer = Breathing(writer, breathe);
            let len = self.runner.save(machine, &mut writer)?;
            self.unfinished = Some((writer.0, index));
            Ok(len)
        });
        self.runner.saver.on_written(*written.as_ref().unwrap_or(&0), took());
        self.unless_leaving(written.map(drop))
    }

    /// The snapshot that has been written and its index, once the store is ready for it. The caller must finish it,
    /// and pass the outcome to [`on_snapshot_finished`](Self::on_snapshot_finished).
    #[inline]
    pub fn take_unfinished(&mut self) -> Option<(SnapshotWriter, u64)> {
        self.unfinished.take_if(|(writer, _)| writer.is_ready())
    }

    pub fn on_snapshot_finished(&mut self, index: u64, outcome: io::Result<()>) -> Result<(), Halt> {
        self.unless_leaving(outcome.map_err(|cause| Halt::Save { index, cause }))?;
        self.runner.notes.push_back(Note::Saved);
        Ok(())
    }

    /// A member that leaves closes its store, and needs no snapshot any more.
    fn unless_leaving(&self, saved: Result<(), Halt>) -> Result<(), Halt> {
        match saved {
            Err(Halt::Save { .. }) if self.member.shared().is_closed() => Ok(()),
            other => other,
        }
    }
}
