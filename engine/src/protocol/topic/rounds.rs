//! When the next round starts, and how long answers take.
//!
//! A node with many topics stretches the rounds of those in which nothing happens (after Trickle),
//! so that what it spends on idle topics does not grow with their number. Its topics also share a
//! budget of digests, so that it does not swamp itself and its peers when they all wake at once.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use super::beacon::within;
use super::config::round;
use crate::protocol::app::Domain;
use crate::protocol::endpoint::Endpoint;
use crate::protocol::time::{Pace, Time};

/// A node's idle topics together start about this many rounds in the time of one.
const IDLE_ROUNDS_AT_ONCE: usize = 8;
/// This many rounds of the usual length follow trouble. Then each is twice as long as the last.
const HOLD: u32 = 3;
/// The longest round trip that topics are made for. It is assumed until one has been measured.
const LONG_PATH: Duration = Duration::from_millis(500);

/// What sending digests takes from the budget, and how far ahead of the clock that may then be spent.
#[derive(Clone, Copy)]
pub struct Expense {
    cost: Duration,
    credit: Duration,
}

impl Expense {
    /// The digests of one round.
    pub const ROUND: Self = Self { cost: Duration::from_millis(1), credit: Duration::from_millis(100) };
    /// One that asks for something that is lacking. These go first.
    pub const PULL: Self = Self { cost: Duration::from_micros(250), credit: Duration::from_millis(250) };
}

pub struct Rounds {
    /// The length of a round that is not stretched.
    pub length: Duration,
    pub next: Time,
    /// How many have started.
    pub number: u32,
    pub round_trip: RoundTrip,
    tick: Duration,
    started: Time,
    /// How many have started since there was trouble.
    calm: u32,
    domain: Arc<Domain>,
}

impl Rounds {
    pub fn new(now: Time, domain: &Arc<Domain>, endpoint: &mut Endpoint) -> Self {
        domain.topics.fetch_add(1, Relaxed);
        let (length, tick) = (round(&endpoint.settings), endpoint.settings.tick());
        let (next, number) = (within(endpoint, now, length), endpoint.random() as u32);
        Self {
            length,
            next,
            number,
            round_trip: RoundTrip::default(),
            tick,
            started: now,
            calm: 0,
            domain: domain.clone(),
        }
    }

    /// How many times its usual length this node wants an idle round to be.
    pub fn wanted_stretch(&self) -> u8 {
        self.domain.topics.load(Relaxed).div_ceil(IDLE_ROUNDS_AT_ONCE).try_into().unwrap_or(u8::MAX)
    }

    /// Takes `expense` from the node's budget, if that allows it. A node with few topics has no such limit.
    pub fn afford(&self, now: Time, expense: Expense) -> bool {
        let spent = Time(self.domain.digests_spent.load(Relaxed)).max(now);
        let is_affordable = spent - now <= expense.credit;
        if is_affordable {
            self.domain.digests_spent.store((spent + expense.cost).0, Relaxed);
        }
        is_affordable || self.wanted_stretch() == 1
    }

    /// Has the round that has just started done again soon, since its digests could not be afforded.
    pub fn repeat(&mut self, now: Time, endpoint: &mut Endpoint) {
        self.calm = self.calm.saturating_sub(1);
        self.next = within(endpoint, now + self.length, self.length);
    }

    /// The pace at which a node that lacks bytes asks for digests between rounds.
    pub fn pull_pace(&self) -> Pace {
        let first = (2 * self.round_trip.usual() + Duration::from_micros(500)).min(self.length);
        Pace { first, longest: self.tick }
    }

    /// How many whole rounds of the usual length fit in `span`.
    pub fn count_in(&self, span: Duration) -> u32 {
        (span.as_nanos() / self.length.as_nanos()).try_into().unwrap_or(u32::MAX)
    }

    /// Notes that bytes are lacking somewhere, so rounds are needed at their usual length.
    pub fn note_trouble(&mut self, now: Time) {
        self.calm = 0;
        self.note_news(now);
    }

    /// Notes that a log has grown, which a peer may have missed.
    #[inline]
    pub fn note_news(&mut self, now: Time) {
        self.calm = self.calm.min(HOLD - 1);
        self.next = self.next.min(now + self.length);
    }

    /// Whether the current round is an idle one, of a topic whose rounds may be stretched to `most_stretch`.
    pub fn is_idle(&self, most_stretch: u8) -> bool {
        most_stretch > 1 && self.calm >= HOLD
    }

    /// Starts a round, and returns how many of the usual length the last one counts for.
    pub fn start(&mut self, now: Time, most_stretch: u8, endpoint: &mut Endpoint) -> u32 {
        let elapsed = self.count_in(now - self.started).clamp(1, most_stretch.max(1).into());
        (self.started, self.number, self.calm) = (now, self.number.wrapping_add(1), self.calm.saturating_add(1));
        let stretch = 2u32.saturating_pow(self.calm.saturating_sub(HOLD)).min(most_stretch.into());
        self.next = now + self.length;
        if stretch > 1 {
            // The topics spread out at random, but in steps, so that the engine wakes for several at once.
            let (span, step) = (stretch * self.length, self.length.as_nanos() as u64);
            self.next = Time(within(endpoint, now + span * 3 / 4, span / 2).0 / step * step);
        }
        elapsed
    }
}

impl Drop for Rounds {
    fn drop(&mut self) {
        self.domain.topics.fetch_sub(1, Relaxed);
    }
}

/// How long digests take to be answered.
#[derive(Default)]
pub struct RoundTrip {
    smoothed: Option<Duration>,
    longest: Option<Duration>,
}

impl RoundTrip {
    pub fn measure(&mut self, sample: Duration) {
        let sample = sample.clamp(Duration::from_micros(10), 2 * LONG_PATH);
        self.longest = Some(self.longest.map_or(sample, |longest| sample.max(longest - longest / 32)));
        self.smoothed = Some(match self.smoothed {
            // One peer that was asleep must not slow the asking of the others.
            Some(smoothed) if sample > smoothed => (7 * smoothed + sample.min(4 * smoothed)) / 8,
            Some(smoothed) => (3 * smoothed + sample) / 4,
            None => sample,
        });
    }

    /// The time that the nearer peers take.
    pub fn usual(&self) -> Duration {
        self.smoothed.unwrap_or(Duration::from_micros(250))
    }

    /// How long a datagram may be overtaken by later ones before it counts as lost (after RACK).
    #[inline]
    pub fn reordering(&self) -> Duration {
        self.usual() / 4
    }

    /// The time that the farthest peer has taken lately.
    pub fn longest(&self) -> Duration {
        self.longest.unwrap_or(LONG_PATH)
    }
}
