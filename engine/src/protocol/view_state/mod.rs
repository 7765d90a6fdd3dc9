//! A member in a view. It joins the parts together, and has little logic of its own.

mod barrier;
mod delivery;
mod flush;
mod greetings;
mod inquiries;
mod install;
mod leave;
mod moves;
mod outsiders;
mod relay;
mod slow;
mod status;
mod tick;
mod transmit;

use std::collections::VecDeque;
use std::net::SocketAddr;
use std::sync::Arc;

use barrier::CausalBarrier;
use leave::Exit;
use moves::Move;
use outsiders::Outsiders;
use relay::HeartbeatRelay;

use super::audit::{Rule, obey};
use super::channel::{Channel, Peers};
use super::context::Context;
use super::link::Source;
use super::log::Repairs;
use super::membership::contacts::Contacts;
use super::membership::detector::Detector;
use super::membership::retired::Retired;
use super::membership::view_change::ViewChange;
use super::path::Paths;
use super::report::{GroupView, Reason, Warning};
use super::stream::Streams;
use super::time::{Stagnation, Stall, Time};
use vcast_wire::chunk::{Chunk, Reading, Status};
use vcast_wire::control::Decision;
use vcast_wire::ids::{Incarnation, Position, Rank, Ranks};

/// How a view ends for this member.
pub enum Ending {
    /// By a decision, whose bytes are here if this member is to finish the view.
    Decided(Arc<Decision>),
    Quit(Reason),
}

/// A decision whose bytes this member may still lack.
struct Decided {
    decision: Arc<Decision>,
    waited: Stagnation,
}

/// The view before this one, whose bytes are served until every member has installed this one.
struct Previous {
    retired: Retired,
    /// The members that have not been heard in this view.
    pending: Ranks,
}

/// What lasts from one view to the next.
#[derive(Default)]
struct Lasting {
    peers: Peers,
    outsiders: Outsiders,
    /// The application holds others up by its own fault.
    stall: Stall,
    /// The application reads nothing while senders wait, whoever is at fault.
    unread: Stall,
    /// For how long the application has left messages unread, whether or not anyone waits.
    stuck: Stagnation,
    /// What the others are told of that, as of the latest tick.
    reading: Reading,
    exit: Option<Exit>,
    moved: Option<Move>,
    /// The latest decisions, for members that missed one.
    history: VecDeque<Arc<Decision>>,
    ticks: u32,
    /// For how many more ticks this member wants to hear how far the others have queued.
    awaiting: u32,
    /// Whether the application has been told that a view had more members than `founders`.
    told_outgrown: bool,
}

pub struct ViewState {
    pub view: Arc<Decision>,
    /// The view as the application has it.
    handed: GroupView,
    me: Rank,
    streams: Streams,
    repairs: Repairs,
    paths: Paths,
    detector: Detector,
    barrier: CausalBarrier,
    /// For how long the logs have not moved and all was well.
    still: Stagnation,
    lasting: Lasting,
    previous: Option<Previous>,

    change: ViewChange,
    decided: Option<Decided>,
    quit: Option<Reason>,
    /// Whether something has happened that the flush should look at.
    review: bool,
    /// For how many ticks this member, or a peer that it trusts, has been wedged.
    wedged_ticks: u32,
    told_blocked: bool,
    /// Whether this member has offered to be left out, because its application is slow.
    too_slow: bool,
    forced: bool,
    /// The members that the next view should go without, because an inquirer has asked for that.
    evicting: Ranks,

    status: Status,
    heartbeat_due: bool,
    relay: HeartbeatRelay,
    pings: Ranks,
    size_probes: Ranks,
    /// The peer whose turn it was to be probed.
    probed: Rank,
    /// The processes in other views that were sent a decision or a ping in this tick.
    informed: Vec<Incarnation>,
    last_sender: Rank,
}

impl ViewState {
    /// Notes a datagram in this view, and returns its sender's rank.
    #[inline]
    pub fn hear(&mut self, source: &Source) -> Option<Rank> {
        if self.view.member(self.last_sender).incarnation() != source.sender {
            self.last_sender = self.view.rank_of(source.sender)?;
        }
        let peer = self.last_sender;
        self.review |= self.detector.heard(peer);
        self.paths.to[peer].heard(source.multicast);
        if let Some(previous) = &mut self.previous {
            previous.pending.set(peer, false);
        }
        Some(peer)
    }

    #[inline]
    pub fn on_chunk(&mut self, now: Time, cx: &mut Context, peer: Rank, source: &Source, chunk: Chunk<'_>) {
        match chunk {
            Chunk::Data { log, from, bytes } => self.streams.on_data(now, log, from, bytes),
            Chunk::Acks(acks) => self.streams.on_acks(now, peer, acks),
            Chunk::Gathered { members, acks } if peer == self.streams.token_holder() => {
                self.streams.on_gathered(members, acks)
            }
            Chunk::Heard(members) if peer == self.streams.token_holder() => self.detector.vouch_for(members),
            Chunk::Gathered { .. } | Chunk::Heard(_) => {}
            Chunk::Nak { log, ranges } => {
                self.streams.on_nak(now, peer, log, ranges, self.paths.datagram);
                self.repairs.request(peer, log, ranges);
            }
            Chunk::Status(status) => self.on_status(cx, peer, source.counter, status),
            Chunk::Ping(time) => self.repairs.ping(peer, time),
            Chunk::Pong(pong) => {
                self.review |= self.detector.answered(peer, Time(pong.ping.get()));
                if let Some(warning) = self.paths.on_pong(now, peer, pong) {
                    cx.app.notices.warn(warning);
                }
                for log in self.streams.logs.iter_mut().filter(|log| log.fetch.source == peer) {
                    log.fetch.answered(now, Time(pong.ping.get()), self.paths.pace_to(peer));
                }
            }
            Chunk::Probe(probe) => self.paths.to[peer].on_probe(probe, source.len),
            Chunk::Queued(entries) => self.barrier.on_queued(peer, entries),
            Chunk::Control(..)
            | Chunk::Announce(..)
            | Chunk::Marks(_)
            | Chunk::Gossip(_)
            | Chunk::Session(_)
            | Chunk::Lead(_)
            | Chunk::Follow(_) => {}
        }
    }

