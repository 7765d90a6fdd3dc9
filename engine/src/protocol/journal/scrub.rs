//! Reads the whole store slowly, so that damage is found and repaired while the peers still have good copies.

use vcast_journal::job::{Found, ReadJob, Start};
use vcast_wire::ids::Position;

use super::local::{LocalJournal, Reading};
use crate::protocol::time::Time;

/// A pass starts at most once in this many steps: about hourly, by default.
const STEPS_PER_PASS: u32 = 5000;

#[derive(Default)]
pub struct Scrubber {
    /// The next record to read, and the end of the committed journal when this pass began.
    next: Position,
    end: Position,
    reading: Option<Reading>,
    /// Steps since this pass began.
    steps: u32,
}

impl Scrubber {
    /// Reads the next stretch. The journal takes note of any damage that a reading meets.
    pub fn step(&mut self, now: Time, journal: &mut LocalJournal) {
        if self.steps.is_multiple_of(STEPS_PER_PASS) && self.next >= self.end {
            (self.next, self.end) = (Position(0), journal.committed.min(journal.synced));
        }
        self.steps = self.steps.wrapping_add(1);
        let mut is_gone = false;
        match self.reading.as_ref().map(Reading::try_recv) {
            Some(Ok(Found::Bytes(records))) => self.next += records.len(),
            Some(Ok(Found::Base(base))) => self.next = base.summary.position,
            Some(Ok(Found::Gone)) => is_gone = true,
            Some(Ok(Found::Damaged(range))) if journal.damage.is_none() => self.next = range.end,
            Some(Err(_)) => return,
            _ => {}
        }
        let job = if is_gone {
            ReadJob::Base(Start::Oldest)
        } else {
            ReadJob::Records { from: self.next, len: (self.end - self.next).min(journal.sizes.near / 4) }
        };
        self.reading = (self.next < self.end && journal.knows_end()).then(|| journal.read(now, job));
    }
}
