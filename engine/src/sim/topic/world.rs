//! Nodes of one topic, their applications, and a lossy network between them.

use std::collections::BTreeMap;
use std::net::{Ipv4Addr, SocketAddr};
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use rand_chacha::ChaCha8Rng;
use rand_chacha::rand_core::{RngCore, SeedableRng};
use zerocopy::FromBytes;

use super::judge::{self, Account, Judge, Violation};
use super::port::Port;
use crate::protocol::Role;
use crate::protocol::app::{Domain, Inbox, Next, Outbox};
use crate::protocol::link::{Outlet, Route};
use crate::protocol::time::Time;
use crate::protocol::topic::Gossiper;
use crate::{Config, Keyring, Messages, NodeInfo, Order, Start, TransportKind};
use vcast_transport::BURST_BYTES;
use vcast_wire::gossip::FRESH;
use vcast_wire::header::Header;

pub const TOPIC: &str = "feed";
const FIRST_ADDRESS: u32 = 0x0a00_0001;

pub fn address(node: usize) -> SocketAddr {
    (Ipv4Addr::from_bits(FIRST_ADDRESS + node as u32), 1).into()
}

pub fn name(node: usize) -> String {
    format!("n{node}")
}

/// Whether it is part of a first dissemination.
pub fn is_fresh(datagram: &[u8]) -> bool {
    Header::ref_from_prefix(datagram).is_ok_and(|(header, _)| header.view.get() & FRESH != 0)
}

/// Datagrams on their way to one address.
#[derive(Clone)]
pub struct Flight {
    pub from: usize,
    pub to: SocketAddr,
    pub datagrams: Vec<Vec<u8>>,
}

impl Flight {
    /// Each datagram that gets through `port`, alone, with the time at which it does.
    fn through(&self, port: &mut Port, now: Time) -> Vec<(Time, Self)> {
        let single = |datagram: &Vec<u8>| Self { from: self.from, to: self.to, datagrams: vec![datagram.clone()] };
        self.datagrams
            .iter()
            .filter_map(|datagram| Some((port.cross(now, datagram.len())?, single(datagram))))
            .collect()
    }
}

enum Event {
    Wake(usize),
    Arrive(Flight),
    /// The flight has crossed the slow link to this node.
    Crossed(usize, Flight),
}

/// Collects what one node transmits.
pub struct Wire {
    from: usize,
    buffer: Vec<u8>,
    pub flights: Vec<Flight>,
}

impl Wire {
    pub fn new(from: usize) -> Self {
        Self { from, buffer: vec![0; BURST_BYTES], flights: Vec::new() }
    }
}

impl Outlet for Wire {
    fn buffer(&mut self) -> Option<&mut [u8]> {
        Some(&mut self.buffer)
    }

    fn send(&mut self, len: usize, segment: usize, route: Route<'_>) {
        let datagrams = || self.buffer[..len].chunks(segment).map(<[u8]>::to_vec).collect();
        self.flights.extend(route.to.iter().map(|&to| Flight { from: self.from, to, datagrams: datagrams() }));
    }
}

pub struct Node {
    pub gossiper: Gossiper,
    outbox: Outbox,
    pub inbox: Inbox,
    judge: Judge,
    wake: Time,
    pub sent: u64,
    /// A node that is down runs nothing and receives nothing.
    pub up: bool,
    /// Whether its application reads.
    pub reads: bool,
    pub hears_multicast: bool,
    pub hears_unicast: bool,
    /// Only nodes on one side reach each other.
    pub side: u8,
    /// The datagrams and bytes that it sent and received, other than of a first dissemination.
    pub overhead: (u64, u64),
    /// All the bytes that it sent.
    pub transmitted: u64,
    /// Slow links from it and to it.
    pub uplink: Option<Port>,
    pub downlink: Option<Port>,
}

pub struct World {
    pub now: Time,
    pub nodes: Vec<Node>,
    /// For nodes that are added from now on.
    pub config: Config,
    pub keys: Option<Keyring>,
    /// The chance of losing a datagram on the way to each receiver, and at its sender, for all.
    pub loss: f64,
    pub loss_at_sender: f64,
    /// How many other topics each node that is added from now on has open.
    pub other_topics: usize,
    /// If set, those nodes are seats of one process instead.
    pub process: Option<Arc<Domain>>,
    pub latency: Duration,
    /// A flight takes longer by up to this share of the latency, which reorders flights.
    pub jitter: f64,
    /// All that the first node sends is sent just before from the address of the second.
    pub shadow: Option<(usize, usize)>,
    /// While set, everything that is transmitted is also kept here.
    pub record: Option<Vec<Flight>>,
    events: BTreeMap<(Time, u64), Event>,
    serial: u64,
    wire: Wire,
    rng: ChaCha8Rng,
}

