//! Remembers the datagrams that lately left by unicast, so that an ICMP error can be checked against them.
//!
//! Anyone can forge an ICMP error. A true one quotes the start of the datagram that caused it, and only
//! a host on that datagram's path has seen it.

use std::collections::VecDeque;
use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};
use std::net::SocketAddr;

use vcast_wire::header::HEADER_LEN;
use vcast_wire::ids::MAX_MEMBERS;

/// How much of a quote is compared. Whoever hears a member's multicast can guess its next header,
/// but not the sealed bytes that follow.
const COMPARED: usize = HEADER_LEN + 16;
/// An error comes back within a round trip, so a few datagrams for each member of the largest view are enough.
const REMEMBERED: usize = 4 * MAX_MEMBERS;

/// A digest of each recent burst's destination and first bytes, oldest first.
pub struct SentDatagrams(VecDeque<u64>);

impl SentDatagrams {
    pub fn new() -> Self {
        Self(VecDeque::with_capacity(REMEMBERED))
    }

    /// Notes the first datagram of `burst`. A burst that is also multicast is public, so a quote of it proves nothing.
    #[inline]
    pub fn record(&mut self, to: &[SocketAddr], burst: &[u8]) {
        if to.iter().any(|address| address.ip().is_multicast()) {
            return;
        }
        for &address in to {
            if self.0.len() == REMEMBERED {
                self.0.pop_front();
            }
            self.0.push_back(digest(address, burst));
        }
    }

    /// Forgets all datagrams, so that no late error about them is believed.
    pub fn clear(&mut self) {
        self.0.clear();
    }

    /// Whether `quote` is the start of a datagram that was sent to `to`. Each datagram counts once.
    pub fn take(&mut self, to: SocketAddr, quote: &[u8]) -> bool {
        let wanted = digest(to, quote);
        let found = self.0.iter().rposition(|&sent| sent == wanted);
        found.is_some_and(|index| self.0.remove(index).is_some())
    }
}

fn digest(to: SocketAddr, bytes: &[u8]) -> u64 {
    let start = &bytes[..bytes.len().min(COMPARED)];
    BuildHasherDefault::<DefaultHasher>::default().hash_one((to.ip(), to.port(), start))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_quote_counts_once_and_only_for_the_datagram_and_its_destination() {
        let [peer, other, group] = ["10.0.0.1:1", "10.0.0.1:2", "239.0.0.1:1"].map(|text| text.parse().unwrap());
        let (private, public) = ([1; 600], [2; 600]);
        let mut altered = private;
        altered[COMPARED - 1] = 0;
        let mut sent = SentDatagrams::new();
        sent.record(&[peer], &private);
        sent.record(&[group, peer], &public);

        for forged in [&[][..], &private[..HEADER_LEN], &altered, &public] {
            assert!(!sent.take(peer, forged));
        }
        assert!(!sent.take(other, &private));
        assert!(sent.take(peer, &private[..520]));
        assert!(!sent.take(peer, &private[..520]));
    }
}
