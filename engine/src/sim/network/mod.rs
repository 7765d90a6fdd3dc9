//! The network between the hosts, and its faults.

mod datagram;
mod port;

use std::collections::BTreeSet;
use std::net::{IpAddr, Ipv4Addr, SocketAddr};
use std::time::Duration;

use fastrand::Rng;

pub use self::datagram::Datagram;
pub use self::port::{Arrival, Bottleneck, Port, Traffic};
use super::{Draw, Host, TICK};
use crate::protocol::time::Time;
use vcast_wire::header::HEADER_LEN;

/// The multicast address of every simulated group and topic.
pub const GROUP: SocketAddr = SocketAddr::new(IpAddr::V4(Ipv4Addr::new(239, 0, 0, 1)), 7000);
const FIRST_ADDRESS: u32 = Ipv4Addr::new(10, 0, 0, 0).to_bits();

pub fn address(host: Host, port: u16) -> SocketAddr {
    (Ipv4Addr::from_bits(FIRST_ADDRESS + host as u32), port).into()
}

/// The host that would have `address`. The network need not have such a host.
fn host_of(address: SocketAddr) -> Host {
    match address.ip() {
        IpAddr::V4(ip) => ip.to_bits().wrapping_sub(FIRST_ADDRESS) as Host,
        IpAddr::V6(_) => Host::MAX,
    }
}

/// What may happen to any datagram.
#[derive(Clone, Copy, Debug, Default)]
pub struct Noise {
    pub latency: Duration,
    /// Each datagram takes up to this much longer to each receiver, which reorders datagrams.
    pub jitter: Duration,
    /// Each burst takes up to this much longer to all receivers, which reorders bursts.
    pub burst_jitter: Duration,
    /// The chance that a datagram is lost on the way to one receiver.
    pub loss: f64,
    /// The chance that a datagram is lost for all receivers.
    pub loss_at_sender: f64,
    pub duplication: f64,
    /// The chance of a delay of up to several failure time-outs.
    pub straggling: f64,
}

/// Says whether to drop a datagram on its way from one host to another.
pub type Filter = Box<dyn FnMut(Host, Host, &Datagram) -> bool>;

/// A changed copy of a datagram, which takes the place of the original.
pub struct Tampered {
    pub datagram: Datagram,
    /// The hosts that get the original all the same.
    pub spared: Vec<Host>,
}

/// Sees each datagram as it is sent, and may change it.
pub type Tamperer = Box<dyn FnMut(&Datagram) -> Option<Tampered>>;

/// How one datagram travels, to all its receivers.
#[derive(Clone, Copy)]
struct Transit {
    /// When it has left its sender.
    start: Time,
    latency: Duration,
    in_burst: bool,
}

pub struct Network {
    pub noise: Noise,
    pub ports: Vec<Port>,
    /// Nothing passes from the first host to the second.
    pub cuts: BTreeSet<(Host, Host)>,
    pub filter: Option<Filter>,
    pub tamperer: Option<Tamperer>,
    /// The host whose port a forger keeps reporting as closed.
    pub forged_closed: Option<Host>,
    /// A forger at this address repeats all that this host sends, and its copy arrives first.
    pub shadow: Option<(Host, SocketAddr)>,
    /// While this is set, every datagram that is sent is also kept here.
    pub recording: Option<Vec<Datagram>>,
    /// Picks the datagrams that count in [`Port::metered`].
    pub meter: fn(&Datagram) -> bool,
    /// The hosts whose next arrival has come forward.
    pub(super) woken: Vec<Host>,
    rng: Rng,
}

impl Network {
    pub fn new(rng: Rng) -> Self {
        Self {
            noise: Noise { latency: TICK / 50, ..Noise::default() },
            ports: Vec::new(),
            cuts: BTreeSet::new(),
            filter: None,
            tamperer: None,
            forged_closed: None,
            shadow: None,
            recording: None,
            meter: |_| false,
            woken: Vec::new(),
            rng,
        }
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
        (self.filter, self.forged_closed, self.shadow) = (None, None, None);
        for port in &mut self.ports {
            (port.blocks_multicast, port.blocks_unicast, port.side) = (false, false, 0);
        }
    }

    /// Sends datagrams that leave together. `as_burst` says that the network sees them as one large packet.
    pub fn send(&mut self, now: Time, datagrams: impl IntoIterator<Item = Datagram>, as_burst: bool) {
        let latency = self.noise.latency + self.rng.span(self.noise.burst_jitter);
        for datagram in datagrams {
            let from = host_of(datagram.from);
            self.observe(now, from, &datagram);
            self.forge_icmp(now, &datagram);
            if self.rng.chance(self.noise.loss_at_sender) {
                continue;
            }
            if let Some((_, forger)) = self.shadow.filter(|&(victim, _)| victim == from) {
                let transit = Transit { start: now, latency: Duration::ZERO, in_burst: false };
                self.spread(transit, &Datagram { from: forger, ..datagram.clone() });
            }
            let start = self.ports.get_mut(from).map_or(Some(now), |port| port.cross_uplink(now, datagram.bytes.len()));
            if let Some(start) = start {
                self.spread(Transit { start, latency, in_burst: as_burst }, &datagram);
            }
        }
    }

