//! Raw's flow control, which keeps senders from overrunning the receivers' socket buffers.

use std::time::Duration;

use crate::clock;

/// A window shut for this long is taken to have lost its datagrams or their acknowledgements.
const STALL: Duration = Duration::from_millis(20);

#[derive(Clone, Copy, Default)]
struct Peer {
    /// One past the highest number heard from the peer.
    heard: u64,
    /// The value of `heard` that the peer was last told.
    told: u64,
    /// One past the highest of our numbers that the peer has acknowledged.
    acknowledged: u64,
}

pub struct Window {
    own: usize,
    /// How many datagrams may be unacknowledged.
    size: u64,
    peers: Vec<Peer>,
    shut_since: Option<Duration>,
}

impl Window {
    pub fn new(own: usize, members: usize, size: u64) -> Self {
        Self { own, size, peers: vec![Peer::default(); members], shut_since: None }
    }

    /// Whether datagrams up to `end` may be sent, with those up to `sent` gone already.
    pub fn admits(&mut self, sent: u64, end: u64) -> bool {
        self.peers[self.own].acknowledged = sent;
        if self.peers.iter().any(|peer| end > peer.acknowledged + self.size) {
            let now = clock::now();
            if now - *self.shut_since.get_or_insert(now) < STALL {
                return false;
            }
            for peer in &mut self.peers {
                peer.acknowledged = sent;
            }
        }
        self.shut_since = None;
        true
    }

    pub fn hear(&mut self, sender: usize, number: u64) {
        let heard = &mut self.peers[sender].heard;
        *heard = (*heard).max(number + 1);
    }

    pub fn acknowledge(&mut self, by: usize, end: u64) {
        let acknowledged = &mut self.peers[by].acknowledged;
        *acknowledged = (*acknowledged).max(end);
    }

    /// A peer that has at least `lag` datagrams unacknowledged, and what to tell it.
    pub fn owed(&mut self, lag: u64) -> Option<(usize, u64)> {
        let mut peers = self.peers.iter_mut().enumerate();
        let (index, peer) = peers.find(|(_, peer)| peer.heard - peer.told >= lag)?;
        peer.told = peer.heard;
        Some((index, peer.told))
    }

    /// The longest burst. Acknowledging at this lag keeps the window from ever staying shut.
    pub fn half(&self) -> u64 {
        self.size / 2
    }
}
