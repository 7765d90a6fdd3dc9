//! Self-delivery and liveness: what must have happened by the time a member leaves or a run settles.

use rustc_hash::FxHashSet;

use crate::Guarantee::{Liveness, NoSilence, SelfDelivery};
use crate::agreement::check_cohort;
use crate::integrity::Messages;
use crate::report::Report;
use crate::timeline::{Epoch, Exit, Stay, Timeline};
use crate::{History, MemberId, MessageId, Record};

pub(crate) fn check_leavers(histories: &[History], timeline: &Timeline, messages: &Messages, report: &Report) {
    for history in histories.iter().filter(|history| messages.last(history.member) > 0) {
        let mut viewless = history.in_views().take_while(|(view, _)| view.is_none());
        if viewless.any(|(_, record)| matches!(record, Record::Left)) {
            let what = "sent a message, then left before its first view";
            report.add(SelfDelivery, history.member, what.into());
        }
    }
    for epoch in timeline.epochs.values() {
        let leavers = epoch.stays.iter().filter(|stay| stay.exit == Exit::Left);
        for stay in leavers.filter(|stay| !stay.history.send_only) {
            check_drained(epoch, stay, stay.member, messages, report);
        }
    }
}

pub(crate) fn check_settled(histories: &[History], timeline: &Timeline, messages: &Messages, report: &Report) {
    let ends = |record: &Record| matches!(record, Record::Left | Record::Excluded { .. });
    let running: Vec<_> = histories.iter().filter(|h| h.running && !h.records.iter().any(ends)).collect();
    let members: FxHashSet<_> = running.iter().map(|history| history.member).collect();
    let last_view = |history: &History| history.in_views().last()?.0;
    let latest = running.iter().filter_map(|history| last_view(history)).max();
    let latest = latest.map(|id| &timeline.epochs[&id]);

    for history in running {
        let member = history.member;
        match last_view(history).zip(latest) {
            None => report.add(Liveness, member, "never got a view".into()),
            Some((own, latest)) if own != latest.id => {
                let told = latest.lists(member) || history.records.contains(&Record::Blocked);
                let what = format!("ended in {own}, while others reached {}", latest.id);
                report.add(if told { Liveness } else { NoSilence }, member, what);
            }
            _ if history.lacks_state() => report.add(Liveness, member, "never got its state".into()),
            _ => {}
        }
    }

    let Some(epoch) = latest else { return };
    let cohort = || epoch.cohort(Exit::Stopped).filter(|stay| members.contains(&stay.member));
    check_cohort(epoch, cohort(), Liveness, report);
    for &sender in epoch.members {
        if members.contains(&sender) {
            cohort().for_each(|stay| check_drained(epoch, stay, sender, messages, report));
        } else {
            report.add(Liveness, sender, format!("is gone, but still listed in {}", epoch.id));
        }
    }
}

/// Checks that `stay` ends with the last message of `sender` delivered.
fn check_drained(epoch: &Epoch, stay: &Stay, sender: MemberId, messages: &Messages, report: &Report) {
    if let Some(reach) = epoch.reach(stay, sender)
        && reach < messages.last(sender)
    {
        let guarantee = if sender == stay.member { SelfDelivery } else { Liveness };
        let message = report.message(MessageId { sender, seq: reach + 1 });
        report.add(guarantee, stay.member, format!("ended {} without {message}", epoch.id));
    }
}
