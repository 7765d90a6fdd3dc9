//! What a member sends, and when: as fast as it can, at a rate, or in answer.

use std::time::Duration;

use anyhow::Result;

use super::schedule::Schedule;
use super::{Member, TICK};
use crate::clock;
use crate::system::System;

/// How long past the end a sender that is behind its rate goes on catching up.
const OVERTIME: Duration = Duration::from_secs(5);

impl<S: System> Member<'_, S> {
    /// Runs the workload, and returns the messages delivered a second after the warm-up.
    pub(super) fn work(&mut self, schedule: Schedule) -> Result<f64> {
        self.tally.schedule = Some(schedule);
        self.receive_until(schedule.start)?;
        let warm = self.work_until(schedule.warm, schedule)?;
        let before = self.tally.total();
        self.warm_traffic = self.system.traffic();
        let end = self.work_until(schedule.end, schedule)?;
        let pieces = (self.tally.total() - before) as f64;

        let elapsed = (end - warm).max(schedule.end - schedule.warm);
        Ok(pieces * self.system.shape().messages_per_piece / elapsed.as_secs_f64())
    }

    /// Sends what is still due under `--rate`, and returns how many messages never left. Those
    /// are charged their wait so far: leaving them out would hide the worst latencies.
    pub(super) fn catch_up(&mut self, schedule: Schedule) -> Result<u64> {
        let Some(rate) = self.assignment.options.rate else {
            return Ok(0);
        };
        let quota = self.quota(schedule.end, schedule);
        while self.sent < quota && clock::now() < schedule.end + OVERTIME {
            self.step(schedule.end, schedule)?;
        }
        let pieces = self.system.shape().pieces;
        let unsent = self.sent / pieces..quota / pieces;
        let receivers = self.assignment.addresses.len() as u64 - 1;
        let per_millisecond = rate.div_ceil(1000);
        for first in unsent.clone().step_by(per_millisecond as usize) {
            let count = per_millisecond.min(unsent.end - first);
            self.tally.record_since(schedule.due_at(first, rate), count * receivers);
        }
        Ok(unsent.end - unsent.start)
    }

    fn work_until(&mut self, deadline: Duration, schedule: Schedule) -> Result<Duration> {
        loop {
            let now = clock::now();
            if now >= deadline {
                return Ok(now);
            }
            self.step(now, schedule)?;
        }
    }

    fn step(&mut self, now: Duration, schedule: Schedule) -> Result<()> {
        let quota = self.quota(now, schedule);
        let before = self.sent;
        if self.sent < quota {
            self.sent += self.system.send(self.sent..quota, &mut self.tally)?;
        }
        let timeout = match self.assignment.options.rate {
            _ if self.sent > before => Duration::ZERO,
            Some(rate) if self.sent == quota && quota > 0 => {
                let next = quota / self.system.shape().pieces;
                schedule.due_at(next, rate).saturating_sub(now).min(TICK)
            }
            _ => TICK,
        };
        self.receive(timeout)
    }

    /// How many pieces the member should have sent by now.
    fn quota(&mut self, now: Duration, schedule: Schedule) -> u64 {
        let (options, index) = (&self.assignment.options, self.assignment.index);
        let pieces = self.system.shape().pieces;
        if !options.sending().contains(&index) {
            return 0;
        }
        if let Some(rate) = options.rate {
            return schedule.due_by(now, rate) * pieces;
        }
        if !options.ping {
            return u64::MAX;
        }
        let heard = self.tally.delivered[1 - index] / pieces;
        if index == 1 {
            return heard * pieces;
        }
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
