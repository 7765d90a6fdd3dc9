//! A journal at one of its members: its figures, its rows and its findings.

use serde::Serialize;
use vcast::inspect::{CopyStatus, JournalStatus};

use crate::finding::Finding;
use crate::finding::Level::{Fail, Warn};
use crate::text::{amount, bytes, inert, micros};

pub const COPY_TITLES: [&str; 4] = ["member", "role", "behind by", ""];

/// Syncs that take this long on average hold up every commit noticeably.
const SLOW_SYNC_US: f64 = 100_000.0;
/// A voter lags if it lacks the entries of this many seconds, and at least `LAGGING_ENTRIES`.
const LAGGING_SECONDS: f64 = 2.0;
const LAGGING_ENTRIES: f64 = 1000.0;

#[derive(Serialize)]
pub struct Journal {
    #[serde(flatten)]
    pub state: JournalStatus,
    pub entries_per_s: f64,
    /// The mean time of the syncs that ended in the interval, if any did.
    pub sync_mean_us: Option<f64>,
}

impl Journal {
    pub fn new(before: &JournalStatus, after: &JournalStatus, seconds: f64) -> Self {
        let syncs = after.syncs.saturating_sub(before.syncs);
        let sync_time = after.sync_total_us.saturating_sub(before.sync_total_us);
        Self {
            state: after.clone(),
            entries_per_s: after.last_index.saturating_sub(before.last_index) as f64 / seconds,
            sync_mean_us: (syncs > 0).then(|| sync_time as f64 / syncs as f64),
        }
    }

    pub fn line(&self) -> String {
        let JournalStatus { durable, epoch, first_index, last_index, stored_bytes, .. } = self.state;
        let entries =
            if last_index == 0 { "no entries".to_owned() } else { format!("entries {first_index} to {last_index}") };
        let syncs = self.sync_mean_us.filter(|_| durable).map(|time| format!(", {} a sync", micros(time)));
        format!(
            "epoch {epoch}, {entries}, {} entries/s, {} {}{}",
            amount(self.entries_per_s),
            bytes(stored_bytes as f64),
            if durable { "on disk" } else { "in memory" },
            syncs.unwrap_or_default()
        )
    }

    pub fn row(&self, copy: &CopyStatus) -> Vec<String> {
        let role = if self.state.leader.as_ref() == Some(&copy.name) {
            "leader"
        } else if copy.voter {
            "voter"
        } else {
            "no vote"
        };
        let lag = copy.lag.map_or("-".to_owned(), |lag| amount(lag as f64));
        vec![inert(&copy.name), role.to_owned(), lag, if copy.present { "" } else { "away" }.to_owned()]
    }

    pub fn no_leader(&self) -> Finding {
        let voters = self.state.voters().collect::<Vec<_>>().join(", ");
        Fail.of("quorum", format!("no leader: a majority of the voters {voters} must hear each other"))
            .fix("reconnect or restart them; if their directories are gone for good, run `vcast force` on this group")
    }

    pub fn findings(&self) -> Vec<Finding> {
        let mut findings = Vec::new();
        let lagging = LAGGING_ENTRIES.max(LAGGING_SECONDS * self.entries_per_s);
        for CopyStatus { name, present, lag, .. } in self.state.copies.iter().filter(|copy| copy.voter) {
            if !present {
                let fix = "restart it, or replace it under its name; until then the group survives one failure fewer";
                findings.push(Warn.of("voter-away", format!("the voter {name} is away")).fix(fix));
            } else if let Some(lag) = lag.filter(|&lag| lag as f64 >= lagging) {
                let text = format!("the voter {name} is {} entries behind", amount(lag as f64));
                findings.push(Warn.of("voter-lag", text).fix("unless it is catching up, check its disk and its links"));
            }
        }
        if self.state.damaged_bytes > 0 {
            let text = format!("{} of its journal are damaged", bytes(self.state.damaged_bytes as f64));
            findings.push(
                Fail.of("damage", text).fix("keep the other members up, so that it can mend them; check the disk"),
            );
        }
        if let Some(time) = self.sync_mean_us.filter(|&time| time >= SLOW_SYNC_US) {
            let fix = "give the journal a faster disk, or one that nothing else writes to";
            findings.push(Warn.of("slow-sync", format!("slow disk: a sync takes {}", micros(time))).fix(fix));
        }
        findings
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn topics(before: &JournalStatus, after: &JournalStatus) -> Vec<&'static str> {
        Journal::new(before, after, 1.0).findings().iter().map(|finding| finding.topic).collect()
    }

    #[test]
    fn lag_is_judged_by_the_rate_and_syncs_by_the_interval() {
        let copies = vec![CopyStatus { name: "a".into(), voter: true, present: true, lag: Some(5000) }];
        let before = JournalStatus { copies, syncs: 1, sync_total_us: 9_000_000, ..JournalStatus::default() };
        let busy = JournalStatus { last_index: 1_000_000, syncs: 101, sync_total_us: 9_100_000, ..before.clone() };
        assert!(topics(&before, &busy).is_empty());
        let ailing = JournalStatus { syncs: 3, sync_total_us: 9_900_000, damaged_bytes: 64, ..before.clone() };
        assert_eq!(topics(&before, &ailing), ["voter-lag", "damage", "slow-sync"]);
    }
}
