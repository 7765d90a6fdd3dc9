//! Topics: Bimodal Multicast (Birman et al., 1999).
//!
//! A publisher multicasts its log once, and nothing is acknowledged. In rounds, every node gossips
//! a digest of what it holds to a few of the nodes that it knows, and those solicit what they lack.

mod beacon;
mod config;
mod feed;
mod feeds;
mod fetch;
mod gossip;
mod liveness;
mod loss;
mod marks;
mod pacer;
mod peers;
mod recovery;
mod repairs;
mod requests;
mod rounds;
mod store;
mod throttle;
mod transmit;

use std::collections::VecDeque;
use std::io;
use std::net::SocketAddr;
use std::sync::Arc;
use std::sync::atomic::Ordering::Acquire;
use std::time::Duration;

use beacon::Beacons;
use config::round;
pub use config::{Start, TopicConfig, topic_check, topic_hash};
use feed::{Birth, Feed};
use feeds::{Feeds, Sighting};
use liveness::Candidates;
use pacer::Pacer;
use peers::Peers;
use repairs::Repairs;
use requests::Requests;
use rounds::{RoundTrip, Rounds};
use store::Store;
use throttle::Throttle;
use vcast_ringbuf::ring;

use super::app::AppPort;
use super::app::{Domain, Inbox, Outbox, OwnLog, Shared};
use super::context::Context;
use super::endpoint::Endpoint;
use super::link::Outlet;
use super::membership::identity::Identity;
use super::notice::Notice;
use super::report::Reason;
use super::role::Role;
use super::seeds::{SeedScan, Seeds};
use super::settings::Settings;
use super::status::{GroupStatus, State};
use super::time::{Pace, Retry, Time};
use crate::Keyring;
use vcast_wire::chunk::{Chunk, Chunks};
use vcast_wire::gossip::{Announce, FRESH, Gossip, LogId, Mark};
use vcast_wire::ids::Position;

/// A publisher that leaves stays until it has been asked for nothing for this many rounds and three
/// round trips, and at most this many rounds.
const LINGER: (u32, u32) = (5, 50);

/// A datagram's header, and how it came.
#[derive(Clone, Copy)]
struct Arrival {
    multicast: bool,
    log: LogId,
    /// Whether its transmitter is that log's publisher.
    direct: bool,
    fresh: bool,
}

enum Phase {
    Running,
    /// With the rounds since all was published.
    Leaving(u32),
    Done,
}

/// One node's part in one topic, as a publisher, a subscriber or both.
pub struct Gossiper {
    cx: Context,
    config: TopicConfig,
    check: u32,
    phase: Phase,
    /// Whether the node has a key. Without one, anyone can forge what a proof of liveness would show.
    sealed: bool,
    feeds: Feeds,
    candidates: Candidates,
    peers: Peers,
    seeds: SeedScan,
    beacons: Beacons,
    repairs: Repairs,
    requests: Requests,
    throttle: Throttle,
    pacer: Pacer,
    /// Gossip that is yet to be sent.
    outgoing: VecDeque<(SocketAddr, Vec<u8>)>,
    /// The peers to which this node pushes its own log, and those of others.
    pushes: [Vec<SocketAddr>; 2],
    rounds: Rounds,
    heartbeat: Retry,
    round_trip: RoundTrip,
    /// The time in the latest stamp.
    stamped: Time,
    /// Rounds since this node's own log was last published or solicited.
    unwanted: u32,
    /// Where the list of holdings in the next digest starts.
    rotation: usize,
    /// Whether delivery waits for the runtime to take the notices.
    held_up: bool,
}

fn log_of(incarnation: [u8; 16]) -> LogId {
    LogId(u128::from_le_bytes(incarnation) as u64)
}

