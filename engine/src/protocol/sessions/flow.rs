//! The two ends of one log of a connection. They pace and repair it as those of any log, but need no ring.

use std::time::Duration;

use vcast_wire::burst::Burst;
use vcast_wire::chunk::{Ack, Missing, Tag};
use vcast_wire::frame::Prefix;
use vcast_wire::ids::{Position, Rank};
use vcast_wire::session::ANSWERS;

use crate::protocol::log::{Fetch, Tail, Window};
use crate::protocol::time::{Pace, Time, Watchdog};

/// An acknowledgement whose log is a log's name plus this comes from the writer. It says how far the log has been
/// transmitted, and asks for an acknowledgement at once.
pub const TAIL: u8 = 4;
/// One whose log is a name plus this comes from the leader. It says how many bytes the writer may send beyond those
/// that have been taken.
pub const GRANT: u8 = 8;
/// What a client may send before its first grant.
pub const FIRST_GRANT: usize = 16 << 10;
/// Any other acknowledgement waits this long for a datagram to ride in.
const ACK_DELAY: Duration = Duration::from_millis(1);

/// The writer's end. Its owner holds the bytes.
pub struct Outgoing {
    name: Rank,
    window: Window,
    /// How far the receiver holds the log, and how far it has taken whole frames from it.
    pub held: Position,
    pub taken: Position,
    /// How many bytes may be sent beyond what the receiver has taken.
    pub room: usize,
    /// The bytes before this may be sent.
    admitted: Position,
    /// Whether the window or the room is nearly used up.
    is_pressed: bool,
    pub watchdog: Watchdog,
}

impl Outgoing {
    pub fn new(name: Rank, start: Position, room: usize) -> Self {
        Self {
            name,
            window: Window::new(start),
            held: start,
            taken: start,
            room,
            admitted: start,
            is_pressed: false,
            watchdog: Watchdog::IDLE,
        }
    }

    pub fn name(&self) -> Rank {
        self.name
    }

    pub fn unsent(&self) -> usize {
        self.admitted - self.window.sent()
    }

    pub fn on_ack(&mut self, ack: &Ack) {
        let held = Position(ack.received.get());
        if held <= self.window.sent() {
            self.held = self.held.max(held);
            self.taken = self.taken.max(Position(ack.freed.get()).min(held));
        }
    }

    pub fn on_nak(&mut self, now: Time, ranges: &[Missing], datagram: usize) {
        self.window.lost(now, ranges, datagram);
    }

    /// Takes the log up towards `end`, within `ceiling` bytes in flight. Returns whether an acknowledgement is overdue.
    pub fn advance(&mut self, now: Time, end: Position, datagram: usize, ceiling: usize, pace: Pace) -> bool {
        self.window.acknowledged(now, self.held, datagram);
        self.admitted = self.admitted.max(self.window.admit(end.min(self.taken + self.room), ceiling, datagram));
        self.is_pressed = self.admitted < end || self.admitted - self.held > self.window.size() / 2;
        // More queries are answered only once answers have been taken, so the news of that must not be lost.
        let awaited = if self.name == ANSWERS { self.taken } else { self.held };
        let progress = (awaited < end).then_some(self.held.0.wrapping_add(self.taken.0));
        self.watchdog.fires(now, progress, Pace { first: pace.first + 2 * ACK_DELAY, ..pace })
    }

    /// Whether nothing has been acknowledged for several pings.
    pub fn is_stuck(&self) -> bool {
        self.watchdog.is_desperate() && !self.window.is_idle()
    }

    pub fn write_tail(&self, burst: &mut Burst<'_>) {
        burst.put(Tag::Acks, &Ack::new(Rank(self.name.0 + TAIL), self.window.sent(), Position(0)), &[]);
    }

