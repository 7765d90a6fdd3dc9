//! Judges from round trips how much of a queue this sender causes.
//!
//! A queue that is nearly full drops single datagrams, which look like random loss. A sender that
//! ignored them would crowd out TCP. And one that heeded only loss would keep the queue full, and
//! crowd out the flows that keep it short, such as BBR.
//!
//! So the sender now and then drains its own bytes from the path, and measures the *base* round
//! trip: the path and the other flows' queue. It then lets its own bytes add only three quarters
//! to that, which gives it a little under half of a link that it shares with one other flow.
//!
//! Busy hosts lengthen round trips too, and are not helped by a smaller window. So none of this
//! applies until a datagram is lost during a long round trip, or round trips stay both long and even.
//! A window that fits in a link's queue loses nothing, but that queue delays every datagram alike,
//! where a busy host delays some for a whole time slice and others hardly at all.

use std::time::Duration;

use crate::protocol::time::Time;

/// Loss while round trips are shorter than this is not taken as a sign of a queue.
const LONG_ROUND_TRIP: Duration = Duration::from_millis(4);
/// A round is extended until it has this many round trips, so that their least is not chance.
const MIN_SAMPLES: u32 = 32;
/// A sender may always cause this much queueing, which keeps the link busy while hosts wake up.
const MIN_QUEUE: Duration = Duration::from_micros(1500);
/// A queue is believed without any loss after this many rounds in a row of long and even round trips.
const EVEN_ROUNDS: u32 = 3;
/// A round is even only if its acknowledgements came at this many times. A stalled host acknowledges all at once.
const MIN_ARRIVALS: u32 = 8;
/// The base is measured again after this time or this many round trips, whichever is longer.
const BASE_LIFE: Duration = Duration::from_secs(1);
const BASE_LIFE_ROUNDS: u32 = 50;
/// Round trips are ignored again after this long without such a loss or too long a queue.
const WATCH: Duration = Duration::from_secs(10);

/// What a round's round trips say about the window.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Verdict {
    /// It causes no more queue than it may.
    Fits,
    /// It should shrink by this factor.
    Shrink(f64),
    /// The base must be measured first.
    Drain,
}

pub struct Queueing {
    /// The least round trip since the base was last measured, and when that was.
    base: Duration,
    measured: Option<Time>,
    /// The least round trips of this round and of the one before. Bursts and jitter lengthen
    /// some, and only a standing queue lengthens all.
    this_round: Duration,
    last_round: Duration,
    /// The longest round trip of this round.
    longest: Duration,
    /// How many rounds in a row have looked like a link's queue.
    even_rounds: u32,
    /// How many round trips this round has measured.
    samples: u32,
    /// At how many times this round's acknowledgements came, and the last of them.
    arrivals: u32,
    last_arrival: Time,
    watch_until: Time,
}

impl Queueing {
    pub fn new() -> Self {
        let unknown = Duration::MAX;
        Self {
            base: unknown,
            measured: None,
            this_round: unknown,
            last_round: Duration::ZERO,
            longest: Duration::ZERO,
            even_rounds: 0,
            samples: 0,
            arrivals: 0,
            last_arrival: Time(0),
            watch_until: Time(0),
        }
    }

    /// The least round trip lately, or the longest duration if none is known.
    pub fn base(&self) -> Duration {
        self.base
    }

    /// Every receiver has acknowledged a send after `round_trip`.
    pub fn on_ack(&mut self, now: Time, round_trip: Duration) {
        if std::mem::replace(&mut self.last_arrival, now) != now {
            self.arrivals = self.arrivals.saturating_add(1);
        }
        self.base = self.base.min(round_trip);
        self.sample(round_trip);
    }

    fn sample(&mut self, round_trip: Duration) {
        self.this_round = self.this_round.min(round_trip);
        self.longest = self.longest.max(round_trip);
        self.samples = self.samples.saturating_add(1);
    }

    /// The same, for a send that left with next to nothing else in flight.
    pub fn on_drained(&mut self, now: Time, round_trip: Duration) {
        (self.base, self.measured, self.this_round) = (round_trip, Some(now), round_trip);
    }

    /// A receiver has reported a loss `round_trip` after the send. Returns whether a queue stands.
    pub fn on_loss(&mut self, now: Time, round_trip: Duration) -> bool {
        // Under steady loss every acknowledgement waits for a repair, and only these reports are prompt.
        self.sample(round_trip);
        let recent = self.this_round.min(self.last_round);
        if recent >= LONG_ROUND_TRIP {
            self.watch_until = now + WATCH;
        }
        now < self.watch_until && self.is_fresh(now) && self.shows_queue(recent)
    }

    /// Ends a round, in which the window was the sender's limit if `limited`.
    pub fn end_round(&mut self, now: Time, limited: bool) -> Verdict {
        if self.samples < MIN_SAMPLES {
            return Verdict::Fits;
        }
        self.samples = 0;
        let round_trip = std::mem::replace(&mut self.this_round, Duration::MAX);
        self.last_round = round_trip;
        let (longest, arrivals) = (std::mem::take(&mut self.longest), std::mem::take(&mut self.arrivals));
        let is_even = longest / 2 <= round_trip && arrivals >= MIN_ARRIVALS;
        let is_queued = limited && is_even && round_trip >= LONG_ROUND_TRIP && self.shows_queue(round_trip);
        self.even_rounds = if is_queued { self.even_rounds.saturating_add(1) } else { 0 };
        if self.even_rounds >= EVEN_ROUNDS {
            self.watch_until = now + WATCH;
        }
        if !limited || now >= self.watch_until {
            return Verdict::Fits;
        }
        if !self.is_fresh(now) {
            return Verdict::Drain;
        }
        let target = self.base + MIN_QUEUE.max(self.base * 3 / 4);
        if round_trip <= target {
            return Verdict::Fits;
        }
        self.watch_until = now + WATCH;
        // Half of the way, since the next round still shows the present window.
        Verdict::Shrink((1.0 + target.div_duration_f64(round_trip)) / 2.0)
    }

    fn is_fresh(&self, now: Time) -> bool {
        self.measured.is_some_and(|at| now - at < BASE_LIFE.max(self.base.saturating_mul(BASE_LIFE_ROUNDS)))
    }

    fn shows_queue(&self, round_trip: Duration) -> bool {
        round_trip.saturating_sub(self.base) > MIN_QUEUE.max(self.base / 4)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Whether a sender that has lost nothing starts to heed round trips that alternate between these milliseconds.
    /// They are acknowledged `at_once` at a time.
    fn is_heeded(base: u64, round_trips: [u64; 2], at_once: u64) -> bool {
        let mut queueing = Queueing::new();
        queueing.on_ack(Time(0), Duration::from_millis(base));
        let mut acks = 0;
        (0..20).any(|_| {
            for millis in round_trips.repeat(MIN_SAMPLES as usize) {
                acks += 1;
                queueing.on_ack(Time(acks / at_once), Duration::from_millis(millis));
            }
            queueing.end_round(Time(0), true) != Verdict::Fits
        })
    }

    #[test]
    fn without_loss_only_a_standing_and_even_queue_is_heeded() {
        assert!(is_heeded(1, [10, 12], 1));
        assert!(!is_heeded(1, [5, 20], 1), "a busy host was taken for a queue");
        assert!(!is_heeded(1, [10, 12], 32), "a stalled host was taken for a queue");
        assert!(!is_heeded(10, [10, 12], 1), "a long path was taken for a queue");
    }
}
