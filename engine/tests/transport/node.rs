//! A transport, with the conveniences that its tests share.

use std::net::{IpAddr, SocketAddr, UdpSocket};
use std::os::fd::AsFd;
use std::time::{Duration, Instant};

use nix::sys::eventfd::EventFd;
use vcast::transport::{self, Arrival, Interface, Options, Transport, TransportError, TransportKind};

pub const PATIENCE: Duration = Duration::from_secs(10);

#[derive(Debug, PartialEq)]
pub enum Heard {
    Unicast(SocketAddr, Vec<u8>),
    Multicast(SocketAddr, Vec<u8>),
    Closed(SocketAddr),
}

pub struct Node {
    pub transport: Box<dyn Transport>,
    pub wake: EventFd,
    pub address: SocketAddr,
}

pub fn options(kind: TransportKind) -> Options {
    Options {
        kind,
        interface: Interface::find(None, false).unwrap(),
        multicast_port: 0,
        port: 0,
        port_required: false,
        ttl: 0,
        dscp: 46,
        socket_buffer: 1 << 20,
    }
}

impl Node {
    pub fn open(options: &Options) -> Result<Self, TransportError> {
        let wake = EventFd::new().unwrap();
        let transport = transport::open(options, wake.as_fd())?;
        let address = transport.info().local;
        Ok(Self { transport, wake, address })
    }

    /// Two nodes that share a multicast port and have joined a group, and its address.
    pub fn pair(kind: TransportKind) -> (Self, Self, SocketAddr) {
        let mut a = Self::open(&options(kind)).unwrap();
        let multicast_port = a.transport.info().multicast_port;
        let mut b = Self::open(&Options { multicast_port, ..options(kind) }).unwrap();
        let group = a.own_group();
        a.transport.join(group).unwrap();
        b.transport.join(group).unwrap();
        (a, b, (group, multicast_port).into())
    }

    /// A multicast address that no other test uses, though it may draw the same shared port.
    pub fn own_group(&self) -> IpAddr {
        let [high, low] = self.address.port().to_be_bytes();
        IpAddr::from([239, 254, high, low])
    }

    pub fn queue(&mut self, bytes: &[u8], segment: usize, to: &[SocketAddr]) {
        self.transport.buffer().unwrap()[..bytes.len()].copy_from_slice(bytes);
        self.transport.send(bytes.len(), segment, to, true);
    }

    pub fn say(&mut self, bytes: &[u8], to: SocketAddr) {
        self.queue(bytes, bytes.len(), &[to]);
        self.transport.flush().unwrap();
    }

    pub fn receive(&mut self) -> Vec<Heard> {
        let mut heard = Vec::new();
        let mut sink = |arrival: Arrival<'_>| match arrival {
            Arrival::PortClosed(address) => heard.push(Heard::Closed(address)),
            Arrival::Datagrams { from, multicast, bytes, segment } => {
                let kind = if multicast { Heard::Multicast } else { Heard::Unicast };
                heard.extend(bytes.chunks(segment).map(|bytes| kind(from, bytes.to_vec())));
            }
        };
        self.transport.receive(&mut sink).unwrap();
        heard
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

/// An address that answers "port unreachable", and the socket that keeps others from taking it:
/// a connected socket hears only its peer.
pub fn closed_port(ip: IpAddr) -> (SocketAddr, UdpSocket) {
    let socket = UdpSocket::bind((ip, 0)).unwrap();
    let address = socket.local_addr().unwrap();
    socket.connect(address).unwrap();
    (address, socket)
}
