//! What a leader sends, and when.

use std::collections::BTreeMap;
use std::net::SocketAddr;
use std::time::Duration;

use vcast_wire::chunk::Tag;
use vcast_wire::ids::Incarnation;
use vcast_wire::journal::{Follow, Lead};

use super::Leader;
use super::quorum::Quorum;
use super::remote::{Remote, ToFollower};
use crate::protocol::journal::local::LocalJournal;
use crate::protocol::journal::names::LIVE;
use crate::protocol::journal::parts::Parts;
use crate::protocol::link::{MIN_DATAGRAM, Outlet, Route, Splitter};
use crate::protocol::time::{Pace, Time};

/// The most bursts of new records in one cycle.
const BURSTS_PER_CYCLE: usize = 4;

/// The followers, as a leader reaches them all at once.
pub struct Audience {
    /// Whether it must be made anew.
    pub is_stale: bool,
    /// Where new records go, and where heartbeats go.
    live: Vec<SocketAddr>,
    all: Vec<SocketAddr>,
    /// Whether multicast must reach this host too.
    local: bool,
    loses_bursts: bool,
    /// The largest datagram that reaches all who take new records.
    pub datagram: usize,
    /// The bytes that the voters' sockets can take.
    pub ceiling: usize,
    /// The pace of retries to the nearest voter.
    pub pace: Pace,
}

impl Default for Audience {
    fn default() -> Self {
        Self {
            is_stale: true,
            live: Vec::new(),
            all: Vec::new(),
            local: false,
            loses_bursts: false,
            datagram: MIN_DATAGRAM,
            ceiling: 0,
            pace: Pace { first: Duration::MAX, longest: Duration::ZERO },
        }
    }
}

impl Audience {
    pub fn new(remotes: &BTreeMap<Incarnation, Remote>, quorum: &Quorum, parts: &Parts) -> Self {
        let (settings, tick) = (&parts.endpoint.settings, parts.endpoint.settings.tick());
        let mut audience = Self {
            is_stale: false,
            all: settings.multicast.into_iter().collect(),
            datagram: settings.max_datagram,
            ceiling: parts.journal.sizes.near,
            pace: Pace { first: 2 * tick, longest: tick },
            ..Self::default()
        };
        let mut any_hears_multicast = false;
        for peer in parts.peers.all().filter(|peer| !peer.is_gone()) {
            let Some(remote) = remotes.get(&peer.id()) else { continue };
            let (connection, is_voter) = (&peer.connection, quorum.rank_of_other(peer.greeting.identity).is_some());
            let hears_multicast = remote.report.is(Follow::MULTICAST) && settings.multicast.is_some();
            audience.local |= settings.may_share_host(peer.address());
            if !hears_multicast {
                audience.all.push(peer.address());
            }
            if !(hears_multicast || (is_voter && remote.is_matched() && remote.feed.is_none())) {
                continue;
            }
            any_hears_multicast |= hears_multicast;
            audience.live.extend((!hears_multicast).then(|| peer.address()));
            audience.datagram = audience.datagram.min(connection.path.mtu.size);
            audience.loses_bursts |= connection.path.bursts.are_lost;
            if is_voter {
                audience.ceiling = audience.ceiling.min(connection.buffer / 2);
                audience.pace.first = audience.pace.first.min(connection.pace().first);
            }
        }
        audience.live.extend(settings.multicast.filter(|_| any_hears_multicast));
        audience
    }
}

impl Leader {
    fn lead(&self, journal: &LocalJournal) -> Lead {
        Lead {
            asks: 0,
            committed: journal.committed.0.into(),
            sent: self.flow.sent().0.into(),
            round: self.round_sent.into(),
            oldest: 0.into(),
        }
    }

    /// Returns whether it sent new records.
    pub fn transmit(&mut self, now: Time, parts: &mut Parts, out: &mut dyn Outlet) -> bool {
        let (label, sent) = (parts.label(), self.flow.sent());
        let Parts { endpoint, journal, peers, app, .. } = parts;
        let is_new_round = std::mem::replace(&mut self.round_sent, self.round) < self.round;
        for _ in 0..BURSTS_PER_CYCLE {
            if self.flow.unsent(&journal.log) == 0 {
                break;
            }
            let (lead, audience) = (self.lead(journal), &self.audience);
            let (route, out) = (
                Route { to: &audience.live, local: audience.local },
                &mut Splitter { out, singly: audience.loses_bursts },
            );
            endpoint.link.burst(out, (label, route, audience.datagram), |burst| {
                burst.put(Tag::Lead, &lead, &[]);
                app.shared.tally.log_bytes.add(self.flow.write_data(now, LIVE, &journal.log, burst));
            });
        }
        let has_sent = self.flow.sent() > sent;
        let has_reached_all = has_sent && self.audience.live.len() == self.audience.all.len() && !self.asks;
        if has_reached_all && self.commit_told < journal.committed {
            self.lead_due = Time::NEVER;
        } else if now >= self.lead_due || (is_new_round && !has_reached_all) {
            let lead = Lead { asks: std::mem::take(&mut self.asks).into(), ..self.lead(journal) };
            let route = Route { to: &self.audience.all, local: self.audience.local };
            if endpoint.link.burst(out, (label, route, MIN_DATAGRAM), |burst| _ = burst.put(Tag::Lead, &lead, &[])) {
                self.lead_due = Time::NEVER;
            }
        }
        if self.lead_due == Time::NEVER {
            self.commit_told = journal.committed;
        }
        let lead = self.lead(journal);
        for peer in peers.all_mut() {
            if let Some(remote) = self.remotes.get_mut(&peer.id())
                && (peer.connection.is_owing() || remote.due(now) <= now)
            {
                let content = &mut ToFollower { remote, live: &journal.log, lead };
                peer.connection.transmit(now, label, &mut endpoint.link, out, content);
            }
        }
        has_sent
    }

    pub fn deadline(&self, now: Time, journal: &LocalJournal) -> Time {
        let has_room = self.has_more && journal.summary.position - self.flow.sent() < 2 * journal.sizes.run;
        if has_room || self.flow.unsent(&journal.log) > 0 || self.round > self.round_sent {
            return now;
        }
        let take_over_due = if self.handing_over > 0 { self.take_over_due } else { Time::NEVER };
        let timers = [self.lead_due, self.watchdog.retry.at, take_over_due];
        self.remotes.values().map(|remote| remote.deadline(now)).chain(timers).fold(Time::NEVER, Time::min)
    }
}
