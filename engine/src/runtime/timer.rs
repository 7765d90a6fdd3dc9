//! A descriptor that becomes readable at a deadline.

use std::io;
use std::os::fd::{AsFd, BorrowedFd};
use std::time::Duration;

use nix::sys::timerfd::{ClockId, Expiration, TimerFd, TimerFlags, TimerSetTimeFlags};
use vcast_ringbuf::ParentOnly;

/// It is exact, where a time-out would be late by the thread's timer slack. Any thread may set it.
pub struct Timer(ParentOnly<TimerFd>);

impl Timer {
    /// A timer with no deadline.
    pub fn new() -> io::Result<Self> {
        let flags = TimerFlags::TFD_CLOEXEC | TimerFlags::TFD_NONBLOCK;
        ParentOnly::descriptor(|| Ok(TimerFd::new(ClockId::CLOCK_MONOTONIC, flags)?)).map(Self)
    }

    /// Replaces the deadline. Once that has passed, the descriptor stays readable until this is called again.
    pub fn set(&self, span: Duration) -> io::Result<()> {
        // A span of zero would stop the timer, and the longest fits any `time_t`.
        let span = span.clamp(Duration::from_nanos(1), Duration::from_secs(i32::MAX as u64));
        Ok(self.0.set(Expiration::OneShot(span.into()), TimerSetTimeFlags::empty())?)
    }
}

impl AsFd for Timer {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.0.as_fd()
    }
}
