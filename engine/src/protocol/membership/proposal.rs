//! Works out the next view and the cut from the members' reports.

use super::quorum::{Quorum, resize};
use crate::protocol::audit::{Mark, Rule, obey, reach};
use vcast_wire::control::{Decision, GroupParams, Intent, Lineage, Profile, Report, Sizing, ViewMember};
use vcast_wire::ids::{Incarnation, MAX_MEMBERS, Position, Rank, Ranks, ViewId, ViewNumber};
use vcast_wire::inquiry::MAX_EVICTED;

fn new_member(profile: Profile, donor: Option<Incarnation>) -> ViewMember {
    ViewMember { profile, start: Position(0), seen: ViewNumber(0), joined: true, donor }
}

/// The first view of `lineage`, in the order of the founders' names.
pub fn founding(lineage: Lineage, mut founders: Vec<Profile>, params: GroupParams) -> Decision {
    founders.sort_by(|a, b| a.member.name().cmp(b.member.name()));
    let members: Vec<_> = founders.into_iter().map(|profile| new_member(profile, None)).collect();
    Decision {
        from: ViewId::default(),
        cut: Vec::new(),
        reporters: Ranks::NONE,
        lineage,
        sizing: resize(Sizing::default(), &[], &members, params),
        members,
        left: Vec::new(),
        history_may_be_lost: false,
        evicted: Vec::new(),
        later: Default::default(),
    }
}

/// The members whose report passes `test`.
fn reporting(reports: &[Option<Report>], test: impl Fn(&Report) -> bool) -> Ranks {
    Ranks::all(reports.len()).filter(|rank| reports[rank.index()].as_ref().is_some_and(&test))
}

/// The members that any reporter has been told to evict.
fn evicting(reports: &[Option<Report>]) -> Ranks {
    reports.iter().flatten().fold(Ranks::NONE, |all, report| all | report.evicting) & Ranks::all(reports.len())
}

/// Whether the holders that fill the floor of `quorum` say so in `reports`. One that reported before its state had
/// arrived counts for the quorum once it has, but the next view would be formed as if it had none.
pub fn fills_floor(reports: &[Option<Report>], quorum: &Quorum) -> bool {
    let holders = quorum.holders() & reporting(reports, |report| !report.awaiting);
    holders.len() >= quorum.floor_among(quorum.holders()) || !obey(Rule::QuorumFillsFloor)
}

/// Whether a refounding by the members that gave `reports` may lack `Safe` messages that others have delivered.
///
/// Each member holds all that was delivered as `Safe` in `view`. So nothing is lost if no later view can exist,
/// and the state is there.
pub fn may_lose_history(view: &Decision, reports: &[Option<Report>], params: GroupParams) -> bool {
    let present = reporting(reports, |_| true);
    let settled = reporting(reports, |report| !report.awaiting);
    let has_accepted = !reporting(reports, |report| report.accepted.is_some()).is_empty();
    params.available
        || Quorum::absent_could_decide(view, present)
        || (has_accepted && obey(Rule::AcceptedViewMayExist))
        || (view.has_state() && !settled.iter().any(|rank| view.members[rank].profile.stateful))
}

/// The end of `view`, given `reports` by rank, and the view after it. There is none if it would go below the floor.
pub fn form(
    view: &Decision,
    reports: &[Option<Report>],
    joiners: Vec<Profile>,
    lineage: Lineage,
    params: GroupParams,
) -> Option<Decision> {
    let (reporters, awaiting) = (reporting(reports, |_| true), reporting(reports, |report| report.awaiting));
    let furthest = |log: Rank| reports.iter().flatten().map(|report| report.received[log]).max().unwrap_or_default();
    let cut: Vec<_> = Rank::all(view.members.len() + 1).map(furthest).collect();

    let refounds = lineage != view.lineage;
    let staying = choose_staying(view, reports, refounds)?;
    let member = |rank: Rank| ViewMember {
        profile: view.members[rank].profile.clone(),
        start: cut[rank],
        seen: reports[rank.index()].as_ref().map_or(ViewNumber(0), |report| report.seen),
        joined: false,
        donor: view.members[rank].donor.filter(|_| awaiting.has(rank)),
    };
    let settled: Vec<_> = (staying - awaiting).iter().map(member).collect();
    let has_donor =
        |rank: Rank| settled.iter().any(|other| Some(other.profile.member.incarnation()) == view.members[rank].donor);
    // A joiner sees no view before its state, so it must not change lineage meanwhile.
    let mut lost = staying & awaiting;
    for joiner in lost.filter(|rank| !refounds && has_donor(rank)).iter().take(room_to_await(&settled)) {
        lost.set(joiner, false);
    }
    if !lost.is_empty() {
        reach(Mark::DonorLost);
    }
    let mut members: Vec<_> = (staying - lost).iter().map(member).collect();
    let rooms = (staying - lost).iter().filter_map(|rank| Some(reports[rank.index()].as_ref()?.room));
    let most = members.len() + rooms.min().map_or(MAX_MEMBERS, usize::from);
    admit(&mut members, joiners);
    members.truncate(most);

    let stays = |member: &&ViewMember| members.iter().any(|next| next.profile.member == member.profile.member);
    let left =
        view.members.iter().filter(|member| !stays(member)).map(|member| member.profile.member.clone()).collect();
    let leavers = reporting(reports, |report| report.intent == Intent::Leave) - staying;
    let leavers: Vec<_> = leavers.iter().map(|rank| &view.members[rank].profile).collect();
    let sizing = resize(view.sizing, &leavers, &members, params);
    let history_may_be_lost = refounds && may_lose_history(view, reports, params);
    let mut evicted = view.evicted.clone();
    evicted.extend((evicting(reports) - (staying - lost)).iter().map(|rank| view.member(rank).incarnation()));
    evicted.drain(..evicted.len().saturating_sub(MAX_EVICTED));
    Some(Decision {
        from: view.id(),
        cut,
        reporters,
        lineage,
        members,
        left,
        sizing,
        history_may_be_lost,
        evicted,
        later: Default::default(),
    })
}

