//! The transport on AF_XDP, which sends and receives Ethernet frames past the kernel's UDP stack.
//!
//! It wraps an ordinary transport. Those sockets hold the ports, keep multicast memberships alive,
//! hear of closed ports, and carry whatever a raw frame cannot: traffic within the host, datagrams
//! larger than a frame, and those to or from a peer whose Ethernet address is not yet known.

mod bpf;
mod frame;
mod groups;
mod neighbours;
mod program;
mod queue;
mod ring;
mod setup;

use std::io;
use std::net::{IpAddr, SocketAddr};
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::time::Duration;

use frame::{Family, Mac, Sender};
use groups::Groups;
use neighbours::Neighbours;
use queue::Queue;
use setup::Attachment;
use vcast_ringbuf::ParentOnly;

use super::endpoint::is_burst;
use super::error::failed_to;
use super::send_queue::SendQueue;
use super::sys::{self, coarse_clock};
use super::{Arrival, BURST_BYTES, Info, Options, SEND_RETRY, Transport, TransportError, TransportKind};

pub(super) struct XdpTransport {
    attachment: Attachment,
    kernel: Box<dyn Transport>,
    groups: Groups,
    neighbours: Neighbours,
    sender: Sender,
    info: Info,
    outgoing: Box<[u8]>,
    send_queue: SendQueue,
    /// All that ends a sleep. An `epoll` would cost each arrival a callback, even while nobody sleeps.
    watched: Box<[libc::pollfd]>,
    _wake: ParentOnly<OwnedFd>,
}

impl XdpTransport {
    pub(super) fn open(options: &Options, wake: BorrowedFd<'_>) -> Result<Self, TransportError> {
        let interface = &options.interface;
        let mac = setup::mac(interface)?;
        let kernel = super::open(&Options { kind: TransportKind::Auto, ..options.clone() }, wake)?;
        let info = Info { kind: TransportKind::Xdp, ..kernel.info().clone() };
        let wake =
            ParentOnly::descriptor(|| wake.try_clone_to_owned()).map_err(failed_to("duplicate the wake descriptor"))?;
        let attachment = Attachment::new(interface, &info)?;
        let fds = kernel.fds().into_iter().chain(attachment.queues.iter().map(Queue::fd)).chain([wake.as_fd()]);
        let watched = fds.map(sys::readable).collect();
        Ok(Self {
            groups: Groups::new(interface, info.multicast_port)
                .map_err(failed_to("open the list of multicast memberships in /proc"))?,
            neighbours: Neighbours::new(interface, &attachment.redirect)
                .map_err(failed_to("list the interface's neighbours"))?,
            attachment,
            kernel,
            sender: Sender { mac, address: info.local, multicast_hops: options.ttl, traffic_class: options.dscp << 2 },
            info,
            outgoing: vec![0; BURST_BYTES].into(),
            send_queue: SendQueue::default(),
            watched,
            _wake: wake,
        })
    }

    fn transmitter(&mut self) -> &mut Queue {
        &mut self.attachment.queues[0]
    }

    /// Where to address a frame, or `None` if only the kernel can deliver it or refuse it.
    fn next_hop(&mut self, to: SocketAddr, local: bool) -> Option<Mac> {
        if to.port() == 0 || to.is_ipv4() != self.info.local.is_ipv4() {
            None
        } else if to.ip().is_multicast() {
            // A frame never loops back, and would leave the host even with a hop limit of zero.
            (!local && self.sender.multicast_hops > 0).then(|| frame::multicast_mac(to.ip()))
        } else {
            self.neighbours.next_hop(to.ip(), coarse_clock(), &self.attachment.redirect)
        }
    }

    /// Returns how many bytes at the end of the burst there was no room for.
    fn offer(&mut self, bytes: &[u8], segment: usize, to: SocketAddr, local: bool) -> usize {
        let fits = segment.min(bytes.len()) <= self.attachment.largest;
        match self.next_hop(to, local).filter(|_| fits) {
            Some(next_hop) => self.send_frames(bytes, segment, to, next_hop),
            None => self.send_through_kernel(bytes, segment, to, local),
        }
    }

    fn send_frames(&mut self, mut bytes: &[u8], segment: usize, to: SocketAddr, next_hop: Mac) -> usize {
        for datagram in bytes.chunks(segment) {
            if !self.attachment.queues[0].send(|frame| self.sender.write(frame, next_hop, to, datagram)) {
                break;
            }
            self.send_queue.progress();
            bytes = &bytes[datagram.len()..];
        }
        bytes.len()
    }

    /// Flushes before and after, so that neither way out overtakes the other.
    fn send_through_kernel(&mut self, bytes: &[u8], segment: usize, to: SocketAddr, local: bool) -> usize {
        self.transmitter().flush();
        let Some(buffer) = self.kernel.buffer() else {
            return bytes.len();
        };
        buffer[..bytes.len()].copy_from_slice(bytes);
        self.kernel.send(bytes.len(), segment, &[to], local);
        self.send_queue.progress();
        // What fails stays queued, so the next `flush` reports it.
        let _ = self.kernel.flush();
        0
    }

