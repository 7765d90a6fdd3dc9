//! UDP in bursts, behind one trait: io_uring, plain sockets for where that is forbidden, and AF_XDP.
//! [Shared memory](open_shared) takes its place between the nodes of one host.
//!
//! A node has three sockets. One is shared with the other nodes of its host and hears only the
//! multicast addresses that it joined. Two have the node's own address: one receives, and one sends everything.
//! A node that joins more addresses than one socket can opens more of the first kind.

mod arp;
mod endpoint;
mod error;
mod filter;
pub mod host_lock;
mod interface;
mod kind;
mod listeners;
mod lookups;
mod memberships;
mod message;
mod netlink;
mod port;
mod send_queue;
mod setup;
mod shared;
mod socket;
mod sys;
mod unbound;
mod uring;
mod watch;
mod xdp;

use std::io;
use std::net::{IpAddr, SocketAddr};
use std::os::fd::BorrowedFd;
use std::time::Duration;

pub use error::TransportError;
pub use interface::Interface;
pub use kind::{TransportKind, kind_by_name};
pub use shared::{Credentials, Proof, Sharing, check_sharing, open_shared};
pub use sys::{current_thread, epoll, spawn_thread};
pub use unbound::Unbound;
pub use watch::{Change, InterfaceWatch};

use endpoint::Endpoint;

/// The most bytes in one burst. With headers it stays under the 64 KiB that a device takes whole.
pub const BURST_BYTES: usize = 65_000;
/// The most datagrams in one burst.
pub const BURST_SEGMENTS: usize = 64;

/// How soon to offer the kernel again what it had no room for, where nothing tells when it has.
pub const SEND_RETRY: Duration = Duration::from_millis(1);

/// How to open a transport.
#[derive(Clone, Debug)]
pub struct Options {
    /// Which implementation to use.
    pub kind: TransportKind,
    /// Where to send and listen.
    pub interface: Interface,
    /// The port that multicast arrives on, shared by all nodes of a host.
    pub multicast_port: u16,
    /// The node's own port, or 0 for any.
    pub port: u16,
    /// Whether to fail when `port` is in use, rather than take the next that is free.
    pub port_required: bool,
    /// How long to wait, in all, for ports that a process which has just ended may still hold.
    pub port_patience: Duration,
    /// The hop limit of multicast datagrams.
    pub ttl: u8,
    /// The differentiated services code point, below 64.
    pub dscp: u8,
    /// The socket buffer size to ask for.
    pub socket_buffer: usize,
}

/// What an open transport was granted.
#[derive(Clone, Debug)]
pub struct Info {
    /// The implementation in use; never `Auto`.
    pub kind: TransportKind,
    /// The node's own address, without a scope id.
    pub local: SocketAddr,
    /// The port that multicast arrives on.
    pub multicast_port: u16,
    /// Each socket's receive budget as `SO_RCVBUF` reports it: the kernel's overhead counts too.
    pub receive_buffer: usize,
    /// The send budget, likewise as `SO_SNDBUF` reports it.
    pub send_buffer: usize,
    /// The largest UDP payload that fits the interface's MTU, at most 8952.
    pub max_datagram: usize,
    /// Whether a burst leaves in one piece. Turns false if the device refuses that.
    pub gso: bool,
    /// Whether datagrams may arrive merged.
    pub gro: bool,
}

/// Something that the network reported.
#[derive(Debug)]
pub enum Arrival<'a> {
    /// Consecutive datagrams from one sender.
    Datagrams {
        /// The sender, without a scope id.
        from: SocketAddr,
        /// Whether they came in on the multicast socket.
        multicast: bool,
        /// The datagrams, end to end.
        bytes: &'a mut [u8],
        /// The size of each but the last, which may be shorter. Never zero.
        segment: usize,
    },
    /// The same, from a [private buffer](Transport::private_buffer) of a node that has proved its key.
    Private {
        /// The sender, without a scope id.
        from: SocketAddr,
        /// Whether they were sent to a multicast address.
        multicast: bool,
        /// The datagrams, end to end.
        bytes: &'a [u8],
        /// The size of each but the last, which may be shorter. Never zero.
        segment: usize,
    },
    /// A node that shared memory with this one has closed or died. All that it had written there has arrived.
    PeerClosed(SocketAddr),
    /// An ICMP "port unreachable" arrived. Anyone can forge one, so its quote has to be checked.
    PortClosed {
        /// Where it says that a datagram was going.
        to: SocketAddr,
        /// What it quotes of that datagram's payload, from the start.
        quote: &'a [u8],
    },
}

/// Sends and receives bursts of datagrams. Only [`wait`](Transport::wait) blocks.
pub trait Transport: Send {
    /// What was granted.
    fn info(&self) -> &Info;

    /// Starts hearing a multicast address. Joining twice is harmless.
    fn join(&mut self, group: IpAddr) -> Result<(), TransportError>;

    /// Stops hearing a multicast address, however often it was joined.
    fn leave(&mut self, group: IpAddr);

