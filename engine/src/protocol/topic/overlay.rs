//! How a node finds peers, and which of them it gossips to in a round.

use std::net::SocketAddr;
use std::time::Duration;

use super::beacon::Beacons;
use super::peers::{Peers, choose};
use crate::protocol::endpoint::Endpoint;
use crate::protocol::seeds::SeedScan;
use crate::protocol::time::Time;
use vcast_wire::gossip::Contact;

/// Rounds between greetings to a seed or a lost peer. A node with a full view greets seeds far more rarely.
const REVISIT: u32 = 10;
const RARELY: u32 = 32;
/// The same as `REVISIT`, in idle rounds.
const IDLE_REVISIT: u32 = 4;

/// The nodes that get a digest in one round.
pub struct Partners {
    /// These are also offered a swap of contacts. Only the last swap gives up entries.
    pub swaps: Vec<SocketAddr>,
    pub other: Option<SocketAddr>,
}

pub struct Overlay {
    pub peers: Peers,
    pub seeds: SeedScan,
    pub beacons: Beacons,
}

impl Overlay {
    pub fn new(now: Time, endpoint: &mut Endpoint) -> Self {
        let peers = Peers::new(endpoint.settings.address);
        Self { peers, seeds: SeedScan::default(), beacons: Beacons::new(now, endpoint) }
    }

    /// Chooses the partners of the round with this `number`.
    pub fn partners(&mut self, now: Time, number: u32, idle: bool, endpoint: &mut Endpoint) -> Partners {
        let [oldest, other] = self.peers.next_round(now, idle, endpoint);
        let revisit = if idle { IDLE_REVISIT } else { REVISIT };
        let seeds = if self.peers.is_empty() {
            if idle { 1 } else { 3 }
        } else {
            usize::from(number.is_multiple_of(if self.peers.is_full() { revisit * RARELY } else { revisit }))
        };
        let mut swaps = self.choose_seeds(seeds, endpoint);
        if number.is_multiple_of(revisit) {
            swaps.extend(self.peers.next_lost());
        }
        swaps.extend(oldest);
        Partners { swaps, other }
    }

    /// Up to `count` random seeds, and as many at further ports. A node that has just started tries all of those.
    fn choose_seeds(&mut self, count: usize, endpoint: &mut Endpoint) -> Vec<SocketAddr> {
        let me = endpoint.settings.address;
        let mut chosen = self.seeds.sweep().unwrap_or_default();
        if count > 0 {
            for seeds in [self.seeds.usual(), self.seeds.next_further()] {
                let others = seeds.iter().copied().filter(|&seed| seed != me);
                chosen.extend((0..count).filter_map(|_| choose(endpoint, others.clone())));
            }
        }
        chosen.retain(|&seed| seed != me);
        chosen.dedup();
        chosen
    }

    /// Notes that a beacon is sent now, and returns the contacts to put in it.
    pub fn beacon(&mut self, now: Time, me: Contact, round: Duration, endpoint: &mut Endpoint) -> Vec<Contact> {
        if let Some(last) = self.beacons.send(now, endpoint, round) {
            self.peers.adopt(endpoint, last);
        }
        [me].into_iter().chain(self.peers.sample(endpoint, 3, me.address)).collect()
    }

    /// Takes in a beacon. If this node knew nobody before, returns a peer to swap with at once.
    pub fn on_beacon(
        &mut self,
        now: Time,
        contacts: &[Contact],
        round: Duration,
        endpoint: &mut Endpoint,
    ) -> Option<SocketAddr> {
        let (&from, others) = contacts.split_first()?;
        let was_alone = self.peers.is_empty();
        let answer_within = others.is_empty().then(|| if self.peers.is_full() { round } else { round / 32 });
        self.beacons.hear(now, endpoint, from, round, answer_within);
        self.peers.hear(from);
        self.peers.merge(others, &[]);
        if was_alone { self.peers.any(endpoint) } else { None }
    }
}
