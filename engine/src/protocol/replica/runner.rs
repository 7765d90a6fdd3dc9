//! Turns committed records into a machine's inputs.

use std::collections::VecDeque;
use std::panic::{AssertUnwindSafe, catch_unwind};

use serde::{Deserialize, Serialize};
use vcast_journal::record::{Kind, Record, decode};
use vcast_journal::summary::Roster;
use vcast_wire::frame::{self, PREFIX_LEN};
use vcast_wire::ids::Position;
use vcast_wire::session::{CloseReason, SUBSCRIBE};

use super::context::{Context, Limits, Misuse, Owed, SessionId, SessionState};
use super::divergence::Checkpoints;
use super::halt::Halt;
use super::machine::{Input, Machine};
use super::note::{Incarnation, Note};
use super::turns::{Saver, Turns};
use crate::protocol::app::RunnerPort;

/// Replicas compare their digests this many microseconds after the first input that they have not compared.
const CHECK_AFTER: u64 = 1_000_000;
/// A replica that has replayed this many bytes, and has not caught up yet, would rather that another led.
const LONG_REPLAY: u64 = 1 << 20;
/// A replica reports no more digests while this many of its notes wait to be sent.
const MAX_NOTES: usize = 16;

/// The replicated state that the machine does not see.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Agreed {
    /// The index of the last entry of the last record that has been applied whole.
    pub applied: u64,
    pub roster: Roster,
    pub turns: Turns,
    /// The first entry with this time or a later one ends in a checkpoint.
    pub check_due: Option<u64>,
}

/// How far the current record has been applied.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Stage {
    Timers,
    Commands,
    Feed,
    End,
    /// There is no current record.
    Between,
}

pub struct Runner {
    pub(super) cx: Context,
    pub(super) agreed: Agreed,
    stage: Stage,
    /// How many bytes of the current record's body have been applied, and how many commands they hold.
    offset: usize,
    commands: u64,
    /// The application's version at this replica.
    version: u32,
    /// This replica's life in the group. An offline replay has none.
    me: Option<Incarnation>,
    /// Whether the latest view that has been applied has this life in it.
    is_present: bool,
    /// Whether this replica leads in that view, and another voter is there.
    is_needed: bool,
    /// Whether this replica has begun to load a snapshot.
    has_loaded: bool,
    pub saver: Saver,
    pub checkpoints: Checkpoints,
    /// What this replica has yet to send to the others.
    pub notes: VecDeque<Note>,
}

impl Runner {
    pub fn new(port: RunnerPort, limits: Limits, version: u32, snapshot_every: u64) -> Self {
        Self {
            cx: Context::new(port, limits),
            agreed: Agreed::default(),
            stage: Stage::Between,
            offset: 0,
            commands: 0,
            version,
            me: None,
            is_present: false,
            is_needed: false,
            has_loaded: false,
            saver: Saver::new(snapshot_every),
            checkpoints: Checkpoints::default(),
            notes: VecDeque::new(),
        }
    }

    #[inline]
    pub fn applied(&self) -> u64 {
        self.agreed.applied
    }

    #[inline]
    pub fn context(&mut self) -> &mut Context {
        &mut self.cx
    }

    #[inline]
    pub fn port(&mut self) -> &mut RunnerPort {
        &mut self.cx.port
    }

    pub fn leads(&self) -> bool {
        self.cx.port.leads().is_some()
    }

    pub fn is_present(&self) -> bool {
        self.is_present
    }

    pub fn take_misuse(&mut self) -> Option<Misuse> {
        self.cx.misuse.take()
    }

    pub fn digest(&mut self) -> u64 {
        self.cx.digest()
    }

    /// Learns under which name this replica is in the views.
    pub fn set_incarnation(&mut self, me: Incarnation) {
        if self.me.replace(me) != Some(me) {
            self.notes.clear();
            self.saver.on_new_life();
            self.find_own_place();
        }
    }

    /// Learns that a snapshot will replace its state, which may take long.
    pub fn expect_snapshot(&mut self) {
        (self.has_loaded, self.is_present) = (true, false);
    }

    pub(super) fn find_own_place(&mut self) {
        let roster = &self.agreed.roster;
        let rank = self.me.and_then(|me| roster.rank_of(me));
        self.is_present = rank.is_some();
        self.is_needed = rank == Some(usize::from(roster.leader)) && roster.voting_members().count() > 1;
    }