    fn on_status(&mut self, cx: &mut Context, peer: Rank, counter: u64, status: &Status) {
        let Some(before) = self.detector.on_status(peer, counter, status) else {
            return;
        };
        self.note_heartbeat(peer, status);
        if let Some(warning) = self.paths.on_verdict(peer, !Ranks(status.unheard.get()).has(self.me)) {
            cx.app.notices.warn(warning);
        }
        let closed = Ranks(status.closed.get() & !before.closed.get()) & self.detector.others();
        for gone in closed.iter().filter(|_| obey(Rule::ClosedPortIsShared)) {
            self.detector.on_port_closed(gone, false);
        }
        if before.silent != status.silent {
            // The peer may have ignored this member's ballot, while it still trusted an older coordinator.
            self.change.hurry();
        }
        if (before.flags, before.silent) != (status.flags, status.silent) {
            self.review = true;
            self.barrier
                .set_audience(self.detector.others().filter(|peer| self.detector.status(peer).is(Status::AWAITING)));
            // A peer that another has given up on may have a closed port to show.
            self.pings = self.pings | (Ranks(status.silent.get() & !before.silent.get()) & self.detector.others());
            if status.is(Status::STALLING) && !before.is(Status::STALLING) {
                cx.app.notices.warn(Warning::SlowMember(self.view.member(peer).clone()));
            }
        }
    }

    pub fn on_port_closed(&mut self, address: SocketAddr) {
        if let Some(peer) = self.detector.others().iter().find(|&peer| self.paths.to[peer].address == address) {
            self.detector.on_port_closed(peer, true);
        }
    }

    fn check_ports(&mut self, now: Time, cx: &Context) {
        let (silent, tick) = (self.detector.silent, cx.endpoint.settings.tick());
        self.pings = self.pings | self.detector.check_ports(now, tick, |peer| self.paths.to[peer].least_round_trip());
        self.review |= self.detector.silent != silent;
    }

    #[cfg(test)]
    pub fn is_wedged(&self) -> bool {
        self.streams.is_wedged()
    }

    /// Refounds if there is no quorum. Returns whether there is none.
    pub fn force(&mut self) -> bool {
        self.forced = self.detector.is_blocked();
        self.review = true;
        self.forced
    }

    pub fn advance(&mut self, now: Time, cx: &mut Context, contacts: &Contacts) -> Option<Ending> {
        if self.detector.deadline() <= now {
            self.check_ports(now, cx);
        }
        let silent = self.streams.watch_receivers(now, |rest| self.detector.quorum.is_met_by(rest));
        self.advance_traffic(now, cx);
        if self.streams.is_misordered() {
            return Some(Ending::Quit(Reason::Inconsistent));
        }
        let overdue = silent | self.streams.overdue(now, self.paths.pace());
        let overdue = self.thin_out(now, overdue - self.detector.silent);
        self.pings = self.pings | ((overdue | self.advance_barrier(now, cx)) - self.detector.silent);
        if self.lasting.peers.donor().is_some_and(Channel::is_aborted) {
            self.exit(Some(Reason::DonorLost), Position(0));
        }
        self.advance_exit(cx);
        self.previous.take_if(|previous| previous.pending.is_empty());
        self.review |= self.quit.is_some();
        self.review |= self.is_leaving() != self.status.is(Status::LEAVING);
        self.review |= self.lasting.peers.is_awaiting() == self.status.is(Status::SETTLED);
        if !(self.review || self.streams.is_wedged()) {
            return None;
        }
        self.note_own_state();
        let ending = self.drive_flush(now, cx, contacts);
        self.update_status(cx);
        ending
    }

    fn note_own_state(&mut self) {
        if !self.lasting.peers.is_awaiting() {
            self.detector.quorum.note_settled(self.me);
        }
    }

    fn update_status(&mut self, cx: &Context) {
        let flags = [
            (Status::WEDGED, self.streams.is_wedged()),
            (Status::BLOCKED, self.detector.is_blocked()),
            (Status::LEAVING, self.is_leaving()),
            (Status::STALLING, self.lasting.stall.is_warned()),
            (Status::FORCED, self.forced),
            (Status::SETTLED, !self.lasting.peers.is_awaiting()),
            (Status::IDLE, self.is_idle()),
            (Status::AWAITING, self.lasting.awaiting > 0),
        ];
        let mut status = Status {
            flags: flags.iter().filter(|(_, set)| *set).map(|(flag, _)| flag).sum(),
            silent: self.detector.silent.0.into(),
            unheard: self.paths.unheard.0.into(),
            closed: self.detector.closed().0.into(),
            wants: cx.app.life.room.wanted().into(),
            reading: self.lasting.reading,
            relayed: 0,
        };
        status.relayed = self.relay.review(&status);
        // That a member is wedged matters only if its ballot is lost, so it waits for a heartbeat.
        let urgent = |status: &Status| (status.flags & !Status::WEDGED, status.silent, status.unheard);
        self.heartbeat_due |= urgent(&status) != urgent(&self.status);
        self.status = status;
    }
}