    /// Writes what is unsent, which `read` gives. Returns how many bytes fitted.
    pub fn write_data<'a>(
        &mut self,
        now: Time,
        burst: &mut Burst<'_>,
        read: impl Fn(Rank, Position, Position) -> &'a [u8],
    ) -> usize {
        let from = self.window.sent();
        if from >= self.admitted {
            return 0;
        }
        if self.is_pressed {
            self.write_tail(burst);
        }
        let bytes = read(self.name, from, self.admitted);
        if bytes.is_empty() {
            // The bytes are gone, so the receiver has had them through an earlier connection, or is not this log's.
            self.admitted = from;
        }
        self.window.transmitted(now, burst.put_data(self.name, from, bytes));
        self.window.sent() - from
    }
}

/// The receiver's end.
pub struct Incoming {
    name: Rank,
    bytes: Tail,
    pub fetch: Fetch,
    room: usize,
    /// At the leader: how much of that room the writer is to use, unless one frame needs more.
    pub share: Option<usize>,
    /// What the last acknowledgement said had been taken.
    told_taken: Position,
    ack_due: Time,
}

impl Incoming {
    pub fn new(name: Rank, start: Position, room: usize) -> Self {
        let (bytes, fetch) = (Tail::with(start, Vec::new()), Fetch::new(start, Rank(0)));
        Self { name, bytes, fetch, room, share: None, told_taken: start, ack_due: Time::NEVER }
    }

    pub fn name(&self) -> Rank {
        self.name
    }

    /// The end of the frames that have been taken.
    #[inline]
    pub fn taken(&self) -> Position {
        self.bytes.start()
    }

    /// Every byte before this has arrived.
    #[inline]
    pub fn received(&self) -> Position {
        self.fetch.gaps.contiguous()
    }

    /// What has arrived in order, and has not been taken.
    #[inline]
    pub fn pending(&self) -> &[u8] {
        self.bytes.read(self.taken(), self.received())
    }

    /// Gives up the pending bytes before `to`.
    pub fn take(&mut self, now: Time, to: Position) {
        self.bytes.release(to.min(self.received()));
        if self.taken() - self.told_taken > self.share.unwrap_or(self.room).min(self.room) / 4 {
            self.ack_due = now;
        } else if self.taken() != self.told_taken {
            // The writer may be waiting for this, or for the larger grant that the next frame needs.
            self.ack_due = self.ack_due.min(now + ACK_DELAY);
        }
    }

    /// Stores what is new in `bytes`.
    #[inline]
    pub fn insert(&mut self, now: Time, from: Position, bytes: &[u8]) {
        let to = from + bytes.len();
        // A sender stays within the room, so this refuses only nonsense.
        if to > self.taken() + self.room {
            return;
        }
        let tail = &mut self.bytes;
        self.fetch.arrive(now, from, to, |gaps| {
            gaps.arrive(from, to, |start, end| tail.write_at(start, &bytes[start - from..end - from]));
        });
        self.ack_due = self.ack_due.min(now + ACK_DELAY);
    }

    /// Learns that the log has been transmitted up to `to`.
    pub fn on_tail(&mut self, now: Time, to: Position) {
        if to <= self.taken() + self.room {
            self.fetch.gaps.expect(to);
        }
        self.ack_due = now;
    }

    pub fn deadline(&self) -> Time {
        self.ack_due.min(self.fetch.deadline())
    }

    /// Acknowledges, unless the writer knows all that it would learn.
    pub fn write_ack(&mut self, burst: &mut Burst<'_>) {
        if self.ack_due != Time::NEVER || self.told_taken != self.taken() {
            (self.ack_due, self.told_taken) = (Time::NEVER, self.taken());
            burst.put(Tag::Acks, &Ack::new(self.name, self.received(), self.taken()), &[]);
            if let Some(share) = self.share {
                let grant = share.max(Prefix::read(self.pending()).map_or(0, Prefix::frame_len)).min(self.room);
                burst.put(Tag::Acks, &Ack::new(Rank(self.name.0 + GRANT), Position(grant as u64), Position(0)), &[]);
            }
        }
    }

    pub fn trim(&mut self) {
        self.bytes.trim();
    }
}
