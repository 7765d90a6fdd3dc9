//! A node's sockets, and all that the transports do alike with them.

use std::io;
use std::net::{IpAddr, SocketAddr};
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::time::Duration;

use nix::errno::Errno;
use socket2::{SockAddr, Socket};
use vcast_ringbuf::ParentOnly;

use super::arp::ArpGuard;
use super::error::failed_to;
use super::memberships::Memberships;
use super::port::Port;
use super::send_queue::SendQueue;
use super::sys::{self, dropped, set_option};
use super::{Arrival, BURST_BYTES, BURST_SEGMENTS, Info, Interface, Options};
use super::{TransportError, TransportKind, message, setup};

const READS_PER_SOCKET: usize = 64;
const ERRORS_PER_RECEIVE: usize = 64;
/// How much of the datagram that an ICMP error quotes is passed on.
const QUOTE_BYTES: usize = 128;

pub(super) struct Endpoint {
    pub(super) multicast: ParentOnly<Socket>,
    pub(super) unicast: ParentOnly<Socket>,
    /// All datagrams leave through this one, from the unicast socket's address.
    pub(super) sender: ParentOnly<Socket>,
    pub(super) memberships: Memberships,
    pub(super) info: Info,
    pub(super) send_errors: u64,
    send_failure: Option<(SocketAddr, Errno)>,
    /// Whether the unicast socket's error queue may hold something.
    pub(super) errors_queued: bool,
    interface: Interface,
    _port: Port,
    wake: ParentOnly<OwnedFd>,
    looping: bool,
    pub(super) send_queue: SendQueue,
    /// Loopback needs neither of these.
    arp: Option<ArpGuard>,
    _gro_trigger: Option<ParentOnly<Socket>>,
    /// What the kernel's count of drops would be with no new ones. It includes this node's own
    /// multicast, which the filter refuses.
    expected_drops: u32,
    socket_drops: u64,
}

impl Endpoint {
    pub(super) fn open(options: &Options, kind: TransportKind, wake: BorrowedFd<'_>) -> Result<Self, TransportError> {
        let (unicast, port) = setup::unicast(options)?;
        let local = port.address;
        let sender = setup::sender(options, &unicast, local).map_err(failed_to("set up the sending socket"))?;
        let (multicast, multicast_port) = setup::multicast(options, local)?;
        let merge = |socket| set_option(socket, libc::SOL_UDP, libc::UDP_GRO, 1).is_ok();
        let info = Info {
            kind,
            local,
            multicast_port,
            receive_buffer: multicast.recv_buffer_size().map_err(failed_to("read the socket buffer's size"))?,
            send_buffer: sender.send_buffer_size().map_err(failed_to("read the socket buffer's size"))?,
            max_datagram: options.interface.max_datagram(),
            gso: set_option(&sender, libc::SOL_UDP, libc::UDP_SEGMENT, 0).is_ok(),
            gro: merge(&multicast) && merge(&unicast),
        };
        let external = !options.interface.loopback;
        let arp = external.then(|| ArpGuard::new(options, info.send_buffer));
        let gro_trigger = (external && info.gro).then(|| setup::gro_trigger(options, multicast_port));
        Ok(Self {
            multicast,
            unicast,
            sender,
            memberships: Memberships::new(options, local, multicast_port)?,
            info,
            send_errors: 0,
            send_failure: None,
            errors_queued: false,
            interface: options.interface.clone(),
            _port: port,
            wake: ParentOnly::descriptor(|| wake.try_clone_to_owned())
                .map_err(failed_to("duplicate the wake descriptor"))?,
            // The kernel's default.
            looping: true,
            send_queue: SendQueue::default(),
            arp: arp.transpose().map_err(failed_to("open the sockets that watch over ARP"))?,
            _gro_trigger: gro_trigger.transpose().map_err(failed_to("set up the merging of multicast"))?,
            expected_drops: 0,
            socket_drops: 0,
        })
    }

    pub(super) fn join(&mut self, group: IpAddr) -> Result<(), TransportError> {
        self.memberships.join(&self.multicast, group)
    }

    pub(super) fn leave(&mut self, group: IpAddr) {
        self.memberships.leave(&self.multicast, group);
    }

