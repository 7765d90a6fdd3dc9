//! Counts the datagrams that a link refuses, and decides which of them deserve a warning.

use std::net::SocketAddr;
use std::time::Duration;

use super::counters::Tally;
use super::report::Warning;
use super::settings::Settings;
use super::time::{Pace, Retry, Time};
use vcast_wire::sealer::Reject;

pub struct Refusals {
    /// Whether the link seals with its user's key. Other users may then have groups of the same name.
    user_key: bool,
    failure_timeout: Duration,
    /// Spaces out the warnings.
    next_warning: Retry,
    /// When a datagram was last refused, and why.
    latest: Option<(Time, Warning)>,
    /// When a datagram that lacks the user's key first arrived.
    first_stranger: Option<Time>,
}

impl Refusals {
    pub fn new(settings: &Settings) -> Self {
        Self {
            user_key: settings.user_key,
            failure_timeout: settings.failure_timeout,
            next_warning: Retry { at: Time(0), attempts: 0 },
            latest: None,
            first_stranger: None,
        }
    }

    /// Counts a datagram that could not be opened. Returns a warning if one is due.
    #[cold]
    pub fn record(&mut self, now: Time, from: SocketAddr, reject: Reject, tally: &Tally) -> Option<Warning> {
        if self.user_key && matches!(reject, Reject::Unsealed | Reject::UnknownKey) {
            // Another user's group of this name is no fault. It is news only to a process that has long met nobody.
            let waited = now - *self.first_stranger.get_or_insert(now);
            let alone = tally.views.get() == 0 && tally.datagrams_received.get() == 0;
            if !alone || waited < 2 * self.failure_timeout {
                tally.foreign.add(1);
                return None;
            }
        }
        let (counter, warning) = match reject {
            Reject::Malformed | Reject::Corrupt => (&tally.malformed, None),
            Reject::Replayed => (&tally.replayed, None),
            Reject::Version(version) => (&tally.refused, Some(Warning::WireVersion { from, version })),
            Reject::Unsealed => (&tally.refused, Some(Warning::NoKey(from))),
            Reject::Sealed | Reject::UnknownKey => (&tally.refused, Some(Warning::WrongKey(from))),
        };
        counter.add(1);
        let warning = warning?;
        self.latest = Some((now, warning.clone()));
        if !self.next_warning.is_due(now) {
            return None;
        }
        let first = 4 * self.failure_timeout;
        self.next_warning.arm(now, Pace { first, longest: 16 * first });
        Some(warning)
    }

    /// Why datagrams are being refused, if any has been lately.
    pub fn recent(&self, now: Time) -> Option<&Warning> {
        let (at, warning) = self.latest.as_ref()?;
        (now - *at < 4 * self.failure_timeout).then_some(warning)
    }
}
