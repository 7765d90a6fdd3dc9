//! Which of two lineages goes on when they meet.

use crate::protocol::audit::{Rule, obey};
use vcast_wire::control::{Health, Lineage, Running};

/// The standing of one side among the lineages of a group. The lesser wins.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Precedence {
    /// When the state that this side has was founded, or the end of time if it has none. The last copy of a
    /// state must not be lost to a lineage that has none, or that was founded from nothing later.
    state_since: u64,
    blocked: bool,
    lineage: Lineage,
}

impl Precedence {
    pub fn of(side: &Running) -> Self {
        let has_state = side.has_state && obey(Rule::StateWins);
        Self {
            state_since: if has_state { side.lineage.founded } else { u64::MAX },
            blocked: side.health == Health::Blocked,
            lineage: side.lineage,
        }
    }

    /// Whether this side must give way to `rival`. Between equal states, only a side with a quorum excludes another.
    pub fn loses_to(self, rival: &Running) -> bool {
        let theirs = Self::of(rival);
        if theirs.state_since != self.state_since {
            return theirs.state_since < self.state_since;
        }
        let precedes = (theirs.lineage < self.lineage) == obey(Rule::AncestorWins);
        rival.health == Health::Quorate && (precedes || self.blocked)
    }
}
