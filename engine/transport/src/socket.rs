//! The transport on plain system calls, with one hot buffer each way.

use std::io;
use std::net::{IpAddr, SocketAddr};
use std::os::fd::BorrowedFd;
use std::time::Duration;

use super::endpoint::Endpoint;
use super::message::PAYLOAD_BYTES;
use super::{Arrival, BURST_BYTES, Info, Transport, TransportError};

pub(super) struct SocketTransport {
    endpoint: Endpoint,
    outgoing: Box<[u8]>,
    incoming: Box<[u8]>,
}

impl SocketTransport {
    pub(super) fn new(endpoint: Endpoint) -> Self {
        Self { endpoint, outgoing: vec![0; BURST_BYTES].into(), incoming: vec![0; PAYLOAD_BYTES].into() }
    }
}

impl Transport for SocketTransport {
    fn info(&self) -> &Info {
        &self.endpoint.info
    }

    fn join(&mut self, group: IpAddr) -> Result<(), TransportError> {
        self.endpoint.join(group)
    }

    fn leave(&mut self, group: IpAddr) {
        self.endpoint.leave(group);
    }

    fn stage(&mut self) -> Option<&mut [u8]> {
        Some(&mut self.outgoing)
    }

    fn is_full(&self) -> bool {
        !self.endpoint.send_queue.is_empty()
    }

    fn send(&mut self, len: usize, segment: usize, to: &[SocketAddr], local: bool) {
        if !self.endpoint.admit(len, segment, to, local) {
            return;
        }
        if self.endpoint.loop_differs(to, local) {
            self.endpoint.set_loop(local);
        }
        for &to in to {
            self.endpoint.send_now(&self.outgoing[..len], segment, to);
        }
    }

    fn flush(&mut self) -> io::Result<()> {
        self.endpoint.resume();
        Ok(())
    }

    fn receive(&mut self, sink: &mut dyn FnMut(Arrival<'_>)) -> io::Result<usize> {
        self.endpoint.receive_now(&mut self.incoming, sink)
    }

    fn wait(&mut self, timeout: Duration) -> io::Result<()> {
        self.endpoint.poll(timeout).map(drop)
    }

    fn fds(&self) -> Vec<BorrowedFd<'_>> {
        self.endpoint.fds()
    }

    fn send_errors(&self) -> u64 {
        self.endpoint.send_errors
    }

    fn take_send_failure(&mut self) -> Option<(SocketAddr, io::Error)> {
        self.endpoint.take_send_failure()
    }

    fn socket_drops(&mut self) -> u64 {
        self.endpoint.socket_drops()
    }
}
