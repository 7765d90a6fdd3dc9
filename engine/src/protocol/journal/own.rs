//! This member's own log: what of it is in the journal, what is committed, and when its sender gets room.

use std::collections::VecDeque;
use std::sync::atomic::Ordering::Relaxed;

use vcast_journal::summary::Progress;
use vcast_ringbuf::Reader;
use vcast_wire::chunk::Ack;
use vcast_wire::ids::{Incarnation, Position};

use super::local::LocalJournal;
use super::names::UPLINK;
use crate::protocol::app::AppPort;
use crate::protocol::audit::{Rule, obey};
use crate::protocol::channel::SendingPipe;
use crate::protocol::log::Log;

/// The most places in the uncommitted journal at which its progress is remembered.
const MAX_APPENDED: usize = 1024;

pub struct OwnMessages {
    /// Carries the log to the leader. A listener has none.
    pub pipe: Option<SendingPipe>,
    /// What the uncommitted journal holds of the log, up to each of some positions.
    appended: VecDeque<(Position, Progress)>,
    /// The journal's [`removals`](LocalJournal::removals) when `appended` was last brought up to date.
    removals: u64,
    pub committed: Progress,
    /// Whether it has been in a committed view. It sends nothing before, so a leader that does not know it can tell
    /// a new member from one that has been forgotten.
    pub is_admitted: bool,
    is_newly_admitted: bool,
    ring_size: usize,
}

impl OwnMessages {
    pub fn new(reader: Option<Reader>, ring_size: usize) -> Self {
        let pipe = reader.map(|reader| {
            let mut pipe = SendingPipe::new(reader, ring_size);
            pipe.kept_from = Position(0);
            pipe
        });
        Self {
            pipe,
            appended: VecDeque::new(),
            removals: 0,
            committed: Progress::default(),
            is_admitted: false,
            is_newly_admitted: false,
            ring_size,
        }
    }

    pub fn log(&self) -> Option<&Log> {
        self.pipe.as_ref().filter(|_| self.is_admitted).map(|pipe| &pipe.log)
    }

    /// Whether it has been admitted in this cycle, after which its messages could not be taken up any more.
    pub fn has_news(&self) -> bool {
        self.is_newly_admitted
    }

    /// Sends again all that is not known to be committed, because the leader has changed.
    pub fn restart(&mut self) {
        self.appended.clear();
        if let Some(pipe) = &mut self.pipe {
            pipe.restart(self.committed.sent);
        }
    }

    /// Follows the journal. The application has been `handed` its own messages up to there, and only those make room:
    /// so a sender cannot outrun its own reader.
    #[inline]
    pub fn advance(
        &mut self,
        me: Incarnation,
        journal: &LocalJournal,
        leads: bool,
        handed: Position,
        app: &mut AppPort,
    ) {
        let Some(pipe) = &mut self.pipe else { return };
        // Other records take the positions of those that are removed.
        if std::mem::replace(&mut self.removals, journal.removals) != journal.removals && obey(Rule::CutIsNotStable) {
            self.appended.clear();
        }
        let (end, latest) = (journal.summary.position, self.appended.back().map_or(self.committed, |&(_, last)| last));
        let known = journal.summary.progress_of(me.0).filter(|progress| progress.sent <= pipe.log.committed());
        let (progress, is_new) = (known.unwrap_or_default(), !self.is_admitted && self.appended.is_empty());
        if !journal.knows_end() {
            self.appended.clear();
        } else if progress.sent > latest.sent || (is_new && known.is_some()) {
            self.appended.truncate(MAX_APPENDED - 1);
            self.appended.push_back((end, progress));
        }
        let (before, was_admitted) = (self.committed, self.is_admitted);
        while let Some(&(_, progress)) = self.appended.front().filter(|(end, _)| *end <= journal.committed) {
            (self.committed, self.is_admitted) = (progress, true);
            self.appended.pop_front();
        }
        self.is_newly_admitted = self.is_admitted && !was_admitted;
        if self.committed != before {
            app.note_stable(self.committed.count, self.committed.sent);
        }
        let held = if leads { progress.sent } else { self.committed.sent };
        if held > pipe.flow.freed.get() {
            pipe.on_ack(&Ack::new(UPLINK, held, held));
        }
        pipe.kept_from =
            if obey(Rule::SendersKeepUncommitted) { self.committed.sent.min(handed) } else { pipe.acked() };
        pipe.release();
        if app.life.taken.load(Relaxed) != pipe.log.received.0 {
            app.life.taken.store(pipe.log.received.0, Relaxed);
        }
        app.offer_room(pipe.log.freed() + self.ring_size, pipe.log.committed());
    }
}
