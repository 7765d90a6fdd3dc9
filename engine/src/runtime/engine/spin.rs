//! Decides how long an engine stays awake after a message.

use std::time::Duration;

use crate::protocol::time::Time;

/// How long after the last message the engine stays awake.
const USUAL: Duration = Duration::from_micros(60);
/// How long it stays awake for the answer to what it has sent, if the last answer came that soon.
const FOR_AN_ANSWER: Duration = Duration::from_micros(200);
/// How long it stays awake after a burst, for each datagram of the cycle and at most. Waking an idle core takes long
/// enough to hold up a pipeline of bursts.
const PER_DATAGRAM: Duration = Duration::from_micros(40);
const AFTER_A_BURST: Duration = Duration::from_millis(2);
/// For how long after a send it may watch shared memory for the answer, without yielding.
const WATCH: Duration = Duration::from_micros(20);
/// Each watch that is in vain doubles the number of those that are left out, up to this.
const MAX_SKIPPED: u32 = 1024;

#[derive(Default)]
pub struct Spin {
    pub last_message: Time,
    until: Time,
    /// When the first bytes left that nothing has arrived after.
    asked_at: Option<Time>,
    /// Whether the latest answer came within [`FOR_AN_ANSWER`].
    is_answered_soon: bool,
    /// Until when the bursts that have arrived are worth waiting for another.
    burst_until: Time,
    /// Whether the latest pause between messages ended by that time. Only then does the engine stay awake for it.
    is_streaming: bool,
    /// Whether something has been sent, and nobody has watched for its answer.
    is_unwatched: bool,
    /// How many watches are still to be left out, and how many the last one in vain has cost.
    to_skip: u32,
    penalty: u32,
}

impl Spin {
    /// Follows a cycle that has `sent` bytes of a log, or taken some in among `received` datagrams.
    pub fn note(&mut self, now: Time, sent: bool, received: usize) {
        if now - self.last_message > USUAL {
            self.is_streaming = now < self.burst_until;
        }
        let worth = PER_DATAGRAM.saturating_mul(received.try_into().unwrap_or(u32::MAX)).min(AFTER_A_BURST);
        self.burst_until = self.burst_until.max(now + worth);
        (self.last_message, self.until) = (now, now + USUAL);
        if received > 0
            && let Some(asked_at) = self.asked_at.take()
        {
            self.is_answered_soon = now - asked_at < FOR_AN_ANSWER;
        }
        self.is_unwatched = sent;
        if sent {
            let asked_at = *self.asked_at.get_or_insert(now);
            if self.is_answered_soon {
                self.until = self.until.max(asked_at + FOR_AN_ANSWER);
            }
        }
    }

    /// Until when to watch for the answer to the latest send, if that is worth it. The caller tells how it [ended](Self::end_watch).
    pub fn begin_watch(&mut self) -> Option<Time> {
        if !std::mem::take(&mut self.is_unwatched) {
            return None;
        }
        if self.to_skip > 0 {
            self.to_skip -= 1;
            return None;
        }
        Some(self.last_message + WATCH)
    }

    /// A watch is in vain if the peer is slow or elsewhere, and also if it needs this very core.
    pub fn end_watch(&mut self, is_answered: bool) {
        if is_answered {
            self.penalty /= 2;
        } else {
            self.penalty = (2 * self.penalty).clamp(1, MAX_SKIPPED);
            self.to_skip = self.penalty;
        }
    }

    pub fn lasts(&self, now: Time) -> bool {
        now < self.until || (self.is_streaming && now < self.burst_until)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn at(microseconds: u64) -> Time {
        Time(microseconds * 1000)
    }

    #[test]
    fn a_caller_stays_awake_for_an_answer_only_while_answers_come_soon() {
        let mut spin = Spin::default();
        spin.note(at(0), true, 0);
        assert!(!spin.lasts(at(100)));
        spin.note(at(100), false, 1);
        assert!(spin.lasts(at(150)) && !spin.lasts(at(170)));

        spin.note(at(1000), true, 0);
        assert!(spin.lasts(at(1150)));
        spin.note(at(1500), false, 1);
        spin.note(at(2000), true, 0);
        assert!(!spin.lasts(at(2100)));
    }

    #[test]
    fn bursts_keep_an_engine_awake_only_while_they_follow_each_other_closely() {
        let mut spin = Spin::default();
        spin.note(at(1000), false, 25);
        assert!(!spin.lasts(at(1100)));
        spin.note(at(1500), false, 25);
        assert!(spin.lasts(at(2400)) && !spin.lasts(at(2600)));
        spin.note(at(2000), false, 1000);
        spin.note(at(2100), true, 0);
        assert!(spin.lasts(at(3900)) && !spin.lasts(at(4100)));

        // Two cycles with no pause between them are no stream.
        spin.note(at(10_000), false, 44);
        spin.note(at(10_030), false, 44);
        assert!(!spin.lasts(at(10_100)));
    }

    #[test]
    fn watches_that_are_in_vain_become_rare_and_resume_with_the_answers() {
        let mut spin = Spin::default();
        let mut watches = |is_answered| {
            let mut count = 0;
            for _ in 0..10_000 {
                spin.note(at(0), true, 0);
                if spin.begin_watch().is_some() {
                    spin.end_watch(is_answered);
                    count += 1;
                }
                assert_eq!(spin.begin_watch(), None);
            }
            count
        };
        assert_eq!(watches(true), 10_000);
        assert!(watches(false) < 25);
        assert!(watches(true) >= 10_000 - MAX_SKIPPED);
    }
}
