//! One log: bytes that one process writes, and of which others get a reliable copy.
//!
//! Both ends have a [`Log`]. The writer also has an [`Outflow`], which sends new bytes within a window, and
//! [`Repairs`], which serves the ranges that were lost. Each receiver has an [`Inflow`], which acknowledges.
//! Nothing here looks inside the bytes. Topics, whose repair is by gossip, use only [`Buffer`] and [`Gaps`].

mod ack_table;
mod buffer;
mod fetch;
mod gaps;
mod inflow;
mod outflow;
mod queueing;
mod reordering;
mod repair;
mod tail;
mod window;

use vcast_ringbuf::Reader;
use vcast_wire::ids::{Position, Rank};

pub use ack_table::AckTable;
pub use buffer::Buffer;
pub use fetch::Fetch;
pub use gaps::Gaps;
pub use inflow::Inflow;
pub use outflow::Outflow;
pub use repair::Repairs;
pub use tail::Tail;
pub use window::Window;

use super::rings::Ring;
use super::time::Time;

/// The engine's end of a log, which is its own retransmit store, reorder buffer and delay queue.
pub struct Log {
    buffer: Buffer,
    /// Every byte before this is held. In a local log, the engine has taken up only the bytes before this.
    pub received: Position,
    pub fetch: Fetch,
    /// How far the other receivers hold the log. Until it is replaced, the table waits for nobody.
    pub held: AckTable,
}

impl Log {
    /// A log that is written in this process, from where its ring starts.
    pub fn local(reader: Reader, me: Rank) -> Self {
        let start = Position(reader.released());
        Self::new(Buffer::local(reader), start, me)
    }

    /// A copy of `source`'s log from where the empty `ring` starts, and the application's reader of it.
    pub fn copy(ring: Ring, source: Rank) -> (Self, Reader) {
        let start = Position(ring.0.committed());
        let (buffer, application) = Buffer::copy(ring, start);
        (Self::new(buffer, start, source), application)
    }

    fn new(buffer: Buffer, start: Position, source: Rank) -> Self {
        Self { buffer, received: start, fetch: Fetch::new(start, source), held: AckTable::default() }
    }

    /// The bytes of `from..to` that are held, if `from` is.
    #[inline]
    pub fn read(&self, from: Position, to: Position) -> &[u8] {
        self.buffer.read(from, to.min(self.received))
    }

    /// All that is held from `from` on.
    #[inline]
    pub fn read_from(&self, from: Position) -> &[u8] {
        self.buffer.read(from, self.received)
    }

    /// All that has been written from `from` on, even if the engine has not taken it up.
    pub fn read_committed(&self, from: Position) -> &[u8] {
        self.buffer.read(from, self.committed())
    }

    /// How far a local log has been written.
    pub fn committed(&self) -> Position {
        self.buffer.committed()
    }

    /// How far the application has read.
    pub fn consumed(&self) -> Position {
        self.buffer.consumed()
    }

    /// The first byte that has not been released.
    pub fn floor(&self) -> Position {
        self.buffer.floor()
    }

    /// The ring has room up to here plus its size.
    pub fn freed(&self) -> Position {
        self.buffer.floor().min(self.consumed())
    }

    /// Gives up the bytes before `to`, except those that other receivers may still need.
    pub fn release(&mut self, to: Position) {
        self.buffer.release(to.min(self.held.get()));
    }

    /// Whether the engine has given up every byte that it has received.
    pub fn is_released(&self) -> bool {
        self.buffer.floor() >= self.received
    }

    pub fn trim(&self) {
        self.buffer.trim();
    }

    pub fn prefault(&self) -> bool {
        self.buffer.prefault()
    }

    /// Stores what is new in `bytes`. Held bytes never change.
    #[inline]
    pub fn insert(&mut self, now: Time, from: Position, bytes: &[u8]) {
        let (to, gaps) = (from + bytes.len(), &mut self.fetch.gaps);
        if from == gaps.known() && gaps.is_empty() && self.buffer.append(from, bytes) {
            gaps.arrive(from, to, |_, _| {});
            self.received = to;
            return;
        }
        // A sender stays within the room that it was told of, so this refuses only nonsense.
        if self.buffer.is_local() || (to > gaps.known() && !self.buffer.has_room(to)) {
            return;
        }
        self.fetch.arrive(now, from, to, |gaps| _ = self.buffer.insert(gaps, from, bytes));
        self.received = self.fetch.gaps.contiguous();
    }

    /// Learns that the log reaches `to`. Returns whether that is news.
    pub fn expect(&mut self, to: Position) -> bool {
        to > self.fetch.gaps.known() && self.buffer.has_room(to) && self.fetch.gaps.expect(to)
    }
}
