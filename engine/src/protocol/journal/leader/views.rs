//! What the next view should be: who is present, and the one change of voters that it may make.

use std::sync::Arc;

use vcast_journal::summary::{Founding, Identity, Roster, RosterMember, Voter};
use vcast_wire::ids::MAX_MEMBERS;
use vcast_wire::inquiry::MAX_EVICTED;

use crate::protocol::audit::{Mark, Rule, obey, reach};

/// A member as the leader sees it now.
#[derive(Clone, Debug)]
pub struct Present {
    pub incarnation: [u8; 16],
    pub voter: Voter,
    pub standby: bool,
    pub leaving: bool,
    pub caught_up: bool,
}

/// What an operator asks for.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Change {
    /// That the member with `name` gain its vote, or lose it.
    Voter { name: String, add: bool },
    /// That the member with this incarnation leave for good, and lose its vote.
    Evict([u8; 16]),
}

/// `base` is the latest view with the voters that count. The first of those `present` is the leader.
pub fn with_members(base: &Roster, present: &[Present]) -> Roster {
    let staying = || present.iter().enumerate().filter(|(at, one)| !one.leaving || *at == 0).map(|(_, one)| one);
    let (mut old, mut new): (Vec<_>, Vec<_>) = staying().partition(|one| base.rank_of(one.incarnation).is_some());
    old.sort_by_key(|one| base.rank_of(one.incarnation));
    new.truncate(MAX_MEMBERS - old.len());
    new.sort_by_key(|one| &one.voter.name);
    let member = |one: &&Present| RosterMember {
        incarnation: one.incarnation,
        name: one.voter.name.clone(),
        identity: one.voter.identity,
        address: one.voter.address,
        joined: base.rank_of(one.incarnation).is_none(),
    };
    let mut next = Roster { members: old.iter().chain(&new).map(member).collect(), ..base.clone() };
    next.number = base.number.wrapping_add(1);
    next.leader = present.first().and_then(|leader| next.rank_of(leader.incarnation)).unwrap_or(0) as u8;
    let left = base.members.iter().filter(|member| next.rank_of(member.incarnation).is_none());
    next.left = left.map(|member| (member.incarnation, Arc::clone(&member.name))).collect();
    for voter in &mut next.founding.voters {
        if let Some(one) = present.iter().find(|one| one.voter.identity == voter.identity) {
            *voter = one.voter.clone();
        }
    }
    next
}

/// Makes the change that is `asked` for, or else one that is due. Either adds or removes at most one voter.
/// `next` follows `base`. A journal that is not `durable` ends with its process.
pub fn change(next: &mut Roster, base: &Roster, present: &[Present], asked: Option<&Change>, durable: bool) {
    let plan = Plan { voters: next.founding.clone(), present };
    let is_made = match asked {
        Some(Change::Voter { name, add: true }) => plan.appoint(next, name),
        Some(Change::Voter { name, add: false }) => plan.named(name).is_some_and(|voter| plan.dismiss(next, voter)),
        Some(&Change::Evict(incarnation)) => plan.evict(next, base, incarnation),
        None => false,
    };
    if is_made {
        return;
    }
    let is_willing = |one: &&Present| !one.standby && !base.removed.contains(&one.voter.identity);
    let volunteers = || plan.ready().filter(is_willing);
    let replaced = volunteers().find_map(|one| plan.named(&one.voter.name));
    let ending = present.iter().find(|one| one.leaving && !durable && plan.is_voter(one)).map(|one| one.voter.identity);
    // Of several, the newest member is the likeliest to have come for the vacancy.
    let newcomers = volunteers().filter(|one| plan.named(&one.voter.name).is_none());
    let newest = newcomers.max_by_key(|one| next.rank_of(one.incarnation));
    if let Some(identity) = replaced.or(ending).filter(|&identity| plan.can_spare(identity)) {
        reach(Mark::VoterReplaced);
        next.founding.voters.retain(|voter| voter.identity != identity);
        if !obey(Rule::OldIdentityGoesFirst) {
            next.founding.voters.extend(volunteers().next().map(|one| one.voter.clone()));
        }
    } else if let Some(one) = newest.filter(|_| plan.voters.voters.len() < next.size.into()) {
        next.founding.voters.push(one.voter.clone());
    }
}

/// The voters before a change, and the members that are present.
struct Plan<'a> {
    voters: Founding,
    present: &'a [Present],
}

impl Plan<'_> {
    fn is_voter(&self, one: &Present) -> bool {
        self.voters.has_voter(one.voter.identity)
    }

    fn named(&self, name: &str) -> Option<Identity> {
        self.voters.voters.iter().find(|voter| *voter.name == *name).map(|voter| voter.identity)
    }

    /// The members that could become voters now.
    fn ready(&self) -> impl Iterator<Item = &Present> {
        let has_caught_up = |one: &Present| one.caught_up || !obey(Rule::NewIdentityCatchesUp);
        self.present.iter().filter(move |one| !self.is_voter(one) && !one.leaving && has_caught_up(one))
    }

    /// Whether the leader and a majority of the other voters would be present without the voter with `identity`.
    fn can_spare(&self, identity: Identity) -> bool {
        let others = self.present.iter().filter(|one| self.is_voter(one) && one.voter.identity != identity);
        self.present[0].voter.identity != identity && others.count() >= self.voters.majority_without_one()
    }

    fn appoint(&self, next: &mut Roster, name: &str) -> bool {
        let has_room = self.named(name).is_none() && self.voters.voters.len() < MAX_MEMBERS;
        let Some(one) = self.ready().find(|one| *one.voter.name == *name && has_room) else { return false };
        next.removed.retain(|&identity| identity != one.voter.identity);
        next.founding.voters.push(one.voter.clone());
        next.size = next.size.max(next.founding.voters.len() as u8);
        true
    }

    fn dismiss(&self, next: &mut Roster, identity: Identity) -> bool {
        let can_spare = self.can_spare(identity);
        if can_spare {
            next.founding.voters.retain(|voter| voter.identity != identity);
            next.size = next.size.saturating_sub(1).max(1);
            next.removed.truncate(MAX_MEMBERS - 1);
            next.removed.insert(0, identity);
        }
        can_spare
    }

    /// An evicted voter leaves a vacancy, which another member fills, or its own next process.
    fn evict(&self, next: &mut Roster, base: &Roster, incarnation: [u8; 16]) -> bool {
        let at = self.present.iter().position(|one| one.incarnation == incarnation);
        // A voter that is absent is named by its identity.
        let identity = at.map_or(Identity(incarnation), |at| self.present[at].voter.identity);
        let is_voter = self.voters.has_voter(identity);
        if at == Some(0) || (at.is_none() && !is_voter) || (is_voter && !self.can_spare(identity)) {
            return false;
        }
        let others: Vec<_> = self.present.iter().filter(|one| one.incarnation != incarnation).cloned().collect();
        *next = with_members(base, &others);
        next.founding.voters.retain(|voter| voter.identity != identity);
        next.evicted.truncate(MAX_EVICTED - 1);
        next.evicted.insert(0, incarnation);
        true
    }
}

/// Whether `next` says anything that `last` does not.
pub fn differs(last: &Roster, next: &Roster) -> bool {
    let place = |member: &RosterMember| (member.incarnation, member.address);
    last.founding != next.founding || !last.members.iter().map(place).eq(next.members.iter().map(place))
}
