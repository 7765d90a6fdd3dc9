//! When things happen in a run.

use std::time::Duration;

use crate::options::RunOptions;

const WARM_UP: Duration = Duration::from_millis(250);
const NANOS_PER_SECOND: u128 = 1_000_000_000;

/// Times on the clock that all members share.
#[derive(Clone, Copy)]
pub struct Schedule {
    pub start: Duration,
    /// What comes before this is not measured.
    pub warm: Duration,
    pub end: Duration,
}

impl Schedule {
    pub fn new(start: Duration, options: &RunOptions) -> Self {
        let warm = start + WARM_UP;
        Self { start, warm, end: warm + options.duration() }
    }

    /// When a message is due at this rate. Latency counts from then and not from when it was
    /// sent, so a stall is charged to every message that it held up.
    pub fn due_at(&self, message: u64, rate: u64) -> Duration {
        let nanos = (u128::from(message) * NANOS_PER_SECOND).div_ceil(rate.into());
        self.start + Duration::from_nanos(nanos as u64)
    }

    /// How many messages are due by `now`.
    pub fn due_by(&self, now: Duration, rate: u64) -> u64 {
        now.min(self.end)
            .checked_sub(self.start)
            .map_or(0, |elapsed| (elapsed.as_nanos() * u128::from(rate) / NANOS_PER_SECOND) as u64 + 1)
    }
}
