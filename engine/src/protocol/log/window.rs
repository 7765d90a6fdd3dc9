//! Limits the bytes in flight to what receivers' sockets and the path can take.
//!
//! Random loss takes single datagrams and does not depend on the rate, so it is only repaired.
//! A full queue takes several in a row, or a large share of a window, and shrinks the window.
//! So do any loss behind a standing queue, and [too long a queue](super::queueing) of its own making.

use std::collections::VecDeque;
use std::time::Duration;

use super::queueing::{Queueing, Verdict};
use crate::protocol::audit::{Mark, reach};
use crate::protocol::time::Time;
use vcast_wire::chunk::Missing;
use vcast_wire::ids::Position;

/// What a send costs in a socket buffer beside its bytes, so that small ones cannot overrun it.
const SEND_COST: usize = 512;
const INITIAL: usize = 64 << 10;
/// This many datagrams lost in a row are not chance.
const RUN_OF_LOSSES: usize = 4;
/// The datagrams that may be in flight while the base round trip is measured.
const DRAINED: usize = 4;
/// Calm rounds are counted only this far. By then even the largest window grows by a quarter in each.
const MAX_CALM_ROUNDS: usize = 10_000;

/// A send that is not acknowledged yet.
#[derive(Clone, Copy)]
struct Flight {
    end: Position,
    sent_at: Time,
    /// Whether its round trip is the base.
    drained: bool,
}

/// The window before it last shrank for a loss. The loss was only reordering if the bytes are
/// acknowledged sooner than a repair could have been.
#[derive(Clone, Copy)]
struct Undo {
    size: usize,
    starting: bool,
    calm_rounds: usize,
    lost_end: Position,
    until: Time,
}

/// The congestion window of one log.
pub struct Window {
    sent: Position,
    acked: Position,
    flights: VecDeque<Flight>,
    size: usize,
    pub may_grow: bool,
    /// The window doubles each round until the first full queue.
    starting: bool,
    /// Whether the window held anything back in this round.
    limited: bool,
    round_end: Position,
    /// In how many rounds the window has grown since it last shrank.
    calm_rounds: usize,
    lost_in_round: usize,
    /// Losses before here are counted already, or belong to a window that has since shrunk.
    counted: Position,
    undo: Option<Undo>,
    queueing: Queueing,
    /// The smoothed time from a send to its acknowledgement.
    round_trip: Duration,
    /// When a loss was last reported. The acknowledgements of earlier sends wait for its repair.
    last_loss: Time,
    /// While the base round trip is measured: the bytes that may be in flight.
    draining: Option<usize>,
}

impl Window {
    pub fn new(start: Position) -> Self {
        Self {
            sent: start,
            acked: start,
            flights: VecDeque::with_capacity(1024),
            size: INITIAL,
            may_grow: true,
            starting: true,
            limited: false,
            round_end: start,
            calm_rounds: 0,
            lost_in_round: 0,
            counted: start,
            queueing: Queueing::new(),
            round_trip: Duration::ZERO,
            last_loss: Time(0),
            undo: None,
            draining: None,
        }
    }

    /// Goes on from `start` in a new view, with what was learnt of the path.
    pub fn restart(&mut self, start: Position) {
        self.flights.clear();
        self.undo = None;
        (self.sent, self.acked, self.round_end, self.counted) = (start, start, start, start);
    }

    pub fn sent(&self) -> Position {
        self.sent
    }

    pub fn size(&self) -> usize {
        self.size
    }

    pub fn round_trip(&self) -> Duration {
        self.round_trip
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
        // The datagram can have grown since the drain began, and one must always fit.
        self.draining = self.draining.map(|_| DRAINED * datagram);
        let size = self.draining.unwrap_or(usize::MAX).min(self.size);
        let room = size.saturating_sub((self.sent - self.acked) + self.flights.len() * SEND_COST);
        if end - self.sent <= room {
            return end;
        }
        self.limited = true;
        if room < datagram { self.sent } else { self.sent + room }
    }

    pub fn transmitted(&mut self, now: Time, to: Position) {
        if to > self.sent {
            self.sent = to;
            let drained = self.draining.is_some_and(|most| to - self.acked <= most);
            self.flights.push_back(Flight { end: to, sent_at: now, drained });
        }
    }

    /// The receivers that the window waits for hold the log up to `to`.
    pub fn acknowledged(&mut self, now: Time, to: Position, datagram: usize) {
        self.acked = self.acked.max(to.min(self.sent));
        let mut newest = None;
        while let Some(&flight) = self.flights.front().filter(|flight| flight.end <= self.acked) {
            self.flights.pop_front();
            newest = Some(flight.sent_at);
            if flight.drained && self.draining.take().is_some() {
                self.queueing.on_drained(now, now - flight.sent_at);
            }
            if flight.sent_at >= self.last_loss {
                self.queueing.on_ack(now, now - flight.sent_at);
            }
        }
        if let Some(sent_at) = newest {
            self.round_trip = (7 * self.round_trip + (now - sent_at)) / 8;
        }
        if let Some(undo) = self.undo.take_if(|undo| undo.lost_end <= self.acked)
            && now < undo.until
        {
            (self.size, self.starting, self.calm_rounds) = (undo.size, undo.starting, undo.calm_rounds);
        }
        if self.acked > self.round_end && self.draining.is_none() {
            self.end_round(now, datagram);
        }
    }

