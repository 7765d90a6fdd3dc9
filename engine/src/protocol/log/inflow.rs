//! The receiving side of a log: what its writer has been told.

use vcast_wire::chunk::Ack;
use vcast_wire::ids::{Position, Rank};

use super::Log;

/// Makes the acknowledgements of one log. Its owner decides when they leave.
pub struct Inflow {
    /// The positions in the last acknowledgement.
    received: Position,
    freed: Position,
    /// Freed room is announced in steps of this many bytes.
    step: usize,
    /// Nothing past this is acknowledged.
    frozen_at: Option<Position>,
}

impl Inflow {
    pub fn new(ring_size: usize) -> Self {
        Self { received: Position(0), freed: Position(0), step: ring_size / 8, frozen_at: None }
    }

    /// Acknowledges nothing that arrives from now on. Freed room is still announced.
    pub fn freeze(&mut self, log: &Log) {
        self.frozen_at.get_or_insert(log.received);
    }

    fn acknowledgeable(&self, log: &Log) -> Position {
        self.frozen_at.unwrap_or(log.received)
    }

    /// How many bytes wait to be acknowledged.
    pub fn unacknowledged(&self, log: &Log) -> usize {
        self.acknowledgeable(log) - self.received
    }

    /// Whether a quarter of the writer's ring waits to be acknowledged.
    pub fn is_pressing(&self, log: &Log) -> bool {
        self.unacknowledged(log) > 2 * self.step
    }

    /// Whether the application's reading alone can bring about [`has_new_room`](Self::has_new_room).
    #[inline]
    pub fn may_get_new_room(&self, log: &Log) -> bool {
        log.received - self.freed > self.step
    }

    /// Whether enough room has been freed to tell the writer.
    #[inline]
    pub fn has_new_room(&self, log: &Log) -> bool {
        // The first test spares most calls a look at the application's cache line.
        self.may_get_new_room(log) && log.freed() - self.freed > self.step
    }

    /// An acknowledgement that not everyone will hear, and that therefore does not count as sent.
    pub fn peek_ack(&self, name: Rank, log: &Log) -> Ack {
        Ack::new(name, self.acknowledgeable(log), log.freed())
    }

    /// An acknowledgement of `log`, which datagrams know as `name`.
    pub fn take_ack(&mut self, name: Rank, log: &Log) -> Ack {
        (self.received, self.freed) = (self.acknowledgeable(log), log.freed());
        Ack::new(name, self.received, self.freed)
    }
}
