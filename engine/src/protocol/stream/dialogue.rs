//! Lets a sets-order ride with the token holder's answer, in a view of two.
//!
//! Nobody but the author of a message waits for its sets-order there. While the token holder's application answers each
//! message at once, a datagram of its own for the sets-order would only hold up that answer, by a system call.

use std::time::Duration;

use crate::protocol::time::Time;

/// A message that leaves this soon after a sets-order counts as an answer.
const ANSWER_TIME: Duration = Duration::from_micros(50);

#[derive(Default)]
pub struct Dialogue {
    /// When a sets-order last left with no message of the token holder's.
    unanswered_at: Option<Time>,
    expects_answer: bool,
}

impl Dialogue {
    /// Whether a sets-order may wait as long as an acknowledgement does. One that has waited in vain ends that.
    pub fn expects_answer(&self) -> bool {
        self.expects_answer
    }

    /// Follows a burst, with or without `sets_orders` and `messages`.
    pub fn note_burst(&mut self, now: Time, sets_orders: bool, messages: bool) {
        if messages {
            self.expects_answer |= self.unanswered_at.take().is_some_and(|at| now - at < ANSWER_TIME);
        } else if sets_orders {
            (self.expects_answer, self.unanswered_at) = (false, Some(now));
        }
    }
}