    /// Traces, records and counts a datagram that is sent.
    fn observe(&mut self, now: Time, from: Host, datagram: &Datagram) {
        if *super::TRACE >= 2
            && let text = datagram.describe(*super::TRACE >= 3)
            && !text.is_empty()
        {
            trace!(2, now, "    {from} > {}: {text}", datagram.to);
        }
        if let Some(recording) = &mut self.recording {
            recording.push(datagram.clone());
        }
        if let Some(port) = self.ports.get_mut(from) {
            port.sent.add(datagram);
            if (self.meter)(datagram) {
                port.metered.add(datagram);
            }
        }
    }

    /// Answers `datagram` with the best lie of a forger who hears all multicast, and can guess the header of unicast.
    fn forge_icmp(&mut self, now: Time, datagram: &Datagram) {
        if let Some(to) = self.forged_closed.and_then(|victim| self.ports[victim].listening) {
            let known = if datagram.to.ip().is_multicast() { datagram.bytes.len() } else { HEADER_LEN };
            let mut quote = datagram.bytes.to_vec();
            quote[known..].fill(0xff);
            let lie = Arrival::PortClosed { to, quote: quote.into() };
            self.schedule(now + self.noise.latency, host_of(datagram.from), lie);
        }
    }

    /// Carries `datagram` to each host that it is addressed to.
    fn spread(&mut self, transit: Transit, datagram: &Datagram) {
        let tampered = self.tamperer.as_mut().and_then(|tamper| tamper(datagram));
        let copy_for = |to: Host| match &tampered {
            Some(tampered) if !tampered.spared.contains(&to) => &tampered.datagram,
            _ => datagram,
        };
        let from = host_of(datagram.from);
        if datagram.to.ip().is_multicast() {
            for to in (0..self.ports.len()).filter(|&to| to != from) {
                if !self.ports[to].blocks_multicast && self.ports[to].listening.is_some() {
                    self.carry(transit, from, to, copy_for(to));
                }
            }
        } else if let to = host_of(datagram.to)
            && self.ports.get(to).is_some_and(|port| !port.blocks_unicast)
        {
            self.carry(transit, from, to, copy_for(to));
        }
    }

    fn loses(&mut self, from: Host, to: Host) -> bool {
        let side = |host: Host| self.ports.get(host).map_or(0, |port| port.side);
        side(from) != side(to) || self.cuts.contains(&(from, to)) || self.rng.chance(self.noise.loss)
    }

    fn carry(&mut self, transit: Transit, from: Host, to: Host, datagram: &Datagram) {
        let len = datagram.bytes.len();
        if self.loses(from, to)
            || self.ports[to].mtu.is_some_and(|mtu| len > mtu)
            || (transit.in_burst && self.ports[to].loses_bursts)
            || self.filter.as_mut().is_some_and(|drops| drops(from, to, datagram))
        {
            return;
        }
        let distance = |host: Host| self.ports.get(host).map_or(Duration::ZERO, |port| port.distance);
        let latency = transit.latency + distance(from) + distance(to);
        let port = &mut self.ports[to];
        if !datagram.to.ip().is_multicast() && port.listening != Some(datagram.to) {
            if port.sends_error() && !self.loses(to, from) {
                let error = Arrival::PortClosed { to: datagram.to, quote: datagram.bytes.clone() };
                self.schedule(transit.start + 2 * latency, from, error);
            }
            return;
        }
        if let Some(crossed) = port.cross_downlink(transit.start, len) {
            for _ in 0..=u8::from(self.rng.chance(self.noise.duplication)) {
                self.schedule(crossed + latency, to, Arrival::Datagram(datagram.clone()));
            }
        }
    }

    /// Has `arrival` reach `to` at `earliest`, or as much later as the noise makes it.
    fn schedule(&mut self, earliest: Time, to: Host, arrival: Arrival) {
        let Some(Port { arriving, .. }) = self.ports.get_mut(to) else { return };
        let spread = if self.rng.chance(self.noise.straggling) { 80 * TICK } else { self.noise.jitter };
        let at = earliest + self.rng.span(spread);
        let index = arriving.partition_point(|(other, _)| *other <= at);
        arriving.insert(index, (at, arrival));
        if index == 0 {
            self.woken.push(to);
        }
    }

    /// Hands `datagram` to `to`, whatever its address and the state of the links.
    pub fn inject(&mut self, now: Time, to: Host, datagram: &Datagram) {
        self.schedule(now + self.noise.latency, to, Arrival::Datagram(datagram.clone()));
    }

    /// Loses about half of what `host` has sent and is still on its way.
    pub fn lose_in_flight(&mut self, host: Host) {
        let is_from = |arrival: &Arrival| matches!(arrival, Arrival::Datagram(sent) if host_of(sent.from) == host);
        for port in &mut self.ports {
            let spared = self.rng.pick(&[0.0, 0.5, 1.0]);
            port.arriving.retain(|(_, arrival)| !is_from(arrival) || self.rng.chance(spared));
        }
    }

    /// Takes the next thing that has reached `host` by `now`.
    pub fn take(&mut self, now: Time, host: Host) -> Option<Arrival> {
        let port = &mut self.ports[host];
        if port.next_arrival() > now {
            return None;
        }
        let (_, arrival) = port.arriving.pop_front()?;
        if let Arrival::Datagram(datagram) = &arrival
            && (self.meter)(datagram)
        {
            port.metered.add(datagram);
        }
        Some(arrival)
    }
}
