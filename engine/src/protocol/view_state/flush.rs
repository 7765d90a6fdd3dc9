//! The flush: Paxos among the members of a view, on its cut and the next view.

use std::sync::Arc;

use super::greetings::Licence;
use super::{Decided, Ending, ViewState};
use crate::protocol::audit::{Mark, Rule, obey, reach};
use crate::protocol::context::Context;
use crate::protocol::link::Route;
use crate::protocol::membership::contacts::Contacts;
use crate::protocol::membership::joiner::announce;
use crate::protocol::membership::proposal;
use crate::protocol::membership::proposer::Proposer;
use crate::protocol::notice::Notice;
use crate::protocol::report::{Blocked, Reason};
use crate::protocol::settings::TICKS_TO_SUSPECT;
use crate::protocol::time::{Pace, Time};
use vcast_wire::chunk::Status;
use vcast_wire::control::{Ballot, Control, Decision, Lineage, Report};
use vcast_wire::ids::{LineageId, Rank, Ranks};

/// A member that has been wedged for this many ticks is told that it is blocked, whatever the cause.
const TICKS_WEDGED: u32 = 4 * TICKS_TO_SUSPECT;
/// After reports that allowed no next view, fresh ones are asked for after this many ticks.
const TICKS_TO_REOPEN: u32 = 4;

impl ViewState {
    fn send(&mut self, now: Time, cx: &mut Context, to: Rank, message: Control) {
        if to == self.me {
            self.on_flush(now, cx, to, message);
        } else {
            cx.endpoint.link.post_in(self.view.id(), Route::one(&self.paths.to[to].address), &message);
        }
    }

    /// Whether `decision` can be the end of this view.
    pub(super) fn fits(&self, decision: &Decision) -> bool {
        let starts_at_cut = |rank: Rank| {
            let member = &decision.members[rank];
            match self.view.rank_of(member.profile.member.id) {
                Some(old) => !member.joined && member.start == decision.cut[old] && decision.reporters.has(old),
                None => member.joined,
            }
        };
        decision.from == self.view.id()
            && decision.cut.len() == self.streams.logs.len()
            && decision.ranks().iter().all(starts_at_cut)
    }

    /// Handles a message of this view's flush.
    pub fn on_flush(&mut self, now: Time, cx: &mut Context, peer: Rank, message: Control) {
        self.review = true;
        if let Some(decided) = &self.decided {
            return cx
                .endpoint
                .link
                .post(Route::one(&self.paths.to[peer].address), &Control::Commit(decided.decision.clone()));
        }
        match message {
            Control::Prepare(ballot, refound) => {
                if self.promise(now, cx, peer, ballot, refound) {
                    let report = self.report(cx);
                    self.send(now, cx, peer, Control::Promise(ballot, report));
                }
            }
            Control::Accept(ballot, decision, holders) => {
                if self.fits(&decision) && self.promise(now, cx, peer, ballot, decision.refounds()) {
                    let members = self.view.ranks();
                    let holder = |log: Rank| holders.get(log.index()).copied().filter(|&rank| members.has(rank));
                    self.streams.pursue(&decision.cut, |log| holder(log).unwrap_or(peer));
                    self.acceptor.pending = Some((ballot, decision));
                }
            }
            Control::Promise(ballot, report) => {
                let sound = report.received.len() == self.streams.logs.len()
                    && report.accepted.iter().all(|(_, accepted)| self.fits(accepted));
                if !report.awaiting {
                    self.detector.quorum.note_settled(peer);
                }
                if let Some(proposer) = self.proposer.as_mut().filter(|proposer| sound && proposer.ballot == ballot) {
                    proposer.on_promise(peer, report);
                }
            }
            Control::Accepted(ballot) => {
                if let Some(proposer) = self.proposer.as_mut().filter(|proposer| proposer.ballot == ballot) {
                    proposer.on_accepted(peer);
                }
            }
            Control::Outbid(higher) => {
                if self.proposer.take_if(|proposer| proposer.ballot < higher).is_some() {
                    reach(Mark::Outbid);
                    let pause = self.paths.pace().first;
                    self.outbid =
                        (self.outbid.0.max(higher.round), now + pause + pause * (cx.endpoint.random() % 8) as u32 / 4);
                }
            }
            Control::Hello(_)
            | Control::Found(_)
            | Control::Back(_)
            | Control::Commit(_)
            | Control::Installed(_)
            | Control::Dismissed(_) => {}
        }
    }

