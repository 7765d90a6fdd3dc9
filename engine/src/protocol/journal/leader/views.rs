//! What the next view should be: who is present, and the one change of voters that it may make.

use std::sync::Arc;

use vcast_journal::summary::{Founding, Identity, Roster, RosterMember, Voter};
use vcast_wire::ids::MAX_MEMBERS;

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

/// An operator's change of the voters.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct VoterChange {
    pub name: String,
    pub add: bool,
}

impl VoterChange {
    pub fn is_made(&self, voters: &Founding) -> bool {
        voters.voters.iter().any(|voter| *voter.name == *self.name) == self.add
    }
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

/// Adds or removes at most one voter. A journal that is not `durable` ends with its process.
pub fn change_voters(next: &mut Roster, present: &[Present], asked: Option<&VoterChange>, durable: bool) {
    let voters = &next.founding;
    let is_voter = |one: &Present| voters.place_of(one.voter.identity).is_some();
    let is_ready =
        |one: &&Present| !is_voter(one) && !one.leaving && (one.caught_up || !obey(Rule::NewIdentityCatchesUp));
    let has_name = |name: &str| voters.voters.iter().find(|voter| *voter.name == *name);
    let volunteers =
        || present.iter().filter(is_ready).filter(|one| !one.standby && !next.removed.contains(&one.voter.identity));

    let asked = asked.filter(|change| !change.is_made(voters));
    let appointed =
        asked.and_then(|change| present.iter().filter(is_ready).find(|one| *one.voter.name == *change.name));
    let dismissed = asked.and_then(|change| has_name(&change.name));
    let replaced = volunteers().find_map(|one| has_name(&one.voter.name));
    let departing = present.iter().find(|one| one.leaving && !durable && is_voter(one)).map(|one| &one.voter);
    // Of several, the newest member is the likeliest to have come for the vacancy.
    let volunteer =
        volunteers().filter(|one| has_name(&one.voter.name).is_none()).max_by_key(|one| next.rank_of(one.incarnation));
    let can_spare = |voter: &&Voter| {
        let others = present.iter().filter(|one| is_voter(one) && one.voter.identity != voter.identity).count();
        present[0].voter.identity != voter.identity && 2 * others >= voters.voters.len()
    };

    if let Some(identity) = dismissed.filter(can_spare).map(|voter| voter.identity) {
        remove(next, identity);
        next.size = next.size.saturating_sub(1).max(1);
        next.removed.truncate(MAX_MEMBERS - 1);
        next.removed.insert(0, identity);
    } else if let Some(identity) = replaced.or(departing).filter(can_spare).map(|voter| voter.identity) {
        reach(Mark::VoterReplaced);
        remove(next, identity);
    } else if let Some(one) = appointed.or(volunteer.filter(|_| voters.voters.len() < next.size.into())).cloned()
        && voters.voters.len() < MAX_MEMBERS
    {
        next.removed.retain(|&identity| identity != one.voter.identity);
        next.founding.voters.push(one.voter);
        next.size = next.size.max(next.founding.voters.len() as u8);
    }
}

fn remove(next: &mut Roster, identity: Identity) {
    next.founding.voters.retain(|voter| voter.identity != identity);
}

/// Whether `next` says anything that `last` does not.
pub fn differs(last: &Roster, next: &Roster) -> bool {
    let place = |member: &RosterMember| (member.incarnation, member.address);
    last.founding != next.founding || !last.members.iter().map(place).eq(next.members.iter().map(place))
}
