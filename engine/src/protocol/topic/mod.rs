//! Topics: Bimodal Multicast (Birman et al., 1999).
//!
//! A publisher multicasts its log once, and nothing is acknowledged. In rounds, every node gossips
//! a digest of what it holds to a few of the nodes that it knows, and those solicit what they lack.

mod beacon;
mod bursts;
mod config;
mod exchange;
mod feed;
mod feeds;
mod linger;
mod liveness;
mod loss;
mod marks;
mod overlay;
mod pacer;
mod peers;
mod publisher;
mod pushes;
mod recovery;
mod repairs;
mod requests;
mod rounds;
mod sender;
mod stamps;
mod store;
mod throttle;

use std::io;
use std::net::SocketAddr;
use std::sync::Arc;

use bursts::Fallback;
pub use config::{Start, TopicConfig, topic_check, topic_hash};
use feed::{Birth, Feed};
use feeds::{Feeds, Sighting};
use linger::Linger;
use liveness::Candidates;
use overlay::Overlay;
use publisher::{Publisher, offer_room};
use pushes::Pushes;
use repairs::Repairs;
use requests::Requests;
use rounds::Rounds;
use sender::{GossipQueue, Sender};
use stamps::Stamps;
use store::Store;
use vcast_ringbuf::ring;

use super::app::{AppPort, Domain, Inbox, Outbox, OwnLog, Shared};
use super::endpoint::Endpoint;
use super::link::{Datagram, Outlet};
use super::notice::Notice;
use super::report::Reason;
use super::role::Role;
use super::seeds::{SeedScan, Seeds};
use super::settings::Settings;
use super::status::{GroupStatus, State};
use super::time::Time;
use vcast_wire::chunk::{Chunk, Chunks};
use vcast_wire::gossip::{Announce, FRESH, Gossip, LogId, Mark};
use vcast_wire::ids::Position;
use vcast_wire::key::Keyring;

/// A datagram's header, and how it came.
#[derive(Clone, Copy)]
struct Arrival {
    multicast: bool,
    log: LogId,
    /// Whether its transmitter is that log's publisher.
    direct: bool,
    fresh: bool,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Phase {
    Running,
    Leaving,
    Done,
}

/// One node's part in one topic, as a publisher, a subscriber or both. It hands datagrams and timers to its parts.
pub struct Gossiper {
    endpoint: Endpoint,
    app: AppPort,
    config: TopicConfig,
    /// The second hash of the topic's name.
    check: u32,
    phase: Phase,
    /// Whether the node has a key. Without one, anyone can forge what a proof of liveness would show.
    sealed: bool,
    /// Whether delivery waits for the runtime to take the notices.
    held_up: bool,

    feeds: Feeds,
    candidates: Candidates,
    requests: Requests,

    publisher: Publisher,
    pushes: Pushes,
    repairs: Repairs,
    fallback: Fallback,
    linger: Linger,

    overlay: Overlay,
    rounds: Rounds,
    stamps: Stamps,
    outgoing: GossipQueue,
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
        let mut app = AppPort::new(&settings.group, Shared::new(domain, false));
        let mut endpoint = Endpoint::new(settings, keys, seed, &app);
        endpoint.link.set_hash(topic_hash(&app.group));
        let (settings, log) = (&endpoint.settings, log_of(endpoint.id.0));
        let capacity = config.capacity(settings);
        let (writer, [engine, application]) = ring(capacity, 0)?;
        let outbox = Outbox::new(app.shared.clone(), OwnLog { writer, life: app.life.clone() });
        let outbox = outbox.up_to(settings.ring_size / 2);
        let inbox = Inbox::new(app.shared.clone(), settings);
        let own = Feed::new(log, &settings.name, Birth::of(now, 0), Store::local(engine, capacity), Mark::default());
        let gossiper = Self {
            check: topic_check(&app.group),
            phase: Phase::Running,
            sealed,
            held_up: false,
            candidates: Candidates::default(),
            requests: Requests::new(settings.buffer),
            publisher: Publisher::new(config, settings),
            pushes: Pushes::default(),
            repairs: Repairs::new(config.repair_cap(settings)),
            fallback: Fallback::default(),
            linger: Linger::new(),
            feeds: Feeds::new(now, own, application, config, endpoint.random(), &mut app),
            overlay: Overlay::new(now, &mut endpoint),
            rounds: Rounds::new(now, domain, &mut endpoint),
            stamps: Stamps::new(log),
            outgoing: GossipQueue::default(),
            config,
            endpoint,
            app,
        };
        Ok((gossiper, outbox, inbox))
    }

