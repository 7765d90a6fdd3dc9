//! A partial view of the topic's nodes, kept random and alive by swapping parts of it (after Cyclon).

use std::collections::VecDeque;
use std::net::SocketAddr;
use std::time::Duration;

use crate::protocol::endpoint::Endpoint;
use crate::protocol::time::Time;
use vcast_wire::gossip::Contact;

pub const VIEW_SIZE: usize = 12;
/// How many contacts change hands in a swap.
const SWAP: usize = 4;
/// A peer is dropped after this many rounds' digests without an answer.
const MISSES: u8 = 4;
const MAX_LOST: usize = 8;

struct Peer {
    contact: Contact,
    misses: u8,
    /// When the first of the unanswered digests was sent.
    asked: Time,
}

impl From<Contact> for Peer {
    fn from(contact: Contact) -> Self {
        Self { contact, misses: 0, asked: Time::NEVER }
    }
}

pub struct Peers {
    me: SocketAddr,
    view: Vec<Peer>,
    /// The peer that was asked to swap, then those that it was offered.
    offered: Vec<SocketAddr>,
    /// Peers that fell silent. They may be on the far side of a partition.
    lost: VecDeque<SocketAddr>,
}

/// Any one of `items`.
pub fn choose<T>(endpoint: &mut Endpoint, mut items: impl Iterator<Item = T> + Clone) -> Option<T> {
    let count = items.clone().count().max(1) as u64;
    items.nth((endpoint.random() % count) as usize)
}

impl Peers {
    pub fn new(me: SocketAddr) -> Self {
        Self { me, view: Vec::new(), offered: Vec::new(), lost: VecDeque::new() }
    }

    pub fn set_own_address(&mut self, me: SocketAddr) {
        self.me = me;
        self.remove(me);
    }

    pub fn contacts(&self) -> impl ExactSizeIterator<Item = &Contact> + Clone {
        self.view.iter().map(|peer| &peer.contact)
    }

    pub fn is_empty(&self) -> bool {
        self.view.is_empty()
    }

    /// If it is not, it holds the whole audience, or soon will.
    pub fn is_full(&self) -> bool {
        self.view.len() == VIEW_SIZE
    }

    pub fn contains(&self, address: SocketAddr) -> bool {
        self.find(address).is_some()
    }

    fn find(&self, address: SocketAddr) -> Option<usize> {
        self.view.iter().position(|peer| peer.contact.address == address)
    }

    /// Notes that a node is alive, and takes it in if there is room.
    pub fn hear(&mut self, contact: Contact) {
        match self.find(contact.address) {
            Some(index) => self.view[index] = contact.into(),
            None => self.merge(&[contact], &[]),
        }
    }

    /// Takes in `contacts`: where there is room, and then in the place of those `given` away.
    pub fn merge(&mut self, contacts: &[Contact], given: &[SocketAddr]) {
        let mut given = given.iter();
        for &contact in contacts.iter().take(SWAP) {
            let (address, peer) = (contact.address, Peer::from(contact));
            let is_usable = address.is_ipv4() == self.me.is_ipv4()
                && address.ip().is_loopback() == self.me.ip().is_loopback()
                && !address.ip().is_multicast()
                && !address.ip().is_unspecified();
            if address == self.me || !is_usable || self.find(address).is_some() {
                continue;
            }
            if !self.is_full() {
                self.view.push(peer);
            } else if let Some(index) = given.find_map(|&address| self.find(address)) {
                self.view[index] = peer;
            }
        }
    }

    /// Takes in `contact` even if another must go.
    pub fn adopt(&mut self, endpoint: &mut Endpoint, contact: Contact) {
        let any = self.any(endpoint);
        self.merge(&[contact], any.as_slice());
    }

    pub fn remove(&mut self, address: SocketAddr) {
        self.view.retain(|peer| peer.contact.address != address);
    }

    /// Up to `count` random peers that seem alive, other than `except`.
    pub fn sample(&self, endpoint: &mut Endpoint, count: usize, except: SocketAddr) -> Vec<Contact> {
        let alive = self.view.iter().filter(|peer| peer.misses == 0 && peer.contact.address != except);
        let mut sample: Vec<_> = alive.map(|peer| peer.contact).collect();
        while sample.len() > count {
            sample.swap_remove((endpoint.random() % sample.len() as u64) as usize);
        }
        sample
    }

    /// A random peer.
    pub fn any(&self, endpoint: &mut Endpoint) -> Option<SocketAddr> {
        choose(endpoint, self.contacts()).map(|contact| contact.address)
    }

    /// A random subscriber, if possible one that seems alive.
    pub fn any_subscriber(&self, endpoint: &mut Endpoint) -> Option<SocketAddr> {
        let subscribers = self.view.iter().filter(|peer| peer.contact.subscribes);
        let peer = choose(endpoint, subscribers.clone().filter(|peer| peer.misses == 0))
            .or_else(|| choose(endpoint, subscribers));
        peer.map(|peer| peer.contact.address)
    }

    /// Drops the peers that have left several digests unanswered, the first of them for `patience`.
    pub fn drop_silent(&mut self, now: Time, patience: Duration) {
        for peer in self.view.extract_if(.., |peer| peer.misses >= MISSES && now - peer.asked >= patience) {
            self.lost.retain(|&address| address != peer.contact.address);
            self.lost.truncate(MAX_LOST - 1);
            self.lost.push_front(peer.contact.address);
        }
    }

    /// Returns whom to gossip to: the peer longest unheard of, to swap with, and unless the round is `idle` a random one.
    pub fn next_round(&mut self, now: Time, idle: bool, endpoint: &mut Endpoint) -> [Option<SocketAddr>; 2] {
        for peer in &mut self.view {
            peer.contact.age = peer.contact.age.saturating_add(1);
        }
        let oldest = (0..self.view.len()).max_by_key(|&index| self.view[index].contact.age);
        let other = choose(endpoint, (0..self.view.len()).filter(|&index| Some(index) != oldest));
        let chosen = [oldest, other.filter(|_| !idle)];
        for index in chosen.into_iter().flatten() {
            let peer = &mut self.view[index];
            (peer.misses, peer.asked) = (peer.misses.saturating_add(1), peer.asked.min(now));
        }
        chosen.map(|index| Some(self.view[index?].contact.address))
    }

    /// A former peer to try again, each in turn.
    pub fn next_lost(&mut self) -> Option<SocketAddr> {
        self.lost.rotate_left(self.lost.len().min(1));
        self.lost.back().copied()
    }

    /// Starts a swap with `peer`, and returns what to offer it.
    pub fn offer(&mut self, endpoint: &mut Endpoint, me: Contact, peer: SocketAddr) -> Vec<Contact> {
        let others = self.sample(endpoint, SWAP - 1, peer);
        self.offered = [peer].into_iter().chain(others.iter().map(|contact| contact.address)).collect();
        [me].into_iter().chain(others).collect()
    }

    /// Takes up the offer of `peer`, and returns what it gets for it.
    pub fn accept(&mut self, endpoint: &mut Endpoint, peer: SocketAddr, offer: &[Contact]) -> Vec<Contact> {
        let given = self.sample(endpoint, SWAP, peer);
        self.merge(offer, &given.iter().map(|contact| contact.address).collect::<Vec<_>>());
        given
    }

    /// Takes in what `peer` gave for an offer.
    pub fn complete(&mut self, peer: SocketAddr, given: &[Contact]) {
        self.lost.retain(|&address| address != peer);
        let offered = if self.offered.first() == Some(&peer) { std::mem::take(&mut self.offered) } else { Vec::new() };
        self.merge(given, &offered);
    }
}
