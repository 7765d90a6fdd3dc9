//! What a member sends of its view's logs, and whose acknowledgements it asks for.

use std::time::Duration;

use vcast_wire::burst::Burst;
use vcast_wire::chunk::Tag;
use vcast_wire::frame::Entry;
use vcast_wire::ids::{Position, Rank, Ranks};

use super::{Gatherer, Streams};
use crate::protocol::time::{Pace, Time};

/// The token holder repeats its announcements of all logs in a pong, if no more than this many are in use.
const SHORT_REPEAT: usize = 8;

impl Streams {
    /// Times the silences of this member's receivers, and makes laggards of them if the rest are a quorum.
    /// Returns the silent ones that are to be pinged.
    #[inline]
    pub fn watch_receivers(&mut self, now: Time, is_quorum: impl Fn(Ranks) -> bool) -> Ranks {
        let (own, order_log) = (&self.logs[self.me], &self.logs[self.order_log()]);
        let is_owed = own.held.get() < self.own_flow.sent() || order_log.held.get() < self.order_flow.sent();
        let round_trip = self.own_flow.window.round_trip();
        if !self.laggards.watch(now, is_owed && !self.is_wedged(), round_trip) {
            return Ranks::NONE;
        }
        let awaited = self.own_flow.awaited(own) | self.order_flow.awaited(order_log);
        self.laggards.look(now, awaited, &own.held, round_trip, is_quorum)
    }

    /// The members whose acknowledgements are overdue, each time that they are.
    pub fn overdue(&mut self, now: Time, pace: Pace) -> Ranks {
        let (own, order_log) = (&self.logs[self.me], &self.logs[self.order_log()]);
        let order_sent = self.order_flow.sent();
        // Positions that the others must have freed for the sender and the token holder to go on.
        let needed = Position(self.life.room.wanted().saturating_sub(self.ring_size as u64));
        let order_needed = Position((order_sent + Entry::LEN).0.saturating_sub(self.order_log_size as u64));
        let unstable = self.gate.waiting_for().filter(|_| self.gate.is_holding() || self.gate.has_own());
        let waits = own.held.get() < self.own_flow.sent()
            || order_log.held.get() < order_sent
            || unstable.is_some()
            || self.own_flow.freed.get() < needed
            || self.order_flow.freed.get() < order_needed;
        // A laggard must not make the wait for the others' acknowledgements look long.
        let [own_held, order_held] = [own, order_log].map(|log| self.laggards.followed(&log.held));
        let positions = [own_held, self.own_flow.freed.get(), order_held.min(order_sent)];
        let progress = positions.iter().fold(self.gate.stable_runs, |sum, position| sum.wrapping_add(position.0));
        let pace = Pace { first: pace.first + self.usual_wait(), ..pace };
        if !self.watchdog.fires(now, (waits && !self.is_wedged()).then_some(progress), pace) {
            return Ranks::NONE;
        }
        let gating =
            unstable.map(|needs| self.logs[needs.log].held.behind(needs.to) | order_log.held.behind(needs.order_log));
        let awaited = self.own_flow.awaited(own)
            | self.order_flow.awaited(order_log)
            | self.own_flow.freed.behind(needed)
            | self.order_flow.freed.behind(order_needed)
            | gating.unwrap_or_default();
        // The silent ones are pinged at a pace of their own.
        let overdue = awaited - self.laggards.silent();
        self.tally.tail_probes.add((!overdue.is_empty()).into());
        overdue
    }

    /// How long acknowledgements may take beyond a round trip. In a large view the slowest of many members decides.
    pub fn usual_wait(&self) -> Duration {
        let measured = if self.are_acks_gathered() { 2 * self.own_flow.window.round_trip() } else { Duration::ZERO };
        self.acks.longest_delay().max(measured)
    }

    /// Whether acknowledgements go to the token holder alone.
    pub fn are_acks_gathered(&self) -> bool {
        self.acks.are_gathered()
    }

    /// Whether acknowledgements are due at the token holder.
    pub fn has_report(&self, now: Time) -> bool {
        self.acks.are_gathered() && self.gatherer.is_none() && self.acks.deadline() <= now
    }

    /// Writes the acknowledgements for the token holder.
    pub fn write_report(&mut self, burst: &mut Burst<'_>, heartbeat: bool) {
        burst.put_list(Tag::Acks, Rank(0), self.acks.for_group(&self.logs, heartbeat));
    }

