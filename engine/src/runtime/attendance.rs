//! Judges whether the thread that receives events comes back to wait soon enough to be relied on for cycles.
//!
//! These are only hints. One that is stale or lost in a race delays the engine by at most [`STANDBY`].

use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use crate::protocol::time::Time;

/// How often the engine's thread looks whether a receiver that it relies on is still there.
pub const STANDBY: Duration = Duration::from_micros(500);
/// An absence this short is free. Waking the engine's thread and the receiver in turn would take about as long.
const GRACE: Duration = Duration::from_micros(40);

/// The receiver's debt is in nanoseconds by which it has overstayed that. Each return pays this much back, so on
/// average the engine is neglected no longer, and for a whole [`STANDBY`] in fewer than one absence in 100.
const REPAYMENT: u64 = 4_000;
const TOLERATED_DEBT: u64 = 100_000;
const MAX_DEBT: u64 = TOLERATED_DEBT + STANDBY.as_nanos() as u64;

/// What the receiver is doing.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Presence {
    /// It waits for events, and runs cycles whenever the engine is free.
    Spinning,
    /// It sleeps, and a datagram wakes it.
    Listening,
    /// It has run no cycle since this time, and no datagram wakes it.
    Away(Time),
}

/// These stand for a presence in place of a time.
const SPINNING: u64 = u64::MAX;
const LISTENING: u64 = u64::MAX - 1;

pub struct Attendance {
    presence: AtomicU64,
    debt: AtomicU64,
}

impl Attendance {
    pub fn new() -> Self {
        Self { presence: AtomicU64::new(0), debt: AtomicU64::new(MAX_DEBT) }
    }

    pub fn presence(&self) -> Presence {
        match self.presence.load(Relaxed) {
            SPINNING => Presence::Spinning,
            LISTENING => Presence::Listening,
            since => Presence::Away(Time(since)),
        }
    }

    pub fn set(&self, presence: Presence) {
        let word = match presence {
            Presence::Spinning => SPINNING,
            Presence::Listening => LISTENING,
            Presence::Away(since) => since.0,
        };
        self.presence.store(word, Relaxed);
    }

    /// The receiver is back.
    pub fn arrive(&self, now: Time) {
        if let Presence::Away(since) = self.presence() {
            self.charge((now - since).saturating_sub(GRACE));
            self.debt.store(self.debt.load(Relaxed).saturating_sub(REPAYMENT), Relaxed);
        }
        self.set(Presence::Spinning);
    }

    /// Adds to the receiver's debt. A whole [`STANDBY`] ends all reliance on it, until it has proved prompt again.
    pub fn charge(&self, delay: Duration) {
        let before = self.debt.load(Relaxed);
        let debt = (before + delay.min(STANDBY).as_nanos() as u64).min(MAX_DEBT);
        if debt != before {
            self.debt.store(debt, Relaxed);
        }
    }

    /// Whether the receiver has lately come back soon after each event.
    #[inline]
    pub fn is_prompt(&self) -> bool {
        self.debt.load(Relaxed) < TOLERATED_DEBT
    }

    /// Whether a prompt receiver waits for events, or is about to again.
    pub fn is_attending(&self, now: Time) -> bool {
        self.is_prompt() && !matches!(self.presence(), Presence::Away(since) if now - since > GRACE)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Returns for how many of the `absences` the receiver was relied on.
    fn relied_on(attendance: &Attendance, absences: impl Iterator<Item = u64>) -> usize {
        let (mut now, mut count) = (Time(0), 0);
        for microseconds in absences {
            count += usize::from(attendance.is_attending(now));
            attendance.set(Presence::Away(now));
            now = now + Duration::from_micros(microseconds);
            attendance.arrive(now);
        }
        count
    }

    #[test]
    fn only_a_receiver_that_nearly_always_comes_back_soon_is_relied_on() {
        let slow_every = |period: u64| (1..=10_000).map(move |wait| if wait % period == 0 { 5000 } else { 10 });
        assert_eq!(relied_on(&Attendance::new(), slow_every(50)), 0);
        assert_eq!(relied_on(&Attendance::new(), std::iter::repeat_n(50, 10_000)), 0);
        assert!(relied_on(&Attendance::new(), slow_every(5000)) > 9000);
    }

    #[test]
    fn a_prompt_receiver_does_not_attend_once_it_stays_away() {
        let attendance = Attendance::new();
        relied_on(&attendance, std::iter::repeat_n(10, 1000));
        attendance.set(Presence::Away(Time(0)));
        assert!(attendance.is_attending(Time(1000)));
        assert!(!attendance.is_attending(Time(0) + STANDBY));
    }
}
