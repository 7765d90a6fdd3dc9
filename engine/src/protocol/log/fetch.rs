//! Asks for the missing ranges of one log.
//!
//! Every request travels with a ping, whose pong follows the repairs. What is still missing a
//! [reordering window](super::reordering) after the pong was lost and is asked for at once; a
//! time-out only pings again. So no estimate of the round trip, however wrong, has bytes sent twice.

use super::gaps::Gaps;
use super::reordering::Reordering;
use crate::protocol::audit::{Mark, reach};
use crate::protocol::counters::Tally;
use crate::protocol::time::{Pace, Retry, Time};
use vcast_wire::burst::Burst;
use vcast_wire::chunk::{Missing, Tag};
use vcast_wire::ids::{Position, Rank};

/// Bounds on the bytes asked for and not yet answered.
const MIN_BUDGET: usize = 6 << 10;
pub const MAX_BUDGET: usize = 128 << 10;

/// A pong that the repairs before it may still follow.
#[derive(Clone, Copy)]
struct Answer {
    /// The time in its ping.
    asked: Time,
    /// When those repairs are overdue.
    due: Time,
    pace: Pace,
}

pub struct Fetch {
    pub gaps: Gaps,
    /// Whom to ask.
    pub source: Rank,
    budget: usize,
    retry: Retry,
    /// Answers in a row that brought nothing.
    fruitless: u32,
    hold_until: Time,
    reordering: Reordering,
    /// The oldest and the newest of the pongs that are not due yet.
    answers: [Option<Answer>; 2],
    missing: Vec<Missing>,
}

impl Fetch {
    pub fn new(start: Position, source: Rank) -> Self {
        Self {
            gaps: Gaps::new(start),
            source,
            budget: MAX_BUDGET / 4,
            retry: Retry::IDLE,
            fruitless: 0,
            hold_until: Time(0),
            reordering: Reordering::default(),
            answers: [None; 2],
            missing: Vec::new(),
        }
    }

    /// Learns from the arrival of `from..to`, which `store` enters in the gaps.
    pub fn arrive(&mut self, now: Time, from: Position, to: Position, store: impl FnOnce(&mut Gaps)) {
        let gap = self.gaps.first_within(from, to);
        match gap {
            Some(gap) => self.reordering.on_fill(now, gap, from, to),
            None if to <= self.gaps.known() => self.reordering.on_duplicate(from, to),
            None => {}
        }
        store(&mut self.gaps);
        let has_filled = gap.is_some() && gap != self.gaps.first_within(from, to);
        if has_filled {
            self.fruitless = 0;
            if !self.gaps.any_asked() {
                (self.retry, self.answers) = (Retry::IDLE, [None; 2]);
            }
        }
    }

    /// Dates new gaps, and gives up on the repairs that are overdue.
    #[inline]
    pub fn advance(&mut self, now: Time) {
        self.gaps.date(now);
        while let Some(answer) = self.answers[0].filter(|answer| answer.due <= now) {
            self.answers = [self.answers[1], None];
            self.conclude(now, answer);
        }
    }

    /// Whether nothing is missing, and nothing is due.
    pub fn is_idle(&self) -> bool {
        self.gaps.is_empty() && self.deadline() == Time::NEVER
    }

    /// When a request or a ping is next due.
    pub fn deadline(&self) -> Time {
        let waiting = self.answers[0].map_or(self.retry.at, |answer| answer.due);
        match self.gaps.next_to_ask(self.budget) {
            Some(noticed) => waiting.min(self.hold_until.max(noticed + self.reordering.window())),
            None => waiting,
        }
    }

    /// Asks for what is due of `log`. The caller adds a ping, even if that is nothing. Returns how many bytes it is.
    pub fn write_request(&mut self, now: Time, pace: Pace, log: Rank, burst: &mut Burst<'_>, tally: &Tally) -> u64 {
        self.advance(now);
        self.missing.clear();
        if now >= self.hold_until {
            self.gaps.ask(now, self.reordering.window(), self.budget, &mut self.missing);
            burst.put_list(Tag::Nak, log, &self.missing);
            tally.ranges_requested.add(self.missing.len());
        }
        if !self.missing.is_empty() {
            self.reordering.on_request(pace.first);
        }
        if self.retry.is_idle() || self.retry.is_due(now) {
            self.retry.arm(now, pace);
        }
        self.missing.iter().map(|range| u64::from(range.len.get())).sum()
    }

    /// The source has answered everything that was asked up to `time`.
    pub fn answered(&mut self, now: Time, time: Time, pace: Pace) {
        let answer = Answer { asked: time, due: now + self.reordering.window(), pace };
        if answer.due == now || !self.gaps.any_asked() {
            self.conclude(now, answer);
        } else {
            self.answers[usize::from(self.answers[0].is_some())] = Some(answer);
        }
    }

    /// What was asked for up to `answer` and has not arrived was lost.
    fn conclude(&mut self, now: Time, Answer { asked, pace, .. }: Answer) {
        let lacking = self.gaps.reopen(asked);
        // Losing much of a repair means that it overflowed a queue.
        let budget = if lacking > self.budget / 4 { self.budget / 2 } else { self.budget + self.budget / 8 };
        self.budget = budget.clamp(MIN_BUDGET, MAX_BUDGET);
        if lacking > 0 {
            reach(Mark::RepairRepeated);
            self.fruitless = self.fruitless.saturating_add(1);
            if self.fruitless > 2 {
                let mut hold = Retry { at: now, attempts: self.fruitless - 3 };
                hold.arm(now, pace);
                self.hold_until = hold.at;
            }
        }
        self.retry = Retry::IDLE;
        if self.gaps.any_asked() {
            self.retry.arm(now, pace);
        }
    }

    /// Whether the source seems not to have the bytes, or not to hear.
    pub fn is_stuck(&self) -> bool {
        !self.gaps.is_empty() && (self.fruitless > 2 || self.retry.attempts > 4)
    }

    pub fn switch_to(&mut self, source: Rank) {
        if source != self.source {
            self.gaps.reopen(Time::NEVER);
            (self.source, self.retry, self.fruitless) = (source, Retry::IDLE, 0);
            self.answers = [None; 2];
        }
    }
}
