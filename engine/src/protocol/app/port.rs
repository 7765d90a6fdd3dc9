//! The engine's end of the boundary with the application, for one group or topic.

use std::io;
use std::sync::Arc;
use std::sync::atomic::Ordering::{AcqRel, Acquire, Relaxed, Release};

use vcast_ringbuf::Reader;
use vcast_wire::ids::{Position, ViewId};

use super::notice::{Notice, Notices};
use super::{Conclusion, Life, Loss, OwnLog, Promise, Replies, Shared};
use crate::protocol::report::{Departure, Reason, Ticket};
use crate::protocol::rings::ring;

/// What has changed that a thread may be waiting for, and that no notice tells of.
#[derive(Clone, Copy, Debug, Default)]
pub struct Wakes {
    /// A sender or a donor has room.
    pub room: bool,
    /// More of this member's messages are stable.
    pub stable: bool,
    /// State has arrived.
    pub state: bool,
}

impl std::ops::BitOrAssign for Wakes {
    fn bitor_assign(&mut self, other: Self) {
        *self =
            Self { room: self.room | other.room, stable: self.stable | other.stable, state: self.state | other.state };
    }
}

/// All that the engine tells the application, and reads of what it has done.
pub struct AppPort {
    pub group: Arc<str>,
    pub shared: Arc<Shared>,
    pub life: Arc<Life>,
    pub notices: Notices,
    pub wakes: Wakes,
    /// Whether the application is handed no messages.
    pub send_only: bool,
}

impl AppPort {
    pub fn new(group: &str, shared: Arc<Shared>) -> Self {
        let (group, life) = (group.into(), shared.new_life(0));
        Self { group, shared, life, notices: Notices::default(), wakes: Wakes::default(), send_only: false }
    }

    /// Makes the log of the current life, and returns the application's writer and two readers.
    pub fn new_log(&self, ring_size: usize) -> io::Result<(OwnLog, [Reader; 2])> {
        let (writer, readers) = ring(ring_size, 0)?;
        Ok((OwnLog { writer, life: self.life.clone() }, readers))
    }

    /// Starts a new life, and tells the application how the last one ended. Returns the readers of the new log.
    pub fn next_life(&mut self, departure: Departure, ring_size: usize) -> io::Result<[Reader; 2]> {
        self.shared.tally.exclusions.add(1);
        self.life = self.shared.new_life(self.life.number.wrapping_add(1));
        let (log, readers) = self.new_log(ring_size)?;
        self.notices.push(Notice::Excluded(Box::new((departure, log))));
        Ok(readers)
    }

    /// Whether the application has yet to read that the last life ended. The next one waits for that.
    pub fn is_dormant(&self) -> bool {
        self.shared.life() != self.life.number
    }

    /// The first `messages` of this life are stable, and they end at `end`.
    pub fn note_stable(&mut self, messages: u64, end: Position) {
        self.shared.activity.note_stable(self.life.number, end);
        self.life.stable.store(messages, Release);
        self.wakes.stable = true;
    }

    /// How far each log of `view` is in the node's queue, once that view is, and no backlog can let
    /// the events of other groups overtake it.
    pub fn queued(&self, view: ViewId) -> Option<&[Position]> {
        let caught_up = || self.shared.caught_up.load(Acquire) == self.life.number.wrapping_add(1);
        let taken = &self.notices.taken;
        (taken.view == view && (!taken.had_state || caught_up())).then_some(&taken.positions)
    }

    /// Gives the application the end of a call: through its promise if it has one, or else as an event.
    #[inline]
    pub fn answer<'a>(&mut self, conclusion: Conclusion, replies: impl Replies<'a>, promise: Option<Promise>) {
        if let Some(promise) = promise {
            if self.shared.calls.give_back(conclusion.weight) {
                self.announce_writable();
            }
            promise.fulfil(&self.group, conclusion, replies);
        } else if let Some(answers) = self.notices.answers(&self.shared) {
            answers.push(conclusion, replies);
        }
    }

    /// Replies of this `weight` wait no longer. If a reply was refused for which there is room now, this says so.
    #[inline]
    pub fn note_replies_sent(&mut self, weight: usize) {
        self.shared.replies.cancel(weight);
        if self.shared.replies.take_refusal() {
            self.wakes.room = true;
            self.announce_writable();
        }
    }

    pub fn announce_writable(&mut self) {
        if !self.shared.writable_queued.swap(true, AcqRel) {
            self.notices.push(Notice::Writable);
        }
    }

    /// Tells a sender that was refused when it would be no longer. Its ring has room up to `limit`.
    #[inline]
    pub fn offer_room(&mut self, limit: Position, committed: Position) {
        let taken = &self.life.taken;
        let has_room = |end| Position(end) <= limit && committed < Position(taken.load(Relaxed)) + Life::AHEAD;
        let offer = self.life.room.offer(has_room);
        self.wakes.room |= offer.wake;
        if offer.event {
            self.announce_writable();
        }
    }

    /// Makes the node's close fail, unless the application reads this group's last event before that.
    pub fn record_loss(&self, cause: &dyn std::fmt::Display) {
        let loss = Loss { group: self.group.clone(), cause: cause.to_string() };
        self.shared.activity.domain.losses.record(&self.shared, loss);
    }

    /// Ends the current life.
    pub fn depart(&mut self, reason: Option<Reason>) -> Departure {
        self.life.ended.store(true, Release);
        (self.wakes.room, self.wakes.stable) = (true, true);
        let last_stable = Ticket { life: self.life.id, sequence: self.life.stable.load(Acquire) };
        Departure { group: self.group.clone(), reason, last_stable }
    }
}
