//! Makes a thread that always finds work yield its core now and then.
//!
//! Under a steady load such a thread never sleeps. Another that shares its core, and whose answer it may need, would
//! then wait for a whole time slice of the scheduler, which is milliseconds.

use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use crate::protocol::time::Time;

/// The shortest time from one yield to the next.
const MIN_INTERVAL: Duration = Duration::from_micros(100);
/// The longest. A thread that was away for more than this was paused, and not kept waiting by a neighbour.
const MAX_INTERVAL: Duration = Duration::from_millis(10);

/// When one thread next yields.
pub struct YieldTimer(AtomicU64);

impl YieldTimer {
    pub fn new(now: Time) -> Self {
        Self(AtomicU64::new((now + MIN_INTERVAL).0))
    }

    /// Yields if that is due, and returns the time afterwards.
    ///
    /// The thread then keeps the core for as long as it was away, so a neighbour that never yields cannot starve it.
    pub fn yield_if_due(&self, now: Time, clock: impl FnOnce() -> Time) -> Time {
        if now < Time(self.0.load(Relaxed)) {
            return now;
        }
        std::thread::yield_now();
        let back = clock();
        self.0.store((back + (back - now).clamp(MIN_INTERVAL, MAX_INTERVAL)).0, Relaxed);
        back
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Returns for how long a thread works between two yields, if each keeps it from its core for `away`.
    fn work_between_yields(away: Duration) -> Duration {
        let timer = YieldTimer::new(Time(0));
        let back = timer.yield_if_due(Time(0) + MIN_INTERVAL, || Time(0) + MIN_INTERVAL + away);
        let yields = |worked: &Duration| timer.yield_if_due(back + *worked, || back + *worked + away) > back + *worked;
        (0..).map(Duration::from_micros).find(yields).unwrap()
    }

    #[test]
    fn a_thread_keeps_its_core_for_as_long_as_it_was_away() {
        assert_eq!(work_between_yields(Duration::from_micros(1)), MIN_INTERVAL);
        assert_eq!(work_between_yields(Duration::from_millis(3)), Duration::from_millis(3));
        assert_eq!(work_between_yields(Duration::from_secs(60)), MAX_INTERVAL);
    }
}
