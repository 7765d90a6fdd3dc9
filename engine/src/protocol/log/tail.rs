//! The end of a log, on the heap.

use vcast_wire::ids::Position;

/// An empty buffer keeps at most this much memory.
const KEPT: usize = 1 << 20;

/// The bytes of a log from some position on. Unlike a ring, it takes only the memory that it needs, and uses the same
/// few pages again and again. So a process can have thousands.
#[derive(Default)]
pub struct Tail {
    bytes: Vec<u8>,
    /// The position of the first of `bytes`.
    base: Position,
    /// The bytes before this have been released.
    start: Position,
}

impl Tail {
    /// A log whose `bytes` begin at `start`.
    pub fn with(start: Position, bytes: Vec<u8>) -> Self {
        Self { bytes, base: start, start }
    }

    #[inline]
    pub fn start(&self) -> Position {
        self.start
    }

    #[inline]
    pub fn end(&self) -> Position {
        self.base + self.bytes.len()
    }

    /// How many bytes are held.
    pub fn len(&self) -> usize {
        self.end() - self.start
    }

    /// The bytes of `from..to` that are held, if `from` is.
    #[inline]
    pub fn read(&self, from: Position, to: Position) -> &[u8] {
        if from < self.start {
            return &[];
        }
        self.bytes.get(from - self.base..to.min(self.end()) - self.base).unwrap_or_default()
    }

    /// Stores `bytes` at `from`, which is not before the start. Any gap before them is filled with zeros.
    #[inline]
    pub fn write_at(&mut self, from: Position, bytes: &[u8]) {
        let offset = from - self.base;
        if offset == self.bytes.len() {
            return self.bytes.extend_from_slice(bytes);
        }
        self.bytes.resize(self.bytes.len().max(offset + bytes.len()), 0);
        self.bytes[offset..][..bytes.len()].copy_from_slice(bytes);
    }

    /// Appends `bytes`, and leaves them empty.
    pub fn take_from(&mut self, bytes: &mut Vec<u8>) {
        if self.bytes.is_empty() {
            std::mem::swap(&mut self.bytes, bytes);
        } else {
            self.bytes.append(bytes);
        }
        bytes.shrink_to(KEPT);
    }

    /// Gives up the bytes before `to`.
    #[inline]
    pub fn release(&mut self, to: Position) {
        self.start = self.start.max(to.min(self.end()));
        let (released, held) = (self.start - self.base, self.end() - self.start);
        // The rest is moved only when that costs less than half of what the released bytes did.
        if released > 2 * held {
            self.bytes.drain(..released);
            self.bytes.shrink_to(KEPT.max(4 * held));
            self.base = self.start;
        }
    }

    /// Gives back the memory that is not in use.
    pub fn trim(&mut self) {
        self.bytes.shrink_to_fit();
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn bytes_keep_their_positions_through_gaps_and_releases() {
        let mut tail = Tail::with(Position(10), b"ab".to_vec());
        tail.write_at(Position(15), b"fgh");
        tail.write_at(Position(12), b"cde");
        tail.release(Position(11));
        assert_eq!(tail.read(Position(11), Position(99)), b"bcdefgh");
        assert_eq!(tail.read(Position(10), Position(12)), b"");
        tail.release(Position(17));
        tail.take_from(&mut b"ij".to_vec());
        assert_eq!(tail.read(Position(17), Position(19)), b"hi");
        assert_eq!((tail.start(), tail.end()), (Position(17), Position(20)));
    }
}