    pub(super) fn fds(&self) -> Vec<BorrowedFd<'_>> {
        vec![self.multicast.as_fd(), self.unicast.as_fd(), self.memberships.fd()]
    }

    pub(super) fn destination(&self, to: SocketAddr) -> SockAddr {
        message::scoped(to, self.interface.index)
    }

    /// Whether a burst has a shape that can be sent. One that has not counts as lost.
    pub(super) fn admit(&mut self, len: usize, segment: usize, to: &[SocketAddr], local: bool) -> bool {
        let fits = is_burst(len, segment);
        if !fits {
            self.send_errors += to.len() as u64;
        } else if (local || self.interface.loopback) && to.iter().any(|to| to.ip().is_multicast()) {
            let packets = if self.info.gso { 1 } else { len.div_ceil(segment) };
            self.expected_drops = self.expected_drops.wrapping_add(packets as u32);
        }
        fits
    }

    pub(super) fn socket_drops(&mut self) -> u64 {
        let counted =
            dropped(&self.multicast).wrapping_add(dropped(&self.unicast)).wrapping_add(self.memberships.dropped());
        // It is negative while this node's multicast is still on its way.
        let new = (counted.wrapping_sub(self.expected_drops) as i32).max(0) as u32;
        self.expected_drops = self.expected_drops.wrapping_add(new);
        self.socket_drops += u64::from(new);
        self.socket_drops
    }

    /// Whether [`set_loop`](Self::set_loop) must come before this send. Loopback always loops.
    pub(super) fn loop_differs(&self, to: &[SocketAddr], local: bool) -> bool {
        local != self.looping && !self.interface.loopback && to.iter().any(|to| to.ip().is_multicast())
    }

    pub(super) fn set_loop(&mut self, local: bool) {
        let set = match self.info.local {
            SocketAddr::V4(_) => self.sender.set_multicast_loop_v4(local),
            SocketAddr::V6(_) => self.sender.set_multicast_loop_v6(local),
        };
        match set {
            Ok(()) => self.looping = local,
            Err(_) => self.send_errors += 1,
        }
    }

    /// Whether a burst for `to` may be given to the kernel without [`send_now`](Self::send_now).
    pub(super) fn is_clear(&mut self, to: SocketAddr) -> bool {
        self.send_queue.is_empty() && self.arp.as_mut().is_none_or(|arp| arp.is_resolved(to))
    }

    /// Sends a burst with plain system calls, or queues what there is no room for. Counts it if it is lost.
    pub(super) fn send_now(&mut self, bytes: &[u8], segment: usize, to: SocketAddr) {
        let unsent = if self.send_queue.is_empty() { self.offer(bytes, segment, to) } else { bytes };
        if !unsent.is_empty() && !self.send_queue.push(unsent, segment, to, self.looping) {
            self.send_errors += 1;
        }
    }

    /// Sends the queued bursts, as far as the send buffer has room.
    #[inline]
    pub(super) fn resume(&mut self) {
        let looping = self.looping;
        while let Some(burst) = self.send_queue.pop() {
            if self.loop_differs(&[burst.to], burst.local) {
                self.set_loop(burst.local);
            }
            let unsent = self.offer(burst.bytes(), burst.segment, burst.to).len();
            if unsent > 0 {
                if self.send_queue.put_back(burst, unsent) {
                    break;
                }
                self.send_errors += 1;
            }
        }
        if self.looping != looping {
            self.set_loop(looping);
        }
    }

    /// Returns the end of the burst that the send buffer has no room for. The rest is sent, or lost.
    fn offer<'a>(&mut self, mut bytes: &'a [u8], segment: usize, to: SocketAddr) -> &'a [u8] {
        if self.arp.as_mut().is_some_and(|arp| !arp.admit(&self.sender, bytes.len(), to)) {
            return &[];
        }
        match self.send_burst(&mut bytes, segment, to) {
            Ok(()) => {}
            Err(Errno::EAGAIN) => return bytes,
            Err(_) => self.send_errors += 1,
        }
        &[]
    }

    /// After an error, `bytes` holds the datagrams that were not sent.
    fn send_burst(&mut self, bytes: &mut &[u8], segment: usize, to: SocketAddr) -> nix::Result<()> {
        if self.info.gso {
            match self.attempt(bytes, segment, to) {
                Err(Errno::EIO) if bytes.len() > segment => {
                    tracing::warn!(
                        interface = self.interface.name,
                        "the device refuses UDP segmentation; sending datagrams singly"
                    );
                    self.info.gso = false;
                }
                outcome => return outcome,
            }
        }
        for datagram in bytes.chunks(segment) {
            self.attempt(datagram, segment, to)?;
            *bytes = &bytes[datagram.len()..];
        }
        Ok(())
    }

    fn attempt(&mut self, bytes: &[u8], segment: usize, to: SocketAddr) -> nix::Result<()> {
        let mut outcome = message::send(&self.sender, bytes, segment, self.destination(to));
        if outcome == Err(Errno::ECONNREFUSED) {
            // That is about an earlier datagram, to the one port that this socket is connected to.
            self.clear_send_errors();
            outcome = message::send(&self.sender, bytes, segment, self.destination(to));
        }
        match outcome {
            Ok(()) => self.send_queue.progress(),
            // The caller deals with a full send buffer or device, and with a refusal to segment.
            Err(Errno::EAGAIN | Errno::ENOBUFS | Errno::EIO) => {}
            // The protocol finds the size that fits.
            Err(Errno::EMSGSIZE) => self.clear_send_errors(),
            Err(error) => self.send_failure = Some((to, error)),
        }
        outcome
    }

    /// The kernel's notes of errors would keep the sending socket ready.
    fn clear_send_errors(&self) {
        while message::receive(&self.sender, &mut [], libc::MSG_ERRQUEUE).is_ok() {}
    }

    pub(super) fn take_send_failure(&mut self) -> Option<(SocketAddr, io::Error)> {
        self.send_failure.take().map(|(to, error)| (to, error.into()))
    }

    /// Receives as [`Transport::receive`](super::Transport::receive) does, with plain system calls.
    pub(super) fn receive_now(&mut self, buffer: &mut [u8], sink: &mut dyn FnMut(Arrival<'_>)) -> io::Result<usize> {
        let [multicast, unicast] = self.poll(Duration::ZERO)?;
        let mut arrivals = self.memberships.receive(sink);
        if multicast || unicast {
            arrivals += self.drain(true, buffer, sink);
        }
        if unicast {
            arrivals += self.drain(false, buffer, sink);
        }
        Ok(arrivals + self.report_closed_ports(sink))
    }

    fn drain(&mut self, multicast: bool, buffer: &mut [u8], sink: &mut dyn FnMut(Arrival<'_>)) -> usize {
        let socket = if multicast { &self.multicast } else { &self.unicast };
        let mut arrivals = 0;
        for _ in 0..READS_PER_SOCKET {
            match message::receive(socket, buffer, 0) {
                Ok((len, meta)) => {
                    if let Some(arrival) = meta.arrival(&mut buffer[..len], multicast) {
                        sink(arrival);
                        arrivals += 1;
                    }
                }
                Err(Errno::EAGAIN) => break,
                // An ICMP error about something sent earlier.
                Err(_) => self.errors_queued = true,
            }
        }
        arrivals
    }

    /// Works off the error queue, which keeps the socket ready and uses up its buffer until then.
    pub(super) fn report_closed_ports(&mut self, sink: &mut dyn FnMut(Arrival<'_>)) -> usize {
        let mut reported = 0;
        for _ in 0..ERRORS_PER_RECEIVE {
            if !self.errors_queued {
                break;
            }
            let mut quote = [0; QUOTE_BYTES];
            match message::receive(&self.unicast, &mut quote, libc::MSG_ERRQUEUE) {
                Ok((len, meta)) => {
                    if let Some(peer) = meta.peer.filter(|_| meta.port_closed) {
                        sink(Arrival::PortClosed { to: peer, quote: &quote[..len] });
                        reported += 1;
                    }
                }
                Err(_) => self.errors_queued = false,
            }
        }
        reported
    }

    /// Sleeps as [`Transport::wait`](super::Transport::wait) does. Tells whether the multicast
    /// and the unicast socket are ready.
    pub(super) fn poll(&mut self, timeout: Duration) -> io::Result<[bool; 2]> {
        let [multicast, unicast, sender] = [&self.multicast, &self.unicast, &self.sender].map(|socket| socket.as_fd());
        let mut fds = [multicast, unicast, self.memberships.fd(), self.wake.as_fd(), sender].map(sys::readable);
        fds[4].events = libc::POLLOUT;
        let watched = if self.send_queue.is_empty() { 4 } else { 5 };
        sys::poll(&mut fds[..watched], timeout)?;
        self.resume();
        let [multicast, unicast, ..] = fds.map(|fd| fd.revents);
        self.errors_queued |= unicast & libc::POLLERR != 0;
        Ok([multicast != 0, unicast != 0])
    }
}

/// Whether `len` bytes in datagrams of `segment` are within the limits of a burst.
pub(super) fn is_burst(len: usize, segment: usize) -> bool {
    (1..=BURST_BYTES).contains(&len) && len <= segment.saturating_mul(BURST_SEGMENTS)
}

#[cfg(test)]
mod tests {
    use std::net::UdpSocket;

    use super::super::Transport;
    use super::super::socket::SocketTransport;
    use super::super::uring::{Ring, UringTransport};
    use super::*;

    #[test]
    fn without_gso_a_burst_leaves_singly_and_in_order() {
        let peer = UdpSocket::bind("127.0.0.1:0").unwrap();
        peer.set_read_timeout(Some(Duration::from_secs(10))).unwrap();
        let options = Options {
            kind: TransportKind::Auto,
            interface: Interface::find(None, false).unwrap(),
            multicast_port: 0,
            port: 0,
            port_required: false,
            port_patience: Duration::ZERO,
            ttl: 0,
            dscp: 0,
            socket_buffer: 1 << 16,
        };
        let endpoint = |kind| {
            let mut endpoint = Endpoint::open(&options, kind, peer.as_fd()).unwrap();
            endpoint.info.gso = false;
            endpoint
        };
        let check = |transport: &mut dyn Transport| {
            for burst in ["a", "bbccd", "e"] {
                transport.buffer().unwrap()[..burst.len()].copy_from_slice(burst.as_bytes());
                transport.send(burst.len(), 2, &[peer.local_addr().unwrap()], false);
            }
            transport.flush().unwrap();
            for expected in ["a", "bb", "cc", "d", "e"] {
                let mut datagram = [0; 8];
                let len = peer.recv(&mut datagram).unwrap();
                assert_eq!(&datagram[..len], expected.as_bytes());
            }
        };
        check(&mut SocketTransport::new(endpoint(TransportKind::Socket)));
        if let Ok(ring) = Ring::new() {
            check(&mut UringTransport::new(ring, endpoint(TransportKind::Uring)));
        }
    }
}
