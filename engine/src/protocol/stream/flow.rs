//! Limits the bytes in flight to what receivers' sockets and the path can take.
//!
//! Random loss takes single datagrams and does not depend on the rate, so it is only repaired.
//! A full queue takes several in a row, or a large share of a window, and shrinks the window.

use std::collections::VecDeque;

use crate::protocol::audit::{Mark, reach};
use crate::wire::chunk::Missing;
use crate::wire::ids::Position;

/// What a send costs in a socket buffer beside its bytes, so that small ones cannot overrun it.
const SEND_COST: usize = 512;
const INITIAL: usize = 64 << 10;
/// This many datagrams lost in a row are not chance.
const RUN_OF_LOSSES: usize = 4;

/// The sending side of one log.
pub struct Window {
    pub sent: Position,
    acked: Position,
    /// Where each unacknowledged send ends.
    flights: VecDeque<Position>,
    size: usize,
    /// The window doubles each round until the first full queue.
    starting: bool,
    /// Whether the window held anything back in this round.
    limited: bool,
    round_end: Position,
    calm_rounds: usize,
    lost_in_round: usize,
    /// Losses before here are counted already, or belong to a window that has since shrunk.
    counted: Position,
}

impl Window {
    pub fn new(start: Position) -> Self {
        Self {
            sent: start,
            acked: start,
            flights: VecDeque::with_capacity(1024),
            size: INITIAL,
            starting: true,
            limited: false,
            round_end: start,
            calm_rounds: 0,
            lost_in_round: 0,
            counted: start,
        }
    }

    /// Goes on from `start` in a new view, with what was learnt of the path.
    pub fn restart(&mut self, start: Position) {
        self.flights.clear();
        (self.sent, self.acked, self.round_end, self.counted) = (start, start, start, start);
    }

    pub fn size(&self) -> usize {
        self.size
    }

    /// Whether it has held something back, and most of it is still in flight.
    pub fn is_full(&self) -> bool {
        self.limited && (self.sent - self.acked) + self.flights.len() * SEND_COST > self.size / 2
    }

    pub fn is_idle(&self) -> bool {
        self.acked >= self.sent
    }

    /// How far a log that is written up to `end` may be sent now. `ceiling` is what receivers can hold.
    pub fn admit(&mut self, end: Position, ceiling: usize, datagram: usize) -> Position {
        self.size = self.size.min(ceiling).max(2 * datagram);
        let room = self.size.saturating_sub((self.sent - self.acked) + self.flights.len() * SEND_COST);
        if end - self.sent <= room {
            return end;
        }
        self.limited = true;
        if room < datagram { self.sent } else { self.sent + room }
    }

    pub fn transmitted(&mut self, to: Position) {
        if to > self.sent {
            self.sent = to;
            self.flights.push_back(to);
        }
    }

    /// Every receiver holds the log up to `to`.
    pub fn acknowledged(&mut self, to: Position, datagram: usize) {
        self.acked = self.acked.max(to.min(self.sent));
        while self.flights.front().is_some_and(|&end| end <= self.acked) {
            self.flights.pop_front();
        }
        if self.acked > self.round_end {
            if std::mem::take(&mut self.limited) {
                self.calm_rounds += 1;
                // Slowly at first, near the size that overflowed, and then faster.
                let step = datagram * (1 + self.calm_rounds * self.calm_rounds / 32) / 2;
                self.size += if self.starting { self.size } else { step.min(self.size / 4) };
            }
            (self.round_end, self.lost_in_round) = (self.sent, 0);
        }
    }

    /// A receiver lacks `ranges`. Returns whether that shows a full queue.
    pub fn lost(&mut self, ranges: &[Missing], datagram: usize) -> bool {
        // A datagram carries a little less than its size.
        let run = (RUN_OF_LOSSES - 1) * datagram;
        for range in ranges {
            let (from, len) = (Position(range.from.get()), range.len.get() as usize);
            if from < self.counted || from + len > self.sent {
                continue;
            }
            self.counted = from + len;
            self.lost_in_round += len;
            if len > run || self.lost_in_round > run + self.size / 3 {
                reach(Mark::Congested);
                self.size = if self.starting { self.size / 2 } else { self.size / 10 * 7 };
                (self.starting, self.calm_rounds, self.lost_in_round, self.counted) = (false, 0, 0, self.sent);
                return true;
            }
        }
        false
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const FAR: Position = Position(1 << 40);

    fn missing(from: u64, len: u32) -> Missing {
        Missing { from: from.into(), len: len.into() }
    }

    fn filled() -> Window {
        let mut window = Window::new(Position(0));
        let end = window.admit(FAR, 1 << 20, 1472);
        window.transmitted(end);
        window
    }

    #[test]
    fn scattered_loss_leaves_the_window_alone() {
        let mut window = filled();
        let every_tenth: Vec<_> = (0..4).map(|n| missing(n * 14_080, 1408)).collect();
        assert!(!window.lost(&every_tenth, 1472));
        assert_eq!(window.size, INITIAL);
    }

    #[test]
    fn a_run_of_losses_shrinks_the_window_once() {
        let mut window = filled();
        assert!(window.lost(&[missing(0, 4 * 1408)], 1472));
        assert!(!window.lost(&[missing(20_000, 9 * 1408)], 1472));
        assert_eq!(window.size, INITIAL / 2);
    }

    #[test]
    fn small_sends_count_for_more_than_their_bytes() {
        let mut window = Window::new(Position(0));
        let mut sends = 0;
        while window.admit(window.sent + 8, 50_000, 1472) > window.sent {
            window.transmitted(window.sent + 8);
            sends += 1;
        }
        assert_eq!(sends, 50_000 / (SEND_COST + 8) + 1);
    }
}
