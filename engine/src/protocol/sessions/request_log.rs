//! The engine's end of a client's commands or queries.

use vcast_ringbuf::Reader;
use vcast_wire::frame::measure_frames;
use vcast_wire::ids::Position;

/// A place between two requests.
#[derive(Clone, Copy, Default)]
pub struct Mark {
    pub position: Position,
    /// How many requests come before it.
    pub count: u64,
}

/// Each request is kept until it has been answered, and is sent again to any leader that lacks it.
pub struct RequestLog {
    reader: Reader,
    pub answered: Mark,
    /// No request after this has left the process.
    pub admitted: Mark,
}

impl RequestLog {
    pub fn new(reader: Reader) -> Self {
        Self { reader, answered: Mark::default(), admitted: Mark::default() }
    }

    fn end(&self) -> Position {
        Position(self.reader.committed())
    }

    pub fn read(&self, from: Position, to: Position) -> &[u8] {
        self.reader.read(from.0, to.min(self.admitted.position).0).unwrap_or_default()
    }

    /// Whether any request has no answer.
    pub fn is_awaited(&self) -> bool {
        self.answered.position < self.end()
    }

    pub fn has_unadmitted(&self) -> bool {
        self.admitted.position < self.end()
    }

    fn step(&self, from: Mark, end: Position, most: u64) -> Mark {
        let (len, count) = measure_frames(self.reader.read(from.position.0, end.0).unwrap_or_default(), most);
        Mark { position: from.position + len, count: from.count + count }
    }

    /// Lets more requests leave, until `most` are unanswered.
    pub fn admit(&mut self, most: u64) {
        let open = self.admitted.count - self.answered.count;
        self.admitted = self.step(self.admitted, self.end(), most.saturating_sub(open));
    }

    /// Frees the next `count` requests.
    pub fn answer(&mut self, count: u64) {
        self.answered = if self.answered.count + count >= self.admitted.count {
            self.admitted
        } else {
            self.step(self.answered, self.admitted.position, count)
        };
        self.reader.release(self.answered.position.0);
    }

    pub fn trim(&self) {
        self.reader.trim();
    }
}
