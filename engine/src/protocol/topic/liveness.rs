//! Tells a live publisher from a recording of one.
//!
//! A sealed datagram proves who made it, but not when. So a subscriber follows a log only after a
//! peer has listed it in the answer to a digest that the subscriber has just sent. That peer is the
//! publisher, or has had such an answer itself. The proof thus spreads as gossip does, and the
//! publisher need not give it to everyone. Until it comes, what arrives of the log is withheld.

use std::net::SocketAddr;
use std::time::Duration;

use super::feeds::Sighting;
use super::peers::choose;
use super::rounds::Expense;
use super::{Arrival, Gossiper};
use crate::protocol::time::{Pace, Retry, Time};
use vcast_wire::gossip::{Announce, LogId};
use vcast_wire::ids::Position;

/// An answer that takes longer than this proves nothing, and a log that waits longer is forgotten.
pub const PROOF_TIME: Duration = Duration::from_secs(4);
const MAX_LOGS: usize = 32;
/// The most that is withheld, of all logs together. The rest is repaired later.
const MAX_BYTES: usize = 1 << 20;
/// A digest names at most this many of the logs.
const MAX_NAMED: usize = 4;
/// In a large audience, the publisher is spared for this many rounds and round trips.
const LAST_RESORT: u32 = 4;

enum Withheld {
    Announce(Announce),
    Data(Position, Box<[u8]>),
}

/// A log that has been announced, and that no peer has vouched for.
struct Candidate {
    log: LogId,
    name: String,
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

    pub fn withhold_announce(&mut self, now: Time, arrival: &Arrival, announce: &Announce, name: &str) {
        if self.0.len() < MAX_LOGS && self.0.iter().all(|candidate| candidate.log != arrival.log) {
            self.0.push(Candidate {
                log: arrival.log,
                name: name.to_owned(),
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
}

impl Gossiper {
    /// Whether nothing of `log` may be taken in before a peer has vouched for it.
    #[inline]
    pub(super) fn needs_proof(&self, log: LogId) -> bool {
        self.sealed && self.config.start.is_some() && !self.feeds.knows(log)
    }

    /// Asks peers about the logs that await proof, and forgets those that have waited too long.
    pub(super) fn seek_proof(&mut self, now: Time) {
        for candidate in self.candidates.0.extract_if(.., |candidate| now - candidate.since > PROOF_TIME) {
            self.cx.app.shared.tally.replayed.add(candidate.withheld.len());
        }
        let spared_for = LAST_RESORT * (self.rounds.length + self.round_trip.usual());
        let pace = Pace {
            first: self.pace().first.min(self.cx.endpoint.settings.tick()),
            longest: self.cx.endpoint.settings.tick(),
        };
        let (mut announcers, mut asks_any) = (Vec::new(), false);
        for candidate in self.candidates.0.iter_mut().filter(|candidate| candidate.retry.is_due(now)) {
            // An announcer that has few listeners can answer them all.
            let may_ask = candidate.pushed || !self.peers.is_full() || now - candidate.since > spared_for;
            if may_ask && (candidate.retry.attempts.is_multiple_of(2) || self.peers.is_empty()) {
                announcers.push(candidate.announcer);
            } else {
                asks_any = true;
            }
            candidate.retry.arm(now, pace);
        }
        let any = asks_any.then(|| choose(&mut self.cx, self.peers.contacts())).flatten().map(|peer| peer.address);
        for peer in announcers.into_iter().chain(any) {
            if self.rounds.afford(now, Expense::PULL) {
                self.ask(now, peer, Vec::new());
            }
        }
    }

    /// Starts to follow a log that a peer has just vouched for, and takes in what was withheld of it.
    pub(super) fn admit(&mut self, now: Time, vouched: &Sighting<'_>) {
        let index = self.candidates.0.iter().position(|candidate| candidate.log == vouched.log);
        let Some(candidate) = index.map(|index| self.candidates.0.remove(index)) else {
            self.feeds.follow(vouched, &self.config, &mut self.cx);
            return;
        };
        // The peer has told when the log was born. That dates each announcement, and so shows which were live.
        let was_live = |announce: &Announce| vouched.birth.after(announce.age.get()) >= self.feeds.subscribed();
        let live_edges = candidate.withheld.iter().filter_map(|(_, withheld)| match withheld {
            Withheld::Announce(announce) if was_live(announce) => announce.marks[0].get(),
            _ => None,
        });
        let edge = live_edges.min_by_key(|edge| edge.position).filter(|edge| edge.position < vouched.edge.position);
        self.feeds.follow(&Sighting { edge: edge.unwrap_or(vouched.edge), ..*vouched }, &self.config, &mut self.cx);
        for (arrival, withheld) in &candidate.withheld {
            match withheld {
                Withheld::Announce(announce) => self.on_announce(now, arrival, announce, candidate.name.as_bytes()),
                Withheld::Data(from, bytes) => self.on_data(now, arrival, *from, bytes),
            }
        }
    }
}
