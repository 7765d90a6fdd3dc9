//! ABCAST: the token holder writes its schedule of `Total` runs into the order log, and the
//! others follow it.

use zerocopy::{FromBytes, IntoBytes};

use super::causal::Scheduler;
use crate::protocol::audit::{Mark, Rule, obey, reach};
use crate::protocol::time::Time;
use vcast_wire::frame::{self, Entry};
use vcast_wire::ids::Position;

impl Scheduler<'_> {
    /// Schedules all that is ready, as the token holder. The order log has room up to `limit`.
    pub fn lead(&mut self, limit: Position) {
        self.settle(|scheduler| {
            for log in scheduler.member_logs() {
                let Some(order) = scheduler.schedule_unordered(log) else {
                    continue;
                };
                let order_log = scheduler.order_log();
                let start = scheduler.logs[order_log].received;
                let full = start + Entry::LEN > limit;
                if full {
                    reach(Mark::OrderLogFull);
                    if obey(Rule::EntryBeforeRun) {
                        continue;
                    }
                }
                let (to, count) = scheduler.measure(log);
                let entries = &mut scheduler.logs[order_log];
                if !full {
                    // The time matters only to bytes that close a gap, and the token holder leaves none.
                    entries.insert(Time::default(), start, Entry::new(log, to).as_bytes());
                }
                let entry_end = entries.received;
                scheduler.cursors[order_log].scheduled = entry_end;
                scheduler.schedule_run(log, order, to, count, Some(entry_end));
            }
        });
    }

    /// Schedules all that is ready, by the order log.
    pub fn follow(&mut self) {
        self.settle(|scheduler| {
            for log in scheduler.member_logs() {
                scheduler.schedule_unordered(log);
            }
            while scheduler.follow_entry().is_some() {}
        });
    }

    /// An entry is scheduled whole or not at all, because a flush drops one that is partial.
    fn follow_entry(&mut self) -> Option<()> {
        let order_log = self.order_log();
        let (entry, _) = Entry::read_from_prefix(self.unscheduled(order_log)).ok()?;
        let (log, to) = (entry.log(), entry.to());
        if log >= order_log || self.logs[log].received < to {
            return None;
        }
        let order = self.schedule_unordered(log)?;
        let from = self.cursors[log].scheduled;
        if to <= from {
            return None;
        }
        let own = if log == self.me { self.logs[log].read(from, to) } else { &[] };
        let (len, count) = frame::measure_run(own);
        // Every later frame of this member's log is found from `scheduled`, so that must stay on a boundary.
        if len != own.len() && obey(Rule::OwnFramesStayWhole) {
            self.cursors[log].misordered = true;
            return None;
        }
        self.cursors[order_log].scheduled += Entry::LEN;
        self.schedule_run(log, order, to, count, Some(self.cursors[order_log].scheduled));
        Some(())
    }

    /// Schedules the rest of a view, in an order that depends only on the bytes and the cut.
    pub fn finish(&mut self, cut: &[Position]) {
        if obey(Rule::DiscardPastCut) {
            for (log, &end) in self.logs.iter_mut().zip(cut) {
                log.received = log.received.min(end);
            }
        }
        self.follow();
        if !self.unscheduled(self.order_log()).is_empty() {
            reach(Mark::TruncatedOrderLog);
        }
        loop {
            self.settle(|scheduler| {
                for log in scheduler.member_logs() {
                    scheduler.schedule_unordered(log);
                }
            });
            let lowest = self.member_logs().find_map(|log| Some((log, self.schedule_unordered(log)?)));
            let Some((log, order)) = lowest else { break };
            reach(Mark::OrderedByRank);
            let (to, count) = self.measure(log);
            self.schedule_run(log, order, to, count, None);
        }
        if self.member_logs().any(|log| frame::split(self.unscheduled(log)).is_some()) {
            reach(Mark::DroppedOrphan);
        }
    }
}
