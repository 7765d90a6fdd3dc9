//! A publisher's rate limit: a token bucket, kept as the time at which it is empty.

use std::time::Duration;

use crate::protocol::time::Time;

/// The bucket holds this long's worth, which rides out a late wake-up and still fits a socket buffer.
const DEPTH: Duration = Duration::from_millis(4);
const MIN_DEPTH: usize = 1024;
/// A throttled publisher waits for this much, or half the bucket, rather than send crumbs.
const WORTHWHILE: usize = 64 << 10;

pub struct Throttle {
    /// Bytes a second.
    rate: u128,
    depth: usize,
    /// None until anything is sent.
    empty_at: Option<Time>,
}

impl Throttle {
    pub fn new(rate: usize) -> Self {
        let mut throttle = Self { rate: 0, depth: 0, empty_at: None };
        throttle.set_rate(rate);
        throttle
    }

    #[inline]
    pub fn set_rate(&mut self, rate: usize) {
        if self.rate != rate as u128 {
            self.rate = rate as u128;
            self.depth = self.bytes_in(DEPTH).max(MIN_DEPTH);
        }
    }

    fn bytes_in(&self, span: Duration) -> usize {
        (self.rate * span.as_nanos() / 1_000_000_000).try_into().unwrap_or(usize::MAX)
    }

    fn time_for(&self, bytes: usize) -> Duration {
        Duration::from_nanos((bytes as u128 * 1_000_000_000).div_ceil(self.rate) as u64)
    }

    /// When some of `pending` bytes may go.
    pub fn ready_at(&self, pending: usize) -> Time {
        self.empty_at.map_or(Time(0), |at| at + self.time_for(pending.min(WORTHWHILE).min(self.depth / 2)))
    }

    /// How many of `pending` bytes may go now.
    pub fn allowance(&self, now: Time, pending: usize) -> usize {
        let tokens = self.empty_at.map_or(self.depth, |at| self.bytes_in(now - at).min(self.depth));
        if now < self.ready_at(pending) { 0 } else { tokens.min(pending) }
    }

    pub fn spend(&mut self, now: Time, bytes: usize) {
        let full = Time(now.0.saturating_sub(self.time_for(self.depth).as_nanos() as u64));
        self.empty_at = Some(self.empty_at.map_or(full, |at| at.max(full)) + self.time_for(bytes));
    }
}
