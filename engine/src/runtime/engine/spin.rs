//! Decides how long an engine stays awake after a message.

use std::time::Duration;

use crate::protocol::time::Time;

/// How long after the last message the engine stays awake.
const USUAL: Duration = Duration::from_micros(60);
/// How long it stays awake for the answer to what it has sent, if the last answer came that soon.
const FOR_AN_ANSWER: Duration = Duration::from_micros(200);

#[derive(Default)]
pub struct Spin {
    pub last_message: Time,
    until: Time,
    /// When the first bytes left that nothing has arrived after.
    asked_at: Option<Time>,
    /// Whether the latest answer came within [`FOR_AN_ANSWER`].
    is_answered_soon: bool,
}

impl Spin {
    /// Follows a cycle that has `sent` or `received` bytes of a log.
    pub fn note(&mut self, now: Time, sent: bool, received: bool) {
        (self.last_message, self.until) = (now, now + USUAL);
        if received && let Some(asked_at) = self.asked_at.take() {
            self.is_answered_soon = now - asked_at < FOR_AN_ANSWER;
        }
        if sent {
            let asked_at = *self.asked_at.get_or_insert(now);
            if self.is_answered_soon {
                self.until = self.until.max(asked_at + FOR_AN_ANSWER);
            }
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
}
