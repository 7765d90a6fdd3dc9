//! The addresses at which to look for other nodes, as the `peers` setting gives them.

use std::net::{IpAddr, SocketAddr};

/// The unicast port that a node tries first. It takes the lowest that is free from here on.
pub const DEFAULT_PORT: u16 = 27401;
/// How many ports, from [`DEFAULT_PORT`] on, a peer without a port stands for.
pub const PEER_PORTS: u16 = 8;

/// How many searches in a row try every port, at the start.
const SWEEPS: u8 = 2;

/// What a node knows of its `peers`.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Seeds {
    /// The peers that were given with a port.
    pub addresses: Vec<SocketAddr>,
    /// The peers that were given without one. Each stands for [`PEER_PORTS`] ports.
    pub hosts: Vec<IpAddr>,
    /// Whether the first look-up of every name has ended.
    pub complete: bool,
}

impl From<Vec<SocketAddr>> for Seeds {
    fn from(addresses: Vec<SocketAddr>) -> Self {
        Self { addresses, hosts: Vec::new(), complete: true }
    }
}

/// Chooses which seeds to greet next.
///
/// Most of a host's further ports are closed, and a host sends only about one ICMP error a second.
/// Those errors also reveal crashes, so after the first sweeps the further ports take turns.
#[derive(Default)]
pub struct SeedScan {
    seeds: Seeds,
    sweeps_left: u8,
    turn: u16,
}

impl SeedScan {
    pub fn new(seeds: Seeds) -> Self {
        Self { seeds, sweeps_left: SWEEPS, turn: 0 }
    }

    /// Makes the next searches try every port again.
    pub fn restart(&mut self) {
        self.sweeps_left = SWEEPS;
    }

    pub fn is_complete(&self) -> bool {
        self.seeds.complete
    }

    /// Whether the node has no `peers`.
    pub fn is_empty(&self) -> bool {
        self.seeds.complete && self.seeds.addresses.is_empty() && self.seeds.hosts.is_empty()
    }

    /// The addresses that were given, and the first port of each host.
    pub fn usual(&self) -> Vec<SocketAddr> {
        self.seeds.addresses.iter().copied().chain(self.at_port(DEFAULT_PORT)).collect()
    }

    /// The further port of each host whose turn it is.
    pub fn next_further(&mut self) -> Vec<SocketAddr> {
        self.turn = self.turn % (PEER_PORTS - 1) + 1;
        self.at_port(DEFAULT_PORT + self.turn).collect()
    }

    /// Every further port of each host, for as long as a sweep is left.
    pub fn sweep(&mut self) -> Option<Vec<SocketAddr>> {
        self.sweeps_left = self.sweeps_left.checked_sub(1)?;
        Some((1..PEER_PORTS).flat_map(|offset| self.at_port(DEFAULT_PORT + offset)).collect())
    }

    /// Where a process that knows nobody yet should look now.
    pub fn search(&mut self) -> Vec<SocketAddr> {
        let further = self.sweep().unwrap_or_else(|| self.next_further());
        [self.usual(), further].concat()
    }

    fn at_port(&self, port: u16) -> impl Iterator<Item = SocketAddr> {
        self.seeds.hosts.iter().map(move |&host| SocketAddr::new(host, port))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn further_ports_are_swept_at_first_and_then_take_turns() {
        let (given, host) = (SocketAddr::from(([192, 0, 2, 1], 9)), IpAddr::from([192, 0, 2, 2]));
        let mut scan = SeedScan::new(Seeds { addresses: vec![given], hosts: vec![host], complete: true });
        let mut ports = || scan.search().iter().map(SocketAddr::port).collect::<Vec<_>>();
        for _ in 0..SWEEPS {
            assert_eq!(ports(), [9, 27401, 27402, 27403, 27404, 27405, 27406, 27407, 27408]);
        }
        for further in (27402..=27408).chain([27402]) {
            assert_eq!(ports(), [9, 27401, further]);
        }
    }
}
