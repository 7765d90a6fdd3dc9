//! What only shows between hosts: confinement, multicast loop, IPv6 multicast and the MTU.

use std::net::SocketAddr;
use std::sync::RwLock;

use vcast_testnet::{Network, Profile, sandboxed};
use vcast_transport::{Interface, Options, TransportKind};

use crate::node::{Heard, Node, options};

/// A forked child holds copies of every test's sockets, and so their ports, until it executes.
pub static FORKS: RwLock<()> = RwLock::new(());

const PORT: u16 = 7000;

struct Lab<'a> {
    network: &'a Network,
    kind: TransportKind,
    subnet: &'a str,
    group: SocketAddr,
}

impl Lab<'_> {
    /// Runs a test on each transport, with IPv4, global IPv6 and link-local addresses.
    fn each(test: impl Fn(&Lab<'_>)) {
        let _forking = FORKS.read();
        sandboxed(|| {
            let network = &Network::new(2, Profile::Wire).unwrap();
            for kind in [TransportKind::Socket, TransportKind::Uring] {
                for (subnet, group) in
                    [("10.77.0.0/24", "239.255.0.1"), ("fd77::/64", "ff15::1"), ("fe80::/64", "ff12::1")]
                {
                    eprintln!("{kind} in {subnet}");
                    let group = SocketAddr::new(group.parse().unwrap(), PORT);
                    test(&Lab { network, kind, subnet, group });
                }
            }
        });
    }

    fn open(&self, host: usize, interface: Option<&str>) -> Node {
        self.network.on(host, || {
            let interface = Interface::find(interface, self.group.is_ipv6()).unwrap();
            let options = Options { interface, multicast_port: PORT, ttl: 1, ..options(self.kind) };
            let mut node = Node::open(&options).unwrap();
            node.transport.join(self.group.ip()).unwrap();
            node
        })
    }

    fn node(&self, host: usize) -> Node {
        self.open(host, Some(self.subnet))
    }
}

#[test]
#[ignore = "needs user namespaces, ip and ethtool"]
fn multicast_loops_only_on_request() {
    Lab::each(|lab| {
        let (mut a, mut neighbour, mut b) = (lab.node(0), lab.node(0), lab.node(1));
        for local in [false, true, false] {
            a.transport.buffer().unwrap()[..3].fill(local.into());
            a.transport.send(3, 1, &[lab.group], local);
        }
        a.transport.flush().unwrap();
        let from = a.address;
        let heard = |byte| Heard::Multicast(from, vec![byte]);
        assert_eq!(b.hear(9), [0, 0, 0, 1, 1, 1, 0, 0, 0].map(heard));
        assert_eq!(neighbour.hear(3), [1; 3].map(heard));
        assert_eq!(a.receive(), []);
    });
}

#[test]
#[ignore = "needs user namespaces, ip and ethtool"]
fn a_loopback_node_neither_hears_nor_reaches_outside() {
    Lab::each(|lab| {
        let (mut inside, mut a, mut b) = (lab.open(0, None), lab.node(0), lab.node(1));
        inside.say(b"leak", lab.group);
        inside.say(b"leak", b.address);
        b.say(b"stray", (a.address.ip(), PORT).into());
        b.say(b"stray", (a.address.ip(), inside.address.port()).into());
        b.say(b"hello", lab.group);
        assert_eq!(a.hear(1), [Heard::Multicast(b.address, b"hello".to_vec())]);
        assert_eq!(inside.receive(), []);
        assert!(b.receive().iter().all(|heard| matches!(heard, Heard::Closed(..))));
    });
}

#[test]
#[ignore = "needs user namespaces, ip and ethtool"]
fn nothing_is_fragmented() {
    Lab::each(|lab| {
        let (mut a, mut b) = (lab.node(0), lab.node(1));
        let most = a.transport.info().max_datagram;
        a.say(&vec![1; most + 1], b.address);
        a.queue(&vec![1; 2 * most + 2], most + 1, &[lab.group]);
        a.say(&vec![2; most], b.address);
        assert_eq!(b.hear(1), [Heard::Unicast(a.address, vec![2; most])]);
        assert_eq!(a.receive(), []);
        assert_eq!(a.transport.send_errors(), 2);
        assert!(a.transport.info().gso);
    });
}

#[test]
#[ignore = "needs user namespaces, ip and ethtool"]
fn another_host_reports_a_closed_port() {
    Lab::each(|lab| {
        let (mut a, b) = (lab.node(0), lab.node(1));
        let closed = b.address;
        drop(b);
        a.say(b"x", closed);
        assert_eq!(a.hear(1), [Heard::Closed(closed, b"x".to_vec())]);
    });
}
