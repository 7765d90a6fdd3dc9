//! The agreement that ends a view: Paxos among its members. It takes their reports, and returns a decision.
//!
//! It knows nothing of logs or datagrams. Its owner wedges, makes the reports, fetches the bytes of a proposal, and
//! carries the messages.

use std::sync::Arc;
use std::time::Duration;

use vcast_wire::control::{Ballot, Control, Decision, Report};
use vcast_wire::ids::{Rank, Ranks};

use super::acceptor::Acceptor;
use super::proposer::Proposer;
use super::quorum::Quorum;
use crate::protocol::audit::{Mark, reach};
use crate::protocol::settings::TICKS_TO_SUSPECT;
use crate::protocol::time::{Pace, Time};

/// A ballot that has chosen nothing after this many ticks is given up for a new one.
const BALLOT_TICKS: u32 = 2 * TICKS_TO_SUSPECT;
/// After reports that allowed no next view, fresh ones are asked for after this many ticks.
const TICKS_TO_REOPEN: u32 = 4;

/// What the coordinator knows of the view just now.
pub struct Situation {
    pub trusted: Ranks,
    pub quorum: Quorum,
    /// Whether the ballot is to go on without a quorum.
    pub refound: bool,
    /// How soon to repeat a request.
    pub pace: Pace,
    pub tick: Duration,
}

/// What the coordinator is to send.
#[derive(Debug)]
pub enum Step {
    /// A new request, for every member and the coordinator itself.
    Ask(Control),
    /// The same request again, for the `awaited` members and the coordinator itself.
    Repeat { request: Control, awaited: Ranks },
    /// The decision, which is chosen.
    Commit(Arc<Decision>),
}

pub struct ViewChange {
    me: Rank,
    members: usize,
    pub acceptor: Acceptor,
    proposer: Option<Proposer>,
    /// The highest round that this member has opened or lost to.
    round: u32,
    /// No ballot is opened before this.
    reopen_at: Time,
}

impl ViewChange {
    pub fn new(me: Rank, members: usize) -> Self {
        Self { me, members, acceptor: Acceptor::default(), proposer: None, round: 0, reopen_at: Time(0) }
    }

    pub fn on_promise(&mut self, from: Rank, ballot: Ballot, report: Report) {
        if let Some(proposer) = self.proposer.as_mut().filter(|proposer| proposer.ballot == ballot) {
            proposer.on_promise(from, report);
        }
    }

    pub fn on_accepted(&mut self, from: Rank, ballot: Ballot) {
        if let Some(proposer) = self.proposer.as_mut().filter(|proposer| proposer.ballot == ballot) {
            proposer.on_accepted(from);
        }
    }

    /// Gives up a ballot that is below `higher`, and opens no other before `reopen_at`.
    pub fn on_outbid(&mut self, higher: Ballot, reopen_at: impl FnOnce() -> Time) {
        if self.proposer.take_if(|proposer| proposer.ballot < higher).is_some() {
            reach(Mark::Outbid);
            (self.round, self.reopen_at) = (self.round.max(higher.round), reopen_at());
        }
    }

    /// Repeats this member's request at once, if it has made one.
    pub fn hurry(&mut self) {
        if let Some(proposer) = self.proposer.as_mut().filter(|proposer| !proposer.retry.is_idle()) {
            proposer.retry.at = Time(0);
        }
    }

    /// Gives up this member's ballot, if it has one.
    pub fn stand_down(&mut self) {
        self.proposer = None;
    }

    /// Opens, repeats and concludes ballots. One is opened only if `wants_view`. Once enough members have reported,
    /// `form` makes a decision of their reports, if they allow one.
    pub fn coordinate(
        &mut self,
        now: Time,
        situation: &Situation,
        wants_view: bool,
        form: impl FnOnce(&[Option<Report>]) -> Option<Decision>,
    ) -> Option<Step> {
        let Situation { trusted, ref quorum, refound, pace, tick } = *situation;
        if let Some(decision) = self.proposer.as_ref().and_then(|proposer| proposer.chosen(trusted, quorum)) {
            self.proposer = None;
            return Some(Step::Commit(decision));
        }
        self.proposer.take_if(|proposer| {
            proposer.refound != refound || proposer.lost_a_source(trusted) || proposer.ticks > BALLOT_TICKS
        });
        if self.proposer.is_none() && now >= self.reopen_at && wants_view {
            self.round = self.round.max(self.acceptor.promised.map_or(0, |ballot| ballot.round)).saturating_add(1);
            self.proposer = Some(Proposer::new(Ballot { round: self.round, opener: self.me }, refound, self.members));
        }
        let proposer = self.proposer.as_mut()?;
        if proposer.may_propose(trusted, quorum) && !proposer.propose(form) {
            (self.proposer, self.reopen_at) = (None, now + tick * TICKS_TO_REOPEN);
            return None;
        }
        let is_new = proposer.retry.is_idle();
        if !is_new && !proposer.retry.is_due(now) {
            return None;
        }
        proposer.retry.arm(now, Pace { first: 2 * pace.first, ..pace });
        let (request, awaited) = (proposer.request(), proposer.awaited(trusted) - Ranks::of(self.me));
        Some(if is_new { Step::Ask(request) } else { Step::Repeat { request, awaited } })
    }