impl World {
    pub fn new(seed: u64, loss: f64) -> Self {
        Self {
            now: Time(0),
            nodes: Vec::new(),
            config: Config { ring_size: 64 << 10, retention: 192 << 10, ..Config::default() },
            keys: None,
            loss,
            loss_at_sender: 0.0,
            latency: Duration::from_micros(100),
            other_topics: 0,
            process: None,
            jitter: 0.5,
            shadow: None,
            record: None,
            events: BTreeMap::new(),
            serial: 0,
            wire: Wire::new(0),
            rng: ChaCha8Rng::seed_from_u64(seed),
        }
    }

    /// Gives a key to the nodes that are added from now on.
    pub fn sealed(self) -> Self {
        Self { keys: Keyring::from_bytes(&[[7; 32]]).ok(), ..self }
    }

    pub fn below(&mut self, bound: usize) -> usize {
        (self.rng.next_u64() % bound as u64) as usize
    }

    pub fn chance(&mut self, chance: f64) -> bool {
        f64::from(self.rng.next_u32()) < chance * 2f64.powi(32)
    }

    /// Adds a node, which only publishes if it has no `start`. Without multicast, its seeds are the first two.
    pub fn add(&mut self, start: Option<Start>) -> Result<usize, Violation> {
        let (index, mut seed) = (self.nodes.len(), [0; 32]);
        self.rng.fill_bytes(&mut seed);
        let info = NodeInfo {
            name: name(index),
            interface: String::new(),
            address: address(index),
            local_address: address(index),
            transport: TransportKind::Socket,
            multicast: self.config.multicast,
            socket_buffer: self.config.socket_buffer,
            max_datagram: 1472,
        };
        let settings = crate::runtime::settings(&self.config, &info, TOPIC, Duration::ZERO);
        let config = crate::runtime::topic_config(&self.config, start);
        let domain = self.process.clone().unwrap_or_default();
        domain.topics.fetch_add(self.other_topics, Relaxed);
        let (mut gossiper, outbox, inbox) =
            Gossiper::new(self.now, (settings, config), &domain, self.keys.clone(), seed)
                .map_err(|error| Violation(format!("cannot map the rings of node {index}: {error}")))?;
        if !self.config.multicast {
            gossiper.set_seeds(vec![address(0), address(1)].into());
        }
        self.nodes.push(Node {
            gossiper,
            outbox,
            inbox,
            judge: Judge::default(),
            wake: Time::NEVER,
            sent: 0,
            up: true,
            reads: true,
            hears_multicast: self.config.multicast,
            hears_unicast: true,
            side: 0,
            overhead: (0, 0),
            transmitted: 0,
            uplink: None,
            downlink: None,
        });
        self.step(index).map(|()| index)
    }

    pub fn add_subscribers(&mut self, count: usize) -> Result<Vec<usize>, Violation> {
        (0..count).map(|_| self.add(Some(Start::Live))).collect()
    }

    pub fn account(&self, subscriber: usize, publisher: usize) -> Account {
        self.nodes[subscriber].judge.account(&name(publisher))
    }

    /// Sends a message of `len` bytes, at least 8, unless the node has no room.
    pub fn publish(&mut self, index: usize, len: usize) -> Result<bool, Violation> {
        let node = &mut self.nodes[index];
        let draft = node.outbox.claim(Order::Fifo, len).and_then(|slot| node.outbox.draft(slot));
        let sent = draft.map(|mut draft| {
            judge::write(&name(index), node.sent + 1, &mut draft.body);
            node.sent = draft.commit().sequence;
        });
        self.step(index).map(|()| sent.is_ok())
    }

    fn schedule(&mut self, at: Time, event: Event) {
        self.serial += 1;
        self.events.insert((at, self.serial), event);
    }

    /// Runs a node's engine and its application until both have nothing to do.
    pub fn step(&mut self, index: usize) -> Result<(), Violation> {
        let (node, now) = (&mut self.nodes[index], self.now);
        if !node.up {
            return Ok(());
        }
        self.wire.from = index;
        for turns in 0.. {
            node.gossiper.advance(now);
            node.gossiper.transmit(now, &mut self.wire);
            let busy = node.gossiper.has_notices();
            std::iter::from_fn(|| node.gossiper.pop_notice()).for_each(|notice| node.inbox.accept(notice));
            node.read().map_err(|Violation(what)| Violation(format!("at node {index}, {what}")))?;
            if !busy && node.gossiper.deadline(now) > now {
                break;
            }
            if turns > 1000 {
                return Err(Violation(format!("node {index} never rests")));
            }
        }
        let deadline = node.gossiper.deadline(now);
        if deadline < node.wake || node.wake <= now {
            node.wake = deadline;
            self.schedule(deadline, Event::Wake(index));
        }
        std::mem::take(&mut self.wire.flights).into_iter().for_each(|flight| self.launch(flight));
        Ok(())
    }

