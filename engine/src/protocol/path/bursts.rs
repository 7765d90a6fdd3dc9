//! Finds out whether a path loses bursts although it passes single datagrams.
//!
//! A burst stays one large packet until a device segments it. A faulty offload, a tunnel or a
//! policer may drop that packet whole, and then every repair that is sent as a burst too.

use super::mtu::MISSES;
use crate::protocol::time::Time;
use vcast_wire::chunk::Pong;

/// The bytes of a probing burst. A path that takes these takes the least window and the least repair.
const PROBE_BYTES: usize = 8 << 10;

/// While bursts are in doubt, a burst of probes follows the single one of the same size in each [round](super::Mtu).
/// It has passed if any of its datagrams arrives, which tells a lost burst from a short queue.
#[derive(Default)]
pub struct Bursts {
    /// Whether datagrams must be sent singly.
    pub are_lost: bool,
    suspected: bool,
    /// The time in the probes that are not accounted for yet.
    series: Option<Time>,
    /// Whether the open round has a burst.
    in_round: bool,
    /// Rounds in a row in which only the single datagram arrived.
    misses: u32,
}

impl Bursts {
    /// Has the next round test bursts.
    pub fn suspect(&mut self) {
        self.suspected = true;
    }

    /// Whether the next round should not wait for its turn.
    pub fn is_unsure(&self) -> bool {
        self.misses > 0 && !self.are_lost
    }

    /// Gives this round a burst, if it is to have one. `send` takes the time to put in it, and says whether it left.
    pub fn start_round(&mut self, now: Time, send: impl FnOnce(Time) -> bool) {
        let series = self.series.unwrap_or(now);
        self.in_round = (self.suspected || self.misses > 0) && send(series);
        if self.in_round {
            (self.suspected, self.series) = (false, Some(series));
        }
    }

    /// How many datagrams of `size` a probing burst has.
    pub fn probe_count(size: usize) -> usize {
        PROBE_BYTES.div_ceil(size).max(2)
    }

    /// Takes the pong that ends a round. Returns whether bursts have just turned out to be lost.
    pub fn end_round(&mut self, pong: &Pong, single_arrived: bool) -> bool {
        if !std::mem::take(&mut self.in_round) {
            return false;
        }
        let were_lost = self.are_lost;
        if self.series == Some(Time(pong.burst_probe.get())) {
            *self = Self::default();
        } else if single_arrived {
            self.misses = self.misses.saturating_add(1);
            self.are_lost = self.misses >= MISSES;
        } else if !self.are_lost {
            // The datagrams may be too large, which says nothing about bursts.
            self.misses = 0;
        }
        self.are_lost && !were_lost
    }
}
