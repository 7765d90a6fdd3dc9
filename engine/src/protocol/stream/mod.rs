//! The logs of one view: puts their frames in order, and yields them as runs.

mod acks;
mod causal;
mod dialogue;
mod flush;
mod gate;
mod gatherer;
mod handover;
mod laggards;
mod live;
mod status;
#[cfg(test)]
mod tests;
mod total;
mod transmit;

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use acks::Acks;
use causal::{Cursor, Scheduler};
use dialogue::Dialogue;
use gate::Gate;
pub use gate::Stable;
use gatherer::Gatherer;
pub use handover::{Before, Kept};
use laggards::Laggards;
use live::LiveLogs;

use super::app::Life;
use super::audit::{Mark, Rule, obey, reach};
use super::counters::Tally;
use super::log::{Log, Outflow};
use super::notice::Run;
use super::time::{Time, Watchdog};
use vcast_wire::chunk::{Ack, Missing};
use vcast_wire::ids::{Position, Rank, Ranks, ViewNumber};

/// Takes a run that has passed the gate, with its number in this member's life and its frames.
pub trait Deliver: FnMut(u64, Run, &[u8]) {}

impl<T: FnMut(u64, Run, &[u8])> Deliver for T {}

/// Everything about a view that is measured in positions.
pub struct Streams {
    view: ViewNumber,
    me: Rank,
    token_holder: Rank,
    life: Arc<Life>,
    tally: Arc<Tally>,
    ring_size: usize,
    order_log_size: usize,
    /// Both are by rank, with the order log last.
    pub logs: Vec<Log>,
    pub cursors: Vec<Cursor>,
    /// Sends this member's log.
    own_flow: Outflow,
    /// Sends the order log, at the token holder. Only the size of its ring limits it, and no window.
    order_flow: Outflow,
    /// The receivers that this member does not wait for, as a sender or as the token holder.
    laggards: Laggards,
    /// The logs that a cycle attends to. In the others, all has been scheduled, released and acknowledged.
    live: LiveLogs,
    acks: Acks,
    /// At the token holder of a large view.
    gatherer: Option<Gatherer>,
    dialogue: Dialogue,
    gate: Gate,
    /// The bytes that the smallest of the receivers' sockets holds.
    buffer: usize,
    /// How many other members have sent lately, and so share those sockets.
    senders: usize,
    /// The logs that have grown in this tick, and the last of them to do so.
    heard_from: Ranks,
    heard_last: Rank,
    /// Times the acknowledgements that this member waits for.
    watchdog: Watchdog,
    /// Once this member is wedged, this is the view in the last of its stamps that it took up.
    wedged: Option<ViewNumber>,
}

impl Streams {
    pub fn order_log(&self) -> Rank {
        Rank(self.logs.len() as u8 - 1)
    }

    pub fn token_holder(&self) -> Rank {
        self.token_holder
    }

    fn writer_of(&self, log: Rank) -> Rank {
        if log == self.order_log() { self.token_holder } else { log }
    }

    pub fn own(&self) -> &Log {
        &self.logs[self.me]
    }

    /// Whether the token holder has ordered something other than whole messages of this member's log.
    pub fn is_misordered(&self) -> bool {
        self.cursors[self.me].misordered
    }

    pub fn is_wedged(&self) -> bool {
        self.wedged.is_some()
    }

    pub fn is_gated(&self) -> bool {
        self.gate.is_holding()
    }

    #[inline]
    pub fn on_data(&mut self, now: Time, log: Rank, from: Position, bytes: &[u8]) {
        if log <= self.order_log() && self.writer_of(log) != self.me {
            self.live.add(log);
            let held = &mut self.logs[log];
            let before = held.received;
            held.insert(now, from, bytes);
            if held.received > before {
                self.acks.note_received(now, log, held, held.received - before);
                if std::mem::replace(&mut self.heard_last, log) != log {
                    self.heard_from.set(log, true);
                }
            }
        }
    }

    pub fn on_acks(&mut self, now: Time, peer: Rank, acks: &[Ack]) {
        for ack in acks {
            self.on_ack(peer, ack);
        }
        if let Some(gatherer) = &mut self.gatherer {
            gatherer.note(now, peer, acks);
        }
    }

    /// Takes in the token holder's word that each of `members` has acknowledged as much as `acks`.
    pub fn on_gathered(&mut self, members: Ranks, acks: &[Ack]) {
        let members = (members & Ranks::all(self.acks.members())) - Ranks::of(self.me);
        for ack in acks {
            if Rank(ack.log) == self.me {
                for peer in members.iter() {
                    self.on_ack(peer, ack);
                }
            } else if let Some(log) = self.logs.get_mut(usize::from(ack.log)) {
                log.held.raise_all(members, Position(ack.received.get()));
            }
        }
    }

    pub fn on_ack(&mut self, peer: Rank, ack: &Ack) {
        let (rank, received) = (Rank(ack.log), Position(ack.received.get()));
        let writer = self.writer_of(rank);
        let Some(log) = self.logs.get_mut(rank.index()) else {
            return;
        };
        if writer == peer {
            // A writer's entry for its own log says how far it has transmitted.
            if log.expect(received) {
                reach(Mark::TailFound);
                self.live.add(rank);
            }
        } else if writer != self.me {
            log.held.raise(peer, received);
        } else {
            if received > log.held.of(peer) {
                self.laggards.note_answer(peer);
            }
            let flow = if rank == self.me { &mut self.own_flow } else { &mut self.order_flow };
            flow.on_ack(log, peer, ack);
        }
    }

