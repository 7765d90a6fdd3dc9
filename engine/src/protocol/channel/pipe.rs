//! The two ends of a log that goes from one process to another. The receiver pulls it by announcing room.

use std::time::Duration;

use vcast_ringbuf::Reader;
use vcast_wire::burst::Burst;
use vcast_wire::chunk::{Ack, Missing, Tag};
use vcast_wire::frame::{self, Kind, PREFIX_LEN};
use vcast_wire::ids::{Position, Rank, Ranks};

use crate::protocol::log::{AckTable, Inflow, Log, Outflow};
use crate::protocol::rings::ring;
use crate::protocol::time::{Pace, Time, Watchdog};

/// A log knows its receivers and its source by rank, and a pipe has only this one.
pub(super) const PEER: Rank = Rank(0);
/// An acknowledgement waits this long for a datagram to ride in, unless it is for this many bytes.
const ACK_DELAY: Duration = Duration::from_micros(300);
const ACK_BYTES: usize = 2 << 10;

pub struct SendingPipe {
    pub log: Log,
    pub flow: Outflow,
    /// The size of the receiver's ring.
    room: usize,
    pub watchdog: Watchdog,
    /// The bytes from here on are kept even if the receiver holds them, because another may need them.
    pub kept_from: Position,
}

impl SendingPipe {
    pub fn new(reader: Reader, room: usize) -> Self {
        let mut log = Log::local(reader, PEER);
        log.held = table(log.received);
        let flow = Outflow::new(log.received, log.held.clone());
        Self { log, flow, room, watchdog: Watchdog::IDLE, kept_from: Position(u64::MAX) }
    }

    /// Goes on from `start` with a receiver that has taken all before that. No byte from there on has been released.
    pub fn restart(&mut self, start: Position) {
        (self.log.received, self.log.held, self.flow.freed) = (start, table(start), table(start));
        self.flow.window.restart(start);
        self.watchdog = Watchdog::IDLE;
    }

    /// Takes in an acknowledgement from a receiver that may have had bytes by another way. Those are not sent.
    pub fn on_ack(&mut self, ack: &Ack) {
        let received = Position(ack.received.get()).min(self.log.committed());
        if received > self.flow.sent() {
            self.log.received = self.log.received.max(received);
            self.flow.window.restart(received);
        }
        self.flow.on_ack(&mut self.log, PEER, &Ack { received: received.0.into(), ..*ack });
    }

    /// Learns that the receiver lacks `ranges`.
    pub fn on_nak(&mut self, now: Time, ranges: &[Missing], datagram: usize) {
        self.flow.on_nak(now, &self.log, PEER, ranges, datagram);
    }

    /// How far the receiver holds the log.
    pub fn acked(&self) -> Position {
        self.log.held.get()
    }

    /// Frees what the receiver holds.
    pub fn release(&mut self) {
        self.log.release(self.flow.sent().min(self.kept_from));
    }

    /// Takes up what may be sent, within `ceiling` bytes in flight. Returns whether acknowledgements are overdue.
    pub fn advance(&mut self, now: Time, datagram: usize, ceiling: usize, pace: Pace) -> bool {
        let (committed, freed) = (self.log.committed(), self.flow.freed.get());
        self.flow.advance(now, &self.log, datagram);
        self.release();
        self.flow.take_up(&mut self.log, committed.min(freed + self.room), ceiling, datagram);
        let progress = (self.acked() < committed).then_some(self.acked().0.wrapping_add(freed.0));
        self.watchdog.fires(now, progress, Pace { first: pace.first + ACK_DELAY, ..pace })
    }

    pub fn has_data(&self) -> bool {
        self.flow.unsent(&self.log) > 0
    }

    pub fn is_drained(&self) -> bool {
        self.acked() == self.log.committed()
    }

    /// Whether nothing has been acknowledged for several probes.
    pub fn is_stuck(&self) -> bool {
        self.watchdog.is_desperate() && !self.flow.window.is_idle()
    }
}

fn table(start: Position) -> AckTable {
    AckTable::new(1, Ranks::NONE, |_| start)
}

pub struct ReceivingPipe {
    pub log: Log,
    flow: Inflow,
    /// The end of the frames that have been taken.
    pub taken: Position,
    ack_due: Time,
}

impl ReceivingPipe {
    /// Also returns the application's reader.
    pub fn new(size: usize) -> std::io::Result<(Self, Reader)> {
        Self::starting_at(Position(0), size)
    }

    /// The same, for a log of which all before `start` has been taken.
    pub fn starting_at(start: Position, size: usize) -> std::io::Result<(Self, Reader)> {
        let (log, reader) = Log::copy(ring(size, start.0)?, PEER);
        Ok((Self { log, flow: Inflow::new(size), taken: start, ack_due: Time::NEVER }, reader))
    }

    /// Takes the next frame if it is whole. Returns its kind and its body.
    pub fn take_frame(&mut self) -> Option<(Kind, &[u8])> {
        let (kind, body, _) = frame::split(self.log.read_from(self.taken))?;
        self.taken += PREFIX_LEN + body.len();
        Some((kind, body))
    }

    /// Frees the frames that have been taken, and plans the acknowledgement.
    pub fn advance(&mut self, now: Time) {
        self.log.fetch.advance(now);
        self.log.release(self.taken);
        let unacknowledged = self.flow.unacknowledged(&self.log);
        if unacknowledged >= ACK_BYTES || self.flow.has_new_room(&self.log) {
            self.ack_due = now;
        } else if unacknowledged > 0 {
            self.ack_due = self.ack_due.min(now + ACK_DELAY);
        }
    }

    pub fn deadline(&self) -> Time {
        self.ack_due.min(self.log.fetch.deadline())
    }

    pub fn write_ack(&mut self, name: Rank, burst: &mut Burst<'_>) {
        self.ack_due = Time::NEVER;
        burst.put(Tag::Acks, &self.flow.take_ack(name, &self.log), &[]);
    }
}
