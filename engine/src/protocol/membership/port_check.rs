//! Tests a report that nothing listens at a peer's address.
//!
//! A host sends only a few ICMP errors a second to each other host, so a second report may never come. One is enough,
//! if the peer then stays silent through a few quick pings.

use std::time::Duration;

use crate::protocol::time::Time;

/// The port counts as closed after this many pings in a row during which nothing was heard.
const SILENT_PINGS: u32 = 3;
/// The report is dropped after this many pings, if the peer keeps being heard.
const MAX_PINGS: u32 = 16;
/// Pings are at least this share of a tick apart, which is 1 ms by default.
const PINGS_PER_TICK: u32 = 25;

/// What a check asks for or has found.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Finding {
    Wait,
    Ping,
    Closed,
    Open,
}

/// A check that has just begun is the default.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct PortCheck {
    first_ping: Option<Time>,
    due: Time,
    pings: u32,
    silent_pings: u32,
}

impl PortCheck {
    pub fn deadline(&self) -> Time {
        self.due
    }

    /// Notes a datagram from the peer. That refutes nothing, since the last ones of a process may follow the report.
    pub fn heard(&mut self) {
        self.silent_pings = 0;
    }

    /// Whether the answer to a ping of that time shows that the peer has outlived the report.
    pub fn is_refuted_by(&self, ping: Time) -> bool {
        self.first_ping.is_some_and(|first| ping >= first)
    }

    /// `round_trip` is the shortest that the path has had.
    pub fn advance(&mut self, now: Time, round_trip: Duration, tick: Duration) -> Finding {
        if now < self.due {
            Finding::Wait
        } else if self.silent_pings >= SILENT_PINGS {
            Finding::Closed
        } else if self.pings >= MAX_PINGS {
            Finding::Open
        } else {
            self.first_ping.get_or_insert(now);
            self.due = now + round_trip.max(tick / PINGS_PER_TICK).min(tick);
            self.pings += 1;
            self.silent_pings += 1;
            Finding::Ping
        }
    }
}
