//! Anti-entropy: rounds and digests, and finding peers to have them with.

use std::net::SocketAddr;
use std::time::Duration;

use super::feed::{Birth, Feed};
use super::feeds::Sighting;
use super::liveness::PROOF_TIME;
use super::peers::choose;
use super::rounds::Expense;
use super::{Gossiper, Phase};
use crate::protocol::time::Time;
use vcast_wire::gossip::{Contact, Digest, Gossip, Holding, LogId, Stamp};

const MAX_OUTGOING: usize = 512;
/// More holdings than this never fit a datagram.
const MAX_HOLDINGS: usize = 32;
/// A subscriber forwards to those among this many of its peers that hear no multicast.
const FANOUT: usize = 4;
/// Rounds between greetings to a seed or a lost peer. A node with a full view greets seeds far more rarely.
const REVISIT: u32 = 10;
const RARELY: u32 = 32;
/// The same as `REVISIT`, in idle rounds.
const IDLE_REVISIT: u32 = 4;

/// What makes a digest an answer.
pub struct Reply {
    pub answers: Stamp,
    pub served: Option<u32>,
    /// Whether it asks for an answer in turn.
    pub asks: bool,
    /// The logs to list first.
    pub first: Vec<LogId>,
}

impl Gossiper {
    fn contact(&self) -> Contact {
        let subscribes = self.config.start.is_some();
        let unheard = self.beacons.is_deaf() || self.feeds.list[1..].iter().any(|feed| feed.recovery.is_unheard());
        let stretch = self.rounds.wanted_stretch();
        Contact { address: self.cx.endpoint.settings.address, subscribes, deaf: subscribes && unheard, age: 0, stretch }
    }

    /// How far idle rounds are stretched. Answers cost a peer as much as its own rounds do, so its wish counts too.
    pub(super) fn most_stretch(&self) -> u8 {
        self.peers.contacts().map(|peer| peer.stretch).fold(self.rounds.wanted_stretch(), u8::max)
    }

    /// A stamp that this node has not used before.
    pub(super) fn stamp(&mut self, now: Time) -> Stamp {
        self.stamped = now.max(Time(self.stamped.0 + 1));
        Stamp { node: self.feeds.list[0].id, time: self.stamped.0 }
    }

    /// How long ago this node made `stamp`, if it did and that was lately.
    pub(super) fn age_of(&self, now: Time, stamp: Stamp) -> Option<Duration> {
        let is_own = stamp.node == self.feeds.list[0].id && Time(stamp.time) <= self.stamped;
        Some(now - Time(stamp.time)).filter(|&age| is_own && age <= PROOF_TIME)
    }

    /// A full queue drops it, as the network might.
    pub(super) fn post(&mut self, to: SocketAddr, bytes: Vec<u8>) {
        if self.outgoing.len() < MAX_OUTGOING {
            self.outgoing.push_back((to, bytes));
        }
    }

    /// In an audience that fits a view, the publisher reaches all, and nobody forwards.
    pub(super) fn choose_pushes(&mut self) {
        let (multicasts, [own, others]) = (self.cx.endpoint.settings.multicast.is_some(), &mut self.pushes);
        own.clear();
        own.extend(
            self.peers.contacts().filter(|peer| peer.deaf || (peer.subscribes && !multicasts)).map(|peer| peer.address),
        );
        let forwards = if self.peers.is_full() { FANOUT } else { 0 };
        let subscribers = self.peers.contacts().filter(|peer| peer.subscribes);
        others.clear();
        others.extend(subscribers.take(forwards).filter(|peer| peer.deaf).map(|peer| peer.address));
    }

    pub(super) fn start_round(&mut self, now: Time) {
        if self.feeds.others().iter().any(Feed::is_chasing) {
            self.rounds.note_trouble(now);
        }
        let most_stretch = self.most_stretch();
        let elapsed = self.rounds.start(now, most_stretch, &mut self.cx);
        self.unwanted = self.unwanted.saturating_add(elapsed);
        if let (0, Phase::Leaving(rounds)) = (self.pending(), &mut self.phase) {
            *rounds += 1;
        }
        self.repairs.next_round();
        self.beacons.next_round(elapsed, most_stretch);
        let own = &self.feeds.own().store;
        self.pacer.next_round(elapsed * self.rounds.length, own.committed(), own.held());
        // A peer with many topics can be as slow to get to this one as if it were far away.
        let path_rounds = self.rounds.count_in(self.round_trip.longest()).max(u32::from(most_stretch) / 8);
        self.feeds.others().iter_mut().for_each(|feed| feed.recovery.next_round(path_rounds));
        self.feeds.next_round(now, elapsed, &self.config, &mut self.cx);
        self.peers.drop_silent(now, 2 * self.round_trip.longest());
        if self.rounds.afford(now, Expense::ROUND) {
            self.greet_partners(now, self.rounds.is_idle(most_stretch));
        } else {
            self.rounds.repeat(now, &mut self.cx);
        }
        self.choose_pushes();
    }