    fn end_round(&mut self, now: Time, datagram: usize) {
        let limited = std::mem::take(&mut self.limited);
        match self.queueing.end_round(now, limited) {
            Verdict::Fits if limited && self.may_grow => {
                self.calm_rounds = (self.calm_rounds + 1).min(MAX_CALM_ROUNDS);
                // Slowly at first, near the size that overflowed, and then faster.
                let step = datagram * (1 + self.calm_rounds * self.calm_rounds / 32) / 2;
                self.size += if self.starting { self.size } else { step.min(self.size / 4) };
            }
            Verdict::Fits => {}
            Verdict::Shrink(factor) => {
                self.size = (self.size as f64 * factor) as usize;
                (self.starting, self.calm_rounds) = (false, 0);
            }
            Verdict::Drain => self.draining = Some(DRAINED * datagram),
        }
        (self.round_end, self.lost_in_round) = (self.sent, 0);
    }

    /// A receiver lacks `ranges`. Returns whether that shows a full queue.
    pub fn lost(&mut self, now: Time, ranges: &[Missing], datagram: usize) -> bool {
        self.last_loss = now;
        // A datagram carries a little less than its size.
        let run = (RUN_OF_LOSSES - 1) * datagram;
        for range in ranges {
            let (from, len) = (Position(range.from.get()), range.len.get() as usize);
            if from < self.counted || from + len > self.sent {
                continue;
            }
            self.counted = from + len;
            self.lost_in_round += len;
            let flight = self.flights.get(self.flights.partition_point(|flight| flight.end <= from));
            let round_trip = flight.map(|flight| now - flight.sent_at);
            let behind_queue = round_trip.is_some_and(|round_trip| self.queueing.on_loss(now, round_trip));
            if behind_queue || len > run || self.lost_in_round > run + self.size / 3 {
                reach(Mark::Congested);
                self.undo = Some(Undo {
                    size: self.size,
                    starting: self.starting,
                    calm_rounds: self.calm_rounds,
                    lost_end: from + len,
                    until: now + round_trip.unwrap_or_default().min(self.queueing.base()) / 2,
                });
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
    use proptest::collection::vec;
    use proptest::prelude::*;

    use super::*;

    const FAR: Position = Position(1 << 40);

    fn missing(from: u64, len: u32) -> Missing {
        Missing { from: from.into(), len: len.into() }
    }

    fn filled() -> Window {
        let mut window = Window::new(Position(0));
        let end = window.admit(FAR, 1 << 20, 1472);
        window.transmitted(Time(0), end);
        window
    }

    #[test]
    fn scattered_loss_leaves_the_window_alone() {
        let mut window = filled();
        let every_tenth: Vec<_> = (0..4).map(|n| missing(n * 14_080, 1408)).collect();
        assert!(!window.lost(Time(0), &every_tenth, 1472));
        assert_eq!(window.size, INITIAL);
    }

    #[test]
    fn a_run_of_losses_shrinks_the_window_once() {
        let mut window = filled();
        assert!(window.lost(Time(0), &[missing(0, 4 * 1408)], 1472));
        assert!(!window.lost(Time(0), &[missing(20_000, 9 * 1408)], 1472));
        assert_eq!(window.size, INITIAL / 2);
    }

    #[test]
    fn a_window_that_shrank_for_reordering_is_restored() {
        for (acknowledged_at, size) in [(Time(1100), INITIAL), (Time(2000), INITIAL / 2)] {
            let mut window = filled();
            window.limited = false;
            assert!(window.lost(Time(1000), &[missing(0, 4 * 1408)], 1472));
            window.acknowledged(acknowledged_at, Position(4 * 1408), 1472);
            assert_eq!(window.size, size);
        }
    }

    #[test]
    fn a_window_that_has_been_full_for_hours_without_a_loss_still_grows() {
        let mut window = filled();
        (window.starting, window.calm_rounds) = (false, 200_000_000);
        window.acknowledged(Time(0), window.sent, 65_507);
        assert_eq!(window.size, INITIAL + INITIAL / 4);
    }

    #[test]
    fn a_draining_window_opens_for_a_datagram_that_has_grown() {
        let mut window = Window::new(Position(0));
        window.draining = Some(DRAINED * 1472);
        assert!(window.admit(FAR, 1 << 20, 8852) >= Position(8852));
    }

    proptest! {
        #[test]
        fn the_bytes_in_flight_fit_the_receivers_and_an_empty_window_always_opens(
            ceiling in 0..1usize << 20,
            steps in vec((0..3u8, 1..100_000usize, 0..20_000_000u64), 0..600),
        ) {
            const DATAGRAM: usize = 1472;
            let (mut window, mut now, mut acked) = (Window::new(Position(0)), Time(0), Position(0));
            for (action, bytes, nanos) in steps {
                now = Time(now.0 + nanos);
                match action {
                    0 => {
                        let (from, end) = (window.sent, window.sent + bytes);
                        let to = window.admit(end, ceiling, DATAGRAM);
                        prop_assert!(from <= to && to <= end);
                        prop_assert!(to > from || acked < from, "the window is shut with nothing in flight");
                        window.transmitted(now, to);
                    }
                    1 => {
                        acked = window.sent.min(acked + bytes);
                        window.acknowledged(now, acked, DATAGRAM);
                    }
                    _ => {
                        let before = window.size;
                        let shrank = window.lost(now, &[missing(acked.0, bytes as u32 / 8)], DATAGRAM);
                        prop_assert_eq!(window.size < before, shrank);
                    }
                }
                prop_assert!(window.sent - acked <= ceiling.max(2 * DATAGRAM));
                prop_assert_eq!(window.is_idle(), acked == window.sent);
            }
        }
    }

    #[test]
    fn small_sends_count_for_more_than_their_bytes() {
        let mut window = Window::new(Position(0));
        let mut sends = 0;
        while window.admit(window.sent + 8, 50_000, 1472) > window.sent {
            window.transmitted(Time(0), window.sent + 8);
            sends += 1;
        }
        assert_eq!(sends, 50_000 / (SEND_COST + 8) + 1);
    }
}
