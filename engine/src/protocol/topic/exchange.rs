//! Anti-entropy: the exchange of digests, and the solicitations that follow from it.

use std::net::SocketAddr;
use std::time::Duration;

use super::feed::{Birth, member_of};
use super::feeds::Sighting;
use super::liveness::Withheld;
use super::requests::Request;
use super::rounds::Expense;
use super::sender::gossip_room;
use super::{Gossiper, Phase};
use crate::protocol::report::Warning;
use crate::protocol::time::Time;
use vcast_wire::gossip::{Contact, Digest, Gossip, Holding, LogId, Solicitation, Stamp};

/// A range takes at most this many bytes of a solicitation, and all that is not a range at most this many.
const RANGE_LEN: usize = 13;
const OTHER_LEN: usize = 80;

/// What makes a digest an answer.
struct Reply {
    answers: Stamp,
    served: Option<u32>,
    /// Whether it asks for an answer in turn.
    asks: bool,
    /// The logs to list first.
    first: Vec<LogId>,
}

/// Encodes `digest`, with as many of its holdings as leave it within `limit` bytes.
fn encode_within(digest: Digest, limit: usize) -> Vec<u8> {
    let mut message = Gossip::Digest(digest);
    loop {
        let bytes = message.encode();
        match &mut message {
            Gossip::Digest(digest) if bytes.len() > limit && !digest.holdings.is_empty() => {
                digest.holdings.truncate(digest.holdings.len() * limit / bytes.len());
                digest.partial = true;
            }
            _ => return bytes,
        }
    }
}

impl Gossiper {
    fn contact(&self) -> Contact {
        let subscribes = self.config.start.is_some();
        let unheard = self.overlay.beacons.is_deaf() || self.feeds.is_any_unheard();
        let stretch = self.rounds.wanted_stretch();
        Contact { address: self.endpoint.settings.address, subscribes, deaf: subscribes && unheard, age: 0, stretch }
    }

    pub(super) fn start_round(&mut self, now: Time) {
        if self.feeds.others().iter().any(|feed| feed.is_chasing()) {
            self.rounds.note_trouble(now);
        }
        let most_stretch = self.most_stretch();
        let elapsed = self.rounds.start(now, most_stretch, &mut self.endpoint);
        let (own, longest_trip) = (&self.feeds.own().store, self.rounds.round_trip.longest());
        let is_lingering = self.phase == Phase::Leaving && self.feeds.pending() == 0;
        self.linger.next_round(elapsed, is_lingering, &self.overlay.peers);
        self.repairs.next_round();
        self.overlay.beacons.next_round(elapsed, most_stretch);
        self.publisher.pacer.next_round(elapsed * self.rounds.length, own.committed(), own.held());
        // A peer with many topics can be as slow to get to this one as if it were far away.
        let path_rounds = self.rounds.count_in(longest_trip).max(u32::from(most_stretch) / 8);
        self.feeds.next_round(now, elapsed, path_rounds, &mut self.app);
        self.overlay.peers.drop_silent(now, 2 * longest_trip);
        if self.rounds.afford(now, Expense::ROUND) {
            let idle = self.rounds.is_idle(most_stretch);
            let partners = self.overlay.partners(now, self.rounds.number, idle, &mut self.endpoint);
            for peer in partners.swaps {
                self.swap(now, peer);
            }
            if let Some(peer) = partners.other {
                self.ask(now, peer);
            }
        } else {
            self.rounds.repeat(now, &mut self.endpoint);
        }
        let mut others = self.fallback.next_round(elapsed);
        if is_lingering {
            others.extend(self.linger.awaited(&self.overlay.peers));
        }
        for peer in others {
            self.ask(now, peer);
        }
        self.choose_pushes();
    }

    pub(super) fn send_beacon(&mut self, now: Time) {
        let contacts = self.overlay.beacon(now, self.contact(), self.rounds.length, &mut self.endpoint);
        self.multicast(&Gossip::Beacon(contacts));
    }

    fn multicast(&mut self, message: &Gossip) {
        if let Some(all) = self.endpoint.settings.multicast {
            self.outgoing.post(all, message.encode());
        }
    }

