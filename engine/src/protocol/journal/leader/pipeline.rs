//! How much a leader lets wait for its commit.
//!
//! Enough must wait to keep the disks busy. Any more only adds delay, and lets the majority run so far ahead of the
//! slowest voter that this has to be served from the store.

use std::time::Duration;

use vcast_wire::ids::Position;

use crate::protocol::journal::local::Sizes;
use crate::protocol::time::Time;

/// The limit is what this rate would append in the time of a commit that waits behind no other.
const BYTES_PER_MICROSECOND: u128 = 500;

pub struct Pipeline {
    /// The end of a few records that were appended while all others were committed, and when that was.
    timed: Option<(Position, Time)>,
    /// How long the latest such commits took.
    delays: [Duration; 4],
    /// The end of the journal in the cycle before.
    end: Position,
}

impl Pipeline {
    pub fn new(end: Position) -> Self {
        Self { timed: None, delays: [Duration::MAX; 4], end }
    }

    /// Follows a journal that is `committed` so far, and that ends at `end`.
    #[inline]
    pub fn advance(&mut self, now: Time, committed: Position, end: Position, sizes: Sizes) {
        if let Some((_, since)) = self.timed.take_if(|(timed, _)| *timed <= committed) {
            self.delays.rotate_right(1);
            self.delays[0] = now - since;
        }
        let before = std::mem::replace(&mut self.end, end);
        if before <= committed && (1..=2 * sizes.run).contains(&(end - before)) {
            self.timed = Some((end, now));
        }
    }

    /// A record is appended only while fewer bytes than this are uncommitted.
    #[inline]
    pub fn limit(&self, sizes: Sizes) -> usize {
        let delay = self.delays.iter().min().map_or(0, Duration::as_micros);
        (delay * BYTES_PER_MICROSECOND).clamp(sizes.near as u128 / 2, (sizes.kept - sizes.near / 2) as u128) as usize
    }
}