    /// A buffer of [`BURST_BYTES`] to fill for the next [`send`](Transport::send), or `None`
    /// while the transport [is full](Transport::is_full). Its contents are arbitrary.
    fn buffer(&mut self) -> Option<&mut [u8]> {
        // Staging may submit earlier sends, and only then does it show whether they had room.
        self.stage()?;
        if self.is_full() { None } else { self.stage() }
    }

    /// The same buffer even while the transport is full, for the rest of a burst that is sent piece by piece.
    fn stage(&mut self) -> Option<&mut [u8]>;

    /// Whether bursts wait for room in the kernel's send buffer. Each `flush` offers them again.
    fn is_full(&self) -> bool;

    /// Queues the first `len` bytes of that buffer for each destination, as datagrams of
    /// `segment` bytes. They may leave at once.
    ///
    /// `local` says that multicast must reach the other processes of this host too. A failure is
    /// loss, and counts in [`send_errors`](Transport::send_errors).
    fn send(&mut self, len: usize, segment: usize, to: &[SocketAddr], local: bool);

    /// A buffer of [`BURST_BYTES`] in shared memory, if that reaches everyone who would hear a burst for `to`.
    /// Only nodes that have proved their key can read it, so what is written there needs no seal or checksum.
    fn private_buffer(&mut self, _to: &[SocketAddr]) -> Option<&mut [u8]> {
        None
    }

    /// Queues the first `len` bytes of the buffer that the call before has returned, as datagrams of `segment` bytes.
    fn send_private(&mut self, _len: usize, _segment: usize) {}

    /// Submits what is queued.
    fn flush(&mut self) -> io::Result<()>;

    /// Flushes, then hands a bounded number of arrivals to `sink`. No unicast overtakes earlier multicast.
    /// Returns how many there were.
    fn receive(&mut self, sink: &mut dyn FnMut(Arrival<'_>)) -> io::Result<usize>;

    /// Flushes, then sleeps until something may be received, the wake descriptor is readable, a
    /// signal arrives, a full transport has room again, or `timeout` (plus the thread's timer slack) has passed.
    fn wait(&mut self, timeout: Duration) -> io::Result<()>;

    /// Whether shared memory holds something to receive, or `None` if no node shares any with this one.
    /// It only reads memory, so it suits a tight loop.
    fn peek_shared(&self) -> Option<bool> {
        None
    }

    /// Must come between a `receive` and a sleep on the [descriptors](Transport::fds). Until it does, nodes that
    /// share memory with this one take it to be awake, and make no system call for it.
    fn arm(&mut self) {}

    /// For an outside `epoll`: once the transport is [armed](Transport::arm), one of these is ready whenever
    /// `receive` has something. A closed port shows as `EPOLLERR`, which needs no asking for.
    fn fds(&self) -> Vec<BorrowedFd<'_>>;

    /// How many bursts the kernel refused, counted per destination.
    fn send_errors(&self) -> u64;

    /// The latest destination that this host refused to send to since the last call, and why.
    /// Congestion and oversized datagrams do not count, since the protocol adapts to them.
    fn take_send_failure(&mut self) -> Option<(SocketAddr, io::Error)>;

    /// How many packets the kernel dropped for want of room here. It asks the kernel.
    fn socket_drops(&mut self) -> u64;

    /// Its use of shared memory, or `None` if it shares none with anyone.
    fn sharing(&self) -> Option<Sharing> {
        None
    }

    /// Stops sharing memory for good. The other nodes would otherwise take the transport's end for the node's.
    fn stop_sharing(&mut self) {}

    /// Stops sharing memory with the nodes met so far. They are met again if they accept these `credentials`.
    fn set_credentials(&mut self, _credentials: Box<dyn Credentials>) {}
}

/// Opens a transport, on the thread that will mostly drive it and that will drop it: only that one uses io_uring.
///
/// `wake` ends a [`Transport::wait`] for as long as it is readable. It is never read here.
pub fn open(options: &Options, wake: BorrowedFd<'_>) -> Result<Box<dyn Transport>, TransportError> {
    let ring = match options.kind {
        TransportKind::Xdp => return Ok(Box::new(xdp::XdpTransport::open(options, wake)?)),
        TransportKind::Socket => None,
        TransportKind::Uring => Some(uring::Ring::new().map_err(TransportError::Uring)?),
        TransportKind::Auto => uring::Ring::new()
            .inspect_err(|error| {
                tracing::warn!(%error, "io_uring is forbidden or too old here; using plain sockets");
            })
            .ok(),
    };
    Ok(match ring {
        Some(ring) => {
            let endpoint = Endpoint::open(options, TransportKind::Uring, wake)?;
            Box::new(uring::UringTransport::new(ring, endpoint))
        }
        None => {
            let endpoint = Endpoint::open(options, TransportKind::Socket, wake)?;
            Box::new(socket::SocketTransport::new(endpoint))
        }
    })
}
