//! Spares the members of a large view from hearing each other's heartbeats, and from probing each other all at once.
//!
//! A member that has long sent nothing, and sees nothing amiss, sends its heartbeats to the token holder alone. The
//! token holder's own heartbeats say whom it has heard. At any doubt the member multicasts again, and a peer that is
//! not vouched for is pinged, so the token holder's word can delay a suspicion and never cause one.

use std::time::Duration;

use zerocopy::little_endian::U128;

use super::ViewState;
use crate::protocol::audit::{Rule, obey};
use crate::protocol::context::Context;
use crate::protocol::link::{MIN_DATAGRAM, Outlet, Route, Splitter};
use crate::protocol::time::Time;
use vcast_wire::burst::Burst;
use vcast_wire::chunk::{Status, Tag};
use vcast_wire::ids::{Position, Rank, Ranks};

/// A member multicasts its heartbeats until all has been calm for this many ticks. That is long enough for its peers
/// to find out whether its multicast reaches them.
const CALM_TICKS: u32 = 32;
/// The token holder passes heartbeats on this often.
const VOUCH_TICKS: u32 = 2;
/// If the acknowledgements of more members than this are overdue, the cause is likely one that they share.
const CROWD: usize = 4;
/// A crowd that stays overdue is probed once in this many ticks.
const CROWD_TICKS: u32 = 4;

#[derive(Default)]
pub struct HeartbeatRelay {
    calm_ticks: u32,
    /// How far this member's log had been transmitted at the last tick.
    transmitted: Position,
    /// Whether this member's heartbeats go to the token holder alone.
    is_on: bool,
    /// Whether a heartbeat is due there. One goes there in any case, since it repeats acknowledgements.
    is_due: bool,
    /// At the token holder: the members whose heartbeats have yet to be passed on.
    heard: Ranks,
    /// The last member of a crowd to be pinged, and when the next may be.
    pinged: Option<Rank>,
    pings_resume: Time,
    crowd_wait: Duration,
}

impl HeartbeatRelay {
    /// Follows a change of this member's status. Returns what its field `relayed` must be.
    pub fn review(&mut self, status: &Status) -> u8 {
        self.is_on &= is_calm(status);
        self.is_on.into()
    }

    /// The member of a `crowd` whose turn it is.
    fn next_of(&self, crowd: Ranks) -> Option<Rank> {
        self.pinged.map_or(crowd.first(), |last| crowd.after(last))
    }

    pub fn write_heard(&mut self, burst: &mut Burst<'_>) {
        if !self.heard.is_empty() {
            burst.put(Tag::Heard, &U128::new(std::mem::take(&mut self.heard).0), &[]);
        }
    }
}

/// Whether a status has nothing that the others would miss.
fn is_calm(status: &Status) -> bool {
    status.flags & !Status::IDLE == Status::SETTLED
        && status.silent == 0
        && status.unheard == 0
        && status.wants == 0
        && status.reading.stuck_ms == 0
}

impl ViewState {
    /// Decides at each tick whether a heartbeat is due, and where it goes.
    pub(super) fn tick_heartbeat(&mut self) {
        let (ticks, token_holder) = (self.lasting.ticks, self.streams.token_holder());
        let beats = ticks.is_multiple_of(self.detector.heartbeat(&self.status));
        if !self.streams.are_acks_gathered() || self.me == token_holder {
            self.heartbeat_due |= beats || (!self.relay.heard.is_empty() && ticks.is_multiple_of(VOUCH_TICKS));
            return;
        }
        let transmitted = self.streams.own_transmitted();
        let is_calm = std::mem::replace(&mut self.relay.transmitted, transmitted) == transmitted
            && is_calm(&self.status)
            && self.previous.is_none()
            && self.paths.trial_route().is_none()
            && !self.detector.sees_trouble()
            && !(self.detector.has_missed_heartbeat(token_holder, token_holder) && obey(Rule::RelayNeedsTokenHolder));
        let relay = &mut self.relay;
        relay.calm_ticks = if is_calm { relay.calm_ticks.saturating_add(1) } else { 0 };
        let was_on = relay.is_on;
        relay.is_on = relay.calm_ticks >= CALM_TICKS && (was_on || beats);
        relay.is_due |= beats;
        // All hear of a change either way.
        self.heartbeat_due |= relay.is_on != was_on || (beats && !relay.is_on);
    }

