//! A member's channels to the others of its view, which carry replies and state. Each is made when first needed.

use std::io;

use vcast_ringbuf::Reader;

use super::Channel;
use crate::protocol::app::{AppPort, Recipient, StateSource};
use crate::protocol::endpoint::Endpoint;
use crate::protocol::rings::RingReserve;
use vcast_wire::control::Decision;
use vcast_wire::ids::{Incarnation, Position, Rank};

#[derive(Default)]
pub struct Peers {
    pub channels: Vec<Channel>,
    /// Who gives this member its state, until a view says that it has it.
    donor: Option<Incarnation>,
}

impl Peers {
    /// The channel to `peer`, if that is in `view`.
    pub fn channel(&mut self, view: &Decision, peer: Incarnation, endpoint: &Endpoint) -> Option<&mut Channel> {
        let found = self.channels.iter().position(|channel| channel.peer().incarnation() == peer);
        if found.is_none() {
            self.channels.push(Channel {
                lineage: Some(view.lineage.id),
                ..Channel::new(&view.members[view.rank_of(peer)?].profile, endpoint)
            });
        }
        let last = self.channels.len() - 1;
        self.channels.get_mut(found.unwrap_or(last))
    }

    /// Starts and ends transfers as `view` says. Returns the application's reader if this member
    /// is to get state, and its writers for the joiners that it is to give state to.
    pub fn install(
        &mut self,
        view: &Decision,
        me: Rank,
        failed_transfers: u32,
        endpoint: &Endpoint,
        app: &AppPort,
        rings: &mut RingReserve,
    ) -> io::Result<(Option<Reader>, Vec<StateSource>)> {
        let mine = view.ranks().filter(|rank| view.members[rank].donor == Some(endpoint.id));
        self.channels.retain_mut(|channel| {
            channel.lineage = Some(view.lineage.id);
            let rank = view.rank_of(channel.peer().incarnation());
            if !rank.is_some_and(|rank| mine.has(rank)) {
                channel.stop_giving();
            }
            rank.is_some()
        });
        let mut sources = Vec::new();
        for joiner in mine.filter(|rank| view.members[rank].joined).iter() {
            if let Some(channel) = self.channel(view, view.member(joiner).incarnation(), endpoint) {
                sources.push(channel.give(rings.take(Position(0))?, Recipient::Joiner, endpoint, app));
            }
        }
        self.donor = view.members[me].donor;
        let channel =
            self.donor.filter(|_| view.members[me].joined).and_then(|donor| self.channel(view, donor, endpoint));
        let donors = view.members.iter().filter(|member| member.profile.stateful && member.donor.is_none()).count();
        let failed_rounds = failed_transfers / donors.max(1) as u32;
        Ok((channel.map(|channel| channel.expect_state(endpoint.member(), failed_rounds)).transpose()?, sources))
    }

    /// The channel on which this member's state arrives.
    pub fn donor(&self) -> Option<&Channel> {
        self.donor.and_then(|donor| self.channels.iter().find(|channel| channel.peer().incarnation() == donor))
    }

    pub fn is_awaiting(&self) -> bool {
        self.donor().is_some_and(|channel| !channel.has_state())
    }
}
