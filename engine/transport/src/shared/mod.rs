//! The transport that carries bursts to the other nodes of its host through shared memory, and all else by UDP.
//!
//! Two nodes meet over a Unix socket once a datagram has passed between them, and become *peers* if they have one user,
//! one interface and one key. Each then maps the other's memory read-only. A node writes a burst once, into its own
//! [pool], and describes it in the *lane* of each peer that is to read it. Whatever goes wrong, UDP carries on.

mod census;
mod doorbell;
mod handshake;
mod memory;
mod peer;
mod peers;
mod pool;
mod rendezvous;
mod sys;

use std::io;
use std::net::{IpAddr, SocketAddr};
use std::os::fd::{AsFd, BorrowedFd};
use std::time::Duration;

use nix::sys::epoll::{EpollEvent, EpollFlags};

use self::census::Census;
use self::doorbell::Doorbell;
use self::peers::Peers;
use self::rendezvous::Rendezvous;
use crate::endpoint::is_burst;
use crate::listeners::ListenerCounts;
use crate::sys::{coarse_clock, epoll};
use crate::{Arrival, Info, Interface, Options, Transport, TransportError};

/// A node reaches any further nodes of its host by UDP.
const MAX_PEERS: usize = 128;
/// While they are quiet, the Unix sockets get one look in this many receives. So do the UDP sockets on loopback.
const QUIET_RECEIVES: usize = 256;
/// A burst that is sent or received counts as this many receives, so that a busy node looks about as often as an idle one.
const RECEIVES_PER_BURST: usize = 2;
/// A burst that waits for UDP is handed over in the second round.
const ROUNDS_PER_RECEIVE: usize = 2;

/// A signature that only a holder of the key can make.
pub type Proof = [u8; 32];

/// How a node shows that it holds its key, and checks that another does.
pub trait Credentials: Send {
    /// Signs `challenge`.
    fn prove(&self, challenge: &[u8]) -> Proof;

    /// Whether `proof` is a signature of `challenge` that this node accepts.
    fn verify(&self, challenge: &[u8], proof: &Proof) -> bool;
}

/// A transport's use of shared memory.
#[derive(Clone, Debug, Default)]
pub struct Sharing {
    /// The addresses of the nodes that it shares memory with.
    pub peers: Vec<SocketAddr>,
    /// How many bursts it has passed to them, counted for each.
    pub sent: u64,
    /// How many more it has dropped, because their reader was too far behind.
    pub dropped: u64,
}

/// Like [`open`](crate::open), but reaches the nodes of this host that accept its `credentials` through shared memory.
/// Where the kernel refuses what that needs, it opens the same transport as `open` does.
pub fn open_shared(
    options: &Options,
    wake: BorrowedFd<'_>,
    credentials: Box<dyn Credentials>,
) -> Result<Box<dyn Transport>, TransportError> {
    let unshared = |error: io::Error| tracing::info!(%error, "cannot share memory; using UDP within this host too");
    let prepare = || {
        let (bell, sockets, any) = (Doorbell::new()?, epoll()?, epoll()?);
        for fd in [wake, bell.fd(), sockets.0.as_fd()] {
            any.add(fd, EpollEvent::new(EpollFlags::EPOLLIN, 0))?;
        }
        Ok((bell, sockets, any))
    };
    let Ok((bell, sockets, any)) = prepare().map_err(unshared) else {
        return crate::open(options, wake);
    };
    // So the UDP transport's sleep ends for shared memory too.
    let udp = crate::open(options, any.0.as_fd())?;
    let peers = Rendezvous::new(udp.info(), options, sockets, credentials).and_then(|rendezvous| {
        Peers::new(rendezvous, Census::new(&options.interface), bell, udp.info().receive_buffer)
    });
    let Ok(peers) = peers.map_err(unshared) else { return Ok(udp) };
    Ok(Box::new(SharedTransport {
        multicast_port: udp.info().multicast_port,
        udp,
        peers: Some(peers),
        interface: options.interface.clone(),
        is_confined: options.interface.loopback || options.ttl == 0,
        udp_looks: Looks::default(),
        unix_looks: Looks::default(),
        tick: Duration::ZERO,
        by_udp: Vec::new(),
    }))
}

/// Tries what sharing memory asks of the kernel, and tells what that refuses.
pub fn check_sharing(interface: &Interface) -> io::Result<()> {
    /// About how many descriptors a node has open when it meets its first neighbour.
    const NODE_DESCRIPTORS: i32 = 28;
    sys::socket()?;
    rendezvous::check_limits(NODE_DESCRIPTORS, 0)?;
    ListenerCounts::open(interface)?;
    memory::OwnMemory::new().map(drop)
}

