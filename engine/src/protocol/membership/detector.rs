//! Failure detection. Time is counted in ticks that this member ran, so its own pause accuses no one.

use super::quorum::Quorum;
use crate::protocol::audit::{Mark, Rule, obey, reach};
use crate::protocol::settings::TICKS_TO_SUSPECT;
use vcast_wire::chunk::Status;
use vcast_wire::control::Health;
use vcast_wire::ids::{Rank, Ranks};

/// A peer's word that it does not hear this member counts once it has stood for this many ticks.
const TICKS_ACCUSED: u32 = 3;

/// The most ticks between heartbeats.
const SLOWEST_HEARTBEAT: u32 = 4;

/// A peer that is heard but has answered no ping for this many ticks shows a fault of unicast alone.
const TICKS_UNANSWERED: u32 = 10;

/// The evidence that nothing listens at a peer's address.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
enum Port {
    #[default]
    Open,
    Reported,
    /// Pinged since the report.
    Probed,
    Closed,
}

/// What is known of one peer. Any datagram from it clears the evidence against it,
/// but only a pong shows that unicast works both ways.
#[derive(Clone, Copy, Debug, Default)]
pub struct Watch {
    quiet: u32,
    /// Ticks since the first ping that it has not answered.
    unanswered: Option<u32>,
    port: Port,
    accusing: u32,
    status: Status,
    /// The counter of the datagram with that status.
    counter: u64,
}

impl Watch {
    /// What still holds in the next view.
    pub fn carried(&self) -> Self {
        Self { quiet: self.quiet, unanswered: self.unanswered, port: self.port, ..Self::default() }
    }

    fn ignores_pings(&self) -> bool {
        self.unanswered >= Some(TICKS_TO_SUSPECT) && obey(Rule::PingsMustBeAnswered)
    }

    /// Whether it has missed more heartbeats than an idle member leaves out.
    fn is_quiet(&self) -> bool {
        self.quiet > SLOWEST_HEARTBEAT + 1
    }
}

pub struct Detector {
    me: Rank,
    pub watches: Vec<Watch>,
    pub quorum: Quorum,
    /// The peers that this member does not hear.
    pub silent: Ranks,
    accusers: Ranks,
    /// Ticks since this member was last paused, or entered its lineage.
    pub steady: u32,
    ticks: u32,
}

impl Detector {
    pub fn new(me: Rank, watches: Vec<Watch>, quorum: Quorum, steady: u32) -> Self {
        let mut detector = Self { me, watches, quorum, silent: Ranks::NONE, accusers: Ranks::NONE, steady, ticks: 0 };
        for peer in detector.others().iter() {
            detector.judge(peer);
        }
        detector
    }

    pub fn others(&self) -> Ranks {
        Ranks::all(self.watches.len()) - Ranks::of(self.me)
    }

    /// Ticks between heartbeats: every member hears every one, so larger views space them out.
    pub fn heartbeat(&self, status: &Status) -> u32 {
        let usual = (self.watches.len() as u32).div_ceil(16).min(SLOWEST_HEARTBEAT);
        if status.is(Status::IDLE) { SLOWEST_HEARTBEAT } else { usual }
    }

    pub fn heartbeat_of(&self, peer: Rank) -> u32 {
        self.heartbeat(self.status(peer))
    }

    fn judge(&mut self, peer: Rank) {
        let watch = &self.watches[peer];
        // A host on the path can forge ICMP, so a closed port counts only at a peer that is quiet as well.
        let closed = watch.port == Port::Closed && watch.quiet > self.heartbeat_of(peer);
        if closed && !self.silent.has(peer) {
            reach(Mark::FastSuspicion);
        }
        self.silent.set(peer, closed || watch.quiet >= TICKS_TO_SUSPECT || watch.ignores_pings());
        self.accusers.set(peer, watch.accusing >= TICKS_ACCUSED);
    }

