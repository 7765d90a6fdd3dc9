//! A queue of small entries from one process to another, and the doorbell of its reader.
//!
//! Neither process trusts the other. Each word that they share has one writer, and the other side may map it read-only:
//! it is read only with relaxed loads, which Rust allows on such memory. Each side keeps its own position to itself, so
//! whatever the other writes can make an entry wrong or the lane [`Corrupt`], and nothing worse.

use crate::sync::atomic::Ordering::{Acquire, Relaxed, Release, SeqCst};
use crate::sync::atomic::{AtomicU64, fence};

/// How many bits an entry has. The rest of its slot counts the laps.
pub const ENTRY_BITS: u32 = 56;

/// The other side has written what a lane never holds.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Corrupt;

/// The mark of the entry at `position`. A slot that was never written is 0, as if from the lap before the first.
#[inline]
fn lap(position: u64, slots: &[AtomicU64]) -> u8 {
    (position / slots.len() as u64 + 1) as u8
}

/// The writing end. Its `slots` are the same in every call, and start as zeros.
#[derive(Debug, Default)]
pub struct LaneWriter {
    pushed: u64,
    freed: u64,
}

impl LaneWriter {
    /// How many entries have been pushed.
    #[inline]
    pub fn pushed(&self) -> u64 {
        self.pushed
    }

    /// Whether a slot was free at the last [`refresh`](Self::refresh).
    #[inline]
    pub fn has_room(&self, slots: &[AtomicU64]) -> bool {
        self.pushed - self.freed < slots.len() as u64
    }

    /// Publishes `entry`, and all that this thread has written before. The lane must [have room](Self::has_room).
    #[inline]
    pub fn push(&mut self, slots: &[AtomicU64], entry: u64) {
        debug_assert!(self.has_room(slots) && entry >> ENTRY_BITS == 0);
        let slot = &slots[(self.pushed % slots.len() as u64) as usize];
        slot.store(u64::from(lap(self.pushed, slots)) << ENTRY_BITS | entry, Release);
        self.pushed += 1;
    }

    /// Returns how many entries the reader has `freed`. What those refer to may then be written again.
    ///
    /// # Errors
    /// If that count has gone back, or is ahead of the entries.
    #[inline]
    pub fn refresh(&mut self, freed: &AtomicU64) -> Result<u64, Corrupt> {
        let freed = freed.load(Relaxed);
        fence(Acquire);
        if !(self.freed..=self.pushed).contains(&freed) {
            return Err(Corrupt);
        }
        self.freed = freed;
        Ok(freed)
    }

    /// Takes back what all entries so far refer to, without waiting for the reader. It may be written again at once.
    pub fn revoke(&self, revoked: &AtomicU64) {
        revoked.store(self.pushed, Relaxed);
        fence(Release);
    }
}

/// The reading end.
#[derive(Debug, Default)]
pub struct LaneReader {
    next: u64,
}

impl LaneReader {
    /// The oldest entry that has not been freed.
    ///
    /// # Errors
    /// If its slot belongs neither to this lap nor to the one before.
    #[inline]
    pub fn peek(&self, slots: &[AtomicU64]) -> Result<Option<u64>, Corrupt> {
        let slot = slots[(self.next % slots.len() as u64) as usize].load(Relaxed);
        match lap(self.next, slots).wrapping_sub((slot >> ENTRY_BITS) as u8) {
            0 => {
                fence(Acquire);
                Ok(Some(slot & ((1 << ENTRY_BITS) - 1)))
            }
            1 => Ok(None),
            _ => Err(Corrupt),
        }
    }

    /// Whether the writer has `revoked` that entry. If not, what has been copied from it before this call is intact.
    #[inline]
    pub fn is_revoked(&self, revoked: &AtomicU64) -> bool {
        fence(Acquire);
        self.next < revoked.load(Relaxed)
    }