    /// Asks peers about the logs that await proof, and forgets those that have waited too long.
    pub(super) fn seek_proof(&mut self, now: Time) {
        self.candidates.expire(now, &mut self.app);
        for peer in self.candidates.witnesses(now, &self.overlay.peers, &self.rounds, &mut self.endpoint) {
            if self.rounds.afford(now, Expense::PULL) {
                self.ask(now, peer);
            }
        }
        for log in self.candidates.challenges(now, &self.overlay.peers, &self.rounds) {
            let challenge = Gossip::Challenge { from: self.contact(), log, stamp: self.stamps.next(now) };
            self.multicast(&challenge);
        }
    }

    /// Asks for a digest between rounds, if bytes are overdue that nobody has been asked for.
    pub(super) fn pull(&mut self, now: Time) {
        while let Some(log) = self.requests.pop_expired(now) {
            if let Some(feed) = self.feeds.other(log) {
                feed.recovery.hurry(now);
            }
        }
        let (pace, mut due) = (self.rounds.pull_pace(), None);
        for feed in self.feeds.others() {
            if feed.pulls(now, pace) && feed.lacking() > self.requests.awaited(feed.id) {
                let spared_rounds = self.rounds.count_in(3 * self.rounds.round_trip.usual());
                due = Some((feed.recovery.last_resort(spared_rounds), feed.recovery.origin));
            }
        }
        let Some((last_resort, origin)) = due else { return };
        self.rounds.note_trouble(now);
        if self.requests.room() == 0 {
            return self.requests.note_full();
        }
        if !self.rounds.afford(now, Expense::PULL) {
            return;
        }
        let (peers, endpoint) = (&self.overlay.peers, &mut self.endpoint);
        // In an audience that fits a view, the publisher is one of few, and the likeliest to have the bytes.
        let few = origin.filter(|_| !peers.is_full() && endpoint.random().is_multiple_of(2));
        let peer = last_resort.or(few).or_else(|| peers.any_subscriber(endpoint)).or(origin);
        if let Some(peer) = peer.or_else(|| peers.any(endpoint)) {
            self.ask(now, peer);
        }
    }

    fn ask(&mut self, now: Time, peer: SocketAddr) {
        self.send_digest(now, peer, None, Vec::new());
    }

    fn swap(&mut self, now: Time, peer: SocketAddr) {
        let me = self.contact();
        let offer = self.overlay.peers.offer(&mut self.endpoint, me, peer);
        self.send_digest(now, peer, None, offer);
    }

    fn send_digest(&mut self, now: Time, to: SocketAddr, reply: Option<Reply>, sample: Vec<Contact>) {
        let (from, first) = (self.contact(), reply.as_ref().map_or(&[][..], |reply| &reply.first));
        let (holdings, partial) = self.feeds.holdings(now, first, self.rounds.round_trip.reordering());
        self.feeds.rotation = self.endpoint.random() as usize;
        let digest = Digest {
            from,
            to,
            stamp: self.stamps.next(now),
            asks: reply.as_ref().is_none_or(|reply| reply.asks),
            answers: reply.as_ref().map(|reply| reply.answers),
            served: reply.and_then(|reply| reply.served),
            unproved: self.candidates.named(),
            bursts_lost: self.requests.bursts.loses_bursts_of(to).then(|| self.endpoint.settings.name.clone()),
            sample,
            holdings,
            partial,
        };
        self.outgoing.post(to, encode_within(digest, gossip_room(&self.endpoint.settings)));
    }

    pub(super) fn on_gossip(&mut self, now: Time, source: SocketAddr, message: Gossip) {
        match message {
            Gossip::Beacon(contacts) => {
                if let Some(&from) = contacts.first() {
                    self.hear_subscriber(from, false);
                }
                if let Some(peer) = self.overlay.on_beacon(now, &contacts, self.rounds.length, &mut self.endpoint) {
                    self.swap(now, peer);
                }
            }
            Gossip::Digest(digest) => self.on_digest(now, source, &digest),
            Gossip::Solicit(wanted) => self.on_solicitation(now, source, &wanted),
            Gossip::Challenge { from, log, stamp } => self.on_challenge(now, from, log, stamp),
            Gossip::Proof { answers, holding } => {
                if self.stamps.age_of(now, answers).is_some() {
                    self.on_holding(now, &holding, true);
                }
            }
            Gossip::BurstProbe => self.requests.bursts.clear(source),
            Gossip::Unknown => {}
        }
        self.choose_pushes();
    }

