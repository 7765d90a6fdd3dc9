//! The coordinator's side of one ballot.

use std::sync::Arc;

use super::quorum::Quorum;
use crate::protocol::audit::{Mark, Rule, obey, reach};
use crate::protocol::time::Retry;
use vcast_wire::control::{Ballot, Control, Decision, Report};
use vcast_wire::ids::{Rank, Ranks};

pub struct Proposer {
    pub ballot: Ballot,
    /// Whether the quorum is waived.
    pub refound: bool,
    /// By rank.
    pub reports: Vec<Option<Report>>,
    promised: Ranks,
    proposal: Option<Arc<Decision>>,
    accepted: Ranks,
    pub retry: Retry,
    pub ticks: u32,
}

impl Proposer {
    pub fn new(ballot: Ballot, refound: bool, members: usize) -> Self {
        let (promised, accepted) = (Ranks::NONE, Ranks::NONE);
        Self {
            ballot,
            refound,
            reports: vec![None; members],
            promised,
            proposal: None,
            accepted,
            retry: Retry::IDLE,
            ticks: 0,
        }
    }

    pub fn on_promise(&mut self, from: Rank, report: Report) {
        if self.proposal.is_none() {
            self.promised.set(from, true);
            self.reports[from] = Some(report);
        }
    }

    pub fn on_accepted(&mut self, from: Rank) {
        self.accepted.set(from, self.proposal.is_some());
    }

    fn suffice(&self, votes: Ranks, quorum: &Quorum) -> bool {
        self.refound || quorum.is_met_by(votes)
    }

    /// The trusted members whose answer to [`request`](Self::request) is missing.
    pub fn awaited(&self, trusted: Ranks) -> Ranks {
        trusted - if self.proposal.is_none() { self.promised } else { self.accepted }
    }

    pub fn may_propose(&self, trusted: Ranks, quorum: &Quorum) -> bool {
        let complete = self.awaited(trusted).is_empty() || !obey(Rule::AwaitUnsuspected);
        self.proposal.is_none() && complete && self.suffice(self.promised, quorum)
    }

    /// Proposes the accepted proposal of highest ballot, or else a `fresh` one. Returns whether there is any.
    pub fn propose(&mut self, fresh: impl FnOnce(&[Option<Report>]) -> Option<Decision>) -> bool {
        let accepted = self.reports.iter().flatten().filter_map(|report| report.accepted.as_ref());
        let adopted = accepted.max_by_key(|(ballot, _)| *ballot).filter(|_| !self.refound && obey(Rule::AdoptAccepted));
        self.proposal = if let Some((_, decision)) = adopted {
            reach(Mark::AdoptedProposal);
            Some(decision.clone())
        } else {
            fresh(&self.reports).map(Arc::new)
        };
        self.retry = Retry::IDLE;
        self.proposal.is_some()
    }

    /// What the members are being asked.
    pub fn request(&self) -> Control {
        let Some(proposal) = &self.proposal else {
            return Control::Prepare(self.ballot, self.refound);
        };
        let holder = |log: Rank| {
            let held = |member: &Rank| self.reports[*member].as_ref().map(|report| report.received[log]);
            Rank::all(self.reports.len()).max_by_key(|member| (held(member), *member == log)).unwrap_or(log)
        };
        Control::Accept(self.ballot, proposal.clone(), Rank::all(proposal.cut.len()).map(holder).collect())
    }

    /// The proposal, once it is chosen. It also waits for the trusted members that are to finish
    /// the view, so that they seldom need its bytes afterwards.
    pub fn chosen(&self, trusted: Ranks, quorum: &Quorum) -> Option<Arc<Decision>> {
        let ready = |proposal: &Arc<Decision>| (self.awaited(trusted) & proposal.reporters).is_empty();
        self.proposal.clone().filter(|proposal| self.suffice(self.accepted, quorum) && ready(proposal))
    }

    /// Whether a member that the proposal's bytes may depend on has failed.
    pub fn lost_a_source(&self, trusted: Ranks) -> bool {
        self.proposal.is_some() && !(self.promised - trusted).is_empty()
    }
}
