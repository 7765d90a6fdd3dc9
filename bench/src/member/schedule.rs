//! When things happen in a run.

use std::time::Duration;

use crate::options::RunOptions;

const NANOS_PER_SECOND: u128 = 1_000_000_000;

/// Times on the monotonic clock.
#[derive(Clone, Copy)]
pub struct Schedule {
    pub start: Duration,
    /// What comes before this is not measured.
    pub warm: Duration,
    pub end: Duration,
    burst: u64,
}

impl Schedule {
    pub fn new(start: Duration, options: &RunOptions) -> Self {
        let warm = start + options.warm_up();
        Self { start, warm, end: warm + options.duration(), burst: options.burst.into() }
    }

    /// When a message is due at this rate. Latency counts from then and not from when it was
    /// sent, so a stall is charged to every message that it held up.
    pub fn due_at(&self, message: u64, rate: u64) -> Duration {
        let nanos = (u128::from(message - message % self.burst) * NANOS_PER_SECOND).div_ceil(rate.into());
        self.start + Duration::from_nanos(nanos as u64)
    }

    /// How many messages are due by `now`.
    pub fn due_by(&self, now: Duration, rate: u64) -> u64 {
        now.min(self.end)
            .checked_sub(self.start)
            .map_or(0, |elapsed| (elapsed.as_nanos() * u128::from(rate) / NANOS_PER_SECOND) as u64 + 1)
            .next_multiple_of(self.burst)
    }
}

#[cfg(test)]
mod tests {
    use clap::Parser;

    use super::*;

    #[test]
    fn a_burst_falls_due_at_once() {
        let schedule = Schedule::new(Duration::ZERO, &RunOptions::parse_from(["run", "--burst=10"]));
        let due_by = |millis| schedule.due_by(Duration::from_millis(millis), 1000);
        assert_eq!([0, 9, 10].map(due_by), [10, 10, 20]);
        assert_eq!([9, 10, 19].map(|message| schedule.due_at(message, 1000).as_millis()), [0, 10, 10]);
    }
}
