//! One direction of a slow link, with a queue that drops what does not fit.

use std::time::Duration;

use crate::protocol::time::Time;

/// The bytes of UDP, IP and Ethernet around a datagram.
const FRAMING: usize = 42;

#[derive(Clone, Copy)]
pub struct Port {
    bits_per_second: u64,
    /// The bytes that can wait.
    queue: usize,
    busy_until: Time,
}

impl Port {
    pub fn new(bits_per_second: u64, queue: usize) -> Self {
        Self { bits_per_second, queue, busy_until: Time(0) }
    }

    fn time_for(&self, bytes: usize) -> Duration {
        Duration::from_nanos(8_000_000_000 * bytes as u64 / self.bits_per_second)
    }

    /// When a datagram of `len` bytes that comes now has crossed the link, unless it is dropped.
    pub fn cross(&mut self, now: Time, len: usize) -> Option<Time> {
        if self.busy_until - now > self.time_for(self.queue) {
            return None;
        }
        self.busy_until = self.busy_until.max(now) + self.time_for(len + FRAMING);
        Some(self.busy_until)
    }
}
