//! The receiving application: it reads, checks, counts and times every message.

use std::time::Duration;

use hdrhistogram::Histogram;

use super::payload;
use super::schedule::Schedule;
use crate::control::{Assignment, Report};
use crate::system::Shape;
use crate::{clock, summary};

pub struct Tally {
    own: usize,
    shape: Shape,
    pub rate: Option<u64>,
    /// Known once the run has been announced.
    pub schedule: Option<Schedule>,
    /// By sender.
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
            rate: assignment.options.rate,
            schedule: None,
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
        let (sizes, mut number, mut hash, mut corrupt) = (self.shape.sizes, first, self.order_hash, 0);
        for bytes in pieces {
            let seed = payload::seed(sender, number);
            if bytes.len() != sizes.of(seed) || !payload::matches(bytes, seed) {
                corrupt += 1;
            }
            hash = (hash.rotate_left(23) ^ seed).wrapping_mul(payload::STEP);
            number += 1;
        }
        self.order_hash = hash;
        self.corrupt += corrupt;
        self.delivered[sender] += number - first;
        if let Some(rate) = self.rate {
            (first..number).for_each(|number| self.time_delivery(sender, number, rate));
        }
    }

    #[inline(never)]
    pub fn time_delivery(&mut self, sender: usize, number: u64, rate: u64) {
        let completes_message = (number + 1).is_multiple_of(self.shape.pieces);
        if let Some(schedule) = self.schedule.filter(|_| sender != self.own && completes_message) {
            self.record_since(schedule.due_at(number / self.shape.pieces, rate), 1);
        }
    }

    /// Records `count` times a latency that ends now, unless it began in the warm-up.
    pub fn record_since(&mut self, began: Duration, count: u64) {
        if self.schedule.is_some_and(|schedule| began >= schedule.warm) {
            self.latencies.saturating_record_n(clock::now().saturating_sub(began).as_nanos() as u64, count);
        }
    }

    pub fn total(&self) -> u64 {
        self.delivered.iter().sum()
    }

    /// The part of the report that is known here.
    pub fn report(&self) -> Report {
        let latencies = self.latencies.iter_recorded();
        Report {
            delivered: self.delivered.clone(),
            corrupt: self.corrupt,
            order_hash: self.order_hash,
            latencies: latencies.map(|v| (v.value_iterated_to(), v.count_at_value())).collect(),
            ..Report::default()
        }
    }
}
