//! The logs of one view: sending, repair, stability, flow control and scheduling.

mod acks;
mod causal;
mod gate;
mod handover;
mod status;
mod total;

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use acks::Acks;
use causal::Scheduler;
use gate::Gate;
pub use gate::Stable;
pub use handover::{Before, Kept};

use super::app::Life;
use super::audit::{Mark, Rule, obey, reach};
use super::counters::Tally;
use super::log::{AckTable, Log, Window};
use super::notice::Run;
use super::time::{Pace, Time, Watchdog};
use vcast_wire::burst::Burst;
use vcast_wire::chunk::{Ack, Missing, Tag};
use vcast_wire::frame::Entry;
use vcast_wire::ids::{Position, Rank, Ranks, ViewNumber};

/// Takes a run that has passed the gate, with its number in this member's life and its frames.
pub trait Deliver: FnMut(u64, Run, &[u8]) {}

impl<T: FnMut(u64, Run, &[u8])> Deliver for T {}

/// Everything about a view that is measured in positions.
pub struct Streams {
    view: ViewNumber,
    me: Rank,
    life: Arc<Life>,
    tally: Arc<Tally>,
    ring_size: usize,
    order_log_size: usize,
    /// By rank, the order log last.
    pub logs: Vec<Log>,
    /// For each log, how far the members other than its writer and this one hold it.
    held: Vec<AckTable>,
    /// How far the others have freed this member's log, and the order log.
    freed: [AckTable; 2],
    acks: Acks,
    gate: Gate,
    window: Window,
    /// The least that a receiver's socket holds.
    buffer: usize,
    /// How many others have sent lately, and so share that.
    senders: usize,
    heard_from: Ranks,
    heard_last: Rank,
    order_sent: Position,
    watchdog: Watchdog,
    /// Once wedged: the view in this member's last stamp that it took up.
    wedged: Option<ViewNumber>,
}

impl Streams {
    pub fn order_log(&self) -> Rank {
        Rank(self.logs.len() as u8 - 1)
    }

    fn writer_of(&self, log: Rank) -> Rank {
        if log == self.order_log() { Rank::OLDEST } else { log }
    }

