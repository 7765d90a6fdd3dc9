//! A member whose address changes keeps its place in the view, and so keeps its state.
//!
//! It greets each other member from its new address until that member answers. Each member amends
//! its own copy of the view, from which the next view is formed.

use std::net::{IpAddr, SocketAddr};
use std::sync::Arc;

use super::ViewState;
use crate::protocol::context::Context;
use crate::protocol::link::Source;
use crate::protocol::membership::contacts::Contacts;
use vcast_wire::control::{Hello, Standing};
use vcast_wire::ids::{Incarnation, Rank};

/// This member's latest change of address.
pub struct Move {
    from: IpAddr,
    /// The members that may not know of it.
    unaware: Vec<Incarnation>,
}

impl ViewState {
    pub(super) fn tick_moves(&mut self, cx: &mut Context, contacts: &mut Contacts) {
        // A view that was formed before a move was known lists the old address again.
        let listed = self.view.members[self.me].profile.address;
        if listed != cx.endpoint.settings.address {
            let unaware = self.detector.others().iter().map(|peer| self.view.member(peer).incarnation()).collect();
            self.lasting.moved = Some(Move { from: listed.ip(), unaware });
            self.set_address(self.me, cx.endpoint.settings.address);
        }
        for peer in self.detector.others().iter() {
            let path = &self.paths.to[peer];
            if path.address != self.view.members[peer].profile.address {
                let is_first_hand = path.located_by > 0;
                let address = if is_first_hand { path.address } else { self.view.members[peer].profile.address };
                self.set_address(peer, address);
            }
        }
        self.paths.find_local_peers(&cx.endpoint.settings);

        let Some(moved) = &self.lasting.moved else { return };
        let unaware = moved.unaware.iter().filter_map(|&id| self.view.rank_of(id));
        let mut to: Vec<_> = unaware.map(|peer| self.view.members[peer].profile.whereabouts()).collect();
        if to.is_empty() {
            self.lasting.moved = None;
            return;
        }
        // The members that shared the old address have probably moved along.
        for mut neighbour in to.clone().into_iter().filter(|member| member.address.ip() == moved.from) {
            neighbour.address.set_ip(cx.endpoint.settings.address.ip());
            to.push(neighbour);
        }
        contacts.greet_members(self.running(cx), to, &mut cx.endpoint, &cx.identity);
    }

    /// Takes in a greeting from `peer`, which says where that member is now.
    pub(super) fn on_member_hello(
        &mut self,
        cx: &mut Context,
        contacts: &mut Contacts,
        peer: Rank,
        hello: &Hello,
        source: &Source,
    ) {
        if source.counter <= self.paths.to[peer].located_by {
            return;
        }
        self.paths.to[peer].located_by = source.counter;
        if self.paths.to[peer].address != hello.profile.address {
            self.set_address(peer, hello.profile.address);
        }
        if hello.echo.is_none() && !source.multicast {
            contacts.answer(hello, Standing::Running(self.running(cx)), true, &[], &mut cx.endpoint, &cx.identity);
        } else if let Some(moved) = &mut self.lasting.moved
            && contacts.is_answer(hello)
        {
            moved.unaware.retain(|&id| id != source.sender);
        }
    }

    fn set_address(&mut self, rank: Rank, address: SocketAddr) {
        Arc::make_mut(&mut self.view).members[rank].profile.address = address;
        self.paths.set_address(rank, address);
        let member = self.view.member(rank);
        if let Some(channel) = self.lasting.peers.channels.iter_mut().find(|channel| channel.peer() == member) {
            channel.unicast.path.address = address;
        }
    }
}
