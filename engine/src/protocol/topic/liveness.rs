//! Tells a live publisher from a recording of one.
//!
//! A sealed datagram proves who made it, but not when. So a subscriber follows a log only after a
//! peer has listed it in the answer to a digest that the subscriber has just sent. That peer is the
//! publisher, or has had such an answer itself. The proof thus spreads as gossip does, and the
//! publisher need not give it to everyone. Until it comes, what arrives of the log is withheld.
//!
//! Where unicast brings no answer, the subscriber challenges the publisher by multicast. Nodes that share a
//! host's clock need no answer for a log that is younger than the subscription: its date is proof enough.

use std::collections::VecDeque;
use std::net::SocketAddr;

use super::Arrival;
use super::feed::{Birth, member_of};
use super::feeds::Sighting;
use super::peers::Peers;
use super::rounds::Rounds;
use super::stamps::PROOF_TIME;
use crate::protocol::app::AppPort;
use crate::protocol::endpoint::Endpoint;
use crate::protocol::report::Warning;
use crate::protocol::time::{Pace, Retry, Time};
use vcast_wire::control::Member;
use vcast_wire::gossip::{Announce, LogId, Mark};
use vcast_wire::ids::Position;

const MAX_LOGS: usize = 32;
/// The most that is withheld, of all logs together. The rest is repaired later.
const MAX_BYTES: usize = 1 << 20;
/// A digest names at most this many of the logs.
const MAX_NAMED: usize = 4;
/// In a large audience, the publisher is spared for this many rounds and round trips.
const LAST_RESORT: u32 = 4;
/// Rounds before each challenge. It must come before a publisher that hears of nobody has left.
const CHALLENGE_ROUNDS: u32 = 3;
/// The application is warned of a log once, unless it has been warned of this many others since.
const MAX_WARNED: usize = 256;

pub enum Withheld {
    Announce(Announce),
    Data(Position, Box<[u8]>),
}

/// A log that has been announced, and that no peer has vouched for.
struct Candidate {
    log: LogId,
    publisher: Member,
    /// Whether the subscriber would miss messages with it.
    has_news: bool,
    /// Who announced it, and whether that was to this node alone.
    announcer: SocketAddr,
    pushed: bool,
    since: Time,
    retry: Retry,
    /// When the last challenge was sent, or else the wait began.
    challenged: Time,
    withheld: Vec<(Arrival, Withheld)>,
    bytes: usize,
}

#[derive(Default)]
pub struct Candidates {
    list: Vec<Candidate>,
    /// When a peer last answered a digest, which shows that unicast passes.
    pub last_answer: Time,
    warned: VecDeque<LogId>,
}

impl Candidates {
    pub fn is_empty(&self) -> bool {
        self.list.is_empty()
    }

    pub fn deadline(&self) -> Time {
        self.list.iter().map(|candidate| candidate.retry.at).min().unwrap_or(Time::NEVER)
    }

    /// The logs that a peer should list first in its answer.
    pub fn named(&self) -> Vec<LogId> {
        self.list.iter().rev().take(MAX_NAMED).map(|candidate| candidate.log).collect()
    }

    /// `has_news` says whether the announcement shows messages that were published after the subscription.
    pub fn withhold_announce(
        &mut self,
        now: Time,
        arrival: &Arrival,
        announce: &Announce,
        name: &str,
        has_news: bool,
        app: &mut AppPort,
    ) {
        if let Some(candidate) = self.list.iter_mut().find(|candidate| candidate.log == arrival.log) {
            candidate.has_news |= has_news;
        } else if self.list.len() < MAX_LOGS {
            self.list.push(Candidate {
                log: arrival.log,
                publisher: member_of(arrival.log, name),
                has_news,
                announcer: announce.transmitter.get(),
                pushed: !arrival.multicast,
                since: now,
                retry: Retry { at: now, attempts: 0 },
                challenged: now,
                withheld: Vec::new(),
                bytes: 0,
            });
        } else if has_news {
            self.warn(arrival.log, member_of(arrival.log, name), app);
        }
        self.withhold(arrival, 0, || Withheld::Announce(*announce));
    }

