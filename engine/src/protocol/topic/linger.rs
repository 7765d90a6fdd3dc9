//! How long a publisher stays after it was asked to leave.
//!
//! It stays while subscribers ask for repairs. In a sealed topic it also waits for the subscribers that
//! it knows of and that lack the [proof](super::liveness) that it is live, since they would drop its messages.

use std::net::SocketAddr;

use super::peers::{Peers, VIEW_SIZE};
use super::rounds::Rounds;

/// A publisher stays until it has been asked for nothing for this many rounds and three round trips.
const QUIET_ROUNDS: u32 = 5;
/// It stays at most this many rounds after it has published everything.
const MAX_ROUNDS: u32 = 50;
const MAX_SUBSCRIBERS: usize = 2 * VIEW_SIZE;

struct Subscriber {
    address: SocketAddr,
    /// Rounds since it was heard from.
    silence: u32,
    has_proof: bool,
}

pub struct Linger {
    /// Rounds since this node's own log was last published or asked for.
    unwanted: u32,
    /// Rounds since the node was leaving and had published everything.
    stayed: u32,
    /// The subscribers that were heard from directly. One that has stopped stays here after the view has dropped it.
    subscribers: Vec<Subscriber>,
}

impl Linger {
    pub fn new() -> Self {
        Self { unwanted: u32::MAX, stayed: 0, subscribers: Vec::new() }
    }

    /// Notes that this node's own log was published or asked for.
    #[inline]
    pub fn note_wanted(&mut self) {
        self.unwanted = 0;
    }

    /// Notes that a subscriber of a sealed topic is running, and whether it is now known to have its proof.
    pub fn hear(&mut self, address: SocketAddr, has_proof: bool) {
        let had_proof = self.subscribers.iter().any(|known| known.address == address && known.has_proof);
        self.forget(address);
        self.subscribers.truncate(MAX_SUBSCRIBERS - 1);
        self.subscribers.insert(0, Subscriber { address, silence: 0, has_proof: has_proof || had_proof });
    }

    pub fn forget(&mut self, address: SocketAddr) {
        self.subscribers.retain(|known| known.address != address);
    }

    /// The last round counts for `elapsed`.
    pub fn next_round(&mut self, elapsed: u32, is_lingering: bool, peers: &Peers) {
        self.unwanted = self.unwanted.saturating_add(elapsed);
        self.stayed += u32::from(is_lingering);
        self.subscribers.retain_mut(|subscriber| {
            subscriber.silence = subscriber.silence.saturating_add(elapsed);
            subscriber.silence <= MAX_ROUNDS || peers.contains(subscriber.address)
        });
    }

    /// The subscribers that may yet need this node for their proof.
    pub fn awaited(&self, peers: &Peers) -> impl Iterator<Item = SocketAddr> {
        // In a large audience, the subscribers that have the proof pass it on.
        let is_spreading = peers.is_full() && self.subscribers.iter().any(|subscriber| subscriber.has_proof);
        let lacking = self.subscribers.iter().filter(move |subscriber| !subscriber.has_proof && !is_spreading);
        lacking.map(|subscriber| subscriber.address)
    }

    /// Whether no subscriber seems to need this node any more. One that `retains_nothing` has nothing to prove.
    pub fn is_unneeded(&self, retains_nothing: bool, peers: &Peers, rounds: &Rounds) -> bool {
        // A node that knows no peer waits one round trip of the longest path, to hear of any.
        let round_trips = if peers.is_empty() { 1 } else { 3 };
        let is_quiet = self.unwanted > QUIET_ROUNDS + rounds.count_in(round_trips * rounds.round_trip.longest());
        is_quiet && (retains_nothing || self.awaited(peers).next().is_none())
    }

    pub fn is_overdue(&self) -> bool {
        self.stayed > MAX_ROUNDS
    }
}
