//! A transport, with the conveniences that its tests share.

use std::net::{IpAddr, SocketAddr};
use std::os::fd::AsFd;
use std::time::{Duration, Instant};

use nix::sys::eventfd::EventFd;
use vcast_transport::{Arrival, Credentials, Interface, Options, Proof, Transport, TransportError, TransportKind};

pub const PATIENCE: Duration = Duration::from_secs(10);

#[derive(Debug, PartialEq)]
pub enum Heard {
    Unicast(SocketAddr, Vec<u8>),
    Multicast(SocketAddr, Vec<u8>),
    Private(SocketAddr, Vec<u8>),
    Closed(SocketAddr, Vec<u8>),
    Gone(SocketAddr),
}

pub struct Node {
    pub transport: Box<dyn Transport>,
    pub wake: EventFd,
    pub address: SocketAddr,
    /// Whether its multicast is for its own host too.
    pub local: bool,
}

pub fn options(kind: TransportKind) -> Options {
    Options {
        kind,
        interface: Interface::find(None, false).unwrap(),
        multicast_port: 0,
        port: 0,
        port_required: false,
        port_patience: Duration::from_secs(1),
        ttl: 0,
        dscp: 46,
        socket_buffer: 1 << 20,
    }
}

/// Stands in for a key.
pub struct Password(pub u8);

impl Credentials for Password {
    fn prove(&self, challenge: &[u8]) -> Proof {
        let mut proof = [self.0; 32];
        for (index, byte) in challenge.iter().enumerate() {
            proof[index % 32] = proof[index % 32].rotate_left(1) ^ byte;
        }
        proof
    }

    fn verify(&self, challenge: &[u8], proof: &Proof) -> bool {
        *proof == self.prove(challenge)
    }
}

impl Node {
    /// `Auto` shares memory, as it does in a node.
    pub fn open(options: &Options) -> Result<Self, TransportError> {
        let wake = EventFd::new().unwrap();
        let transport = match options.kind {
            TransportKind::Auto => vcast_transport::open_shared(options, wake.as_fd(), Box::new(Password(0)))?,
            _ => vcast_transport::open(options, wake.as_fd())?,
        };
        let address = transport.info().local;
        Ok(Self { transport, wake, address, local: options.interface.loopback })
    }

    /// A multicast address that no other test uses, though it may draw the same shared port.
    pub fn own_group(&self) -> IpAddr {
        let [high, low] = self.address.port().to_be_bytes();
        match self.address {
            SocketAddr::V4(_) => [239, 254, high, low].into(),
            SocketAddr::V6(_) => [0xff15, 0, 0, 0, 0, 0, 0xfe, self.address.port()].into(),
        }
    }

    pub fn queue(&mut self, bytes: &[u8], segment: usize, to: &[SocketAddr]) {
        self.transport.buffer().unwrap()[..bytes.len()].copy_from_slice(bytes);
        self.transport.send(bytes.len(), segment, to, self.local);
    }

    pub fn say(&mut self, bytes: &[u8], to: SocketAddr) {
        self.queue(bytes, bytes.len(), &[to]);
        self.transport.flush().unwrap();
    }

    pub fn receive(&mut self) -> Vec<Heard> {
        let mut heard = Vec::new();
        let mut sink = |arrival: Arrival<'_>| match arrival {
            Arrival::PortClosed { to, quote } => heard.push(Heard::Closed(to, quote.to_vec())),
            Arrival::PeerClosed(address) => heard.push(Heard::Gone(address)),
            Arrival::Datagrams { from, multicast, bytes, segment } => {
                let kind = if multicast { Heard::Multicast } else { Heard::Unicast };
                heard.extend(bytes.chunks(segment).map(|bytes| kind(from, bytes.to_vec())));
            }
            Arrival::Private { from, bytes, segment, .. } => {
                heard.extend(bytes.chunks(segment).map(|bytes| Heard::Private(from, bytes.to_vec())));
            }
        };
        self.transport.receive(&mut sink).unwrap();
        self.transport.arm();
        heard
    }

    pub fn shares_with(&self, other: &Self) -> bool {
        self.transport.sharing().is_some_and(|sharing| sharing.peers.contains(&other.address))
    }

    /// Has two nodes come to share memory.
    pub fn meet(&mut self, other: &mut Self) {
        let start = Instant::now();
        self.say(b"hello", other.address);
        other.hear(1);
        while !(self.shares_with(other) && other.shares_with(self)) {
            assert_eq!([self.receive(), other.receive()], [[], []]);
            assert!(start.elapsed() < PATIENCE, "the nodes did not meet");
        }
    }

    pub fn hear(&mut self, count: usize) -> Vec<Heard> {
        let start = Instant::now();
        let mut heard = self.receive();
        while heard.len() < count {
            self.transport.wait(PATIENCE).unwrap();
            assert!(start.elapsed() < PATIENCE, "heard {} of {count}", heard.len());
            heard.extend(self.receive());
        }
        heard
    }

    pub fn time_wait(&mut self, timeout: Duration) -> Duration {
        let start = Instant::now();
        self.transport.wait(timeout).unwrap();
        start.elapsed()
    }
}
