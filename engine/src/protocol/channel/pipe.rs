//! The two ends of a log that goes from one process to another. The receiver pulls it by announcing room.

use std::time::Duration;

use vcast_ringbuf::Reader;

use crate::protocol::log::{Log, Window};
use crate::protocol::time::{Pace, Time, Watchdog};
use vcast_wire::burst::Burst;
use vcast_wire::chunk::{Ack, Missing, Tag};
use vcast_wire::ids::{Position, Rank};

/// An acknowledgement waits this long for a datagram to ride in, unless it is for this many bytes.
const ACK_DELAY: Duration = Duration::from_micros(300);
const ACK_BYTES: usize = 2 << 10;
/// Added to a pipe's number in an [`Ack`] that says how far its sender has transmitted.
pub const TAIL: u8 = 2;

pub struct Outflow {
    pub log: Log,
    window: Window,
    /// The size of the receiver's ring.
    room: usize,
    pub acked: Position,
    freed: Position,
    pub watchdog: Watchdog,
}

impl Outflow {
    pub fn new(reader: Reader, room: usize) -> Self {
        let (log, start) = (Log::local(reader, Rank(0)), Position(0));
        Self { log, window: Window::new(start), room, acked: start, freed: start, watchdog: Watchdog::IDLE }
    }

    pub fn on_ack(&mut self, ack: &Ack) {
        let received = Position(ack.received.get());
        if received <= self.window.sent {
            (self.acked, self.freed) = (self.acked.max(received), self.freed.max(Position(ack.freed.get())));
        }
    }

    pub fn on_nak(&mut self, now: Time, ranges: &[Missing], datagram: usize) {
        self.window.lost(now, ranges, datagram);
    }

    /// Takes up what may be sent, within `ceiling` bytes in flight. Returns whether acknowledgements are overdue.
    pub fn advance(&mut self, now: Time, datagram: usize, ceiling: usize, pace: Pace) -> bool {
        let committed = self.log.committed();
        self.window.acknowledged(now, self.acked, datagram);
        self.log.release(self.acked);
        let admitted = self.window.admit(committed.min(self.freed + self.room), ceiling, datagram);
        self.log.received = self.log.received.max(admitted);
        let progress = (self.acked < committed).then_some(self.acked.0.wrapping_add(self.freed.0));
        self.watchdog.fires(now, progress, Pace { first: pace.first + ACK_DELAY, ..pace })
    }

    pub fn has_data(&self) -> bool {
        self.window.sent < self.log.received
    }

    pub fn is_drained(&self) -> bool {
        self.acked == self.log.committed()
    }

    /// Whether nothing has been acknowledged for several probes.
    pub fn is_stuck(&self) -> bool {
        self.watchdog.is_desperate() && !self.window.is_idle()
    }

    pub fn write_tail(&self, pipe: Rank, burst: &mut Burst<'_>) {
        burst.put(Tag::Acks, &Ack::new(Rank(pipe.0 + TAIL), self.window.sent, Position(0)), &[]);
    }

    /// Returns how many bytes fitted.
    pub fn write_data(&mut self, now: Time, pipe: Rank, burst: &mut Burst<'_>) -> usize {
        let from = self.window.sent;
        self.window.transmitted(now, burst.put_data(pipe, from, self.log.read(from, self.log.received)));
        self.window.sent - from
    }
}

pub struct Inflow {
    pub log: Log,
    size: usize,
    told: (Position, Position),
    ack_due: Time,
}

impl Inflow {
    /// Also returns the application's reader.
    pub fn new(size: usize) -> std::io::Result<(Self, Reader)> {
        let (log, reader) = Log::copy(size, Position(0), Rank(0))?;
        Ok((Self { log, size, told: Default::default(), ack_due: Time::NEVER }, reader))
    }

    /// Frees what has been scheduled, and plans the acknowledgement.
    pub fn advance(&mut self, now: Time) {
        self.log.fetch.advance(now);
        self.log.release(self.log.scheduled);
        let unacknowledged = self.log.received - self.told.0;
        if unacknowledged >= ACK_BYTES || self.log.freed() - self.told.1 > self.size / 8 {
            self.ack_due = now;
        } else if unacknowledged > 0 {
            self.ack_due = self.ack_due.min(now + ACK_DELAY);
        }
    }

    pub fn deadline(&self) -> Time {
        self.ack_due.min(self.log.fetch.deadline())
    }

    pub fn write_ack(&mut self, pipe: Rank, burst: &mut Burst<'_>) {
        (self.told, self.ack_due) = ((self.log.received, self.log.freed()), Time::NEVER);
        burst.put(Tag::Acks, &Ack::new(pipe, self.told.0, self.told.1), &[]);
    }
}
