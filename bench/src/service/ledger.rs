//! What one client has sent, and the checks and times of its replies.

use std::collections::VecDeque;
use std::time::Duration;

use hdrhistogram::Histogram;

use super::lines::ClientReport;
use super::machine::reply_seed;
use crate::load::{Schedule, Source, payload};

pub struct Ledger {
    pub source: Source,
    pub report: ClientReport,
    /// The turns that have commands which are not timed yet. The clock is read once for a turn.
    turns: VecDeque<Turn>,
    /// How many replies have been timed.
    timed: u64,
    last_reply: Duration,
}

struct Turn {
    /// The number after that of the turn's last command.
    end: u64,
    began: Duration,
}

impl Ledger {
    pub fn new(source: Source) -> Self {
        Self { source, report: ClientReport::default(), turns: VecDeque::new(), timed: 0, last_reply: Duration::ZERO }
    }

    pub fn add_turn(&mut self, count: u64, began: Duration) {
        self.report.sent += count;
        self.turns.push_back(Turn { end: self.report.sent, began });
    }

    /// Checks every byte of the reply to the command with this number.
    #[inline]
    pub fn check(&mut self, number: u64, reply: &[u8]) {
        let seed = reply_seed(payload::seed(self.source.sender, number));
        if reply.len() != self.source.sizes.most || !payload::matches(reply, seed) {
            self.report.wrong += 1;
        }
        self.report.answered += 1;
    }

    pub fn has_untimed_replies(&self) -> bool {
        self.timed < self.report.answered
    }

    /// Times the replies that have been checked since the last call.
    pub fn time(&mut self, now: Duration, schedule: &Schedule, latencies: &mut Histogram<u64>) {
        let report = &mut self.report;
        if now >= schedule.warm && self.last_reply < schedule.end {
            let gap = now - self.last_reply.max(schedule.warm);
            report.longest_gap_ns = report.longest_gap_ns.max(gap.as_nanos() as u64);
            if now < schedule.end {
                report.measured += report.answered - self.timed;
            }
        }
        self.last_reply = now;
        while self.timed < report.answered
            && let Some(turn) = self.turns.front()
        {
            let (end, began) = match schedule.rate {
                Some(_) => (self.timed + 1, schedule.due_at(self.timed)),
                None => (report.answered.min(turn.end), turn.began),
            };
            if began >= schedule.warm {
                latencies.saturating_record_n(now.saturating_sub(began).as_nanos() as u64, end - self.timed);
            }
            self.timed = end;
            if end == turn.end {
                self.turns.pop_front();
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::summary::histogram;

    fn ms(count: u64) -> Duration {
        Duration::from_millis(count)
    }

    fn reply(number: u64) -> [u8; 16] {
        let mut bytes = [0; 16];
        payload::write(&mut bytes, reply_seed(payload::seed(1, number)));
        bytes
    }

    /// Sends two commands at 5 ms and two at 20 ms. Three replies come at 30 ms, and the last at 130 ms.
    fn converse(rate: Option<u64>) -> (ClientReport, Vec<(u64, u64)>) {
        let schedule = Schedule::new(ms(0), ms(10), ms(90), rate);
        let (mut ledger, mut latencies) = (Ledger::new(Source::fixed(1, 16)), histogram());
        ledger.add_turn(2, ms(5));
        ledger.add_turn(2, ms(20));
        for (numbers, now) in [(0..3, 30), (3..4, 130)] {
            for number in numbers {
                ledger.check(number, &reply(number));
            }
            ledger.time(ms(now), &schedule, &mut latencies);
        }
        let seen = latencies.iter_recorded().map(|seen| (seen.value_iterated_to() / 1_000_000, seen.count_at_value()));
        (ledger.report, seen.collect())
    }

    #[test]
    fn replies_are_timed_from_their_turn_and_a_gap_may_outlast_the_end() {
        let (report, latencies) = converse(None);
        assert_eq!(latencies, [(10, 1), (110, 1)]);
        assert_eq!((report.measured, report.longest_gap_ns, report.wrong), (3, 100_000_000, 0));
    }

    #[test]
    fn under_a_rate_replies_are_timed_from_when_their_commands_were_due() {
        assert_eq!(converse(Some(200)).1, [(20, 1), (115, 1)]);
    }

    #[test]
    fn an_echo_or_a_misplaced_or_short_reply_is_wrong() {
        let mut ledger = Ledger::new(Source::fixed(1, 16));
        let mut echo = [0; 16];
        payload::write(&mut echo, payload::seed(1, 0));
        for bytes in [&echo[..], &reply(1), &reply(0)[..8]] {
            ledger.check(0, bytes);
        }
        assert_eq!(ledger.report.wrong, 3);
    }
}
