//! When the members that have no quorum may go on in a new lineage.

use std::collections::BTreeSet;

use vcast_wire::control::{Decision, Running};
use vcast_wire::ids::Rank;

use super::contacts::{Contacts, RECENT};
use super::detector::Detector;
use super::quorum::Quorum;
use crate::protocol::audit::{Rule, obey};

/// Which refoundings the members without a quorum may make.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Licence {
    None,
    /// Only one that is sure to have all that was delivered as `Safe`.
    Lossless,
    Any,
}

/// What a member without a quorum knows.
pub struct Refounding<'a> {
    pub view: &'a Decision,
    pub detector: &'a Detector,
    pub contacts: &'a Contacts,
    /// Whether an operator has forced this side, or the group is `available`.
    pub decreed: bool,
}

impl Refounding<'_> {
    /// How many processes wait outside the view, if they show that the absent members have lost their place in it:
    /// another incarnation has its name, or knows that its process has ended.
    /// In a group with state, only those that take part in it count: the others can decide nothing.
    fn successors(&self) -> Option<usize> {
        let is_later = |running: &Running| {
            running.lineage.founded == self.view.lineage.founded && running.number > self.view.id().number
        };
        if self.contacts.running().any(|(_, running)| is_later(&running)) && obey(Rule::NoRefoundingPastLaterView) {
            return None;
        }
        let outside = self.contacts.joiners().map(|(contact, _)| contact).chain(self.contacts.stranded());
        let outside: Vec<_> = outside.filter(|contact| contact.quiet <= RECENT).collect();
        let is_replaced = |rank: Rank| {
            let old = self.view.member(rank);
            outside.iter().any(|contact| {
                contact.profile.member.name() == old.name() || contact.ended.contains(&old.incarnation())
            })
        };
        let absent = self.view.ranks() - self.detector.trusted();
        let absent_with_state = absent.filter(|rank| self.view.members[rank].profile.stateful);
        let awaited = if absent_with_state.is_empty() { absent } else { absent_with_state };
        let counted = outside.iter().filter(|contact| contact.profile.stateful || !self.view.has_state());
        // One that has just restarted is still among the contacts as it was before.
        let names: BTreeSet<_> = counted.map(|contact| contact.profile.member.name()).collect();
        awaited.iter().all(is_replaced).then_some(names.len())
    }

    /// Whether the group has state, and none of the members that are present holds it.
    fn lacks_state(&self) -> bool {
        self.view.has_state() && (self.detector.trusted() & self.detector.quorum.holders()).is_empty()
    }

    /// The members that are present may go on by decree, or because all the others are gone. Those may have admitted
    /// others first, so unless they were too few for that, the whole group must be here.
    pub fn licence(&self) -> Licence {
        let present = self.detector.trusted();
        let counted = (present & self.detector.quorum.eligible()).len();
        match self.successors() {
            _ if self.decreed => Licence::Any,
            None => Licence::None,
            Some(_) if self.lacks_state() => Licence::None,
            Some(outside) if counted + outside >= self.view.sizing.size.into() => Licence::Any,
            Some(_) if Quorum::absent_could_decide(self.view, present) => Licence::None,
            Some(_) => Licence::Lossless,
        }
    }

    /// Whether every holder has restarted. The lineage is then given up, so that they can found the group again.
    pub fn state_is_lost(&self) -> bool {
        self.lacks_state() && !self.decreed && self.successors().is_some()
    }
}
