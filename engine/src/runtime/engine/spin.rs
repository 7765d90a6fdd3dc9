//! Decides how long an engine stays awake after a message.

use std::time::Duration;

use crate::protocol::time::Time;

/// How long after the last message the engine stays awake.
const USUAL: Duration = Duration::from_micros(60);
/// How long it stays awake for the answer to what it has sent, if the last answer came that soon.
const FOR_AN_ANSWER: Duration = Duration::from_micros(200);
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
    /// Whether something has been sent, and nobody has watched for its answer.
    is_unwatched: bool,
    /// How many watches are still to be left out, and how many the last one in vain has cost.
    to_skip: u32,
    penalty: u32,
}

impl Spin {
    /// Follows a cycle that has `sent` or `received` bytes of a log.
    pub fn note(&mut self, now: Time, sent: bool, received: bool) {
        (self.last_message, self.until) = (now, now + USUAL);
        if received && let Some(asked_at) = self.asked_at.take() {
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
        now < self.until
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
        spin.note(at(0), true, false);
        assert!(!spin.lasts(at(100)));
        spin.note(at(100), false, true);
        assert!(spin.lasts(at(150)) && !spin.lasts(at(170)));

        spin.note(at(1000), true, false);
        assert!(spin.lasts(at(1150)));
        spin.note(at(1500), false, true);
        spin.note(at(2000), true, false);
        assert!(!spin.lasts(at(2100)));
    }

    #[test]
    fn watches_that_are_in_vain_become_rare_and_resume_with_the_answers() {
        let mut spin = Spin::default();
        let mut watches = |is_answered| {
            let mut count = 0;
            for _ in 0..10_000 {
                spin.note(at(0), true, false);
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