    /// A peer whose heartbeats are relayed multicasts nothing, which shows no fault of multicast.
    pub(super) fn excuse_relayed_peers(&mut self) {
        for peer in (self.detector.relayed() - self.paths.unheard).iter() {
            self.paths.to[peer].heard(true);
        }
    }

    /// Follows a status from `peer`.
    pub(super) fn note_heartbeat(&mut self, peer: Rank, status: &Status) {
        if self.me == self.streams.token_holder() {
            self.relay.heard.set(peer, status.relayed != 0);
        }
    }

    pub(super) fn has_report(&self, now: Time) -> bool {
        self.relay.is_due || self.streams.has_report(now)
    }

    /// Sends the token holder this member's acknowledgements, and perhaps a heartbeat.
    pub(super) fn transmit_report(&mut self, cx: &mut Context, out: &mut dyn Outlet) {
        let path = &self.paths.to[self.streams.token_holder()];
        // A heartbeat must cross a path that has shrunk unnoticed.
        let size = if self.relay.is_due { MIN_DATAGRAM } else { path.mtu.size };
        let out = &mut Splitter { out, singly: self.relay.is_due || path.bursts.are_lost };
        cx.endpoint.link.burst(out, (self.view.id(), Route::one(&path.address), size), |burst| {
            let heartbeat = std::mem::take(&mut self.relay.is_due);
            if heartbeat && self.relay.is_on {
                burst.put(Tag::Status, &self.status, &[]);
            }
            self.streams.write_report(burst, heartbeat);
        });
    }

    /// Chooses whom to ping of the members whose acknowledgements are `overdue`.
    ///
    /// A whole crowd is overdue if they all lack the tail of this member's log, if the token holder's announcement was
    /// lost, or if hosts are overloaded. A heartbeat and a ping to the token holder mend the first two, and a ping to
    /// each would make the third worse. A few of them are pinged in turn, in case the token holder is the cause.
    pub(super) fn thin_out(&mut self, now: Time, overdue: Ranks) -> Ranks {
        if overdue.len() <= CROWD || !self.streams.are_acks_gathered() {
            return overdue;
        }
        if now < self.relay.pings_resume {
            return Ranks::NONE;
        }
        // While a crowd stays overdue, the wait doubles. All senders may be doing the same to one token holder.
        let (relay, longest) = (&mut self.relay, CROWD_TICKS * self.paths.pace().longest);
        let has_lasted = now < relay.pings_resume + relay.crowd_wait.max(longest / 2);
        let doubled = if has_lasted { (2 * relay.crowd_wait).min(longest) } else { Duration::ZERO };
        relay.crowd_wait = doubled.max(self.streams.usual_wait());
        relay.pings_resume = now + relay.crowd_wait;
        self.heartbeat_due = true;
        let mut pings = Ranks::of(self.streams.token_holder()) - Ranks::of(self.me);
        for _ in 0..CROWD {
            self.relay.pinged = self.relay.next_of(overdue);
            pings = pings | self.relay.pinged.map_or(Ranks::NONE, Ranks::of);
        }
        pings
    }

    /// The same for probes of the size of datagrams, which are far larger than pings: one of a crowd stands for all.
    pub(super) fn thin_out_probes(&self, overdue: Ranks) -> Ranks {
        if overdue.len() <= CROWD || !self.streams.are_acks_gathered() {
            return overdue;
        }
        self.relay.next_of(overdue).map_or(Ranks::NONE, Ranks::of)
    }
}
