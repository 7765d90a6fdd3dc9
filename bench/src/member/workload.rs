//! What a member sends, and when: as fast as it can, at a rate, or in answer.

use std::time::Duration;

use anyhow::Result;

use super::{Member, TICK};
use crate::clock;
use crate::load::{Schedule, Worker};
use crate::system::System;

/// How long past the end a sender that is behind its rate goes on catching up.
const OVERTIME: Duration = Duration::from_secs(5);

impl<S: System> Worker for Member<'_, S> {
    fn send(&mut self, now: Duration) -> Result<Duration> {
        let quota = self.quota(now);
        let count = if self.sent < quota { self.system.send(self.sent..quota, &mut self.tally)? } else { 0 };
        self.sent += count;
        Ok(self.tally.schedule.wait(now, count, self.sent / self.system.shape().pieces).min(TICK))
    }

    fn receive(&mut self, timeout: Duration) -> Result<()> {
        let timeout = if self.spins() { Duration::ZERO } else { timeout };
        self.system.receive(timeout, &mut self.tally)
    }
}

impl<S: System> Member<'_, S> {
    /// Runs the workload, and returns the messages delivered a second after the warm-up.
    pub(super) fn work(&mut self, schedule: Schedule) -> Result<f64> {
        self.tally.schedule = schedule;
        let warm = self.warm_up(schedule)?;
        let before = self.tally.total();
        self.warm_traffic = self.system.traffic();
        let end = self.work_until(schedule.end)?;
        let pieces = (self.tally.total() - before) as f64;

        let elapsed = (end - warm).max(schedule.length());
        Ok(pieces * self.system.shape().messages_per_piece / elapsed.as_secs_f64())
    }

    /// Sends what is still due under `--rate`, and returns how many messages never left. Those
    /// are charged their wait so far: leaving them out would hide the worst latencies.
    pub(super) fn catch_up(&mut self) -> Result<u64> {
        let schedule = self.tally.schedule;
        let Some(rate) = schedule.rate else {
            return Ok(0);
        };
        let quota = self.quota(schedule.end);
        while self.sent < quota && clock::now() < schedule.end + OVERTIME {
            let timeout = self.send(schedule.end)?;
            self.receive(timeout)?;
        }
        let pieces = self.system.shape().pieces;
        let unsent = self.sent / pieces..quota / pieces;
        let receivers = self.assignment.addresses.len() as u64 - 1;
        let per_millisecond = rate.div_ceil(1000);
        for first in unsent.clone().step_by(per_millisecond as usize) {
            let count = per_millisecond.min(unsent.end - first);
            self.tally.record_since(schedule.due_at(first), count * receivers);
        }
        Ok(unsent.end - unsent.start)
    }

    /// How many pieces the member should have sent by now.
    fn quota(&mut self, now: Duration) -> u64 {
        let (options, index) = (&self.assignment.options, self.assignment.index);
        let pieces = self.system.shape().pieces;
        if !options.sending().contains(&index) {
            return 0;
        }
        if options.rate.is_some() {
            return self.tally.schedule.due_by(now) * pieces;
        }
        if !options.ping {
            return u64::MAX;
        }
        let asker = options.sending().start;
        if index != asker {
            return self.tally.delivered[asker] / pieces * pieces;
        }
        let heard = self.tally.delivered[asker + 1] / pieces;
        if heard == self.pings {
            if self.pings > 0 {
                self.tally.record_since(self.pinged_at, 1);
            }
            self.pings += 1;
            self.pinged_at = clock::now();
        }
        self.pings * pieces
    }
}
