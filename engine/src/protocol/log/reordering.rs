//! Learns how long a path may hold a datagram back behind later ones.
//!
//! A gap is asked for only once it has been open for the *reordering window*, as in TCP's RACK
//! (RFC 8985). The window starts at zero. A needless repair, whose bytes arrive twice, widens it,
//! and each request narrows it a little. So a path that only loses is repaired at once, and a
//! path that only reorders is soon not repaired at all.

use std::collections::VecDeque;
use std::time::Duration;

use super::gaps::Gap;
use crate::protocol::time::Time;
use vcast_wire::ids::Position;

/// How many arrivals of requested bytes are remembered: more than the datagrams of the largest repair.
const REMEMBERED: usize = 128;

/// Bytes that arrived after they had been asked for.
struct Requested {
    from: Position,
    to: Position,
    /// The window that would have spared the request, if these were the original bytes.
    lateness: Duration,
}

#[derive(Default)]
pub struct Reordering {
    window: Duration,
    /// The path is not believed to reorder by more than this, which is its time-out.
    longest: Duration,
    /// The latest, oldest first.
    requested: VecDeque<Requested>,
}

impl Reordering {
    pub fn window(&self) -> Duration {
        self.window
    }

    /// The bytes `from..to` have closed some of `gap`.
    pub fn on_fill(&mut self, now: Time, gap: Gap, from: Position, to: Position) {
        if let Some(asked) = gap.asked {
            if self.requested.len() == REMEMBERED {
                self.requested.pop_front();
            }
            self.requested.push_back(Requested { from, to, lateness: self.window + (now - asked) });
        } else if let Some(noticed) = gap.noticed
            && now - noticed <= self.window
        {
            self.cover(now - noticed);
        }
    }

    /// The bytes `from..to` have arrived, and were all held already.
    pub fn on_duplicate(&mut self, from: Position, to: Position) {
        let index = self.requested.iter().position(|bytes| bytes.from < to && from < bytes.to);
        if let Some(needless) = index.and_then(|index| self.requested.remove(index)) {
            self.cover(needless.lateness);
        }
    }

    /// Some bytes have been asked for. `timeout` is that of the path.
    pub fn on_request(&mut self, timeout: Duration) {
        self.longest = timeout;
        self.window = (self.window - self.window / 16).min(timeout);
    }

    fn cover(&mut self, lateness: Duration) {
        self.window = self.window.max(lateness + lateness / 4).min(self.longest);
    }
}
