//! The first dissemination by unicast, to the peers that hear no multicast.

use std::net::SocketAddr;

use super::feeds::Feeds;
use super::peers::Peers;
use super::sender::{Dispatch, Sender};
use crate::protocol::time::Time;

/// A subscriber forwards to those among this many of its peers that hear no multicast.
const FANOUT: usize = 4;

#[derive(Default)]
pub struct Pushes {
    /// The peers that are sent this node's own log.
    pub own: Vec<SocketAddr>,
    /// The peers that are sent the logs of others.
    pub forwards: Vec<SocketAddr>,
}

impl Pushes {
    /// Follows a change of the partial view. `multicasts` says whether this node sends multicast.
    pub fn choose(&mut self, peers: &Peers, multicasts: bool) {
        let unreached = peers.contacts().filter(|peer| peer.deaf || (peer.subscribes && !multicasts));
        self.own.clear();
        self.own.extend(unreached.map(|peer| peer.address));
        // In an audience that fits a view, the publisher reaches all, and nobody forwards.
        let fanout = if peers.is_full() { FANOUT } else { 0 };
        let subscribers = peers.contacts().filter(|peer| peer.subscribes);
        self.forwards.clear();
        self.forwards.extend(subscribers.take(fanout).filter(|peer| peer.deaf).map(|peer| peer.address));
    }

    /// Passes new bytes on. Returns whether none is left.
    pub fn send(&self, now: Time, feeds: &mut Feeds, sender: &mut Sender<'_>) -> bool {
        let me = sender.endpoint.settings.address;
        for feed in &mut feeds.list {
            let peers = if feed.store.is_local() { &self.own } else { &self.forwards };
            let dispatch = Dispatch { fresh: true, ..Dispatch::new(peers, feed.id) };
            while let Some(&(from, to)) = feed.unpushed.front() {
                let (start, mut end) = (feed.mark_before(from), to);
                if !sender.burst(dispatch, |burst| end = feed.write_fresh(now, burst, start, from..to, me)) {
                    return false;
                }
                feed.unpushed[0].0 = end;
                if end == to {
                    feed.unpushed.pop_front();
                }
            }
        }
        true
    }
}
