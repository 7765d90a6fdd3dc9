//! Which founding a member with an empty journal belongs to.
//!
//! The founders need no coordinator: each derives the founding from the identities that it has met, and *pledges* itself
//! to it by syncing it. No election is held until all have. A member is bound only by its first record, so it can
//! pledge again if a founder returns with another identity, or join a journal that turns out to exist.

use vcast_journal::summary::{Founding, Voter};
use vcast_wire::journal::Greeting;

use super::peers::as_voter;
use crate::protocol::audit::{Rule, obey};

/// The founding that a member should change to. `me` is its greeting, and `others` are those of the members present.
/// It founds nothing until it `has_listened`.
pub fn choose(me: &Greeting, pledged: Option<&Founding>, others: &[&Greeting], has_listened: bool) -> Option<Founding> {
    let journals = others.iter().filter(|other| other.established && obey(Rule::FoundOnlyWithoutJournal));
    let ours = pledged.map(|founding| founding.id);
    if let Some(other) = journals.max_by_key(|other| (other.is_led, other.founding == ours)) {
        return other.founding.filter(|&id| Some(id) != ours).map(|id| Founding { id, voters: Vec::new() });
    }
    let willing = others.iter().copied().chain([me]).filter(|greeting| !greeting.standby);
    let mut voters: Vec<_> = willing.filter_map(as_voter).collect();
    // Absent founders may have committed records of the pledged founding, unless a majority is here without any.
    let is_here = |founder: &&Voter| voters.iter().any(|voter| voter.identity == founder.identity);
    let has_successor = |founder: &Voter| is_here(&founder) || voters.iter().any(|voter| voter.name == founder.name);
    let is_free = pledged.is_none_or(|pledged| {
        pledged.voters.iter().filter(is_here).count() >= pledged.majority() || pledged.voters.iter().all(has_successor)
    });
    voters.sort_by(|one, other| one.name.cmp(&other.name));
    voters.truncate(me.profile.founders.into());
    let founding = Founding { id: name_for(&voters), voters };
    let is_whole = founding.voters.len() == me.profile.founders.into() && founding.has_voter(me.identity?);
    (has_listened && is_free && is_whole && Some(founding.id) != ours).then_some(founding)
}

/// Whether every founder but `me` is among the `others`, and has synced `founding`.
pub fn is_unanimous(founding: &Founding, me: &Greeting, others: &[&Greeting]) -> bool {
    let has_pledged = |founder: &Voter| {
        others
            .iter()
            .chain([&me])
            .any(|other| other.identity == Some(founder.identity) && other.founding == Some(founding.id))
    };
    founding.voters.iter().all(has_pledged) || !obey(Rule::AllFoundersSync)
}

/// Identities are random, so their sum is too.
fn name_for(founders: &[Voter]) -> u64 {
    founders.iter().fold(0, |sum, founder| sum.wrapping_add(u128::from_le_bytes(founder.identity.0) as u64))
}