impl Gossiper {
    /// Also returns the application's two sides of the topic.
    pub fn new(
        now: Time,
        (settings, config): (Settings, TopicConfig),
        domain: &Arc<Domain>,
        keys: Option<Keyring>,
        seed: [u8; 32],
    ) -> io::Result<(Self, Outbox, Inbox)> {
        let sealed = keys.is_some();
        let app = AppPort::new(&settings.group, Shared::new(domain, false));
        let identity = Identity::of_outsider(&settings, false, false);
        let mut cx = Context::new(Endpoint::new(settings, keys, seed), app, identity);
        cx.endpoint.link.set_hash(topic_hash(&cx.endpoint.settings.group));
        let capacity = config.capacity(&cx.endpoint.settings);
        let (writer, [engine, application]) = ring(capacity, 0)?;
        let outbox = Outbox::new(cx.app.shared.clone(), OwnLog { writer, life: cx.app.life.clone() });
        let (outbox, inbox) = (
            outbox.up_to(cx.endpoint.settings.ring_size / 2),
            Inbox::new(cx.app.shared.clone(), &cx.endpoint.settings),
        );
        let store = Store::local(engine, capacity);
        let own =
            Feed::new(log_of(cx.endpoint.id.0), &cx.endpoint.settings.name, Birth::of(now, 0), store, Mark::default());
        let gossiper = Self {
            check: topic_check(&cx.endpoint.settings.group),
            phase: Phase::Running,
            feeds: Feeds::new(now, own, application, &config, &mut cx),
            sealed,
            candidates: Candidates::default(),
            peers: Peers::new(cx.endpoint.settings.address),
            seeds: SeedScan::default(),
            beacons: Beacons::new(now, &mut cx),
            repairs: Repairs::new(config.repair_cap(&cx.endpoint.settings)),
            requests: Requests::new(cx.endpoint.settings.buffer),
            throttle: Throttle::new(config.rate),
            pacer: Pacer::new(config.rate, capacity),
            outgoing: VecDeque::new(),
            pushes: Default::default(),
            rounds: Rounds::new(now, round(&cx.endpoint.settings), domain, &mut cx),
            heartbeat: Retry::IDLE,
            round_trip: RoundTrip::default(),
            stamped: Time(0),
            unwanted: u32::MAX,
            rotation: 0,
            held_up: false,
            config,
            cx,
        };
        Ok((gossiper, outbox, inbox))
    }

    /// The nodes in its partial view.
    #[cfg(test)]
    pub fn view(&self) -> Vec<SocketAddr> {
        self.peers.contacts().map(|contact| contact.address).collect()
    }

    #[cfg(test)]
    pub fn round_number(&self) -> u32 {
        self.rounds.number
    }

    /// The pace at which a node that lacks bytes asks for digests.
    fn pace(&self) -> Pace {
        let first = (2 * self.round_trip.usual() + Duration::from_micros(500)).min(self.rounds.length);
        Pace { first, longest: self.cx.endpoint.settings.tick() }
    }

    fn on_announce(&mut self, now: Time, arrival: &Arrival, announce: &Announce, name: &[u8]) {
        let Some(([edge, end], name)) = announce.check(name) else {
            return self.cx.app.shared.tally.malformed.add(1);
        };
        if self.needs_proof(arrival.log) {
            return self.candidates.withhold_announce(now, arrival, announce, name);
        }
        let (birth, reach) = (Birth::of(now, announce.age.get()), Position(announce.reach.get()));
        // The heartbeat of a log that ends within a frame shows nothing that could be delivered.
        let seen =
            Sighting { log: arrival.log, name, birth, edge, reach: if arrival.fresh { reach } else { end.position } };
        if let Some(feed) = self.feeds.follow(&seen, &self.config, &mut self.cx) {
            feed.note(edge);
            feed.note(end);
            feed.recovery.extend(reach);
            feed.recovery.heard_multicast |= arrival.multicast;
            if arrival.direct {
                feed.recovery.origin = Some(announce.transmitter.get());
            }
        }
    }

