//! The protocol's view of time, which is always an argument.

use std::ops::{Add, Sub};
use std::time::Duration;

/// Nanoseconds on a monotonic clock.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Time(pub u64);

impl Time {
    /// The deadline of a timer that is not set.
    pub const NEVER: Self = Self(u64::MAX);
}

impl Add<Duration> for Time {
    type Output = Self;

    fn add(self, span: Duration) -> Self {
        Self(self.0.saturating_add(u64::try_from(span.as_nanos()).unwrap_or(u64::MAX)))
    }
}

impl Sub for Time {
    type Output = Duration;

    fn sub(self, earlier: Self) -> Duration {
        Duration::from_nanos(self.0.saturating_sub(earlier.0))
    }
}

/// How soon to try again: after `first`, and twice as long each time while under `longest`.
#[derive(Clone, Copy, Debug)]
pub struct Pace {
    pub first: Duration,
    pub longest: Duration,
}

/// A timer that waits twice as long after each attempt.
#[derive(Clone, Copy, Debug)]
pub struct Retry {
    pub at: Time,
    pub attempts: u32,
}

impl Retry {
    pub const IDLE: Self = Self { at: Time::NEVER, attempts: 0 };

    pub fn is_idle(&self) -> bool {
        self.at == Time::NEVER
    }

    pub fn is_due(&self, now: Time) -> bool {
        self.at <= now
    }

    /// Counts an attempt made now.
    pub fn arm(&mut self, now: Time, Pace { first, longest }: Pace) {
        self.at = now + (first * (1 << self.attempts.min(10))).min(longest.max(first));
        self.attempts = self.attempts.saturating_add(1);
    }
}

/// How long to wait before the next probe of a peer that has been silent for `silence`. Unlike a doubling wait, this
/// adds only a quarter to the time that it takes to notice a change.
pub fn probe_interval(silence: Duration, longest: Duration) -> Duration {
    (silence / 4).max(Duration::from_millis(1)).min(longest)
}

/// Fires while something is awaited and makes no progress.
#[derive(Clone, Copy, Debug)]
pub struct Watchdog {
    progress: u64,
    pub retry: Retry,
}

impl Watchdog {
    pub const IDLE: Self = Self { progress: 0, retry: Retry::IDLE };

    /// Whether it has fired several times since there was progress.
    pub fn is_desperate(&self) -> bool {
        self.retry.attempts > 4
    }

    /// `progress` is any number that changes when there is some, or `None` if nothing is awaited.
    pub fn fires(&mut self, now: Time, progress: Option<u64>, pace: Pace) -> bool {
        if progress != Some(self.progress) {
            self.retry = Retry::IDLE;
        }
        let Some(progress) = progress else {
            return false;
        };
        self.progress = progress;
        let due = self.retry.is_due(now);
        if due || self.retry.is_idle() {
            self.retry.arm(now, pace);
        }
        due
    }
}

/// Counts the ticks for which a measure of progress has stayed the same.
#[derive(Clone, Copy, Debug, Default)]
pub struct Stagnation {
    progress: u64,
    pub ticks: u32,
}

impl Stagnation {
    /// `progress` is any number that changes when there is some. Returns the ticks without any.
    pub fn tick(&mut self, progress: u64) -> u32 {
        self.ticks = if progress == self.progress { self.ticks.saturating_add(1) } else { 0 };
        self.progress = progress;
        self.ticks
    }
}

/// For how long an application has made no progress while something waited for it. The application is named
/// after a fifth of the time-out, and given up on after all of it.
#[derive(Default)]
pub struct Stall {
    progress: u64,
    lasted: Duration,
    warned: bool,
}

impl Stall {
    /// Counts one tick of length `elapsed`. `progress` is any number that changes when the application acts.
    /// A tick in which it may have had nothing to do has length zero: that does not count, or clear the count either.
    pub fn tick(&mut self, elapsed: Duration, is_awaited: bool, progress: u64) {
        if is_awaited && progress == self.progress {
            self.lasted += elapsed;
        } else {
            *self = Self { progress, ..Self::default() };
        }
    }

    pub fn has_lasted(&self, span: Duration) -> bool {
        self.lasted >= span
    }

    /// Returns true once in a stall, when that has lasted for a fifth of `timeout`.
    pub fn take_warning(&mut self, timeout: Duration) -> bool {
        self.has_lasted(timeout / 5) && !std::mem::replace(&mut self.warned, true)
    }

    pub fn is_warned(&self) -> bool {
        self.warned
    }
}
