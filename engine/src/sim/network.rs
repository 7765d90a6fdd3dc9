//! The network between the hosts, and its faults.

use std::collections::{BTreeSet, VecDeque};
use std::net::{IpAddr, Ipv4Addr, SocketAddr};
use std::rc::Rc;
use std::time::Duration;

use fastrand::Rng;
use zerocopy::FromBytes;

use super::{Draw, Host, TICK};
use crate::protocol::time::Time;
use vcast_wire::chunk::{Chunk, Chunks};
use vcast_wire::control::Control;
use vcast_wire::header::Header;
use vcast_wire::sealer::Sealer;

pub const GROUP: SocketAddr = SocketAddr::new(IpAddr::V4(Ipv4Addr::new(239, 0, 0, 1)), 7000);

pub fn address(host: Host, port: u16) -> SocketAddr {
    SocketAddr::from(([10, 0, 0, host as u8], port))
}

fn host_of(address: SocketAddr) -> Host {
    let IpAddr::V4(ip) = address.ip() else { unreachable!("every host has an IPv4 address") };
    ip.octets()[3].into()
}

/// What may happen to any datagram.
#[derive(Clone, Copy, Debug, Default)]
pub struct Noise {
    pub latency: Duration,
    /// Up to this much more, which reorders.
    pub jitter: Duration,
    pub loss: f64,
    pub duplication: f64,
    /// The chance of a delay of up to several failure time-outs.
    pub straggling: f64,
}

#[derive(Clone)]
pub struct Datagram {
    pub from: SocketAddr,
    pub to: SocketAddr,
    pub bytes: Rc<[u8]>,
}

impl Datagram {
    /// Whether it is unsealed, and any of its chunks passes `test`.
    pub fn has(&self, test: impl FnMut(Chunk<'_>) -> bool) -> bool {
        let mut bytes = self.bytes.to_vec();
        Sealer::new(None, [0; 16]).open(&mut bytes).is_ok_and(|(_, body)| Chunks(body).flatten().any(test))
    }

    pub fn is_on_a_channel(&self) -> bool {
        Header::ref_from_prefix(&self.bytes).is_ok_and(|(header, _)| header.view == 0 && header.lineage != 0)
    }

    /// Its control message, if that is small enough for one datagram.
    pub fn control(&self) -> Option<Control> {
        let mut message = None;
        self.has(|chunk| {
            if let Chunk::Control(_, bytes) = chunk {
                message = Control::decode(bytes);
            }
            message.is_some()
        });
        message
    }

    fn describe(&self, all: bool) -> String {
        let mut parts = Vec::new();
        self.has(|chunk| {
            parts.extend(match chunk {
                Chunk::Control(..) => self.control().map(|message| format!("{message:?}")),
                Chunk::Data { log, from, bytes } => all.then(|| format!("Data({} {}+{})", log.0, from.0, bytes.len())),
                _ => all.then(|| format!("{chunk:?}")),
            });
            false
        });
        parts.join(" ")
    }
}

pub enum Arrival {
    Datagram(Datagram),
    PortClosed { to: SocketAddr, quote: Rc<[u8]> },
}

/// A host's connection to the network.
#[derive(Default)]
pub struct Port {
    /// Where its process listens.
    pub listening: Option<SocketAddr>,
    /// Whether it answers datagrams for a closed port.
    pub reports_closed: bool,
    pub blocks_multicast: bool,
    pub blocks_unicast: bool,
    /// Larger datagrams vanish on the way here.
    pub mtu: Option<usize>,
    /// Datagrams that were sent as a burst of several vanish on the way here.
    pub loses_bursts: bool,
    /// Nanoseconds per byte, and the bytes that the queue before that link holds.
    pub bottleneck: Option<(u64, u64)>,
    busy_until: Time,
    /// Earliest first.
    arriving: VecDeque<(Time, Arrival)>,
}

impl Port {
    /// Puts `len` bytes through the bottleneck. Returns when they leave it, unless its queue is full.
    pub fn enqueue(&mut self, now: Time, len: usize) -> Option<Time> {
        let Some((per_byte, queue)) = self.bottleneck else {
            return Some(now);
        };
        if self.busy_until.0 > now.0 + per_byte * queue {
            return None;
        }
        self.busy_until = Time(self.busy_until.max(now).0 + per_byte * len as u64);
        Some(self.busy_until)
    }
}

/// Says whether to drop a datagram on its way from one host to another.
pub type Filter = Box<dyn FnMut(Host, Host, &Datagram) -> bool>;

pub struct Network {
    pub noise: Noise,
    pub ports: Vec<Port>,
    /// Nothing passes from the first host to the second.
    pub cuts: BTreeSet<(Host, Host)>,
    pub filter: Option<Filter>,
    /// The host whose port a forger keeps reporting as closed.
    pub forged_closed: Option<Host>,
    /// The hosts whose next arrival has come forward.
    pub woken: Vec<Host>,
    rng: Rng,
}

impl Network {
    pub fn new(hosts: usize, rng: Rng) -> Self {
        let noise = Noise { latency: TICK / 50, ..Noise::default() };
        let ports = (0..hosts).map(|_| Port::default()).collect();
        Self { noise, ports, cuts: BTreeSet::new(), filter: None, forged_closed: None, woken: Vec::new(), rng }
    }

