//! Anti-entropy: rounds, digests and solicitations, and finding peers to have them with.

use std::net::SocketAddr;

use super::feed::{Birth, Feed};
use super::feeds::Sighting;
use super::peers::choose;
use super::terms::round;
use super::{Gossiper, Phase};
use crate::protocol::time::Time;
use crate::wire::gossip::{Contact, Digest, Gossip, Holding, Solicitation};

const MOST_OUTGOING: usize = 512;
/// More holdings than this never fit a datagram.
const MOST_HOLDINGS: usize = 32;
/// A range takes at most this many bytes of a solicitation, and the rest of it at most two such.
const RANGE_LEN: usize = 13;
/// The most bytes asked for at once, however large the socket buffer.
const MOST_SOLICITED: usize = 512 << 10;
/// A subscriber forwards to those among this many of its peers that hear no multicast.
const FANOUT: usize = 4;
/// Rounds between greetings to a seed or a lost peer. A node with a full view greets seeds far more rarely.
const REVISIT: u32 = 10;
const RARELY: u32 = 32;

impl Gossiper {
    fn contact(&self) -> Contact {
        let subscribes = self.terms.start.is_some();
        let unheard = self.beacons.is_deaf() || self.feeds.list[1..].iter().any(|feed| feed.chase.is_unheard());
        Contact { address: self.cx.settings.address, subscribes, deaf: subscribes && unheard, age: 0 }
    }

    /// A full queue drops it, as the network might.
    fn post(&mut self, to: SocketAddr, bytes: Vec<u8>) {
        if self.outgoing.len() < MOST_OUTGOING {
            self.outgoing.push_back((to, bytes));
        }
    }

    /// In an audience that fits a view, the publisher reaches all, and nobody forwards.
    pub(super) fn choose_pushes(&mut self) {
        let (multicasts, [own, others]) = (self.cx.settings.multicast.is_some(), &mut self.pushes);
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
        self.next_round = now + round(&self.cx.settings);
        self.unwanted = self.unwanted.saturating_add(1);
        if let (0, Phase::Leaving(rounds)) = (self.pending(), &mut self.phase) {
            *rounds += 1;
        }
        self.repairs.next_round();
        self.beacons.next_round();
        self.feeds.next_round(now, &self.terms, &mut self.cx);

        let [oldest, other] = self.peers.next_round(&mut self.cx);
        let (number, lonely) = (self.repairs.round, self.peers.is_empty());
        let seed_period = if self.peers.is_full() { REVISIT * RARELY } else { REVISIT };
        let seeds = if lonely { 3 } else { usize::from(number.is_multiple_of(seed_period)) };
        let mut partners = self.choose_seeds(seeds);
        if number.is_multiple_of(REVISIT) {
            partners.extend(self.peers.next_lost());
        }
        // The swap that is started last is the one that gives up entries.
        partners.into_iter().chain(oldest).for_each(|peer| self.swap(now, peer));
        other.into_iter().for_each(|peer| self.ask(now, peer, Vec::new()));
        self.choose_pushes();
    }

    /// Up to `count` random seeds, and as many at further ports. A node that has just started tries all of those.
    fn choose_seeds(&mut self, count: usize) -> Vec<SocketAddr> {
        let me = self.cx.settings.address;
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

    fn ask(&mut self, now: Time, peer: SocketAddr, sample: Vec<Contact>) {
        let digest = self.digest(now, None, sample);
        self.post(peer, digest);
    }

    /// Asks for a digest between rounds, if bytes are overdue.
    pub(super) fn pull(&mut self, now: Time) {
        let (pace, mut due) = (self.pace(), None);
        for feed in self.feeds.others() {
            if feed.pulls(now, pace) {
                due = Some((feed.chase.last_resort(), feed.chase.origin));
            }
        }
        let Some((last_resort, origin)) = due else { return };
        // In an audience that fits a view, the publisher is one of few, and the likeliest to have them.
        let few = origin.filter(|_| !self.peers.is_full() && self.cx.random().is_multiple_of(2));
        let peer = last_resort.or(few).or_else(|| self.peers.any_subscriber(&mut self.cx)).or(origin);
        if let Some(peer) = peer.or_else(|| Some(choose(&mut self.cx, self.peers.contacts())?.address)) {
            self.ask(now, peer, Vec::new());
        }
    }

    /// As many holdings as fit in a datagram, in turn, after those that either side lacks bytes of.
    fn digest(&mut self, now: Time, asked: Option<&Digest>, sample: Vec<Contact>) -> Vec<u8> {
        let (from, limit) = (self.contact(), self.gossip_room());
        let mut feeds: Vec<_> = self.feeds.list.iter_mut().filter(|feed| feed.is_begun()).collect();
        let (count, theirs) = (feeds.len(), asked.map_or(&[][..], |digest| &digest.holdings));
        feeds.rotate_left(self.rotation % count.max(1));
        let is_wanted =
            |feed: &Feed| theirs.iter().any(|theirs| theirs.log == feed.id && theirs.held < theirs.newest.position);
        feeds.sort_by_cached_key(|feed| (!is_wanted(feed), !feed.is_chasing()));
        let holding = |feed: &mut Feed| {
            feed.expire(now, &self.terms);
            feed.holding(now)
        };
        let mut message = Gossip::Digest(Digest {
            from,
            round: self.repairs.round,
            asks: asked.is_none(),
            time: asked.map_or(now.0, |digest| digest.time),
            sample,
            holdings: feeds.into_iter().take(MOST_HOLDINGS).map(holding).collect(),
            partial: count > MOST_HOLDINGS,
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
                    self.rotation = self.cx.random() as usize;
                    return bytes;
                }
            }
        }
    }