/// Spaces out the looks at sockets that are quiet, since each may take a system call.
#[derive(Default)]
struct Looks {
    /// The receives between two looks, and until the next.
    interval: usize,
    left: usize,
}

impl Looks {
    #[inline]
    fn pass(&mut self, receives: usize) {
        self.left = self.left.saturating_sub(receives);
    }

    fn record(&mut self, had_news: bool) {
        self.interval = if had_news { 0 } else { (self.interval + 1).min(QUIET_RECEIVES) };
        self.left = self.interval;
    }
}

struct SharedTransport {
    /// It is dropped first, so that the port is closed by the time that the peers are told so.
    udp: Box<dyn Transport>,
    /// `None` once sharing has failed for good.
    peers: Option<Peers>,
    interface: Interface,
    multicast_port: u16,
    /// Whether multicast cannot leave this host.
    is_confined: bool,
    udp_looks: Looks,
    unix_looks: Looks,
    /// The coarse clock at the last receive. Each of its ticks brings a look, however seldom receives are.
    tick: Duration,
    /// The destinations of the current burst that need UDP.
    by_udp: Vec<SocketAddr>,
}

/// Whether a node at `address` would be on this host, and on this interface.
#[inline]
fn is_local(interface: &Interface, address: SocketAddr) -> bool {
    address.ip() == interface.address || interface.loopback || interface.host_addresses.contains(&address.ip())
}

