//! A member in a view. It joins the parts together, and has little logic of its own.

mod delivery;
mod flush;
mod guests;
mod install;
mod outsiders;
mod snapshot;
mod spread;
mod transmit;

use std::collections::VecDeque;
use std::net::SocketAddr;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use guests::Guests;
use spread::Spread;

use super::audit::{Mark, Rule, obey, reach};
use super::context::Context;
use super::line::{Line, Peers};
use super::link::Source;
use super::membership::acceptor::Acceptor;
use super::membership::contacts::Contacts;
use super::membership::detector::Detector;
use super::membership::proposer::Proposer;
use super::membership::retired::Retired;
use super::membership::stall::Stall;
use super::path::Paths;
use super::report::{Reason, View, Warning};
use super::settings::TICKS_TO_SUSPECT;
use super::stream::{Log, Repairs, Streams};
use super::time::Time;
use crate::wire::chunk::{Chunk, Status};
use crate::wire::control::Decision;
use crate::wire::ids::{Incarnation, Position, Rank, Ranks};

/// Ticks between beacons, and between the pings that keep round trips and sizes up to date.
const SLOW_TICKS: u32 = 8;
/// A member is idle once its logs have been still for this many ticks. It then probes nothing, and sends beacons
/// four times less often.
const IDLE_TICKS: u32 = 40;
/// Its rings give their memory back after this many.
const TRIM_TICKS: u32 = 128;

/// How a view ends for this member.
pub enum Ending {
    /// By a decision, whose bytes are here if this member is to finish the view.
    Decided(Arc<Decision>),
    Quit(Reason),
}

/// This member's wish to be left out of the next view.
#[derive(Clone, Copy)]
struct Exit {
    /// None for a graceful leave.
    reason: Option<Reason>,
    /// The cut must reach this position of its log.
    last: Position,
    /// Whether its replies have all arrived, or need not.
    drained: bool,
    /// Ticks without progress, and the progress.
    waited: (u32, Position),
}

/// A decision whose bytes this member may still lack.
struct Decided {
    decision: Arc<Decision>,
    /// Ticks without progress, and the bytes lacking.
    waited: (u32, usize),
}

/// What lasts from one view to the next.
#[derive(Default)]
struct Lasting {
    peers: Peers,
    guests: Guests,
    stall: Stall,
    exit: Option<Exit>,
    /// The latest decisions, for members that missed one.
    history: VecDeque<Arc<Decision>>,
    ticks: u32,
    /// For how many more ticks this member wants to hear how far the others have queued.
    awaiting: u32,
}

pub struct Session {
    pub view: Arc<Decision>,
    /// The same, as the application has it.
    handed: View,
    me: Rank,
    streams: Streams,
    repairs: Repairs,
    paths: Paths,
    detector: Detector,
    spread: Spread,
    /// Ticks in which the logs have not moved and all was well, and the sum of their positions.
    still: (u32, u64),
    lasting: Lasting,
    /// The view before, and the members that may not have installed this one.
    previous: Option<(Retired, Ranks)>,

    acceptor: Acceptor,
    proposer: Option<Proposer>,
    /// The highest round heard of, and when a ballot may be opened after losing to it.
    outbid: (u32, Time),
    decided: Option<Decided>,
    quit: Option<Reason>,
    /// Whether something has happened that the flush should look at.
    review: bool,
    told_blocked: bool,
    forced: bool,

    status: Status,
    heartbeat_due: bool,
    pings: Ranks,
    size_probes: Ranks,
    /// The peer whose turn it was to be probed.
    probed: Rank,
    /// Outsiders that were sent a decision in this tick.
    informed: Vec<Incarnation>,
    last_sender: Rank,
}

impl Session {
    /// Notes a datagram in this view, and returns its sender's rank.
    #[inline]
    pub fn hear(&mut self, source: &Source) -> Option<Rank> {
        if self.view.member(self.last_sender).id != source.sender {
            self.last_sender = self.view.rank_of(source.sender)?;
        }
        let peer = self.last_sender;
        self.review |= self.detector.heard(peer);
        self.paths.to[peer].heard(source.multicast);
        if let Some((_, pending)) = &mut self.previous {
            pending.set(peer, false);
        }
        Some(peer)
    }

    #[inline]
    pub fn on_chunk(&mut self, now: Time, cx: &mut Context, peer: Rank, source: &Source, chunk: Chunk<'_>) {
        match chunk {
            Chunk::Data { log, from, bytes } => self.streams.on_data(now, log, from, bytes),
            Chunk::Acks(acks) => acks.iter().for_each(|ack| self.streams.on_ack(peer, ack)),
            Chunk::Nak { log, ranges } => {
                self.streams.on_nak(peer, log, ranges, self.paths.datagram, &cx.shared.tally);
                self.repairs.request(peer, log, ranges);
            }
            Chunk::Status(status) => self.on_status(cx, peer, source.counter, status),
            Chunk::Ping(time) => self.repairs.ping(peer, time),
            Chunk::Pong(pong) => {
                self.paths.on_pong(now, peer, pong, &mut cx.notices);
                for log in self.streams.logs.iter_mut().filter(|log| log.fetch.source == peer) {
                    log.fetch.answered(now, Time(pong.ping.get()), self.paths.pace_to(peer));
                }
            }
            Chunk::Probe(time) => self.paths.to[peer].on_probe(time, source.len),
            Chunk::Queued(entries) => self.spread.on_queued(peer, entries),
            Chunk::Control(..) | Chunk::Announce(..) | Chunk::Marks(_) | Chunk::Gossip(_) => {}
        }
    }

