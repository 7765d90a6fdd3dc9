//! A member in a view, as an operator sees it.

use std::sync::atomic::Ordering::Relaxed;

use super::ViewState;
use crate::protocol::context::Context;
use crate::protocol::status::{GroupStatus, MemberStatus, State, ViewStatus, Way};
use vcast_wire::chunk::Status;
use vcast_wire::ids::{Rank, Ranks};

impl ViewState {
    /// Notes at each tick whom senders wait for. A moment says little, and the share of ticks much.
    pub(super) fn count_waits(&mut self, holds_up_others: bool) {
        let (mut reading, acking) = self.streams.awaited();
        if holds_up_others || self.streams.is_unread() {
            reading = reading | Ranks::of(self.me);
        }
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
        match () {
            () if self.detector.is_blocked() => State::Blocked,
            () if self.streams.is_wedged() => State::Flushing,
            () => State::Running,
        }
    }

    fn show_member(&self, rank: Rank) -> MemberStatus {
        let (path, profile, me) = (&self.paths.to[rank], &self.view.members[rank].profile, rank == self.me);
        let (lag_bytes, unread_bytes) = self.streams.lag(rank);
        MemberStatus {
            name: profile.member.to_string(),
            address: path.address,
            path: if me { Way::Local } else { path.way() },
            reachable: self.detector.trusted().has(rank),
            unheard: self.paths.unheard.has(rank),
            stalling: if me { &self.status } else { self.detector.status(rank) }.is(Status::STALLING),
            round_trip_us: path.round_trip().map(|time| time.as_micros() as u64),
            max_datagram: (!me && !path.mtu.is_unsure()).then_some(path.mtu.size),
            socket_buffer: profile.buffer as usize / 2,
            lag_bytes,
            unread_bytes,
            log_bytes: self.streams.logs[rank].received.0,
            tally: path.tally,
        }
    }
}
