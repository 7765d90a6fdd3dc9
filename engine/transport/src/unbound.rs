//! The transport of a node that has closed its sockets, and could not open new ones yet. All that it sends is lost.

use std::io;
use std::net::{IpAddr, SocketAddr};
use std::os::fd::BorrowedFd;
use std::time::Duration;

use super::{Arrival, BURST_BYTES, Info, Transport, TransportError};

/// Nothing can wake this transport, so its sleeps are short.
const LONGEST_WAIT: Duration = Duration::from_millis(10);

/// Stands in for a transport while the node has no address to bind.
pub struct Unbound {
    info: Info,
    outgoing: Box<[u8]>,
    send_errors: u64,
}

impl Unbound {
    /// `info` is that of the transport that it replaces.
    pub fn new(info: Info) -> Self {
        Self { info, outgoing: vec![0; BURST_BYTES].into(), send_errors: 0 }
    }
}

impl Transport for Unbound {
    fn info(&self) -> &Info {
        &self.info
    }

    fn join(&mut self, _: IpAddr) -> Result<(), TransportError> {
        Ok(())
    }

    fn leave(&mut self, _: IpAddr) {}

    fn stage(&mut self) -> Option<&mut [u8]> {
        Some(&mut self.outgoing)
    }

    fn is_full(&self) -> bool {
        false
    }

    fn send(&mut self, _: usize, _: usize, to: &[SocketAddr], _: bool) {
        self.send_errors += to.len() as u64;
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }

    fn receive(&mut self, _: &mut dyn FnMut(Arrival<'_>)) -> io::Result<usize> {
        Ok(0)
    }

    fn wait(&mut self, timeout: Duration) -> io::Result<()> {
        std::thread::sleep(timeout.min(LONGEST_WAIT));
        Ok(())
    }

    fn fds(&self) -> Vec<BorrowedFd<'_>> {
        Vec::new()
    }

    fn send_errors(&self) -> u64 {
        self.send_errors
    }

    fn take_send_failure(&mut self) -> Option<(SocketAddr, io::Error)> {
        None
    }

    fn socket_drops(&mut self) -> u64 {
        0
    }
}