    /// Counts a tick. If this member has a ballot, returns the `trusted` members whose answer it waits for.
    pub fn tick(&mut self, trusted: Ranks) -> Option<Ranks> {
        let proposer = self.proposer.as_mut()?;
        proposer.ticks += 1;
        Some(proposer.awaited(trusted))
    }

    /// Whether a request should be repeated now, or a member that is `wedged` may open a ballot.
    pub fn is_due(&self, now: Time, wedged: bool) -> bool {
        self.proposer.as_ref().map_or(wedged && self.reopen_at <= now, |proposer| proposer.retry.is_due(now))
    }

    pub fn deadline(&self, now: Time) -> Time {
        let reopen = if self.reopen_at > now { self.reopen_at } else { Time::NEVER };
        self.proposer.as_ref().map_or(reopen, |proposer| proposer.retry.at.min(reopen))
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use vcast_wire::control::Intent;
    use vcast_wire::ids::Position;

    use super::*;
    use crate::protocol::membership::proposal::tests::{report, view_of};

    const MEMBERS: usize = 3;

    /// Members that all coordinate at once, and the messages between them.
    struct Contest {
        changes: Vec<ViewChange>,
        in_flight: Vec<(Rank, Rank, Control)>,
        chosen: Vec<Arc<Decision>>,
        now: Time,
    }

    impl Contest {
        fn new() -> Self {
            let changes = Rank::all(MEMBERS).map(|me| ViewChange::new(me, MEMBERS)).collect();
            Self { changes, in_flight: Vec::new(), chosen: Vec::new(), now: Time(0) }
        }

        /// Lets `me` coordinate while it trusts `trusted`. Each fresh proposal differs from every other.
        fn coordinate(&mut self, me: Rank, trusted: Ranks) {
            let tick = Duration::from_millis(1);
            self.now = self.now + 8 * tick;
            let (quorum, pace) = (Quorum::of_holders(MEMBERS), Pace { first: tick, longest: tick });
            let situation = Situation { trusted: trusted | Ranks::of(me), quorum, refound: false, pace, tick };
            let mut fresh = view_of(MEMBERS, Ranks::NONE, None);
            (fresh.from.lineage, fresh.reporters) = (fresh.lineage.id, Ranks::all(MEMBERS));
            fresh.cut = vec![Position(self.now.0); MEMBERS + 1];
            match self.changes[me].coordinate(self.now, &situation, true, |_| Some(fresh)) {
                Some(Step::Commit(decision)) => self.chosen.push(decision),
                Some(Step::Ask(request) | Step::Repeat { request, .. }) => {
                    self.in_flight.extend(Rank::all(MEMBERS).map(|to| (me, to, request.clone())));
                }
                None => {}
            }
        }

        fn deliver(&mut self, index: usize) {
            let (from, to, message) = self.in_flight.remove(index);
            let change = &mut self.changes[to];
            let answer = match message {
                Control::Prepare(ballot, _) => change.acceptor.promise(ballot).map(|()| {
                    let accepted = change.acceptor.accepted.clone();
                    Control::Promise(ballot, Report { accepted, ..report(MEMBERS, Intent::Stay, Ranks::NONE) })
                }),
                Control::Accept(ballot, decision, _) => change.acceptor.promise(ballot).map(|()| {
                    change.acceptor.pending = Some((ballot, decision));
                    Control::Accepted(change.acceptor.accept_if(|_| true).unwrap())
                }),
                Control::Promise(ballot, report) => return change.on_promise(from, ballot, report),
                Control::Accepted(ballot) => return change.on_accepted(from, ballot),
                Control::Outbid(higher) => return change.on_outbid(higher, || Time(0)),
                other => unreachable!("{other:?}"),
            };
            self.in_flight.push((to, from, answer.unwrap_or_else(Control::Outbid)));
        }
    }

    proptest! {
        #[test]
        fn rival_coordinators_choose_one_decision(script in prop::collection::vec(any::<[u8; 2]>(), 0..400)) {
            let mut contest = Contest::new();
            for [action, choice] in script {
                let index = usize::from(choice) % contest.in_flight.len().max(1);
                match action % 8 {
                    0 | 1 => contest.coordinate(Rank(choice % 3), Ranks(u128::from(choice >> 2) & 7)),
                    _ if contest.in_flight.is_empty() => {}
                    2 => drop(contest.in_flight.remove(index)),
                    _ => contest.deliver(index),
                }
            }
            // One coordinator alone, on a sound network, always concludes.
            let before = contest.chosen.len();
            for _ in 0..8 {
                contest.coordinate(Rank(0), Ranks::all(MEMBERS));
                while !contest.in_flight.is_empty() {
                    contest.deliver(0);
                }
            }
            prop_assert!(contest.chosen.len() > before);
            prop_assert!(contest.chosen.iter().all(|decision| *decision == contest.chosen[0]));
        }
    }
}
