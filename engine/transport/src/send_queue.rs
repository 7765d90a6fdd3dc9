//! The bursts that a transport has accepted, and that the kernel has had no room for yet.
//!
//! A transport hands out no buffer while any burst waits here. So a full send buffer slows the
//! protocol down and loses nothing, and the queue holds little more than one burst.
#![forbid(unsafe_code)]

use std::collections::VecDeque;
use std::net::SocketAddr;
use std::sync::Arc;
use std::time::{Duration, Instant};

/// This is more than one burst to the largest group, datagram by datagram, behind a batch of io_uring's sends.
const MAX_WAITING: usize = 16 << 10;
/// A device that has taken nothing for this long is broken, and what it refuses is lost.
/// Otherwise a node on it could never finish leaving.
const STALL: Duration = Duration::from_secs(1);

/// A burst for one destination.
pub(super) struct Waiting {
    /// The destinations of one burst share its bytes.
    bytes: Arc<[u8]>,
    pub(super) segment: usize,
    pub(super) to: SocketAddr,
    /// Whether multicast must reach this host too.
    pub(super) local: bool,
}

impl Waiting {
    pub(super) fn bytes(&self) -> &[u8] {
        &self.bytes
    }
}

#[derive(Default)]
pub(super) struct SendQueue {
    waiting: VecDeque<Waiting>,
    /// When the kernel first refused a burst since it last took a datagram.
    full_since: Option<Instant>,
}

impl SendQueue {
    pub(super) fn is_empty(&self) -> bool {
        self.waiting.is_empty()
    }

    /// Takes note that the kernel has taken a datagram.
    pub(super) fn progress(&mut self) {
        self.full_since = None;
    }

    /// Adds a burst behind the others. Returns false if it is lost instead.
    pub(super) fn push(&mut self, bytes: &[u8], segment: usize, to: SocketAddr, local: bool) -> bool {
        if self.waiting.len() >= MAX_WAITING || self.is_stalled() {
            return false;
        }
        let bytes = match self.waiting.back() {
            Some(last) if last.bytes() == bytes => last.bytes.clone(),
            _ => bytes.into(),
        };
        self.waiting.push_back(Waiting { bytes, segment, to, local });
        true
    }

    pub(super) fn pop(&mut self) -> Option<Waiting> {
        self.waiting.pop_front()
    }

    /// Returns the last `unsent` bytes of a burst to the front. Returns false if they are lost instead.
    pub(super) fn put_back(&mut self, mut burst: Waiting, unsent: usize) -> bool {
        if self.is_stalled() {
            return false;
        }
        if unsent < burst.bytes.len() {
            burst.bytes = burst.bytes[burst.bytes.len() - unsent..].into();
        }
        self.waiting.push_front(burst);
        true
    }

    fn is_stalled(&mut self) -> bool {
        self.full_since.get_or_insert_with(Instant::now).elapsed() > STALL
    }
}
