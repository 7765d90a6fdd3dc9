//! What a member in a view sends, and when.

use zerocopy::little_endian::U64;

use super::ViewState;
use crate::protocol::audit::{Rule, obey};
use crate::protocol::context::Context;
use crate::protocol::link::{MIN_DATAGRAM, Outlet, Route, Splitter};
use crate::protocol::time::Time;
use vcast_wire::chunk::Tag;
use vcast_wire::ids::{Rank, Ranks};

/// What is left after a full burst waits for the next cycle if it is less than this. A busy
/// sender has written more by then.
const SHORT_BURST: usize = 32 << 10;

impl ViewState {
    /// When there is next something to do, unless a datagram or the application comes first.
    pub fn deadline(&self, now: Time, cx: &Context) -> Time {
        let owes = self.has_report(now)
            || !(self.pings | self.size_probes | self.repairs.owed).is_empty()
            || self.previous.as_ref().is_some_and(|previous| !previous.retired.is_idle());
        if owes || self.has_queued_more(cx) || self.review || self.heartbeat_due || self.streams.has_news(now, 0) {
            return now;
        }
        let fetches = self
            .streams
            .live_logs()
            .map(|log| log.fetch.deadline())
            .chain(self.channels().map(|channel| channel.deadline(now)));
        let timers = [
            self.streams.deadline(),
            self.lasting.outsiders.deadline(),
            self.barrier.deadline(),
            self.detector.deadline(),
        ];
        fetches.chain(timers).fold(self.change.deadline(now), Time::min)
    }

    /// Returns whether it sent new bytes of this member's log, or of a channel.
    pub fn transmit(&mut self, now: Time, cx: &mut Context, out: &mut dyn Outlet) -> bool {
        let sent = self.streams.own_transmitted();
        if let Some(previous) = &mut self.previous {
            previous.retired.transmit(&mut cx.endpoint.link, &cx.app.shared.tally, out, &self.streams.logs);
        }
        for peer in std::mem::take(&mut self.size_probes).iter() {
            self.paths.to[peer].probe_sizes(now, &mut cx.endpoint.link, out, self.view.id());
            self.pings.set(peer, true);
        }
        let mut peers = self.pings | self.repairs.owed;
        for log in self.streams.live_logs().filter(|log| log.fetch.deadline() <= now) {
            peers.set(log.fetch.source, true);
        }
        for peer in (peers - Ranks::of(self.me)).iter() {
            self.transmit_to(now, cx, out, peer);
        }
        self.transmit_to_all(now, cx, out);
        if self.has_report(now) {
            self.transmit_report(cx, out);
        }
        let mut sent_data = self.streams.own_transmitted() > sent;
        for channel in self.channels_mut() {
            sent_data |= channel.transmit(now, &mut cx.endpoint.link, out);
        }
        sent_data
    }

    fn transmit_to_all(&mut self, now: Time, cx: &mut Context, out: &mut dyn Outlet) {
        let view = self.view.id();
        // Alone, so that a peer cannot take it for a copy of what it had by unicast.
        if self.heartbeat_due
            && let Some(route) = self.paths.trial_route()
        {
            cx.endpoint.link.burst(out, (view, route, MIN_DATAGRAM), |burst| {
                burst.put(Tag::Status, &self.status, &[]);
            });
        }
        let mut least = 0;
        while self.heartbeat_due || self.barrier.is_due(now) || self.streams.has_news(now, least) {
            // Only the loss of a log's bytes reveals a path that has shrunk or loses bursts. Without them a heartbeat
            // must cross any path, since it repeats acknowledgements that nothing else does.
            let is_bare = self.heartbeat_due && !self.streams.has_unsent() && obey(Rule::HeartbeatsFitAnyPath);
            let out = &mut Splitter { out, singly: is_bare || self.paths.loses_bursts };
            let size = if is_bare { MIN_DATAGRAM } else { self.paths.datagram };
            let sent = cx.endpoint.link.burst(out, (view, self.paths.group_route(), size), |burst| {
                let heartbeat = std::mem::take(&mut self.heartbeat_due);
                if heartbeat {
                    burst.put(Tag::Status, &self.status, &[]);
                    self.relay.write_heard(burst);
                }
                self.barrier.write_news(burst, heartbeat);
                self.streams.write_news(now, burst, heartbeat);
            });
            if !sent {
                return;
            }
            least = SHORT_BURST;
        }
        if least == 0 && cx.app.notices.is_empty() {
            // Nothing waits to leave or to be read. One page at a time, since something may arrive.
            for log in self.streams.live_logs() {
                if log.prefault() {
                    break;
                }
            }
        }
    }

    /// Sends one peer its repairs, the answer to its ping, requests, and a ping.
    fn transmit_to(&mut self, now: Time, cx: &mut Context, out: &mut dyn Outlet, peer: Rank) {
        let (path, pace, tally) = (&self.paths.to[peer], self.paths.pace_to(peer), &cx.app.shared.tally);
        let streams = &mut self.streams;
        let mut counted = path.tally;
        // Requests, pings and pongs must cross a path that loses bursts, or that would never be found out.
        // The same goes for a path that has shrunk, and a pong in a large view has many acknowledgements with it.
        let has_repairs = self.repairs.owes_bytes(peer);
        let out = &mut Splitter { out, singly: path.bursts.are_lost || !has_repairs };
        let size = if has_repairs { path.mtu.size } else { MIN_DATAGRAM };
        cx.endpoint.link.burst(out, (self.view.id(), Route::one(&path.address), size), |burst| {
            let (repaired, ping) = self.repairs.serve(peer, burst, |log| streams.logs.get(log.index()));
            tally.repair_bytes.add(repaired);
            counted.repair_bytes += repaired as u64;
            if let Some(ping) = ping {
                streams.write_acks_for(peer, burst);
                self.barrier.write(burst);
                burst.put(Tag::Pong, &path.pong(ping), &[]);
            }
            let mut pings = self.pings.has(peer);
            for (rank, log) in Rank::all(streams.logs.len()).zip(&mut streams.logs) {
                if log.fetch.source == peer && log.fetch.deadline() <= now {
                    counted.missed_bytes += log.fetch.write_request(now, pace, rank, burst, tally);
                    pings = true;
                }
            }
            if pings || ping.is_some() {
                burst.put(Tag::Status, &self.status, &[]);
                streams.write_tails(burst);
            }
            if pings {
                burst.put(Tag::Ping, &U64::new(now.0), &[]);
                self.pings.set(peer, false);
                self.detector.pinged(peer);
            }
        });
        self.paths.to[peer].tally = counted;
    }
}
