//! Notices replicas whose machines have done different things, by the digests that they report.

use std::collections::VecDeque;
use std::sync::Arc;

use vcast_journal::summary::{Roster, RosterMember};

/// How many of the latest checkpoints still take reports.
const REMEMBERED: usize = 16;

/// Replicas whose replies, pushes, publications or timers have differed.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Divergence {
    /// They differed at this entry or before it.
    pub index: u64,
    /// The replicas that differ from a majority of the voters. If no majority agrees, these are all that were compared.
    pub replicas: Vec<Arc<str>>,
}

impl std::fmt::Display for Divergence {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(
            f,
            "by entry {}, the machine at {} had diverged from the others; make it deterministic, and put any change of behaviour behind a version",
            self.index,
            self.replicas.join(", ")
        )
    }
}

struct Report {
    name: Arc<str>,
    is_voter: bool,
    digest: u64,
}

struct Checkpoint {
    index: u64,
    own: u64,
    reports: Vec<Report>,
}

#[derive(Default)]
pub struct Checkpoints {
    latest: VecDeque<Checkpoint>,
    /// The latest divergence among the reports.
    pub found: Option<Divergence>,
    /// The first checkpoint at which a majority of the voters agreed on another digest than this replica's.
    pub outvoted_at: Option<u64>,
}

impl Checkpoints {
    pub fn add(&mut self, index: u64, own: u64) {
        if self.latest.len() >= REMEMBERED {
            self.latest.pop_front();
        }
        self.latest.push_back(Checkpoint { index, own, reports: Vec::new() });
    }

    pub fn on_report(&mut self, roster: &Roster, sender: &RosterMember, index: u64, digest: u64) {
        let Some(Checkpoint { own, reports, .. }) = self.latest.iter_mut().find(|point| point.index == index) else {
            return;
        };
        reports.retain(|report| report.name != sender.name);
        reports.push(Report {
            name: sender.name.clone(),
            is_voter: roster.founding.has_voter(sender.identity),
            digest,
        });

        let votes = || reports.iter().filter(|report| report.is_voter).map(|report| report.digest);
        let has_majority =
            |digest: &u64| 2 * votes().filter(|vote| vote == digest).count() > roster.founding.voters.len();
        let agreed = votes().find(has_majority);
        let all_have_voted = votes().count() >= roster.voting_members().count();
        if agreed.is_some_and(|agreed| agreed != *own) {
            self.outvoted_at.get_or_insert(index);
        }
        if agreed.is_some() || (all_have_voted && reports.iter().any(|report| report.digest != digest)) {
            let differing = reports.iter().filter(|report| Some(report.digest) != agreed);
            let mut replicas: Vec<_> = differing.map(|report| report.name.clone()).collect();
            replicas.sort();
            if !replicas.is_empty() && self.found.as_ref().is_none_or(|found| found.replicas != replicas) {
                self.found = Some(Divergence { index, replicas });
            }
        }
    }
}
