//! Failure detection. Time is counted in ticks that this member ran, so its own pause accuses no one.

use std::time::Duration;

use super::port_check::{Finding, PortCheck};
use super::quorum::Quorum;
use crate::protocol::audit::{Mark, Rule, obey, reach};
use crate::protocol::settings::TICKS_TO_SUSPECT;
use crate::protocol::time::Time;
use vcast_wire::chunk::Status;
use vcast_wire::control::Health;
use vcast_wire::ids::{Rank, Ranks};

/// A peer's word that it does not hear this member counts once it has stood for this many ticks.
const TICKS_ACCUSED: u32 = 3;

/// The most ticks between heartbeats.
const SLOWEST_HEARTBEAT: u32 = 4;

/// A peer whose heartbeats are relayed is pinged after this many quiet ticks. Their way is longer, and if the token
/// holder fails, the peer must have time to notice that and to multicast again.
const TICKS_UNVOUCHED: u32 = 13;

/// A peer that is heard but has answered no ping for this many ticks shows a fault of unicast alone.
const TICKS_UNANSWERED: u32 = 10;

/// The evidence that nothing listens at a peer's address.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
enum Port {
    #[default]
    Open,
    Reported(PortCheck),
    Closed,
    /// Another process has the peer's address, or has followed it.
    Replaced,
}

/// What is known of one peer. Any datagram from it clears the evidence against it,
/// but only a pong shows that unicast works both ways.
#[derive(Clone, Copy, Debug, Default)]
pub struct Watch {
    quiet: u32,
    /// Ticks since the first ping that it has not answered.
    unanswered: Option<u32>,
    port: Port,
    /// Whether the report about its port came to this member, and not through another.
    first_hand: bool,
    accusing: u32,
    status: Status,
    /// The counter of the datagram with that status.
    counter: u64,
}

impl Watch {
    /// What still holds in the next view.
    pub fn carried(&self) -> Self {
        let Self { quiet, unanswered, port, first_hand, .. } = *self;
        Self { quiet, unanswered, port, first_hand, ..Self::default() }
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
    /// The peers whose ports are being tested.
    reported: Ranks,
    /// Ticks since this member was last paused, or entered its lineage.
    pub steady: u32,
    ticks: u32,
}

impl Detector {
    pub fn new(me: Rank, watches: Vec<Watch>, quorum: Quorum, steady: u32) -> Self {
        let (silent, accusers, reported) = Default::default();
        let mut detector = Self { me, watches, quorum, silent, accusers, reported, steady, ticks: 0 };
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
        let closed =
            watch.port == Port::Closed || (watch.port == Port::Replaced && watch.quiet > self.heartbeat_of(peer));
        self.reported.set(peer, matches!(watch.port, Port::Reported(_)));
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
        if watch.is_quiet() && watch.unanswered.is_some() {
            // Its silence explains the missing pongs.
            watch.unanswered = Some(0);
        }
        watch.quiet = 0;
        match &mut watch.port {
            Port::Reported(check) => check.heard(),
            port => *port = Port::Open,
        }
        self.acquit(peer)
    }

