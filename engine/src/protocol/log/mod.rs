//! The engine's end of one log.

mod ack_table;
mod fetch;
mod gaps;
mod queueing;
mod reordering;
mod repair;
mod window;

use std::io;

use vcast_ringbuf::{Reader, Writer};

pub use ack_table::AckTable;
use fetch::Fetch;
pub use gaps::Gaps;
pub use repair::Repairs;
pub use window::Window;

use crate::protocol::audit::{Rule, obey};
use crate::protocol::rings::{Ring, ring};
use crate::protocol::time::Time;
use vcast_wire::frame::{self, Kind};
use vcast_wire::ids::{Position, Rank, ViewNumber};

/// A log is its own retransmit store, reorder buffer and delay queue.
pub struct Log {
    reader: Reader,
    /// Absent where the application writes the log.
    writer: Option<Writer>,
    /// Every byte before this is held. In the application's log: how far the engine has taken it up.
    pub received: Position,
    /// Every frame before this is scheduled.
    pub scheduled: Position,
    /// The end of the last run: the application can read no further, and stamps may follow.
    pub run_end: Position,
    /// The end of the last run to pass the gate.
    pub queued: Position,
    /// The view in the last stamp before `scheduled`.
    pub seen: ViewNumber,
    pub fetch: Fetch,
    /// In the application's log: whether the token holder has ordered something other than whole messages of it.
    pub misordered: bool,
}

impl Log {
    /// A log that the application writes from position 0.
    pub fn local(reader: Reader, me: Rank) -> Self {
        let start = Position(0);
        Self {
            reader,
            writer: None,
            received: start,
            scheduled: start,
            run_end: start,
            queued: start,
            seen: ViewNumber(0),
            fetch: Fetch::new(start, me),
            misordered: false,
        }
    }

    /// A copy of `source`'s log from `start` on, and the application's reader of it.
    pub fn copy(size: usize, start: Position, source: Rank) -> io::Result<(Self, Reader)> {
        Ok(Self::copy_into(ring(size, start.0)?, source))
    }

    /// The same, in an empty ring that is already mapped.
    pub fn copy_into((writer, [reader, application]): Ring, source: Rank) -> (Self, Reader) {
        let start = Position(writer.committed());
        let fetch = Fetch::new(start, source);
        (
            Self {
                reader,
                writer: Some(writer),
                received: start,
                scheduled: start,
                run_end: start,
                queued: start,
                seen: ViewNumber(0),
                fetch,
                misordered: false,
            },
            application,
        )
    }

    /// The bytes of `from..to` that are held, if `from` is.
    pub fn read(&self, from: Position, to: Position) -> &[u8] {
        self.reader.read(from.0, to.min(self.received).0).unwrap_or_default()
    }

    pub fn unscheduled(&self) -> &[u8] {
        self.read(self.scheduled, self.received)
    }

    /// How far the application has written.
    pub fn committed(&self) -> Position {
        Position(self.reader.committed())
    }

    /// How far the application has read.
    pub fn consumed(&self) -> Position {
        Position(self.reader.sibling_released())
    }

    /// The ring has room up to here plus its size.
    pub fn freed(&self) -> Position {
        Position(self.reader.released()).min(self.consumed())
    }

    /// Gives up the bytes before `to`.
    pub fn release(&mut self, to: Position) {
        self.reader.release(to.0);
    }

    pub fn trim(&self) {
        self.reader.trim();
    }

    pub fn prefault(&self) -> bool {
        self.reader.prefault()
    }

    /// Stores what is new in `bytes`. Held bytes never change.
    #[inline]
    pub fn insert(&mut self, now: Time, from: Position, bytes: &[u8]) {
        let Some(writer) = &mut self.writer else {
            return;
        };
        let to = from + bytes.len();
        if from == self.fetch.gaps.known()
            && self.fetch.gaps.is_empty()
            && let Some(mut room) = writer.lend(from.0, bytes.len())
        {
            room.copy_from_slice(bytes);
            self.fetch.gaps.arrive(from, to, |_, _| {});
            self.received = to;
            return room.commit();
        }
        // A sender stays within the room that it was told of, so this refuses only nonsense.
        if to > self.fetch.gaps.known() && writer.claim_at(to.0, 0).is_none() {
            return;
        }
        self.fetch.arrive(now, from, to, |start, end| {
            if let Some(room) = writer.claim_at(start.0, end - start) {
                room.copy_from_slice(&bytes[start - from..end - from]);
            }
        });
        self.received = self.fetch.gaps.contiguous();
        writer.commit(self.received.0);
    }

    /// Learns that the log reaches `to`. Returns whether that is news.
    pub fn expect(&mut self, to: Position) -> bool {
        to > self.fetch.gaps.known()
            && self.writer.as_ref().is_some_and(|writer| to.0 <= writer.limit())
            && self.fetch.gaps.expect(to)
    }

    /// Takes the application's log up to the next frame boundary, and returns the view in its
    /// last stamp before that.
    pub fn take_whole_frames(&mut self) -> ViewNumber {
        let (mut boundary, mut seen) = (self.scheduled, self.seen);
        let mut rest = self.reader.read(boundary.0, self.reader.committed()).unwrap_or_default();
        while boundary < self.received
            && let Some((kind, body, after)) = frame::split(rest)
        {
            if kind == Kind::Stamp {
                seen = frame::read_stamp(body).map_or(seen, |(view, _)| view);
            }
            boundary += rest.len() - after.len();
            rest = after;
        }
        if obey(Rule::ReportWholeFrames) {
            self.received = boundary;
        }
        seen
    }
}
