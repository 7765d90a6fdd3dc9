//! Sends the journal to one follower at that follower's own pace, from the store if it has left the ring.

use std::io;
use std::time::Duration;

use vcast_journal::record::Records;
use vcast_ringbuf::Writer;
use vcast_wire::ids::Position;

use crate::protocol::channel::SendingPipe;
use crate::protocol::journal::cursor::{Cursor, Gone};
use crate::protocol::journal::local::LocalJournal;
use crate::protocol::rings::{append, ring, room};
use crate::protocol::time::Time;

pub struct Feed {
    pub pipe: SendingPipe,
    writer: Writer,
    cursor: Cursor,
}

impl Feed {
    /// A feed from `start`, which is the end of a record.
    pub fn new(start: Position, journal: &LocalJournal, beat: Duration) -> io::Result<Self> {
        let (writer, [reader, _]) = ring(journal.sizes.near, start.0)?;
        // The follower's ring holds older bytes too, so it has not freed as far as it has received.
        let mut pipe = SendingPipe::new(reader, journal.sizes.ring);
        pipe.flow.freed = super::table_at(start.back(journal.sizes.kept));
        Ok(Self { pipe, writer, cursor: Cursor::new(start, beat) })
    }

    /// Copies as many records into the pipe as it takes.
    pub fn fill(&mut self, now: Time, journal: &mut LocalJournal) -> Result<(), Gone> {
        loop {
            let (end, room) = (journal.summary.position, room(&self.writer));
            let bytes = self.cursor.peek(now, journal, end)?;
            let len = Records(&bytes[..room.min(bytes.len())]).size();
            if len == 0 || !append(&mut self.writer, &bytes[..len]) {
                return Ok(());
            }
            self.cursor.advance(len);
        }
    }
}