    /// Sends the digests of a round.
    fn greet_partners(&mut self, now: Time, idle: bool) {
        let [oldest, other] = self.peers.next_round(now, idle, &mut self.cx);
        let (number, revisit) = (self.rounds.number, if idle { IDLE_REVISIT } else { REVISIT });
        let seeds = if self.peers.is_empty() {
            if idle { 1 } else { 3 }
        } else {
            usize::from(number.is_multiple_of(if self.peers.is_full() { revisit * RARELY } else { revisit }))
        };
        let mut partners = self.choose_seeds(seeds);
        if number.is_multiple_of(revisit) {
            partners.extend(self.peers.next_lost());
        }
        // The swap that is started last is the one that gives up entries.
        partners.into_iter().chain(oldest).for_each(|peer| self.swap(now, peer));
        other.into_iter().for_each(|peer| self.ask(now, peer, Vec::new()));
    }

    /// Up to `count` random seeds, and as many at further ports. A node that has just started tries all of those.
    fn choose_seeds(&mut self, count: usize) -> Vec<SocketAddr> {
        let me = self.cx.endpoint.settings.address;
        let mut chosen = self.seeds.sweep().unwrap_or_default();
        if count > 0 {
            for seeds in [self.seeds.usual(), self.seeds.next_further()] {
                let others = seeds.iter().copied().filter(|&seed| seed != me);
                chosen.extend((0..count).filter_map(|_| choose(&mut self.cx, others.clone())));
            }
        }
        chosen.retain(|&seed| seed != me);
        chosen.dedup();
        chosen
    }

    fn swap(&mut self, now: Time, peer: SocketAddr) {
        let me = self.contact();
        let offer = self.peers.offer(&mut self.cx, me, peer);
        self.ask(now, peer, offer);
    }

    pub(super) fn ask(&mut self, now: Time, peer: SocketAddr, sample: Vec<Contact>) {
        self.send_digest(now, peer, None, sample);
    }

    /// Lists as many holdings as fit in a datagram, in turn, after those that either side lacks bytes of.
    pub(super) fn send_digest(&mut self, now: Time, to: SocketAddr, reply: Option<Reply>, sample: Vec<Contact>) {
        let (from, stamp, limit) = (self.contact(), self.stamp(now), self.gossip_room());
        let mut feeds: Vec<_> = self.feeds.list.iter_mut().filter(|feed| feed.is_begun()).collect();
        let (count, first) = (feeds.len(), reply.as_ref().map_or(&[][..], |reply| &reply.first));
        feeds.rotate_left(self.rotation % count.max(1));
        feeds.sort_by_cached_key(|feed| (!first.contains(&feed.id), !feed.is_chasing()));
        let holding = |feed: &mut Feed| {
            feed.expire(now, &self.config);
            feed.holding(now, self.round_trip.reordering())
        };
        let mut message = Gossip::Digest(Digest {
            from,
            to,
            stamp,
            asks: reply.as_ref().is_none_or(|reply| reply.asks),
            answers: reply.as_ref().map(|reply| reply.answers),
            served: reply.and_then(|reply| reply.served),
            unproved: self.candidates.named(),
            sample,
            holdings: feeds.into_iter().take(MAX_HOLDINGS).map(holding).collect(),
            partial: count > MAX_HOLDINGS,
        });
        loop {
            let bytes = message.encode();
            match &mut message {
                Gossip::Digest(digest) if bytes.len() > limit => {
                    digest
                        .holdings
                        .truncate((digest.holdings.len() * limit / bytes.len()).min(digest.holdings.len() - 1));
                    digest.partial = true;
                }
                _ => {
                    self.rotation = self.cx.endpoint.random() as usize;
                    return self.post(to, bytes);
                }
            }
        }
    }

    pub(super) fn send_beacon(&mut self, now: Time) {
        let period = self.rounds.length;
        if let Some(last) = self.beacons.send(now, &mut self.cx, period) {
            self.peers.adopt(&mut self.cx, last);
        }
        let me = self.contact();
        let contacts = [me].into_iter().chain(self.peers.sample(&mut self.cx, 3, me.address)).collect();
        if let Some(all) = self.cx.endpoint.settings.multicast {
            self.post(all, Gossip::Beacon(contacts).encode());
        }
    }

