//! Virtual synchrony and total order, among the members that finish a view together.

use crate::history::ordered;
use crate::report::Report;
use crate::timeline::{Epoch, Exit, Stay, Timeline};
use crate::{Guarantee, MessageId, Options};

pub(crate) fn check(timeline: &Timeline, options: &Options, report: &Report) {
    for epoch in timeline.epochs.values() {
        for &next in &epoch.successors {
            let cohort = epoch.cohort(Exit::Next(next));
            check_cohort(epoch, cohort, Guarantee::VirtualSynchrony, report);
        }
        check_leavers(epoch, report);
        if options.quiet_end && epoch.successors.is_empty() {
            check_unfinished(epoch, report);
        }
    }
}

/// Checks that `cohort` delivered one set, as `guarantee` promises, and in one total order.
pub(crate) fn check_cohort<'a>(
    epoch: &Epoch,
    mut cohort: impl Iterator<Item = &'a Stay<'a>>,
    guarantee: Guarantee,
    report: &Report,
) {
    let Some(first) = cohort.next() else { return };
    for stay in cohort {
        let Some(rank) = (0..first.reach.len()).find(|&r| stay.reach[r] != first.reach[r]) else {
            check_order(epoch, first, stay, report);
            continue;
        };
        let behind = stay.reach[rank] < first.reach[rank];
        let (lacks, has) = if behind { (stay, first) } else { (first, stay) };
        let seq = lacks.reach[rank].unwrap_or(0) + 1;
        let message = report.message(MessageId { sender: epoch.members[rank], seq });
        let other = report.name(has.member);
        let what = format!("ended {} without {message}, which {other} delivered", epoch.id);
        report.add(guarantee, lacks.member, what);
    }
}

/// A leaver does not see the view that it left by. That is the lineage's next one, unless it was
/// blocked or it matches a refounding.
fn check_leavers(epoch: &Epoch, report: &Report) {
    let refoundings = epoch.successors.iter().filter(|next| next.lineage != epoch.id.lineage);
    let refounders: Vec<_> = refoundings.filter_map(|&next| epoch.cohort(Exit::Next(next)).next()).collect();
    let leavers = epoch.cohort(Exit::Left).filter(|leaver| {
        leaver.blocked_at().is_none()
            && !refounders.iter().any(|refounder| {
                refounder.reach == leaver.reach && ordered(refounder.records).eq(ordered(leaver.records))
            })
    });
    let heir = epoch.heir().map(|(_, heir)| heir);
    check_cohort(epoch, heir.into_iter().chain(leavers), Guarantee::VirtualSynchrony, report);
}

fn check_unfinished(epoch: &Epoch, report: &Report) {
    let stays = || {
        let stays = epoch.cohort(Exit::Stopped).chain(epoch.cohort(Exit::Left));
        stays.filter(|stay| stay.blocked_at().is_none())
    };
    if let Some(longest) = stays().max_by_key(|stay| ordered(stay.records).count()) {
        stays().for_each(|stay| check_order(epoch, longest, stay, report));
    }
}

/// Compares two total orders as far as both go.
fn check_order(epoch: &Epoch, model: &Stay, stay: &Stay, report: &Report) {
    let mut pairs = ordered(stay.records).zip(ordered(model.records));
    if let Some((ours, theirs)) = pairs.find(|(ours, theirs)| ours != theirs) {
        let (ours, theirs) = (report.message(ours), report.message(theirs));
        let other = report.name(model.member);
        let what = format!("delivered {ours} in {} where {other} delivered {theirs}", epoch.id);
        report.add(Guarantee::Total, stay.member, what);
    }
}
