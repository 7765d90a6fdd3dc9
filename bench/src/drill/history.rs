//! What was delivered to a member in each view, and the gaps between deliveries.

use std::iter;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use hdrhistogram::Histogram;
use serde::{Deserialize, Serialize};
use vcast::{Messages, View};

use super::JOINER;
use crate::load::{Schedule, Source, member_index, payload};
use crate::{clock, summary};

/// This many messages of a run are all charged the latency of the first, so that timing costs little at high rates.
const TIMED_TOGETHER: usize = 8;

/// What a member saw since the previous interval ended.
#[derive(Default, Serialize, Deserialize)]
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
    /// The nanoseconds that the others' messages took, and how many took so long.
    pub latencies: Vec<(u64, u64)>,
}

/// Counts deliveries, and times the gaps between them.
pub struct Stopwatch {
    interval: Interval,
    began: Duration,
    last_delivery: Duration,
}

impl Stopwatch {
    pub fn new() -> Self {
        let now = clock::now();
        Self { interval: Interval::default(), began: now, last_delivery: now }
    }

    /// Notes `messages` that are delivered now, and returns the time.
    pub fn count(&mut self, messages: u64) -> Duration {
        let now = clock::now();
        self.interval.delivered += messages;
        self.interval.longest_gap = self.interval.longest_gap.max(now - self.last_delivery);
        self.last_delivery = now;
        now
    }

    pub fn end_interval(&mut self) -> Interval {
        let (interval, now) = (std::mem::take(&mut self.interval), clock::now());
        Interval {
            elapsed: now - std::mem::replace(&mut self.began, now),
            longest_gap: interval.longest_gap.max(now - self.last_delivery),
            ..interval
        }
    }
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
    stopwatch: Stopwatch,
    latencies: Histogram<u64>,
}

#[derive(Clone, Copy, Default)]
struct Progress {
    /// The number of the sender's next message. A joiner learns it from the first message that it is given.
    next: Option<u64>,
    finished: bool,
    /// When its messages are due, if they are timed.
    schedule: Option<Schedule>,
}

impl History {
    pub fn new(message_size: usize) -> Self {
        Self {
            views: Vec::new(),
            indices: Vec::new(),
            leader: None,
            next_index: None,
            senders: Default::default(),
            message_size,
            stopwatch: Stopwatch::new(),
            latencies: summary::histogram(),
        }
    }

    /// Times the messages of `sender` from now on.
    pub fn time(&mut self, sender: usize, schedule: Schedule) {
        self.senders[sender].schedule = Some(schedule);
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
        let mut numbers = 0..0;
        let mut messages = run.map(|message| message.bytes()).peekable();
        if let Some(&first_word) = messages.peek().and_then(|bytes| bytes.first_chunk()) {
            let first = progress.next.unwrap_or_else(|| payload::number(sender, first_word));
            let numbered = iter::from_fn(|| messages.next_if(|bytes| !bytes.is_empty()));
            let checked = Source::fixed(sender, self.message_size).verify(first, digest.hash, numbered)?;
            progress.next = Some(checked.next);
            digest.hash = checked.order_hash;
            digest.messages += checked.next - first;
            numbers = first..checked.next;
        }
        let (count, is_last) = (numbers.end - numbers.start, messages.next().is_some());
        progress.finished |= is_last;
        let now = self.stopwatch.count(count);
        if let Some(schedule) = &progress.schedule {
            for number in numbers.clone().step_by(TIMED_TOGETHER) {
                let nanos = now.saturating_sub(schedule.due_at(number)).as_nanos() as u64;
                self.latencies.saturating_record_n(nanos, (numbers.end - number).min(TIMED_TOGETHER as u64));
            }
        }
        self.count_entries(first_index, count + u64::from(is_last))?;
        Ok(())
    }

    pub fn all_finished(&self) -> bool {
        !self.indices.is_empty() && self.indices.iter().all(|&index| self.senders[index].finished)
    }

    pub fn end_interval(&mut self) -> Interval {
        let latencies = summary::recorded(&self.latencies);
        self.latencies.reset();
        Interval {
            members: self.indices.len(),
            leader: self.leader,
            next_index: self.next_index,
            latencies,
            ..self.stopwatch.end_interval()
        }
    }
}

/// The longest gap at any member or client.
pub fn longest_gap_ms(intervals: &[Interval]) -> f64 {
    intervals.iter().map(|interval| interval.longest_gap).max().unwrap_or_default().as_micros() as f64 / 1e3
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
