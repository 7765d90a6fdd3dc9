//! The transport of a simulated engine.

use std::io;
use std::net::SocketAddr;
use std::rc::Rc;

use super::Host;
use super::network::{Arrival, Datagram, Network};
use crate::protocol::cycle::{self, Transport};
use crate::protocol::link::{self, Outlet, Route};
use crate::protocol::time::Time;

/// The most bytes in one burst, as with the real transports.
pub const BURST_BYTES: usize = 65_000;

/// A host's socket, for the length of one cycle.
pub struct Socket<'a> {
    pub now: Time,
    pub network: &'a mut Network,
    /// Holds the burst that is being written, or the datagram that is being read.
    pub buffer: &'a mut [u8],
    pub host: Host,
    pub address: SocketAddr,
    /// The multicast addresses that it hears.
    pub groups: &'a mut Vec<SocketAddr>,
    /// How many more bursts it takes.
    pub bursts_left: usize,
    /// The bytes that can wait to be received. It drops the rest.
    pub receive_buffer: usize,
}

impl Socket<'_> {
    fn emit(&mut self, len: usize, segment: usize, route: Route<'_>, as_burst: bool) {
        self.bursts_left = self.bursts_left.saturating_sub(1);
        for &to in route.to {
            let datagram = |bytes| Datagram { from: self.address, to, bytes: Rc::from(bytes) };
            self.network.send(self.now, self.buffer[..len].chunks(segment).map(datagram), as_burst);
        }
    }
}

impl Outlet for Socket<'_> {
    fn buffer(&mut self) -> Option<&mut [u8]> {
        (self.bursts_left > 0).then_some(self.buffer)
    }

    fn buffer_for_rest(&mut self) -> Option<&mut [u8]> {
        Some(self.buffer)
    }

    fn is_full(&self) -> bool {
        self.bursts_left == 0
    }

    fn send(&mut self, len: usize, segment: usize, route: Route<'_>) {
        self.emit(len, segment, route, len > segment);
    }

    fn send_singly(&mut self, len: usize, segment: usize, route: Route<'_>) {
        self.emit(len, segment, route, false);
    }
}

impl Transport for Socket<'_> {
    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }

    fn receive(&mut self, mut sink: impl FnMut(cycle::Arrival<'_>)) -> io::Result<bool> {
        let (mut any, mut room) = (false, self.receive_buffer);
        while let Some(arrival) = self.network.take(self.now, self.host) {
            match arrival {
                Arrival::PortClosed { to, quote } => sink(cycle::Arrival::PortClosed { to, quote: &quote }),
                Arrival::Datagram(Datagram { from, to, bytes }) => {
                    let multicast = to.ip().is_multicast();
                    if bytes.len() > room || (multicast && !self.groups.contains(&to)) {
                        continue;
                    }
                    room -= bytes.len();
                    let copy = &mut self.buffer[..bytes.len()];
                    copy.copy_from_slice(&bytes);
                    sink(cycle::Arrival::Datagram { from: &from, multicast, datagram: link::Datagram::Sealed(copy) });
                }
            }
            any = true;
        }
        Ok(any)
    }

    fn leave(&mut self, group: SocketAddr) {
        self.groups.retain(|&other| other != group);
    }
}