    fn on_status(&mut self, cx: &mut Context, peer: Rank, counter: u64, status: &Status) {
        let Some(before) = self.detector.on_status(peer, counter, status) else {
            return;
        };
        self.paths.on_verdict(peer, !Ranks(status.unheard.get()).has(self.me), &mut cx.notices);
        if (before.flags, before.silent) != (status.flags, status.silent) {
            self.review = true;
            self.spread
                .set_audience(self.detector.others().filter(|peer| self.detector.status(peer).is(Status::AWAITING)));
            // A peer that another has given up on may have a closed port to show.
            self.pings = self.pings | (Ranks(status.silent.get() & !before.silent.get()) & self.detector.others());
            if status.is(Status::STALLING) && !before.is(Status::STALLING) {
                cx.notices.warn(Warning::SlowMember(self.view.member(peer).clone()));
            }
        }
    }

    pub fn on_port_closed(&mut self, address: SocketAddr) {
        if let Some(peer) = self.detector.others().iter().find(|&peer| self.paths.to[peer].address == address) {
            if self.detector.on_port_closed(peer) {
                self.pings.set(peer, true);
            }
            self.review = true;
        }
    }

    #[cfg(test)]
    pub fn is_wedged(&self) -> bool {
        self.streams.is_wedged()
    }

    /// Leaves after what the application has sent so far.
    pub fn leave(&mut self) {
        self.exit(None, self.streams.own().committed());
    }

    fn exit(&mut self, reason: Option<Reason>, last: Position) {
        if self.lasting.exit.is_none_or(|exit| exit.reason.is_none() && reason.is_some()) {
            self.lasting.exit = Some(Exit { reason, last, drained: reason.is_some(), waited: (0, Position(0)) });
        }
    }

    /// Whether the next view should go without this member. One that has sent messages stays for
    /// its state, because it is handed them only after that.
    fn is_leaving(&self) -> bool {
        self.lasting.exit.is_some_and(|exit| {
            let reached = self.streams.own().received >= exit.last || !obey(Rule::LeaveAfterFinal);
            reached && exit.drained && (exit.last == Position(0) || !self.lasting.peers.is_awaiting())
        })
    }

    /// Refounds if there is no quorum. Returns whether there is none.
    pub fn force(&mut self) -> bool {
        self.forced = self.detector.is_blocked();
        self.review = true;
        self.forced
    }

    pub fn tick(&mut self, now: Time, cx: &mut Context, contacts: &mut Contacts, paused: bool) {
        self.lasting.ticks = self.lasting.ticks.wrapping_add(1);
        self.lasting.awaiting = self.lasting.awaiting.saturating_sub(1);
        self.watch_stillness();
        let ticks = self.lasting.ticks;
        let slow = ticks.is_multiple_of(if self.is_idle() { 4 * SLOW_TICKS } else { SLOW_TICKS });
        self.heartbeat_due |= ticks.is_multiple_of(self.detector.heartbeat(&self.status));
        self.pings = self.pings | self.detector.tick(paused);
        self.paths.tick(|peer| self.detector.heartbeat_of(peer));
        self.streams.tick();
        self.tick_traffic(now, cx, slow);
        self.informed.clear();
        self.plan_size_probes(slow && !self.is_idle());
        if slow && self.detector.coordinator() == self.me {
            let absent: Vec<_> = self.detector.silent.iter().map(|peer| self.paths.to[peer].address).collect();
            contacts.beacon(cx, self.running(cx), &self.addresses(), &absent);
        }
        self.watch_application(cx);
        self.watch_progress();
        self.review = true;
    }

    pub fn is_idle(&self) -> bool {
        self.still.0 >= IDLE_TICKS
    }

    fn watch_stillness(&mut self) {
        let logs = &self.streams.logs;
        let sum = logs.iter().fold(0u64, |sum, log| sum.wrapping_add(log.received.0).wrapping_add(log.freed().0));
        let calm = sum == self.still.1 && !self.streams.is_wedged() && self.status.wants == 0;
        self.still = (if calm { self.still.0.saturating_add(1) } else { 0 }, sum);
        if self.still.0 == TRIM_TICKS {
            logs.iter().for_each(Log::trim);
            self.lines().for_each(Line::trim);
        }
    }

