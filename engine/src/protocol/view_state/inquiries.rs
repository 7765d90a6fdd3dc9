//! A member's answers to inquirers, and its part in the evictions that they ask for.

use vcast_wire::control::Control;
use vcast_wire::ids::{Rank, Ranks};
use vcast_wire::inquiry::{Account, Eviction, Inquiry, Listed, Listing, Obstacle, Response};

use super::ViewState;
use crate::protocol::context::Context;
use crate::protocol::link::Source;
use vcast_wire::chunk::Status;

impl ViewState {
    pub fn on_inquiry(&mut self, cx: &mut Context, inquiry: &Inquiry, source: &Source) {
        let mut account = Account::new(inquiry, self.view.id(), !self.detector.is_blocked());
        account.listing = inquiry.wants_listing.then(|| self.listing());
        if let Some(eviction) = inquiry.eviction
            && let Some(target) = self.target_of(eviction)
        {
            account.obstacle = self.obstacle(target, eviction.response);
            if account.obstacle.is_none() {
                cx.endpoint.link.post_in(self.view.id(), self.paths.group_route(), &Control::Evict(eviction));
                self.on_evict(eviction);
            }
        }
        cx.endpoint.link.answer(inquiry, source, account);
    }

    /// Starts an eviction that a member of this view has found no obstacle to. The flush carries it out, unless the
    /// floor needs the member by then.
    pub fn on_evict(&mut self, eviction: Eviction) {
        let Some(target) = self.target_of(eviction) else { return };
        self.evicting.set(target, true);
        if eviction.response == Response::Silent && target != self.me {
            self.detector.suspect(target);
        }
        self.review = true;
    }

    fn target_of(&self, eviction: Eviction) -> Option<Rank> {
        self.view.rank_of(eviction.member).filter(|_| eviction.view == self.view.id())
    }

    fn obstacle(&self, target: Rank, response: Response) -> Option<Obstacle> {
        let (quorum, others) = (&self.detector.quorum, self.detector.trusted() - Ranks::of(target));
        let staying = others - self.evicting - self.detector.flagged(Status::LEAVING);
        let keeps_floor = (staying & quorum.holders()).len() >= quorum.floor_among(quorum.holders());
        if self.evicting.has(target) {
            None
        } else if self.detector.is_blocked() {
            Some(Obstacle::NoQuorum)
        } else if quorum.holders().has(target) && !keeps_floor {
            Some(Obstacle::Floor)
        } else if response != Response::Answers && !quorum.is_met_by(others) {
            Some(Obstacle::NeededForQuorum)
        } else {
            None
        }
    }

    fn listing(&self) -> Listing {
        let listed = |rank: Rank| {
            let (profile, reading) = (&self.view.members[rank].profile, self.status_of(rank).reading);
            Listed {
                member: profile.member.clone(),
                address: self.paths.to[rank].address,
                reachable: self.detector.trusted().has(rank),
                has_state: profile.stateful && !self.is_syncing(rank),
                syncing: self.is_syncing(rank),
                unread_bytes: reading.unread.get().into(),
                stuck_ms: reading.stuck_ms.get(),
                holds_back: reading.holds_back != 0,
                voter: None,
                lag: None,
            }
        };
        Listing {
            members: self.view.ranks().iter().map(listed).collect(),
            token_holder: Some(self.view.member(self.view.token_holder()).incarnation()),
            leader: None,
            floor: self.view.sizing.floor,
            evicted: self.view.evicted.clone(),
            absent_voters: Vec::new(),
        }
    }
}
