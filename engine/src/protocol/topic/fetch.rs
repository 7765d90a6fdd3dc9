//! Solicitations: asking a peer for what its digest shows, and answering those of peers.

use std::net::SocketAddr;
use std::time::Duration;

use super::Gossiper;
use super::gossip::Reply;
use super::peers::choose;
use super::requests::Request;
use super::rounds::Expense;
use crate::protocol::time::Time;
use vcast_wire::gossip::{Digest, Gossip, Holding, Solicitation};

/// A range takes at most this many bytes of a solicitation, and all that is not a range at most this many.
const RANGE_LEN: usize = 13;
const OTHER_LEN: usize = 80;

impl Gossiper {
    /// Asks for a digest between rounds, if bytes are overdue that nobody has been asked for.
    pub(super) fn pull(&mut self, now: Time) {
        while let Some(log) = self.requests.pop_expired(now) {
            self.feeds.other(log).into_iter().for_each(|feed| feed.recovery.hurry(now));
        }
        let (pace, mut due) = (self.pace(), None);
        for feed in self.feeds.others() {
            if feed.pulls(now, pace) && feed.lacking() > self.requests.awaited(feed.id) {
                let spared_rounds = self.rounds.count_in(3 * self.round_trip.usual());
                due = Some((feed.recovery.last_resort(spared_rounds), feed.recovery.origin));
            }
        }
        let Some((last_resort, origin)) = due else { return };
        self.rounds.note_trouble(now);
        if self.requests.room() == 0 {
            return self.requests.note_full();
        }
        if !self.rounds.afford(now, Expense::PULL) {
            return;
        }
        // In an audience that fits a view, the publisher is one of few, and the likeliest to have them.
        let few = origin.filter(|_| !self.peers.is_full() && self.cx.endpoint.random().is_multiple_of(2));
        let peer = last_resort.or(few).or_else(|| self.peers.any_subscriber(&mut self.cx)).or(origin);
        if let Some(peer) = peer.or_else(|| Some(choose(&mut self.cx, self.peers.contacts())?.address)) {
            self.ask(now, peer, Vec::new());
        }
    }

    /// Asks `peer` for what it holds of one log and this node lacks. Its `digest` took `round_trip` to come.
    pub(super) fn solicit(
        &mut self,
        now: Time,
        peer: SocketAddr,
        digest: &Digest,
        theirs: &Holding,
        round_trip: Duration,
    ) {
        let most_ranges = (self.gossip_room() - OTHER_LEN) / RANGE_LEN;
        let Some(feed) = self.feeds.other(theirs.log).filter(|feed| feed.lacking() > 0) else { return };
        let mut excluded = self.requests.excluded(now, peer, theirs, round_trip);
        excluded.extend(feed.loss.unsettled(now, self.round_trip.reordering()).map(|from| (from, theirs.reach)));
        excluded.sort_unstable();
        let (ranges, has_more) = feed.wanted(theirs, &excluded, most_ranges, self.requests.room());
        let replay = feed.recovery.replaying;
        if !ranges.is_empty() {
            let (stamp, log) = (self.stamp(now), theirs.log);
            self.cx.app.shared.tally.ranges_requested.add(ranges.len());
            self.requests.add(Request::new(Time(stamp.time), peer, log, ranges.clone(), round_trip));
            let round_trip = round_trip.as_micros() as u32;
            let solicitation =
                Solicitation { stamp, digest: digest.stamp, source: digest.to, round_trip, log, replay, ranges };
            self.post(peer, Gossip::Solicit(solicitation).encode());
            self.rounds.note_trouble(now);
        }
        if has_more {
            self.requests.note_full();
        }
    }

    pub(super) fn on_solicitation(&mut self, now: Time, source: SocketAddr, wanted: &Solicitation) {
        // Nothing authenticates a source address. But the asker has had a digest that this node sent there.
        let Some(age) = self.age_of(now, wanted.digest).filter(|_| wanted.source == source) else {
            return self.cx.app.shared.tally.replayed.add(1);
        };
        // A late solicitation means that one of the two is overloaded, or the network between.
        if age > self.rounds.length + 2 * Duration::from_micros(wanted.round_trip.into()) {
            return;
        }
        self.rounds.note_trouble(now);
        let rank = self.feeds.list.iter().position(|feed| feed.id == wanted.log);
        if rank == Some(0) {
            self.unwanted = 0;
        }
        // If every node multicast repairs, their number would grow with the audience.
        let multicast = self.cx.endpoint.settings.multicast.filter(|_| rank == Some(0) && !wanted.replay);
        let served =
            rank.map_or(0, |rank| self.repairs.request(source, wanted, &self.feeds.list[rank].store, multicast));
        let reply = Reply { answers: wanted.stamp, served: Some(served as u32), asks: false, first: vec![wanted.log] };
        self.send_digest(now, source, Some(reply), Vec::new());
    }
}