    /// Promises `ballot` and wedges, if it is one to take part in.
    fn promise(&mut self, now: Time, cx: &mut Context, peer: Rank, ballot: Ballot, refound: bool) -> bool {
        let willing = peer == self.detector.coordinator() && (!refound || self.detector.is_blocked());
        if ballot.opener != peer || !(willing || self.acceptor.promised == Some(ballot)) {
            return false;
        }
        // The application hears that the quorum is lost before anything that a refounding hands over.
        self.watch_quorum(cx);
        let promised = self.acceptor.promise(ballot);
        match promised {
            Ok(()) => drop(self.streams.wedge()),
            Err(higher) => self.send(now, cx, peer, Control::Outbid(higher)),
        }
        promised.is_ok()
    }

    fn report(&mut self, cx: &Context) -> Report {
        let (received, seen) = self.streams.wedge();
        Report {
            received,
            seen,
            room: u8::try_from(cx.rings.room()).unwrap_or(u8::MAX),
            intent: self.intent(),
            awaiting: self.lasting.peers.is_awaiting(),
            silent: self.detector.all_but_silent(),
            accepted: self.acceptor.accepted.clone(),
        }
    }

    /// Learns how this view ends. `source` is likely to hold the bytes.
    pub(super) fn decide(&mut self, decision: Arc<Decision>, source: Rank) {
        // A side without a quorum excludes nobody.
        if self.decided.is_none() && (!decision.refounds() || decision.reporters.has(self.me)) {
            self.streams.wedge();
            self.streams.pursue(&decision.cut, |_| source);
            self.decided = Some(Decided { decision, waited: (0, 0) });
            (self.proposer, self.acceptor.pending, self.review) = (None, None, true);
        }
    }

    /// What a refounding hands over holds only in the new lineage, so it is not for a member that it excludes.
    pub(super) fn finishes(&self, decision: &Decision) -> bool {
        let graceful = self.leaves_gracefully();
        let concerned = !decision.refounds() || graceful || decision.rank_of(self.view.member(self.me).id).is_some();
        (decision.reporters.has(self.me) && concerned) || !obey(Rule::OnlyReportersFinish)
    }

    pub(super) fn drive_flush(&mut self, now: Time, cx: &mut Context, contacts: &Contacts) -> Option<Ending> {
        if self.streams.is_wedged() {
            self.find_sources();
        }
        let timer = self
            .proposer
            .as_ref()
            .map_or(self.streams.is_wedged() && self.outbid.1 <= now, |proposer| proposer.retry.is_due(now));
        self.review |= timer;
        self.accept_pending(now, cx);
        while std::mem::take(&mut self.review) && self.decided.is_none() {
            self.watch_quorum(cx);
            self.watch_state(cx, contacts);
            self.coordinate(now, cx, contacts);
            self.accept_pending(now, cx);
        }
        let decision = self.decided.as_ref().map(|decided| &decided.decision);
        if decision.is_some_and(|decision| decision.reporters.has(self.me) && !self.streams.agrees_with(&decision.cut))
        {
            return Some(Ending::Quit(Reason::Inconsistent));
        }
        let ready = decision.filter(|decision| !self.finishes(decision) || self.streams.lacking(&decision.cut) == 0);
        ready.cloned().map(Ending::Decided).or(self.quit.map(Ending::Quit))
    }

    fn accept_pending(&mut self, now: Time, cx: &mut Context) {
        if let Some(ballot) = self.acceptor.accept_if(|decision| self.streams.lacking(&decision.cut) == 0) {
            self.send(now, cx, ballot.opener, Control::Accepted(ballot));
        }
    }

    /// In a flush any member may be the one that holds the bytes, so each is tried in turn.
    fn find_sources(&mut self) {
        let peers = self.detector.trusted() - Ranks::of(self.me);
        for fetch in self.streams.logs.iter_mut().map(|log| &mut log.fetch) {
            if (fetch.is_stuck() || !(fetch.gaps.is_empty() || peers.has(fetch.source)))
                && let Some(next) = peers.after(fetch.source)
            {
                fetch.switch_to(next);
            }
        }
    }

    fn watch_quorum(&mut self, cx: &mut Context) {
        let blocked = self.detector.is_blocked();
        self.forced &= blocked;
        // `Blocked` would wait behind a state that may never come.
        let peers = &self.lasting.peers;
        let donor =
            peers.donor().filter(|_| peers.is_awaiting()).and_then(|channel| self.view.rank_of(channel.peer().id));
        if blocked && donor.is_some_and(|donor| !self.detector.trusted().has(donor)) {
            self.quit = Some(Reason::DonorLost);
        }
        let stuck = self.wedged_ticks >= TICKS_WEDGED;
        if (blocked || stuck) && !std::mem::replace(&mut self.told_blocked, true) {
            self.streams.wedge();
            self.lasting.outsiders.dismiss_all(cx);
            let troubled = if blocked { self.view.ranks() - self.detector.trusted() } else { self.detector.troubled() };
            let unreachable = troubled.iter().map(|rank| self.view.member(rank).clone()).collect();
            cx.app.notices.push(Notice::Blocked(Box::new(Blocked { group: cx.app.group.clone(), unreachable })));
        }
    }