/// The members that go on: those that want to and hear each other, and those that the floor cannot do without.
fn choose_staying(view: &Decision, reports: &[Option<Report>], refounds: bool) -> Option<Ranks> {
    let (reporters, awaiting) = (reporting(reports, |_| true), reporting(reports, |report| report.awaiting));
    let mut quorum = Quorum::of(view);
    for settled in (reporters - awaiting).iter() {
        quorum.note_settled(settled);
    }
    let holders = quorum.holders() & (reporters - awaiting);
    let mut willing = reporting(reports, |report| report.intent == Intent::Stay) - evicting(reports);
    let mut leavers = reporting(reports, |report| report.intent == Intent::Leave);

    // When all holders leave at once, a donor stays until its joiner has the state.
    if (holders - leavers).is_empty() && obey(Rule::LastHolderFinishesTransfer) {
        let mut donors = (willing & awaiting).iter().filter_map(|joiner| view.rank_of(view.members[joiner].donor?));
        if let Some(donor) = donors.find(|&donor| holders.has(donor)) {
            leavers.set(donor, false);
            willing.set(donor, true);
        }
    }

    let needed = match quorum.floor_among(holders - leavers) {
        _ if !obey(Rule::NextViewKeepsFloor) => 0,
        floor if refounds => floor.min(1),
        floor => floor,
    };
    let mut withdrawing = (holders - leavers - willing).iter();
    loop {
        // Holders are spared at the cost of healthy members only where the floor needs it.
        for spared in [Ranks::NONE, holders] {
            let staying = connect(willing, spared, awaiting, reports);
            if (staying & holders).len() >= needed {
                return Some(staying);
            }
        }
        reach(Mark::FloorHeld);
        willing.set(withdrawing.next()?, true);
    }
}

/// Leaves members out until all that remain hear each other. Joiners go first, and the `spared` last.
fn connect(mut members: Ranks, spared: Ranks, awaiting: Ranks, reports: &[Option<Report>]) -> Ranks {
    let deaf_to = |rank: Rank| reports[rank.index()].as_ref().map_or(Ranks::NONE, |report| report.silent);
    while members.iter().any(|rank| !(deaf_to(rank) & members).is_empty()) {
        let blame = |rank: Rank| {
            let accusers = members.filter(|other| deaf_to(other).has(rank));
            let links = (accusers | (deaf_to(rank) & members)).len();
            (links > 0 && awaiting.has(rank), links > 0 && !spared.has(rank), links, accusers.len(), rank)
        };
        let Some(worst) = members.iter().max_by_key(|&rank| blame(rank)) else {
            break;
        };
        reach(Mark::DroppedForBadLink);
        members.set(worst, false);
    }
    members
}

/// How many more members may await state. They never outnumber those that have it, and rank
/// after their donors, so that every quorum of members with or awaiting state includes one that has it.
fn room_to_await(members: &[ViewMember]) -> usize {
    let awaiting = members.iter().filter(|member| member.donor.is_some()).count();
    let room = members.iter().filter(|member| member.holds_state()).count().saturating_sub(awaiting);
    if obey(Rule::StateKeepsQuorum) { room } else { MAX_MEMBERS }
}

/// Adds as many of `joiners` as may enter now. The others wait for a later view.
pub fn admit(members: &mut Vec<ViewMember>, joiners: Vec<Profile>) {
    let donors: Vec<_> = members
        .iter()
        .filter(|member| member.holds_state())
        .map(|member| member.profile.member.incarnation())
        .collect();
    // Joiners that never arrive must not cost the others their quorum.
    let most = if obey(Rule::StateKeepsQuorum) { MAX_MEMBERS.min(2 * members.len()) } else { MAX_MEMBERS };
    for joiner in joiners {
        let clashes = |member: &ViewMember| {
            member.profile.member.name() == joiner.member.name() || member.profile.address == joiner.address
        };
        if members.len() >= most || members.iter().any(clashes) {
            continue;
        }
        if !joiner.stateful {
            members.push(new_member(joiner, None));
        } else if !donors.is_empty() && room_to_await(members) > 0 {
            // The oldest has the token to look after, so the next one is asked first. Each failure moves on by one.
            let failures = if obey(Rule::DonorsRotate) { joiner.failed_transfers as usize } else { 0 };
            members.push(new_member(joiner, Some(donors[(1 + failures) % donors.len()])));
        }
    }
}

