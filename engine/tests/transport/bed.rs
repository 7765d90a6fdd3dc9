//! Where the conformance suite puts its nodes: on loopback or, for AF_XDP, each on its own host.

use std::net::{SocketAddr, UdpSocket};

use vcast_testnet::{INTERFACE, Network, Profile};
use vcast_transport::{Interface, Options, TransportError, TransportKind};

use crate::hosts::FORKS;
use crate::node::{Node, options};

pub struct Bed {
    pub kind: TransportKind,
    pub network: Option<Network>,
    pub ipv6: bool,
}

impl Bed {
    /// `None` if it is io_uring and this machine forbids that.
    pub fn loopback(kind: TransportKind) -> Option<Self> {
        match Node::open(&options(kind)) {
            Err(TransportError::Uring(error)) if matches!(error.raw_os_error(), Some(libc::EPERM | libc::ENOSYS)) => {
                let fallback = Node::open(&options(TransportKind::Auto)).unwrap();
                assert_eq!(fallback.transport.info().kind, TransportKind::Socket);
                eprintln!("skipped: {error}");
                None
            }
            _ => Some(Self { kind, network: None, ipv6: false }),
        }
    }

    pub fn shared() -> Self {
        Self { kind: TransportKind::Auto, network: None, ipv6: false }
    }

    pub fn shares_memory(&self) -> bool {
        self.kind == TransportKind::Auto
    }

    /// Two hosts that know each other's Ethernet address, so that even a first datagram is a raw frame.
    pub fn xdp() -> Self {
        let bed = Self::strangers();
        let (ipv4, ipv6) = (bed.hosts().ipv4(1), bed.hosts().ipv6(1));
        let no_icmp_limits = "echo 0 > /proc/sys/net/ipv4/icmp_ratemask\necho 0 > /proc/sys/net/ipv6/icmp/ratelimit";
        (0..2).for_each(|host| bed.shell(host, no_icmp_limits));
        bed.shell(0, &format!("ping -c1 {ipv4}\nping -c1 {ipv6}"));
        bed
    }

    /// Two hosts that have never spoken.
    pub fn strangers() -> Self {
        let _forking = FORKS.read();
        Self { kind: TransportKind::Xdp, network: Some(Network::privileged(2, Profile::Wire).unwrap()), ipv6: false }
    }

    pub fn hosts(&self) -> &Network {
        self.network.as_ref().unwrap()
    }

    pub fn shell(&self, host: usize, script: &str) {
        let _forking = FORKS.read();
        self.hosts().shell(host, script).unwrap();
    }

    /// Renames a host's device to `port0`, and moves its addresses and its old name to a bridge above it.
    pub fn put_on_a_bridge(&self, host: usize) {
        let (ipv4, ipv6, other) = (self.hosts().ipv4(host), self.hosts().ipv6(host), self.hosts().ipv4(1 - host));
        let script = format!(
            "ip link set eth0 down
            ip link set eth0 name port0
            ip address flush port0
            ip link add eth0 type bridge
            ip link set port0 master eth0 up
            ip address add {ipv4}/24 dev eth0
            ip address add {ipv6}/64 dev eth0 nodad
            ip link set eth0 up
            ping -c1 -w20 -i0.1 {other}"
        );
        self.shell(host, &script);
    }

    /// Runs `work` on a host, with the interface that its nodes use.
    pub fn on<T>(&self, host: usize, work: impl FnOnce(Interface) -> T) -> T {
        match &self.network {
            Some(network) => network.on(host, || work(Interface::find(Some(INTERFACE), self.ipv6).unwrap())),
            None => work(Interface::find(None, self.ipv6).unwrap()),
        }
    }

    pub fn open(&self, host: usize, adjust: impl FnOnce(&mut Options)) -> Result<Node, TransportError> {
        self.on(host, |interface| {
            let mut options = Options { ttl: u8::from(!interface.loopback), interface, ..options(self.kind) };
            adjust(&mut options);
            Node::open(&options)
        })
    }

    pub fn node(&self, host: usize) -> Node {
        self.open(host, |_| {}).unwrap()
    }

    /// Two nodes that share a multicast port and have joined a group, and its address.
    pub fn pair(&self) -> (Node, Node, SocketAddr) {
        let mut a = self.node(0);
        let group = SocketAddr::new(a.own_group(), a.transport.info().multicast_port);
        a.transport.join(group.ip()).unwrap();
        let mut b = self.listener(1, self.kind, group);
        if self.shares_memory() {
            a.meet(&mut b);
        }
        (a, b, group)
    }

    pub fn listener(&self, host: usize, kind: TransportKind, group: SocketAddr) -> Node {
        let mut node =
            self.open(host, |options| (options.kind, options.multicast_port) = (kind, group.port())).unwrap();
        node.transport.join(group.ip()).unwrap();
        node
    }

    /// An address that answers "port unreachable", and the socket that keeps others from taking it:
    /// a connected socket hears only its peer.
    pub fn closed_port(&self, host: usize) -> (SocketAddr, UdpSocket) {
        let socket = self.on(host, |interface| UdpSocket::bind((interface.address, 0)).unwrap());
        let address = socket.local_addr().unwrap();
        socket.connect(address).unwrap();
        (address, socket)
    }
}