    /// Returns whether the peer was suspected until now.
    #[inline]
    pub fn heard(&mut self, peer: Rank) -> bool {
        let watch = &mut self.watches[peer];
        if watch.quiet == 0 && watch.port == Port::Open {
            return false;
        }
        if watch.is_quiet() {
            // Its silence explains the missing pongs.
            watch.unanswered = watch.unanswered.map(|_| 0);
        }
        (watch.quiet, watch.port) = (0, Port::Open);
        self.acquit(peer)
    }

    /// Notes a pong. Returns whether the peer was suspected until now.
    pub fn answered(&mut self, peer: Rank) -> bool {
        self.watches[peer].unanswered = None;
        self.acquit(peer)
    }

    fn acquit(&mut self, peer: Rank) -> bool {
        let acquitted = self.silent.has(peer) && !self.watches[peer].ignores_pings();
        if acquitted {
            self.silent.set(peer, false);
        }
        acquitted
    }

    /// Returns the status that this one replaces, unless it is out of date itself.
    pub fn on_status(&mut self, peer: Rank, counter: u64, status: &Status) -> Option<Status> {
        let watch = &mut self.watches[peer];
        if counter < watch.counter {
            return None;
        }
        watch.counter = counter;
        if !Ranks(status.silent.get()).has(self.me) {
            watch.accusing = 0;
            self.accusers.set(peer, false);
        }
        if status.is(Status::SETTLED) {
            self.quorum.note_settled(peer);
        }
        Some(std::mem::replace(&mut watch.status, *status))
    }

    /// Returns whether a ping should confirm the report.
    pub fn on_port_closed(&mut self, peer: Rank) -> bool {
        let port = &mut self.watches[peer].port;
        *port = if matches!(port, Port::Open | Port::Reported) { Port::Reported } else { Port::Closed };
        let confirm = *port == Port::Reported;
        self.judge(peer);
        confirm
    }

    /// Another process has proved that it took the peer's place.
    pub fn on_replaced(&mut self, peer: Rank) {
        self.watches[peer].port = Port::Closed;
        self.judge(peer);
    }

    /// Suspects the peer as if its time had run out. Its next datagram clears it.
    pub fn suspect(&mut self, peer: Rank) {
        let quiet = &mut self.watches[peer].quiet;
        *quiet = TICKS_TO_SUSPECT.max(*quiet);
        self.judge(peer);
    }

    pub fn pinged(&mut self, peer: Rank) {
        let watch = &mut self.watches[peer];
        watch.unanswered.get_or_insert(0);
        if watch.port == Port::Reported {
            watch.port = Port::Probed;
        }
    }

    /// Returns the peers that should be pinged: those that have missed a heartbeat, or owe a pong.
    pub fn tick(&mut self, paused: bool) -> Ranks {
        self.steady = if paused { 0 } else { self.steady.saturating_add(1) };
        self.ticks = self.ticks.wrapping_add(1);
        let mut unicast_fails = false;
        for peer in self.others().iter() {
            let watch = &mut self.watches[peer];
            watch.quiet = watch.quiet.saturating_add(1);
            watch.unanswered = watch.unanswered.map(|ticks| ticks.saturating_add(1));
            watch.accusing = watch.accusing.saturating_add(Ranks(watch.status.silent.get()).has(self.me).into());
            unicast_fails |= watch.unanswered == Some(TICKS_UNANSWERED) && !watch.is_quiet();
            self.judge(peer);
        }
        if unicast_fails {
            self.doubt_unicast();
        }
        self.others().filter(|peer| {
            let Watch { quiet, unanswered, .. } = self.watches[peer];
            let overdue = quiet > self.heartbeat_of(peer) + 1 || unanswered > Some(1);
            overdue && (!self.silent.has(peer) || self.ticks.is_multiple_of(4))
        })
    }

    /// The fault may be this member's own. All peers are put to the same test, so that it then finds itself
    /// without a quorum, and does not accuse them one by one.
    fn doubt_unicast(&mut self) {
        reach(Mark::UnicastDoubted);
        for peer in self.others().iter() {
            let unanswered = &mut self.watches[peer].unanswered;
            *unanswered = (*unanswered).max(Some(TICKS_UNANSWERED));
        }
    }

