//! When to multicast a beacon. Whoever hears one holds back its own (after Trickle), so an
//! audience of any size sends a few a second between them.

use std::time::Duration;

use crate::protocol::endpoint::Endpoint;
use crate::protocol::time::Time;
use vcast_wire::gossip::Contact;

/// The least number of rounds between beacons, unless they are stretched.
const INTERVAL: u32 = 5;
/// A node that has heard no multicast for this many rounds says so.
const DEAF_ROUNDS: u32 = 8 * INTERVAL;

pub struct Beacons {
    pub due: Time,
    /// Who sent the last one. The next to send takes it in, which joins audiences that were apart.
    last: Option<Contact>,
    /// Rounds since any multicast was heard.
    silence: u32,
    /// Rounds since the topic was opened.
    age: u32,
    /// All the intervals are this many times as long.
    stretch: u32,
}

/// A random time in the `span` after `now`.
pub fn within(endpoint: &mut Endpoint, now: Time, span: Duration) -> Time {
    now + Duration::from_nanos(endpoint.random() % span.as_nanos().max(1) as u64)
}

impl Beacons {
    pub fn new(now: Time, endpoint: &mut Endpoint) -> Self {
        let due = if endpoint.settings.multicast.is_some() {
            within(endpoint, now, endpoint.settings.tick() / 4)
        } else {
            Time::NEVER
        };
        Self { due, last: None, silence: u32::MAX, age: 0, stretch: 1 }
    }

    #[inline]
    pub fn hear_multicast(&mut self) {
        self.silence = 0;
    }

    /// Beacons come no more often than the longest idle rounds, which are `most_stretch` times the usual length.
    /// A new node slows down only by degrees, in case its first beacons are lost.
    pub fn next_round(&mut self, elapsed: u32, most_stretch: u8) {
        (self.silence, self.age) = (self.silence.saturating_add(elapsed), self.age.saturating_add(elapsed));
        self.stretch = (self.age.min(most_stretch.into()) / INTERVAL).max(1);
    }

    pub fn is_deaf(&self) -> bool {
        self.silence >= DEAF_ROUNDS * self.stretch
    }

    /// Holds back for a beacon, or hurries to answer one whose sender knows nobody. The longer
    /// that `answer_within` is, the fewer answer before they hear each other.
    pub fn hear(
        &mut self,
        now: Time,
        endpoint: &mut Endpoint,
        from: Contact,
        round: Duration,
        answer_within: Option<Duration>,
    ) {
        if self.due != Time::NEVER {
            self.last = Some(from);
            let interval = INTERVAL * self.stretch * round;
            self.due = match answer_within {
                Some(span) => self.due.min(within(endpoint, now, span)),
                None => within(endpoint, now + interval, interval),
            };
        }
    }

    /// Notes that one is sent now, and returns who sent the one before. Any other node goes next,
    /// so that this one hears multicast too.
    pub fn send(&mut self, now: Time, endpoint: &mut Endpoint, round: Duration) -> Option<Contact> {
        let interval = INTERVAL * self.stretch * round;
        self.due = within(endpoint, now + 2 * interval, interval);
        self.last.take()
    }
}