    /// The nodes in its partial view.
    #[cfg(test)]
    pub fn view(&self) -> Vec<SocketAddr> {
        self.overlay.peers.contacts().map(|contact| contact.address).collect()
    }

    #[cfg(test)]
    pub fn round_number(&self) -> u32 {
        self.rounds.number
    }

    /// How far idle rounds are stretched. Answers cost a peer as much as its own rounds do, so its wish counts too.
    fn most_stretch(&self) -> u8 {
        self.overlay.peers.contacts().map(|peer| peer.stretch).fold(self.rounds.wanted_stretch(), u8::max)
    }

    fn choose_pushes(&mut self) {
        self.pushes.choose(&self.overlay.peers, self.endpoint.settings.multicast.is_some());
    }

    /// Whether nothing of `log` may be taken in before it has proved to be live.
    #[inline]
    fn needs_proof(&self, log: LogId) -> bool {
        self.sealed && self.config.start.is_some() && !self.feeds.knows(log)
    }

    /// The birth of an announced log, if the host's clock shows that it followed the subscription.
    /// No recording from before the subscription can show that.
    fn birth_since_subscription(&self, now: Time, announce: &Announce) -> Option<Birth> {
        let clock_at_zero = self.config.host_clock.filter(|_| announce.born != 0)?;
        let birth = Birth::dated(announce.born.get(), clock_at_zero);
        (self.feeds.subscribed()..=Birth::of(now, 0)).contains(&birth).then_some(birth)
    }

    fn on_announce(&mut self, now: Time, arrival: &Arrival, announce: &Announce, name: &[u8]) {
        let Some(([edge, end], name)) = announce.check(name) else {
            return self.app.shared.tally.malformed.add(1);
        };
        let (birth, reach) = (Birth::of(now, announce.age.get()), Position(announce.reach.get()));
        // The heartbeat of a log that ends within a frame shows nothing that could be delivered.
        let seen =
            Sighting { log: arrival.log, name, birth, edge, reach: if arrival.fresh { reach } else { end.position } };
        if self.needs_proof(arrival.log) {
            let Some(birth) = self.birth_since_subscription(now, announce) else {
                let has_news = arrival.fresh || birth >= self.feeds.subscribed();
                return self.candidates.withhold_announce(now, arrival, announce, name, has_news, &mut self.app);
            };
            self.admit(now, &Sighting { birth, ..seen });
        }
        if let Some(feed) = self.feeds.follow(&seen, &mut self.app) {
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
        let pace = (!arrival.fresh).then(|| self.rounds.pull_pace());
        let Some(feed) = self.feeds.other(arrival.log) else {
            return self.candidates.withhold_data(arrival, from, bytes);
        };
        let to = from + bytes.len();
        if arrival.fresh {
            feed.loss.arrive(now, from, bytes.len(), self.rounds.round_trip.reordering());
        } else {
            self.requests.on_repair(now, arrival.log, from, bytes.len());
        }
        if feed.store.insert(from, bytes) {
            feed.recovery.extend(feed.store.reach());
            self.rounds.note_news(now);
            if let Some(pace) = pace {
                return feed.recovery.repaired(now, pace);
            }
            if !self.pushes.forwards.is_empty() {
                feed.push_later(from, to.min(feed.store.reach()));
            }
        }
    }

    /// Whether a node that is leaving has nothing left to do.
    fn may_go(&self) -> bool {
        if self.phase != Phase::Leaving {
            return false;
        }
        // The flag is read first, because a commit lowers it after it has added to what is pending.
        let idle = !self.app.shared.claim.is_raised()
            && self.linger.is_unneeded(self.feeds.own().retains_nothing(), &self.overlay.peers, &self.rounds);
        (idle || self.linger.is_overdue()) && self.feeds.pending() == 0
    }
}

impl Role for Gossiper {
    fn show(&self, now: Time, GroupStatus { group, .. }: &mut GroupStatus) {
        (group.state, group.refusing, group.contacts) =
            (State::Topic, self.endpoint.link.refusing(now), self.overlay.peers.contacts().len());
        group.counters.insert("messages_sent".into(), self.feeds.own().next.count);
    }

    fn parts(&self) -> (&Endpoint, &AppPort) {
        (&self.endpoint, &self.app)
    }

    fn parts_mut(&mut self) -> (&mut Endpoint, &mut AppPort) {
        (&mut self.endpoint, &mut self.app)
    }

    fn set_seeds(&mut self, seeds: Seeds) {
        self.overlay.seeds = SeedScan::new(seeds);
        if self.overlay.peers.is_empty() {
            self.rounds.next = Time(0);
        }
    }