    pub fn status(&self, peer: Rank) -> &Status {
        &self.watches[peer].status
    }

    /// This member, and the peers that it hears and that hear it.
    pub fn trusted(&self) -> Ranks {
        Ranks::all(self.watches.len()) - self.silent - self.accusers
    }

    /// The trusted peers with any of `flags` in their status.
    pub fn flagged(&self, flags: u8) -> Ranks {
        (self.trusted() - Ranks::of(self.me)).filter(|peer| self.status(peer).is(flags))
    }

    pub fn is_blocked(&self) -> bool {
        !self.quorum.is_met_by(self.trusted())
    }

    /// The trusted members that have been heard just now, if this member has been running long enough to tell.
    pub fn fresh(&self) -> Ranks {
        let steady = self.steady > TICKS_TO_SUSPECT;
        let is_fresh = |rank: Rank| rank == self.me || (steady && self.watches[rank].quiet < TICKS_TO_SUSPECT / 2);
        self.trusted().filter(is_fresh)
    }

    /// Whether any member does not hear another.
    pub fn sees_trouble(&self) -> bool {
        self.trusted().len() < self.watches.len()
            || self.others().iter().any(|peer| self.status(peer).silent.get() != 0)
    }

    /// The silent peers and, if there are any, those that fell quiet with them. One fault silences several peers a few
    /// heartbeats apart, and only the whole of it shows whose fault it is.
    pub fn all_but_silent(&self) -> Ranks {
        let fell_quiet = |peer: Rank| self.watches[peer].quiet >= TICKS_TO_SUSPECT - SLOWEST_HEARTBEAT;
        if self.silent.is_empty() { Ranks::NONE } else { self.silent | self.others().filter(fell_quiet) }
    }

    /// The members that this one, or a peer that it trusts, cannot talk to.
    pub fn troubled(&self) -> Ranks {
        let accused = self.trusted().iter().fold(Ranks::NONE, |all, peer| all | Ranks(self.status(peer).silent.get()));
        (self.others() - self.trusted()) | (self.others() & accused)
    }

    /// The one member whose ballots this one takes part in: the oldest trusted one with a quorum.
    /// All neighbours of the oldest such member choose it, so ballots cannot duel for ever.
    pub fn coordinator(&self) -> Rank {
        let mut able = self.trusted() - self.flagged(Status::BLOCKED);
        able.set(self.me, !self.is_blocked());
        able.first().or(self.trusted().first()).unwrap_or(self.me)
    }

    pub fn health(&self) -> Health {
        if self.is_blocked() {
            Health::Blocked
        } else if self.steady > TICKS_TO_SUSPECT && self.quorum.is_met_by(self.fresh()) {
            Health::Quorate
        } else {
            Health::Unsure
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn trio() -> Detector {
        Detector::new(Rank(1), vec![Watch::default(); 3], Quorum::of_holders(3), 0)
    }

    #[test]
    fn a_closed_port_counts_only_once_confirmed_and_at_a_quiet_peer() {
        let (mut detector, peer) = (trio(), Rank(0));
        assert!(detector.on_port_closed(peer));
        detector.pinged(peer);
        assert!(!detector.on_port_closed(peer));
        assert!(detector.trusted().has(peer));
        detector.tick(false);
        detector.tick(false);
        assert_eq!((detector.silent, detector.coordinator()), (Ranks::of(peer), Rank(1)));
        assert!(detector.heard(peer));
        assert_eq!(detector.coordinator(), peer);
    }

    #[test]
    fn a_pause_accuses_no_one_and_makes_the_quorum_uncertain() {
        let mut detector = trio();
        detector.steady = 100;
        assert_eq!(detector.health(), Health::Quorate);
        detector.tick(true);
        assert_eq!((detector.trusted().len(), detector.health()), (3, Health::Unsure));
    }
}