    /// Gives that entry, and what it refers to, back to the writer.
    #[inline]
    pub fn free(&mut self, freed: &AtomicU64) {
        self.next += 1;
        freed.store(self.next, Release);
    }
}

/// The reader's side of a doorbell. It publishes a count that is odd while it sleeps, and new for each sleep.
#[derive(Debug, Default)]
pub struct Sleeper {
    count: u64,
}

impl Sleeper {
    /// Whether it has announced a sleep, and not its end.
    #[inline]
    pub fn is_armed(&self) -> bool {
        self.count % 2 == 1
    }

    /// Announces a sleep. The caller has cleared its wake-up signal before, and looks at its lanes once more afterwards.
    pub fn arm(&mut self, published: &AtomicU64) {
        self.count += if self.is_armed() { 2 } else { 1 };
        published.store(self.count, Release);
        fence(SeqCst);
    }

    /// Spares the writers their signals until the next sleep.
    #[inline]
    pub fn disarm(&mut self, published: &AtomicU64) {
        if self.is_armed() {
            self.count += 1;
            published.store(self.count, Relaxed);
        }
    }
}

/// One writer's side of a doorbell.
#[derive(Debug, Default)]
pub struct Ringer {
    /// The sleep that it last signalled.
    rung: u64,
}

/// Shows that the entries pushed so far are ordered before the look at any number of doorbells.
#[derive(Clone, Copy, Debug)]
pub struct Pushed(());

impl Pushed {
    /// Costs a full fence.
    #[inline]
    pub fn fence() -> Self {
        fence(SeqCst);
        Self(())
    }
}

impl Ringer {
    /// Whether the caller must signal the reader that has `published` its count. That is so once in each of its sleeps.
    #[inline]
    pub fn must_ring(&mut self, _: Pushed, published: &AtomicU64) -> bool {
        let count = published.load(Relaxed);
        if count.is_multiple_of(2) || count == self.rung {
            return false;
        }
        // The signal must follow the clearing that came before this sleep.
        fence(Acquire);
        self.rung = count;
        true
    }
}

#[cfg(all(test, not(loom)))]
mod tests {
    use super::*;

    #[test]
    fn entries_come_in_order_over_more_laps_than_a_slot_counts() {
        let (slots, freed) = ([0, 0, 0].map(AtomicU64::new), AtomicU64::new(0));
        let (mut writer, mut reader) = (LaneWriter::default(), LaneReader::default());
        for first in (0..3000).step_by(3) {
            assert_eq!(writer.refresh(&freed), Ok(first));
            (first..first + 3).for_each(|entry| writer.push(&slots, entry));
            assert!(!writer.has_room(&slots));
            for entry in first..first + 3 {
                assert_eq!(reader.peek(&slots), Ok(Some(entry)));
                reader.free(&freed);
            }
            assert_eq!(reader.peek(&slots), Ok(None));
        }
    }

    #[test]
    fn a_count_or_a_lap_that_cannot_be_is_corrupt() {
        let (slots, mut writer) = ([AtomicU64::new(0)], LaneWriter::default());
        writer.push(&slots, 7);
        assert_eq!(writer.refresh(&AtomicU64::new(2)), Err(Corrupt));
        assert_eq!(writer.refresh(&AtomicU64::new(1)), Ok(1));
        assert_eq!(writer.refresh(&AtomicU64::new(0)), Err(Corrupt));
        assert_eq!(LaneReader::default().peek(&[AtomicU64::new(u64::MAX)]), Err(Corrupt));
    }

    #[test]
    fn only_a_sleeping_reader_is_rung_and_only_once() {
        let (published, mut sleeper, mut ringer) = (AtomicU64::new(0), Sleeper::default(), Ringer::default());
        for _ in 0..2 {
            assert!(!ringer.must_ring(Pushed::fence(), &published));
            sleeper.arm(&published);
            assert_eq!([(); 2].map(|()| ringer.must_ring(Pushed::fence(), &published)), [true, false]);
            sleeper.disarm(&published);
        }
    }
}
