//! State transfer: a joiner starts from a snapshot taken exactly at the view that admitted it.
//!
//! That it then gets every later message is part of the FIFO and virtual synchrony checks.

use rustc_hash::{FxHashMap, FxHashSet};

use crate::Guarantee::State;
use crate::history::ViewId;
use crate::report::Report;
use crate::timeline::Timeline;
use crate::{History, MemberId, Record};

/// The digests of the snapshots taken at a view for a joiner.
type Snapshots = FxHashMap<(ViewId, MemberId), Vec<u64>>;

pub(crate) fn check(histories: &[History], timeline: &Timeline, report: &Report) {
    let snapshots = check_donors(timeline, report);
    let complete: FxHashSet<_> = histories.iter().filter(|h| h.complete).map(|h| h.member).collect();
    for history in histories {
        let joiner = history.member;
        let Some((view, digest)) = check_joiner(history, report) else {
            continue;
        };
        let genuine = match snapshots.get(&(view, joiner)) {
            Some(digests) => digests.contains(&digest),
            None => !timeline.epochs[&view].members.iter().all(|donor| complete.contains(donor)),
        };
        if !genuine {
            let what = format!("received a state that is not a snapshot taken for it at {view}");
            report.add(State, joiner, what);
        }
    }
}

fn check_donors(timeline: &Timeline, report: &Report) -> Snapshots {
    let mut snapshots = Snapshots::default();
    for epoch in timeline.epochs.values() {
        let previous = timeline.previous(epoch);
        for stay in &epoch.stays {
            let mut moved_on = false;
            for record in stay.records {
                moved_on |= matches!(record, Record::Delivered { .. });
                let Record::Snapshot { joiner, digest } = *record else {
                    continue;
                };
                snapshots.entry((epoch.id, joiner)).or_default().push(digest);
                let admitted = epoch.lists(joiner) && !previous.is_some_and(|p| p.lists(joiner));
                if moved_on || !admitted {
                    let how = if admitted { "after a message" } else { "which did not admit it" };
                    let joiner = report.name(joiner);
                    let what = format!("took a snapshot for {joiner} in {}, {how}", epoch.id);
                    report.add(State, stay.member, what);
                }
            }
        }
    }
    snapshots
}

/// Returns the view that admitted the member and the state that it received, if any.
fn check_joiner(history: &History, report: &Report) -> Option<(ViewId, u64)> {
    let blame = |what: &str| report.add(State, history.member, what.into());
    let (mut admitted, mut state, mut owed, mut early) = (None, None, false, false);
    for (view, record) in history.in_views() {
        admitted = admitted.or(view);
        match *record {
            Record::AwaitsState => owed = true,
            Record::Delivered { .. } => early |= state.is_none(),
            Record::State { .. } if view.is_none() => blame("received a state before any view"),
            Record::State { .. } if state.is_some() => blame("received a second state"),
            Record::State { digest } => state = Some(digest),
            _ => {}
        }
    }
    if early && (owed || state.is_some()) {
        blame("was handed a message before its state");
    }
    admitted.zip(state)
}
