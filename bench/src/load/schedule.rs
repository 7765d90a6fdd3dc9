//! When a measurement starts and ends, and when each message is due.

use std::time::Duration;

use serde::{Deserialize, Serialize};

const NANOS_PER_SECOND: u128 = 1_000_000_000;

/// The times are on the monotonic clock.
#[derive(Clone, Copy, Default, Serialize, Deserialize)]
pub struct Schedule {
    pub start: Duration,
    /// The end of the warm-up, which is not measured.
    pub warm: Duration,
    pub end: Duration,
    /// Messages a second from each sender. Without a rate, all messages are due at the start.
    pub rate: Option<u64>,
    /// How many messages fall due at once.
    pub burst: u64,
}

impl Schedule {
    pub fn new(start: Duration, warm_up: Duration, length: Duration, rate: Option<u64>) -> Self {
        Self { start, warm: start + warm_up, end: (start + warm_up).saturating_add(length), rate, burst: 1 }
    }

    /// How long the measurement lasts, after the warm-up.
    pub fn length(&self) -> Duration {
        self.end - self.warm
    }

    /// When a message is due. Latency counts from then and not from when it was sent, so a stall is charged to every
    /// message that it held up.
    #[inline]
    pub fn due_at(&self, message: u64) -> Duration {
        let Some(rate) = self.rate else { return self.start };
        let nanos = (u128::from(message - message % self.burst) * NANOS_PER_SECOND).div_ceil(rate.into());
        self.start + Duration::from_nanos(nanos as u64)
    }

    /// How many messages are due by `now`.
    #[inline]
    pub fn due_by(&self, now: Duration) -> u64 {
        let Some(rate) = self.rate else { return u64::MAX };
        now.min(self.end)
            .checked_sub(self.start)
            .map_or(0, |elapsed| (elapsed.as_nanos() * u128::from(rate) / NANOS_PER_SECOND) as u64 + 1)
            .next_multiple_of(self.burst)
    }

    /// How long a sender may wait, after a turn in which it `sent` some messages and stopped before number `next`.
    /// If it sent none although `next` is due, it is blocked, and the wait has no bound.
    #[inline]
    pub fn wait(&self, now: Duration, sent: u64, next: u64) -> Duration {
        if sent > 0 {
            return Duration::ZERO;
        }
        let due = self.due_at(next);
        if due > now { due - now } else { Duration::MAX }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_burst_falls_due_at_once() {
        let ms = Duration::from_millis;
        let schedule = Schedule { burst: 10, ..Schedule::new(ms(0), ms(0), ms(1000), Some(1000)) };
        assert_eq!([0, 9, 10].map(|now| schedule.due_by(ms(now))), [10, 10, 20]);
        assert_eq!([9, 10, 19].map(|message| schedule.due_at(message)), [0, 10, 10].map(ms));
        let waits = [(1, 10), (0, 10), (0, 9)].map(|(sent, next)| schedule.wait(ms(4), sent, next));
        assert_eq!(waits, [Duration::ZERO, ms(6), Duration::MAX]);
    }
}
