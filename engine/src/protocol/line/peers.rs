//! A member's lines to the others of its view, which carry replies and state. Each is made when first needed.

use std::io;

use vcast_ringbuf::Reader;

use super::Line;
use crate::protocol::app::{Recipient, StateSource};
use crate::protocol::context::Context;
use crate::wire::control::Decision;
use crate::wire::ids::{Incarnation, Position, Rank};

#[derive(Default)]
pub struct Peers {
    pub lines: Vec<Line>,
    /// Who gives this member its state, until a view says that it has it.
    donor: Option<Incarnation>,
}

impl Peers {
    /// The line to `peer`, if that is in `view`.
    pub fn line(&mut self, view: &Decision, peer: Incarnation, cx: &Context) -> Option<&mut Line> {
        let found = self.lines.iter().position(|line| line.peer().id == peer);
        if found.is_none() {
            self.lines.push(Line {
                lineage: Some(view.lineage.id),
                ..Line::new(&view.seats[view.rank_of(peer)?].profile, cx)
            });
        }
        let last = self.lines.len() - 1;
        self.lines.get_mut(found.unwrap_or(last))
    }

    /// Starts and ends transfers as `view` says. Returns the application's reader if this member
    /// is to get state, and its writers for the joiners that it is to give state to.
    pub fn install(
        &mut self,
        view: &Decision,
        me: Rank,
        cx: &mut Context,
    ) -> io::Result<(Option<Reader>, Vec<StateSource>)> {
        let mine = view.ranks().filter(|rank| view.seats[rank].donor == Some(cx.id));
        self.lines.retain_mut(|line| {
            line.lineage = Some(view.lineage.id);
            let rank = view.rank_of(line.peer().id);
            if !rank.is_some_and(|rank| mine.has(rank)) {
                line.stop_giving();
            }
            rank.is_some()
        });
        let mut sources = Vec::new();
        for joiner in mine.filter(|rank| view.seats[rank].joined).iter() {
            if let Some(line) = self.line(view, view.member(joiner).id, cx) {
                sources.push(line.give(cx.rings.take(Position(0))?, Recipient::Joiner, cx));
            }
        }
        self.donor = view.seats[me].donor;
        let line = self.donor.filter(|_| view.seats[me].joined).and_then(|donor| self.line(view, donor, cx));
        let donors = view.seats.iter().filter(|seat| seat.profile.stateful && seat.donor.is_none()).count();
        Ok((line.map(|line| line.expect_state(cx, donors)).transpose()?, sources))
    }

    /// The line on which this member's state arrives.
    pub fn donor(&self) -> Option<&Line> {
        self.donor.and_then(|donor| self.lines.iter().find(|line| line.peer().id == donor))
    }

    pub fn is_awaiting(&self) -> bool {
        self.donor().is_some_and(|line| !line.has_state())
    }
}
