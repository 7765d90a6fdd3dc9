//! Spreads a publisher's bursts out when most of its subscribers cannot take them whole.
//!
//! The pace stays above the rate at which the application sends, and the ring holds what waits. So
//! subscribers can delay a burst, by a bounded time, but can never hold the application up.

use std::collections::VecDeque;
use std::net::SocketAddr;
use std::time::Duration;

use super::loss::{HEAVY, STRETCH};
use super::peers::VIEW_SIZE;
use vcast_wire::gossip::Loss;
use vcast_wire::ids::Position;

/// The pace is raised so that what waits can leave within this time.
const MAX_DELAY: Duration = Duration::from_millis(500);
/// The pace rises by an eighth after this many rounds of publishing without a cut.
const PROBE_ROUNDS: u32 = 10;
/// Loss of under this many percent is mild.
const MILD: u8 = 40;
/// Mild loss that this many cuts in a row have not ended is not caused by bursts.
const FUTILE_CUTS: u32 = 4;

pub struct Pacer {
    /// Bytes a second: the `topic_rate` setting, the pace, and the mean of what the application sends.
    ceiling: usize,
    rate: usize,
    offered: usize,
    /// The most bytes that may wait.
    most_waiting: usize,
    /// How far the application had written when the round started.
    committed: Position,
    /// Loss before this position was at an earlier pace.
    cut_at: Position,
    /// The percent lost since then, by the subscribers that were heard from last.
    reports: VecDeque<(SocketAddr, u8)>,
    /// Where the log stood at the last change of pace, and the rounds since.
    changed_at: Position,
    rounds_since_change: u32,
    /// How many cuts in a row were for mild loss, and the pace before the first.
    mild_cuts: u32,
    rate_before_mild_cuts: usize,
    /// The percent that is lost at any pace.
    background: u8,
}

impl Pacer {
    pub fn new(ceiling: usize, ring_capacity: usize) -> Self {
        Self {
            ceiling,
            rate: ceiling,
            offered: 0,
            most_waiting: ring_capacity / 2,
            committed: Position(0),
            cut_at: Position(0),
            reports: VecDeque::new(),
            changed_at: Position(0),
            rounds_since_change: 0,
            mild_cuts: 0,
            rate_before_mild_cuts: ceiling,
            background: 0,
        }
    }

    /// The bytes a second at which to send while `waiting` bytes wait.
    #[inline]
    pub fn rate_for(&mut self, waiting: usize) -> usize {
        if self.rate < self.ceiling {
            let in_time = (waiting as f64 / MAX_DELAY.as_secs_f64()) as usize;
            self.set_rate(if waiting >= self.most_waiting { self.ceiling } else { self.rate.max(in_time) });
        }
        self.rate
    }

    /// How many more bytes than usual the application may be ahead by.
    pub fn slack(&self) -> usize {
        if self.rate < self.ceiling { self.most_waiting } else { 0 }
    }

    fn set_rate(&mut self, rate: usize) {
        self.rate = rate.max(self.offered.saturating_add(self.offered / 4)).max(STRETCH).min(self.ceiling);
    }

    /// Takes in what a subscriber has lost, of `audience` in the view. Returns whether that cut the pace.
    pub fn hear(&mut self, subscriber: SocketAddr, loss: Option<Loss>, audience: usize, published: Position) -> bool {
        self.reports.retain(|&(address, _)| address != subscriber);
        self.reports.truncate(VIEW_SIZE - 1);
        self.reports
            .push_front((subscriber, loss.filter(|loss| loss.from >= self.cut_at).map_or(0, |loss| loss.percent)));
        let heavy = self.reports.iter().map(|&(_, percent)| percent).filter(|&lost| lost >= self.background + HEAVY);
        let is_majority = 2 * heavy.clone().count() > audience.max(self.reports.len());
        let Some(percent) = heavy.min().filter(|_| is_majority) else { return false };
        self.reports.clear();
        (self.cut_at, self.changed_at, self.rounds_since_change) = (published, published, 0);
        self.cut(percent);
        true
    }

    /// Lowers the pace to a little under the share that got through.
    fn cut(&mut self, percent_lost: u8) {
        if self.mild_cuts == 0 {
            self.rate_before_mild_cuts = self.rate;
        }
        self.mild_cuts = if percent_lost < MILD { self.mild_cuts + 1 } else { 0 };
        if self.mild_cuts > FUTILE_CUTS {
            (self.background, self.mild_cuts) = (percent_lost, 0);
            self.set_rate(self.rate_before_mild_cuts);
        } else {
            let percent_kept = usize::from(100u8.saturating_sub(percent_lost)).max(12) * 9 / 10;
            self.set_rate(self.rate / 100 * percent_kept);
        }
    }

    /// Follows a round that took `span`.
    pub fn next_round(&mut self, span: Duration, committed: Position, published: Position) {
        let offered = ((committed - self.committed) as f64 / span.as_secs_f64()) as usize;
        (self.offered, self.committed) = (self.offered - self.offered / 8 + offered / 8, committed);
        self.rounds_since_change = self.rounds_since_change.saturating_add(1);
        if self.rounds_since_change >= PROBE_ROUNDS && published - self.changed_at >= 4 * STRETCH {
            (self.changed_at, self.rounds_since_change, self.mild_cuts) = (published, 0, 0);
            self.background = self.background.saturating_sub(1);
            self.rate = self.rate.saturating_add(self.rate / 8);
        }
        self.set_rate(self.rate);
    }
}