    /// Sends the queued bursts as far as there is room, and hands the frames to the device.
    /// Tells whether nothing is left.
    fn resume(&mut self) -> bool {
        while let Some(burst) = self.send_queue.pop() {
            let unsent = self.offer(burst.bytes(), burst.segment, burst.to, burst.local);
            if unsent > 0 {
                if self.send_queue.put_back(burst, unsent) {
                    break;
                }
                self.transmitter().send_errors += 1;
            }
        }
        self.transmitter().flush() && !self.is_full()
    }

    /// Looks up each sender, so that its next frames may bypass the kernel.
    fn receive_through_kernel(&mut self, sink: &mut dyn FnMut(Arrival<'_>)) -> io::Result<usize> {
        self.kernel.receive(&mut |arrival| {
            if let Arrival::Datagrams { from, .. } = &arrival {
                self.neighbours.next_hop(from.ip(), coarse_clock(), &self.attachment.redirect);
            }
            sink(arrival);
        })
    }

    /// Hands over the multicast or the unicast of each queue's batch.
    fn deliver(&mut self, multicast: bool, sink: &mut dyn FnMut(Arrival<'_>)) -> usize {
        let (own, mut arrivals) = (self.info.local, 0);
        let family = Family::of(own.ip());
        for queue in &mut self.attachment.queues {
            queue.each_of_batch(|frame| {
                // A switch may reflect the node's own multicast.
                if let Some(datagram) = family.parse(frame).filter(|d| d.multicast == multicast && d.from != own) {
                    let bytes = &mut frame[datagram.payload];
                    sink(Arrival::Datagrams { from: datagram.from, multicast, segment: bytes.len().max(1), bytes });
                    arrivals += 1;
                }
            });
        }
        arrivals
    }
}

impl Transport for XdpTransport {
    fn info(&self) -> &Info {
        &self.info
    }

    fn join(&mut self, group: IpAddr) -> Result<(), TransportError> {
        self.kernel.join(group)?;
        self.groups.add(group, coarse_clock(), &self.attachment.redirect);
        Ok(())
    }

    fn leave(&mut self, group: IpAddr) {
        self.groups.remove(group, &self.attachment.redirect);
        self.kernel.leave(group);
    }

    fn stage(&mut self) -> Option<&mut [u8]> {
        Some(&mut self.outgoing)
    }

    fn is_full(&self) -> bool {
        !self.send_queue.is_empty() || self.kernel.is_full()
    }

    fn send(&mut self, len: usize, segment: usize, to: &[SocketAddr], local: bool) {
        if !is_burst(len, segment) {
            self.transmitter().send_errors += to.len() as u64;
            return;
        }
        let outgoing = std::mem::take(&mut self.outgoing);
        let bytes = &outgoing[..len];
        for &to in to {
            let unsent = if self.send_queue.is_empty() { self.offer(bytes, segment, to, local) } else { len };
            if unsent > 0 && !self.send_queue.push(&bytes[len - unsent..], segment, to, local) {
                self.transmitter().send_errors += 1;
            }
        }
        self.outgoing = outgoing;
    }

    fn flush(&mut self) -> io::Result<()> {
        self.kernel.flush()?;
        self.resume();
        Ok(())
    }

    fn receive(&mut self, sink: &mut dyn FnMut(Arrival<'_>)) -> io::Result<usize> {
        self.resume();
        self.groups.tick(coarse_clock(), &self.attachment.redirect);
        let frames: usize = self.attachment.queues.iter_mut().map(Queue::start_batch).sum();
        if frames == 0 {
            return self.receive_through_kernel(sink);
        }
        let multicast = self.deliver(true, sink);
        let passed = self.receive_through_kernel(sink);
        let unicast = if multicast < frames { self.deliver(false, sink) } else { 0 };
        self.attachment.queues.iter_mut().for_each(Queue::end_batch);
        Ok(multicast + passed? + unicast)
    }

    fn wait(&mut self, timeout: Duration) -> io::Result<()> {
        let was_full = self.is_full();
        self.kernel.flush()?;
        let timeout = match self.resume() {
            false => timeout.min(SEND_RETRY),
            true if was_full => Duration::ZERO,
            true => timeout,
        };
        sys::poll(&mut self.watched, timeout)?;
        if self.watched.iter().any(|fd| fd.revents & libc::POLLERR != 0) {
            // Lets the sockets' owner see that their error queue wants reading.
            self.kernel.wait(Duration::ZERO)?;
        }
        Ok(())
    }

    fn fds(&self) -> Vec<BorrowedFd<'_>> {
        let mut fds = self.kernel.fds();
        fds.extend(self.attachment.queues.iter().map(Queue::fd));
        fds
    }

    fn send_errors(&self) -> u64 {
        self.kernel.send_errors() + self.attachment.queues[0].send_errors
    }

    fn take_send_failure(&mut self) -> Option<(SocketAddr, io::Error)> {
        self.kernel.take_send_failure()
    }

    fn socket_drops(&mut self) -> u64 {
        self.kernel.socket_drops() + self.attachment.queues.iter().map(Queue::dropped).sum::<u64>()
    }
}
