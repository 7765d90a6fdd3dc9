//! A member's dealings with processes outside its view: joiners, members of earlier views and other lineages.

use std::net::SocketAddr;
use std::sync::Arc;

use super::ViewState;
use crate::protocol::audit::{Mark, reach};
use crate::protocol::context::Context;
use crate::protocol::link::{Route, Source};
use crate::protocol::membership::contacts::{Contacts, Proof, RECENT};
use crate::protocol::membership::precedence::Precedence;
use crate::protocol::membership::proposal;
use crate::protocol::report::{Reason, Warning};
use vcast_wire::chunk::{Chunk, Status};
use vcast_wire::control::{Control, Decision, Hello, Profile, Running, Standing, ViewMember};
use vcast_wire::ids::{Incarnation, Rank, Ranks, ViewId};

/// How many processes that have missed a decision are sent it in one tick.
const INFORMED_PER_TICK: usize = 8;

impl ViewState {
    pub fn running(&self, cx: &Context) -> Running {
        Running {
            lineage: self.view.lineage,
            number: self.view.id().number,
            size: self.view.members.len() as u8,
            health: self.detector.health(),
            stateful: self.view.has_state(),
            has_state: self.has_state_among(self.detector.fresh()),
            leaving: self.lasting.exit.is_some() || self.too_slow,
            out_of_memory: cx.rings.is_exhausted(),
            rank: self.me,
            hosts: self.hosts(cx),
        }
    }

    fn has_state_among(&self, members: Ranks) -> bool {
        self.view.has_state() && !(members & self.detector.quorum.holders()).is_empty()
    }

    fn inform(&mut self, cx: &mut Context, who: Incarnation, address: SocketAddr, decision: Arc<Decision>) {
        if self.informed.len() < INFORMED_PER_TICK && !self.informed.contains(&who) {
            self.informed.push(who);
            cx.endpoint.link.post(Route::one(&address), &Control::Commit(decision));
        }
    }

    /// The decision that a process still in `view` needs: the one that ended it, or else the latest.
    fn news_for(&self, view: ViewId) -> Option<Arc<Decision>> {
        let outdated = view.lineage == self.view.lineage.id && view.number < self.view.id().number;
        let ending = self.lasting.history.iter().find(|decision| decision.from == view);
        ending.or(outdated.then_some(&self.view)).cloned()
    }

    /// Notes a datagram of another view.
    pub fn hear_other_view(&mut self, cx: &mut Context, view: ViewId, source: &Source) {
        let peer = self.view.rank_of(source.sender);
        if let Some(decision) = self.news_for(view) {
            // Every member hears a multicast, and one answer is enough.
            if !source.multicast || self.detector.coordinator() == self.me {
                self.inform(cx, source.sender, source.address, decision);
            }
            if let Some(peer) = peer.filter(|&peer| view == self.view.from && !self.view.members[peer].joined) {
                self.review |= self.detector.heard(peer);
            }
        } else if let Some(peer) = peer.filter(|_| self.informed.is_empty()) {
            // The peer may be ahead. A ping in this view makes it say so.
            self.informed.push(source.sender);
            self.pings.set(peer, true);
        }
    }

    pub fn on_old_chunk(&mut self, view: ViewId, sender: Incarnation, chunk: Chunk<'_>) {
        if let Some(previous) = self.previous.as_mut().filter(|previous| previous.retired.view.id() == view) {
            previous.retired.on_chunk(sender, chunk);
        }
    }

    pub fn on_commit(&mut self, cx: &mut Context, source: &Source, decision: Arc<Decision>) {
        let (mine, theirs) = (self.view.id(), decision.id());
        if self.fits(&decision) {
            self.decide(decision, self.view.rank_of(source.sender).unwrap_or(self.me));
        } else if theirs.lineage == mine.lineage && decision.from.number > mine.number {
            // A leaver may yet be sent the decision that it missed. An answer of this kind shows that it is forgotten.
            if !(source.multicast && self.is_leaving()) {
                self.quit = Some(Reason::Suspected);
            }
            (self.review, self.heartbeat_due) = (true, true);
        } else if !source.multicast
            && self.view.rank_of(source.sender).is_none()
            && (theirs == mine || self.news_for(theirs).is_some())
        {
            cx.endpoint.link.post(Route::one(&source.address), &Control::Installed(theirs));
        }
    }

    /// Answers a greeting, with the addresses of `members` if it asks for any.
    fn answer_hello(&self, cx: &mut Context, contacts: &Contacts, hello: &Hello, members: &[ViewMember]) {
        contacts.answer(hello, Standing::Running(self.running(cx)), true, members, &mut cx.endpoint, &cx.identity);
    }