#[cfg(test)]
pub mod tests {
    use proptest::prelude::*;
    use vcast_wire::ids::LineageId;

    use super::*;

    const LINEAGE: Lineage = Lineage { founded: 1, depth: 0, id: LineageId(1) };

    fn params(min_members: Option<u8>) -> GroupParams {
        GroupParams { ring_size: 4096, available: false, service: false, min_members }
    }

    fn profile(number: u8, stateful: bool) -> Profile {
        Profile {
            later: Default::default(),
            member: vcast_wire::control::new_member(Incarnation([number; 16]), &format!("n{number}")),
            address: ([10, 0, 0, number], 1).into(),
            buffer: 1 << 20,
            multicast: true,
            stateful,
            founders: 1,
            tick: 1000,
            slow_timeout_ms: 1000,
            failed_transfers: 0,
            token_priority: 0,
        }
    }

    /// A founding view of `members`, of which the `stateful` have state.
    pub fn view_of(members: usize, stateful: Ranks, floor: Option<u8>) -> Decision {
        founding(LINEAGE, Rank::all(members).map(|rank| profile(rank.0, stateful.has(rank))).collect(), params(floor))
    }

    pub fn report(members: usize, intent: Intent, silent: Ranks) -> Report {
        let received = vec![Position(0); members + 1];
        Report {
            received,
            seen: ViewNumber(0),
            room: u8::MAX,
            intent,
            awaiting: false,
            silent,
            evicting: Ranks::NONE,
            accepted: None,
        }
    }

    #[test]
    fn a_report_from_before_a_state_arrived_does_not_fill_the_floor() {
        let quorum = Quorum::of(&view_of(3, Ranks::all(3), Some(2)));
        let reports = |awaiting| {
            let settled = report(3, Intent::Stay, Ranks::NONE);
            [Some(settled.clone()), None, Some(Report { awaiting, ..settled })]
        };
        assert!(!fills_floor(&reports(true), &quorum));
        assert!(fills_floor(&reports(false), &quorum));
    }

    /// Reports from most of six members, of which a few leave or do not hear some others.
    fn reports() -> impl Strategy<Value = Vec<Option<Report>>> {
        let intent = prop_oneof![6 => Just(Intent::Stay), 1 => Just(Intent::Leave), 1 => Just(Intent::Withdraw)];
        let silent = prop_oneof![4 => Just(0u128), 1 => 0..64u128];
        let one = (intent, silent, prop::collection::vec(0..100u64, 7)).prop_map(|(intent, silent, received)| Report {
            received: received.into_iter().map(Position).collect(),
            ..report(6, intent, Ranks(silent))
        });
        prop::collection::vec(prop::option::weighted(0.85, one), 6)
    }

    proptest! {
           #[test]
           fn a_next_view_is_connected_keeps_the_floor_and_loses_no_byte(
               mut reports in reports(),
               stateful in 0..64u128,
               floor in 1..=4u8,
               evicting in prop_oneof![Just(0u128), 0..64u128],
               joiners in prop::collection::vec((4..12u8, any::<bool>()), 0..8),
           ) {
               for (rank, report) in Rank::all(6).zip(&mut reports) {
                   if let Some(report) = report {
                       report.silent.set(rank, false);
    report.evicting = Ranks(evicting);
                   }
               }
               let view = view_of(6, Ranks(stateful), Some(floor));
               let joiners = joiners.into_iter().filter(|&(number, _)| number >= 6);
               let joiners = joiners.map(|(number, stateful)| profile(number, stateful)).collect();
               let Some(next) = form(&view, &reports, joiners, LINEAGE, params(Some(floor))) else {
                   // Only a bad link can leave no choice.
                   prop_assert!(reports.iter().flatten().any(|report| !report.silent.is_empty()));
                   return Ok(());
               };
               prop_assert!(next.is_sound());
               let staying = view.ranks().filter(|rank| next.rank_of(view.member(rank).incarnation()).is_some());
               for rank in staying.iter() {
                   let report = reports[rank].as_ref().unwrap();
                   prop_assert!((report.silent & staying).is_empty() && report.intent != Intent::Leave);
               }
               let evicted: Vec<_> = (Ranks(evicting) - staying).iter().map(|rank| view.member(rank).incarnation()).collect();
               prop_assert_eq!(&next.evicted, &evicted);
               let holders = if stateful == 0 { view.ranks() } else { Ranks(stateful) };
               let willing = holders & reporting(&reports, |report| report.intent != Intent::Leave);
               prop_assert!((staying & holders).len() >= willing.len().min(floor.into()));
               for report in reports.iter().flatten() {
                   prop_assert!(report.received.iter().zip(&next.cut).all(|(received, cut)| received <= cut));
               }
               for donor in next.members.iter().filter_map(|member| member.donor) {
                   prop_assert!(next.members[next.rank_of(donor).unwrap()].holds_state());
               }
               prop_assert!(next.members.len() <= 2 * staying.len());
           }
       }
}
