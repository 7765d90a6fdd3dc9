//! `Safe` delivery and stability: what any member learns, even one that then fails, binds those
//! that pass to the lineage's next view.

use rustc_hash::FxHashMap;

use crate::Guarantee::{Safe, Stability};
use crate::history::ordered;
use crate::integrity::Messages;
use crate::report::Report;
use crate::timeline::{Epoch, Exit, Stay, Timeline};
use crate::{MemberId, MessageId, Order, Record};

pub(crate) fn check(timeline: &Timeline, messages: &Messages, report: &Report) {
    // By lineage and sender, the last message reported stable.
    let mut stable = FxHashMap::<(u64, MemberId), u64>::default();
    for epoch in timeline.epochs.values() {
        let heir = epoch.heir();
        for stay in &epoch.stays {
            let records = binding(timeline, epoch, stay);
            if let Some((_, heir)) = heir {
                check_safe(stay, records, heir, report);
            }
            let told = stable.entry((epoch.id.lineage, stay.member)).or_default();
            *told = last_stable(stay, records, messages, report).max(*told);
        }
    }
    for epoch in timeline.epochs.values() {
        let Some((next, heir)) = epoch.heir() else {
            continue;
        };
        for (&sender, reach) in epoch.members.iter().zip(&heir.reach) {
            let told = stable.get(&(epoch.id.lineage, sender)).copied().unwrap_or(0);
            let Some(reach) = reach.filter(|&reach| reach < told) else {
                continue;
            };
            let id = MessageId { sender, seq: reach + 1 };
            let was_due = messages.view(id) == Some(epoch.id) || !timeline.epochs[&next].lists(sender);
            if was_due {
                let message = report.message(id);
                let what = format!("passed to {next} without {message}, which was reported stable");
                report.add(Stability, heir.member, what);
            }
        }
    }
}

/// The records that bind the lineage.
///
/// A refounding finishes the view without a quorum, so what it hands over cannot bind those that
/// had one. It follows any `Blocked`, and the member may crash before it sees the new view.
fn binding<'a>(timeline: &Timeline, epoch: &Epoch, stay: &Stay<'a>) -> &'a [Record] {
    let refounded = match stay.exit {
        Exit::Next(next) => next.lineage != epoch.id.lineage,
        Exit::Excluded => false,
        Exit::Left => stay.blocked_at().is_some(),
        Exit::Stopped => {
            stay.blocked_at().is_some()
                || epoch
                    .successors
                    .iter()
                    .any(|next| next.lineage != epoch.id.lineage && timeline.epochs[next].lists(stay.member))
        }
    };
    if refounded { &stay.records[..stay.blocked_at().unwrap_or(0)] } else { stay.records }
}

fn check_safe(stay: &Stay, records: &[Record], heir: &Stay, report: &Report) {
    let last_safe = records.iter().enumerate().rev().find_map(|(at, record)| match *record {
        Record::Delivered { id, order: Order::Safe, .. } => Some((at, id)),
        _ => None,
    });
    let Some((at, safe)) = last_safe else { return };
    let mut theirs = ordered(heir.records);
    if !ordered(&records[..=at]).all(|id| theirs.next() == Some(id)) {
        let how = if ordered(heir.records).any(|id| id == safe) {
            "delivered it after other ordered messages"
        } else {
            "did not deliver it"
        };
        let (safe, view, other) = (report.message(safe), stay.view.id(), report.name(heir.member));
        let what = format!("delivered the Safe {safe} in {view}, but {other} went on and {how}");
        report.add(Safe, stay.member, what);
    }
}

/// The last of a member's messages that `records` report stable. A leave reports them all.
fn last_stable(stay: &Stay, records: &[Record], messages: &Messages, report: &Report) -> u64 {
    let sent = messages.last(stay.member);
    let claims = records.iter().filter_map(|record| match *record {
        Record::Stable { seq } | Record::Excluded { last_stable: seq } => Some(seq),
        Record::Left => Some(sent),
        _ => None,
    });
    let told = claims.max().unwrap_or(0);
    if stay.history.complete && told > sent {
        let what = format!("was told that its message {told} is stable, but sent only {sent}");
        report.add(Stability, stay.member, what);
    }
    told
}