    /// The links that lead out of `side`.
    pub fn links_from(&self, side: &[Host]) -> Vec<(Host, Host)> {
        let others = (0..self.ports.len()).filter(|host| !side.contains(host));
        others.flat_map(|to| side.iter().map(move |&from| (from, to))).collect()
    }

    /// Cuts `side` off, both ways.
    pub fn partition(&mut self, side: &[Host]) {
        self.cuts.extend(self.links_from(side).into_iter().flat_map(|(a, b)| [(a, b), (b, a)]));
    }

    /// Ends every fault but the noise and the narrow paths.
    pub fn heal(&mut self) {
        self.cuts.clear();
        self.filter = None;
        self.forged_closed = None;
        for port in &mut self.ports {
            (port.blocks_multicast, port.blocks_unicast) = (false, false);
        }
    }

    pub fn send(&mut self, now: Time, datagram: &Datagram, in_burst: bool) {
        let from = host_of(datagram.from);
        if *super::TRACE >= 2
            && let text = datagram.describe(*super::TRACE >= 3)
            && !text.is_empty()
        {
            trace!(2, now, "    {from} > {}: {text}", datagram.to);
        }
        self.forge_icmp(now, datagram);
        if datagram.to != GROUP {
            return self.carry(now, from, host_of(datagram.to), datagram, in_burst);
        }
        for to in (0..self.ports.len()).filter(|&to| to != from) {
            if !self.ports[to].blocks_multicast && self.ports[to].listening.is_some() {
                self.carry(now, from, to, datagram, in_burst);
            }
        }
    }

    /// Answers `datagram` with the best lie of a forger who hears all multicast, and can guess the header of unicast.
    fn forge_icmp(&mut self, now: Time, datagram: &Datagram) {
        if let Some(to) = self.forged_closed.and_then(|victim| self.ports[victim].listening) {
            let known = if datagram.to == GROUP { datagram.bytes.len() } else { size_of::<Header>() };
            let mut quote = datagram.bytes.to_vec();
            quote[known..].fill(0xff);
            self.schedule(now, host_of(datagram.from), Arrival::PortClosed { to, quote: quote.into() });
        }
    }

    fn loses(&mut self, from: Host, to: Host) -> bool {
        self.cuts.contains(&(from, to)) || self.rng.chance(self.noise.loss)
    }

    fn carry(&mut self, now: Time, from: Host, to: Host, datagram: &Datagram, in_burst: bool) {
        let len = datagram.bytes.len();
        if self.loses(from, to)
            || (self.ports[to].blocks_unicast && datagram.to != GROUP)
            || self.ports[to].mtu.is_some_and(|mtu| len > mtu)
            || (in_burst && self.ports[to].loses_bursts)
            || self.filter.as_mut().is_some_and(|drops| drops(from, to, datagram))
        {
            return;
        }
        let port = &mut self.ports[to];
        if datagram.to != GROUP && port.listening != Some(datagram.to) {
            if port.reports_closed && !self.loses(to, from) {
                let error = Arrival::PortClosed { to: datagram.to, quote: datagram.bytes.clone() };
                self.schedule(now + self.noise.latency, from, error);
            }
            return;
        }
        let Some(start) = port.enqueue(now, len) else {
            return;
        };
        for _ in 0..=u8::from(self.rng.chance(self.noise.duplication)) {
            self.schedule(start, to, Arrival::Datagram(datagram.clone()));
        }
    }

    fn schedule(&mut self, start: Time, to: Host, arrival: Arrival) {
        let spread = if self.rng.chance(self.noise.straggling) { 80 * TICK } else { self.noise.jitter };
        let (at, arriving) = (start + self.noise.latency + self.rng.span(spread), &mut self.ports[to].arriving);
        let index = arriving.partition_point(|(other, _)| *other <= at);
        arriving.insert(index, (at, arrival));
        if index == 0 {
            self.woken.push(to);
        }
    }

    /// Hands `datagram` to `to`, whatever its address and the state of the links.
    pub fn inject(&mut self, now: Time, to: Host, datagram: &Datagram) {
        self.schedule(now, to, Arrival::Datagram(datagram.clone()));
    }

    /// Loses about half of what `host` has sent and is still on its way.
    pub fn lose_in_flight(&mut self, host: Host) {
        let is_from = |arrival: &Arrival| matches!(arrival, Arrival::Datagram(sent) if host_of(sent.from) == host);
        for port in &mut self.ports {
            let spared = self.rng.pick(&[0.0, 0.5, 1.0]);
            port.arriving.retain(|(_, arrival)| !is_from(arrival) || self.rng.chance(spared));
        }
    }

    pub fn next_arrival(&self, host: Host) -> Time {
        self.ports[host].arriving.front().map_or(Time::NEVER, |(at, _)| *at)
    }

    pub fn take(&mut self, now: Time, host: Host) -> Option<Arrival> {
        (self.next_arrival(host) <= now).then(|| Some(self.ports[host].arriving.pop_front()?.1))?
    }
}
