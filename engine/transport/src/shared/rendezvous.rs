//! Finds the nodes of this host that can share memory: it listens, dials, and sees handshakes through.
#![forbid(unsafe_code)]

use std::collections::HashMap;
use std::io;
use std::net::SocketAddr;
use std::os::fd::{AsFd, AsRawFd, BorrowedFd, RawFd};
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};

use nix::sys::epoll::{Epoll, EpollEvent, EpollFlags, EpollTimeout};
use socket2::Socket;
use vcast_ringbuf::ParentOnly;

use super::handshake::{Handshake, Identity, Place, Step};
use super::memory::{MEMORY_BYTES, OwnMemory};
use super::peer::{FAREWELL, Peer};
use super::{Credentials, MAX_PEERS, sys};
use crate::sys::{coarse_clock, namespace};
use crate::{Info, Options};

/// An address is dialled at most this often. A node that starts there later dials for itself.
const REDIAL: Duration = Duration::from_secs(1);
/// No more addresses than this are dialled within that time.
const MAX_DIALLED: usize = 1024;
/// A handshake in which the other end has proved nothing for this long gives way to the next.
const PROOF_PATIENCE: Duration = Duration::from_secs(5);
/// A node that is closing frees its UDP port a little before the name of its listener.
const NAME_PATIENCE: Duration = Duration::from_millis(100);
const NAME_RETRY: Duration = Duration::from_millis(1);
/// The listener's token in the `epoll`. Every other socket has the number of its lane.
const LISTENER: usize = MAX_PEERS;

/// What has happened at the socket of a lane.
pub(super) enum Meeting {
    /// Nothing that concerns the caller yet.
    Pending,
    Met(Peer),
    /// The lane has no handshake, so it is a peer's.
    Established,
}

pub(super) struct Rendezvous {
    me: Identity,
    listener: ParentOnly<Socket>,
    epoll: ParentOnly<Epoll>,
    handshakes: Vec<Handshake>,
    /// The lanes that neither a handshake nor a peer has.
    free_lanes: Vec<usize>,
    /// When each address was last dialled.
    dialled: HashMap<SocketAddr, Duration>,
}

impl Rendezvous {
    pub(super) fn new(
        info: &Info,
        options: &Options,
        epoll: ParentOnly<Epoll>,
        credentials: Box<dyn Credentials>,
    ) -> io::Result<Self> {
        let listener = sys::socket()?;
        check_limits(listener.as_fd().as_raw_fd(), 0)?;
        let (name, deadline) = (sys::name(info.local)?, Instant::now() + options.port_patience.min(NAME_PATIENCE));
        while let Err(error) = listener.bind(&name) {
            if error.kind() != io::ErrorKind::AddrInUse || Instant::now() >= deadline {
                return Err(error);
            }
            std::thread::sleep(NAME_RETRY);
        }
        listener.listen(MAX_PEERS as i32)?;
        // A connection that there is no descriptor for must not keep the node awake.
        epoll.add(&listener, EpollEvent::new(EpollFlags::EPOLLIN | EpollFlags::EPOLLET, LISTENER as u64))?;
        let place = Place::new(options.interface.index, namespace(&listener).unwrap_or(0));
        Ok(Self {
            me: Identity { place, address: info.local, multicast_port: info.multicast_port, credentials },
            listener,
            epoll,
            handshakes: Vec::new(),
            free_lanes: (0..MAX_PEERS).rev().collect(),
            dialled: HashMap::new(),
        })
    }

