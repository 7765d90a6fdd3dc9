//! Divides the leader's socket buffer among the sessions that are sending.
//!
//! Each session has a congestion window of its own, and many of those together would overflow the buffer. The
//! followers' acknowledgements arrive in the same buffer, so that would stall the journal for all.

use std::time::Duration;

use crate::protocol::time::Time;

/// A session counts as busy in the period in which it has sent requests, and in the next.
const PERIOD: Duration = Duration::from_millis(100);
/// The sessions get one part in this many of the buffer, in which a datagram takes up to twice its size.
const PARTS: usize = 4;
/// No share is less than this.
const LEAST: usize = 2 << 10;

#[derive(Default)]
pub struct Shares {
    period: u64,
    /// How many sessions have been busy in that period, and in the one before.
    busy: usize,
    busy_before: usize,
}

impl Shares {
    /// Counts a session that has sent requests. `busy_in` is the period in which it was last counted.
    #[inline]
    pub fn note_busy(&mut self, now: Time, busy_in: &mut Option<u64>) {
        let period = now.0 / PERIOD.as_nanos() as u64;
        if period != self.period {
            let busy_before = if period == self.period + 1 { self.busy } else { 0 };
            *self = Self { period, busy: 0, busy_before };
        }
        if busy_in.replace(period) != Some(period) {
            self.busy += 1;
        }
    }

    /// The bytes that each session may have on their way to a socket that holds `buffer`.
    pub fn of(&self, buffer: usize) -> usize {
        (buffer / PARTS / self.busy.max(self.busy_before).max(1)).max(LEAST)
    }
}
