//! The bytes of a log, in a ring that the engine shares with the application.

use vcast_ringbuf::{Reader, Writer};
use vcast_wire::ids::Position;

use super::gaps::Gaps;
use crate::protocol::rings::Ring;

/// A ring, addressed by the positions of its log.
pub struct Buffer {
    reader: Reader,
    /// The engine writes only its copies of other processes' logs.
    writer: Option<Writer>,
    /// How far the log's positions are ahead of the ring's, which cannot jump.
    offset: u64,
}

impl Buffer {
    /// The buffer of a log that is written in this process, whose positions are its ring's.
    pub fn local(reader: Reader) -> Self {
        Self { reader, writer: None, offset: 0 }
    }

    /// A buffer in an empty ring for a copy of a log from `start` on, and the application's reader of it.
    pub fn copy((writer, [reader, application]): Ring, start: Position) -> (Self, Reader) {
        (Self { reader, offset: start.0 - writer.committed(), writer: Some(writer) }, application)
    }

    pub fn is_local(&self) -> bool {
        self.writer.is_none()
    }

    /// The position by which the application's reader knows `position`.
    #[inline]
    pub fn in_ring(&self, position: Position) -> Position {
        Position(position.0.saturating_sub(self.offset))
    }

    #[inline]
    fn in_log(&self, position: u64) -> Position {
        Position(position.saturating_add(self.offset))
    }

    /// The first byte that the engine has not released.
    #[inline]
    pub fn floor(&self) -> Position {
        self.in_log(self.reader.released())
    }

    /// How far the log has been written without a gap.
    #[inline]
    pub fn committed(&self) -> Position {
        self.in_log(self.reader.committed())
    }

    /// How far the application has read.
    #[inline]
    pub fn consumed(&self) -> Position {
        self.in_log(self.reader.sibling_released())
    }

    /// The committed bytes `from..to`, or none if they have been released.
    #[inline]
    pub fn read(&self, from: Position, to: Position) -> &[u8] {
        self.reader.read(self.in_ring(from).0, self.in_ring(to).0).unwrap_or_default()
    }

    /// The bytes `from..to`, which have arrived after a gap.
    pub fn read_past_gap(&mut self, from: Position, to: Position) -> &[u8] {
        let start = self.in_ring(from).0;
        self.writer.as_mut().and_then(|writer| writer.claim_at(start, to - from)).unwrap_or_default()
    }

    /// Gives up the bytes before `to`.
    #[inline]
    pub fn release(&mut self, to: Position) {
        self.reader.release(self.in_ring(to).0);
    }

    /// Gives the memory of released bytes back to the system.
    pub fn trim(&self) {
        self.reader.trim();
    }

    /// Touches the next page that will be written. Returns whether there was one to touch.
    pub fn prefault(&self) -> bool {
        self.reader.prefault()
    }

    /// Whether this is a copy with room for the bytes before `end`.
    pub fn has_room(&self, end: Position) -> bool {
        self.writer.as_ref().is_some_and(|writer| self.in_ring(end).0 <= writer.limit())
    }

    /// Stores and commits `bytes`, which start where the committed bytes end. Returns whether there was room.
    #[inline]
    pub fn append(&mut self, from: Position, bytes: &[u8]) -> bool {
        let start = self.in_ring(from).0;
        let Some(mut room) = self.writer.as_mut().and_then(|writer| writer.lend(start, bytes.len())) else {
            return false;
        };
        room.copy_from_slice(bytes);
        room.commit();
        true
    }

    /// Stores the parts of `bytes` that `gaps` does not show as held, so held bytes never change. The ring must have
    /// room for them. Returns whether there were any.
    #[inline]
    pub fn insert(&mut self, gaps: &mut Gaps, from: Position, bytes: &[u8]) -> bool {
        let Some(writer) = &mut self.writer else {
            return false;
        };
        let mut stored = false;
        gaps.arrive(from, from + bytes.len(), |start, end| {
            if let Some(room) = writer.claim_at(start.0 - self.offset, end - start) {
                room.copy_from_slice(&bytes[start - from..end - from]);
                stored = true;
            }
        });
        writer.commit(gaps.contiguous().0 - self.offset);
        stored
    }

    /// Stops waiting for whatever a copy lacks before `to`.
    pub fn skip(&mut self, gaps: &mut Gaps, to: Position) {
        let Some(writer) = &mut self.writer else {
            return;
        };
        if to > gaps.known() {
            self.offset = to.0 - writer.committed();
            *gaps = Gaps::new(to);
        } else {
            gaps.arrive(Position(0), to, |_, _| {});
            writer.commit(gaps.contiguous().0 - self.offset);
        }
    }
}
