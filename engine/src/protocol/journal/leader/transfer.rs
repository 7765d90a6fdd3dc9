//! Gives a follower a place to start from: a frame with the [`Base`](vcast_journal::job::Base), and then the bytes of
//! its snapshot.

use std::io;

use vcast_journal::job::{Found, ReadJob, Start};
use vcast_journal::record::encode;
use vcast_ringbuf::Writer;
use vcast_wire::frame::{Kind, PREFIX_LEN, Prefix};

use crate::protocol::channel::SendingPipe;
use crate::protocol::journal::local::{LocalJournal, Reading};
use crate::protocol::journal::names::TRANSFER_BITS;
use crate::protocol::rings::{append, ring, room};
use crate::protocol::time::Time;

/// The part of a snapshot that has not been read yet.
struct Unread {
    index: u64,
    offset: u64,
    len: u64,
}

pub struct Transfer {
    /// The number of the follower's request.
    pub request: u32,
    pub pipe: SendingPipe,
    /// Whether the store could not supply it. The follower's request then starts another.
    pub has_failed: bool,
    writer: Writer,
    reading: Option<Reading>,
    /// What has been read, and from where on it is not in the pipe yet.
    pending: Vec<u8>,
    offset: usize,
    unread: Option<Unread>,
}

impl Transfer {
    /// `number` is greater than that of the transfers before it in this epoch.
    pub fn new(now: Time, number: u64, request: u32, start: Start, journal: &mut LocalJournal) -> io::Result<Self> {
        let (writer, [reader, _]) = ring(journal.sizes.near, number << TRANSFER_BITS)?;
        let start = start.at_most(journal.summary.last_index);
        let (pipe, reading) = (SendingPipe::new(reader, journal.sizes.near), journal.read(now, ReadJob::Base(start)));
        Ok(Self {
            request,
            pipe,
            has_failed: false,
            writer,
            reading: Some(reading),
            pending: Vec::new(),
            offset: 0,
            unread: None,
        })
    }

    pub fn fill(&mut self, now: Time, journal: &mut LocalJournal) {
        if self.offset == self.pending.len()
            && let Some(found) = self.reading.as_ref().and_then(|reading| reading.try_recv().ok())
        {
            self.take(found);
            self.reading = self.unread.as_ref().filter(|unread| unread.offset < unread.len && !self.has_failed).map(
                |&Unread { index, offset, .. }| {
                    journal.read(now, ReadJob::Snapshot { index, offset, len: journal.sizes.near / 2 })
                },
            );
        }
        let rest = &self.pending[self.offset..];
        let len = rest.len().min(room(&self.writer));
        if append(&mut self.writer, &rest[..len]) {
            self.offset += len;
        }
    }

    fn take(&mut self, found: Found) {
        match (found, &mut self.unread) {
            (Found::Base(base), None) => {
                let body = encode(&base);
                (self.pending, self.offset) = (vec![0; PREFIX_LEN + body.len()], 0);
                Prefix::new(Kind::Piece, body.len()).write(&mut self.pending).copy_from_slice(&body);
                self.unread =
                    base.snapshot.map(|snapshot| Unread { index: snapshot.index, offset: 0, len: snapshot.len });
            }
            (Found::Bytes(bytes), Some(unread)) if !bytes.is_empty() => {
                unread.offset += bytes.len() as u64;
                (self.pending, self.offset) = (bytes, 0);
            }
            _ => self.has_failed = true,
        }
    }
}