    pub fn on_hello(&mut self, cx: &mut Context, contacts: &mut Contacts, hello: &Hello, source: &Source) {
        let (sender, address) = (hello.profile.member.incarnation(), hello.profile.address);
        if let Some(peer) = self.view.rank_of(sender)
            && matches!(hello.standing, Standing::Running(_))
        {
            self.on_member_hello(cx, contacts, peer, hello, source);
        }
        match (hello.standing, self.view.rank_of(sender)) {
            (Standing::Joining(_), Some(rank)) => {
                if self.view.members[rank].joined {
                    self.inform(cx, sender, address, self.view.clone());
                }
                return;
            }
            (Standing::Running(running), _) if running.lineage == self.view.lineage => {
                match self.news_for(running.view()) {
                    Some(decision) => self.inform(cx, sender, address, decision),
                    // A greeting from this older view makes the sender tell what it knows.
                    None if running.number > self.view.id().number
                        && hello.echo.is_none()
                        && self.view.rank_of(sender).is_none() =>
                    {
                        self.answer_hello(cx, contacts, hello, &[]);
                    }
                    None => {}
                }
                return;
            }
            (Standing::Outsider(attachment), _)
                if attachment.host == Some(cx.endpoint.id) && contacts.is_answer(hello) =>
            {
                return self.on_attach(cx, hello, attachment);
            }
            (Standing::Outsider(_), _) => {
                return self.answer_hello(cx, contacts, hello, &self.view.members);
            }
            (Standing::Joining(_), None) if hello.previous.is_some_and(|life| self.view.evicted.contains(&life)) => {
                return self.inform(cx, sender, address, self.view.clone());
            }
            // Each join would add a view to those that the application does not read.
            (Standing::Joining(_), None) if cx.app.notices.is_overflowing() => return,
            _ => {}
        }
        if matches!(hello.standing, Standing::Joining(_))
            && hello.params == cx.identity.params
            && let Some(error) = cx.rings.expect_joiner(sender)
        {
            reach(Mark::JoinerHeldBack);
            cx.app
                .notices
                .warn(Warning::NoMemoryFor { joiner: hello.profile.member.clone(), cause: error.to_string() });
        }
        let proof = contacts.record(hello, source);
        self.answer_hello(cx, contacts, hello, &self.view.members);
        self.review |= proof != Proof::None;
        if proof == Proof::Answer {
            let replaced = |rank: Rank| {
                let old = &self.view.members[rank].profile;
                old.member.incarnation() != sender
                    && (hello.previous == Some(old.member.incarnation()) || old.address == address)
            };
            for peer in self.detector.others().filter(replaced).iter() {
                self.detector.on_replaced(peer);
            }
        }
        if let Standing::Running(rival) = hello.standing
            && proof != Proof::None
            && self.loses_to(cx, &rival)
        {
            reach(Mark::LineageLost);
            contacts.remember(hello.profile.whereabouts());
            self.quit = Some(Reason::LineageLost);
        }
    }

    /// A side claims state only when it is sure of it, and gives way only when it is sure to have none.
    /// So two sides never both lose.
    fn loses_to(&self, cx: &Context, rival: &Running) -> bool {
        let has_state = self.has_state_among(self.detector.trusted());
        Precedence::of(&Running { has_state, ..self.running(cx) }).loses_to(rival)
    }

    /// The processes that every member of this view can talk to, and that want to join it.
    pub(super) fn admissible_joiners(&self, cx: &Context, contacts: &Contacts) -> Vec<Profile> {
        let ready = contacts.joiners().filter(|(contact, joining)| {
            joining.ready == Some(self.view.id()) && contact.quiet <= RECENT && contact.params == cx.identity.params
        });
        ready
            .map(|(contact, _)| contact.profile.clone())
            .filter(|profile| self.view.rank_of(profile.member.incarnation()).is_none())
            .collect()
    }

    pub(super) fn can_admit(&self, cx: &Context, contacts: &Contacts) -> bool {
        let joiners = self.admissible_joiners(cx, contacts);
        if joiners.is_empty() || cx.rings.room() == 0 {
            return false;
        }
        let mut members = self.view.members.clone();
        let mut settled = self.detector.flagged(Status::SETTLED);
        settled.set(self.me, !self.lasting.peers.is_awaiting());
        for rank in settled.iter() {
            members[rank].donor = None;
        }
        proposal::admit(&mut members, joiners);
        members.len() > self.view.members.len()
    }
}
