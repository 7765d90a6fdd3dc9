//! Notices within milliseconds that a client's or listener's host has gone.
//!
//! A closed port is the first sign. But the processes of one machine share the few ICMP errors that it is sent, so an
//! outsider whose host does not answer also asks the other members whether that is still in their view.

use std::time::Duration;

use crate::protocol::membership::port_check::{Finding, PortCheck};
use crate::protocol::time::{Time, probe_interval};

/// A client with open calls pings its host after this much silence, and two round trips.
const FIRST_PROBE: Duration = Duration::from_millis(2);
/// An outsider that expects nothing pings its host after this many ticks of silence.
pub const PING_TICKS: u32 = 3;

/// What an outsider is to do about its host.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Step {
    Wait,
    Ping,
    PingAndAskOthers,
    GiveUp,
}

/// A wait for the next reply.
struct Expectation {
    since: Time,
    next_probe: Time,
    /// Whether nothing has been heard since the latest probe.
    is_unanswered: bool,
}

#[derive(Default)]
pub struct HostWatch {
    port: Option<PortCheck>,
    expectation: Option<Expectation>,
}

impl HostWatch {
    pub fn on_port_closed(&mut self) {
        self.port.get_or_insert_default();
    }

    pub fn heard(&mut self, has_data: bool) {
        if let Some(port) = &mut self.port {
            port.heard();
        }
        if has_data {
            self.expectation = None;
        } else if let Some(expectation) = &mut self.expectation {
            expectation.is_unanswered = false;
        }
    }

    pub fn on_pong(&mut self, ping: Time) {
        self.port.take_if(|port| port.is_refuted_by(ping));
    }

    pub fn deadline(&self) -> Time {
        let probe = self.expectation.as_ref().map_or(Time::NEVER, |expectation| expectation.next_probe);
        self.port.map_or(probe, |port| port.deadline())
    }

    /// `round_trip` is the shortest that the path has had.
    pub fn advance(&mut self, now: Time, has_open_calls: bool, round_trip: Duration, tick: Duration) -> Step {
        match self.port.as_mut().map(|port| port.advance(now, round_trip, tick)) {
            Some(Finding::Wait) => return Step::Wait,
            Some(Finding::Ping) => return Step::Ping,
            Some(Finding::Closed) => return Step::GiveUp,
            Some(Finding::Open) | None => self.port = None,
        }
        if !has_open_calls {
            self.expectation = None;
            return Step::Wait;
        }
        let next_probe = now + FIRST_PROBE.min(2 * tick) + 2 * round_trip;
        let wait = self.expectation.get_or_insert(Expectation { since: now, next_probe, is_unanswered: false });
        if now < wait.next_probe {
            return Step::Wait;
        }
        let waited = now - wait.since;
        if std::mem::replace(&mut wait.is_unanswered, true) {
            wait.next_probe = now + probe_interval(waited, tick).max(round_trip);
            Step::PingAndAskOthers
        } else {
            // The host answers, so the call may just be a long one.
            wait.next_probe = now + waited.min(PING_TICKS * tick).max(2 * round_trip);
            Step::Ping
        }
    }
}
