//! A member's dealings with processes outside its view: joiners, stragglers and other lineages.

use std::net::SocketAddr;
use std::sync::Arc;

use super::Session;
use crate::protocol::audit::{Mark, Rule, obey, reach};
use crate::protocol::context::Context;
use crate::protocol::link::{Route, Source};
use crate::protocol::membership::contacts::{Contacts, Proof, RECENT};
use crate::protocol::membership::proposal;
use crate::protocol::report::{Reason, Warning};
use crate::wire::chunk::{Chunk, Status};
use crate::wire::control::{Control, Decision, Health, Hello, Profile, Running, Standing};
use crate::wire::ids::{Incarnation, Rank, Ranks, ViewId};

/// How many outsiders are sent a decision in one tick.
const INFORMED_PER_TICK: usize = 8;

impl Session {
    pub fn running(&self, cx: &Context) -> Running {
        Running {
            lineage: self.view.lineage,
            number: self.view.id().number,
            size: self.view.seats.len() as u8,
            health: self.detector.health(),
            stateful: self.view.seats.iter().any(|seat| seat.profile.stateful),
            leaving: self.lasting.exit.is_some(),
            out_of_memory: cx.rings.is_exhausted(),
            rank: self.me,
            hosts: self.hosts(cx),
        }
    }

    fn inform(&mut self, cx: &mut Context, who: Incarnation, address: SocketAddr, decision: Arc<Decision>) {
        if self.informed.len() < INFORMED_PER_TICK && !self.informed.contains(&who) {
            self.informed.push(who);
            cx.link.post(Route::one(&address), &Control::Commit(decision));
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
            if let Some(peer) = peer.filter(|&peer| view == self.view.from && !self.view.seats[peer].joined) {
                self.review |= self.detector.heard(peer);
            }
        } else if let Some(peer) = peer.filter(|_| self.informed.is_empty()) {
            // The peer may be ahead. A ping in this view makes it say so.
            self.informed.push(source.sender);
            self.pings.set(peer, true);
        }
    }

    pub fn on_old_chunk(&mut self, view: ViewId, sender: Incarnation, chunk: Chunk<'_>) {
        if let Some((retired, _)) = self.previous.as_mut().filter(|(retired, _)| retired.view.id() == view) {
            retired.on_chunk(sender, chunk);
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
            cx.link.post(Route::one(&source.address), &Control::Installed(theirs));
        }
    }

    pub fn on_hello(&mut self, cx: &mut Context, contacts: &mut Contacts, hello: &Hello, source: &Source) {
        let (sender, address) = (hello.profile.member.id, hello.profile.address);
        match (hello.standing, self.view.rank_of(sender)) {
            (Standing::Seeking(_), Some(rank)) => {
                if self.view.seats[rank].joined {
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
                        contacts.answer(cx, hello, Standing::Running(self.running(cx)), true, &[]);
                    }
                    None => {}
                }
                return;
            }
            (Standing::Guest(visit), _) if visit.host == Some(cx.id) && contacts.is_answer(hello) => {
                return self.on_visit(cx, hello, visit);
            }
            (Standing::Guest(_), _) => {
                return contacts.answer(cx, hello, Standing::Running(self.running(cx)), true, &self.addresses());
            }
            _ => {}
        }
        if matches!(hello.standing, Standing::Seeking(_))
            && hello.terms == cx.terms()
            && let Some(error) = cx.rings.expect_joiner(sender)
        {
            reach(Mark::JoinerHeldBack);
            cx.notices.warn(Warning::NoMemoryFor { joiner: hello.profile.member.clone(), cause: error.to_string() });
        }
        let proof = contacts.record(hello, source.counter);
        contacts.answer(cx, hello, Standing::Running(self.running(cx)), true, &self.addresses());
        self.review |= proof != Proof::None;
        if proof == Proof::Answer {
            let replaced = |rank: Rank| {
                let old = &self.view.seats[rank].profile;
                old.member.id != sender && (hello.previous == Some(old.member.id) || old.address == address)
            };
            self.detector.others().filter(replaced).iter().for_each(|peer| self.detector.on_replaced(peer));
        }
        if let Standing::Running(rival) = hello.standing
            && proof != Proof::None
            && self.loses_to(&rival)
        {
            reach(Mark::LineageLost);
            contacts.remember(address);
            self.quit = Some(Reason::LineageLost);
        }
    }

    /// Only a lineage that has a quorum may exclude another.
    fn loses_to(&self, rival: &Running) -> bool {
        let precedes = (rival.lineage < self.view.lineage) == obey(Rule::AncestorWins);
        rival.health == Health::Quorate && (precedes || self.detector.is_blocked())
    }

    /// The processes that every member of this view can talk to, and that want to join it.
    pub(super) fn joiners(&self, cx: &Context, contacts: &Contacts) -> Vec<Profile> {
        let ready = contacts.seekers().filter(|(contact, seeking)| {
            seeking.ready == Some(self.view.id()) && contact.quiet <= RECENT && contact.terms == cx.terms()
        });
        ready
            .map(|(contact, _)| contact.profile.clone())
            .filter(|profile| self.view.rank_of(profile.member.id).is_none())
            .collect()
    }

    pub(super) fn can_admit(&self, cx: &Context, contacts: &Contacts) -> bool {
        let joiners = self.joiners(cx, contacts);
        if joiners.is_empty() || cx.rings.room() == 0 {
            return false;
        }
        let mut seats = self.view.seats.clone();
        let mut settled = self.detector.flagged(Status::SETTLED);
        settled.set(self.me, !self.lasting.peers.is_awaiting());
        settled.iter().for_each(|rank| seats[rank].donor = None);
        proposal::admit(&mut seats, joiners);
        seats.len() > self.view.seats.len()
    }

    /// Whether the members that are present may go on without a quorum: by decree, or because
    /// all the others are known to have lost their place in this view.
    pub(super) fn may_refound(&self, cx: &Context, contacts: &Contacts) -> bool {
        if self.forced || cx.settings.available || !self.detector.flagged(Status::FORCED).is_empty() {
            return true;
        }
        let stranded =
            contacts.running().filter(|(_, running)| running.health == Health::Blocked).map(|(contact, _)| contact);
        let outside: Vec<_> = contacts
            .seekers()
            .map(|(contact, _)| contact)
            .chain(stranded)
            .filter(|contact| contact.quiet <= RECENT)
            .collect();
        let restarted = |rank: Rank| {
            let old = self.view.member(rank);
            outside.iter().any(|contact| contact.profile.member.name == old.name || contact.ended.contains(&old.id))
        };
        let absent: Ranks = self.view.ranks() - self.detector.trusted();
        absent.iter().all(restarted) && self.detector.trusted().len() + outside.len() >= cx.settings.founders.into()
    }
}
