//! A node's shared memory, its doorbell, and the peers that read them.
#![forbid(unsafe_code)]

use std::io;
use std::net::{IpAddr, SocketAddr};
use std::os::fd::{AsFd, BorrowedFd};

use vcast_ringbuf::lane::{Pushed, Sleeper};
use vcast_ringbuf::prefetch_for_writing;

use super::census::Census;
use super::doorbell::{self, Doorbell};
use super::memory::OwnMemory;
use super::peer::{Entry, Parting, Peer};
use super::pool::{ALIGNMENT, Pool};
use super::rendezvous::{Meeting, Rendezvous};
use super::{Credentials, Sharing};
use crate::{Arrival, BURST_BYTES};

/// One `receive` takes at most this many bursts from each peer.
const BURSTS_PER_PEER: usize = 64;
/// A lane holds no more than this, unless its writer goes on after its farewell.
const LAST_BURSTS: usize = 4096;
/// A burst of this size wakes its readers at once, so that they work while the next is written.
const LARGE_BURST: usize = 16 << 10;
/// A burst with one short message fits in this.
const SMALL_BURST: usize = 256;

/// One reader of the next burst.
#[derive(Clone, Copy)]
struct Recipient {
    index: usize,
    multicast: bool,
}

pub(super) struct Peers {
    /// In the order of their addresses.
    list: Vec<Peer>,
    /// The peers that have corrupted their memory. Each keeps its lane and its pins until it has stopped reading.
    dismissed: Vec<Peer>,
    rendezvous: Rendezvous,
    census: Census,
    /// The multicast addresses that this node has joined.
    joined: Vec<IpAddr>,
    memory: OwnMemory,
    pool: Pool,
    receive_buffer: usize,
    recipients: Vec<Recipient>,
    /// Whether a burst has been published since the doorbells were last looked at.
    has_published: bool,
    bell: Doorbell,
    /// Whether any other node can ring the doorbell.
    is_bell_shared: bool,
    sleeper: Sleeper,
    waits_for_udp: bool,
    incoming: Box<[u8]>,
    sent: u64,
    dropped: u64,
}

impl Peers {
    pub(super) fn new(
        rendezvous: Rendezvous,
        census: Census,
        bell: Doorbell,
        receive_buffer: usize,
    ) -> io::Result<Self> {
        Ok(Self {
            list: Vec::new(),
            dismissed: Vec::new(),
            rendezvous,
            census,
            joined: Vec::new(),
            memory: OwnMemory::new()?,
            pool: Pool::new(receive_buffer),
            receive_buffer,
            recipients: Vec::new(),
            has_published: false,
            bell,
            is_bell_shared: false,
            sleeper: Sleeper::default(),
            waits_for_udp: false,
            incoming: vec![0; BURST_BYTES].into(),
            sent: 0,
            dropped: 0,
        })
    }

    #[inline]
    pub(super) fn is_empty(&self) -> bool {
        self.list.is_empty()
    }

    pub(super) fn fds(&self) -> [BorrowedFd<'_>; 2] {
        [self.bell.fd(), self.rendezvous.fd()]
    }

    pub(super) fn sharing(&self) -> Sharing {
        Sharing { peers: self.list.iter().map(|peer| peer.address).collect(), sent: self.sent, dropped: self.dropped }
    }

    #[inline]
    pub(super) fn find(&self, address: SocketAddr) -> Option<usize> {
        self.list.binary_search_by(|peer| peer.address.cmp(&address)).ok()
    }

    /// Lists an address that the kernel has let this node join.
    pub(super) fn join(&mut self, group: IpAddr) {
        if !self.joined.contains(&group) {
            self.joined.push(group);
            self.memory.control().groups.publish(&self.joined, self.joined.len() - 1);
            self.census.forget();
        }
    }

    /// Takes an address off that list, before the kernel is told.
    pub(super) fn leave(&mut self, group: IpAddr) {
        if let Some(index) = self.joined.iter().position(|&joined| joined == group) {
            self.joined.remove(index);
            self.memory.control().groups.publish(&self.joined, index);
            self.census.forget();
        }
    }
}

/// Meeting and parting.
impl Peers {
    /// Follows a datagram that went by UDP to or from `address` on this host. Returns whether a handshake has begun.
    pub(super) fn meet(&mut self, address: SocketAddr) -> bool {
        !is_known(&self.list, &self.dismissed, address) && self.rendezvous.dial(address)
    }

