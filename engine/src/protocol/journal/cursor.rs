//! Reads the journal's records in order: from the ring while they are there, and otherwise from the store.

use std::time::Duration;

use vcast_journal::job::{Found, ReadJob};
use vcast_journal::record::Records;
use vcast_wire::ids::Position;

use super::local::{LocalJournal, Reading};
use crate::protocol::time::Time;

/// The records at a cursor are no longer retained.
pub struct Gone;

/// A read of the records from `from`, of which only those before `limit` were certain to stay.
struct Request {
    reading: Reading,
    from: Position,
    limit: Position,
}

pub struct Cursor {
    pub position: Position,
    /// Records that were read from the store, of which those from `offset` on are at `position`.
    buffer: Vec<u8>,
    offset: usize,
    request: Option<Request>,
    /// The store is not asked before this time, because it has just found nothing.
    resting_until: Time,
    rest: Duration,
}

impl Cursor {
    /// A read that finds nothing is repeated after `rest`.
    pub fn new(position: Position, rest: Duration) -> Self {
        Self { position, buffer: Vec::new(), offset: 0, request: None, resting_until: Time(0), rest }
    }

    /// Some whole records from the cursor on, that end by `limit`. There are none while the store is being read.
    #[inline]
    pub fn peek<'a>(&'a mut self, now: Time, journal: &'a mut LocalJournal, limit: Position) -> Result<&'a [u8], Gone> {
        if self.offset == self.buffer.len() {
            if self.position >= limit {
                return Ok(&[]);
            }
            if journal.in_ring(self.position, limit).is_some() {
                (self.buffer, self.offset, self.request) = (Vec::new(), 0, None);
                return Ok(journal.in_ring(self.position, limit).unwrap_or_default());
            }
            self.take_answer(now)?;
        }
        self.read_ahead(now, journal, limit);
        Ok(&self.buffer[self.offset..])
    }

    /// Moves past `len` bytes of what was peeked.
    #[inline]
    pub fn advance(&mut self, len: usize) {
        self.position += len;
        self.offset = (self.offset + len).min(self.buffer.len());
    }

    fn take_answer(&mut self, now: Time) -> Result<(), Gone> {
        let Some(Request { reading, from, limit }) = &self.request else { return Ok(()) };
        let Ok(found) = reading.try_recv() else { return Ok(()) };
        let (is_current, most) = (*from == self.position, *limit - *from);
        self.request = None;
        match found {
            _ if !is_current => {}
            Found::Bytes(mut bytes) if !bytes.is_empty() => {
                let whole = Records(&bytes[..most.min(bytes.len())]).size();
                bytes.truncate(whole);
                (self.buffer, self.offset) = (bytes, 0);
            }
            Found::Gone => return Err(Gone),
            _ => self.resting_until = now + self.rest,
        }
        Ok(())
    }

    /// Asks for the records after the buffer, so that the store works while those are used.
    fn read_ahead(&mut self, now: Time, journal: &mut LocalJournal, limit: Position) {
        let (from, limit) = (self.position + (self.buffer.len() - self.offset), limit.min(journal.synced));
        if self.request.is_none() && from < limit && now >= self.resting_until && journal.in_ring(from, limit).is_none()
        {
            let len = (limit - from).min(journal.sizes.near / 2);
            self.request = Some(Request { reading: journal.read(now, ReadJob::Records { from, len }), from, limit });
        }
    }
}