    /// Notes the answer to a `ping` of that time. Returns whether the peer was suspected until now.
    pub fn answered(&mut self, peer: Rank, ping: Time) -> bool {
        let watch = &mut self.watches[peer];
        watch.unanswered = None;
        if matches!(watch.port, Port::Reported(check) if check.is_refuted_by(ping)) {
            watch.port = Port::Open;
        }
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

    /// Starts to test a report that the peer's port is closed. It is `first_hand` unless another member made it.
    pub fn on_port_closed(&mut self, peer: Rank, first_hand: bool) {
        let watch = &mut self.watches[peer];
        watch.first_hand = first_hand || (watch.first_hand && watch.port != Port::Open);
        if matches!(watch.port, Port::Open | Port::Replaced) && !self.silent.has(peer) {
            watch.port = Port::Reported(PortCheck::default());
            self.reported.set(peer, true);
        }
    }

    /// Takes the tests of reported ports further. `round_trip` gives the shortest one to a peer.
    /// Returns the peers to ping.
    #[inline]
    pub fn check_ports(&mut self, now: Time, tick: Duration, round_trip: impl Fn(Rank) -> Duration) -> Ranks {
        let mut pings = Ranks::NONE;
        for peer in self.reported.iter() {
            let port = &mut self.watches[peer].port;
            if let Port::Reported(check) = port {
                match check.advance(now, round_trip(peer), tick) {
                    Finding::Wait => {}
                    Finding::Ping => pings.set(peer, true),
                    Finding::Closed => *port = Port::Closed,
                    Finding::Open => *port = Port::Open,
                }
            }
            self.judge(peer);
        }
        pings
    }

    /// When a test of a port next needs a turn.
    pub fn deadline(&self) -> Time {
        let due = |peer: Rank| match self.watches[peer].port {
            Port::Reported(check) => check.deadline(),
            _ => Time::NEVER,
        };
        self.reported.iter().map(due).min().unwrap_or(Time::NEVER)
    }

    /// The peers whose hosts have told this member that their ports are closed, and that have been silent since.
    pub fn closed(&self) -> Ranks {
        self.silent.filter(|peer| self.watches[peer].port == Port::Closed && self.watches[peer].first_hand)
    }

    /// Another process has proved that it took the peer's place.
    pub fn on_replaced(&mut self, peer: Rank) {
        if self.watches[peer].port == Port::Open {
            self.watches[peer].port = Port::Replaced;
            self.judge(peer);
        }
    }

    /// Suspects the peer as if its time had run out. Its next datagram clears it.
    pub fn suspect(&mut self, peer: Rank) {
        let quiet = &mut self.watches[peer].quiet;
        *quiet = TICKS_TO_SUSPECT.max(*quiet);
        self.judge(peer);
    }

    pub fn pinged(&mut self, peer: Rank) {
        self.watches[peer].unanswered.get_or_insert(0);
    }

    /// Returns the peers that should be pinged: those that have missed a heartbeat, or owe a pong.
    pub fn tick(&mut self, paused: bool, token_holder: Rank) -> Ranks {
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
            let overdue = self.has_missed_heartbeat(peer, token_holder) || self.watches[peer].unanswered > Some(1);
            overdue && (!self.silent.has(peer) || self.ticks.is_multiple_of(4))
        })
    }

    pub fn has_missed_heartbeat(&self, peer: Rank, token_holder: Rank) -> bool {
        let watch = &self.watches[peer];
        if watch.status.relayed != 0 && self.me != token_holder {
            watch.quiet >= TICKS_UNVOUCHED
        } else {
            watch.quiet > self.heartbeat_of(peer) + 1
        }
    }

    /// The peers that last said that their heartbeats go to the token holder alone.
    pub fn relayed(&self) -> Ranks {
        self.others().filter(|peer| self.status(peer).relayed != 0)
    }

    /// Counts the token holder's word for `peers` as their heartbeats. It outweighs no evidence against a peer, and
    /// does not count for one whose status this member may have missed.
    pub fn vouch_for(&mut self, peers: Ranks) {
        for peer in ((peers & self.others()) - self.silent).iter() {
            let watch = &mut self.watches[peer];
            if watch.status.relayed != 0 && watch.port == Port::Open {
                watch.quiet = 0;
            }
        }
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

    const TICK: Duration = Duration::from_millis(25);

    /// Runs the tests of ports at each of these milliseconds.
    fn check_ports(detector: &mut Detector, millis: std::ops::Range<u64>) {
        for millis in millis {
            detector.check_ports(Time(millis * 1_000_000), TICK, |_| Duration::ZERO);
        }
    }

    #[test]
    fn one_report_of_a_closed_port_is_enough_even_if_the_peers_last_datagram_follows_it() {
        let (mut detector, peer) = (trio(), Rank(0));
        detector.on_port_closed(peer, true);
        check_ports(&mut detector, 1..3);
        detector.heard(peer);
        detector.answered(peer, Time(0));
        check_ports(&mut detector, 3..6);
        assert!(detector.trusted().has(peer));
        check_ports(&mut detector, 6..7);
        assert_eq!((detector.closed(), detector.coordinator()), (Ranks::of(peer), Rank(1)));
        assert!(detector.heard(peer));
        assert_eq!(detector.coordinator(), peer);
    }

    #[test]
    fn an_answer_to_a_later_ping_refutes_a_closed_port() {
        let (mut detector, peer) = (trio(), Rank(0));
        detector.on_port_closed(peer, true);
        check_ports(&mut detector, 1..2);
        detector.answered(peer, Time(1_000_000));
        check_ports(&mut detector, 2..100);
        assert_eq!((detector.silent, detector.deadline()), (Ranks::NONE, Time::NEVER));
    }

    #[test]
    fn a_pause_accuses_no_one_and_makes_the_quorum_uncertain() {
        let mut detector = trio();
        detector.steady = 100;
        assert_eq!(detector.health(), Health::Quorate);
        detector.tick(true, Rank(0));
        assert_eq!((detector.trusted().len(), detector.health()), (3, Health::Unsure));
    }
}
