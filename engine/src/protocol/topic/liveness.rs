//! Tells a live publisher from a recording of one.
//!
//! A sealed datagram proves who made it, but not when. So a subscriber follows a log only after a
//! peer has listed it in the answer to a digest that the subscriber has just sent. That peer is the
//! publisher, or has had such an answer itself. The proof thus spreads as gossip does, and the
//! publisher need not give it to everyone. Until it comes, what arrives of the log is withheld.

use std::net::SocketAddr;

use super::Arrival;
use super::feed::Birth;
use super::feeds::Sighting;
use super::peers::Peers;
use super::rounds::Rounds;
use super::stamps::PROOF_TIME;
use crate::protocol::app::AppPort;
use crate::protocol::endpoint::Endpoint;
use crate::protocol::time::{Pace, Retry, Time};
use vcast_wire::gossip::{Announce, LogId, Mark};
use vcast_wire::ids::Position;

const MAX_LOGS: usize = 32;
/// The most that is withheld, of all logs together. The rest is repaired later.
const MAX_BYTES: usize = 1 << 20;
/// A digest names at most this many of the logs.
const MAX_NAMED: usize = 4;
/// In a large audience, the publisher is spared for this many rounds and round trips.
const LAST_RESORT: u32 = 4;

pub enum Withheld {
    Announce(Announce),
    Data(Position, Box<[u8]>),
}

/// A log that has been announced, and that no peer has vouched for.
struct Candidate {
    log: LogId,
    /// Who announced it, and whether that was to this node alone.
    announcer: SocketAddr,
    pushed: bool,
    since: Time,
    retry: Retry,
    withheld: Vec<(Arrival, Withheld)>,
    bytes: usize,
}

#[derive(Default)]
pub struct Candidates(Vec<Candidate>);

impl Candidates {
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn deadline(&self) -> Time {
        self.0.iter().map(|candidate| candidate.retry.at).min().unwrap_or(Time::NEVER)
    }

    /// The logs that a peer should list first in its answer.
    pub fn named(&self) -> Vec<LogId> {
        self.0.iter().rev().take(MAX_NAMED).map(|candidate| candidate.log).collect()
    }

    pub fn withhold_announce(&mut self, now: Time, arrival: &Arrival, announce: &Announce) {
        if self.0.len() < MAX_LOGS && self.0.iter().all(|candidate| candidate.log != arrival.log) {
            self.0.push(Candidate {
                log: arrival.log,
                announcer: announce.transmitter.get(),
                pushed: !arrival.multicast,
                since: now,
                retry: Retry { at: now, attempts: 0 },
                withheld: Vec::new(),
                bytes: 0,
            });
        }
        self.withhold(arrival, 0, || Withheld::Announce(*announce));
    }

    pub fn withhold_data(&mut self, arrival: &Arrival, from: Position, bytes: &[u8]) {
        self.withhold(arrival, bytes.len(), || Withheld::Data(from, bytes.into()));
    }

    fn withhold(&mut self, arrival: &Arrival, len: usize, copy: impl FnOnce() -> Withheld) {
        let (cost, spent) =
            (len + size_of::<(Arrival, Withheld)>(), self.0.iter().map(|each| each.bytes).sum::<usize>());
        if spent + cost <= MAX_BYTES
            && let Some(candidate) = self.0.iter_mut().find(|candidate| candidate.log == arrival.log)
        {
            candidate.bytes += cost;
            candidate.withheld.push((*arrival, copy()));
        }
    }

    /// Forgets the logs that have waited too long.
    pub fn expire(&mut self, now: Time, app: &mut AppPort) {
        for candidate in self.0.extract_if(.., |candidate| now - candidate.since > PROOF_TIME) {
            app.shared.tally.replayed.add(candidate.withheld.len());
        }
    }

    /// The peers that are due to be asked about the logs that await proof.
    pub fn witnesses(&mut self, now: Time, peers: &Peers, rounds: &Rounds, endpoint: &mut Endpoint) -> Vec<SocketAddr> {
        let spared_for = LAST_RESORT * (rounds.length + rounds.round_trip.usual());
        let Pace { first, longest } = rounds.pull_pace();
        let (mut witnesses, mut asks_any) = (Vec::new(), false);
        for candidate in self.0.iter_mut().filter(|candidate| candidate.retry.is_due(now)) {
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
        let index = self.0.iter().position(|candidate| candidate.log == vouched.log);
        let withheld = index.map(|index| self.0.remove(index).withheld).unwrap_or_default();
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
