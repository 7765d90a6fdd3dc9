//! Finds the receivers that have fallen silent, so that a sender's window can follow the others.
//!
//! A receiver that owes an acknowledgement and gives no sign for a few round trips becomes a *laggard*. It catches up
//! by its own requests, and stays a laggard until it is within a window of the rest. A receiver that is slow but never
//! silent is no laggard, and paces the sender. Stability and the release of rings always wait for every member.

use std::time::Duration;

use vcast_wire::ids::{Position, Rank, Ranks};

use crate::protocol::audit::{Mark, Rule, obey, reach};
use crate::protocol::log::AckTable;
use crate::protocol::time::{Time, probe_interval};

/// No shorter silence makes a laggard, since a healthy host may take this long to wake a thread.
const MIN_PATIENCE: Duration = Duration::from_millis(1);
const PATIENT_ROUND_TRIPS: u32 = 3;
/// A laggard that is catching up is given up on again only after this many ticks, since its repairs may be queued.
const PATIENT_TICKS: u32 = 4;
/// A silence is measured in this many steps. Only steps that ran count, so a sender's own pause makes no laggard.
const LOOKS: u32 = 4;
/// A laggard must gain at least one byte in this many that it acknowledges.
const GAIN: usize = 4;

#[derive(Clone, Copy)]
struct Receiver {
    /// For how long it has owed an acknowledgement, and given no sign.
    silence: Duration,
    /// The silence at which it is next pinged.
    ping_at: Duration,
    /// How long a silence is normal for it, such as the time that one datagram takes on a thin link.
    normal_silence: Duration,
    /// How far it held the log when it last fell silent.
    stopped_at: Position,
}

pub struct Laggards {
    /// By rank.
    receivers: Vec<Receiver>,
    others: Ranks,
    lagging: Ranks,
    /// The receivers whose silence has outlasted the sender's patience. They are laggards if the rest are a quorum.
    silent: Ranks,
    /// The receivers that owed an acknowledgement at the last look, and have given no sign since.
    quiet: Ranks,
    /// The receivers that have given a sign since the last call of `watch`, and since the last tick.
    answered: Ranks,
    answered_in_tick: Ranks,
    /// Those of them that have asked for repairs.
    asked_in_tick: Ranks,
    /// The time of the next look, and how long after the last one that is.
    next_look: Time,
    step: Duration,
    min_patience: Duration,
    tick: Duration,
}

impl Laggards {
    /// Receivers may hold an acknowledgement back for `ack_delay`.
    pub fn new(members: usize, me: Rank, tick: Duration, ack_delay: Duration) -> Self {
        // Nothing is known of the paths yet, so the sender starts out patient.
        let receiver = Receiver {
            silence: Duration::ZERO,
            ping_at: Duration::ZERO,
            normal_silence: tick,
            stopped_at: Position(0),
        };
        Self {
            receivers: vec![receiver; members],
            others: Ranks::all(members) - Ranks::of(me),
            lagging: Ranks::NONE,
            silent: Ranks::NONE,
            quiet: Ranks::NONE,
            answered: Ranks::NONE,
            answered_in_tick: Ranks::NONE,
            asked_in_tick: Ranks::NONE,
            next_look: Time::NEVER,
            step: Duration::ZERO,
            min_patience: MIN_PATIENCE.min(tick) + ack_delay,
            tick,
        }
    }

    pub fn lagging(&self) -> Ranks {
        self.lagging
    }

    pub fn silent(&self) -> Ranks {
        self.silent
    }

    /// The receivers that have given no sign for more than a tick.
    pub fn long_silent(&self) -> Ranks {
        self.silent.filter(|peer| self.receivers[peer].silence > self.tick)
    }

    pub fn deadline(&self) -> Time {
        self.next_look
    }

    /// Notes that `peer` has acknowledged new bytes.
    #[inline]
    pub fn note_answer(&mut self, peer: Rank) {
        self.answered.set(peer, true);
    }

    /// Notes that `peer` has asked for missing bytes.
    pub fn note_request(&mut self, peer: Rank) {
        self.note_answer(peer);
        self.asked_in_tick.set(peer, true);
    }

    /// The position in `table` that all receivers but the laggards have reached.
    #[inline]
    pub fn followed(&self, table: &AckTable) -> Position {
        if self.lagging.is_empty() { table.get() } else { table.least_of(self.others - self.lagging) }
    }

    /// How far the sender may go without starving the laggards that are catching up.
    ///
    /// Each may be a whole ring behind at first, and less as it advances. So one that gains by itself holds up nobody,
    /// and one that shares a thin link with the live stream comes to pace the sender again.
    #[inline]
    pub fn limit(&self, held: &AckTable, ring_size: usize, window: usize) -> Position {
        let limit_of = |peer: Rank| {
            let advanced = held.of(peer) - self.receivers[peer].stopped_at;
            held.of(peer) + ring_size.saturating_sub(advanced / GAIN).max(window)
        };
        let catching_up = if obey(Rule::LaggardGains) { self.lagging - self.silent } else { Ranks::NONE };
        catching_up.iter().map(limit_of).min().unwrap_or(Position(u64::MAX))
    }