    /// Readable while [`poll`](Self::poll) has something to do.
    pub(super) fn fd(&self) -> BorrowedFd<'_> {
        self.epoll.0.as_fd()
    }

    /// Gives up the handshakes under way.
    pub(super) fn abandon_all(&mut self) {
        while let Some(handshake) = self.handshakes.pop() {
            self.abandon(handshake);
        }
    }

    /// Makes the next handshakes with other `credentials`, which nodes that refused the old ones may accept.
    pub(super) fn set_credentials(&mut self, credentials: Box<dyn Credentials>) {
        self.me.credentials = credentials;
        self.dialled.clear();
    }

    /// Starts a handshake with the node at `address`, which is no peer, unless that has been tried lately.
    /// Returns whether it has.
    pub(super) fn dial(&mut self, address: SocketAddr) -> bool {
        let now = coarse_clock();
        if address == self.me.address || self.dialled.get(&address).is_some_and(|&last| now < last + REDIAL) {
            return false;
        }
        if self.dialled.len() >= MAX_DIALLED {
            self.dialled.retain(|_, last| now < *last + REDIAL);
            if self.dialled.len() >= MAX_DIALLED {
                return false;
            }
        }
        self.dialled.insert(address, now);
        self.abandon_overdue();
        if self.handshakes.iter().any(|handshake| handshake.address == Some(address)) {
            return false;
        }
        let started = sys::socket().and_then(|socket| {
            socket.connect(&sys::name(address)?)?;
            self.start(socket, Some(address))
        });
        started.inspect_err(|error| tracing::trace!(%address, "no memory is shared with a local node: {error}")).is_ok()
    }

    /// Keeps this node from dialling `address` for a while.
    pub(super) fn put_off(&mut self, address: SocketAddr) {
        if self.dialled.len() < MAX_DIALLED {
            self.dialled.insert(address, coarse_clock());
        }
    }

    fn start(&mut self, socket: ParentOnly<Socket>, dialled: Option<SocketAddr>) -> io::Result<()> {
        check_limits(socket.as_fd().as_raw_fd(), MAX_PEERS - self.free_lanes.len())?;
        let lane = *self.free_lanes.last().ok_or_else(|| io::Error::other("this node has all the peers it can"))?;
        let handshake = Handshake::start(socket, lane, dialled, &self.me)?;
        self.epoll.add(&handshake.socket, EpollEvent::new(EpollFlags::EPOLLIN, lane as u64))?;
        self.free_lanes.pop();
        self.handshakes.push(handshake);
        Ok(())
    }

    /// Accepts connections, and adds the lanes whose sockets are readable to `ready`. Returns whether anything happened.
    pub(super) fn poll(&mut self, ready: &mut Vec<usize>) -> bool {
        let mut events = [EpollEvent::empty(); 16];
        let count = self.epoll.wait(&mut events, EpollTimeout::ZERO).unwrap_or(0);
        for event in &events[..count] {
            match event.data() as usize {
                LISTENER => self.accept(),
                lane => ready.push(lane),
            }
        }
        count > 0
    }

    fn accept(&mut self) {
        self.abandon_overdue();
        // That is all that the listener's queue holds. A later connection is a new event.
        for _ in 0..=MAX_PEERS {
            let Ok(socket) = sys::accept(&self.listener) else { break };
            if let Err(error) = self.start(socket, None) {
                tracing::debug!("no memory is shared with a local node: {error}");
            }
        }
    }

    /// Takes the handshake of `lane` as far as it goes. `is_peer` tells the addresses that have been met already.
    pub(super) fn advance(
        &mut self,
        lane: usize,
        memory: &OwnMemory,
        bell: BorrowedFd<'_>,
        is_peer: impl Fn(SocketAddr) -> bool,
    ) -> Meeting {
        let Some(index) = self.handshakes.iter().position(|handshake| handshake.lane == lane) else {
            return Meeting::Established;
        };
        let mut handshake = self.handshakes.swap_remove(index);
        let twice = || Err(io::Error::other("it is being met on another connection"));
        loop {
            let others = |address| self.handshakes.iter().filter(move |other| other.address == Some(address));
            let answered = match handshake.step(&self.me) {
                Ok(Step::Waiting) => {
                    self.handshakes.push(handshake);
                    return Meeting::Pending;
                }
                // When two nodes dial each other, the call of the lower address goes ahead.
                Ok(Step::Named(address)) if self.me.address < address && others(address).any(|it| it.has_dialled) => {
                    twice()
                }
                Ok(Step::Named(_)) => handshake.prove(&self.me),
                Ok(Step::Proved(address)) if is_peer(address) || others(address).any(Handshake::is_proved) => twice(),
                Ok(Step::Proved(_)) => {
                    clear_lane(memory, lane);
                    handshake.offer(bell, memory.fd())
                }
                Ok(Step::Done) => return handshake.into_peer().map_or(Meeting::Pending, Meeting::Met),
                Err(error) => Err(error),
            };
            if let Err(error) = answered {
                tracing::debug!(address = ?handshake.address, "no memory is shared with a local node: {error}");
                self.abandon(handshake);
                return Meeting::Pending;
            }
        }
    }

    fn abandon_overdue(&mut self) {
        let now = coarse_clock();
        let is_overdue = |it: &Handshake| !it.is_proved() && now > it.started_at + PROOF_PATIENCE;
        while let Some(index) = self.handshakes.iter().position(is_overdue) {
            let handshake = self.handshakes.swap_remove(index);
            self.abandon(handshake);
        }
    }

    fn abandon(&mut self, handshake: Handshake) {
        // The other node may have finished, and must not take this for a death.
        let _ = sys::send(&handshake.socket, &[FAREWELL]);
        self.release(handshake.lane, &handshake.socket);
    }

    /// Takes back a lane whose socket is about to be closed.
    pub(super) fn release(&mut self, lane: usize, socket: &Socket) {
        // A child that is being spawned may hold the socket a little longer, which would keep it in the `epoll`.
        let _ = self.epoll.delete(socket);
        self.free_lanes.push(lane);
    }
}

/// Fails unless a node that has so many `peers` can afford one more, whose socket has the number `descriptor`.
/// UDP works too, so sharing leaves the application half of its descriptors and most of its address space.
pub(super) fn check_limits(descriptor: RawFd, peers: usize) -> io::Result<()> {
    // Only there does Rust promise that loading a 64-bit word does not write to it.
    if cfg!(not(target_pointer_width = "64")) {
        return Err(io::Error::other("this is not a 64-bit process"));
    }
    let limits = sys::limits();
    if descriptor as u64 >= limits.descriptors / 2 {
        return Err(io::Error::other("the process is short of descriptors"));
    }
    if (peers as u64 + 2) * MEMORY_BYTES as u64 > limits.address_space / 8 {
        return Err(io::Error::other("the process is short of address space"));
    }
    Ok(())
}

/// Wipes what an earlier peer has left in a lane. Slots are used from the first on, so unused pages stay untouched.
fn clear_lane(memory: &OwnMemory, lane: usize) {
    let lane = &memory.control().lanes[lane];
    lane.freed.0.store(0, Relaxed);
    lane.revoked.0.store(0, Relaxed);
    for slot in lane.slots.iter().take_while(|slot| slot.load(Relaxed) != 0) {
        slot.store(0, Relaxed);
    }
}
