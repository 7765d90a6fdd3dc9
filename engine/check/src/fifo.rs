//! FIFO: in each view, a sender's messages run on without a gap from where the last view ended.
//!
//! Once that holds, the set that a member has delivered is one number per sender: its *reach*.

use crate::Guarantee::{Fifo, VirtualSynchrony};
use crate::MemberId;
use crate::history::deliveries;
use crate::report::Report;
use crate::timeline::{Epoch, Exit, Stay, Timeline};

pub(crate) fn check(timeline: &mut Timeline, report: &Report) {
    let ids: Vec<_> = timeline.epochs.keys().copied().collect();
    for id in ids {
        let epoch = &timeline.epochs[&id];
        let start = start(timeline.previous(epoch), epoch);
        let reaches: Vec<_> = epoch.stays.iter().map(|stay| follow(epoch, stay, start.clone(), report)).collect();
        timeline.epochs.entry(id).and_modify(|epoch| {
            epoch.stays.iter_mut().zip(reaches).for_each(|(stay, reach)| stay.reach = reach);
        });
    }
}

/// By rank, how many of each sender's messages precede the view.
fn start(previous: Option<&Epoch>, epoch: &Epoch) -> Vec<Option<u64>> {
    let witness = previous.and_then(|previous| previous.cohort(Exit::Next(epoch.id)).next());
    let is_new = |sender: MemberId| match previous {
        Some(previous) => !previous.lists(sender),
        None => epoch.id.number == 1 || epoch.stays.iter().any(|stay| stay.member == sender && stay.from.is_none()),
    };
    let carried = |sender| {
        if is_new(sender) { Some(0) } else { previous?.reach(witness?, sender) }
    };
    let known: Vec<_> = epoch.members.iter().copied().map(carried).collect();
    if !known.contains(&None) {
        return known;
    }

    // No history shows how the last view ended, so the earliest delivery is taken on trust.
    let mut start = known.clone();
    for (id, _) in epoch.stays.iter().flat_map(|stay| deliveries(stay.records)) {
        if let Some(&rank) = epoch.ranks.get(&id.sender)
            && known[rank].is_none()
        {
            start[rank] = Some(id.seq.saturating_sub(1).min(start[rank].unwrap_or(u64::MAX)));
        }
    }
    start
}

fn follow(epoch: &Epoch, stay: &Stay, mut reach: Vec<Option<u64>>, report: &Report) -> Vec<Option<u64>> {
    for (id, _) in deliveries(stay.records) {
        let blame = |guarantee, how: String| {
            let what = format!("delivered {} in {}, {how}", report.message(id), epoch.id);
            report.add(guarantee, stay.member, what);
        };
        let Some(&rank) = epoch.ranks.get(&id.sender) else {
            blame(VirtualSynchrony, "which does not list the sender".into());
            continue;
        };
        let last = reach[rank].unwrap_or(0);
        if id.seq.checked_sub(1) != Some(last) {
            blame(Fifo, format!("when message {} was due", last.saturating_add(1)));
        }
        reach[rank] = Some(id.seq.max(last));
    }
    reach
}
