//! A member in a view, as an operator sees it.

use std::sync::atomic::Ordering::Relaxed;

use super::ViewState;
use crate::protocol::context::Context;
use crate::protocol::status::{GroupStatus, MemberStatus, State, ViewStatus, Way};
use vcast_wire::chunk::{Reading, Status};
use vcast_wire::ids::Rank;

impl ViewState {
    /// Notes at each tick how this member's application keeps up. `reads` changes whenever it reads.
    pub(super) fn measure_reading(&mut self, cx: &Context, holds_up_others: bool, reads: u64) {
        let unread = if cx.app.send_only { 0 } else { self.streams.unread_bytes() };
        let stuck = &mut self.lasting.stuck;
        stuck.tick(reads);
        if unread == 0 {
            stuck.ticks = 0;
        }
        // The messages may have come just before the first of those ticks.
        let stuck_for = cx.endpoint.settings.tick() * stuck.ticks.saturating_sub(1);
        self.lasting.reading = Reading {
            unread: u32::try_from(unread).unwrap_or(u32::MAX).into(),
            stuck_ms: u32::try_from(stuck_for.as_millis()).unwrap_or(u32::MAX).into(),
            holds_back: (holds_up_others || self.streams.is_unread()).into(),
        };
    }

    /// What the member with `rank` has last said of itself.
    pub(super) fn status_of(&self, rank: Rank) -> &Status {
        if rank == self.me { &self.status } else { self.detector.status(rank) }
    }

    /// Whether the member with `rank` is still receiving its state.
    pub(super) fn is_syncing(&self, rank: Rank) -> bool {
        self.view.members[rank].donor.is_some() && !self.detector.quorum.holders().has(rank)
    }

    /// Notes at each tick whom senders wait for. A moment says little, and the share of ticks much.
    pub(super) fn count_waits(&mut self) {
        let (readers, acking) = self.streams.awaited();
        // A member that sends nothing waits for nobody, and knows only what the others say of themselves.
        let reading = readers | self.detector.trusted().filter(|rank| self.status_of(rank).reading.holds_back != 0);
        for (rank, path) in Rank::all(self.paths.to.len()).zip(&mut self.paths.to) {
            path.tally.ticks += 1;
            path.tally.ticks_reading += u64::from(reading.has(rank));
            path.tally.ticks_acking += u64::from(acking.has(rank));
        }
    }

    pub fn show(&self, cx: &Context, status: &mut GroupStatus) -> State {
        let group = &mut status.group;
        (group.window_bytes, group.in_flight_bytes) = self.streams.window_use();
        group.awaiting_state = self.lasting.peers.is_awaiting();
        group.counters.insert("messages_sent".into(), cx.app.life.stable.load(Relaxed));
        status.members = self.view.ranks().iter().map(|rank| self.show_member(rank)).collect();
        status.views = self.lasting.history.iter().rev().map(|view| ViewStatus::from(&**view)).collect();
        if self.detector.is_blocked() {
            State::Blocked
        } else if self.streams.is_wedged() {
            State::Flushing
        } else if self.lasting.peers.is_awaiting() {
            State::Syncing
        } else {
            State::Running
        }
    }

    fn show_member(&self, rank: Rank) -> MemberStatus {
        let (path, profile, me) = (&self.paths.to[rank], &self.view.members[rank].profile, rank == self.me);
        let (lag_bytes, unread_of_own) = self.streams.lag(rank);
        let status = self.status_of(rank);
        MemberStatus {
            name: profile.member.to_string(),
            address: path.address,
            path: if me { Way::Local } else { path.way() },
            reachable: self.detector.trusted().has(rank),
            unheard: self.paths.unheard.has(rank),
            stalling: status.is(Status::STALLING),
            syncing: self.is_syncing(rank),
            stuck_ms: status.reading.stuck_ms.get(),
            round_trip_us: path.round_trip().map(|time| time.as_micros() as u64),
            max_datagram: (!me && !path.mtu.is_unsure()).then_some(path.mtu.size),
            socket_buffer: profile.buffer as usize / 2,
            lag_bytes,
            unread_bytes: unread_of_own.max(status.reading.unread.get() as usize),
            log_bytes: self.streams.logs[rank].received.0,
            tally: path.tally,
        }
    }
}
