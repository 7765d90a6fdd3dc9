//! What a majority of the voters has received, synced and confirmed in one epoch.

use vcast_journal::summary::Identity;
use vcast_wire::ids::{Position, Rank, Ranks};

use super::remote::Remote;
use crate::protocol::audit::{Rule, obey};
use crate::protocol::journal::local::LocalJournal;
use crate::protocol::log::{AckTable, Outflow};

/// Its tables know the voters by their places in the latest view.
#[derive(Default)]
pub struct Quorum {
    voters: Vec<Identity>,
    /// The leader, unless it has no vote.
    me: Option<Rank>,
    synced: AckTable,
    rounds: AckTable,
}

impl Quorum {
    /// Starts the tables anew, with those of the journal's log and of `flow`. Every voter must then be reported.
    pub fn new(journal: &mut LocalJournal, flow: &mut Outflow, round: u64) -> Self {
        let voters: Vec<_> = journal.voters().voters.iter().map(|voter| voter.identity).collect();
        let me = journal.voters().place_of(journal.identity).map(|place| Rank(place as u8));
        let majority = if obey(Rule::StrictMajority) { journal.voters().majority() } else { voters.len().div_ceil(2) };
        let all = AckTable::with_quorum(voters.len(), Ranks::NONE, majority, |_| Position(0));
        let exempt = me.map_or(Ranks::NONE, Ranks::of);
        journal.log.held = AckTable::with_quorum(voters.len(), exempt, majority - exempt.len(), |_| Position(0));
        // Until a majority says otherwise, it is taken to have the room that this member has.
        let freed = journal.log.floor().back(journal.sizes.kept);
        flow.freed = AckTable::with_quorum(voters.len(), exempt, majority - exempt.len(), |_| freed);
        let mut quorum = Self { voters, me, synced: all.clone(), rounds: all };
        quorum.on_own_round(round);
        quorum
    }

    pub fn is_for(&self, journal: &LocalJournal) -> bool {
        journal.voters().voters.iter().map(|voter| voter.identity).eq(self.voters.iter().copied())
    }

    /// The rank of the voter with `identity`, unless that is the leader.
    #[inline]
    pub fn rank_of_other(&self, identity: Option<Identity>) -> Option<Rank> {
        let place = self.voters.iter().position(|&voter| Some(voter) == identity)?;
        Some(Rank(place as u8)).filter(|&rank| Some(rank) != self.me)
    }

    #[inline]
    pub fn on_report(&mut self, voter: Rank, remote: &Remote, journal: &mut LocalJournal, flow: &mut Outflow) {
        self.rounds.raise(voter, Position(remote.report.round.get()));
        if remote.is_matched() {
            self.synced.raise(voter, remote.synced());
            // A feed can take a follower past what has been sent to all.
            let mut ack = remote.ack();
            ack.received = ack.received.get().min(journal.log.received.0).into();
            flow.on_ack(&mut journal.log, voter, &ack);
        }
    }

    pub fn on_own_round(&mut self, round: u64) {
        if let Some(me) = self.me {
            self.rounds.raise(me, Position(round));
        }
    }

    /// How far a majority has synced the journal, given how far the leader has.
    #[inline]
    pub fn synced(&mut self, own: Position) -> Position {
        if let Some(me) = self.me {
            self.synced.raise(me, own);
        }
        self.synced.get()
    }

    pub fn confirmed(&self) -> u64 {
        self.rounds.get().0
    }
}