/// Receives from `udp`, and takes note of the senders that are on this host.
fn receive_udp(
    udp: &mut dyn Transport,
    interface: &Interface,
    peers: &mut Peers,
    unix_looks: &mut Looks,
    sink: &mut dyn FnMut(Arrival<'_>),
) -> io::Result<usize> {
    let mut has_attended = false;
    udp.receive(&mut |arrival| {
        if let Arrival::Datagrams { from, .. } = arrival
            && is_local(interface, from)
        {
            peers.doubt_census();
            // The sender may have taken the address of a peer, whose death must be told first.
            if !has_attended && peers.find(from).is_some() {
                has_attended = true;
                peers.attend(sink);
            }
            if peers.meet(from) {
                unix_looks.record(true);
            }
        }
        sink(arrival);
    })
}

impl Transport for SharedTransport {
    fn info(&self) -> &Info {
        self.udp.info()
    }

    fn join(&mut self, group: IpAddr) -> Result<(), TransportError> {
        self.udp.join(group)?;
        if let Some(peers) = &mut self.peers {
            peers.join(group);
        }
        Ok(())
    }

    fn leave(&mut self, group: IpAddr) {
        if let Some(peers) = &mut self.peers {
            peers.leave(group);
        }
        self.udp.leave(group);
    }

    fn buffer(&mut self) -> Option<&mut [u8]> {
        self.udp.buffer()
    }

    fn stage(&mut self) -> Option<&mut [u8]> {
        self.udp.stage()
    }

    fn is_full(&self) -> bool {
        self.udp.is_full()
    }

    fn send(&mut self, len: usize, segment: usize, to: &[SocketAddr], mut local: bool) {
        let Some(peers) = self.peers.as_mut().filter(|_| is_burst(len, segment)) else {
            return self.udp.send(len, segment, to, local);
        };
        // One flag decides for all multicast addresses of a send whether UDP loops back.
        let may_share_multicast = !peers.is_empty()
            && (local || self.interface.loopback)
            && to.iter().filter(|to| to.ip().is_multicast()).count() == 1;
        peers.begin();
        self.by_udp.clear();
        for &to in to {
            if !to.ip().is_multicast() {
                if peers.add_peer(to) {
                    continue;
                }
                if is_local(&self.interface, to) && peers.meet(to) {
                    self.unix_looks.record(true);
                }
            } else if may_share_multicast && to.port() == self.multicast_port && peers.add_group(to.ip()) {
                if self.is_confined {
                    continue;
                }
                local = false;
            }
            self.by_udp.push(to);
        }
        if let Some(shared) = peers.buffer()
            && let Some(staged) = self.udp.stage()
        {
            shared[..len].copy_from_slice(&staged[..len]);
            peers.publish(len, segment, false);
        }
        if !self.by_udp.is_empty() {
            // The peers need not wait for the system call.
            peers.ring();
            self.udp.send(len, segment, &self.by_udp, local);
            self.udp_looks.record(true);
            let loops_back = local || self.interface.loopback;
            if loops_back && !peers.is_empty() && self.by_udp.iter().any(|to| to.ip().is_multicast()) {
                // After an error the sends stay queued, and the next flush reports it.
                let _ = self.udp.flush();
                peers.note_udp();
            }
        }
    }

    fn private_buffer(&mut self, to: &[SocketAddr]) -> Option<&mut [u8]> {
        let peers = self.peers.as_mut().filter(|peers| !peers.is_empty())?;
        peers.begin();
        for &to in to {
            let is_shared = if to.ip().is_multicast() {
                self.is_confined && to.port() == self.multicast_port && peers.add_group(to.ip())
            } else {
                peers.add_peer(to)
            };
            if !is_shared {
                return None;
            }
        }
        peers.buffer()
    }

    fn send_private(&mut self, len: usize, segment: usize) {
        if let Some(peers) = self.peers.as_mut().filter(|_| is_burst(len, segment)) {
            peers.publish(len, segment, true);
            self.udp_looks.pass(RECEIVES_PER_BURST);
            self.unix_looks.pass(RECEIVES_PER_BURST);
        }
    }

    fn flush(&mut self) -> io::Result<()> {
        if let Some(peers) = &mut self.peers {
            peers.ring();
        }
        self.udp.flush()
    }

    fn receive(&mut self, sink: &mut dyn FnMut(Arrival<'_>)) -> io::Result<usize> {
        let Some(peers) = &mut self.peers else { return self.udp.receive(sink) };
        peers.ring();
        let (tick, has_slept) = (coarse_clock(), peers.disarm());
        let is_new_tick = std::mem::replace(&mut self.tick, tick) != tick;
        if has_slept || is_new_tick {
            (self.udp_looks.left, self.unix_looks.left) = (0, 0);
        }
        // UDP comes first, since what a peer sent there is older than what is in its lane.
        let mut arrivals = 0;
        for _ in 0..ROUNDS_PER_RECEIVE {
            if self.udp_looks.left == 0 || peers.is_empty() || peers.waits_for_udp() || !self.interface.loopback {
                let by_udp = receive_udp(&mut *self.udp, &self.interface, peers, &mut self.unix_looks, sink)?;
                self.udp_looks.record(by_udp > 0);
                arrivals += by_udp;
            } else {
                self.udp.flush()?;
            }
            arrivals += peers.receive(sink);
            if !peers.waits_for_udp() {
                break;
            }
        }
        // What has woken the node is answered first. Another receive follows one that finds something.
        if self.unix_looks.left == 0 && !(has_slept && arrivals > 0 && !is_new_tick) {
            let news = peers.attend(sink);
            self.unix_looks.record(news.is_some());
            arrivals += news.unwrap_or(0);
        }
        let receives = 1 + arrivals * RECEIVES_PER_BURST;
        self.udp_looks.pass(receives);
        self.unix_looks.pass(receives);
        Ok(arrivals)
    }

    fn peek_shared(&self) -> Option<bool> {
        self.peers.as_ref().filter(|peers| !peers.is_empty()).map(Peers::is_ready)
    }

    fn arm(&mut self) {
        if let Some(peers) = &mut self.peers {
            peers.arm();
        }
    }

    fn wait(&mut self, timeout: Duration) -> io::Result<()> {
        if let Some(peers) = &mut self.peers {
            peers.ring();
            peers.arm();
        }
        self.udp.wait(timeout)
    }

    fn fds(&self) -> Vec<BorrowedFd<'_>> {
        let mut fds = self.udp.fds();
        fds.extend(self.peers.iter().flat_map(Peers::fds));
        fds
    }

    fn send_errors(&self) -> u64 {
        self.udp.send_errors()
    }

    fn take_send_failure(&mut self) -> Option<(SocketAddr, io::Error)> {
        self.udp.take_send_failure()
    }

    fn socket_drops(&mut self) -> u64 {
        self.udp.socket_drops()
    }

    fn sharing(&self) -> Option<Sharing> {
        self.peers.as_ref().map(Peers::sharing)
    }

    fn stop_sharing(&mut self) {
        if let Some(mut peers) = self.peers.take() {
            peers.part_from_all();
        }
    }

    fn set_credentials(&mut self, credentials: Box<dyn Credentials>) {
        if let Some(Err(error)) = self.peers.as_mut().map(|peers| peers.restart(credentials)) {
            tracing::info!(%error, "cannot share memory any more; using UDP within this host too");
            self.peers = None;
        }
    }
}
