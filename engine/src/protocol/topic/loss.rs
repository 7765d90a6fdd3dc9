//! Tells what a log's first dissemination has lost from what was merely overtaken, and measures the loss.
//!
//! Bytes count as lost once later ones have been here for a `reordering` time, which the caller gives.

use std::collections::VecDeque;
use std::time::Duration;

use crate::protocol::time::Time;
use vcast_wire::gossip::Loss;
use vcast_wire::ids::Position;

/// Loss is measured over stretches of this many bytes.
pub const STRETCH: usize = 128 << 10;
/// A stretch that lost at least this many percent is reported, for this long.
pub const HEAVY: u8 = 12;
const REPORT_TIME: Duration = Duration::from_secs(2);
const MAX_STRETCHES: usize = 64;
/// A stretch is judged no sooner than this after the next began, however short the path.
const MIN_WAIT: Duration = Duration::from_millis(2);

struct Stretch {
    from: Position,
    arrived: usize,
    /// When bytes of a later one first came.
    passed: Time,
}

#[derive(Default)]
pub struct LossMeter {
    /// Those that are not judged yet, by position. One of which nothing came is left out: that is an outage.
    stretches: VecDeque<Stretch>,
    /// The latest heavy loss, and when it was.
    heavy: Option<(Loss, Time)>,
    last_arrival: Time,
    /// How far the log had arrived at the recent time `checked_at`.
    checked: Position,
    checked_at: Time,
    /// How far it had arrived at least a reordering time before that.
    settled: Position,
}

impl LossMeter {
    /// Notes `len` bytes that arrived, and not as a repair.
    #[inline]
    pub fn arrive(&mut self, now: Time, from: Position, len: usize, reordering: Duration) {
        self.last_arrival = now;
        if now - self.checked_at >= reordering {
            self.settled = self.checked;
            (self.checked, self.checked_at) = (self.checked.max(from), now);
        }
        let start = Position(from.0 / STRETCH as u64 * STRETCH as u64);
        match self.stretches.iter().rposition(|stretch| stretch.from <= start) {
            Some(index) if self.stretches[index].from == start => self.stretches[index].arrived += len,
            Some(index) => self.insert(now, index + 1, start, len),
            // What came before the first bytes that were heard is no loss.
            None if self.stretches.is_empty() => self.insert(now, 0, start, (from - start) + len),
            None => {}
        }
    }

    fn insert(&mut self, now: Time, index: usize, from: Position, arrived: usize) {
        let passed = if index < self.stretches.len() { now } else { Time::NEVER };
        self.stretches.insert(index, Stretch { from, arrived, passed });
        if let Some(before) = index.checked_sub(1).map(|before| &mut self.stretches[before]) {
            before.passed = before.passed.min(now);
        }
        if self.stretches.len() > MAX_STRETCHES {
            self.judge_first();
        }
    }

    fn judge_first(&mut self) {
        let Some(Stretch { from, arrived, passed }) = self.stretches.pop_front() else { return };
        let percent = (100 * STRETCH.saturating_sub(arrived) / STRETCH) as u8;
        if percent >= HEAVY {
            self.heavy = Some((Loss { from, percent }, passed));
        }
    }

    /// The position from which on missing bytes may still be on their way, if any may.
    pub fn unsettled(&self, now: Time, reordering: Duration) -> Option<Position> {
        let is_flowing = !self.stretches.is_empty() && now - self.last_arrival < reordering;
        is_flowing.then_some(if now - self.checked_at >= reordering { self.checked } else { self.settled })
    }

    /// The latest heavy loss, if there has been any lately.
    pub fn report(&mut self, now: Time, reordering: Duration) -> Option<Loss> {
        while self.stretches.front().is_some_and(|first| now - first.passed >= reordering.max(MIN_WAIT)) {
            self.judge_first();
        }
        self.heavy.filter(|&(_, at)| now - at < REPORT_TIME).map(|(loss, _)| loss)
    }
}
