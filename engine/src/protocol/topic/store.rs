//! The bytes of one publisher's log that a node holds.

use std::io;

use vcast_ringbuf::{Reader, ring};

use crate::protocol::log::{Buffer, Gaps};
use vcast_wire::ids::Position;

/// A window on a log. Scheduled bytes stay until their room is needed or they are released, and
/// those that the application has yet to finish with stay regardless: arrivals are dropped instead.
pub struct Store {
    buffer: Buffer,
    capacity: usize,
    gaps: Gaps,
    /// Every frame before this is queued for the application, or skipped.
    pub scheduled: Position,
}

impl Store {
    /// A log that the application writes from position 0.
    pub fn local(reader: Reader, capacity: usize) -> Self {
        Self { buffer: Buffer::local(reader), capacity, gaps: Gaps::new(Position(0)), scheduled: Position(0) }
    }

    /// A copy from `start` on, and the application's reader of it.
    pub fn copy(capacity: usize, start: Position) -> io::Result<(Self, Reader)> {
        let (buffer, application) = Buffer::copy(ring(capacity, 0)?, start);
        Ok((Self { buffer, capacity, gaps: Gaps::new(start), scheduled: start }, application))
    }

    pub fn is_local(&self) -> bool {
        self.buffer.is_local()
    }

    pub fn capacity(&self) -> usize {
        self.capacity
    }

    pub fn in_ring(&self, position: Position) -> Position {
        self.buffer.in_ring(position)
    }

    /// The first byte that is held.
    pub fn floor(&self) -> Position {
        self.buffer.floor()
    }

    /// Every byte from the floor to here is held. In the application's log: how far it has been published.
    pub fn held(&self) -> Position {
        self.gaps.contiguous()
    }

    /// The end of the last byte that is held.
    pub fn reach(&self) -> Position {
        self.gaps.known()
    }

    /// How far the application has finished with what was scheduled.
    pub fn consumed(&self) -> Position {
        self.buffer.consumed().min(self.scheduled)
    }

    /// Bytes before this can be stored.
    pub fn window_end(&self) -> Position {
        self.consumed() + self.capacity
    }

    /// How far the application has written its log.
    pub fn committed(&self) -> Position {
        self.buffer.committed()
    }

    /// Takes the application's log up to `to`.
    pub fn take(&mut self, to: Position) {
        self.gaps.arrive(self.reach(), to, |_, _| {});
    }

    /// Gives up the scheduled bytes before `to`.
    pub fn release(&mut self, to: Position) {
        self.buffer.release(to.min(self.scheduled));
    }

    /// Gives the memory of what was released back to the system.
    pub fn trim(&self) {
        self.buffer.trim();
    }

    /// Gives up as many as it takes for the ring to reach `end`.
    pub fn make_room(&mut self, end: Position) {
        self.release(Position(end.0.saturating_sub(self.capacity as u64)));
    }

    pub fn unscheduled(&self) -> &[u8] {
        self.buffer.read(self.scheduled, self.held())
    }

    /// The bytes of a range that was [held](Self::parts), or none if it no longer is.
    pub fn read(&mut self, from: Position, to: Position) -> &[u8] {
        if from < self.floor() {
            &[]
        } else if from > self.held() {
            self.buffer.read_past_gap(from, to)
        } else {
            self.buffer.read(from, to)
        }
    }

    /// The ranges before `end` that are missing, oldest first.
    pub fn holes(&self, end: Position) -> impl DoubleEndedIterator<Item = (Position, Position)> {
        let holes = self.gaps.ranges().chain([(self.reach(), end)]);
        holes.map(move |(from, to)| (from, to.min(end))).filter(|(from, to)| from < to)
    }

    /// The parts of `from..to` that are held.
    pub fn parts(&self, from: Position, to: Position) -> impl Iterator<Item = (Position, Position)> {
        let mut start = from.max(self.floor());
        self.holes(to).chain([(to, to)]).filter_map(move |(hole, end)| {
            let part = (start, hole);
            start = start.max(end);
            (part.0 < part.1).then_some(part)
        })
    }

    /// Stores what is new in `bytes` and fits the window. Returns whether anything was.
    #[inline]
    pub fn insert(&mut self, from: Position, bytes: &[u8]) -> bool {
        let to = (from + bytes.len()).min(self.window_end());
        if to <= from.max(self.held()) {
            return false;
        }
        self.make_room(to);
        self.buffer.insert(&mut self.gaps, from, &bytes[..to - from])
    }

    /// Gives up everything before `to`, held or not.
    pub fn skip(&mut self, to: Position) {
        if self.is_local() {
            return;
        }
        self.buffer.skip(&mut self.gaps, to);
        self.scheduled = to;
        self.release(to);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn bytes_beyond_a_hole_are_served_and_survive_a_skip() {
        let (mut store, application) = Store::copy(4096, Position(1000)).unwrap();
        assert!(store.insert(Position(1000), b"ab") && store.insert(Position(1005), b"fg"));
        let parts: Vec<_> = store.parts(Position(0), Position(2000)).collect();
        assert_eq!(parts, [(Position(1000), Position(1002)), (Position(1005), Position(1007))]);
        assert_eq!(store.read(parts[1].0, parts[1].1), b"fg");
        store.skip(Position(1006));
        assert_eq!(store.unscheduled(), b"g");
        assert_eq!(store.read(parts[0].0, parts[0].1), b"");

        store.skip(Position(1 << 40));
        assert!(store.insert(Position(1 << 40), b"z"));
        let at = store.in_ring(Position(1 << 40)).0;
        assert_eq!(application.read(at, at + 1), Some(&b"z"[..]));
    }
}
