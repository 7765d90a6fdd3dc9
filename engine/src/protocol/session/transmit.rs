//! What a member in a view sends, and when.

use zerocopy::little_endian::U64;

use super::Session;
use crate::protocol::context::Context;
use crate::protocol::link::{LEAST_DATAGRAM, Outlet, Route};
use crate::protocol::stream::Log;
use crate::protocol::time::Time;
use crate::wire::chunk::Tag;
use crate::wire::ids::{Rank, Ranks};

/// What is left after a full burst waits for the next cycle if it is less than this. A busy
/// sender has written more by then.
const SHORT_BURST: usize = 32 << 10;

impl Session {
    /// When there is next something to do, unless a datagram or the application comes first.
    pub fn deadline(&self, now: Time, cx: &Context) -> Time {
        let transfers = &self.lasting.transfers;
        let owes = !(self.pings | self.size_probes | self.repairs.owed | transfers.due).is_empty()
            || self.previous.as_ref().is_some_and(|(retired, _)| !retired.is_idle());
        if owes || self.has_queued_more(cx) || self.review || self.heartbeat_due || self.streams.has_news(now, 0) {
            return now;
        }
        let fetches = self.streams.logs.iter().chain(transfers.incoming()).map(|log| log.fetch.deadline());
        let ballot = self.proposer.as_ref().map_or(Time::NEVER, |proposer| proposer.retry.at);
        let reopen = Some(self.outbid.1).filter(|&at| at > now).unwrap_or(Time::NEVER);
        fetches
            .chain([self.streams.deadline(), transfers.deadline(), self.spread.deadline(), ballot, reopen])
            .min()
            .unwrap_or(Time::NEVER)
    }

    pub fn transmit(&mut self, now: Time, cx: &mut Context, out: &mut dyn Outlet) {
        if let Some((retired, _)) = &mut self.previous {
            retired.transmit(cx, out, &self.streams.logs);
        }
        for peer in std::mem::take(&mut self.size_probes).iter() {
            self.probe_sizes(now, cx, out, peer);
        }
        let transfers = &self.lasting.transfers;
        let mut peers = self.pings | self.repairs.owed | transfers.due;
        for log in self.streams.logs.iter().chain(transfers.incoming()).filter(|log| log.fetch.deadline() <= now) {
            peers.set(log.fetch.source, true);
        }
        for peer in (peers - Ranks::of(self.me)).iter() {
            self.transmit_to(now, cx, out, peer);
        }
        self.transmit_to_all(now, cx, out);
    }

    fn transmit_to_all(&mut self, now: Time, cx: &mut Context, out: &mut dyn Outlet) {
        let (view, tally) = (self.view.id(), &cx.shared.tally);
        // Alone, so that a peer cannot take it for a copy of what it had by unicast.
        if self.heartbeat_due
            && let Some(route) = self.paths.trial_route()
        {
            cx.link.burst(out, tally, (view, route, LEAST_DATAGRAM), |burst| {
                burst.put(Tag::Status, &self.status, &[]);
            });
        }
        let mut least = 0;
        while self.heartbeat_due || self.spread.is_due(now) || self.streams.has_news(now, least) {
            let sent = cx.link.burst(out, tally, (view, self.paths.group_route(), self.paths.datagram), |burst| {
                let heartbeat = std::mem::take(&mut self.heartbeat_due);
                if heartbeat {
                    burst.put(Tag::Status, &self.status, &[]);
                }
                self.spread.write_news(burst, heartbeat);
                self.streams.write_news(now, burst, heartbeat, tally);
            });
            if !sent {
                return;
            }
            least = SHORT_BURST;
        }
        if least == 0 {
            // Nothing waits to leave. One page at a time, since something may arrive.
            self.streams.logs.iter().any(Log::prefault);
        }
    }

    /// Sends one peer its repairs, the answer to its ping, requests, a ping, and state.
    fn transmit_to(&mut self, now: Time, cx: &mut Context, out: &mut dyn Outlet, peer: Rank) {
        let (path, pace, tally) = (&self.paths.to[peer], self.paths.pace_to(peer), &cx.shared.tally);
        let (streams, transfers) = (&mut self.streams, &mut self.lasting.transfers);
        let mut counted = path.tally;
        cx.link.burst(out, tally, (self.view.id(), Route::one(&path.address), path.mtu.size), |burst| {
            let (repaired, ping) = self.repairs.serve(peer, burst, |log| match log {
                Rank::STATE => transfers.outgoing(peer),
                _ => streams.logs.get(log.index()),
            });
            tally.repair_bytes.add(repaired);
            counted.repair_bytes += repaired as u64;
            if let Some(ping) = ping {
                streams.write_all_acks(burst);
                self.spread.write(burst);
                burst.put(Tag::Pong, &path.pong(ping), &[]);
            }
            let mut pings = self.pings.has(peer);
            let logs = Rank::all(streams.logs.len()).zip(&mut streams.logs);
            for (rank, log) in logs.chain(transfers.incoming_mut().map(|log| (Rank::STATE, log))) {
                if log.fetch.source == peer && log.fetch.deadline() <= now {
                    self.missing.clear();
                    log.fetch.ask(now, pace, &mut self.missing);
                    burst.put_list(Tag::Nak, rank, &self.missing);
                    tally.ranges_requested.add(self.missing.len());
                    counted.missed_bytes += self.missing.iter().map(|range| u64::from(range.len.get())).sum::<u64>();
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
            // A ping or pong that shared a datagram with state would be lost where full ones are.
            transfers.write(peer, burst, !pings && ping.is_none(), tally);
        });
        self.paths.to[peer].tally = counted;
    }

    fn probe_sizes(&mut self, now: Time, cx: &mut Context, out: &mut dyn Outlet, peer: Rank) {
        let path = &mut self.paths.to[peer];
        for size in path.mtu.start_round(now) {
            cx.link.burst(out, &cx.shared.tally, (self.view.id(), Route::one(&path.address), size), |burst| {
                burst.put(Tag::Probe, &U64::new(now.0), &[]);
                burst.pad();
            });
        }
        self.pings.set(peer, true);
    }
}
