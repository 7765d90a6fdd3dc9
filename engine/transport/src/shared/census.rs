//! Finds the multicast addresses whose listeners on this host are all peers.
//!
//! Each peer lists the addresses that it has joined, and the kernel counts the sockets that have. Where the two agree,
//! multicast goes through shared memory. Where the kernel counts more, a *stranger* listens: another user's node, one that
//! does not share or has not been met yet, or any other program. That address then gets UDP alone, which reaches the peers
//! too. So nobody hears a datagram twice, and a stranger needs to know nothing of all this.
#![forbid(unsafe_code)]

use std::collections::BTreeMap;
use std::net::IpAddr;
use std::time::Duration;

use super::peer::Peer;
use crate::Interface;
use crate::listeners::ListenerCounts;
use crate::sys::coarse_clock;

/// A node that joins sends a datagram, which has the count taken again. A stranger that is silent waits for this period.
const PERIOD: Duration = Duration::from_millis(250);
/// The pause that a count earns, and that each address in it adds: some hundred times the work.
const PAUSE: Duration = Duration::from_millis(1);
const PAUSE_PER_ADDRESS: Duration = Duration::from_micros(20);
/// Reading this many addresses of a peer is as much work as counting one.
const LISTED_PER_COUNTED: usize = 8;
/// After a quiet time, counts may follow each other at once until their pauses add up to this.
const CREDIT: Duration = Duration::from_millis(100);
/// Where counting is costly, the period is this many pauses.
const PAUSES_PER_PERIOD: u32 = 25;

/// The listeners of one multicast address.
#[derive(Default)]
struct Audience {
    /// The indices of the peers that have joined it.
    peers: Vec<usize>,
    /// Whether this node has too.
    includes_me: bool,
    /// Whether the kernel has counted just those.
    is_known: bool,
}

pub(super) struct Census {
    /// Without these, all multicast is UDP.
    kernel_counts: Option<ListenerCounts>,
    /// The addresses that peers have joined.
    audiences: BTreeMap<IpAddr, Audience>,
    /// The version of each peer's list at the last count, or `None` if that count no longer holds.
    versions: Option<Vec<u64>>,
    /// Whether a stranger may have joined since.
    is_doubted: bool,
    due: Duration,
    not_before: Duration,
}

impl Census {
    pub(super) fn new(interface: &Interface) -> Self {
        Self {
            kernel_counts: ListenerCounts::open(interface).ok(),
            audiences: BTreeMap::new(),
            versions: None,
            is_doubted: false,
            due: Duration::ZERO,
            not_before: Duration::ZERO,
        }
    }

    /// Follows a change of the peers, or of this node's own addresses.
    pub(super) fn forget(&mut self) {
        self.versions = None;
        self.audiences.clear();
    }

    /// Follows a datagram that came by UDP from this host.
    #[inline]
    pub(super) fn doubt(&mut self) {
        self.is_doubted = true;
    }

    /// The indices of the `peers` that listen to `group`, if some do and nobody else on this host does.
    /// `joined` are this node's own addresses.
    #[inline]
    pub(super) fn listeners(&mut self, group: IpAddr, peers: &[Peer], joined: &[IpAddr]) -> Option<&[usize]> {
        let versions = peers.iter().map(|peer| peer.groups().version());
        if self.versions.as_ref().is_some_and(|counted| !versions.eq(counted.iter().copied())) {
            self.forget();
        }
        let now = coarse_clock();
        let is_wanted = self.versions.is_none() || now >= self.due || (self.is_doubted && self.known(group).is_some());
        if is_wanted && now >= self.not_before {
            self.count(now, peers, joined);
        }
        self.known(group)
    }

    #[inline]
    fn known(&self, group: IpAddr) -> Option<&[usize]> {
        self.audiences.get(&group).filter(|audience| audience.is_known).map(|audience| &audience.peers[..])
    }

    #[cold]
    fn count(&mut self, now: Duration, peers: &[Peer], joined: &[IpAddr]) {
        let mut work = 0;
        if self.versions.is_none() {
            work += self.read_lists(peers, joined) / LISTED_PER_COUNTED;
        }
        self.is_doubted = false;
        for audience in self.audiences.values_mut() {
            audience.is_known = false;
        }
        if !self.audiences.is_empty()
            && let Some(Ok(counts)) = self.kernel_counts.as_mut().map(ListenerCounts::read)
        {
            for (group, sockets) in counts {
                work += 1;
                if let Some(audience) = self.audiences.get_mut(&group) {
                    audience.is_known = sockets == audience.peers.len() + usize::from(audience.includes_me);
                }
            }
        }
        let pause = PAUSE + PAUSE_PER_ADDRESS * work as u32;
        self.not_before = self.not_before.max(now.saturating_sub(CREDIT)) + pause;
        self.due = now + PERIOD.max(PAUSES_PER_PERIOD * pause);
    }

    /// Reads which addresses the peers have joined, and returns how many they list in all.
    fn read_lists(&mut self, peers: &[Peer], joined: &[IpAddr]) -> usize {
        self.versions = Some(peers.iter().map(|peer| peer.groups().version()).collect());
        let mut listed = 0;
        for (index, peer) in peers.iter().enumerate().filter(|(_, peer)| peer.hears_multicast) {
            for group in peer.groups().read() {
                let audience = self.audiences.entry(group).or_default();
                if audience.peers.last() != Some(&index) {
                    audience.peers.push(index);
                }
                listed += 1;
            }
        }
        for group in joined {
            if let Some(audience) = self.audiences.get_mut(group) {
                audience.includes_me = true;
            }
        }
        listed
    }
}
