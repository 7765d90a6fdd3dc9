//! The fallback for a path that loses bursts although it passes single datagrams.
//!
//! Nothing is acknowledged, so the subscriber is the one to notice: a peer's receipt arrives, and none of
//! the repairs that were sent before it. The subscriber then asks for single datagrams and for bursts in
//! turn. If only the former keep arriving, its digests tell the peer so. That peer sends singly from
//! then on, and probes the path with a burst now and then.

use std::net::SocketAddr;

use super::sender::{Dispatch, SAFE_DATAGRAM, Sender};
use crate::protocol::path::Bursts;
use vcast_wire::chunk::Tag;
use vcast_wire::gossip::{Gossip, LogId};

const MAX_PATHS: usize = 32;
/// Single datagrams are tried after this many bursts in a row were lost.
const SUSPICIOUS: u32 = 2;
/// The path is blamed when this many were, and between them this many solicitations were answered singly.
const LOST_BURSTS: u32 = 5;
const GOOD_SINGLES: u32 = 2;
const ROUNDS_BETWEEN_PROBES: u32 = 20;
/// A peer is forgotten when it has been silent for this many probes.
const SILENT_PROBES: u32 = 5;

/// Whether `served` bytes of repairs surely take several datagrams. Fewer are always sent singly, since
/// the asker could not tell whether a burst was lost.
pub fn shows_bursts(served: usize) -> bool {
    served > SAFE_DATAGRAM
}

/// The path from a peer whose last burst of repairs was lost.
struct Suspect {
    peer: SocketAddr,
    lost_bursts: u32,
    good_singles: u32,
    tries_singly: bool,
    is_reported: bool,
}

impl Suspect {
    fn loses_bursts(&self) -> bool {
        self.lost_bursts >= LOST_BURSTS && self.good_singles >= GOOD_SINGLES
    }
}

/// The receiving side: finds out whose bursts do not arrive.
#[derive(Default)]
pub struct BurstWatch {
    suspects: Vec<Suspect>,
}

impl BurstWatch {
    /// Whether `peer` should be asked for single datagrams.
    pub fn wants_singly(&self, peer: SocketAddr) -> bool {
        self.suspects.iter().any(|path| path.peer == peer && (path.tries_singly || path.loses_bursts()))
    }

    pub fn loses_bursts_of(&self, peer: SocketAddr) -> bool {
        self.suspects.iter().any(|path| path.peer == peer && path.loses_bursts())
    }

    /// Returns true once each time that the bursts of `peer` have turned out to be lost.
    pub fn take_news(&mut self, peer: SocketAddr) -> bool {
        let path = self.suspects.iter_mut().find(|path| path.peer == peer && path.loses_bursts());
        path.is_some_and(|path| !std::mem::replace(&mut path.is_reported, true))
    }

    /// Notes that a burst of `peer` has arrived.
    pub fn clear(&mut self, peer: SocketAddr) {
        self.suspects.retain(|path| path.peer != peer);
    }

    /// Takes in the outcome of a solicitation for which `peer` has sent `served` bytes.
    pub fn judge(&mut self, peer: SocketAddr, singly: bool, served: usize, any_arrived: bool) {
        if !shows_bursts(served) {
            return;
        }
        match (self.suspects.iter_mut().find(|path| path.peer == peer), singly, any_arrived) {
            (Some(_), false, true) => self.clear(peer),
            (Some(path), false, false) => {
                path.lost_bursts = path.lost_bursts.saturating_add(1);
                path.tries_singly = path.lost_bursts >= SUSPICIOUS;
            }
            (Some(path), true, true) => {
                path.good_singles = path.good_singles.saturating_add(1);
                path.tries_singly = false;
            }
            (None, false, false) => {
                self.suspects.truncate(MAX_PATHS - 1);
                self.suspects.insert(
                    0,
                    Suspect { peer, lost_bursts: 1, good_singles: 0, tries_singly: false, is_reported: false },
                );
            }
            _ => {}
        }
    }
}

/// A peer that says that this node's bursts do not reach it.
struct Complaint {
    peer: SocketAddr,
    silent_probes: u32,
}

/// The sending side: knows whom bursts do not reach, and probes the paths to them.
#[derive(Default)]
pub struct Fallback {
    complaints: Vec<Complaint>,
    rounds_since_probes: u32,
    /// The peers whose probes are yet to be sent.
    unprobed: Vec<SocketAddr>,
}

impl Fallback {
    pub fn is_needed(&self) -> bool {
        !self.complaints.is_empty()
    }

    pub fn owes_probes(&self) -> bool {
        !self.unprobed.is_empty()
    }

    /// Takes in whether `peer` `complains`. Returns whether that is a new complaint, which is yet to be added.
    pub fn hear(&mut self, peer: SocketAddr, complains: bool) -> bool {
        let Some(index) = self.complaints.iter().position(|complaint| complaint.peer == peer) else {
            return complains && self.complaints.len() < MAX_PATHS;
        };
        if complains {
            self.complaints[index].silent_probes = 0;
        } else {
            self.complaints.remove(index);
        }
        false
    }

    pub fn add(&mut self, peer: SocketAddr) {
        self.complaints.push(Complaint { peer, silent_probes: 0 });
    }

    /// Returns the peers that are probed in this round. Each must be asked for a digest, which tells the result.
    pub fn next_round(&mut self, elapsed: u32) -> Vec<SocketAddr> {
        self.rounds_since_probes += elapsed;
        if self.rounds_since_probes < ROUNDS_BETWEEN_PROBES {
            return Vec::new();
        }
        self.rounds_since_probes = 0;
        self.complaints.retain_mut(|complaint| {
            complaint.silent_probes += 1;
            complaint.silent_probes <= SILENT_PROBES
        });
        self.unprobed = self.complaints.iter().map(|complaint| complaint.peer).collect();
        self.unprobed.clone()
    }

    pub fn send_probes(&mut self, sender: &mut Sender<'_>) {
        if !self.owes_probes() {
            return;
        }
        let probe = Gossip::BurstProbe.encode();
        let is_sent = sender.burst(Dispatch::new(&self.unprobed, LogId(0)), |burst| {
            for _ in 0..Bursts::probe_count(SAFE_DATAGRAM) {
                burst.put(Tag::Gossip, &(), &probe);
                burst.pad();
            }
        });
        if is_sent {
            self.unprobed.clear();
        }
    }
}
