//! Cuts histories at their views, and gathers the pieces by view.

use std::collections::BTreeMap;

use rustc_hash::FxHashMap;

use crate::history::ViewId;
use crate::report::Report;
use crate::{Guarantee, History, MemberId, Record, View};

/// How a member's time in a view ended.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Exit {
    Next(ViewId),
    Left,
    Excluded,
    Stopped,
}

/// One member's time in one view.
pub(crate) struct Stay<'a> {
    pub history: &'a History,
    pub member: MemberId,
    /// The view as this member was handed it.
    pub view: &'a View,
    /// The view that it came from; `None` if this is its first.
    pub from: Option<ViewId>,
    /// What follows the view, up to the next one.
    pub records: &'a [Record],
    pub exit: Exit,
    /// Whether it is owed the view's messages: it is not send-only, nor without its state.
    pub hears: bool,
    /// By rank, each sender's last message delivered in this view or before it, if that is known.
    /// The FIFO check fills it in.
    pub reach: Vec<Option<u64>>,
}

impl Stay<'_> {
    /// The index of the first `Blocked` record.
    pub fn blocked_at(&self) -> Option<usize> {
        self.records.iter().position(|record| matches!(record, Record::Blocked))
    }
}

/// One view, and all that happened in it.
pub(crate) struct Epoch<'a> {
    pub id: ViewId,
    /// As the first of `stays` was handed them.
    pub members: &'a [MemberId],
    pub ranks: FxHashMap<MemberId, usize>,
    /// Never empty.
    pub stays: Vec<Stay<'a>>,
    /// The views that members passed to: the lineage's next, and any refoundings.
    pub successors: Vec<ViewId>,
}

impl<'a> Epoch<'a> {
    fn new(view: &'a View) -> Self {
        Self {
            id: view.id(),
            members: &view.members,
            ranks: view.members.iter().copied().zip(0..).collect(),
            stays: Vec::new(),
            successors: Vec::new(),
        }
    }

    pub fn lists(&self, member: MemberId) -> bool {
        self.ranks.contains_key(&member)
    }

    /// The members that are owed messages and took `exit`.
    pub fn cohort(&self, exit: Exit) -> impl Iterator<Item = &Stay<'a>> {
        self.stays.iter().filter(move |stay| stay.hears && stay.exit == exit)
    }

    /// The next view of the same lineage, and a member that shows what was delivered on the way.
    pub fn heir(&self) -> Option<(ViewId, &Stay<'a>)> {
        let next = *self.successors.iter().find(|next| next.lineage == self.id.lineage)?;
        Some((next, self.cohort(Exit::Next(next)).next()?))
    }

    pub fn reach(&self, stay: &Stay, sender: MemberId) -> Option<u64> {
        stay.reach[*self.ranks.get(&sender)?]
    }
}

pub(crate) struct Timeline<'a> {
    pub epochs: BTreeMap<ViewId, Epoch<'a>>,
}

impl<'a> Timeline<'a> {
    pub fn new(histories: &'a [History], report: &Report) -> Self {
        let mut epochs = BTreeMap::new();
        for stay in histories.iter().flat_map(|history| stays(history, report)) {
            let epoch = epochs.entry(stay.view.id()).or_insert_with(|| Epoch::new(stay.view));
            if let Exit::Next(next) = stay.exit
                && !epoch.successors.contains(&next)
            {
                epoch.successors.push(next);
            }
            epoch.stays.push(stay);
        }
        Self { epochs }
    }

    /// The view before `epoch`, if any history shows it.
    pub fn previous(&self, epoch: &Epoch) -> Option<&Epoch<'a>> {
        let same_lineage = ViewId { number: epoch.id.number.checked_sub(1)?, ..epoch.id };
        let travelled = || self.epochs.get(&epoch.stays.iter().find_map(|stay| stay.from)?);
        self.epochs.get(&same_lineage).or_else(travelled)
    }
}

fn stays<'a>(history: &'a History, report: &Report) -> Vec<Stay<'a>> {
    let member = history.member;
    let hears = !history.send_only && !history.lacks_state();
    let mut stays: Vec<Stay> = Vec::new();
    let mut ended = false;
    for piece in history.records.chunk_by(|_, next| !matches!(next, Record::View(_))) {
        let exit = ending(member, piece, &mut ended, report);
        let [Record::View(view), records @ ..] = piece else {
            continue;
        };
        let from = stays.last().map(|last| last.view.id());
        if let Some(last) = stays.last_mut() {
            if last.view.number.checked_add(1) == Some(view.number) {
                last.exit = Exit::Next(view.id());
            } else {
                let what = format!("went from {} straight to {}", last.view.id(), view.id());
                report.add(Guarantee::Views, member, what);
            }
        }
        stays.push(Stay { history, member, view, from, records, exit, hears, reach: Vec::new() });
    }
    stays
}

/// Finds the end of a life in `records`, and checks that nothing is handed over after it.
fn ending(member: MemberId, records: &[Record], ended: &mut bool, report: &Report) -> Exit {
    let mut exit = Exit::Stopped;
    for record in records {
        match record {
            Record::Left => (exit, *ended) = (Exit::Left, true),
            Record::Excluded { .. } => (exit, *ended) = (Exit::Excluded, true),
            Record::View(_) | Record::Delivered { .. } if *ended => {
                let what = "was handed a view or a message after its membership had ended";
                report.add(Guarantee::Views, member, what.into());
            }
            _ => {}
        }
    }
    exit
}
