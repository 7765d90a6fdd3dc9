//! Views: members agree on each list, and each list follows from the one before.

use rustc_hash::FxHashSet;

use crate::Guarantee::Views;
use crate::MemberId;
use crate::report::Report;
use crate::timeline::{Epoch, Timeline};

pub(crate) fn check(timeline: &Timeline, report: &Report) {
    let mut ever_listed = FxHashSet::default();
    for epoch in timeline.epochs.values() {
        check_list(epoch, report);
        let previous = timeline.previous(epoch);
        if let Some(previous) = previous {
            check_change(previous, epoch, report);
        }
        for &member in epoch.members {
            let is_new = ever_listed.insert((epoch.id.lineage, member));
            if !is_new && previous.is_some_and(|previous| !previous.lists(member)) {
                let what = format!("had departed, yet is listed again in {}", epoch.id);
                report.add(Views, member, what);
            }
        }
    }
}

fn check_list(epoch: &Epoch, report: &Report) {
    let (id, first) = (epoch.id, epoch.stays[0].member);
    if epoch.ranks.len() != epoch.members.len() {
        report.add(Views, first, format!("was handed {id}, which lists a member twice"));
    }
    for stay in &epoch.stays {
        if stay.view.members != epoch.members {
            let (ours, theirs) = (report.list(&stay.view.members), report.list(epoch.members));
            let what = format!("saw {id} as {ours}, but {} as {theirs}", report.name(first));
            report.add(Views, stay.member, what);
        } else if !epoch.lists(stay.member) {
            report.add(Views, stay.member, format!("was handed {id}, which does not list it"));
        }
    }
}

fn check_change(previous: &Epoch, epoch: &Epoch, report: &Report) {
    let (before, id) = (previous.id, epoch.id);
    let seniority = |member| previous.ranks.get(member).copied().unwrap_or(usize::MAX);
    if !epoch.members.iter().is_sorted_by_key(seniority) {
        let (old, new) = (report.list(previous.members), report.list(epoch.members));
        let what = format!("saw {id} as {new}, which is not oldest first after {old}");
        report.add(Views, epoch.stays[0].member, what);
    }

    let (joined, left) = (only_in(epoch, previous), only_in(previous, epoch));
    for stay in &epoch.stays {
        if stay.from != previous.lists(stay.member).then_some(before) {
            let what = match stay.from {
                Some(from) => format!("came to {id} from {from}, not as a member of {before}"),
                None => format!("began with {id}, though it was a member of {before}"),
            };
            report.add(Views, stay.member, what);
        }
        let claims = [("joined", &stay.view.joined, &joined), ("left", &stay.view.left, &left)];
        for (verb, told, actual) in claims {
            if let Some(told) = told
                && sorted(told.clone()) != *actual
            {
                let (told, actual) = (report.list(told), report.list(actual));
                let what = format!("was told that {told} {verb} at {id}, but it was {actual}");
                report.add(Views, stay.member, what);
            }
        }
    }
}

fn only_in(this: &Epoch, other: &Epoch) -> Vec<MemberId> {
    sorted(this.members.iter().copied().filter(|&member| !other.lists(member)).collect())
}

fn sorted(mut members: Vec<MemberId>) -> Vec<MemberId> {
    members.sort_unstable();
    members
}
