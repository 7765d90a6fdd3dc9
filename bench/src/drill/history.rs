//! What was delivered to a member in each view, and the gaps between deliveries.

use std::iter;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use serde::{Deserialize, Serialize};
use vcast::{Messages, View};

use super::JOINER;
use crate::load::{Source, member_index, payload};

/// What a member saw since the previous interval ended.
#[derive(Clone, Copy, Default, Serialize, Deserialize)]
pub struct Interval {
    pub elapsed: Duration,
    pub delivered: u64,
    /// The longest time without a delivery, including one that has not ended.
    pub longest_gap: Duration,
    /// The size of the view at the end.
    pub members: usize,
    /// In a journaled group, the member that leads at the end, and the index of the next entry.
    pub leader: Option<usize>,
    pub next_index: Option<u64>,
}

/// The count of the messages of one view, and a hash of their order.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct ViewDigest {
    pub view: u32,
    pub messages: u64,
    pub hash: u64,
}

#[derive(Serialize, Deserialize)]
pub struct Outcome {
    pub index: usize,
    pub views: Vec<ViewDigest>,
    pub donated: bool,
    pub rss_bytes: u64,
}

pub struct History {
    pub views: Vec<ViewDigest>,
    /// The index of each member of the view, by rank.
    indices: Vec<usize>,
    leader: Option<usize>,
    next_index: Option<u64>,
    senders: [Progress; JOINER + 1],
    message_size: usize,
    interval: Interval,
    interval_began: Instant,
    last_delivery: Instant,
}

#[derive(Clone, Copy, Default)]
struct Progress {
    /// The number of the sender's next message. A joiner learns it from the first message that it is given.
    next: Option<u64>,
    finished: bool,
}

impl History {
    pub fn new(message_size: usize) -> Self {
        let now = Instant::now();
        Self {
            views: Vec::new(),
            indices: Vec::new(),
            leader: None,
            next_index: None,
            senders: Default::default(),
            message_size,
            interval: Interval::default(),
            interval_began: now,
            last_delivery: now,
        }
    }

    pub fn enter(&mut self, view: &View) -> Result<()> {
        self.indices = view.members().filter_map(|member| member_index(member.name())).collect();
        self.leader = view.leader().and_then(|leader| member_index(leader.name()));
        // A member that resumes is first handed a view from before its first entry.
        if !self.views.is_empty() {
            self.count_entries(view.index(), 1)?;
        }
        self.views.push(ViewDigest { view: view.number(), messages: 0, hash: 0 });
        Ok(())
    }

    /// Checks that entries from index `first` on are the next in the journal, if there is one.
    fn count_entries(&mut self, first: Option<u64>, count: u64) -> Result<()> {
        let Some(first) = first else { return Ok(()) };
        let next = self.next_index.replace(first + count).unwrap_or(first);
        ensure!(first == next, "entry {first} came in the place of entry {next}");
        Ok(())
    }

    /// Checks a run. An empty message is its sender's last.
    pub fn take(&mut self, run: Messages<'_>) -> Result<()> {
        let sender = self.indices[run.rank()];
        let digest = self.views.last_mut().context("a message came before the first view")?;
        let progress = &mut self.senders[sender];
        let mut run = run.peekable();
        let first_index = run.peek().and_then(|message| message.index());
        let mut messages = run.map(|message| message.bytes()).peekable();
        let mut count = 0;
        if let Some(&first_word) = messages.peek().and_then(|bytes| bytes.first_chunk()) {
            let first = progress.next.unwrap_or_else(|| payload::number(sender, first_word));
            let numbered = iter::from_fn(|| messages.next_if(|bytes| !bytes.is_empty()));
            let checked = Source::fixed(sender, self.message_size).verify(first, digest.hash, numbered)?;
            progress.next = Some(checked.next);
            digest.hash = checked.order_hash;
            count = checked.next - first;
            digest.messages += count;
            self.interval.delivered += count;
        }
        let is_last = messages.next().is_some();
        progress.finished |= is_last;
        self.count_entries(first_index, count + u64::from(is_last))?;
        let now = Instant::now();
        self.interval.longest_gap = self.interval.longest_gap.max(now - self.last_delivery);
        self.last_delivery = now;
        Ok(())
    }

    pub fn all_finished(&self) -> bool {
        !self.indices.is_empty() && self.indices.iter().all(|&index| self.senders[index].finished)
    }

    pub fn end_interval(&mut self) -> Interval {
        let (interval, now) = (std::mem::take(&mut self.interval), Instant::now());
        Interval {
            elapsed: now - std::mem::replace(&mut self.interval_began, now),
            longest_gap: interval.longest_gap.max(now - self.last_delivery),
            members: self.indices.len(),
            leader: self.leader,
            next_index: self.next_index,
            ..interval
        }
    }
}

/// Where members disagree with the first, which is a founder. A joiner has only the later views.
pub fn disagreements(outcomes: &[Outcome]) -> Vec<String> {
    let Some((Outcome { index: first, views: all, .. }, others)) = outcomes.split_first() else {
        return Vec::new();
    };
    others
        .iter()
        .filter(|other| if other.index == JOINER { !all.ends_with(&other.views) } else { *all != other.views })
        .map(|other| format!("member {first} delivered {all:?}, but member {} {:?}", other.index, other.views))
        .collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_joiner_may_lack_earlier_views() {
        let outcome = |index, hashes: &[u64]| Outcome {
            index,
            views: hashes.iter().map(|&hash| ViewDigest { view: 1, messages: 1, hash }).collect(),
            donated: false,
            rss_bytes: 0,
        };
        let agrees = |index, hashes| disagreements(&[outcome(1, &[7, 8]), outcome(index, hashes)]).is_empty();
        assert!(agrees(2, &[7, 8]) && agrees(JOINER, &[8]));
        assert!(!agrees(2, &[8]) && !agrees(2, &[7, 9]) && !agrees(JOINER, &[7]));
    }
}
