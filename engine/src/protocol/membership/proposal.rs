//! Works out the next view and the cut from the members' reports.

use crate::protocol::audit::{Mark, Rule, obey, reach};
use crate::wire::control::{Decision, Lineage, Profile, Report, Seat};
use crate::wire::ids::{Incarnation, MAX_MEMBERS, Position, Rank, Ranks, ViewId, ViewNumber};

fn new_seat(profile: Profile, donor: Option<Incarnation>) -> Seat {
    Seat { profile, start: Position(0), seen: ViewNumber(0), joined: true, donor }
}

/// The first view of `lineage`, in the order of the founders' names.
pub fn founding(lineage: Lineage, mut founders: Vec<Profile>) -> Decision {
    founders.sort_by(|a, b| a.member.name.cmp(&b.member.name));
    let seats = founders.into_iter().map(|profile| new_seat(profile, None)).collect();
    Decision { from: ViewId::default(), cut: Vec::new(), reporters: Ranks::NONE, lineage, seats, left: Vec::new() }
}

/// The end of `view`, given `reports` by rank, and the view after it.
pub fn form(view: &Decision, reports: &[Option<Report>], joiners: Vec<Profile>, lineage: Lineage) -> Decision {
    let is = |test: fn(&Report) -> bool| view.ranks().filter(|rank| reports[rank.index()].as_ref().is_some_and(test));
    let (reporters, awaiting) = (is(|_| true), is(|report| report.awaiting));
    let furthest = |log: Rank| reports.iter().flatten().map(|report| report.received[log]).max().unwrap_or_default();
    let cut: Vec<_> = Rank::all(view.seats.len() + 1).map(furthest).collect();

    let staying = connect(reporters - is(|report| report.leaving), awaiting, reports);
    let seat = |rank: Rank| Seat {
        profile: view.seats[rank].profile.clone(),
        start: cut[rank],
        seen: reports[rank.index()].as_ref().map_or(ViewNumber(0), |report| report.seen),
        joined: false,
        donor: view.seats[rank].donor.filter(|_| awaiting.has(rank)),
    };
    let settled: Vec<_> = (staying - awaiting).iter().map(seat).collect();
    let has_donor = |rank: Rank| settled.iter().any(|other| Some(other.profile.member.id) == view.seats[rank].donor);
    let mut room = 0..room_to_await(&settled);
    // A joiner sees no view before its state, so it must not change lineage meanwhile.
    let refounds = lineage != view.lineage;
    let lost = (staying & awaiting).filter(|rank| refounds || !has_donor(rank) || room.next().is_none());
    if !lost.is_empty() {
        reach(Mark::DonorLost);
    }
    let mut seats: Vec<_> = (staying - lost).iter().map(seat).collect();
    let rooms = (staying - lost).iter().filter_map(|rank| Some(reports[rank.index()].as_ref()?.room));
    let most = seats.len() + rooms.min().map_or(MAX_MEMBERS, usize::from);
    admit(&mut seats, joiners);
    seats.truncate(most);

    let stays = |seat: &&Seat| seats.iter().any(|next| next.profile.member == seat.profile.member);
    let left = view.seats.iter().filter(|seat| !stays(seat)).map(|seat| seat.profile.member.clone()).collect();
    Decision { from: view.id(), cut, reporters, lineage, seats, left }
}

/// Leaves members out until all that remain hear each other.
fn connect(mut members: Ranks, awaiting: Ranks, reports: &[Option<Report>]) -> Ranks {
    let deaf_to = |rank: Rank| reports[rank.index()].as_ref().map_or(Ranks::NONE, |report| report.silent);
    while members.iter().any(|rank| !(deaf_to(rank) & members).is_empty()) {
        let blame = |rank: Rank| {
            let accusers = members.filter(|other| deaf_to(other).has(rank));
            let links = (accusers | (deaf_to(rank) & members)).len();
            (links > 0 && awaiting.has(rank), links, accusers.len(), rank)
        };
        let Some(worst) = members.iter().max_by_key(|&rank| blame(rank)) else {
            break;
        };
        reach(Mark::DroppedForBadLink);
        members.set(worst, false);
    }
    members
}

fn holds_state(seat: &Seat) -> bool {
    seat.profile.stateful && seat.donor.is_none()
}

/// How many more members may await state. They never outnumber those that have it, and rank
/// after their donors, so that every quorum of members with or awaiting state includes one that has it.
fn room_to_await(seats: &[Seat]) -> usize {
    let awaiting = seats.iter().filter(|seat| seat.donor.is_some()).count();
    let room = seats.iter().filter(|seat| holds_state(seat)).count().saturating_sub(awaiting);
    if obey(Rule::StateKeepsQuorum) { room } else { MAX_MEMBERS }
}

/// Seats as many of `joiners` as may enter now. The others wait for a later view.
pub fn admit(seats: &mut Vec<Seat>, joiners: Vec<Profile>) {
    let donors: Vec<_> = seats.iter().filter(|seat| holds_state(seat)).map(|seat| seat.profile.member.id).collect();
    // Joiners that never arrive must not cost the others their quorum.
    let most = if obey(Rule::StateKeepsQuorum) { MAX_MEMBERS.min(2 * seats.len()) } else { MAX_MEMBERS };
    for joiner in joiners {
        let clashes =
            |seat: &Seat| seat.profile.member.name == joiner.member.name || seat.profile.address == joiner.address;
        if seats.len() >= most || seats.iter().any(clashes) {
            continue;
        }
        if !joiner.stateful {
            seats.push(new_seat(joiner, None));
        } else if !donors.is_empty() && room_to_await(seats) > 0 {
            // The oldest has the token to look after, so the next one is asked first. Each failure moves on by one.
            let failures = if obey(Rule::DonorsRotate) { joiner.failed_transfers as usize } else { 0 };
            seats.push(new_seat(joiner, Some(donors[(1 + failures) % donors.len()])));
        }
    }
}
