//! The receiving application: it reads, checks, counts and times every message.

use std::time::Duration;

use hdrhistogram::Histogram;

use crate::control::{Assignment, Report};
use crate::load::{Schedule, Source};
use crate::system::Shape;
use crate::{clock, summary};

pub struct Tally {
    own: usize,
    shape: Shape,
    /// The schedule has no rate until the run has been announced, so nothing is timed before then.
    pub schedule: Schedule,
    /// How many pieces were delivered, by sender.
    pub delivered: Vec<u64>,
    pub corrupt: u64,
    pub order_hash: u64,
    latencies: Histogram<u64>,
}

impl Tally {
    pub fn new(assignment: &Assignment, shape: Shape) -> Self {
        Self {
            own: assignment.index,
            shape,
            schedule: Schedule::default(),
            delivered: vec![0; assignment.addresses.len()],
            corrupt: 0,
            order_hash: 0,
            latencies: summary::histogram(),
        }
    }

    /// Takes a sender's piece with this number.
    #[inline]
    pub fn take(&mut self, sender: usize, number: u64, bytes: &[u8]) {
        self.take_from(sender, number, std::iter::once(bytes));
    }

    /// Checks and counts the next pieces from `sender`.
    #[inline]
    pub fn take_run<'a>(&mut self, sender: usize, pieces: impl Iterator<Item = &'a [u8]>) {
        self.take_from(sender, self.delivered[sender], pieces);
    }

    #[inline]
    fn take_from<'a>(&mut self, sender: usize, first: u64, pieces: impl Iterator<Item = &'a [u8]>) {
        let checked = Source { sender, sizes: self.shape.sizes }.check(first, self.order_hash, pieces);
        self.order_hash = checked.order_hash;
        self.corrupt += checked.corrupt;
        self.delivered[sender] += checked.next - first;
        if self.schedule.rate.is_some() {
            for number in first..checked.next {
                self.time_delivery(sender, number);
            }
        }
    }

    #[inline(never)]
    pub fn time_delivery(&mut self, sender: usize, number: u64) {
        let completes_message = (number + 1).is_multiple_of(self.shape.pieces);
        if sender != self.own && completes_message {
            self.record_since(self.schedule.due_at(number / self.shape.pieces), 1);
        }
    }

    /// Records `count` times a latency that ends now, unless it began in the warm-up.
    pub fn record_since(&mut self, began: Duration, count: u64) {
        if began >= self.schedule.warm {
            self.latencies.saturating_record_n(clock::now().saturating_sub(began).as_nanos() as u64, count);
        }
    }

    pub fn total(&self) -> u64 {
        self.delivered.iter().sum()
    }

    /// The part of the report that is known here.
    pub fn report(&self) -> Report {
        Report {
            delivered: self.delivered.clone(),
            corrupt: self.corrupt,
            order_hash: self.order_hash,
            latencies: summary::recorded(&self.latencies),
            ..Report::default()
        }
    }
}
