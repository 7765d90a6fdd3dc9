//! Judges the promise of the floor: what becomes of state and of `Safe` messages, also across lineages.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use vcast_check::{History, MemberId, MessageId, Order, Record};

use super::Outcome;
use crate::Incarnation;
use vcast_wire::control::{Decision, ViewMember};
use vcast_wire::ids::ViewId;

/// A view's lineage and number.
type Key = (u64, u32);

fn key(view: ViewId) -> Key {
    (view.lineage.0, view.number.0)
}

/// What the histories do not show.
#[derive(Default)]
pub struct Custody {
    /// Every view that an engine has installed.
    views: BTreeMap<Key, Arc<Decision>>,
    /// The members whose applications asked to leave.
    leavers: BTreeSet<Incarnation>,
    /// The sum of the state at each view, as the first holder to be handed that view had it.
    states: BTreeMap<Key, u64>,
    /// The least floor that the settings promise once a group has had three members.
    pub least_floor: usize,
    violations: Vec<String>,
}

impl Custody {
    pub fn installed(&mut self, view: &Arc<Decision>) {
        self.views.entry(key(view.id())).or_insert_with(|| view.clone());
    }

    pub fn leaves(&mut self, member: Incarnation) {
        self.leavers.insert(member);
    }

    /// Notes that a holder enters `view` with a state that sums up its history as `sum`.
    pub fn holds(&mut self, name: &str, view: ViewId, sum: u64) {
        if *self.states.entry(key(view)).or_insert(sum) != sum {
            self.violations.push(format!("State: {name} has another state than its peers at {view:?}"));
        }
    }

    /// Notes that a holder of `view` was told to discard its state for another lineage's.
    pub fn lost_lineage(&mut self, name: &str, view: &Decision) {
        let may_replace = |rival: &Arc<Decision>| {
            rival.lineage != view.lineage && rival.has_state() && rival.lineage.founded <= view.lineage.founded
        };
        if !self.views.values().any(may_replace) {
            self.violations.push(format!("Custody: {name} lost its state to a lineage that has none, or a newer one"));
        }
    }

    /// Whether a view without state has run. The floor allows one only by a founding, graceful leaves or a decree.
    pub fn has_run_without_state(&self) -> bool {
        self.views.values().any(|view| !view.has_state())
    }

    pub fn judge(&self, histories: &[History]) -> Outcome {
        let mut violations = self.violations.clone();
        for next in self.views.values() {
            let Some(view) = self.views.get(&key(next.from)) else { continue };
            let outcome = match next.refounds() {
                false => self.check_floor(view, next),
                true if next.history_may_be_lost => Ok(()),
                true => self.check_lossless(view, next, histories),
            };
            violations.extend(outcome.err());
        }
        violations.is_empty().then_some(()).ok_or_else(|| violations.join("\n  "))
    }

    fn has_had_three_members(&self, view: &Decision) -> bool {
        let mut ancestors = std::iter::successors(Some(view), |view| Some(&**self.views.get(&key(view.from))?));
        ancestors.any(|view| view.members.len() >= 3)
    }

    fn check_floor(&self, view: &Decision, next: &Decision) -> Outcome {
        let promised = if self.has_had_three_members(view) { self.least_floor } else { 1 };
        let floor = promised.max(view.sizing.floor.into());
        let is_founding = view.from == ViewId::default();
        let is_holder =
            |member: &ViewMember| if view.has_state() { member.holds_state() } else { is_founding || !member.joined };
        let holders = view.members.iter().filter(|member| is_holder(member)).count();
        let is_kept_or_left = |member: &&ViewMember| match next.rank_of(member.profile.member.incarnation()) {
            Some(rank) => !view.has_state() || next.members[rank].holds_state(),
            None => self.leavers.contains(&member.profile.member.incarnation()),
        };
        let kept = view.members.iter().filter(is_kept_or_left).count();
        let what = || format!("Floor: failures left {kept} of {holders} holders after {:?}", view.id());
        (kept >= floor.min(holders)).then_some(()).ok_or_else(what)
    }

    /// A refounding that warns of nothing must have the state, and all that was delivered as `Safe`.
    fn check_lossless(&self, view: &Decision, next: &Decision, histories: &[History]) -> Outcome {
        let untold = |what: &str| Err(format!("Untold: the refounding of {:?} {what}", view.id()));
        if self.views.contains_key(&(view.lineage.id.0, next.id().number.0)) {
            return untold("lacks a later view");
        }
        let left = |member: &ViewMember| {
            member.profile.stateful && self.leavers.contains(&member.profile.member.incarnation())
        };
        if view.has_state() && !next.has_state() && !view.members.iter().any(left) {
            return untold("lacks the state");
        }
        let stays: Vec<_> = histories.iter().filter_map(|history| Stay::of(history, key(view.id()))).collect();
        let bound: BTreeSet<_> = stays.iter().flat_map(Stay::safe_with_a_quorum).collect();
        for heir in stays.iter().filter(|stay| stay.next == Some(key(next.id())) && stay.hears) {
            if !bound.is_subset(&safe_messages(heir.records).collect()) {
                return untold(&format!("lacks a Safe message at member {}", heir.member.0));
            }
        }
        Ok(())
    }
}

/// One member's records in one view.
struct Stay<'a> {
    member: MemberId,
    hears: bool,
    records: &'a [Record],
    next: Option<Key>,
}

impl<'a> Stay<'a> {
    fn of(history: &'a History, view: Key) -> Option<Self> {
        let key_of = |record: &Record| match record {
            Record::View(view) => Some((view.lineage, view.number)),
            _ => None,
        };
        let start = history.records.iter().position(|record| key_of(record) == Some(view))? + 1;
        let rest = &history.records[start..];
        let len = rest.iter().take_while(|record| key_of(record).is_none()).count();
        let (member, hears) = (history.member, !history.send_only);
        Some(Self { member, hears, records: &rest[..len], next: rest.get(len).and_then(key_of) })
    }

    /// The `Safe` messages that it delivered before it was blocked.
    fn safe_with_a_quorum(&self) -> impl Iterator<Item = MessageId> {
        let len = self.records.iter().take_while(|&record| *record != Record::Blocked).count();
        safe_messages(&self.records[..len])
    }
}

fn safe_messages(records: &[Record]) -> impl Iterator<Item = MessageId> {
    records.iter().filter_map(|record| match *record {
        Record::Delivered { id, order: Order::Safe, .. } => Some(id),
        _ => None,
    })
}