    fn plan_size_probes(&mut self, take_turn: bool) {
        let peers = self.detector.trusted() - Ranks::of(self.me);
        if take_turn && let Some(peer) = peers.after(self.probed) {
            self.probed = peer;
            self.size_probes.set(peer, true);
        }
        // A peer that stops acknowledging may have lost the ability to take full datagrams.
        let doubtful = peers.filter(|peer| self.paths.to[peer].mtu.is_unsure()) | (self.streams.long_overdue() & peers);
        doubtful.iter().take(16).for_each(|peer| self.size_probes.set(peer, true));
    }

    /// Applies the slow-member rule to this member.
    fn watch_application(&mut self, cx: &mut Context) {
        let logs = &self.streams.logs;
        let victims = (self.detector.trusted() - Ranks::of(self.me)).filter(|peer| {
            let consumed = logs[peer].consumed();
            consumed < logs[peer].run_end
                && consumed + cx.settings.ring_size < Position(self.detector.status(peer).wants.get())
        });
        let state = self.lasting.peers.donor().map_or(Position(0), |line| line.state_progress().1);
        let consumed = logs.iter().fold(state.0, |sum, log| sum.wrapping_add(log.consumed().0));
        let excused = self.streams.is_wedged() || self.streams.is_gated();
        self.count_waits(cx, !victims.is_empty() && !excused);
        let (stall, warned) = (&mut self.lasting.stall, self.status.is(Status::STALLING));
        stall.tick(!victims.is_empty(), excused, consumed);
        if stall.deserves_warning(&cx.settings) && !warned {
            cx.notices.warn(Warning::SlowMember(self.view.member(self.me).clone()));
        }
        // Members that hold up only each other stay, or none would be left.
        let innocent = victims - self.detector.flagged(Status::STALLING);
        if (stall.deserves_exclusion(&cx.settings) && !innocent.is_empty()) || cx.notices.is_overflowing() {
            reach(Mark::SlowExcluded);
            self.exit(Some(Reason::Slow), Position(0));
        }
    }

    /// Gives up on a leave or a decision that gets nowhere.
    fn watch_progress(&mut self) {
        fn stuck<T: PartialEq>(waited: &mut (u32, T), progress: T, ticks: u32) -> bool {
            *waited = (if waited.1 == progress { waited.0 + 1 } else { 0 }, progress);
            waited.0 > ticks
        }
        let state = self.lasting.peers.donor().map_or(0, |line| line.state_progress().0 - Position(0));
        if let Some(exit) = &mut self.lasting.exit
            && stuck(&mut exit.waited, self.streams.own().received + state, 4 * TICKS_TO_SUSPECT)
        {
            self.quit = Some(exit.reason.unwrap_or(Reason::Unconfirmed));
        }
        if let Some(Decided { decision, waited }) = &mut self.decided
            && stuck(waited, self.streams.lacking(&decision.cut), 2 * TICKS_TO_SUSPECT)
        {
            self.quit = Some(Reason::Missed);
        }
        if let Some(proposer) = &mut self.proposer {
            proposer.ticks += 1;
        }
    }

    pub fn advance(&mut self, now: Time, cx: &mut Context, contacts: &Contacts) -> Option<Ending> {
        self.advance_traffic(now, cx);
        let overdue = self.streams.overdue(now, cx, self.paths.pace());
        self.pings = self.pings | ((overdue | self.advance_spread(now, cx)) - self.detector.silent);
        if self.lasting.peers.donor().is_some_and(Line::is_aborted) {
            self.exit(Some(Reason::DonorLost), Position(0));
        }
        self.previous.take_if(|(_, pending)| pending.is_empty());
        self.review |= self.lasting.exit.is_some() && self.is_leaving() != self.status.is(Status::LEAVING);
        self.review |= self.lasting.peers.is_awaiting() == self.status.is(Status::SETTLED);
        if !(self.review || self.streams.is_wedged()) {
            return None;
        }
        let ending = self.drive_flush(now, cx, contacts);
        self.update_status(cx);
        ending
    }

    fn update_status(&mut self, cx: &Context) {
        let flags = [
            (Status::WEDGED, self.streams.is_wedged()),
            (Status::BLOCKED, self.detector.is_blocked()),
            (Status::LEAVING, self.is_leaving()),
            (Status::STALLING, self.lasting.stall.deserves_warning(&cx.settings)),
            (Status::FORCED, self.forced),
            (Status::SETTLED, !self.lasting.peers.is_awaiting()),
            (Status::IDLE, self.is_idle()),
            (Status::AWAITING, self.lasting.awaiting > 0),
        ];
        let status = Status {
            flags: flags.iter().filter(|(_, set)| *set).map(|(flag, _)| flag).sum(),
            silent: self.detector.silent.0.into(),
            unheard: self.paths.unheard.0.into(),
            wants: cx.life.wants.load(Relaxed).into(),
        };
        // That a member is wedged matters only if its ballot is lost, so it waits for a heartbeat.
        let urgent = |status: &Status| (status.flags & !Status::WEDGED, status.silent, status.unheard);
        self.heartbeat_due |= urgent(&status) != urgent(&self.status);
        self.status = status;
    }

    fn addresses(&self) -> Vec<SocketAddr> {
        self.paths.to.iter().map(|path| path.address).collect()
    }
}