    /// Follows a datagram that came by UDP from this host, perhaps from a node that has just joined a group.
    pub(super) fn doubt_census(&mut self) {
        self.census.doubt();
    }

    /// Attends to the Unix sockets. Returns `None` if they had no news, and otherwise how much `sink` was given.
    pub(super) fn attend(&mut self, sink: &mut dyn FnMut(Arrival<'_>)) -> Option<usize> {
        let (mut ready, mut arrivals) = (Vec::new(), 0);
        if !self.rendezvous.poll(&mut ready) {
            return None;
        }
        for lane in ready {
            self.is_bell_shared = true;
            let is_peer = |address| is_known(&self.list, &self.dismissed, address);
            match self.rendezvous.advance(lane, &self.memory, self.bell.button.as_fd(), is_peer) {
                Meeting::Pending => {}
                Meeting::Met(peer) => {
                    tracing::debug!(address = %peer.address, "sharing memory with a local node");
                    self.list.insert(self.list.partition_point(|other| other.address < peer.address), peer);
                    self.census.forget();
                }
                Meeting::Established => arrivals += self.part(lane, sink),
            }
        }
        Some(arrivals)
    }

    /// Lets the peer of `lane` go, if it has parted. Returns how much `sink` was given.
    fn part(&mut self, lane: usize, sink: &mut dyn FnMut(Arrival<'_>)) -> usize {
        let take = |peers: &mut Vec<Peer>| {
            let index = peers.iter().position(|peer| peer.lane == lane)?;
            let parting = peers[index].parting()?;
            Some((peers.remove(index), parting))
        };
        let Some((mut peer, parting)) = take(&mut self.list).or_else(|| take(&mut self.dismissed)) else { return 0 };
        self.census.forget();
        let mut arrivals = 0;
        if !peer.is_corrupt {
            for _ in 0..LAST_BURSTS {
                arrivals += peer.receive(self.memory.control(), LAST_BURSTS - arrivals, &mut self.incoming, sink);
                if !peer.waits_for_udp {
                    break;
                }
            }
            if parting == Parting::Closed {
                sink(Arrival::PeerClosed(peer.address));
                arrivals += 1;
            }
        }
        if parting == Parting::Farewell {
            self.rendezvous.put_off(peer.address);
            peer.say_farewell();
        }
        self.discard(peer);
        arrivals
    }

    fn discard(&mut self, mut peer: Peer) {
        self.pool.release(&mut peer.pins, u64::MAX);
        self.rendezvous.release(peer.lane, &peer.socket);
    }

    #[cold]
    fn dismiss_corrupt(&mut self) {
        for peer in self.list.extract_if(.., |peer| peer.is_corrupt) {
            tracing::warn!(address = %peer.address, "a local node has corrupted its shared memory; using UDP with it");
            peer.say_farewell();
            self.dismissed.push(peer);
        }
        self.census.forget();
    }

    /// Says farewell to every node. They may still be reading, so this node's memory must not be written again.
    pub(super) fn part_from_all(&mut self) {
        while let Some(peer) = self.list.pop().or_else(|| self.dismissed.pop()) {
            peer.say_farewell();
            self.discard(peer);
        }
        self.rendezvous.abandon_all();
        self.census.forget();
    }

    /// Starts afresh with other `credentials`, and with new memory: a peer can read the old for as long as it likes.
    /// After an error, nothing must be sent through this any more.
    pub(super) fn restart(&mut self, credentials: Box<dyn Credentials>) -> io::Result<()> {
        self.part_from_all();
        self.rendezvous.set_credentials(credentials);
        (self.memory, self.pool, self.sleeper) =
            (OwnMemory::new()?, Pool::new(self.receive_buffer), Sleeper::default());
        self.memory.control().groups.publish(&self.joined, 0);
        Ok(())
    }
}

fn is_known(list: &[Peer], dismissed: &[Peer], address: SocketAddr) -> bool {
    list.iter().chain(dismissed).any(|peer| peer.address == address)
}

/// Sending.
impl Peers {
    /// Begins a burst, which has no recipients yet.
    #[inline]
    pub(super) fn begin(&mut self) {
        self.recipients.clear();
    }

    /// Adds the peer at `to` to the recipients, if there is one.
    #[inline]
    pub(super) fn add_peer(&mut self, to: SocketAddr) -> bool {
        let found = self.find(to);
        self.recipients.extend(found.map(|index| Recipient { index, multicast: false }));
        found.is_some()
    }

    /// Adds the peers that have joined `group`, unless someone else on this host has too.
    #[inline]
    pub(super) fn add_group(&mut self, group: IpAddr) -> bool {
        let Some(listeners) = self.census.listeners(group, &self.list, &self.joined) else { return false };
        self.recipients.extend(listeners.iter().map(|&index| Recipient { index, multicast: true }));
        true
    }

    /// Where to write the burst, if it has recipients.
    #[inline]
    pub(super) fn buffer(&mut self) -> Option<&mut [u8]> {
        if self.recipients.is_empty() {
            return None;
        }
        if !self.pool.has_room() {
            self.open_block();
        }
        self.memory.pool_mut(self.pool.offset(), BURST_BYTES)
    }

    fn open_block(&mut self) {
        for peer in self.list.iter_mut().filter(|peer| !peer.pins.is_empty()) {
            peer.reclaim(&mut self.pool);
        }
        while !self.pool.open_block()
            && let Some(slowest) = self.list.iter_mut().chain(&mut self.dismissed).min_by_key(|peer| peer.pins.oldest())
        {
            slowest.evict(self.memory.control(), &mut self.pool);
        }
    }

    /// Follows multicast that has left by UDP, and that peers may hear. What they are sent next must not overtake it.
    pub(super) fn note_udp(&mut self) {
        for peer in &mut self.list {
            peer.was_sent_udp = true;
        }
    }

    /// Passes the start of that buffer to the recipients. It has the shape of a burst.
    #[inline]
    pub(super) fn publish(&mut self, len: usize, segment: usize, private: bool) {
        let (offset, segment, mut is_kept) = (self.pool.offset(), segment.min(len), false);
        for Recipient { index, multicast } in self.recipients.drain(..) {
            let entry = Entry { offset, len, segment, multicast, private, follows_udp: false };
            if self.list[index].push(self.memory.control(), &mut self.pool, entry) {
                is_kept = true;
                self.sent += 1;
            } else {
                self.dropped += 1;
            }
        }
        if is_kept {
            self.pool.advance(len);
            self.has_published = true;
        }
        if len >= LARGE_BURST {
            self.ring();
        }
    }

    /// Wakes the peers that sleep, and have been sent something.
    #[inline]
    pub(super) fn ring(&mut self) {
        if std::mem::take(&mut self.has_published) {
            let pushed = Pushed::fence();
            for peer in &mut self.list {
                peer.ring(pushed);
            }
            // The last readers of these lines still have them, and the next burst would wait to take them back.
            if let Some(next) = self.memory.pool_mut(self.pool.offset(), SMALL_BURST) {
                for line in next.chunks(ALIGNMENT) {
                    prefetch_for_writing(line.as_ptr());
                }
            }
        }
    }
}

/// Receiving.
impl Peers {
    /// Whether any peer has written something that has not been received.
    #[inline]
    pub(super) fn is_ready(&self) -> bool {
        self.list.iter().any(Peer::is_ready)
    }

    /// Whether the last [`receive`](Self::receive) has held a burst back. The next must follow a receive from UDP.
    #[inline]
    pub(super) fn waits_for_udp(&self) -> bool {
        self.waits_for_udp
    }

    /// Hands over a bounded number of bursts, and returns how many.
    #[inline]
    pub(super) fn receive(&mut self, sink: &mut dyn FnMut(Arrival<'_>)) -> usize {
        let (mut arrivals, mut any_corrupt) = (0, false);
        self.waits_for_udp = false;
        for peer in &mut self.list {
            arrivals += peer.receive(self.memory.control(), BURSTS_PER_PEER, &mut self.incoming, sink);
            self.waits_for_udp |= peer.waits_for_udp;
            any_corrupt |= peer.is_corrupt;
        }
        if any_corrupt {
            self.dismiss_corrupt();
        }
        arrivals
    }

    /// Has the doorbell ring for whatever has been written, or will be.
    pub(super) fn arm(&mut self) {
        if self.sleeper.is_armed() {
            return;
        }
        if self.is_bell_shared {
            self.bell.clear();
        }
        self.sleeper.arm(&self.memory.control().sleeps.0);
        if self.is_ready() {
            doorbell::ring(&self.bell.button);
        }
    }

    /// Returns whether the doorbell was armed.
    #[inline]
    pub(super) fn disarm(&mut self) -> bool {
        let was_armed = self.sleeper.is_armed();
        self.sleeper.disarm(&self.memory.control().sleeps.0);
        was_armed
    }
}
