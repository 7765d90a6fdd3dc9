//! The transport on io_uring: batched sends, and multishot receives into provided buffers.
//!
//! The ring defers its work, so a datagram stays in its socket until `receive` asks for it, and
//! `receive` hands over all that it took. The sockets alone therefore tell whether there is
//! anything to receive, which the ring's descriptor does not: deferred work wakes no poller.
//!
//! Only the thread that made the ring may enter it. Any other thread reaches the same sockets with plain system calls.

mod inbox;
mod outbox;
mod ring;

use std::io;
use std::net::{IpAddr, SocketAddr};
use std::os::fd::BorrowedFd;
use std::time::Duration;

pub(super) use ring::Ring;
use ring::{MULTICAST, UNICAST};

use super::endpoint::Endpoint;
use super::message::PAYLOAD_BYTES;
use super::{Arrival, Info, Transport, TransportError};

/// How often one `receive` may refill a socket's buffers.
const ROUNDS_PER_SOCKET: usize = 16;

pub(super) struct UringTransport {
    ring: Ring,
    endpoint: Endpoint,
    /// What other threads than the ring's receive into.
    incoming: Box<[u8]>,
}

impl UringTransport {
    pub(super) fn new(ring: Ring, endpoint: Endpoint) -> Self {
        Self { ring, endpoint, incoming: vec![0; PAYLOAD_BYTES].into() }
    }

    /// For callers that cannot report an error: the sends stay queued, so the next `flush` will.
    fn make_room(&mut self) {
        let _ = self.ring.flush(&mut self.endpoint);
    }

    /// Hands over an inbox, and refills it for as long as its request ended early.
    fn drain(&mut self, index: usize, sink: &mut dyn FnMut(Arrival<'_>)) -> io::Result<usize> {
        let mut arrivals = 0;
        for _ in 1..ROUNDS_PER_SOCKET {
            if self.ring.memory.inboxes[index].is_armed() {
                break;
            }
            arrivals += self.deliver(index, sink);
            self.ring.exchange(&mut self.endpoint, &[index])?;
        }
        Ok(arrivals)
    }

    /// Hands over the inboxes up to `last`, so that multicast never falls behind unicast.
    fn deliver(&mut self, last: usize, sink: &mut dyn FnMut(Arrival<'_>)) -> usize {
        (MULTICAST..=last).map(|index| self.ring.memory.inboxes[index].deliver(index == MULTICAST, sink)).sum()
    }
}

impl Transport for UringTransport {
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
        if !self.ring.memory.outbox.can_stage() {
            self.make_room();
        }
        self.ring.memory.outbox.stage()
    }

    fn is_full(&self) -> bool {
        !self.endpoint.send_queue.is_empty()
    }

    fn send(&mut self, len: usize, segment: usize, to: &[SocketAddr], local: bool) {
        if !self.endpoint.admit(len, segment, to, local) {
            return;
        }
        if self.endpoint.loop_differs(to, local) {
            self.make_room();
            self.endpoint.set_loop(local);
        }
        let plainly = (len > segment && !self.endpoint.info.gso) || !self.ring.is_of_this_thread();
        for &to in to {
            if !self.ring.memory.outbox.can_queue() {
                self.make_room();
            }
            if plainly || !self.endpoint.is_clear(to) {
                self.make_room();
                self.endpoint.send_now(self.ring.memory.outbox.staged(len), segment, to);
            } else if !self.ring.queue(&self.endpoint, len, segment, to) {
                self.endpoint.send_errors += 1;
            }
        }
    }

    fn flush(&mut self) -> io::Result<()> {
        self.endpoint.resume();
        self.ring.flush(&mut self.endpoint)
    }

    fn receive(&mut self, sink: &mut dyn FnMut(Arrival<'_>)) -> io::Result<usize> {
        if !self.ring.is_of_this_thread() {
            return self.endpoint.receive_now(&mut self.incoming, sink);
        }
        self.endpoint.resume();
        self.ring.exchange(&mut self.endpoint, &[MULTICAST, UNICAST])?;
        let multicast = self.drain(MULTICAST, sink)? + self.endpoint.memberships.receive(sink);
        let arrivals = multicast + self.drain(UNICAST, sink)? + self.deliver(UNICAST, sink);
        Ok(arrivals + self.endpoint.report_closed_ports(sink))
    }

    fn wait(&mut self, timeout: Duration) -> io::Result<()> {
        self.ring.flush(&mut self.endpoint)?;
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

impl Drop for UringTransport {
    fn drop(&mut self) {
        if let Err(error) = self.ring.cancel(&mut self.endpoint) {
            tracing::debug!(%error, "io_uring requests were not cancelled; leaking their buffers");
        }
    }
}
