//! When a replica saves a snapshot. Replicas take turns, so that one is always free to serve the clients.

use std::collections::VecDeque;
use std::time::Duration;

use serde::{Deserialize, Serialize};
use vcast_journal::summary::Roster;

use super::note::{Incarnation, Note};
use crate::protocol::app::LONGEST_SAVE;

/// A turn passes on after this many microseconds, so that a replica that hangs does not make the journals grow.
const LONGEST_TURN: u64 = 600_000_000;
/// A leader that no other voter has relieved after this many microseconds saves all the same.
const PATIENCE: u64 = 1_000_000;
/// A replica applies at least this many times its snapshot's size before it saves again.
const SPACING: u64 = 2;
/// A save that takes less than this delays the clients less than a change of leader would.
const QUICK_SAVE: Duration = Duration::from_millis(2);

/// Who waits to save. It is replicated state.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Turns {
    /// The first has the turn.
    queue: VecDeque<Incarnation>,
    /// When its turn began.
    since: u64,
}

impl Turns {
    pub fn on_note(&mut self, now: u64, sender: Incarnation, note: Note) {
        match note {
            Note::WantsTurn if self.queue.is_empty() => (self.queue, self.since) = ([sender].into(), now),
            Note::WantsTurn if !self.queue.contains(&sender) => self.queue.push_back(sender),
            Note::EndsTurn => self.retain(now, |waiting| *waiting != sender),
            _ => {}
        }
    }

    pub fn on_view(&mut self, now: u64, roster: &Roster) {
        self.retain(now, |waiting| roster.rank_of(*waiting).is_some());
    }

    #[inline]
    pub fn on_time(&mut self, now: u64) {
        if !self.queue.is_empty() && now.saturating_sub(self.since) > LONGEST_TURN {
            self.queue.pop_front();
            self.since = now;
        }
    }

    fn retain(&mut self, now: u64, keep: impl Fn(&Incarnation) -> bool) {
        if self.queue.front().is_some_and(|first| !keep(first)) {
            self.since = now;
        }
        self.queue.retain(keep);
    }
}

/// Where one replica stands with its next snapshot.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Phase {
    /// It is not due, or waits in the queue.
    Waiting,
    /// It has asked for a turn, and has not read that yet.
    Asking,
    /// It has the turn, and waits until another replica leads, or until this time.
    Yielding(u64),
    /// It saves before the next entry.
    Ready,
    /// It has written its snapshot, and has not read its own `Saved` yet.
    CatchingUp,
    /// It has ended its turn, and has not read that yet.
    Ending,
}

/// One replica's part in the turns. A note that a method returns must be sent.
pub struct Saver {
    /// How many bytes of records make a snapshot due.
    pub every: u64,
    pub is_requested: bool,
    /// How many bytes of records have been applied since the last snapshot.
    pub unsaved: u64,
    snapshot_len: u64,
    /// Whether the last save was quick. The replica then keeps the lead during the next.
    is_quick: bool,
    /// Whether it does so in this turn.
    keeps_lead: bool,
    phase: Phase,
}

impl Saver {
    pub fn new(every: u64) -> Self {
        Self {
            every,
            is_requested: false,
            unsaved: 0,
            snapshot_len: 0,
            is_quick: false,
            keeps_lead: false,
            phase: Phase::Waiting,
        }
    }

    /// Forgets the notes that are on their way, which are lost with the replica's life.
    pub fn on_new_life(&mut self) {
        self.phase = Phase::Waiting;
    }

    pub fn on_loaded(&mut self, len: u64) {
        (self.unsaved, self.snapshot_len, self.is_quick, self.phase) = (0, len, false, Phase::Waiting);
    }

    pub fn on_written(&mut self, len: u64, took: Duration) {
        self.is_quick = took < QUICK_SAVE;
        self.keeps_lead &= took < LONGEST_SAVE;
        (self.unsaved, self.snapshot_len, self.phase, self.is_requested) = (0, len, Phase::CatchingUp, false);
    }

    pub fn on_own_note(&mut self, note: Note) -> Option<Note> {
        match (self.phase, note) {
            (Phase::Asking, Note::WantsTurn) | (Phase::Ending, Note::EndsTurn) => self.phase = Phase::Waiting,
            (Phase::CatchingUp, Note::Saved) => {
                self.phase = Phase::Ending;
                return Some(Note::EndsTurn);
            }
            _ => {}
        }
        None
    }

    /// `is_needed` says that this replica leads, and that another could.
    #[inline]
    pub fn advance(&mut self, now: u64, me: Incarnation, turns: &Turns, is_needed: bool) -> Option<Note> {
        if self.phase == Phase::Waiting && turns.queue.front() == Some(&me) {
            (self.phase, self.keeps_lead) = (Phase::Yielding(now.saturating_add(PATIENCE)), self.is_quick);
        }
        match self.phase {
            Phase::Waiting if self.is_due(is_needed) && !turns.queue.contains(&me) => {
                self.phase = Phase::Asking;
                Some(Note::WantsTurn)
            }
            Phase::Yielding(until) if !is_needed || self.keeps_lead || now >= until => {
                self.phase = Phase::Ready;
                Some(Note::Saving)
            }
            _ => None,
        }
    }

    fn is_due(&self, is_needed: bool) -> bool {
        let due_at = self.every.max(self.snapshot_len.saturating_mul(SPACING));
        // The leader goes last, so that the one that it hands over to has saved already.
        self.is_requested || self.unsaved >= due_at.saturating_add(if is_needed { due_at / 4 } else { 0 })
    }

    #[inline]
    pub fn is_ready(&self) -> bool {
        self.phase == Phase::Ready
    }

    /// Whether this replica should not lead.
    pub fn yields(&self) -> bool {
        !self.keeps_lead && matches!(self.phase, Phase::Yielding(_) | Phase::Ready | Phase::CatchingUp)
    }

    /// When the journal needs an entry for this to advance.
    pub fn deadline(&self) -> Option<u64> {
        if let Phase::Yielding(until) = self.phase { Some(until) } else { None }
    }
}
