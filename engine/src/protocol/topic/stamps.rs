//! Stamps, by which a node knows an answer to have been made after its question.

use std::time::Duration;

use crate::protocol::time::Time;
use vcast_wire::gossip::{LogId, Stamp};

/// An answer that takes longer than this proves nothing.
pub const PROOF_TIME: Duration = Duration::from_secs(4);

pub struct Stamps {
    node: LogId,
    /// The time in the latest stamp.
    latest: Time,
}

impl Stamps {
    pub fn new(node: LogId) -> Self {
        Self { node, latest: Time(0) }
    }

    /// A stamp that this node has not used before.
    pub fn next(&mut self, now: Time) -> Stamp {
        self.latest = now.max(Time(self.latest.0 + 1));
        Stamp { node: self.node, time: self.latest.0 }
    }

    /// How long ago this node made `stamp`, if it did and that was lately.
    pub fn age_of(&self, now: Time, stamp: Stamp) -> Option<Duration> {
        let is_own = stamp.node == self.node && Time(stamp.time) <= self.latest;
        Some(now - Time(stamp.time)).filter(|&age| is_own && age <= PROOF_TIME)
    }
}