    /// Has the window follow those laggards again that have come within `window` bytes of the rest.
    #[inline]
    pub fn readmit(&mut self, held: &AckTable, window: usize) {
        for peer in (self.lagging - self.silent).iter() {
            if held.of(peer) + window >= self.followed(held) || !obey(Rule::LaggardStaysUntilNear) {
                self.lagging.set(peer, false);
            }
        }
    }

    /// Ends the silences of the receivers that have answered, and stops the clock unless the sender `is_waiting`.
    /// Returns whether it is time for a [`look`](Self::look).
    #[inline]
    pub fn watch(&mut self, now: Time, is_waiting: bool, round_trip: Duration) -> bool {
        let answered = std::mem::take(&mut self.answered);
        self.answered_in_tick = self.answered_in_tick | answered;
        let ended = if is_waiting { self.quiet & answered } else { self.quiet };
        for peer in ended.iter() {
            self.end_silence(peer, round_trip);
        }
        if !is_waiting {
            self.next_look = Time::NEVER;
        } else if self.next_look == Time::NEVER {
            self.plan_look(now, self.min_patience / LOOKS);
        }
        self.next_look <= now
    }

    /// Patience at most doubles with each silence. So it soon fits a thin link, and a rare pause adds little to it.
    fn end_silence(&mut self, peer: Rank, round_trip: Duration) {
        let patience = self.patience(peer, round_trip);
        let receiver = &mut self.receivers[peer];
        receiver.normal_silence = receiver.normal_silence.max(2 * receiver.silence.min(patience));
        (receiver.silence, receiver.ping_at) = (Duration::ZERO, Duration::ZERO);
        self.quiet.set(peer, false);
        self.silent.set(peer, false);
    }

    fn patience(&self, peer: Rank, round_trip: Duration) -> Duration {
        self.min_patience.max(PATIENT_ROUND_TRIPS * round_trip).max(self.receivers[peer].normal_silence)
    }

    fn plan_look(&mut self, now: Time, step: Duration) {
        (self.next_look, self.step) = (now + step, step);
    }

    /// Counts a step of silence for those of the `awaited` receivers that have given no sign. Returns whom to ping.
    pub fn look(
        &mut self,
        now: Time,
        awaited: Ranks,
        held: &AckTable,
        round_trip: Duration,
        is_quorum: impl Fn(Ranks) -> bool,
    ) -> Ranks {
        let (mut pings, mut step) = (Ranks::NONE, self.tick);
        for peer in (self.quiet - awaited).iter() {
            self.end_silence(peer, round_trip);
        }
        for peer in self.quiet.iter() {
            let is_catching_up = (self.lagging - self.silent).has(peer);
            let least = if is_catching_up { PATIENT_TICKS * self.tick } else { Duration::ZERO };
            let patience = self.patience(peer, round_trip).max(least);
            let receiver = &mut self.receivers[peer];
            receiver.silence += self.step;
            if receiver.silence >= patience && receiver.silence >= receiver.ping_at {
                receiver.ping_at = receiver.silence + probe_interval(receiver.silence, self.tick);
                receiver.stopped_at = held.of(peer);
                self.silent.set(peer, true);
                pings.set(peer, true);
            }
        }
        self.quiet = awaited;
        // A receiver that falls silent before the next look must be noticed as soon as any other.
        for peer in self.others.iter() {
            step = step.min(self.patience(peer, round_trip) / LOOKS);
        }
        self.plan_look(now, step);

        let lagging = self.lagging | self.silent;
        // Without any receiver to follow, the sender would not know what the network can take.
        let has_pacer = !(self.others - lagging).is_empty();
        let rest = Ranks::all(self.receivers.len()) - lagging;
        if lagging != self.lagging && has_pacer && is_quorum(rest) && obey(Rule::WindowLeavesLaggards) {
            reach(Mark::Laggard);
            self.lagging = lagging;
        }
        pings
    }

    /// Forgets a little of the silences of those receivers that answer. One that is losing datagrams falls silent
    /// whenever a repair waits in a queue, so its silences are remembered for longer.
    pub fn tick(&mut self) {
        let asked = std::mem::take(&mut self.asked_in_tick);
        for peer in std::mem::take(&mut self.answered_in_tick).iter() {
            let normal = &mut self.receivers[peer].normal_silence;
            *normal -= *normal / if asked.has(peer) { 32 } else { 8 };
        }
    }
}
