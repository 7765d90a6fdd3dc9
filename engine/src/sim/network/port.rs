//! A host's connection to the network.

use std::collections::VecDeque;
use std::net::SocketAddr;
use std::rc::Rc;
use std::time::Duration;

use super::Datagram;
use crate::protocol::time::Time;

pub enum Arrival {
    Datagram(Datagram),
    PortClosed { to: SocketAddr, quote: Rc<[u8]> },
}

/// One direction of a slow link, with a queue that drops what does not fit.
#[derive(Clone, Copy)]
pub struct Bottleneck {
    bits_per_second: u64,
    /// The bytes that can wait.
    queue: u64,
    /// The bytes that the link adds to each datagram.
    framing: u64,
    busy_until: Time,
}

impl Bottleneck {
    /// A link that carries the headers of UDP, IP and Ethernet too.
    pub fn ethernet(bits_per_second: u64, queue: usize) -> Self {
        Self { bits_per_second, queue: queue as u64, framing: 42, busy_until: Time(0) }
    }

    /// A link that takes `nanos` for each byte of payload.
    pub fn per_byte(nanos: u64, queue: u64) -> Self {
        Self { bits_per_second: 8_000_000_000 / nanos, queue, framing: 0, busy_until: Time(0) }
    }

    fn time_for(&self, bytes: u64) -> Duration {
        Duration::from_nanos(8_000_000_000 * bytes / self.bits_per_second)
    }

    /// When a datagram of `len` bytes that comes now has crossed the link, unless it is dropped.
    fn cross(&mut self, now: Time, len: usize) -> Option<Time> {
        if self.busy_until - now > self.time_for(self.queue) {
            return None;
        }
        self.busy_until = self.busy_until.max(now) + self.time_for(len as u64 + self.framing);
        Some(self.busy_until)
    }
}

#[derive(Clone, Copy, Debug, Default)]
pub struct Traffic {
    pub datagrams: u64,
    pub bytes: u64,
}

impl Traffic {
    pub(super) fn add(&mut self, datagram: &Datagram) {
        self.datagrams += 1;
        self.bytes += datagram.bytes.len() as u64;
    }
}

#[derive(Default)]
pub struct Port {
    /// Where the host's process listens.
    pub listening: Option<SocketAddr>,
    /// Whether the host answers datagrams for a closed port.
    pub reports_closed: bool,
    /// How many more of those answers it sends, if they are limited.
    pub errors_left: Option<u32>,
    pub blocks_multicast: bool,
    pub blocks_unicast: bool,
    /// Only hosts on the same side reach each other. Unlike cuts, sides cost nothing in a large network.
    pub side: u8,
    /// Larger datagrams vanish on the way here.
    pub mtu: Option<usize>,
    /// Datagrams that were sent as a burst of several vanish on the way here.
    pub loses_bursts: bool,
    /// How much longer than others a datagram takes to the host, or from it.
    pub distance: Duration,
    /// A slow link from the host.
    pub uplink: Option<Bottleneck>,
    /// A slow link to the host.
    pub downlink: Option<Bottleneck>,
    /// All that the host has sent, with a multicast counted once.
    pub sent: Traffic,
    /// What the host has sent and received of the datagrams that [`Network::meter`](super::Network::meter) picks.
    pub metered: Traffic,
    /// Earliest first.
    pub(super) arriving: VecDeque<(Time, Arrival)>,
}

impl Port {
    /// Whether the host answers one more datagram for a closed port.
    pub(super) fn sends_error(&mut self) -> bool {
        let is_allowed = self.reports_closed && self.errors_left != Some(0);
        self.errors_left = self.errors_left.map(|left| left.saturating_sub(1));
        is_allowed
    }

    /// When `len` bytes have left the host, unless the queue of its uplink is full.
    pub(super) fn cross_uplink(&mut self, now: Time, len: usize) -> Option<Time> {
        self.uplink.as_mut().map_or(Some(now), |link| link.cross(now, len))
    }

    /// When `len` bytes have reached the host, unless the queue of its downlink is full.
    pub fn cross_downlink(&mut self, now: Time, len: usize) -> Option<Time> {
        self.downlink.as_mut().map_or(Some(now), |link| link.cross(now, len))
    }

    pub fn next_arrival(&self) -> Time {
        self.arriving.front().map_or(Time::NEVER, |(at, _)| *at)
    }
}