    pub fn launch(&mut self, mut flight: Flight) {
        if let Some(record) = &mut self.record {
            record.push(flight.clone());
        }
        if let Some(sender) = self.nodes.get_mut(flight.from) {
            flight.datagrams.iter().for_each(|datagram| sender.count(datagram));
            sender.transmitted += flight.datagrams.iter().map(|datagram| datagram.len() as u64).sum::<u64>();
        }
        flight.datagrams.retain(|_| !self.chance(self.loss_at_sender));
        if let Some((_, from)) = self.shadow.filter(|&(node, _)| node == flight.from) {
            self.schedule(self.now, Event::Arrive(Flight { from, ..flight.clone() }));
        }
        match self.nodes.get_mut(flight.from).and_then(|sender| sender.uplink.as_mut()) {
            Some(port) => {
                for (at, single) in flight.through(port, self.now) {
                    self.schedule(at + self.latency, Event::Arrive(single));
                }
            }
            None => {
                let jitter = self.latency.mul_f64(self.jitter) * self.below(32) as u32 / 32;
                self.schedule(self.now + self.latency + jitter, Event::Arrive(flight));
            }
        }
    }

    fn arrive(&mut self, flight: &Flight) -> Result<(), Violation> {
        let (multicast, side) =
            (flight.to.ip().is_multicast(), self.nodes.get(flight.from).map_or(0, |node| node.side));
        let receivers = match flight.to {
            _ if multicast => 0..self.nodes.len(),
            SocketAddr::V4(to) => {
                let index = to.ip().to_bits().wrapping_sub(FIRST_ADDRESS) as usize;
                index..self.nodes.len().min(index + 1)
            }
            SocketAddr::V6(_) => 0..0,
        };
        for index in receivers {
            let node = &self.nodes[index];
            let hears = if multicast { node.hears_multicast } else { node.hears_unicast };
            if index == flight.from || !node.up || node.side != side || !hears {
                continue;
            }
            match &mut self.nodes[index].downlink {
                Some(port) => {
                    for (at, single) in flight.through(port, self.now) {
                        self.schedule(at, Event::Crossed(index, single));
                    }
                }
                None => self.hand_over(index, flight)?,
            }
        }
        Ok(())
    }

    fn hand_over(&mut self, index: usize, flight: &Flight) -> Result<(), Violation> {
        let (multicast, mut copy) = (flight.to.ip().is_multicast(), Vec::new());
        for datagram in &flight.datagrams {
            if !self.chance(self.loss) {
                copy.clone_from(datagram);
                self.nodes[index].count(datagram);
                self.nodes[index].gossiper.receive(self.now, address(flight.from), multicast, &mut copy);
            }
        }
        self.step(index)
    }

    pub fn run(&mut self, span: Duration) -> Result<(), Violation> {
        let end = self.now + span;
        while let Some(entry) = self.events.first_entry().filter(|entry| entry.key().0 <= end) {
            self.now = entry.key().0;
            match entry.remove() {
                Event::Wake(index) if self.nodes[index].wake == self.now => self.step(index)?,
                Event::Wake(_) => {}
                Event::Arrive(flight) => self.arrive(&flight)?,
                Event::Crossed(index, flight) => self.hand_over(index, &flight)?,
            }
        }
        self.now = end;
        Ok(())
    }
}

impl Node {
    fn count(&mut self, datagram: &[u8]) {
        if !is_fresh(datagram) {
            self.overhead = (self.overhead.0 + 1, self.overhead.1 + datagram.len() as u64);
        }
    }

    fn read(&mut self) -> Result<(), Violation> {
        while self.reads
            && let Some(next) = self.inbox.next()
        {
            match next {
                Next::Messages => {
                    let run = self.inbox.messages().ok_or_else(|| Violation("a run cannot be read".to_owned()))?;
                    Messages::new(run)
                        .try_for_each(|message| self.judge.message(message.sender().name(), message.bytes()))?;
                }
                Next::Gap(gap) => self.judge.gap(&gap)?,
                _ => {}
            }
        }
        Ok(())
    }
}