    pub fn on_nak(&mut self, now: Time, peer: Rank, log: Rank, ranges: &[Missing], datagram: usize) {
        if self.writer_of(log) == self.me {
            self.laggards.note_request(peer);
        }
        // A laggard has lost what overflowed its socket, which says nothing of the network.
        let counts = log == self.me && !self.is_wedged() && !self.laggards.lagging().has(peer);
        if counts && self.own_flow.on_nak(now, &self.logs[log], peer, ranges, datagram) {
            self.tally.congestion_events.add(1);
        }
        if !obey(Rule::FetchIsNotAck)
            && let (Some(log), Some(range)) = (self.logs.get_mut(log.index()), ranges.first())
        {
            log.held.raise(peer, Position(range.from.get()));
        }
    }

    pub fn tick(&mut self) {
        self.laggards.tick();
        self.live = self.live.filter(|log| log == self.me || self.is_wedged() || !self.is_at_rest(log));
        self.heard_last = self.me;
        let lately = (std::mem::take(&mut self.heard_from) - Ranks::of(self.order_log())).len();
        self.senders = lately.max(self.senders * 3 / 4);
    }

    /// Whether only a datagram about this copy of a log can give a cycle anything to do for it.
    fn is_at_rest(&self, rank: Rank) -> bool {
        let log = &self.logs[rank];
        log.fetch.is_idle() && log.is_released() && self.acks.is_settled(rank, log)
    }

    /// The logs that may have gaps.
    #[inline]
    pub fn live_logs(&self) -> impl Iterator<Item = &Log> {
        self.live.iter().map(|log| &self.logs[log])
    }

    fn scheduler(&mut self) -> Scheduler<'_> {
        Scheduler {
            logs: &mut self.logs,
            cursors: &mut self.cursors,
            live: self.live.member_logs(),
            gate: &mut self.gate,
            view: self.view,
            me: self.me,
            tally: &self.tally,
            moved: false,
        }
    }

    /// Takes up what the application wrote, schedules and queues what is ready, and frees what is stable.
    /// Returns which of this member's messages are stable, if more are than before.
    pub fn advance(&mut self, now: Time, datagram: usize, deliver: impl Deliver) -> Option<Stable> {
        let (me, order_log) = (self.me, self.order_log());
        for log in self.live.iter() {
            self.logs[log].fetch.advance(now);
        }
        self.laggards.readmit(&self.logs[me].held, self.own_flow.window.size());
        // What the others can take says nothing of a laggard's link, which the window will soon serve again.
        self.own_flow.window.may_grow = self.laggards.lagging().is_empty();
        self.own_flow.window.acknowledged(now, self.laggards.followed(&self.logs[me].held), datagram);
        if me == self.token_holder {
            self.order_flow.advance(now, &self.logs[order_log], datagram);
        }
        let taken_before = self.own().received;
        if !self.is_wedged() {
            self.take(datagram);
            if me == self.token_holder {
                let limit = self.logs[order_log].freed() + self.order_log_size;
                self.scheduler().lead(limit);
            } else {
                self.scheduler().follow();
            }
        }
        let (logs, before) = (&self.logs, self.gate.stable.messages);
        self.gate.note_stable(|needs| {
            logs[needs.log].held.get() >= needs.to && logs[order_log].held.get() >= needs.order_log
        });
        self.deliver(deliver);
        if self.gate.take_saw_safe() {
            self.acks.hurry(now);
        }
        self.release();
        self.acks.note_freed(now, &self.logs, self.live);
        self.gather(now);
        // A flush takes the log up too, as far as the next frame boundary, so this does not belong in `take`.
        let moved = self.life.taken.load(Relaxed) != self.own().received.0;
        if moved && (obey(Rule::FlushMakesRoom) || self.own().received != taken_before) {
            self.life.taken.store(self.own().received.0, Relaxed);
        }
        (self.gate.stable.messages != before).then_some(self.gate.stable)
    }

    /// At the token holder of a large view, adds its own acknowledgements to the others', and looks for stragglers.
    fn gather(&mut self, now: Time) {
        if let Some(gatherer) = &mut self.gatherer {
            gatherer.advance(now);
            if self.acks.deadline() <= now || gatherer.is_due(now) {
                gatherer.note(now, self.me, self.acks.for_group(&self.logs, false));
            }
        }
    }

    fn deliver(&mut self, mut deliver: impl Deliver) {
        while let Some((number, run)) = self.gate.pass() {
            self.cursors[run.log].queued = run.to;
            deliver(number, run, self.logs[run.log].read(run.from, run.to));
        }
    }

    /// How many runs of this member's life have passed the gate, and how many are stable.
    pub fn queued_runs(&self) -> u64 {
        self.gate.passed()
    }

    pub fn stable_runs(&self) -> u64 {
        self.gate.stable_runs
    }

    /// Takes up as much of what the application has written as the window allows.
    fn take(&mut self, datagram: usize) {
        let committed = self.own().committed().min(self.life.fences.first());
        if committed > self.own().received {
            let others = self.logs.len() - 2;
            let senders = self.senders.max(self.heard_from.len()).min(others).max(1);
            // The kernel charges a datagram about twice its bytes.
            let ceiling = self.buffer / 2 / senders;
            let window = self.own_flow.window.size().max(2 * datagram);
            let end = committed.min(self.laggards.limit(&self.own().held, self.ring_size, window));
            self.own_flow.take_up(&mut self.logs[self.me], end, ceiling, datagram);
        }
    }

    fn release(&mut self) {
        for log in self.live.iter() {
            let mut to = self.cursors[log].passed();
            if self.writer_of(log) == self.me {
                // The writer's ring is as large as the copies, so it must have no room that they lack.
                let flow = if log == self.me { &self.own_flow } else { &self.order_flow };
                to = to.min(flow.sent()).min(flow.freed.get());
            }
            self.logs[log].release(to);
        }
    }
}
