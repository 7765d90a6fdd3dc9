//! Decides where in a node's shared memory its next burst is written.
//!
//! A burst is written once, however many peers read it. Bursts lie end to end in *blocks*, and each peer *pins* the blocks
//! that it has yet to read from. The block that came free last is used next, so only as much memory is ever touched as was
//! unread at one time. A peer that has pinned its share loses further bursts, as it would with a full socket.
//! If several such peers use up the pool, the one that is furthest behind loses its pins.
#![forbid(unsafe_code)]

use std::collections::VecDeque;
use std::ops::RangeInclusive;

use crate::BURST_BYTES;

/// Each burst starts a cache line.
pub(super) const ALIGNMENT: usize = 64;
const BLOCK_BYTES: usize = 128 << 10;
const BLOCKS: usize = 256;
/// The bounds on how many blocks one peer may pin.
const SHARES: RangeInclusive<usize> = 64..=192;
pub(super) const POOL_BYTES: usize = BLOCKS * BLOCK_BYTES;

struct Pin {
    block: usize,
    /// The block is free of the peer once that has freed this many entries.
    until: u64,
    /// How many blocks had been opened before.
    opening: u64,
}

/// The blocks that one peer has pinned, oldest first.
#[derive(Default)]
pub(super) struct Pins(VecDeque<Pin>);

impl Pins {
    pub(super) fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// Orders peers by the age of their oldest pin, the oldest first.
    pub(super) fn oldest(&self) -> u64 {
        self.0.front().map_or(u64::MAX, |pin| pin.opening)
    }
}

pub(super) struct Pool {
    /// How many peers pin each block.
    pinned_by: Vec<u16>,
    /// The blocks that are neither pinned nor open.
    free: Vec<usize>,
    /// The block that is being filled, and how many of its bytes are.
    open: usize,
    filled: usize,
    openings: u64,
    /// The most blocks that one peer may pin.
    share: usize,
}

impl Pool {
    /// A peer's share matches a socket with `receive_buffer`, and so holds the window that the protocol allows itself.
    pub(super) fn new(receive_buffer: usize) -> Self {
        let share = (receive_buffer / BLOCK_BYTES).clamp(*SHARES.start(), *SHARES.end());
        Self { pinned_by: vec![0; BLOCKS], free: (1..BLOCKS).rev().collect(), open: 0, filled: 0, openings: 0, share }
    }

    /// Where the next burst goes.
    #[inline]
    pub(super) fn offset(&self) -> usize {
        self.open * BLOCK_BYTES + self.filled
    }

    /// Whether the largest burst fits there.
    #[inline]
    pub(super) fn has_room(&self) -> bool {
        self.filled + BURST_BYTES <= BLOCK_BYTES
    }

    /// Makes room, at the start of a block that nobody pins. Returns false if there is none.
    pub(super) fn open_block(&mut self) -> bool {
        if self.pinned_by[self.open] > 0 {
            let Some(block) = self.free.pop() else { return false };
            self.open = block;
        }
        self.filled = 0;
        self.openings += 1;
        true
    }

    /// Keeps the next burst until the peer with these `pins` has freed `until` entries. Returns false if it may pin no more.
    #[inline]
    pub(super) fn pin(&mut self, pins: &mut Pins, until: u64) -> bool {
        if let Some(last) = pins.0.back_mut().filter(|last| last.block == self.open) {
            last.until = until;
            return true;
        }
        if pins.0.len() >= self.share {
            return false;
        }
        pins.0.push_back(Pin { block: self.open, until, opening: self.openings });
        self.pinned_by[self.open] += 1;
        true
    }

    /// Moves past a burst of `len` bytes.
    #[inline]
    pub(super) fn advance(&mut self, len: usize) {
        self.filled += len.next_multiple_of(ALIGNMENT);
    }

    /// Takes note that the peer with these `pins` has `freed` so many entries.
    pub(super) fn release(&mut self, pins: &mut Pins, freed: u64) {
        while let Some(&Pin { block, .. }) = pins.0.front().filter(|pin| pin.until <= freed) {
            pins.0.pop_front();
            self.pinned_by[block] -= 1;
            if self.pinned_by[block] == 0 && block != self.open {
                self.free.push(block);
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use std::collections::HashSet;

    use super::*;

    /// Sends a burst of the largest size, and returns its offset unless it is refused.
    fn send(pool: &mut Pool, pins: &mut Pins, until: u64) -> Option<usize> {
        if !pool.has_room() {
            pool.open_block();
        }
        assert!(pool.has_room());
        let offset = pool.offset();
        pool.pin(pins, until).then(|| pool.advance(BURST_BYTES)).map(|()| offset)
    }

    #[test]
    fn a_reader_that_keeps_up_is_served_from_two_blocks() {
        let (mut pool, mut pins) = (Pool::new(0), Pins::default());
        for entry in 1..1000 {
            assert!(send(&mut pool, &mut pins, entry).unwrap() < 2 * BLOCK_BYTES);
            pool.release(&mut pins, entry - 1);
        }
    }

    #[test]
    fn stopped_readers_keep_their_bursts_until_the_pool_is_used_up() {
        let (mut pool, mut unread) = (Pool::new(0), HashSet::new());
        let mut stopped = <[Pins; 4]>::default();
        for pins in &mut stopped {
            for entry in 1..=2 * *SHARES.start() as u64 {
                assert!(unread.insert(send(&mut pool, pins, entry).unwrap()));
            }
        }
        assert!(!pool.open_block() && stopped.is_sorted_by_key(Pins::oldest));
        pool.release(&mut stopped[0], u64::MAX);
        assert_eq!(send(&mut pool, &mut stopped[1], u64::MAX), None);
        assert!(send(&mut pool, &mut Pins::default(), 1).is_some());
    }
}