    pub fn withhold_data(&mut self, arrival: &Arrival, from: Position, bytes: &[u8]) {
        self.withhold(arrival, bytes.len(), || Withheld::Data(from, bytes.into()));
    }

    fn withhold(&mut self, arrival: &Arrival, len: usize, copy: impl FnOnce() -> Withheld) {
        let (cost, spent) =
            (len + size_of::<(Arrival, Withheld)>(), self.list.iter().map(|each| each.bytes).sum::<usize>());
        if spent + cost <= MAX_BYTES
            && let Some(candidate) = self.list.iter_mut().find(|candidate| candidate.log == arrival.log)
        {
            candidate.bytes += cost;
            candidate.withheld.push((*arrival, copy()));
        }
    }

    fn warn(&mut self, log: LogId, publisher: Member, app: &mut AppPort) {
        if !self.warned.contains(&log) {
            self.warned.truncate(MAX_WARNED - 1);
            self.warned.push_front(log);
            app.notices.warn(Warning::UnprovedPublisher(publisher));
        }
    }

    /// Gives up on the logs that have waited too long, and tells the application what that costs it.
    pub fn expire(&mut self, now: Time, app: &mut AppPort) {
        while self.list.first().is_some_and(|oldest| now - oldest.since > PROOF_TIME) {
            let candidate = self.list.remove(0);
            app.shared.tally.replayed.add(candidate.withheld.len());
            if candidate.has_news {
                self.warn(candidate.log, candidate.publisher, app);
            }
        }
    }

    /// The logs whose publishers are due to be challenged by multicast.
    pub fn challenges(&mut self, now: Time, peers: &Peers, rounds: &Rounds) -> Vec<LogId> {
        let (patience, mut due) = (CHALLENGE_ROUNDS * rounds.length + 2 * rounds.round_trip.usual(), Vec::new());
        for candidate in &mut self.list {
            // A large audience in which unicast passes would swamp itself with challenges to a publisher that died.
            let may_multicast = !peers.is_full() || self.last_answer < candidate.since;
            if may_multicast && !candidate.pushed && now - candidate.challenged >= patience {
                candidate.challenged = now;
                due.push(candidate.log);
            }
        }
        due
    }

    /// The peers that are due to be asked about the logs that await proof.
    pub fn witnesses(&mut self, now: Time, peers: &Peers, rounds: &Rounds, endpoint: &mut Endpoint) -> Vec<SocketAddr> {
        let spared_for = LAST_RESORT * (rounds.length + rounds.round_trip.usual());
        let Pace { first, longest } = rounds.pull_pace();
        let (mut witnesses, mut asks_any) = (Vec::new(), false);
        for candidate in self.list.iter_mut().filter(|candidate| candidate.retry.is_due(now)) {
            // An announcer that has few listeners can answer them all.
            let may_ask = candidate.pushed || !peers.is_full() || now - candidate.since > spared_for;
            if may_ask && (candidate.retry.attempts.is_multiple_of(2) || peers.is_empty()) {
                witnesses.push(candidate.announcer);
            } else {
                asks_any = true;
            }
            candidate.retry.arm(now, Pace { first: first.min(longest), longest });
        }
        if asks_any {
            witnesses.extend(peers.any(endpoint));
        }
        witnesses
    }

    /// Ends the wait of a log that is `vouched` for. Returns where a live subscriber starts in it, and what was withheld.
    pub fn release(&mut self, vouched: &Sighting<'_>, subscribed: Birth) -> (Mark, Vec<(Arrival, Withheld)>) {
        let index = self.list.iter().position(|candidate| candidate.log == vouched.log);
        let withheld = index.map(|index| self.list.remove(index).withheld).unwrap_or_default();
        let mut edge = vouched.edge;
        for (_, chunk) in &withheld {
            // The peer has told when the log was born. That dates each announcement, and so shows which were live.
            if let Withheld::Announce(announce) = chunk
                && vouched.birth.after(announce.age.get()) >= subscribed
                && let Some(start) = announce.marks[0].get()
                && start.position < edge.position
            {
                edge = start;
            }
        }
        (edge, withheld)
    }
}
