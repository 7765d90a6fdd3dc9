//! What a node of a topic sends: its log, pushes to peers that hear no multicast, gossip and repairs.

use std::net::SocketAddr;
use std::sync::atomic::Ordering::Relaxed;

use super::Gossiper;
use super::feed::{Birth, Feed};
use crate::protocol::link::{Outlet, Route};
use crate::protocol::time::{Pace, Retry, Time};
use vcast_wire::burst::Burst;
use vcast_wire::chunk::{Head, Tag};
use vcast_wire::gossip::{Announce, FRESH, LogId, Mark, RawMark};
use vcast_wire::header::HEADER_LEN;
use vcast_wire::ids::{LineageId, Position, Rank, ViewId, ViewNumber};
use vcast_wire::sealer::MAX_TRAILER_LEN;

/// Nobody acknowledges, so no path is probed. Unicast takes a size that gets through tunnels.
const SAFE_DATAGRAM: usize = 1200;
/// What is left after a full burst waits for the next cycle if it is less than this.
const SHORT_BURST: usize = 32 << 10;
/// The most rounds between heartbeats.
const SLOW_HEARTBEAT: u32 = 8;

fn everywhere(to: &[SocketAddr]) -> Route<'_> {
    Route { to, local: true }
}

/// Writes an announcement and as much of `from..to` as fits, and returns where that ends.
fn write_fresh(
    now: Time,
    burst: &mut Burst<'_>,
    feed: &mut Feed,
    start: Mark,
    from: Position,
    to: Position,
    transmitter: SocketAddr,
) -> Position {
    burst.put(Tag::Announce, &feed.announce(now, start, to, transmitter), feed.member.name.as_bytes());
    let bytes = feed.store.read(from, to);
    if bytes.is_empty() { to } else { burst.put_data(Rank(0), from, bytes) }
}

impl Gossiper {
    fn safe_datagram(&self) -> usize {
        SAFE_DATAGRAM.min(self.cx.endpoint.settings.max_datagram)
    }

    /// The size of the largest gossip message.
    pub(super) fn gossip_room(&self) -> usize {
        self.safe_datagram() - HEADER_LEN - MAX_TRAILER_LEN - size_of::<Head>()
    }

    fn about(&self, log: LogId, flags: u32) -> ViewId {
        ViewId { lineage: LineageId(log.0), number: ViewNumber(self.check | flags) }
    }

    /// Publishes what the application has sent, as far as the rate allows.
    pub(super) fn publish(&mut self, now: Time, out: &mut dyn Outlet) {
        let mut least = 0;
        self.throttle.set_rate(self.pacer.rate_for(self.pending()));
        while self.push(now, out)
            && let allowed = self.throttle.allowance(now, self.pending())
            && allowed > least
            && self.publish_burst(now, out, allowed)
        {
            least = SHORT_BURST;
        }
        if self.heartbeat.is_due(now) {
            self.send_heartbeat(now, out);
        }
    }

    fn publish_burst(&mut self, now: Time, out: &mut dyn Outlet, allowed: usize) -> bool {
        let (segment, rank) = (self.cx.endpoint.settings.max_datagram, self.config.start.map(|_| Rank(0)));
        let Some(buffer) = out.buffer() else { return false };
        let (about, all) = (self.about(self.feeds.list[0].id, FRESH), self.cx.endpoint.settings.multicast);
        let (own, cx) = (self.feeds.own(), &mut self.cx);
        let preamble = size_of::<Head>() + size_of::<Announce>() + own.member.name.len();
        let room = Burst::data_capacity(buffer.len(), segment, cx.endpoint.link.sealer.trailer_len()) - preamble;
        let (start, from) = (own.next, own.store.held());
        let to = from + allowed.min(room);
        if from == Position(0) {
            // The first digests start the proof that the new log is live.
            (own.birth, self.rounds.next) = (Birth::of(now, 0), now);
        }
        own.store.take(to);
        own.schedule(now, rank, &self.config, cx);
        if let Some(all) = &all {
            cx.endpoint.link.burst(out, &cx.app.shared.tally, (about, Route::one(all), segment), |burst| {
                write_fresh(now, burst, own, start, from, to, cx.endpoint.settings.address);
            });
        }
        if !self.pushes[0].is_empty() {
            own.push_later(from, to);
        }
        cx.app.life.taken.store((to + self.pacer.slack()).0, Relaxed);
        cx.app.note_stable(own.next.count, to);
        cx.app.shared.tally.log_bytes.add(to - from);
        self.throttle.spend(now, to - from);
        self.rounds.note_news(now);
        (self.unwanted, self.heartbeat) = (0, Retry::IDLE);
        self.heartbeat.arm(now, self.heartbeat_pace());
        true
    }

