//! How far the others are behind this member's log, and which of them its sender waits for.

use super::Streams;
use vcast_wire::ids::{Position, Rank, Ranks};

impl Streams {
    /// Room comes back in steps, so a sender that a reader holds back is not refused at every moment.
    fn nearly_full(&self) -> usize {
        self.ring_size / 8 * 7
    }

    /// Whether the application has left most of any member's ring unread.
    pub fn is_unread(&self) -> bool {
        let mut members = Rank::all(self.order_log().index());
        !self.is_gated()
            && members.any(|log| self.cursors[log].run_end - self.logs[log].consumed() > self.nearly_full())
    }

    /// The bytes of all logs that have been queued for the application, and that it has not read.
    pub fn unread_bytes(&self) -> usize {
        Rank::all(self.order_log().index()).map(|log| self.cursors[log].queued - self.logs[log].consumed()).sum()
    }

    /// The members whose reading the sender waits for, and those whose acknowledgements.
    pub fn awaited(&self) -> (Ranks, Ranks) {
        let (own, held) = (self.own(), &self.own().held);
        let wanted = self.life.room.wanted().saturating_sub(self.ring_size as u64);
        let needed = Position(wanted.max(own.committed().0.saturating_sub(self.nearly_full() as u64)));
        let last_at = |position: Position| held.behind(self.own_flow.sent().min(position + 1));
        if self.is_wedged() {
            (Ranks::NONE, Ranks::NONE)
        } else if own.freed() < needed && needed <= held.get() {
            let mut readers = self.own_flow.freed.behind(needed);
            readers.set(self.me, own.consumed() < needed && needed <= self.cursors[self.me].run_end);
            (readers, Ranks::NONE)
        } else if held.get() < needed {
            (Ranks::NONE, last_at(held.get()))
        } else if own.committed() > own.received && self.own_flow.window.is_full() {
            (Ranks::NONE, last_at(self.laggards.followed(held)) - self.laggards.lagging())
        } else {
            (Ranks::NONE, Ranks::NONE)
        }
    }

    /// The bytes that may be in flight, and those that are.
    pub fn window_use(&self) -> (usize, usize) {
        (self.own_flow.window.size(), self.own_flow.sent() - self.laggards.followed(&self.own().held))
    }

    /// The bytes of this member's log that `member` has not acknowledged, and those that it has not read.
    pub fn lag(&self, member: Rank) -> (usize, usize) {
        let read = if member == self.me { self.own().consumed() } else { self.own_flow.freed.of(member) };
        (self.own_flow.sent() - self.own().held.of(member), self.own_flow.sent() - read)
    }
}