    pub(super) fn send_beacon(&mut self, now: Time) {
        let period = round(&self.cx.settings);
        if let Some(last) = self.beacons.send(now, &mut self.cx, period) {
            self.peers.adopt(&mut self.cx, last);
        }
        let me = self.contact();
        let contacts = [me].into_iter().chain(self.peers.sample(&mut self.cx, 3, me.address)).collect();
        if let Some(all) = self.cx.settings.multicast {
            self.post(all, Gossip::Beacon(contacts).encode());
        }
    }

    pub(super) fn on_gossip(&mut self, now: Time, address: SocketAddr, message: Gossip) {
        match message {
            Gossip::Beacon(contacts) => self.on_beacon(now, &contacts),
            Gossip::Digest(digest) => self.on_digest(now, address, &digest),
            Gossip::Solicit(wanted) => {
                let Some(rank) = self.feeds.list.iter().position(|feed| feed.id == wanted.log) else { return };
                // If every node multicast repairs, their number would grow with the audience.
                let multicast = self.cx.settings.multicast.filter(|_| rank == 0);
                if rank == 0 {
                    self.unwanted = 0;
                }
                self.repairs.request(address, &wanted, &self.feeds.list[rank].store, multicast);
            }
        }
        self.choose_pushes();
    }

    fn on_beacon(&mut self, now: Time, contacts: &[Contact]) {
        let Some((&from, others)) = contacts.split_first() else { return };
        let (period, lonely) = (round(&self.cx.settings), self.peers.is_empty());
        let answer_within = others.is_empty().then(|| if self.peers.is_full() { period } else { period / 32 });
        self.beacons.hear(now, &mut self.cx, from, period, answer_within);
        self.peers.hear(from);
        self.peers.merge(others, &[]);
        if lonely && let Some(peer) = choose(&mut self.cx, self.peers.contacts().copied()) {
            self.swap(now, peer.address);
        }
    }

    fn on_digest(&mut self, now: Time, address: SocketAddr, digest: &Digest) {
        let peer = digest.from.address;
        self.peers.hear(digest.from);
        if digest.asks {
            let swaps = !digest.sample.is_empty();
            let given = if swaps { self.peers.accept(&mut self.cx, peer, &digest.sample) } else { Vec::new() };
            let answer = self.digest(now, Some(digest), given);
            self.post(address, answer);
        } else {
            self.peers.complete(peer, &digest.sample);
            // One peer that was asleep must not slow the asking of the others.
            let sample = (now - Time(digest.time)).min(4 * self.round_trip).min(round(&self.cx.settings));
            self.round_trip = ((7 * self.round_trip + sample) / 8).max(std::time::Duration::from_micros(10));
        }
        digest.holdings.iter().for_each(|holding| self.on_holding(now, address, digest.round, holding));
        if !digest.partial && digest.from.subscribes {
            let absent = |feed: &&mut Feed| digest.holdings.iter().all(|holding| holding.log != feed.id);
            self.feeds.others().iter_mut().filter(absent).for_each(|feed| feed.weigh(None));
        }
    }

    fn on_holding(&mut self, now: Time, address: SocketAddr, round: u32, theirs: &Holding) {
        let (log, edge, pace) = (theirs.log, theirs.newest, self.pace());
        let limits = (self.gossip_room() / RANGE_LEN - 2, (self.cx.settings.buffer / 4).min(MOST_SOLICITED));
        let seen = Sighting { log, name: &theirs.name, birth: Birth::of(now, theirs.age), edge, reach: edge.position };
        let Some(feed) = self.feeds.follow(&seen, &self.terms, &mut self.cx) else { return };
        feed.weigh(Some(theirs));
        let ranges = feed.solicit(now, theirs, limits, pace);
        if !ranges.is_empty() {
            self.cx.shared.tally.ranges_requested.add(ranges.len());
            self.post(address, Gossip::Solicit(Solicitation { round, log, ranges }).encode());
        }
    }
}
