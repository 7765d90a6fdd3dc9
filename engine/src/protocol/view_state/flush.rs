//! The flush: joins the agreement on a view's end to its logs, its failure detector and the network.

use std::sync::Arc;

use super::{Decided, Ending, ViewState};
use crate::protocol::audit::{Mark, Rule, obey, reach};
use crate::protocol::context::Context;
use crate::protocol::link::Route;
use crate::protocol::membership::contacts::Contacts;
use crate::protocol::membership::proposal;
use crate::protocol::membership::refounding::{Licence, Refounding};
use crate::protocol::membership::view_change::{Situation, Step};
use crate::protocol::notice::Notice;
use crate::protocol::report::{Blocked, Reason};
use crate::protocol::settings::TICKS_TO_SUSPECT;
use crate::protocol::time::{Stagnation, Time};
use vcast_wire::chunk::Status;
use vcast_wire::control::{Ballot, Control, Decision, Report};
use vcast_wire::ids::{LineageId, Rank, Ranks};

/// A member that has been wedged, or has had a wedged peer, for this many ticks is told that it is blocked.
const TICKS_WEDGED: u32 = 4 * TICKS_TO_SUSPECT;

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
            match self.view.rank_of(member.profile.member.incarnation()) {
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
                    self.change.acceptor.pending = Some((ballot, decision));
                }
            }
            Control::Promise(ballot, report) => {
                let sound = report.received.len() == self.streams.logs.len()
                    && report.accepted.iter().all(|(_, accepted)| self.fits(accepted));
                if !report.awaiting {
                    self.detector.quorum.note_settled(peer);
                }
                if sound {
                    self.change.on_promise(peer, ballot, report);
                }
            }
            Control::Accepted(ballot) => self.change.on_accepted(peer, ballot),
            Control::Outbid(higher) => {
                // A random pause keeps two coordinators from outbidding each other in step.
                let pause = self.paths.pace().first;
                self.change.on_outbid(higher, || now + pause + pause * (cx.endpoint.random() % 8) as u32 / 4);
            }
            Control::Hello(_)
            | Control::Found(_)
            | Control::Back(_)
            | Control::Commit(_)
            | Control::Installed(_)
            | Control::Dismissed(_)
            | Control::Journal(_)
            | Control::Inquiry(_)
            | Control::Account(_)
            | Control::Evict(_)
            | Control::Unknown => {}
        }
    }

    /// Promises `ballot` and wedges, if it is one to take part in.
    fn promise(&mut self, now: Time, cx: &mut Context, peer: Rank, ballot: Ballot, refound: bool) -> bool {
        let willing = peer == self.detector.coordinator() && (!refound || self.detector.is_blocked());
        if ballot.opener != peer || !(willing || self.change.acceptor.promised == Some(ballot)) {
            return false;
        }
        // The application hears that the quorum is lost before anything that a refounding hands over.
        self.watch_quorum(cx);
        let promised = self.change.acceptor.promise(ballot);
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
            evicting: self.evicting,
            accepted: self.change.acceptor.accepted.clone(),
        }
    }

    /// Learns how this view ends. `source` is likely to hold the bytes.
    pub(super) fn decide(&mut self, decision: Arc<Decision>, source: Rank) {
        // A side without a quorum excludes nobody.
        if self.decided.is_none() && (!decision.refounds() || decision.reporters.has(self.me)) {
            self.streams.wedge();
            self.streams.pursue(&decision.cut, |_| source);
            self.decided = Some(Decided { decision, waited: Stagnation::default() });
            self.change.stand_down();
            (self.change.acceptor.pending, self.review) = (None, true);
        }
    }

    /// What a refounding hands over holds only in the new lineage, so it is not for a member that it excludes.
    /// Nor is it for a leaver if history may be lost, because only the next view says so.
    pub(super) fn finishes(&self, decision: &Decision) -> bool {
        let graceful = self.leaves_gracefully() && !decision.history_may_be_lost;
        let concerned =
            !decision.refounds() || graceful || decision.rank_of(self.view.member(self.me).incarnation()).is_some();
        (decision.reporters.has(self.me) && concerned) || !obey(Rule::OnlyReportersFinish)
    }

    pub(super) fn drive_flush(&mut self, now: Time, cx: &mut Context, contacts: &Contacts) -> Option<Ending> {
        if self.streams.is_wedged() {
            self.find_sources();
        }
        self.review |= self.change.is_due(now, self.streams.is_wedged());
        self.accept_pending(now, cx);
        while std::mem::take(&mut self.review) && self.decided.is_none() {
            self.watch_quorum(cx);
            if self.refounding(cx, contacts).state_is_lost() {
                reach(Mark::StateLost);
                self.quit = Some(Reason::StateLost);
            }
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
        if let Some(ballot) = self.change.acceptor.accept_if(|decision| self.streams.lacking(&decision.cut) == 0) {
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
        let donor = peers
            .donor()
            .filter(|_| peers.is_awaiting())
            .and_then(|channel| self.view.rank_of(channel.peer().incarnation()));
        if blocked && donor.is_some_and(|donor| !self.detector.trusted().has(donor)) {
            self.quit = Some(Reason::DonorLost);
        }
        if blocked && obey(Rule::BlockedDonorStops) {
            self.stop_giving_to_absent(cx);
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

    /// No view will come to end a transfer to a joiner that is gone, and an application that waits in its write
    /// would never read `Blocked`.
    fn stop_giving_to_absent(&mut self, cx: &mut Context) {
        let trusted = self.detector.trusted();
        for channel in &mut self.lasting.peers.channels {
            let is_absent = self.view.rank_of(channel.peer().incarnation()).is_some_and(|peer| !trusted.has(peer));
            if is_absent && channel.giving().is_some() {
                channel.stop_giving();
                cx.app.wakes.room = true;
            }
        }
    }

    /// A ballot travels by unicast, so a member that stays wedged tests that it can talk to those that it waits for.
    pub(super) fn tick_flush(&mut self) {
        // No ballot reaches a member whose coordinator follows another one. Its wedged peers hold it up all the same.
        let is_held_up = !self.detector.flagged(Status::WEDGED).is_empty() && obey(Rule::WedgedPeersBlock);
        if self.streams.is_wedged() || is_held_up {
            self.wedged_ticks = self.wedged_ticks.saturating_add(1);
        }
        if !self.streams.is_wedged() {
            return;
        }
        let awaited = self.change.tick(self.detector.trusted()).unwrap_or(Ranks::of(self.detector.coordinator()));
        if self.wedged_ticks.is_multiple_of(4) {
            self.pings = self.pings | (awaited - Ranks::of(self.me));
        }
    }

    fn needs_new_view(&self, cx: &Context, contacts: &Contacts) -> bool {
        self.streams.is_wedged()
            || self.is_leaving()
            || !self.evicting.is_empty()
            || self.detector.sees_trouble()
            || !self.detector.flagged(Status::WEDGED | Status::LEAVING).is_empty()
            || self.can_admit(cx, contacts)
    }

    fn refounding<'a>(&'a self, cx: &Context, contacts: &'a Contacts) -> Refounding<'a> {
        let forced = self.forced || !self.detector.flagged(Status::FORCED).is_empty();
        Refounding {
            view: &self.view,
            detector: &self.detector,
            contacts,
            decreed: forced || cx.identity.params.available,
        }
    }

    /// Takes the view change a step further, if that falls to this member.
    fn coordinate(&mut self, now: Time, cx: &mut Context, contacts: &Contacts) {
        let refound = self.detector.is_blocked();
        let licence = if refound { self.refounding(cx, contacts).licence() } else { Licence::None };
        if self.detector.coordinator() != self.me || (refound && licence == Licence::None) {
            return self.change.stand_down();
        }
        let (trusted, quorum, tick) = (self.detector.trusted(), self.detector.quorum, cx.endpoint.settings.tick());
        let situation = Situation { trusted, quorum, refound, pace: self.paths.pace(), tick };
        let (wants_view, joiners) = (self.needs_new_view(cx, contacts), self.admissible_joiners(cx, contacts));
        let form = |reports: &[Option<Report>]| {
            if !refound && !proposal::fills_floor(reports, &quorum) {
                return None;
            }
            let mut lineage = self.view.lineage;
            if refound {
                (lineage.depth, lineage.id) = (lineage.depth.saturating_add(1), LineageId(cx.endpoint.random()));
            }
            let decision = proposal::form(&self.view, reports, joiners, lineage, cx.identity.params)?;
            (!decision.history_may_be_lost || licence == Licence::Any).then_some(decision)
        };
        match self.change.coordinate(now, &situation, wants_view, form) {
            None => {}
            Some(Step::Ask(request)) => {
                cx.endpoint.link.post_in(self.view.id(), self.paths.group_route(), &request);
                self.send(now, cx, self.me, request);
            }
            Some(Step::Repeat { request, awaited }) => {
                let to: Vec<_> = awaited.iter().map(|peer| self.paths.to[peer].address).collect();
                cx.endpoint.link.post_in(self.view.id(), Route { to: &to, local: true }, &request);
                self.send(now, cx, self.me, request);
            }
            Some(Step::Commit(decision)) => {
                let message = Control::Commit(decision.clone());
                let joiners = decision.ranks().filter(|rank| decision.members[rank].joined);
                cx.endpoint.link.post(self.paths.group_route(), &message);
                cx.endpoint.announce(&decision, joiners, &message);
                self.decide(decision, self.me);
            }
        }
    }
}