    #[inline]
    fn on_data(&mut self, now: Time, arrival: &Arrival, from: Position, bytes: &[u8]) {
        let pace = (!arrival.fresh).then(|| self.pace());
        let Some(feed) = self.feeds.other(arrival.log) else {
            return self.candidates.withhold_data(arrival, from, bytes);
        };
        let to = from + bytes.len();
        if arrival.fresh {
            feed.loss.arrive(now, from, bytes.len(), self.round_trip.reordering());
        } else {
            self.requests.on_repair(now, arrival.log, from, bytes.len());
        }
        if feed.store.insert(from, bytes) {
            feed.recovery.extend(feed.store.reach());
            self.rounds.note_news(now);
            if let Some(pace) = pace {
                return feed.recovery.repaired(now, pace);
            }
            if !self.pushes[1].is_empty() {
                feed.push_later(from, to.min(feed.store.reach()));
            }
        }
    }

    /// Keeps room in the ring for what the application sends, at the cost of the oldest that is retained.
    fn offer_room(&mut self) {
        let store = &mut self.feeds.own().store;
        let (committed, wants) = (store.committed(), Position(self.cx.app.life.wants.load(Acquire)));
        store.make_room(wants.max(committed + store.capacity() / 16));
        self.cx.app.offer_room(store.floor().min(store.consumed()) + store.capacity(), committed);
    }

    /// The bytes that the application has sent and that are not published yet.
    fn pending(&self) -> usize {
        let store = &self.feeds.list[0].store;
        store.committed() - store.held()
    }

    /// Whether a node that is leaving has nothing left to do.
    fn may_go(&self) -> bool {
        let Phase::Leaving(rounds) = self.phase else { return false };
        // A node that knows no peer waits one round trip of the longest path, to hear of any.
        let round_trips = if self.peers.is_empty() { 1 } else { 3 };
        let linger = LINGER.0 + self.rounds.count_in(round_trips * self.round_trip.longest());
        // The flag is read first, because a commit lowers it after it has added to what is pending.
        let idle = !self.cx.app.shared.claim.is_raised() && self.unwanted > linger;
        (idle || rounds > LINGER.1) && self.pending() == 0
    }
}

impl Role for Gossiper {
    fn show(&self, now: Time, GroupStatus { group, .. }: &mut GroupStatus) {
        (group.state, group.refusing, group.contacts) =
            (State::Topic, self.cx.endpoint.refusing(now), self.peers.contacts().len());
        group.counters.extend(self.feeds.list.first().map(|own| ("messages_sent".into(), own.next.count)));
    }

    fn parts(&self) -> (&Endpoint, &AppPort) {
        (&self.cx.endpoint, &self.cx.app)
    }

    fn parts_mut(&mut self) -> (&mut Endpoint, &mut AppPort) {
        (&mut self.cx.endpoint, &mut self.cx.app)
    }

    fn set_seeds(&mut self, seeds: Seeds) {
        self.seeds = SeedScan::new(seeds);
        if self.peers.is_empty() {
            self.rounds.next = Time(0);
        }
    }

    fn receive(&mut self, now: Time, address: SocketAddr, multicast: bool, datagram: &mut [u8]) -> bool {
        let opened = (!matches!(self.phase, Phase::Done))
            .then(|| self.cx.endpoint.open(now, address, multicast, datagram, &mut self.cx.app));
        let Some((view, source, body)) = opened.flatten() else { return false };
        if view.number.0 & !FRESH != self.check {
            self.cx.app.shared.tally.foreign.add(1);
            return false;
        }
        if multicast {
            self.beacons.hear_multicast();
        }
        let (log, fresh) = (LogId(view.lineage.0), view.number.0 & FRESH != 0);
        let (arrival, mut data) = (Arrival { multicast, log, direct: log == log_of(source.sender.0), fresh }, false);
        for chunk in Chunks(body) {
            match chunk {
                Ok(Chunk::Data { from, bytes, .. }) => {
                    data = true;
                    self.on_data(now, &arrival, from, bytes);
                }
                Ok(Chunk::Announce(announce, name)) => self.on_announce(now, &arrival, announce, name),
                Ok(Chunk::Marks(marks)) => {
                    if let Some(feed) = self.feeds.other(log) {
                        marks.iter().filter_map(|mark| mark.get()).for_each(|mark| feed.note(mark));
                    }
                }
                Ok(Chunk::Gossip(bytes)) => match Gossip::decode(bytes) {
                    Some(message) => self.on_gossip(now, address, message),
                    None => self.cx.app.shared.tally.malformed.add(1),
                },
                _ => self.cx.app.shared.tally.malformed.add(1),
            }
        }
        data
    }