    /// Notes that a node is running, and whether it `knows_log`: this node's own, as it stands now.
    fn hear_subscriber(&mut self, contact: Contact, knows_log: bool) {
        if self.sealed && contact.subscribes {
            // The date of a log that is yet to begin will be its proof to a subscriber that shares the clock.
            let has_proof = if self.feeds.own().is_begun() { knows_log } else { self.config.host_clock.is_some() };
            self.linger.hear(contact.address, has_proof);
        }
    }

    fn on_challenge(&mut self, now: Time, from: Contact, log: LogId, stamp: Stamp) {
        if log == self.feeds.own().id {
            let holding = self.feeds.own_mut().holding(now, Duration::ZERO);
            self.multicast(&Gossip::Proof { answers: stamp, holding });
            self.hear_subscriber(from, true);
            self.linger.note_wanted();
        }
    }

    /// Takes in whether this node's bursts reach a peer. Returns whether that needs a fresh digest to confirm it.
    fn hear_of_bursts(&mut self, digest: &Digest, is_fresh: bool) -> bool {
        let is_new = self.fallback.hear(digest.from.address, digest.bursts_lost.is_some());
        if let Some(name) = digest.bursts_lost.as_ref().filter(|_| is_new && is_fresh) {
            self.fallback.add(digest.from.address);
            self.app.notices.warn(Warning::BurstsLost(member_of(digest.stamp.node, name)));
        }
        is_new && !is_fresh
    }

    /// Only an answer shows what its sender holds now, and how far away that is. So only an answer is solicited from.
    fn on_digest(&mut self, now: Time, source: SocketAddr, digest: &Digest) {
        self.overlay.peers.hear(digest.from);
        let round_trip = digest.answers.and_then(|stamp| self.stamps.age_of(now, stamp));
        if let (Some(stamp), Some(round_trip)) = (digest.answers, round_trip) {
            self.candidates.last_answer = now;
            match digest.served {
                Some(served) => self.requests.on_receipt(now, stamp.time, served as usize),
                None => {
                    self.rounds.round_trip.measure(round_trip);
                    self.overlay.peers.complete(digest.from.address, &digest.sample);
                }
            }
        }
        if digest.unproved.contains(&self.feeds.own().id) {
            self.linger.note_wanted();
        }
        // A peer gets its proof from this node's answer, and would have asked for one if a digest had shown it a new log.
        let log_age = Duration::from_micros(self.feeds.own().birth.age(now));
        let has_seen_log = digest.served.is_none() && round_trip.is_some_and(|round_trip| round_trip < log_age);
        self.hear_subscriber(digest.from, digest.asks || has_seen_log);
        let mut is_tempting = self.hear_of_bursts(digest, round_trip.is_some());
        for theirs in &digest.holdings {
            if theirs.log == self.feeds.own().id {
                self.on_own_holding(digest.from.address, theirs);
                continue;
            }
            is_tempting |= self.on_holding(now, theirs, round_trip.is_some());
            // A peer that has just sent nothing would do the same again.
            if let Some(round_trip) = round_trip.filter(|_| digest.served != Some(0)) {
                self.solicit(now, source, digest, theirs, round_trip);
            }
        }
        if !digest.partial && digest.from.subscribes {
            for feed in self.feeds.others() {
                if digest.holdings.iter().all(|holding| holding.log != feed.id) {
                    feed.weigh(None);
                }
            }
        }
        if digest.asks {
            self.answer(now, source, digest, is_tempting);
        }
    }

    /// Answers a digest, and asks for another if that `is_tempting` and was no answer itself.
    fn answer(&mut self, now: Time, source: SocketAddr, digest: &Digest, is_tempting: bool) {
        let is_opening = digest.answers.is_none();
        let given = if is_opening && !digest.sample.is_empty() {
            self.overlay.peers.accept(&mut self.endpoint, digest.from.address, &digest.sample)
        } else {
            Vec::new()
        };
        let lacked = digest.holdings.iter().filter(|theirs| theirs.held < theirs.newest.position);
        let first = lacked.map(|theirs| theirs.log).chain(digest.unproved.iter().copied()).collect();
        let reply = Reply { answers: digest.stamp, served: None, asks: is_opening && is_tempting, first };
        self.send_digest(now, source, Some(reply), given);
    }

    /// Takes in what a subscriber has lost of this node's own log.
    fn on_own_holding(&mut self, subscriber: SocketAddr, theirs: &Holding) {
        let audience = self.overlay.peers.contacts().filter(|peer| peer.subscribes).count();
        if self.publisher.pacer.hear(subscriber, theirs.loss, audience, self.feeds.own().store.held()) {
            self.app.shared.tally.congestion_events.add(1);
        }
    }