    fn receive(&mut self, now: Time, &address: &SocketAddr, multicast: bool, datagram: Datagram<'_>) -> bool {
        if self.is_done() {
            return false;
        }
        let Some((view, source, body)) = self.endpoint.open(now, address, multicast, datagram, &mut self.app) else {
            return false;
        };
        if view.number.0 & !FRESH != self.check {
            self.app.shared.tally.foreign.add(1);
            return false;
        }
        if multicast {
            self.overlay.beacons.hear_multicast();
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
                        for mark in marks.iter().filter_map(|mark| mark.get()) {
                            feed.note(mark);
                        }
                    }
                }
                Ok(Chunk::Gossip(bytes)) => match Gossip::decode(bytes) {
                    Some(message) => self.on_gossip(now, address, message),
                    None => self.app.shared.tally.malformed.add(1),
                },
                _ => self.app.shared.tally.malformed.add(1),
            }
        }
        data
    }

    fn on_address_changed(&mut self) {
        self.overlay.peers.set_own_address(self.endpoint.settings.address);
        self.overlay.seeds.restart();
        self.rounds.next = Time(0);
    }

    fn on_port_closed(&mut self, address: SocketAddr) {
        self.overlay.peers.remove(address);
        self.linger.forget(address);
        for feed in self.feeds.others() {
            feed.recovery.origin.take_if(|origin| *origin == address);
        }
        self.choose_pushes();
    }

    fn advance(&mut self, now: Time) {
        if self.is_done() {
            return;
        }
        // While the application is behind, runs grow longer instead of more numerous.
        self.held_up = !self.app.notices.is_empty() && !self.may_go();
        if !self.held_up {
            self.feeds.deliver(now, &mut self.app);
        }
        if self.may_go() {
            self.phase = Phase::Done;
            let lost = self.app.shared.claim.is_raised() || self.feeds.pending() > 0;
            if lost {
                self.app.record_loss(&Reason::OpenClaim);
            }
            let departure = self.app.depart(lost.then_some(Reason::OpenClaim));
            return self.app.notices.push(Notice::Left(Box::new(departure)));
        }
        if self.phase == Phase::Leaving {
            self.rounds.note_trouble(now);
        }
        if now >= self.rounds.next {
            self.start_round(now);
        }
        if now >= self.overlay.beacons.due {
            self.send_beacon(now);
        }
        if !self.candidates.is_empty() {
            self.seek_proof(now);
        }
        self.pull(now);
        offer_room(self.feeds.own_mut(), &mut self.app);
    }

    fn transmit(&mut self, now: Time, out: &mut dyn Outlet) -> bool {
        if self.is_done() {
            return false;
        }
        let was_begun = self.feeds.own().is_begun();
        let is_one_of_many = self.publisher.heartbeat.is_due(now) && self.most_stretch() > 1;
        let sender = &mut Sender {
            endpoint: &mut self.endpoint,
            app: &mut self.app,
            out,
            check: self.check,
            bursts_are_lost: self.fallback.is_needed(),
        };
        let has_published = self.publisher.publish(now, &mut self.feeds, &self.pushes, sender);
        if has_published {
            self.linger.note_wanted();
            self.rounds.note_news(now);
            if !was_begun {
                // The first digests start the proof that the new log is live.
                self.rounds.next = now;
            }
        } else if self.publisher.heartbeat.is_due(now) {
            self.publisher.send_heartbeat(now, self.feeds.own(), is_one_of_many, &self.pushes, sender);
        }
        offer_room(self.feeds.own_mut(), sender.app);
        // The answer to a solicitation says that its repairs have been sent, so it must follow them.
        self.repairs.send(&mut self.feeds, sender);
        self.fallback.send_probes(sender);
        self.outgoing.send(sender);
        has_published
    }

    fn deadline(&self, now: Time) -> Time {
        if self.is_done() {
            return Time::NEVER;
        }
        let owes = !(self.outgoing.is_empty() && self.repairs.is_empty())
            || self.fallback.owes_probes()
            || self.feeds.list.iter().any(|feed| !feed.unpushed.is_empty());
        if owes || self.may_go() || (self.held_up && self.app.notices.is_empty()) {
            return now;
        }
        let pulls = self.feeds.list.iter().map(|feed| feed.recovery.deadline());
        let timers = [
            self.overlay.beacons.due,
            self.publisher.deadline(self.feeds.pending()),
            self.requests.deadline(),
            self.candidates.deadline(),
        ];
        pulls.chain(timers).fold(self.rounds.next, Time::min)
    }

    fn leave(&mut self) {
        if self.phase == Phase::Running {
            self.phase = Phase::Leaving;
        }
    }

    fn is_done(&self) -> bool {
        self.phase == Phase::Done
    }
}
