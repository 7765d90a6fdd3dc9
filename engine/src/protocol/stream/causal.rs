//! CBCAST: schedules a log's frames in order, waiting at each stamp until it is met.

use super::gate::{Gate, Needs};
use crate::protocol::audit::{Mark, Rule, obey, reach};
use crate::protocol::counters::Tally;
use crate::protocol::log::Log;
use crate::protocol::notice::Run;
use vcast_wire::frame::{self, Entry, Kind, Order, PREFIX_LEN};
use vcast_wire::ids::{Position, Rank, Ranks, ViewNumber};

/// How far the frames of one log have come on their way to the application.
#[derive(Clone, Copy)]
pub struct Cursor {
    /// Every frame before this is scheduled.
    pub scheduled: Position,
    /// The end of the last run. The application can read no further, though stamps may follow.
    pub run_end: Position,
    /// The end of the last run to pass the gate.
    pub queued: Position,
    /// The view in the last stamp before `scheduled`.
    pub seen: ViewNumber,
    /// Whether this is this member's log, and the token holder has ordered something other than whole messages of it.
    pub misordered: bool,
}

impl Cursor {
    pub fn new(start: Position) -> Self {
        Self { scheduled: start, run_end: start, queued: start, seen: ViewNumber(0), misordered: false }
    }

    /// The bytes before this wait neither to be scheduled nor at the gate.
    pub fn passed(&self) -> Position {
        if self.queued < self.run_end { self.queued } else { self.scheduled }
    }
}

/// Moves frames from the logs of a view to the gate.
pub struct Scheduler<'a> {
    /// Both are by rank, with the order log last.
    pub logs: &'a mut Vec<Log>,
    pub cursors: &'a mut Vec<Cursor>,
    /// The members' logs that may have something to schedule.
    pub live: Ranks,
    pub gate: &'a mut Gate,
    pub view: ViewNumber,
    pub me: Rank,
    pub tally: &'a Tally,
    /// Whether anything has been scheduled since this was cleared.
    pub moved: bool,
}

impl Scheduler<'_> {
    pub fn order_log(&self) -> Rank {
        Rank(self.logs.len() as u8 - 1)
    }

    pub fn member_logs(&self) -> impl Iterator<Item = Rank> + use<> {
        self.live.iter()
    }

    #[inline]
    pub fn unscheduled(&self, log: Rank) -> &[u8] {
        self.logs[log].read_from(self.cursors[log].scheduled)
    }

    /// Schedules the ready `Fifo` and `Causal` frames at the head of `log`. If a ready `Total` or
    /// `Safe` frame follows, returns its order.
    pub fn schedule_unordered(&mut self, log: Rank) -> Option<Order> {
        loop {
            let (kind, body, _) = frame::split(self.unscheduled(log))?;
            let len = PREFIX_LEN + body.len();
            match kind {
                Kind::Message(order) | Kind::Call(order) if order >= Order::Total && obey(Rule::SetsOrder) => {
                    return Some(order);
                }
                Kind::Message(order) | Kind::Call(order) => {
                    let (to, count) = self.measure(log);
                    self.schedule_run(log, order, to, count, None);
                    continue;
                }
                Kind::Stamp => {
                    if let Some((view, entries)) = frame::read_stamp(body) {
                        if view == self.view && !self.is_met(entries) {
                            reach(Mark::StampWaited);
                            return None;
                        }
                        self.cursors[log].seen = view;
                    }
                    if log == self.me {
                        self.tally.stamp_bytes.add(len);
                    }
                }
                Kind::Piece | Kind::End | Kind::Abort | Kind::Unknown => {}
            }
            self.cursors[log].scheduled += len;
            self.moved = true;
        }
    }

    fn is_met(&self, entries: &[Entry]) -> bool {
        let met =
            |entry: &Entry| self.cursors.get(entry.log().index()).is_none_or(|cursor| cursor.scheduled >= entry.to());
        entries.iter().all(met) || !obey(Rule::CausalWait)
    }

    /// The end of the run at the head of `log`, and how many messages it has.
    pub fn measure(&self, log: Rank) -> (Position, u64) {
        let (len, count) = frame::measure_run(self.unscheduled(log));
        (self.cursors[log].scheduled + len, count)
    }

    /// Passes the frames of `log` up to `to` to the gate as one run. The `count` of its messages matters only in
    /// this member's own log.
    pub fn schedule_run(&mut self, log: Rank, order: Order, to: Position, count: u64, entry_end: Option<Position>) {
        let order_log = self.cursors[self.order_log()].scheduled;
        let cursor = &mut self.cursors[log];
        let run = Run { log, order, from: cursor.scheduled, to, sent_in: cursor.seen, entry_end, index: 0 };
        (cursor.scheduled, cursor.run_end) = (to, to);
        self.gate.push(run, Needs { log, to, order_log, own: if log == self.me { count } else { 0 } });
        self.moved = true;
    }

    /// Repeats `pass` until it schedules nothing more.
    pub fn settle(&mut self, mut pass: impl FnMut(&mut Self)) {
        loop {
            self.moved = false;
            pass(self);
            if !self.moved {
                return;
            }
        }
    }
}
