//! The requests that a member has lately replied to, so that it notices a second reply.

use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

use crate::protocol::report::Token;

/// How many requests later a second reply is still noticed.
const REMEMBERED: usize = 1 << 16;

/// A request leaves the mark of its call in the place that its serial number leads to. The serial number itself would
/// not do as the mark, since it wraps.
pub struct RepliedRequests(Box<[AtomicU64]>);

impl RepliedRequests {
    pub fn new() -> Self {
        Self(std::iter::repeat_with(AtomicU64::default).take(REMEMBERED).collect())
    }

    /// Notes a reply. Returns false if it is not the first to that request.
    #[inline]
    pub fn insert(&self, token: Token) -> bool {
        // An incarnation is random, so two callers' marks lie far apart.
        let mark = (u128::from_le_bytes(token.key.caller.0) as u64).wrapping_add(token.key.id);
        self.0[token.serial as usize % REMEMBERED].swap(mark, Relaxed) != mark
    }
}

#[cfg(test)]
mod tests {
    use vcast_wire::channel_message::Key;
    use vcast_wire::ids::Incarnation;

    use super::*;

    #[test]
    fn a_serial_number_that_comes_round_again_is_no_second_reply() {
        let token =
            |id| Token { key: Key { caller: Incarnation([7; 16]), id }, life: 0, shared: false, serial: u32::MAX };
        let replied = RepliedRequests::new();
        assert!(replied.insert(token(5)));
        assert!(!replied.insert(token(5)));
        assert!(replied.insert(token(5 + (1 << 32))));
    }
}