    /// Takes in what a peer holds of another's log. Returns whether it may have anything for this node.
    fn on_holding(&mut self, now: Time, theirs: &Holding, is_fresh: bool) -> bool {
        let (log, edge) = (theirs.log, theirs.newest);
        let seen = Sighting { log, name: &theirs.name, birth: Birth::of(now, theirs.age), edge, reach: edge.position };
        if self.needs_proof(log) {
            if !is_fresh {
                return true;
            }
            self.admit(now, &seen);
        }
        let Some(feed) = self.feeds.follow(&seen, &mut self.app) else { return false };
        feed.weigh(Some(theirs));
        feed.store.held() < theirs.reach && feed.lacking() > self.requests.awaited(log)
    }

    /// Starts to follow a log that has just proved to be live, and takes in what was withheld of it.
    pub(super) fn admit(&mut self, now: Time, vouched: &Sighting<'_>) {
        let (edge, withheld) = self.candidates.release(vouched, self.feeds.subscribed());
        self.feeds.follow(&Sighting { edge, ..*vouched }, &mut self.app);
        for (arrival, chunk) in &withheld {
            match chunk {
                Withheld::Announce(announce) => self.on_announce(now, arrival, announce, vouched.name.as_bytes()),
                Withheld::Data(from, bytes) => self.on_data(now, arrival, *from, bytes),
            }
        }
    }

    /// Asks `peer` for what it holds of one log and this node lacks. Its `digest` took `round_trip` to come.
    fn solicit(&mut self, now: Time, peer: SocketAddr, digest: &Digest, theirs: &Holding, round_trip: Duration) {
        let most_ranges = (gossip_room(&self.endpoint.settings) - OTHER_LEN) / RANGE_LEN;
        let Some(feed) = self.feeds.other(theirs.log) else { return };
        if self.requests.bursts.take_news(peer) {
            self.app.notices.warn(Warning::BurstsLost(feed.member.clone()));
        }
        if feed.lacking() == 0 {
            return;
        }
        let mut excluded = self.requests.excluded(now, peer, theirs, round_trip);
        if let Some(from) = feed.loss.unsettled(now, self.rounds.round_trip.reordering()) {
            excluded.push((from, theirs.reach));
        }
        excluded.sort_unstable();
        let (ranges, has_more) = feed.wanted(theirs, &excluded, most_ranges, self.requests.room());
        if !ranges.is_empty() {
            let solicitation = Solicitation {
                stamp: self.stamps.next(now),
                digest: digest.stamp,
                source: digest.to,
                round_trip: round_trip.as_micros() as u32,
                log: theirs.log,
                replay: feed.recovery.replaying,
                singly: self.requests.bursts.wants_singly(peer),
                ranges,
            };
            self.app.shared.tally.ranges_requested.add(solicitation.ranges.len());
            self.requests.add(Request::new(peer, &solicitation, round_trip));
            self.outgoing.post(peer, Gossip::Solicit(solicitation).encode());
            self.rounds.note_trouble(now);
        }
        if has_more {
            self.requests.note_full();
        }
    }

    fn on_solicitation(&mut self, now: Time, source: SocketAddr, wanted: &Solicitation) {
        // Nothing authenticates a source address. But the asker has had a digest that this node sent there.
        let Some(age) = self.stamps.age_of(now, wanted.digest).filter(|_| wanted.source == source) else {
            return self.app.shared.tally.replayed.add(1);
        };
        // A late solicitation means that one of the two is overloaded, or the network between.
        if age > self.rounds.length + 2 * Duration::from_micros(wanted.round_trip.into()) {
            return;
        }
        self.rounds.note_trouble(now);
        let is_own = wanted.log == self.feeds.own().id;
        if is_own {
            self.linger.note_wanted();
        }
        // If every node multicast repairs, their number would grow with the audience.
        let multicast = self.endpoint.settings.multicast.filter(|_| is_own && !wanted.replay);
        let feed = self.feeds.find(wanted.log);
        let served = feed.map_or(0, |feed| self.repairs.request(source, wanted, &feed.store, multicast));
        let reply = Reply { answers: wanted.stamp, served: Some(served as u32), asks: false, first: vec![wanted.log] };
        self.send_digest(now, source, Some(reply), Vec::new());
    }
}
