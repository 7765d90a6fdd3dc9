//! A set of a view's logs, so that a cycle need not visit those in which nothing happens.

use vcast_wire::ids::{Rank, Ranks};

/// Some of the members' logs, and always the order log.
#[derive(Clone, Copy)]
pub struct LiveLogs {
    members: Ranks,
    order_log: Rank,
}

impl LiveLogs {
    pub fn all(members: usize) -> Self {
        Self { members: Ranks::all(members), order_log: Rank(members as u8) }
    }

    pub fn none(members: usize) -> Self {
        Self { members: Ranks::NONE, ..Self::all(members) }
    }

    #[inline]
    pub fn add(&mut self, log: Rank) {
        if log < self.order_log {
            self.members.set(log, true);
        }
    }

    pub fn has(self, log: Rank) -> bool {
        log == self.order_log || self.members.has(log)
    }

    /// Keeps the members' logs that pass `test`.
    pub fn filter(self, test: impl FnMut(Rank) -> bool) -> Self {
        Self { members: self.members.filter(test), ..self }
    }

    #[inline]
    pub fn member_logs(self) -> Ranks {
        self.members
    }

    #[inline]
    pub fn iter(self) -> impl Iterator<Item = Rank> + Clone {
        self.members.iter().chain([self.order_log])
    }
}
