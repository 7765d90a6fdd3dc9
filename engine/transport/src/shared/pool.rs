//! Decides where in a node's shared memory its next burst is written.
//!
//! A burst is written once, however many peers read it. Bursts lie end to end in *blocks*, and each peer *pins* the blocks
//! that it has yet to read from. The block that came free last is used next, so only as much memory is ever touched as was
//! unread at one time. A peer that has pinned its share loses further bursts, as it would with a full socket.
#![forbid(unsafe_code)]

use std::collections::VecDeque;

use super::MAX_PEERS;
use crate::BURST_BYTES;

/// Each burst starts a cache line.
pub(super) const ALIGNMENT: usize = 64;
const BLOCK_BYTES: usize = 128 << 10;
/// The most blocks that one peer may pin. They hold at least the window that the default `socket_buffer` allows.
const MOST_PINS: usize = 64;
/// Once this many blocks are in use, each peer may pin only [`SURE_PINS`], for which there is always room.
const CROWDED: usize = 2 * MOST_PINS;
const SURE_PINS: usize = 2;
const BLOCKS: usize = CROWDED + MAX_PEERS * SURE_PINS + 1;
pub(super) const POOL_BYTES: usize = BLOCKS * BLOCK_BYTES;

struct Pin {
    block: usize,
    /// The block is free of the peer once that has freed this many entries.
    until: u64,
}

/// The blocks that one peer has pinned, oldest first.
#[derive(Default)]
pub(super) struct Pins(VecDeque<Pin>);

impl Pins {
    pub(super) fn is_empty(&self) -> bool {
        self.0.is_empty()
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
}

impl Pool {
    pub(super) fn new() -> Self {
        Self { pinned_by: vec![0; BLOCKS], free: (1..BLOCKS).rev().collect(), open: 0, filled: 0 }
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

    /// Makes room, at the start of a block that nobody pins.
    pub(super) fn open_block(&mut self) {
        if self.pinned_by[self.open] > 0 {
            // The limits on pins leave a block free.
            let Some(block) = self.free.pop() else { return };
            self.open = block;
        }
        self.filled = 0;
    }

    /// Keeps the next burst until the peer with these `pins` has freed `until` entries. Returns false if it may pin no more.
    #[inline]
    pub(super) fn pin(&mut self, pins: &mut Pins, until: u64) -> bool {
        if let Some(last) = pins.0.back_mut().filter(|last| last.block == self.open) {
            last.until = until;
            return true;
        }
        let is_crowded = BLOCKS - self.free.len() > CROWDED;
        if pins.0.len() >= if is_crowded { SURE_PINS } else { MOST_PINS } {
            return false;
        }
        pins.0.push_back(Pin { block: self.open, until });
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
        let (mut pool, mut pins) = (Pool::new(), Pins::default());
        for entry in 1..1000 {
            assert!(send(&mut pool, &mut pins, entry).unwrap() < 2 * BLOCK_BYTES);
            pool.release(&mut pins, entry - 1);
        }
    }

    #[test]
    fn stopped_readers_keep_their_bursts_and_leave_room_for_the_last_reader() {
        let (mut pool, mut unread) = (Pool::new(), HashSet::new());
        let mut stopped: Vec<Pins> = (1..MAX_PEERS).map(|_| Pins::default()).collect();
        for pins in &mut stopped {
            for offset in (1..).map_while(|entry| send(&mut pool, pins, entry)) {
                assert!(unread.insert(offset));
            }
        }
        let mut pins = Pins::default();
        for entry in 1..1000 {
            assert!(!unread.contains(&send(&mut pool, &mut pins, entry).unwrap()));
            pool.release(&mut pins, entry - 1);
        }
        stopped.iter_mut().chain([&mut pins]).for_each(|pins| pool.release(pins, u64::MAX));
        assert_eq!(pool.free.len(), BLOCKS - 1);
    }
}
