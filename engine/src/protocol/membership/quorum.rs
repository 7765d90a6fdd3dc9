//! Which members may end a view, and how few holders the next one may have.
//!
//! A *holder* is a member that has the group's state. In a group without state, it is any member that has arrived.

use crate::protocol::audit::{Rule, obey};
use vcast_wire::control::{Decision, GroupParams, Profile, Sizing, ViewMember};
use vcast_wire::ids::{Rank, Ranks, ViewNumber};

/// The quorum rule of one view, as far as one member knows its holders.
#[derive(Clone, Copy, Debug)]
pub struct Quorum {
    members: Ranks,
    /// The members that are holders once they await nothing.
    eligible: Ranks,
    holders: Ranks,
    floor: usize,
}

impl Quorum {
    pub fn of(view: &Decision) -> Self {
        let (members, has_state) = (view.ranks(), view.has_state() && obey(Rule::OnlyHoldersCount));
        let founding = view.from.number == ViewNumber(0);
        let eligible = members.filter(|rank| !has_state || view.members[rank].profile.stateful);
        let has_arrived =
            |member: &ViewMember| if has_state { member.holds_state() } else { founding || !member.joined };
        let holders = members.filter(|rank| has_arrived(&view.members[rank]));
        Self { members, eligible, holders, floor: view.sizing.floor.into() }
    }

    /// The rule of a view whose members are all holders, with a floor of 1.
    #[cfg(test)]
    pub fn of_holders(count: usize) -> Self {
        let members = Ranks::all(count);
        Self { members, eligible: members, holders: members, floor: 1 }
    }

    pub fn eligible(&self) -> Ranks {
        self.eligible
    }

    pub fn holders(&self) -> Ranks {
        self.holders
    }

    /// Notes that `member` says that it is in the view and awaits no state.
    pub fn note_settled(&mut self, member: Rank) {
        if obey(Rule::SettledMemberIsHolder) {
            self.holders = self.holders | (self.eligible & Ranks::of(member));
        }
    }

    /// How many of `holders` must go on together.
    pub fn floor_among(&self, holders: Ranks) -> usize {
        self.floor.min(holders.len())
    }

    /// Whether `voters` are a majority of the members and of the holders, and fill the floor.
    pub fn is_met_by(&self, voters: Ranks) -> bool {
        let fills_floor = (voters & self.holders).len() >= self.floor_among(self.holders);
        voters.is_majority_of(self.members)
            && voters.is_majority_of(self.holders)
            && (fills_floor || !obey(Rule::QuorumFillsFloor))
    }

    /// Whether the members that are not `present` could have ended `view` by themselves.
    /// Any of them may have received its state, and they may not know who else has.
    pub fn absent_could_decide(view: &Decision, present: Ranks) -> bool {
        let (mut quorum, absent) = (Self::of(view), view.ranks() - present);
        quorum.holders = quorum.holders | (quorum.eligible & absent);
        quorum.is_met_by(absent)
    }
}

/// The sizing of a view of `members`, which follows one with `before` that `leavers` left gracefully.
pub fn resize(before: Sizing, leavers: &[&Profile], members: &[ViewMember], params: GroupParams) -> Sizing {
    let profiles = || members.iter().map(|member| &member.profile);
    let founders = profiles().map(|profile| profile.founders).max().unwrap_or(0);
    // Members without state can never fill the floor, so they do not move it either.
    let has_state = profiles().any(|profile| profile.stateful);
    let is_eligible = |profile: &Profile| profile.stateful || !has_state;
    // A visitor that gives a lower `founders` than the group's was never one of that number.
    let left = leavers.iter().filter(|leaver| is_eligible(leaver) && leaver.founders >= founders).count() as u8;
    let lowered = before.size.saturating_sub(if obey(Rule::LeavesLowerSize) { left } else { 0 });
    let eligible = profiles().filter(|profile| is_eligible(profile)).count() as u8;
    let restores = before.size == 0 || obey(Rule::JoinsRestoreSize);
    let size = if restores { lowered.max(eligible) } else { lowered }.min(founders);
    let most_members = before.most_members.max(members.len() as u8);
    let floor = match params.min_members {
        _ if params.available => 1,
        Some(floor) => floor,
        None => size.div_ceil(2).max(if most_members >= 3 { 2 } else { 1 }),
    };
    Sizing { size, most_members, floor }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn any_two_quorums_share_a_member_whatever_each_knows_of_the_holders() {
        let members = Ranks::all(5);
        let sets = || (0..32).map(Ranks);
        let is_quorum = |voters: Ranks| {
            sets().any(|holders| Quorum { members, eligible: members, holders, floor: 1 }.is_met_by(voters))
        };
        let quorums: Vec<_> = sets().filter(|&voters| is_quorum(voters)).collect();
        assert_eq!(quorums.len(), 16);
        assert!(quorums.iter().all(|&a| quorums.iter().all(|&b| !(a & b).is_empty())));
    }

    #[test]
    fn members_without_state_make_no_quorum() {
        let holders = Ranks(0b00011);
        let rule = Quorum { members: Ranks::all(5), eligible: holders, holders, floor: 2 };
        assert!(rule.is_met_by(Ranks(0b00111)));
        assert!(!rule.is_met_by(Ranks(0b11101)));
        assert!(!rule.is_met_by(holders));
    }
}