    fn heartbeat_pace(&self) -> Pace {
        Pace { first: self.cx.endpoint.settings.tick(), longest: SLOW_HEARTBEAT * self.rounds.length }
    }

    /// Reveals a lost tail, and tells late subscribers where the log stands.
    fn send_heartbeat(&mut self, now: Time, out: &mut dyn Outlet) {
        self.heartbeat.arm(now, self.heartbeat_pace());
        if self.heartbeat.at - now >= self.heartbeat_pace().longest && self.most_stretch() > 1 {
            // Among many topics, an idle one leaves this to its digests.
            self.heartbeat = Retry::IDLE;
        }
        let (own, pushes) = (&self.feeds.list[0], &self.pushes[0][..]);
        for to in [self.cx.endpoint.settings.multicast.as_slice(), pushes] {
            let address = (self.about(own.id, 0), everywhere(to), self.safe_datagram());
            self.cx.endpoint.link.burst(out, &self.cx.app.shared.tally, address, |burst| {
                burst.put(
                    Tag::Announce,
                    &own.announce(now, own.next, own.store.held(), self.cx.endpoint.settings.address),
                    own.member.name.as_bytes(),
                );
            });
        }
    }

    /// Passes new bytes on to the peers that hear no multicast. Returns whether none is left.
    fn push(&mut self, now: Time, out: &mut dyn Outlet) -> bool {
        for rank in 0..self.feeds.list.len() {
            while let Some(&(from, to)) = self.feeds.list[rank].unpushed.front() {
                let peers = everywhere(&self.pushes[rank.min(1)]);
                let address = (self.about(self.feeds.list[rank].id, FRESH), peers, self.safe_datagram());
                let (feed, mut end) = (&mut self.feeds.list[rank], to);
                let start = feed.mark_before(from);
                let fill = |burst: &mut Burst<'_>| {
                    end = write_fresh(now, burst, feed, start, from, to, self.cx.endpoint.settings.address)
                };
                if !self.cx.endpoint.link.burst(out, &self.cx.app.shared.tally, address, fill) {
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

    pub(super) fn send_gossip(&mut self, out: &mut dyn Outlet) {
        while let Some((to, bytes)) = self.outgoing.front() {
            let address = (self.about(LogId(0), 0), Route::one(to), self.safe_datagram());
            if !self
                .cx
                .endpoint
                .link
                .burst(out, &self.cx.app.shared.tally, address, |burst| _ = burst.put(Tag::Gossip, &(), bytes))
            {
                return;
            }
            self.outgoing.pop_front();
        }
    }

    pub(super) fn send_repairs(&mut self, out: &mut dyn Outlet) {
        while let Some(&first) = self.repairs.queue.front() {
            let address = (self.about(first.log, 0), Route::one(&first.address), self.safe_datagram());
            let (queue, tally) = (&mut self.repairs.queue, &self.cx.app.shared.tally);
            let Some(feed) = self.feeds.list.iter_mut().find(|feed| feed.id == first.log) else {
                queue.pop_front();
                continue;
            };
            let sent = self.cx.endpoint.link.burst(out, tally, address, |burst| {
                while let Some(repair) =
                    queue.front_mut().filter(|next| (next.address, next.log) == (first.address, first.log))
                {
                    let marks: Vec<RawMark> = feed.marks_over(repair.from, repair.to).map(Into::into).collect();
                    burst.put_list(Tag::Marks, Rank(0), &marks);
                    let bytes = feed.store.read(repair.from, repair.to);
                    let written = burst.put_data(Rank(0), repair.from, bytes) - repair.from;
                    tally.repair_bytes.add(written);
                    repair.from += written;
                    if written < bytes.len() {
                        return;
                    }
                    queue.pop_front();
                }
            });
            if !sent {
                return;
            }
        }
    }
}