    /// A ballot travels by unicast, so a member that stays wedged tests that it can talk to those that it waits for.
    pub(super) fn tick_flush(&mut self) {
        if !self.streams.is_wedged() {
            return;
        }
        self.wedged_ticks = self.wedged_ticks.saturating_add(1);
        let awaited = match &mut self.proposer {
            Some(proposer) => {
                proposer.ticks += 1;
                proposer.awaited(self.detector.trusted())
            }
            None => Ranks::of(self.detector.coordinator()),
        };
        if self.wedged_ticks.is_multiple_of(4) {
            self.pings = self.pings | (awaited - Ranks::of(self.me));
        }
    }

    fn needs_new_view(&self, cx: &Context, contacts: &Contacts) -> bool {
        self.streams.is_wedged()
            || self.is_leaving()
            || self.detector.sees_trouble()
            || !self.detector.flagged(Status::WEDGED | Status::LEAVING).is_empty()
            || self.can_admit(cx, contacts)
    }

    /// Opens, repeats and concludes ballots, if that falls to this member.
    fn coordinate(&mut self, now: Time, cx: &mut Context, contacts: &Contacts) {
        let (trusted, refound) = (self.detector.trusted(), self.detector.is_blocked());
        let quorum = self.detector.quorum;
        let licence = if refound { self.licence_to_refound(cx, contacts) } else { Licence::None };
        if self.detector.coordinator() != self.me || (refound && licence == Licence::None) {
            self.proposer = None;
            return;
        }
        if let Some(decision) = self.proposer.as_ref().and_then(|proposer| proposer.chosen(trusted, &quorum)) {
            return self.commit(cx, decision);
        }
        self.proposer.take_if(|proposer| {
            proposer.refound != refound || proposer.lost_a_source(trusted) || proposer.ticks > 2 * TICKS_TO_SUSPECT
        });
        if self.proposer.is_none() && now >= self.outbid.1 && self.needs_new_view(cx, contacts) {
            self.outbid.0 =
                self.outbid.0.max(self.acceptor.promised.map_or(0, |ballot| ballot.round)).saturating_add(1);
            self.proposer =
                Some(Proposer::new(Ballot { round: self.outbid.0, opener: self.me }, refound, self.view.members.len()));
        }
        let Some(mut proposer) = self.proposer.take() else {
            return;
        };
        if proposer.may_propose(trusted, &quorum) {
            let old = self.view.lineage;
            let lineage = if refound {
                Lineage { depth: old.depth.saturating_add(1), id: LineageId(cx.endpoint.random()), ..old }
            } else {
                old
            };
            let proposed = proposer.propose(|reports| {
                let decision = proposal::form(
                    &self.view,
                    reports,
                    self.admissible_joiners(cx, contacts),
                    lineage,
                    cx.identity.params,
                )?;
                (!decision.history_may_be_lost || licence == Licence::Any).then_some(decision)
            });
            if !proposed {
                self.outbid.1 = now + cx.endpoint.settings.tick() * TICKS_TO_REOPEN;
                return;
            }
        }
        let (first, awaited) = (proposer.retry.is_idle(), proposer.awaited(trusted) - Ranks::of(self.me));
        let request = (first || proposer.retry.is_due(now)).then(|| proposer.request());
        if request.is_some() {
            let pace = self.paths.pace();
            proposer.retry.arm(now, Pace { first: 2 * pace.first, ..pace });
        }
        self.proposer = Some(proposer);
        let Some(request) = request else { return };
        let again: Vec<_> = awaited.iter().map(|peer| self.paths.to[peer].address).collect();
        cx.endpoint.link.post_in(
            self.view.id(),
            if first { self.paths.group_route() } else { Route { to: &again, local: true } },
            &request,
        );
        self.send(now, cx, self.me, request);
    }

    fn commit(&mut self, cx: &mut Context, decision: Arc<Decision>) {
        let message = Control::Commit(decision.clone());
        cx.endpoint.link.post(self.paths.group_route(), &message);
        announce(cx, &decision, decision.ranks().filter(|rank| decision.members[rank].joined), &message);
        self.proposer = None;
        self.decide(decision, self.me);
    }
}
