//! Hands the application a snapshot from the store, as the pieces of a state.

use std::io;

use vcast_journal::job::{Found, Hold, ReadJob, Snapshot};
use vcast_ringbuf::{Reader, Writer};
use vcast_wire::frame::{Kind, PREFIX_LEN, Prefix};

use super::local::{LocalJournal, Reading};
use crate::protocol::app::AppPort;
use crate::protocol::audit::{Rule, obey};
use crate::protocol::report::Refusal;
use crate::protocol::rings::{ring, room};
use crate::protocol::time::Time;

pub struct Loading {
    index: u64,
    len: u64,
    /// How much of the state has been written.
    offset: u64,
    writer: Writer,
    reading: Option<Reading>,
    /// The leader may meanwhile move this member's journal past the snapshot.
    _hold: Option<Hold>,
}

impl Loading {
    /// Also returns the application's reader, of a ring of `ring_size`.
    pub fn new(snapshot: &Snapshot, hold: Hold, ring_size: usize) -> io::Result<(Self, Reader)> {
        let (writer, [reader, _]) = ring(ring_size, 0)?;
        let _hold = obey(Rule::LoadingHoldsSnapshot).then_some(hold);
        Ok((Self { index: snapshot.index, len: snapshot.len, offset: 0, writer, reading: None, _hold }, reader))
    }

    fn piece_len(&self) -> usize {
        self.writer.capacity() / 4
    }

    /// Whether the next piece waits for the application.
    pub fn is_full(&self) -> bool {
        room(&self.writer) < PREFIX_LEN + self.piece_len()
    }

    /// Returns whether the whole state has been written.
    pub fn advance(&mut self, now: Time, journal: &mut LocalJournal, app: &mut AppPort) -> Result<bool, Refusal> {
        match self.reading.as_ref().map(Reading::try_recv) {
            Some(Ok(Found::Bytes(bytes))) if (1..=self.piece_len()).contains(&bytes.len()) => {
                self.write(Kind::Piece, &bytes, app);
                (self.offset, self.reading) = (self.offset + bytes.len() as u64, None);
            }
            Some(Ok(_)) => {
                let index = self.index;
                let cause =
                    format!("the snapshot of entry {index} was damaged or deleted while it was read; start again");
                return Err(Refusal::JournalFailed(cause));
            }
            _ => {}
        }
        if self.reading.is_some() || self.is_full() {
            return Ok(false);
        }
        if self.offset >= self.len {
            self.write(Kind::End, &[], app);
            return Ok(true);
        }
        let job = ReadJob::Snapshot { index: self.index, offset: self.offset, len: self.piece_len() };
        self.reading = Some(journal.read(now, job));
        Ok(false)
    }

    /// Writes a frame, for which there is room.
    fn write(&mut self, kind: Kind, body: &[u8], app: &mut AppPort) {
        if let Some(mut frame) = self.writer.lend(self.writer.committed(), PREFIX_LEN + body.len()) {
            Prefix::new(kind, body.len()).write(&mut frame).copy_from_slice(body);
            frame.commit();
            app.wakes.state = true;
        }
    }
}
