//! What a member has been handed, and when.

use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use serde::{Deserialize, Serialize};
use vcast::{Messages, View};

use super::JOINER;
use crate::member::payload;

/// The stretch of time since the interval before.
#[derive(Clone, Copy, Default, Serialize, Deserialize)]
pub struct Interval {
    pub elapsed: Duration,
    pub delivered: u64,
    /// The longest time without a delivery, including one that has not ended.
    pub longest_gap: Duration,
    /// The size of the view at the end.
    pub members: usize,
}

/// The messages of one view, in their order.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct ViewDigest {
    pub view: u32,
    pub messages: u64,
    pub hash: u64,
}

#[derive(Serialize, Deserialize)]
pub struct Outcome {
    pub views: Vec<ViewDigest>,
    pub donated: bool,
    pub rss_bytes: u64,
}

pub struct History {
    pub views: Vec<ViewDigest>,
    /// The index of each member of the view, by rank.
    indices: Vec<usize>,
    /// By index: the number that comes next, and whether the sender has finished.
    next: [Option<u64>; JOINER + 1],
    finished: [bool; JOINER + 1],
    interval: Interval,
    interval_began: Instant,
    last_delivery: Instant,
}

pub fn name(index: usize) -> String {
    format!("member-{index}")
}

pub fn write_message(bytes: &mut [u8], sender: usize, number: u64) {
    let (head, rest) = bytes.split_at_mut(8);
    head.copy_from_slice(&number.to_le_bytes());
    payload::write(rest, payload::seed(sender, number));
}

impl History {
    pub fn new() -> Self {
        let now = Instant::now();
        Self {
            views: Vec::new(),
            indices: Vec::new(),
            next: Default::default(),
            finished: Default::default(),
            interval: Interval::default(),
            interval_began: now,
            last_delivery: now,
        }
    }

    pub fn enter(&mut self, view: &View) {
        let index = |member: &vcast::Member| (0..=JOINER).find(|&index| name(index) == member.name());
        self.indices = view.members().filter_map(index).collect();
        self.views.push(ViewDigest { view: view.number(), messages: 0, hash: 0 });
    }

    /// Checks a run. An empty message is its sender's last.
    pub fn take(&mut self, run: Messages<'_>) -> Result<()> {
        let sender = self.indices[run.rank()];
        let digest = self.views.last_mut().context("a message came before the first view")?;
        for message in run {
            let Some((head, rest)) = message.bytes().split_first_chunk() else {
                self.finished[sender] = true;
                continue;
            };
            let number = u64::from_le_bytes(*head);
            let seed = payload::seed(sender, number);
            let expected = self.next[sender].replace(number + 1).unwrap_or(number);
            ensure!(number == expected, "message {number} of member {sender} came in place of {expected}");
            ensure!(payload::matches(rest, seed), "message {number} of member {sender} is corrupt");
            digest.hash = (digest.hash.rotate_left(5) ^ seed).wrapping_mul(payload::STEP);
            digest.messages += 1;
            self.interval.delivered += 1;
        }
        let now = Instant::now();
        self.interval.longest_gap = self.interval.longest_gap.max(now - self.last_delivery);
        self.last_delivery = now;
        Ok(())
    }

    pub fn all_finished(&self) -> bool {
        self.indices.iter().all(|&index| self.finished[index])
    }

    pub fn end_interval(&mut self) -> Interval {
        let (interval, now) = (std::mem::take(&mut self.interval), Instant::now());
        Interval {
            elapsed: now - std::mem::replace(&mut self.interval_began, now),
            longest_gap: interval.longest_gap.max(now - self.last_delivery),
            members: self.indices.len(),
            ..interval
        }
    }
}

/// Where members disagree with the first, which is a founder. A joiner has only the later views.
pub fn disagreements(outcomes: &[(usize, Outcome)]) -> Vec<String> {
    let Some(((first, Outcome { views: all, .. }), others)) = outcomes.split_first() else {
        return Vec::new();
    };
    let agrees = |index, views| {
        if index == JOINER { all.ends_with(views) } else { all == views }
    };
    others
        .iter()
        .filter(|(index, outcome)| !agrees(*index, &outcome.views))
        .map(|(index, outcome)| format!("member {first} delivered {all:?}, but member {index} {:?}", outcome.views))
        .collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_joiner_may_lack_earlier_views() {
        let outcome = |hashes: &[u64]| Outcome {
            views: hashes.iter().map(|&hash| ViewDigest { view: 1, messages: 1, hash }).collect(),
            donated: false,
            rss_bytes: 0,
        };
        let agrees = |index, hashes| disagreements(&[(1, outcome(&[7, 8])), (index, outcome(hashes))]).is_empty();
        assert!(agrees(2, &[7, 8]) && agrees(JOINER, &[8]));
        assert!(!agrees(2, &[8]) && !agrees(2, &[7, 9]) && !agrees(JOINER, &[7]));
    }
}