    fn on_address_changed(&mut self) {
        self.peers.set_own_address(self.cx.endpoint.settings.address);
        self.seeds.restart();
        self.rounds.next = Time(0);
    }

    fn on_port_closed(&mut self, address: SocketAddr) {
        self.peers.remove(address);
        self.feeds.others().iter_mut().for_each(|feed| _ = feed.recovery.origin.take_if(|origin| *origin == address));
        self.choose_pushes();
    }

    fn advance(&mut self, now: Time) {
        if matches!(self.phase, Phase::Done) {
            return;
        }
        // While the application is behind, runs grow longer instead of more numerous.
        self.held_up = !self.cx.app.notices.is_empty() && !self.may_go();
        if !self.held_up {
            self.feeds.deliver(now, &self.config, &mut self.cx);
        }
        if self.may_go() {
            self.phase = Phase::Done;
            let lost = self.cx.app.shared.claim.is_raised() || self.pending() > 0;
            if lost {
                self.cx.app.record_loss(&Reason::OpenClaim);
            }
            let departure = self.cx.app.depart(lost.then_some(Reason::OpenClaim));
            return self.cx.app.notices.push(Notice::Left(Box::new(departure)));
        }
        if matches!(self.phase, Phase::Leaving(_)) {
            self.rounds.note_trouble(now);
        }
        if now >= self.rounds.next {
            self.start_round(now);
        }
        if now >= self.beacons.due {
            self.send_beacon(now);
        }
        if !self.candidates.is_empty() {
            self.seek_proof(now);
        }
        self.pull(now);
        self.offer_room();
    }

    fn transmit(&mut self, now: Time, out: &mut dyn Outlet) -> bool {
        let published = self.feeds.own().store.held();
        if !matches!(self.phase, Phase::Done) {
            self.publish(now, out);
            self.offer_room();
            // The answer to a solicitation says that its repairs have been sent, so it must follow them.
            self.send_repairs(out);
            self.send_gossip(out);
        }
        self.feeds.own().store.held() > published
    }

    fn deadline(&self, now: Time) -> Time {
        let owes = !(self.outgoing.is_empty() && self.repairs.queue.is_empty())
            || self.feeds.list.iter().any(|feed| !feed.unpushed.is_empty());
        match self.phase {
            Phase::Done => Time::NEVER,
            _ if owes || self.may_go() || (self.held_up && self.cx.app.notices.is_empty()) => now,
            _ => {
                let ready = Some(self.pending()).filter(|&bytes| bytes > 0).map(|bytes| self.throttle.ready_at(bytes));
                let pulls = self.feeds.list.iter().map(|feed| feed.recovery.deadline());
                let timers =
                    [self.beacons.due, self.heartbeat.at, self.requests.deadline(), self.candidates.deadline()];
                pulls.chain(ready).chain(timers).fold(self.rounds.next, Time::min)
            }
        }
    }

    fn leave(&mut self) {
        if matches!(self.phase, Phase::Running) {
            self.phase = Phase::Leaving(0);
        }
    }

    fn is_done(&self) -> bool {
        matches!(self.phase, Phase::Done)
    }
}