    pub(super) fn on_gossip(&mut self, now: Time, address: SocketAddr, message: Gossip) {
        match message {
            Gossip::Beacon(contacts) => self.on_beacon(now, &contacts),
            Gossip::Digest(digest) => self.on_digest(now, address, &digest),
            Gossip::Solicit(wanted) => self.on_solicitation(now, address, &wanted),
        }
        self.choose_pushes();
    }

    fn on_beacon(&mut self, now: Time, contacts: &[Contact]) {
        let Some((&from, others)) = contacts.split_first() else { return };
        let (period, lonely) = (self.rounds.length, self.peers.is_empty());
        let answer_within = others.is_empty().then(|| if self.peers.is_full() { period } else { period / 32 });
        self.beacons.hear(now, &mut self.cx, from, period, answer_within);
        self.peers.hear(from);
        self.peers.merge(others, &[]);
        if lonely && let Some(peer) = choose(&mut self.cx, self.peers.contacts().copied()) {
            self.swap(now, peer.address);
        }
    }

    /// Only an answer shows what its sender holds now, and how far away that is. So only an answer is solicited from.
    fn on_digest(&mut self, now: Time, source: SocketAddr, digest: &Digest) {
        self.peers.hear(digest.from);
        let round_trip = digest.answers.and_then(|stamp| self.age_of(now, stamp));
        if let (Some(stamp), Some(round_trip)) = (digest.answers, round_trip) {
            match digest.served {
                Some(served) => self.requests.on_receipt(now, stamp.time, served as usize),
                None => {
                    self.round_trip.measure(round_trip);
                    self.peers.complete(digest.from.address, &digest.sample);
                }
            }
        }
        if digest.unproved.contains(&self.feeds.own().id) {
            self.unwanted = 0;
        }
        let mut is_tempting = false;
        for theirs in &digest.holdings {
            is_tempting |= self.on_holding(now, digest, theirs, round_trip.is_some());
            // A peer that has just sent nothing would do the same again.
            if let Some(round_trip) = round_trip.filter(|_| digest.served != Some(0)) {
                self.solicit(now, source, digest, theirs, round_trip);
            }
        }
        if !digest.partial && digest.from.subscribes {
            let absent = |feed: &&mut Feed| digest.holdings.iter().all(|holding| holding.log != feed.id);
            self.feeds.others().iter_mut().filter(absent).for_each(|feed| feed.weigh(None));
        }
        if digest.asks {
            self.answer(now, source, digest, is_tempting);
        }
    }

    /// Answers a digest, and asks for another if that `is_tempting` and was no answer itself.
    fn answer(&mut self, now: Time, source: SocketAddr, digest: &Digest, is_tempting: bool) {
        let is_opening = digest.answers.is_none();
        let swaps = is_opening && !digest.sample.is_empty();
        let given =
            if swaps { self.peers.accept(&mut self.cx, digest.from.address, &digest.sample) } else { Vec::new() };
        let lacked = digest.holdings.iter().filter(|theirs| theirs.held < theirs.newest.position);
        let first = lacked.map(|theirs| theirs.log).chain(digest.unproved.iter().copied()).collect();
        let reply = Reply { answers: digest.stamp, served: None, asks: is_opening && is_tempting, first };
        self.send_digest(now, source, Some(reply), given);
    }

    /// Takes in what a peer holds of one log. Returns whether it may have anything for this node.
    fn on_holding(&mut self, now: Time, digest: &Digest, theirs: &Holding, is_fresh: bool) -> bool {
        let (log, edge) = (theirs.log, theirs.newest);
        if log == self.feeds.own().id {
            let audience = self.peers.contacts().filter(|peer| peer.subscribes).count();
            let is_cut = self.pacer.hear(digest.from.address, theirs.loss, audience, self.feeds.own().store.held());
            self.cx.app.shared.tally.congestion_events.add(is_cut.into());
            return false;
        }
        let seen = Sighting { log, name: &theirs.name, birth: Birth::of(now, theirs.age), edge, reach: edge.position };
        if self.needs_proof(log) {
            if !is_fresh {
                return true;
            }
            self.admit(now, &seen);
        }
        let Some(feed) = self.feeds.follow(&seen, &self.config, &mut self.cx) else { return false };
        feed.weigh(Some(theirs));
        feed.store.held() < theirs.reach && feed.lacking() > self.requests.awaited(log)
    }
}