    pub fn own(&self) -> &Log {
        &self.logs[self.me]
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
            let held = &mut self.logs[log];
            let before = held.received;
            held.insert(now, from, bytes);
            if held.received > before {
                self.acks.note_received(now, held.received - before);
                if std::mem::replace(&mut self.heard_last, log) != log {
                    self.heard_from.set(log, true);
                }
            }
        }
    }

    pub fn on_ack(&mut self, peer: Rank, ack: &Ack) {
        let (log, received, freed) = (Rank(ack.log), Position(ack.received.get()), Position(ack.freed.get()));
        if log > self.order_log() {
            return;
        }
        let writer = self.writer_of(log);
        if writer == peer {
            if self.logs[log].expect(received) {
                reach(Mark::TailFound);
            }
        } else if writer != self.me {
            self.held[log].raise(peer, received);
        } else if received <= self.logs[log].received {
            self.held[log].raise(peer, received);
            self.freed[usize::from(log != self.me)].raise(peer, freed);
        }
    }

    pub fn on_nak(&mut self, now: Time, peer: Rank, log: Rank, ranges: &[Missing], datagram: usize) {
        if log == self.me && !self.is_wedged() && self.window.lost(now, ranges, datagram) {
            self.tally.congestion_events.add(1);
        }
        if !obey(Rule::FetchIsNotAck)
            && let (Some(held), Some(range)) = (self.held.get_mut(log.index()), ranges.first())
        {
            held.raise(peer, Position(range.from.get()));
        }
    }

    pub fn tick(&mut self) {
        self.heard_last = self.me;
        let lately = (std::mem::take(&mut self.heard_from) - Ranks::of(self.order_log())).len();
        self.senders = lately.max(self.senders * 3 / 4);
    }

    fn scheduler(&mut self) -> Scheduler<'_> {
        Scheduler {
            logs: &mut self.logs,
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
        for log in &mut self.logs {
            log.fetch.advance(now);
        }
        self.window.acknowledged(now, self.held[me].get(), datagram);
        let taken_before = self.own().received;
        if !self.is_wedged() {
            self.take(datagram);
            if me == Rank::OLDEST {
                let limit = self.logs[order_log].freed() + self.order_log_size;
                self.scheduler().lead(limit);
            } else {
                self.scheduler().follow();
            }
        }
        let (held, before) = (&self.held, self.gate.stable.messages);
        self.gate.note_stable(|needs| held[needs.log].get() >= needs.to && held[order_log].get() >= needs.order_log);
        self.deliver(deliver);
        if self.gate.take_saw_safe() {
            self.acks.hurry(now);
        }
        self.release();
        self.acks.note_freed(now, &self.logs);
        // A flush takes the log up too, as far as the next frame boundary, so this does not belong in `take`.
        let moved = self.life.taken.load(Relaxed) != self.own().received.0;
        if moved && (obey(Rule::FlushMakesRoom) || self.own().received != taken_before) {
            self.life.taken.store(self.own().received.0, Relaxed);
        }
        (self.gate.stable.messages != before).then_some(self.gate.stable)
    }

    fn deliver(&mut self, mut deliver: impl Deliver) {
        while let Some((number, run)) = self.gate.pass() {
            let log = &mut self.logs[run.log];
            log.queued = run.to;
            deliver(number, run, log.read(run.from, run.to));
        }
    }

    /// How many runs of this member's life have passed the gate, and how many are stable.
    pub fn queued_runs(&self) -> u64 {
        self.gate.passed()
    }

    pub fn stable_runs(&self) -> u64 {
        self.gate.stable_runs
    }

    fn take(&mut self, datagram: usize) {
        let own = &mut self.logs[self.me];
        let committed = own.committed().min(self.life.fences.first());
        if committed > own.received {
            // The kernel charges a datagram about twice its bytes.
            let ceiling = self.buffer / 2 / (self.senders.max(self.heard_from.len()).min(self.held.len() - 2)).max(1);
            own.received = own.received.max(self.window.admit(committed, ceiling, datagram));
        }
    }

    fn release(&mut self) {
        for log in Rank::all(self.logs.len()) {
            let Log { scheduled, run_end, queued, .. } = self.logs[log];
            let passed = if queued < run_end { queued } else { scheduled };
            let mut to = self.held[log].get().min(passed);
            if self.writer_of(log) == self.me {
                let sent = if log == self.me { self.window.sent } else { self.order_sent };
                to = to.min(sent).min(self.freed[usize::from(log != self.me)].get());
            }
            self.logs[log].release(to);
        }
    }

    /// The members whose acknowledgements are overdue, each time that they are.
    pub fn overdue(&mut self, now: Time, pace: Pace) -> Ranks {
        let (me, order_log) = (self.me, self.order_log());
        // Positions that the others must have freed for the sender and the token holder to go on.
        let needed = Position(self.life.room.wanted().saturating_sub(self.ring_size as u64));
        let order_needed = Position((self.order_sent + Entry::LEN).0.saturating_sub(self.order_log_size as u64));
        let unstable = self.gate.waiting_for().filter(|_| self.gate.is_holding() || self.gate.has_own());
        let waits = !self.window.is_idle()
            || self.held[order_log].get() < self.order_sent
            || unstable.is_some()
            || self.freed[0].get() < needed
            || self.freed[1].get() < order_needed;
        let positions = [self.held[me].get(), self.freed[0].get(), self.held[order_log].get().min(self.order_sent)];
        let progress = positions.iter().fold(self.gate.stable_runs, |sum, position| sum.wrapping_add(position.0));
        let pace = Pace { first: pace.first + self.acks.delay(), ..pace };
        if !self.watchdog.fires(now, (waits && !self.is_wedged()).then_some(progress), pace) {
            return Ranks::NONE;
        }
        self.tally.tail_probes.add(1);
        let gating =
            unstable.map(|needs| self.held[needs.log].behind(needs.to) | self.held[order_log].behind(needs.order_log));
        self.held[me].behind(self.window.sent)
            | self.held[order_log].behind(self.order_sent)
            | self.freed[0].behind(needed)
            | self.freed[1].behind(order_needed)
            | gating.unwrap_or_default()
    }

    /// The members that have acknowledged nothing of this member's log for several probes.
    pub fn long_overdue(&self) -> Ranks {
        if self.watchdog.is_desperate() { self.held[self.me].behind(self.window.sent) } else { Ranks::NONE }
    }

    /// The time until which news that every member hears may wait for more.
    pub fn patience(&self, now: Time) -> Time {
        self.acks.patience(now)
    }

    pub fn deadline(&self) -> Time {
        self.acks.deadline().min(self.watchdog.retry.at)
    }

    /// How far this member's log has been transmitted.
    pub fn own_transmitted(&self) -> Position {
        self.window.sent
    }

    /// Whether there is something for all members now, other than `least` bytes of this member's log.
    pub fn has_news(&self, now: Time, least: usize) -> bool {
        let orders = self.me == Rank::OLDEST && self.order_sent < self.logs[self.order_log()].received;
        orders || self.acks.deadline() <= now || self.own().received - self.window.sent > least
    }

    /// Writes acknowledgements, sets-order and as much of this member's log as fits.
    pub fn write_news(&mut self, now: Time, burst: &mut Burst<'_>, heartbeat: bool) {
        if heartbeat {
            self.write_tails(burst);
        }
        if heartbeat || self.acks.deadline() <= now || self.acks.rides_along() {
            burst.put_list(Tag::Acks, Rank(0), self.acks.for_group(&self.logs, heartbeat));
        }
        if self.me == Rank::OLDEST {
            let (log, from) = (self.order_log(), self.order_sent);
            self.order_sent = burst.put_data(log, from, self.logs[log].read(from, self.logs[log].received));
            self.tally.order_bytes.add(self.order_sent - from);
        }
        let from = self.window.sent;
        self.window.transmitted(now, burst.put_data(self.me, from, self.own().read(from, self.own().received)));
        self.tally.log_bytes.add(self.window.sent - from);
    }

    /// Says how far this member has transmitted, which reveals a lost tail.
    pub fn write_tails(&self, burst: &mut Burst<'_>) {
        let tails = [(self.me, self.window.sent), (self.order_log(), self.order_sent)];
        let tails = tails.map(|(log, sent)| Ack::new(log, sent, Position(0)));
        burst.put_list(Tag::Acks, Rank(0), &tails[..if self.me == Rank::OLDEST { 2 } else { 1 }]);
    }

    pub fn write_all_acks(&mut self, burst: &mut Burst<'_>) {
        burst.put_list(Tag::Acks, Rank(0), self.acks.for_peer(&self.logs));
    }

    /// Stops taking, scheduling and acknowledging until the next view. Returns how far each log is
    /// held, and the view in this member's last stamp.
    pub fn wedge(&mut self) -> (Vec<Position>, ViewNumber) {
        let seen = *self.wedged.get_or_insert_with(|| self.logs[self.me].take_whole_frames());
        if !obey(Rule::FenceHoldsInFlush) {
            self.logs[self.me].received = self.own().committed();
        }
        if obey(Rule::WedgeStopsAcks) {
            self.acks.freeze(&self.logs);
        }
        (self.logs.iter().map(|log| log.received).collect(), seen)
    }

    /// Starts to fetch what is missing up to `cut`, each log from `source(log)`.
    pub fn pursue(&mut self, cut: &[Position], source: impl Fn(Rank) -> Rank) {
        for (log, &end) in Rank::all(self.logs.len()).zip(cut) {
            if self.writer_of(log) != self.me && self.logs[log].expect(end) && source(log) != self.me {
                self.logs[log].fetch.switch_to(source(log));
            }
        }
    }

    /// The bytes still missing up to `cut`, counted from the first gap of each log.
    pub fn lacking(&self, cut: &[Position]) -> usize {
        self.logs.iter().zip(cut).fold(0, |sum, (log, &end)| sum.saturating_add(end - log.received))
    }

    /// Whether `cut` can have been formed from this member's report. Any other would take back what has been
    /// scheduled, or end this member's log somewhere else than at the frame boundary that it reported.
    pub fn agrees_with(&self, cut: &[Position]) -> bool {
        let keeps_schedule = self.logs.iter().zip(cut).all(|(log, &end)| log.scheduled <= end);
        (keeps_schedule && cut[self.me.index()] == self.own().received) || !obey(Rule::OwnFramesStayWhole)
    }

    /// Queues the rest of the view. Returns which of this member's messages are then stable.
    pub fn finish(&mut self, cut: &[Position], deliver: impl Deliver) -> Stable {
        self.scheduler().finish(cut);
        self.gate.note_stable(|_| true);
        self.deliver(deliver);
        self.gate.stable
    }

    pub fn discard_gated(&mut self) {
        self.gate.discard();
    }
}