    /// The members that have acknowledged nothing of this member's log for several probes.
    pub fn long_overdue(&self) -> Ranks {
        let awaited = self.own_flow.awaited(self.own());
        if self.watchdog.is_desperate() { awaited } else { awaited & self.laggards.long_silent() }
    }

    /// The time until which news that every member hears may wait for more.
    pub fn patience(&self, now: Time) -> Time {
        self.acks.patience(now)
    }

    pub fn deadline(&self) -> Time {
        let gathering = self.gatherer.as_ref().map_or(Time::NEVER, Gatherer::deadline);
        self.acks.deadline().min(gathering).min(self.watchdog.retry.at).min(self.laggards.deadline())
    }

    /// How far this member's log has been transmitted.
    pub fn own_transmitted(&self) -> Position {
        self.own_flow.sent()
    }

    /// Whether bytes have been taken up and not transmitted, of this member's log or of its order log.
    pub fn has_unsent(&self) -> bool {
        self.own_flow.unsent(self.own()) > 0 || self.has_unsent_orders()
    }

    fn has_unsent_orders(&self) -> bool {
        self.me == self.token_holder && self.order_flow.unsent(&self.logs[self.order_log()]) > 0
    }

    /// Whether there is something for all members now, other than `least` bytes of this member's log.
    pub fn has_news(&self, now: Time, least: usize) -> bool {
        let orders_wait = self.dialogue.expects_answer() && self.acks.rides_along();
        let acknowledges = match &self.gatherer {
            Some(gatherer) => gatherer.is_due(now),
            None => !self.acks.are_gathered() && self.acks.deadline() <= now,
        };
        (self.has_unsent_orders() && !orders_wait) || acknowledges || self.own_flow.unsent(self.own()) > least
    }

    /// Writes acknowledgements, sets-order and as much of this member's log as fits.
    pub fn write_news(&mut self, now: Time, burst: &mut Burst<'_>, heartbeat: bool) {
        if heartbeat {
            self.write_tails(burst);
        }
        if let Some(gatherer) = &mut self.gatherer {
            if heartbeat {
                gatherer.note(now, self.me, self.acks.for_group(&self.logs, false));
                gatherer.announce(burst, self.acks.next_repeats());
            } else if gatherer.is_due(now) {
                gatherer.announce(burst, |_| false);
            }
        } else if !self.acks.are_gathered() && (heartbeat || self.acks.deadline() <= now || self.acks.rides_along()) {
            burst.put_list(Tag::Acks, Rank(0), self.acks.for_group(&self.logs, heartbeat));
        }
        let (order_log, mut order_bytes) = (self.order_log(), 0);
        if self.me == self.token_holder {
            order_bytes = self.order_flow.write_data(now, order_log, &self.logs[order_log], burst);
            self.tally.order_bytes.add(order_bytes);
        }
        let log_bytes = self.own_flow.write_data(now, self.me, &self.logs[self.me], burst);
        self.tally.log_bytes.add(log_bytes);
        if self.acks.members() == 2 {
            self.dialogue.note_burst(now, order_bytes > 0, log_bytes > 0);
        }
    }

    /// Says how far this member has transmitted, which reveals a lost tail.
    pub fn write_tails(&self, burst: &mut Burst<'_>) {
        let tails = [self.own_flow.tail(self.me), self.order_flow.tail(self.order_log())];
        burst.put_list(Tag::Acks, Rank(0), &tails[..if self.me == self.token_holder { 2 } else { 1 }]);
    }

    /// Writes the acknowledgements that go with a pong to `peer`. Every sender of a large view may be pinging its token
    /// holder, whose answer therefore covers only the logs that `peer` is likely to wait for.
    pub fn write_acks_for(&mut self, peer: Rank, burst: &mut Burst<'_>) {
        let awaited = [peer, self.order_log()];
        let acks = self.acks.for_peer(&self.logs);
        let Some(gatherer) = &mut self.gatherer else { return burst.put_list(Tag::Acks, Rank(0), acks) };
        if let Some(ack) = acks.iter().find(|ack| Rank(ack.log) == peer) {
            burst.put(Tag::Acks, ack, &[]);
        }
        gatherer.repeat(burst, |log| awaited.contains(&log) || acks.len() <= SHORT_REPEAT);
    }
}