    /// Whether a snapshot must be saved before `record` is applied.
    ///
    /// A record without entries has no index to tell whether a snapshot includes it. So a snapshot is saved only
    /// where it includes all of those at its index, and it does no harm to apply them again.
    #[inline]
    pub fn saves_before(&self, record: &Record<'_>) -> bool {
        self.saver.is_ready() && self.stage == Stage::Between && record.header.count.get() > 0
    }

    /// Applies all of `record`, or what is left of it.
    #[inline]
    pub fn apply<M: Machine>(&mut self, machine: &mut M, record: &Record<'_>) -> Result<(), Halt> {
        self.apply_until(machine, record, u64::MAX)
    }

    /// The same, but stops for good before any entry after `last`.
    #[inline]
    pub fn apply_until<M: Machine>(&mut self, machine: &mut M, record: &Record<'_>, last: u64) -> Result<(), Halt> {
        let work = || {
            while let Some(input) = self.next(record)? {
                if self.cx.index > last {
                    break;
                }
                machine.apply(&mut self.cx, input);
            }
            Ok(())
        };
        catch_unwind(AssertUnwindSafe(work)).unwrap_or_else(|panic| Err(Halt::panicked(self.cx.index, &*panic)))
    }

    /// Ends the last input, and returns the next of `record`. It must be given the same record until there is none.
    #[inline(always)]
    pub fn next<'r>(&mut self, record: &Record<'r>) -> Result<Option<Input<'r>>, Halt> {
        if self.cx.owed != Owed::Nothing {
            self.cx.reply(&[]);
        }
        if self.stage == Stage::Commands
            && self.cx.closing.is_empty()
            && let Some(command) = self.next_command(record)
        {
            return Ok(Some(command));
        }
        self.next_other(record)
    }

    #[inline(always)]
    fn next_command<'r>(&mut self, record: &Record<'r>) -> Option<Input<'r>> {
        let (kind, bytes, _) = frame::split(record.body.get(self.offset..)?)?;
        let session = SessionId(record.header.sender.get());
        self.cx.index = self.agreed.applied + 1 + self.commands;
        self.cx.sessions[self.cx.sender].state.applied += 1;
        (self.offset, self.commands) = (self.offset + PREFIX_LEN + bytes.len(), self.commands + 1);
        if kind == SUBSCRIBE {
            self.cx.owed = Owed::FeedSnapshot;
            Some(Input::Subscribed { session })
        } else {
            self.cx.owed = Owed::Reply;
            Some(Input::Command { session, bytes })
        }
    }

    fn next_other<'r>(&mut self, record: &Record<'r>) -> Result<Option<Input<'r>>, Halt> {
        if self.stage == Stage::Between && !self.begin(record)? {
            return Ok(None);
        }
        loop {
            let input = match self.stage {
                _ if !self.cx.closing.is_empty() => self.close_next(record),
                Stage::Timers => match self.cx.timers.pop_due(self.cx.totals.time) {
                    Some(id) => Some(Input::Timer { id }),
                    None => self.enter_body(record)?,
                },
                Stage::Commands => {
                    let command = self.next_command(record);
                    if command.is_none() {
                        self.stage = Stage::Feed;
                    }
                    command
                }
                Stage::Feed => {
                    self.cx.distribute();
                    self.stage = Stage::End;
                    None
                }
                Stage::End | Stage::Between => {
                    self.end(record);
                    return Ok(None);
                }
            };
            if input.is_some() {
                self.agreed.check_due.get_or_insert(self.cx.totals.time.saturating_add(CHECK_AFTER));
                return Ok(input);
            }
        }
    }

    /// Returns whether `record` has entries that have not been applied.
    fn begin(&mut self, record: &Record<'_>) -> Result<bool, Halt> {
        let header = record.header;
        if header.index.get() > self.agreed.applied + 1 {
            return Err(Halt::Gap { applied: self.agreed.applied, next: header.index.get() });
        }
        self.saver.unsaved += record.bytes.len() as u64;
        if record.kind() == Some(Kind::Commands)
            && let Some(place) = self.cx.find(header.sender.get())
        {
            self.cx.acknowledge(place, Position(header.acknowledged.get()));
        }
        if record.next_index() <= self.agreed.applied + 1 {
            return Ok(false);
        }
        (self.cx.index, self.cx.totals.time) = (header.index.get(), header.time.get());
        (self.stage, self.offset, self.commands) = (Stage::Timers, 0, 0);
        Ok(true)
    }

    /// Takes in what `record` holds, once the timers before it have fired.
    fn enter_body(&mut self, record: &Record<'_>) -> Result<Option<Input<'static>>, Halt> {
        self.stage = Stage::Feed;
        match record.kind() {
            Some(Kind::Commands) => self.find_sender(record),
            Some(Kind::Open) => {
                let output = self.cx.port.open(self.cx.index);
                self.cx.add_session(output, SessionState::default());
                return Ok(Some(Input::Opened { session: SessionId(self.cx.index) }));
            }
            Some(Kind::Close) => {
                if let Some(place) = self.cx.find(record.header.sender.get()) {
                    self.cx.begin_close(place, decode(record.body).unwrap_or(CloseReason::Expired));
                }
            }
            Some(Kind::View) => return self.install(record),
            Some(Kind::Messages) => self.read_notes(record),
            Some(Kind::Service) => {}
            None => return Err(Halt::UnknownEntry { index: self.cx.index }),
        }
        Ok(None)
    }

    /// Goes on with the commands of `record`, unless their session has ended.
    fn find_sender(&mut self, record: &Record<'_>) {
        self.stage = Stage::Feed;
        if let Some(place) = self.cx.find(record.header.sender.get()) {
            (self.cx.sender, self.stage) = (place, Stage::Commands);
        }
    }

    fn close_next(&mut self, record: &Record<'_>) -> Option<Input<'static>> {
        let session = self.cx.finish_close();
        match self.stage {
            Stage::Commands => self.find_sender(record),
            // The machine may publish when it is told.
            Stage::End => self.stage = Stage::Feed,
            _ => {}
        }
        Some(Input::Closed { session: session? })
    }

    fn install(&mut self, record: &Record<'_>) -> Result<Option<Input<'static>>, Halt> {
        self.agreed.roster = decode(record.body).ok_or(Halt::UnknownEntry { index: self.cx.index })?;
        self.agreed.turns.on_view(self.cx.totals.time, &self.agreed.roster);
        self.find_own_place();
        let lowest = self.agreed.roster.founding.voters.iter().map(|voter| voter.version).min().unwrap_or(0);
        if lowest <= self.cx.totals.version {
            return Ok(None);
        }
        self.check_version(lowest)?;
        self.cx.totals.version = lowest;
        Ok(Some(Input::Version(lowest)))
    }

    pub(super) fn check_version(&self, required: u32) -> Result<(), Halt> {
        if required > self.version { Err(Halt::Outdated { own: self.version, required }) } else { Ok(()) }
    }

    fn read_notes(&mut self, record: &Record<'_>) {
        let Agreed { roster, turns, .. } = &mut self.agreed;
        let rank = usize::try_from(record.header.sender.get()).ok();
        let Some(sender) = rank.and_then(|rank| roster.members.get(rank)) else { return };
        let mut rest = record.body;
        while let Some((_, message, after)) = frame::split(rest) {
            rest = after;
            let Some(note) = Note::read(message) else { continue };
            turns.on_note(self.cx.totals.time, sender.incarnation, note);
            if let Note::Digest { index, digest } = note {
                self.checkpoints.on_report(roster, sender, index, digest);
            } else if self.me == Some(sender.incarnation) {
                self.notes.extend(self.saver.on_own_note(note));
            }
        }
    }

    fn end(&mut self, record: &Record<'_>) {
        let (index, now) = (record.last_index(), self.cx.totals.time);
        (self.stage, self.agreed.applied) = (Stage::Between, index);
        self.agreed.turns.on_time(now);
        if self.agreed.check_due.take_if(|due| *due <= now).is_some() {
            let digest = self.cx.digest();
            self.checkpoints.add(index, digest);
            if self.is_present && self.notes.len() < MAX_NOTES {
                self.notes.push_back(Note::Digest { index, digest });
            }
        }
    }

    /// Passes on to the port all that follows from the records so far. It is called between records.
    pub fn flush(&mut self) {
        self.cx.flush();
        if let Some(me) = self.me.filter(|_| self.is_present) {
            self.notes.extend(self.saver.advance(self.cx.totals.time, me, &self.agreed.turns, self.is_needed));
        }
        let deadlines = [self.cx.timers.first(), self.agreed.check_due, self.saver.deadline()];
        self.cx.port.set_next_timer(deadlines.into_iter().flatten().min());
        let is_far_behind = !self.is_present && (self.has_loaded || self.saver.unsaved > LONG_REPLAY);
        self.cx.port.set_saving(false);
        self.cx.port.set_yields(self.saver.yields() || is_far_behind);
    }
}
